"""The scores of a validation, and their table."""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape
from textwrap import fill

import numpy as np

from .scoring import BANDS

_KEY = (
    "Medians over channels. Errors are relative to the channel's RMS from 1 to 40 Hz: 0 is exact, "
    "and 1 is no better than a flat line. The bands give the bias in power."
)
_WORDS = 2  # columns that hold words, and are aligned left


@dataclass(frozen=True)
class Score:
    """How one method filled one kind of damage. Figures are medians over channels.

    Attributes
    ----------
    ch_type, kind, method : str
        The electrode type, the kind of damage, and "tucker", "tt", "regression", "spline", "linear"
        or "cubic".
    error : float
        The RMS error of a hidden sample over its channel's RMS, from 1 to 40 Hz.
    expected : float
        The error that the repair itself expected; NaN for the classical methods.
    correlation : float
        Of fill and truth over the hidden samples, from 1 to 40 Hz.
    bias : dict of str to float
        By band, the fill's power over the truth's, less one.
    average_error : float
        For Epochs, the relative error of their average; else NaN.
    n_hidden : int
        The samples that were scored, over all channels and repeats.
    by_channel : dict of str to float
        Each channel's error.
    estimator : str
        What made the fills, as the table names it. With ``method="tucker"`` that is as a rule the
        conditional mean, or a fixed sum for dead channels.
    """

    ch_type: str
    kind: str
    method: str
    error: float
    expected: float
    correlation: float
    bias: dict[str, float]
    average_error: float
    n_hidden: int
    by_channel: dict[str, float] = field(repr=False)
    estimator: str


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What :func:`validate` measured. Print it for a table, or see ``viz.plot_validation``.

    Attributes
    ----------
    scores : tuple of Score
        The rows of the table, ready for ``pandas.DataFrame(result.scores)``.
    title : str
        What was hidden, in how much of the recording.
    notes : tuple of str
        What could not be tried, and what limits the scores.
    """

    scores: tuple[Score, ...]
    title: str
    notes: tuple[str, ...] = ()

    def score(self, method: str, kind: str | None = None, ch_type: str | None = None) -> Score:
        """Return one row. The kind of damage and the type are needed only if there are several."""
        rows = {(score.method, score.kind, score.ch_type): score for score in self.scores}
        found = [
            score
            for key, score in rows.items()
            if all(a in (b, None) for a, b in zip((method, kind, ch_type), key, strict=True))
        ]
        if len(found) != 1:
            raise ValueError(
                f"{len(found)} rows match {(method, kind, ch_type)}. Choose one of "
                f"{', '.join(map(str, rows))}."
            )
        return found[0]

    def to_html(self) -> str:
        """Return the table as HTML."""
        rows = (
            "".join(
                f'<{tag} style="text-align:{"left" if column < _WORDS else "right"}">{cell}</{tag}>'
                for column, cell in enumerate(row)
            )
            for number, row in enumerate(self._cells())
            for tag in ["td" if number else "th"]
        )
        table = f'<table class="table table-sm"><tr>{"</tr><tr>".join(rows)}</tr></table>'
        notes = "".join(f"<p>{escape(note)}</p>" for note in (_KEY, *self.notes))
        return f"<p><strong>{escape(self.title)}</strong></p>{table}{notes}"

    _repr_html_ = to_html

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if column < _WORDS else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in cells
        ]
        notes = [fill(note, 88) for note in (_KEY, *(f"Note: {note}" for note in self.notes))]
        return "\n".join([self.title, "", *lines, "", *notes])

    def _cells(self) -> list[list[str]]:
        typed = len({score.ch_type for score in self.scores}) > 1
        columns = {
            "Damage": [f"{s.ch_type} {s.kind}" if typed else s.kind for s in self.scores],
            "Filled by": [s.estimator for s in self.scores],
            "Error": [_cell(s.error) for s in self.scores],
            "Expected": [_cell(s.expected) for s in self.scores],
            "Correlation": [_cell(s.correlation) for s in self.scores],
            **{band.title(): [_percent(s.bias[band]) for s in self.scores] for band in BANDS},
            "Error of average": [_cell(s.average_error) for s in self.scores],
        }
        shown = [[name, *cells] for name, cells in columns.items() if any(cells)]
        return [list(row) for row in zip(*shown, strict=True)]


def _cell(value: float) -> str:
    return "" if np.isnan(value) else f"{value:z.3f}"


def _percent(value: float) -> str:
    return "" if np.isnan(value) else ">+999%" if value > 9.99 else f"{value:+z.0%}"
