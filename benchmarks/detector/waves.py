"""Random waveforms, envelopes and scalp fields, from which faults and brain events are made."""

from functools import lru_cache

import numpy as np
from scipy.fft import irfft, next_fast_len, rfftfreq
from scipy.signal import butter, sosfilt


def between(rng, low, high, size=None):
    """Draw uniformly on a logarithmic scale."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def sign(rng, size=None):
    return rng.choice([-1.0, 1.0], size)


def noise(rng, n_times, sfreq, low=0.1, high=np.inf, slope=0.0, count=None, corner=0.5):
    """Return noise of RMS one whose amplitude falls as ``f**-slope`` between two frequencies."""
    length = next_fast_len(max(n_times, round(sfreq * min(8, 2 / low))), real=True)
    frequencies = rfftfreq(length, 1 / sfreq).clip(1e-3)
    order = rng.choice([2, 4, 12])
    gain = (
        1
        / (1 + (min(low, 0.4 * sfreq) / frequencies) ** order)
        / (1 + (frequencies / high) ** order)
    )
    gain *= frequencies.clip(corner) ** -slope
    gain[0] = 0
    real, imaginary = rng.standard_normal((2, count or 1, len(gain)), np.float32)
    wave = irfft((real + 1j * imaginary) * gain.astype(np.float32), length)
    wave = (wave / wave.std(1, keepdims=True))[:, :n_times]
    return wave if count else wave[0]


def passed(data, sfreq, low=1.0, high=40.0):
    """Return a causal band-pass of rows, for measuring sizes."""
    return sosfilt(_sections(sfreq, low, high), data - data[..., :1])


@lru_cache(4)
def _sections(sfreq, low, high):
    return butter(2, [low, min(high, 0.45 * sfreq)], "bandpass", fs=sfreq, output="sos")


def size_of(data, sfreq):
    """Return the median channel's RMS from 1 to 40 Hz, from at most 16 channels."""
    return np.median(passed(data[:: -(-len(data) // 16)], sfreq).std(1))


def envelope(rng, n_times):
    """Return a shape with a top of one: sudden, gradual, or both."""
    ramp = (np.arange(n_times) + 0.5) / n_times
    rise, fall = (rng.choice([1e-6, rng.uniform(0.02, 0.5)]) for _ in range(2))
    return np.sin(np.pi / 2 * np.minimum(ramp / rise, (1 - ramp) / fall).clip(max=1))


def flicker(rng, n_times, sfreq):
    """Return a slow positive modulation with a mean square of one; often none."""
    depth = rng.choice([0, 0, 0.3, 0.8])
    wave = np.exp(depth * noise(rng, n_times, sfreq, 0.05, between(rng, 0.2, 4))) if depth else 1.0
    return wave / np.sqrt(np.mean(wave**2))


def bump(times, at, width):
    return np.exp(-np.minimum(((times - at) / width) ** 2, 50))


def field(rng, places, near=None):
    """Return the potentials of a patch of cortex near an electrode, with a peak of one.

    The skull blurs it as if it lay deeper, so it is two dipoles of a homogeneous sphere.
    """
    unit = places / np.linalg.norm(places, axis=1, keepdims=True)
    outward = unit[rng.integers(len(unit)) if near is None else near]
    outward = outward + rng.normal(0, rng.choice([0.03, 0.2, 0.3]), 3)
    outward /= np.linalg.norm(outward)
    moment = outward + rng.normal(0, rng.choice([0, 0.3, 1.5]), 3)
    radius, potential = rng.uniform(0.55, 0.86), 0
    for share, depth in ((rng.uniform(0.1, 0.35), 0.95), (0.8, rng.uniform(0.62, 0.75))):
        offset = unit - radius * depth * outward
        distance = np.linalg.norm(offset, axis=1, keepdims=True)
        along = (unit * offset).sum(1, keepdims=True)
        gain = 2 * offset / distance**3 + (unit + offset / distance) / distance / (distance + along)
        potential = potential + share * gain @ moment
    return potential / np.abs(potential).max()
