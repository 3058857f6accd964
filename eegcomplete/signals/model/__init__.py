"""The model, ``sample = reference(sources) + level + sensor noise``, and its fit."""
