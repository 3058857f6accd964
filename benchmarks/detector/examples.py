"""One labelled example: real or simulated EEG in some montage, with events and faults added."""

from dataclasses import dataclass

import faulty
import numpy as np
import sound
from scipy.fft import dct, idct, prev_fast_len
from scipy.ndimage import maximum_filter1d
from scipy.signal import resample_poly
from sources import draw_source
from waves import between, field, flicker, noise, passed, sign, size_of

from eegcomplete.signals import causes
from eegcomplete.signals.damage import KINDS as LOSSES
from eegcomplete.signals.damage import draw_damage
from eegcomplete.signals.faults import excerpt
from eegcomplete.signals.faults.evidence import Norms
from eegcomplete.signals.faults.network import KINDS
from eegcomplete.signals.faults.profile import profile_of
from eegcomplete.signals.runs import Runs
from eegcomplete.signals.track import Track

_CHANNELS = np.array([3, 4, 6, 8, 11, 14, 16, 19, 24, 32, 48, 61, 64, 128, 256])
_OFTEN = np.array([0.7, 2, 2, 5, 3, 4, 3, 7, 3, 5, 2, 1.5, 3.5, 3, 1])
_KEPT = 96  # windows of an example that are stored, if it has few channels
_TOKENS = 3000  # or as many as make this many with its channels
_REPLACED = [
    KINDS.index(k)
    for k in (causes.FLOATING, causes.SILENT, causes.INVERTED, causes.SCALED, causes.SWAPPED)
]


@dataclass(frozen=True, eq=False)
class Labels:
    """For each channel, or each window and channel: the kind of its fault or -1, and a weight."""

    kind: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True, eq=False)
class Example:
    profile: np.ndarray
    links: np.ndarray
    features: np.ndarray
    channels: Labels
    windows: Labels


