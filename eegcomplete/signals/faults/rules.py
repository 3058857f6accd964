"""Electrode faults that nobody has marked: which, of what kind, and from which sample to which.

A sample is worth replacing where its fault ``f`` is larger than the error ``e`` of a fill. The
residual is ``r = f + e``, so that is where ``r**2`` exceeds twice its usual variance.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..model.spatial import Spatial
from ..robust.screen import Limit, Screen, screen, unshared
from ..runs import Runs
from ..statistics import diagonals
from ..windows import WINDOW, Windows

_SENSITIVE = Limit(8.0, 0.4, 0.05), Limit(4.0, 0.5, 0.3)
_UPHEAVAL = 400.0

# Whole channels. Variances are those of the calm windows, over the median channel's.
_NOISY = (0.75, 0.2, 2.5)  # own noise over: that, the channel's own, and most channels' own noise
_ISOLATED = (
    1.2  # times the usual distance to the neighbours, from which much EEG is a channel's own
)
_FLOATING = 0.85  # the share of a channel that the others do not explain
_TIED = 0.55  # the median channel's share, up to which the others can be expected to explain it
_SILENT = 0.05  # the variance below which such a channel is silent
_SUSPECT = 0.02  # the share of a channel's samples in faults, from which it is suspect
_GROSS = 1.0  # or the mean power of those faults

# Spans. Sizes are in standard deviations of the residual.
_ONSET, _END = 4.0, 2.0  # the squared size from which a sample belongs to a fault
_ALARM = 0.7  # seconds times squared size, which make a fault of their own
_SLIGHT = 0.35  # the least deviation, over a typical channel's RMS: less is not worth replacing
_CAP = 25.0  # the most that one squared sample counts
_BESIDE = 1.0  # seconds on each side that give the residual's level and size
_STEP = 4.0  # the change of that level from which a fault is a step
_RAMP = (0.02, 0.25, 2.0)  # seconds on each side of a step: for each unit of size, least and most
_SUDDEN = (0.015, 0.55)  # in these seconds a pop covers that share of its height, and no wave does
_SHARED = 0.25  # the share of a wave that is left, once the others have explained it, in EEG
_SPIKE = 0.3  # seconds within which a shared wave need not be smooth
_STEEP = 0.8  # the share of its height that a cortical spike does not cover in those seconds
_SMOOTH = 2.0  # times the channel's usual curvature, which noise exceeds and no blink does
_OCULAR = 40.0  # times a typical channel's RMS, which no blink reaches
_QUIET = 0.6  # times a typical channel's RMS, below which a channel may have dropped out
_LOOSE = 10.0  # seconds from which a burst is a loose electrode
_MOVEMENT = (16.0, 3.0)  # times the usual residual energy, and a channel's, in most channels


class Fault(NamedTuple):
    """One channel's fault. ``score`` is its RMS over that of the error of a fill."""

    channel: int
    start: int
    stop: int
    kind: str
    score: float


def by_kind(faults: list[Fault]) -> dict[str, Runs]:
    """Return the samples of each kind of fault."""
    kinds = dict.fromkeys(fault.kind for fault in faults)
    spans = {kind: [fault[:3] for fault in faults if fault.kind == kind] for kind in kinds}
    return {kind: Runs.of(*np.transpose(found)) for kind, found in spans.items()}


def lasting(fault: Fault, sfreq: float) -> Fault:
    """Return a burst that goes on for long as a loose electrode, and any other fault as it is."""
    loose = fault.kind == "burst" and fault.stop - fault.start > _LOOSE * sfreq
    return fault._replace(kind="loose") if loose else fault


