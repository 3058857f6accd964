"""Dead channels: what they are rebuilt from, and when they are not."""

import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import fit, repair


def miss(repaired, clean, name):
    true = clean.get_data(name)
    return np.std(repaired.get_data(name) - true) / np.std(true)


def without(raw, *names):
    damaged = raw.copy()
    damaged[list(names)] = 0
    damaged.info["bads"] = list(names)
    return damaged


def move(raw, change):
    points = change(np.array([channel["loc"][:3] for channel in raw.info["chs"]]))
    for channel, point in zip(raw.info["chs"], points, strict=True):
        channel["loc"][:3] = point
    return raw


@pytest.fixture(scope="module")
def cap(make_raw):
    return make_raw(30, 32)


def test_the_rank_is_exact_despite_a_glitch_and_a_gap_in_the_donors(cap):
    raw = without(cap, "C3", "P4")
    raw["Cz", 700:800] = np.nan
    raw["FC1", 2000] = 3e-3
    repaired, log = repair(raw)
    assert mne.compute_rank(repaired) == log.data_rank == {"eeg": 30}
    assert miss(repaired, cap, "C3") < 1.5 * log.expected_error["C3"]


@pytest.mark.parametrize(
    "change", [lambda p: p + np.arange(3), lambda p: 1e3 * p + 128, lambda p: p * [-1, 1, 1]]
)
def test_the_origin_and_unit_of_positions_do_not_matter(cap, change):
    raw = without(cap, "C3")
    expected = repair(raw)[0]
    assert miss(repair(move(raw, change))[0], expected, "C3") < 0.02


def test_four_electrodes_in_a_plane_far_from_the_origin(cap):
    few = cap.copy().pick(["F3", "F4", "C3", "C4"])
    near = repair(without(few, "C3"), max_error=None)[0]
    far = repair(move(without(few, "C3"), lambda p: p + 3), max_error=None)[0]
    assert miss(far, few, "C3") < 1.15 * miss(near, few, "C3")


def test_shuffled_positions_leave_a_channel_bad_unless_a_run_knows_it(cap, make_raw):
    raw = move(without(cap, "C3"), np.random.default_rng(0).permutation)
    with pytest.warns(RuntimeWarning, match="positions do not fit.*C3"):
        assert repair(raw)[0].info["bads"] == ["C3"]
    repaired, log = repair(raw, model=fit(make_raw(30, 32, random_state=1)))
    assert miss(repaired, cap, "C3") < 1.5 * log.expected_error["C3"] < 1


@pytest.mark.parametrize("apart", [0, 0.3, 2])
def test_two_caps_in_one_file_are_told_apart_by_picks(cap, make_raw, apart):
    other = make_raw(30, 32, random_state=1).rename_channels("{} B".format)
    raw = without(cap, "C3").add_channels([move(other, lambda p: p + np.eye(3)[0] * apart)])
    with pytest.warns(RuntimeWarning, match="positions do not fit.*picks"):
        assert repair(raw)[0].info["bads"] == ["C3"]
    assert miss(repair(raw, picks=cap.ch_names)[0], cap, "C3") < 0.6


def test_an_electrode_is_expected_to_be_as_noisy_as_its_twin(cap):
    noisy = cap.copy()
    size = 0.7 * cap.get_data("T8").std()
    noisy["T8"] = cap.get_data("T8") + np.random.default_rng(0).normal(0, size, cap.n_times)
    quiet, loud = (repair(without(raw, "T7"))[1].expected_error["T7"] for raw in (cap, noisy))
    assert loud > 1.1 * quiet


@pytest.mark.parametrize("size", [1e-7, 2e-5, 5e-4])
def test_a_run_in_which_the_channel_is_broken_does_no_harm(make_raw, size):
    cap, other = make_raw(60), make_raw(30, random_state=1)
    other["C3"] = size * np.random.default_rng(0).normal(size=other.n_times)
    alone, log = repair(without(cap, "C3"))
    limit = 1.01 * log.expected_error["C3"]
    with warnings.catch_warnings(action="ignore"):  # a channel without EEG is named
        model = fit(other)
    for max_error in (limit, 0.9, None):
        helped = repair(without(cap, "C3"), model=model, max_error=max_error)[0]
        assert_array_equal(helped.get_data(), alone.get_data())


def test_an_average_reference_does_not_bring_a_dead_channel_back(cap, make_raw):
    model = fit(make_raw(30, 32, random_state=1).set_eeg_reference())
    raw = without(cap, "C3")
    mean = raw.get_data().mean(0)
    raw[:], clean = raw.get_data() - mean, cap.copy().apply_function(lambda row: row - mean)
    assert miss(repair(raw, model=model)[0], clean, "C3") < 1.1 * miss(repair(raw)[0], clean, "C3")


def test_much_of_a_cap_or_a_region_is_pointed_out(cap):
    with pytest.warns(RuntimeWarning, match="9 of 32 eeg channels were rebuilt"):
        repair(without(cap, *cap.ch_names[2::3][:9]), max_error=None)
    with pytest.warns(RuntimeWarning, match="whole region was rebuilt: .*Oz"):
        log = repair(without(cap, "O1", "Oz", "O2", "PO3", "PO4"), max_error=None)[1]
    assert "whole region" in log.summary()


def test_the_reference_electrode_stays_zero(cap):
    raw = cap.copy().set_eeg_reference(["Cz"])
    for channel in raw.info["chs"]:
        channel["loc"][3:6] = raw.info["chs"][raw.ch_names.index("Cz")]["loc"][:3]
    raw.info["bads"] = ["Cz"]
    with pytest.warns(RuntimeWarning, match="zero is its true value"):
        assert not repair(raw)[0].get_data("Cz").any()


