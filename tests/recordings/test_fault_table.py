"""Find, edit, apply: a table of faults does just what it says."""

import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd
import pytest
from matplotlib.backend_bases import KeyEvent, MouseEvent
from numpy.testing import assert_array_equal

from eegcomplete import datasets, find_faults, find_missing, read_faults, repair


@pytest.fixture(scope="module")
def case(make_raw):
    with mne.use_log_level("WARNING"):
        raw = datasets.damage(make_raw(41, 19, 173.61).crop(1), ["noisy", "pops"])[0]
        raw["Pz", 1000:1100], raw["Fz", 3000:3005] = 0.0, np.nan
        return raw, find_faults(raw)


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        (path := tmp_path / "typed.tsv").write_text("\n".join(lines), encoding="utf-8")
        return read_faults(path)

    return write


@pytest.mark.parametrize("name", ["faults.tsv", "faults.csv"])
def test_a_saved_table_gives_the_same_repair(case, tmp_path, name):
    raw, faults = case
    faults.save(tmp_path / name)
    read = read_faults(tmp_path / name)
    assert (len(read), read.bads) == (len(faults), faults.bads)
    assert_array_equal(
        repair(raw, missing=read)[0].get_data(), repair(raw, detect="all")[0].get_data()
    )
    assert_array_equal(read_faults(tmp_path / name, raw).mask, faults.mask)
    with pytest.raises(ValueError, match=r"read_faults\(fname, inst\)"):
        read.to_annotations()
    with pytest.raises(FileExistsError):
        faults.save(tmp_path / name)
    with pytest.raises(ValueError, match="recording that they are from"):
        repair(raw.copy().crop(1), missing=read)


def test_epochs_and_a_table_without_faults(make_epochs, tmp_path):
    epochs = datasets.damage(make_epochs(30, 19), ["noisy", "bursts"])[0]
    faults = find_faults(epochs)
    for some in (faults, faults[:0]):
        some.save(tmp_path / "faults.tsv", overwrite=True)
        assert_array_equal(
            find_missing(epochs, missing=read_faults(tmp_path / "faults.tsv")), some.mask
        )


@pytest.mark.parametrize("kind", ["flat", "pop", "noisy"])
def test_a_rejected_row_stays_as_measured_and_changes_no_other(case, tmp_path, kind):
    raw, faults = case
    faults.save(path := tmp_path / "faults.tsv")
    row, lines = list(faults.table["kind"]).index(kind), path.read_text().splitlines()
    lines[row + 1] = lines[row + 1].replace("repair", " Reject")
    path.write_text("\n".join(lines))
    repaired, log = repair(raw, missing=read_faults(path))
    assert_array_equal(log.repaired, faults[np.arange(len(faults)) != row].mask)
    assert_array_equal(repaired.get_data()[faults[row].mask], raw.get_data()[faults[row].mask])
    assert log.settings["faults"] == {"listed": len(faults) - 1, "rejected": 1, "added": 0}


def test_a_table_that_went_through_pandas_or_r(case, tmp_path):
    raw, faults = case
    pd.DataFrame(faults.table).to_csv(tmp_path / "a.csv", index=False)
    faults.save(tmp_path / "b.csv")
    pd.read_csv(tmp_path / "b.csv").to_csv(tmp_path / "b.csv", index=False, na_rep="NA")
    for name in ("a.csv", "b.csv"):
        assert_array_equal(read_faults(tmp_path / name, raw).mask, faults.mask)


def test_a_fault_that_is_deleted_in_mne_s_browser_stays_as_measured(case):
    raw, faults = case
    pops = faults[faults.table["kind"] == "pop"]
    marked, middle = (
        raw.copy().set_annotations(pops.to_annotations()),
        pops.table[0]["onset"] + 0.05,
    )
    with mne.viz.use_browser_backend("matplotlib"):
        fig = marked.plot(duration=41, n_channels=19, show=False)
    fig.canvas.draw()
    fig.canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", fig.canvas, "a"))
    place = fig.mne.ax_main.transData.transform((middle + raw.first_time, 0.5))
    fig.canvas.callbacks.process(
        "button_press_event", MouseEvent("button_press_event", fig.canvas, *place, button=3)
    )
    plt.close("all")
    assert len(marked.annotations) == len(pops) - 1
    assert repair(marked)[1].causes["pop"] == pops[1:].by_kind["pop"]


def test_rows_that_a_person_typed(make_raw, table):
    faults = table(
        "Review", "Channel;Onset;Duration;Note", "c3;1,5;0,25;loose", "T3;;;", ";;;", "all;4;0,02;"
    )
    wanted = np.zeros((16, 2000), bool)
    raw = make_raw()
    wanted[raw.ch_names.index("C3"), 150:175] = wanted[raw.ch_names.index("T7")] = True
    wanted[:, 400:402] = True
    log = repair(raw, missing=faults)[1]
    assert_array_equal(log.repaired, wanted)
    assert log.settings["faults"]["added"] == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("C3\t1\t1\tmaybe", "line 2: the decision 'maybe'"),
        ("C3\t1\t\t", "line 2: give an onset and a duration"),
        ("C3\t1\t-1\t", "duration over 0"),
        ("\t1\t1\t", "the channel is empty"),
        ("C3\tsoon\t1\t", "not a number"),
        ("C33\t1\t1\t", "lacks: 'C33'"),
        ("C3\t1500\t100\t", "outside the recording"),
    ],
)
def test_what_is_not_clear_is_named(make_raw, table, line, message):
    with pytest.raises(ValueError, match=message):
        repair(make_raw(), missing=table("channel\tonset\tduration\tdecision", line))


@pytest.mark.parametrize("name", ["=1+1", '"a", b; c', "-5"])
@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_a_channel_s_name_stays_text(case, tmp_path, name, suffix):
    raw = case[0].copy().rename_channels({"Pz": name})
    faults, path = find_faults(raw), tmp_path / f"faults{suffix}"
    faults.save(path)
    assert not any(line.startswith(("=", "-")) for line in path.read_text("utf-8").splitlines())
    assert_array_equal(read_faults(path, raw).mask, faults.mask)


def test_the_round_trip_through_annotations_keeps_each_fault_s_kind(case, tmp_path):
    raw, faults = case
    raw.copy().set_annotations(faults.to_annotations()).save(tmp_path / "a_raw.fif", fmt="double")
    marked = mne.io.read_raw(tmp_path / "a_raw.fif", preload=True)
    repaired, log = repair(marked)
    direct = repair(raw, missing=faults)[1]
    assert log.estimators == direct.estimators
    assert log.causes["pop"] == direct.causes["pop"]
    assert not len(repaired.annotations)
    assert "found automatically" in log.methods()
    marked.annotations.delete(list(marked.annotations.description).index("BAD_pop"))
    assert len(repair(marked)[1].causes["pop"]) == len(log.causes["pop"]) - 1
    # The same description from a person promises nothing of what the samples hold.
    marked.set_annotations(mne.Annotations(3, 1, "BAD_pop", ch_names=[["C3"]]))
    assert "band by band" not in repair(marked)[1].estimators
