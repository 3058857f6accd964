"""The front door of validation: hide, fill by each method, and score."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from ...signals.bridge import bridge
from ...signals.damage import KINDS
from ...signals.learn.sample import known_channels
from ...signals.pipeline import Reason, Repair, plan_repair, write
from ...signals.runs import Runs
from ...signals.settings import Settings
from ...signals.threads import each
from ...signals.track import BRIEF, Track
from .. import classical, options
from ..finding import DETECT, Search, opened, require_signal, survey
from ..layout import Layout, Recording
from ..options import DEFAULT
from ..progress import log_level, progress
from ..wording import ALGORITHMS, counted
from .excerpt import apart, beyond_repair, excerpt, holding
from .hiding import Pattern, own_patterns
from .result import Score, Validation
from .scoring import BANDS, Scorer, Tally, median

_USUAL = ("spans", "packets", "dead")
_LOSSES, _DRAWS = 100, 3  # by default, either is enough for a steady score
_TOO_FEW = "too few samples are good and outside BAD_ annotations"
_WHY_NOT: dict[str, str] = {
    Reason.LONG_GAP: "too many channels would be lost for longer than max_gap",
    Reason.UNKNOWN_CHANNEL: "a channel without good data needs positions (set_montage) and three "
    "other channels",
}


def validate(
    inst: Recording,
    kind: str | Sequence[str] | None = None,
    *,
    share: float | None = None,
    method: str | Sequence[str] = DEFAULT.method,
    missing: Any = None,
    picks: Any = None,
    detect: Any = DETECT,
    annotations: Any = (),
    events: np.ndarray | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    max_gap: float = DEFAULT.max_gap,
    fill: str = DEFAULT.fill,
    duration: float = 120.0,
    repeats: int | None = None,
    random_state: Any = 0,
    verbose: bool | str | int | None = None,
) -> Validation:
    """Hide good samples, repair them, and score the repair beside the classical methods.

    The repair is compared with a regression on the other channels, the spherical spline and
    interpolation in time, each where it applies. Every fill is scored, whatever its
    expected error.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording before repair. It is not changed.
    kind : str or list of str, optional
        "scattered", "spans", "dying", "packets" or "dead", as in ``datasets.damage``. By default,
        the shapes of the recording's own damage; if it has none, spans, packets and dead channels.
    share : float, optional
        With ``kind``, the share of samples or channels to hide.
    method : str or list of str
        "tucker", "tt" or both, as in :func:`repair`.
    missing, picks, detect, annotations, events, tmin, tmax, max_gap, fill
        As in :func:`repair`.
    duration : float
        The most seconds to use. They are spread over the recording.
    repeats : int, optional
        How many times each kind of damage is drawn. By default, until there have been 100 losses
        or three draws.
    random_state, verbose
        As in :func:`repair`.

    Returns
    -------
    result : Validation
        Print it, or pass it to :func:`eegcomplete.viz.plot_validation`.

    Examples
    --------
    >>> print(eegcomplete.validate(raw))  # doctest: +SKIP
    >>> eegcomplete.validate(raw, "dead").score("tucker").error  # doctest: +SKIP
    """
    search = Search(missing, picks, detect, annotations, events, tmin, tmax)
    settings = options.checked(
        max_gap=max_gap, max_error=None, fill=fill, random_state=random_state
    )
    methods = [options.checked(method=name).method for name in _listed(method)]
    named = _named(kind, share)
    _check_extent(duration, repeats)
    with log_level(verbose):
        samples = opened(inst, search)
        found, layout = survey(samples, search), samples.layout
        require_signal(found, samples)
        epochs = apart(samples.inst) if layout.epoch else None
        scores: list[Score] = []
        notes, own, used = list(found.notes), False, 0
        for ch_type, rows in found.groups.items():
            track = found.track(samples, ch_type)
            gaps = beyond_repair(track, settings.max_gap)
            part = excerpt(replace(track, avoid=track.avoid | gaps), duration, epochs)
            bench = _Bench(part, ch_type, layout.names(rows), settings, methods, repeats)
            tried = bench.run(named or own_patterns(track, gaps))
            own, used = own or bool(tried and not named), max(used, part.n_times)
            scores += tried if tried or named else bench.run([*map(Pattern, _USUAL)])
            notes += bench.notes
    if not scores:
        raise ValueError(" ".join(["Nothing could be scored.", *notes]))
    if epochs is not None and len(epochs) < layout.shape[0]:
        notes.append("The epochs overlap, so only some that share no sample were used.")
    return Validation(tuple(scores), _title(layout, used, own), tuple(notes))


def _listed(choice: Any) -> list[Any]:
    return list(choice) if isinstance(choice, list | tuple) and choice else [choice]


def _named(kind: Any, share: Any) -> list[Pattern]:
    if kind is None:
        if share is not None:
            raise ValueError("share needs a kind of damage, such as kind='spans'.")
        return []
    kinds = _listed(kind)
    if not all(isinstance(name, str) and name in KINDS for name in kinds):
        raise ValueError(f"kind must be one or several of {', '.join(KINDS)}; got {kind!r}.")
    return [Pattern(name, share) for name in dict.fromkeys(kinds)]


def _check_extent(duration: Any, repeats: Any) -> None:
    if not isinstance(duration, Real) or not 1 <= float(duration) < np.inf:
        raise ValueError(f"duration must be a number of seconds, 1 or more; got {duration!r}.")
    if repeats is not None and (not isinstance(repeats, Integral) or repeats < 1):
        raise ValueError(f"repeats must be a positive integer; got {repeats!r}.")


def _title(layout: Layout, used: int, own: bool) -> str:
    if layout.epoch:
        extent = f"{used // layout.epoch} of {counted(layout.shape[0], 'epoch')}"
    else:
        extent = f"{used / layout.sfreq:.1f} of {layout.n_times / layout.sfreq:.1f} s"
    shapes = "the recording's own" if own else "simulated"
    return f"Good samples hidden in the shapes of {shapes} damage, in {extent}"


class _Bench:
    """The trials on one electrode type's excerpt."""

    def __init__(
        self,
        part: Track,
        ch_type: str,
        names: tuple[str, ...],
        settings: Settings,
        methods: list[str],
        repeats: int | None,
    ) -> None:
        self.part, self.ch_type, self.names = part, ch_type, names
        self.settings, self.methods, self.repeats = settings, methods, repeats
        self.notes: list[str] = []
        self.obstacle = _TOO_FEW
        self.data, unknown = part.read(0, part.n_times), self._mask(part.unknown)
        self.good = ~unknown & ~part.avoid.to_mask(1, 0, part.n_times)
        # The scores' filter needs some value where the truth is lost.
        self.truth = self.data.copy()
        bridge(self.truth, unknown, np.diff(np.r_[0, part.breaks, part.n_times]))

    def run(self, patterns: list[Pattern]) -> list[Score]:
        """Return the scores of the patterns that can be repaired, and note the others."""
        scores, most = [], self.repeats or _DRAWS
        with progress(f"Validating {self.ch_type}") as report:
            for number, pattern in enumerate(patterns):
                trials = defaultdict(list)
                self.obstacle, losses = _TOO_FEW, 0
                for repeat in range(most):
                    seed = [self.settings.random_state, list(KINDS).index(pattern.kind), repeat]
                    hidden = pattern.draw(self.part, np.random.default_rng(seed))
                    for method, *trial in self._trial(hidden):
                        trials[method].append(trial)
                    losses += len(np.unique(hidden.start))
                    enough = self.repeats is None and losses >= _LOSSES
                    report(number * most + (most if enough else repeat + 1), len(patterns) * most)
                    if enough:
                        break
                if not trials:
                    self._note(f"No trial of '{pattern.kind}' in {self.ch_type}: {self.obstacle}.")
                scores += [self._score(pattern.kind, *item) for item in trials.items()]
        return scores

    def _trial(self, hidden: Runs) -> Iterator[tuple[str, Tally, np.ndarray, set[str]]]:
        """Yield each method's tally, sums of squared expected errors by channel, and what ran."""
        if not hidden:
            return
        part = replace(self.part, missing=self.part.missing | hidden)
        damaged = np.where(self._mask(hidden), np.nan, self.data)
        ours = {method: self._repair(part, damaged.copy(), method) for method in self.methods}
        for _, outcome in ours.values():
            for reason, runs in outcome.unrepaired.items():
                if runs & hidden:
                    hidden -= runs
                    self.obstacle = _WHY_NOT.get(reason, f"the repair refuses it ({reason})")
        if not hidden:
            return
        mask = self._mask(hidden)
        scorer = Scorer(
            self.truth, mask, part.sfreq, breaks=part.breaks, epoch=part.epoch, good=self.good
        )
        fills = {method: filled for method, (filled, _) in ours.items()}
        fills |= _classical(part, damaged, self._mask(part.unknown), mask)
        for method, tally in zip(fills, each(scorer, fills.values()), strict=True):
            squares, ran = np.full(part.n_channels, np.nan), {method}
            if method in ours:
                outcome = ours[method][1]
                error = outcome.cap.errors(outcome.fill)[
                    outcome.fill.runs.locate(hidden.channel, hidden.start)
                ]
                squares = np.bincount(hidden.channel, hidden.length * error**2, part.n_channels)
                ran = {
                    name.replace("low rank", ALGORITHMS[method])
                    for name, made in outcome.fill.estimators.items()
                    if made & hidden
                }
            yield method, tally, squares, ran

    def _repair(self, part: Track, data: np.ndarray, method: str) -> tuple[np.ndarray, Repair]:
        track = holding(part, data)
        outcome = plan_repair(track, replace(self.settings, method=method))
        write(track, outcome.fill)
        if outcome.cap.rank < min(known_channels(part).sum(), part.n_times // 4):
            self._note(
                f"Some {self.ch_type} channels are sums of others, as after an average reference "
                "or ICA. That gives hidden samples away, so real damage from before that step is "
                "repaired less well than this. Validate the data as recorded."
            )
        return data, outcome

    def _score(self, kind: str, method: str, trials: list[list[Any]]) -> Score:
        tallies, squares, ran = zip(*trials, strict=True)
        tally = sum(tallies[1:], tallies[0])
        rows = np.flatnonzero(~np.isnan(tally.error))
        return Score(
            self.ch_type,
            kind,
            method,
            error=median(tally.error),
            expected=median(np.sqrt(np.sum(squares, axis=0)[rows] / tally.count[rows])),
            correlation=median(tally.correlation),
            bias=dict(zip(BANDS, map(median, tally.bias), strict=True)),
            average_error=median(tally.average_error),
            n_hidden=int(tally.count.sum()),
            by_channel={self.names[row]: float(tally.error[row]) for row in rows},
            estimator=" and ".join(sorted(set.union(*ran))),
        )

    def _mask(self, runs: Runs) -> np.ndarray:
        return runs.to_mask(self.part.n_channels, 0, self.part.n_times)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _classical(
    part: Track, data: np.ndarray, unknown: np.ndarray, hidden: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the classical fills that reach most of the hidden samples, patched by simpler ones."""
    wanted = unknown & hidden.any(1, keepdims=True)
    # Joined or distant stretches of a Raw each have their own offsets.
    cuts = part.breaks[:0] if part.epoch else part.breaks
    stretches = [*zip(np.split(data, cuts, 1), np.split(unknown, cuts, 1), strict=True)]
    methods: dict[str, Callable[[], np.ndarray]] = {
        "regression": lambda: np.hstack([classical.regression(*s, part.sfreq) for s in stretches]),
        "spline": lambda: np.hstack([classical.spline(*s, part.positions) for s in stretches]),
    }
    # Nobody would draw a cubic through a long gap, where it swings far beyond the signal.
    lengths = Runs.from_mask(hidden).length
    brief = np.average(lengths <= part.samples(BRIEF), weights=lengths) > 0.9
    for curve in ("linear", "cubic") if brief else ("linear",):
        methods[curve] = partial(classical.in_time, data, wanted, curve, breaks=part.breaks)
    fills = dict(zip(methods, each(lambda call: call(), methods.values()), strict=True))
    line = fills["linear"]
    patch = np.where(np.isnan(line), classical.channel_mean(data, wanted), line)
    return {
        method: np.where(np.isnan(filled), patch, filled)
        for method, filled in fills.items()
        if np.isnan(filled[hidden]).mean() < 0.5
    }
