import json
import shutil

import mne
import numpy as np
import pandas as pd
import pytest

import eegcomplete
from eegcomplete.apps.cli import main
from eegcomplete.apps.formats.writing import write
from eegcomplete.recordings import repairing
from eegcomplete.recordings.study import fit_study

RUN = "sub-01/ses-a/eeg/sub-01_ses-a_task-move_run-0{}_{}"


def repair(root, out, **options):
    return eegcomplete.repair_bids(root, out, **{"report": False, "subjects": "01"} | options)


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def error(raw, truth):
    found, true = (each.get_data("C3") for each in (raw, truth))
    return np.std(found - true) / np.std(true)


def by_positions(truth):
    damaged = truth.copy()
    damaged.info["bads"] = ["C3"]
    return eegcomplete.repair(damaged)[0]


def test_a_study_becomes_a_derivative_and_stays_untouched(root, out, truth, read_result):
    before = snapshot(root)
    result = eegcomplete.repair_bids(root, out, report=False)
    assert snapshot(root) == before
    assert json.loads((out / "dataset_description.json").read_text())["DatasetType"] == "derivative"

    raw, true = read_result(out), truth["01", 1]
    assert raw.info["bads"] == []
    assert error(raw, true) < error(by_positions(true), true)
    others = [name for name in raw.ch_names if name != "C3"]
    np.testing.assert_allclose(raw.get_data(others), true.get_data(others), rtol=1e-6)
    assert eegcomplete.read_log(out / RUN.format(1, "desc-repaired_log.h5")).rebuilt == ("C3",)
    channels = pd.read_table(out / RUN.format(1, "desc-repaired_channels.tsv"), index_col="name")
    assert "rebuilt by eegcomplete" in channels.status_description["C3"]
    events = pd.read_table(out / RUN.format(1, "desc-repaired_events.tsv"))
    assert events.equals(pd.read_table(root / RUN.format(1, "events.tsv")))

    summary = pd.read_table(result.summary)
    assert list(summary.status) == ["done"] * 4
    assert list(summary.repaired_percent) == [6.25, 0, 6.25, 0]
    assert summary.learned_from[2] == "sub-02_ses-a_task-move_run-02_eeg.vhdr"
    assert summary.message.isna().all()


def test_real_runs_teach_each_other(motor_imagery, out, read_result):
    root, runs = motor_imagery
    assert not repair(root, out, subjects=None).failed
    for subject in ("01", "02"):
        true = runs[subject, 1]
        assert error(read_result(out, subject), true) < error(by_positions(true), true)


def test_what_is_not_repaired_stays_bad_through_mne_bids(root, out, read_result):
    events = root / RUN.format(1, "events.tsv")
    marks = pd.DataFrame(
        [(2, 1, "BAD_pop", "Fz"), (5, 2, "BAD_ACQ_SKIP", None), (9, 1, "bad_moved", None)],
        columns=["onset", "duration", "trial_type", "channel"],
    )
    pd.concat([pd.read_table(events), marks]).to_csv(events, sep="\t", index=False)
    shutil.rmtree(root / "sub-02")
    for path in [*root.rglob("*run-02*"), *root.rglob("*electrodes.*"), *root.rglob("*coords*")]:
        path.unlink()
    (result,) = repair(root, out).recordings
    assert result.still_bad == "C3"
    assert "set_montage" in result.message

    raw = read_result(out)
    assert raw.info["bads"] == ["C3"]
    bad = [a for a in raw.annotations if a["description"].lower().startswith("bad")]
    assert {(a["onset"], a["duration"]) for a in bad} == {(5, 2), (9, 1)}
    assert len(raw.annotations) - len(bad) == 15

    repair(root, out, montage="10-20", overwrite=True)
    assert read_result(out).info["bads"] == []


def test_intracranial_data_without_tables_gets_them(tmp_path, out):
    raw = eegcomplete.datasets.simulate(20, n_channels=8, sfreq=100).set_montage(None)
    damaged, lost = eegcomplete.datasets.damage(raw)
    folder = tmp_path / "bare" / "sub-01" / "ieeg"
    folder.mkdir(parents=True)
    write(damaged, folder / "sub-01_task-rest_ieeg.vhdr")
    (result,) = repair(tmp_path / "bare", out).recordings
    assert result.repaired_percent == pytest.approx(100 * lost.mean(), rel=1e-3)
    channels, events = (
        pd.read_table(out / f"sub-01/ieeg/sub-01_task-rest_desc-repaired_{suffix}.tsv")
        for suffix in ("channels", "events")
    )
    assert list(channels.name) == raw.ch_names
    np.testing.assert_allclose(events.onset, raw.annotations.onset)


