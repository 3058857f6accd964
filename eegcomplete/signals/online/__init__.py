"""Filling a stream from its past and present alone."""
