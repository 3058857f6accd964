"""The model's rank and the solver's convergence."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..recordings.log import Fit, RepairLog
from ..recordings.wording import fitted_at_rank, rank_meaning
from .reading import check_log
from .style import FAINT, REPAIRED, UNREPAIRED, drawing, say

_SMALLEST = 1e-12  # below this, a share of the variance is rounding error


def plot_fit(log: RepairLog, *, fig: Figure | None = None, show: bool = True) -> Figure:
    """Plot the spatial components' share of the variance, and the solver's convergence.

    Parameters
    ----------
    log : RepairLog
        The log of a repair.
    fig, show
        As in :func:`plot_damage`.

    Returns
    -------
    fig : Figure
        A row for each electrode type that was repaired.
    """
    check_log(log)
    fits = {kind: fit for kind, fit in log._fits.items() if fit.rank}
    with drawing(fig, 2.8 * max(len(fits), 1), show) as fig:
        if not fits:
            return say(fig, "No model was fitted.")
        panels = fig.subplots(len(fits), 2, squeeze=False)
        for (left, right), (kind, fit) in zip(panels, fits.items(), strict=True):
            left.set_title(f"{kind.upper()}: rank {fit.rank}{rank_meaning(log, kind)}")
            _draw_rank(left, fit)
            _draw_history(right, fit, fitted_at_rank(log, kind))
    return fig


def _draw_rank(axes: Axes, fit: Fit) -> None:
    power = fit.component_power
    if not power.any():
        return _blank(axes, "No components were learned.")
    numbers = np.arange(1, len(power) + 1)
    axes.semilogy(numbers, power.clip(_SMALLEST), ".-", color=REPAIRED, ms=4, lw=0.8)
    if fit.data_rank < len(fit.rows):
        axes.axvline(fit.data_rank + 0.5, color=FAINT, label=f"Data rank {fit.data_rank}")
        axes.legend(loc="upper center")
    axes.set_ylim(min(axes.get_ylim()[0], 0.01), 1.2)
    axes.set(xlabel="Spatial component", ylabel="Share of the variance")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))


def _draw_history(axes: Axes, fit: Fit, hard: bool) -> None:
    history = fit.history[fit.history > 0]
    if len(history) < 2:
        return _blank(axes, "Solved directly, without iteration.")
    axes.semilogy(history, ".-", color=REPAIRED if fit.converged else UNREPAIRED, ms=4, lw=0.8)
    axes.set(xlabel="Iteration", ylabel="Relative misfit" if hard else "Relative residual")
    axes.set_title(f"{'Converged' if fit.converged else 'Not converged'} (slowest block)")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))


def _blank(axes: Axes, message: str) -> None:
    axes.text(0.5, 0.5, message, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()
