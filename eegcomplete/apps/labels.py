"""What a channel's label says: its plain name, its type, and the site of its electrode."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

SEPARATORS = re.compile(r"[\s,;|]+")
# A word of the label gives the type. ACC1, DC1, HR1, LOC1 and TEMP1 are left out on purpose:
# depth electrodes have such names.
_TYPES = {
    "eog": r"[hvlr]?eog[a-z]?\d*|loc|roc",
    "ecg": r"e[ck]g[a-z]{0,3}\d*",
    "emg": r"emg[a-z]?\d*|chin[a-z]?\d*",
    "resp": r"resp(iration)?\d*|(air)?flow|thor(ax)?|chest|abd(o|omen)?",
    "bio": r"bio|s[ap]o2|pleth|ppg|pulse|snore|gsr|eda",
    "stim": r"sti|stim|status|trig(ger)?\d*",
    "misc": r"misc\d*|events?|marker|photic|temperature",
}
# EDF+ puts the type first, as in "EEG Fp1".
_PREFIXES = {"seeg": "seeg", "ecog": "ecog", "dbs": "dbs", "temp": "temperature"}
_EARS = ("a1", "a2", "m1", "m2")


def plain(label: str) -> str:
    """Drop the case, quotes and padding of a label, and the affixes that EDF files add."""
    name = " ".join(SEPARATORS.split(label.casefold())).strip(" .'\"\u2018\u2019“”[](){}")
    name = re.sub(r"^eeg |-(ref|le|avg)$", "", name)
    return str(int(name)) if name.isdecimal() else name  # a spreadsheet turns 03 into 3


def type_of(label: str) -> str:
    """Return MNE's channel type for a label in a format that stores no types."""
    first, space, _ = label.casefold().partition(" ")
    if space and first in _PREFIXES:
        return _PREFIXES[first]
    for word in re.findall(r"[a-z\d]+", label.casefold()):
        for kind, pattern in _TYPES.items():
            if re.fullmatch(pattern, word):
                return kind
    return "eeg"


def sites(labels: Iterable[str]) -> dict[str, str]:
    """Return the plain name of each label's electrode, without a reference that it names.

    "Fp1-CPz" lies at Fp1 if most such labels end in CPz, and so does "Fp1-A2". A link of a bipolar
    chain, such as "Fp1-F7", keeps its whole name: it lies at neither electrode.
    """
    names = {label: plain(label) for label in labels}
    pairs = {name: re.fullmatch(r"(.+?) ?[-:] ?([a-z]\w*)", name) for name in names.values()}
    ends = Counter(pair[2] for pair in pairs.values() if pair)
    references = {end for end, count in ends.items() if count > max(1, ends.total() / 2)}
    if not any(pair and re.fullmatch(r"[am]([3-9]|\d\d)", pair[1]) for pair in pairs.values()):
        references.update(_EARS)  # beside an A3, A2 is one of a numbered row
    return {
        label: pair[1] if (pair := pairs[name]) and pair[2] in references else name
        for label, name in names.items()
    }
