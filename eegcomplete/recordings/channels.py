"""Which channels are repaired together, and where on the head they sit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF

from .wording import listing

ELECTRODES = ("eeg", "ecog", "seeg", "dbs")
AUXILIARY = ("eog", "ecg", "emg")  # repaired only when picked
MOST_CHANNELS = 1024  # of one type

_CENTRE, _RADIUS = np.array([0, 0, 0.04]), 0.095  # a usual head, in MNE's head coordinates


def group(info: mne.Info, picks: Any) -> dict[str, np.ndarray]:
    """Return the picked rows of each type that can be repaired, bad channels included."""
    types = np.array(info.get_channel_types())
    rows = np.arange(len(types))
    if picks is not None:
        # MNE has no public function for picks, but a Raw resolves them, and keeps bad channels.
        numbered = mne.io.RawArray(rows[:, None].astype(float), info, verbose="error")
        rows = np.unique(numbered.get_data(picks)).astype(int)
    kinds = ELECTRODES if picks is None else ELECTRODES + AUXILIARY
    groups = {kind: rows[types[rows] == kind] for kind in kinds if kind in types[rows]}
    if not groups:
        raise ValueError(
            f"There is no channel to repair: the types are {listing(np.unique(types[rows]))}, and "
            f"none is {', '.join(kinds)}. Use inst.set_channel_types, or change picks."
        )
    for kind, members in groups.items():
        if len(members) > MOST_CHANNELS:
            raise ValueError(
                f"{len(members)} {kind} channels are more than the limit of {MOST_CHANNELS}. "
                "Repair one grid or shaft at a time with picks."
            )
    return groups


def picked(info: mne.Info, picks: Any) -> np.ndarray:
    """Return the rows of all of `group`, in the recording's order."""
    return np.sort(np.concatenate(list(group(info, picks).values())))


def rows_of(names: Iterable[str], ch_names: tuple[str, ...], where: str) -> np.ndarray:
    """Return the rows of named channels."""
    names = list(names)
    if unknown := [repr(name) for name in names if name not in ch_names]:
        raise ValueError(
            f"{where} names channels that the recording lacks: {listing(unknown)}. "
            f"Its channels are {listing(ch_names, 20)}."
        )
    return np.array([ch_names.index(name) for name in names], int)


def placeable(info: mne.Info) -> np.ndarray:
    """Tell which channels a position on the scalp describes."""
    # MNE gives a bipolar channel its anode's position, which says little about its signal.
    bipolar = np.array([ch["coil_type"] == FIFF.FIFFV_COIL_EEG_BIPOLAR for ch in info["chs"]])
    return (np.array(info.get_channel_types()) == "eeg") & ~bipolar


def positions(info: mne.Info) -> np.ndarray:
    """Return scalp positions in metres from the head's centre; NaN where there is none to use."""
    points = np.array([channel["loc"][:3] for channel in info["chs"]], float)
    placed = np.isfinite(points).all(axis=1) & points.any(axis=1) & placeable(info)
    points[~placed] = np.nan
    if not placed.any():
        return points
    # Montages come in millimetres, in centimetres and on the unit sphere too.
    size = np.median(np.linalg.norm(points[placed], axis=1))
    points *= 1 if 0.05 < size < 0.2 else _RADIUS / size
    return points - _centre(points[placed])


def _centre(points: np.ndarray) -> np.ndarray:
    """Return the centre of the best sphere, or a usual one if the points do not outline a head."""
    design = np.column_stack([2 * points, np.ones(len(points))])
    solution, _, rank, _ = np.linalg.lstsq(design, (points**2).sum(axis=1), rcond=1e-6)
    centre = solution[:3]
    radius = np.linalg.norm(points - centre, axis=1).mean()
    likely = rank == 4 and 0.04 < radius < 0.13 and np.linalg.norm(centre - _CENTRE) < 0.06
    return centre if likely else _CENTRE
