"""``channels.tsv``: the types and bad channels that it declares, and its form after a repair."""

from __future__ import annotations

import re
import warnings
from pathlib import Path

import mne
import numpy as np

from ...recordings.log import RepairLog
from ...recordings.tables import EMPTY, Row, read_table
from ...recordings.wording import listing
from ..channels import Names
from .sidecars import spell_numbers, starting_with

# MNE's types are those that MNE-BIDS gives, so that the repair sees what its users will.
_TO_MNE = {"TRIG": "stim", "TEMP": "temperature", "HEOG": "eog", "VEOG": "eog"} | {
    kind.upper(): kind
    for kind in ("eeg", "ecog", "seeg", "dbs", "eog", "ecg", "emg", "resp", "gsr", "misc")
}
_TO_BIDS = {kind: name for name, kind in _TO_MNE.items()} | {
    "eog": "EOG",
    "mag": "MEGMAG",
    "grad": "MEGGRADPLANAR",
    "ref_meg": "MEGREFMAG",
    "chpi": "HLU",
}
_MISCELLANEOUS = """
    ACCEL ADC ANGACCEL AUDIO BIO DAC EYEGAZE GYRO JNTANG LATENCY MAGN ORNT OTHER PD POS PPG PUPIL
    REF SYSCLOCK VEL N/A
"""
_AS_STORED = ("MEG", "NIRS", "HLU", "FITERR")  # prefixes of types that the data file knows better
_NUMBERS = ("sampling_frequency", "low_cutoff", "high_cutoff")
_NO_CHANNELS = ("edf annotations", "bdf annotations")  # signals that hold an EDF+ file's text
# What a status_description says if a person has looked at the channel, and what takes that back.
_INSPECTED = re.compile(
    r"\b(inspected|checked|reviewed|verified|confirmed|manual|visual|by hand|by eye)", re.I
)
_NOT_INSPECTED = re.compile(
    r"\b(not|\w+n['\u2019]t|never|to be|needs?|auto\w*|eegcomplete)\b", re.I
)


def read_channels(path: Path | None, info: mne.Info) -> list[Row]:
    """Return a row for each channel, in the order of the data; without a table, from ``info``."""
    stored = [
        Row(name=name, type=_TO_BIDS.get(kind, "MISC"), units=EMPTY, status=EMPTY)
        for name, kind in zip(info.ch_names, info.get_channel_types(), strict=True)
    ]
    if path is None:
        return stored
    table = read_table(path, ("name", "type"), ("units", "status", "status_description", *_NUMBERS))
    spell_numbers(table, (), _NUMBERS)
    names, rows, unknown = Names(info.ch_names), {}, {}
    for row in table:
        try:
            name = names.one(row["name"])
        except ValueError as error:
            if row["name"].casefold() not in _NO_CHANNELS:
                unknown[row["name"]] = row.error(str(error))
            continue
        if name in rows:
            raise row.error(f"{name} is listed twice. Keep one row for each channel.")
        row.update(name=name, type=_type(row), status=_status(row))
        rows[name] = row
    if absent := [r["name"] for r in stored if r["name"] not in rows and r["type"] != "TRIG"]:
        unlisted = ValueError(f"{path} has no row for {listing(absent)}. List every channel.")
        raise next(iter(unknown.values()), unlisted)
    if unknown:
        message = f"{path.name} lists channels that the data file lacks: {listing(unknown)}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return [rows.get(row["name"], row) for row in stored]


def _type(row: Row) -> str:
    kind = row["type"].upper()
    if kind not in (*_TO_MNE, *_MISCELLANEOUS.split()) and not kind.startswith(_AS_STORED):
        raise row.error(f"{row['type']!r} is no channel type. Use one such as EEG or MISC.")
    return {"N/A": EMPTY, "BIO": "MISC"}.get(kind, kind)


def _status(row: Row) -> str:
    status = row.get("status", EMPTY).casefold()
    if status not in ("good", "bad", EMPTY):
        raise row.error(f"the status {row['status']!r} must be good, bad or n/a.")
    for column, cell in row.items():
        if status == EMPTY and cell.casefold() == "bad":
            raise row.error(f"'bad' stands under {column!r}. Put it in a column named status.")
    return status


def inspected_channels(rows: list[Row]) -> list[str]:
    """Name the channels that a person found good. Converters call every unmarked one "good"."""
    return [
        row["name"]
        for row in rows
        if row["status"] == "good"
        and any(
            _INSPECTED.search(clause) and not _NOT_INSPECTED.search(clause)
            for clause in re.split("[,;.]", row.get("status_description", EMPTY))
        )
    ]


def apply_channels(raw: mne.io.BaseRaw, rows: list[Row]) -> None:
    """Set the types and bad channels. Where the table gives no status, the data file's counts."""
    types = {
        row["name"]: _TO_MNE.get(row["type"], "misc")
        for row, kind in zip(rows, raw.get_channel_types(), strict=True)
        if not row["type"].startswith(_AS_STORED)
        and _TO_MNE.get(row["type"], "misc") != _TO_MNE.get(_TO_BIDS.get(kind, ""), "misc")
    }
    raw.set_channel_types(types, on_unit_change="ignore")
    raw.info["bads"] = [
        row["name"]
        for row in rows
        if row["status"] == "bad" or (row["status"] == EMPTY and row["name"] in raw.info["bads"])
    ]


def updated_channels(
    rows: list[Row], raw: mne.io.BaseRaw, log: RepairLog | None, datatype: str
) -> list[Row]:
    """BIDS has no status for a repaired channel: it is good, and its description says why."""
    first = ["name", "type", "units"]
    if datatype == "ieeg":
        first += ["low_cutoff", "high_cutoff"]
    outcomes, updated = _outcomes(log) if log else {}, []
    for row in rows:
        name, new = row["name"], starting_with(first, row)
        before = row.get("status_description", EMPTY)
        if name in outcomes:
            new["status"] = "good"
            before = outcomes[name] + (f"; source: {before}" if before != EMPTY else "")
        if name in raw.info["bads"]:
            new["status"] = "bad"
        if row.get("sampling_frequency", EMPTY) != EMPTY:  # a slow channel was upsampled
            new["sampling_frequency"] = np.format_float_positional(raw.info["sfreq"], trim="-")
        updated.append(Row(new, status_description=before))
    return updated


def _outcomes(log: RepairLog) -> dict[str, str]:
    shares, words = log.share_by_channel(), dict[str, list[str]]()
    for name, error in log.expected_error.items():
        amount = "rebuilt" if name in log.rebuilt else f"{100 * shares[name]:.3g}% repaired"
        words[name] = [f"{amount} by eegcomplete, expected error {error:.2f}"]
    for name in log.bads:
        words.setdefault(name, []).append("eegcomplete could not repair it")
    return {name: "; ".join(parts) for name, parts in words.items()}