def make_example(seed, families):
    """Return the example of this seed. Its faults are of the ``families`` of `faulty.FAMILIES`."""
    rng = np.random.default_rng(seed)
    data, sfreq, places, doubtful, epoch = _excerpt(rng)
    focal, bipolar = rng.random() < 0.06, len(data) > 5 and rng.random() < 0.09
    data = _other_lab(rng, data, sfreq, places, focal)
    events = _events(rng, data, sfreq, places, focal)
    clean = _referenced(rng, data + events, events)
    size = size_of(clean, sfreq)
    # Sizes go by the channels as they are, or by what they do not share, which may be far less.
    size *= (size_of(clean - clean.mean(0), sfreq) / size) ** rng.uniform(0, 1)
    clean /= size
    cap = faulty.Cap(clean.copy(), sfreq, places, focal)
    faulty.spoil(rng, cap, [name for name in families if name in faulty.FOCAL or not focal])
    if not focal and len(data) > 3 and rng.random() < 0.05:
        faulty.movement(rng, cap)
    montage = _montage(rng, places, bipolar)
    if np.all(np.abs(montage.sum(1)) > 0.5) and not focal and rng.random() < 0.06:
        faulty.reference(rng, cap)

    # In a montage, a channel has the faults of the electrodes that it mostly consists of.
    parts = np.argsort(-np.abs(montage), axis=1)[:, : 1 + bipolar]
    filtered = _filter(rng, sfreq)
    own = np.where(np.abs(montage) > 0.5, montage, 0)
    fault = filtered(own @ (cap.data - clean - cap.levels))
    spoiled, clean = filtered(montage @ cap.data), filtered(montage @ clean)
    shown = places * np.nan if bipolar or focal or rng.random() < 0.15 else places
    shown = shown + rng.normal(0, rng.choice([0, 0.003, 0.007]), shown.shape)
    if rng.random() < 0.015:
        shown = rng.permutation(shown)
    track = _track(rng, spoiled, sfreq, shown[parts[:, 0]], epoch)

    block = excerpt.sample(track, rng.choice([30, 120], p=[0.2, 0.8]))
    bands = excerpt.bands_of(track, block, excerpt.response_of(track, block))
    norms, evidence = Norms.learn(bands, track.positions)
    profile = profile_of(norms, evidence, track.positions, focal=focal)

    def per_window(values, reduce):
        return reduce.reduceat(values[:, block.times], bands.start, axis=1).T

    length, variance = (bands.stop - bands.start)[:, None], _fill_variance(clean, sfreq)
    channels, windows = _labels(
        per_window(fault**2, np.add) / length / variance,
        passed(fault, sfreq, 0.3, 70).var(1) / variance,
        per_window(cap.kind[parts].max(1), np.maximum),
        cap.lasting[parts].max(1),
        per_window(doubtful[parts].any(1), np.logical_or),
        per_window((montage @ events / size) ** 2, np.add) / length / variance,
    )
    windows.weight[bands.lost > 0.5] = 0
    count = min(max(_TOKENS // len(spoiled), 24), _KEPT, len(bands.start))
    first = int(np.clip(rng.integers(-count // 2, len(bands.start)), 0, len(bands.start) - count))
    kept = slice(first, first + count)
    return Example(
        profile.features,
        profile.links.astype(np.float16),
        evidence.features[kept].astype(np.float16),
        channels,
        Labels(windows.kind[kept].copy(), windows.weight[kept].astype(np.float16)),
    )


def _excerpt(rng):
    """Return some channels and seconds of a recording, mirrored, or at another speed or rate."""
    source = draw_source(rng)
    places, odds = source.positions, _OFTEN * (len(source.data) >= _CHANNELS)
    count = rng.choice(_CHANNELS, p=odds / odds.sum())
    if rng.random() < 0.25:
        count = _CHANNELS[odds > 0][-1]
    distance = np.linalg.norm(places[:, None] - places, axis=2)
    how, rows = (
        rng.choice(["spread", "patch", "any"], p=[0.7, 0.15, 0.15]),
        [rng.integers(len(places))],
    )
    while how == "spread" and len(rows) < count:
        rows.append((distance[rows].min(0) * rng.uniform(0.7, 1, len(places))).argmax())
    if how == "patch":
        rows = np.argsort(distance[rows[0]] * rng.uniform(0.6, 1, len(places)))[:count]
    if how == "any":
        rows = rng.choice(len(places), count, replace=False)
    seconds = (
        between(rng, 4, 30) if rng.random() < 0.2 else rng.uniform(30, 70 if count > 19 else 120)
    )
    unit = source.epoch or 1
    length = min(int(seconds * source.sfreq), source.data.shape[1]) // unit * unit
    start = rng.integers((source.data.shape[1] - length) // unit + 1) * unit
    data, doubtful = (each[rows, start : start + length] for each in (source.data, source.doubtful))
    sfreq, epoch = source.sfreq * rng.choice([1, between(rng, 0.85, 1.18)]), source.epoch
    data = sign(rng) * (data - data.mean(1, keepdims=True))
    if sfreq > 300 or (not epoch and rng.random() < 0.2):
        up, down = (1, 2) if sfreq > 300 else (2, 3) if rng.random() < 0.5 else (3, 2)
        data, sfreq = resample_poly(data, up, down, axis=1, padtype="line"), sfreq * up / down
        doubtful = doubtful[:, np.arange(data.shape[1]) * down // up]
    if not epoch:
        data, doubtful = (
            each[:, : prev_fast_len(data.shape[1], True)] for each in (data, doubtful)
        )
    places = places[rows] * [sign(rng), 1, 1]
    return data / size_of(data, sfreq), sfreq, places, doubtful, epoch


def _other_lab(rng, data, sfreq, places, focal):
    """Vary what differs between labs and sound electrodes: gains, noise, drift, mains, cleaning."""
    n_channels, n_times = data.shape
    times, local = np.arange(n_times) / sfreq, size_of(data - data.mean(0), sfreq)

    def sizes(low, high, spread):
        return local * between(rng, low, high) * rng.lognormal(0, spread, (n_channels, 1))

    if focal:
        own = data - data.mean(0)
        others = np.array([np.roll(row, rng.integers(n_times)) for row in own])
        data = (data + between(rng, 0.3, 3) * others) * rng.lognormal(0, 0.5, (n_channels, 1))
    if rng.random() < 0.3:
        data = data + (data - data.mean(0)) * rng.normal(0, 0.1, (n_channels, 1))
    if rng.random() < 0.3:
        data = data + sizes(0.03, 0.35, 0.3) * noise(
            rng, n_times, sfreq, slope=rng.uniform(0, 1), count=n_channels
        )
    if rng.random() < 0.3:
        data = data + sizes(0.3, 8, 0.5) * noise(rng, n_times, sfreq, 0.01, 0.1, count=n_channels)
        data = data + sizes(0.01, 3, 0.5) * sign(rng, (n_channels, 1)) * times
    if rng.random() < 0.25 and sfreq > 125:
        phase = 2 * np.pi * rng.choice([50, 60]) * times + rng.normal(0, 0.4, (n_channels, 1))
        data = data + sizes(0.1, 20, 0.4) * np.sin(phase)
    if rng.random() < 0.1:  # the reference has a signal of its own
        data = data + between(rng, 0.3, 3) * noise(rng, n_times, sfreq, slope=1) * flicker(
            rng, n_times, sfreq
        )
    if rng.random() < 0.08:
        level = idct(dct(data)[:, : int(n_times / sfreq / 2) + 1], n=n_times)
        data = level + (data - level) * sound.bursts_and_suppression(rng, times)
        data = data + sizes(0.02, 0.1, 0.2) * rng.standard_normal(data.shape)
    if n_channels > 10 and rng.random() < 0.06:  # components were removed
        axes = np.linalg.eigh(np.cov(passed(data, sfreq)))[1]
        gone = axes[:, np.r_[: rng.integers(n_channels // 2), -rng.integers(2, 6)]]
        data = data - gone @ (gone.T @ data)
    if n_channels > 7 and rng.random() < 0.06:  # a channel was interpolated, or is bridged
        row = rng.integers(n_channels)
        weights = 1 / np.linalg.norm(places - places[row], axis=1).clip(1e-3) ** rng.choice([3, 30])
        weights[row] = 0
        data[row] = weights @ data / weights.sum()
    return data


def _events(rng, data, sfreq, places, focal):
    """Return brain events and shared artefacts."""
    times, events = np.arange(data.shape[1]) / sfreq, np.zeros_like(data)
    for _ in range(rng.choice(3, p=[0.4, 0.4, 0.2]) + focal):
        event = sound.BRAIN[rng.integers(len(sound.BRAIN))]
        for _ in range(rng.integers(1, 4)):
            pattern = field(rng, places) ** (rng.choice([1, 3, 51]) if focal else 1)
            events += sign(rng) * np.outer(pattern, event(rng, times))
    if rng.random() < 0.1:
        fields = np.column_stack([field(rng, places) for _ in range(rng.integers(3, 20))])
        events += sound.sleep(rng, times, fields)
    if rng.random() < 0.12:
        events += sound.under_the_reference(rng, times, places)
    if rng.random() < 0.2 and not focal:
        events += sound.eyes(rng, times, places)
    if rng.random() < 0.08 and not focal:
        events += sound.muscles(rng, times, places)
    local = size_of(data - data.mean(0), sfreq)
    return events * local ** rng.uniform(0, 1)


def _referenced(rng, data, events):
    """Return the data against the amplifier's reference. ``events`` follow in place."""
    if rng.random() < 0.7 or len(data) < 4:
        return data
    # A reference between a few electrodes, or beside one.
    weights = rng.dirichlet(np.full(len(data), rng.choice([1, 5, 30]) / len(data)))
    if weights.max() > 0.7:
        weights = 0.7 * weights + 0.3 / len(data)
    events -= weights @ events
    return data - weights @ data


def _montage(rng, places, bipolar):
    """Return the (channels, electrodes) map that is applied after the faults."""
    count = len(places)
    if not bipolar:
        return np.eye(count) - (count > 4 and rng.random() < 0.15) / count
    distance = np.linalg.norm(places[:, None] - places, axis=2)
    chain = [rng.integers(count)]
    while len(chain) < count:
        chain.append(
            np.where(np.isin(np.arange(count), chain), np.inf, distance[chain[-1]]).argmin()
        )
    # The chain's last electrode goes back to a neighbour, which closes a loop.
    chain.append(
        np.argsort(distance[chain[-1]])[1 + (np.argsort(distance[chain[-1]])[1] == chain[-2])]
    )
    return np.eye(count)[chain[:-1]] - np.eye(count)[chain[1:]]


def _filter(rng, sfreq):
    """Return a zero-phase filter, as labs apply before a repair, or none."""
    low, high = (
        rng.choice([none, between(rng, *limits)], p=[0.8, 0.2])
        for none, limits in ((0, (0.1, 1.2)), (np.inf, (28, 70)))
    )

    def filtered(data):
        if not low and high == np.inf:
            return data
        frequencies = (np.arange(data.shape[1]) * sfreq / 2 / data.shape[1]).clip(1e-6)
        return idct(dct(data) / (1 + (low / frequencies) ** 6) / (1 + (frequencies / high) ** 16))

    return filtered


def _track(rng, data, sfreq, places, epoch):
    """Return the data, perhaps as epochs, with joins, or with samples that are lost."""
    if not epoch and rng.random() < 0.1:
        epoch = min(round(sfreq * between(rng, 0.6, 4)), data.shape[1] // 2)
    n_times = data.shape[1] // (epoch or 1) * (epoch or 1)
    breaks = np.arange(0, n_times, epoch or n_times)[1:]
    if not epoch and rng.random() < 0.1:
        breaks = np.unique(rng.integers(1, n_times, 3))
    lost = Runs()
    if rng.random() < 0.15:
        kind = rng.choice([name for name in LOSSES if name != "dead"])
        lost = draw_damage(
            kind, (len(data), n_times), sfreq, rng, share=between(rng, 0.01, 0.3), epoch=epoch
        )
    return Track.of_array(
        data[:, :n_times], sfreq, lost, positions=places, breaks=breaks, epoch=epoch
    )


def _fill_variance(clean, sfreq):
    """Return about each fill's error variance, and no less than is worth a repair."""
    covariance = np.cov(passed(clean, sfreq))
    typical = np.median(
        np.diag(covariance - covariance.mean(0) - covariance.mean(1)[:, None] + covariance.mean())
    )
    precision = np.linalg.inv(covariance + 3 * typical + 0.02 * typical * np.eye(len(clean)))
    return np.maximum(1 / np.diag(precision), 0.1 * typical)


def _labels(power, whole_power, kind, lasting, doubtful, events):
    """Return the labels of channels and of windows. Powers are over the error variance of a fill.

    A fault is a positive where it is larger than that error, and no negative unless far smaller.
    """
    whole = lasting >= 0
    is_plain = whole_power > np.where(np.isin(lasting, _REPLACED), 0.7, 1.5)
    weight = np.where(
        whole, is_plain, (doubtful.mean(0) < 0.3) & (np.mean(kind >= 0, axis=0) < 0.75)
    )
    channels = Labels(
        lasting.astype(np.int8), weight * (1 + 0.5 * ~whole * (np.median(events, axis=0) > 1))
    )

    nearby = maximum_filter1d(power, 3, axis=0)
    positive = (kind >= 0) & (
        np.where(np.isin(kind, _REPLACED), 3 * nearby, np.minimum(3 * power, nearby)) > 1
    )
    negative = ~positive & (maximum_filter1d(power, 2, axis=0) < 0.25) & ~doubtful
    # A brief fault is as much one case as a long one.
    runs = Runs.from_mask(positive.T)
    weight = negative * (1.0 + (events > 3))
    weight.T[positive.T] = np.clip(np.sqrt(16 / runs.length), 0.5, 3).repeat(runs.length)
    weight[:, whole] = 0
    return channels, Labels(np.where(positive, kind, -1).astype(np.int8), weight)
