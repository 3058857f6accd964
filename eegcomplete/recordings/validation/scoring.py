"""Comparing fills with the truth, after the filter that a lab would apply next."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import chain

import numpy as np
from mne.filter import create_filter
from scipy.fft import dct, idct, rfft, rfftfreq

from ...signals.statistics import scored_band

BANDS = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30)}


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums over the hidden samples, with channels on the last axis. Add tallies to pool trials.

    A channel in which nothing was hidden scores NaN.
    """

    count: np.ndarray
    misfit: np.ndarray  # squared errors over the channel's variance
    product: np.ndarray  # of fill and truth
    true: np.ndarray  # the truth's energy in the passband, then in each of BANDS
    filled: np.ndarray  # the same of the fill
    average: np.ndarray  # the energy of the error of the average epoch, and that of the average

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def error(self) -> np.ndarray:
        """The RMS error of a hidden sample over its channel's RMS."""
        return np.sqrt(_ratio(self.misfit, self.count))

    @property
    def correlation(self) -> np.ndarray:
        """The correlation of fill and truth."""
        return _ratio(self.product, np.sqrt(self.true[0] * self.filled[0]))

    @property
    def bias(self) -> np.ndarray:
        """The fill's power over the truth's, less one, as (bands, channels)."""
        return _ratio(self.filled[1:], self.true[1:]) - 1

    @property
    def average_error(self) -> np.ndarray:
        """The relative error of the average over epochs."""
        return np.sqrt(_ratio(*self.average))


class Scorer:
    """Scores fills of the ``hidden`` samples of ``truth``, which is (channels, times) and finite.

    Stretches between ``breaks`` are filtered apart. A channel's RMS is taken where ``good``,
    by default everywhere. With ``epoch``, the length of one, the average is scored too.
    """

    def __init__(
        self,
        truth: np.ndarray,
        hidden: np.ndarray,
        sfreq: float,
        *,
        breaks: np.ndarray | tuple = (),
        epoch: int | None = None,
        good: np.ndarray | None = None,
    ) -> None:
        self.n_channels, self.rows = len(truth), np.flatnonzero(hidden.any(1))
        self.truth, self.hidden, self.epoch = truth[self.rows], hidden[self.rows], epoch
        self.good = np.ones_like(self.hidden) if good is None else good[self.rows]
        self.places = np.flatnonzero(self.hidden)
        self.bank = _FilterBank(sfreq, np.r_[0, breaks, truth.shape[1]].astype(int))
        self.passed, self.true = self._energies(self.truth)
        self.variance = _ratio(np.sum(self.passed**2 * self.good, axis=1), self.good.sum(1))

    def __call__(self, filled: np.ndarray) -> Tally:
        """Score one fill, of which only the hidden samples are read."""
        passed, energy = self._energies(np.where(self.hidden, filled[self.rows], self.truth))
        # A step at the edge of a fill rings on in measured samples, and that counts too.
        error = passed - self.passed
        sums = (
            self.hidden.sum(1),
            _ratio(np.sum(error**2, axis=1), self.variance),
            self._summed(passed.take(self.places) * self.passed.take(self.places)),
            self.true,
            energy,
            np.array([self._of_average(error), self._of_average(self.passed)]),
        )
        return Tally(*map(self._on_all_channels, sums))

    def _energies(self, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        versions = self.bank.apply(data)
        passed = next(versions)
        hidden = (band.take(self.places).astype(float) for band in chain([passed], versions))
        return passed, np.array([self._summed(values**2) for values in hidden])

    def _summed(self, values: np.ndarray) -> np.ndarray:
        """Return each row's sum of values that belong to its hidden samples."""
        return np.bincount(self.places // self.hidden.shape[1], values, len(self.rows))

    def _of_average(self, data: np.ndarray) -> np.ndarray:
        if self.epoch is None:
            return np.zeros(len(data))
        epochs = np.where(self.good, data, 0).reshape(len(data), -1, self.epoch)
        return np.sum(epochs.mean(1) ** 2, axis=1)

    def _on_all_channels(self, values: np.ndarray) -> np.ndarray:
        spread = np.zeros((*values.shape[:-1], self.n_channels))
        spread[..., self.rows] = values
        return spread


class _FilterBank:
    """MNE's default band-pass and ideal bands, on mirrored stretches of any length."""

    def __init__(self, sfreq: float, borders: np.ndarray) -> None:
        low, high = scored_band(sfreq)
        taps = create_filter(None, sfreq, low, high if high < sfreq / 2 else None, verbose="error")
        response = rfftfreq(16 * len(taps), 1 / sfreq), np.abs(rfft(taps, 16 * len(taps)))
        self.groups = []
        lengths = np.diff(borders)
        for length in np.unique(lengths):
            hertz = np.arange(length) * sfreq / (2 * length)
            gains = [np.interp(hertz, *response) * (hertz > 0)]
            gains += [(hertz >= first) & (hertz < last) for first, last in BANDS.values()]
            self.groups.append((borders[:-1][lengths == length, None] + np.arange(length), gains))
        self.order = np.argsort(np.concatenate([times.ravel() for times, _ in self.groups]))

    def apply(self, data: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the data in the passband, and then in each band."""
        spectra = [dct(data.take(times, 1)) for times, _ in self.groups]
        for band in range(1 + len(BANDS)):
            # Only a band's energy is used, for which single precision is enough.
            dtype = np.float32 if band else np.float64
            parts = [
                idct(np.multiply(spectrum, gains[band], dtype=dtype)).reshape(len(data), -1)
                for spectrum, (_, gains) in zip(spectra, self.groups, strict=True)
            ]
            yield parts[0] if len(parts) == 1 else np.hstack(parts).take(self.order, 1)


def median(values: np.ndarray) -> float:
    """Return the median of the channels that have a score, or NaN."""
    values = values[~np.isnan(values)]
    return float(np.median(values)) if len(values) else np.nan


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)
