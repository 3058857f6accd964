"""Where a dead channel's sum comes from: its loop, another run, a study, or positions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

from ..blocks import plan
from ..model.fit import SignalModel
from ..model.head import astray, lead_fields, likeness, mirror, normalised, spline_weights
from ..model.mixture import Mixture, completed, typical
from ..model.statistics import SCORED, diagonals
from ..runs import Runs
from ..sensors import Sensors
from ..track import Track
from .bridge import bridge
from .regression import FixedSum, Prior

Note = tuple[str, np.ndarray]

_FEWEST = 3  # donors that lead fields or a study need
# A fit to lead fields costs the cube of its donors, and on a dense cap far ones add nothing.
_MOST, _NEAREST = 320, 12  # donors in all, unless more are needed to give each target this many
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
_ASTRAY = (
    "The positions do not fit the data: neighbours are hardly more alike than other channels. So "
    "they cannot rebuild {}. Check the montage and the channels' order; if the file holds two "
    "caps, repair each on its own with picks."
)
_UNLIKE = (
    "The study was not used for {}: channels that are alike in it are not alike here. Check that "
    "it is of this cap, and the channels' names and order."
)


def fixed_sums(
    track: Track, known: np.ndarray, model: SignalModel, prior: Prior | None
) -> tuple[list[FixedSum], list[Note]]:
    """Return how to predict the damaged channels other than ``known``, and what to warn of.

    Each channel takes the sum that is expected to do best, so a run in which it was broken, or
    a study that lacks most donors, does no harm.
    """
    wanted = np.setdiff1d(np.flatnonzero(track.missing.count(track.n_channels)), known)
    if not len(wanted):
        return [], []
    faults = model.noise.fault_power * model.noise.scale**2
    faults = faults + _suspect_power(track.take(known), model)
    sensors = track.sensors() if track.sensors else Sensors.of_electrodes(track.n_channels)
    ground = _Ground(known, model.sources.covariance, faults, track.positions, sensors).checked()
    if sensors.withheld is not None:
        wanted = wanted[~sensors.withheld[wanted]]
    exact = ground.by_loop(wanted)
    wanted = np.setdiff1d(wanted, [row for fixed in exact for row in fixed.targets])
    studied = ground.by_study(wanted)
    settled = [
        row
        for fixed in studied
        if len(fixed.donors) >= _COVERED * len(known)
        for row in fixed.targets[fixed.error < sensors.max_error]
    ]
    placed = ground.by_positions(np.setdiff1d(wanted, settled), track.n_times / track.sfreq)
    own = exact + (ground.by_run(wanted, prior) if prior else [])
    sums = own + studied + placed
    costs = np.full((len(sums), track.n_channels), np.inf)
    for index, fixed in enumerate(sums):
        error = np.nan_to_num(fixed.error, nan=1)
        costs[index, fixed.targets] = error * (1 if index < len(own) else _BLIND)
        costs[index, fixed.targets] += 1e3 * (error > sensors.max_error)
    chosen = [fixed.only(costs.argmin(0)[fixed.targets] == i) for i, fixed in enumerate(sums)]
    doubted = [row for fixed in chosen[len(sums) - len(placed) :] for row in fixed.targets]
    notes = [(_ASTRAY, np.array(doubted))] if ground.astray and doubted else []
    if sensors.study is not None and ground.sensors.study is None and len(wanted):
        notes.append((_UNLIKE, wanted))
    return [fixed for fixed in chosen if len(fixed.targets)], notes


@dataclass(frozen=True, eq=False)
class _Ground:
    """What the sums rest on. ``covariance`` and ``faults`` are of the channels ``known``."""

    known: np.ndarray
    covariance: np.ndarray
    faults: np.ndarray
    positions: np.ndarray
    sensors: Sensors
    astray: bool = False

    def checked(self) -> _Ground:
        """Check the positions against the data, and drop a study that does not fit them."""
        sensors, points = self.sensors, self._points
        donors = self.known[np.isfinite(points[self.known]).all(1)]
        misplaced = astray(cdist(points[donors], points[donors]), self._observed(donors))
        if sensors.study is not None:
            donors = self.known[diagonals(sensors.study).sum(0)[self.known] > 0]
            usual = sensors.study[:, donors[:, None], donors]
            if len(donors) and astray(-likeness(usual), self._observed(donors)):
                sensors = replace(sensors, study=None)
        return replace(self, sensors=sensors, astray=misplaced)

    def by_loop(self, wanted: np.ndarray) -> list[FixedSum]:
        """Return the exact sums of bipolar channels whose two electrodes other channels join.

        With the donors' leads ``D`` and the target's ``d``, the weights solve ``w D = d``. Of
        several paths, those with fewer faults weigh more.
        """
        if (leads := self.sensors.leads) is None:
            return []
        donors = self.known[leads[self.known].any(1)]
        observed, faults = self._observed(donors), self.faults[np.isin(self.known, donors)]
        power, loops = observed[SCORED].sum(0), null_space(leads[donors].T)
        if not len(donors) or not (size := np.median(diagonals(power))):
            return []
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

    def by_run(self, wanted: np.ndarray, prior: Prior) -> list[FixedSum]:
        """Return the sums that another run suggests."""
        other, rows = prior
        donors, targets = (np.flatnonzero(np.isin(rows, some)) for some in (self.known, wanted))
        if len(donors) < 2 or not len(targets):
            return []
        both = np.r_[donors, targets]
        template = other.covariance[:, both[:, None], both]
        # An empty sum, as after an average reference, would bring the dead channel's fault back.
        plain = not len(other.null)
        return [self._sum(rows[targets], rows[donors], template, own=True, same_reference=plain)]

    def by_study(self, wanted: np.ndarray) -> list[FixedSum]:
        """Return the sums that other people's recordings suggest."""
        if (study := self.sensors.study) is None:
            return []
        seen = diagonals(study).sum(0) > 0
        donors, targets = self.known[seen[self.known]], wanted[seen[wanted]]
        if len(donors) < _FEWEST or not len(targets):
            return []
        both = np.r_[donors, targets]
        template = study[:, both[:, None], both]
        referenced = _same_reference(template, self._observed(donors))
        return [self._sum(targets, donors, template, same_reference=referenced)]

    def by_positions(self, wanted: np.ndarray, seconds: float) -> list[FixedSum]:
        """Return the sums that lead fields alone suggest, from so many ``seconds`` of data."""
        sums, on_scalp = [], np.isfinite(self.positions[:, 0])
        for placed in (on_scalp, self.sensors.placed):
            donors, targets = self.known[placed[self.known]], wanted[placed[wanted]]
            if len(donors) >= _FEWEST and len(targets):
                donors = self._nearest(donors, targets)
                fixed = self._sum(targets, donors, None)
                if placed is on_scalp and seconds < _SHORT:
                    spline = spline_weights(self.positions[donors], self.positions[targets])
                    fixed.weights[:] += _HEDGE * (1 - seconds / _SHORT) * (spline - fixed.weights)
                if self.astray:  # no better than a flat line is to be expected
                    diagonals(fixed.residual)[SCORED.start] += fixed.variance
                sums.append(fixed)
                wanted = np.setdiff1d(wanted, targets)
        return sums

    def _nearest(self, donors: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the donors that are among any target's nearest, if there are too many for all."""
        distance = cdist(self._points[targets], self._points[donors])
        if not np.isfinite(distance).all():
            return donors
        place = distance.argsort(1).argsort(1).min(0)
        count = max(_MOST, np.count_nonzero(place < _NEAREST))
        return np.sort(donors[np.argsort(place, kind="stable")[:count]])

    @property
    def _points(self) -> np.ndarray:
        return self.positions if self.sensors.points is None else self.sensors.points

    def _observed(self, donors: np.ndarray) -> np.ndarray:
        own = np.searchsorted(self.known, donors)
        return self.covariance[:, own[:, None], own]

    def _sum(
        self,
        targets: np.ndarray,
        donors: np.ndarray,
        template: np.ndarray | None,
        *,
        own: bool = False,
        same_reference: bool = False,
    ) -> FixedSum:
        """Fit the `Mixture`; ``own`` if the template is of the same head.

        A head is nearly symmetric. So the covariances that a first fit completes, with left and
        right swapped, are one more term of a second fit: a dead electrode's twin was measured.
        The first fit keeps a share, against a lopsided head and the chance ties of short data.
        """
        rows, count = np.r_[donors, targets], len(donors)
        sensors, positions = self.sensors.take(rows), self.positions[rows]
        on_scalp = np.isfinite(positions).all(1)
        fields = lead_fields(positions) if on_scalp[count:].all() else sensors.fields
        unit = _units(sensors.kinds, self._observed(donors) if template is None else template)
        fields = [] if self.astray else [normalised(part / unit[:, None]) for part in fields]
        free = (sensors.free[:, :0] if same_reference else sensors.free) / unit[:, None]
        mixture = Mixture(fields, free, sensors.kinds)
        unit = np.outer(unit, unit)
        observed = self._observed(donors) / unit[:count, :count]
        swap = mirror(positions) if on_scalp.all() and not (own or self.astray) else None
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
        optimism = 1.0 if own else rim
        return FixedSum.fit(targets, donors, self._observed(donors), faults, model * unit, optimism)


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
    usual = np.median(power)
    sizes = {kind: np.median(power[kinds[: len(power)] == kind]) for kind in kinds[: len(power)]}
    return np.sqrt([sizes.get(kind, usual) / usual if usual else 1.0 for kind in kinds])


def _suspect_power(track: Track, model: SignalModel) -> np.ndarray:
    """Return the power that each channel's suspect samples, which the model never saw, add to it.

    What many channels show at once is left out, as a dead channel would have shown it too.
    """
    alone = track.suspect - track.suspect.shared(track.n_channels // 4 + 2).on(
        np.arange(track.n_channels)
    )
    energy = alone.count(track.n_channels) * model.rms**2
    for block in plan(track, alone.shared(), Runs()):
        data, mask = block.read(track), block.mask(alone, track.n_channels)
        level = data.copy()
        bridge(level, block.mask(track.unknown, track.n_channels), block.lengths)
        energy += np.sum((data - level) ** 2, 1, where=mask & block.kept & np.isfinite(data))
    return energy / track.n_times
