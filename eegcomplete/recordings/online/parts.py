"""A stream's electrode types, and their rows in a chunk."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import mne
import numpy as np

from ...signals.dead.priors import Priors
from ...signals.online.electrodes import Electrodes
from ...signals.online.quality import State
from ...signals.online.streaming import StreamFill, Written
from ...signals.pipeline import FittedCap
from ...signals.settings import Settings
from .. import channels
from ..inspecting import FOCAL
from ..model import Model
from ..sensors import sensors_of
from ..wording import listing


@dataclass(frozen=True, eq=False)
class Part:
    """One type. ``rows`` has the stream's row for each channel of ``fill``, or else -1."""

    kind: str
    rows: np.ndarray
    fill: StreamFill
    zero: np.ndarray  # the channels that the model knows as the reference

    @cached_property
    def present(self) -> np.ndarray:
        """The channels of ``fill`` that the stream has."""
        return np.flatnonzero(self.rows >= 0)

    @cached_property
    def index(self) -> np.ndarray | slice:
        """Their rows in the stream; a slice where they lie in a row, as that is faster."""
        rows = self.rows[self.present]
        return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows

    def run(self, samples: np.ndarray, bad: np.ndarray) -> Written | None:
        """Do as `StreamFill.run` on all the stream's channels; the result is of those present."""
        if len(self.present) == len(self.rows):
            return self.fill.run(np.ascontiguousarray(samples[:, self.index]), bad[self.index])
        absent = self.rows < 0
        own = np.where(absent, np.nan, samples.take(self.rows, 1))
        if not (written := self.fill.run(own, bad[self.rows] | absent)):
            return None
        return Written._make(part if part is None else part[:, self.present] for part in written)

    def states(self) -> dict[int, State]:
        """Return the electrodes' states, by their rows."""
        states = self.fill.states()
        return {int(self.rows[index]): states[index] for index in self.present}

    def new_references(self) -> np.ndarray:
        """Return the rows that are taken for the reference, unknown to the model."""
        return self.rows[self.fill.reference & ~self.zero]


def parts_of(
    model: Model | None, info: mne.Info, settings: Settings, detect: tuple[str, ...]
) -> list[Part]:
    """Return each type that the model shares with the stream, or else each electrode type."""
    groups = _matched(model, info) if model else channels.group(info, None)
    bad, parts = np.isin(info.ch_names, info["bads"]), []
    for kind, rows in groups.items():
        positions = np.where(rows[:, None] < 0, np.nan, channels.positions(info)[rows])
        electrodes = Electrodes(info["sfreq"], positions, partial(sensors_of, info, rows.clip(0)))
        cap, zero = None, np.zeros(len(rows), bool)
        if model:
            learned = model.parts[kind]
            known, dead = np.split(np.arange(len(rows)), [len(learned.names)])
            track = electrodes.track([np.full((16, len(rows)), np.nan)]).without_places(rows < 0)
            cap = FittedCap.of(learned.signal, known, track, dead, Priors(), settings)
            zero = (np.isin(info.ch_names, learned.signature.zero) & ~bad)[rows] & (rows >= 0)
        fill = StreamFill(
            cap,
            electrodes,
            settings,
            unusable=(rows < 0) | bad[rows],
            zero=zero,
            detect=detect,
            focal=kind in FOCAL,
        )
        parts.append(Part(kind, rows, fill, zero))
    return parts


def _matched(model: Model, info: mne.Info) -> dict[str, np.ndarray]:
    """Return, by type, the rows of the model's channels and then those of the stream's others."""
    types, groups = np.array(info.get_channel_types()), {}
    for kind, learned in model.parts.items():
        members = np.isin(types, channels.MEG if kind == "meg" else kind)
        own = {info.ch_names[row]: row for row in np.flatnonzero(members)}
        known = [own.pop(name, -1) for name in learned.names]
        if max(known) >= 0:
            groups[kind] = np.array([*known, *own.values()])
    if not groups:
        raise ValueError(
            f"None of the stream's channels ({listing(info.ch_names, 4)}) has the name and "
            f"type of one of the model's ({listing(model.ch_names, 4)}). Use "
            "rename_channels and set_channel_types on the stream."
        )
    return groups
