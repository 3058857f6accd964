"""
3. Save trials in an ERP study
==============================

One bad channel need not cost a trial. Here `autoreject <https://autoreject.github.io>`_ finds the
bad channels of each trial, and ``repair`` fills them.
"""

# %%
# Load and epoch
# --------------
# autoreject judges peak-to-peak amplitudes, so it needs filtered epochs. Damage that you can mark
# in the continuous data is better repaired before that, as in :doc:`02_pipeline`.

# sphinx_gallery_thumbnail_number = 2
import os

import autoreject
import matplotlib.pyplot as plt
import mne
import numpy as np

import eegcomplete
from eegcomplete import datasets, viz

FILE = None  # your own filtered epochs with electrode positions, such as "sub-01_epo.fif"
CONDITION, CHANNEL = "target", "Pz"  # the response to compare

mne.set_log_level("WARNING")
if FILE:
    truth = mne.read_epochs(FILE).pick("eeg", exclude="bads")
else:
    if os.environ.get("EEGCOMPLETE_DATA"):
        print("Real EEG: EEGLAB's visual attention task (Delorme and Makeig 2004)")
        raw, names = datasets.load("attention").pick("eeg"), {"square": 1}
    else:
        print("Simulated EEG")
        raw, names = datasets.simulate(400, sfreq=128, blinks=False), {"target": 1}
    events, _ = mne.events_from_annotations(raw, names)
    truth = mne.Epochs(raw.filter(0.5, 30), events, {"target": 1}, -0.2, 0.8, preload=True)

# %%
# We add electrode pops to three channel-trials in a hundred, so that we know the truth under them.

rng = np.random.default_rng(0)
popped = rng.random((len(truth), len(truth.ch_names))) < 0.03
since = truth.times - rng.uniform(0, truth.tmax, (*popped.shape, 1))
heights = 300e-6 * popped * rng.choice([-1, 1], popped.shape)
pops = heights[..., None] * (since > 0) * np.exp(-since / 0.2)
epochs = truth.copy().apply_function(lambda data: data + pops, channel_wise=False)

# %%
# Find the damage, and repair it
# ------------------------------
# Pass autoreject's log as ``missing``. Trials that it gives up on are dropped, as it would drop
# them. In the others, every channel that it found bad is repaired.

finder = autoreject.AutoReject(
    n_interpolate=[4],  # a single choice of each, and few folds, to be quick
    consensus=[0.5],
    cv=3,
    thresh_method="random_search",
    random_state=0,
    verbose=False,
)
reject_log = finder.fit(epochs).get_reject_log(epochs)

repaired, log = eegcomplete.repair(epochs, missing=reject_log)
print(log)
fig = viz.plot_damage(log)

# %%
# The map shows more than the pops: autoreject also marks trials in which a channel is merely large,
# and for some channels those are many. The summary's suspects, if any, hold faults that it missed.
#
# Order, events and metadata are kept, and ``log.selection`` lists the trials that remain. Event
# names never inform a fill. Still, with several conditions, check ``log.share_by_condition()``: one
# that was repaired much more than another can bias their contrast.
#
# Compare with dropping and interpolating
# ---------------------------------------
# The two usual courses are to drop every trial with a pop, or to let autoreject interpolate by
# splines. The truth is the average of all trials before we added the pops, and an error is the RMS
# difference from it over its own RMS.

results = {
    "Drop trials": epochs.copy().drop(popped.any(axis=1)),
    "Interpolate": finder.transform(epochs, reject_log=reject_log),
    "Repair": repaired,
}
true_erp = truth[CONDITION].average()

fig, axes = plt.subplots(figsize=(8.5, 3.5), layout="constrained")
axes.plot(truth.times, true_erp.get_data(CHANNEL, units="uV")[0], "0.75", lw=4, label="Truth")
for (name, result), color in zip(results.items(), ["C1", "C2", "C0"], strict=True):
    erp = result[CONDITION].average()
    error = np.linalg.norm(erp.data - true_erp.data) / np.linalg.norm(true_erp.data)
    print(f"{name:12}{erp.nave:4} of {true_erp.nave} trials; error of the ERP {error:.2f}")
    axes.plot(erp.times, erp.get_data(CHANNEL, units="uV")[0], color, lw=1, label=name)
axes.set(xlabel="Time (s)", ylabel=f"{CHANNEL} (µV)", title=f"Response to {CONDITION}")
axes.legend()
plt.show()

# %%
# Most of the gain comes from keeping the trials, by either method. The methods differ more in
# single trials, which matter for decoding and time-frequency analysis. A pop that autoreject
# missed stays in the data with either, unless ``repair`` is also given ``detect="all"``.

hit = (popped & (reject_log.labels > 0))[log.selection]
print(f"autoreject found {hit.sum()} of the {popped[log.selection].sum()} pops in the kept trials")
true = truth.get_data()[log.selection][hit]
for name in ("Interpolate", "Repair"):
    error = np.linalg.norm(results[name].get_data()[hit] - true) / np.linalg.norm(true)
    print(f"{name:12} error under those {error:.2f}")

worst = hit.sum(axis=1).argmax()
picks = [truth.ch_names[row] for row in np.flatnonzero(hit[worst])]
fig = viz.plot_traces(truth, repaired, log, picks=picks, epoch=log.selection[worst], label="Truth")
