import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete.tensor import Folding, complete


def test_an_image_folds_as_in_the_paper():
    image = np.arange(256 * 256 * 3).reshape(256, 256, 3)
    # The paper's recipe, in its column-major order.
    digits = image.reshape((2,) * 16 + (3,), order="F")
    order = [axis for level in range(8) for axis in (level + 8, level)]
    expected = digits.transpose([*order, 16]).reshape((4,) * 8 + (3,), order="F")
    folded = Folding(image.shape, (0, 1)).fold(image)
    assert_array_equal(folded, expected)
    assert_array_equal(folded[(slice(None), *[0] * 8)], image[:2, :2, 0].ravel())


@pytest.mark.parametrize(
    ("shape", "axes", "base", "folded"),
    [
        ((16, 400, 7), 1, 2, (16, 2, 2, 2, 2, 5, 5, 7)),
        ((16, 400), -1, 4, (16, 4, 4, 5, 5)),
        ((12, 5, 8), (0, 2), 2, (4, 4, 6, 5)),
        ((4, 27), (1, 0), 2, (6, 6, 3)),
        ((97, 1), (0, 1), 2, (97,)),
    ],
)
def test_folding_is_exactly_invertible(shape, axes, base, folded):
    array = np.random.default_rng(0).standard_normal(shape)
    folding = Folding(shape, axes, base=base)
    assert folding.fold(array).shape == folding.folded_shape == folded
    assert_array_equal(folding.restore(folding.fold(array)), array)


def test_a_folded_sine_has_rank_two_and_can_be_completed():
    sine = np.sin(0.37 * np.arange(2048))
    lost = np.random.default_rng(0).random(2048) < 0.5
    result = complete(sine, lost, method="tt", fold=0)
    assert max(result.rank) == 2
    assert_allclose(result.tensor, sine, atol=1e-4)


@pytest.mark.parametrize("axes", [(), 2, (0, 0), (0, -2), 0.5, True])
def test_bad_axes_are_refused(axes):
    with pytest.raises(ValueError, match="distinct axes"):
        Folding((4, 4), axes)


def test_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"shape \(4, 8\), got \(8, 4\)"):
        Folding((4, 8), 1).fold(np.zeros((8, 4)))
