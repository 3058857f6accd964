"""Everything that is known of a recording's damage, from marks, the caller and the samples."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import mne
import numpy as np

from ..signals.detect.rails import Rail
from ..signals.detect.samples import Findings, detect
from ..signals.detect.scan import Source
from ..signals.runs import Runs
from ..signals.track import Track
from . import channels, declared
from .layout import Recording
from .marks import Mark, Role, covered, key, read_marks
from .samples import Samples, check_recording, loaded
from .tracks import track_of
from .wording import listing

DETECT = ("nan", "flat", "rail")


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

    def __post_init__(self) -> None:
        for name in ("detect", "annotations"):
            value = getattr(self, name)
            value = [value] if isinstance(value, str) else () if value is None else value
            if not np.iterable(value) or not all(isinstance(item, str) for item in value):
                hint = " Annotations objects go in missing=." if name == "annotations" else ""
                raise TypeError(f"{name} must be a list of strings, got {value!r}.{hint}")
            object.__setattr__(self, name, tuple(map(str, value)))
        if unknown := set(self.detect) - {*DETECT, "glitch"}:
            raise ValueError(
                f"detect takes 'nan', 'flat', 'rail' and 'glitch', not {listing(sorted(unknown))}."
            )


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
    notes : list of str
        What the caller should be warned of.
    """

    groups: dict[str, np.ndarray]
    marks: list[Mark]
    breaks: np.ndarray
    rejected: np.ndarray
    causes: dict[str, Runs] = field(default_factory=dict)
    missing: Runs = field(default_factory=Runs)
    suspect: Runs = field(default_factory=Runs)
    avoid: Runs = field(default_factory=Runs)
    rails: list[Rail] = field(default_factory=list)
    zero: list[int] = field(default_factory=list)
    stepped: list[int] = field(default_factory=list)
    holes: Runs = field(default_factory=Runs)
    suspects: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> np.ndarray:
        """The channels that take part."""
        return np.sort(np.concatenate([np.empty(0, int), *self.groups.values()]))

    def caused_by(self, *causes: str) -> Runs:
        """Return the samples that are missing for some causes."""
        return Runs.union(*(self.causes[cause] for cause in causes if cause in self.causes))

    def add(self, cause: str, runs: Runs) -> None:
        """Record samples as missing, unless they already have a cause."""
        if new := runs - self.missing:
            self.causes[cause] = self.causes.get(cause, Runs()) | new
            self.missing |= new

    def source(self, samples: Samples, rows: np.ndarray) -> Source:
        """Return some channels for examination, with what is missing so far hidden."""
        layout = samples.layout
        return Source(
            lambda some, start, stop: samples.read(rows[some], start, stop),
            len(rows),
            layout.n_times,
            layout.sfreq,
            self.missing.take(rows),
            self.breaks,
        )

    def track(self, samples: Samples, kind: str) -> Track:
        """Return one electrode type for the signal layer."""
        return self.track_of(samples, self.groups[kind])

    def track_of(self, samples: Samples, rows: np.ndarray) -> Track:
        """Return any channels for the signal layer."""
        return track_of(samples, rows, self.missing, self.suspect, self.avoid, self.breaks)


def find_missing(
    inst: Recording,
    *,
    missing: Any = None,
    picks: Any = None,
    detect: Any = DETECT,
    annotations: Any = (),
    events: np.ndarray | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    verbose: bool | str | int | None = None,
) -> np.ndarray:
    """Return the mask that :func:`repair` starts from.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording. It is not changed.
    missing, picks, detect, annotations, events, tmin, tmax, verbose
        As in :func:`repair`.

    Returns
    -------
    missing : ndarray of bool
        Shaped like the data of all channels; True means lost. Channels that would not be repaired,
        such as those of other types, are False throughout.
    """
    search = Search(missing, picks, detect, annotations, events, tmin, tmax)
    with mne.use_log_level(verbose):
        samples = opened(inst, search)
        return samples.layout.mask(survey(samples, search).missing)


def opened(inst: Recording, search: Search, copy: bool = False) -> Samples:
    """Return a recording's samples, after the checks that need no loading or copying."""
    check_recording(inst)
    channels.group(inst.info, search.picks)
    return Samples(loaded(inst, copy))


def survey(samples: Samples, search: Search) -> Survey:
    """Gather a recording's damage."""
    found = _declared(samples, search)
    bad = np.isin(samples.layout.ch_names, samples.inst.info["bads"])
    for rows in found.groups.values():
        if len(rows := rows[~bad[rows]]):
            _record(found, detect(found.source(samples, rows)), rows, search.detect)
    _leave_out(found, samples)
    found.suspect -= found.missing
    unexplained = (
        covered(found.marks, Role.FLAT, [0]) - found.caused_by("flat", "rail", "padding").shared()
    )
    given_up = samples.layout.epochs(0, found.rejected)
    found.avoid |= Runs.union(covered(found.marks, Role.ARTEFACT, [0]), unexplained, given_up)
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
    found = Survey(groups, marks, breaks, declared.rejected(search.missing))
    rows = found.rows
    bads = channels.rows_of(inst.info["bads"], layout.ch_names, 'info["bads"]')
    gaps = declared.event_locked(inst, layout, search.events, search.tmin, search.tmax)
    for cause, runs in {
        "bad channel": layout.whole(bads),
        "dropout": covered(marks, Role.DROPOUT, rows),
        "annotation": covered(marks, Role.DAMAGE, rows),
        "event": gaps.on(rows),
        "given": given,
    }.items():
        found.add(cause, runs[np.isin(runs.channel, rows)])
    if given and not np.isin(given.channel, rows).any():
        names = listing(layout.names(np.unique(given.channel)))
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
    found.add("nan", findings.nonfinite.put(rows))
    if "flat" in wanted:
        found.add("padding", findings.padding.put(rows))
    for cause in ("rail", "flat", "glitch"):
        if cause in wanted:
            found.add(cause, getattr(findings, cause).put(rows))
    if "rail" in wanted:
        found.rails += [replace(rail, peaks=rail.peaks.put(rows)) for rail in findings.rails]
    # A gap inside a transient must follow it, or it would leave a step at each edge.
    transient = findings.transient.put(rows)
    inside = transient & found.missing
    broken = np.isin(np.arange(len(transient)), transient.locate(inside.channel, inside.start))
    found.suspect |= findings.glitch.put(rows) | transient[~broken]
    found.avoid |= transient[broken].shared()


def _leave_out(found: Survey, samples: Samples) -> None:
    """Take the channels that carry no signal out of their groups."""
    layout = samples.layout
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
    if found.missing.length.sum() == len(found.rows) * samples.layout.n_times:
        raise ValueError(
            "Everything is missing: no picked channel has a usable sample "
            f"(causes: {listing(found.causes) or 'all channels are zero or move in steps'}). "
            'Check info["bads"], missing and picks; the good channels must be picked too.'
        )
