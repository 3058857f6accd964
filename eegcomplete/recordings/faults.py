"""Faults that were found in the samples, for review."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import mne
import numpy as np

from ..signals.faults.rules import Fault, by_kind
from ..signals.runs import Runs
from .layout import Layout
from .wording import counted, listing


@dataclass(frozen=True, eq=False, repr=False)
class Faults:
    """What :func:`find_faults` found. Pass it to ``repair(inst, missing=faults)``.

    Index it like `table` to keep some of them: ``faults[faults.table["score"] > 5]``.

    Attributes
    ----------
    layout : Layout
        The recording's channels, rate and shape.
    rows : ndarray
        The indices of the channels that were examined.
    bridged : tuple of (str, str)
        Pairs of electrodes that record the same signal. They are named, and not repaired.
    bad_reference : bool
        Whether all channels of a type share a signal far larger than the EEG.
    """

    layout: Layout
    rows: np.ndarray
    _faults: tuple[Fault, ...]
    bridged: tuple[tuple[str, str], ...] = ()
    bad_reference: bool = False

    @classmethod
    def of(cls, layout: Layout, rows: np.ndarray, faults: list[Fault], **named: Any) -> Faults:
        """Sort faults by time, and give those of Epochs that are not whole a row in each epoch."""
        width, cut = layout.shape[-1], []
        for fault in faults:
            whole = fault.stop - fault.start == layout.n_times
            starts = [] if whole else range((fault.start // width + 1) * width, fault.stop, width)
            for start, stop in zip([fault.start, *starts], [*starts, fault.stop], strict=True):
                cut.append(fault._replace(start=start, stop=stop))
        cut.sort(key=lambda fault: (fault.start, -fault.stop, fault.channel))
        return cls(layout, rows, tuple(cut), **named)

    @property
    def bads(self) -> list[str]:
        """The names of the channels that are faulty throughout."""
        whole = [f.channel for f in self._faults if f.stop - f.start == self.layout.n_times]
        return list(self.layout.names(sorted(whole)))

    @property
    def by_kind(self) -> dict[str, Runs]:
        """The faulty samples of each kind."""
        return by_kind(sorted(self._faults, key=lambda fault: -fault.score))

    @property
    def mask(self) -> np.ndarray:
        """The faulty samples, as a boolean array shaped like the data of all channels."""
        return self.layout.mask(Runs.union(*self.by_kind.values()))

    @property
    def table(self) -> np.ndarray:
        """A structured array with a row for each fault, ready for ``pandas.DataFrame``.

        The fields are ``channel``; ``epoch`` (0 unless Epochs); ``start`` and ``stop`` in samples;
        ``onset`` and ``duration`` in seconds; ``kind``; and ``score``, the fault's size over the
        error of a fill (inf for NaN, flat stretches and rails). A channel that is faulty
        throughout has one row.
        """
        channel, start, stop = np.array([f[:3] for f in self._faults], int).reshape(-1, 3).T
        epoch = start // self.layout.shape[-1]
        origin = epoch * self.layout.shape[-1]
        return self.layout.table(
            (channel, epoch, start - origin, stop - origin),
            kind=np.array([fault.kind for fault in self._faults], str),
            score=np.array([fault.score for fault in self._faults], float),
        )

    def to_annotations(self) -> mne.Annotations:
        """Return the faults of a Raw as ``BAD_`` annotations with their kinds and channels."""
        if self.layout.kind != "Raw":
            raise ValueError(f"Annotations describe a Raw. For {self.layout.kind}, use the table.")
        return self.layout.annotations({f"BAD_{kind}": runs for kind, runs in self.by_kind.items()})

    def __len__(self) -> int:
        return len(self._faults)

    def __getitem__(self, keep: Any) -> Faults:
        chosen = np.atleast_1d(np.arange(len(self))[keep])
        return replace(self, _faults=tuple(self._faults[index] for index in chosen))

    def __repr__(self) -> str:
        kinds, counts = np.unique(self.table["kind"], return_counts=True)
        parts = [listing(map("{1} {0}".format, kinds, counts), 12) or "none"]
        parts += [f"bad throughout: {listing(self.bads)}"] * bool(self.bads)
        parts += [counted(len(self.bridged), "bridged pair")] * bool(self.bridged)
        return f"<Faults | {'; '.join(parts + ['bad reference'] * self.bad_reference)}>"
