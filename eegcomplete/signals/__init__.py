"""Signals as arrays: masks, detection, the prior and the fill. Nothing here knows MNE."""
