"""Fitting the model to a bounded, damaged sample of a track. Start at `em`."""
