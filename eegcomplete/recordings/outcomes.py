"""What a repair did for the trials: how many are kept, and how well they measure a response.

Each trial loses its linear trend and its baseline, as in ``mne.Epochs(detrend=1)``, so that an
unfiltered recording can be judged. The reference stays as it is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct, next_fast_len

from ..signals.statistics import detrended
from ..signals.threads import each
from .layout import Layout, Recording
from .log import RepairLog
from .samples import Samples
from .trials import Trials, bad_time

WINDOW = (-0.2, 0.8)  # seconds around an event of a Raw
AMPLITUDE = (0.3, 0.5)  # seconds; that of the P3 and the N400
HIGHEST = 30.0  # Hz, in the waveforms and their ranges; mains lies above it
RANGE = 150e-6  # volts from peak to peak, a usual limit for rejecting a trial of EEG
_EDGE = 0.05  # seconds at each end of a trial, where the low-pass leaves some of the mains
_MOST_CONDITIONS = 40  # a task that names each word or picture has hundreds
_GROUPS = 16  # of trials, whose sums are split in two; memory does not grow with the trials
_SPLITS = 200


class Outcome(NamedTuple):
    """One condition's trials, before or after a repair. What cannot be measured is NaN.

    Attributes
    ----------
    kept : int
        The trials that overlap no bad mark and hold no NaN.
    quiet : int
        Those of them in which every good channel stays within `RANGE`.
    error : float
        The standardized measurement error of the mean amplitude, ``sd / sqrt(n)`` over trials,
        as an RMS over channels, in SI units.
    reliability : float
        ``2 r / (1 + r)``, with ``r`` the mean correlation between the waveforms of two halves.
    """

    kept: int
    quiet: int
    error: float
    reliability: float


@dataclass(frozen=True)
class Outcomes:
    """Each condition's number of trials, and its `Outcome` before and after.

    They are measured in ``n_channels`` of the type that the channel ``row`` has.
    """

    row: int
    n_channels: int
    conditions: dict[str, tuple[int, Outcome, Outcome]]

    @classmethod
    def of(
        cls, before: Recording, after: Recording, log: RepairLog, trials: Trials | None = None
    ) -> Outcomes:
        """Measure the first type that was repaired. A Raw's ``trials`` default to its own events.

        Error and reliability are those of the channels that are good both before and after.
        """
        layout = log._layout
        trials = Trials.of(before) if trials is None else trials
        rows = next(iter(log._fits.values())).rows
        rows = rows[np.array(layout.ch_types)[rows] == layout.ch_types[rows[0]]]
        common = ~np.isin(layout.names(rows), [*before.info["bads"], *after.info["bads"]])
        together = not trials.conditions()  # as where each word or picture has its own name
        trials = trials.as_one() if together else trials
        names = trials.conditions()[:_MOST_CONDITIONS]

        def side(inst: Recording) -> list[Outcome]:
            own = Trials.of(inst) if layout.epoch else trials
            own = own.as_one() if together else own
            return _measure(inst, own, names, rows, common) if names else []

        sides = each(side, (before, after))
        counts = [int(np.sum(trials.names == name)) for name in names]
        conditions = dict(zip(names, zip(counts, *sides, strict=True), strict=True))
        return cls(int(rows[0]), int(common.sum()), conditions)

    def pooled(self, factor: float) -> dict[str, list[float | None]]:
        """Return each figure before and after, over all conditions; the error times ``factor``."""
        if not self.conditions:
            return {}
        kept, _, error, reliability = np.transpose([c[1:] for c in self.conditions.values()])
        masked = {
            "kept": kept.sum(1),
            "error": factor * np.ma.sqrt(np.ma.masked_invalid(error**2).mean(1)),
            "reliability": np.ma.masked_invalid(reliability).mean(1),
        }
        return {name: pair.round(4).tolist() for name, pair in masked.items()}


def amplitude_window(layout: Layout) -> tuple[float, float]:
    """Return `AMPLITUDE`; for epochs that do not hold it, all of their time after the event."""
    times = _times(layout)
    if times[0] <= AMPLITUDE[0] and times[-1] >= AMPLITUDE[1]:
        return AMPLITUDE
    return (max(times[0], 0) if times[-1] > 0 else times[0]), times[-1]


def _times(layout: Layout) -> np.ndarray:
    if layout.epoch:
        return layout.tmin + np.arange(layout.epoch) / layout.sfreq
    first, last = (round(time * layout.sfreq) for time in WINDOW)
    return np.arange(first, last + 1) / layout.sfreq


def _measure(
    inst: Recording, trials: Trials, names: list[str], rows: np.ndarray, common: np.ndarray
) -> list[Outcome]:
    """Return each condition's outcome, reading one trial at a time."""
    samples = Samples(inst)
    layout, bad = samples.layout, bad_time(inst)
    good = ~np.isin(layout.names(rows), inst.info["bads"])
    times, (early, late) = _times(layout), amplitude_window(layout)
    slack = 0.01 / layout.sfreq
    peak, baseline = (times > early - slack) & (times < late + slack), times < slack
    wave = times > -slack if times[-1] > 0 else baseline
    inner = np.minimum(times - times[0], times[-1] - times) >= min(_EDGE, np.ptp(times) / 4)
    first = trials.start + (0 if layout.epoch else round(times[0] * layout.sfreq))
    windows = Trials(trials.names, first, first + len(times))
    inside = (windows.start >= 0) & (windows.stop <= layout.n_times)
    usable = inside & trials.clear_of(bad) & windows.clear_of(bad)
    outcomes = []
    for name in names:
        amplitudes, quiet = list[np.ndarray](), 0
        sums = np.zeros((_GROUPS, common.sum(), wave.sum()))
        for start in first[usable & (trials.names == name)]:
            trial = samples.read(rows[good], start, start + len(times))
            if not np.isfinite(trial).all():
                continue
            trial = detrended(trial)
            quiet += bool(np.ptp(_smooth(trial, layout)[:, inner], axis=1).max(initial=0) <= RANGE)
            trial = trial[common[good]]
            sums[len(amplitudes) % _GROUPS] += trial[:, wave]
            level = trial[:, baseline].mean(1) if baseline.any() else 0
            amplitudes.append(trial[:, peak].mean(1) - level)
        n, error, reliability = len(amplitudes), np.nan, np.nan
        if n > 1 and common.any():
            error = np.sqrt(np.var(amplitudes, axis=0, ddof=1).mean() / n)
            reliability = _split_half(_slow(sums[:n], layout)[..., 1:])
        outcomes.append(Outcome(n, quiet, float(error), reliability))
    return outcomes


