"""The search for electrode faults, run on each channel type of a `Survey`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..signals.faults.judge import FEWEST_CHANNELS, FEWEST_SECONDS, MOST_CHANNELS
from ..signals.faults.search import ChannelOdds, Inspection, glance, inspect
from ..signals.faults.spans import Fault, by_kind
from ..signals.runs import Runs
from ..signals.track import Track
from .faults import Faults
from .layout import Layout
from .samples import Samples
from .sensors import shared_electrodes
from .wording import listing

if TYPE_CHECKING:
    from .finding import Survey

FOCAL = ("ecog", "seeg", "dbs", "eog", "ecg", "emg")  # types whose own events show in one channel
_NO_BREAKS = np.empty(0, int)


def add_faults(
    found: Survey, samples: Samples, declared: Runs, verdict: Mapping[str, ChannelOdds]
) -> None:
    """Add the electrode faults that the search finds."""
    layout, faults, bridged, common = samples.layout, [], [], []
    for cause, runs in found.causes.items():
        runs -= declared
        faults += [Fault(*run, cause, np.inf) for run in zip(*runs.cut(_NO_BREAKS), strict=True)]
    for kind, rows, track, focal in by_type(found, samples):
        given = {i: verdict[name] for i, name in enumerate(layout.names(rows)) if name in verdict}
        inspection = inspect(track, focal=focal, verdict=given)
        _note(found, layout, kind, rows, inspection)
        if inspection.judge:
            found.judges.append((rows, inspection.judge))
        elif not inspection.no_eeg:
            found.notes.append(
                f"The {kind} channels were not searched for faults: that needs {FEWEST_CHANNELS} "
                f"of them, and {FEWEST_SECONDS:g} s of good data. Check them by eye."
            )
        own = [fault._replace(channel=rows[fault.channel]) for fault in inspection.faults]
        kinds = by_kind(own)
        for cause, runs in kinds.items():
            found.add(cause, runs)
        faults += own
        bridged += [layout.names(rows[[*pair]]) for pair in inspection.bridged]
        if inspection.bad_reference:
            common.append(kind)
        faulty = Runs.union(*kinds.values())
        faulty -= faulty.shared(len(rows)).on(rows)
        for electrode, its in shared_electrodes(samples.inst.info, rows, faulty).items():
            found.notes.append(
                f"The electrode {electrode} is faulty: {listing(layout.names(its))} have faults "
                "at the same times."
            )
    found.faults = Faults.of(
        layout,
        found.rows,
        faults,
        bridged=tuple(bridged),
        bad_reference=bool(common),
        suspects=layout.names(sorted(found.suspects)),
    )
    if bridged:
        found.notes.append(
            f"Bridged electrodes: {listing(map(' with '.join, bridged))}. Each pair holds one "
            'signal, and was left as it is. To rebuild one of a pair, add it to info["bads"].'
        )
    if common:
        found.notes.append(
            f"Bad reference: all {listing(common)} channels share a signal far larger than their "
            "own, which no repair removes. Choose another reference, such as the average."
        )


def name_suspects(found: Survey, samples: Samples) -> list[Fault]:
    """Add the suspects that a sample shows. Return the channels that are faulty throughout."""
    faults = []
    for kind, rows, track, focal in by_type(found, samples):
        inspection = glance(track, focal=focal)
        _note(found, samples.layout, kind, rows, inspection)
        faults += [fault._replace(channel=rows[fault.channel]) for fault in inspection.faults]
    return faults


def by_type(found: Survey, samples: Samples) -> Iterator[tuple[str, np.ndarray, Track, bool]]:
    """Yield each type that is searched by itself: its name, rows and track, and if it is focal.

    A denser cap than the search was trained on comes in interleaved parts. Clipped peaks are shown
    as they were measured, or an electrode that swings from rail to rail would leave nothing to see.
    """
    types = np.array(samples.layout.ch_types)[found.rows]
    for kind in dict.fromkeys(types.tolist()):
        own = found.rows[types == kind]
        parts = -(-len(own) // MOST_CHANNELS)
        for rows in (own[first::parts] for first in range(parts)):
            track = found.track_of(samples, rows)
            peaks = Runs.union(*(rail.peaks for rail in track.rails))
            yield kind, rows, replace(track, missing=track.missing - peaks), kind in FOCAL


def _note(found: Survey, layout: Layout, kind: str, rows: np.ndarray, seen: Inspection) -> None:
    """Record the suspects of some channels, and how far those could be examined."""
    found.suspects += rows[seen.suspects].tolist()
    found.examined = min(found.examined, seen.examined)
    if seen.no_eeg:
        found.notes.append(
            f"Most {kind} channels look faulty, or unrelated to each other "
            f"({listing(layout.names(rows[seen.suspects]))}), so there are no sound ones to judge "
            "or repair them by. Unless the electrodes are few and far apart, check that they, the "
            "reference and the ground were connected."
        )
