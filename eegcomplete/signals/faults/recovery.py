"""Keep what a faulty electrode still measures.

Most faults lie on top of the EEG, and in one band. The residual ``r = measured - fill`` is then the
fill's error, whose variance ``v`` is known, plus the fault. In each band and at each time,

    repaired = fill + min(1, v / P) r

is the Wiener estimate, with ``P`` the local power of ``r``. A miswired lead is first put right.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import uniform_filter1d

from .. import causes
from ..blocks import tiles
from ..bridge import bridge
from ..fill import Estimator, Fill, allocate
from ..runs import Pieces, Runs, expand
from ..statistics import scored_energy
from ..threads import each
from ..track import Track

# The lower edges of the bands in Hz. Mains and its first harmonic have narrow ones of their own.
EDGES = np.array(
    [0, 0.25, 0.6, 1, 2, 4, 8, 13, 20, 28, 40, 48, 52, 58, 62, 78, 97, 103, 117, 123, 200]
)
_SCORED = (EDGES >= 1) & (EDGES < 40)
_SMOOTH = (8, 0.25)  # the fewest values, and the seconds, over which the local power is taken
_LEEWAY = 1.5  # by which P may exceed v by chance
_OUTSIDE = (3.0, 30.0)  # outside a kind's band, v is raised to that many median P, at most so far
_STEADY = 10.0  # seconds; in a briefer fault, the median says too little
_WORTH = 0.2  # the share of the error that must go, for a fixed sum to give up its exact rank
_FITS = 4.0  # times the fill's error variance, within which a rewired lead must agree with it
_BETTER = 0.7  # times its misfit as it is, likewise
_GAIN_ERROR = 0.15  # of the gain that is estimated for a scaled lead
_PIECE, _MARGIN = 1 << 15, 1 << 11  # samples that are transformed at once, and on each side
_COMPARED = 1 << 17  # samples by which a rewiring is judged


def recover(fill: Fill, track: Track, spectra: np.ndarray) -> Fill:
    """Return a fill with what its faulty samples still hold.

    ``spectra`` is each channel's (channels, `EDGES`) error variance, at any scale.
    """
    faults = {name: some for name, runs in track.faults.items() if (some := runs & fill.runs)}
    if not faults:
        return fill
    faulty = Runs.union(*faults.values())
    index = np.unique(fill.runs.locate(faulty.channel, faulty.start))
    part = fill.at(fill.runs[index])
    runs, measured = part.runs, _measured(track, part)
    # A run of several causes goes by the one that has most of it.
    whole = Pieces(runs.channel, runs.start, runs.stop)
    kinds = np.array([*faults])[np.argmax([some.overlap(whole) for some in faults.values()], 0)]
    exact, error = _rewire(part, measured, kinds, faulty, track)

    residual, others = measured, (runs - faulty).cut(track.breaks)
    residual -= part.values
    pieces = runs.cut(track.breaks)
    first = runs.origins[runs.locate(others.channel, others.start)] + others.start
    bridge(residual[None], Runs.of(0, first, first + others.length), pieces.length)
    variance = (
        spectra[runs.channel] * (part.variance / spectra[runs.channel][:, _SCORED].sum(1))[:, None]
    )
    bands = np.array([causes.cause(kind).band for kind in kinds])
    outside = (bands[:, 1:] <= EDGES) | (np.append(EDGES[1:], np.inf) <= bands[:, :1])
    outside &= runs.length[:, None] > min(_STEADY * track.sfreq, track.n_times - 1)
    gated = pieces.select(~exact[runs.locate(pieces.channel, pieces.start)])
    kept, shares = _wiener(residual, runs, gated, variance, outside, track.sfreq)

    # The share of the fill's error variance that is left: from 1 to 40 Hz, and in all.
    remaining = variance * shares * ~exact[:, None]
    left = (remaining[:, _SCORED].sum(1) + error) / part.variance.clip(1e-300)
    in_all = np.maximum(remaining.sum(1) / variance.sum(1).clip(1e-300), left * exact)
    summed = fill.estimators.get(Estimator.FIXED_SUM, Runs()).overlap(whole) > 0
    used = np.isfinite(left) & (left < np.where(summed, 1 - _WORTH, 1))
    for run, start in zip(
        np.flatnonzero(used), (fill.runs.origins[index] + runs.start)[used], strict=True
    ):
        own = slice(runs.origins[run] + runs.start[run], runs.origins[run] + runs.stop[run])
        fill.values[start : start + runs.length[run]] += (residual if exact[run] else kept)[own]
        if fill.std is not None:
            fill.std[start : start + runs.length[run]] *= np.sqrt(in_all[run])
    fill.variance[index[used]] *= left[used]
    rewired, cleaned = runs[used & exact] & faulty, runs[used & ~exact] & faulty
    estimators = {
        name: rest for name, made in fill.estimators.items() if (rest := made - rewired - cleaned)
    }
    new = {Estimator.REWIRED: rewired, Estimator.BY_BAND: cleaned}
    return replace(fill, estimators=estimators | {name: made for name, made in new.items() if made})


def _measured(track: Track, part: Fill) -> np.ndarray:
    """Return the track's samples, laid out like the fill's values."""
    values = allocate(len(part.values))
    for block in tiles(track, part.runs):
        rows = np.unique(part.runs.within(track.n_channels, *block.spans[0, [0, 3]])[1])
        part.store(values, block.read(track, rows), block, rows)
    return values


def _rewire(
    part: Fill, measured: np.ndarray, kinds: np.ndarray, faulty: Runs, track: Track
) -> tuple[np.ndarray, np.ndarray]:
    """Undo, in ``measured``, the inversions, gains and swaps that then agree with the fill.

    Returns which runs are now exact, and the error variance that an estimated gain leaves. A run
    that begins or ends within the recording is not exact, as its edges are not.
    """
    runs, exact, error = part.runs, np.zeros(len(kinds), bool), np.zeros(len(kinds))
    swapped = np.unique(runs.channel[kinds == causes.SWAPPED])
    for run in np.flatnonzero(np.isin(kinds, causes.holding(causes.Holds.MISWIRED))):
        row, start, stop = int(runs.channel[run]), int(runs.start[run]), int(runs.stop[run])
        own, kind = slice(runs.origins[run] + start, runs.origins[run] + stop), kinds[run]
        rows = np.r_[row, np.setdiff1d(swapped, row) if kind == causes.SWAPPED else row].astype(int)
        if len(rows) < 2:
            continue
        leads, fill = track.read(start, stop, rows), part.values[own]
        bridge(leads, ~faulty.take(rows).to_mask(len(rows), start, stop), np.array([stop - start]))
        expected, gain = _power(fill, track) + part.variance[run], 1.0
        if kind != causes.SWAPPED:
            gain = (
                -1.0
                if kind == causes.INVERTED
                else np.sqrt(expected / (_power(leads[0], track) or expected))
            )
        leads[1:] *= gain
        as_it_is, *misfits = (_power(lead - fill, track) for lead in leads)
        if min(misfits) < min(_FITS * part.variance[run], _BETTER * as_it_is):
            measured[own], exact[run] = leads[1 + np.argmin(misfits)], stop - start == track.n_times
            if kind == causes.SCALED:
                error[run] = min(_GAIN_ERROR**2 * expected, part.variance[run] / 2)
    return exact, error


def _power(values: np.ndarray, track: Track) -> float:
    """Return the power from 1 to 40 Hz, with no step where the ends meet."""
    some = values[:_COMPARED]
    some = some - np.linspace(some[0], some[-1], len(some))
    return float(scored_energy(some[None], track.sfreq)[0] / len(some))


def _wiener(
    residual: np.ndarray,
    runs: Runs,
    pieces: Pieces,
    variance: np.ndarray,
    outside: np.ndarray,
    sfreq: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the part of the residual that is EEG, and each run's `_gate` shares.

    Long pieces are cut, and all are mirrored up to one of a few lengths, to be done in batches.
    """
    run = runs.locate(pieces.channel, pieces.start)
    low, counts = runs.origins[run] + pieces.start, -(-pieces.length // (_PIECE - 2 * _MARGIN))
    run, low, high, parts = (
        each.repeat(counts) for each in (run, low, low + pieces.length, counts)
    )
    number = expand(0 * counts, counts)
    start, stop = (low + (high - low) * step // parts for step in (number, number + 1))
    low, high = np.maximum(start - _MARGIN, low), np.minimum(stop + _MARGIN, high)
    unit = 2 ** (np.log2(high - low).astype(int) - 1).clip(0)
    size = -(-(high - low) // unit) * unit
    kept, shares = allocate(len(residual)), np.zeros((len(run), len(EDGES)))

    def batch(some: np.ndarray) -> None:
        length, steps = (high - low)[some, None], np.arange(size[some[0]])
        places = low[some, None] + np.where(steps < length, steps, 2 * length - 1 - steps)
        passed, shares[some] = _gate(
            residual[places], variance[run[some]], outside[run[some]], sfreq
        )
        for row, piece in zip(passed, some, strict=True):
            kept[start[piece] : stop[piece]] = row[
                start[piece] - low[piece] : stop[piece] - low[piece]
            ]

    alike = [np.flatnonzero(size == length) for length in np.unique(size)]
    each(
        batch,
        [
            part
            for some in alike
            for part in np.array_split(some, -(-len(some) * size[some[0]] // (8 * _PIECE)))
        ],
    )
    mean = np.zeros((len(runs), len(EDGES)))
    np.add.at(mean, run, shares * (stop - start)[:, None])
    return kept, mean / runs.length[:, None]


def _gate(
    residual: np.ndarray, variance: np.ndarray, outside: np.ndarray, sfreq: float
) -> tuple[np.ndarray, np.ndarray]:
    """Apply the gains ``g`` to (pieces, times); also return the (pieces, bands) shares of ``v``.

    The share of the error variance that is left is ``1 - g``. ``outside`` a fault's bands, what is
    taken out is EEG, so it is ``(1 - g)**2 P / v`` if that is more. Each band's cosines are
    transformed back by themselves, which gives its course in time.
    """
    length, cosines = residual.shape[1], dct(residual, norm="ortho")
    ends = np.append(np.ceil(2 * EDGES * length / sfreq).clip(max=length), length).astype(int)
    widths = np.diff(np.append(EDGES, np.inf).clip(max=sfreq / 2)) / (sfreq / 2)
    shares = np.ones(variance.shape)
    for band in np.flatnonzero(np.diff(ends)):
        own = slice(ends[band], ends[band + 1])
        course = idct(cosines[:, own], norm="ortho")
        reach = max(_SMOOTH[0], round(_SMOOTH[1] * sfreq * widths[band]))
        power = uniform_filter1d(course**2, min(reach, course.shape[1]) | 1).clip(1e-300)
        expected = (variance[:, [band]] / widths[band]).clip(1e-300)
        allowed = _LEEWAY * expected
        if outside[:, band].any():
            usual = _OUTSIDE[0] * np.median(power, axis=1, keepdims=True)
            raised = usual.clip(allowed, _OUTSIDE[1] * allowed if band else np.inf)
            allowed = np.where(outside[:, [band]], raised if band else np.inf, allowed)
        gain = np.minimum(allowed, power) / power
        removed = outside[:, [band]] * (1 - gain) ** 2 * power / expected
        shares[:, band] = np.maximum(1 - gain, removed).mean(1).clip(max=1)
        cosines[:, own] = dct(gain * course, norm="ortho")
    return idct(cosines, norm="ortho"), shares
