"""The reference as a projector ``Pi``: which empty sums of channels may not inform a fill.

An electrode fails before the data are referenced. Its fault ``a`` then has the pattern
``a Pi e_i``, and the empty sum would return the very fault that was marked.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from .sources import Sources
from .statistics import orthonormal

_WITHIN = 0.999  # the share of a sum that must lie in the null space for it to count as empty
_FREE = 30  # the size of a freed sum, over that of the loudest component


def projector(null: np.ndarray, *, spread: bool) -> np.ndarray:
    """Return the (channels, channels) projector of the reference that the sums ``null`` show.

    An average or a linked pair with weights ``r`` gives ``I - 1 r'``. Other empty sums, as after
    ICA, count too if they are known to ``spread`` the marked faults.
    """
    axes = orthonormal(null)
    within, identity = axes @ axes.T, np.eye(len(axes))
    if spread:
        return identity - within
    if within.sum() > _WITHIN * len(axes) > 2:
        return identity - 1 / len(axes)
    own = within.diagonal()
    for pair in np.argwhere(np.triu(own + own[:, None] + 2 * within > 2 * _WITHIN, 1)):
        return identity - identity[pair].mean(0)
    return identity


def referenced(sources: Sources, projector: np.ndarray) -> Sources:
    """Return the sources of ``x``, given those of ``Pi x``: what ``Pi`` removes is left free."""
    removed = np.eye(len(projector)) - projector
    if not (count := round(removed.trace())):
        return sources
    patterns = np.linalg.svd(removed)[0][:, :count]
    sums, mixing = patterns.T @ removed, sources.mixing
    # The sums take the places of the components that are most like them.
    likeness = sums @ mixing * np.linalg.norm(sources.unmixing @ patterns, axis=1)
    places = qr(likeness, mode="r", pivoting=True)[1][:count]
    sizes = np.linalg.norm(mixing, axis=0)
    loudest = np.argmax(sizes / sources.filters[:, 0])
    unmixing, filters = sources.unmixing @ projector, sources.filters.copy()
    unmixing[places], filters[places] = sums / (_FREE * sizes[loudest]), filters[loudest]
    return replace(sources, unmixing=unmixing, filters=filters, projector=projector)
