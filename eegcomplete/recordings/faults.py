"""Faults that were found in the samples, for review."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import mne
import numpy as np

from ..signals.faults.spans import Fault
from ..signals.runs import Runs
from . import fault_table
from .layout import Layout, Recording
from .marks import FAULT
from .samples import loaded
from .tables import Row
from .wording import counted, listing


@dataclass(frozen=True, eq=False, repr=False)
class Faults:
    """What :func:`find_faults` found. Pass it to ``repair(inst, missing=faults)``.

    Index it like `table` to keep some of them: ``faults[faults.table["probability"] > 0.95]``.
    To edit them in a spreadsheet, use `save` and :func:`read_faults`.

    Attributes
    ----------
    bridged : tuple of (str, str)
        Pairs of electrodes that record the same signal. They are named, and not repaired.
    bad_reference : bool
        Whether all channels of a type share a signal far larger than the EEG.
    suspects : tuple of str
        Other channels that may be faulty.
    n_rejected : int
        How many faults a review has taken out.
    """

    _table: np.ndarray
    _layout: Layout | None = None  # None for a table that was read without its recording
    _rows: np.ndarray | None = None  # the channels that were examined
    _recording: str = ""  # as in `fault_table.describe`; empty where that is not known
    bridged: tuple[tuple[str, str], ...] = ()
    bad_reference: bool = False
    suspects: tuple[str, ...] = ()
    n_rejected: int = 0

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
        channel, start, stop = np.array([fault[:3] for fault in cut], int).reshape(-1, 3).T
        epoch = start // width
        table = layout.table(
            (channel, epoch, start - epoch * width, stop - epoch * width),
            kind=np.array([fault.kind for fault in cut], str),
            score=np.array([fault.score for fault in cut], float),
            probability=np.array([fault.probability for fault in cut], float),
        )
        return cls(table, layout, rows, fault_table.describe(layout), **named)

    def of_layout(self, layout: Layout) -> Faults:
        """Place the faults in a recording, by their channels' names and their times."""
        if self._recording not in ("", own := fault_table.describe(layout)):
            raise ValueError(
                f"The faults are those of other data ({self._recording}) than these ({own}). "
                "Pass the recording that they are from."
            )
        if self._layout == layout:
            return self
        place = fault_table.placer(layout)
        faults = [fault for row in self._table.tolist() for fault in place(row)]
        rows = np.union1d(fault_table.repairable(layout), [f.channel for f in faults]).astype(int)
        named = {"bridged": self.bridged, "bad_reference": self.bad_reference}
        return Faults.of(
            layout, rows, faults, **named, suspects=self.suspects, n_rejected=self.n_rejected
        )

    @property
    def layout(self) -> Layout:
        """The recording's channels, rate and shape."""
        if self._layout is None:
            raise ValueError(
                "These faults were read without their recording. Use read_faults(fname, inst)."
            )
        return self._layout

    @property
    def rows(self) -> np.ndarray:
        """The indices of the channels that were examined."""
        return np.arange(self.layout.n_channels) if self._rows is None else self._rows

    @property
    def bads(self) -> list[str]:
        """The names of the channels that are faulty throughout."""
        names = self._table["channel"][fault_table.throughout(self._table, self._layout)].tolist()
        return list(dict.fromkeys(names))

    @property
    def by_kind(self) -> dict[str, Runs]:
        """The faulty samples of each kind; first those that were added, then by their score."""
        layout, table = self.layout, self._table
        table = table[np.argsort(-np.nan_to_num(table["score"], nan=np.inf), kind="stable")]
        order = np.argsort(layout.ch_names)
        row = order[np.searchsorted(layout.ch_names, table["channel"], sorter=order)]
        spans = np.array([row, table["start"], table["stop"]])
        spans[1:] += table["epoch"] * layout.shape[-1]
        kinds = dict.fromkeys(table["kind"].tolist())
        return {kind: Runs.of(*spans[:, table["kind"] == kind]) for kind in kinds}

    @property
    def mask(self) -> np.ndarray:
        """The faulty samples, as a boolean array shaped like the data of all channels."""
        return self.layout.mask(Runs.union(*self.by_kind.values()))

    @property
    def table(self) -> np.ndarray:
        """A structured array with a row for each fault, ready for ``pandas.DataFrame``.

        The fields are ``channel``; ``epoch`` (0 unless Epochs); ``start`` and ``stop`` in samples;
        ``onset`` and ``duration`` in seconds; ``kind``; ``score``, the fault's size over the
        error of a fill (inf for NaN, flat stretches and rails); and the ``probability`` that it
        is a fault. A channel that is faulty throughout has one row. Where a table was read
        without its recording, what it does not say is -1 or NaN.
        """
        return self._table.copy()

    def to_annotations(self) -> mne.Annotations:
        """Return the faults of a Raw as ``BAD_`` annotations with their kinds and channels."""
        if self.layout.kind != "Raw":
            raise ValueError(f"Annotations describe a Raw. For {self.layout.kind}, use the table.")
        found = self.layout.annotations(
            {f"BAD_{kind}": runs for kind, runs in self.by_kind.items()}
        )
        found.extras = [{FAULT: str(text).removeprefix("BAD_")} for text in found.description]
        return found

    def save(self, fname: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write a table for a spreadsheet: with commas if the name ends in .csv, else with tabs.

        Set a row's ``decision`` to "reject", or change, delete or add rows. A row without an
        ``onset`` is its whole channel, or its whole epoch. Then use :func:`read_faults`.
        """
        fault_table.write(fname, self._listed(), self._recording, overwrite)

    def _listed(self) -> list[Row]:
        """Return the rows of the file."""
        return fault_table.rows_of(self._table, self._layout, self._recording)

    @classmethod
    def _from_rows(cls, rows: list[Row]) -> Faults:
        """Return the faults that a file's rows accept."""
        table = fault_table.table_of(fault_table.accepted(rows))
        recording = fault_table.recording_of(rows)
        return cls(table, _recording=recording, n_rejected=len(rows) - len(table))

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, keep: Any) -> Faults:
        table = self._table[np.atleast_1d(np.arange(len(self))[keep])]
        return replace(
            self, _table=table, n_rejected=self.n_rejected + max(len(self) - len(table), 0)
        )

    def __repr__(self) -> str:
        kinds, counts = np.unique(self._table["kind"], return_counts=True)
        parts = [listing(map("{1} {0}".format, kinds, counts), 12) or "none"]
        if self.bads:
            parts.append(f"bad throughout: {listing(self.bads)}")
        if self.suspects:
            parts.append(f"suspect: {listing(self.suspects)}")
        if self.bridged:
            parts.append(counted(len(self.bridged), "bridged pair"))
        if self.bad_reference:
            parts.append("bad reference")
        return f"<Faults | {'; '.join(parts)}>"


def read_faults(fname: str | os.PathLike, inst: Recording | None = None) -> Faults:
    """Read a table of faults, as :meth:`Faults.save` wrote it or as a person edited it.

    Parameters
    ----------
    fname : path-like
        A UTF-8 table with tabs, commas or semicolons. It needs the columns ``channel``, ``onset``
        and ``duration``. Rows whose ``decision`` is "reject" are left out.
    inst : Raw, Epochs or Evoked, optional
        The recording. :func:`repair` does without it; a mask, annotations and a plot need it.

    Returns
    -------
    faults : Faults
        For ``repair(inst, missing=faults)``, which repairs these and searches for no others.
    """
    faults = Faults._from_rows(fault_table.read(fname))
    if inst is None:
        return faults
    return faults.of_layout(Layout.of(inst if isinstance(inst, mne.io.BaseRaw) else loaded(inst)))
