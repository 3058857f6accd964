import mne
import numpy as np
import pytest

from eegcomplete import datasets
from eegcomplete.apps import formats

EXPORTS = ["vhdr", "edf", "set"]


@pytest.fixture
def raw():
    with mne.use_log_level("WARNING"):
        yield datasets.simulate(4, n_channels=4, sfreq=100).set_montage(None)


@pytest.mark.parametrize("extension", [*EXPORTS, "fif"])
def test_measured_samples_reach_a_fif_file_bit_for_bit(tmp_path, raw, extension):
    formats.write(raw, tmp_path / f"in.{extension}")
    stored = formats.read(tmp_path / f"in.{extension}", preload=True)
    before = stored.get_data()
    formats.write(stored, tmp_path / "out.fif")
    assert np.array_equal(formats.read(tmp_path / "out.fif").get_data(), before)


@pytest.mark.parametrize("precision", ["short", "int", "single", "double"])
def test_a_calibrated_fif_file_comes_back_bit_for_bit(tmp_path, raw, precision):
    for channel in raw.info["chs"]:
        channel.update(cal=3.3e-5, range=3.05e-4)
    raw.save(tmp_path / "in_raw.fif", fmt=precision)
    stored = formats.read(tmp_path / "in_raw.fif", preload=True)
    before = stored.get_data()
    formats.write(stored, tmp_path / "out.fif")
    assert np.array_equal(formats.read(tmp_path / "out.fif").get_data(), before)


@pytest.mark.parametrize("extension", ["fif", "set"])
def test_epochs_are_read_as_stored(tmp_path, raw, extension):
    epochs = mne.Epochs(raw, baseline=None, preload=True)
    if extension == "fif":
        formats.write(epochs.set_eeg_reference(projection=True), tmp_path / "trials.fif")
    else:
        with pytest.raises(ValueError, match="would not keep these epochs whole"):
            formats.write(epochs, tmp_path / "trials.set")
        epochs.set_annotations(None).export(tmp_path / "trials.set")
    stored = formats.read(tmp_path / f"trials.{extension}")
    np.testing.assert_allclose(stored.get_data(), epochs.get_data(), rtol=1e-6)


@pytest.mark.parametrize("extension", EXPORTS)
def test_a_format_that_would_lose_a_bad_channel_is_refused(tmp_path, raw, extension):
    raw.info["bads"] = ["Fz"]
    with pytest.raises(ValueError, match="would lose the bad channels Fz"):
        formats.write(raw, tmp_path / f"out.{extension}")


def test_a_bad_span_is_refused_only_where_it_would_be_lost(tmp_path, raw):
    raw.annotations.append(1.0, 0.5, "BAD_unrepaired")
    formats.write(raw, tmp_path / "out.edf")
    assert "BAD_unrepaired" in formats.read(tmp_path / "out.edf").annotations.description
    with pytest.raises(ValueError, match="would lose the annotations BAD_unrepaired"):
        formats.write(raw, tmp_path / "out.vhdr")


def test_edf_labels_give_the_types_and_keep_their_spelling(tmp_path, raw):
    formats.write(raw.rename_channels({"Fz": "EEG Fz", "C3": "ECG left"}), tmp_path / "in.edf")
    stored = formats.read(tmp_path / "in.edf")
    assert stored.ch_names == ["EEG Fz", "ECG left", "C4", "Pz"]
    assert stored.get_channel_types() == ["eeg", "ecg", "eeg", "eeg"]


def test_brainvision_keeps_triggers_and_the_samples_of_markers(tmp_path, raw):
    codes = np.arange(400.0) * 163
    stim = mne.io.RawArray(codes[None], mne.create_info(["STI"], 100, "stim"))
    raw.add_channels([stim], force_update_info=True).rename_channels({"Fz": "Fz, é"})
    raw.set_annotations(mne.Annotations(np.arange(400) / 100, 0, "go, now"))
    formats.write(raw, tmp_path / "out.vhdr")
    stored = formats.read(tmp_path / "out.vhdr")
    assert set(stored.annotations.description) == {"Comment/go, now"}
    assert stored.ch_names == raw.ch_names
    assert np.array_equal(stored.get_data("STI")[0].astype(int), codes)
    assert np.array_equal(mne.events_from_annotations(stored)[0][:, 0], np.arange(400))
