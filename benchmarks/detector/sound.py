"""What sound electrodes record beside the usual EEG, and the search must leave alone.

Each function returns (channels, times) in units of the EEG's size.
"""

import numpy as np
from scipy.signal import sawtooth
from waves import between, bump, envelope, flicker, noise, sign

_EYES = np.array([[-0.03, 0.08, -0.035], [0.03, 0.08, -0.035]])


def _repeated(rng, times, wave, every):
    """Lay ``wave(seconds from its start)``, which lasts under 3 s, at random or regular times."""
    result, sfreq = np.zeros(len(times)), 1 / times[1]
    at, jitter = rng.uniform(0, min(every, times[-1])), rng.choice([0.05, 0.9])
    shape = wave(np.arange(round(3 * sfreq)) / sfreq)
    while at < times[-1]:
        part = result[round(at * sfreq) :][: len(shape)]
        part += rng.uniform(0.7, 1.2) * shape[: len(part)]
        at += every * (1 + jitter * rng.uniform(-1, 1))
    return result


def _for_a_while(rng, times, shortest, longest):
    length = min(round(between(rng, shortest, longest) / times[1]), len(times))
    start, result = rng.integers(len(times) - length + 1), np.zeros(len(times))
    result[start : start + length] = np.hanning(length) ** rng.uniform(0.15, 1)
    return result


def spikes(rng, times):
    width, after, lag = between(rng, 0.012, 0.08), rng.uniform(0, 0.9), rng.uniform(0.1, 0.3)

    def wave(t):
        spike = bump(t, 0.3, width) - rng.uniform(0, 0.5) * bump(t, 0.3 + 2 * width, 1.5 * width)
        return spike + after * sign(rng) * bump(t, 0.3 + lag, lag / 2)

    return between(rng, 3, 14) * _repeated(rng, times, wave, between(rng, 0.6, 20))


def response(rng, times):
    lags = np.cumprod(rng.uniform(1.4, 2.2, 5)) * 0.015

    def wave(t):
        return sum(
            (-1) ** n * rng.uniform(0.3, 1) * bump(t, lag, lag / 4) for n, lag in enumerate(lags)
        )

    return between(rng, 2, 10) * _repeated(rng, times, wave, between(rng, 0.8, 8))


def spindles(rng, times):
    rate, width = between(rng, 5, 28), rng.uniform(0.15, 0.6)

    def wave(t):
        return bump(t, 1.5, width) * np.sin(2 * np.pi * rate * t)

    return between(rng, 2, 8) * _repeated(rng, times, wave, between(rng, 2, 15))


def seizure(rng, times):
    shape = _for_a_while(rng, times, 3, 40)
    first = between(rng, 2, 14)
    rate = first * (1 - rng.uniform(-0.2, 0.65) * np.cumsum(shape) / shape.sum())
    phase = 2 * np.pi * np.cumsum(rate) * times[1]
    waves = (
        np.sin(phase),
        sawtooth(phase, rng.uniform(0.15, 0.5)),
        np.exp(3 * np.cos(phase)) / 10 - 0.5,
    )
    return between(rng, 2.5, 12) * shape * waves[rng.integers(3)]


def rhythm(rng, times):
    centre, width = between(rng, 1.5, 26), rng.uniform(1.08, 1.4)
    wave = noise(rng, len(times), 1 / times[1], centre / width, centre * width)
    if rng.random() < 0.3:
        wave = wave * _for_a_while(rng, times, 3, 60)
    return between(rng, 1, 4) * min(1, 12 / centre) * wave * flicker(rng, len(times), 1 / times[1])


def slow_waves(rng, times):
    wave = noise(rng, len(times), 1 / times[1], rng.uniform(0.4, 1), rng.uniform(1.8, 4))
    return between(rng, 1.5, 6) * wave * _for_a_while(rng, times, 1.5, 100)


BRAIN = spikes, response, spindles, seizure, rhythm, slow_waves


def sleep(rng, times, fields):
    """Slow waves from many places."""
    waves = noise(rng, len(times), 1 / times[1], 0.5, rng.uniform(1.8, 4), count=fields.shape[1])
    summed = fields @ waves
    return between(rng, 2, 7) * summed / summed.std(1).max() * _for_a_while(rng, times, 5, 100)


def eyes(rng, times, places):
    """Blinks, and saccades, which are steps."""
    left, right = (0.04**2 / (0.02**2 + ((places - eye) ** 2).sum(1)) for eye in _EYES)
    sharp, width = rng.uniform(1, 1.6), rng.uniform(0.05, 0.16)
    blinks = _repeated(
        rng,
        times,
        lambda t: bump(t, 0.5, width) + 0.3 * bump(t, 0.5 + 2 * width, 2 * width),
        between(rng, 1.5, 20),
    )
    stay = rng.uniform(0.3, 2.3)
    looks = _repeated(
        rng,
        times,
        lambda t: np.tanh((t - 0.3) / 0.02) - np.tanh((t - 0.3 - stay) / 0.02),
        between(rng, 2, 30),
    )
    upward = (left**sharp + right**sharp) / 2
    return between(rng, 3, 20) * np.outer(upward, blinks) + between(rng, 0.5, 6) * np.outer(
        left - right, looks
    )


def under_the_reference(rng, times, places):
    """Waves at the reference, which all channels show; or half of them, with one at each ear."""
    width = between(rng, 0.06, 0.8)
    swings = between(rng, 4, 40) * _repeated(
        rng, times, lambda t: bump(t, 1.5, width), between(rng, 2, 20)
    )
    wave = swings if rng.random() < 0.5 else BRAIN[rng.integers(len(BRAIN))](rng, times)
    if rng.random() < 0.35 and min(np.sum(places[:, 0] < -0.01), np.sum(places[:, 0] > 0.01)) > 3:
        wave = wave + between(rng, 0.1, 4) * noise(rng, len(times), 1 / times[1], slope=1)
        return np.outer(sign(rng) * places[:, 0] > 0.01, wave)
    return np.outer(1 + places @ rng.normal(0, rng.choice([0, 3]), 3), wave)


def muscles(rng, times, places):
    """A jaw or a frown: many sources at the rim tense at once, each under several channels."""
    n_times, sfreq, turn = len(times), 1 / times[1], rng.uniform(0, 2 * np.pi, 12)
    rim = 0.095 * np.column_stack([np.cos(turn), np.sin(turn), np.full(12, -0.1)])
    fields = 1 / (1 + ((places[:, None] - rim) ** 2).sum(2) / rng.uniform(0.035, 0.06) ** 2)
    tension = np.zeros(n_times)
    for _ in range(rng.integers(1, 5)):
        part = tension[rng.integers(n_times) :][: round(sfreq * between(rng, 0.3, 6))]
        part += envelope(rng, len(part))
    return (
        between(rng, 0.7, 4)
        * fields
        @ noise(rng, n_times, sfreq, rng.uniform(12, 25), count=12)
        * tension
    )


def bursts_and_suppression(rng, times):
    """Return the factor by which all EEG waxes and wanes."""
    on = _repeated(
        rng, times, lambda t: bump(t, 1.5, rng.uniform(0.3, 0.8)) ** 0.3, between(rng, 3, 15)
    )
    return between(rng, 0.03, 0.5) + between(rng, 1, 4) * on
