"""Learn from the first half of a recording, and repair the second without looking ahead.

    python benchmarks/online.py [--recordings motor1 attention] [--seed 1]

`Stream` gets 40 ms at a time, and `Repairer` epochs of 2 s. Each error, from 1 to 40 Hz, is
divided by that of `repair` on the whole recording, or for packets by that of holding the last
sample. Speed is seconds of EEG for each second. The last table times each chunk of a simulated
stream of 64 channels at 1,000 Hz.
"""

import argparse
import time
import warnings

import mne
import numpy as np
from common import choices, heading, recording, row

import eegcomplete
from eegcomplete import datasets
from eegcomplete.recordings.validation.scoring import Scorer

NAMES = ("motor1", "motor2", "arithmetic", "attention", "p300", "openbci")
CHUNK, EPOCH = 0.04, 2.0  # seconds


def replay(model, info, data):
    """Return the repaired stream, and the seconds that each chunk took."""
    stream, step = eegcomplete.Stream(model, info), round(CHUNK * info["sfreq"])
    chunks, seconds = [], []
    for first in range(0, data.shape[1], step):
        start = time.perf_counter()
        chunks.append(stream.repair(data[:, first : first + step]))
        seconds.append(time.perf_counter() - start)
    return np.hstack(chunks), np.array(seconds)


def ratio(true, lost, ours, other, sfreq, breaks=()):
    score = Scorer(true, lost, sfreq, breaks=breaks)
    return np.sqrt(score(ours).misfit.sum() / score(other).misfit.sum())


def streamed(raw, kind, seed):
    """Return the ratio of errors, and the speed."""
    true, half = raw.get_data(), raw.n_times // 2
    lost = datasets.damage(raw, kind, random_state=seed)[1]
    lost[:, :half] = False
    data = np.where(lost, np.nan, true)
    model = eegcomplete.fit(mne.io.RawArray(true[:, :half], raw.info))
    ours, seconds = replay(model, raw.info, data[:, half:])
    if kind == "packets":
        last = np.maximum.accumulate(~lost * np.arange(raw.n_times), axis=1)
        other = np.take_along_axis(data, last, axis=1)
    else:
        other = eegcomplete.repair(mne.io.RawArray(data, raw.info), max_error=None)[0].get_data()
    ours = np.hstack([true[:, :half], ours])
    return ratio(true, lost, ours, other, raw.info["sfreq"]), raw.duration / 2 / seconds.sum()


def transformed(raw, seed):
    """Return the same for whole channels of epochs."""
    epochs = mne.make_fixed_length_epochs(raw, EPOCH, preload=True)
    true, half = epochs.get_data(), len(epochs) // 2
    lost = datasets.damage(epochs, "spans", random_state=seed)[1]
    lost[:half] = False
    data = np.where(lost, np.nan, true)
    repairer = eegcomplete.Repairer(raw.info).fit(data[:half])
    start = time.perf_counter()
    ours = repairer.transform(data[half:])
    seconds = time.perf_counter() - start
    other = eegcomplete.repair(mne.EpochsArray(data, raw.info), max_error=None)[0].get_data()
    flat = [np.hstack(array) for array in (true[half:], lost[half:], ours, other[half:])]
    breaks = np.arange(1, len(ours)) * true.shape[2]
    return ratio(*flat, raw.info["sfreq"], breaks), len(ours) * EPOCH / seconds


def accuracy(names, seed):
    columns = "Stream, spans", "Stream, packets", "Repairer"
    heading("Ratio of errors (speed)", "Recording", *columns)
    ratios = []
    for name in names:
        raw = recording(name)
        found = streamed(raw, "spans", seed), streamed(raw, "packets", seed), transformed(raw, seed)
        row(name, *(f"{error:.2f} ({speed:.0f})" for error, speed in found))
        ratios.append([error for error, _ in found])
    row("Geometric mean", *(f"{mean:.2f}" for mean in np.exp(np.log(ratios).mean(0))))


def latency(seed):
    raw = datasets.simulate(120, n_channels=64, sfreq=1000, random_state=seed)
    model, live = eegcomplete.fit(raw.copy().crop(0, 60)), raw.copy().crop(60)
    title = f"Chunks of {1000 * CHUNK:.0f} ms, 64 channels at 1,000 Hz"
    heading(title, "Damage", "Speed", "Median (ms)", "Slowest (ms)")
    for kinds in ([], ["spans"], ["packets"], ["spans", "packets"]):
        damaged = datasets.damage(live, kinds, random_state=seed)[0] if kinds else live
        seconds = replay(model, raw.info, damaged.get_data())[1]
        figures = live.duration / seconds.sum(), 1000 * np.median(seconds), 1000 * seconds.max()
        row(" and ".join(kinds) or "none", *(f"{figure:.1f}" for figure in figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    choices(parser, recordings=NAMES)
    args = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    accuracy(args.recordings, args.seed)
    latency(args.seed)
