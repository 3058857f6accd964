"""Rebuilding channels by their fixed sums, block by block, from the channels as returned."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..blocks import Block
from ..model.fit import SignalModel
from ..outcome import Settings
from ..runs import Runs
from ..track import Track
from .bridge import bridge, distances_to
from .dead import fixed_sums
from .regression import FixedSum, Prior

_FADE = 0.25  # seconds over which a rebuilt channel forgets its last measured sample


@dataclass(frozen=True, eq=False)
class Rebuild:
    """The fixed sums of a track. Unlike a `Fill`, it knows its errors before its values.

    Attributes
    ----------
    sums : list of FixedSum
    model : SignalModel or None
        That of the donors.
    refused : dict of str to Runs
        The samples that get no sum for a reason of their own.
    notes : tuple of (str, ndarray)
        As in `Outcome`.
    """

    track: Track
    sums: list[FixedSum] = field(default_factory=list)
    model: SignalModel | None = None
    refused: dict[str, Runs] = field(default_factory=dict)
    notes: tuple[tuple[str, np.ndarray], ...] = ()

    @classmethod
    def of(
        cls, track: Track, known: np.ndarray, model: SignalModel, prior: Prior | None
    ) -> Rebuild:
        """Find the sums of the damaged channels other than ``known``, which are the model's."""
        sums, notes = fixed_sums(track, known, model, prior)
        return cls(track, sums, model, notes=tuple(notes))

    @property
    def figures(self) -> np.ndarray:
        """Each channel's RMS, error variance and ``std``, as (3, channels); NaN without a sum."""
        figures = np.full((3, self.track.n_channels), np.nan)
        for fixed in self.sums:
            figures[:, fixed.targets] = np.sqrt(fixed.variance), fixed.error_variance, fixed.std
        return figures

    def writer(
        self, filled: Runs, settings: Settings
    ) -> Callable[[Block, np.ndarray, np.ndarray], None]:
        """Return what puts the sums into a block's data, under a mask, once it holds ``filled``."""
        track = self.track
        targets = np.flatnonzero(np.isfinite(self.figures[0]))
        unusable = track.missing - filled - Runs.of(targets, 0, track.n_times)
        measured = Runs.of(targets, 0, track.n_times) - track.unknown
        levels = [_offsets(fixed, track, measured.take(fixed.targets)) for fixed in self.sums]

        def put(block: Block, data: np.ndarray, changed: np.ndarray) -> None:
            lost = block.mask(unusable, len(data)) if unusable else None
            if track.suspect:  # these samples stay as they are, even if they are NaN
                holes = block.mask(track.suspect, len(data))
                holes[holes] = ~np.isfinite(data[holes])
                lost = holes if lost is None else lost | holes
            lost = lost if lost is not None and lost.any() else None
            for fixed, level in zip(self.sums, levels, strict=True):
                predicted, own = fixed.predict(data, lost, block) + level, data[fixed.targets]
                if settings.fill == "draw" and self.model:
                    rng = np.random.default_rng([settings.random_state, block.spans[0, 1], 1])
                    predicted += fixed.draw(data.shape[1], self.model.sources, rng)
                if measured:
                    seen = block.mask(measured, len(data))[fixed.targets]
                    predicted = _meet(predicted, own, seen, block, track.sfreq)
                data[fixed.targets] = np.where(changed[fixed.targets], predicted, own)

        return put


def _offsets(fixed: FixedSum, track: Track, measured: Runs) -> np.ndarray:
    """Return how far each target's longest ``measured`` run lies from its prediction."""
    found = np.zeros((len(fixed.targets), 1))
    for row in np.unique(measured.channel):
        own = measured.take([row])
        start, stop = own.start[own.length.argmax()], own.stop[own.length.argmax()]
        block = Block(np.array([[start, start, stop, stop]]))
        data = block.read(track)
        predicted = fixed.predict(data, block.mask(track.unknown, len(data)), block)
        found[row] = np.median(data[fixed.targets[row]] - predicted[row])
    return found


def _meet(
    predicted: np.ndarray, data: np.ndarray, seen: np.ndarray, block: Block, sfreq: float
) -> np.ndarray:
    """Return predictions that run into the targets' few measured samples without a step."""
    misfit = np.where(seen, data, 0) - predicted
    bridge(misfit, ~seen, block.lengths)
    return predicted + misfit * np.exp(-distances_to(seen).min(0) / (_FADE * sfreq))
