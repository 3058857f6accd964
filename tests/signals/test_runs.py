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


@pytest.mark.parametrize("seed", range(5))
def test_windows_and_pieces(seed):
    mask = np.random.default_rng(seed).random((3, 40)) < 0.6
    runs, start, breaks = Runs.from_mask(mask), np.arange(30), np.array([0, 9, 10, 25])
    counts = [mask[:, first : first + 7].sum(1) for first in start]
    assert np.array_equal(runs.count_in(3, start, start + 7).T, counts)
    channel, first, last = runs.cut(breaks)
    assert Runs.of(channel, first, last) == runs
    assert not ((first[:, None] < breaks) & (breaks < last[:, None])).any()
