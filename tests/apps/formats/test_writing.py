from dataclasses import replace
from datetime import UTC, datetime

import edfio
import mne
import numpy as np
import pytest

from eegcomplete import datasets
from eegcomplete.apps.formats import reading
from eegcomplete.apps.formats.table import BRAINVISION
from eegcomplete.apps.formats.writing import write

EXPORTS = ["vhdr", "edf", "bdf", "set"]


def read(path, preload=False):
    return reading.read(path, preload).inst


@pytest.fixture
def raw():
    with mne.use_log_level("WARNING"):
        yield datasets.simulate(4, n_channels=4, sfreq=100).set_montage(None)


@pytest.mark.parametrize("extension", [*EXPORTS, "fif"])
def test_measured_samples_reach_a_fif_file_bit_for_bit(tmp_path, raw, extension):
    write(raw, tmp_path / f"in.{extension}")
    stored = read(tmp_path / f"in.{extension}", preload=True)
    before = stored.get_data()
    write(stored, tmp_path / "out.fif")
    assert np.array_equal(read(tmp_path / "out.fif").get_data(), before)


@pytest.mark.parametrize("precision", ["short", "int", "single", "double"])
def test_a_calibrated_fif_file_comes_back_bit_for_bit(tmp_path, raw, precision):
    for channel in raw.info["chs"]:
        channel.update(cal=3.3e-5, range=3.05e-4)
    raw.save(tmp_path / "in_raw.fif", fmt=precision)
    stored = read(tmp_path / "in_raw.fif", preload=True)
    before = stored.get_data()
    write(stored, tmp_path / "out.fif")
    assert np.array_equal(read(tmp_path / "out.fif").get_data(), before)


@pytest.mark.parametrize("extension", ["fif", "set"])
def test_epochs_are_read_as_stored(tmp_path, raw, extension):
    epochs = mne.Epochs(raw, baseline=None, preload=True)
    if extension == "fif":
        write(epochs.set_eeg_reference(projection=True), tmp_path / "trials.fif")
    else:
        with pytest.raises(ValueError, match="would not keep these epochs whole"):
            write(epochs, tmp_path / "trials.set")
        epochs.set_annotations(None).export(tmp_path / "trials.set")
    stored = read(tmp_path / f"trials.{extension}")
    np.testing.assert_allclose(stored.get_data(), epochs.get_data(), rtol=1e-6)


@pytest.mark.parametrize("extension", EXPORTS)
def test_a_format_that_would_lose_a_bad_channel_is_refused(tmp_path, raw, extension):
    raw.info["bads"] = ["Fz"]
    with pytest.raises(ValueError, match="would lose the bad channels Fz"):
        write(raw, tmp_path / f"out.{extension}")


def test_a_bad_span_is_refused_only_where_it_would_be_lost(tmp_path, raw):
    raw.annotations.append(1.0, 0.5, "BAD_unrepaired")
    write(raw, tmp_path / "out.edf")
    assert "BAD_unrepaired" in read(tmp_path / "out.edf").annotations.description
    with pytest.raises(ValueError, match="would lose the annotations BAD_unrepaired"):
        write(raw, tmp_path / "out.vhdr")


def test_edf_labels_give_the_types_and_keep_their_spelling(tmp_path, raw):
    write(raw.rename_channels({"Fz": "EEG Fz", "C3": "ECG left"}), tmp_path / "in.edf")
    stored = read(tmp_path / "in.edf")
    assert stored.ch_names == ["EEG Fz", "ECG left", "C4", "Pz"]
    assert stored.get_channel_types() == ["eeg", "ecg", "eeg", "eeg"]


def test_brainvision_keeps_the_types_of_markers(tmp_path, raw):
    texts = ["Stimulus/S  1", "SyncStatus/Sync On", "left/hand", "Comment/a"]
    raw.set_annotations(mne.Annotations([0.5, 1, 2, 3], [0, 0.1, np.nan, 0], texts))
    write(raw, tmp_path / "out.vhdr")
    assert list(read(tmp_path / "out.vhdr").annotations.description) == texts


