"""A fill is right, or its samples stay bad; and the log tells the truth about it."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import datasets, find_faults, fit, interpolate_bads, interpolate_to, repair


def clip(raw, name):
    """Put a channel's largest samples at a rail, and return them as a mask."""
    values = raw.get_data(name)[0]
    limit = np.quantile(abs(values), 0.97)
    raw[name] = values.clip(-limit, limit)
    return abs(values) >= limit, limit


@pytest.fixture
def raw(make_raw):
    return make_raw(60, 19, blinks=False)


def test_a_dead_channel_beside_a_clipped_one_loses_its_rank_exactly(raw):
    clip(raw, "C3")
    raw.info["bads"] = ["Cz"]
    repaired, log = repair(raw)
    assert mne.compute_rank(repaired) == log.data_rank == {"eeg": 18}


def test_reviewed_faults_keep_a_clipped_peak_beyond_its_rail(raw):
    clipped, limit = clip(raw, "C3")
    repaired, _ = repair(raw, missing=find_faults(raw))
    assert abs(repaired.get_data("C3")[0, clipped]).min() >= limit


def swinging(raw):
    """Return a copy in which C3 swings from rail to rail for five seconds, and those times."""
    loose = (raw.times > 20) & (raw.times < 25)
    swings = 3e-3 * np.sin(0.3 * np.random.default_rng(0).normal(size=len(loose)).cumsum())
    copy = raw.copy().apply_function(lambda x: (x + swings * loose).clip(-1e-3, 1e-3), "C3")
    return copy, loose


def test_an_electrode_that_swings_between_the_rails_is_not_called_repaired(raw):
    damaged, _ = swinging(raw)
    with pytest.warns(RuntimeWarning, match="If the electrode was loose"):
        _, log = repair(damaged)
    assert log.unrepaired.sum() > 2 * log.repaired.sum()


def test_the_search_replaces_swings_between_the_rails_by_eeg(raw):
    damaged, loose = swinging(raw)
    repaired, _ = repair(damaged, detect="all")
    true, found = (inst.get_data("C3")[0, loose] for inst in (raw, repaired))
    assert np.sqrt(np.mean((found - true) ** 2)) < 0.6 * true.std()


def test_faults_of_another_stretch_are_refused(raw):
    damaged = datasets.damage(raw, "pops")[0]
    faults = find_faults(damaged.copy().crop(0, 30, include_tmax=False))
    with pytest.raises(ValueError, match="recording that they are from"):
        repair(damaged.crop(30), missing=faults)


def test_the_methods_say_that_reviewed_faults_were_found_automatically(raw):
    damaged = datasets.damage(raw, "pops")[0]
    assert "automatic" in repair(damaged, missing=find_faults(damaged))[1].methods()


def test_a_refused_call_changes_nothing(raw):
    raw[3, 500:700] = 0.0
    before = raw.get_data()
    with pytest.raises(ValueError, match="rank"):
        repair(raw, method="tt", rank=(1, 2, 2, 2, 2, 2, 1), copy=False)
    assert_array_equal(raw.get_data(), before)


def test_several_channels_of_zeros_are_dead_and_no_reference(raw, error):
    zeroed = raw.copy()
    zeroed[["C3", "P4"]] = 0.0
    repaired, log = repair(zeroed)
    assert log.rebuilt == ("C3", "P4")
    assert error(repaired, raw, log.repaired) < 0.7


def test_a_few_lost_samples_in_a_loud_stretch_cost_no_trial(raw):
    raw[:, 2000:3000] = 4 * raw.get_data(start=2000, stop=3000)
    for start in range(2100, 2900, 100):
        raw[:, start : start + 2] = np.nan
    assert not repair(raw)[1].unrepaired.any()


def test_padding_of_all_channels_is_not_laid_to_the_bad_one(raw):
    raw[:, -150:], raw.info["bads"] = 0.0, ["Cz"]
    repaired, log = repair(raw)
    assert not log.notes
    assert repaired.info["bads"] == []


def test_a_dead_channel_s_intervals_widen_where_its_neighbours_were_filled(raw):
    model, raw = fit(raw.copy().crop(30)), raw.crop(0, 30, include_tmax=False)
    lost, row = np.zeros((19, 3000), bool), raw.ch_names.index("Cz")
    lost[row] = True
    lost[np.isin(raw.ch_names, ["C3", "C4", "Fz", "Pz", "F3", "F4", "P3", "P4"]), 1500:] = True
    repaired, log = repair(raw, missing=lost, model=model, uncertainty=True, max_error=None)
    wrong = (repaired.get_data() - raw.get_data())[row]
    covered = abs(wrong - wrong.mean()) < 1.645 * log.std[row]
    assert [half.mean() for half in np.split(covered, 2)] == pytest.approx([0.9, 0.9], abs=0.08)


def test_spoiled_samples_between_two_packets_give_no_fill_with_an_untrue_error(make_raw):
    true = make_raw(30, 32, 250.0).filter(None, 30)
    data, rng = true.get_data(), np.random.default_rng(0)
    size = np.median(data.std(1))
    for at in range(1000, 7000, 1000):
        data[:, at : at + 5] = data[:, at + 7 : at + 12] = np.nan
        data[:, at + 5 : at + 7] += 5 * size * rng.normal(size=(32, 2))
    repaired, log = repair(mne.io.RawArray(data, true.info), max_error=None)
    wrong = (repaired.get_data() - true.get_data())[log.repaired]
    assert wrong.std() / size < 2 * np.mean(list(log.expected_error.values())) + 0.05


def test_a_cap_is_interpolated_behind_an_applied_projector(raw):
    raw.crop(0, 20).set_eeg_reference(projection=True).apply_proj()
    dense = interpolate_to(raw, "biosemi32")[0].get_data()
    assert len(dense) == 32
    assert dense.mean(0).std() < 0.1 * dense.std()


def test_a_brief_evoked_is_interpolated(make_epochs, error):
    true = make_epochs(40, 64).average().crop(0.25, 0.3)
    evoked = true.copy()
    evoked.info["bads"] = ["CP1"]
    repaired = interpolate_bads(evoked)
    assert repaired.info["bads"] == []
    assert np.std(repaired.get_data("CP1") - true.get_data("CP1")) < 0.3 * true.data.std()


def test_a_channel_that_is_unplugged_only_in_an_annotated_break_stays_good(raw):
    raw[:, 1000:5000] = raw.get_data(start=1000, stop=5000) * 8
    raw["C3", 1000:5000] = 0.0
    with pytest.warns(RuntimeWarning, match="BAD_unrepaired"):
        repaired, _ = repair(raw.set_annotations(mne.Annotations(10, 40, "BAD_break")))
    assert repaired.info["bads"] == []


@pytest.mark.parametrize(("every", "bads"), [(500, ["C3"]), (3000, [])])
@pytest.mark.parametrize("as_epochs", [False, True])
def test_a_channel_is_given_up_before_many_trials_are(raw, every, bads, as_epochs):
    for start in range(120, 6000, every):
        raw["C3", start : start + 50] = np.nan
    inst = mne.make_fixed_length_epochs(raw, 2, preload=True) if as_epochs else raw
    with pytest.warns(RuntimeWarning, match="Not repaired"):
        repaired, _ = repair(inst, max_error=0.1)
    assert repaired.info["bads"] == bads
    trials = repaired if as_epochs else mne.make_fixed_length_epochs(repaired, 2, preload=True)
    assert len(trials) == (30 if bads else 28)
