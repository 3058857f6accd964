"""A Kalman filter on a `Predictor`, in which a channel is either measured exactly or hidden.

It works on the components ``s = U x``. Each has a state ``z``, with a covariance ``D`` of its own,
so their innovations ``e`` are independent, with the variances ``v = q + c' D c``. The hidden
channels ``m`` take the values that make those most likely. With ``W = diag(1 / v)``:

    e = e0 - U_m inv(U_m' W U_m) U_m' W e0        for the innovations e0 of any guess
    z' = T z + (h / v) e                          T = F + g c',  h = T D c + q g
    D' = T D T' + q g g' - i h h'                 i = diag(W - W U_m inv(U_m' W U_m) U_m' W)

The information ``i`` is what the measured channels say of a component, so a fill is never taken
for a measurement. Leaving out the covariance between components is exact for a lost packet, and
no step then costs more than ``channels**2`` times the number of hidden ones. ``D`` does not depend
on the data and settles, so it is renewed at growing intervals.
"""

from __future__ import annotations

from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .predictor import Predictor

_EAGER = 3  # samples after a lost packet at each of which D is renewed
_OFTEN, _SELDOM = 32, 96  # the least and the most samples between renewals otherwise
_YOUNG = 4  # renewals for each sample by which their intervals grow at first, while D is large
_MANY = 40  # hidden channels, beyond which the scores' variances come from ``i`` alone, for speed
_SETTLED = 0.1  # the share of each innovation's variance below which D is dropped


class Uncertainty(NamedTuple):
    """``D`` as (components, states, states), ``1 / v``, and ``h`` as (components, states).

    ``correction`` is ``h / v``, transposed, and ``precision`` is ``diag(U' W U)``.
    """

    covariance: np.ndarray
    weights: np.ndarray
    cross: np.ndarray
    correction: np.ndarray
    precision: np.ndarray


class Gain(NamedTuple):
    """How a sample with some hidden channels is used: ``e = e0 - back @ root @ e0``.

    The rows of ``figures`` are ``1 / v``, and the last two arrays of `Filtered`.
    """

    root: np.ndarray
    back: np.ndarray
    figures: np.ndarray


class Filtered(NamedTuple):
    """Arrays that broadcast to (times, channels).

    Attributes
    ----------
    signal : ndarray
        The samples, with estimates for the hidden ones.
    scores, precision : ndarray
        ``U' W e`` and its variance. Their ratio is a measured sample less its prediction from
        the past and the other channels.
    variance : ndarray
        That of each hidden sample's estimate, and zero for the others.
    """

    signal: np.ndarray
    scores: np.ndarray
    precision: np.ndarray
    variance: np.ndarray


