"""Channel names and montages as people type them, and the channels to repair by default."""

from __future__ import annotations

import re
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np

from ..recordings.channels import picked
from ..recordings.layout import Recording
from ..recordings.tables import EMPTY, read_table
from ..recordings.wording import listing
from .labels import SEPARATORS, plain, sites

_LONGEST_NAME = 6  # in words
_HEAD_RADIUS = 0.095  # metres, as in MNE
_COLUMNS = {  # other names for the columns of a table of positions
    **dict.fromkeys(("label", "labels", "site", "electrode", "channel", "ch_name", "ch"), "name"),
    **{f"{x}_{u}": x for x in "xyz" for u in ("m", "cm", "mm", "(m)", "(cm)", "(mm)")},
}


class Names:
    """A recording's channel names, found however they are spelled."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)
        self._by_label: dict[str, list[str]] = {}
        for name in names:
            self._by_label.setdefault(plain(name), []).append(name)
        whole = set(self._by_label)
        for name, site in sites(names).items():
            if site not in whole:
                self._by_label.setdefault(site, []).append(name)

    def one(self, text: str) -> str:
        """Return the channel that ``text`` names."""
        if text in self._names:
            return text
        found = self._by_label.get(plain(text), [])
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"{text!r} could be any of {found}. Type the name exactly.")
        close = [self._by_label[key][0] for key in get_close_matches(plain(text), self._by_label)]
        hint = f"Did you mean {' or '.join(close)}?" if close else f"It has {listing(self._names)}."
        raise ValueError(f"The recording has no channel {text!r}. {hint}")

    def several(self, texts: Iterable[str]) -> list[str]:
        """Return the channels of a list such as ``["fz,", "Cz", "EEG 001; EEG 002"]``."""
        texts = list(texts)
        if set(texts) <= set(self._names):
            return list(dict.fromkeys(texts))
        words = [word for word in SEPARATORS.split(" ".join(texts)) if plain(word)]
        found = []
        while words:
            # Names may hold spaces, so take the most words that make one.
            sizes = range(min(len(words), _LONGEST_NAME), 0, -1)
            size = next((n for n in sizes if " ".join(words[:n]) in self), 0)
            size = size or len([*takewhile(lambda word: word not in self, words)])
            found.append(self.one(" ".join(words[:size])))
            del words[:size]
        return list(dict.fromkeys(found))

    def __contains__(self, text: str) -> bool:
        return plain(text) in self._by_label


def read_montage(text: str) -> mne.channels.DigMontage:
    """Return the montage in a file, or MNE's montage with a name like "10-20" or "BioSemi 64"."""
    path = Path(text).expanduser()
    if path.is_file():
        is_table = path.suffix.lower() in (".csv", ".tsv", ".txt")
        return _read_positions(path) if is_table else _read_digitised(path)

    def key(name: str) -> str:
        # MNE 1.13 renamed standard_* to colin27_*; 10-10 is a part of 10-05.
        name = re.sub(r"[\W_]|standard|colin27", "", name.casefold())
        return {"1010": "1005", "105": "1005"}.get(name, name)

    builtin = {key(name): name for name in mne.channels.get_builtin_montages()}
    if key(text) not in builtin:
        raise ValueError(
            f"The montage {text!r} is neither a file nor one of {', '.join(builtin.values())}."
        )
    return mne.channels.make_standard_montage(builtin[key(text)])


def _read_digitised(path: Path) -> mne.channels.DigMontage:
    readers = {".fif": mne.channels.read_dig_fif, ".bvct": mne.channels.read_dig_captrak}
    suffix = path.suffix.lower()
    try:
        montage = readers.get(suffix, _read_text)(path)
    except Exception as error:
        raise ValueError(f"MNE cannot read {path} as a montage: {error}") from error
    points = montage.get_positions()["ch_pos"]
    # In a text file, MNE takes what is no number for NaN.
    unread = [name for name, point in points.items() if not np.isfinite(point).all()]
    if not points or (unread and suffix not in readers):
        raise ValueError(
            f"MNE finds no position in {path} for {listing(unread) or 'any electrode'}. "
            "Write each number like -12.5, and no header."
        )
    return montage


def _read_text(path: Path) -> mne.channels.DigMontage:
    """Read one of MNE's text formats, whose readers take no blank line or byte-order mark."""
    suffix, content = path.suffix.lower(), path.read_bytes().removeprefix(BOM_UTF8)
    lines = [line.strip() for line in content.splitlines() if line.strip()]
    if suffix == ".xyz":  # number, x, y, z and name, between which MNE takes only single tabs
        lines = [b"\t".join(line.split(maxsplit=4)) for line in lines]
    with TemporaryDirectory() as folder:
        tidy = Path(folder, path.stem + suffix)
        tidy.write_bytes(b"\n".join([*lines, b""]))
        return mne.channels.read_custom_montage(tidy)


def _read_positions(path: Path) -> mne.channels.DigMontage:
    """Read a table by its header: x, y and z, or in a .txt file theta and phi in degrees."""
    axes = ("theta", "phi") if path.suffix.lower() == ".txt" else ("x", "y", "z")
    points: dict[str, np.ndarray] = {}
    for row in read_table(path, ("name", *axes), aliases=_COLUMNS):
        if all(row[axis].casefold() in (EMPTY, "nan") for axis in axes):
            continue
        point = np.array([row.number(axis) for axis in axes])
        if row["name"] == EMPTY:
            raise row.error("the name is empty. Name the electrode, or remove the row.")
        if not np.array_equal(points.setdefault(row["name"], point), point):
            raise row.error(f"{row['name']} is listed twice. Keep one position for each electrode.")
    if len(axes) == 3:
        return mne.channels.make_dig_montage(points)
    for name, angles in points.items():
        sin, cos = np.sin(np.deg2rad(angles)), np.cos(np.deg2rad(angles))
        points[name] = _HEAD_RADIUS * np.array([sin[0] * cos[1], sin[0] * sin[1], cos[0]])
    nasion, lpa, rpa = (points.pop(name, None) for name in ("Nz", "LPA", "RPA"))
    return mne.channels.make_dig_montage(points, nasion, lpa, rpa)


def set_montage(inst: Recording, text: str) -> None:
    """Give the electrodes their positions, and leave their names as they are."""
    montage = read_montage(text)
    names = [inst.ch_names[row] for row in picked(inst.info, None)]
    known = {plain(name): name for name in montage.ch_names}
    keys = {name: plain(name) if plain(name) in known else at for name, at in sites(names).items()}
    spelling = {known[key]: name for name, key in keys.items() if key in known}
    unplaced = [name for name in names if name not in spelling.values()]
    # Numbered names match another cap by chance, as BioSemi's A1 and C3 do the 10-20 system.
    numbered = [name for name in unplaced if re.fullmatch(r"[a-z]?\d+", plain(name))]
    if not spelling and all("-" in name for name in names):
        raise ValueError(
            f"Bipolar channels such as {names[0]} lie at no one electrode, so the montage "
            f"{text!r} places none. Leave it out: partial losses are repaired without positions."
        )
    if not spelling or len(numbered) > max(4, len(spelling) / 4):
        raise ValueError(
            f"The montage {text!r} places only {len(spelling)} of {len(names)} electrodes, and "
            f"not {listing(unplaced)}. Name the montage of this cap, or a file of positions."
        )
    if unplaced:
        message = f"The montage {text!r} has no position for {listing(unplaced)}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    montage.rename_channels(spelling)
    inst.set_montage(montage, on_missing="ignore")
