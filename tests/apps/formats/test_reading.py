"""Formats that need another reader or its options, through the command."""

import struct
import sys

import edfio
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete.apps.cli import main
from eegcomplete.apps.formats import reading


def read(path, preload=False):
    return reading.read(path, preload).inst


@pytest.fixture
def repair(tmp_path, capsys):
    """Return ``repair(source, *options)``, which gives the result or the error's text."""

    def run(source, *options):
        status = main(["repair", str(source), str(tmp_path / "out.fif"), *options])
        return capsys.readouterr().err if status else read(tmp_path / "out.fif")

    return run


def test_labels_and_units_give_the_types(make_raw, write_edf):
    values = np.arange(2000) % 100
    others = [("ECG", "mV"), ("Oxygen", "%"), ("STI 014", ""), ("Trig1", "uV"), ("Extra", "uV")]
    raw = read(write_edf(make_raw(), *((name, values, 100, unit) for name, unit in others)))
    assert raw.get_channel_types()[-5:] == ["ecg", "misc", "stim", "misc", "eeg"]


def test_electrodes_stay_eeg_in_a_unit_that_mne_does_not_know(make_raw, write_edf):
    path = write_edf(make_raw())
    path.write_bytes(path.read_bytes().replace(b"uV      ", b"microV  "))
    assert set(read(path).get_channel_types()) == {"eeg"}


def test_units_that_the_file_lacks_can_be_given(make_raw, write_edf, tmp_path):
    raw, target = make_raw(), tmp_path / "out.edf"
    raw[0, 500:600] = 0
    path = write_edf(raw, ("ECG", np.arange(4000) % 100, 200, "uV"))
    path.write_bytes(path.read_bytes().replace(b"uV      ", b" " * 8))
    assert main(["repair", str(path), str(target), "--reader", "units=uV"]) == 0
    assert edfio.read_edf(target).signals[0].physical_dimension == "uV"
    assert_allclose(read(target).get_data()[:16, :900:2], raw.get_data()[:, :450], atol=1e-7)


def test_latin_1_annotations_need_the_option_that_the_error_names(make_raw, write_edf, repair):
    path = write_edf(make_raw(), notes=[(1, 0, "gr_n")])
    path.write_bytes(path.read_bytes().replace(b"gr_n", "grün".encode("latin-1")))
    assert "pass --reader encoding=latin1" in repair(path)
    assert repair(path, "--reader", "encoding=latin1").annotations.description[0] == "grün"


def test_a_readers_option_may_be_a_list_or_wrong(make_raw, write_edf, repair):
    path = write_edf(raw := make_raw())
    assert "colour" in repair(path, "--reader", "colour=red")
    assert repair(path, "--reader", f"exclude={raw.ch_names[:2]}").ch_names == raw.ch_names[2:]


def test_maxshield_data_is_read_and_stays_flagged(make_raw, tmp_path, repair):
    raw = make_raw()
    raw.info = mne.Info(dict(raw.info, maxshield=True))
    raw.save(tmp_path / "in_raw.fif")
    assert repair(tmp_path / "in_raw.fif").info["maxshield"]


def test_an_evoked_response_is_repaired_one_condition_at_a_time(make_epochs, tmp_path, repair):
    both = make_epochs(n_channels=32).average(by_event_type=True)
    mne.write_evokeds(tmp_path / "in-ave.fif", both)
    assert "--reader condition=" in repair(tmp_path / "in-ave.fif")
    options = "--reader", "condition=1", "--bads", both[1].ch_names[9], "--max-error", "none"
    out, stored = (
        repair(tmp_path / "in-ave.fif", *options),
        mne.read_evokeds(tmp_path / "in-ave.fif"),
    )
    assert (out.comment, out.nave, out.info["bads"]) == (both[1].comment, both[1].nave, [])
    assert np.flatnonzero((out.data != stored[1].data).any(axis=1)).tolist() == [9]


def test_egi_simple_binary(make_raw, tmp_path, repair):
    data = (make_raw(n_channels=8).get_data() * 1e6).astype(">f4")
    header = struct.pack(">i6hi5hih", 4, 2020, 1, 2, 3, 4, 5, 0, 100, 8, 1, 0, 0, 2000, 0)
    (tmp_path / "in.raw").write_bytes(header + data.T.tobytes())
    assert_allclose(repair(tmp_path / "in.raw").get_data(), data * 1e-6, rtol=1e-6)


def test_neuroscan_names_the_option_for_its_sample_size(make_raw, tmp_path, repair):
    data = np.rint(make_raw(n_channels=4).get_data() * 1e7).astype("<i2")
    header = bytearray(900 + 75 * 4)
    struct.pack_into("10s12s", header, 225, b"01/02/20", b"03:04:05")
    struct.pack_into("<H4xH", header, 370, 4, 100)
    struct.pack_into("<i", header, 886, len(header) + data.nbytes)
    for row, name in enumerate([b"Fz", b"C3", b"C4", b"VEOG"]):
        struct.pack_into("<10s9xff", header, 900 + 75 * row, name, row % 2, row // 2)
        struct.pack_into("<f8xf", header, 959 + 75 * row, 20.48, 1)
    path = tmp_path / "in.cnt"
    path.write_bytes(header + data.T.tobytes() + struct.pack("<Bii", 2, 0, 0))
    options = ["--reader", "data_format=int16"]
    if mne.utils.check_version("mne", "1.13"):  # 1.10 warns, and takes 16 bits
        assert "--reader data_format=int16" in repair(path)
        options += ["--reader", "recompute_n_samples=true"]
    out = repair(path, *options)
    assert_array_equal(np.rint(out.get_data() * 1e7), data)
    assert out.get_channel_types() == ["eeg", "eeg", "eeg", "eog"]


def test_a_missing_reader_package_is_named(tmp_path, repair, monkeypatch):
    monkeypatch.setitem(sys.modules, "antio", None)
    (tmp_path / "in.cnt").write_bytes(b"RIFF" + bytes(2000))
    assert "antio" in repair(tmp_path / "in.cnt")
