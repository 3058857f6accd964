"""The stretches of a sample in which the lost channels' covariances with the others are known.

If a few channels share an artefact only while another is lost, nothing shows that one's part in
it. EM would keep whatever it first guessed, and the screen would take the artefact for EEG.
"""

from __future__ import annotations

import numpy as np

from ..robust.screen import Screen
from ..statistics import masked_median

_NEW = 3.0  # times its mean energy beside a channel, from which another's state is a new one
_EXPLAINED = 0.5  # the share of its energy that the others leave of a state that was learned
_LASTING = 10  # windows, about 2.5 s; briefer states, such as a large blink, are worth learning
_REST = 0.2  # the share of each channel's measured windows that must be left to learn from


def supported(screened: Screen) -> np.ndarray:
    """Tell which stretches hold no learned state that a channel lost there was hardly seen with."""
    lost, first = screened.lost, screened.windows.first
    power = np.where(lost, 0, screened.power)
    power /= masked_median(power, ~lost).clip(1)[:, None]
    seen, gone = (~lost).astype(float), lost.astype(float)
    # These are (lost channel, other channel). Squares weigh the largest windows.
    beside, without = (part.T @ power / (part.T @ seen).clip(1) for part in (seen, gone))
    limit = _NEW * beside.clip(1)
    limit[(without <= limit) | ((gone - seen).T @ power**2 <= 0)] = np.inf
    new = np.zeros_like(lost)
    for row in np.flatnonzero(np.isfinite(limit).any(1)):
        new |= lost[:, [row]] & (power > limit[row])
    new &= screened.energy < _EXPLAINED * screened.power
    kept = ~np.logical_or.reduceat(new[:, new.sum(0) >= _LASTING].any(1), first)
    shown = np.add.reduceat(seen, first)
    return kept | np.any(kept @ shown < _REST * shown.sum(0))
