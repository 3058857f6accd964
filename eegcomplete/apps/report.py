"""One repair as an HTML page."""

from __future__ import annotations

from pathlib import Path

import mne

from .. import viz
from ..recordings.layout import Recording
from ..recordings.log import RepairLog


def write_report(
    path: Path, before: Recording, after: Recording, log: RepairLog, name: str
) -> None:
    """Write the report of the recording called ``name``."""
    report = mne.Report(title=f"Repair of {name}")
    viz.add_to_report(report, before, after, log)
    report.save(path, open_browser=False)
