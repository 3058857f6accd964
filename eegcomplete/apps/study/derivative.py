"""Write one repaired recording of a BIDS derivative, with its sidecars."""

from __future__ import annotations

import filecmp
import re
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mne
import mne_bids
from mne_bids import BIDSPath

from ...recordings.log import RepairLog
from ...recordings.tables import EMPTY, Row, write_table
from ..drafts import files_beside
from ..formats.header import Header
from ..formats.table import DERIVATIVE
from ..formats.writing import write
from .channel_table import updated_channels
from .electrodes import spatial_files
from .events import LABELS, take_events
from .scaling import units_of
from .sidecars import each_path, source_uri, with_levels, write_json
from .source import Source, bids_path

# What Maxwell filtering and coregistration need beside a MEG recording.
_MEG_FILES = ("*_acq-calibration_meg.*", "*_acq-crosstalk_meg.*", "*_headshape.*", "*_markers.*")
PASSED_THROUGH = "It has no channel of a type that is repaired, and was written as it is."


@dataclass(frozen=True)
class Target:
    """The names of a recording's files in the derivative."""

    name: BIDSPath
    keep_names: bool

    @classmethod
    def of(cls, path: Path, root: Path, out: Path, keep_names: bool) -> Target:
        """Name a recording's repaired form. BIDS asks that a changed file get a new name."""
        name = bids_path(path, root)
        description = name.description if keep_names else f"{name.description or ''}repaired"
        extension = DERIVATIVE[name.datatype].endings[0]
        name.update(root=out, description=description, split=None, extension=extension)
        return cls(name, keep_names)

    def beside(self, ending: str) -> Path:
        """Name a file, such as "log.h5", that goes with the recording."""
        return self.name.directory / f"{self.name.basename.rpartition('_')[0]}_{ending}"

    def data_files(self, folder: Path | None = None) -> list[Path]:
        """Return the file that a reader opens, and a FIF file's later parts."""
        whole = (folder or self.name.directory) / self.name.basename
        parts = self.name.copy().update(split="01").basename.replace("split-01", "split-*")
        return [whole] if whole.exists() else sorted(whole.parent.glob(parts))


def write_recording(
    raw: mne.io.BaseRaw,
    log: RepairLog | None,
    marks_before: mne.Annotations,
    source: Source,
    header: Header,
    target: Target,
    folder: Path,
) -> None:
    """Write the data and its own sidecars into ``folder``, and check what a reader gets back."""
    metadata = source.sidecars.metadata
    events, columns = take_events(raw, source.events, metadata("events"), marks_before)
    channels = updated_channels(source.channels, raw, log, source.datatype)
    path, format, units = folder / target.name.basename, DERIVATIVE[source.datatype], None
    if not format.native:
        units, texts = units_of(raw, header, source)
        for row, text in zip(channels, texts, strict=True):
            row["units"] = text
    for suffix, old, new, described in [
        ("channels", source.channels, channels, metadata("channels")),
        ("events", source.events, events, columns),
    ]:
        if new:
            write_table(folder / target.beside(f"{suffix}.tsv").name, new)
            if described := with_levels(described, old, new):
                write_json(folder / target.beside(f"{suffix}.json").name, described)
    write_json(path.with_suffix(".json"), _metadata(raw, log, source, target))
    absent = write(
        raw,
        path,
        header,
        format=format,
        units=units,
        read_with_sidecars=lambda: _read_with_sidecars(target, path, events),
    )
    if absent:
        message = f"The derivative does not hold {'; '.join(absent)}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)


def _metadata(
    raw: mne.io.BaseRaw, log: RepairLog | None, source: Source, target: Target
) -> dict[str, Any]:
    content = source.sidecars.metadata(source.datatype) | {
        "SamplingFrequency": raw.info["sfreq"],
        "Description": log.methods() if log else PASSED_THROUGH,
        "Sources": [source_uri(source.path.relative_to(source.root).as_posix())],
    }

    def repaired(text: str) -> str:
        if re.match(r"bids:[^:]", text):  # in another data set
            return text
        out, path = target.name.root, source.root / text.removeprefix("bids::")
        name = Target.of(path, source.root, out, target.keep_names).name
        return f"bids::{(name.directory / name.basename).relative_to(out).as_posix()}"

    if (rooms := content.get("AssociatedEmptyRoom", EMPTY)) != EMPTY:
        content["AssociatedEmptyRoom"] = each_path(repaired, rooms)
    return content


def _read_with_sidecars(target: Target, draft: Path, events: list[Row]) -> mne.io.BaseRaw:
    """Return what MNE-BIDS reads of a draft, but for the samples, from a study of links to it."""
    folder = draft.parent
    with TemporaryDirectory(prefix="eegcomplete-") as root:
        name = mne_bids.get_bids_path_from_fname(target.data_files(folder)[0].name, check=False)
        name.update(root=root, datatype=target.name.datatype).mkdir()
        if events:  # other columns hold no mark, and MNE-BIDS fails on one named "description"
            columns = ("onset", "duration", *LABELS)
            rows = ({c: row[c] for c in columns if c in row} for row in events)
            write_table(name.directory / target.beside("events.tsv").name, rows)
        for file in (file for file in files_beside(draft) if not file.stem.endswith("_events")):
            try:
                (name.directory / file.name).symlink_to(file)
            except OSError:  # Windows keeps links from most users
                shutil.copy(file, name.directory)
        with warnings.catch_warnings(action="ignore"):  # of the files that this study lacks
            return mne_bids.read_raw_bids(name, verbose="error")


def write_shared(raw: mne.io.BaseRaw, source: Source, out: Path, scratch: Path) -> list[Path]:
    """Put in place the files that recordings share, each where the source has it; return them."""
    root = source.root
    files = spatial_files(raw, source.sidecars, bids_path(source.path, root))
    copies = _stimuli(source.events, root)
    if source.datatype == "meg":
        copies += [file for pattern in _MEG_FILES for file in source.path.parent.glob(pattern)]
    files |= {file.relative_to(root): file for file in copies}
    draft = scratch / "shared"
    for name, content in files.items():
        if isinstance(content, dict):
            write_json(draft, content)
        elif isinstance(content, list):
            write_table(draft, content)
        elif (out / name).exists() and filecmp.cmp(content, out / name):
            continue
        else:
            shutil.copyfile(content, draft)
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(out / name)
    return [out / name for name in files]


def _stimuli(events: list[Row], root: Path) -> list[Path]:
    """Return the files under ``stimuli`` that events name, without which BIDS refuses them."""
    names = {Path(row["stim_file"]) for row in events if row.get("stim_file", EMPTY) != EMPTY}
    inside = sorted(name for name in names if not name.anchor and ".." not in name.parts)
    return [file for name in inside if (file := root / "stimuli" / name).is_file()]