def test_brainvision_keeps_triggers_and_the_samples_of_markers(tmp_path, raw):
    codes = np.arange(400.0) * 163
    stim = mne.io.RawArray(codes[None], mne.create_info(["STI"], 100, "stim"))
    raw.add_channels([stim], force_update_info=True).rename_channels({"Fz": "Fz, é"})
    raw.set_annotations(mne.Annotations(np.arange(400) / 100, 0, "go, now"))
    write(raw, tmp_path / "out.vhdr")
    stored = read(tmp_path / "out.vhdr")
    assert set(stored.annotations.description) == {"Comment/go, now"}
    assert stored.ch_names == raw.ch_names
    assert np.array_equal(stored.get_data("STI")[0].astype(int), codes)
    assert np.array_equal(mne.events_from_annotations(stored)[0][:, 0], np.arange(400))


def with_trigger(raw, codes):
    values = np.zeros((1, raw.n_times))
    values[0, 10 : 10 * len(codes) + 1 : 10] = codes
    stim = mne.io.RawArray(values, mne.create_info(["STI 014"], 100, "stim"))
    return raw.add_channels([stim], force_update_info=True)


@pytest.mark.parametrize("extension", EXPORTS)
def test_trigger_codes_come_back(tmp_path, raw, extension):
    codes = [1, 2, 3, 11, 200]
    write(with_trigger(raw, codes), tmp_path / "in.fif.gz")
    write(read(tmp_path / "in.fif.gz"), tmp_path / f"out.{extension}")
    events = mne.find_events(
        mne.io.read_raw(tmp_path / f"out.{extension}", preload=True), "STI 014"
    )
    assert events[:, 2].tolist() == codes


def test_codes_beyond_16_bits_are_refused_for_edf(tmp_path, raw):
    with pytest.raises(ValueError, match=r"change the trigger codes of STI 014.*write \.fif"):
        write(with_trigger(raw, [2, 70001]), tmp_path / "out.edf")


@pytest.mark.parametrize(
    ("value", "message"), [(5.0, "change the samples of Fz"), (np.nan, "Fz holds NaN")]
)
def test_a_sample_that_would_cost_edf_a_channel_is_refused(tmp_path, raw, value, message):
    raw[0, 100] = value
    with pytest.raises(ValueError, match=message):
        write(raw, tmp_path / "out.edf")


def convert(source, target):
    raw, header = reading.read(source, preload=True)
    return write(raw, target, header)


@pytest.mark.parametrize("unit", ["%", "uS", "degC"])
def test_a_channel_that_is_no_voltage_keeps_its_unit_and_scale(tmp_path, raw, write_edf, unit):
    values = 96 + np.sin(np.arange(400))
    source = write_edf(raw, ("Aux", values, 100, unit))
    convert(source, tmp_path / "next.vhdr")
    convert(tmp_path / "next.vhdr", tmp_path / "last.edf")
    signal = edfio.read_edf(tmp_path / "last.edf").get_signal("Aux")
    assert signal.physical_dimension == unit
    np.testing.assert_allclose(signal.data, values, atol=0.02)
    assert convert(source, tmp_path / "out.fif") == [f"the unit of Aux ({unit})"]
    with pytest.raises(ValueError, match="would change the unit of Aux"):
        convert(source, tmp_path / "out.set")


@pytest.mark.parametrize("extension", EXPORTS)
def test_a_cropped_recording_keeps_its_start_or_says_so(tmp_path, raw, extension):
    raw.set_meas_date(datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC))
    raw.set_annotations(mne.Annotations(2.5, 0.25, "go")).crop(2)
    absent = write(raw, tmp_path / f"out.{extension}")
    stored = read(tmp_path / f"out.{extension}")
    assert (stored.annotations.onset[-1], stored.annotations.duration[-1]) == (0.5, 0.25)
    assert (
        "the start time" in absent if extension == "set" else stored.info["meas_date"].second == 7
    )


