"""Channel names and montages as people type them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path

import mne

from ..recordings.channels import picked
from ..recordings.layout import Recording
from ..recordings.wording import listing

_SEPARATORS = re.compile(r"[\s,;|]+")
_LONGEST_NAME = 6  # in words


def _label(name: str) -> str:
    """Drop the case, quotes and padding of a name, and the affixes that EDF files add."""
    name = " ".join(_SEPARATORS.split(name.casefold())).strip(" .'\"\u2018\u2019“”[](){}")
    name = re.sub(r"^eeg |-(ref|le|avg)$", "", name)
    return str(int(name)) if name.isdecimal() else name  # a spreadsheet turns 03 into 3


class Names:
    """A recording's channel names, found however they are spelled."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = list(names)
        self._by_label: dict[str, list[str]] = {}
        for name in names:
            self._by_label.setdefault(_label(name), []).append(name)

    def one(self, text: str) -> str:
        """Return the channel that ``text`` names."""
        if text in self._names:
            return text
        found = self._by_label.get(_label(text), [])
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"{text!r} could be any of {found}. Type the name exactly.")
        close = [self._by_label[key][0] for key in get_close_matches(_label(text), self._by_label)]
        hint = f"Did you mean {' or '.join(close)}?" if close else f"It has {listing(self._names)}."
        raise ValueError(f"The recording has no channel {text!r}. {hint}")

    def several(self, texts: Iterable[str]) -> list[str]:
        """Return the channels of a list such as ``["fz,", "Cz", "EEG 001; EEG 002"]``."""
        texts = list(texts)
        if set(texts) <= set(self._names):
            return list(dict.fromkeys(texts))
        words = [word for word in _SEPARATORS.split(" ".join(texts)) if _label(word)]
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
        return _label(text) in self._by_label


def read_montage(text: str) -> mne.channels.DigMontage:
    """Return the montage in a file, or MNE's montage with a name like "10-20" or "BioSemi 64"."""
    path = Path(text).expanduser()
    if path.is_file():
        readers = {".fif": mne.channels.read_dig_fif, ".bvct": mne.channels.read_dig_captrak}
        try:
            return readers.get(path.suffix, mne.channels.read_custom_montage)(path)
        except Exception as error:
            raise ValueError(f"MNE cannot read {path} as a montage: {error}") from error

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


def set_montage(inst: Recording, text: str) -> None:
    """Give the electrodes their positions, and leave their names as they are."""
    montage = read_montage(text)
    names = [inst.ch_names[row] for row in picked(inst.info, None)]
    known = {_label(name): name for name in montage.ch_names}
    spelling = {known[_label(name)]: name for name in names if _label(name) in known}
    unplaced = [name for name in names if name not in spelling.values()]
    # Numbered names match another cap by chance, as BioSemi's A1 and C3 do the 10-20 system.
    numbered = [name for name in unplaced if re.fullmatch(r"[a-z]?\d+", _label(name))]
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
