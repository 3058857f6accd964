"""A Kalman filter on a `Predictor`, in which a channel is either measured exactly or hidden.

With the innovation ``v = x - E[x | past]`` and its covariance ``S``, the hidden channels ``m``
get ``E[x_m | past] + S_mo inv(S_oo) v_o``, and the state is revised by the same scores
``inv(S_oo) v_o``. So a fill is never taken for a measurement. The state's covariance has two parts:

    S = A diag(q_k + c_k' D_k c_k) A' + H P H'

``P`` is joint over the states of a few hidden channels, and exact. Where many are hidden it would
be too large, and the uncertainty is kept as one small ``D_k`` for each component instead, which is
exact for a lost packet. Neither depends on the data, and both settle, so the gains are renewed at
growing intervals while the same channels stay hidden.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .predictor import Predictor

_JOINT = 24  # the most channels in P
_LINGER = 3  # renewals for which a channel that is measured again stays in P
_GROWTH, _SELDOM = 7, 64  # samples between renewals: times those since a change, and at most
_SETTLED = 0.1  # the share of each innovation's variance below which D is dropped


@dataclass(frozen=True, eq=False)
class Covariance:
    """The uncertainty of the state.

    Attributes
    ----------
    idle : ndarray of int, shape (channels,)
        The renewals since each channel was last hidden; those below `_LINGER` are in ``joint``.
    joint : ndarray, shape (rows * states, rows * states)
        ``P``.
    apart : ndarray, shape (components, states, states), or None
        ``D``.
    """

    idle: np.ndarray
    joint: np.ndarray
    apart: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Gain:
    """How a sample with the channels ``hidden`` is used.

    Attributes
    ----------
    hidden : ndarray of int
    precision : ndarray, shape (channels, channels)
        ``inv(S_oo)``, with zeros for the hidden channels. It turns the innovation into scores.
    prior : ndarray, shape (channels,)
        Each channel's variance, given the past.
    to_hidden : ndarray, shape (hidden, channels)
        ``S_mo``.
    patterns, to_joint : ndarray
        The columns of ``U`` of the channels in ``P``, and ``P H'``.
    to_apart : ndarray, shape (components, states), or None
        ``D_k c_k``.
    after : Covariance
    """

    hidden: np.ndarray
    precision: np.ndarray
    prior: np.ndarray
    to_hidden: np.ndarray
    patterns: np.ndarray
    to_joint: np.ndarray
    to_apart: np.ndarray | None
    after: Covariance


class Kalman:
    """The filter. For each sample, call `plan` when ``due`` or the mask changes, then `advance`.

    Attributes
    ----------
    predicted : ndarray, shape (channels,)
        The next sample, given the past.
    due : int
        The samples for which the last gain is still good.
    """

    def __init__(self, predictor: Predictor, brief: int) -> None:
        """Know nothing yet. ``D`` is renewed at every sample for ``brief`` after a change."""
        n_channels, size = predictor.weights.shape
        self._predictor, self._brief = predictor, brief
        self._step = np.column_stack([predictor.transition, predictor.entry])
        self._state = np.zeros((n_channels, size + 1))  # with room for the present sample
        self._covariance = Covariance(
            np.full(n_channels, _LINGER), np.empty((0, 0)), predictor.stationary
        )
        self._mask, self._age = np.zeros(n_channels, bool), 0
        self._calm = self._spread(predictor.innovation)
        self.predicted, self.due = np.zeros(n_channels), 0

    def plan(self, hidden: np.ndarray) -> Gain:
        """Return the gain for the next sample. Until `advance`, another call replaces it."""
        if not np.array_equal(hidden, self._mask):
            self._mask, self._age = hidden.copy(), 0
        gain = self._renew(hidden)
        eager = gain.after.apart is not None and self._age < self._brief
        self.due = 1 if eager else min(_GROWTH * self._age + 2, _SELDOM)
        return gain

    def advance(self, gain: Gain, sample: np.ndarray, scores: np.ndarray) -> None:
        """Complete ``sample`` in place, and move on. ``scores`` come from ``gain.precision``."""
        predictor, state = self._predictor, self._state
        past = state[:, :-1]
        if len(gain.hidden):
            sample[gain.hidden] = self.predicted[gain.hidden] + gain.to_hidden @ scores
        if len(gain.to_joint):
            past += gain.patterns @ (gain.to_joint @ scores).reshape(-1, past.shape[1])
        if gain.to_apart is not None:
            past += gain.to_apart * (scores @ predictor.mixing)[:, None]
        state[:, -1] = predictor.unmixing @ sample
        past[:] = moved = state @ self._step.T
        self.predicted = predictor.mixing @ np.einsum("kj,kj->k", predictor.weights, moved)
        self._covariance = gain.after
        self._age += 1
        self.due -= 1

    def retract(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """Take out of the state what the last (times, rows) samples are now known to be off by."""
        predictor, past = self._predictor, self._state[:, :-1]
        wrong = np.zeros((len(rows), past.shape[1]))
        for error in errors:
            wrong = wrong @ predictor.transition.T + error[:, None] * predictor.entry
        past -= predictor.unmixing[:, rows] @ wrong
        self.predicted = predictor.mixing @ np.einsum("kj,kj->k", predictor.weights, past)

    def _spread(self, variance: np.ndarray) -> np.ndarray:
        return (self._predictor.mixing * variance) @ self._predictor.mixing.T

    def _renew(self, hidden: np.ndarray) -> Gain:
        """Take one step of the Riccati recursion."""
        predictor, (n_channels, size) = self._predictor, self._predictor.weights.shape
        lost, seen = np.flatnonzero(hidden), np.flatnonzero(~hidden)
        crowded = len(lost) > min(_JOINT, 3 * n_channels // 4)
        before = self._regrouped(hidden, crowded)
        rows, joint, apart = np.flatnonzero(before.idle < _LINGER), before.joint, before.apart
        variance, to_apart, total = predictor.innovation, None, self._calm
        if apart is not None:
            to_apart = np.einsum("kij,kj->ki", apart, predictor.weights)
            variance = variance + np.einsum("ki,ki->k", to_apart, predictor.weights)
            total = self._spread(variance)
        patterns, to_joint = predictor.unmixing[:, rows], np.empty((0, n_channels))
        if len(rows):
            reach = (patterns[:, :, None] * predictor.weights[:, None]).reshape(n_channels, -1)
            reach = predictor.mixing @ reach
            to_joint = joint @ reach.T
            total = total + reach @ to_joint
        root = np.zeros((len(seen), n_channels))  # precision = root' root
        if len(seen):
            root[:, seen] = dtrtri(dpotrf(total[seen][:, seen], lower=1)[0], lower=1)[0]
        if len(rows):
            # The errors of the states and of the present sample, which then enters the states.
            count, shared = len(rows), np.vstack([to_joint, total[rows]])
            both = np.hstack([np.vstack([joint, to_joint[:, rows].T]), shared[:, rows]])
            shared = shared @ root.T
            both -= shared @ shared.T
            for _ in range(2):
                moved = predictor.transition @ both[:-count].reshape(count, size, -1)
                moved += predictor.entry[:, None] * both[-count:, None]
                both = moved.reshape(count * size, -1).T
            joint = (both + both.T) / 2
        if apart is not None and to_apart is not None:
            # Beside P, the components take the completed sample as measured.
            information = np.sum((root @ predictor.mixing) ** 2, 0) if crowded else 1 / variance
            apart = self._apart_after(apart, to_apart, variance, information)
            if not crowded and (variance < (1 + _SETTLED) * predictor.innovation).all():
                apart = None
        after = Covariance(before.idle, joint, apart)
        prior = total.diagonal()
        return Gain(lost, root.T @ root, prior, total[lost], patterns, to_joint, to_apart, after)

    def _regrouped(self, hidden: np.ndarray, crowded: bool) -> Covariance:
        """Give newly hidden channels a place in ``P``; if ``crowded``, fold ``P`` into ``D``."""
        last, (n_channels, size) = self._covariance, self._predictor.weights.shape
        old, apart = last.idle < _LINGER, last.apart
        if crowded:
            apart = np.zeros((n_channels, size, size)) if apart is None else apart
            if count := np.count_nonzero(old):
                patterns = self._predictor.unmixing[:, old]
                halves = (patterns @ last.joint.reshape(count, -1)).reshape(-1, size, count, size)
                apart = apart + np.einsum("kirj,kr->kij", halves, patterns)
            return Covariance(np.full(n_channels, _LINGER), np.empty((0, 0)), apart)
        idle = np.where(hidden, 0, np.minimum(last.idle + 1, _LINGER))
        if np.count_nonzero(idle < _LINGER) > _JOINT:
            idle[np.argsort(idle, kind="stable")[_JOINT:]] = _LINGER
        new = idle < _LINGER
        if np.array_equal(old, new):
            return Covariance(idle, last.joint, apart)
        kept, places = new[old].repeat(size), old[new].repeat(size)
        joint = np.zeros((len(places), len(places)))
        joint[places[:, None] & places] = last.joint[kept[:, None] & kept]
        return Covariance(idle, joint, apart)

    def _apart_after(
        self, apart: np.ndarray, gain: np.ndarray, variance: np.ndarray, information: np.ndarray
    ) -> np.ndarray:
        """Return ``D`` after a sample that has this ``information`` on each component."""
        predictor = self._predictor
        carried = gain @ predictor.transition.T
        # The part of the new state's error that the innovation explains, and the rest.
        tied = carried + variance[:, None] * predictor.entry
        rest = predictor.transition @ apart @ predictor.transition.T
        rest -= carried[:, :, None] * (carried / variance[:, None])[:, None]
        left = (1 / variance - information).clip(0)
        return rest + tied[:, :, None] * (tied * left[:, None])[:, None]