@pytest.mark.parametrize("sfreq", [100, 999.412])
def test_edf_says_that_it_pads_its_last_record(tmp_path, raw, sfreq):
    odd = mne.io.RawArray(raw.get_data(stop=333), mne.create_info(raw.ch_names, sfreq, "eeg"))
    (absent,) = write(odd, tmp_path / "out.edf")
    assert "samples were added under BAD_ACQ_SKIP" in absent
    assert read(tmp_path / "out.edf").info["sfreq"] == pytest.approx(sfreq, rel=1e-8)


@pytest.mark.parametrize("extension", ["fif", "edf"])
def test_a_name_that_the_format_cannot_hold_is_named(tmp_path, raw, extension):
    with pytest.raises(ValueError, match="Ц3"):
        write(raw.rename_channels({"C3": "Ц3"}), tmp_path / f"out.{extension}")


def test_text_that_fif_cannot_hold_is_named(tmp_path, raw):
    raw.set_annotations(mne.Annotations([1, 2], 0, ["глаза", "grün"]))
    assert write(raw, tmp_path / "out.edf") == []
    (absent,) = write(raw, tmp_path / "out.fif")
    assert absent.startswith("the text of глаза, since")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: raw.apply_function(lambda x: x * 1.001, "C3"), "the samples of C3"),
        (lambda raw: raw.crop(0, 3.9), "the number of samples"),
        (lambda raw: raw.drop_channels("C3"), "the channel names C3"),
        (lambda raw: raw.set_annotations(None), "the text of go"),
        (lambda raw: raw.set_annotations(mne.Annotations(1.01, 0, "go")), "the times of go"),
    ],
)
def test_whatever_a_writer_changes_is_noticed(tmp_path, raw, spoil, message):
    def spoiling(raw, path, header, units):
        spoiled = spoil(raw.copy())
        return BRAINVISION.write(spoiled, path, header, units[: len(spoiled.ch_names)])

    raw.set_annotations(mne.Annotations(1, 0, "go"))
    with pytest.raises(ValueError, match=f"would change {message}"):
        write(raw, tmp_path / "out.vhdr", format=replace(BRAINVISION, write=spoiling))


@pytest.mark.parametrize("extension", [*EXPORTS, "fif"])
def test_a_code_that_a_calibration_left_short_is_written_as_that_code(tmp_path, raw, extension):
    write(with_trigger(raw, [0.9999999995, 5]), tmp_path / f"out_raw.{extension}")
    values = read(tmp_path / f"out_raw.{extension}").get_data("STI 014")[0]
    assert values[[10, 20]] == pytest.approx([1, 5], rel=1e-9)


def test_an_average_of_calibrated_triggers_is_written(tmp_path, raw):
    evoked = mne.EvokedArray(with_trigger(raw, [0.9999999995, 1, 3]).get_data(), raw.info)
    for calibration in (1.0, 3.3e-5, 0.3):
        evoked.info["chs"][-1]["cal"] = calibration
        write(evoked, path := tmp_path / f"{calibration}-ave.fif")
        assert read(path).data[-1, [10, 20, 30]] == pytest.approx([1, 1, 3], rel=1e-6)


def test_a_code_that_find_events_would_read_as_the_one_below_is_refused(tmp_path, raw):
    def lowering(raw, *rest):
        lowered = raw.copy().apply_function(lambda x: x * (1 - 6e-8), "STI 014")
        return BRAINVISION.write(lowered, *rest)

    format = replace(BRAINVISION, write=lowering)
    with pytest.raises(ValueError, match="change the trigger codes of STI 014"):
        write(with_trigger(raw, [2]), tmp_path / "out.vhdr", format=format)
