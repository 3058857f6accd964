"""Standard electrodes on a spherical head, and the potentials that sources give there."""

from __future__ import annotations

from functools import cache

import mne
import numpy as np

MAX_CHANNELS = 256
# Any start of this list covers the head. The first 19 are the 10-20 system.
_USUAL = """
    Fz Pz C3 C4 Cz Fp1 O2 O1 Fp2 T7 T8 F3 P4 F4 P3 F7 P8 F8 P7 Oz FC5 CP6 FC6 CP5 FC1 CP2 FC2 CP1
    AF3 PO4 AF4 PO3 Fpz POz FCz CPz AFz C5 C6 C1 C2 FT7 TP8 FT8 TP7 F1 P2 F2 P1 FC3 CP4 FC4 CP3
    F5 P6 F6 P5 AF7 PO8 AF8 PO7 Iz P9 P10
"""
CENTRE = np.array([0.0, 0.015, 0.04])  # of the sphere that fits the standard positions


@cache
def standard_montage() -> mne.channels.DigMontage:
    """Return the 10-05 positions, under the name that the installed MNE has for them."""
    renamed = "colin27_1005" in mne.channels.get_builtin_montages()
    return mne.channels.make_standard_montage("colin27_1005" if renamed else "standard_1005")


def electrodes(n_channels: int) -> list[str]:
    """Name the usual electrodes, then those of the 10-05 system that fill the widest gaps."""
    places = standard_montage().get_positions()["ch_pos"]
    names, points = list(places), np.array(list(places.values()))
    distance = np.linalg.norm(points[:, None] - points, axis=-1)
    chosen = [names.index(name) for name in _USUAL.split()[:n_channels]]
    while len(chosen) < n_channels:
        chosen.append(int(distance[chosen].min(0).argmax()))
    return [names[index] for index in sorted(chosen)]


@cache
def _sphere() -> mne.bem.ConductorModel:
    return mne.make_sphere_model(CENTRE, 0.095, verbose=False)


def lead_field(info: mne.Info, places: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return the (channels, sources) potentials of dipoles at ``places`` from the centre."""
    sources = mne.setup_volume_source_space(
        pos={"rr": CENTRE + places, "nn": moments}, verbose=False
    )
    forward = mne.make_forward_solution(info, None, sources, _sphere(), verbose=False)
    return np.einsum("csk,sk->cs", forward["sol"]["data"].reshape(-1, len(places), 3), moments)
