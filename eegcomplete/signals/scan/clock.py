"""Where rows are absent from a stream, judged by its timestamps. See `counter` for the terms."""

from __future__ import annotations

import numpy as np

_WINDOW = 2.0  # seconds within which some packet arrives on time
CHUNKS = 32  # stamped chunks, among which some arrive on time
_SIGNIFICANT = 8  # times the chunks' median jitter, over the root of their number; about 5 sigma


def order_by_timestamps(timestamps: np.ndarray, sfreq: float, contents: np.ndarray) -> np.ndarray:
    """Return the order of the rows. It follows the stamps only if these are exact."""
    stamps, first, order = np.unique(timestamps, return_index=True, return_inverse=True)
    copies = np.array_equal(contents[first][order], contents) and np.diff(contents).any()
    exact = len(stamps) > 1 and copies and _is_on_grid(np.diff(stamps) * sfreq)
    return order if exact else np.arange(len(timestamps))


def _is_on_grid(steps: np.ndarray) -> bool:
    return bool(np.abs(steps - np.rint(steps)).max() < 0.4 and steps.min() > 0.5)


def lost_by_timestamps(timestamps: np.ndarray, sfreq: float) -> np.ndarray:
    """Return the samples lost after each sample but the last.

    Jitter and late bursts pass, and a clock drifts slowly; a loss delays all that follows at once.
    """
    delay = (timestamps - timestamps[0]) * sfreq - np.arange(len(timestamps))
    _check_clock(delay, sfreq)
    steps = np.diff(delay) + 1
    if _is_on_grid(steps):
        single = steps[steps < 1.5]
        return np.rint(steps / (single.mean() if len(single) else 1)).astype(np.int64) - 1
    if (starts := _chunks(steps, sfreq)) is not None:
        return _lost_between_chunks(delay, starts, sfreq)
    window = max(16, round(_WINDOW * sfreq))
    for reach in (window // 8, window // 4, window):  # look further as the drift becomes known
        calm, places = _candidates(delay, window)
        places, sizes = _confirmed(delay, places, reach)
        delay -= _drift(calm, places) * np.arange(len(delay))
    lost = np.zeros(len(steps), np.int64)
    lost[places - 1] = sizes
    return lost


def _check_clock(delay: np.ndarray, sfreq: float) -> None:
    # Rows that share a stamp count once, at the last of them.
    rows = np.r_[np.flatnonzero(np.abs(np.diff(delay) + 1) > 1e-6), len(delay) - 1]
    rows = rows if len(rows) > 1 else np.arange(len(delay))
    lag = max(1, min(round(sfreq * len(rows) / len(delay)), len(rows) // 4))
    rises, spans = delay[rows[lag:]] - delay[rows[:-lag]], rows[lag:] - rows[:-lag]
    pace = 1 + np.median(rises / spans)
    if not 0.9 < pace < 1.9:
        raise ValueError(
            f"The timestamps advance by {pace / sfreq:.3g} a sample, but {sfreq:g} Hz means "
            f"{1 / sfreq:.3g}. Give them in seconds, and check the sampling rate."
        )
    if (rises + spans).min() < -_WINDOW * sfreq:
        raise ValueError(
            f"The timestamps jump back near sample {rows[rises.argmin() + lag]}. Split the "
            "recording there, or use a counter."
        )


def _chunks(steps: np.ndarray, sfreq: float) -> np.ndarray | None:
    """Return each chunk's first row, if its rows share one stamp or are counted back from one."""
    usual = np.median(steps)
    usual = 0 if np.mean(steps == 0) > 1 / 3 else usual
    starts = 1 + np.flatnonzero(np.abs(steps - usual) > 0.3)  # more than a stamp's rounding
    if len(starts) < 4 or np.mean(np.abs(steps - usual) < 0.01) < 1 / 3:
        return None
    if (size := np.gcd.reduce(np.diff(starts))) > 1:  # with the borders that jitter does not show
        return np.union1d(0, np.arange(starts[0] % size, len(steps) + 1, size))
    jittery = usual == 0 or np.mean(steps[starts - 1] < usual) > 1 / 4  # no loss shortens a step
    return np.r_[0, starts] if jittery and len(starts) > len(steps) / (_WINDOW * sfreq) else None


def _lost_between_chunks(delay: np.ndarray, starts: np.ndarray, sfreq: float) -> np.ndarray:
    """Return the losses from one delay for each chunk, since its rows share their jitter."""
    from scipy.ndimage import minimum_filter1d

    lengths = np.diff(starts, append=len(delay))
    level = np.minimum.reduceat(delay, starts)
    window = max(CHUNKS, round(_WINDOW * sfreq / lengths.mean()))
    falls = -np.diff(level)[np.diff(level) < 0]  # these show the jitter without the losses
    jitter = float(np.median(falls)) if len(falls) else 0.0
    for reach in (window // 4, window, 2 * window):  # look further as the drift becomes known
        floor = minimum_filter1d(level, window, mode="nearest", origin=-(window // 2))
        # The last chunks may just be late: nothing follows that would show it.
        places = 1 + np.flatnonzero(np.diff(floor)[:-3] > max(0.5, jitter))
        places, rises, errors = _significant(level, places, reach, jitter)
        calm = np.minimum(level, floor + np.quantile(level - floor, 0.9))
        drift = _drift(np.repeat(calm, lengths), starts[places])
        level -= drift * (starts + lengths / 2)
    size = np.median(lengths)
    whole = np.rint(rises / size) * size  # chunks of one size are lost whole
    snap = (np.mean(lengths % size == 0) > 0.9) & (np.abs(rises - whole) < errors)
    lost = np.zeros(len(delay) - 1, np.int64)
    lost[starts[places] - 1] = np.rint(np.where(snap, whole, rises))
    return lost


def _significant(
    level: np.ndarray, places: np.ndarray, reach: int, jitter: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the places where the level rises by more than jitter can, the rises and that limit."""
    while True:
        edges = np.r_[0, places, len(level)]
        first, last = np.maximum(edges[:-2], places - reach), np.minimum(edges[2:], places + reach)
        rises = np.array(
            [
                np.quantile(level[b:c], 0.1) - np.quantile(level[a:b], 0.1)
                for a, b, c in zip(first, places, last, strict=True)
            ]
        )
        errors = 0.5 + _SIGNIFICANT * jitter * np.sqrt(1 / (places - first) + 1 / (last - places))
        score = np.r_[np.inf, rises / errors, np.inf]
        # The weakest goes first, which lengthens the stretches that judge its neighbours.
        weak = (score[1:-1] < 1) & (score[1:-1] <= np.minimum(score[:-2], score[2:]))
        if not weak.any():
            return places, rises, errors
        places = places[~weak]


def _candidates(delay: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the delay with late bursts cut down, and the samples before which it may step up."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    # No sample is stamped early, so the floor under the coming delays rises exactly at a loss.
    floor = minimum_filter1d(delay, window, mode="nearest", origin=-(window // 2))
    calm = np.minimum(delay, floor + np.quantile(delay - floor, 0.95))
    jumps = np.diff(floor, prepend=floor[0])
    width, shifts = _mean_shifts(calm, window // 2)
    plain = (jumps > 1.5) & (jumps == maximum_filter1d(jumps, min(2 * width, 16) + 1))
    # A loss that is no larger than the jitter shows only in the mean.
    faint = (shifts > 0.5) & (shifts == maximum_filter1d(shifts, 2 * width + 1))
    places = np.flatnonzero(plain | (faint & ~maximum_filter1d(plain, 2 * width + 1)))
    return calm, places[(places >= width) & (places <= len(delay) - width)]


def _mean_shifts(delay: np.ndarray, widest: int) -> tuple[int, np.ndarray]:
    """Return the least width that averages the jitter out, and the mean after less that before."""
    total, best = np.r_[0, np.cumsum(delay)], (np.inf, 1, np.zeros(len(delay)))
    for power in range(1, min(widest, len(delay) // 4).bit_length()):
        width = 1 << power
        means = (total[width:] - total[:-width]) / width
        shifts = means[width:] - means[:-width]
        noise = np.diff(np.quantile(shifts, [0.02, 0.5]))[0] / 2  # losses widen only the top
        if noise < best[0]:
            best = noise, width, np.pad(shifts, (width, width - 1))
        if noise < 0.1:
            break
    return best[1:]


def _confirmed(delay: np.ndarray, places: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the places at which the delay rises by whole samples and stays, and by how many."""
    while True:
        edges = np.r_[0, places, len(delay)]
        stretches = zip(edges, edges[1:], edges[2:], strict=False)
        sizes = np.array(
            [
                _rise(delay[max(a, b - reach) : b], delay[b : min(c, b + reach)])
                for a, b, c in stretches
            ],
            np.int64,
        )
        if sizes.all():
            return places, sizes
        places = places[sizes > 0]


def _rise(before: np.ndarray, after: np.ndarray) -> int:
    """Return the whole rise between two stretches, or 0 if jitter can explain it."""
    levels = np.array([np.quantile(part, [0.1, 0.5]) for part in (before, after)])
    rise, jitter = levels[1, 0] - levels[0, 0], np.diff(levels).min()
    return round(rise) if rise > 4 * jitter * np.sqrt(1 / len(before) + 1 / len(after)) else 0


def _drift(delay: np.ndarray, places: np.ndarray) -> float:
    """Return the clock's gain in samples a sample: the slope between the losses."""
    edges = np.r_[0, places, len(delay)]
    times = np.arange(len(delay)) - np.repeat((edges[:-1] + edges[1:] - 1) / 2, np.diff(edges))
    return float(times @ delay / max(times @ times, 1))
