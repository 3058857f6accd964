"""Recovery at given and found ranks. Speed is tested by counting iterations."""

import numpy as np
import pytest

from eegcomplete.tensor import CP, TensorTrain, Tucker, UndeterminedWarning, complete, n_rank
from eegcomplete.tensor.holdout import hold_out
from eegcomplete.tensor.observed import Sparse, observe

KINDS = {"tucker": Tucker, "tt": TensorTrain, "cp": CP, "fbcp": CP}
CASES = [
    ("tucker", (30, 40, 25), (3, 5, 4)),
    ("tucker", (30, 30, 30), (2, 8, 8)),
    ("tucker", (12, 12, 12, 12), (2, 3, 4, 3)),
    ("tt", (10, 10, 10, 10), (1, 3, 4, 2, 1)),
    ("tt", (7, 7, 7, 7, 7), (1, 2, 5, 4, 3, 1)),
    ("cp", (25, 25, 25), 5),
    ("fbcp", (25, 25, 25), 5),
]


def recover(true, share, seed=0, noise=0.0, **options):
    rng = np.random.default_rng(seed)
    lost = rng.random(true.shape) < share
    result = complete(true + noise * true.std() * rng.standard_normal(true.shape), lost, **options)
    return result, np.linalg.norm((result.tensor - true)[lost]) / np.linalg.norm(true[lost])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("noise", "limit"), [(0.0, 1e-4), (0.1, 0.06)])
@pytest.mark.parametrize(("method", "shape", "rank"), CASES)
def test_auto_finds_the_true_rank(method, shape, rank, noise, limit, seed):
    true = KINDS[method].random(shape, rank, 10 + seed).full()
    result, error = recover(true, 0.7, seed, noise, method=method)
    assert result.rank == rank
    assert error < limit
    if method != "fbcp":
        assert result.held_out_error == pytest.approx(noise, abs=0.03)


@pytest.mark.parametrize(("method", "shape", "rank"), CASES[:-1])
def test_a_given_rank_takes_few_iterations(method, shape, rank):
    result, error = recover(
        KINDS[method].random(shape, rank, 1).full(), 0.7, method=method, rank=rank
    )
    assert error < 1e-4
    assert result.n_iter <= 30
    assert result.rank == rank


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("share", [0.7, 0.9])
def test_components_a_thousand_times_weaker_are_found(share, seed):
    factors = CP.random((30, 40, 50), 4, 20 + seed).factors
    true = CP([*factors[:-1], factors[-1] * [1, 1e-1, 1e-2, 1e-3]]).full()
    assert recover(true, share, seed, rank=4)[1] < 1e-4


@pytest.mark.parametrize("method", ["tucker", "tt", "cp"])
def test_too_high_a_rank_does_no_harm_to_an_exact_tensor(method):
    true = KINDS[method].random((25, 25, 25), 3, 1).full()
    assert recover(true, 0.5, method=method, rank=5)[1] < 1e-4


@pytest.mark.parametrize("method", KINDS)
def test_few_entries_are_kept_as_a_list_and_suffice(method):
    true = KINDS[method].random((70, 70, 70), 2, 1).full()
    assert isinstance(observe(true, np.random.default_rng(0).random(true.shape) > 0.97), Sparse)
    assert recover(true, 0.97, method=method, rank=2)[1] < 1e-4


def test_more_free_values_than_entries_warns():
    true = Tucker.random((8, 8, 8), 2).full()
    with pytest.warns(UndeterminedWarning, match="512 free values"):
        recover(true, 0.5, rank=8)


def test_a_fit_that_runs_away_warns():
    rng = np.random.default_rng(0)
    noise, lost = rng.standard_normal((20, 20, 20)), rng.random((20, 20, 20)) < 0.9
    with pytest.warns(UndeterminedWarning, match="times the observed entries' size"):
        complete(noise, lost, method="cp", rank=8, tol=1e-4)


def test_the_parts_rebuild_the_fill():
    true = 1e-6 * Tucker.random((12, 13, 14), (2, 3, 4)).full()
    tucker, _ = recover(true, 0.5, rank=(2, 3, 4))
    train, _ = recover(true, 0.5, method="tt", rank=(2, 4))
    for rebuilt in Tucker([*tucker.factors, tucker.core]), TensorTrain(train.cores):
        np.testing.assert_allclose(rebuilt.full(), true, atol=1e-9)
    assert tucker.cores is train.factors is None


