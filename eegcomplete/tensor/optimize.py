"""Preconditioned nonlinear conjugate gradients, which see only a cost and a preconditioner."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Cost = Callable[[np.ndarray], tuple[float, np.ndarray]]
Preconditioner = Callable[[np.ndarray, float, np.ndarray], np.ndarray]

_DECREASE, _FLATNESS = 1e-4, 0.3  # the strong Wolfe conditions
_TRIALS = 30


@dataclass(frozen=True)
class Progress:
    """How an iteration went: its loss after each step, and the last value held against `tol`."""

    loss: tuple[float, ...]
    change: float
    converged: bool


class _Trial(NamedTuple):
    step: float
    value: float
    slope: float
    gradient: np.ndarray


def minimize(
    cost: Cost,
    start: np.ndarray,
    precondition: Preconditioner,
    *,
    max_iter: int,
    tol: float,
    target: float = -np.inf,
) -> tuple[np.ndarray, Progress]:
    """Minimise a smooth function of a vector by Polak-Ribiere conjugate gradients.

    Parameters
    ----------
    cost : callable
        Maps a point to its value and gradient.
    start : ndarray
        The first point.
    precondition : callable
        Maps a point, its value and its gradient to about the inverse Hessian times the gradient.
    max_iter : int
        The most line searches.
    tol : float
        Stop once two steps in a row lower the value by less than this share of it.
    target : float
        Stop once the value is this low.

    Returns
    -------
    point : ndarray
    progress : Progress
    """
    point, direction = start, np.zeros_like(start)
    value, gradient = cost(point)
    previous, product, step = gradient, np.inf, 1.0
    loss: list[float] = []
    gains = [np.inf, np.inf]
    while (value > target or not loss) and max(gains[-2:]) > tol and len(loss) < max_iter:
        scaled = precondition(point, value, gradient)
        momentum = max(0.0, scaled @ (gradient - previous) / product)
        previous, product = gradient, float(scaled @ gradient)
        if product <= 0:  # the gradient has vanished
            return point, Progress((*loss, value), 0.0, True)
        direction = momentum * direction - scaled
        if direction @ gradient > -0.1 * product:
            direction = -scaled
        here = _Trial(0.0, value, direction @ gradient, gradient)
        best = _line_search(cost, point, direction, here, step)
        gains.append((value - best.value) / (abs(value) or 1.0))
        point, value, gradient = point + best.step * direction, best.value, best.gradient
        # Steps zigzag about their mean, which is therefore a better guess than the last one.
        step = np.sqrt(step * best.step) if loss and best.step else best.step or 1.0
        loss.append(value)
    change = max(gains[-2:] if len(loss) > 1 else gains[-1:])
    return point, Progress(tuple(loss), change, bool(value <= target or max(gains[-2:]) <= tol))


def _line_search(
    cost: Cost, point: np.ndarray, direction: np.ndarray, start: _Trial, step: float
) -> _Trial:
    """Return a step that meets the strong Wolfe conditions, or else the lowest one tried."""
    low, high, best = start, None, start
    for _ in range(_TRIALS):
        with np.errstate(over="ignore", invalid="ignore"):  # too long a step is simply shortened
            value, gradient = cost(point + step * direction)
            trial = _Trial(step, value, gradient @ direction, gradient)
        lower = value <= min(best.value, start.value + _DECREASE * step * start.slope)
        if lower and abs(trial.slope) <= -_FLATNESS * start.slope:
            return trial
        best = trial if lower else best
        if lower and trial.slope < 0:
            low = trial
        else:
            high = trial
        step = _extrapolate(start, low) if high is None else _interpolate(low, high)
        if (step - low.step) * -start.slope <= 1e-15 * abs(start.value):
            break  # what is left to gain is below rounding
    return best


def _extrapolate(start: _Trial, low: _Trial) -> float:
    flattened = 1 - low.slope / start.slope
    return low.step * max(1.2, 1 / max(flattened, 0.1))


def _interpolate(low: _Trial, high: _Trial) -> float:
    """Return the minimum of the cubic through both ends, kept away from them."""
    width = high.step - low.step
    with np.errstate(all="ignore"):
        bend = low.slope + high.slope - 3 * (high.value - low.value) / width
        root = np.sqrt(bend * bend - low.slope * high.slope)
        share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root)
    return low.step + width * (min(max(share, 0.05), 0.95) if np.isfinite(share) else 0.1)
