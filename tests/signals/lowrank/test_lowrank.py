from dataclasses import replace

import numpy as np
import pytest

from eegcomplete.signals import blocks
from eegcomplete.signals.damage import draw_damage
from eegcomplete.signals.fill import Estimator
from eegcomplete.signals.lowrank import completion
from eegcomplete.signals.lowrank.segments import fold, unfold
from eegcomplete.signals.sensors import Sensors
from eegcomplete.tensor import Tucker

NOISE = 0.01


@pytest.fixture
def run(make_track, repair_track):
    def run(data, missing, epoch=None, sfreq=100.0, **options):
        filled = np.where(missing, np.nan, data)
        track = make_track(filled, missing, sfreq, epoch=epoch)
        return filled, repair_track(track, **options)

    return run


@pytest.fixture(scope="module")
def eeg(make_raw):
    return make_raw(40.0, blinks=False).get_data()


def low_rank(rank=(2, 3, 2), noise=NOISE):
    data = unfold(Tucker.random((16, 100, 40), rank).full(), 4000)
    return data / data.std() + np.random.default_rng(0).normal(0, noise, data.shape)


def damage(kind, epoch=None):
    runs = draw_damage(kind, (16, 4000), 100.0, np.random.default_rng(0), epoch=epoch)
    return runs.to_mask(16, 0, 4000)


def rms(values):
    return np.sqrt(np.mean(values**2))


def in_data_units(outcome):
    return np.sqrt(outcome.fill.variance)


@pytest.mark.parametrize("epoch", [None, 100])
@pytest.mark.parametrize("kind", ["packets", "spans", "scattered"])
def test_the_default_finds_a_low_rank_and_fills_by_it(run, kind, epoch):
    data, missing = low_rank(), damage(kind, epoch)
    filled, outcome = run(data, missing, epoch)
    assert (outcome.fill.rank, outcome.fill.converged) == ((2, 3, 2), True)
    assert outcome.fill.estimators[Estimator.LOW_RANK].length.sum() > 0.9 * missing.sum()
    assert rms((filled - data)[missing]) < 1.2 * NOISE
    assert np.median(in_data_units(outcome)) == pytest.approx(NOISE, rel=0.3)


@pytest.mark.parametrize("options", [{"rank": (2, 3, 2)}, {"method": "tt"}, {"prior": False}])
def test_offsets_several_blocks_and_a_last_short_segment(run, monkeypatch, options):
    monkeypatch.setattr(blocks, "_VALUES", 1 << 15)
    data, missing = low_rank()[:, :3950], damage("spans")[:, :3950]
    data += 0 if "rank" in options else np.linspace(-500, 500, 16)[:, None]
    assert rms((run(data, missing, **options)[0] - data)[missing]) < 1.5 * NOISE


def test_draws_and_deviations_have_the_size_of_the_noise(run):
    data, missing = low_rank(), damage("packets")
    filled, outcome = run(data, missing, fill="draw", uncertainty=True)
    assert rms((filled - low_rank(noise=0))[missing]) == pytest.approx(NOISE, rel=0.2)
    assert rms(outcome.fill.std) == pytest.approx(NOISE, rel=0.2)


def test_a_latency_that_low_rank_cannot_know_is_left_to_the_prior(run):
    data, missing = low_rank(), damage("packets")
    missing[:, 30::100] = True
    missing[:, 160::100] = True  # one epoch has too little of this latency to fix it
    missing[1:, 60] = True
    outcome = run(data, missing, 100)[1]
    trusted = outcome.fill.estimators[Estimator.LOW_RANK].to_mask(16, 0, 4000)
    assert trusted.any()
    assert not trusted[:, 30::100].any()
    assert not trusted[:, 60::100].any()


def test_a_segment_that_breaks_the_rank_has_a_larger_error(run):
    data, missing = low_rank(), damage("packets")
    data[:, 2000:2100] += np.random.default_rng(1).normal(0, 0.1, (16, 100))
    missing[:, 2050:2054] = True
    outcome = run(data, missing)[1]
    assert in_data_units(outcome)[outcome.fill.runs.locate(0, 2050)] > 5 * NOISE


