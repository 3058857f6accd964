"""An output's header is as true as its source's, or the command names what it lost."""

from datetime import date, time

import edfio
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete.apps.formats.reading import read
from eegcomplete.apps.formats.writing import write

EEG_FILTERS = "HP:0.3Hz LP:35Hz N:50Hz"
KINDS = {"edf": (edfio.Edf, edfio.EdfSignal), "bdf": (edfio.Bdf, edfio.BdfSignal)}


def stored(path):
    return edfio.read_bdf(path) if path.suffix == ".bdf" else edfio.read_edf(path, False)


def fields(signal):
    texts = signal.label, signal.transducer_type, signal.physical_dimension, signal.prefiltering
    return *texts, signal.physical_range, signal.digital_range, signal.sampling_frequency


@pytest.fixture
def eeg(make_raw):
    """EEG in which the second channel is flat for a second."""
    raw = make_raw(n_channels=8)
    raw[1, 500:600] = 0
    return raw


@pytest.fixture
def write_night(tmp_path, eeg):
    """Return ``write_night(ending, *others, **options)``: EEG with the signals of a sleep lab."""

    def write(ending="edf", *others, **options):
        file, signal = KINDS[ending]
        rng, ranges = np.random.default_rng(0), {"digital_range": (-2048, 2047)}
        own = {"transducer_type": "AgAgCl", "physical_dimension": "uV", "prefiltering": EEG_FILTERS}
        signals = [
            signal(1e6 * x, 100, label=name, physical_range=(-409.7, 409.55), **own, **ranges)
            for name, x in zip(eeg.ch_names, eeg.get_data(), strict=True)
        ]
        chin = {"physical_dimension": "mV", "prefiltering": "HP:10Hz LP:45Hz"}
        signals += [
            signal(rng.normal(size=2000), 100, label="EMG chin", **chin),
            signal(rng.normal(96, 1, 20), 1, label="SpO2", physical_dimension="%"),
            signal(rng.normal(size=800), 40, label="Resp", transducer_type="Belt"),
        ]
        file([*signals, *others], **options).write(tmp_path / f"in.{ending}")
        return tmp_path / f"in.{ending}"

    return write


@pytest.mark.parametrize("endings", [("edf", "edf"), ("bdf", "bdf"), ("edf", "bdf")])
def test_each_signal_keeps_its_fields_and_its_measured_integers(write_night, command, endings):
    source = write_night(endings[0])
    target = source.with_name(f"out.{endings[1]}")
    assert "does not hold" not in command("repair", source, target)
    before, after = stored(source).signals, stored(target).signals
    assert list(map(fields, after)) == list(map(fields, before))
    changed = [np.flatnonzero(a.digital != b.digital) for a, b in zip(before, after, strict=True)]
    assert len(changed[1]) > 90
    assert set(np.concatenate(changed)) <= set(range(500, 600))
    assert sum(map(len, changed)) == len(changed[1])


def test_an_inverted_range_and_decimal_commas_are_kept(write_night, command):
    source = write_night()
    content = source.read_bytes().replace(b"-409.7  ", b"low     ")
    source.write_bytes(content.replace(b"409.55  ", b"-409,7  ").replace(b"low     ", b"409,55  "))
    command("repair", source, target := source.with_name("out.edf"))
    assert stored(target).signals[0].physical_range == (409.55, -409.7)
    assert_array_equal(*(read(path).inst.get_data([0]) for path in (source, target)))


@pytest.mark.parametrize(("peak", "keeps_steps"), [(500, True), (9000, False)])
def test_a_fill_beyond_the_range_widens_only_that_signal(write_night, peak, keeps_steps):
    raw, header = read(source := write_night(), preload=True)
    raw[0, 100] = 1e-6 * peak
    write(raw, target := source.with_name("out.edf"), header)
    first, second, *_ = stored(target).signals
    assert (first.data[100], first.prefiltering) == (pytest.approx(peak, abs=0.11), EEG_FILTERS)
    assert (
        np.array_equal(first.digital[:100], stored(source).signals[0].digital[:100]) == keeps_steps
    )
    assert second.physical_range == (-409.7, 409.55)


def test_a_slow_electrode_keeps_its_rate_unless_it_was_repaired(write_night, command):
    ecg = edfio.EdfSignal(np.sin(np.arange(4000.0)), 200, label="ECG", physical_dimension="mV")
    source = write_night("edf", ecg)
    said = command("repair", source, target := source.with_name("out.edf"))
    signals = stored(target).signals
    assert [signal.sampling_frequency for signal in signals[:3]] == [100, 200, 100]
    assert f"the own rate of {signals[1].label} (100 Hz)." in said
    assert_array_equal(signals[0].digital, stored(source).signals[0].digital)


