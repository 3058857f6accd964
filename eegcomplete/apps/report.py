"""One repair as an HTML page."""

from __future__ import annotations

from pathlib import Path

import mne

from .. import viz
from ..recordings.layout import Layout, Recording
from ..recordings.log import RepairLog

_MOST_FOR_INTERVALS = 2**25  # samples; the log holds a deviation for each repaired one


def affords_intervals(inst: Recording) -> bool:
    """Tell whether a report is worth the uncertainty of each sample, which its traces show."""
    layout = Layout.of(inst)
    return layout.n_channels * layout.n_times <= _MOST_FOR_INTERVALS


def write_report(
    path: Path, before: Recording, after: Recording, log: RepairLog, name: str
) -> None:
    """Write the report of the recording called ``name``."""
    report = mne.Report(title=f"Repair of {name}")
    viz.add_to_report(report, before, after, log)
    report.save(path, open_browser=False)
