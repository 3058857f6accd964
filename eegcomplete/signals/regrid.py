"""Where rows are absent from a stream, judged by its packet counter or its timestamps."""

from __future__ import annotations

import numpy as np

_WINDOW = 2.0  # seconds within which some packet arrives on time


def lost_by_counter(counter: np.ndarray, modulo: int | None) -> tuple[np.ndarray, int]:
    """Return the samples lost after each sample but the last, and the samples in one wrap.

    The counter advances by one with each sample, or with each packet of equally many samples.
    """
    if np.abs(counter - np.rint(counter)).max() > 0.01:
        raise ValueError(
            "The counter does not count: its values are not whole numbers. If it was scaled to "
            "volts with the EEG, pass the original column."
        )
    counter = np.rint(counter).astype(np.int64)
    moves = np.flatnonzero(np.diff(counter))
    if len(moves) == 0:
        raise ValueError("The counter does not count: it never changes. Check the column.")
    modulo = modulo or _modulo(counter, moves)
    if modulo and np.ptp(counter) >= modulo:
        raise ValueError(
            f"The counter runs from {counter.min()} to {counter.max()}, so it cannot wrap at "
            f"modulo={modulo}. Give the number of values that it takes."
        )
    steps = np.diff(counter)[moves]
    steps = steps % modulo if modulo else steps
    if np.mean(steps == 1) <= 0.5:
        raise ValueError(
            f"The counter does not count: only {np.mean(steps == 1):.0%} of its steps are +1. "
            "Check the column and modulo."
        )
    if modulo and (counter[moves] > counter[moves + 1]).sum() > 2 and np.ptp(counter) < modulo - 1:
        raise ValueError(
            f"The counter wraps after {np.ptp(counter) + 1} values, not modulo={modulo}."
        )
    sizes = np.diff(moves)
    packet = int(np.median(sizes)) if len(sizes) else 1
    if (sizes != packet).any():
        raise ValueError(
            f"The counter does not count evenly after sample {moves[(sizes != packet).argmax()]}: "
            f"most values last {packet} sample(s). Remove rows that were stored twice."
        )
    lost = np.zeros(len(counter) - 1, np.int64)
    lost[moves] = (steps - 1) * packet
    return lost, modulo * packet


def _modulo(counter: np.ndarray, moves: np.ndarray) -> int:
    """Return the number of values of a counter that plainly wraps, or 0 if it only rises."""
    wraps = moves[counter[moves] > counter[moves + 1]]
    if len(wraps) == 0:
        return 0
    size = int(np.ptp(counter)) + 1
    whole = np.count_nonzero(counter[wraps] - counter[wraps + 1] == size - 1)
    if whole > len(wraps) / 2 and (whole > 1 or size.bit_count() == 1):
        return size
    raise ValueError(
        f"The counter does not count upward after sample {wraps[0]}. If it wraps there, give "
        "modulo, the number of values that it takes."
    )


def lost_by_timestamps(timestamps: np.ndarray, sfreq: float) -> np.ndarray:
    """Return the samples lost after each sample but the last.

    Jitter and late bursts pass, and a clock drifts slowly; a loss delays all that follows at once.
    """
    delay = (timestamps - timestamps[0]) * sfreq - np.arange(len(timestamps))
    _check_clock(delay, sfreq)
    steps = np.diff(delay) + 1
    if np.abs(steps - np.rint(steps)).max() < 0.4 and steps.min() > 0.5:
        single = steps[steps < 1.5]
        return np.rint(steps / (single.mean() if len(single) else 1)).astype(np.int64) - 1
    window = max(16, round(_WINDOW * sfreq))
    for reach in (window // 8, window // 4, window):  # look further as the drift becomes known
        calm, places = _candidates(delay, window)
        places, sizes = _confirmed(delay, places, reach)
        delay -= _drift(calm, places) * np.arange(len(delay))
    lost = np.zeros(len(steps), np.int64)
    lost[places - 1] = sizes
    return lost


def _check_clock(delay: np.ndarray, sfreq: float) -> None:
    lag = max(1, min(round(sfreq), len(delay) // 4))
    rises = delay[lag:] - delay[:-lag]
    pace = 1 + np.median(rises) / lag
    if not 0.9 < pace < 1.9:
        raise ValueError(
            f"The timestamps advance by {pace / sfreq:.3g} a sample, but {sfreq:g} Hz means "
            f"{1 / sfreq:.3g}. Give them in seconds, and check the sampling rate."
        )
    if rises.min() < -lag - _WINDOW * sfreq:
        raise ValueError(
            f"The timestamps jump back near sample {rises.argmin() + lag}. Split the recording "
            "there, or use a counter."
        )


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
