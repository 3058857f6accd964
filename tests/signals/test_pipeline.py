import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from eegcomplete.signals import blocks
from eegcomplete.signals.bridge import bridge_track
from eegcomplete.signals.damage import KINDS, draw_damage
from eegcomplete.signals.pipeline import Reason


@pytest.fixture(scope="module")
def eeg(make_raw):
    raw = make_raw(60.0, blinks=False)
    positions = np.array([channel["loc"][:3] for channel in raw.info["chs"]])
    return raw.get_data(), positions - [0, 0.015, 0.04]


@pytest.fixture
def run(eeg, make_track, repair_track):
    def run(missing, data=None, epoch=None, hidden=np.nan, **options):
        filled = np.where(missing, hidden, eeg[0] if data is None else data)
        track = make_track(filled, missing, positions=eeg[1], epoch=epoch)
        return filled, repair_track(track, **options)

    return run


def damage(kind, epoch=None, seed=0):
    runs = draw_damage(kind, (16, 6000), 100.0, np.random.default_rng(seed), epoch=epoch)
    return runs.to_mask(16, 0, 6000)


def in_band(data):
    frequencies = np.fft.rfftfreq(data.shape[1], 0.01)
    return np.fft.irfft(np.fft.rfft(data) * ((frequencies >= 1) & (frequencies <= 40)))


def error(filled, true, missing):
    return np.linalg.norm(in_band(filled - true)) / np.linalg.norm(in_band(true)[missing])


def expected(outcome):
    return np.sqrt(
        np.average(outcome.cap.errors(outcome.fill) ** 2, weights=outcome.fill.runs.length)
    )


@pytest.mark.parametrize("epoch", [None, 100])
@pytest.mark.parametrize("kind", KINDS)
def test_the_error_is_low_and_as_expected(eeg, run, kind, epoch):
    missing = damage(kind, epoch)
    filled, outcome = run(missing, epoch=epoch)
    assert outcome.fill.converged
    assert np.array_equal(filled[~missing], eeg[0][~missing])
    found = error(filled, eeg[0], missing)
    assert found < (0.85 if kind == "dead" else 0.65)
    assert 1 / 1.5 < found / expected(outcome) < 1.5


@pytest.mark.parametrize(
    "options", [{}, {"method": "tt"}, {"fill": "draw"}, {"prior": False, "rank": (4, 20, 20)}]
)
def test_hidden_values_change_nothing(run, options):
    missing = damage("spans") | damage("packets") | damage("dying")
    assert np.array_equal(run(missing, **options)[0], run(missing, hidden=1.0, **options)[0])


def test_small_blocks_leave_no_seam(eeg, run, monkeypatch):
    missing = damage("spans") | damage("dying")
    drifting = eeg[0] + 0.05 + 1e-6 * np.random.default_rng(0).normal(size=(16, 6000)).cumsum(1)
    whole = run(missing, drifting)[0]
    monkeypatch.setattr(blocks, "_VALUES", 1)
    tiled = run(missing, drifting)[0]
    assert error(tiled, drifting, missing) < 1.03 * error(whole, drifting, missing)
    assert np.abs(np.diff(tiled)).max() <= 1.1 * np.abs(np.diff(drifting)).max()
    with threadpool_limits(2):
        assert np.array_equal(run(missing, drifting)[0], tiled)


def test_a_rank_that_is_too_low_shows_in_the_expected_error(eeg, run):
    missing = damage("spans")
    filled, outcome = run(missing, rank=(2, 5, 5))
    assert outcome.fill.rank == (2, 5, 5)
    assert expected(outcome) == pytest.approx(error(filled, eeg[0], missing), rel=0.25)
    assert expected(outcome) > 1.5 * expected(run(missing)[1])


def test_the_tensor_train_is_nearly_as_good(eeg, run):
    missing = damage("spans")
    filled, outcome = run(missing, method="tt")
    assert outcome.fill.rank[0] == outcome.fill.rank[3] == 1
    assert error(filled, eeg[0], missing) < 1.1 * error(run(missing)[0], eeg[0], missing)


@pytest.mark.parametrize("method", ["tucker", "tt"])
def test_low_rank_alone_fills_low_rank_and_refuses_what_it_cannot_know(run, method):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(16, 2)), rng.normal(size=(60, 2)), rng.normal(size=(100, 2))
    data = np.einsum("cr,sr,tr->cst", *(part - part.mean(0) for part in parts)).reshape(16, -1)
    missing = damage("scattered")
    missing[3] = missing[:, 7::100] = True
    filled, outcome = run(missing, data, epoch=100, prior=False, method=method)
    done = outcome.fill.runs.to_mask(16, 0, 6000)
    assert np.linalg.norm((filled - data)[done]) < 0.05 * np.linalg.norm(data[done])
    assert outcome.unrepaired[Reason.UNOBSERVED_SLICE].length.sum() == 6000 + 15 * 60


