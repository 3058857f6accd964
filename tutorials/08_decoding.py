"""
8. Decode with bad channels
===========================

One decoder for several people needs the same channels from all of them, and each has lost a
different one. :class:`~eegcomplete.Repairer` fills them inside the cross-validation, so that no
test trial informs a fill. We compare it with dropping those channels, and with MNE's spline.
"""

# %%
# Load left- and right-hand trials
# --------------------------------
# Three people with three runs each, on 15 channels over the motor cortex, from 8 to 30 Hz.

import os

import matplotlib.pyplot as plt
import mne
import numpy as np
from mne.decoding import CSP
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline

import eegcomplete
from eegcomplete import datasets

BADS = {1: "C4", 2: "C3", 3: "CP4"}  # the channel that each person loses
CHANNELS = [row + place for row in ("FC", "C", "CP") for place in "31z24"]
RUNS, REAL = (4, 8, 12), bool(os.environ.get("EEGCOMPLETE_DATA"))


def recorded(subject, run):
    raw = datasets.load("motor_imagery", subject=subject, run=run).pick(CHANNELS).filter(8, 30)
    events, _ = mne.events_from_annotations(raw, {"T1": 0, "T2": 1})
    return mne.Epochs(raw, events, tmin=0.5, tmax=2.5, baseline=None, preload=True)


def simulated(subject, run):
    """Add a rhythm over C3 or C4, as the class says, to simulated background EEG."""
    raw = datasets.simulate(
        32, n_channels=64, sfreq=100, subject=subject, random_state=run * 10 + subject
    )
    epochs = mne.make_fixed_length_epochs(raw.pick(CHANNELS).filter(8, 30), 2, preload=True)
    rng, side = np.random.default_rng([subject, run]), np.arange(len(epochs)) % 2
    places = np.array([channel["loc"][:3] for channel in epochs.info["chs"]])
    centres = places[[CHANNELS.index("C3"), CHANNELS.index("C4")]]
    patterns = np.exp(-np.sum((places - centres[:, None]) ** 2, axis=2) / 0.04**2)
    waves = np.sin(2 * np.pi * (11 * epochs.times + rng.random((len(side), 1))))
    rhythm = rng.rayleigh(4e-6, (len(side), 1, 1)) * patterns[side, :, None] * waves[:, None]
    epochs.events[:, 2] = side
    return epochs.apply_function(lambda data: data + rhythm, channel_wise=False)


mne.set_log_level("WARNING")
print("Real EEG: imagined hand movements (Schalk et al. 2004)" if REAL else "Simulated EEG")
parts = [
    (subject, run, (recorded if REAL else simulated)(subject, run))
    for subject in BADS
    for run in RUNS
]
for subject, _, epochs in parts:  # people differ in amplitude, which no label is needed to undo
    size = epochs.copy().drop_channels(BADS[subject]).get_data().std()
    epochs.apply_function(lambda data, size: data * 10e-6 / size, channel_wise=False, size=size)
info = parts[0][2].info
truth = np.concatenate([epochs.get_data() for *_, epochs in parts])
labels = np.concatenate([epochs.events[:, 2] for *_, epochs in parts])
subjects, runs = np.repeat([part[:2] for part in parts], [len(part[2]) for part in parts], 0).T

# %%
# Lose a channel in each person
# -----------------------------
# In an array, NaN marks what is lost. The spline needs no training, so it is applied beforehand.

lost = np.array([BADS[subject] for subject in subjects])[:, None] == info.ch_names
damaged = np.where(lost[..., None], np.nan, truth)

splined = []
for subject, _, epochs in parts:
    epochs.info["bads"] = [BADS[subject]]
    splined.append(epochs.interpolate_bads(origin=(0, 0, 0.04)).get_data())
splined = np.concatenate(splined)

# %%
# Cross-validate
# --------------
# Each fold holds out one run of everyone. The ``Repairer`` learns each channel from the training
# trials of the people who have it, and then repairs every trial by itself.


def accuracy(data, *first):
    decoder = make_pipeline(*first, CSP(4), LinearDiscriminantAnalysis())
    guesses = cross_val_predict(decoder, data, labels, groups=runs, cv=LeaveOneGroupOut())
    return np.mean(guesses == labels)


scores = {
    "Nothing lost": accuracy(truth),
    "Dropped in all": accuracy(damaged[:, ~lost.any(0)]),
    "Spline": accuracy(splined),
    "Repairer": accuracy(damaged, eegcomplete.Repairer(info)),
}
errors = [np.sqrt(score * (1 - score) / len(labels)) for score in scores.values()]
for (name, score), error in zip(scores.items(), errors, strict=True):
    print(f"{name:15}{score:.2f} ± {error:.2f}")

fig, axes = plt.subplots(figsize=(6, 2.5), layout="constrained")
axes.errorbar(list(scores.values()), list(scores), xerr=errors, fmt="ko")
axes.axvline(0.5, color="gray", ls=":")
axes.set(xlabel=f"Accuracy on {len(labels)} trials, with its standard error", ylim=(3.5, -0.5))
plt.show()

# %%
# Read the result with care
# -------------------------
# One decoder for three people is a weak one, and differences within a standard error or two are
# chance. Expect them to be small: a fill is made from the other channels, so it gives a linear
# decoder little that those do not hold. What it does give is one set of channels for any number of
# people, where dropping soon leaves none. Here are the fills themselves, on the last run:

train, test = runs != RUNS[-1], runs == RUNS[-1]
repaired, report = eegcomplete.Repairer(info).fit(damaged[train]).repair(damaged[test])
hidden = truth[test][lost[test]]
for name, filled in (("Spline", splined[test]), ("Repairer", repaired)):
    error = np.linalg.norm(filled[lost[test]] - hidden) / np.linalg.norm(hidden)
    print(f"{name:9} relative error {error:.2f}")
print(report)
