"""Measure what a repair does to a study's results when 20% of the channel-epochs are lost.

    python benchmarks/study.py [--part erp p300 coherence csp sessions] [--repeats 3] [--method tt]

EEGCOMPLETE_DATA names the data folder. The losses fall anywhere, which leaves few whole epochs, or
all in half of the epochs, so that dropping keeps the other half. The epochs are high-passed at
0.5 Hz. Repairs have the default settings, and see no labels. A cell is the mean and the standard
deviation over the draws of the damage; it is "n/a" where too few epochs remained in one of them.

erp        The error of the average, relative to that of the undamaged epochs, after a baseline.
p300       Target less standard, within 50 ms of the undamaged data's peak from 0.25 to 0.6 s.
coherence  From 8 to 30 Hz, between each channel and its four nearest: over all epochs, and over
           those in which the channel was lost.
csp        Left or right hand imagined, in three subjects: 4 CSP filters from 7 to 30 Hz and LDA,
           by repeated five-fold cross-validation.
sessions   No damage is added. Twelve people's three runs of motor imagery are repaired with
           detect="all", one by one and as sessions. The measurement error is the pages'.
"""

import argparse
import warnings
from functools import partial

import mne
import numpy as np
from common import choices, epochs, flat, heading, row
from scipy.linalg import eigh
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import RepeatedStratifiedKFold

import eegcomplete
from eegcomplete import datasets
from eegcomplete.recordings import channels, classical
from eegcomplete.recordings.joint import replaced_channels
from eegcomplete.recordings.layout import Layout
from eegcomplete.recordings.outcomes import Outcomes

SHARE = 0.2
LAYOUTS = {"anywhere": 1.0, "in half the epochs": 0.5}  # the share of epochs that can be hit
FOLDS = 5


def lose(inst, hit, rng):
    """Return an (epochs, channels) mask."""
    lost = np.zeros((len(inst), len(inst.ch_names)), bool)
    some = rng.permutation(len(inst))[: round(hit * len(inst))]
    chosen = rng.permutation(lost[some].size) < SHARE * lost.size
    lost[some] = chosen.reshape(len(some), -1)
    return lost


def versions(inst, lost, method):
    """Yield each treatment's name, the epochs that it keeps, and their data."""
    everyone, whole, truth = np.arange(len(inst)), np.flatnonzero(~lost.any(1)), inst.get_data()
    yield "undamaged", everyone, truth
    yield "dropped epochs", whole, truth[whole]
    damaged = inst.copy()
    damaged.get_data(copy=False)[lost] = np.nan
    data = flat(damaged)
    filled = classical.spline(data, np.isnan(data), channels.positions(inst.info))
    yield "spline", everyone, Layout.of(inst).unflatten(filled)
    for name, fill in ((method, "mean"), (f"{method}, draw", "draw")):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Not repaired")
            repaired, log = eegcomplete.repair(damaged, method=method, fill=fill)
        yield name, log.selection, repaired.get_data()


def study(args, title, columns, sessions, measure):
    """Print ``measure(inst, lost, kept, data)``, averaged over the Epochs in ``sessions``."""
    heading(title, "Losses", "Treatment", "Epochs kept", *columns)
    for layout, hit in LAYOUTS.items():
        figures = {}
        for repeat in range(args.repeats):
            rng = np.random.default_rng([args.seed, repeat])
            for inst in sessions:
                lost = lose(inst, hit, rng)
                for name, kept, data in versions(inst, lost, args.method):
                    enough = len(kept) >= 2 * FOLDS
                    values = measure(inst, lost, kept, data) if enough else [np.nan] * len(columns)
                    figures.setdefault(name, []).append([len(kept) / len(inst), *values])
        for name, values in figures.items():
            share, *results = np.reshape(values, (args.repeats, len(sessions), -1)).mean(1).T
            row(layout, name, f"{share.mean():.0%}", *map(cell, results))


def cell(values):
    return "n/a" if np.isnan(values).any() else f"{values.mean():.3f} ± {values.std():.3f}"


def average(inst, data):
    mean = data.mean(0)
    return mean - mean[:, inst.times <= 0].mean(1, keepdims=True)


def erp_error(inst, lost, kept, data):
    truth = average(inst, inst.get_data())
    return [np.linalg.norm(average(inst, data) - truth) / np.linalg.norm(truth)]


def difference(inst, kept, data):
    target = inst.events[kept, 2] == inst.event_id["target"]
    return average(inst, data[target]) - average(inst, data[~target])


def p300_figures(inst, lost, kept, data):
    if len(np.unique(inst.events[kept, 2])) < 2:
        return [np.nan] * 3
    truth, wave = difference(inst, slice(None), inst.get_data()), difference(inst, kept, data)
    late = np.where((inst.times >= 0.25) & (inst.times <= 0.6), truth, -np.inf)
    channel, peak = np.unravel_index(late.argmax(), late.shape)
    size = 1e6 * wave[channel, np.abs(inst.times - inst.times[peak]) <= 0.05].mean()
    error = np.linalg.norm(wave - truth) / np.linalg.norm(truth)
    return [*erp_error(inst, lost, kept, data), size, error]