def faulty_channels(
    noise: Spatial, positions: np.ndarray | None = None
) -> dict[int, tuple[str, float]]:
    """Return the kind and the score of each channel that is faulty throughout.

    The screen has learned such a channel as usual. It shows by its own noise, ``1 / P_ii``,
    beside the other channels'. An electrode far from the others, or of unknown place, may have
    that much EEG of its own, and needs more noise to count.
    """
    variance = diagonals(noise.covariance) * noise.scale**2
    own = noise.residual_variance * noise.scale**2
    typical, usual, share = np.median(variance), np.median(own), own / variance
    most = np.quantile(own, 0.8, method="lower")
    if len(own) < 3 or np.median(share) > _TIED:
        return {}
    limits = _NOISY[0] * typical, _NOISY[2] * most
    limit = np.where(_surrounded(positions, len(own)), max(limits), limits[0] + 1.2 * limits[1])
    floating = share > _FLOATING
    # Beside a floating electrode, the EEG that the two would share counts as a channel's own.
    limit *= 1 + _beside(positions, floating)
    noisy = (own > limit) & (share > _NOISY[1])
    kinds = np.where(variance < _SILENT * typical, "silent", "floating")
    kinds = np.where(floating & (variance < 4 * typical), kinds, "noisy")
    scores = np.sqrt((own + floating * typical) / usual)
    return {
        row: (str(kinds[row]), scores[row]) for row in np.flatnonzero(noisy | floating).tolist()
    }


def _surrounded(positions: np.ndarray | None, n_channels: int) -> np.ndarray:
    """Tell which electrodes are known to have two neighbours about as near as most have."""
    if positions is None or np.isfinite(positions[:, 0]).sum() < 3:
        return np.zeros(n_channels, bool)
    distance = np.sort(_distances(positions), axis=1)[:, 1:3].mean(1)
    return distance < _ISOLATED * np.nanmedian(distance)


def _beside(positions: np.ndarray | None, some: np.ndarray) -> np.ndarray:
    """Tell which electrodes have one of the mask ``some`` among their three nearest."""
    if positions is None:
        return np.zeros_like(some)
    nearest = np.argsort(_distances(positions), axis=1)[:, 1:4]
    return some[nearest].any(1) & np.isfinite(positions[:, 0])


def _distances(positions: np.ndarray) -> np.ndarray:
    return np.linalg.norm(positions[:, None] - positions, axis=2)


def find(
    noise: Spatial,
    data: np.ndarray,
    missing: Runs,
    lengths: np.ndarray,
    sfreq: float,
    frontal: np.ndarray | None = None,
    *,
    focal: bool = False,
) -> list[Fault]:
    """Return the faults in stretches that lie end to end in (channels, times), gaps bridged.

    ``frontal`` marks the channels in which a blink may stand alone; by default, all. With
    ``focal``, as under the skull, the brain's own events stand alone too, and only what no brain
    makes is a fault: a step, a pop, a glitch, a dropout or an absurd size.
    """
    windows = Windows.over(lengths, sfreq)
    cosines = windows.cosines(data, noise.scale)[1]
    found = screen(noise, windows, cosines, windows.lost(missing, len(data)), _SENSITIVE)
    return locate(noise, found, data, missing, lengths, frontal, focal=focal)


def locate(
    noise: Spatial,
    found: Screen,
    data: np.ndarray,
    missing: Runs,
    lengths: np.ndarray,
    frontal: np.ndarray | None = None,
    *,
    focal: bool = False,
) -> list[Fault]:
    """Turn the screen's faulty windows into faults with exact edges, and spare what is EEG."""
    windows, measured, borders = found.windows, ~found.lost, np.cumsum(np.r_[0, lengths])
    wild = (found.ratio > _MOVEMENT[0]) & (
        np.minimum(found.energy, found.power / 2) > _MOVEMENT[1] * noise.median_variance
    )
    wild |= found.power > _UPHEAVAL
    moved = 2 * np.sum(wild & measured, axis=1) > measured.sum(1).clip(4)
    moved &= not focal
    movement = windows.samples(moved[:, None])
    faults = []
    for _, start, stop in zip(*movement.cut(borders), strict=True):
        score = np.sqrt(np.median(found.ratio[slice(*windows.overlapping(start, stop))]))
        faults += [Fault(row, start, stop, "movement", score) for row in range(len(data))]
    rough = _closed(windows.samples(found.outlier), windows.sfreq) - movement.on(range(len(data)))
    hidden = rough | missing[missing.length > windows.brief]
    for channel, start, stop in zip(*rough.cut(borders), strict=True):
        stretch = borders.searchsorted(stop)
        bounds = borders[stretch - 1], borders[stretch]
        trace = _Trace.of(noise, data, hidden, (channel, start, stop), bounds, windows.sfreq)
        for fault in trace.faults(frontal is None or frontal[channel]):
            faults += [fault] * (not focal or trace.is_no_brain(fault))
    return faults


