"""Learn from the first half of a recording, and repair the second without looking ahead.

    python benchmarks/online.py [--tables faults speed] [--recordings motor1 attention] [--seed 1]

accuracy  Each error, from 1 to 40 Hz, is divided by that of `repair` on the whole recording, or for
          packets by that of holding the last sample. `Repairer` gets epochs of 2 s.
faults    Unmarked faults are added, and streamed through `Stream(detect="all")`, meegkit's ASR and
          mne-rt's detector, whose bad channels get MNE's spline. All three get the same samples,
          after the causal high-pass at 1 Hz that the peers need, and their default limits.
brain     Brain activity from right under C3 is added, and streamed with detect="all".
quality   Streams start cold at five places of each recording, with faults added or not. Then a few
          of their channels stand for a small headset, on the head and on a desk.
speed     Seconds of EEG for each second of processor time, with chunks of 40 ms.
"""

import argparse
import sys
import time
import warnings
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module

import mne
import numpy as np
from common import choices, heading, placed, recording, row
from scipy.signal import butter, lfilter, sosfilt
from unmarked import BRAIN

import eegcomplete
from eegcomplete import datasets
from eegcomplete.datasets.head import lead_field
from eegcomplete.recordings.channels import positions
from eegcomplete.recordings.validation.scoring import Scorer
from eegcomplete.signals.runs import Runs

NAMES = ("motor1", "motor2", "arithmetic", "attention", "p300", "openbci")
CHUNK, EPOCH = 0.04, 2.0  # seconds
ASR_CHUNK, DETECTOR_CHUNK = 0.25, 1.0  # seconds; mne-rt's example has the second


