"""All figures of a repair in an ``mne.Report``."""

from __future__ import annotations

from html import escape

import mne
from matplotlib.figure import Figure

from ..recordings import wording
from ..recordings.layout import Recording
from ..recordings.log import RepairLog
from ..recordings.validation.result import Validation
from .damage import plot_damage
from .errors import plot_error
from .fit import plot_fit
from .scores import plot_validation
from .spectra import plot_spectra
from .traces import plot_traces

_TAGS = ("eegcomplete",)
_CAPTIONS = {
    "Damage": "Lost samples. A paler shade is an interval that was lost in part.",
    "Traces": "A stretch with many repairs.",
    "Expected error": "0 is exact, and 1 is no better than a flat line.",
    "Spectra": "The channels with the most repairs. An expected value has less power than the "
    "signal; a draw has about the same.",
    "Rank and convergence": "The model that filled the samples.",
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
    # Figures outside pyplot open no window, and need no closing.
    figures = {"Damage": plot_damage(log, fig=Figure())}
    if log.filled:
        figures |= {
            "Traces": plot_traces(before, after, log, fig=Figure()),
            "Expected error": plot_error(log, after.info, fig=Figure()),
            "Spectra": plot_spectra(after, log, fig=Figure()),
            "Rank and convergence": plot_fit(log, fig=Figure()),
        }
    texts = {"Methods": f"<p>{escape(log.methods())}</p>"}
    if validation is not None:
        figures["Validation by channel"] = plot_validation(validation, fig=Figure())
        texts = {"Validation": validation.to_html(), **texts}
    report.add_html(wording.html(log), "Summary", tags=_TAGS, section=section)
    for title, fig in figures.items():
        report.add_figure(
            fig, title, caption=_CAPTIONS[title], image_format="png", tags=_TAGS, section=section
        )
    for title, text in texts.items():
        report.add_html(text, title, tags=_TAGS, section=section)
