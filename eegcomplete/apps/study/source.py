"""Find a study's recordings, and open them without writing into the study."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mne
import mne_bids
from mne_bids import BIDSPath

from ...recordings.layout import Recording
from ...recordings.tables import Row
from ...recordings.wording import listing
from ..formats.header import Header
from ..formats.reading import loaded, read, reread
from ..formats.table import DERIVATIVE, bids_endings
from .channel_table import apply_channels, read_channels
from .electrodes import apply_positions
from .events import apply_events, read_events
from .sidecars import Sidecars, entity

_PREFIXES = {"subject": "sub-", "session": "ses-", "task": "task-"}


def find_recordings(root: Path) -> list[Path]:
    """Return the (first) data file of each recording, by folder, with run 2 before run 10."""
    found = [
        path
        for kind in DERIVATIVE
        for folder in ("sub-*", "sub-*/ses-*")
        for path in root.glob(f"{folder}/{kind}/sub-*_{kind}*")
        if path.name.rpartition("_")[2].removeprefix(kind).lower() in bids_endings(kind)
        and entity(path, "acq-") != "crosstalk"
        and (entity(path, "split-") or "1").lstrip("0") == "1"
    ]
    if not found:
        raise FileNotFoundError(
            f"{root} holds no recording such as sub-01/eeg/sub-01_task-rest_eeg.edf. "
            "Name the folder that holds the sub-* folders."
        )
    return sorted(
        found, key=lambda path: (path.parent, re.sub(r"\d+", lambda n: n[0].zfill(9), path.name))
    )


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
    """Describe a data file of the study at ``root``, unless BIDS cannot name it."""
    described = mne_bids.get_bids_path_from_fname(path.name, check=False)
    described.update(root=root, datatype=path.parent.name)
    if described.directory / described.basename != path:
        raise ValueError(
            f"By its name, {path} should be {described.directory / described.basename}."
        )
    for ending in bids_endings(path.parent.name) - {path.suffix.lower()}:
        if (twin := path.with_suffix(ending)).exists():
            raise ValueError(
                f"{path} and {twin.name} would get the same name in the derivative. BIDS allows "
                "one data file for a recording: move the other out of the study."
            )
    return described


def data_files(path: Path) -> list[Path]:
    """Return a recording's own file, and those that go with it: .eeg and .vmrk, or later parts."""
    files = path.parent.glob(re.sub(r"split-\d+", "split-*", path.stem) + ".*")
    return sorted(file for file in files if file.suffix != ".json")


def inputs(path: Path, root: Path) -> list[Path]:
    """Return every file that a recording is read from."""
    parts = sorted(path.rglob("*")) if path.is_dir() else data_files(path)
    return [*parts, *Sidecars.of(path, root).files]


@dataclass(frozen=True)
class Reading:
    """How a study's recordings are opened.

    ``options`` go to MNE's reader, and ``repaired`` names the events that are to be repaired.
    """

    root: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    repaired: Collection[str] = ()


@dataclass(frozen=True)
class Source:
    """A recording of the study, with its checked tables."""

    path: Path
    reading: Reading
    sidecars: Sidecars
    channels: list[Row]
    events: list[Row]

    @classmethod
    def open(cls, path: Path, reading: Reading) -> tuple[Source, mne.io.BaseRaw]:
        """Read the tables, and return the described recording too, its samples still on disk."""
        bids_path(path, reading.root)
        raw, sidecars = read(path, False, reading.options).inst, Sidecars.of(path, reading.root)
        flagged = sidecars.metadata(path.parent.name).get("RecordingType") == "epoched"
        if flagged or not isinstance(raw, mne.io.BaseRaw):
            raise ValueError(
                f"{path} holds epochs. Read them with mne_bids.read_epochs_bids, and pass them to "
                "eegcomplete.repair."
            )
        channels = read_channels(sidecars.table("channels"), raw.info)
        source = cls(path, reading, sidecars, channels, read_events(sidecars.table("events")))
        return source, source._describe(raw)

    @property
    def root(self) -> Path:
        """The study's folder."""
        return self.reading.root

    @property
    def datatype(self) -> str:
        """One of "eeg", "ieeg" and "meg"."""
        return self.path.parent.name

    @contextmanager
    def loaded(self, beside: Path) -> Iterator[tuple[mne.io.BaseRaw, Header]]:
        """Yield the described recording, loaded, and its header. See `reading.loaded`."""
        with loaded(self.path, beside, self.reading.options) as (raw, header):
            yield self._describe(raw), header

    def beginning(self, seconds: float) -> mne.io.BaseRaw:
        """Load the described recording up to some time."""
        raw = reread(self.path, False, self.reading.options).inst
        if raw.times[-1] > seconds:
            return self._describe(raw).crop(tmax=seconds).load_data()
        # Loaded by the reader, an EDF file of several rates shows its flat stretches and rails.
        return self._describe(reread(self.path, True, self.reading.options).inst)

    def _describe(self, raw: Recording) -> mne.io.BaseRaw:
        """Give the data file's recording its types, bad channels, events and positions.

        MNE-BIDS is not used for this: it takes tables as they come, drops the data file's joins
        and bad marks, and leaves lock files where it reads.
        """
        apply_channels(raw, self.channels)
        apply_events(raw, self.events, self.sidecars.metadata("events"), self.reading.repaired)
        apply_positions(raw, self.sidecars, self.datatype)
        mains = self.sidecars.metadata(self.datatype).get("PowerLineFrequency")
        if isinstance(mains, int | float):
            raw.info["line_freq"] = mains
        return raw
