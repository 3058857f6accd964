import errno
import json
import os
import shutil
import tracemalloc
from dataclasses import replace
from datetime import UTC, datetime

import edfio
import mne
import mne_bids
import numpy as np
import pybv
import pytest

from eegcomplete.apps.cli import main
from eegcomplete.apps.formats import brainvision, fif, readback, reading, table
from eegcomplete.recordings import repairing

DATE = datetime(2019, 5, 6, 7, 8, 9, tzinfo=UTC)
AUX = 6 + np.sin(np.arange(2000.0))


def stored(header):
    """Return the last channel's numbers and unit, without MNE."""
    lines = header.read_text("utf-8").splitlines()
    entries = [line.split(",") for line in lines if line.startswith("Ch")]
    numbers = np.fromfile(header.with_suffix(".eeg"), "<f4").reshape(-1, len(entries))
    return numbers[:, -1] * float(entries[-1][2]), entries[-1][3]


def write_edf(small, values, unit, rate=100, annotations=None):
    path, raw = small.add(small.raw, "EDF"), small.raw
    signals = [
        edfio.EdfSignal(1e6 * x, 100, label=name, physical_dimension="uV")
        for name, x in zip(raw.ch_names, raw.get_data(), strict=True)
    ]
    last = edfio.EdfSignal(values, rate, label="Aux", physical_dimension=unit)
    edfio.Edf([*signals, last], annotations=annotations).write(path.fpath)


def with_meg(raw, eeg=True):
    info = mne.create_info(["MEG 0111", "MEG 0121"], 100, "mag")
    data = 1e-12 * np.random.default_rng(0).normal(size=(2, raw.n_times))
    meg = mne.io.RawArray(data, info)
    both = raw.copy().add_channels([meg], force_update_info=True) if eeg else meg
    both.info["dev_head_t"] = mne.transforms.Transform("meg", "head")
    both.info["bads"] = ["MEG 0121", *["C3"] * eeg]
    return both.set_meas_date(DATE)


@pytest.mark.filterwarnings("ignore:Encountered unsupported")
@pytest.mark.parametrize(
    ("format", "kind", "in_file", "in_table", "unit", "factor"),
    [
        ("BrainVision", "RESP", "ARU", "ARU", "ARU", 1),
        ("BrainVision", "GSR", "µS", "µS", "µS", 1),
        ("BrainVision", "GSR", "µS", "S", "µS", 1),
        ("EDF", "TEMP", "degC", "n/a", "degC", 1),
        ("EDF", "MISC", "", "%", "%", 1),
        ("EDF", "EEG", "", "µV", "µV", 1),
        ("EDF", "ECG", "mV", "mV", "µV", 1000),
        ("EDF", "MISC", "mV", "n/a", "µV", 1000),
        ("EEGLAB", "RESP", "", "ARU", "ARU", 1),
        ("EEGLAB", "MISC", "", "n/a", "µV", 1),
    ],
)
def test_a_channel_keeps_its_physical_value(small, format, kind, in_file, in_table, unit, factor):
    data, names = small.raw.get_data(), [*small.raw.ch_names, "Aux"]
    if format == "EDF":
        write_edf(small, AUX, in_file)
    elif format == "EEGLAB":
        info = mne.create_info(names, 100, "eeg")
        small.add(mne.io.RawArray(np.vstack([data, 1e-6 * AUX]), info), format)
    else:
        pybv.write_brainvision(
            data=np.vstack([data, AUX]),
            sfreq=100,
            ch_names=names,
            unit=["µV"] * 16 + [in_file],
            fname_base=small.path.fpath.stem,
            folder_out=small.path.directory,
            overwrite=True,
        )
    small.channels(("Aux", kind, in_table))
    small.repair()
    numbers, stated = stored(small.one("*.vhdr"))
    np.testing.assert_allclose(numbers, factor * AUX, rtol=1e-4)
    assert stated == small.table("*channels.tsv")[-1]["units"] == unit


