import numpy as np
import pytest

from eegcomplete import tensor


def spoiled(size, count=1, noise=0.0, seed=0):
    """Return a tensor, half of it as observed, and the mask of the entries that were moved."""
    rng, true = np.random.default_rng(seed), tensor.Tucker.random((12, 14, 16), 2, seed).full()
    true /= true.std()
    seen = np.where(rng.random(true.shape) < 0.5, np.nan, true + rng.normal(0, noise, true.shape))
    moved = np.zeros(true.shape, bool)
    moved.put(rng.choice(np.flatnonzero(np.isfinite(seen)), count, replace=False), True)
    return true, np.where(moved, seen + size, seen), moved


@pytest.mark.parametrize("options", [{}, {"rank": 2}, {"rank": 3}, {"method": "tt"}])
@pytest.mark.parametrize(("size", "count"), [(5, 1), (30, 1), (30, 5), (1e6, 1)])
def test_outliers_are_named_and_spoil_nothing(options, size, count):
    true, seen, moved = spoiled(size, count)
    result, lost = tensor.complete(seen, **options), np.isnan(seen)
    assert np.sqrt(np.mean((result.tensor - true)[lost] ** 2)) < 0.02
    assert np.array_equal(result.outliers, moved)
    assert np.array_equal(result.tensor[~lost], seen[~lost])


def test_noise_is_no_outlier():
    assert not tensor.complete(spoiled(0, noise=0.2)[1]).outliers.any()


def test_a_large_entry_that_the_rank_explains_is_no_outlier():
    factors = 1 + np.random.default_rng(0).random((3, 20))
    factors[:, 0] = 8
    true = np.einsum("i,j,k->ijk", *factors)
    missing = np.random.default_rng(1).random(true.shape) < 0.5
    missing[0, 0, 0] = False
    assert not tensor.complete(true, missing).outliers.any()


def test_outliers_of_a_folded_array_are_in_its_own_shape():
    sine = np.sin(0.37 * np.arange(1024))
    sine[::3], sine[100] = np.nan, 50
    assert np.flatnonzero(tensor.complete(sine, method="tt", fold=0).outliers).tolist() == [100]