def test_a_broken_file_is_reported_and_the_rest_go_on(root, out, capsys):
    broken = root / RUN.format(2, "eeg.vhdr")
    header = broken.read_bytes()
    broken.write_text("cut off")
    assert main(["bids", str(root), str(out), "--no-report"]) == 1
    assert f"{broken} cannot be read" in capsys.readouterr().err
    summary = pd.read_table(out / "summary.tsv")
    assert list(summary.status) == ["done", "failed", "done", "done"]
    assert "run-02_eeg.vhdr was not learned from" in summary.message[0]

    broken.write_bytes(header)
    assert main(["bids", str(root), str(out), "--no-report"]) == 0
    assert "4 done (3 of them earlier), 0 failed" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["sub-01_ses-a_old_eeg.edf", "sub-01_take-2_eeg.edf"])
def test_a_misnamed_file_does_not_stop_the_study(root, out, name):
    (root / "sub-01/ses-a/eeg" / name).touch()
    with pytest.warns(RuntimeWarning, match=f"1 recording failed:\\s+.*{name}"):
        result = repair(root, out)
    assert [each.status for each in result.recordings].count("done") == 2


def test_each_recording_gets_a_report_by_default(root, out):
    for path in root.rglob("*run-02*"):
        path.unlink()
    assert main(["bids", str(root), str(out), "--subject", "1"]) == 0
    page = (out / RUN.format(1, "desc-repaired_report.html")).read_text(encoding="utf-8")
    assert "Trials, before and after" in page


def test_results_that_are_out_of_date_are_replaced_only_on_request(root, out, read_result):
    repair(root, out)
    before = snapshot(out / "sub-01")
    assert repair(root, out, method="tucker").n_reused == 2
    with pytest.warns(RuntimeWarning, match="max_error was 0.9 and is now 0.5"):
        assert len(repair(root, out, max_error=0.5).failed) == 2
    table = root / RUN.format(1, "channels.tsv")
    table.write_bytes(table.read_bytes().replace(b"\tbad", b"\tgood"))
    with pytest.warns(RuntimeWarning, match=r"channels\.tsv changed"):
        assert len(repair(root, out).failed) == 1
    assert snapshot(out / "sub-01") == before
    result = repair(root, out, overwrite=True)
    assert (result.n_reused, result.recordings[0].rebuilt) == (1, "")


