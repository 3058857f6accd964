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
    random_state : int, Generator or None
        Seeds the held-out entries.

    Returns
    -------
    rank : tuple of int
    """
    values, known = read_entries(array, missing)
    require_modes(values.shape)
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
    noise = min(map(_noise_level, spectra, lengths))
    above = _above(noise, spectra, lengths)
    return above if prod(above) else exact


def rank_above_noise(values: np.ndarray) -> tuple[Shape, float]:
    """Return the n-rank of what stands above the noise of a complete tensor, and its variance.

    Unlike `n_rank`, this needs no flat floor. The noise is what a regression on the other slices
    leaves of a slice: the harmonic mean of the squared singular values over the degrees of freedom,
    in the mode where that is least. Directions that hold nothing are left out of that mean, unless
    they are most of the mode. No rank is below 1.
    """
    powers = algebra.squared_spectra(values)
    lengths, levels = [values.size // len(power) for power in powers], []
    for power, length in zip(powers, lengths, strict=True):
        empty = _EMPTY * power[0] + np.finfo(float).tiny
        held = power[power > empty]
        harmonic = len(held) / np.sum(1 / held) if 2 * len(held) > len(power) else empty
        levels.append(np.sqrt(harmonic / max(length - len(held), 1)))
    spectra = [np.sqrt(power) for power in powers]
    noise = min(levels)
    return tuple(max(1, count) for count in _above(noise, spectra, lengths)), float(noise**2)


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
