"""The n-rank of a tensor: the ranks of its unfoldings."""

from __future__ import annotations

from math import prod

import numpy as np
from numpy.typing import ArrayLike

from . import algebra
from .algebra import Shape
from .checks import read_entries, require_modes
from .completion import complete

_MARGIN = 1.15  # over the largest singular value expected of white noise
_GAP = 2.0  # by which the signal must stand clear of that in some mode
_EMPTY = 1e-12  # of the largest squared singular value: the rounding of single precision
_TAIL = 4  # the fewest singular values that can show a floor to be flat


def n_rank(
    array: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    denoise: bool = True,
    noise: float | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> Shape:
    """Estimate the rank of each unfolding.

    For a complete tensor these are the numerical ranks, at the precision of its type. With missing
    entries they are the Tucker rank that best predicts held-out entries.

    Parameters
    ----------
    array, missing : array
        As for `complete`.
    denoise : bool
        If a complete tensor has full rank because its singular values end in a flat floor of
        white noise, count only those above the floor.
    noise : float or None
        The standard deviation of the noise in a complete tensor, if it is known. Only the singular
        values that white noise of that size would not reach are counted, floor or no floor.
    random_state : int, Generator or None
        Seeds the held-out entries.

    Returns
    -------
    rank : tuple of int
    """
    values, known = read_entries(array, missing)
    require_modes(values.shape)
    if noise is not None:
        if not known.all() or not noise >= 0:
            raise ValueError(
                f"noise must be 0 or more, and needs a tensor with no missing entry; got {noise}. "
                "Leave it out, and held-out entries choose the rank."
            )
        peak = np.abs(values).max() or 1.0
        spectra = [np.sqrt(p * (p > _EMPTY * p[0])) for p in algebra.squared_spectra(values / peak)]
        return _above(noise / peak, spectra, [values.size // len(s) for s in spectra])
    if not known.all():
        return tuple(np.ravel(complete(array, missing, random_state=random_state).rank).tolist())
    values /= np.abs(values).max() or 1.0
    dtype = np.asarray(array).dtype
    precision = np.finfo(dtype if dtype.kind == "f" else float).eps
    spectra = algebra.spectra(values)
    # Storage disturbs a spectrum by the entries' precision, and the SVD by that of doubles.
    lengths = [values.size // len(spectrum) for spectrum in spectra]
    floors = [
        max(precision * np.linalg.norm(spectrum), np.finfo(float).eps * length * spectrum[0])
        for spectrum, length in zip(spectra, lengths, strict=True)
    ]
    exact = tuple(int((s > floor).sum()) for s, floor in zip(spectra, floors, strict=True))
    if not denoise or exact != tuple(map(len, spectra)):
        return exact
    above = _above(min(map(_noise_level, spectra, lengths)), spectra, lengths)
    return above if prod(above) else exact


def _above(noise: float, spectra: list[np.ndarray], lengths: list[int]) -> Shape:
    pairs = zip(spectra, lengths, strict=True)
    return tuple(int((s > _edge(noise, len(s), length)).sum()) for s, length in pairs)


def _edge(noise: float, rows: int, columns: int) -> float:
    return _MARGIN * noise * (np.sqrt(rows) + np.sqrt(columns))


def _noise_level(spectrum: np.ndarray, length: int) -> float:
    """Return the deviation of the white noise in which a spectrum ends, or inf if it does not."""
    tails = np.cumsum(spectrum[::-1] ** 2)[::-1]
    gap_seen = False
    for rank in range(1, len(spectrum) - _TAIL + 1):
        rows, columns = len(spectrum) - rank, length - rank
        noise = np.sqrt(tails[rank] / (rows * columns))
        edge = _edge(noise, rows, columns)
        gap_seen |= spectrum[rank - 1] > _GAP * max(edge, spectrum[rank])
        if spectrum[rank] <= edge:
            return float(noise) if gap_seen else np.inf
    return np.inf