def test_a_unit_that_both_the_reader_and_the_table_give_counts_once(small):
    write_edf(small, AUX, "")
    small.channels(("Aux", "EEG", "µV"))
    small.repair(reader={"units": {"Aux": "uV"}})
    numbers, stated = stored(small.one("*.vhdr"))
    assert (numbers.mean(), stated) == (pytest.approx(6, rel=1e-3), "µV")


def test_measured_samples_of_a_brainvision_file_keep_every_bit(small):
    small.repair()
    assert small.one("*.eeg").read_bytes() == small.path.fpath.with_suffix(".eeg").read_bytes()


def test_the_table_tells_of_the_channels_that_were_written(small):
    write_edf(small, AUX[:20], "%", rate=1, annotations=[])
    more = [("Aux", "n/a", "%", 1), ("EDF Annotations", "MISC", "n/a", 1), ("Ref", "REF", "µV", 1)]
    small.channels(*more, sampling_frequency=100)
    assert "lacks: Ref." in small.repair().recordings[0].message
    last = small.table("*channels.tsv")[-1]
    assert (last["name"], last["type"], last["sampling_frequency"]) == ("Aux", "n/a", "100")


def test_the_reader_takes_the_option_that_its_error_names(small, capsys):
    write_edf(small, AUX, "uV", annotations=[edfio.EdfAnnotation(1, None, "Pruef")])
    small.channels(("Aux", "MISC", "µV"))
    path = small.path.fpath
    path.write_bytes(path.read_bytes().replace(b"Pruef", b"Pr\xfcfe"))
    command = ["bids", str(small.root), str(small.out), "--no-report"]
    assert main(command) == 1
    assert "--reader encoding=latin1" in capsys.readouterr().out
    assert main([*command, "--reader", "encoding=latin1"]) == 0
    assert list(small.result().annotations.description) == ["Prüfe"]


