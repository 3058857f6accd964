"""Damage that the values alone show, with no model."""
