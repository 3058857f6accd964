"""Hide good samples of a recording, fill them, and score the fills."""

from .result import Score, Validation
from .trials import validate

__all__ = ["Score", "Validation", "validate"]
