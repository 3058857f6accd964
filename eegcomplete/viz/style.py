"""What all figures share: colours, size, and text that stays text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.figure import Figure

# From the palette of Okabe and Ito, whose colours stay apart for colour-blind readers.
REPAIRED, UNREPAIRED, MEASURED, FAINT = "#0072B2", "#D55E00", "#222222", "#AAAAAA"
SUSPECT = "#AA3377"
# For causes and for named channels. None is near UNREPAIRED, or a paler shade of another.
PALETTE = (REPAIRED, "#009E73", SUSPECT, "#DDAA00", "#5522CC", "#00C5D5", "#667700", "#553311")
WIDTH = 8.5  # inches, which an mne.Report shows without scaling

_LONGEST = 24  # characters of a name
_ACROSS = 5  # labels in a row of a legend
_STYLE: dict = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "text.usetex": False,
}


@contextmanager
def drawing(fig: Figure | None, height: float, show: bool) -> Iterator[Figure]:
    """Yield the caller's figure at our size, or else one of pyplot's, which may then be shown."""
    if fig is not None:
        show = False
    else:
        import matplotlib.pyplot as plt

        fig = plt.figure()
    fig.set_size_inches(WIDTH, height)
    fig.set_layout_engine("constrained")
    with mpl.rc_context(_STYLE):
        yield fig
        # Ticks are made when first drawn, after the style has ended, as copies of the first one.
        for axis in (axis for axes in fig.axes for axis in (axes.xaxis, axes.yaxis)):
            axis.get_major_ticks(1)
    if show and fig.canvas.required_interactive_framework:
        plt.show()


def literal(name: str) -> str:
    """Return a user's name for something as a label that is not read as mathematics."""
    short = name if len(name) <= _LONGEST else name[: _LONGEST - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return short.replace("$", r"\$")


def legend(fig: Figure, entries: dict[str, Artist]) -> None:
    """Put labels above the axes, in as few rows as fit."""
    if entries:
        columns = min(len(entries), _ACROSS if max(map(len, entries)) < 20 else _ACROSS - 1)
        fig.legend(entries.values(), entries, loc="outside upper center", ncols=columns)


def say(fig: Figure, message: str) -> Figure:
    """Write a line in place of a plot that has nothing to show."""
    fig.set_size_inches(WIDTH, 1)
    fig.text(0.5, 0.5, message, ha="center", va="center")
    return fig
