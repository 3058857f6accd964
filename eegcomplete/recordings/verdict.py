"""The rule: what was repaired loses its bad mark, and the rest stays bad in MNE's own way."""

from __future__ import annotations

from dataclasses import dataclass

import mne
import numpy as np
from scipy.spatial.distance import cdist

from ..signals import causes
from ..signals.pipeline import Reason
from ..signals.runs import Runs
from .channels import AUXILIARY, ELECTRODES, MEG, locations, placeable, positions
from .finding import Survey
from .layout import Layout
from .log import RepairLog
from .marks import UNREPAIRED, Editor, Role
from .referencing import OWN_REFERENCE, extend_projectors
from .samples import Samples
from .wording import counted, listing

_BRAIN = (*ELECTRODES, *MEG, "csd", "hbo", "hbr", "fnirs_od", "fnirs_cw_amplitude")
_MUCH = 0.25  # the share of a type's channels past which their rebuilding is pointed out
_TRIAL = 2.0  # seconds of Raw that one unrepaired sample is taken to cost
_MANY, _SEVERAL = 0.1, 3  # the share and the number of trials that are worth more than a channel
_IN_ALL = {  # the advice on faults that leave no sound channel to fill them from
    causes.MOVEMENT: "a movement disturbed most electrodes at once. Leave these stretches out",
    causes.REFERENCE: (
        "the reference electrode had a fault, which all channels show alike. To keep these "
        "stretches, set an average reference before you repair"
    ),
}
_AROUND = 3  # the nearest electrodes; a rebuilt one among rebuilt ones lies in a region


@dataclass(frozen=True, eq=False)
class Marking:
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


def decide(layout: Layout, found: Survey, left: Runs) -> Marking:
    """Choose between marking channels and marking time, so that the most data stay usable."""
    given_up = layout.epochs(0, found.rejected)
    left -= given_up.on(found.rows)
    # One unrepaired sample costs a whole epoch, and an Evoked has no way to mark time.
    cost = layout.epochs(*layout.pieces(left)[:2])
    if layout.kind == "Raw":  # time that is marked already costs nothing more
        given_up = found.avoid if found.avoid.length.sum() < layout.n_times else Runs()
        cost = left - given_up.on(found.rows)
    total = layout.n_times - given_up.length.sum()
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
        bads.append(rows[over | _costs_many_trials(layout, cost.take(rows), over, total)])
    whole = np.sort(np.concatenate(bads))
    spans = left - layout.whole(whole)
    dropped = np.unique(layout.pieces(spans)[1]) if layout.epoch else np.empty(0, int)
    return Marking(whole, spans, dropped)


