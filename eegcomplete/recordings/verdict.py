"""The rule: what was repaired loses its bad mark, and the rest stays bad in MNE's own way."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..signals.runs import Runs
from ..signals.track import Reason, Settings
from .channels import AUXILIARY, ELECTRODES
from .finding import Survey
from .layout import Layout
from .marks import UNREPAIRED, Editor, Role
from .referencing import extend_projectors
from .samples import Samples
from .wording import counted, listing

FAULTY_REFERENCE = "faulty reference"

_BRAIN = (*ELECTRODES, "mag", "grad", "csd", "hbo", "hbr", "fnirs_od", "fnirs_cw_amplitude")
_ADVICE = {
    Reason.LONG_GAP: "over three quarters of the channels were lost for longer than "
    "max_gap={max_gap:g} s. Leave these stretches out, or raise max_gap",
    Reason.UNKNOWN_CHANNEL: "there is too little good data to learn from. Give electrode "
    "positions with set_montage, or pass model=eegcomplete.fit(another_run)",
    Reason.HIGH_ERROR: "the expected error is over max_error={max_error}. Leave these out, pass "
    "model= from another run, or set max_error=None to keep every fill",
    Reason.UNOBSERVED_SLICE: "low rank alone cannot fill what was never observed. Leave out "
    "prior=False",
    FAULTY_REFERENCE: "it was used as the reference, so every channel carries its fault. Repair "
    "before referencing, or choose another reference first",
}


@dataclass(frozen=True, eq=False)
class Verdict:
    """How the unrepaired is marked.

    Attributes
    ----------
    bads : ndarray
        The channels that are bad as a whole.
    spans : Runs
        The unrepaired samples of the other channels, outside rejected epochs.
    dropped : ndarray
        The epochs that those spans cost.
    """

    bads: np.ndarray
    spans: Runs
    dropped: np.ndarray


def decide(layout: Layout, found: Survey, left: Runs) -> Verdict:
    """Choose between marking channels and marking time, so that the most data stay usable."""
    given_up = layout.epochs(0, found.rejected)
    total = layout.n_times - given_up.length.sum()
    left -= given_up.on(found.rows)
    # One unrepaired sample costs a whole epoch, and an Evoked has no way to mark time.
    cost = left if layout.kind == "Raw" else layout.epochs(*layout.pieces(left)[:2])
    bads = [np.empty(0, int)]
    for rows in found.groups.values():
        lost, common = cost.take(rows).count(len(rows)), cost.take(rows).shared(len(rows))
        over = lost > total / 2
        if over.all() and layout.kind != "Evoked":
            # No channel would be left to gain from it, so what all have lost is marked in time.
            shared = common.length.sum()
            over = (lost - shared > (total - shared) / 2) | (
                left.take(rows).count(len(rows)) == total
            )
        bads.append(rows[over])
    whole = np.sort(np.concatenate(bads))
    spans = left - layout.whole(whole)
    dropped = np.unique(layout.pieces(spans)[1]) if layout.epoch else np.empty(0, int)
    return Verdict(whole, spans, dropped)


def mark(samples: Samples, found: Survey, verdict: Verdict) -> list[str]:
    """Bring bad channels, annotations, projectors and epochs up to date; return notes."""
    inst, layout = samples.inst, samples.layout
    treated, stay = set(layout.names(found.rows)), layout.names(verdict.bads)
    cleared = [name for name in inst.info["bads"] if name in treated and name not in stay]
    kept = [name for name in inst.info["bads"] if name not in cleared]
    inst.info["bads"] = kept + [name for name in stay if name not in kept]
    notes = []
    if stale := extend_projectors(inst.info, cleared):
        notes.append(
            f"The projectors {listing(stale)} were made without {listing(cleared)}, and will not "
            "clean them. Compute them again."
        )
    if layout.kind == "Raw":
        notes += _annotate(samples, found, verdict)
    elif layout.epoch:
        numbers = inst.selection.copy()
        for reason, epochs in (("AUTOREJECT", found.rejected), (UNREPAIRED, verdict.dropped)):
            if len(epochs):
                inst.drop(np.isin(inst.selection, numbers[epochs]), reason, verbose="warning")
    return notes


def _annotate(samples: Samples, found: Survey, verdict: Verdict) -> list[str]:
    layout, annotations = samples.layout, samples.inst.annotations
    idle = np.array(found.zero + found.stepped, int)
    others = np.setdiff1d(np.arange(layout.n_channels), np.r_[found.rows, idle])
    others = others[~np.isin(layout.names(others), samples.inst.info["bads"])]
    types = np.array(layout.ch_types)[others]
    flat = found.caused_by("flat", "rail").shared()
    editor = Editor(layout, found.rows, idle, others[np.isin(types, _BRAIN)], verdict.spans, flat)
    editor.apply(annotations, found.marks)
    auxiliary = others[np.isin(types, AUXILIARY)]
    if len(auxiliary) and any(m.role is Role.DROPOUT and m.rows is None for m in found.marks):
        return [
            f"The dropouts remain in {listing(layout.names(auxiliary))}, without a mark where the "
            "other channels were repaired. To repair them too, add their types to picks."
        ]
    return []


def explain(
    layout: Layout, left: dict[str, Runs], verdict: Verdict, settings: Settings
) -> list[str]:
    """Say for each reason what stays bad, how it is marked, and what to do."""
    notes = []
    for reason, runs in left.items():
        marked = []
        if len(whole := np.intersect1d(runs.channel, verdict.bads)):
            marked.append(f'{listing(layout.names(whole))} in info["bads"]')
        if spans := runs & verdict.spans:
            where = listing(layout.names(np.unique(spans.channel)), 4)
            if layout.epoch:
                number = counted(len(np.unique(layout.pieces(spans)[1])), "epoch")
                marked.append(f"{number} dropped for {where}")
            else:
                seconds = spans.shared().length.sum() / layout.sfreq
                marked.append(f"{seconds:.3g} s annotated {UNREPAIRED} in {where}")
        if marked:
            advice = _ADVICE[reason].format(max_gap=settings.max_gap, max_error=settings.max_error)
            notes.append(f"Not repaired ({'; '.join(marked)}): {advice}.")
    return notes


def unobserved_latencies(layout: Layout, found: Survey, filled: Runs) -> np.ndarray:
    """Return the times that were filled although no channel of a type saw them in any epoch."""
    if not layout.epoch or layout.shape[0] < 2:
        return np.empty(0)
    never = np.zeros(layout.epoch, bool)
    for rows in found.groups.values():
        gaps = layout.by_epoch(found.missing.take(rows).shared(len(rows)))
        never |= gaps.all(axis=0) & layout.by_epoch(filled.take(rows).shared()).any(axis=0)
    return np.flatnonzero(never) / layout.sfreq + layout.tmin
