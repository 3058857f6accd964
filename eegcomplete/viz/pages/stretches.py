"""What a reviewer steps through: a table's rows, the other replaced spans, and the suspects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ...recordings import fault_table
from ...recordings.log import RepairLog
from ...recordings.tables import Row
from ...signals.causes import GIVEN, NAN
from ...signals.runs import Pieces, Runs

_MANY = 4  # channels with the same span, from which they are one stretch, as in a lost packet
_NEAR = 0.5  # seconds; spans that nobody can reject are one stretch if they are this close


@dataclass(frozen=True)
class Stretch:
    """Some channels' samples on the flat time axis.

    Attributes
    ----------
    lines : list of int
        Its rows in the table; none for marks and NaN, on which there is nothing to decide.
    repaired, left : float
        The shares of its samples that were replaced, and that stay bad.
    error : float
        The expected relative error where it starts; NaN if that was not replaced.
    """

    kind: str
    channels: list[int]
    start: int
    stop: int
    lines: list[int] = field(default_factory=list)
    repaired: float = 0.0
    left: float = 0.0
    error: float = np.nan


def stretches_of(log: RepairLog, table: Sequence[Row]) -> list[Stretch]:
    """Return the table's rows and all else that the log has as missing, by time."""
    listed = list(_listed(log, table))
    taken = [s for s in listed if table[s.lines[0]]["decision"] == fault_table.REPAIR]
    found = _grouped([*listed, *_unlisted(log, Runs.of(*_pieces(taken)))], log._layout.n_times)
    pieces = _pieces(found)
    owner = np.repeat(np.arange(len(found)), [len(each.channels) for each in found])
    repaired, left, length = (
        np.bincount(owner, count, len(found))
        for count in (log._filled.overlap(pieces), log._unfilled.overlap(pieces), pieces.length)
    )
    run = log._filled.locate([s.channels[0] for s in found], [s.start for s in found])
    errors = np.append(log._errors, np.nan)[run]
    found = [
        replace(stretch, repaired=float(done), left=float(bad), error=float(error))
        for stretch, done, bad, error in zip(
            found, repaired / length, left / length, errors, strict=True
        )
    ]
    return sorted(found, key=lambda stretch: (stretch.start, -stretch.stop, stretch.channels))


def _pieces(stretches: Sequence[Stretch]) -> Pieces:
    spans = [(row, each.start, each.stop) for each in stretches for row in each.channels]
    return Pieces(*np.array(spans, np.int64).reshape(-1, 3).T)


def _listed(log: RepairLog, table: Sequence[Row]) -> Iterator[Stretch]:
    place, examined = fault_table.placer(log._layout), set(log.rows.tolist())
    for line, row in enumerate(table):
        with suppress(ValueError):  # only a rejected row can be one that fits nowhere
            faults = place(fault_table.table_of([row]).item())
            if rows := [fault.channel for fault in faults if fault.channel in examined]:
                yield Stretch(faults[0].kind or GIVEN, rows, *faults[0][1:3], [line])


def _unlisted(log: RepairLog, listed: Runs) -> Iterator[Stretch]:
    layout = log._layout
    near, ends = round(_NEAR * layout.sfreq), np.arange(0, layout.n_times, layout.shape[-1])[1:]
    for kind, runs in log.causes.items():
        runs = runs if kind == NAN else runs - listed
        joined = Runs.of(runs.channel, runs.start, runs.stop + near)
        joined = Runs.of(joined.channel, joined.start, joined.stop - near)
        whole = joined.length == layout.n_times
        yield from (
            Stretch(kind, [row], 0, layout.n_times) for row in joined[whole].channel.tolist()
        )
        pieces = joined[~whole].cut(ends)
        for row, start, stop in np.transpose(pieces.select(runs.overlap(pieces) > 0)).tolist():
            yield Stretch(kind, [row], start, stop)


def _grouped(stretches: list[Stretch], n_times: int) -> list[Stretch]:
    """Join the stretches that many channels share."""
    alike, found = defaultdict(list), []
    for stretch in stretches:
        alike[stretch.kind, stretch.start, stretch.stop, bool(stretch.lines)].append(stretch)
    for (_, start, stop, _), some in alike.items():
        if len(some) < _MANY or stop - start == n_times:  # whole channels are judged one by one
            found += some
        else:
            channels = [row for each in some for row in each.channels]
            lines = [line for each in some for line in each.lines]
            found.append(replace(some[0], channels=channels, lines=lines))
    return found