class Kalman:
    """The filter. It changes no array in place, so a shallow copy can go back in time."""

    def __init__(self, predictor: Predictor) -> None:
        """Know nothing yet."""
        n_channels, size = predictor.weights.shape
        entry = predictor.entry
        self._predictor, self._patterns = predictor, predictor.unmixing.T.copy()
        self._squares, self._weights = self._patterns**2, predictor.weights.T.copy()
        self._step, self._ones = np.zeros((size + 1, size + 1)), np.ones(size)
        self._step[:-1] = np.column_stack([predictor.transition, entry])
        self._loop = predictor.transition + entry[:, None] * predictor.weights[:, None]
        self._loop_t = self._loop.swapaxes(1, 2).copy()
        self._driven = predictor.innovation[:, None] * entry
        self._noise = self._driven[:, :, None] * entry
        self._state = np.zeros((size + 1, n_channels))  # the last row is the prediction of s
        self._settled = self._uncertainty(np.zeros_like(predictor.stationary))
        self._now = self._uncertainty(predictor.stationary)
        self._hidden, self._count = np.zeros(n_channels, bool), 0
        self._gain, self._key = self._condition(), self._hidden.tobytes()
        self._eager, self._age, self._due, self._renewals = _EAGER, 0, 1, 0

    def __copy__(self) -> Kalman:
        twin = object.__new__(Kalman)  # as by default, in a fraction of the time
        twin.__dict__ = self.__dict__.copy()
        return twin

    @property
    def predicted(self) -> np.ndarray:
        """The next sample, given the past."""
        return self._predictor.mixing @ self._state[-1]

    @property
    def variance(self) -> np.ndarray:
        """The variances ``v`` of the components' innovations."""
        return 1 / self._now.weights

    def filter(self, signal: np.ndarray, hidden: np.ndarray) -> Filtered:
        """Take in (times, channels) samples, whose ``hidden`` ones must be zero."""
        # One product for each sample, as the rounding of a single large one varies with its size.
        innovations = (self._predictor.unmixing @ signal[:, :, None])[..., 0]
        components, masks, width = np.zeros(signal.shape), hidden.tobytes(), signal.shape[1]
        figures, start = [], 0
        while start < len(signal):
            key = masks[start * width : (start + 1) * width]
            if key != self._key or not self._due:
                self._plan(hidden[start], changed=key != self._key)
            stop, self._key = min(start + self._due, len(signal)), key
            if masks[start * width : stop * width] != key * (stop - start):
                stop = next(t for t in count(start) if not masks.startswith(key, t * width))
            self._advance(innovations[start:stop], components[start:stop])
            figures += [self._gain.figures] * (stop - start)
            start = stop
        same = figures[0] is figures[-1]
        inverse, precision, variance = figures[0] if same else np.array(figures).swapaxes(0, 1)
        innovations *= inverse
        scores = (self._patterns @ innovations[:, :, None])[..., 0]
        if 1 in masks:
            signal = np.where(
                hidden, (self._predictor.mixing @ components[:, :, None])[..., 0], signal
            )
        return Filtered(signal, scores, precision, variance)

    def retract(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """Take out of the state what the last (times, rows) samples are now known to be off by."""
        predictor, wrong = self._predictor, np.zeros((len(self._ones), len(rows)))
        for error in errors:
            wrong = predictor.transition @ wrong + predictor.entry[:, None] * error
        past = self._state[:-1] - wrong @ self._patterns[rows]
        self._state = np.vstack([past, np.sum(self._weights * past, axis=0)])

    def _advance(self, innovations: np.ndarray, components: np.ndarray) -> None:
        """With one gain, turn rows ``U x`` into innovations and fill in the ``components``."""
        (root, back, _), correction, state = self._gain, self._now.correction, self._state
        step, weights, ones, predicted = self._step.dot, self._weights, self._ones, state[-1]
        some, every = self._count > 0, self._count == len(predicted)
        for innovation, completed in zip(innovations, components, strict=True):
            innovation -= predicted
            if every:
                innovation[:] = 0
            elif some:
                innovation -= back.dot(root.dot(innovation))
            if some:
                np.add(predicted, innovation, completed)
            state = step(state)
            past = state[:-1]
            past += correction * innovation
            predicted = ones.dot(weights * past, state[-1])
        self._state = state
        self._age += len(innovations)
        self._due -= len(innovations)

    def _plan(self, hidden: np.ndarray, *, changed: bool) -> None:
        """Renew ``D`` if that is due, and then the gain."""
        before = self._now
        if not self._due:
            self._renew()
        if changed:
            self._hidden, self._count, self._age = hidden.copy(), int(np.count_nonzero(hidden)), 0
            self._due = min(self._due, _OFTEN)
        if 4 * self._count > 3 * len(hidden) and self._age < _SELDOM:
            self._eager, self._due = _EAGER, 1
        if changed or self._now is not before:
            self._gain = self._condition()

    def _renew(self) -> None:
        """Take one step of the Riccati recursion, for the last sample."""
        now, root = self._now, self._gain.root
        self._eager = max(self._eager - 1, 0)
        self._due = 1 if self._eager else min(max(2 * self._age, _OFTEN), _SELDOM)
        self._renewals += 1
        self._due = min(self._due, self._renewals // _YOUNG + 1)
        if not self._count and (now.weights * self._predictor.innovation).min() > 1 - _SETTLED:
            self._now, self._eager, self._due = self._settled, 0, _SELDOM
            return
        covariance = self._loop @ now.covariance @ self._loop_t
        covariance += self._noise
        if self._count < len(now.weights):
            information = now.weights - np.einsum("mk,mk->k", root, root)
            covariance -= np.einsum("ki,kj->kij", now.cross * information[:, None], now.cross)
        self._now = self._uncertainty(covariance)

    def _uncertainty(self, covariance: np.ndarray) -> Uncertainty:
        predictor = self._predictor
        along = np.einsum("kij,kj->ki", covariance, predictor.weights)
        variance = predictor.innovation + np.einsum("ki,ki->k", along, predictor.weights)
        cross = along.dot(predictor.transition.T) + variance[:, None] * predictor.entry
        weights = 1 / variance
        correction = np.multiply(cross.T, weights, order="C")
        return Uncertainty(covariance, weights, cross, correction, self._squares.dot(weights))

    def _condition(self) -> Gain:
        """Return the gain, from the Cholesky factor ``L`` of ``U_m' W U_m``."""
        now, figures = self._now, np.zeros((3, len(self._hidden)))
        figures[0], figures[1], root = now.weights, now.precision, self._patterns[:0]
        if self._count == len(self._hidden):
            figures[2] = self._predictor.mixing**2 @ (1 / now.weights)
        elif self._count:
            rows = self._hidden.nonzero()[0]
            patterns = self._patterns.take(rows, 0)
            weighted = patterns * now.weights
            inverse = dtrtri(dpotrf(weighted.dot(patterns.T), 1)[0], 1)[0]
            root = inverse.dot(weighted)
            if len(rows) > _MANY:
                figures[1] -= self._squares.dot(np.einsum("mk,mk->k", root, root))
            else:
                shared = root.dot(self._predictor.unmixing)
                figures[1] -= np.einsum("mc,mc->c", shared, shared)
            figures[1, rows] = now.precision[rows]
            figures[2, rows] = np.einsum("ij,ij->j", inverse, inverse)
        return Gain(root, (root / now.weights).T, figures)