def test_the_lost_half_of_a_linked_reference_stays_bad(cap):
    raw = cap.copy().set_eeg_reference(["T7", "T8"])
    raw["T7"] = np.nan
    with pytest.warns(RuntimeWarning, match="T7 in info.*reference"):
        repair(raw)
    assert repair(without(cap.copy().set_eeg_reference(["T7", "T8"]), "C3"))[1].rebuilt == ("C3",)


def chain(raw, names):
    data = [np.subtract(*raw.get_data(name.removeprefix("EEG ").split("-"))) for name in names]
    return mne.io.RawArray(data, mne.create_info(names, raw.info["sfreq"], "eeg"))


BANANA = [
    "Fp1-F7",
    "F7-T7",
    "T7-P7",
    "P7-O1",
    "Fp1-F3",
    "F3-C3",
    "C3-P3",
    "P3-O1",
    "Fz-Cz",
    "Cz-Pz",
    "Fp2-F4",
    "F4-C4",
    "C4-P4",
]


def test_a_bipolar_channel_follows_from_its_loop_or_its_electrodes(cap):
    raw = chain(cap, [f"EEG {name}" for name in BANANA])
    repaired, log = repair(without(raw, "EEG F3-C3"))
    assert_allclose(repaired.get_data(), raw.get_data(), atol=1e-12)
    assert log.expected_error["EEG F3-C3"] < 0.1
    raw = mne.set_bipolar_reference(cap, "Fz", "Pz", drop_refs=False)
    assert_allclose(repair(without(raw, "Fz-Pz"))[0].get_data(), raw.get_data(), atol=1e-12)


def test_a_broken_loop_is_bridged_by_the_positions_of_its_electrodes(cap):
    raw, names = chain(cap, BANANA), ["F3-C3", "C3-P3"]
    repaired, log = repair(without(raw, *names), max_error=None)
    assert all(miss(repaired, raw, n) < min(0.9, 1.5 * log.expected_error[n]) for n in names)
    both = [each.get_data(names).sum(0) for each in (repaired, raw)]
    assert np.std(both[0] - both[1]) < 0.3 * np.std(both[1])


@pytest.mark.parametrize("rows", [["1", "2", "3"], ["a", "b", "c"]])
def test_names_that_only_look_like_loops(cap, rows):
    names = [f"{strip}-{row}" for strip in "GHK" for row in rows]
    raw = mne.io.RawArray(cap.get_data()[:9], mne.create_info(names, 100, "ecog"))
    with pytest.warns(RuntimeWarning, match="set_montage"):
        assert repair(without(raw, names[4]))[0].info["bads"] == [names[4]]


@pytest.mark.parametrize("kind", ["ecog", "seeg", "dbs"])
def test_contacts_are_rebuilt_from_their_positions(kind):
    rng = np.random.default_rng(0)
    shape, steps = ((6, 6), (0.01, 0.01)) if kind == "ecog" else ((3, 12), (0.025, 0.004))
    points = np.pad(np.indices(shape).reshape(2, -1).T * steps, [(0, 0), (0, 1)]) + 0.03
    sources = rng.uniform(points.min(0) - 0.01, points.max(0) + 0.01, (200, 3))
    gain = 1 / (1 + (np.linalg.norm(points[:, None] - sources, axis=2) / 0.007) ** 2)
    data = gain @ rng.normal(size=(200, 3000)) + 0.1 * rng.normal(size=(36, 3000))
    raw = mne.io.RawArray(1e-5 * data, mne.create_info(36, 100, kind))
    repaired, log = repair(without(move(raw, lambda _: points), "14"))
    line = np.std(data[14] - data[[13, 15]].mean(0)) / np.std(data[14])
    assert miss(repaired, raw, "14") < min(line, 1.5 * log.expected_error["14"])
    with pytest.warns(RuntimeWarning, match="positions do not fit"):
        repair(without(move(raw, rng.permutation), "14"))


def test_no_montage_is_advised_where_it_would_not_help(cap):
    with pytest.warns(RuntimeWarning, match="Too few channels") as said:
        repair(without(cap.copy().pick(["C3", "C4"]).set_montage(None), "C3"))
    assert "set_montage" not in str(said[0].message)
    lone = move(without(cap, "C3"), lambda p: p * (np.array(cap.ch_names) == "C3")[:, None])
    with pytest.warns(RuntimeWarning, match="set_montage"):
        repair(lone)


def test_each_dead_channel_keeps_its_nearest_donors(make_raw, monkeypatch):
    monkeypatch.setattr("eegcomplete.signals.dead.priors._MOST_ON_SCALP", 4)
    raw = without(make_raw(20, 64), "C3")
    filled = repair(raw)[0].get_data("C3")[0]
    weights = np.linalg.lstsq(raw.get_data().T, filled, rcond=None)[0]
    assert np.count_nonzero(np.abs(weights) > 1e-6) == 8


def test_a_dense_cap_rebuilds_from_the_nearest_channels(make_raw, monkeypatch):
    clean = make_raw(20, 64)
    full = repair(without(clean, "C3"))[0]
    monkeypatch.setattr("eegcomplete.signals.dead.priors._MOST_ON_SCALP", 24)
    raw = without(clean, "C3")
    near = repair(raw)[0]
    weights = np.linalg.lstsq(raw.get_data().T, near.get_data("C3")[0], rcond=None)[0]
    used = np.array(raw.ch_names)[np.abs(weights) > 1e-6]
    assert len(used) == 24
    assert {"C1", "C5", "FC3", "CP3"} < set(used)
    assert miss(near, clean, "C3") < 1.15 * miss(full, clean, "C3")