@pytest.mark.parametrize("subjects", ["02", "sub-02", 2, ["2,"]])
def test_filters_as_people_type_them(root, out, subjects):
    result = repair(root, out, subjects=subjects, sessions="ses-a", tasks="Move")
    assert [path.name for path in out.glob("sub-*")] == ["sub-02"]
    assert list(pd.read_table(result.summary).status) == ["pending"] * 2 + ["done"] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": "03"}, "no subject '03'. It has: 01, 02"),
        ({"montage": "mycap"}, "neither a file"),
        ({"metod": "tt"}, "metod is no setting"),
        ({"max_gap": -1}, "max_gap must be"),
        ({"n_jobs": 0}, "number of jobs"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(root, out, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        repair(root, out, **options)
    assert not out.exists()


def test_the_output_never_mixes_with_other_data(root, out):
    for place in (root, root / "sub-01", root / "derivatives", root.parent):
        with pytest.raises(ValueError, match="mix results with the source"):
            repair(root, place)
    with pytest.raises(FileExistsError, match="holds other files"):
        repair(root, shutil.copytree(root, out))
    assert not repair(root, root / "derivatives" / "eegcomplete").failed


@pytest.fixture
def people(small, make_raw):
    """Four people in a cap whose C3 and P3 are swapped. The first has lost C3, and O2 is faulty."""
    found = [make_raw(30, 19, random_state=seed) for seed in range(4)]
    for number, raw in enumerate(found):
        raw[["C3", "P3"]] = raw.get_data(["P3", "C3"])
        stored = raw.copy()
        if not number:
            stored.info["bads"] = ["C3"]
            stored["O2"] = raw.get_data("O2") + 5e-4 * (raw.times % 3 < 0.7) * np.sin(
                50 * raw.times
            )
        small.add(stored, subject=f"0{number + 1}", fresh=not number)
    return found


def test_dead_channels_are_learned_from_the_other_people(small, people):
    (result,) = small.repair(subjects="01", report=True).recordings
    helped = error(small.result(), people[0])
    assert (result.study_size, "O2" in result.suspects) == (4, True)
    page = (small.out / "report.html").read_text("utf-8")
    assert "O2: looks faulty where it was not marked" in page
    assert "covariances of other people" in page
    assert main(["bids", str(small.root), str(small.out), "--subject", "01", "--no-study"]) == 1
    (result,) = small.repair(subjects="01", study=False, overwrite=True).recordings
    assert result.study_size == 0
    assert helped < 0.8 * error(small.result(), people[0])


def test_a_channel_that_the_search_finds_dead_is_learned_from_the_study(small, people):
    raw = people[0].copy()
    raw["C3"] = np.random.default_rng(0).normal(0, 3e-4, raw.n_times)
    small.add(raw, subject="05", fresh=False)
    (result,) = small.repair(subjects="05", detect="all").recordings
    assert (result.rebuilt, result.study_size) == ("C3", 5)
    assert error(small.result(), people[0]) < 0.5


def test_a_lab_gives_its_own_model(small, people, tmp_path):
    path = tmp_path / "lab.h5"
    fit_study(people[1:3]).save(path)
    command = ["bids", str(small.root), str(small.out), "--subject", "01", "--no-report", "--model"]
    assert main([*command, str(path)]) == 0
    assert eegcomplete.read_log(small.one("*log.h5")).settings["model"] == "study"
    assert small.repair(subjects="01", model=fit_study(people[1:3])).n_reused == 1
    fit_study(people[2:]).save(path, overwrite=True)
    assert main([*command, str(path)]) == 1


def test_runs_in_another_reference_are_named_and_the_positions_serve(small):
    small.add(small.raw.copy().set_eeg_reference(), run=2)
    small.raw.info["bads"] = ["C3"]
    small.add(small.raw, run=1, fresh=False)
    first, _ = small.repair().recordings
    assert (first.rebuilt, first.learned_from) == ("C3", "")
    assert "other runs were not used: their reference differs" in first.message


def test_a_repair_that_fails_halfway_is_not_tried_again_on_what_it_left(root, out, monkeypatch):
    calls = []

    def failing(samples, found, search, settings, model, rank):
        calls.append(model)
        raise ValueError("The solver broke.")

    monkeypatch.setattr(repairing, "finish", failing)
    with pytest.warns(RuntimeWarning, match="The solver broke"):
        repair(root, out)
    assert [model is None for model in calls] == [False, True]


def test_an_empty_room_without_the_picked_type_is_written_as_it_is(small):
    info = mne.create_info(["MEG 0111", "MEG 0121"], 100, "mag")
    info["dev_head_t"] = mne.transforms.Transform("meg", "head")
    small.add(mne.io.RawArray(1e-7 * small.raw.get_data([0, 1]), info), "FIF", "meg")
    (result,) = small.repair(picks="eeg").recordings
    assert "written as it is" in result.message


def test_a_file_that_was_not_downloaded_costs_other_people_nothing(small):
    for subject in ("02", "03"):
        small.add(small.raw, subject=subject, fresh=False)
    data = small.sidecar("eeg.eeg")
    data.unlink()
    try:
        data.symlink_to(small.root / "absent")
    except OSError:
        pytest.skip("this user may make no links")
    small.write(
        small.root / "task-a_events.tsv",
        ("onset", "duration", "trial_type", "channel"),
        (0, 20, "BAD_loose", "C3"),
    )
    (result,) = small.repair(subjects="01").recordings
    assert (result.status, result.rebuilt) == ("done", "C3")


def test_two_data_files_of_one_name_do_not_overwrite_each_other(small):
    small.raw.export(small.sidecar("eeg.edf"))
    small.add(small.raw, run=2, fresh=False)
    with pytest.warns(RuntimeWarning, match="would get the same name"):
        result = small.repair()
    assert [each.status for each in result.recordings] == ["failed", "failed", "done"]
    assert "run-2" in small.one("*.vhdr").name


def test_the_result_of_a_removed_recording_is_named_and_stays(small):
    small.repair()
    small.add(small.raw, subject="02")
    with pytest.warns(RuntimeWarning, match="no recording of the study .*sub-01_task-a_desc"):
        small.repair()
    assert small.one("sub-01*.eeg").exists()


def test_a_page_compares_the_trials_that_only_the_data_file_has(small):
    small.add(small.raw.set_annotations(mne.Annotations(np.arange(2, 14, 2), 0, "tone")))
    small.sidecar("events.tsv").unlink()
    markers = small.sidecar("eeg.vmrk").read_text("utf-8")
    assert small.repair(report=True).recordings[0].trials == markers.count("Stimulus") == 6
    assert "6 → 6" in small.one("sub-01*report.html").read_text("utf-8")
