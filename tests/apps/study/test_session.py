"""A study's sessions are repaired as `repair_runs` does, one run in memory at a time."""

import warnings

import mne
import numpy as np
import pytest

import eegcomplete
from eegcomplete.recordings import finding, repairing


@pytest.fixture
def session(small, make_raw):
    """Three runs in which CP1 is noisy, and in the second of which C3 floats."""
    runs = [make_raw(20, 32, 128.0, noise=2e-6, random_state=seed) for seed in range(3)]
    rng = np.random.default_rng(0)
    runs[1]["C3"] = rng.normal(0, 1.5e-5, runs[1].n_times)
    for number, raw in enumerate(runs):
        raw["CP1"] = raw.get_data("CP1") + rng.normal(0, 6e-5, raw.n_times)
        small.add(raw, run=number + 1, fresh=not number)
    return runs


def test_a_session_is_repaired_as_by_repair_runs_and_a_difference_is_flagged(
    small, session, monkeypatch
):
    surveys = []
    monkeypatch.setattr(repairing, "survey", lambda *a: surveys.append(a) or finding.survey(*a))
    result = small.repair(detect="all")
    assert [len(search.verdict) for _, search in surveys] == [32] * 3
    with warnings.catch_warnings(action="ignore"):
        wanted, logs = eegcomplete.repair_runs(session, detect="all")
    for number, (raw, log) in enumerate(zip(wanted, logs, strict=True), 1):
        written = mne.io.read_raw(small.one(f"*run-{number}*.vhdr"))
        np.testing.assert_allclose(written.get_data(), raw.get_data(), atol=1e-7)
        own = eegcomplete.read_log(small.one(f"*run-{number}*log.h5"))
        assert own.causes == log.causes
        assert "decided jointly" in own.methods()
    assert [each.unequal_channels for each in result.recordings] == [0, 1, 0]
    assert "C3 is replaced here but measured in run-1, run-3" in result.flagged[0].reasons
    assert not small.repair(detect="all", limits={"unequal_channels": None}).flagged


@pytest.mark.parametrize(
    ("said", "rebuilt"),
    [
        ("inspected by hand", False),
        *((said, True) for said in ("n/a", "not checked yet", "gel", "check it; wasn't reviewed")),
    ],
)
def test_a_channel_that_a_person_found_good_is_not_rebuilt(small, said, rebuilt):
    noise = np.random.default_rng(0).normal(0, 1e-4, small.raw.n_times)
    small.raw["C3"] = small.raw.get_data("C3") + noise
    small.raw["C3", 300:400] = 0
    small.add(small.raw)
    small.channels(status="good", status_description=said)
    (result,) = small.repair(detect="all").recordings
    kept = np.isclose(small.result().get_data("C3"), small.raw.get_data("C3"), rtol=1e-5, atol=0)
    assert kept.mean() == pytest.approx(0 if rebuilt else 0.95, abs=0.01)
    assert ("C3" in result.suspects and "inspected" in result.message) != rebuilt


def test_a_run_at_another_rate_costs_the_others_nothing(small):
    small.add(small.raw, run=2)
    small.add(small.raw.copy().resample(125), run=3, fresh=False)
    small.raw.info["bads"] = ["C3"]
    small.add(small.raw, run=1, fresh=False)
    first, *_ = small.repair().recordings
    assert (first.learned_from, first.message) == ("sub-01_task-a_run-2_eeg.vhdr", "")
