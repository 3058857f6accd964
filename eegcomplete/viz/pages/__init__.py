"""Pages of one file each, which draw in the browser and need no network."""
