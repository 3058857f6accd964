import numpy as np
import pytest

from eegcomplete.signals.runs import Runs


@pytest.mark.parametrize("seed", range(20))
def test_runs_agree_with_masks(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, 5, 40)) < rng.choice([0, 0.2, 0.8, 1], (2, 1, 1))
    x, y, of = Runs.from_mask(a), Runs.from_mask(b), Runs.from_mask
    assert x | y == of(a | b)
    assert x & y == of(a & b)
    assert x - y == of(a & ~b)
    assert np.array_equal(x.to_mask(5, 7, 31), a[:, 7:31])
    assert np.array_equal(x.count(5), a.sum(1))
    assert np.array_equal(x.locate(*np.indices(a.shape)) >= 0, a)
    assert x.take([3, 0]) == of(a[[3, 0]])
    assert x.take([4, 2, 0, 1, 3]).put([4, 2, 0, 1, 3]) == x
    assert x.shared(3).on([0, 1]) == of(np.tile(a.sum(0) >= 3, (2, 1)))
    assert Runs.of(np.nonzero(a)[0], np.nonzero(a)[1], np.nonzero(a)[1] + 1) == x
