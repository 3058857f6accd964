"""A whole BIDS study, repaired into a derivative data set."""
