"""Score the one call on unmarked electrode faults, kind by kind, beside three other tools.

    python benchmarks/faults.py [--fault pops] [--recording motor1] [--tool eegcomplete]

EEGCOMPLETE_DATA names the data folder. Faults are added to a minute of real EEG from people whom
the search was not trained on; "attention" is from a lab that it never saw. The data are high-passed
at 1 Hz first, as the other tools need. The error is the RMS difference from the recording without
the added faults, over all samples, so whatever else a tool replaces counts too. It is given over
the error of no repair, as a geometric mean over the recordings.
"""

import argparse
import warnings
import zlib

import mne
import numpy as np
from common import SUBJECTS, choices, heading, recording, row
from unmarked import BRAIN, KNOWN, NEW

import eegcomplete
from eegcomplete.datasets.head import lead_field
from eegcomplete.recordings.channels import positions

RECORDINGS = "motor1", "arithmetic", "attention"
SECONDS = 60


def interpolated(raw, bads):
    raw = raw.copy()
    raw.info["bads"] = [str(name) for name in bads]
    return raw.interpolate_bads()


def by_pyprep(raw):
    """Every criterion, RANSAC included, and then the spline."""
    from pyprep import NoisyChannels

    finder = NoisyChannels(raw.copy(), random_state=0)
    finder.find_all_bads(ransac=True)
    return interpolated(raw, finder.get_bads())