def test_biosemis_status_keeps_all_its_bits_and_the_file_stays_plain(write_night, command):
    bits = (np.arange(2000) // 100 + (1 << 16) + (1 << 20) - (1 << 23)).astype(np.int32)
    source = write_night("bdf", edfio.BdfSignal.from_digital(bits, 100, label="Status"))
    command("repair", source, target := source.with_name("out.bdf"))
    assert_array_equal(stored(target).get_signal("Status").digital, bits)
    assert stored(target).reserved == ""


def test_bdf_takes_what_is_too_wide_for_edf(tmp_path, eeg):
    codes = np.arange(2000.0) // 10 % 2 * 70001
    status = mne.io.RawArray(codes[None], mne.create_info(["Status"], 100, "stim"))
    eeg[0, 100] = 1.0
    write(eeg.add_channels([status], force_update_info=True), tmp_path / "out.bdf")
    written = mne.io.read_raw(tmp_path / "out.bdf")
    assert_array_equal(written.get_data("Status")[0], codes)
    assert_allclose(written.get_data("eeg"), eeg.get_data("eeg"), atol=4e-8)


def test_the_patient_the_recording_and_its_records_are_kept(write_night, command):
    source = write_night(
        patient=edfio.Patient(code="P1", name="Mxller", additional=["left", "handed"]),
        recording=edfio.Recording(startdate=date(2020, 1, 2), investigator_technician_code="NN"),
        starttime=time(3, 4, 5, 250_000),
        data_record_duration=2,
        annotations=[edfio.EdfAnnotation(1.5, None, "go")],
    )
    source.write_bytes(source.read_bytes().replace(b"Mxller", b"M\xfcller"))
    command("repair", source, target := source.with_name("out.edf"))
    file = stored(target)
    assert file.local_patient_identification == "P1 X X Muller left handed"
    assert file.local_recording_identification == "Startdate 02-JAN-2020 X NN X"
    assert (file.starttime, file.data_record_duration) == (time(3, 4, 5, 250_000), 2)
    assert [(note.onset, note.text) for note in file.annotations] == [(1.5, "go")]


def test_free_text_becomes_a_subfield_when_annotations_make_it_edf_plus(write_night):
    file = stored(source := write_night())
    file.local_patient_identification, file.local_recording_identification = "Jo Doe", "Night 2"
    file.write(source)
    raw, header = read(source, preload=True)
    write(raw, target := source.with_name("out.edf"), header)
    assert stored(target).local_patient_identification == "Jo Doe"
    write(raw.set_annotations(mne.Annotations(1, 1, "BAD_x")), target, header)
    assert stored(target).patient.code == "Jo_Doe"
    assert stored(target).recording.equipment_code == "Night_2"


def test_a_unit_with_zero_bytes_is_not_rescaled(write_night, command):
    source = write_night()
    before = stored(source).signals[0].data
    source.write_bytes(source.read_bytes().replace(b"uV      ", b"uV" + bytes(6)))
    command("repair", source, target := source.with_name("out.edf"))
    assert_array_equal(stored(target).signals[0].data, before)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HP:DC; LP:41 Hz", (0, 41, 0)),
        ("HP:0 LP:0 N:0", (0, np.inf, 0)),
        ("HP:0,5Hz LP:1.5kHz Notch:60", (0.5, 1500, 60)),
        ("HP: 0.3s LP:70HzN:50Hz", (0.5305, 70, 50)),
        ("Gain:200", (0, np.inf, 0)),
    ],
)
def test_filters_as_recorders_spell_them(write_night, text, expected):
    source = write_night("edf", edfio.EdfSignal(np.ones(2000), 100, label="X", prefiltering=text))
    assert read(source).header.filters["X"] == pytest.approx(expected, rel=1e-3)


def test_fif_states_the_filters_of_the_electrodes_and_names_the_others(write_night, command):
    source = write_night()
    said = command("repair", source, target := source.with_name("out_raw.fif"))
    info = mne.io.read_info(target)
    assert (info["highpass"], info["lowpass"]) == pytest.approx((0.3, 35))
    assert "the filters of EMG chin; the frequency of the notch filter" in said
    assert "Highest filter" not in said


def test_each_channels_filters_pass_through_brainvision(write_night, command):
    source = write_night()
    said = command("repair", source, between := source.with_name("between.vhdr"))
    said += command("repair", between, target := source.with_name("out.edf"))
    assert "filter" not in said
    before, after = ([s.prefiltering for s in stored(path).signals] for path in (source, target))
    assert after == before


@pytest.mark.parametrize("ending", ["vhdr", "edf", "bdf", "set"])
def test_the_filters_of_a_recording_are_kept_or_named(tmp_path, eeg, ending):
    eeg.filter(1, 30).info["line_freq"] = 50
    absent = write(eeg.rename_channels({"Fz": "EEG Fz"}), target := tmp_path / f"out.{ending}")
    info = mne.io.read_raw(target, verbose="error").info
    is_named = any(text.startswith("the filters of") for text in absent)
    assert is_named == (ending == "set") == ((info["highpass"], info["lowpass"]) != (1, 30))
    if ending == "edf":  # the mains' frequency is no notch filter
        assert stored(target).signals[0].prefiltering == "HP:1Hz LP:30Hz"


