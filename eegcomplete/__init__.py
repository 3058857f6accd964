"""Repair bad channels and dropouts in EEG by tensor completion."""

__version__ = "0.1.0"