def by_lof(raw):
    neighbours = min(20, len(raw.ch_names) // 2)
    return interpolated(raw, mne.preprocessing.find_bad_channels_lof(raw, neighbours))


def by_autoreject(raw):
    """Interpolate up to a quarter of the channels in each second, and drop nothing."""
    from autoreject import AutoReject

    epochs = mne.make_fixed_length_epochs(raw, 1.0, preload=True)
    finder = AutoReject([len(raw.ch_names) // 4], [1.0], cv=3, random_state=0, verbose=False)
    log = finder.fit(epochs).get_reject_log(epochs)
    log.bad_epochs[:] = False
    return mne.io.RawArray(np.hstack(finder.transform(epochs, reject_log=log).get_data()), raw.info)


TOOLS = {
    "eegcomplete": lambda raw: eegcomplete.repair(raw, detect="all", max_error=None)[0],
    "pyprep": by_pyprep,
    "LOF": by_lof,
    "autoreject": by_autoreject,
}


def minute(name):
    """Return a minute of a recording, high-passed, and the median channel's RMS."""
    raw = recording(name).copy().filter(1, None)
    data = raw.get_data(stop=round(SECONDS * raw.info["sfreq"]))
    return mne.io.RawArray(data, raw.info), np.median(data.std(1))


def kept(name, event, tools, seed):
    """Return the share that each tool keeps of an event in the cortex right under C3."""
    (raw, size), rng = minute(name), np.random.default_rng(seed)
    outward = positions(raw.info)[raw.ch_names.index("C3")][None]
    outward /= np.linalg.norm(outward)
    field = lead_field(raw.info, 0.07 * outward, outward)
    added = size * field / np.abs(field).max() * BRAIN[event](raw.times, raw.info["sfreq"], rng)
    pair = raw, mne.io.RawArray(raw.get_data() + added, raw.info)
    results = ([TOOLS[tool](one).get_data() for one in pair] for tool in tools)
    return [
        np.vdot(with_it - without, added) / np.vdot(added, added) for without, with_it in results
    ]


def spoiled(name, fault, seed):
    """Return a minute of a recording, and a copy with the fault."""
    true, size = minute(name)
    sfreq, data = true.info["sfreq"], true.get_data()
    faulty = data / size
    (KNOWN | NEW)[fault](
        faulty, sfreq, np.random.default_rng([seed, zlib.crc32(f"{name}{fault}".encode())])
    )
    return true, mne.io.RawArray(np.where(faulty == data / size, data, size * faulty), true.info)


def errors(name, fault, tools, seed):
    """Return each tool's error over that of no repair."""
    true, faulty = spoiled(name, fault, seed)
    results = [faulty, *(TOOLS[tool](faulty) for tool in tools)]
    none, *found = ((raw.get_data() - true.get_data()).std(1) for raw in results)
    return np.linalg.norm(found, axis=1) / np.linalg.norm(none)


def listed(name, fault, seed):
    """Yield the probability of each listed fault, and whether it lies on an added one.

    What is listed without the added faults too may be a true fault, and is left out.
    """
    true, faulty = spoiled(name, fault, seed)
    added, own = faulty.get_data() != true.get_data(), eegcomplete.find_faults(true).mask
    for fault in eegcomplete.find_faults(faulty).table:
        where = true.ch_names.index(fault["channel"]), slice(fault["start"], fault["stop"])
        if added[where].any() or not own[where].any():
            yield fault["probability"], added[where].any()


def understated(name, fault, seed):
    """Yield the true error over the expected one, for each spoiled channel that was replaced."""
    true, faulty = spoiled(name, fault, seed)
    repaired, log = eegcomplete.repair(faulty, detect="all", max_error=None)
    wrong = mne.filter.filter_data(repaired.get_data() - true.get_data(), true.info["sfreq"], 1, 40)
    for index in np.flatnonzero((log.repaired & (faulty.get_data() != true.get_data())).any(1)):
        if expected := log.expected_error_uv[true.ch_names[index]]:  # none, if it was rewired
            yield 1e6 * np.sqrt(np.mean(wrong[index, log.repaired[index]] ** 2)) / expected


def bridges(subject):
    """Count the bridged pairs of a person that we name, that MNE names, and that both do."""
    raw = eegcomplete.datasets.load("motor_imagery", subject=subject)
    pairs = mne.preprocessing.compute_bridged_electrodes(raw)[0]
    theirs = {frozenset(raw.ch_names[index] for index in pair) for pair in pairs}
    ours = set(map(frozenset, eegcomplete.find_faults(raw).bridged))
    return len(ours), len(theirs), len(ours & theirs)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choices(parser, fault=KNOWN | NEW, recording=RECORDINGS, tool=TOOLS)
    args = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    heading("Error over that of no repair", "Fault", *args.tool)
    for fault in args.fault:
        ratios = [errors(name, fault, args.tool, args.seed) for name in args.recording]
        means = np.exp(np.log(np.clip(ratios, 0.01, None)).mean(0))
        row(fault + " (new)" if fault in NEW else fault, *(f"{mean:.2f}" for mean in means))
    heading(
        "Share of added brain activity that is kept, in the worst recording", "Event", *args.tool
    )
    for event in BRAIN:
        shares = [kept(name, event, args.tool, args.seed) for name in args.recording]
        row(event, *(f"{share:.0%}" for share in np.min(shares, axis=0)))
    if "eegcomplete" in args.tool:
        heading("Are the probabilities true?", "Stated", "Faults listed", "Added ones among them")
        cases = [(name, fault) for name in args.recording for fault in args.fault]
        stated, true = np.transpose([pair for case in cases for pair in listed(*case, args.seed)])
        for low, high in ((0.75, 0.9), (0.9, 0.99), (0.99, 1)):
            some = true[(stated > low) & (stated <= high)]
            row(f"{low} to {high}", str(len(some)), f"{some.mean():.0%}")
        heading("True error over the expected one", "Kinds", "Channels", "Median", "Nine in ten")
        for label, kinds in (("Known", KNOWN), ("New", NEW)):
            own = [case for case in cases if case[1] in kinds]
            if ratios := [ratio for case in own for ratio in understated(*case, args.seed)]:
                row(label, str(len(ratios)), *(f"{q:.2f}" for q in np.quantile(ratios, [0.5, 0.9])))
        heading("Bridged pairs in the motor imagery study, as recorded", "Ours", "MNE's", "Both")
        row(*map(str, np.sum([bridges(subject) for subject in SUBJECTS], axis=0)))


if __name__ == "__main__":
    main()
