"""Simulated scalp EEG."""

from __future__ import annotations

from typing import Any

import mne
import numpy as np
import scipy.fft

from .head import CENTRE, MAX_CHANNELS, electrodes, lead_field, standard_montage

_N_BACKGROUND = 120
_ALPHA_PLACES = np.array([[-25, -55, 20], [25, -55, 20], [0, -45, 45], [-45, 0, 45], [45, 0, 45]])
_ALPHA_STRENGTH = np.array([1.0, 1.0, 0.8, 0.4, 0.4])
# Place in mm, latency and width in s, and the peak in V for a standard and for a target.
_RESPONSES = (
    ((0, 15, 45), 0.10, 0.02, (-5e-6, -5e-6)),
    ((0, 5, 40), 0.18, 0.03, (4e-6, 4e-6)),
    ((0, -25, 35), 0.35, 0.07, (2e-6, 12e-6)),
)
_CONDITIONS = ("standard", "target")
_BLOCK_SECONDS = 8.0


def simulate(
    duration: float = 60.0,
    *,
    n_channels: int = 32,
    sfreq: float = 250.0,
    blinks: bool = True,
    noise: float = 1e-6,
    subject: int = 0,
    random_state: int | None = 0,
) -> mne.io.RawArray:
    """Simulate scalp EEG from an oddball task.

    Dipoles in a four-shell spherical head give a 1/f background, posterior and central alpha,
    and a response to each stimulus. Blinks and white sensor noise are added at the electrodes.

    Parameters
    ----------
    duration : float
        The length in seconds.
    n_channels : int
        The number of electrodes, from 1 to 256, named and placed by the 10-05 system.
    sfreq : float
        Samples a second.
    blinks : bool
        Whether to add about twelve blinks a minute.
    noise : float
        The sensor noise's standard deviation in volts.
    subject : int
        The seed of the sources. Runs of one subject share their spatial structure.
    random_state : int or None
        The seed of the time courses.

    Returns
    -------
    raw : Raw
        EEG in volts, with a montage. A stimulus every 1.25 s is annotated ``"standard"`` or,
        one time in four, ``"target"``.
    """
    if not 1 <= n_channels <= MAX_CHANNELS:
        raise ValueError(f"n_channels must be from 1 to {MAX_CHANNELS}; got {n_channels}.")
    if not (sfreq >= 1 and 1 <= duration * sfreq < np.inf):
        raise ValueError(f"{duration} s at {sfreq} Hz is no recording: check duration and sfreq.")
    info = mne.create_info(electrodes(n_channels), sfreq, "eeg").set_montage(standard_montage())
    info["description"] = "Simulated EEG"
    anatomy, rng = np.random.default_rng([subject, 0]), np.random.default_rng(random_state)
    background, alpha, responses = _patterns(info, anatomy)

    data = rng.normal(0, noise, (n_channels, round(duration * sfreq)))
    _add_rhythms(data, sfreq, np.hstack([background, alpha]), anatomy, rng)
    onsets = np.round(np.arange(0.5, duration - 0.8, 1.25) * sfreq) / sfreq
    is_target = rng.permuted(np.tile([0, 0, 0, 1], (len(onsets) // 4 + 1, 1)), axis=1).ravel()
    is_target = is_target[: len(onsets)]
    for pattern, (_, latency, width, peaks) in zip(responses.T, _RESPONSES, strict=True):
        heights = np.take(peaks, is_target) * rng.normal(1, 0.2, len(onsets))
        _add_bumps(data, pattern, (onsets + latency) * sfreq, width * sfreq, heights)
    if blinks:
        when = rng.uniform(0, data.shape[1], rng.poisson(duration / 5))
        _add_bumps(data, _blink(info), when, 0.06 * sfreq, rng.uniform(80e-6, 160e-6, len(when)))
    raw = mne.io.RawArray(data, info, verbose=False)
    return raw.set_annotations(mne.Annotations(onsets, 0, [_CONDITIONS[i] for i in is_target]))


def simulate_epochs(n_epochs: int = 40, **options: Any) -> mne.Epochs:
    """Cut trials from the EEG of :func:`simulate`.

    Parameters
    ----------
    n_epochs : int
        The number of trials.
    **options
        Keywords of :func:`simulate`, such as ``n_channels`` and ``random_state``.

    Returns
    -------
    epochs : Epochs
        Loaded trials from -0.2 to 0.8 s, ``"standard"`` and ``"target"``, with no baseline
        correction.
    """
    if n_epochs < 1:
        raise ValueError(f"n_epochs must be at least 1; got {n_epochs}.")
    raw = simulate(1.25 * n_epochs + 0.5, **options)
    sfreq = raw.info["sfreq"]
    codes = {name: code for code, name in enumerate(_CONDITIONS, 1)}
    events, present = mne.events_from_annotations(raw, codes, verbose=False)
    return mne.Epochs(
        raw, events, present, -0.2, 0.8 - 1 / sfreq, baseline=None, preload=True, verbose=False
    )


def _patterns(info: mne.Info, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the scalp patterns of the background, of alpha, and of the responses (peak 1)."""
    outward, tilt = rng.normal(size=(2, _N_BACKGROUND, 3))
    outward[:, 2] = np.abs(outward[:, 2]) - 0.3
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    fixed = np.vstack([_ALPHA_PLACES, [place for place, *_ in _RESPONSES]]) / 1e3
    places = np.vstack([outward * rng.uniform(0.045, 0.075, (_N_BACKGROUND, 1)), fixed])
    moments = np.vstack([outward + 0.7 * tilt, fixed])
    moments /= np.linalg.norm(moments, axis=1, keepdims=True)
    field = lead_field(info, places, moments)
    background, alpha, responses = np.split(field, [_N_BACKGROUND, -len(_RESPONSES)], axis=1)
    # Moments in A m that give about 15 µV of background, and as much alpha at the back.
    return [
        background * 3e-8 * rng.lognormal(0, 0.4, _N_BACKGROUND),
        alpha * 7e-8 * _ALPHA_STRENGTH,
        responses / np.abs(responses).max(0),
    ]


def _add_rhythms(
    data: np.ndarray,
    sfreq: float,
    patterns: np.ndarray,
    anatomy: np.random.Generator,
    rng: np.random.Generator,
) -> None:
    """Add the ongoing sources in blocks, so that memory does not grow with their number."""
    hop = scipy.fft.next_fast_len(round(_BLOCK_SECONDS * sfreq / 2), real=True)
    freqs = scipy.fft.rfftfreq(2 * hop, 1 / sfreq)
    slopes = anatomy.uniform(1.0, 2.0, (_N_BACKGROUND, 1))
    peaks = anatomy.normal(10, 0.5, (len(_ALPHA_PLACES), 1))
    power = np.vstack([np.hypot(freqs, 1.0) ** -slopes, 1 / (1 + ((freqs - peaks) / 0.7) ** 4)])
    gain = np.sqrt(power / power.sum(1, keepdims=True)) * hop * np.sqrt(2)
    # The squares of half-overlapping sine windows sum to one, which keeps the power steady.
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))
    for start in range(-hop, data.shape[1], hop):
        real, imaginary = patterns @ (gain * rng.standard_normal((2, *gain.shape), np.float32))
        block = scipy.fft.irfft(real + 1j * imaginary) * window / np.sqrt(2)
        target = data[:, max(start, 0) : start + 2 * hop]
        target += block[:, max(-start, 0) :][:, : target.shape[1]]


def _add_bumps(
    data: np.ndarray, pattern: np.ndarray, centres: np.ndarray, width: float, heights: np.ndarray
) -> None:
    for centre, height in zip(centres, heights, strict=True):
        start, stop = np.clip([centre - 5 * width, centre + 5 * width], 0, data.shape[1]).astype(
            int
        )
        bump = np.exp(-0.5 * ((np.arange(start, stop) - centre) / width) ** 2)
        data[:, start:stop] += np.outer(height * pattern, bump)


def _blink(info: mne.Info) -> np.ndarray:
    """Return a pattern that is 1 just over the eyes, which lie outside the head model."""
    places = np.array([channel["loc"][:3] for channel in info["chs"]]) - CENTRE
    eyes = np.array([[[-0.03, 0.085, -0.04]], [[0.03, 0.085, -0.04]]])
    return (0.045**2 / (0.025**2 + ((places - eyes) ** 2).sum(-1))).mean(0)
