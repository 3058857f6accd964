"""Lead fields, projectors and bipolar leads, from ``info`` to the arrays of `Sensors`."""

from __future__ import annotations

import re
from dataclasses import replace

import mne
import numpy as np
from mne.io.constants import FIFF

from ..signals.model.head import contact_fields, directions, lead_fields
from ..signals.runs import Runs
from ..signals.sensors import Sensors
from . import channels

# Of the MEG dipoles: radius over the distance to the nearest sensor, and number.
_SHELLS = ((0.3, 15), (0.5, 45), (0.65, 90), (0.8, 130))
_HEAD = np.array([0, 0, 0.04])  # the centre of a usual head, in head coordinates
_OFF_CENTRE = 0.04  # metres from the helmet's centre, beyond which no head has room
_PAIR = re.compile(r"(?:eeg )?\s*([a-z][^-]*?)\s*-\s*([a-z][^-]*?)[.\s]*(?:-\d)?")


def sensors_of(info: mne.Info, rows: np.ndarray) -> Sensors:
    """Describe the channels of one group."""
    types = np.array(info.get_channel_types())[rows]
    projected = _projected(info, rows)
    if types[0] in channels.MEG:
        return Sensors(projected, (types == "grad").astype(int), _meg_fields(info, rows))
    leads, names = _leads(info, rows)
    sensors = replace(Sensors.of_electrodes(len(rows)), leads=leads)
    bipolar = _bipolar(info, rows, leads, names)
    free = projected if bipolar.all() else np.column_stack([~bipolar, projected])
    sensors = replace(sensors, free=free)
    if not bipolar.any():
        if types[0] == "eeg":
            return sensors
        points = channels.locations(info)[rows]
        return replace(sensors, fields=tuple(contact_fields(points)), points=points)
    points = _electrodes(info, rows, leads, names)
    ends = np.where(bipolar[:, None], leads, leads.clip(0))
    ends[ends[:, np.isnan(points[:, 0])].any(1)] = 0
    fields = lead_fields(points) if types[0] == "eeg" else contact_fields(points)
    # An electrode's own noise is shared by the channels that end in it.
    fields = [ends @ field for field in [*fields, np.eye(len(names))]] if fields else []
    return replace(sensors, fields=tuple(fields))


def shared_electrodes(info: mne.Info, rows: np.ndarray, faulty: Runs) -> dict[str, np.ndarray]:
    """Return the electrodes of a bipolar montage that are to blame, each with its channels.

    Those channels are all ``faulty`` at once, for over half of the time that any of them is.
    """
    if not faulty:
        return {}
    (leads, names), blamed = _leads(info, rows), {}
    leads = leads * _bipolar(info, rows, leads, names)[:, None]
    for name, lead in zip(names, leads.T, strict=True):
        if name and len(own := rows[lead != 0]) > 1:
            in_all, in_any = (faulty.take(own).shared(count) for count in (len(own), 1))
            if 2 * in_all.length.sum() > in_any.length.sum():
                label = info.ch_names[own[0]]
                blamed[re.findall(re.escape(name), label, re.IGNORECASE)[0]] = own
    return blamed


def _projected(info: mne.Info, rows: np.ndarray) -> np.ndarray:
    """Return the (channels, vectors) patterns of the projectors that were applied."""
    place = {info.ch_names[row]: index for index, row in enumerate(rows)}
    patterns = [np.empty((len(rows), 0))]
    for projector in info["projs"]:
        if projector["active"] and projector["kind"] != FIFF.FIFFV_PROJ_ITEM_EEG_AVREF:
            data = projector["data"]
            pattern = np.zeros((len(rows) + 1, len(data["data"])))
            pattern[[place.get(name, -1) for name in data["col_names"]]] = data["data"].T
            patterns.append(pattern[:-1, pattern[:-1].any(0)])
    return np.hstack(patterns)


