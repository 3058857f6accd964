"""A Tucker model whose core has a variance for each entry."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import irfft, rfft

_FEW = 8  # up to this many fibres in a slice, their couplings are cheaper than the whole core


@dataclass(frozen=True, eq=False)
class Penalty:
    """The penalty ``sum(core**2 / variance) / 2`` of a Tucker model with fixed, square factors.

    Tensors are stored as (segment, channel, time). The channel factor is the inverse of
    ``unmixing``, the time factor is the Fourier basis, and each segment has its own slice of the
    core. As the factors are square, a core fits the observed entries exactly, and what is left
    to minimise is the penalty over the missing ones.

    Attributes
    ----------
    unmixing : ndarray, shape (components, channels)
    precision : ndarray, shape (components, frequencies)
        The inverse of the core's variances. The length in time must be even.
    """

    unmixing: np.ndarray
    precision: np.ndarray

    def gradient(self, tensor: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the gradient on the fibres ``rows``, of shape (segments, m)."""
        return self._through_core(self.unmixing, self._columns(rows), tensor)

    def hessian(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return the Hessian's action on (segments, m, time) fibres, at a cost that follows m."""
        columns = self._columns(rows)
        if rows.shape[1] > _FEW or columns.ndim == 2:
            return lambda fibres: self._through_core(columns.swapaxes(-1, -2), columns, fibres)
        pairs = columns[:, :, None] * columns[:, None]
        coupling = np.tensordot(pairs, self._doubled, 1)
        return lambda fibres: _irfft(np.einsum("sijf,sjf->sif", coupling, _parts(rfft(fibres))))

    @cached_property
    def _doubled(self) -> np.ndarray:
        return self.precision.repeat(2, axis=1)

    def _columns(self, rows: np.ndarray) -> np.ndarray:
        """Return the unmixing's columns for each segment; ``rows`` ascend, so all are alike."""
        return self.unmixing.T if rows.shape[1] == self.unmixing.shape[1] else self.unmixing.T[rows]

    def _through_core(self, into: np.ndarray, out: np.ndarray, fibres: np.ndarray) -> np.ndarray:
        core = into @ _parts(rfft(fibres))
        core *= self._doubled
        return _irfft(out @ core)


def _parts(coefficients: np.ndarray) -> np.ndarray:
    """Return real and imaginary parts side by side, which real matrices multiply faster."""
    return coefficients.view(coefficients.real.dtype)


def _irfft(parts: np.ndarray) -> np.ndarray:
    return irfft(parts.view(np.result_type(parts, np.complex64)))
