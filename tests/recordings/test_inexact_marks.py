"""Marks are never exact and other channels are dirty; a fill is still right, or stays bad."""

import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import datasets, repair

SFREQ, SIZE = 200, 15e-6
GAP = slice(3000, 3400)


def reduced(raw, count=10):
    data = raw.get_data()
    axes = np.linalg.svd(data, full_matrices=False)[0][:, :count]
    return mne.io.RawArray(axes @ (axes.T @ data), raw.info)


PREPARATIONS = {
    "as recorded": lambda raw: raw,
    "low-passed": lambda raw: raw.filter(0.5, 30),
    "upsampled": lambda raw: raw.resample(80).resample(SFREQ),
    "average": lambda raw: raw.set_eeg_reference(),
    "10 components": reduced,
}


@pytest.fixture(scope="module")
def prepared(make_raw):
    with mne.use_log_level("WARNING"):
        raw = make_raw(30.0, 24, float(SFREQ), blinks=False, noise=2e-6)
        return {name: prepare(raw.copy()) for name, prepare in PREPARATIONS.items()}


class Case:
    """A copy of a recording to spoil, with a gap marked in Cz."""

    def __init__(self, raw):
        self.raw, self.true, self.data = raw, raw.get_data(), raw.get_data()
        self.row, self.marked = raw.ch_names.index("Cz"), np.zeros(self.true.shape, bool)
        self.marked[self.row, GAP] = True
        seen = np.delete(self.true, self.row, 0)
        weights = np.linalg.lstsq(seen.T, self.true[self.row], rcond=1e-3)[0]
        self.donor = np.delete(np.arange(len(self.true)), self.row)[np.abs(weights).argmax()]
        self.times = np.arange(raw.n_times) / SFREQ

    def decay(self, sample, seconds):
        return (
            SIZE
            * np.exp(-(self.times - sample / SFREQ).clip(0) / seconds)
            * (self.times >= sample / SFREQ)
        )

    def run(self, **options):
        """Return the error of the marked samples over their channels' RMS, and keep the rest."""
        damaged = mne.io.RawArray(self.data.copy(), self.raw.info)
        repaired, self.log = repair(damaged, missing=self.marked, **{"max_error": None} | options)
        self.filled = repaired.get_data()
        assert_array_equal(self.filled[~self.marked], self.data[~self.marked])
        relative = (self.filled - self.true) / self.true.std(1, keepdims=True)
        return np.sqrt(np.mean(relative[self.marked] ** 2))


@pytest.fixture(params=PREPARATIONS)
def case(request, prepared):
    return Case(prepared[request.param])


@pytest.fixture
def plain(prepared):
    return Case(prepared["as recorded"])


def noise(n_times, seed=0):
    return SIZE * np.random.default_rng(seed).standard_normal(n_times)


@pytest.mark.parametrize("short", [1, 4, 20])
def test_a_mark_that_is_too_short(case, short):
    wider = slice(GAP.start - short, GAP.stop + short)
    case.data[case.row, wider] += 6 * SIZE + noise(400 + 2 * short)
    assert case.run() < 0.5


def test_a_stale_sample_after_each_packet(case):
    case.marked[:] = False
    starts = np.arange(500, 5500, 450)
    for start in starts:
        case.marked[:, start : start + 7] = True
    exact = case.run()
    case.marked[:, starts + 6] = False
    case.data[:, starts + 6] = case.data[:, starts - 1]
    assert case.run() < 1.1 * exact


def test_a_small_wrong_sample_beside_a_packet_is_not_amplified(prepared):
    case = Case(prepared["low-passed"])
    case.marked[:] = False
    case.marked[:, 3000:3005] = True
    exact = case.run()
    case.marked[:, 3004] = False
    case.data[3, 3004] += 0.2 * SIZE
    assert case.run() < 1.5 * exact + 0.02


def test_a_channel_that_settles_after_its_gap(case):
    case.data[case.row] += 30 * case.decay(GAP.stop, 0.5)
    assert case.run() < 0.5


def test_a_channel_that_drifts_away_before_it_dies(case):
    case.marked[case.row, GAP.start :] = True
    case.data[case.row] += 60 * SIZE * ((case.times - 13) / 2).clip(0, 1) ** 2
    assert case.run() < 0.6


@pytest.mark.parametrize(("seconds", "detect"), [(6, "rail"), (2, "all")])
def test_a_drift_into_the_rail_leaves_no_step(plain, seconds, detect):
    drift = 40 * SIZE * (1 - (np.abs(plain.times - 15) - 2) / seconds).clip(0)
    plain.data[plain.row] = np.minimum(plain.data[plain.row] + drift, 40 * SIZE)
    damaged = mne.io.RawArray(plain.data, plain.raw.info)
    repaired, log = repair(damaged, detect=detect, max_error=None)
    assert log.repaired[plain.row].mean() > 0.1
    steps, usual = (np.abs(np.diff(x[plain.row])) for x in (repaired.get_data(), plain.true))
    assert steps.max() < 2 * usual.max()


