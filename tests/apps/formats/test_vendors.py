"""Small files in vendors' formats, through the command."""

import struct
from datetime import UTC, datetime

import edfio
import mffpy
import mne
import numpy as np
import pytest
from mffpy.bin_writer import BinWriter
from numpy.testing import assert_allclose, assert_array_equal

import eegcomplete
from eegcomplete.apps.formats.table import FORMATS, input_format


@pytest.fixture
def counts(make_raw):
    """Twelve channels of EEG, in steps of 0.1 µV."""
    return np.rint(make_raw(n_channels=12).get_data() * 1e7).astype(np.int16)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out_raw.fif"


def test_nicolet_is_eeg_unless_an_option_says_otherwise(tmp_path, counts, command, out):
    names = [*(f"E{number}" for number in range(11)), "ECG"]
    header = {
        "start_ts": "2020-01-02 03:04:05.000",
        "num_samples": 2000,
        "sample_freq": 100,
        "conversion_factor": 0.1,
        "num_channels": 12,
        "elec_names": f"[{','.join(names)}]",
    }
    (tmp_path / "in.head").write_text("".join(f"{k}={v}\n" for k, v in header.items()))
    (source := tmp_path / "in.data").write_bytes(counts.T.tobytes())
    command("repair", source, out)
    assert mne.io.read_raw(out).get_channel_types() == ["eeg"] * 11 + ["ecg"]
    assert_allclose(mne.io.read_raw(out).get_data(), counts * 1e-7)
    command("repair", source, out, "--overwrite", "--reader", "ch_type=seeg")
    assert mne.io.read_raw(out).get_channel_types()[0] == "seeg"


@pytest.mark.parametrize(("ending", "output"), [("ns3", "fif"), ("ns2", "edf"), ("ns5", "vhdr")])
def test_a_blackrock_label_ends_at_its_zero_byte(tmp_path, counts, command, ending, output):
    labels = [b"RTMa08\0\x10\0\x02", b"ainp\0a", b"ainp\0b", *(b"e%d" % n for n in range(9))]
    content = struct.pack("<8s2BI272x2I", b"NEURALCD", 2, 3, 314 + 66 * 12, 300, 30000)
    content += struct.pack("<8HI", 2020, 1, 0, 2, 3, 4, 5, 0, 12)
    for number, label in enumerate(labels):
        content += struct.pack("<2sH16s2x4h", b"CC", number, label, -32764, 32764, -8191, 8191)
        content += struct.pack("<16s2IH2IH", b"uV", 300, 1, 1, 40000, 3, 1)
    source, target = tmp_path / f"in.{ending}", tmp_path / f"out_raw.{output}"
    source.write_bytes(content + struct.pack("<B2I", 1, 0, 2000) + counts.T.tobytes())
    command("repair", source, target)
    written = mne.io.read_raw(target)
    assert written.ch_names[:4] == ["RTMa08", "ainp-0", "ainp-1", "e0"]
    assert_allclose(written.get_data(), counts * 0.25e-6, atol=1e-8)


def test_nihon_kohdens_inputs_of_twelve_volts_fit_into_edf(tmp_path, counts, command):
    content, version = bytearray(0x2000), b"EEG-1100A V01.00"
    for start in (0, 0x81):
        content[start : start + 16] = version
    content[0x17FE] = content[0x400 + 17] = 1
    struct.pack_into("<BI", content, 0x91, 1, 0x400)
    struct.pack_into("<I", content, 0x400 + 18, len(content))
    content += struct.pack("<26xHI6xB", 100, 200, 12)
    content += b"".join(struct.pack("<B9x", code) for code in [*range(10), 42, 76])
    counts[10:] = np.repeat([-32768, 32767], 1000)
    with_marks = np.vstack([counts, np.zeros(2000)]) + 32768
    (source := tmp_path / "in.eeg").write_bytes(content + with_marks.T.astype("<u2").tobytes())
    names = ["Aux", "Oxygen"]  # without a "$" or "DC", MNE takes them for voltages
    (tmp_path / "in.21E").write_text(f"[ELECTRODE]\n0042={names[0]}\n0076={names[1]}\n")
    command("repair", source, tmp_path / "out.edf")
    signals = edfio.read_edf(tmp_path / "out.edf").signals
    assert [signal.physical_dimension for signal in signals[-3:]] == ["uV", "mV", "mV"]
    assert_allclose(signals[-1].data[[0, -1]], [-12002.9, 12002.56], rtol=1e-4)


def write_mff(path, segments):
    """Write (category, data) pairs of a 32-channel net; a category of None is continuous."""
    writer, samples, categories = mffpy.Writer(str(path)), BinWriter(100), {}
    writer.addxml("fileInfo", recordTime=datetime(2020, 1, 2, 3, 4, 5, 6, tzinfo=UTC))
    writer.add_coordinates_and_sensor_layout("HydroCel GSN 32 1.0")
    for number, (name, data) in enumerate(segments):
        samples.add_block((data * 1e6).astype(np.float32), offset_us=0)
        start, stop = (data.shape[1] * 10_000 * n for n in (number, number + 1))
        segment = {"beginTime": start, "endTime": stop, "evtBegin": start, "evtEnd": start}
        segment["keys"] = {"#seg": {"type": "long", "data": 30}}
        segment["channelStatus"] = [{"signalBin": 1, "exclusion": "badChannels", "channels": []}]
        categories.setdefault(name, []).append(segment | {"status": "unedited"})
    writer.addbin(samples)
    if None not in categories:
        writer.addxml("categories", categories=categories)
    writer.write()
    return path