def test_lost_fibres_are_judged_by_whole_fibres():
    rng = np.random.default_rng(0)
    lost = np.broadcast_to(rng.random((20, 1, 30)) < 0.2, (20, 25, 30))
    held = hold_out(~lost, rng)
    assert held.any()
    assert (held == held[:, :1]).all()
    assert not (held & lost).any()
    true = Tucker.random(lost.shape, (3, 25, 30), rng).full()
    result = complete(true, lost)
    assert result.rank[0] == 3
    np.testing.assert_allclose(result.tensor, true, atol=1e-3 * true.std())


@pytest.mark.parametrize("scattered", [0.003, 0.05, 0.2])
def test_fibres_and_scattered_entries_are_held_out_as_they_are_lost(scattered):
    rng = np.random.default_rng(0)
    fibres = np.broadcast_to(rng.random((32, 1, 30)) < 0.05, (32, 400, 30))
    lost = fibres | (rng.random(fibres.shape) < scattered)
    held = hold_out(~lost, rng)
    whole = held & (held | lost).all(1, keepdims=True)
    assert whole.sum() / held.sum() == pytest.approx(fibres.sum() / lost.sum(), abs=0.08)


def test_outliers_that_are_left_out_do_not_shape_what_is_held_out(monkeypatch):
    rng, masks = np.random.default_rng(0), []

    def recorded(*arguments):
        masks.append((arguments[0], hold_out(*arguments)))
        return masks[-1][1]

    monkeypatch.setattr("eegcomplete.tensor.ranks.hold_out", recorded)
    true = Tucker.random((12, 150, 10), 2, rng).full()
    lost = np.zeros(true.shape, bool)
    lost[[1, 4], :, [0, 3]] = True
    result = complete(np.where(rng.random(true.shape) < 0.015, 300 * true.std(), true), lost)
    known, held = masks[-1]
    assert result.outliers.any()
    assert not (held & ~(held | ~known).all(1, keepdims=True)).any()


@pytest.mark.parametrize("flaw", [np.nan, 300.0])
def test_a_few_gaps_or_outliers_do_not_overfit_lost_fibres(flaw):
    """Each fibre has a part of its own, which predicts a gap in it but no other fibre."""
    rng = np.random.default_rng(0)
    shared = Tucker.random((12, 150, 10), 2, rng).full()
    own = Tucker.random(shared.shape, (12, 8, 10), rng).full()
    true = shared / shared.std() + 0.3 * own / own.std()
    lost = np.zeros(true.shape, bool)
    lost[[1, 4, 7, 10], :, [0, 3, 5, 8]] = True
    result = complete(np.where(rng.random(true.shape) < 0.015, flaw, true), lost)
    error = np.linalg.norm((result.tensor - true)[lost]) / np.linalg.norm(true[lost])
    assert error < 0.5
    assert result.held_out_error > error / 2


def test_holding_out_leaves_every_slice_an_entry():
    known = np.eye(30, dtype=bool)
    known[:10, :10] = True
    rest = known & ~hold_out(known, np.random.default_rng(0))
    assert rest.any(0).all()
    assert rest.any(1).all()


@pytest.mark.parametrize(("noise", "share"), [(0, 0), (0.1, 0), (0, 0.7), (0.1, 0.7)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_n_rank(noise, share, dtype):
    rng = np.random.default_rng(0)
    true = Tucker.random((20, 30, 25), (3, 5, 4), rng).full()
    noisy = true + noise * true.std() * rng.standard_normal(true.shape)
    assert n_rank(noisy.astype(dtype), rng.random(true.shape) < share) == (3, 5, 4)


def test_n_rank_is_that_of_the_unfoldings_where_no_noise_floor_shows():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((6, 40, 5))
    assert n_rank(noise) == (6, 30, 5)
    assert n_rank(noise - noise.mean(0)) == (5, 25, 5)
    assert n_rank(np.zeros((3, 4))) == (0, 0)
    noisy = Tucker.random((6, 40, 5), 2).full() + 0.01 * noise
    assert n_rank(noisy) == (2, 2, 2)
    assert n_rank(noisy, denoise=False) == (6, 30, 5)


def test_n_rank_above_a_known_noise():
    true = Tucker.random((20, 30, 40), (2, 3, 4)).full()
    noise = np.random.default_rng(0).normal(0, 0.1, true.shape)
    assert n_rank(true + noise, noise=0.1) == n_rank(true, noise=0) == (2, 3, 4)
    assert n_rank(noise, noise=0.1) == (0, 0, 0)
    with pytest.raises(ValueError, match="no missing entry"):
        n_rank(true, noise > 0, noise=0.1)