@pytest.mark.parametrize("fault", ["pop", "step", "noise"])
def test_a_faulty_donor_is_not_used(case, fault):
    case.data[case.donor] += {
        "pop": 15 * case.decay(3100, 0.2),
        "step": 30 * SIZE * (case.times > 16),
        "noise": 3 * noise(6000) * (case.times > 15.5),
    }[fault]
    found = case.run()
    assert found < 0.55
    assert found < 2 * case.log.expected_error["Cz"] + 0.1


def test_a_donor_that_is_noisy_for_all_the_time_that_a_channel_is_out(case):
    case.marked[case.row, 2400:] = True
    case.data[case.donor, 2600:] += 2.5 * noise(3400)
    assert case.run() < 0.6


def test_a_jump_in_level_across_a_gap_is_made_slowly_and_stays_out_of_other_fills(plain):
    plain.marked[plain.donor, 3100:3300] = True
    usual = plain.run()
    plain.data[plain.row, GAP.stop :] += 40 * SIZE
    plain.run()
    wrong = plain.filled - plain.true
    assert wrong[plain.donor, 3100:3300].std() < 2 * usual * plain.true[plain.donor].std()
    assert np.abs(np.diff(wrong[plain.row])).max() < 2 * SIZE


def test_a_jump_in_all_channels_just_after_a_gap(plain):
    jump = np.random.default_rng(0).normal(0, 2e-3, (24, 1)) * (plain.times > 17.1)
    plain.data += jump
    plain.true += jump
    plain.run()
    assert (plain.filled - plain.true)[plain.row, GAP].std() < 1.5 * SIZE


@pytest.mark.parametrize("name", ["as recorded", "low-passed"])
def test_a_packet_inside_an_unmarked_artefact_cuts_no_notch(prepared, name):
    case = Case(prepared[name])
    case.marked[:] = False
    case.marked[:, 3100:3105] = True
    case.data[3] += 30 * SIZE * np.exp(-(((case.times - 15.5) / 0.2) ** 2))
    case.run()
    assert np.abs(case.filled - case.data)[3].max() < 4 * SIZE


@pytest.mark.parametrize(("slope", "height", "end"), [(4, 6, 3800), (8, 9, 5000)])
def test_drifting_data_get_no_step_beside_a_burst(plain, slope, height, end):
    rng = np.random.default_rng(0)
    drift = 0.2 * SIZE * rng.standard_normal(plain.true.shape).cumsum(1)
    drift += slope * SIZE * rng.normal(size=(24, 1)) * plain.times
    drift[plain.row] += height * SIZE * np.exp(-(((plain.times - 17.5) / 0.8) ** 2))
    plain.true += drift
    plain.data += drift
    plain.data[plain.row, GAP.stop : end] += 4 * noise(end - GAP.stop)
    plain.run()
    assert abs((plain.filled - plain.true)[plain.row, GAP.stop - 20 : GAP.stop].mean()) < 2 * SIZE


def test_the_expected_error_grows_in_a_louder_stretch(plain):
    plain.run()
    calm = plain.log.expected_error_uv["Cz"]
    for data in (plain.data, plain.true):
        data[:, 2800:3600] *= 3
    plain.run()
    true = 1e6 * (plain.filled - plain.true)[plain.row, GAP].std()
    assert plain.log.expected_error_uv["Cz"] > 2.3 * calm
    assert plain.log.expected_error_uv["Cz"] == pytest.approx(true, rel=0.4)
    assert f"{plain.log.expected_error_uv['Cz']:.3g} µV" in str(plain.log)


def test_max_error_judges_the_final_figure(plain):
    plain.run()
    limit = 1.5 * plain.log.expected_error["Cz"]
    plain.data[:, 2800:3600] *= 3
    with pytest.warns(RuntimeWarning, match="max_error"):
        plain.run(max_error=limit)
    assert_array_equal(plain.log.unrepaired, plain.marked)
    assert_array_equal(plain.filled, plain.data)


def test_a_blink_is_filled_in(make_raw):
    raw = make_raw(60.0, 24, float(SFREQ))
    row = raw.ch_names.index("Fp1")
    peak = raw.get_data()[row].argmax()
    lost = np.zeros((24, raw.n_times), bool)
    lost[row, peak - 100 : peak + 100] = True
    filled = repair(raw, missing=lost)[0].get_data()
    assert filled[row, peak] == pytest.approx(raw.get_data()[row, peak], rel=0.25)


