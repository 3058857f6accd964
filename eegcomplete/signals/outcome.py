"""How a repair is to be made, and what became of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from .runs import Runs

Progress = Callable[[int, int], None]  # takes the blocks done, and their total


@dataclass(frozen=True)
class Settings:
    """How to fill: the options of the same names in :func:`eegcomplete.repair`."""

    method: str = "tucker"
    rank: str | tuple[int, ...] = "auto"
    prior: bool = True
    max_gap: float = 0.1
    max_error: float | None = 0.9
    fill: str = "mean"
    uncertainty: bool = False
    random_state: int = 0


class Reason(StrEnum):
    """Why samples could not be repaired."""

    LONG_GAP = "long gap"  # over three quarters of the channels lost for longer than max_gap
    UNKNOWN_CHANNEL = "unknown channel"  # too little good data, no position and no model
    HIGH_ERROR = "high error"  # the expected error is over max_error
    UNOBSERVED_SLICE = "unobserved slice"  # prior=False: low rank has nothing to go by


class Estimator(StrEnum):
    """What made a fill."""

    CONDITIONAL_MEAN = "conditional mean"  # under the Tucker model with its prior
    REGRESSION = "regression"  # on the believed channels, where that fill failed its check
    LINE = "straight line"  # the same for a brief loss
    LOW_RANK = "low rank"  # Tucker-NCG or TT-WOPT on the observed samples alone
    WITH_PRIOR = "low rank with prior"  # the same, with the conditional mean for the missing ones
    FIXED_SUM = "fixed sum"  # of other channels, for one with too little data of its own


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of a track's missing samples. All are finite now; the unrepaired are bridged.

    Attributes
    ----------
    repaired : Runs
        The samples that were filled.
    error : ndarray, shape (len(repaired),)
        Each repaired run's expected error, relative to its channel's RMS, from 1 to 40 Hz.
    rms : ndarray, shape (channels,)
        That RMS; NaN for a channel with no fill.
    estimators : dict of Estimator to Runs
        The repaired samples by what made them. No value is empty.
    unrepaired : dict of str to Runs
        The other missing samples, by `Reason`. No value is empty.
    std : ndarray or None
        On request, the standard deviation of each repaired sample, run after run.
    rank : tuple of int
        The n-rank of the channel x time x segment tensor, or its TT-ranks: those of a low-rank
        fill, or else of what stands above the noise.
    data_rank : int
        The number of independent channels, not counting rebuilt or wholly unrepaired ones.
    rebuilt : ndarray
        The channels that were computed from others throughout.
    suspects : ndarray
        The channels that look faulty in the sample.
    notes : tuple of (str, ndarray)
        What the caller should be warned of: a sentence with ``{}``, and the channels to name.
    component_power : ndarray
        Each spatial component's share of the variance, largest first.
    history : ndarray
        The solver's relative residual at each iteration, in the block that took the longest.
    converged : bool
        Whether every block reached its tolerance.
    """

    repaired: Runs
    error: np.ndarray
    rms: np.ndarray
    estimators: dict[Estimator, Runs]
    unrepaired: dict[str, Runs]
    std: np.ndarray | None
    rank: tuple[int, ...]
    data_rank: int
    rebuilt: np.ndarray
    suspects: np.ndarray
    notes: tuple[tuple[str, np.ndarray], ...]
    component_power: np.ndarray
    history: np.ndarray
    converged: bool