def _slow(data: np.ndarray, layout: Layout) -> np.ndarray:
    """Return the orthonormal cosine coefficients of (..., times), up to `HIGHEST`."""
    return dct(data, norm="ortho")[..., : int(2 * HIGHEST * data.shape[-1] / layout.sfreq) + 1]


def _smooth(trial: np.ndarray, layout: Layout) -> np.ndarray:
    """Low-pass (channels, times) at `HIGHEST`, mirrored up to a length that transforms fast."""
    length = trial.shape[1]
    fast = next_fast_len(length, real=True)
    mirrored = np.hstack([trial, trial[:, ::-1][:, : fast - length]], dtype=np.float32)
    return idct(_slow(mirrored, layout), n=fast, norm="ortho")[:, :length]


def _split_half(sums: np.ndarray) -> float:
    """Return the Spearman-Brown reliability, from (groups, channels, coefficients) of zero mean."""
    rng, count = np.random.default_rng(0), len(sums)
    first = 1.0 * (rng.permuted(np.tile(np.arange(count), (_SPLITS, 1)), axis=1) < count / 2)
    products = sums.swapaxes(0, 1) @ sums.transpose(1, 2, 0)  # (channels, groups, groups)
    across, one, other = (
        (left @ products * right).sum(2)
        for left, right in ((first, 1 - first), (first, first), (1 - first, 1 - first))
    )
    if not (seen := one * other > 0).any():
        return np.nan
    r = float(np.mean(across[seen] / np.sqrt((one * other)[seen])))
    return 2 * r / (1 + r) if r > 0 else 0.0
