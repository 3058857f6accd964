"""Where a dead channel's fixed sum comes from: its loop, another run, a study, or positions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

from .. import causes
from ..blocks import plan
from ..bridge import bridge
from ..model.head import (
    lead_fields,
    likeness,
    mirror,
    normalised,
    spline_weights,
    unlike_neighbours,
)
from ..model.mixture import Mixture, completed, typical
from ..model.signal import SignalModel
from ..runs import Runs
from ..sensors import Sensors
from ..statistics import SCORED, diagonals, without_common
from ..track import Track
from .fixed_sum import FixedSum
from .moments import Moments

Note = tuple[str, np.ndarray]  # a sentence with "{}", and the channels to name there

_FEWEST = 3  # donors that lead fields or a study need
# A fit to lead fields costs the cube of its donors, and on a dense cap far ones add nothing.
_MOST_ON_SCALP, _MOST = 96, 320  # donors in all; the skull makes the scalp's fields smoother
_NEAREST = 8  # donors for each target, even if that makes more in all
# The model is fitted to the very channels by which it judges itself, so its residual variance is
# multiplied: by more at the rim of a cap, where eyes and muscles add what no neighbour shows.
_OPTIMISM, _AT_THE_RIM = 1.4, 2.0
_BLIND = 2.0  # by which an error may be understated where this electrode itself was never seen
_SWAPPED = 0.3  # the share of a study's template that is its own mirror image
_FIRST = 0.25  # the share of the model that is fitted without the recording's own mirror image
_SHORT, _HEDGE = 5.0, 0.5  # seconds below which the spline gets a share, and that share at none
_AVERAGED = 0.05  # of a channel's variance, below which the mean over channels is as if removed
_EXPLAINED = 0.25  # the share of that mean's variance that a study in its reference predicts
_COVERED = 0.9  # the share of the donors that a study must have to stand in for positions alone
_CLOSED = 1e-2  # of a channel's variance, below which a loop sums to zero but for rounding
_MISPLACED = (
    "The positions do not fit the data: neighbours are hardly more alike than other channels. So "
    "they cannot rebuild {}. Check the montage and the channels' order; if the file holds two "
    "caps, repair each on its own with picks."
)
_UNLIKE = (
    "The study was not used for {}: channels that are alike in it are not alike here. Check that "
    "it is of this cap, and the channels' names and order."
)
# Seconds below which no filter could take mains out of a fill, so that its error counts that too.
_UNFILTERED = 1.0
_CHECKED = 1.0  # seconds; less holds too few sources to show whether neighbours are alike


@dataclass(frozen=True, eq=False)
class Priors:
    """What is known of a track's channels from other recordings.

    Attributes
    ----------
    run : SignalModel or None
        The model of another run of the same session.
    run_rows : ndarray
        The track's row for each of that model's channels, or -1.
    study : ndarray, shape (bands, channels, channels), or None
        The mean covariances of other people; zero for a channel that they lack.
    withheld : tuple of int
        The channels that may not be rebuilt.
    own_run : bool
        Whether ``run`` was learned from this track too. Its covariances then stand in for the
        track's, so that a channel is the same sum in each run of the session.
    """

    run: SignalModel | None = None
    run_rows: np.ndarray | None = None
    study: np.ndarray | None = None
    withheld: tuple[int, ...] = ()
    own_run: bool = False


def fixed_sums(
    track: Track,
    known: np.ndarray,
    wanted: np.ndarray,
    moments: Moments,
    priors: Priors,
    max_error: float,
) -> tuple[list[FixedSum], list[Note]]:
    """Return how to predict the channels ``wanted`` from those ``known``; and any warnings.

    Each channel takes the sum that is expected to do best, so a run in which it was broken, or
    a study that lacks most donors, does no harm. A sum whose expected error is over ``max_error``
    gives way to any whose error is not.
    """
    wanted = np.setdiff1d(wanted, priors.withheld).astype(int)
    if not len(wanted):
        return [], []
    donors = _Donors.of(track, known, moments, priors)
    study = priors.study if priors.study is not None and donors.resemble(priors.study) else None
    exact = donors.by_loop(wanted)
    wanted = np.setdiff1d(wanted, [row for fixed in exact for row in fixed.targets])
    studied = [] if study is None else donors.by_study(wanted, study)
    settled = [
        row
        for fixed in studied
        if len(fixed.donors) >= _COVERED * len(known)
        for row in fixed.targets[fixed.error < max_error]
    ]
    placed = donors.by_positions(np.setdiff1d(wanted, settled))
    same_head = exact + donors.by_run(wanted, priors)
    sums = same_head + studied + placed
    costs = np.full((len(sums), track.n_channels), np.inf)
    for index, fixed in enumerate(sums):
        error = np.nan_to_num(fixed.error, nan=1)
        costs[index, fixed.targets] = error * (1 if index < len(same_head) else _BLIND)
        costs[index, fixed.targets] += 1e3 * (error > max_error)
    chosen = [fixed.only(costs.argmin(0)[fixed.targets] == i) for i, fixed in enumerate(sums)]
    by_position = [row for fixed in chosen[len(sums) - len(placed) :] for row in fixed.targets]
    notes = [(_MISPLACED, np.array(by_position))] if donors.misplaced and by_position else []
    if priors.study is not None and study is None and len(wanted):
        notes.append((_UNLIKE, wanted))
    unplaced = np.setdiff1d(wanted, [row for fixed in chosen for row in fixed.targets])
    if len(in_part := np.intersect1d(unplaced, _sound_in_part(track))):
        chosen += donors.by_mean(in_part)
    return [fixed for fixed in chosen if len(fixed.targets)], notes


def _sound_in_part(track: Track) -> np.ndarray:
    """Return the channels whose lasting fault spares a known band, or is only of their sign."""
    spare = (causes.HISS, causes.MAINS, causes.DRIFT, causes.INVERTED)
    runs = Runs.union(*(runs for name, runs in track.faults.items() if name in spare))
    return np.flatnonzero(2 * runs.count(track.n_channels) > track.n_times)


@dataclass(frozen=True, eq=False)
class _Donors:
    """The channels ``known``, with their band ``covariance`` and the power of their ``faults``.

    ``positions`` and ``sensors`` describe all channels. ``misplaced`` says that the positions do
    not fit the data, of which there are ``seconds``.
    """

    known: np.ndarray
    covariance: np.ndarray
    faults: np.ndarray
    positions: np.ndarray
    sensors: Sensors
    seconds: float
    misplaced: bool = False

    @classmethod
    def of(cls, track: Track, known: np.ndarray, moments: Moments, priors: Priors) -> _Donors:
        """Describe the channels ``known``, and check their positions against the data."""
        source, own, rows = moments, np.arange(len(known)), priors.run_rows
        if priors.own_run and priors.run and rows is not None and np.isin(known, rows).all():
            source, own = Moments.of(priors.run), np.argmax(rows == known[:, None], axis=1)
        faults = source.outlier_power[own] + _suspect_power(track.take(known), moments.rms)
        covariance, seconds = _among(source.covariance, own), track.n_times / track.sfreq
        if seconds < _UNFILTERED:
            covariance[SCORED.stop - 1] += covariance[SCORED.stop :].sum(0)
        donors = cls(known, covariance, faults, track.positions, track.describe(), seconds)
        placed = known[np.isfinite(donors._points[known]).all(1)]
        distance = cdist(donors._points[placed], donors._points[placed])
        misplaced = seconds >= _CHECKED and unlike_neighbours(distance, donors._observed(placed))
        return replace(donors, misplaced=misplaced)

    def resemble(self, study: np.ndarray) -> bool:
        """Tell whether the channels that are alike in a study are alike here too."""
        seen = self.known[diagonals(study).sum(0)[self.known] > 0]
        if not len(seen) or self.seconds < _CHECKED:
            return True
        return not unlike_neighbours(-likeness(_among(study, seen)), self._observed(seen))

    def by_loop(self, wanted: np.ndarray) -> list[FixedSum]:
        """Return the exact sums of bipolar channels whose two electrodes other channels join.

        With the donors' leads ``D`` and the target's ``d``, the weights solve ``w D = d``. Of
        several paths, those with fewer faults weigh more.
        """
        if (leads := self.sensors.leads) is None:
            return []
        donors = self.known[leads[self.known].any(1)]
        if not len(wanted := wanted[~leads[wanted][:, ~leads[donors].any(0)].any(1)]):
            return []  # each has an electrode that no donor has
        observed, faults = self._observed(donors), self.faults[np.isin(self.known, donors)]
        power = observed[SCORED].sum(0)
        if not len(donors) or not (size := np.median(diagonals(power))):
            return []
        loops = null_space(leads[donors].T)
        if (diagonals(loops.T @ power @ loops) > _CLOSED * size).any():
            return []  # the names are not those of electrodes
        trust = (1 + faults / size / _CLOSED) ** -0.5
        weights = leads[wanted] @ np.linalg.pinv(trust[:, None] * leads[donors], 1e-9) * trust
        closed = np.abs(weights @ leads[donors] - leads[wanted]).sum(1) < 1e-6 * leads[wanted].max(
            1
        )
        weights = weights[closed]
        residual = np.zeros((len(observed), closed.sum(), closed.sum()))
        residual[SCORED.start] = weights * faults @ weights.T
        variance = diagonals(weights @ power @ weights.T)
        return [FixedSum(wanted[closed], donors, weights, residual, variance)]

    def by_run(self, wanted: np.ndarray, priors: Priors) -> list[FixedSum]:
        """Return the sums that another run suggests."""
        if (other := priors.run) is None or (rows := priors.run_rows) is None:
            return []
        donors, targets = (np.flatnonzero(np.isin(rows, some)) for some in (self.known, wanted))
        if len(donors) < 2 or not len(targets):
            return []
        template = _among(other.sources.covariance, np.r_[donors, targets])
        # A null space, as after an average reference, would bring the dead channel's fault back.
        plain = not len(other.reference.null)
        return [
            self._sum(rows[targets], rows[donors], template, same_head=True, same_reference=plain)
        ]

    def by_study(self, wanted: np.ndarray, study: np.ndarray) -> list[FixedSum]:
        """Return the sums that other people's recordings suggest."""
        seen = diagonals(study).sum(0) > 0
        donors, targets = self.known[seen[self.known]], wanted[seen[wanted]]
        if len(donors) < _FEWEST or not len(targets):
            return []
        template = _among(study, np.r_[donors, targets])
        referenced = _same_reference(template, self._observed(donors))
        return [self._sum(targets, donors, template, same_reference=referenced)]

    def by_positions(self, wanted: np.ndarray) -> list[FixedSum]:
        """Return the sums that lead fields alone suggest."""
        sums, on_scalp, seconds = [], np.isfinite(self.positions[:, 0]), self.seconds
        for placed in (on_scalp, self.sensors.placed):
            donors, targets = self.known[placed[self.known]], wanted[placed[wanted]]
            if len(donors) >= _FEWEST and len(targets):
                most = _MOST_ON_SCALP if placed is on_scalp else _MOST
                donors = self._nearest(donors, targets, most)
                fixed = self._sum(targets, donors, None)
                if placed is on_scalp and seconds < _SHORT:
                    spline = spline_weights(self.positions[donors], self.positions[targets])
                    fixed.weights[:] += _HEDGE * (1 - seconds / _SHORT) * (spline - fixed.weights)
                if self.misplaced:  # no better than a flat line is to be expected
                    diagonals(fixed.residual)[SCORED.start] += fixed.variance
                sums.append(fixed)
                wanted = np.setdiff1d(wanted, targets)
        return sums

    def by_mean(self, wanted: np.ndarray) -> list[FixedSum]:
        """Return the donors' mean, with an error of one: no fill, but a start for `recover`."""
        count = len(self.known)
        mean = np.full(count, 1 / count)
        local = np.median(diagonals(without_common(self.covariance, mean)), axis=1)
        residual, variance = local[:, None, None] * np.eye(len(wanted)), local[SCORED].sum()
        weights = np.tile(mean, (len(wanted), 1))
        return [FixedSum(wanted, self.known, weights, residual, np.full(len(wanted), variance))]

    def _nearest(self, donors: np.ndarray, targets: np.ndarray, most: int) -> np.ndarray:
        """Return the donors that are among any target's nearest, if there are too many for all."""
        distance = cdist(self._points[targets], self._points[donors])
        if not np.isfinite(distance).all():
            return donors
        place = distance.argsort(1).argsort(1).min(0)
        count = max(most, np.count_nonzero(place < _NEAREST))
        return np.sort(donors[np.argsort(place, kind="stable")[:count]])

    @property
    def _points(self) -> np.ndarray:
        return self.positions if self.sensors.points is None else self.sensors.points

    def _observed(self, donors: np.ndarray) -> np.ndarray:
        return _among(self.covariance, np.searchsorted(self.known, donors))

    def _sum(
        self,
        targets: np.ndarray,
        donors: np.ndarray,
        template: np.ndarray | None,
        *,
        same_head: bool = False,
        same_reference: bool = False,
    ) -> FixedSum:
        """Fit the `Mixture`; ``same_head`` if the template is of the same head.

        A head is nearly symmetric. So the covariances that a first fit completes, with left and
        right swapped, are one more term of a second fit: a dead electrode's twin was measured.
        The first fit keeps a share, against a lopsided head and chance in short data.
        """
        rows, count = np.r_[donors, targets], len(donors)
        sensors, positions = self.sensors.take(rows), self.positions[rows]
        on_scalp = np.isfinite(positions).all(1)
        fields = lead_fields(positions) if on_scalp[count:].all() else sensors.fields
        unit = _units(sensors.kinds, self._observed(donors) if template is None else template)
        fields = [] if self.misplaced else [normalised(part / unit[:, None]) for part in fields]
        free = (sensors.free[:, :0] if same_reference else sensors.free) / unit[:, None]
        mixture = Mixture(fields, free, sensors.kinds)
        unit = np.outer(unit, unit)
        observed = self._observed(donors) / unit[:count, :count]
        swap = mirror(positions) if on_scalp.all() and not (same_head or self.misplaced) else None
        if template is not None:
            template = template / unit
            if swap is not None:
                template += _SWAPPED * (swap @ template @ swap.T - template)
        model = mixture.fit(observed, template)
        if swap is not None:
            whole = mixture.without_free(completed(model, observed))
            second = mixture.fit(observed, template, swap @ whole @ swap.T)
            model = _FIRST * model + (1 - _FIRST) * second
        faults = self.faults[np.searchsorted(self.known, donors)]
        height = positions[count:, 2] / np.linalg.norm(positions[count:], axis=1)
        rim = np.interp(np.nan_to_num(height, nan=1), [0.1, 0.6], [_AT_THE_RIM, _OPTIMISM])
        optimism = 1.0 if same_head else rim
        return FixedSum.fit(targets, donors, self._observed(donors), faults, model * unit, optimism)


