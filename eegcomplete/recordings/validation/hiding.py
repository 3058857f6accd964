"""Which samples to hide: the shapes of a recording's own damage, or a named kind."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...signals.damage import draw_damage
from ...signals.learn.sample import known_channels
from ...signals.runs import Runs
from ...signals.track import BRIEF, Track, mostly_lost

_LASTING = 0.25  # the share of the recording from which a span is a dying electrode
# The real damage stays, so little is added to it: more would make the repair look worse than it is.
_ADDED = {"spans": 0.05, "packets": 0.05, "scattered": 0.02}  # shares of the good samples
_STAND_INS = (0.05, 0.1)  # the least and the largest share of the channels
_STRAY = 0.1
_COPIES = 16


@dataclass(frozen=True, eq=False)
class Pattern:
    """One kind of damage: copies of real ``shapes`` if there are any, or else drawn afresh."""

    kind: str
    share: float | None = None
    shapes: Runs | None = None

    def draw(self, part: Track, rng: np.random.Generator) -> Runs:
        """Return good samples of ``part`` to hide."""
        unusable = part.unlearnable
        if self.shapes:
            return self._copies(self.shapes, part, unusable, rng)
        rows = np.flatnonzero(known_channels(part))
        placed = rows[np.isfinite(part.positions[rows]).all(1)]
        rows = placed if self.kind == "dead" and len(placed) else rows
        if len(rows) == 0:
            return Runs()
        shape = len(rows), part.n_times
        runs = draw_damage(self.kind, shape, part.sfreq, rng, share=self.share, epoch=part.epoch)
        return runs.put(rows) - unusable

    def _copies(self, shapes: Runs, part: Track, unusable: Runs, rng: np.random.Generator) -> Runs:
        good = part.n_times - unusable.count(part.n_channels)[np.unique(shapes.channel)]
        budget = _ADDED[self.kind] * good.sum()
        hidden, step = Runs(), part.epoch or 1
        for copy in range(2 * _COPIES):
            wanted = budget - _size(hidden)
            if wanted <= 0.1 * budget or (copy == _COPIES and hidden):
                break
            # A loss keeps its latency, unless every epoch lacks that one.
            moved = _moved(shapes, part.n_times, step if copy < _COPIES else 1, rng)
            if self.kind == "spans":
                moved = _uncrowded(moved, part.missing[~_lasting(part.missing, part)] | hidden, rng)
            hidden |= _thinned(moved, wanted, self.kind != "scattered", rng) - unusable
        return hidden


def own_patterns(track: Track, gaps: Runs) -> list[Pattern]:
    """Sort a track's damage by shape. ``gaps`` are the times that no repair would fill."""
    rows = np.flatnonzero(known_channels(track))
    lost = (track.missing - gaps.on(rows)).take(rows).put(rows)
    lasting = _lasting(lost, track)
    brief = lost.length <= track.samples(BRIEF)
    # A channel cannot lose its good part too, so others stand in for one that is out for long.
    stand_ins: dict[str, int] = {
        "dead": len(np.setdiff1d(track.missing.channel, rows)),
        "dying": len(np.unique(lost.channel[lasting])),
    }
    patterns = [
        Pattern(kind, float(np.clip(number / track.n_channels, *_STAND_INS)))
        for kind, number in stand_ins.items()
        if number
    ]
    shapes = {"spans": lost[~lasting & ~brief], "scattered": lost[brief]}
    packets = mostly_lost(lost, len(rows))
    packets = packets[packets.length <= track.samples(BRIEF)].on(rows)
    if _size(lost[brief] & packets) > _size(lost[brief]) / 2:
        patterns.append(Pattern("packets", shapes=packets))
        del shapes["scattered"]
    # By chance, a few spans are short and a few scattered losses are long.
    least = _STRAY * sum(map(_size, shapes.values()))
    return patterns + [Pattern(k, shapes=runs) for k, runs in shapes.items() if _size(runs) > least]


def _size(runs: Runs) -> int:
    return int(runs.length.sum())


def _lasting(runs: Runs, track: Track) -> np.ndarray:
    return runs.length >= min(max(_LASTING * track.n_times, track.samples(10)), track.n_times)


def _moved(shapes: Runs, n_times: int, step: int, rng: np.random.Generator) -> Runs:
    """Return the shapes around a random one, turned by whole ``step``s on a ring of ``n_times``."""
    first = shapes.start[rng.integers(len(shapes))] // n_times * n_times
    near = shapes[(shapes.start >= first) & (shapes.start < first + n_times)]
    start = (near.start + step * rng.integers(n_times // step)) % n_times
    return Runs.of(near.channel, start, np.minimum(start + near.length, n_times))


def _uncrowded(runs: Runs, lost: Runs, rng: np.random.Generator) -> Runs:
    """Shrink each cluster by the channels ``lost`` where it lands, to no less than one run."""
    order = np.lexsort((rng.random(len(runs)), runs.start))
    start, middle = runs.start[order], (runs.start + runs.length // 2)[order]
    place = np.arange(len(runs)) - np.searchsorted(start, start)
    behind = np.searchsorted(start, start, "right") - np.arange(len(runs))
    begun, ended = (np.searchsorted(np.sort(t), middle, "right") for t in (lost.start, lost.stop))
    return runs[np.sort(order[(place == 0) | (behind > begun - ended)])]


def _thinned(runs: Runs, wanted: float, clusters: bool, rng: np.random.Generator) -> Runs:
    """Keep about ``wanted`` samples; with ``clusters``, runs that start together stay together."""
    group = np.unique(runs.start, return_inverse=True)[1] if clusters else np.arange(len(runs))
    sizes = np.bincount(group, runs.length)
    order = rng.permutation(len(sizes))
    return runs[np.isin(group, order[: np.searchsorted(sizes[order].cumsum(), wanted) + 1])]
