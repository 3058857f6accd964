"""Covariances that reach unobserved channels: variance components, fitted to the observed ones.

In each band the model is

    C = sum_k a_k T_k + sum_j p_j f_j f_j' + diag(n) + c U U'

with whole templates ``T_k``, the patterns ``f_j`` of single sources, noise ``n`` on each channel,
and the patterns ``U`` that a reference or a projector may have removed. ``c`` is so large that
what lies along ``U`` says nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from ..statistics import diagonals
from ..threads import each

_FREE = 1000.0  # c, in variances of the median channel
_WILD = 30.0  # variances of the median channel, beyond which a channel starts as noise
_BESIDE = 0.03  # the share that sources and noise start with beside a template from other data
_LARGE = 100  # channels, beyond which each band is worth a thread
_JITTER = 1e-8
# Steps up the likelihood, first group by group and then source by source. Going on to the maximum
# would leave few sources, and predict worse.
_STEPS = (3, 5)
# Exponents of the multiplicative steps, for whole terms, single sources and noise. At 1 they
# overshoot; with these, a few steps fit the data and still leave many sources a share.
_PACE = (0.5, 0.7, 0.6)


@dataclass(frozen=True, eq=False)
class Mixture:
    """The terms of the model, over the observed channels and then the others.

    Attributes
    ----------
    fields : sequence of ndarray, shape (channels, sources)
        Groups of sources that start with one variance, such as the dipoles of one depth.
    free : ndarray, shape (channels, patterns)
        ``U``.
    kinds : ndarray of int, shape (channels,)
        An unobserved channel has the median noise of its kind.
    """

    fields: Sequence[np.ndarray]
    free: np.ndarray
    kinds: np.ndarray

    def fit(
        self,
        observed: np.ndarray,
        template: np.ndarray | None = None,
        guess: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the (bands, channels, channels) model of the (bands, m, m) ``observed``.

        A ``template`` comes from other data, and starts as most of the model. A ``guess`` starts
        as one more term. Both are shaped like the result, and may have any scale.
        """

        def some(bands: slice) -> np.ndarray:
            known = (None if x is None else x[bands] for x in (template, guess))
            return self._fit(observed[bands], *known)

        step = 1 if observed.shape[1] > _LARGE else len(observed)
        return np.concatenate(
            each(some, [slice(i, i + step) for i in range(0, len(observed), step)])
        )

    def _fit(
        self, observed: np.ndarray, template: np.ndarray | None, guess: np.ndarray | None
    ) -> np.ndarray:
        count, total = observed.shape[1], len(self.free)
        scale = typical(self.without_free(observed))
        free = orth(self.free, 1e-6) if self.free.size else self.free
        free = _FREE * total * free @ free.T
        target = self.without_free(observed) / scale + free[:count, :count]
        wild = (diagonals(self.without_free(observed)) / scale[:, 0] - _WILD).clip(0)
        kernels = [*(field @ field.T for field in self.fields), np.eye(total)]
        sizes = [1.0 if template is None else _BESIDE] * len(kernels)
        if not self.free.size:  # the reference's own signal, which all channels share
            kernels.append(np.ones((total, total)))
            sizes.append(_BESIDE)
        for given in (template, guess):
            if given is not None:
                kernels.append(given / typical(self.without_free(given[:, :count, :count])))
                sizes.append(1.0)
        stack = np.stack([np.broadcast_to(k, (len(target), total, total)) for k in kernels], axis=1)
        start = np.tile(sizes, (len(target), 1))
        coarse = Terms(free, stack, start, np.empty((total, 0)), wild[:, :0], wild)
        coarse.climb(target, _STEPS[0])
        groups, widths = len(self.fields), [field.shape[1] for field in self.fields]
        fine = Terms(
            free,
            stack[:, groups + 1 :],
            coarse.sizes[:, groups + 1 :],
            np.hstack([coarse.atoms, *self.fields]),
            coarse.sizes[:, :groups].repeat(widths or 0, axis=1),
            coarse.noise + coarse.sizes[:, [groups]],
        )
        fine.climb(target, _STEPS[1])
        covariance = fine.covariance(total)
        for kind in np.unique(self.kinds[count:]):
            alike = self.kinds[:count] == kind
            usual = np.median(fine.noise[:, alike | ~alike.any()], axis=1, keepdims=True)
            diagonals(covariance)[:, count:] += usual * (self.kinds[count:] == kind)
        return covariance * scale

    def without_free(self, covariances: np.ndarray) -> np.ndarray:
        """Return covariances of the first channels, with the patterns ``U`` projected out."""
        if not self.free.size:
            return covariances
        free = self.free[: covariances.shape[1]]
        inverse = np.linalg.pinv(free, 1e-6)
        half = covariances - free @ (inverse @ covariances)
        return half - half @ inverse.T @ free.T


def typical(covariances: np.ndarray) -> np.ndarray:
    """Return the median channel's variance in each band, as (bands, 1, 1)."""
    return np.maximum(np.median(diagonals(covariances), axis=1), 1e-200)[:, None, None]


def conditioned(model: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``W = C_mo inv(C_oo)`` and ``C_mm - W C_om``, for the first ``count`` as ``o``."""
    cross = model[:, :count, count:]
    weights = np.linalg.solve(model[:, :count, :count], cross).swapaxes(1, 2)
    return weights, model[:, count:, count:] - weights @ cross


def completed(model: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return the covariances to expect of all channels, given those of the first ones."""
    weights, residual = conditioned(model, observed.shape[1])
    cross = weights @ observed
    rest = cross @ weights.swapaxes(1, 2) + residual
    return np.block([[observed, cross.swapaxes(1, 2)], [cross, rest]])


@dataclass
class Terms:
    """In each band: ``sizes`` of whole kernels, ``powers`` of single atoms, and channel noise."""

    fixed: np.ndarray
    kernels: np.ndarray
    sizes: np.ndarray
    atoms: np.ndarray
    powers: np.ndarray
    noise: np.ndarray

    def covariance(self, count: int) -> np.ndarray:
        result = np.einsum("bk,bkij->bij", self.sizes, self.kernels[..., :count, :count])
        result += self.fixed[:count, :count]
        for band, powers in zip(result, self.powers, strict=True):
            scaled = self.atoms[:count] * np.sqrt(powers)
            band += scaled @ scaled.T
        diagonals(result)[:, : self.noise.shape[1]] += self.noise + _JITTER
        return result

    def climb(self, target: np.ndarray, n_iter: int) -> None:
        """Multiply each variance by a power of ``tr(P S P K) / tr(P K)``, with ``P = inv(C)``."""
        count = target.shape[1]
        atoms, kernels = self.atoms[:count].astype(np.float32), self.kernels[..., :count, :count]
        for _ in range(n_iter):
            inverse = np.linalg.inv(self.covariance(count))
            pair = np.array([inverse @ target @ inverse, inverse])
            whole = np.einsum("pbij,bkij->pbk", pair, kernels)
            halves = pair.astype(np.float32)
            single = np.array([np.einsum("bim,im->bm", half @ atoms, atoms) for half in halves])
            self.sizes = self.sizes * _ratio(whole) ** _PACE[0]
            self.powers = self.powers * _ratio(single) ** _PACE[1]
            self.noise = self.noise * _ratio(diagonals(pair)) ** _PACE[2]


def _ratio(pair: np.ndarray) -> np.ndarray:
    """Return the power that the data has along a part of the model, over what the model has."""
    return np.divide(pair[0], pair[1], out=np.ones_like(pair[0]), where=pair[1] > 0).clip(1e-6)
