import mne
import numpy as np
import pytest

from eegcomplete.apps.channels import Names, set_montage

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