def test_lost_neighbours_raise_the_expected_error(eeg, run):
    order = np.argsort(np.linalg.norm(eeg[1] - eeg[1][0], axis=1))
    errors = []
    for others in (order[1:4], order[-3:]):
        missing = np.zeros((16, 6000), bool)
        missing[[0, *others], 1000:1200] = True
        errors.append(run(missing)[1].fill.variance[0] ** 0.5)
    assert errors[0] > 1.2 * errors[1]


@pytest.mark.parametrize("kind", ["spans", "dying", "packets"])
def test_intervals_cover_and_draws_have_the_power(eeg, run, kind):
    covered, power = [], []
    for seed in range(4):
        missing = damage(kind, seed=seed)
        filled, outcome = run(missing, uncertainty=True)
        covered.append(np.mean(np.abs(filled - eeg[0])[missing] < 1.645 * outcome.fill.std))
        drawn = run(missing, fill="draw")[0]
        power.append(in_band(drawn)[missing].var() / in_band(eeg[0])[missing].var())
    assert 0.85 < np.mean(covered) < 0.95
    assert np.mean(power) == pytest.approx(1, abs=0.1)


def test_an_evoked_response_that_one_channel_has_alone_is_kept(eeg, run):
    wave = 3e-5 * np.exp(-(((np.arange(100) - 40) / 6) ** 2))
    data = eeg[0].copy()
    data[5] += np.tile(wave, 60)
    missing = np.zeros((16, 60, 100), bool)
    missing[5, ::4] = True
    filled = run(missing.reshape(16, -1), data, epoch=100)[0]
    assert (filled - eeg[0])[5].reshape(60, 100)[::4, 40].mean() > 0.75 * wave[40]


def test_a_bridge_is_straight_and_spares_finite_values(make_track):
    data = np.array([[np.nan, 1, np.nan, np.inf, 4, 9, np.nan], [np.nan] * 7])
    track = make_track(data, np.ones(data.shape, bool))
    bridge_track(track, track.missing)
    assert data.tolist() == [[1, 1, 2, 3, 4, 9, 9], [0] * 7]


def test_an_artefact_that_nobody_marked_stays_out_of_the_fills(eeg, run):
    missing, popped = damage("spans", 100), eeg[0].copy()
    for epoch, row in enumerate(np.argmin(missing[:, ::500], axis=0)):
        popped[row, 500 * epoch + 30 :][:70] += 5e-4 * np.exp(-np.arange(70) / 20)
    filled = run(missing, popped, epoch=100)[0]
    assert np.array_equal(filled[~missing], popped[~missing])
    clean = error(run(missing, epoch=100)[0], eeg[0], missing)
    assert error(np.where(missing, filled, eeg[0]), eeg[0], missing) < 1.15 * clean


@pytest.mark.parametrize("size", [1e-4, 1e-3])
def test_many_marked_artefacts_do_not_come_back_through_the_average(eeg, run, size):
    missing = damage("spans", 100)
    pops = missing * size * np.tile(np.exp(-np.arange(100) / 20), 60)
    referenced = eeg[0] + pops - (eeg[0] + pops).mean(0)
    filled = run(missing, referenced, epoch=100)[0]
    returned = np.vdot(filled - (referenced - pops), pops) / np.vdot(pops, pops)
    assert abs(returned) < 0.1


def test_windows_larger_than_a_batch(eeg, run, monkeypatch):
    monkeypatch.setattr("eegcomplete.signals.learn.sample._BATCH", 100)
    monkeypatch.setattr("eegcomplete.signals.model.gaussian._BATCH", 2)
    missing = damage("spans")
    assert error(run(missing)[0], eeg[0], missing) < 0.65


def test_unfiltered_epochs_are_filled_at_their_drifting_level(eeg, run):
    slopes = 1e-4 * np.random.default_rng(0).normal(size=(16, 1))
    drifting, missing = eeg[0] + 0.05 + slopes * np.arange(6000) / 100, damage("spans", 100)
    missing[:, :100] = missing[:, -100:] = False
    filled = run(missing, drifting, epoch=100)[0]
    assert (filled - drifting)[missing].std() < 2 * eeg[0].std()


@pytest.mark.parametrize("seconds", [3, 60])
def test_a_released_sum_stays_zero_where_all_its_channels_are_lost(eeg, run, seconds):
    data = eeg[0][:, : 100 * seconds].copy()
    data[1] = data[0]
    missing = np.zeros(data.shape, bool)
    missing[:, 50:56] = missing[:2, 150:200] = True
    filled = run(missing, data)[0]
    assert np.abs(filled[0] - filled[1]).max() < data[0].std()
    assert np.abs(filled).max() < 1.5 * np.abs(data).max()


def test_channels_seen_only_outside_the_sample_are_not_learned(eeg, run):
    data = eeg[0][:, :300]
    missing = np.zeros(data.shape, bool)
    missing[:6, :225] = missing[:14, 205:225] = missing[15, 250:280] = True
    filled, outcome = run(missing, data)
    assert set(range(6)) <= set(outcome.fill.estimators["fixed sum"].channel)
    assert np.abs(filled).max() < 1.5 * np.abs(data).max()
