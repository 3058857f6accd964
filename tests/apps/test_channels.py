import mne
import numpy as np
import pytest

from eegcomplete.apps.channels import Names, read_montage, set_montage

NAMES = Names(["Fz", "Fc5.", "EEG Cz-Ref", "EEG 001", "Left ear", "a1", "A1"])


@pytest.mark.parametrize(
    "typed",
    [
        ["Fz", "Fc5.", "EEG Cz-Ref", "EEG 001", "Left ear"],
        ["fz,FC5,cz,EEG 001,left ear"],
        ["Fz,", "FC5;", "EEG", "Cz-Ref", "EEG", "001", "Left", "ear", "Fz"],
        ["['Fz', 'Fc5.', 'Cz', 'EEG 001', 'Left ear']"],
    ],
)
def test_lists_of_channels_as_people_type_them(typed):
    assert NAMES.several(typed) == ["Fz", "Fc5.", "EEG Cz-Ref", "EEG 001", "Left ear"]


def test_no_channel_is_guessed():
    assert NAMES.several(["a1,A1"]) == ["a1", "A1"]
    with pytest.raises(ValueError, match=r"no channel 'FC6'\. Did you mean Fc5\.\?"):
        NAMES.several(["Fz,FC6"])
    with pytest.raises(ValueError, match="no channel 'EEG 002'"):
        NAMES.several(["EEG 002, Fz"])
    with pytest.raises(ValueError, match="could be any of"):
        NAMES.several(["A1."])


def blank(names):
    return mne.io.RawArray(np.zeros((len(names), 9)), mne.create_info(names, 100, "eeg"), verbose=0)


@pytest.mark.parametrize("typed", ["10-20", "standard_1020", "colin27_1005", "10/10", "BioSemi 64"])
def test_a_montage_fits_the_names_of_an_edf_file(typed):
    raw = blank(["C3..", "EEG C4-REF", "FPZ"])
    set_montage(raw, typed)
    left, right, front = (channel["loc"][:3] for channel in raw.info["chs"])
    assert raw.ch_names == ["C3..", "EEG C4-REF", "FPZ"]
    assert left[0] < -0.05 < 0.05 < right[0]
    assert front[1] > 0.07


def test_a_montage_file_may_leave_a_few_electrodes_out(tmp_path):
    (tmp_path / "cap.locs").write_text("1 -90 0.25 C3\n2 90 0.25 C4\n")
    raw = blank(["c3", "c4", "extra"])
    with pytest.warns(RuntimeWarning, match="no position for extra"):
        set_montage(raw, str(tmp_path / "cap.locs"))
    assert [np.isfinite(channel["loc"][0]) for channel in raw.info["chs"]] == [True, True, False]


def test_a_wrong_montage_is_refused():
    raw = blank([f"A{number}" for number in range(1, 17)])
    with pytest.raises(ValueError, match="places only 2 of 16"):
        set_montage(raw, "10-20")
    with pytest.raises(ValueError, match=r"neither a file nor one of .*biosemi64"):
        set_montage(raw, "mycap")


def test_labels_that_name_their_reference_are_placed_and_found():
    raw, bare = blank(["EEG C3-CPz", "EEG C4-CPz"]), blank(["C3", "C4"])
    set_montage(raw, "10-20")
    set_montage(bare, "10-20")
    assert np.array_equal(places(raw), places(bare))
    assert Names(raw.ch_names).several(["c4"]) == ["EEG C4-CPz"]
    with pytest.raises(ValueError, match="Bipolar channels such as Fp1-F7"):
        set_montage(blank(["Fp1-F7", "F7-T3"]), "10-20")


def places(raw):
    return np.array([channel["loc"][:3] for channel in raw.info["chs"]])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "name\ty\tx\tz\nC3\t0\t-0.095\t0\n\nCz\t0\t0\t0.095\nECG\tn/a\tn/a\tn/a\n"),
        ("a.csv", "\ufeffMy cap\nLabel;X (m);Y (m);Z (m)\r\nCz;0;0;0,095\r\nC3;-0,095;0;0\r\n;;;"),
        ("a.txt", "Site  Phi  Theta\nC3 \t0  -90\nCz    0    0\n"),
    ],
)
def test_a_table_of_positions_is_read_by_its_header(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    found = read_montage(str(tmp_path / name)).get_positions()["ch_pos"]
    assert len(found) == 2
    np.testing.assert_allclose([found["C3"], found["Cz"]], [[-0.095, 0, 0], [0, 0, 0.095]], 0, 1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("C3,-0.07,0,0.06\n", "no line that names the columns name, x, y, z"),
        ("name,x,y,z\nC3,1,2,3\nC3,3,2,1\n", "line 3: C3 is listed twice"),
        ("name,x,y,z\nC3,1,,3\n", "line 2: the y 'n/a' is not a number"),
    ],
)
def test_a_slip_in_a_table_of_positions_is_named(tmp_path, text, message):
    (tmp_path / "cap.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_montage(str(tmp_path / "cap.csv"))


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".xyz", "1\t-0.07\t0\t0.06\tC3\n2\t0.07\t0\t0.06\tC4\n"),
        (".sfp", "C3\t-7\t0\t6\nC4\t7\t0\t6\n"),
        (".locs", "1\t-90\t0.25\tC3\n2\t90\t0.25\tC4\n"),
        (".elc", "UnitPosition\tmm\nPositions\n-70\t0\t60\n70\t0\t60\nLabels\nC3\nC4\n"),
    ],
)
def test_an_electrode_file_may_be_saved_by_a_text_editor(tmp_path, suffix, text):
    clean, edited = tmp_path / f"clean{suffix}", tmp_path / f"EDITED{suffix.upper()}"
    clean.write_text(text)
    edited.write_bytes(text.replace("\t", "  ").replace("\n", " \r\n\r\n").encode("utf-8-sig"))
    expected = mne.channels.read_custom_montage(clean).get_positions()["ch_pos"]
    found = read_montage(str(edited)).get_positions()["ch_pos"]
    assert list(found) == ["C3", "C4"]
    np.testing.assert_array_equal([*found.values()], [*expected.values()])


def test_a_montage_file_with_what_is_no_number_is_refused(tmp_path):
    (tmp_path / "cap.sfp").write_text("C3 -6,5 0 6\nC4 6.5 0 6\n")
    with pytest.raises(ValueError, match=r"no position in .* for C3"):
        read_montage(str(tmp_path / "cap.sfp"))
