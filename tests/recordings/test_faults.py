"""`find_faults` and `detect="all"`: electrode faults go, and the EEG stays."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import datasets, find_faults, find_missing, repair
from eegcomplete.datasets.faults import FAULTS
from eegcomplete.datasets.head import lead_field

SFREQ, SIZE = 200, 15e-6


@pytest.fixture(scope="module")
def clean(make_raw):
    with mne.use_log_level("WARNING"):
        return make_raw(40.0, 32, float(SFREQ), noise=2e-6)


@pytest.fixture
def raw(clean):
    return clean.copy()


def add(raw, name, values, start=0):
    raw[name, start : start + len(values)] = raw.get_data(name, start, start + len(values)) + values
    return raw


def noise(n_times, seed=0):
    return SIZE * np.random.default_rng(seed).standard_normal(n_times)


def pop(size=20, seconds=0.2):
    return size * SIZE * np.exp(-np.arange(800) / SFREQ / seconds)


@pytest.mark.parametrize("n_channels", [4, 8, 12, 16, 19, 64])
def test_clean_eeg_with_blinks_is_left_alone(make_raw, n_channels):
    raw = make_raw(40.0, n_channels, float(SFREQ), noise=2e-6)
    repaired, log = repair(raw, detect="all")
    assert_array_equal(repaired.get_data(), raw.get_data())
    # So few electrodes say too little of each other to rule out a fault.
    assert log.suspects == () or n_channels <= 8


@pytest.mark.parametrize("preparation", ["none", "filtered", "average", "offsets", "no positions"])
@pytest.mark.parametrize("kind", FAULTS)
def test_each_fault_is_found_and_repaired(clean, kind, preparation):
    if preparation == "no positions" and kind in ("noisy", "floating"):
        damaged, spoiled = datasets.damage(clean.copy().set_montage(None), kind)
        with pytest.warns(RuntimeWarning, match="set_montage"):
            bads = repair(damaged, detect="all")[0].info["bads"]
        assert bads == np.array(clean.ch_names)[spoiled.all(1)].tolist()
        return
    (damaged, spoiled), true = datasets.damage(clean, kind), clean.copy()
    for one in (damaged, true):
        if preparation == "filtered":
            one.filter(0.5, 40)
        elif preparation == "average":
            one.set_eeg_reference()
        elif preparation == "offsets":
            one[:] = one.get_data() + np.linspace(-0.05, 0.05, 32)[:, None] * (1 + one.times / 1e4)
        elif preparation == "no positions":
            one.set_montage(None)
    repaired, log = repair(damaged, detect="all", max_error=None)
    before, after = (
        one.copy().set_eeg_reference().filter(1, 40).get_data() for one in (damaged, repaired)
    )
    wanted = true.set_eeg_reference().filter(1, 40).get_data()
    assert np.linalg.norm(after - wanted) < (0.7 if kind == "floating" else 0.35) * np.linalg.norm(
        before - wanted
    )
    assert log.repaired[~spoiled].mean() < 0.01
    assert_array_equal(repaired.get_data()[~log.repaired], damaged.get_data()[~log.repaired])


def test_kinds_and_edges(raw):
    add(raw, "C3", pop(), 1000)
    add(raw, "P4", 5 * noise(300), 2000)
    add(raw, "Cz", np.full(5000, 20 * SIZE), 3000)
    add(raw, "O1", 3 * noise(3000), 5000)
    add(raw, "C4", [40 * SIZE], 4000)
    add(raw, "CP5", 3 * noise(8000))
    raw["FC1"], raw["CP2"] = noise(8000, 1), 0.05 * noise(8000, 2)
    faults = find_faults(raw)
    found = {row["channel"]: row for row in faults.table}
    assert {name: row["kind"] for name, row in found.items()} == {
        "C3": "pop", "P4": "burst", "Cz": "step", "O1": "loose", "C4": "glitch",
        "CP5": "noisy", "FC1": "floating", "CP2": "silent",
    }  # fmt: skip
    assert len(faults) == 8
    assert set(faults.bads) == {"CP5", "FC1", "CP2"}
    assert [found[name]["start"] for name in ("C3", "P4", "O1", "C4")] == pytest.approx(
        [1000, 2000, 5000, 4000], abs=2
    )
    assert [found[name]["stop"] for name in ("P4", "O1", "C4")] == pytest.approx(
        [2300, 8000, 4001], abs=2
    )
    assert 1120 < found["C3"]["stop"] < 1400
    assert (faults.table["score"] > 2).all()
    assert set(repair(raw, detect="all")[1].causes) == set(faults.table["kind"])


def test_a_step_becomes_a_ramp_that_a_filter_removes(raw, clean):
    repaired = repair(add(raw, "Cz", np.full(5000, 30 * SIZE), 3000), detect="all")[0]
    wrong = repaired.filter(1, 40).get_data("Cz") - clean.copy().filter(1, 40).get_data("Cz")
    assert np.abs(wrong).max() < 4 * SIZE


def test_a_small_pop_before_a_large_one(raw):
    add(add(raw, "C3", pop(15, 0.03), 2000), "C3", pop(30, 0.5), 2250)
    assert find_faults(raw).mask[raw.ch_names.index("C3"), [2001, 2251]].all()


def test_two_electrodes_that_pop_together(raw):
    add(add(raw, "C3", pop(40, 0.5), 2000), "P8", pop(-35, 0.5), 2000)
    rows = [raw.ch_names.index(name) for name in ("C3", "P8")]
    assert find_faults(raw).mask[rows, 2000:2250].all()


def test_a_lively_channel_beside_louder_ones_is_no_dropout():
    raw = datasets.damage(datasets.simulate(40), ["noisy", "pops"])[0]
    assert "BAD_dropout" not in find_faults(raw).to_annotations().description


def test_a_dropout_that_a_reference_has_hidden(raw):
    raw["Pz", 3000:3800] = 0
    (row,) = find_faults(raw.set_eeg_reference()).table
    assert row["channel"] == "Pz"
    assert row["kind"] in ("dropout", "floating")  # both hold no EEG
    assert [row["start"], row["stop"]] == pytest.approx([3000, 3800], abs=60)


def test_movement_is_marked_and_not_invented(raw):
    raw[:, 3000:3400] = raw.get_data()[:, 3000:3400] + 10 * noise((32, 400))
    with pytest.warns(RuntimeWarning, match="BAD_unrepaired"):
        repaired, log = repair(raw, detect="all")
    assert log._layout.mask(log.causes["movement"])[:, 3000:3400].all()
    assert_array_equal(repaired.get_data(), raw.get_data())


def test_spikes_alpha_bursts_and_a_seizure_stay(raw):
    places = np.array([[0.04, 0.01, 0.05], [-0.05, -0.03, 0.03], [0.01, -0.055, 0.03]])
    fields = lead_field(raw.info, places, places / np.linalg.norm(places, axis=1, keepdims=True))
    t = raw.times
    waves = [
        7 * np.exp(-(((t[:, None] - [5, 12, 21, 33]) / 0.02) ** 2)).sum(1),
        5 * np.sin(2 * np.pi * 3 * t) * np.exp(-(((t - 26) / 2) ** 4)),
        5 * np.sin(2 * np.pi * 10 * t) * np.exp(-(((t - 16) / 0.5) ** 2)),
    ]
    raw[:] = raw.get_data() + SIZE * fields / np.abs(fields).max(0) @ waves
    assert len(find_faults(raw)) == 0


def test_under_the_skull_a_focal_spike_stays_and_a_pop_goes(raw):
    raw.set_channel_types(dict.fromkeys(raw.ch_names, "ecog"))
    add(raw, "C3", 15 * SIZE * np.exp(-(((np.arange(40) - 20) / 3) ** 2)), 2000)
    add(raw, "C4", 6 * SIZE * np.sin(np.arange(3000) / 5), 4000)
    add(raw, "Pz", pop(), 1000)
    assert find_faults(raw).table[["channel", "kind"]].tolist() == [("Pz", "pop")]


def test_epochs_keep_their_response_and_lose_their_faults(make_epochs):
    epochs = make_epochs(60, 32, float(SFREQ), noise=2e-6)
    response = np.zeros((32, 200))
    response[7] = 6 * SIZE * np.sin(np.arange(200) / 3) * (abs(np.arange(200) - 100) < 40)
    epochs.apply_function(lambda data: data + response, channel_wise=False)
    damaged, spoiled = datasets.damage(epochs, ["bursts", "pops"])
    repaired, log = repair(damaged, detect="all", max_error=None)
    assert len(repaired) == 60
    assert log.repaired[~spoiled].mean() < 0.005
    wrong = repaired.get_data() - epochs.get_data()
    assert wrong.std() < 0.2 * (damaged.get_data() - epochs.get_data()).std()
    table = find_faults(damaged).table
    assert (
        spoiled[table["epoch"], [*map(epochs.ch_names.index, table["channel"])]].any(1).mean()
        > 0.95
    )


def test_bridged_electrodes_and_a_bad_reference_are_named(raw):
    raw["CP1"] = raw.get_data("CP2") + 0.01 * noise(8000)
    assert find_faults(raw).bridged == (("CP1", "CP2"),)
    with pytest.warns(RuntimeWarning, match="Bridged electrodes: CP1 with CP2"):
        repair(raw, detect="all")
    raw[:] = raw.get_data() + 10 * noise(8000, 1)
    with pytest.warns(RuntimeWarning, match="Bad reference"):
        assert not repair(raw, detect="all")[1]._filled


def test_faults_can_be_reviewed_and_given_back(raw):
    damaged = datasets.damage(raw.crop(1), ["noisy", "pops", "packets"])[0]
    faults = find_faults(damaged)
    assert_array_equal(faults.mask, find_missing(damaged, detect="all"))
    direct, log = repair(damaged, detect="all", max_error=None)
    again, other = repair(damaged, missing=faults, max_error=None)
    assert_array_equal(again.get_data(), direct.get_data())
    assert other.causes == log.causes
    assert_array_equal(find_missing(damaged, missing=faults.to_annotations()), faults.mask)
    some = faults[faults.table["kind"] != "pop"]
    assert "pop" not in repair(damaged, missing=some, max_error=None)[1].causes
    with pytest.raises(ValueError, match="recording that they are from"):
        repair(damaged.copy().crop(1), missing=faults)


def test_what_is_marked_is_not_listed(raw):
    add(raw, "C3", pop(), 1000).info["bads"] = ["C3"]
    assert repr(find_faults(raw)) == "<Faults | none>"


@pytest.mark.parametrize("fault", ["noise", "glitch", "pops"])
def test_without_detection_a_plain_fault_stays_and_is_named(raw, fault):
    values = {
        "noise": 40 * SIZE * (raw.times * 3.1 % 1),
        "glitch": [0.7],
        "pops": np.tile(pop(), 5),
    }
    repaired, log = repair(add(raw, "C3", values[fault], 500 * (fault != "noise")))
    assert_array_equal(repaired.get_data(), raw.get_data())
    assert log.suspects == ("C3",)
    assert "nothing was missing" not in str(log)
    assert 'detect="all"' in str(log)


def test_a_fault_that_crosses_blocks_is_one_fault(raw, monkeypatch):
    monkeypatch.setattr("eegcomplete.signals.blocks._VALUES", 1)
    (row,) = find_faults(add(raw, "O1", 3 * noise(4200), 3800)).table
    assert (row["kind"], row["stop"]) == ("loose", 8000)
