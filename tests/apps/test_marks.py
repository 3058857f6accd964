import pytest

from eegcomplete import datasets
from eegcomplete.apps.channels import Names
from eegcomplete.apps.marks import add_annotations, row_channels
from eegcomplete.recordings.tables import Row


def recording(date=None, start=0):
    raw = datasets.simulate(10, n_channels=4).set_annotations(None)
    return raw.set_meas_date(date).crop(start)


def marks(raw):
    return [
        (round(a["onset"] - raw.first_time, 4), a["duration"], a["description"], a.get("ch_names"))
        for a in raw.annotations
    ]


@pytest.mark.parametrize("date", [None, 1e9])
def test_onsets_count_from_the_first_sample_and_old_marks_stay(tmp_path, date):
    (tmp_path / "m.csv").write_text("Onset;Duration;Description;Channels\n2,5;1;BAD_pop;fz, c3\n")
    raw = recording(date, start=2)
    raw.annotations.append(raw.first_time + 1, 0, "go")
    add_annotations(raw, tmp_path / "m.csv")
    assert marks(raw) == [(1, 0, "go", ()), (2.5, 1, "BAD_pop", ("Fz", "C3"))]


@pytest.mark.parametrize("name", ["m.csv", "m.txt", "m-annot.fif"])
@pytest.mark.parametrize(("date", "start"), [(None, 0), (1e9 + 0.25, 2)])
def test_annotations_that_mne_saved_come_back_in_place(tmp_path, name, date, start):
    marked, raw = recording(date, start), recording(date, start)
    marked.annotations.append([3.5, 5], [1, 0.5], ["BAD_a", "BAD_b"], [["Fz", "Pz"], []])
    marked.annotations.save(tmp_path / name)
    add_annotations(raw, tmp_path / name)
    assert marks(raw) == marks(marked)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2500,100,BAD,Fz", "line 2: .* lasts 8 s"),
        ("1,1,BAD,Oz", "line 2: The recording has no channel 'Oz'"),
        ("01/01/1970 00:00,1,BAD,Fz", "is not a number"),
        ("1970-01-01 00:00:03,1,BAD,Fz", "may count from either start"),
        ("1,1,,Fz", "description is empty"),
    ],
)
def test_a_row_that_does_not_fit_is_named(tmp_path, row, message):
    (tmp_path / "m.csv").write_text(f"onset,duration,description,channel\n{row}\n")
    with pytest.raises(ValueError, match=message):
        add_annotations(recording(start=2), tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("cell", "meant"),
    [("03", ["03"]), ("3", ["03"]), ("3,10", ["03", "10"]), ('"10, 03"', ["10", "03"])],
)
def test_channels_may_be_numbers(cell, meant):
    assert row_channels(Row(channel=cell), Names(["01", "03", "10"])) == meant


def test_a_colon_may_be_part_of_a_channels_name():
    assert row_channels(Row(channel="C3:M2"), Names(["C3", "M2", "C3:M2"])) == ["C3:M2"]


@pytest.mark.parametrize("column", ["ch_name", "Channel(s)", "Channel name", "Electrodes"])
def test_the_channel_column_has_several_names(tmp_path, column):
    (tmp_path / "m.csv").write_text(f"onset,duration,description,{column}\n1,1,BAD_pop,Fz\n")
    add_annotations(raw := recording(), tmp_path / "m.csv")
    assert marks(raw) == [(1, 1, "BAD_pop", ("Fz",))]


def test_mnes_text_format_is_read_by_its_header_after_an_edit(tmp_path):
    text = "# MNE-Annotations\n# Onset;Description;Duration;Ch Names\n2,5;BAD_pop #1;1;Fz:C3\n"
    (tmp_path / "m.txt").write_text(text)
    add_annotations(raw := recording(), tmp_path / "m.txt")
    assert marks(raw) == [(2.5, 1, "BAD_pop #1", ("Fz", "C3"))]
