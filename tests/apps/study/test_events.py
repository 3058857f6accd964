import json

import mne
import numpy as np
import pytest

HEAD = ("onset", "duration", "trial_type")


def spans(raw, description):
    marks = raw.annotations[raw.annotations.description == description]
    return [(round(mark["onset"], 2), round(mark["duration"], 2)) for mark in marks]


def replaced(small, raw):
    changed = np.abs(small.result().get_data() - raw.get_data()).max(axis=1) > 1e-8
    return np.compress(changed, raw.ch_names).tolist()


@pytest.mark.parametrize("place", ["file", "trial_type", "value", "type", "description"])
def test_no_fill_crosses_a_join_wherever_it_is_noted(small, place):
    true = small.raw.copy()
    true[:, 1000:] = true.get_data(start=1000) + np.linspace(-3e-3, 3e-3, 16)[:, None]
    raw = true.copy()
    raw[4, 1000:1060] = 0
    rows = [{"onset": 1, "duration": 0, "trial_type": "STATUS", "value": 1, "type": "go"}]
    rows[0]["description"] = "a cue"
    if place != "file":
        rows.append(rows[0] | {"onset": 10, place: "boundary"})
    small.add(raw, "EEGLAB")
    raw.set_annotations(mne.Annotations(10, 0, "boundary") if place == "file" else None)
    raw.export(small.path.fpath, overwrite=True)
    small.write("events.tsv", rows[0], *(row.values() for row in rows))
    small.repair()
    error = (mne.io.read_raw(small.one("*.vhdr")).get_data() - true.get_data())[4, 1000:1060]
    assert np.sqrt(np.mean(error**2)) < small.raw.get_data()[4].std()
    assert sum("boundary" in row.values() for row in small.table("*events.tsv")) == 1


@pytest.mark.parametrize("format", ["EEGLAB", "BrainVision", "EDF"])
def test_marks_of_the_data_file_count_once_beside_the_table(small, format):
    small.add(small.raw, format)
    own = mne.Annotations([3, 8, 12], [1, 2, 0], ["BAD_pop", "BAD_muscle", "note"])
    with pytest.warns(RuntimeWarning) if format == "BrainVision" else mne.use_log_level("error"):
        small.raw.copy().set_annotations(own).export(small.path.fpath, overwrite=True)
    rows = (1, 0, "go", "n/a"), (3, 1, "BAD_pop", "Fz")
    small.write("events.tsv", (*HEAD, "channel"), *rows)
    small.repair()
    result = small.result()
    assert list(result.annotations.description) == ["go", "BAD_muscle"]
    assert spans(result, "BAD_muscle") == [(8, 2)]
    assert spans(mne.io.read_raw(small.one("*.vhdr")), "Comment/note") == [(12, 0)]


def test_a_bad_mark_in_the_value_column_counts_and_a_stimulus_does_not(small):
    rows = (2, 1, "STATUS", "BAD_moved"), (5, 1, "word", "badger"), (7, 0, "word", "edge")
    small.write("events.tsv", (*HEAD, "value"), *rows)
    small.repair()
    found = [(row["trial_type"], row["value"]) for row in small.table("*events.tsv")]
    assert found == [rows[0][2:], ("BAD_moved", "n/a"), rows[1][2:], rows[2][2:]]


@pytest.mark.parametrize(("cell", "names"), [("03", ["03"]), ("3,10", ["03", "10"])])
def test_numbered_channels_can_be_marked_and_left_bad(small, cell, names):
    raw = small.raw.rename_channels(lambda name: f"{small.raw.ch_names.index(name) + 1:02}")
    small.add(raw)
    small.write("events.tsv", (*HEAD, "channel"), (1, 1, "BAD_pop", cell))
    small.repair()
    assert replaced(small, raw) == names

    raw[:, 500:700] = 0
    small.add(raw)
    small.repair(overwrite=True)
    (mark,) = small.result().annotations
    assert mark["extras"]["channel"].split("|") == raw.ch_names


def test_an_event_that_is_to_be_repaired_keeps_its_row_and_its_channels(small):
    small.write("events.tsv", (*HEAD, "channel"), (4, 0.5, "spike", "Fz"))
    small.repair(annotations="spike")
    assert replaced(small, small.raw) == ["Fz"]
    assert spans(small.result(), "spike") == [(4, 0.5)]


