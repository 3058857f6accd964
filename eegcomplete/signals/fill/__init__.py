"""Estimates of lost samples under a fitted model, with their expected errors."""
