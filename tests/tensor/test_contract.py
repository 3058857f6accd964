"""What every method promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete.tensor import CP, ConvergenceWarning, UndeterminedWarning, complete
from eegcomplete.tensor.methods import METHODS

pytestmark = pytest.mark.parametrize("method", METHODS)


def problem(shape=(14, 16, 15), share=0.3):
    rng = np.random.default_rng(0)
    return CP.random(shape, 2, rng).full(), rng.random(shape) < share


def error(result, true, lost):
    return np.linalg.norm((result.tensor - true)[lost]) / np.linalg.norm(true[lost])


@pytest.mark.parametrize("shape", [(40, 30), (14, 16, 15), (9, 8, 9, 8), (30, 1, 40), (150, 6, 6)])
def test_recovers_hidden_entries_at_any_order(method, shape):
    true, lost = problem(shape, 0.2)
    result = complete(true, lost, method=method)
    assert error(result, true, lost) < (2e-2 if method.endswith("lrtc") else 1e-4)
    assert result.converged
    assert result.n_iter == len(result.loss) > 0
    assert method in repr(result)


def test_observed_entries_come_back_bit_for_bit_and_the_input_is_kept(method):
    true, lost = problem()
    true[0, 0, 0], lost[0, 0, 0] = -0.0, False
    damaged = np.where(lost, np.nan, true)
    damaged.flags.writeable = False
    assert complete(damaged, method=method).tensor[~lost].tobytes() == true[~lost].tobytes()


def test_hidden_values_and_the_way_they_are_marked_change_nothing(method):
    true, lost = problem()
    expected = complete(true, lost, method=method).tensor
    for arguments in (
        [np.where(lost, 1e300, true), lost],
        [np.where(lost, np.nan, true)],
        [np.asfortranarray(np.where(lost, -np.inf, true))],
        [np.ma.masked_array(true, lost)],
    ):
        assert_array_equal(complete(*arguments, method=method).tensor, expected)


def test_the_seed_fixes_the_result(method):
    true, lost = problem()
    true += 0.05 * np.random.default_rng(1).standard_normal(true.shape)
    first, second = (complete(true, lost, method=method, random_state=3) for _ in range(2))
    assert_array_equal(first.tensor, second.tensor)


@pytest.mark.parametrize("scale", [1e-200, 1e-6, 1e200])
def test_units_do_not_matter(method, scale):
    true, lost = problem()
    scaled = complete(true * scale, lost, method=method).tensor / scale
    assert_allclose(scaled, complete(true, lost, method=method).tensor, atol=1e-4)


def test_the_order_of_slices_does_not_matter(method):
    true, lost = problem()
    flipped = complete(true[::-1], lost[::-1], method=method).tensor[::-1]
    assert_allclose(flipped, complete(true, lost, method=method).tensor, atol=1e-4)


def test_nothing_missing_gives_an_equal_copy(method):
    counts = np.arange(60).reshape(3, 4, 5)
    assert_array_equal(complete(counts, method=method).tensor, counts)


@pytest.mark.parametrize("level", [0.0, 7.0])
def test_a_constant_is_continued(method, level):
    _, lost = problem()
    assert_allclose(complete(np.full(lost.shape, level), lost, method=method).tensor, level, 1e-3)


def test_stopping_early_warns_with_figures(method):
    true, lost = problem()
    with pytest.warns(ConvergenceWarning, match=r"in 2 iterations.* tol is 1.0e-09.*max_iter"):
        result = complete(true, lost, method=method, max_iter=2, tol=1e-9)
    assert not result.converged
    assert result.n_iter == 2


def test_noise_is_not_passed_off_as_completed(method):
    rng = np.random.default_rng(0)
    with pytest.warns(UndeterminedWarning, match="not of low rank"):
        complete(rng.standard_normal((12, 12, 12)), rng.random((12, 12, 12)) < 0.8, method=method)


def test_an_unobserved_slice_is_refused(method):
    true, lost = problem()
    lost[:, 5] = True
    with pytest.raises(ValueError, match=r"mode 1 .*no observed entry \(index 5\)"):
        complete(true, lost, method=method)


def test_a_tensor_too_large_for_memory_is_refused(method):
    with pytest.raises(MemoryError, match="GB"):
        complete(np.broadcast_to(1.0, (10**5,) * 3), method=method)