def test_what_is_left_of_a_bad_mark_keeps_the_cells_of_its_row(small):
    raw = small.raw
    raw[:, 600:800] = 0
    small.add(raw)
    head = (*HEAD, "channel", "sample", "rater")
    small.write("events.tsv", head, (2, 6, "BAD_loose", "Fz", 201, "B"))
    small.repair()
    (row,) = (row for row in small.table("*events.tsv") if row["trial_type"] == "BAD_loose")
    assert float(row["onset"]) == pytest.approx(6, abs=0.3)
    assert int(row["sample"]) == round(100 * float(row["onset"])) + 1
    assert (row["channel"], row["rater"]) == ("Fz", "B")


def test_the_events_of_the_experiment_come_back_cell_for_cell(small):
    rows = [
        ("-2", "n/a", "before", '"Wait,"'),
        ("1.50", "0", "word", '"Come'),
        ("2", "0.25", "n/a", 'here."'),
        ("99", "1", "after", "3,10"),
        ("n/a", "n/a", "missed", "=1"),
    ]
    small.write("events.tsv", (*HEAD, "word"), *rows)
    assert small.repair().recordings[0].message == ""
    assert [tuple(row.values()) for row in small.table("*events.tsv")] == rows


def test_added_marks_hide_no_event_that_only_has_a_value(small):
    small.raw[:, 500:700] = 0
    small.add(small.raw)
    small.write("events.tsv", ("onset", "duration", "value"), (1, 0, 7))
    small.sidecar("events.json").write_text(json.dumps({"value": {"Levels": {"7": "Go"}}}))
    small.repair()
    assert list(small.result().annotations.description) == ["7", "BAD_unrepaired"]
    assert [row["value"] for row in small.table("*events.tsv")] == ["7", "n/a"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((2, -1, "BAD_pop"), "line 2: the duration -1 is negative"),
        (("n/a", 1, "BAD_pop"), "line 2: BAD_pop has no onset"),
        ((2000, 100, "BAD_pop"), "line 2: BAD_pop starts after the recording's end"),
    ],
)
def test_a_bad_mark_that_cannot_be_placed_is_named(small, row, message):
    small.write("events.tsv", HEAD, row)
    with pytest.warns(RuntimeWarning, match=message):
        assert small.repair().failed


@pytest.mark.parametrize("declared", [None, "+", ","])
def test_a_list_of_channels_is_read_and_written_with_its_delimiter(
    small, validator_errors, declared
):
    raw = small.raw
    raw[:, 1500:1700] = 0
    small.add(raw)
    cell = (declared or " ").join(["Fz", "C3"])
    small.write("events.tsv", (*HEAD, "channel"), (1, 1, "BAD_pop", cell), (15.5, 1, "BAD_b", cell))
    column = {"Description": "Mine", "Levels": {"Fz": "Front"}}
    column |= {"Delimiter": declared} if declared else {}
    small.sidecar("events.json").write_text(json.dumps({"channel": column}))
    small.repair()
    changed = np.abs(small.result().get_data() - raw.get_data())[:, 100:200].max(axis=1) > 1e-8
    assert set(np.compress(changed, raw.ch_names)) == {"Fz", "C3"}
    column = small.json("*events.json")["channel"]
    assert (column["Description"], column["Delimiter"]) == ("Mine", declared or "|")
    lists = [set(row["channel"].split(column["Delimiter"])) for row in small.table("*events.tsv")]
    assert lists == [set(raw.ch_names), {"Fz", "C3"}]
    assert set(column["Levels"]) >= set(raw.ch_names)
    if not declared:
        assert validator_errors(small.out) == []


def test_the_delimiter_is_in_no_channels_name(small):
    raw = small.raw.rename_channels({"Fz": "Fz|front"})
    raw[:, 1500:1700] = 0
    small.add(raw)
    small.repair()
    (row,) = small.table("*events.tsv")
    assert row["channel"].split(small.json("*events.json")["channel"]["Delimiter"]) == raw.ch_names
