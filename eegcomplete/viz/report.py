"""All figures of a repair in an ``mne.Report``."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator
from html import escape
from io import BytesIO

import mne
from matplotlib.figure import Figure

from ..recordings import wording
from ..recordings.layout import Recording
from ..recordings.log import RepairLog
from ..recordings.outcomes import Outcomes
from ..recordings.validation.result import Validation
from .damage import plot_damage
from .errors import plot_error
from .fills import rebuilt_figures, worst_fills
from .fit import plot_fit
from .pages.templates import outcome_table
from .quality import Quality
from .scores import plot_validation
from .spectra import plot_spectra

_TAGS = ("eegcomplete",)
_FIT = "Rank and convergence"
_NO_MAINS = " Drawn without mains."
_CAPTIONS = {
    "Channel sizes and spectra": "From up to 120 seconds, spread evenly over the recording. A dot "
    "is a channel's median second, and its line reaches the largest.",
    "Suspects": "Up to six channels that look faulty where nothing was repaired, each where it "
    "stands out most among those seconds." + _NO_MAINS,
    "Damage": "What was repaired, by cause, and what stays bad. A paler shade is an interval that "
    "was lost in part.",
    "Worst fills": "The spans with the largest expected error, one for each channel. A large fault "
    "runs off the scale." + _NO_MAINS,
    "Rebuilt channels": "These were computed from the other channels throughout." + _NO_MAINS,
    "Expected error": "0 is exact, and 1 is no better than a flat line.",
    "Spectra of the fills": "The channels with the most repairs. A fill lacks the power that "
    'could not be predicted, unless it was made with fill="draw".',
    "Validation by channel": "Good samples were hidden, repaired, and compared with the truth.",
}


def add_to_report(
    report: mne.Report,
    before: Recording,
    after: Recording,
    log: RepairLog,
    *,
    validation: Validation | None = None,
    section: str = "Repair",
) -> None:
    """Add a repair's summary, figures and methods paragraph to a report.

    The channels' sizes and spectra, and the traces of suspects, are shown even if nothing was
    repaired. Where there are events, a table gives the trials that are kept, their measurement
    error and their reliability, before and after. Of a Raw that is not loaded, only the trials
    and a bounded number of short windows are read.

    Parameters
    ----------
    report : mne.Report
        The report. It is changed, and not saved.
    before, after : Raw, Epochs or Evoked
        The input and the result of :func:`~eegcomplete.repair`.
    log : RepairLog
        Its log.
    validation : Validation, optional
        What :func:`~eegcomplete.validate` returned, to be shown too.
    section : str
        The heading. Give each recording of a report its own.
    """
    figures = list(_figures(Quality(before, after, log), before, after))
    texts = {"Methods": f"<p>{escape(log.methods())}</p>"}
    if validation is not None:
        figures.append(("Validation by channel", plot_validation(validation, fig=Figure())))
        texts = {"Validation": validation.to_html(), **texts}
    if log._filled:
        texts["Model"] = _folded(_FIT, plot_fit(log, fig=Figure()))
    report.add_html(wording.html(log), "Summary", tags=_TAGS, section=section)
    if trials := outcome_table(Outcomes.of(before, after, log), log):
        report.add_html(trials, "Trials", tags=_TAGS, section=section)
    for title, fig in figures:
        report.add_figure(
            fig, title, caption=_CAPTIONS[title], image_format="png", tags=_TAGS, section=section
        )
    for title, text in texts.items():
        report.add_html(text, title, tags=_TAGS, section=section)


def pictures(quality: Quality, before: Recording, after: Recording) -> list[tuple[str, str, str]]:
    """Return the title, caption and data address of each figure, for a page of our own."""
    figures = _figures(quality, before, after)
    found = [(title, _CAPTIONS[title], _address(fig)) for title, fig in figures]
    if quality.log._filled:
        found.append((_FIT, "", _address(plot_fit(quality.log, fig=Figure()))))
    return found


def _figures(quality: Quality, before: Recording, after: Recording) -> Iterator[tuple[str, Figure]]:
    """Yield the figures that have something to show, with their titles."""
    # Figures outside pyplot open no window, and need no closing.
    log = quality.log
    yield "Channel sizes and spectra", quality.plot(Figure())
    for fig in quality.suspect_figures():
        yield "Suspects", fig
    if log.causes:
        yield "Damage", plot_damage(log, fig=Figure())
    for fig in worst_fills(before, after, log):
        yield "Worst fills", fig
    for fig in rebuilt_figures(before, after, log):
        yield "Rebuilt channels", fig
    if log._filled:
        yield "Expected error", plot_error(log, after.info, fig=Figure())
        yield "Spectra of the fills", plot_spectra(after, log, fig=Figure())


def _folded(title: str, fig: Figure) -> str:
    """Return a figure as HTML that shows only its title until it is clicked."""
    image = f'<img class="img-fluid mx-auto d-block" alt="{title}" src="{_address(fig)}">'
    return f"<details><summary>{title}</summary>{image}</details>"


def _address(fig: Figure) -> str:
    png = BytesIO()
    fig.savefig(png, format="png", dpi=100)
    return f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