RECORDER = """Brain Vision Data Exchange Header File Version 1.0
; Data created by the Vision Recorder

[Common Infos]
Codepage={codepage}
DataFile=in.eeg
MarkerFile=in.vmrk
DataFormat=BINARY
DataOrientation=MULTIPLEXED
NumberOfChannels=4
SamplingInterval=10000

[Binary Infos]
BinaryFormat=INT_16

[Channel Infos]
Ch1=Fz,FCz,0.5,µV
Ch2=C3,FCz,0.0488281,µV
Ch3=C 4,A1,0.1
Ch4=Temp,,0.01,°C

[Coordinates]
Ch1=1,45,90
Ch2=1,-45,0
Ch3=1,45,0
Ch4=0,0,0

[Comment]

A m p l i f i e r  S e t u p
============================

Channels
--------
#     Name      Phys. Chn.    Resolution / Unit   Low Cutoff [s]   High Cutoff [Hz]   Notch [Hz]
1     Fz          1                0.5 µV             10              40              50
2     C3          2          0.0488281 µV             10              40              50
3     C 4         3                0.1 µV             10              40              50
4     Temp        4               0.01 °C             DC              30              Off

S o f t w a r e  F i l t e r s
==============================
Disabled

Impedance [kOhm] at 12:00:00 :
Fz:          4
[Prüfer]
"""
MARKERS = [
    "New Segment,,1,1,0,20200101120000000000",
    "Stimulus,S  1,300,1,0",
    "Comment,Crack,700,5,2",
    "Comment,Crack,700,5,3",
    "New Segment,,1001,1,0,20200101120500250000",
]


@pytest.fixture(params=["UTF-8", "ANSI"])
def recorded(request, tmp_path, eeg):
    """A file as BrainVision Recorder writes it."""
    options = {"encoding": "cp1252" if request.param == "ANSI" else "utf-8", "newline": "\r\n"}
    (tmp_path / "in.vhdr").write_text(RECORDER.format(codepage=request.param), **options)
    lines = [
        "Brain Vision Data Exchange Marker File, Version 1.0",
        f"[Common Infos]\nCodepage={request.param}\nDataFile=in.eeg\n[Marker Infos]",
        *(f"Mk{number}={text}" for number, text in enumerate(MARKERS, 1)),
    ]
    (tmp_path / "in.vmrk").write_text("\n".join(lines) + "\n", **options)
    np.rint(eeg.get_data([0, 2, 3, 4]).T * 1e7).astype("<i2").tofile(tmp_path / "in.eeg")
    return tmp_path / "in.vhdr"


def test_brainvision_keeps_its_header_and_its_markers(recorded, command):
    out = recorded.with_name("o.vhdr")
    assert "does not hold" not in command("repair", recorded, out)
    text = out.read_text("utf-8")
    assert text.partition("[Coordinates]")[2].split() == RECORDER.split("[Coordinates]")[1].split()
    assert "Ch2=C3,FCz,0.0488281,µV\nCh3=C 4,A1,0.1,µV\nCh4=Temp,,0.01,°C" in text
    markers = out.with_suffix(".vmrk").read_text("utf-8").splitlines()[-5:]
    assert [line.partition("=")[2] for line in markers] == MARKERS
    before = np.fromfile(recorded.with_suffix(".eeg"), "<i2")
    assert_array_equal(np.fromfile(out.with_suffix(".eeg"), "<f4"), before)


def test_other_formats_name_the_dates_that_they_lose(recorded, command):
    said = command("repair", recorded, target := recorded.with_name("out.edf"))
    assert "the dates of the segments" in said
    filters = [signal.prefiltering for signal in stored(target).signals]
    assert filters == ["HP:0.0159155Hz LP:40Hz N:50Hz"] * 3 + ["LP:30Hz"]


def test_coordinates_do_not_outlive_a_new_montage(recorded, command):
    said = command("repair", recorded, out := recorded.with_name("o.vhdr"), "--montage", "10-20")
    assert "the positions" in said
    assert "[Coordinates]" not in out.read_text("utf-8")


def test_a_night_in_records_of_half_a_minute_is_written(tmp_path):
    """Its length over a rate such as 34 / 30 Hz is not exact in floating point."""
    sizes, rng = {"Fz": 300, "SpO2": 30, "Event": 34}, np.random.default_rng(0)
    signals = [
        edfio.EdfSignal(rng.normal(size=size), size / 30, label=name)
        for name, size in sizes.items()
    ]
    content = edfio.Edf(signals, data_record_duration=30).to_bytes()
    header, record = content[:1024], content[1024:]
    (source := tmp_path / "in.edf").write_bytes(
        header[:236] + b"221     " + header[244:] + record * 221
    )
    raw, stated = read(source, preload=True)
    assert write(raw, tmp_path / "out.edf", stated)[-1] == "the own rate of Event (1.13333 Hz)"
    assert [s.sampling_frequency for s in stored(tmp_path / "out.edf").signals] == [10, 1, 10]