@pytest.mark.parametrize("reference", ["average", ["C3", "C4"], "ica"], ids=str)
def test_modest_marked_artefacts_do_not_come_back_through_an_empty_sum(plain, reference):
    plain.marked[:] = False
    row = plain.raw.ch_names.index("C3")
    for start in range(400, 5600, 800):
        plain.marked[row, start : start + 200] = True
    artefact = plain.marked * 1.2 * SIZE * np.sin(40 * plain.times)
    if reference == "ica":
        away = np.linalg.svd(plain.true, full_matrices=False)[0][:, :4]
        projector = np.eye(24) - away @ away.T
    else:
        rows = np.isin(
            plain.raw.ch_names, plain.raw.ch_names if reference == "average" else reference
        )
        projector = np.eye(24) - rows / rows.sum()
    plain.data = projector @ (plain.true + artefact)
    plain.run()
    left = projector @ (plain.filled - plain.true)
    assert np.vdot(left, artefact) / np.vdot(projector @ artefact, artefact) < 0.3


def test_one_large_marked_artefact_does_not_come_back_through_ica(plain):
    away = np.linalg.svd(plain.true, full_matrices=False)[0][:, :2]
    projector = np.eye(24) - away @ away.T
    plain.marked[plain.row, 400:2600] = True
    plain.true = projector @ plain.true
    plain.data = plain.true + np.outer(
        projector[plain.row], 10 * noise(6000) * (abs(plain.times - 16) < 0.6)
    )
    plain.run()
    assert (plain.filled - plain.true)[plain.row, GAP].std() < 2.5 * SIZE


def test_an_artefact_that_ica_has_spread_costs_no_exact_sum(prepared):
    case = Case(prepared["as recorded"])
    away = np.linalg.svd(case.true, full_matrices=False)[0][:, 2:4]
    for seed, name in enumerate(["Fp1", "O2"]):
        case.true[case.raw.ch_names.index(name), GAP] += 3 * noise(400, seed)
    case.true = case.data = case.true - away @ (away.T @ case.true)
    assert case.run() < 0.05


@pytest.mark.parametrize("size", [3, 15])
def test_an_artefact_of_two_channels_that_a_lost_one_never_saw_is_not_copied(case, size):
    lost = slice(2000, 4400)
    case.marked[case.row, lost] = True
    for name, gain in (("C3", size), ("Pz", -0.6 * size)):
        case.data[case.raw.ch_names.index(name), lost] += gain * noise(2400)
    assert case.run() < min(0.6, 1.5 * case.log.expected_error["Cz"] + 0.01)


def test_a_wrong_sample_among_scattered_losses_is_not_amplified(prepared):
    case = Case(prepared["upsampled"])
    case.marked[:] = np.arange(6000) % 12 < 8
    case.marked[:, :1500] = False
    case.data[3, 3009] += 3 * SIZE
    case.run()
    assert np.abs(case.filled).max() < 2 * np.abs(case.data).max()