def test_egi_averages_are_not_laid_end_to_end(tmp_path, make_raw, command, out):
    first, second = np.split(make_raw(4, n_channels=33).get_data(), 2, axis=1)
    source = write_mff(tmp_path / "in.mff", [("faces", first), ("houses", second)])
    assert "['faces', 'houses']" in command("repair", source, out, status=1)
    command("repair", source, tmp_path / "out-ave.fif", "--reader", "condition=houses")
    (evoked,) = mne.read_evokeds(tmp_path / "out-ave.fif")
    assert (evoked.comment, evoked.nave) == ("houses", 30)
    assert_allclose(evoked.data, second, rtol=1e-6)

    trials = write_mff(tmp_path / "trials.mff", [("faces", first), ("faces", second)])
    assert "several segments of faces" in command("repair", trials, out, status=1)
    command("repair", write_mff(tmp_path / "whole.mff", [(None, first)]), out)
    assert_allclose(mne.io.read_raw(out).get_data(), first, rtol=1e-6)


def test_neuralynx_is_read_from_its_folder(tmp_path, counts, command, out):
    (folder := tmp_path / "session").mkdir()
    for row, values in enumerate(counts[:4, :1536]):
        lines = [
            "######## Neuralynx Data File Header",
            "-FileType NCS",
            "-FileVersion 3.4",
            "-RecordSize 1044",
            '-ApplicationName Pegasus "2.1.3 "',
            "-TimeCreated 2020/01/02 03:04:05",
            "-TimeClosed 2020/01/02 03:05:05",
            "-AcquisitionSystem AcqSystem1 ATLAS",
            "-SamplingFrequency 100",
            "-ADBitVolts 0.0000001",
            f"-AcqEntName LA{row}",
            f"-ADChannel {row}",
            "-InputRange 3276",
            "-InputInverted False",
            "-DSPLowCutFilterEnabled True\n-DspLowCutFrequency 0.1",
            "-DSPHighCutFilterEnabled True\n-DspHighCutFrequency 40",
        ]
        content = "\n".join(lines).encode().ljust(2**14, b"\0")
        for number, record in enumerate(values.reshape(-1, 512)):
            content += struct.pack("<Q3I", 5_120_000 * number, row, 100, 512) + record.tobytes()
        (folder / f"LA{row}.ncs").write_bytes(content)
    assert f"Name {folder} instead" in command("repair", folder / "LA0.ncs", out, status=1)
    command("repair", folder, out)
    assert_allclose(mne.io.read_raw(out).get_data(), counts[:4, :1536] * 1e-7, rtol=1e-6)


def test_bti_is_read_by_its_folder_its_data_file_or_the_option(
    tmp_path, counts, write_bti, command, out
):
    folder = write_bti(tmp_path / "run", counts)
    for source in (folder, folder / "c,rfDC"):
        command("repair", source, out, "--overwrite")
        assert_allclose(mne.io.read_raw(out).get_data(), counts * 1e-14, rtol=1e-6)
    source, config = (folder / "c,rfDC").rename(tmp_path / "rest"), folder / "config"
    assert "--reader config_fname=" in command("repair", source, out, "--overwrite", status=1)
    command("repair", source, out, "--overwrite", "--reader", f"config_fname={config}")


@pytest.mark.parametrize("idle", ["zero", "constant", "steps"])
def test_kit_with_idle_eeg_inputs_has_its_meg_repaired(
    tmp_path, make_raw, write_kit, command, out, idle
):
    counts = np.rint(make_raw(n_channels=32).get_data() * 1e7)
    inputs = {"zero": 0, "constant": 7, "steps": np.arange(2000) // 300 % 2}[idle]
    counts[3, 500:560] = 0
    source = write_kit(tmp_path / "in.con", counts, np.zeros((3, 2000)) + inputs)
    reader = "--reader", "stim=None"
    command("repair", source, out, *reader)
    log = eegcomplete.read_log(tmp_path / "out_raw_log.h5")
    assert list(log.expected_error) == ["MEG 004"]
    assert "No electrode holds a signal" in str(log)
    before = mne.io.read_raw(source, stim=None).get_data("eeg")
    assert_array_equal(mne.io.read_raw(out).get_data("eeg"), before)
    command("validate", source, *reader, "--kind", "spans")


def test_kit_with_eeg_has_that_repaired(tmp_path, counts, write_kit, command, out):
    counts[3, 500:560] = 0
    source = write_kit(tmp_path / "in.con", counts, np.vstack([counts, np.zeros(2000)]))
    command("repair", source, out, "--reader", "stim=None")
    assert list(eegcomplete.read_log(tmp_path / "out_raw_log.h5").expected_error) == ["EEG 004"]


@pytest.mark.parametrize(
    ("part", "whole"),
    [("a.eeg", "a.vhdr"), ("a.vmrk", "a.vhdr"), ("a.fdt", "a.set"), ("a.ds/a.meg4", "a.ds")],
)
def test_a_part_of_a_recording_leads_to_the_whole(tmp_path, command, out, part, whole):
    (tmp_path / part).parent.mkdir(exist_ok=True)
    for name in (part, whole):
        (tmp_path / name).touch()
    assert f"Name {tmp_path / whole} instead" in command("repair", tmp_path / part, out, status=1)


def test_each_readable_ending_leads_to_its_own_format_in_any_case(tmp_path):
    for format in FORMATS:
        for ending in format.endings if format.read else ():
            assert input_format(tmp_path / f"a.b{ending.upper()}", {}) is format