def test_an_unmarked_fault_does_not_spoil_the_low_rank(run):
    data, missing = low_rank(), damage("packets")
    popped = data.copy()
    popped[4, 1210:1260] += 40 * np.exp(-np.arange(50) / 15)
    assert rms((run(popped, missing)[0] - data)[missing]) < 2 * NOISE


def test_the_rank_counts_what_stands_above_the_noise(run, eeg, monkeypatch):
    monkeypatch.setattr(completion, "complete", None)  # neither is worth a search
    missing = damage("spans")
    assert run(np.random.default_rng(0).normal(size=eeg.shape), missing)[1].fill.rank == (1, 1, 1)
    channels, times, segments = run(eeg, missing)[1].fill.rank
    assert (4 < channels < 16, 10 < times < 100, segments) == (True, True, 40)


def test_folding_is_used_where_it_wins_and_its_rank_can_be_given_back(run):
    rng, times = np.random.default_rng(0), np.arange(256)
    wave = np.einsum("c,t,s->cts", 1 + rng.random(4), np.sin(np.pi * times / 8), rng.normal(size=6))
    data, missing = unfold(wave, 1536), rng.random((4, 1536)) < 0.7
    data += rng.normal(0, 0.2, data.shape)
    options = {"sfreq": 256.0, "method": "tt", "prior": False}
    filled, outcome = run(data, missing, **options)
    assert len(outcome.fill.rank) == 5
    done = outcome.fill.runs.to_mask(4, 0, 1536)
    assert rms((filled - unfold(wave, 1536))[done]) < 0.06
    assert run(data, missing, rank=outcome.fill.rank, **options)[1].fill.rank == outcome.fill.rank
    with pytest.raises(ValueError, match="or 5 for a folded time axis"):
        run(data, missing, rank=(1, 2, 2, 2, 2, 2, 1), **options)


@pytest.mark.parametrize("options", [{"rank": (4, 30, 30)}, {"method": "tt", "rank": (4, 20)}])
def test_the_optimisation_improves_on_its_start_and_reports_its_end(run, eeg, monkeypatch, options):
    missing = damage("spans")
    filled, outcome = run(eeg, missing, **options)
    assert list(outcome.fill.estimators) == [Estimator.WITH_PRIOR]
    assert outcome.fill.converged
    assert outcome.fill.history[-1] < outcome.fill.history[0]
    monkeypatch.setattr(completion, "_MAX_ITER", 1)
    rough, stopped = run(eeg, missing, **options)
    assert not stopped.fill.converged
    assert not np.allclose(fold(rough, 100), fold(filled, 100), atol=1e-8)


@pytest.mark.parametrize("options", [{"rank": (12, 30, 40)}, {"method": "tt"}])
def test_a_hard_rank_is_not_misled_by_short_marks_or_a_pop(run, eeg, options):
    missing, faulty = np.zeros(eeg.shape, bool), eeg.copy()
    missing[3, 1000:1200] = True
    faulty[3, 995:1205] += 1e-3
    faulty[4, 1100:1170] += 5e-4 * np.exp(-np.arange(70) / 20)
    wrong = (run(faulty, missing, **options)[0] - eeg)[missing]
    marked = run(faulty, faulty != eeg, **options)[0] - eeg
    assert wrong.std() < 1.3 * marked[missing].std()


def test_an_average_reference_in_a_rounded_file_takes_about_one_off_the_rank(run, eeg):
    referenced, missing = np.round(eeg - eeg.mean(0), 7), damage("packets")
    assert (
        abs(run(eeg, missing)[1].fill.rank[0] - 1 - run(referenced, missing)[1].fill.rank[0]) <= 1
    )


@pytest.mark.parametrize("options", [{}, {"method": "tt"}, {"rank": (8, 30, 40)}])
def test_the_unit_of_a_kind_of_sensor_changes_nothing(make_track, repair_track, eeg, options):
    kinds, missing, results = np.arange(16) % 2, damage("spans"), []
    sensors = Sensors(np.empty((16, 0)), kinds)
    for gain in (1.0, 0.01):
        gains = gain ** kinds[:, None]
        data = np.where(missing, np.nan, eeg * gains)
        track = replace(make_track(data, missing), sensors=lambda: sensors)
        outcome = repair_track(track, **options)
        results.append([rms((data / gains - eeg)[missing]), *outcome.fill.rank])
    np.testing.assert_allclose(*results, rtol=0.1)
