"""Which channels are repaired together, and where on the head they sit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF
from scipy.cluster.hierarchy import fcluster, linkage

from ..datasets.head import standard_montage
from .wording import listing

ELECTRODES = ("eeg", "ecog", "seeg", "dbs")
AUXILIARY = ("eog", "ecg", "emg")  # repaired only when picked
MEG = ("mag", "grad")  # repaired when picked, or when there is nothing else
MOST_CHANNELS = 1024  # of one type

_CENTRE, _RADIUS = np.array([0, 0, 0.04]), 0.095  # a usual head, in MNE's head coordinates
_FEWEST_ON_A_HEAD = 8  # points, from which a sphere through them is more than chance
_RENAMED = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}  # from the 10-20 to the 10-10 system


def group(info: mne.Info, picks: Any) -> dict[str, np.ndarray]:
    """Return the picked rows of each type that can be repaired, bad channels included.

    Magnetometers and gradiometers together are one type, "meg", as in ``mne.compute_rank``.
    """
    types = np.array(info.get_channel_types())
    rows = np.arange(len(types))
    if picks is not None:
        # MNE has no public function for picks, but a Raw resolves them, and keeps bad channels.
        numbered = mne.io.RawArray(rows[:, None].astype(float), info, verbose="error")
        try:
            rows = np.unique(numbered.get_data(picks)).astype(int)
        except ValueError as error:
            raise ValueError(
                f"picks={picks!r} does not select channels. Give either types, of which there are "
                f"{listing(np.unique(types))}, or names: {listing(info.ch_names, 20)}."
            ) from error
    kinds = ELECTRODES if picks is None else ELECTRODES + AUXILIARY
    groups = {kind: rows[types[rows] == kind] for kind in kinds if kind in types[rows]}
    meg = [kind for kind in MEG if kind in types[rows]]
    if meg and (picks is not None or not groups):
        groups["meg" if len(meg) > 1 else meg[0]] = rows[np.isin(types[rows], MEG)]
    if not groups:
        raise ValueError(
            f"There is no channel to repair: the types are {listing(np.unique(types[rows]))}, and "
            f"none is {', '.join(kinds + MEG)}. Use inst.set_channel_types, or change picks."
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


def locations(info: mne.Info) -> np.ndarray:
    """Return the channels' positions as they are stored; NaN where there is none."""
    points = np.array([channel["loc"][:3] for channel in info["chs"]], float)
    points[~np.isfinite(points).all(axis=1) | ~points.any(axis=1)] = np.nan
    return points


def positions(info: mne.Info) -> np.ndarray:
    """Return scalp positions in metres from the head's centre; NaN where there is none to use."""
    return centred(np.where(placeable(info)[:, None], locations(info), np.nan))


def centred(points: np.ndarray) -> np.ndarray:
    """Return scalp points of any origin and unit in metres from the centre of their head."""
    placed = points[np.isfinite(points[:, 0])]
    if not len(placed):
        return points
    if (first := _one_of_two_heads(placed)) is not None:
        rows, points = np.flatnonzero(np.isfinite(points[:, 0])), points.copy()
        for head in (rows[first], rows[~first]):
            points[head] = centred(points[head])
        return points
    if best := sphere(placed):
        centre, radius = best
        return (points - centre) * (1 if 0.04 < radius < 0.13 else _RADIUS / radius)
    # They are too few, or lie in a plane. Montages come in millimetres and centimetres too.
    size = np.median(np.linalg.norm(placed, axis=1))
    unit = 1 if 0.05 < size < 0.2 else _RADIUS / size
    spread = np.linalg.norm(placed - placed.mean(0), axis=1).max()
    if spread > size / 4 or not spread:
        return points * unit - _CENTRE
    # A small patch, or a far origin: the patch is laid on top of a usual head.
    unit = 1 if 0.005 < spread < 0.12 else _RADIUS / spread / 2
    height = np.sqrt(max(_RADIUS**2 - (spread * unit) ** 2, 1e-4))
    return (points - placed.mean(0)) * unit + [0, 0, height]


def _one_of_two_heads(points: np.ndarray) -> np.ndarray | None:
    """Tell which points lie on one side of their widest gap, if each side outlines its own head."""
    if len(points) < 2 * _FEWEST_ON_A_HEAD:
        return None
    first = fcluster(linkage(points), 2, "maxclust") == 1
    one, two = (
        sphere(side) if len(side) >= _FEWEST_ON_A_HEAD else None
        for side in (points[first], points[~first])
    )
    apart = one and two and np.linalg.norm(one[0] - two[0]) > 0.9 * (one[1] + two[1])
    return first if apart else None


def sphere(points: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Return the centre and radius of the best sphere; None if the points outline no head."""
    middle = points.mean(0)
    if not (size := np.linalg.norm(points - middle, axis=1).max()):
        return None
    local = (points - middle) / size
    design = np.column_stack([2 * local, np.ones(len(points))])
    solution, _, rank, _ = np.linalg.lstsq(design, (local**2).sum(axis=1), rcond=0.03)
    radii = np.linalg.norm(local - solution[:3], axis=1)
    if rank < 4 or radii.mean() > 4 or radii.std() > radii.mean() / 4:
        return None
    return middle + size * solution[:3], size * radii.mean()


def sites(names: Iterable[str]) -> list[str]:
    """Return what channels of different recordings are matched by: "T3" and "t7" are one site."""
    pairs = [(_RENAMED.get(name.casefold(), name.casefold()), name) for name in names]
    counts = Counter(site for site, _ in pairs)
    return [site if counts[site] == 1 else name for site, name in pairs]


@cache
def standard_sites() -> dict[str, np.ndarray]:
    """Return the positions of the 10-05 system from the head's centre, by lower-case name."""
    places = standard_montage().get_positions()["ch_pos"]
    return dict(zip(map(str.casefold, places), centred(np.array([*places.values()])), strict=True))
