"""MNE's two calls for dead and absent channels, with eegcomplete's fill."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import mne
import numpy as np

from ..signals.causes import BAD_CHANNEL, PADDING
from ..signals.runs import Runs
from ..signals.settings import Settings
from . import channels, options, verdict
from .finding import Search, survey
from .layout import Layout, Recording
from .log import RepairLog
from .model import Model
from .options import DEFAULT
from .progress import log_level
from .repairing import check_model, run, warn
from .samples import Samples, check_recording, loaded
from .wording import listing

_METHODS = {  # that MNE takes
    "eeg": ("spline", "MNE", "nan"),
    "meg": ("MNE", "nan"),
    "fnirs": ("nearest", "nan"),
    "ecog": ("spline", "nan"),
    "seeg": ("spline", "nan"),
}
_MEG_SYSTEMS = ("neuromag", "ctf151", "ctf275")  # that MNE maps to
_ELSEWHERE = 0.035  # metres between two caps' electrodes of one name, past which they are two


def interpolate_bads(
    inst: Recording,
    reset_bads: bool = True,
    exclude: Iterable[str] = (),
    *,
    mode: str = "accurate",
    origin: Any = "auto",
    method: dict[str, str] | str | None = None,
    on_bad_position: str = "warn",
    model: Model | None = None,
    max_error: float | None = DEFAULT.max_error,
    verbose: bool | str | int | None = None,
) -> Recording:
    """Rebuild the channels in ``info["bads"]`` in place, as ``inst.interpolate_bads()`` does.

    Each EEG, MEG, ECoG, sEEG or DBS channel becomes one fixed sum of the good ones of its type.
    fNIRS is left to MNE. No other sample, annotation or epoch changes. A bad channel that cannot
    be rebuilt stays bad, and a ``RuntimeWarning`` names it. For the log, for other damage and to
    find faulty channels, use :func:`repair`.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording. It is loaded if it was not.
    reset_bads : bool
        Whether the rebuilt channels leave ``info["bads"]``.
    exclude : list of str
        Bad channels to leave as they are. They stay bad, and inform nothing.
    mode, origin
        Taken as in MNE, and not needed: the head's centre is fitted to the positions.
    method : dict, str or None
        As in MNE. "nan" fills a type's bad channels with NaN; any other method gets this fill.
    on_bad_position : {"warn", "ignore", "raise"}
        "raise" refuses a bad channel without a position. Otherwise it stays bad, unless it is in
        ``model``, or is bipolar and other channels join its two electrodes.
    model, max_error, verbose
        As in :func:`repair`.

    Returns
    -------
    inst : Raw, Epochs or Evoked
        The same object.

    Examples
    --------
    >>> eegcomplete.interpolate_bads(raw)  # was: raw.interpolate_bads()  # doctest: +SKIP
    """
    check_recording(inst)
    if (
        isinstance(exclude, str)
        and exclude in ("accurate", "fast")
        and exclude not in inst.ch_names
    ):
        exclude = ()  # MNE's mode, in its place among the positional arguments
    info, settings = inst.info, options.checked(max_error=max_error)
    check_model(model, settings)
    spared, before = {*([exclude] if isinstance(exclude, str) else exclude)}, list(info["bads"])
    family = _families(info)
    wanted = np.isin(info.ch_names, [name for name in before if name not in spared])
    blanked = wanted & np.isin(family, _blanked(method, {*family}))
    _check_mode(mode)
    _check_positions(info, wanted & (family != ""), on_bad_position)
    ours = np.isin(family, family[wanted & ~blanked]) & ~np.isin(family, ["", "fnirs"])
    ours &= wanted | ~np.isin(info.ch_names, before)
    theirs, notes = blanked | (wanted & (family == "fnirs")), []
    with log_level(verbose):
        if not inst.preload:
            inst.load_data()
        if ours.any():
            projectors = deepcopy(info["projs"])
            rows = np.flatnonzero(ours)
            if model:
                modelled = {*model.parts, *(["eeg"] if model.study else [])}
                model = model if modelled & {*channels.group(info, rows)} else None
            log = _rebuild(Samples(inst), rows, settings, model, logged=False)
            notes += [*log.notes, *verdict.extent(info, log)]
            for projector, old in zip(info["projs"], projectors, strict=True):
                projector.update({} if reset_bads else old)
        if theirs.any():
            _leave_to_mne(inst, theirs & ~blanked, blanked)
    if others := np.compress(wanted & (family == ""), info.ch_names).tolist():
        notes.append(
            f'Not interpolated, so still in info["bads"]: {listing(others, 20)}. No other channel '
            "predicts one of this type; leave it out."
        )
    if blanked.any() and reset_bads:
        notes.append('method="nan" left NaN in channels that are good now. Use reset_bads=False.')
    if not reset_bads:
        info["bads"] = before
    warn(notes)
    return inst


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
    _check_mode(mode)
    with log_level(verbose):
        montage, cap = _cap(sensors)
        wide = _extensible(inst)
        kept = _widen(wide, cap)
        rows = mne.pick_types(wide.info, eeg=True, exclude=())
        # A bad channel that is not returned needs no fill.
        rows = rows[(rows < kept) | ~np.isin(np.array(wide.ch_names)[rows], wide.info["bads"])]
        log = _rebuild(Samples(wide), rows, settings, model, logged=True)
        wide.drop_channels(wide.ch_names[kept:])
        _place(wide, montage, cap)
    log = _first(log, Layout.of(wide))
    warn(log.notes)
    return wide, replace(log, notes=(*log.notes, *verdict.extent(wide.info, log)))


def _rebuild(
    samples: Samples, rows: np.ndarray, settings: Settings, model: Model | None, *, logged: bool
) -> RepairLog:
    """Rebuild the bad channels among ``rows``. Other damage stays, and is not learned from."""
    search = Search(picks=rows)
    found = survey(samples, search)
    dead = found.caused_by(BAD_CHANNEL)
    other = found.missing - dead
    found.notes, found.marks, found.holes = [], [], Runs()
    if shown := other - found.caused_by(PADDING):
        found.notes.append(
            f"Damaged but not in bads: {listing(samples.layout.names(np.unique(shown.channel)))}. "
            "That damage stays, and can pass into the estimated channels. Call eegcomplete.repair "
            "first."
        )
    found.causes = {BAD_CHANNEL: dead} if dead else {}
    found.missing, found.suspect = dead, found.suspect | other
    return run(samples, found, search, settings, model, logged=logged)


def _families(info: mne.Info) -> np.ndarray:
    """Return each channel's type as ``method`` names it; "" if it is not interpolated."""
    types = np.array(info.get_channel_types(), object)
    family = np.where(np.isin(types, channels.ELECTRODES), types, "")
    family[np.isin(types, channels.MEG)] = "meg"
    family[mne.pick_types(info, fnirs=True, exclude=())] = "fnirs"
    return family.astype(str)