@cache
def calibration(name):
    raw = recording(name)
    return eegcomplete.fit(mne.io.RawArray(raw.get_data(stop=raw.n_times // 2), raw.info))


def chunks(data, seconds, sfreq):
    step = round(seconds * sfreq)
    return [data[:, first : first + step] for first in range(0, data.shape[1], step)]


def ratio(true, lost, ours, other, sfreq, breaks=()):
    score = Scorer(true, lost, sfreq, breaks=breaks)
    return np.sqrt(score(ours).misfit.sum() / score(other).misfit.sum())


def streamed(name, kind, seed, cold=False):
    """Return the ratio of errors in the second half."""
    raw = recording(name)
    true, half = raw.get_data(), raw.n_times // 2
    lost = datasets.damage(raw, kind, random_state=seed)[1]
    lost[:, :half] = False
    data = np.where(lost, np.nan, true)
    if cold:
        ours = eegcomplete.Stream(None, raw.info).repair(data)
    else:
        ours = eegcomplete.Stream(calibration(name), raw.info).repair(data[:, half:])
        ours = np.hstack([true[:, :half], ours])
    if kind == "packets":
        last = np.maximum.accumulate(~lost * np.arange(raw.n_times), axis=1)
        other = np.take_along_axis(data, last, axis=1)
    else:
        other = eegcomplete.repair(mne.io.RawArray(data, raw.info), max_error=None)[0].get_data()
    return ratio(true, lost, ours, other, raw.info["sfreq"])


def transformed(raw, seed):
    """Return the same for whole channels of epochs, and the speed."""
    epochs = mne.make_fixed_length_epochs(raw, EPOCH, preload=True)
    true, half = epochs.get_data(), len(epochs) // 2
    lost = datasets.damage(epochs, "spans", random_state=seed)[1]
    lost[:half] = False
    data = np.where(lost, np.nan, true)
    repairer = eegcomplete.Repairer(raw.info).fit(data[:half])
    start = time.process_time()
    ours = repairer.transform(data[half:])
    seconds = time.process_time() - start
    other = eegcomplete.repair(mne.EpochsArray(data, raw.info), max_error=None)[0].get_data()
    flat = [np.hstack(array) for array in (true[half:], lost[half:], ours, other[half:])]
    breaks = np.arange(1, len(ours)) * true.shape[2]
    return ratio(*flat, raw.info["sfreq"], breaks), len(ours) * EPOCH / seconds


def accuracy(names, seed):
    columns = "Stream, spans", "With no calibration", "Stream, packets", "Repairer", "Its speed"
    heading("Ratio of errors", "Recording", *columns)
    table = []
    for name in names:
        spans = streamed(name, "spans", seed), streamed(name, "spans", seed, cold=True)
        table.append([*spans, streamed(name, "packets", seed), *transformed(recording(name), seed)])
        row(name, *(f"{figure:.2f}" for figure in table[-1]))
    row("Geometric mean", *(f"{mean:.2f}" for mean in np.exp(np.log(table).mean(0))))


def by_stream(earlier, data, info):
    """Return the output, and which samples were changed or flagged. So do the next three."""
    stream = eegcomplete.Stream(eegcomplete.fit(mne.io.RawArray(earlier, info)), info, detect="all")
    return stream.repair(data), stream.report.filled | stream.report.unreliable


def by_cold_stream(earlier, data, info):
    stream = eegcomplete.Stream(None, info, detect="all")
    stream.repair(earlier)
    return stream.repair(data), stream.report.filled | stream.report.unreliable


def by_asr(earlier, data, info):
    """ASR names no channel, so it counts as having found what it changes by over half the RMS."""
    from meegkit.asr import ASR

    asr = ASR(sfreq=info["sfreq"])
    parts = chunks(1e6 * data, ASR_CHUNK, info["sfreq"])
    with redirect_stdout(sys.stderr):
        asr.fit(1e6 * earlier)
        out = np.hstack([asr.transform(part) for part in parts]) / 1e6
    return out, np.abs(out - data) > earlier.std(1, keepdims=True) / 2


def by_detector(earlier, data, info):
    """A window's verdict holds for that window, as if the output waited for it."""
    from mne_rt.tools.bad_channel_detector import BadChannelDetector

    # In mne-rt 1.2 the fourth criterion divides a correlation by the samples, and fails all.
    detector, out, found = BadChannelDetector(info, ["flat", "variance", "hf_noise"]), [], []
    for part in chunks(earlier, DETECTOR_CHUNK, info["sfreq"]):
        detector.update(part)
    for part in chunks(data, DETECTOR_CHUNK, info["sfreq"]):
        raw = mne.io.RawArray(part.copy(), info.copy())
        raw.info["bads"] = detector.update(part)
        found.append(np.isin(raw.ch_names, raw.info["bads"])[:, None].repeat(part.shape[1], 1))
        out.append((raw.interpolate_bads() if raw.info["bads"] else raw).get_data())
    return np.hstack(out), np.hstack(found)


# Each with the seconds of samples that it must have before it returns the first of them.
METHODS = {
    "Stream": (by_stream, 0),
    "Stream, no calibration": (by_cold_stream, 0),
    "meegkit ASR": (by_asr, ASR_CHUNK),
    "mne-rt and spline": (by_detector, DETECTOR_CHUNK),
}


def delays(mask, found, sfreq, chunk):
    """Return the seconds from each fault's start to the verdict on it; inf if it ends first."""
    step, runs, seconds = max(round(chunk * sfreq), 1), Runs.from_mask(mask), []
    for channel, start, stop in zip(runs.channel, runs.start, runs.stop, strict=True):
        hits = start + np.flatnonzero(found[channel, start:stop])
        seconds.append((hits[0] // step * step + step - start) / sfreq if len(hits) else np.inf)
    return seconds


def with_fault(name, fault, seed):
    """Yield, for each method, its error over that of no repair, its delays and its false share."""
    raw = recording(name)
    true, sfreq, half = raw.get_data(), raw.info["sfreq"], raw.n_times // 2
    spoiled, mask = datasets.damage(
        mne.io.RawArray(true[:, half:], raw.info), fault, random_state=seed
    )
    high_pass = butter(2, 1, "high", fs=sfreq, output="sos")
    true, data = (
        sosfilt(high_pass, each - true[:, :1])
        for each in (true, np.hstack([true[:, :half], spoiled.get_data()]))
    )
    (earlier, data), true = np.split(data, [half], axis=1), true[:, half:]

    def error(values):
        return np.linalg.norm(mne.filter.filter_data(values - true, sfreq, 1, 40))

    for method, chunk in METHODS.values():
        out, found = method(earlier, data, raw.info)
        yield error(out) / error(data), delays(mask, found, sfreq, chunk), found[~mask].mean()


def faults(names, seed):
    with warnings.catch_warnings():  # whose filters the imports change
        for peer in ("mne_rt", "meegkit"):  # mne-rt fails to import once meegkit has loaded PyTorch
            import_module(peer)
    columns = "Error over no repair", "Found", "Median delay (s)", "Sound samples touched"
    heading("Unmarked faults", "Fault", "Method", *columns)
    for fault in ("pops", "bursts", "loose", "noisy", "floating"):
        results = [[*with_fault(name, fault, seed)] for name in names if placed(name)]
        for method, own in zip(METHODS, zip(*results, strict=True), strict=True):
            errors, seconds, false = zip(*own, strict=True)
            seconds = np.concatenate(seconds)
            timely = seconds[np.isfinite(seconds)]
            row(
                fault,
                method,
                f"{np.exp(np.log(errors).mean()):.2f}",
                f"{len(timely)} of {len(seconds)}",
                f"{np.median(timely):.2f}" if len(timely) else "",
                f"{np.mean(false):.1%}",
            )


def kept(name, seed):
    """Yield the share that a stream keeps of each event in the cortex right under C3."""
    raw = recording(name)
    true, sfreq = raw.get_data(start=raw.n_times // 2), raw.info["sfreq"]
    size = np.median(mne.filter.filter_data(true, sfreq, 1, None).std(1))
    outward = positions(raw.info)[raw.ch_names.index("C3")][None]
    outward /= np.linalg.norm(outward)
    field = lead_field(raw.info, 0.07 * outward, outward)

    def repaired(data):
        return eegcomplete.Stream(calibration(name), raw.info, detect="all").repair(data)

    without = repaired(true)
    for event in BRAIN.values():
        course = event(raw.times[: true.shape[1]], sfreq, np.random.default_rng(seed))
        added = size * field / np.abs(field).max() * course
        yield np.vdot(repaired(true + added) - without, added) / np.vdot(added, added)


def brain(names, seed):
    heading("Share of added brain activity that is kept", "Recording", *BRAIN)
    for name in filter(placed, names):
        label = f"{name}, {len(recording(name).ch_names)} channels"
        row(label, *(f"{share:.0%}" for share in kept(name, seed)))


def cold_states(data, info):
    stream = eegcomplete.Stream(None, info)
    stream.repair(data)
    return [*stream.quality.values()]


def small_headsets(starts, rng):
    heading("Electrodes of a small headset that are fine", "Channels", "On a head", "On a desk")
    for count in (3, 4, 5):
        head, desk = [], []
        for raw in starts:
            few = raw.copy().pick(rng.permutation(raw.ch_names)[:count].tolist())
            head += cold_states(few.get_data(), few.info)
            noise = 1e-6 * lfilter([1], [1, -0.9], rng.normal(size=(count + 1, raw.n_times)))
            desk += cold_states(noise[1:] + rng.uniform(0.5, 2, (count, 1)) * noise[0], few.info)
        row(str(count), *(f"{states.count('fine')} of {len(states)}" for states in (head, desk)))


def quality(names, seed):
    heading("Electrodes that are not fine after five seconds", "Added", "Faulty", "Others")
    starts = [recording(name).copy().crop(at, at + 5) for name in names for at in range(0, 50, 10)]
    rng = np.random.default_rng(seed)
    for fault in ("nothing", "noisy", "floating", "no head"):
        flagged, faulty = [], []
        for number, raw in enumerate(starts):
            data, mask = raw.get_data(), np.full(len(raw.ch_names), fault == "no head")
            if fault == "no head":  # independent noise whose spectrum falls as EEG's does
                data = 1e-6 * lfilter([1], [1, -0.9], rng.normal(size=data.shape))
            elif fault != "nothing":
                spoiled, where = datasets.damage(raw, fault, random_state=seed + number)
                data, mask = spoiled.get_data(), where.any(1)
            flagged += [state != "fine" for state in cold_states(data, raw.info)]
            faulty += mask.tolist()
        parts = [np.array(flagged)[np.array(faulty) == side] for side in (True, False)]
        row(fault, *(f"{part.sum()} of {len(part)}" for part in parts))
    small_headsets(starts, rng)


def timed(model, raw, kinds, seed, **options):
    """Return the speed, and the milliseconds by the clock of the slowest chunk."""
    data = (datasets.damage(raw, kinds, random_state=seed)[0] if kinds else raw).get_data()
    stream, slowest = eegcomplete.Stream(model, raw.info, **options), 0
    start = time.process_time()
    for chunk in chunks(data, CHUNK, raw.info["sfreq"]):
        before = time.perf_counter()
        stream.repair(chunk)
        slowest = max(slowest, time.perf_counter() - before)
    return f"{raw.duration / (time.process_time() - start):.0f} ({1000 * slowest:.0f})"


def speed(names, seed):
    columns = "Spans", "Packets", "Scattered", 'Faults, "all"', "Spans, no calibration"
    heading("Times real time (slowest chunk in ms)", "Stream", *columns)
    streams = {name: recording(name) for name in names}
    streams["simulated"] = datasets.simulate(60, n_channels=256, sfreq=1000, random_state=seed)
    for name, raw in streams.items():
        model = eegcomplete.fit(raw.copy().crop(0, raw.duration / 2))
        live = raw.copy().crop(raw.duration / 2)
        row(
            f"{name}, {len(raw.ch_names)} channels at {raw.info['sfreq']:g} Hz",
            *(timed(model, live, kind, seed) for kind in ("spans", "packets", "scattered")),
            timed(model, live, ["loose", "bursts", "pops"], seed, detect="all"),
            timed(None, raw, "spans", seed),
        )


if __name__ == "__main__":
    tables = {
        "accuracy": accuracy,
        "faults": faults,
        "brain": brain,
        "quality": quality,
        "speed": speed,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choices(parser, tables=tables, recordings=NAMES)
    args = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    for table in args.tables:
        tables[table](args.recordings, args.seed)
