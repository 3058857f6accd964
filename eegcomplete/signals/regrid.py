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
    delay -= _drift(delay, sfreq) * np.arange(len(delay))
    steps = np.diff(delay)
    if np.abs(steps - np.rint(steps)).max() < 0.4 and steps.min() > -0.5:
        return np.rint(steps).astype(np.int64)
    return _lasting_steps(delay, max(16, round(_WINDOW * sfreq)))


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


def _drift(delay: np.ndarray, sfreq: float) -> float:
    """Return the clock's gain in samples a sample, from half seconds in which nothing was lost."""
    size = max(4, round(sfreq / 2))
    blocks = delay[: len(delay) // size * size].reshape(-1, size)
    if len(blocks) < 8:
        return 0.0
    rises = np.diff(np.quantile(blocks, 0.2, axis=1))
    low, usual = np.quantile(rises, [0.1, 0.4])
    drift = rises[np.abs(rises - usual) <= max(0.5, 4 * (usual - low))].mean() / size
    return float(drift) if abs(drift) < 0.02 else 0.0


def _lasting_steps(delay: np.ndarray, window: int) -> np.ndarray:
    """Return the whole steps of the floor under a jittery delay."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    floor = minimum_filter1d(delay, window, mode="nearest", origin=-(window // 2))
    jitter = np.subtract(*np.quantile(delay - floor, [0.75, 0.25])) / 1.35
    apart = int(np.clip((6 * jitter) ** 2, 1, window // 4))  # samples that tell a level
    rises = np.diff(floor)
    places = np.flatnonzero((rises > 0.25) & (rises == maximum_filter1d(rises, 2 * apart - 1))) + 1
    places = places[(places >= apart) & (places <= len(delay) - apart)]
    while True:
        edges = np.r_[0, places, len(delay)]
        sizes = np.array(
            [
                _step(delay[max(a, b - window) : b], delay[b : min(c, b + window)], jitter)
                for a, b, c in zip(edges, edges[1:], edges[2:], strict=False)
            ],
            np.int64,
        )
        if sizes.all():
            break
        places = places[sizes > 0]
    lost = np.zeros(len(rises), np.int64)
    lost[places - 1] = sizes
    return lost


def _step(before: np.ndarray, after: np.ndarray, jitter: float) -> int:
    """Return the whole rise between two stretches, or 0 if jitter can explain it."""
    rise = np.quantile(after, 0.3) - np.quantile(before, 0.3)
    return round(rise) if rise > 5 * jitter * np.sqrt(1 / len(before) + 1 / len(after)) else 0
