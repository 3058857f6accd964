import numpy as np
import pytest

from eegcomplete.tensor import complete, decompose, refine, unobserved_slices

DATA = np.random.default_rng(0).standard_normal((4, 5, 6))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "svd"}, "one of tucker, tt"),
        ({"rank": (5, 5, 5)}, r"nearest possible rank is \(4, 5, 5\)"),
        ({"rank": (1, 2, 3)}, r"nearest possible rank is \(1, 2, 2\)"),
        ({"rank": (2, 2)}, "has 3 rank"),
        ({"rank": 0}, "positive whole"),
        ({"rank": 2.5}, "positive whole"),
        ({"rank": True}, "positive whole"),
        ({"rank": "best"}, "'auto'"),
        ({"rank": None}, "'auto'"),
        ({"method": "tt", "rank": (1, 5, 2, 1)}, r"nearest possible rank is \(1, 4, 2, 1\)"),
        ({"method": "tt", "rank": (2, 2, 2, 2)}, r"nearest possible rank is \(1, 2, 2, 1\)"),
        ({"method": "cp", "rank": 10**9}, r"nearest possible rank is \(20,\)"),
        ({"method": "halrtc", "rank": 2}, "takes no rank"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": -1}, "tol"),
        ({"tol": np.nan}, "tol"),
        ({"missing": np.zeros((4, 5), bool)}, r"shape \(4, 5, 6\)"),
        ({"missing": np.ones((4, 5, 6))}, "boolean"),
        ({"missing": np.ones((4, 5, 6), bool)}, "Every entry is missing"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        complete(DATA, **options)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (DATA * 1j, "real numbers"),
        ([["a"]], "real numbers"),
        (np.ones(5), "two modes"),
        (np.ones((0, 3)), "no entries"),
        (np.where(np.eye(3), 1, np.nan), "Give a rank"),
    ],
)
def test_bad_arrays_name_the_cause(array, message):
    with pytest.raises((TypeError, ValueError), match=message):
        complete(array)


def test_a_rank_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="Lower the rank"):
        complete(np.ones((2,) * 20), method="cp", rank=2**19)


def test_unobserved_slices_are_listed_by_mode():
    missing = np.zeros((4, 5, 6), bool)
    missing[2] = missing[..., [0, 3]] = missing[0, 1] = True
    assert [list(each) for each in unobserved_slices(missing)] == [[2], [], [0, 3]]


def test_decompose_and_refine_check_their_input():
    with pytest.raises(ValueError, match="missing entries"):
        decompose(np.where(DATA > 1, np.nan, DATA), rank=2)
    with pytest.raises(ValueError, match="'tucker' or 'tt'"):
        decompose(DATA, method="cp", rank=2)
    with pytest.raises(ValueError, match="The start has shape"):
        refine(decompose(DATA, rank=2), DATA.T)
