"""The conditional mean, made robust to samples that nobody marked as faulty."""
