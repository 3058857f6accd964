"""`repair_runs`: one verdict on each channel, and one model to rebuild it from."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import find_faults, repair, repair_runs

SIZE = 15e-6


@pytest.fixture
def runs(make_raw):
    return [make_raw(30, 32, 128.0, noise=2e-6, random_state=seed) for seed in range(3)]


def with_noise(raw, name, size, seed=0):
    raw[name] = raw.get_data(name) + size * SIZE * np.random.default_rng(seed).normal(
        size=raw.n_times
    )
    return raw


def test_sound_runs_come_back_as_they_were(runs):
    repaired, logs = repair_runs(runs, detect="all")
    for before, after, log in zip(runs, repaired, logs, strict=True):
        assert after is not before
        assert_array_equal(after.get_data(), before.get_data())
        assert not log.causes


def test_one_run_is_repaired_as_by_itself(runs):
    with_noise(runs[0], "C3", 4)
    (together,), _ = repair_runs(runs[:1], detect="all")
    assert_array_equal(together.get_data(), repair(runs[0], detect="all")[0].get_data())


def test_a_channel_that_is_about_as_noisy_in_each_run_gets_one_verdict(runs):
    alone, together = [], []
    for size in np.geomspace(0.5, 2.5, 8):
        noisy = [with_noise(raw.copy(), "CP1", size * 1.2**n, n) for n, raw in enumerate(runs)]
        alone.append({"CP1" in find_faults(raw).bads for raw in noisy})
        together.append({"CP1" in faults.bads for faults in find_faults(noisy)})
    assert {True, False} in alone
    assert {True, False} not in together
    assert (together[0], together[-1]) == ({False}, {True})


def test_a_channel_that_fails_in_one_run_is_learned_from_the_others_and_pointed_out(runs, error):
    true = runs[1].copy()
    runs[1]["C3"] = SIZE * np.random.default_rng(0).normal(size=true.n_times)
    for raw in runs:
        raw.set_montage(None)
    with pytest.warns(RuntimeWarning, match=r"some runs only \(C3 in 2\)"):
        repaired, logs = repair_runs(runs, detect="all")
    assert [log.rebuilt for log in logs] == [(), ("C3",), ()]
    assert error(repaired[1], true, logs[1].repaired) < 0.5
    assert all("some runs only" in str(log) for log in logs)


def test_a_channel_that_is_dead_in_all_runs_is_the_same_sum_in_each(runs):
    for raw in runs:
        raw.info["bads"] = ["C3"]
    weights = []
    for raw in repair_runs(runs)[0]:
        donors = raw.copy().drop_channels("C3").get_data()
        weights.append(np.linalg.lstsq(donors.T, raw.get_data("C3")[0], rcond=None)[0])
    assert_allclose(weights[1:], [weights[0]] * 2, atol=1e-6)


def test_reviewed_faults_of_a_session_give_the_same_repair(runs):
    for seed, raw in enumerate(runs):
        with_noise(raw, "C3", 4, seed)
    direct, reviewed = (
        repair_runs(runs, detect="all")[0],
        repair_runs(runs, missing=find_faults(runs))[0],
    )
    for one, other in zip(direct, reviewed, strict=True):
        assert_array_equal(one.get_data(), other.get_data())


def test_what_is_no_session_is_refused_before_any_run_is_changed(runs):
    runs[0][3, 100:200], runs[0].info["bads"] = np.nan, ["Cz"]
    with pytest.raises(TypeError, match="list of recordings"):
        repair_runs(runs[0])
    with pytest.raises(ValueError, match="empty"):
        repair_runs([])
    with pytest.raises(ValueError, match="one item for each of the 3 runs"):
        repair_runs(runs, missing=["C3", "C4", "Pz"])
    with pytest.raises(ValueError, match="rates differ"):
        repair_runs([runs[0], runs[1].copy().resample(100)], copy=False)
    with pytest.raises(ValueError, match="before any referencing"):
        repair_runs(
            [runs[0], runs[1].set_eeg_reference(["Fz"]), runs[2].set_eeg_reference()], copy=False
        )
    assert np.isnan(runs[0].get_data()[3, 100:200]).all()