def test_dates_are_kept_from_the_file_and_from_the_table_of_scans(small):
    small.add(small.raw.set_meas_date(DATE), "EDF")
    scans = small.root / "sub-01" / "sub-01_scans.tsv"
    rows = (f"eeg/{small.path.basename}", "1920-01-02T03:04:05Z", "x"), ("anat/t1.nii", "n/a", "y")
    small.write(scans, ("filename", "acq_time", "operator"), *rows)
    small.repair()
    assert mne.io.read_raw(small.one("*.vhdr")).info["meas_date"] == DATE
    assert small.result().info["meas_date"] == datetime(1920, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert [row["operator"] for row in small.table("*scans.tsv")] == ["x"]


def write_mixed_study(small):
    """EEG, iEEG and MEG, with the sidecars that tie a recording to other files."""
    root, raw = small.root, small.raw
    raw[:, 500:700] = 0
    small.add(raw)
    for file in root.rglob("*electrodes.json"):
        file.unlink()
    (root / "stimuli" / "faces").mkdir(parents=True)
    (root / "stimuli" / "faces" / "a.png").write_bytes(b"picture")
    head = ("onset", "duration", "trial_type", "stim_file")
    small.write("events.tsv", head, (1, 0, "go", "faces/a.png"))
    levels = {"trial_type": {"Description": "Kind", "Levels": {"go": "Press"}}}
    (root / "task-a_events.json").write_text(json.dumps(levels))

    depth = raw.copy().set_montage(None).set_channel_types(dict.fromkeys(raw.ch_names, "seeg"))
    folder = small.add(depth, datatype="ieeg", subject="02", session="x", fresh=False).directory
    for file in [*folder.glob("*electrodes*"), *folder.glob("*coordsystem*")]:
        file.unlink()
    (root / "sourcedata").mkdir()
    (root / "sourcedata" / "ct.nii").write_bytes(b"image")
    for space, more in {"ACPC": {"IntendedFor": "sourcedata/ct.nii"}, "MNI305": {}}.items():
        stem = f"sub-02_ses-x_space-{space}"
        rows = [(name, x, len(space), 0, 2) for x, name in enumerate(raw.ch_names)]
        small.write(folder / f"{stem}_electrodes.tsv", ("name", "x", "y", "z", "size"), *rows)
        system = {"iEEGCoordinateSystem": space, "iEEGCoordinateUnits": "mm"} | more
        (folder / f"{stem}_coordsystem.json").write_text(json.dumps(system))

    empty = {"subject": "emptyroom", "session": "20190506", "task": "noise"}
    room = small.add(with_meg(raw, eeg=False), "FIF", "meg", fresh=False, **empty)
    meg = small.add(with_meg(raw), "FIF", "meg", "03", fresh=False)
    link = {"AssociatedEmptyRoom": room.fpath.relative_to(root).as_posix()}
    mne_bids.update_sidecar_json(meg.copy().update(extension=".json"), link)
    (meg.directory / "sub-03_acq-crosstalk_meg.fif").write_bytes(b"matrix")


@pytest.mark.parametrize("keep_names", [False, True])
def test_the_official_validator_accepts_the_derivative(small, validator_errors, keep_names):
    write_mixed_study(small)
    assert keep_names or validator_errors(small.root) == []
    result = small.repair(keep_names=keep_names, report=not keep_names)
    assert [each.status for each in result.recordings] == ["done"] * 4
    assert validator_errors(small.out) == []

    assert small.one("a.png").read_bytes() == b"picture"
    assert small.one("*crosstalk_meg.fif").read_bytes() == b"matrix"
    assert small.json("*ACPC_coordsystem.json")["IntendedFor"] == "bids:raw:sourcedata/ct.nii"
    assert "IntendedFor" not in small.json("*MNI305_coordsystem.json")
    assert {small.table(f"*{s}_electrodes.tsv")[0]["y"] for s in ("ACPC", "MNI305")} == {"4", "6"}
    room = small.json("sub-03_task*_meg.json")["AssociatedEmptyRoom"]
    assert (small.out / room.removeprefix("bids::")).is_file()
    if keep_names:  # without stimuli it is not valid, so the validator does judge
        small.one("a.png").unlink()
        assert {e["code"] for e in validator_errors(small.out)} == {"STIMULUS_FILE_MISSING"}


def test_a_meg_recording_has_its_eeg_repaired_in_as_many_parts_as_it_needs(
    small, monkeypatch, make_raw, validator_errors
):
    raw = with_meg(make_raw(60))
    raw = mne.concatenate_raws([raw.copy() for _ in range(6)]).set_annotations(None)
    small.add(raw, "FIF", "meg")
    monkeypatch.setattr(fif, "_LARGEST", "2.5MB")
    (result,) = small.repair(picks="eeg").recordings
    assert (result.rebuilt, result.still_bad) == ("C3", "MEG 0121")
    assert len(list(small.out.rglob("*.fif"))) > 1
    written = small.result("*_split-01_desc-repaired_meg.fif")
    assert (written.info["bads"], written.info["meas_date"]) == (["MEG 0121"], DATE)
    np.testing.assert_allclose(written.get_data("mag"), raw.get_data("mag"), rtol=1e-6)
    assert validator_errors(small.out) == []


def test_kept_names_are_found_as_a_pipeline_looks_for_raw_data(small):
    assert main(["bids", str(small.root), str(small.out), "--no-report", "--keep-names"]) == 0
    path = mne_bids.BIDSPath("01", task="a", datatype="eeg", root=small.out)
    assert mne_bids.read_raw_bids(path, verbose="error").ch_names == small.raw.ch_names
    with pytest.raises(FileExistsError, match="written with --keep-names"):
        small.repair()


def test_a_recording_of_epochs_is_not_filled_across_them(small):
    sidecar = small.path.copy().update(extension=".json")
    mne_bids.update_sidecar_json(sidecar, {"RecordingType": "epoched", "EpochLength": 1})
    with pytest.warns(RuntimeWarning, match="holds epochs"):
        assert small.repair().failed


@pytest.mark.parametrize("name", ["task-a_events.tsv", "sub-01/eeg/sub-01_task-a_events.tsv"])
def test_a_sidecar_that_comes_or_goes_puts_the_result_out_of_date(small, name):
    small.repair()
    small.write(small.root / name, ("onset", "duration", "trial_type"), (1, 2, "BAD_moved"))
    with pytest.warns(RuntimeWarning, match=f"out of date: {name} changed"):
        assert small.repair().failed
    small.repair(overwrite=True)
    assert len(small.result().annotations) == 1

    for file in [small.root / name, *small.root.rglob("*_space-*")]:
        file.unlink()
    assert small.repair(overwrite=True).n_reused == 0
    assert [*small.out.rglob("*events*"), *small.out.rglob("*_space-*")] == []


def test_no_report_outlives_the_result_that_it_tells_of(small):
    small.repair(report=True)
    assert len(list(small.out.rglob("*.html"))) == 2
    small.repair(max_gap=0.2, overwrite=True)
    assert list(small.out.rglob("*.html")) == []


def test_a_full_disk_is_named_and_leaves_nothing_behind(small, monkeypatch):
    def fill_up(raw, path, *rest):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setitem(table.DERIVATIVE, "eeg", replace(table.BRAINVISION, write=fill_up))
        with pytest.warns(RuntimeWarning, match="no space left on the disk.*Free some space"):
            small.repair()
    assert [*small.out.glob("sub-*"), *small.out.rglob(".eegcomplete*")] == []
    assert not small.repair().failed


def test_a_changed_sample_is_refused(small, monkeypatch):
    def spoil(raw, *rest):
        return brainvision.write(raw.copy().apply_function(lambda x: -x, "Fz"), *rest)

    monkeypatch.setitem(table.DERIVATIVE, "eeg", replace(table.BRAINVISION, write=spoil))
    with pytest.warns(RuntimeWarning, match="would change the samples of Fz"):
        assert small.repair().failed


def test_a_large_recording_is_never_held_in_memory(small, monkeypatch, make_raw):
    short = make_raw(60)
    long = mne.io.RawArray(np.tile(short.get_data(), 60), short.info)
    long.info["bads"] = ["C3"]
    small.add(short, run=2)
    small.add(long, run=1, fresh=False)
    monkeypatch.setattr(reading, "_MOST_IN_MEMORY", 2**20)
    monkeypatch.setattr(brainvision, "_BLOCK", 2**16)
    monkeypatch.setattr(readback, "_BLOCK", 2**16)

    def untraced(function):  # finding and filling have their own tests
        def call(*arguments):
            peaks.append(tracemalloc.get_traced_memory()[1])
            result = function(*arguments)
            tracemalloc.reset_peak()
            return result

        return call

    peaks = []
    for name in ("examine", "finish"):
        monkeypatch.setattr(repairing, name, untraced(getattr(repairing, name)))
    tracemalloc.start()
    try:
        first, _ = small.repair().recordings
        peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert (first.rebuilt, "run-2" in first.learned_from) == ("C3", True)
    if not mne.utils.check_version("mne", "1.13"):  # 1.10 loads a file in blocks of 100 MB
        peaks = peaks[-1:]
    assert max(peaks) < 0.6 * long.get_data().nbytes
    assert list(small.out.rglob(".eegcomplete*")) == []


def places(raw):
    return np.array([channel["loc"][:3] for channel in raw.info["chs"]])


def test_each_run_keeps_the_positions_of_its_data_file(small, validator_errors):
    sources = []
    for run, size in [(1, 0.9), (2, 0.8)]:
        points = dict(zip(small.raw.ch_names, size * places(small.raw), strict=True))
        montage = mne.channels.make_dig_montage(points, coord_frame="head")
        path = small.add(small.raw.copy().set_montage(None), "EEGLAB", fresh=run == 1, run=run)
        small.raw.copy().set_montage(montage).export(path.fpath, overwrite=True)
        sources.append(mne.io.read_raw(path.fpath, verbose="error"))
    assert [each.message for each in small.repair().recordings] == ["", ""]
    for run, source in enumerate(sources, 1):
        written = small.result(f"*run-{run}*.vhdr")
        np.testing.assert_allclose(places(written), places(source), atol=1e-8)
    assert validator_errors(small.out) == []


@pytest.mark.parametrize(("datatype", "kind"), [("eeg", "eeg"), ("ieeg", "ecog")])
def test_the_positions_of_a_montage_come_and_go_with_it(small, validator_errors, datatype, kind):
    raw = small.raw.copy().set_montage(None)
    small.add(raw.set_channel_types(dict.fromkeys(raw.ch_names, kind)), datatype=datatype)
    small.repair()  # for iEEG, MNE-BIDS has written a table without a position
    small.repair(montage="10-20", overwrite=True)
    np.testing.assert_allclose(places(small.result()), places(small.raw), atol=1e-6)
    assert validator_errors(small.out) == []
    small.repair(overwrite=True)
    assert not np.isfinite(places(small.result())).any()


def test_kit_keeps_its_marker_coils_and_has_its_meg_repaired(
    small, make_raw, write_kit, validator_errors
):
    path = small.add(with_meg(small.raw, eeg=False), "FIF", "meg")
    for file in [path.fpath, small.sidecar("channels.tsv"), *small.root.rglob("*scans.tsv")]:
        file.unlink()
    counts = np.rint(make_raw(n_channels=32).get_data() * 1e7)
    counts[3, 500:560] = 0
    write_kit(path.fpath.with_suffix(".con"), counts, np.zeros((3, 2000)))
    names = ["sub-01_task-a_acq-pre_markers.mrk", "sub-01_task-a_acq-post_markers.sqd"]
    for name in names:
        (path.directory / name).write_text(name)
    (result,) = small.repair(reader={"stim": None}).recordings
    assert result.repaired_percent == pytest.approx(100 * 60 / counts.size, rel=0.1)
    assert [small.one(name).read_text() for name in names] == names
    assert validator_errors(small.out) == []


@pytest.mark.parametrize("ending", ["", ".pdf"])
def test_a_bti_folder_becomes_fif(small, write_bti, ending):
    counts = np.rint(small.raw.get_data() * 1e7)
    shutil.rmtree(small.root / "sub-01")
    write_bti(small.root / f"sub-01/meg/sub-01_task-a_meg{ending}", counts)
    assert not small.repair().failed
    np.testing.assert_allclose(small.result("*meg.fif").get_data(), counts * 1e-14, rtol=1e-6)


def test_the_dates_of_segments_and_the_filters_reach_the_derivative(small):
    small.add(small.raw.filter(1, 30), "EDF")
    small.repair()
    info = mne.io.read_raw(small.one("*.vhdr")).info
    assert (info["highpass"], info["lowpass"]) == (1, 30)
    markers = small.add(small.raw).fpath.with_suffix(".vmrk")
    with markers.open("a") as file:
        file.write("Mk1=New Segment,,1,1,0,20200101120000000000\n")
        file.write("Mk2=New Segment,,1001,1,0,20200101120500250000\n")
    small.repair(overwrite=True)
    assert "New Segment,,1001,1,0,20200101120500250000" in small.one("*.vmrk").read_text()


@pytest.mark.parametrize("pattern", ["*.eeg", "*_log.h5"])
def test_a_result_that_was_cut_short_is_made_again(small, pattern):
    small.repair()
    size = small.one(pattern).stat().st_size
    os.truncate(small.one(pattern), size // 2)
    assert (small.repair().n_reused, small.one(pattern).stat().st_size) == (0, size)


def test_a_shorter_table_is_an_edit_unless_it_stops_within_a_line(small):
    small.repair()
    table = small.one("*channels.tsv")
    table.write_bytes(edited := table.read_bytes().replace(b"\tgood", b"\tbad", 1))
    assert small.repair().n_reused == 1
    table.write_bytes(edited[:-9])
    with pytest.warns(RuntimeWarning, match="channels.tsv changed. Ask to overwrite"):
        small.repair()
    assert table.read_bytes() == edited[:-9]


def test_a_record_without_sizes_still_counts(small):
    small.repair()
    record = {key: value for key, value in small.json("*repair.json").items() if key != "sizes"}
    small.one("*repair.json").write_text(json.dumps(record))
    assert small.repair().n_reused == 1


def test_no_memory_map_ends_in_the_derivative(small, windows):
    assert not small.repair().failed
    assert (windows, [*small.out.rglob(".eegcomplete*"), *small.out.rglob("samples")]) == ([], [])
