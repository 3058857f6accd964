"""Electrode faults of any band, envelope, gain and set of channels."""

from dataclasses import dataclass, field

import numpy as np
from scipy.signal import butter, sosfilt
from waves import between, bump, envelope, flicker, noise, passed, sign

from eegcomplete.signals import causes
from eegcomplete.signals.faults.network import KINDS


@dataclass
class Cap:
    """(electrodes, times) in units of the EEG's size, which faults change in place.

    ``kind`` is each sample's index in `KINDS`, or -1. ``lasting`` is that for a fault throughout.
    """

    data: np.ndarray
    sfreq: float
    places: np.ndarray
    focal: bool = False
    kind: np.ndarray = field(init=False)
    lasting: np.ndarray = field(init=False)
    levels: np.ndarray = field(init=False)  # what steps added that is no fault: the new level

    def __post_init__(self):
        self.kind, self.lasting = np.full(self.data.shape, -1, np.int8), np.full(len(self.data), -1)
        self.levels = np.zeros_like(self.data)

    def label(self, rows, span, kind):
        if span.stop - span.start == self.data.shape[1]:
            self.lasting[rows] = KINDS.index(kind)
        else:
            self.kind[rows, span] = KINDS.index(kind)


def _span(rng, cap, how):
    """Return the samples of a fault that lasts "throughout", is "long" or is "brief"."""
    n_times = cap.data.shape[1]
    if how == "throughout":
        return slice(0, n_times)
    seconds = (
        between(rng, 0.15, 7) if how == "brief" else rng.uniform(0.12, 0.78) * n_times / cap.sfreq
    )
    length = int(np.clip(seconds * cap.sfreq, 4, 0.78 * n_times))
    start = rng.integers(n_times - length)
    if how == "long":
        start = rng.choice([0, start, n_times - length], p=[0.15, 0.25, 0.6])
    return slice(start, start + length)


def _broadband(rng, length, sfreq):
    slope = rng.uniform(0, 1.1)
    wave = noise(
        rng,
        length + round(2 * sfreq),
        sfreq,
        0.1,
        between(rng, 25, 400),
        slope,
        corner=between(rng, 0.3, 4),
    )
    if rng.random() < 0.15:  # a contact that crackles
        wave = wave * np.abs(noise(rng, len(wave), sfreq, 1, between(rng, 3, 30))) ** 2
    wave = wave[:length] / passed(wave, sfreq).std()
    return wave + rng.choice([0, 0, rng.uniform(0, 2)]) * _mains(rng, length, sfreq)


def _mains(rng, length, sfreq):
    line = rng.choice([50, 60]) * rng.uniform(0.998, 1.002)
    phase = 2 * np.pi * line * np.arange(length) / sfreq + rng.uniform(0, 7)
    harmonics = [
        rng.choice([0, rng.uniform(0, 0.4)]) * np.sin(n * phase)
        for n in (2, 3)
        if n * line < sfreq / 2
    ]
    return np.sqrt(2) * (np.sin(phase) + sum(harmonics))


def _shapeless(rng, length, sfreq):
    """Return what no other generator makes: any band, a square wave, a train of clicks, a buzz."""
    times, which = np.arange(length) / sfreq, rng.integers(5)
    if which < 2:
        low = between(rng, 0.5, 25)
        return noise(rng, length, sfreq, low, low * between(rng, 2.2, 12))
    if which == 2:
        return np.sign(noise(rng, length, sfreq, 0.2, between(rng, 0.7, 12)))
    if which == 3:
        phase = times * between(rng, 0.7, 20) % 1
        clicks = rng.choice([phase - 0.5, np.exp(-phase / between(rng, 0.01, 0.1)), phase < 0.5])
        return (clicks - clicks.mean()) / (clicks.std() or 1)
    return np.sqrt(2) * np.sin(2 * np.pi * between(rng, 16, 0.45 * min(sfreq, 200)) * times)