def _blanked(method: Any, present: set[str]) -> list[str]:
    """Check MNE's ``method``, and return the types that it sets to "nan"."""
    if not isinstance(method, dict | str | None):
        raise TypeError(f"method must be a dict, a string or None; got {method!r}.")
    given = dict.fromkeys(_METHODS, method) if isinstance(method, str) else method or {}
    given = {kind: name for kind, name in given.items() if kind in present & {*_METHODS}}
    for kind, name in given.items():
        if name not in _METHODS[kind]:
            raise ValueError(f"method for {kind} must be {listing(_METHODS[kind])}, not {name!r}.")
    return [kind for kind, name in given.items() if name == "nan"]


def _check_mode(mode: str) -> None:
    if mode not in ("accurate", "fast"):
        raise ValueError(f"mode must be 'accurate' or 'fast', not {mode!r}.")


def _check_positions(info: mne.Info, wanted: np.ndarray, on_bad_position: str) -> None:
    if on_bad_position not in ("warn", "ignore", "raise"):
        raise ValueError(
            f"on_bad_position must be 'warn', 'ignore' or 'raise', not {on_bad_position!r}."
        )
    unplaced = np.compress(wanted & np.isnan(channels.locations(info)[:, 0]), info.ch_names)
    if len(unplaced) and on_bad_position == "raise":
        raise ValueError(f"{listing(unplaced)} have no position. Give them with set_montage.")


def _leave_to_mne(inst: Recording, nirs: np.ndarray, blanked: np.ndarray) -> None:
    """Have MNE interpolate the channels ``nirs``, and write NaN into ``blanked``."""
    samples, names = Samples(inst), np.array(inst.ch_names)
    n_times = samples.layout.n_times
    if nirs.any():
        family = mne.pick_types(inst.info, fnirs=True, exclude=())
        part = inst.copy().pick(family)
        spared = [name for name in part.info["bads"] if name not in names[nirs]]
        # The nearest channel does not depend on the origin, which fNIRS files often cannot fit.
        part.interpolate_bads(origin=(0, 0, 0), exclude=spared)
        values = Samples(part).read(np.flatnonzero(nirs[family]), 0, n_times)
        samples.write(np.flatnonzero(nirs), 0, values)
    samples.write(np.flatnonzero(blanked), 0, np.full((blanked.sum(), n_times), np.nan))
    inst.info["bads"] = [name for name in inst.info["bads"] if name not in names[nirs | blanked]]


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
    if {*_families(inst.info)} <= {"eeg", ""}:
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