def _among(covariances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return a copy of (bands, channels, channels) covariances for some channels alone."""
    return covariances.take(rows, 1).take(rows, 2)


def _same_reference(template: np.ndarray, observed: np.ndarray) -> bool:
    """Tell whether a template predicts the donors' mean from their differences.

    Then it knows where their reference was, which says much of the electrodes near it.
    """
    count = observed.shape[1]
    template, observed = ((each / typical(each))[SCORED] for each in (template, observed))
    if template.mean() < _AVERAGED:
        return False
    # The sum of least variance whose weights add up to one is the mean less its prediction.
    weights = np.linalg.inv(template[:, :count, :count]).sum(2)
    weights /= weights.sum(1, keepdims=True)
    left = np.einsum("bi,bij,bj->", weights, observed, weights)
    return bool(left < (1 - _EXPLAINED) * observed.mean((1, 2)).sum())


def _units(kinds: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Return the size of each channel's kind, from the covariances of the first channels."""
    power = diagonals(covariances)[SCORED].sum(0)
    median = np.median(power)
    sizes = {kind: np.median(power[kinds[: len(power)] == kind]) for kind in kinds[: len(power)]}
    return np.sqrt([sizes.get(kind, median) / median if median else 1.0 for kind in kinds])


def _suspect_power(track: Track, rms: np.ndarray) -> np.ndarray:
    """Return the power that each channel's suspect samples, which were never learned, add to it.

    What many channels show at once is left out, as a dead channel would have shown it too.
    """
    alone = track.suspect - track.suspect.shared(track.n_channels // 4 + 2).on(
        np.arange(track.n_channels)
    )
    energy = alone.count(track.n_channels) * rms**2
    for block in plan(track, alone.shared(), Runs()):
        data, mask = block.read(track), block.mask(alone, track.n_channels)
        level = data.copy()
        bridge(level, block.mask(track.unknown, track.n_channels), block.lengths)
        energy += np.sum((data - level) ** 2, 1, where=mask & block.kept & np.isfinite(data))
    return energy / track.n_times
