"""Tensor completion on plain arrays."""

from .checks import unobserved_slices
from .completion import Completion, ConvergenceWarning, UndeterminedWarning, complete
from .cp import CP
from .folding import Folding
from .from_start import decompose, refine
from .nrank import n_rank
from .tt import TensorTrain
from .tucker import Tucker

__all__ = [
    "CP",
    "Completion",
    "ConvergenceWarning",
    "Folding",
    "TensorTrain",
    "Tucker",
    "UndeterminedWarning",
    "complete",
    "decompose",
    "n_rank",
    "refine",
    "unobserved_slices",
]