def _swings(rng, length, sfreq, how):
    if how != "brief" and rng.random() < 0.6:
        return 2.2 * noise(
            rng,
            length,
            sfreq,
            between(rng, 0.05, 0.2),
            between(rng, 0.4, 1.2),
            rng.uniform(0, 1),
            corner=0.1,
        )
    if how == "brief" and rng.random() < 0.4:  # the electrode is pushed, once or to and fro
        course = ((np.arange(length) + 0.5) / length) ** between(rng, 0.5, 1.5)
        wave = sum(rng.normal(0, n**-1.5) * np.sin(np.pi * n * course) for n in range(1, 5))
        return 3 * wave / np.abs(wave).max() + rng.uniform(0, 0.2) * _broadband(rng, length, sfreq)
    low = between(rng, 0.2, 1.5)
    return 1.4 * noise(rng, length, sfreq, low, low * between(rng, 2.5, 8), rng.uniform(0, 1))


def _added(rng, length, sfreq, how, family):
    """Return a waveform of about the smallest size that counts, and its kind."""
    if family == "noise":
        return _broadband(rng, length, sfreq), causes.NOISY
    if family == "jolt":  # slow and fast at once
        slow = between(rng, 0.2, 1) * _swings(rng, length, sfreq, how)
        return slow + _added(rng, length, sfreq, how, "hiss")[0], causes.NOISY
    if family == "shapeless":
        return 1.3 * _shapeless(rng, length, sfreq), causes.NOISY
    if family == "hiss":
        return 1.4 * noise(
            rng, length, sfreq, rng.uniform(12, 35), between(rng, 60, 500)
        ), causes.HISS
    if family == "mains":
        return between(rng, 2, 12) * _mains(rng, length, sfreq), causes.MAINS
    return _swings(rng, length, sfreq, how), causes.DRIFT


def _size(rng, how):
    return between(rng, 0.9 if how == "brief" else 0.8, rng.choice([4, 8, 40], p=[0.45, 0.45, 0.1]))


def added(rng, cap, row, how, family):
    """Something on top of one electrode's EEG."""
    span = _span(rng, cap, how)
    length = span.stop - span.start
    wave, kind = _added(rng, length, cap.sfreq, how, family)
    shape = (
        1
        if how == "throughout" or (how == "long" and rng.random() < 0.7)
        else envelope(rng, length)
    )
    cap.data[row, span] += _size(rng, how) * wave * shape * flicker(rng, length, cap.sfreq)
    cap.label(row, span, kind)


