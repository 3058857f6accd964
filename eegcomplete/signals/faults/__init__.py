"""The search for electrode faults that nobody has marked, and what they leave of the EEG."""
