"""Everything that is known of a recording's damage, from marks, the caller and the samples."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import mne
import numpy as np

from ..signals import causes
from ..signals.causes import DETECT, IN_SAMPLES, Holds
from ..signals.faults.judge import Judge
from ..signals.faults.search import ChannelOdds
from ..signals.runs import Runs
from ..signals.scan.findings import Findings, detect
from ..signals.scan.summary import Source
from ..signals.track import Rail, Track
from . import channels, declared
from .faults import Faults
from .inspecting import add_faults
from .layout import Recording
from .marks import Mark, Role, covered, distinct_share, key, read_marks
from .samples import Samples, check_recording, loaded
from .sensors import sensors_of
from .wording import listing


@dataclass(frozen=True, eq=False)
class Search:
    """What to look for: the options of the same names in :func:`find_missing`."""

    missing: Any = None
    picks: Any = None
    detect: Any = DETECT
    annotations: Any = ()
    events: Any = None
    tmin: float | None = None
    tmax: float | None = None
    verdict: Mapping[str, ChannelOdds] | None = None  # a session's, in place of this run's own

    def __post_init__(self) -> None:
        for name in ("detect", "annotations"):
            value = getattr(self, name)
            value = [value] if isinstance(value, str) else () if value is None else value
            if not np.iterable(value) or not all(isinstance(item, str) for item in value):
                hint = " Annotations objects go in missing=." if name == "annotations" else ""
                raise TypeError(f"{name} must be a list of strings, got {value!r}.{hint}")
            object.__setattr__(self, name, tuple(map(str, value)))
        if unknown := set(self.detect) - {*IN_SAMPLES, "all"}:
            raise ValueError(
                f"detect takes 'all', or some of {listing(map(repr, IN_SAMPLES))}; not "
                f"{listing(sorted(unknown))}."
            )
        if "all" in self.detect:
            object.__setattr__(self, "detect", ("all",))
        elif isinstance(self.missing, Faults):  # a table is applied as it stands
            object.__setattr__(self, "detect", (causes.NAN,))


@dataclass(eq=False)
class Survey:
    """A recording's damage. Rows count all channels, and time is flat.

    Attributes
    ----------
    groups : dict of str to ndarray
        The channels of each picked type that take part, bad ones included.
    marks : list of Mark
        The annotations that bear on a repair.
    breaks : ndarray
        Joins, and the start of each later epoch.
    rejected : ndarray
        The epochs that a RejectLog gives up.
    distinct : float
        As in `Track`.
    causes : dict of str to Runs
        The missing samples by their first cause. No value is empty.
    missing, suspect, avoid : Runs
        As in `Track`.
    rails : list of Rail
        The limits at which channels were clipped.
    zero, stepped : list of int
        Picked channels that take no part, being zero or moving in steps throughout.
    holes : Runs
        Their NaN.
    suspects : list of int
        Channels with faults that the samples show, and that are not counted as missing.
    examined : float
        The least share of any type's time that was examined for electrode faults.
    judges : list of (ndarray, Judge)
        With ``detect="all"``, the channels that were judged together, and what is usual in them.
    faults : Faults or None
        With ``detect="all"``, all that was found in the samples.
    notes : list of str
        What the caller should be warned of.
    """

    groups: dict[str, np.ndarray]
    marks: list[Mark]
    breaks: np.ndarray
    rejected: np.ndarray
    distinct: float = 1.0
    causes: dict[str, Runs] = field(default_factory=dict)
    missing: Runs = field(default_factory=Runs)
    suspect: Runs = field(default_factory=Runs)
    avoid: Runs = field(default_factory=Runs)
    rails: list[Rail] = field(default_factory=list)
    zero: list[int] = field(default_factory=list)
    stepped: list[int] = field(default_factory=list)
    holes: Runs = field(default_factory=Runs)
    suspects: list[int] = field(default_factory=list)
    examined: float = 1.0
    judges: list[tuple[np.ndarray, Judge]] = field(default_factory=list)
    faults: Faults | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> np.ndarray:
        """The channels that take part."""
        return np.sort(np.concatenate([np.empty(0, int), *self.groups.values()]))

    @property
    def held(self) -> Runs:
        """The samples that are missing because they hold one value."""
        return self.caused_by(causes.FLAT, causes.RAIL, causes.PADDING)

    def has_signal(self, n_times: int) -> bool:
        """Tell whether any channel that takes part has a usable sample."""
        return bool(self.missing.length.sum() < len(self.rows) * n_times)

    def caused_by(self, *names: str) -> Runs:
        """Return the samples that are missing for some causes."""
        return Runs.union(*(self.causes[name] for name in names if name in self.causes))

    def add(self, cause: str, runs: Runs) -> None:
        """Record samples as missing, unless they already have a cause."""
        if new := runs - self.missing:
            self.causes[cause] = self.causes.get(cause, Runs()) | new
            self.missing |= new

    def source(self, samples: Samples, rows: np.ndarray, *, with_rails: bool = False) -> Source:
        """Return some channels for examination, with what is missing so far hidden.

        ``with_rails`` shows the samples that a table of faults gives as clipped, for their rails.
        """
        layout = samples.layout
        hidden = self.missing - self.caused_by(causes.RAIL) if with_rails else self.missing
        return Source(
            lambda some, start, stop: samples.read(rows[some], start, stop),
            len(rows),
            layout.n_times,
            layout.sfreq,
            hidden.take(rows),
            self.breaks,
        )

    def track(self, samples: Samples, kind: str) -> Track:
        """Return one electrode type for the signal layer."""
        return self.track_of(samples, self.groups[kind])

    def track_of(self, samples: Samples, rows: np.ndarray) -> Track:
        """Return any channels for the signal layer."""
        layout, taken = samples.layout, rows

        def read(start: int, stop: int, rows: np.ndarray | None = None) -> np.ndarray:
            return samples.read(taken if rows is None else taken[rows], start, stop)

        clipped = self.caused_by(causes.RAIL)
        return Track(
            read=read,
            write=lambda some, start, values: samples.write(rows[some], start, values),
            n_times=layout.n_times,
            sfreq=layout.sfreq,
            positions=channels.positions(samples.inst.info)[rows],
            missing=self.missing.take(rows),
            suspect=self.suspect.take(rows),
            avoid=self.avoid,
            breaks=self.breaks,
            epoch=layout.epoch,
            distinct=self.distinct,
            sensors=partial(sensors_of, samples.inst.info, rows),
            filler=self.caused_by(*causes.holding(Holds.FILLER)).take(rows),
            faults={
                name: own
                for name in causes.holding(Holds.EEG_AND_FAULT, Holds.MISWIRED)
                if (own := self.caused_by(name).take(rows))
            },
            rails=tuple(
                replace(rail, peaks=rail.peaks & clipped).take(rows) for rail in self.rails
            ),
        )


def opened(inst: Recording, search: Search, copy: bool = False) -> Samples:
    """Return a recording's samples, after the checks that need no loading or copying."""
    check_recording(inst)
    channels.group(inst.info, search.picks)
    return Samples(loaded(inst, copy))


