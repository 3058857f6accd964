"""What is refused before any work starts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .algebra import Shape, around
from .model import LowRank
from .observed import keep
from .tt import TensorTrain
from .tucker import Tucker

Rank = int | Sequence[int] | np.ndarray

_ALWAYS_FITS = 2**27  # bytes; asking the system would take longer than a small problem does


def require_memory(n_values: float, what: str, remedy: str) -> None:
    """Refuse work that holds more floats at once than the machine has room for."""
    if 8 * n_values <= _ALWAYS_FITS:
        return
    import psutil

    room = psutil.virtual_memory().total
    if 8 * n_values > room:
        raise MemoryError(
            f"{what} needs about {8 * n_values / 1e9:,.0f} GB, and this machine has "
            f"{room / 1e9:,.0f} GB. {remedy}"
        )


def read_entries(
    array: ArrayLike, missing: ArrayLike | None, copies: float = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy in doubles, zero where missing, and the mask of the known entries.

    The work ahead is to hold `copies` arrays of this size.
    """
    data = np.asarray(array)
    if data.dtype.kind not in "biuf":
        raise TypeError(
            f"The array must hold real numbers, got {data.dtype}. Mark missing entries with NaN, "
            "and stack the real and imaginary parts of complex data along a new axis."
        )
    if data.size == 0:
        raise ValueError(f"The array of shape {data.shape} has no entries.")
    require_memory(copies * data.size, f"A tensor of shape {data.shape}", "Complete it in parts.")
    known = np.isfinite(data)
    if isinstance(array, np.ma.MaskedArray):
        known &= ~np.ma.getmaskarray(array)
    if missing is not None:
        mask = np.asarray(missing)
        if mask.dtype != bool or mask.shape != data.shape:
            raise ValueError(
                f"missing must be a boolean array of shape {data.shape}, True where an entry is "
                f"lost; got {mask.dtype} of shape {mask.shape}."
            )
        known &= ~mask
    return keep(data, known), np.ascontiguousarray(known)


def require_modes(shape: Shape) -> None:
    """Refuse a scalar or a vector, which has no rank to speak of."""
    if len(shape) < 2:
        raise ValueError(
            f"A tensor needs at least two modes, got shape {shape}. Reshape a vector, or give it "
            "a mode for each scale with fold=0."
        )


def unobserved_slices(missing: ArrayLike) -> tuple[np.ndarray, ...]:
    """Find the slices without an observed entry, of which low rank can know nothing.

    Parameters
    ----------
    missing : array of bool
        True where an entry is lost.

    Returns
    -------
    indices : tuple of ndarray
        For each mode, the indices of its slices that are wholly missing.
    """
    mask = np.asarray(missing, dtype=bool)
    views = (around(mask, mode) for mode in range(mask.ndim))
    return tuple(np.flatnonzero(np.all(np.all(view, axis=0), axis=1)) for view in views)


def require_observed_slices(known: np.ndarray) -> None:
    """Refuse a tensor with a slice that any values would fit."""
    require_modes(known.shape)
    if not known.any():
        raise ValueError("Every entry is missing. In `missing`, True means lost.")
    for mode, indices in enumerate(unobserved_slices(~known)):
        if len(indices):
            shown = ", ".join(map(str, indices[:8])) + (", ..." if len(indices) > 8 else "")
            raise ValueError(
                f"Along mode {mode} of shape {known.shape}, {len(indices)} slice(s) have no "
                f"observed entry (index {shown}), so low rank says nothing about them. Drop "
                "them, fold that axis with fold=, or use eegcomplete.repair for EEG."
            )


def read_rank(kind: type[LowRank], shape: Shape, rank: Rank) -> Shape:
    """Return the model's ranks. One number stands for all, each as far as the shape allows."""
    given: list[Any] = [rank] if np.ndim(rank) == 0 else list(rank)  # type: ignore[arg-type]
    if not all(np.issubdtype(type(r), np.integer) and r >= 1 for r in given):
        raise ValueError(f"rank must be 'auto', or positive whole numbers; got {rank!r}.")
    ranks = tuple(int(each) for each in given)
    if np.ndim(rank) == 0 and kind in (Tucker, TensorTrain):
        return kind.feasible(shape, ranks[0])
    if kind is TensorTrain and len(ranks) == len(shape) - 1:
        ranks = (1, *ranks, 1)
    length = len(kind.feasible(shape, 1))
    if len(ranks) != length:
        raise ValueError(
            f"A {kind.__name__} model of shape {shape} has {length} rank(s), got {len(ranks)}: "
            f"{ranks}."
        )
    nearest = kind.feasible(shape, ranks)
    if nearest != ranks:
        raise ValueError(
            f"No tensor of shape {shape} has {kind.__name__} rank {ranks}: the modes' sizes and "
            f"the other ranks limit each one. The nearest possible rank is {nearest}."
        )
    return ranks