@pytest.mark.parametrize("seed", [*range(24), 82, 102, 127, 151, 156, 285, 344, 416, 448, 619])
def test_no_fill_is_far_outside_the_data(prepared, seed):
    rng = np.random.default_rng(seed)
    case = Case(prepared[list(PREPARATIONS)[seed % len(PREPARATIONS)]])
    case.marked[:] = False
    for _ in range(rng.integers(2, 12)):
        rows = slice(None) if rng.random() < 0.3 else rng.choice(24, rng.integers(1, 4))
        length = rng.integers(1, 12) if isinstance(rows, slice) else rng.choice([3, 30, 300, 2000])
        start, (early, late) = rng.integers(100, 5800), rng.choice([0, 0, 1, 4, 20], 2)
        case.marked[rows, start : start + length] = True
        spoiled = slice(start - early, start + length + late)
        size = rng.choice([0, 1, 10, 100]) * (not isinstance(rows, slice) or 0.01)
        case.data[rows, spoiled] += size * (SIZE + noise(6000, seed)[spoiled])
    for _ in range(rng.integers(6)):
        shapes = (
            case.decay(rng.integers(6000), rng.choice([0.01, 0.3, 1e3])),
            noise(6000) * (case.times > 20),
        )
        case.data[rng.integers(24)] += rng.choice([-20, 2, 5]) * shapes[rng.integers(2)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        case.run(max_error=0.9)
    seen = np.where(case.marked, np.nan, case.data)
    low, high = (
        np.fmin(np.nanmin(seen, 1), case.true.min(1)),
        np.fmax(np.nanmax(seen, 1), case.true.max(1)),
    )
    outside = np.maximum(low[:, None] - case.filled, case.filled - high[:, None])
    assert outside[case.log.repaired].max(initial=0) < 6 * SIZE
    assert case.log.repaired.sum() > 0.4 * case.marked.sum()


def test_a_corrupt_sample_carries_no_bridge(raw):
    raw[:, 800:901] = raw[:, 1200:1300] = np.nan
    raw[:, 850] = raw[:, 1300] = 0.036
    with pytest.warns(RuntimeWarning, match="max_gap"):
        data = repair(raw)[0].get_data()
    assert np.abs(np.delete(data, [850, 1300], 1)).max() < 1e-3


def test_padding_is_bridged_and_marked_without_an_alarm(raw):
    raw[:] = raw.get_data() + np.linspace(0.005, 0.02, 16)[:, None]
    true = raw.get_data()
    raw[:, -15:] = 0
    repaired, log = repair(raw)
    assert (list(log.causes), list(repaired.annotations.description)) == (
        ["padding"],
        ["BAD_unrepaired"],
    )
    assert np.abs(repaired.get_data() - true).max() < 3e-4


def test_padding_does_not_make_a_stuck_channel_a_trigger(raw):
    raw["Pz"] = 0.2
    raw[:, -6:] = 0
    assert repair(raw, max_error=None)[1].rebuilt == ("Pz",)


def test_a_join_on_a_half_sample_lies_between_its_samples(raw):
    raw[:, 1001:] = raw.get_data()[:, 1001:] + np.linspace(-2e-3, 2e-3, 16)[:, None]
    true = raw.get_data()
    raw[3, 1001:1041] = np.nan
    raw.set_annotations(mne.Annotations(1000.5 / 100, 0, "boundary"))
    assert np.abs(repair(raw)[0].get_data() - true).max() < 4e-5


def test_a_latency_that_one_condition_never_observed(epochs):
    lost = np.zeros(epochs.get_data().shape, bool)
    lost[epochs.events[:, 2] == epochs.event_id["target"], :, 50:52] = True
    with pytest.warns(RuntimeWarning, match="No epoch of target observed 2 samples"):
        log = repair(epochs, missing=lost)[1]
    assert log.unobserved == pytest.approx([0.3, 0.31])


def test_overlapping_epochs_do_not_count_as_more_data(make_raw):
    raw = make_raw(8.0, 48, blinks=False, noise=3e-6)
    damaged, lost = datasets.damage(raw, share=0.15)
    true, epochs, mask = (
        mne.make_fixed_length_epochs(one, 2, overlap=1.8, preload=True)
        for one in (raw, damaged, mne.io.RawArray(1.0 * lost, raw.info))
    )
    repaired, log = repair(epochs, max_error=None)
    wrong, mask = 1e6 * (repaired.get_data() - true.get_data()), mask.get_data() > 0
    ratios = [
        wrong[:, row][mask[:, row]].std() / log.expected_error_uv[name]
        for row, name in enumerate(raw.ch_names)
        if mask[:, row].any()
    ]
    assert np.median(ratios) < 1.5


def test_the_advice_for_a_long_gap_solves_it(raw):
    raw[:, 500:600] = np.nan
    with pytest.warns(RuntimeWarning, match="raise max_gap and set max_error=None"):
        repair(raw)
    assert not repair(raw, max_gap=1, max_error=None)[1]._unfilled


def test_a_mark_that_ends_just_outside_a_learned_window_spoils_no_model(prepared):
    case = Case(prepared["low-passed"])
    case.marked[:] = False
    case.marked[case.row, 2800:3200] = True
    exact = case.run(), case.log._errors.max()
    case.data[case.row, 2797:3203] += 4 * SIZE + 2 * noise(406)
    assert case.run() < 1.3 * exact[0]
    assert case.log._errors.max() < 1.3 * exact[1]


def test_packets_in_strong_mains_fail_no_long_fill(plain):
    gains = np.random.default_rng(0).uniform(-100, 100, (24, 1))
    plain.data += gains * SIZE * np.sin(2 * np.pi * 50 * plain.times + gains)
    for start in range(20, 6000, 70):
        plain.marked[:, start : start + 7] = True
    plain.run()
    assert list(plain.log.estimators) == ["conditional mean"]


def test_the_expected_error_of_scattered_losses_counts_their_crowding(prepared):
    plain = Case(prepared["low-passed"])
    plain.marked[:] = np.random.default_rng(0).random(plain.marked.shape) < 0.7
    plain.run()
    error = mne.filter.filter_data(plain.filled - plain.true, SFREQ, 1, 40)
    true = 1e6 * np.sqrt(np.sum(error**2, axis=1) / plain.marked.sum(1))
    expected = list(plain.log.expected_error_uv.values())
    assert 0.7 < np.median(true / expected) < 1.4