def survey(samples: Samples, search: Search) -> Survey:
    """Gather a recording's damage."""
    layout, found = samples.layout, _declared(samples, search)
    bad, picked = np.isin(layout.ch_names, samples.inst.info["bads"]), found.rows
    declared_so_far, everything = found.missing, search.detect == ("all",)
    for rows in found.groups.values():
        if len(rows := rows[~bad[rows]]):
            findings = detect(found.source(samples, rows, with_rails=True))
            _record(
                found, findings, rows, (*IN_SAMPLES, causes.BURST) if everything else search.detect
            )
    _leave_out(found, samples)
    unpicked_meg = np.isin(np.delete(layout.ch_types, picked), channels.MEG).any()
    if search.picks is None and unpicked_meg and not found.has_signal(layout.n_times):
        found = survey(samples, replace(search, picks="meg"))
        found.notes.append(
            f"No electrode holds a signal ({listing(layout.names(picked))}), so the MEG sensors "
            "are repaired instead."
        )
        return found
    found.suspect -= found.missing
    unexplained = covered(found.marks, Role.FLAT, [0]) - found.held.shared()
    given_up = samples.layout.epochs(0, found.rejected)
    found.avoid |= Runs.union(covered(found.marks, Role.ARTEFACT, [0]), unexplained, given_up)
    if everything:
        add_faults(found, samples, declared_so_far, search.verdict or {})
    # A corrupt sample in all channels makes none of them a suspect.
    shared = found.avoid | found.suspect.shared(max(len(found.rows) // 2, 2))
    found.suspects += np.unique((found.suspect - shared.on(found.rows)).channel).tolist()
    return found


def _declared(samples: Samples, search: Search) -> Survey:
    """Start a survey with what is known before any sample is examined."""
    inst, layout = samples.inst, samples.layout
    own = getattr(inst, "annotations", None) or mne.Annotations([], [], [])
    keys, asked = [key(text) for text in own.description], {key(t) for t in search.annotations}
    named = np.array([name in asked for name in keys], bool)
    if isinstance(search.missing, mne.Annotations):
        named |= declared.shared_entries(own, search.missing)
    groups = channels.group(inst.info, search.picks)
    marks = [_widened(samples, mark, groups) for mark in read_marks(inst, layout, own, named)]
    joins = [mark.start for mark in marks if mark.role is Role.JOIN]
    breaks = np.union1d(joins, np.arange(0, layout.n_times, layout.shape[-1])).astype(np.int64)
    breaks = breaks[(breaks > 0) & (breaks < layout.n_times)]
    given = declared.given(inst, layout, search.missing)
    found = Survey(
        groups, marks, breaks, declared.rejected(search.missing), distinct_share(inst, layout)
    )
    rows = found.rows
    bads = channels.rows_of(inst.info["bads"], layout.ch_names, 'info["bads"]')
    gaps = declared.event_locked(inst, layout, search.events, search.tmin, search.tmax)
    for cause, runs in {
        causes.BAD_CHANNEL: layout.whole(bads),
        causes.DROPOUT: covered(marks, Role.DROPOUT, rows),
        **declared.by_fault(marks, rows),
        causes.ANNOTATION: covered(marks, Role.DAMAGE, rows),
        causes.EVENT: gaps.on(rows),
    }.items():
        found.add(cause, runs[np.isin(runs.channel, rows)])
    for cause, runs in given.items():
        found.add(cause, runs[np.isin(runs.channel, rows)])
    listed = Runs.union(*given.values())
    if listed and not np.isin(listed.channel, rows).any():
        names = listing(layout.names(np.unique(listed.channel)))
        found.notes.append(f"missing names only channels that are not picked: {names}. See picks.")
    if idle := asked - {keys[mark.index] for mark in marks if mark.start < mark.stop}:
        found.notes.append(
            f"No sample lies under the annotations {listing(sorted(idle))}. Check the names; for "
            "a gap around each of some events, use events, tmin and tmax."
        )
    return found


def _widened(samples: Samples, mark: Mark, groups: dict[str, np.ndarray]) -> Mark:
    """Take in a last zero-filled sample, which some readers leave outside a dropout's mark."""
    if mark.role is not Role.DROPOUT or mark.stop % samples.layout.shape[-1] == 0:
        return mark
    rows = np.concatenate(list(groups.values()))
    if mark.rows is not None or len(rows) < 4 or samples.read(rows, mark.stop, mark.stop + 1).any():
        return mark
    return replace(mark, stop=mark.stop + 1)


def _record(found: Survey, findings: Findings, rows: np.ndarray, wanted: tuple[str, ...]) -> None:
    """Add what the samples of some channels show."""
    found.zero += rows[findings.zero].tolist()
    found.stepped += rows[findings.stepped].tolist()
    # NaN is missing whatever was asked for: there is no value to keep.
    found.add(causes.NAN, findings.nonfinite.put(rows))
    if causes.FLAT in wanted:
        found.add(causes.PADDING, findings.padding.put(rows))
    shown = {causes.RAIL: findings.rail, causes.FLAT: findings.flat, causes.GLITCH: findings.glitch}
    for cause, runs in shown.items():
        if cause in wanted:
            found.add(cause, runs.put(rows))
    found.rails += [rail.put(rows) for rail in findings.rails]
    # A gap inside a transient must follow it, or it would leave a step at each edge.
    transient = findings.transient.put(rows)
    if causes.BURST in wanted:
        found.add(causes.BURST, transient)
        return
    inside = transient & found.missing
    broken = np.isin(np.arange(len(transient)), transient.locate(inside.channel, inside.start))
    found.suspect |= findings.glitch.put(rows) | transient[~broken]
    found.avoid |= transient[broken].shared()


def _leave_out(found: Survey, samples: Samples) -> None:
    """Take the channels that carry no signal out of their groups."""
    layout = samples.layout
    for rows in found.groups.values():
        # Only one channel can be the reference. Several of zeros are dead.
        if len(zero := np.intersect1d(rows, found.zero)) > 1:
            found.add(causes.FLAT, layout.whole(zero))
            found.zero = [row for row in found.zero if row not in zero]
    if found.zero:
        found.notes.append(
            f"Zero throughout: {listing(layout.names(found.zero))}. It may be the reference, so it "
            'stays zero. To rebuild a dead channel, add it to info["bads"].'
        )
    if found.stepped:
        found.notes.append(
            f"Moves in steps, as no EEG does: {listing(layout.names(found.stepped))}. It was not "
            "repaired or learned from, and any NaN in it is only bridged. Give it its true type "
            'with set_channel_types, or add it to info["bads"] if it is a dead electrode.'
        )
    if not (idle := found.zero + found.stepped):
        return
    out = layout.whole(idle)
    found.holes = found.missing & out
    found.missing -= out
    found.causes = {cause: rest for cause, runs in found.causes.items() if (rest := runs - out)}
    groups = {kind: np.setdiff1d(rows, idle) for kind, rows in found.groups.items()}
    found.groups = {kind: rows for kind, rows in groups.items() if len(rows)}


def require_signal(found: Survey, samples: Samples) -> None:
    """Refuse a recording in which no picked sample is usable."""
    if not found.has_signal(samples.layout.n_times):
        raise ValueError(
            "Everything is missing: no picked channel has a usable sample "
            f"(causes: {listing(found.causes) or 'all channels are zero or move in steps'}). "
            'Check info["bads"], missing and picks; the good channels must be picked too.'
        )
