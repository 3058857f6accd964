"""MNE's call for dead channels, with eegcomplete's fill."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import mne
import numpy as np

from ..signals.causes import BAD_CHANNEL, PADDING
from ..signals.runs import Runs
from ..signals.settings import Settings
from . import channels, options, verdict
from .finding import Search, survey
from .layout import Recording
from .log import RepairLog
from .model import Model
from .options import DEFAULT
from .progress import log_level
from .repairing import check_model, run, warn
from .samples import Samples, check_recording
from .wording import listing

_METHODS = {  # that MNE takes
    "eeg": ("spline", "MNE", "nan"),
    "meg": ("MNE", "nan"),
    "fnirs": ("nearest", "nan"),
    "ecog": ("spline", "nan"),
    "seeg": ("spline", "nan"),
}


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
    family = families(info)
    wanted = np.isin(info.ch_names, [name for name in before if name not in spared])
    blanked = wanted & np.isin(family, _blanked(method, {*family}))
    check_mode(mode)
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
            log = rebuild(Samples(inst), rows, settings, model, logged=False)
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


def rebuild(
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


def families(info: mne.Info) -> np.ndarray:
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


def check_mode(mode: str) -> None:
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
