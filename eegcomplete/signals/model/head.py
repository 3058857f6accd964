"""What positions say of the channels: lead fields, the spline, symmetry, and whether they fit."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.polynomial.legendre import legval
from scipy.spatial.distance import cdist

from ..statistics import SCORED, diagonals, without_common
from .mixture import Mixture, typical

_SHELLS = ((0.4, 20), (0.65, 60), (0.8, 110), (0.92, 240))  # radius, and number of dipoles
_WIDTHS = (0.5, 1.0, 2.0, 4.0)  # of the sources around a contact, in distances between contacts
_STIFFNESS, _TERMS, _SMOOTHING = 4, 50, 1e-5  # as in MNE's interpolate_bads
_TWIN = 0.5  # of the way to the next electrode, within which one is another's mirror image
_LONE = 1 / 3  # the share of electrodes without a twin, past which a cap is not mirrored
_FEWEST_CHECKED = 6  # channels; among fewer, chance alone often makes neighbours unlike
_UNLIKE = 0.16  # a nearest neighbour's mean rank: real dense caps stay below it, chance gives 0.5


def directions(count: int) -> np.ndarray:
    """Return unit vectors spread evenly over a head, which is a sphere without the neck."""
    height, turn = 1 - 1.8 * (np.arange(count) + 0.5) / count, np.arange(count) * 2.39996
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])


def normalised(field: np.ndarray) -> np.ndarray:
    """Scale a (channels, sources) field so that sources of variance one give channels the same."""
    return field / np.sqrt((field**2).sum() / max(np.count_nonzero(field.any(1)), 1) or 1)


def lead_fields(positions: np.ndarray) -> list[np.ndarray]:
    """Return (channels, 3 * dipoles) potentials for each shell; zero where there is no position."""
    return [*_lead_fields(positions.astype(float).tobytes())]


@lru_cache(maxsize=2)  # a stream or a study asks for those of one cap again and again
def _lead_fields(packed: bytes) -> list[np.ndarray]:
    positions = np.frombuffer(packed).reshape(-1, 3)
    placed = np.isfinite(positions).all(1)
    if placed.sum() < 2:
        return []
    unit, fields = _unit(positions[placed])[:, None], []
    for radius, count in _SHELLS:
        offset = unit - radius * directions(count)
        distance = np.linalg.norm(offset, axis=2, keepdims=True)
        along = (unit * offset).sum(2, keepdims=True)
        # A dipole's potential on the surface of a homogeneous sphere.
        gain = 2 * offset / distance**3 + (unit + offset / distance) / distance / (distance + along)
        field = np.zeros((len(positions), 3 * count))
        field[placed] = (gain - gain.mean(0)).reshape(len(unit), -1)
        fields.append(normalised(field))
    return fields


def contact_fields(points: np.ndarray) -> list[np.ndarray]:
    """Return the potentials ``1 / sqrt(d**2 + w**2)`` of sources of width ``w`` at each contact.

    Contacts lie among their sources, so no shape of the head is assumed. The fields are zero
    where there is no position.
    """
    placed = np.isfinite(points).all(1)
    distance = cdist(points[placed], points[placed])
    if not distance.any():
        return []
    spacing, fields = np.median(np.where(distance > 0, distance, np.inf).min(1)), []
    for width in _WIDTHS:
        gain, field = (
            1 / np.hypot(distance / spacing, width),
            np.zeros((len(points), len(distance))),
        )
        field[placed] = gain - gain.mean(0)
        fields.append(normalised(field))
    return fields


def spline_energy(positions: np.ndarray) -> np.ndarray:
    """Return the spherical spline's energy as a quadratic form in the electrodes' values."""
    unit = _unit(positions)
    degree = np.arange(1.0, _TERMS + 1)
    weights = (2 * degree + 1) / (degree * (degree + 1)) ** _STIFFNESS / (4 * np.pi)
    kernel = legval(unit @ unit.T, np.r_[0, weights]) + _SMOOTHING * np.eye(len(unit))
    bordered = np.pad(kernel, (0, 1), constant_values=1)
    bordered[-1, -1] = 0
    return np.linalg.inv(bordered)[:-1, :-1]


def spline_weights(measured: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the spherical spline as a (wanted, measured) matrix between two sets of positions."""
    energy, count = spline_energy(np.vstack([measured, wanted])), len(measured)
    return -np.linalg.solve(energy[count:, count:], energy[count:, :count])


def extend(
    observed: np.ndarray, positions: np.ndarray, *, any_reference: bool = True
) -> np.ndarray:
    """Return the `Mixture` of dipoles that fits the (bands, m, m) covariances ``observed``.

    With ``any_reference``, only differences between channels are fitted.
    """
    free = np.ones((len(positions), int(any_reference)))
    return Mixture(lead_fields(positions), free, np.zeros(len(positions), int)).fit(observed)


def mirror(positions: np.ndarray) -> np.ndarray | None:
    """Return the (channels, channels) map that swaps left and right; None for a lopsided cap.

    An electrode's row picks its twin, or is the spline at its mirror image if it has none.
    """
    unit, count = _unit(positions), len(positions)
    images = unit * [-1, 1, 1]
    distance, spacing = cdist(images, unit), np.sort(cdist(unit, unit), axis=1)[:, 1]
    twin = distance.argmin(1)
    lone = distance.min(1) >= _TWIN * np.minimum(spacing, spacing[twin])
    if lone.mean() > _LONE:
        return None
    swap = np.eye(count)[twin]
    if lone.any():
        swap[lone] = spline_weights(unit, images[lone])
    return swap


def likeness(covariances: np.ndarray) -> np.ndarray:
    """Return a matrix whose rows rank as the correlations in the average reference do."""
    pooled = (covariances / typical(covariances))[SCORED].sum(0)
    # A large channel must not set the reference.
    weights = 1 / np.maximum(diagonals(pooled), np.median(diagonals(pooled)) or 1)
    pooled = without_common(pooled, weights / weights.sum())
    return pooled / np.sqrt(diagonals(pooled).clip(1e-30))


def unlike_neighbours(distance: np.ndarray, covariances: np.ndarray) -> bool:
    """Tell whether channels that are near by ``distance`` are hardly more alike than any others.

    Each channel ranks the others from 0 to 1 by their `likeness` to it.
    The mean rank of its nearest is judged, with more leeway on a sparse cap.
    """
    count = len(distance)
    if count < _FEWEST_CHECKED:
        return False
    alike = likeness(covariances)
    diagonals(alike)[:] = -np.inf
    nearest = np.where(np.eye(count, dtype=bool), np.inf, distance).argmin(1)
    ahead = np.count_nonzero(alike > alike[np.arange(count), nearest, None], axis=1)
    return bool(ahead.mean() / (count - 2) > _UNLIKE + 2 / count)


def _unit(positions: np.ndarray) -> np.ndarray:
    return positions / np.linalg.norm(positions, axis=1, keepdims=True)
