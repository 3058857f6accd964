"""Find a study's recordings, and open them without writing into the study."""

from __future__ import annotations

import re
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import mne_bids
from mne_bids import BIDSPath

from ...recordings.wording import listing
from .. import formats
from ..channels import Names
from ..marks import is_bad, row_channels
from ..tables import Row, write_table
from .sidecars import Sidecars

_KINDS = ("eeg", "ieeg")
_EXTENSIONS = (".vhdr", ".edf", ".bdf", ".set", ".EDF", ".BDF", ".mefd", ".nwb", ".fif")
_PREFIXES = {"subject": "sub-", "session": "ses-", "task": "task-"}


def find_recordings(root: Path) -> list[Path]:
    """Return the data file of each EEG and iEEG recording, by folder, with run 2 before run 10."""
    found = [
        path
        for kind in _KINDS
        for folder in ("sub-*", "sub-*/ses-*")
        for path in root.glob(f"{folder}/{kind}/sub-*_{kind}.*")
        if path.suffix in _EXTENSIONS
    ]
    if not found:
        raise FileNotFoundError(
            f"{root} holds no recording such as sub-01/eeg/sub-01_task-rest_eeg.edf. "
            "Name the folder that holds the sub-* folders."
        )
    return sorted(
        found, key=lambda path: (path.parent, re.sub(r"\d+", lambda n: n[0].zfill(9), path.name))
    )


def entity(path: Path, prefix: str) -> str | None:
    """Return the label after a prefix such as "task-" in a file's name."""
    parts = path.name.split("_")
    return next((part.removeprefix(prefix) for part in parts if part.startswith(prefix)), None)


def select(paths: list[Path], **filters: str | int | Iterable[str | int] | None) -> list[Path]:
    """Keep the recordings of some subjects, sessions or tasks: "01", "sub-01" or 1."""
    chosen = paths
    for name, typed in filters.items():
        if typed is None:
            continue
        prefix = _PREFIXES[name]
        present = sorted({label for path in paths if (label := entity(path, prefix))})
        text = " ".join(map(str, [typed] if isinstance(typed, str | int) else typed))
        words = [word.removeprefix(prefix) for word in re.findall(r"[^\s,;/]+", text)]
        wanted = {_label(word, present, name) for word in words}
        chosen = [path for path in chosen if entity(path, prefix) in wanted]
    if not chosen:
        raise ValueError("No recording has that subject, session and task together.")
    return chosen


def _label(word: str, present: Sequence[str], name: str) -> str:
    alike = [p for p in present if p.casefold().lstrip("0") == word.casefold().lstrip("0")]
    if word not in present and len(alike) != 1:
        raise ValueError(f"The study has no {name} {word!r}. It has: {listing(present) or 'none'}.")
    return word if word in present else alike[0]


def bids_path(path: Path, root: Path) -> BIDSPath:
    """Describe a data file of the study at ``root``."""
    described = mne_bids.get_bids_path_from_fname(path.name, check=False)
    described.update(root=root, datatype=path.parent.name)
    if described.directory / described.basename != path:
        raise ValueError(
            f"By its name, {path} should be {described.directory / described.basename}."
        )
    return described


def data_files(path: Path) -> list[Path]:
    """Return a recording's own file, and those that go with it, such as .eeg and .vmrk."""
    return sorted(file for file in path.parent.glob(f"{path.stem}.*") if file.suffix != ".json")


@contextmanager
def opened(path: Path, root: Path) -> Iterator[tuple[mne.io.BaseRaw, Sidecars]]:
    """Yield a recording with its channel types, bad channels, events and positions."""
    source = bids_path(path, root)
    stored = formats.read(path)
    if not isinstance(stored, mne.io.BaseRaw):
        raise ValueError(f"{path} holds epochs. Repair it with `eegcomplete repair`.")
    sidecars = Sidecars.read(source, stored.info)
    files = {*data_files(path), *map(Path, stored.filenames)}
    with staged(source, files, sidecars) as raw:
        yield raw, sidecars


@contextmanager
def staged(name: BIDSPath, files: Iterable[Path], sidecars: Sidecars) -> Iterator[mne.io.BaseRaw]:
    """Yield what MNE-BIDS reads from a temporary study of one recording.

    It takes tables as they come, so that a quoted "bad" is good, and it leaves lock files where it
    reads. Here it sees checked tables, and links to the data.
    """
    with TemporaryDirectory(prefix="eegcomplete-") as root:
        stage = name.copy().update(root=root).mkdir()
        for file in {file.name: file for file in files}.values():
            try:
                (stage.directory / file.name).symlink_to(file)
            except OSError:  # Windows keeps links from most users
                shutil.copy(file, stage.directory)
        sidecars.write(stage, stage.directory)
        write_table(Path(root, "participants.tsv"), [{"participant_id": f"sub-{name.subject}"}])
        with warnings.catch_warnings(record=True) as heard:
            warnings.filterwarnings("ignore", "Did not find any (events|electrodes|coordsystem)")
            # MNE-BIDS writes positions for EOG channels, and MNE declines them on reading.
            warnings.filterwarnings(
                "ignore", r"Not setting positions? of \d+ (eog|ecg|emg|/)+ chan"
            )
            raw = mne_bids.read_raw_bids(stage)
        for warning in heard:
            message = str(warning.message).replace(root, str(name.root))
            warnings.warn(message, warning.category, stacklevel=2)
        _name_channels(raw)
        yield raw


def _name_channels(raw: mne.io.BaseRaw) -> None:
    """Limit bad marks to the channels in the "channel" column, which MNE-BIDS only passes on."""
    marks, names = raw.annotations, Names(raw.ch_names)
    for index, extras in enumerate(marks.extras):
        if is_bad(marks.description[index]) and "channel" in extras:
            row = Row(channel=str(extras["channel"]))
            row.place = f"events.tsv, {marks.description[index]} at {marks.onset[index]:g} s"
            marks.ch_names[index] = tuple(row_channels(row, names))
