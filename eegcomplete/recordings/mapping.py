"""MNE's call for another cap, with eegcomplete's fill."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import mne
import numpy as np

from . import channels, options, verdict
from .interpolating import check_mode, families, rebuild
from .layout import Layout, Recording
from .log import RepairLog
from .model import Model
from .options import DEFAULT
from .progress import log_level
from .repairing import check_model, warn
from .samples import Samples, check_recording, loaded
from .wording import listing

_MEG_SYSTEMS = ("neuromag", "ctf151", "ctf275")  # that MNE maps to
_ELSEWHERE = 0.035  # metres between two caps' electrodes of one name, past which they are two


def interpolate_to(
    inst: Recording,
    sensors: mne.channels.DigMontage | mne.Info | str,
    origin: Any = "auto",
    method: str | None = None,
    mode: str = "accurate",
    reg: float = 0.0,
    *,
    model: Model | None = None,
    max_error: float | None = DEFAULT.max_error,
    fill: str = DEFAULT.fill,
    uncertainty: bool = DEFAULT.uncertainty,
    random_state: Any = 0,
    verbose: bool | str | int | None = None,
) -> tuple[Recording, RepairLog]:
    """Map EEG to another cap, so that studies with different caps can be merged.

    A good channel that both caps have stays as measured. Each other one is a fixed sum of all
    the good channels, in their reference. One that cannot be estimated is in ``info["bads"]``,
    and a ``RuntimeWarning`` says why. Other damage is not repaired: call :func:`repair` first.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording. It is not changed.
    sensors : DigMontage, Info or str
        The other cap: a montage, the name of one that MNE has, or a recording's ``info``.
        Channels are matched by name, in any case, unless the name lies elsewhere on the head.
    origin, method, mode, reg
        Taken as in MNE, and not needed: the head's centre and the regularisation are fitted.
    model : Model, optional
        What :func:`fit_study` learned from people in a cap with the channels of both.
    max_error, fill, uncertainty, random_state, verbose
        As in :func:`repair`.

    Returns
    -------
    mapped : Raw, Epochs or Evoked
        A copy with the cap's EEG channels in the cap's order, where the first EEG channel was.
        Channels of other types keep their order.
    log : RepairLog
        Of the returned channels. ``log.expected_error`` has each one that was estimated.

    Examples
    --------
    >>> mapped, log = eegcomplete.interpolate_to(raw, "biosemi64")  # doctest: +SKIP
    """
    check_recording(inst)
    settings = options.checked(
        max_error=max_error, fill=fill, uncertainty=uncertainty, random_state=random_state
    )
    check_model(model, settings)
    if "eeg" not in inst or (isinstance(sensors, str) and sensors in _MEG_SYSTEMS):
        raise ValueError("Only EEG channels are mapped here. For MEG, use inst.interpolate_to.")
    if method not in (None, "spline", "MNE"):
        raise ValueError(f"method must be 'spline', 'MNE' or None, not {method!r}.")
    check_mode(mode)
    with log_level(verbose):
        montage, cap = _cap(sensors)
        wide = _extensible(inst)
        kept = _widen(wide, cap)
        rows = mne.pick_types(wide.info, eeg=True, exclude=())
        # A bad channel that is not returned needs no fill.
        rows = rows[(rows < kept) | ~np.isin(np.array(wide.ch_names)[rows], wide.info["bads"])]
        log = rebuild(Samples(wide), rows, settings, model, logged=True)
        wide.drop_channels(wide.ch_names[kept:])
        _place(wide, montage, cap)
    log = _first(log, Layout.of(wide))
    warn(log.notes)
    return wide, replace(log, notes=(*log.notes, *verdict.extent(wide.info, log)))


def _cap(sensors: Any) -> tuple[mne.channels.DigMontage, mne.Info]:
    """Return the montage, and an ``info`` of its EEG channels."""
    if isinstance(sensors, str):
        sensors = mne.channels.make_standard_montage(sensors)
    elif isinstance(sensors, mne.Info):
        eeg = mne.pick_types(sensors, eeg=True, exclude=())
        sensors = mne.pick_info(sensors, eeg).get_montage() if len(eeg) else None
    elif not isinstance(sensors, mne.channels.DigMontage):
        raise TypeError(
            f"sensors must be a DigMontage, an Info or a montage's name; got {sensors!r}."
        )
    if sensors is None or not sensors.ch_names:
        raise ValueError("sensors has no EEG position. Give it some with set_montage.")
    return sensors, mne.create_info(sensors.ch_names, 1.0, "eeg").set_montage(sensors)


def _extensible(inst: Recording) -> Recording:
    """Return a loaded copy to which channels can be added.

    A Raw or an Evoked keeps the matrix of its applied projectors, which MNE's ``add_channels``
    leaves at its old size. Such a recording is built anew from its samples.
    """
    if isinstance(inst, mne.BaseEpochs) or not any(each["active"] for each in inst.info["projs"]):
        return loaded(inst, copy=True)
    data, info = inst.get_data(np.arange(inst.info["nchan"])), inst.info.copy()
    if isinstance(inst, mne.Evoked):
        made = mne.EvokedArray(data, info, inst.times[0], inst.comment, inst.nave, inst.kind)
        made.baseline = inst.baseline
        return made
    made, old = mne.io.RawArray(data, info, inst.first_samp, verbose="warning"), inst.annotations
    made.annotations.append(
        old.onset, old.duration, old.description, old.ch_names, extras=old.extras
    )
    return made


def _widen(inst: Recording, cap: mne.Info) -> int:
    """Add the cap's channels as bad ones, and put those last that are not to be returned.

    Returns how many are. All EEG positions are then from the centre of the head.
    """
    info, names = inst.info, np.array(inst.ch_names)
    eeg = mne.pick_types(info, eeg=True, exclude=())
    own, wanted = channels.positions(info), channels.positions(cap)
    rows = dict(zip(channels.sites(names[eeg].tolist()), eeg, strict=True))
    rows |= dict(zip(names[eeg].tolist(), eeg, strict=True))
    pairs = zip(cap.ch_names, channels.sites(cap.ch_names), strict=True)
    same = np.array([rows.get(name, rows.get(site, -1)) for name, site in pairs])
    own, same = _aligned(own, wanted, same)
    if taken := sorted({*cap.ch_names} & {*np.delete(names, eeg).tolist()}):
        raise ValueError(
            f"{listing(taken)} is EEG in sensors, and of another type here. Use rename_channels "
            "or set_channel_types."
        )
    spare, new = np.setdiff1d(eeg, same), np.compress(same < 0, cap.ch_names).tolist()
    renamed = {names[row]: name for row, name in zip(same, cap.ch_names, strict=True) if row >= 0}
    renamed |= {names[row]: f"{names[row]} (own)" for row in spare if names[row] in cap.ch_names}
    for row in eeg:
        info["chs"][row]["loc"][:3] = own[row]
    inst.rename_channels({str(old): name for old, name in renamed.items()}, verbose="error")
    last = [inst.ch_names[row] for row in spare]
    others = np.delete(names, eeg).tolist()
    if new:
        inst.add_channels([_blank(inst, new)], force_update_info=True)
        inst.info["bads"] = [*inst.info["bads"], *new]
    inst.reorder_channels([*others[: eeg[0]], *cap.ch_names, *others[eeg[0] :], *last])
    for channel, point in zip(inst.info["chs"][eeg[0] :], wanted, strict=False):
        if channel["ch_name"] in new or np.isnan(channel["loc"][0]):
            channel["loc"][:3] = point
    return len(cap.ch_names) + len(others)


def _aligned(own: np.ndarray, wanted: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, ...]:
    """Bring positions into the cap's frame by the channels ``same`` that both have, or -1.

    Returns them, and ``same`` without the names that lie elsewhere, as E1 does in two nets.
    """
    size = np.nanmedian(np.linalg.norm(wanted, axis=1))
    if np.isfinite(own).any():
        own = own * size / np.nanmedian(np.linalg.norm(own, axis=1))
    both = np.flatnonzero((same >= 0) & np.isfinite(own[same, 0] + wanted[:, 0]))
    if len(both) > 4:
        design = np.pad(own, [(0, 0), (0, 1)], constant_values=size)
        start = np.eye(4, 3)
        # The least affine change that brings them together; a ridge keeps a flat band in shape.
        gram = design[same[both]].T @ design[same[both]] + 1e-3 * size**2 * np.eye(4)
        change = np.linalg.solve(gram, design[same[both]].T @ (wanted[both] - own[same[both]]))
        moved = design @ (start + change)
        if np.linalg.norm(moved[same[both]] - wanted[both], axis=1).max() < _ELSEWHERE:
            return moved, _once(same)
    apart = np.linalg.norm(own[same[both]] - wanted[both], axis=1) > _ELSEWHERE
    same = same.copy()
    # Where most names disagree, the others agree by chance.
    same[both if len(both) and apart.mean() > 0.5 else both[apart]] = -1
    return own, _once(same)


def _once(same: np.ndarray) -> np.ndarray:
    """Leave each row its first match: a montage may have both T3 and T7."""
    first = np.isin(np.arange(len(same)), np.unique(same, return_index=True)[1])
    return np.where(first, same, -1)


def _blank(inst: Recording, names: list[str]) -> Recording:
    """Return EEG channels of zeros that can be added to a recording."""
    info = mne.create_info(names, inst.info["sfreq"], "eeg")
    shape = len(names), len(inst.times)
    if isinstance(inst, mne.io.BaseRaw):
        return mne.io.RawArray(np.zeros(shape), info, inst.first_samp, verbose="error")
    if isinstance(inst, mne.Evoked):
        return mne.EvokedArray(np.zeros(shape), info, inst.times[0], verbose="error")
    return mne.EpochsArray(np.zeros((len(inst), *shape)), info, tmin=inst.tmin, verbose="error")


def _place(inst: Recording, montage: mne.channels.DigMontage, cap: mne.Info) -> None:
    """Give the EEG the cap's positions. Beside other sensors, the digitisation stays theirs."""
    if {*families(inst.info)} <= {"eeg", ""}:
        inst.set_montage(montage)
    else:
        for wanted in cap["chs"]:
            inst.info["chs"][inst.ch_names.index(wanted["ch_name"])]["loc"][:3] = wanted["loc"][:3]


def _first(log: RepairLog, layout: Layout) -> RepairLog:
    """Return the log of the first channels, which ``layout`` describes. No other was filled."""
    count = layout.n_channels
    fits = {}
    for kind, fit in log._fits.items():
        rows = fit.rows[fit.rows < count]
        good = len(rows) - len(log.bads)
        rank = min(log._fits[kind].data_rank, good)
        fits[kind] = replace(fit, rows=rows, data_rank=rank)
    return replace(
        log,
        _layout=layout,
        _fits=fits,
        _rms=None if log._rms is None else log._rms[:count],
        suspects=tuple(name for name in log.suspects if name in layout.ch_names),
    )
