"""The scores of a validation."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from ..recordings.validation.result import Score, Validation
from ..recordings.validation.scoring import BANDS
from .style import FAINT, MEASURED, REPAIRED, drawing, legend

_COLOURS = {
    "tucker": REPAIRED,
    "tt": "#56B4E9",
    "regression": "#D55E00",
    "spline": "#E69F00",
    "linear": "#009E73",
    "cubic": "#CC79A7",
}
_WORST = 2.0  # larger errors are drawn here, so that they do not squeeze the rest


def plot_validation(result: Validation, *, fig: Figure | None = None, show: bool = True) -> Figure:
    """Plot each method's error by channel, and its bias in band power.

    Parameters
    ----------
    result : Validation
        What :func:`~eegcomplete.validate` returned.
    fig, show
        As in :func:`plot_damage`.

    Returns
    -------
    fig : Figure
        A row for each kind of damage and electrode type.
    """
    if not isinstance(result, Validation):
        raise TypeError(f"result must come from eegcomplete.validate; got {type(result).__name__}.")
    trials: dict[str, list[Score]] = {}
    for score in result.scores:
        trials.setdefault(f"{score.ch_type.upper()}, {score.kind}", []).append(score)
    with drawing(fig, 0.6 + 2 * len(trials), show) as fig:
        panels = fig.subplots(len(trials), 2, squeeze=False, width_ratios=[3, 2])
        for (left, right), (title, scores) in zip(panels, trials.items(), strict=True):
            left.set_title(title)
            _draw_errors(left, scores)
            _draw_bias(right, scores)
        left.set_xlabel("Error (over the channel's RMS, 1 to 40 Hz)")
        entries: dict[str, Artist] = {
            score.estimator: Line2D([], [], color=_COLOURS[score.method], marker=".")
            for score in result.scores
        }
        entries["Median of channels"] = Line2D([], [], color=MEASURED, marker="|", ms=10, ls="")
        if any(max(score.by_channel.values()) > _WORST for score in result.scores):
            entries["Off the scale"] = Line2D([], [], color=FAINT, marker=">", ms=4, ls="")
        legend(fig, entries)
    return fig


def _draw_errors(axes: Axes, scores: list[Score]) -> None:
    top = min(_WORST, max(1, *(max(score.by_channel.values()) for score in scores)))
    for row, score in enumerate(scores):
        errors = np.array(list(score.by_channel.values()))
        height = row + np.linspace(-0.25, 0.25, len(errors) + 2)[1:-1]
        for marker, some in (("o", errors <= top), (">", errors > top)):
            where = errors[some].clip(max=top), height[some]
            axes.plot(*where, marker, color=_COLOURS[score.method], ms=4, mew=0, alpha=0.8)
        axes.vlines(min(score.error, top), row - 0.35, row + 0.35, MEASURED, lw=1.2, zorder=1)
    axes.set_yticks(range(len(scores)), [f"{s.estimator}  {s.error:.2f}" for s in scores])
    axes.set(xlim=(0, 1.03 * top), ylim=(len(scores) - 0.5, -0.5))


def _draw_bias(axes: Axes, scores: list[Score]) -> None:
    axes.axhline(0, color=FAINT, lw=0.8)
    for score in scores:
        bias = np.array([score.bias.get(band, np.nan) for band in BANDS])
        dashes = ".--" if score.method == "tt" else ".-"  # it often lies on Tucker
        axes.plot(bias.clip(max=1), dashes, color=_COLOURS[score.method], ms=4)
        axes.plot(np.where(bias > 1, 1, np.nan), "^", color=_COLOURS[score.method], ms=6)
    axes.set_xticks(range(len(BANDS)), BANDS)
    axes.set(ylabel="Bias in power", xlim=(-0.3, len(BANDS) - 0.7))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_ylim(min(axes.get_ylim()[0], -0.1), max(axes.get_ylim()[1], 0.1))
