"""Trials kept, measurement error and reliability agree with what MNE's epochs give."""

import mne
import numpy as np
import pytest
from scipy.stats import zscore

from eegcomplete import repair
from eegcomplete.recordings.outcomes import Outcomes
from eegcomplete.recordings.trials import Trials


@pytest.fixture
def raw(make_raw):
    """Forty trials of "a" with a response, and a note that is no condition."""
    raw = make_raw(64).crop(1)
    onsets = 1 + 1.5 * np.arange(40)
    bumps = np.exp(-(((raw.times[:, None] - onsets - 0.4) / 0.1) ** 2)).sum(1)
    raw.apply_function(lambda x: x + 2e-5 * bumps)
    return raw.set_annotations(mne.Annotations([0, *onsets], 0, ["start", *"a" * 40]))


def epochs_of(raw):
    events = mne.events_from_annotations(raw, {"a": 1})[0]
    return mne.Epochs(raw, events, {"a": 1}, -0.2, 0.8, detrend=1, preload=True)


def test_a_raw_s_figures_are_those_of_its_epochs(raw):
    raw["Fz", 1000:1030] = 1e-3
    raw.annotations.append(raw.first_time + np.array([10, 30]), 0.3, "BAD_x", [["Fz"], []])
    raw["Pz", 4020:4050] = 1e-3  # a flat stretch without a mark
    repaired, log = repair(raw)
    ((name, (count, *sides)),) = Outcomes.of(raw, repaired, log).conditions.items()
    assert (name, count) == ("a", 40)
    for inst, side in zip((raw, repaired), sides, strict=True):
        means = epochs_of(inst).crop(0.3, 0.5).get_data().mean(2)
        assert side.kept == len(means)
        assert side.error == pytest.approx(np.sqrt(means.var(0, ddof=1).mean() / len(means)))
    before, after = sides
    assert (before.kept, after.kept) == (38, 39)
    assert after.quiet - before.quiet == 2
    assert after.error < before.error
    waves, rng = epochs_of(repaired).crop(0).get_data(), np.random.default_rng(0)
    halves = (np.array_split(rng.permutation(waves), 2) for _ in range(100))
    r = np.mean([zscore(a.mean(0), 1) * zscore(b.mean(0), 1) for a, b in halves])
    assert after.reliability == pytest.approx(2 * r / (1 + r), abs=0.03)


def test_reliability_is_near_zero_without_a_response(make_raw, raw):
    plain = make_raw(64).set_annotations(raw.annotations)
    assert Outcomes.of(plain, *repair(plain)).conditions["a"][1].reliability < 0.3


def test_trials_that_each_have_their_own_name_are_measured_together(raw):
    raw.set_annotations(mne.Annotations(range(1, 9), 0, list("abcdefgh")))
    assert Outcomes.of(raw, *repair(raw)).conditions["all events"][2].kept == 8


def test_epochs_that_hold_nan_count_only_once_repaired(raw):
    epochs = epochs_of(raw)
    epochs.get_data(copy=False)[:4, 2, 30:40] = np.nan
    _, before, after = Outcomes.of(epochs, *repair(epochs)).conditions["a"]
    assert (before.kept, after.kept) == (36, 40)


def test_a_trigger_channel_gives_the_trials_where_annotations_give_none(make_raw):
    raw = make_raw().crop(1)
    codes = np.zeros((1, raw.n_times))
    codes[0, 100:700:100] = 7
    trigger = mne.io.RawArray(codes, mne.create_info(["STI"], 100.0, "stim"), raw.first_samp)
    trials = Trials.of(raw.add_channels([trigger], force_update_info=True))
    assert (trials.conditions(), trials.start.tolist()) == (["7"], [*range(100, 700, 100)])
