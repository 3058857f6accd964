import json

import mne_bids
import pytest

from eegcomplete.apps.study.source import Reading, Source, find_recordings


def edit(path, suffix, change):
    table = path.with_name(path.name.replace("eeg.vhdr", f"{suffix}.tsv"))
    text = table.read_text(encoding="utf-8-sig")
    table.write_text(change(text), encoding="utf-8", newline="")
    return table


def seen(path, root):
    _, raw = Source.open(path, Reading(root))
    marks = [(a["onset"], a["duration"], a["description"]) for a in raw.annotations]
    places = {name: list(xyz) for name, xyz in raw.get_montage().get_positions()["ch_pos"].items()}
    return raw.ch_names, raw.get_channel_types(), raw.info["bads"], marks, places


def sorted_rows(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(sorted(rows))


SAVED = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\t\t\t\r\n",
    "quoted": lambda text: '"' + text.replace("\t", '"\t"').replace("\n", '"\n"')[:-1],
    "german": lambda text: text.replace("\t", ";").replace(".", ","),
    "empty cells": lambda text: text.replace("n/a", ""),
    "capitals": lambda text: text.replace("bad", "Bad ").replace("status", "Status"),
    "sorted": sorted_rows,
}


@pytest.mark.parametrize("change", SAVED.values(), ids=SAVED)
def test_edited_tables_give_the_clean_result(root, change):
    path = find_recordings(root)[0]
    clean = seen(path, root)
    assert clean[2] == ["C3"]
    edit(path, "channels", change)
    edit(path, "events", change)
    assert seen(path, root) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\tbad", "\tnoisy", r"line \d+: the status 'noisy' must be good, bad or n/a"),
        ("\tstatus\t", "\tstate\t", "'bad' stands under 'state'"),
        ("C3\t", "C33\t", "no channel 'C33'"),
        ("C3\t", "C4\t", "C4 is listed twice"),
        ("C3\tEEG", "C3\tEGG", "'EGG' is no channel type"),
    ],
)
def test_a_slip_in_the_channel_table_is_named(root, old, new, message):
    path = find_recordings(root)[0]
    edit(path, "channels", lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        seen(path, root)


def test_a_table_saved_under_another_extension_is_not_passed_over(root):
    path = find_recordings(root)[0]
    table = edit(path, "channels", str)
    table.rename(f"{table}.txt")
    with pytest.raises(ValueError, match=r"channels\.tsv\.txt would be ignored"):
        seen(path, root)


def test_sidecars_are_inherited(root):
    path = find_recordings(root)[0]
    edit(path, "channels", str).rename(root / "task-move_channels.tsv")
    mne_bids.update_sidecar_json(
        mne_bids.get_bids_path_from_fname(path.with_suffix(".json")), {"EEGReference": "Cz"}
    )
    (root / "task-move_eeg.json").write_text(json.dumps({"EEGReference": "A1", "CapModel": "X"}))
    (root / "task-rest_eeg.json").write_text(json.dumps({"CapModel": "Y"}))
    source, raw = Source.open(path, Reading(root))
    assert raw.info["bads"] == ["C3"]
    assert (
        source.sidecars.metadata("eeg").items() >= {"EEGReference": "Cz", "CapModel": "X"}.items()
    )


@pytest.mark.parametrize("frame", ["CapTrak", "EEGLAB", "CTF"])
def test_positions_come_out_in_the_frame_of_mne(small, frame):
    (table,) = small.path.directory.glob("*electrodes.tsv")
    (system,) = small.path.directory.glob("*coordsystem.json")
    clean = seen(small.path.fpath, small.root)[-1]
    rows = [(n, *(1e3 * c for c in ((x, y, z) if frame == "CapTrak" else (y, -x, z))))
            for n, (x, y, z) in clean.items()]  # fmt: skip
    small.write(table, ("name", "x", "y", "z"), *rows, ("GND", 0, 0, 90))
    system.write_text(json.dumps({"EEGCoordinateSystem": frame, "EEGCoordinateUnits": "mm"}))
    for name, place in seen(small.path.fpath, small.root)[-1].items():
        assert place == pytest.approx(clean[name])
