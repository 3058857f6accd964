"""Write a BIDS derivative: its description, and each repaired recording with its sidecars."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import mne
from mne.io.constants import FIFF
from mne_bids import BIDSPath

from ... import __version__
from ...recordings.files import atomic
from ...recordings.log import RepairLog
from .. import formats
from ..marks import is_bad, lost_marks
from ..tables import EMPTY, Row
from .sidecars import LABEL_COLUMNS, Sidecars, read_json, write_json
from .source import data_files, staged

SUMMARY = "summary.tsv"
_DESCRIPTION = "dataset_description.json"
_IGNORED = f"{SUMMARY}\n*_log.h5\n*_report.html\n*_repair.json\n"
_README = f"""\
EEG in which eegcomplete repaired bad channels and dropouts by tensor completion.

{SUMMARY} has a row for each recording. Beside each recording, *_log.h5 says which samples are
estimates (open it with eegcomplete.read_log), and *_channels.tsv gives each channel's share.
What could not be repaired has the status "bad", or a BAD_ event in *_events.tsv.
"""


def prepare(root: Path, out: Path) -> None:
    """Start a derivative of ``root`` at ``out``, unless that would touch anybody's data."""
    inside = out.is_relative_to(root) and root / "derivatives" not in out.parents
    if inside or root.is_relative_to(out):
        raise ValueError(
            f"{out} would mix results with the source data. Write to a folder outside {root}, "
            f"or to {root / 'derivatives' / 'eegcomplete'}."
        )
    if any(out.glob("[!.]*")) and not _is_ours(out):
        raise FileExistsError(f"{out} holds other files. Name a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    if not _is_ours(out):
        with atomic(out / _DESCRIPTION, overwrite=True) as draft:
            write_json(draft, _description(root))
    texts = {"README": _README.encode(), ".bidsignore": _IGNORED.encode()}
    texts |= {path.name: path.read_bytes() for path in root.glob("participants.*")}
    for name, text in texts.items():
        if not (out / name).exists():
            with atomic(out / name, overwrite=True) as draft:
                draft.write_bytes(text)


def _is_ours(out: Path) -> bool:
    path = out / _DESCRIPTION
    makers = read_json(path).get("GeneratedBy", []) if path.is_file() else []
    return any(maker.get("Name") == "eegcomplete" for maker in makers)


def _description(root: Path) -> dict[str, Any]:
    source = read_json(root / _DESCRIPTION) if (root / _DESCRIPTION).is_file() else {}
    return {
        "Name": f"{source.get('Name', root.name)}, repaired",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        **{key: source[key] for key in ("License", "Authors", "HEDVersion") if key in source},
        "GeneratedBy": [{"Name": "eegcomplete", "Version": __version__}],
        "SourceDatasets": [{"URL": root.as_uri()}],
        "DatasetLinks": {"raw": root.as_uri()},
    }


def target_of(source: BIDSPath, out: Path) -> BIDSPath:
    """Name a recording's repaired form. BIDS forbids a changed file to keep its name."""
    description = f"{source.description or ''}repaired"
    return source.copy().update(root=out, description=description, extension=".vhdr")


def beside(target: BIDSPath, ending: str) -> Path:
    """Name a file, such as "log.h5", that goes with a repaired recording."""
    return target.directory / f"{target.basename.rpartition('_')[0]}_{ending}"


def write_recording(
    raw: mne.io.BaseRaw,
    log: RepairLog,
    sidecars: Sidecars,
    source: BIDSPath,
    target: BIDSPath,
    folder: Path,
) -> None:
    """Write the data and the updated sidecars into ``folder``, and check that the marks hold."""
    events = _events(sidecars.tables.get("events"), raw)
    formats.export(raw, folder / target.basename)
    own = sidecars.metadata.get(source.suffix, {}) | {
        "Description": log.methods(),
        "Sources": [f"bids:raw:{source.fpath.relative_to(source.root).as_posix()}"],
    }
    tables = {"channels": _channels(sidecars.tables["channels"], raw, log), "events": events}
    updated = Sidecars(
        sidecars.tables | tables, sidecars.metadata | {source.suffix: own}, sidecars.files
    )
    with staged(target, data_files(folder / target.basename), updated) as written:
        if lost := lost_marks(raw, written):
            raise RuntimeError(f"The derivative would lose {lost}, so it was not written.")
    updated.write(target, folder)


def _channels(rows: list[Row], raw: mne.io.BaseRaw, log: RepairLog) -> list[Row]:
    """BIDS has no status for a repaired channel: it is good, and its description says why."""
    shares, errors, updated = log.share_by_channel(), log.expected_error, []
    for row, channel in zip(rows, raw.info["chs"], strict=True):
        name, words = row["name"], []
        if name in errors:
            amount = "rebuilt" if name in log.rebuilt else f"{100 * shares[name]:.3g}% repaired"
            words.append(f"{amount} by eegcomplete, expected error {errors[name]:.2f}")
        if name in log.bads:
            words.append("eegcomplete could not repair it")
        if (before := row.get("status_description", EMPTY)) != EMPTY:
            words.append(f"source: {before}" if words else before)
        status = "bad" if name in raw.info["bads"] else "good" if name in errors else row["status"]
        units = row.get("units", EMPTY)
        if channel["unit"] == FIFF.FIFF_UNIT_V or units.endswith("V"):  # written on a new scale
            units = "µV" if channel["unit"] == FIFF.FIFF_UNIT_V else EMPTY
        first = {"name": name, "type": row["type"], "units": units}  # BIDS fixes this order
        last = {"status": status, "status_description": "; ".join(words)}
        updated.append(Row(first | row | first | last))
    return updated


def _events(rows: list[Row] | None, raw: mne.io.BaseRaw) -> list[Row]:
    """Keep the source's events as they are, and let the bad marks follow the repair."""
    marks = [mark for mark in raw.annotations if not rows or is_bad(mark["description"])]
    rows, sfreq = [Row(row) for row in rows or ()], raw.info["sfreq"]
    label = next((c for c in LABEL_COLUMNS if any(r.get(c, EMPTY) != EMPTY for r in rows)), None)
    if label is None:
        label = LABEL_COLUMNS[0]
        if marks:  # MNE-BIDS drops unnamed events once some have a name
            rows = [Row(row | {label: "event"}) for row in rows]

    def key(row: Row) -> tuple[object, ...]:
        times = (0.0 if row[c] == EMPTY else float(row[c]) for c in ("onset", "duration"))
        kind = row[label].partition("/")[0]  # MNE-BIDS appends the value where there are several
        return *(round(time * sfreq) for time in times), kind, row.get("channel", EMPTY)

    fresh = [_event(mark, label, raw.first_time) for mark in marks]
    present = set(map(key, fresh))
    rows = [row for row in rows if not is_bad(row.get(label, "")) or key(row) in present]
    kept = {key(row) for row in rows if is_bad(row.get(label, ""))}
    rows += [row for row in fresh if key(row) not in kept]
    rows.sort(key=lambda row: float(row["onset"].replace(EMPTY, "inf")))
    return [Row(dict.fromkeys(("onset", "duration"), EMPTY) | row) for row in rows]


def _event(mark: dict[str, Any], label: str, first_time: float) -> Row:
    row = Row(onset=f"{mark['onset'] - first_time:.6f}", duration=f"{mark['duration']:.6f}")
    row[label] = str(mark["description"])
    if mark.get("ch_names"):
        row["channel"] = ",".join(mark["ch_names"])
    return row