def _costs_many_trials(layout: Layout, cost: Runs, is_bad: np.ndarray, total: int) -> np.ndarray:
    """Tell which channels alone spoil a larger share of the trials than they are of the cap."""
    n_channels, trial = len(is_bad), layout.epoch or round(_TRIAL * layout.sfreq)
    cost = cost[~is_bad[cost.channel]]
    trials = Runs.of(cost.channel, cost.start // trial, (cost.stop - 1) // trial + 1)
    few = max(n_channels // 4, 1)
    lost = (trials - trials.shared(few + 1).on(np.arange(n_channels))).count(n_channels)
    over = (lost >= _SEVERAL) & (lost * trial > max(_MANY, 1 / n_channels) * total)
    return over & (over.sum() + is_bad.sum() <= few)


def mark(samples: Samples, found: Survey, marking: Marking) -> list[str]:
    """Bring bad channels, annotations, projectors and epochs up to date; return notes."""
    inst, layout = samples.inst, samples.layout
    treated, stay = set(layout.names(found.rows)), layout.names(marking.bads)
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
        notes += _annotate(samples, found, marking)
    elif layout.epoch:
        numbers = inst.selection.copy()
        for reason, epochs in (("AUTOREJECT", found.rejected), (UNREPAIRED, marking.dropped)):
            if len(epochs):
                inst.drop(np.isin(inst.selection, numbers[epochs]), reason, verbose="warning")
    return notes


def _annotate(samples: Samples, found: Survey, marking: Marking) -> list[str]:
    layout, annotations = samples.layout, samples.inst.annotations
    idle = np.array(found.zero + found.stepped, int)
    others = np.setdiff1d(np.arange(layout.n_channels), np.r_[found.rows, idle])
    others = others[~np.isin(layout.names(others), samples.inst.info["bads"])]
    types = np.array(layout.ch_types)[others]
    flat = found.held.shared()
    editor = Editor(layout, found.rows, idle, others[np.isin(types, _BRAIN)], marking.spans, flat)
    editor.apply(annotations, found.marks)
    auxiliary = others[np.isin(types, AUXILIARY)]
    if len(auxiliary) and any(m.role is Role.DROPOUT and m.rows is None for m in found.marks):
        return [
            f"The dropouts remain in {listing(layout.names(auxiliary))}, without a mark where the "
            "other channels were repaired. To repair them too, add their types to picks."
        ]
    return []


def explain(samples: Samples, log: RepairLog, marking: Marking) -> list[str]:
    """Say for each reason what stays bad, how it is marked, and what to do."""
    layout, notes = samples.layout, []
    padding = log.causes.get(causes.PADDING, Runs()).shared().on(log.rows)
    for reason, runs in log.left.items():
        marked = []
        if len(whole := np.intersect1d(runs.channel, marking.bads)):
            marked.append(f'{listing(layout.names(whole))} in info["bads"]')
        if spans := (runs & marking.spans) - padding:
            where = listing(layout.names(np.unique(spans.channel)), 4)
            if layout.epoch:
                number = counted(len(np.unique(layout.pieces(spans)[1])), "epoch")
                marked.append(f"{number} dropped for {where}")
            else:
                seconds = spans.shared().length.sum() / layout.sfreq
                marked.append(f"{seconds:.3g} s annotated {UNREPAIRED} in {where}")
        if marked:
            advice = _advice(reason, runs, samples, log)
            notes.append(f"Not repaired ({'; '.join(marked)}): {advice}.")
    return notes


def _advice(reason: str, runs: Runs, samples: Samples, log: RepairLog) -> str:
    """Return the cause, and only those remedies that are not yet in use and would help."""
    layout, settings, limit = samples.layout, log.settings, log.settings["max_error"]
    info, dead = samples.inst.info, runs.count(layout.n_channels) > layout.n_times / 2
    model = (
        [] if settings["model"] is True else ["pass model=eegcomplete.fit(a run in which it works)"]
    )
    if reason == Reason.LONG_GAP:
        for name, advice in _IN_ALL.items():
            if 2 * (runs & log.causes.get(name, Runs())).length.sum() > runs.length.sum():
                return advice
        also = "" if limit is None else " and set max_error=None"
        return (
            "over three quarters of the channels were lost for longer than "
            f"max_gap={settings['max_gap']:g} s, and EEG cannot be predicted that far. Leave these "
            f"stretches out, or raise max_gap{also}"
        )
    if reason == Reason.HIGH_ERROR:
        remedies = [
            "Leave these out",
            *(model if dead.any() else []),
            "set max_error=None to keep them",
        ]
        return f"the expected error is over max_error={limit}. {', or '.join(remedies)}"
    if reason == Reason.UNKNOWN_CHANNEL:
        return f"there is too little good data to learn from. {_remedies(runs, info, log, model)}"
    if reason == OWN_REFERENCE:
        return (
            "info gives its position as the other channels' reference, so zero is its true value. "
            'Take it out of info["bads"] and missing'
        )
    if reason == Reason.UNOBSERVED_SLICE:
        return "low rank alone cannot fill what was never observed. Leave out prior=False"
    return (
        "it was used as the reference, so every channel carries its fault. Repair before "
        "referencing, or choose another reference first"
    )


def _remedies(runs: Runs, info: mne.Info, log: RepairLog, model: list[str]) -> str:
    """Say what would let channels be rebuilt. Positions need three good channels, a model two."""
    rows = np.unique(runs.channel)
    usable = log._unfilled.count(info["nchan"]) < log._layout.n_times / 2
    usable[np.isin(info.ch_names, log.rebuilt)] = False
    kin = np.concatenate([fit.rows for fit in log._fits.values() if np.isin(rows, fit.rows).any()])
    good, types = kin[usable[kin]], np.array(info.get_channel_types())
    if len(good) < 2:
        return "Too few channels of its type are good and picked to rebuild it; leave it out"
    placed = np.isfinite(locations(info)[:, 0])
    takes = placeable(info) | np.isin(types, ELECTRODES[1:])
    lacking = not placed[rows].all() or placed[good].sum() < 3
    montage = []
    if takes[rows].any() and takes[good].sum() > 2 and lacking:
        montage = ["give positions with set_montage"]
    remedy = ", or ".join(montage + (model or ["fit the model on a run in which it works"]))
    return remedy[0].upper() + remedy[1:]


def unpicked(samples: Samples, found: Survey) -> list[str]:
    """Name the bad channels of the brain's signals that a repair does not pick by itself."""
    layout, notes = samples.layout, []
    left = np.isin(layout.ch_names, samples.inst.info["bads"]) & np.isin(layout.ch_types, _BRAIN)
    left[found.rows] = False
    meg, csd = np.isin(layout.ch_types, MEG), np.isin(layout.ch_types, "csd")
    for which, advice in [
        (meg, 'Leave them to the Maxwell filter, or repair them with picks="meg"'),
        (csd, "Repair before compute_current_source_density"),
        (~meg & ~csd, "eegcomplete.interpolate_bads serves fNIRS"),
    ]:
        if names := layout.names(np.flatnonzero(left & which)):
            notes.append(f'Not picked, so still in info["bads"]: {listing(names, 20)}. {advice}.')
    return notes


def extent(info: mne.Info, log: RepairLog) -> list[str]:
    """Point out a large share of a type's channels, or a whole region, that was rebuilt."""
    rebuilt, notes = np.isin(log.ch_names, log.rebuilt), []
    for kind, fit in log._fits.items() if log.rebuilt else ():
        points = (positions(info) if kind == "eeg" else locations(info))[fit.rows]
        count, placed = rebuilt[fit.rows].sum(), np.isfinite(points[:, 0])
        if count > max(_MUCH * len(fit.rows), 1):
            notes.append(
                f"{count} of {len(fit.rows)} {kind} channels were rebuilt from the others. They "
                "add no information, and make source estimates and connectivity too smooth."
            )
        elif count > _AROUND:
            rows = fit.rows[placed]
            around = np.argsort(cdist(points[placed], points[placed]), axis=1)[:, : _AROUND + 1]
            if len(region := np.unique(rows[around[rebuilt[rows[around]].all(1)]])):
                notes.append(
                    f"A whole region was rebuilt: {listing(log._layout.names(region))}. Activity "
                    "that only these channels would have shown is lost."
                )
    return notes


def unobserved_latencies(
    layout: Layout, found: Survey, filled: Runs
) -> tuple[np.ndarray, list[str]]:
    """Return the times that were filled although no epoch of some condition saw them.

    Also returns those conditions; none if no epoch at all did. One trial is no condition.
    """
    if not layout.epoch or layout.shape[0] < 2:
        return np.empty(0), []
    names = np.array(layout.conditions)
    conditions: dict[str, np.ndarray] = {}
    groups = {"": names == names} | {str(name): names == name for name in np.unique(names)}
    for rows in found.groups.values():
        gaps = layout.by_epoch(found.missing.take(rows).shared(len(rows)))
        done = layout.by_epoch(filled.take(rows).shared())
        for name, epochs in groups.items():
            never = gaps[epochs].all(axis=0) & done[epochs].any(axis=0) & (epochs.sum() > 1)
            conditions[name] = never | conditions.get(name, False)
    only = [name for name, never in conditions.items() if (never & ~conditions[""]).any()]
    times = np.flatnonzero(np.any(list(conditions.values()), axis=0))
    return times / layout.sfreq + layout.tmin, only