def shared(rng, cap, row, how):
    """One waveform in a few electrodes, with gains that no source in the head would give."""
    count = min(rng.integers(2, 5), len(cap.data) // 3)
    if count < 2:
        return
    rows = rng.choice(len(cap.data), count, replace=False)
    gains = sign(rng, count) * rng.uniform(0.5, 1.3, count)
    if rng.random() < 0.55:
        rows = np.argsort(np.linalg.norm(cap.places - cap.places[row], axis=1))[:count]
        if rng.random() < 0.6:
            gains = np.abs(gains) * (-1) ** np.arange(count)
    if rng.random() < 0.15:
        gains[-1] *= between(rng, 0.03, 0.3)
    span = _span(rng, cap, how)
    length = span.stop - span.start
    family = rng.choice(["noise", "swings", "hiss", "shapeless"], p=[0.35, 0.45, 0.1, 0.1])
    wave, kind = _added(rng, length, cap.sfreq, how, family)
    wave = wave * (envelope(rng, length) if how == "brief" else 1)
    if how == "brief" and rng.random() < 0.25:
        wave, kind = np.exp(-5 * np.arange(length) / length) * 3, causes.POP
    cap.data[rows, span] += between(rng, 2, 14) * np.outer(gains, wave)
    cap.label(rows, span, kind)


def pop(rng, cap, row):
    """A jump, or a swing of one sign, that dies away; perhaps through the amplifier's high-pass."""
    sfreq, start = cap.sfreq, rng.integers(cap.data.shape[1] - 4)
    decay, rise = (
        between(rng, 0.015, 1.5),
        rng.choice([1e-4, between(rng, 0.003, 0.2)], p=[0.6, 0.4]),
    )
    times = (
        np.arange(1, min(cap.data.shape[1] - start, round(sfreq * (7 * decay + 4 * rise + 1))))
        / sfreq
    )
    wave = (1 - np.exp(-times / rise)) * np.exp(-times / decay)
    if cap.focal:  # where a spike is as brief, and as alone
        wave = np.exp(-times / max(decay, 0.1))
    elif rng.random() < 0.15:  # and back
        wave = wave * (times < between(rng, 0.03, 2))
    if rng.random() < 0.2:
        wave = wave * np.cos(2 * np.pi * times / decay * between(rng, 0.1, 0.6))
    if rng.random() < 0.3:
        wave = sosfilt(butter(1, between(rng, 0.1, 1.5), "highpass", fs=sfreq, output="sos"), wave)
    if rng.random() < 0.25:
        wave = wave * (
            1 + rng.uniform(0.1, 0.6) * noise(rng, len(wave), sfreq, 0.5, between(rng, 3, 30))
        )
    span = slice(start, start + len(wave))
    cap.data[row, span] += (
        sign(rng) * between(rng, 3, rng.choice([15, 80])) * wave / np.abs(wave).max()
    )
    cap.label(row, span, causes.POP)


def step(rng, cap, row):
    """The level jumps and stays. The fault is what a high-pass would leave of that."""
    times = np.arange(cap.data.shape[1]) / cap.sfreq
    at, height = rng.uniform(0, times[-1]), sign(rng) * between(rng, 4, 150)
    reach = np.clip(0.03 * abs(height), 0.3, 1.5)
    cap.data[row] += height * (times > at)
    cap.levels[row] += height * np.interp(times, [at - reach, at + reach], [0, 1])
    cap.label(row, slice(*times.searchsorted([at - reach, at + reach]).clip(1)), causes.STEP)


def comes_off(rng, cap, row, how):
    """Noise, or nearly nothing, takes the place of the EEG."""
    span, quiet = _span(rng, cap, how), rng.random() < 0.2
    length = span.stop - span.start
    if length < 0.7 * cap.sfreq:
        return
    size = between(rng, 0.001, 0.12) if quiet else between(rng, 0.25, 3.5)
    cap.data[row, span] = cap.data[row, span].mean() + size * _broadband(rng, length, cap.sfreq)
    # Under much noise, nobody can tell whether there is EEG.
    cap.label(row, span, causes.SILENT if quiet else causes.FLOATING if size < 2 else causes.NOISY)


def gain(rng, cap, row, how):
    span = _span(rng, cap, how)
    factor = rng.choice([-1, between(rng, 2.4, 30), between(rng, 0.02, 0.35)])
    level = cap.data[row, span].mean()
    cap.data[row, span] = level + factor * (cap.data[row, span] - level)
    cap.label(row, span, causes.INVERTED if factor < 0 else causes.SCALED)


def swap(rng, cap, row, how):
    span, order = (
        _span(rng, cap, how),
        np.argsort(np.linalg.norm(cap.places - cap.places[row], axis=1)),
    )
    rows = [row, rng.choice(order[max(len(order) // 3, 1) :])]
    if (cap.lasting[rows] < 0).all():
        level = cap.data[rows, span].mean(1, keepdims=True)
        cap.data[rows, span] = level + (cap.data[rows, span] - level)[::-1]
        cap.label(rows, span, causes.SWAPPED)


def movement(rng, cap):
    """Most electrodes are shaken, each in its own way."""
    span, rows = (
        _span(rng, cap, "brief"),
        np.flatnonzero(rng.random(len(cap.data)) < rng.uniform(0.8, 1.3)),
    )
    length, high = span.stop - span.start, between(rng, 3, 100)
    waves = noise(rng, length, cap.sfreq, 0.4, high, rng.uniform(0, 1), count=len(cap.data))[rows]
    sizes = between(rng, 5, 50) * rng.lognormal(0, 0.4, (len(rows), 1))
    cap.data[rows, span] += sizes * waves * envelope(rng, length)
    cap.label(rows, span, causes.MOVEMENT)


def reference(rng, cap):
    """The reference pops or crackles, which all channels show alike."""
    alone = Cap(np.zeros_like(cap.data[:1]), cap.sfreq, cap.places[:1])
    for _ in range(rng.integers(1, 5)):
        span = _span(rng, cap, "brief")
        times = np.arange(span.stop - span.start) / cap.sfreq
        wave = 2 * np.exp(-times / between(rng, 0.03, 0.8)) * sign(rng)
        if rng.random() < 0.35:
            wave = _broadband(rng, len(times), cap.sfreq) * bump(times, 0, 3)
        alone.data[0, span] += between(rng, 5, 30) * wave
        cap.label(slice(None), span, causes.REFERENCE)
    cap.data += alone.data


def _added_of(family):
    return lambda rng, cap, row, how: added(rng, cap, row, how, family)


# Each family of faults, with how often it lasts throughout, is long, and is brief.
FAMILIES = {
    "noise": (_added_of("noise"), (3, 3, 4)),
    "shapeless": (_added_of("shapeless"), (1, 0.7, 1.5)),
    "jolt": (_added_of("jolt"), (0.3, 0.2, 0.8)),
    "hiss": (_added_of("hiss"), (1.5, 0.7, 2)),
    "mains": (_added_of("mains"), (1, 0.5, 0.5)),
    "swings": (_added_of("swings"), (2, 0.8, 5)),
    "shared": (shared, (2, 0.5, 4)),
    "floating": (comes_off, (3, 3, 1.2)),
    "gain": (gain, (3.5, 1.2, 0)),
    "swap": (swap, (2, 0.5, 0)),
    "pop": (lambda rng, cap, row, how: pop(rng, cap, row), (0, 0, 6)),
    "step": (lambda rng, cap, row, how: step(rng, cap, row), (0, 0, 0.8)),
}
# Under the skull, only these can be told from the brain's own events.
FOCAL = "mains", "pop", "step"


def spoil(rng, cap, families):
    """Add a few sorts of fault, each in a few electrodes or at a few times; at times, in many."""
    n_channels, seconds = len(cap.data), cap.data.shape[1] / cap.sfreq
    odds = np.array([FAMILIES[name][1] for name in families]).ravel()
    for choice in rng.choice(
        len(odds), rng.choice(5, p=[0.12, 0.36, 0.27, 0.15, 0.1]), p=odds / odds.sum()
    ):
        family, how = families[choice // 3], ("throughout", "long", "brief")[choice % 3]
        if how == "brief":
            count = 1 + rng.poisson(
                n_channels
                * seconds
                * between(rng, 0.001, 0.03)
                / (1 + 3 * (family in ("shared", "step")))
            )
            rows = rng.choice(
                n_channels, count, p=rng.dirichlet(np.full(n_channels, rng.choice([0.3, 5])))
            )
        else:
            many = family in ("noise", "floating", "hiss", "mains") and rng.random() < 0.15
            share = rng.uniform(0.2, 0.5) if many else between(rng, 0.01, 0.1)
            count = max(
                round(share * n_channels / (1 + 3 * (family in ("shared", "swap", "gain")))), 1
            )
            free = np.flatnonzero(cap.lasting < 0)
            rows = rng.permutation(free)[: max(min(count, len(free) - (n_channels + 1) // 2), 0)]
        for row in rows:
            FAMILIES[family][0](rng, cap, row, how)