def _leads(info: mne.Info, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return the (channels, electrodes) signs that the names state, and those electrodes.

    A name that is no pair, such as "F3", is of its electrode against an unnamed reference.
    """
    labels = [info.ch_names[row].casefold() for row in rows]
    pairs = [pair.groups() if (pair := _PAIR.fullmatch(name)) else (name, "") for name in labels]
    names = list(dict.fromkeys(name for pair in pairs for name in pair))
    leads = np.zeros((len(rows), len(names)))
    for lead, (anode, cathode) in zip(leads, pairs, strict=True):
        lead[names.index(anode)] += 1
        lead[names.index(cathode)] -= 1
    return leads, names


def _bipolar(info: mne.Info, rows: np.ndarray, leads: np.ndarray, names: list[str]) -> np.ndarray:
    """Tell which channels are the difference of two electrodes, and lie at neither."""
    coils = np.array([info["chs"][row]["coil_type"] for row in rows])
    pairs = [(names[lead.argmax()], names[lead.argmin()]) for lead in leads]
    stated = (coils == FIFF.FIFFV_COIL_EEG_BIPOLAR) & [bool(cathode) for _, cathode in pairs]
    if info.get_channel_types()[rows[0]] != "eeg" or not any(cathode for _, cathode in pairs):
        return stated
    # With a position, "Fp1-A2" is the electrode Fp1 against a reference.
    standard = [{*pair} <= channels.standard_sites().keys() for pair in pairs]
    return stated | (np.isnan(channels.locations(info)[rows, 0]) & standard)


def _electrodes(
    info: mne.Info, rows: np.ndarray, leads: np.ndarray, names: list[str]
) -> np.ndarray:
    """Return the electrodes' positions: those of channels, or on the scalp those of 10-05 names."""
    scalp = info.get_channel_types()[rows[0]] == "eeg"
    points = np.full((len(names), 3), np.nan)
    if scalp:
        standard = channels.standard_sites()
        points[:] = [standard.get(name, np.full(3, np.nan)) for name in names]
    own = (channels.positions(info) if scalp else channels.locations(info))[rows]
    placed = np.isfinite(own[:, 0])
    points[leads.argmax(1)[placed]] = own[placed]
    return points


def _meg_fields(info: mne.Info, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the fields of dipoles in a sphere, shell by shell, and of distant interference."""
    coils = np.array([info["chs"][row]["loc"] for row in rows])
    placed = np.isfinite(coils).all(1) & coils[:, :3].any(1) & coils[:, 3:].any(1)
    if placed.sum() < 4:
        return ()
    # A bare info: bad channels, projectors and compensation have no bearing on a lead field.
    bare = mne.create_info(int(placed.sum()), info["sfreq"], "mag")
    for new, row in zip(bare["chs"], rows[placed], strict=True):
        old = info["chs"][row]
        new.update(loc=old["loc"], unit=old["unit"], coil_type=old["coil_type"] & 0xFFFF)
    bare["dev_head_t"] = mne.transforms.Transform("meg", "head")
    points, origin = coils[placed, :3], _HEAD
    if info["dev_head_t"] is not None:
        origin = mne.transforms.apply_trans(np.linalg.inv(info["dev_head_t"]["trans"]), _HEAD)
    # In an empty room, or where the head's position was never measured, the helmet stands in.
    if (helmet := channels.sphere(points)) and np.linalg.norm(helmet[0] - origin) > _OFF_CENTRE:
        origin = helmet[0]
    reach = np.linalg.norm(points - origin, axis=1).min()
    dipoles = np.vstack([size * reach * directions(count) for size, count in _SHELLS])
    space = mne.setup_volume_source_space(
        pos={"rr": origin + dipoles, "nn": dipoles}, verbose="error"
    )
    sphere = mne.make_sphere_model(origin, None, verbose="error")
    forward = mne.make_forward_solution(bare, None, space, sphere, eeg=False, verbose="error")
    parts = np.split(forward["sol"]["data"], 3 * np.cumsum([n for _, n in _SHELLS])[:-1], axis=1)
    fields = []
    for part in [*parts, *_interference(bare, origin)]:
        fields.append(np.zeros((len(rows), part.shape[1])))
        fields[-1][placed] = part
    return tuple(fields)


def _interference(info: mne.Info, origin: np.ndarray) -> list[np.ndarray]:
    """Return the external multipoles of each order, up to 3 or as far as the sensors allow."""
    order = min(int(np.sqrt(info["nchan"] - 2)) - 1, 3)  # there are (order + 1)**2 + 2 moments
    if order < 1:
        return []
    options = {"regularize": None, "bad_condition": "ignore", "mag_scale": 1.0, "verbose": "error"}
    basis = mne.preprocessing.compute_maxwell_basis(info, origin, 1, order, **options)[0]
    return np.split(basis[:, 3:], [3, 8][: order - 1], axis=1)
