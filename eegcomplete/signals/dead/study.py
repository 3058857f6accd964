"""The band covariances of a cap, pooled over people in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..causes import SWAPPED
from ..faults.search import glance
from ..learn.sample import sample_of
from ..learn.start import start
from ..model.mixture import completed, typical
from ..statistics import SCORED, band_covariances, diagonals
from ..threads import both
from ..track import Track

REFERENCE = ""  # the name of one more channel, which is zero: whatever the reference was

_SECONDS = 60.0  # of each recording; people differ far more than their minutes do
_ONE_MORE = ((0, 0), (0, 1), (0, 1))
_FEWEST = 3  # channels
_POWER = 0.25  # of the matrix mean: as robust as the logarithm, but finite at a lower rank
_FLOOR = 1e-3  # of a channel's variance: noise that keeps every regression well posed
_FREE = 100.0  # variances of a channel, for the signal that a reference may have added
_ROUNDS = 4  # of imputing the channels that a person lacks
_OUTLIER = 2.0  # times the median distance from the others, beyond which a recording is left out
_NEAR = 0.2  # a distance, relative to the template's size, that never makes an outlier
_OFTEN = 0.3  # the share of faulty windows, beyond which the rest of a channel is not trusted
_LOUD = 30.0  # times the median channel's variance, beyond which a channel is no brain signal


@dataclass(frozen=True, eq=False)
class Template:
    """Band covariances without a unit, of one recording or of many.

    They are in the average reference of all ``names``. `REFERENCE` is one of those, so nothing
    is lost where people share a reference, and it is only a noisy channel where they do not.

    Attributes
    ----------
    names : tuple of str
    covariance : ndarray, shape (bands, channels, channels)
    counts : ndarray, shape (channels,)
        The recordings that showed each channel.
    """

    names: tuple[str, ...]
    covariance: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, track: Track, names: Sequence[str]) -> Template | None:
        """Measure a recording without its faults and faulty channels; None if little is left."""
        rows, sample = sample_of([track], _SECONDS)
        if sample is None or len(rows) < _FEWEST:
            return None
        begun, faults = both(
            partial(start, sample, track.sfreq, evoked=False),
            lambda: glance(track, focal=False).faults,
        )
        clean, power = begun.sample, begun.spatial.scale**2
        sound = (power < _LOUD * np.median(power)) & (begun.screen.outlier.mean(0) < _OFTEN)
        # What looks like a swap may be how this cap is wired, which only the others can tell.
        sound &= ~np.isin(rows, [fault.channel for fault in faults if fault.kind != SWAPPED])
        if sound.sum() < _FEWEST:
            return None
        covariance = _scaled(np.pad(band_covariances(clean.data[sound], track.sfreq), _ONE_MORE))
        kept = (*(names[row] for row in rows[sound]), REFERENCE)
        return cls(kept, covariance, np.ones(len(kept)))

    @property
    def channels(self) -> list[str]:
        """The names of the real channels."""
        return [name for name in self.names if name != REFERENCE]

    def over(self, names: Sequence[str]) -> np.ndarray:
        """Return these channels' covariances against `REFERENCE`; zeros for those that it lacks."""
        rows = {name: row for row, name in enumerate(self.names)}
        zero = rows[REFERENCE]
        index = np.array([rows.get(name, zero) for name in names])
        half = self.covariance[:, index] - self.covariance[:, [zero]]
        return half[..., index] - half[..., [zero]]


def pooled(people: Sequence[Template]) -> tuple[Template, np.ndarray]:
    """Return the power mean ``mean(C**p)**(1/p)`` of people's covariances, and who is in it.

    The channels that someone lacks are first imputed from those who have them. A recording far
    from the median of all, as one of noise or with its channels in a wrong order, is left out.
    """
    template, roots = _mean(people)
    if len(people) < 3:
        return template, np.ones(len(people), bool)
    centre = np.median(roots, axis=0)
    centre -= centre.mean(1, keepdims=True)
    distance = np.empty(len(people))
    for index, (person, root) in enumerate(zip(people, roots, strict=True)):
        own = np.isin(template.names, person.names)
        apart = ~np.eye(len(own), dtype=bool) & own & own[:, None]
        pairs = root[apart], centre[apart]
        distance[index] = 1 - np.corrcoef(pairs)[0, 1]
    kept = distance <= max(_OUTLIER * np.median(distance), _NEAR)
    kept |= np.array([person.counts.max() > 1 for person in people])
    if not kept.all():
        template = _mean([p for p, keep in zip(people, kept, strict=True) if keep])[0]
    return template, kept


def _mean(people: Sequence[Template]) -> tuple[Template, np.ndarray]:
    """Return the power mean, and each person's ``C**p`` summed over the scored bands."""
    names = tuple(dict.fromkeys(name for person in people for name in person.names))
    counts = np.zeros((len(people), len(names)))
    rows = [np.array([*map(names.index, person.names)]) for person in people]
    for count, own, person in zip(counts, rows, people, strict=True):
        count[own] = person.counts
    total, weights, roots = 0.0, counts.max(1), []
    for weight, whole in zip(weights, _imputed(people, rows, counts), strict=True):
        root = _apply(lambda power: (power.clip(0) + _FLOOR) ** _POWER, whole)
        total += weight / weights.sum() * root
        roots.append(root[SCORED].sum(0))
    mean = _scaled(_apply(lambda power: power ** (1 / _POWER), np.asarray(total)))
    return Template(names, mean, counts.sum(0)), np.array(roots)


def _imputed(people: Sequence[Template], rows: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
    """Return everyone's covariances over all channels, by chained regressions.

    Those who lack channels take the regression on the rest from the mean of those who have
    them. ``counts`` is (people, channels).
    """
    total = counts.shape[1]
    whole = np.zeros((len(people), len(people[0].covariance), total, total))
    for covariance, own, person in zip(whole, rows, people, strict=True):
        diagonals(covariance)[:] = 1
        covariance[:, own[:, None], own] = person.covariance
    say, lacking = counts / counts.sum(0), np.flatnonzero((counts == 0).any(1))
    for _ in range(_ROUNDS):
        for index in lacking[np.argsort((counts == 0).sum(1)[lacking], kind="stable")]:
            absent, own = np.flatnonzero(counts[index] == 0), rows[index]
            order, weights = np.r_[own, absent], say[:, absent].mean(1)
            model = np.tensordot(weights, whole, 1)[:, order[:, None], order]
            model /= typical(_centred(model[:, : len(own), : len(own)]))
            model += _FLOOR * np.eye(total) + _FREE
            found = _scaled(completed(model, people[index].covariance))
            whole[index][:, order[:, None], order] = found
    return whole


def _centred(covariances: np.ndarray) -> np.ndarray:
    """Return the covariances in the average reference."""
    half = covariances - covariances.mean(1, keepdims=True)
    return half - half.mean(2, keepdims=True)


def _scaled(covariances: np.ndarray) -> np.ndarray:
    centred = _centred(covariances)
    return centred / typical(centred)


def _apply(function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray) -> np.ndarray:
    power, axes = np.linalg.eigh(matrices)
    return axes * function(power)[:, None] @ axes.swapaxes(1, 2)
