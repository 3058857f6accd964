"""Finding damage: what the samples show, and what the model's residuals show."""
