"""Fully Bayesian CP (Zhao, Zhang and Cichocki 2015), by variational inference.

Each term has its own prior precision, shared by all modes. That of a term which the data does not
need grows without bound, and the term is dropped: this is how the rank is found.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .algebra import Matrix, khatri_rao
from .checks import require_memory
from .cp import CP, contract_others
from .model import descend, grow
from .observed import Observed
from .optimize import Progress

_ADDED = 8  # the fewest terms that a round adds
_PATIENCE = 2  # rounds in which the rank reaches no new height
_TRUST = 30.0  # a noise precision at which terms that are still rough survive their first update
_COOLING = 1.3  # the noise precision's fastest rise; while it is low, duplicate terms merge
_VAGUE = 1e-6  # shape and rate of the Gamma priors, for data of unit power
_NEGLIGIBLE = 1e-6  # a term's size beside the data's, below which it is dropped


@dataclass
class _Posterior:
    """Gaussian rows of each factor, and the expected precisions of the terms and of the noise."""

    means: list[np.ndarray]
    moments: list[np.ndarray]  # of each row: the upper triangle of E[row row']
    terms: np.ndarray
    noise: float

    @property
    def pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(len(self.terms))

    def update_factor(self, mode: int, second: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Update a factor from the others' moments over each row's entries; return its power."""
        rows, columns = self.pairs
        precision = np.empty((len(first), len(self.terms), len(self.terms)))
        precision[:, rows, columns] = precision[:, columns, rows] = self.noise * second
        covariance = np.linalg.inv(precision + np.diag(self.terms))
        mean = self.means[mode] = self.noise * (covariance @ first[..., None])[..., 0]
        self.moments[mode] = covariance[:, rows, columns] + mean[:, rows] * mean[:, columns]
        return self.moments[mode][:, rows == columns].sum(0)

    def sizes(self) -> np.ndarray:
        """Return each term's root mean square."""
        return np.prod([np.sqrt((mean**2).mean(0)) for mean in self.means], axis=0)

    def keep(self, kept: np.ndarray) -> None:
        rows, columns = self.pairs
        self.means = [mean[:, kept] for mean in self.means]
        self.moments = [moment[:, kept[rows] & kept[columns]] for moment in self.moments]
        self.terms = self.terms[kept]


def fbcp(
    observed: Observed, limit: int | None, max_iter: int, tol: float, rng: np.random.Generator
) -> tuple[CP, Progress]:
    """Infer a CP model of data of unit power, with at most `limit` terms.

    Where the paper starts once from many terms, this adds some for as long as any of them last,
    since an iteration costs the square of their number.
    """
    most = limit or CP.feasible(observed.shape, observed.count)[0]
    model, noise, highest, failures = CP.empty(observed.shape), 1.0, 0, 0
    while True:
        terms = min(most, model.rank[0] + max(_ADDED, model.rank[0] // 2))
        held = terms**2 * (2 * sum(observed.sides(observed.best_split())) + 4 * sum(observed.shape))
        require_memory(held, f"fbcp with {terms} terms", "Give a lower rank as its limit.")
        start = grow(model, observed, (terms,), rng)
        start, _ = descend(start, observed, min(max_iter, 10), 1e-3, cautious=True)
        posterior = _first_posterior(start, noise)
        progress = _infer(posterior, observed, max_iter, tol)
        model, noise = CP(posterior.means), max(posterior.noise / 2, _TRUST)
        failures = 0 if model.rank[0] > highest else failures + 1
        highest = max(highest, *model.rank)
        if failures == _PATIENCE or highest == most or progress.loss[-1] < 10 * tol:
            return model, progress


def _infer(posterior: _Posterior, observed: Observed, max_iter: int, tol: float) -> Progress:
    """Update `posterior` until the noise level and the terms' sizes have settled."""
    split = observed.best_split()
    data, mask = observed.matrix(observed.values, split), observed.matrix(observed.ones(), split)
    loss: list[float] = []
    change = np.inf
    while change > tol and len(loss) < max_iter:
        deviation, before = posterior.noise**-0.5, posterior.sizes()
        loss.append(_sweep(posterior, observed, data, mask, split))
        sizes = posterior.sizes()
        # Terms trade size with little effect on the fit, so they are held to a looser standard.
        drift = np.max(abs(sizes - before) / (before + _NEGLIGIBLE)) / 100
        change = float(max(abs(posterior.noise**-0.5 - deviation), drift))
        posterior.keep(sizes >= min(_NEGLIGIBLE, sizes.max()))
    return Progress(tuple(loss), change, change <= tol)


def _first_posterior(start: CP, noise: float) -> _Posterior:
    sizes = np.array([np.sqrt((factor**2).mean(0)) for factor in start.factors]) + 1e-12
    common = np.exp(np.log(sizes).mean(0))
    means = [factor * common / size for factor, size in zip(start.factors, sizes, strict=True)]
    rows, columns = np.triu_indices(start.rank[0])
    moments = [mean[:, rows] * mean[:, columns] for mean in means]
    return _Posterior(means, moments, 1 / common**2, noise)


def _sweep(
    posterior: _Posterior, observed: Observed, data: Matrix, mask: Matrix, split: int
) -> float:
    """Update every factor, then the precisions. Return the expected relative error."""
    means, moments, powers = posterior.means, posterior.moments, []
    head, tail = slice(0, split), slice(split, len(means))
    for own, other, values, weights in (head, tail, data, mask), (tail, head, data.T, mask.T):
        firsts, seconds = values @ khatri_rao(means[other]), weights @ khatri_rao(moments[other])
        for mode in range(own.start, own.stop):
            first = contract_others(firsts, means[own], mode - own.start)
            second = contract_others(seconds, moments[own], mode - own.start)
            powers.append(posterior.update_factor(mode, second, first))
    rows, columns = posterior.pairs
    modelled = (second * moments[-1]).sum(0) @ np.where(rows == columns, 1.0, 2.0)
    misfit = max(observed.energy - 2 * np.vdot(first, means[-1]) + modelled, 0.0)
    noise = (2 * _VAGUE + observed.count) / (2 * _VAGUE + misfit)
    posterior.noise = min(noise, _COOLING * posterior.noise)
    posterior.terms = (2 * _VAGUE + sum(observed.shape)) / (2 * _VAGUE + np.sum(powers, axis=0))
    return float(np.sqrt(misfit / observed.count))
