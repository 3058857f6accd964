"""Measure what each step of a pipeline gains on real studies, with no fault added.

    python benchmarks/pipeline.py [--subject 1 2]

EEGCOMPLETE_DATA names the data folder. The study is PhysioNet's motor imagery: three runs of each
person, and the response to the cue. Every arm is band-passed from 0.5 to 40 Hz and gets an average
reference. A second study, UCI's responses to pictures, has epochs of 1 s: it gets a low-pass at
40 Hz and no ICA, and its amplitude is that from 0.15 to 0.2 s. Cells are means over people, with
their standard errors.

SME          The standardized measurement error (Luck et al. 2021) of the mean amplitude from 0.3 to
             0.5 s, as RMS over channels, beside that of the first arm.
Reliability  The correlation between the averages of two random halves of the trials.
Trials       The share whose peak-to-peak amplitude stays under 200 µV in all channels. The other
             columns use all trials.
"""

import argparse
import os
import warnings
from pathlib import Path

import mne
import numpy as np
from common import SUBJECTS, heading, row
from pyprep import NoisyChannels
from scipy.stats import sem, zscore

import eegcomplete
from eegcomplete import datasets
from eegcomplete.datasets.head import standard_montage

LIMIT = 200e-6  # volts


def by_pyprep(run):
    finder = NoisyChannels(run.copy().notch_filter(60), random_state=0)
    finder.find_all_bads()
    run = run.copy()
    run.info["bads"] = [str(name) for name in finder.get_bads()]
    return run


def filtered(runs):
    runs = [run.copy().interpolate_bads().filter(0.5, 40).set_eeg_reference() for run in runs]
    return mne.concatenate_raws(runs)


def without_eyes(raw):
    """Remove the components that follow the electrodes above the eyes."""
    ica = mne.preprocessing.ICA(20, random_state=0).fit(raw.copy().filter(1, None), decim=4)
    eyes, _ = ica.find_bads_eog(raw, ["Fp1", "Fp2"], threshold=0.5, measure="correlation")
    return ica.apply(raw.copy(), exclude=eyes)


def cued(raw):
    """Return the `outcomes` of the responses to the cues."""
    events = mne.events_from_annotations(raw, {"T1": 1, "T2": 2})[0]
    return outcomes(mne.Epochs(raw, events, None, -0.2, 0.8, preload=True), 0.3, 0.5)


def outcomes(epochs, tmin, tmax):
    """Return the log of the SME, the split-half reliability, and the share of quiet trials."""
    amplitudes, waves = epochs.get_data(tmin=tmin, tmax=tmax).mean(2), epochs.get_data(tmin=0.05)
    rng, alike = np.random.default_rng(0), []
    for _ in range(100):
        halves = np.array_split(rng.permutation(len(waves)), 2)
        alike.append(np.prod([zscore(waves[half].mean(0), 1) for half in halves], 0).mean())
    quiet = np.count_nonzero(np.ptp(epochs.get_data(), axis=2).max(1) < LIMIT) / len(
        epochs.drop_log
    )
    return np.log(np.mean(sem(amplitudes) ** 2)) / 2, np.mean(alike), quiet


def person(subject):
    """Return each arm's outcomes, and the share of the samples that it replaced."""
    runs = [datasets.load("motor_imagery", subject=subject, run=run) for run in (4, 8, 12)]
    (repaired, logs), marked = eegcomplete.repair_runs(runs, detect="all"), [*map(by_pyprep, runs)]
    arms = {
        "No repair": (runs, 0),
        "eegcomplete": (repaired, np.mean([log.repaired.mean() for log in logs])),
        "pyprep": (marked, np.mean([len(run.info["bads"]) / 64 for run in marked])),
    }
    found = {}
    for name, (own, replaced) in arms.items():
        raw = filtered(own)
        found[name] = *cued(raw), replaced
        found[f"{name}, then ICA"] = *cued(without_eyes(raw)), replaced
    return found


def viewer(path):
    """Do as `person` for one file of the visual study."""
    with np.load(path) as file:
        info = mne.create_info(list(file["names"]), 256.0, "eeg").set_montage(standard_montage())
        epochs = mne.EpochsArray(file["data"].astype(float) * 1e-6, info)
    (repaired, log), marked = eegcomplete.repair(epochs, detect="all"), epochs.copy()
    joined = np.hstack(epochs.copy().apply_baseline((None, None)).get_data())
    marked.info["bads"] = by_pyprep(mne.io.RawArray(joined, info)).info["bads"]
    arms = {
        "No repair": (epochs, 0),
        "eegcomplete": (repaired, log.repaired.mean()),
        "pyprep": (marked, len(marked.info["bads"]) / len(info.ch_names)),
    }
    found = {}
    for name, (own, replaced) in arms.items():
        own.interpolate_bads().apply_baseline((None, None)).filter(None, 40).set_eeg_reference()
        found[name] = *outcomes(own.apply_baseline((0, 0.04)), 0.15, 0.2), replaced
    return found


def table(title, people):
    heading(title, "Arm", "SME", "Reliability", "Trials", "Samples replaced")
    plain = np.array([one["No repair"] for one in people])
    for name in people[0]:
        found = np.array([one[name] for one in people])
        change, error = (found - plain).mean(0), sem(found - plain)
        row(
            name,
            f"{np.expm1(change[0]):+.0%} ± {error[0]:.0%}",
            f"{found[:, 1].mean():.3f} ({change[1]:+.3f} ± {error[1]:.3f})",
            f"{found[:, 2].mean():.0%}",
            f"{found[:, 3].mean():.1%}",
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--subject", type=int, nargs="+", default=SUBJECTS)
    subjects = parser.parse_args().subject
    mne.set_log_level("ERROR")
    warnings.simplefilter("ignore")
    paths = sorted(Path(os.environ["EEGCOMPLETE_DATA"], "uci").glob("*.npz"))
    table("Responses to pictures", [viewer(path) for path in paths])
    table("Motor imagery", [person(subject) for subject in subjects])


if __name__ == "__main__":
    main()
