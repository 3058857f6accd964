"""Higher-order folding, which turns long axes into one short mode for each scale."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from math import prod

import numpy as np

from .algebra import Shape


class Folding:
    """An exactly invertible rearrangement of an array into a tensor of higher order.

    The index of each folded axis is written in digits, and the axes' digits of one scale make one
    mode, the finest first. So an image of 256 x 256 x 3 becomes 4 x ... x 4 x 3, whose first mode
    runs over a block of 2 x 2 pixels, and a time axis of 400 becomes 2 x 2 x 2 x 2 x 5 x 5.

    Parameters
    ----------
    shape : tuple of int
        The shape of the arrays to fold.
    axes : int or sequence of int
        The axes to fold together. The new modes stand where the first of them stood.
    base : int
        A length's prime factors are its digits; they are merged while they stay within `base`.

    Attributes
    ----------
    shape, folded_shape : tuple of int
    """

    def __init__(self, shape: Sequence[int], axes: int | Sequence[int], *, base: int = 2) -> None:
        self.shape = tuple(shape)
        order = len(self.shape)
        given = np.atleast_1d(axes).tolist()
        folded = [axis % order for axis in given if type(axis) is int and -order <= axis < order]
        if not given or len(set(folded)) < len(given):
            raise ValueError(
                f"The axes to fold must be distinct axes of shape {self.shape}, such as (0, 1) "
                f"for an image; got {axes!r}."
            )
        sizes: list[int] = []
        places = []  # for each axis, where its digits stand in `sizes`, the finest first
        for axis, size in enumerate(self.shape):
            digits = _digits(size, base) if axis in folded else [size]
            sizes += digits[::-1]
            places.append([len(sizes) - 1 - level for level in range(len(digits))])
        scales = zip_longest(*(places[axis] for axis in folded))
        modes = [places[axis] for axis in range(order) if axis not in folded]
        modes[min(folded) : min(folded)] = [[i for i in scale if i is not None] for scale in scales]
        self._sizes, self._order = sizes, [place for mode in modes for place in mode]
        self.folded_shape: Shape = tuple(prod(sizes[place] for place in mode) for mode in modes)

    def __repr__(self) -> str:
        return f"<Folding | {self.shape} to {self.folded_shape}>"

    def fold(self, array: np.ndarray) -> np.ndarray:
        """Return `array` in the folded shape."""
        _require_shape(array, self.shape)
        return np.reshape(array, self._sizes).transpose(self._order).reshape(self.folded_shape)

    def restore(self, tensor: np.ndarray) -> np.ndarray:
        """Return a folded tensor in the original shape."""
        _require_shape(tensor, self.folded_shape)
        digits = np.reshape(tensor, [self._sizes[place] for place in self._order])
        return digits.transpose(np.argsort(self._order)).reshape(self.shape)


def _require_shape(array: np.ndarray, shape: Shape) -> None:
    if np.shape(array) != shape:
        raise ValueError(f"Expected an array of shape {shape}, got {np.shape(array)}.")


def _digits(size: int, base: int) -> list[int]:
    digits, prime = [1], 2
    while size > 1:
        if size % prime:
            prime = prime + 1 if prime * prime < size else size
            continue
        if digits[-1] > 1 and digits[-1] * prime > base:
            digits.append(1)
        digits[-1] *= prime
        size //= prime
    return digits
