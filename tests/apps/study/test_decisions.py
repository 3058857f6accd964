"""Find, review and apply for a whole study."""

import os
import shutil

import numpy as np
import pytest

import eegcomplete
from eegcomplete.apps.cli import main


@pytest.fixture
def flat(small):
    """Two subjects, in each of whom Fz and Pz are flat for a second."""
    small.raw["Fz", 300:400] = small.raw["Pz", 900:1000] = 0
    small.add(small.raw)
    small.add(small.raw, subject="02", fresh=False)
    return small


def rejecting(text, channel):
    lines = text.splitlines(keepends=True)
    return "".join(x.replace("repair", "reject") if x.startswith(channel) else x for x in lines)


def reject(table, channel):
    table.write_text(rejecting(table.read_text("utf-8"), channel), "utf-8")


def repaired(study, subject="01"):
    return sorted(eegcomplete.read_log(study.one(f"sub-{subject}*log.h5")).expected_error)


def test_find_review_apply_searches_once_and_tells_what_was_reviewed(flat, monkeypatch, capsys):
    command = ["bids", str(flat.root), str(flat.out), "--no-report"]
    source = {file: file.stat().st_mtime_ns for file in flat.root.rglob("*")}
    assert main([*command, "--find-only"]) == 0
    assert "2 ready for review" in capsys.readouterr().out
    assert not [*flat.out.rglob("*.eeg"), *flat.out.rglob("*_channels.tsv")]
    table = flat.one("sub-01*faults.tsv")
    edited = rejecting(table.read_text("utf-8"), "Fz").replace("Pz\t9\t1\t", "Pz\t8.5\t2\t")
    table.write_text(edited + "O1\t2\t0.5\n", "utf-8")

    monkeypatch.setattr("eegcomplete.recordings.inspecting.inspect", None)
    assert main(command) == 0
    log = eegcomplete.read_log(flat.one("sub-01*log.h5"))
    spans = log.spans()[["channel", "start", "stop"]].tolist()
    assert spans == [("O1", 200, 250), ("Pz", 850, 1050)]
    assert not flat.result("sub-01*.vhdr").get_data("Fz", 300, 400).any()
    assert "found automatically" in log.methods()
    assert "1 was rejected, 1 was changed and 1 was added" in log.methods()
    assert "applied unchanged" in flat.json("sub-02*eeg.json")["Description"]
    assert table.read_text("utf-8").startswith(edited)
    assert flat.repair().n_reused == flat.repair(detect="all").n_reused == 2
    assert {file: file.stat().st_mtime_ns for file in flat.root.rglob("*")} == source


def test_only_a_table_that_says_something_else_is_redone(flat):
    flat.repair()
    assert "review" not in flat.json("sub-01*eeg.json")["Description"]
    first, second = flat.one("sub-01*faults.tsv"), flat.one("sub-02*faults.tsv")
    names, *rows = second.read_text("utf-8").replace("\t", ";").splitlines()
    second.write_text("\r\n".join([names, *rows[::-1]]).replace(";3;", ";3,0;"), "utf-8-sig")
    reject(first, "Fz")
    done = []
    assert flat.repair(callback=done.append).n_reused == 1
    assert [each.recording[:6] for each in done] == ["sub-01"]
    assert (repaired(flat), repaired(flat, "02")) == (["Pz"], ["Fz", "Pz"])
    first.unlink()
    flat.repair()
    assert repaired(flat) == ["Fz", "Pz"]


def test_a_review_outlasts_new_settings_and_sources_and_is_never_dropped_silently(flat):
    flat.repair(subjects="01")
    reject(flat.one("*faults.tsv"), "Fz")
    flat.repair(subjects="01", max_gap=2, overwrite=True)
    assert repaired(flat) == ["Pz"]
    os.utime(next(flat.root.rglob("sub-01*channels.tsv")), ns=(0, 0))
    (result,) = flat.repair(subjects="01", overwrite=True).recordings
    assert "reviewed table was applied, though sub-01/eeg/sub-01_task-a_channels" in result.message
    with pytest.warns(RuntimeWarning, match="reviewed after another search: the setting detect"):
        flat.repair(subjects="01", detect="all", overwrite=True)
    assert repaired(flat) == ["Pz"]


@pytest.mark.parametrize(
    ("line", "message"),
    [("Fz\t1\t1\t\tperhaps", r"faults\.tsv, line 4"), ("Fzz\t1\t1", r"faults\.tsv: .* 'Fzz'")],
)
def test_a_wrong_table_is_named_and_the_earlier_result_stays(flat, line, message):
    flat.repair()
    table = flat.one("sub-01*faults.tsv")
    table.write_text(table.read_text("utf-8") + line, "utf-8")
    with pytest.warns(RuntimeWarning, match=message):
        result = flat.repair()
    assert [each.status for each in result.recordings] == ["failed", "done"]
    assert result.recordings[0].repaired_percent == result.recordings[1].repaired_percent
    assert repaired(flat) == ["Fz", "Pz"]


