"""Repairs that never look beyond a trial, or ahead of the present."""
