"""Recordings in files: `table` lists the formats, and `reading` and `writing` use it."""
