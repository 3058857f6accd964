"""A `FittedCap` on a stream: the filter for the model's channels, and fixed sums for the others."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

import numpy as np

from ..pipeline import FittedCap
from .causal import CausalFill, Estimate
from .sums import Sums


class CapFilter:
    """Estimates all channels of one type.

    Attributes
    ----------
    cap : FittedCap
    faults : bool
        Whether faults are replaced. If not, a channel that is no donor needs no test.
    rms : ndarray, shape (channels,)
        As in `FittedCap`, but one where nothing is known.
    """

    def __init__(self, cap: FittedCap, *, faults: bool) -> None:
        self.cap, self.faults, self.rms = cap, faults, np.nan_to_num(cap.rms, nan=1)
        self._filter, self._sums = CausalFill(cap.model) if cap.model else None, Sums(cap)

    @property
    def outlier(self) -> np.ndarray:
        """The channels that are now hidden for a fault."""
        return self._merged("outlier")

    @property
    def settled(self) -> np.ndarray:
        """As in `CausalFill`."""
        return self._merged("settled")

    @property
    def gradual(self) -> np.ndarray:
        """As in `CausalFill`; zero for a channel that the model lacks."""
        gradual = np.zeros(self.cap.n_channels)
        if self._filter:
            gradual[self.cap.known] = self._filter.gradual
        return gradual

    def run(self, samples: np.ndarray, lost: np.ndarray) -> Estimate:
        """Do as `CausalFill.run`, for samples that are NaN where ``lost``."""
        known, others = self.cap.known, self._sums.rows
        if self._filter and not len(others):
            return self._filter.run(samples, lost)
        if self._filter:
            found = self._filter.run(samples.take(known, 1), lost.take(known, 1))
        else:
            nothing, none = np.zeros((len(samples), 0)), np.zeros(0, bool)
            found = Estimate._make([nothing] * len(Estimate._fields))
            found = found._replace(outlier=none, glitch=none)
        own = self._sums.run(samples.take(others, 1), found)
        whole = []
        for modelled, summed in zip(found, own, strict=True):
            # What holds for all of these times stays one row, which is cheaper from here on.
            both = np.empty(samples.shape[2 - max(modelled.ndim, summed.ndim, 1) :], modelled.dtype)
            both.T[known], both.T[others] = (
                part.T if part.ndim == both.ndim else part[..., None] for part in (modelled, summed)
            )
            whole.append(both)
        return Estimate(*whole)

    def end_hop(self, faulty: np.ndarray) -> None:
        """Do as `CausalFill.end_hop`."""
        if self._filter:
            self._filter.end_hop(faulty[self.cap.known])
            if len(self._sums.rows):
                if self.faults:
                    self._sums.test(faulty[self._sums.rows])
                self._sums.end_hop(self._filter)

    def frozen(self) -> CapFilter:
        """Return a copy that keeps what `inherit` reads as it is now."""
        frozen = copy(self)
        frozen._filter = self._filter.frozen() if self._filter else None
        frozen._sums = copy(self._sums)
        return frozen

    def inherit(self, other: CapFilter) -> None:
        """Go on from the levels and outliers of an earlier model's filter."""
        sums, before = self._sums, other._sums
        _, own, theirs = np.intersect1d(sums.rows, before.rows, return_indices=True)
        sums.offsets[own], sums.unseen[own] = before.offsets[theirs], before.unseen[theirs]
        if self._filter and other._filter:
            _, own, theirs = np.intersect1d(self.cap.known, other.cap.known, return_indices=True)
            self._filter.inherit(other._filter, own, theirs)
            _, own, theirs = np.intersect1d(sums.rows, other.cap.known, return_indices=True)
            sums.offsets[own] = other._filter.level[theirs]
            sums.unseen[own] = other._filter.unseen[theirs]

    def catch_up(self, hops: Sequence[tuple[np.ndarray, np.ndarray]]) -> CapFilter:
        """Take in past hops: their samples, with NaN where lost, and then their faulty channels."""
        for samples, faulty in hops:
            self.run(samples, np.isnan(samples))
            self.end_hop(faulty)
        return self

    def _merged(self, name: str) -> np.ndarray:
        """Return a mask that the filter and the sums each have, for all channels."""
        if not len(self._sums.rows):
            return getattr(self._filter, name)
        mask = np.zeros(self.cap.n_channels, bool)
        mask[self._sums.rows] = getattr(self._sums, name)
        if self._filter:
            mask[self.cap.known] = getattr(self._filter, name)
        return mask