def coherences(inst, lost, kept, data):
    hertz = np.fft.rfftfreq(len(inst.times), 1 / inst.info["sfreq"])
    tapered = (data - data.mean(2, keepdims=True)) * np.hanning(len(inst.times))
    spectra = np.fft.rfft(tapered)[..., (hertz >= 8) & (hertz <= 30)]
    points = channels.positions(inst.info)
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(1)[:, 1:5]

    def coherence(channel, some):
        own, others = spectra[some][:, [channel]], spectra[some][:, nearest[channel]]
        power = np.sum(abs(own) ** 2, axis=0) * np.sum(abs(others) ** 2, axis=0)
        return np.mean(abs(np.sum(own * others.conj(), axis=0)) ** 2 / power)

    hit = [(channel, some) for channel, some in enumerate(lost[kept].T) if some.sum() > 1]
    return [
        np.mean([coherence(channel, slice(None)) for channel in range(len(points))]),
        np.mean([coherence(*pair) for pair in hit]) if hit else np.nan,
    ]


def csp_accuracy(inst, lost, kept, data):
    labels = inst.events[kept, 2] == inst.event_id["T1"]
    if min(labels.sum(), (~labels).sum()) < FOLDS:
        return [np.nan]
    data = mne.filter.filter_data(np.ascontiguousarray(data), inst.info["sfreq"], 7, 30)
    data = data[..., (inst.times >= 0.5) & (inst.times <= 2.5)]
    covariances, correct = data @ data.swapaxes(1, 2), []
    folds = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=4, random_state=0)
    for train, test in folds.split(labels, labels):
        left, right = (covariances[train[labels[train] == side]].mean(0) for side in (True, False))
        filters = eigh(left, left + right)[1][:, [0, 1, -2, -1]]
        features = np.log(np.sum(covariances @ filters * filters, axis=1))
        classifier = LinearDiscriminantAnalysis().fit(features[train], labels[train])
        correct.append(classifier.score(features[test], labels[test]))
    return [np.mean(correct)]


def real_sessions():
    """Print how often a channel is replaced in only some of a person's runs."""
    columns = "People with a replaced channel", "In only some runs", "Trials kept", "Error"
    heading("Real faults in the sessions of motor imagery", "Runs", *columns)
    ways = {
        "one by one": lambda runs: zip(
            *(eegcomplete.repair(r, detect="all") for r in runs), strict=True
        ),
        "as a session": partial(eegcomplete.repair_runs, detect="all"),
    }
    for name, way in ways.items():
        replaced, figures = [], []
        for subject in (1, 2, 3, *range(6, 15)):
            runs = [datasets.load("motor_imagery", subject=subject, run=n) for n in (4, 8, 12)]
            with warnings.catch_warnings(action="ignore"):
                repaired, logs = way(runs)
            replaced.append({frozenset(replaced_channels(log)) for log in logs})
            for run in zip(runs, repaired, logs, strict=True):
                pooled = Outcomes.of(*run).pooled(1e6)
                figures.append([pooled["kept"], pooled["error"]])
        kept, error = np.transpose(figures, (1, 2, 0))
        counts = sum(map(any, replaced)), sum(len(sets) > 1 for sets in replaced)
        change = np.expm1(np.log(error[1] / error[0]).mean())
        row(
            name, *map(str, counts), f"{kept[1].sum():.0f} of {kept[0].sum():.0f}", f"{change:+.1%}"
        )


def attention():
    return [epochs("attention", "square", -0.2, 0.8)]


def oddball():
    return [epochs("p300", "target|standard", -0.1, 0.7)]


def motor_imagery():
    run = partial(epochs, "motor_imagery", "T[12]", 0, 3)
    return [
        mne.concatenate_epochs([run(subject=subject, run=number) for number in (4, 8, 12)])
        for subject in (1, 2, 3)
    ]


PARTS = {
    "erp": ("ERP, EEGLAB data", ["Error of the ERP"], attention, erp_error),
    "p300": (
        "P300 data",
        ["Error of the ERP", "Size of the P300 (µV)", "Error of the difference wave"],
        oddball,
        p300_figures,
    ),
    "coherence": (
        "Coherence with neighbours, EEGLAB data",
        ["All epochs", "Where the channel was lost"],
        attention,
        coherences,
    ),
    "csp": ("CSP decoding of motor imagery", ["Accuracy"], motor_imagery, csp_accuracy),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choices(parser, part=[*PARTS, "sessions"])
    parser.add_argument("--method", choices=["tucker", "tt"], default="tucker")
    parser.add_argument("--repeats", type=int, default=3, help="draws of the damage")
    args = parser.parse_args()
    for part in args.part:
        if part == "sessions":
            real_sessions()
            continue
        title, columns, load, measure = PARTS[part]
        study(args, title, columns, load(), measure)


if __name__ == "__main__":
    main()