def _closed(runs: Runs, sfreq: float) -> Runs:
    """Join the runs of a channel across lulls that are short beside both of them."""
    for _ in range(2):
        lull = runs.start[1:] - runs.stop[:-1]
        short = (np.diff(runs.channel) == 0) & (lull < _LOOSE * sfreq)
        short &= 2 * lull < np.minimum(runs.length[1:], runs.length[:-1]).clip(sfreq + 2)
        runs |= Runs.of(runs.channel[1:][short], runs.stop[:-1][short], runs.start[1:][short])
    return runs


@dataclass(frozen=True, eq=False)
class _Trace:
    """One channel around its faulty windows, which lie at ``inside``.

    Attributes
    ----------
    origin : int
        The first sample's column.
    residual, predicted : ndarray
        The channel is their sum. Both are in units of the residual's usual deviation.
    sides : tuple of ndarray
        The believed samples before and after; either may be empty.
    typical : float
        A typical channel's RMS in that unit.
    calm : float
        The median size of the channel's second differences, in that unit too.
    """

    channel: int
    origin: int
    sfreq: float
    inside: slice
    residual: np.ndarray
    predicted: np.ndarray
    sides: tuple[np.ndarray, np.ndarray]
    typical: float
    calm: float

    @classmethod
    def of(
        cls,
        noise: Spatial,
        data: np.ndarray,
        hidden: Runs,
        span: tuple[int, int, int],
        bounds: tuple[int, int],
        sfreq: float,
    ) -> _Trace:
        """Predict the channel from those that are believed at both ends of ``span``."""
        (channel, start, stop), side = span, round(_BESIDE * sfreq)
        # A tail goes on after its windows, for about as long again.
        tail = min(max(stop - start, side // 2), 3 * side)
        low, high = max(start - side, bounds[0]), min(stop + tail + side, bounds[1])
        mask = hidden.to_mask(len(data), low, high)
        inside = slice(start - low, stop - low)
        out = mask[:, : inside.start + 2 * side].any(1) | mask[
            :, max(inside.stop - 2 * side, 0) :
        ].any(1)
        if out.mean() > 0.5:
            out = mask[:, inside].mean(1) > 0.3
        rows = np.flatnonzero(out)
        inverse = np.linalg.inv(noise.precision[np.ix_(rows, rows)])[rows.searchsorted(channel)]
        residual = inverse @ noise.precision[rows] / noise.scale @ data[:, low:high]
        clear = np.flatnonzero(~mask[channel])
        before, after = clear[clear < inside.start], clear[clear >= inside.stop]
        level = np.median(residual[before]) if len(before) else np.median(residual)
        sides = before, after[-side:] if _decays(residual[inside] - level) else after[:side]
        spread = [np.var(residual[at]) for at in sides if len(at) > side // 4]
        usual = inverse[rows.searchsorted(channel)] * min(noise.calibration[channel], 1)
        size = np.sqrt(
            max(usual, min(spread, default=0), _SLIGHT**2 * noise.median_variance[channel])
        )
        predicted = data[channel, low:high] / noise.scale[channel] - residual
        typical = np.sqrt(noise.median_variance[channel]) / size
        steps = np.linspace(0, data.shape[1] - 3, 200).astype(int)[:, None] + np.arange(3)
        # From a low quantile, as the fault may last. For normal values it is 0.38 of the median.
        calm = (
            np.quantile(np.abs(data[channel, steps] @ [1, -2, 1]), 0.2)
            / 0.38
            / noise.scale[channel]
            / size
        )
        return cls(
            channel, low, sfreq, inside, residual / size, predicted / size, sides, typical, calm
        )

    def faults(self, frontal: bool) -> Iterator[Fault]:
        """Yield the fault, unless it is EEG. Its edges are the change points of a CUSUM."""
        residual, start, stop = self.residual, self.inside.start, self.inside.stop
        levels = [np.median(residual[at]) for at in self.sides if len(at)] or [np.median(residual)]
        before, after, step = levels[0], levels[-1], abs(levels[-1] - levels[0])
        early, late = (np.minimum((residual - level) ** 2, _CAP) for level in (before, after))
        alarm = _ALARM * self.sfreq
        if len(self.sides[0]):
            start += _change_point(early[start:stop] - _ONSET, alarm)
        if len(self.sides[1]):
            last = self.sides[1][0]
            stop = last - _change_point(late[start:last][::-1] - _END, 2 * alarm)
        fault = residual[start:stop] - before
        if step > _STEP and np.all(np.abs(residual[start:stop] - after) < step):
            reach = round(np.clip(_RAMP[0] * step, *_RAMP[1:]) * self.sfreq)
            if not self._is_eeg(residual[start : stop + reach] - before, start, frontal):
                start, stop = max(start - reach, 0), min(stop + reach, len(residual))
                yield Fault(self.channel, self.origin + start, self.origin + stop, "step", step)
        elif len(fault) and not self._is_eeg(fault, start, frontal):
            kind, score = self._kind(fault, start), np.sqrt(np.mean(fault**2))
            # A channel that is quiet for an instant, or only beside its prediction, has missed
            # the other channels' event.
            quiet = np.std(fault + self.predicted[start:stop]) < _QUIET * self.typical
            if kind != "dropout" or (quiet and len(fault) > WINDOW * self.sfreq):
                yield Fault(self.channel, self.origin + start, self.origin + stop, kind, score)

    def is_no_brain(self, fault: Fault) -> bool:
        """Tell whether a fault is too large, too sudden or too quiet even for a focal discharge."""
        start, stop = fault.start - self.origin, fault.stop - self.origin
        size = np.ptp(self.residual[max(start - 1, 0) : stop + 1])
        lasts = stop - start > _SPIKE * self.sfreq and fault.kind in ("pop", "step")
        jump = np.abs(np.diff(self.residual[max(start - 1, 0) : stop])).max(initial=0)
        sudden = jump > _SUDDEN[1] * size and (lasts or fault.kind == "glitch")
        return bool(sudden or fault.kind == "dropout" or size > 2 * _OCULAR * self.typical)

    def _rise(self, start: int, stop: int) -> float:
        """Return the largest sudden change of the residual, beyond its noise."""
        lag = max(round(_SUDDEN[0] * self.sfreq), 1)
        changes = np.abs(self.residual[lag:] - self.residual[:-lag])
        noise = 3 * np.median(changes) if len(changes) else 0
        return float(changes[max(start - lag, 0) : stop].max(initial=0) - noise)

    def _is_eeg(self, fault: np.ndarray, start: int, frontal: bool) -> bool:
        """Tell whether a wave is shared with other channels, or is a blink that stands alone."""
        if not np.any(fault):
            return True
        stop, size = start + len(fault), np.abs(fault)
        if size.max() > _OCULAR * self.typical:
            return False
        centred, rise = self.predicted - np.median(self.predicted), self._rise(start, stop)
        usual = max(1.48 * np.median(np.abs(centred)), 1e-6) * np.sqrt(len(fault))
        own, both = fault / usual, (fault + centred[start:stop]) / usual
        curvature = np.abs(np.diff(self.residual, 2, prepend=0, append=0))
        smooth = np.median(curvature[start:stop]) < _SMOOTH * self.calm
        if (
            (smooth or len(fault) < _SPIKE * self.sfreq)
            and rise < _STEEP * size.max()
            and unshared(both, own) < _SHARED * (both @ both)
        ):
            return True
        return bool(
            frontal
            and smooth
            and len(fault) < _LOOSE * self.sfreq
            and rise < _SUDDEN[1] * size.max()
        )

    def _kind(self, fault: np.ndarray, start: int) -> str:
        shared = self.predicted[start : start + len(fault)]
        if len(fault) <= 3:
            return "glitch"
        if np.var(fault + shared) < np.var(shared) / 2:
            return "dropout"
        return "pop" if _decays(fault) else "burst"


def _change_point(evidence: np.ndarray, alarm: float) -> int:
    """Return where Page's CUSUM last left zero before its first alarm, or before its maximum."""
    total = np.cumsum(np.r_[0, evidence])
    height = total - np.minimum.accumulate(total)
    if not height.any():
        return len(evidence)
    return int(np.argmin(total[: np.argmax(height >= min(alarm, height.max())) + 1]))


def _decays(fault: np.ndarray) -> bool:
    """Tell whether a fault keeps its sign, and has most of its energy early on."""
    size, half = np.abs(fault), len(fault) // 2
    return bool(
        abs(fault.mean()) > 0.8 * size.mean() and size[:half].sum() > 1.5 * size[half:].sum()
    )
