import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import mne
import numpy as np
import pytest

import eegcomplete
from eegcomplete import datasets
from eegcomplete.apps import commands
from eegcomplete.apps.cli import main
from eegcomplete.apps.drafts import draft_of, sweep
from eegcomplete.apps.formats import reading


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Work in a folder that holds one damaged recording, and return the undamaged one."""
    monkeypatch.chdir(tmp_path)
    raw = datasets.simulate(20, n_channels=19, sfreq=100)
    datasets.damage(raw, {"spans": 0.05})[0].save("in_raw.fif", verbose=False)
    return raw


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        returned, said = main(line.split()), capsys.readouterr()
        assert returned == status, said.err
        return said.err if status else said.out

    return run


def files():
    return sorted(os.listdir())


def read(name):
    return reading.read(Path(name)).inst


def error(inst, truth, lost):
    true = truth.get_data()[lost]
    return np.linalg.norm(inst.get_data()[lost] - true) / np.linalg.norm(true)


def test_repair_writes_the_recording_and_its_log(truth, run):
    said = run("repair in_raw.fif out.fif")
    assert files() == ["in_raw.fif", "out.fif", "out_log.h5"]
    before, log = read("in_raw.fif").get_data(), eegcomplete.read_log("out_log.h5")
    assert log.summary() in said
    assert np.array_equal(log.repaired, np.isnan(before))
    assert np.array_equal(read("out.fif").get_data()[~log.repaired], before[~log.repaired])
    assert error(read("out.fif"), truth, log.repaired) < 0.6


def test_repair_takes_epochs_and_writes_a_report(truth, run):
    epochs = datasets.simulate_epochs(20, n_channels=19, sfreq=100)
    damaged, lost = datasets.damage(epochs)
    damaged.save("in-epo.fif", verbose=False)
    run("repair in-epo.fif out-epo.fif --report")
    assert error(read("out-epo.fif"), epochs, lost) < 0.6
    assert np.array_equal(eegcomplete.read_log("out-epo_log.h5").std > 0, lost)
    assert "<img" in Path("out-epo_report.html").read_text(encoding="utf-8")


def test_a_page_does_not_blame_the_repair_for_marks_that_were_typed(truth, run, monkeypatch):
    monkeypatch.setattr("eegcomplete.viz.pages.review.pictures", lambda *_: [])
    truth.set_annotations(mne.Annotations(np.arange(2, 18, 2), 0, "tone")).save("a_raw.fif")
    Path("m.csv").write_text("onset,duration,description,channel\n2,1,BAD_move,\n6,1,BAD_pop,O1\n")
    run("repair a_raw.fif out.fif --bads Cz --annotations m.csv --report")
    page = Path("out_report.html").read_text(encoding="utf-8")
    assert "6 → 7" in page
    assert "over the 18 channels" in page


def test_typed_bads_montage_and_annotations_are_repaired(truth, run):
    truth.copy().rename_channels(lambda name: f"EEG {name.upper()}").export("in.edf", verbose=False)
    Path("m.csv").write_text("onset,duration,description,channel\n2,1,BAD_pop,o1\n")
    run("repair in.edf out.vhdr --bads cz, Pz --montage 10-20 --annotations m.csv")
    log = eegcomplete.read_log("out_log.h5")
    assert log.rebuilt == ("EEG CZ", "EEG PZ")
    assert log.share_by_channel()["EEG O1"] == 0.05
    assert error(read("out.vhdr"), truth, log.repaired) < 0.8


def test_a_channel_that_is_not_eeg_is_left_alone(truth, run):
    run("repair in_raw.fif out.fif --not-eeg fp1 --bads fp1")
    before, after = read("in_raw.fif"), read("out.fif")
    assert (after.get_channel_types("Fp1"), after.info["bads"]) == (["bio"], ["Fp1"])
    assert np.array_equal(after.get_data("Fp1"), before.get_data("Fp1"), equal_nan=True)


def test_a_large_recording_is_repaired_in_a_memory_map_alike(truth, run, monkeypatch):
    run("repair in_raw.fif small.fif")
    monkeypatch.setattr(reading, "_MOST_IN_MEMORY", 0)
    with reading.loaded(Path("in_raw.fif"), Path("large.fif")) as (raw, _):
        assert raw.preload
        assert [path.stat().st_size for path in Path().glob(".*/samples")] == [19 * 2000 * 8]
    run("repair in_raw.fif large.fif")
    assert np.array_equal(read("large.fif").get_data(), read("small.fif").get_data())
    assert files() == ["in_raw.fif", "large.fif", "large_log.h5", "small.fif", "small_log.h5"]


@pytest.mark.parametrize("name", ["out.vhdr", "out.eeg", "out_log.h5"])
def test_nothing_is_overwritten_unasked(truth, run, name):
    Path(name).write_text("mine")
    assert f"{name} exists" in run("repair in_raw.fif out.vhdr", 1)
    assert (files(), Path(name).read_text()) == (["in_raw.fif", name], "mine")
    run("repair in_raw.fif out.vhdr --overwrite")
    assert Path(name).stat().st_size > 100


def test_the_inputs_data_file_is_never_replaced(truth, run):
    run("repair in_raw.fif old.vhdr")
    Path("old.vhdr").rename("renamed.vhdr")
    assert "is the input" in run("repair renamed.vhdr old.vhdr --overwrite", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in_raw.fif ./in_raw.fif --overwrite", "is the input"),
        ("absent.edf out.fif", "no file absent.edf"),
        ("in_raw.fif out.csv", "must end in .fif"),
        ("in_raw.fif nowhere/out.fif", "folder nowhere does not exist"),
        ("in_raw.fif out.fif --bads Fq1", "Did you mean"),
        ("in_raw.fif out.fif --report out.fif", "must end in .html"),
        ("in_raw.fif out.edf --bads Cz --max-error 0.01", "would lose the bad channels"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(truth, run, arguments, message):
    assert message in run(f"repair {arguments}", 1)
    assert files() == ["in_raw.fif"]


@pytest.mark.parametrize("name", ["junk.fif", "junk.edf", "junk.vhdr", "junk.set", "junk.docx"])
def test_an_unreadable_file_is_named(truth, run, name):
    Path(name).write_text("This is no recording.\n" * 50)
    assert f"{name} cannot be read" in run(f"repair {name} out.fif", 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_writing_leaves_no_file(truth, run, monkeypatch, number):
    save = mne.io.BaseRaw.save

    def interrupted(*args, **kwargs):
        save(*args, tmax=1, **kwargs)
        signal.raise_signal(number)

    monkeypatch.setattr(mne.io.BaseRaw, "save", interrupted)
    assert "interrupted" in run("repair in_raw.fif out.fif", 130)
    assert files() == ["in_raw.fif"]


def run_apart(setup, line):
    """Run the command in a process of its own, after some statements."""
    code = f"{setup}\nfrom eegcomplete.apps.cli import main\nraise SystemExit(main({line.split()}))"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_rerun_clears_what_a_killed_run_left(truth, run):
    line = "repair in_raw.fif out.fif.gz"
    kill = "import os, eegcomplete.apps.formats.reading as r; r._MOST_IN_MEMORY = 0\n"
    run_apart(kill + "r.mne.io.BaseRaw.save = lambda *_, **__: os._exit(9)", f"{line} --report")
    assert len(files()) == 4
    run(line)
    assert files() == ["in_raw.fif", "out.fif.gz", "out_log.h5"]


def test_a_live_runs_draft_is_left_alone(truth, run):
    with draft_of(Path("out.fif"), overwrite=True) as draft:
        run("repair in_raw.fif out.fif")
        assert draft.parent.exists()


@pytest.mark.parametrize("name", ["out.fif", "out.vhdr", "out.edf", "out.bdf", "out.set"])
def test_a_full_disk_is_named_and_the_older_result_stays(truth, run, name):
    resource = pytest.importorskip("resource")
    run(f"repair in_raw.fif {name}")
    before, limits = (
        [Path(f).read_bytes() for f in files()],
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (30000, limits[1]))
    try:
        said = run(f"repair in_raw.fif {name} --overwrite --seed 1", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"no space left on the disk for {name}" in said
    assert [Path(f).read_bytes() for f in files()] == before


def test_overwriting_removes_a_stale_report_but_no_page_of_the_users(truth, run):
    run("repair in_raw.fif out.fif --report")
    Path("out.fif").unlink()
    Path("out_log.h5").unlink()
    assert "out_report.html exists" in run("repair in_raw.fif out.fif", 1)
    run("repair in_raw.fif out.fif --overwrite")
    assert files() == ["in_raw.fif", "out.fif", "out_log.h5"]
    Path("out_report.html").write_text("<title>My analysis</title>")
    run("repair in_raw.fif out.fif --overwrite")
    assert "out_report.html" in files()


def test_detect_all_reaches_the_api_as_one_word(monkeypatch, run):
    given = {}
    monkeypatch.setattr(commands, "repair", lambda **options: given.update(options) or 0)
    run("repair in.fif out.fif --detect flat ALL")
    assert given["detect"] == "all"


def test_an_error_without_a_message_is_named(monkeypatch, run):
    def exhausted(**options):
        raise MemoryError

    monkeypatch.setattr(commands, "repair", exhausted)
    assert "error: MemoryError" in run("repair in.fif out.fif", 1)


def test_validate_prints_the_table_of_the_api(truth, run):
    said = run("validate in_raw.fif --kind packets --seed 1")
    assert said.strip() == str(eegcomplete.validate(read("in_raw.fif"), "packets", random_state=1))


def test_the_demo_beats_interpolation_and_keeps_an_older_picture(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    Path("eegcomplete-demo.png").write_text("older")
    said = run("demo")
    assert "simulated" in said
    ours, theirs = map(float, re.search(r"All of it +(\S+) +(\S+)", said).groups())
    assert ours < theirs
    assert Path("eegcomplete-demo.png").read_text() == "older"
    assert Path("eegcomplete-demo-2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("line", ["repair in_raw.fif out.fif.gz --report", "validate in_raw.fif"])
def test_a_memory_map_is_closed_before_it_is_removed(truth, run, windows, monkeypatch, line):
    monkeypatch.setattr(commands, "gettempdir", os.getcwd)
    run(line)
    assert (windows, [name for name in files() if name.startswith(".")]) == ([], [])


def test_a_memory_map_is_closed_after_a_refusal_too(truth, run, windows):
    run("repair in_raw.fif out.edf --bads Cz --max-error 0.01", 1)
    assert (windows, files()) == ([], ["in_raw.fif"])


def test_a_map_that_cannot_be_removed_costs_no_result_and_is_swept_later(truth):
    held = "import eegcomplete.apps.formats.reading as r, pathlib; r._MOST_IN_MEMORY = 0\n"
    held += "unlink = pathlib.Path.unlink\n"
    held += "pathlib.Path.unlink = lambda p: unlink(p / 'x' if p.name == 'samples' else p)"
    assert run_apart(held, "repair in_raw.fif out.fif.gz").returncode == 0
    assert files()[2:] == ["in_raw.fif", "out.fif.gz", "out_log.h5"]
    sweep(Path("out.fif.gz"))
    assert files() == ["in_raw.fif", "out.fif.gz", "out_log.h5"]