def test_tables_are_taken_from_a_folder_and_no_edit_is_lost(flat, tmp_path):
    flat.repair(subjects="01")
    (downloads := tmp_path / "Downloads").mkdir()
    with pytest.raises(FileNotFoundError, match="holds no table of this study"):
        flat.repair(reviewed=downloads)
    table = flat.one("*faults.tsv")
    found = table.read_text("utf-8")

    def save(name, text, time):
        (file := downloads / f"{table.stem}{name}").write_text(text, "utf-8")
        os.utime(file, (time, time))

    save(".tsv", rejecting(found, "Fz"), 100)
    save(" (1).tsv", rejecting(found, "Pz"), 200)
    flat.repair(subjects="01", reviewed=downloads)
    assert repaired(flat) == ["Fz"]
    assert flat.repair(subjects="01", reviewed=downloads).n_reused == 1
    reject(table, "Fz")
    with pytest.warns(RuntimeWarning, match="own table was edited later"):
        flat.repair(subjects="01", reviewed=downloads)
    assert repaired(flat) == []
    save(".csv", found.replace("\t", ","), 2e9)
    flat.repair(subjects="01", reviewed=downloads)
    assert repaired(flat) == ["Fz", "Pz"]
    assert flat.one("*faults.old").read_text("utf-8").count("reject") == 2
    save(" (2).tsv", found.replace("2000 samples", "1999 samples"), 2.1e9)
    with pytest.warns(RuntimeWarning, match="table of another recording"):
        flat.repair(subjects="01", reviewed=downloads)


def test_a_colleague_s_tables_give_the_same_derivative(flat, tmp_path):
    flat.repair(subjects="01")
    reject(flat.one("*faults.tsv"), "Fz")
    flat.repair(subjects="01")
    wanted, shared = flat.result().get_data(), tmp_path / "tables"
    shared.mkdir()
    shutil.move(flat.one("*faults.tsv"), shared)
    shutil.rmtree(flat.out)
    flat.repair(subjects="01", reviewed=shared)
    np.testing.assert_array_equal(flat.result().get_data(), wanted)
    assert "2 detected faults were listed; 1 was rejected" in flat.json("*eeg.json")["Description"]


def test_finding_leaves_a_finished_recording_alone(flat):
    flat.repair(subjects="01", detect="all")
    reject(flat.one("*faults.tsv"), "Fz")
    first, second = flat.repair(find_only=True).recordings
    assert (first.status, second.status) == ("done", "found")
    assert "not applied yet" in first.message
    assert flat.one("*.eeg").name.startswith("sub-01")


def test_an_edit_that_is_undone_outranks_an_older_version(flat):
    flat.repair(subjects="01")
    table = flat.one("*faults.tsv")
    found, saved = table.read_text("utf-8"), table.with_suffix(".csv")
    saved.write_text(rejecting(found, "Fz").replace("\t", ","), "utf-8")
    os.utime(saved, (100, 100))
    flat.repair(subjects="01")
    assert repaired(flat) == ["Pz"]
    table.write_text(found, "utf-8")
    with pytest.warns(RuntimeWarning, match="own table was edited later"):
        flat.repair(subjects="01")
    assert repaired(flat) == ["Fz", "Pz"]


def test_every_replaced_edit_is_kept(flat):
    flat.repair(subjects="01")
    table = flat.one("*faults.tsv")
    found = table.read_text("utf-8")
    reject(table, "Fz")
    for time, channels in [(2e9, "Pz"), (2.1e9, ("Fz", "Pz"))]:
        table.with_suffix(".txt").write_text(rejecting(found, channels), "utf-8")
        os.utime(table.with_suffix(".txt"), (time, time))
        flat.repair(subjects="01")
    kept = [file.read_text("utf-8") for file in sorted(flat.out.rglob("*.old*"))]
    assert kept == [rejecting(found, "Fz"), rejecting(found, "Pz")]


def test_a_workbook_is_refused_until_the_table_is_saved_as_text(flat):
    flat.repair(subjects="01")
    table = flat.one("*faults.tsv")
    table.with_suffix(".xlsx").write_bytes(b"PK\x03\x04\xff")
    os.utime(table.with_suffix(".xlsx"), (100, 100))
    with pytest.warns(RuntimeWarning, match="is a workbook. Save it as CSV"):
        flat.repair(subjects="01")
    reject(table, "Fz")
    with pytest.warns(RuntimeWarning, match="xlsx was not used"):
        flat.repair(subjects="01")
    assert repaired(flat) == ["Pz"]


def test_a_search_that_replaces_a_listed_one_says_so_and_still_detects_all(flat):
    flat.repair(subjects="01", find_only=True)
    flat.raw["O1", 1500:1600] = 0
    flat.add(flat.raw)
    (result,) = flat.repair().recordings
    assert "not those that were listed for review" in result.message
    assert flat.repair(overwrite=True).n_reused == 1
    log = eegcomplete.read_log(flat.one("*log.h5"))
    assert tuple(log.settings["detect"]) == ("all",)
    assert "For review" not in log.methods()


def test_a_download_from_an_earlier_search_does_not_replace_a_new_one_silently(flat, tmp_path):
    flat.repair(subjects="01", detect=["rail"])
    table = flat.one("*faults.tsv")
    os.utime(stale := shutil.copy(table, tmp_path), (100, 100))
    flat.repair(subjects="01", overwrite=True)
    with pytest.warns(RuntimeWarning, match="older than the derivative's search"):
        flat.repair(subjects="01", reviewed=tmp_path)
    assert repaired(flat) == []
    os.remove(stale)
    table.unlink()
    flat.repair(subjects="01")
    assert repaired(flat) == ["Fz", "Pz"]


def test_finding_anew_with_overwrite_replaces_a_finished_recording_by_a_preview(flat):
    flat.repair(subjects="01")
    (result,) = flat.repair(subjects="01", find_only=True, overwrite=True).recordings
    assert result.status == "found"
    assert not [*flat.out.rglob("*.eeg")]
