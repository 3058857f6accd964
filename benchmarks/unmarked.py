"""Faults for faults.py to add. They share no code with those that the search was trained on.

Each takes (channels, times) data in units of the EEG's size, its rate and a random generator, and
changes the data in place.
"""

import mne
import numpy as np


def some(data, rng, least=1):
    """Choose one channel in sixteen."""
    return rng.choice(len(data), max(round(len(data) / 16), least), replace=False)


def noise(rng, n_times, sfreq, low, high):
    high = high if high < 0.45 * sfreq else None
    white = rng.standard_normal(max(n_times, round(40 * sfreq)))
    wave = mne.filter.filter_data(white, sfreq, low, high)
    return wave[:n_times] / wave.std()


def spans(data, sfreq, rng, shortest, longest):
    """Yield a row and a slice for about one fault in each channel and minute."""
    for _ in range(round(data.size / sfreq / 60)):
        length = round(rng.uniform(shortest, longest) * sfreq)
        start = rng.integers(data.shape[1] - length)
        yield rng.integers(len(data)), slice(start, start + length), length


def throughout(change):
    """Return the fault that calls ``change(row, times, sfreq, rng)`` on a few channels."""

    def fault(data, sfreq, rng):
        for row in some(data, rng):
            level = data[row].mean()
            times = np.arange(data.shape[1]) / sfreq
            data[row] = level + change(data[row] - level, times, sfreq, rng)

    return fault


def loosens(data, sfreq, rng):
    for row in some(data, rng):
        start = round(rng.uniform(0.4, 0.7) * data.shape[1])
        data[row, start:] += 3 * noise(rng, data.shape[1] - start, sfreq, 1, 30)


def bursts(data, sfreq, rng):
    for row, span, length in spans(data, sfreq, rng, 0.5, 3):
        data[row, span] += rng.uniform(3, 8) * noise(rng, length, sfreq, 1, 30)


def pops(data, sfreq, rng):
    for row, span, length in spans(data, sfreq, rng, 0.5, 2):
        height = rng.choice([-1, 1]) * rng.uniform(8, 30)
        data[row, span] += height * np.exp(-6 * np.arange(length) / length)


def swapped(data, sfreq, rng):
    first = rng.integers(len(data) // 3)
    rows = [first, first + len(data) // 2]
    data[rows] = data[rows[::-1]]


def heartbeat(row, times, sfreq, rng):
    phase = (times * rng.uniform(1, 1.4)) % 1 - 0.5
    return row + 12 * (1 - (phase / 0.02) ** 2) * np.exp(-0.5 * (phase / 0.02) ** 2)


def sweep(row, times, sfreq, rng):
    frequency = 18 + 15 * np.sin(times * rng.uniform(0.3, 1))
    return row + 4 * np.sin(2 * np.pi * np.cumsum(frequency) / sfreq)


# Of the kinds that training had, in other forms.
KNOWN = {
    "noisy": throughout(lambda x, t, sfreq, rng: x + 3 * noise(rng, len(x), sfreq, 1, 45)),
    "floating": throughout(lambda x, t, sfreq, rng: noise(rng, len(x), sfreq, 0.5, 25)),
    "hiss": throughout(lambda x, t, sfreq, rng: x + 3 * noise(rng, len(x), sfreq, 22, 200)),
    "mains": throughout(lambda x, t, sfreq, rng: x + 10 * np.sin(2 * np.pi * 50 * t)),
    "inverted": throughout(lambda x, t, sfreq, rng: -x),
    "gain of 10": throughout(lambda x, t, sfreq, rng: 10 * x),
    "swapped": swapped,
    "loosens": loosens,
    "bursts": bursts,
    "pops": pops,
}
# Of kinds that no generator in training makes.
NEW = {
    "late by 60 ms": throughout(lambda x, t, sfreq, rng: np.roll(x, round(0.06 * sfreq))),
    "rectified": throughout(lambda x, t, sfreq, rng: np.abs(x)),
    "gain wavers": throughout(lambda x, t, sfreq, rng: x * 4 ** np.sin(t * rng.uniform(0.5, 2))),
    "bit errors": throughout(lambda x, t, sfreq, rng: x + 30 * (rng.random(len(x)) < 2 / sfreq)),
    "heartbeat": throughout(heartbeat),
    "sweeping tone": throughout(sweep),
}


def spikes(times, sfreq, rng):
    lags = times[:, None] - np.arange(3, times[-1], 4.7)
    return -6 * (np.exp(-((lags / 0.025) ** 2)) + 0.4 * np.exp(-(((lags - 0.2) / 0.1) ** 2))).sum(1)


def seizure(times, sfreq, rng):
    phase = 2 * np.pi * np.cumsum(np.interp(times, [20, 40], [7, 3])) / sfreq
    return np.interp(times, [20, 24, 36, 40], [0, 5, 5, 0]) * (
        np.sin(phase) + np.sin(2 * phase) / 3
    )


# Brain activity that must stay: its course at the electrode above its source.
BRAIN = {
    "spikes": spikes,
    "seizure": seizure,
    "mu rhythm": lambda times, sfreq, rng: 2 * noise(rng, len(times), sfreq, 9, 12),
}
