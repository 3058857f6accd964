"""
0. Find and repair electrode faults
===================================

Take a recording in which nothing is marked, repair its electrode faults, review what was found,
and set the result beside that of pyprep and autoreject.
"""

# %%
# Load
# ----
# The public recording comes with its own faults, and nothing is added to it. The simulated one
# gets noisy channels, bursts and pops. One minute keeps the comparison quick. Your own file must
# have electrode positions: pyprep and autoreject need them, and so does a channel that is bad
# throughout.

# sphinx_gallery_thumbnail_number = 2
import os
import time

import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd
from autoreject import AutoReject
from pyprep import NoisyChannels

import eegcomplete
from eegcomplete import datasets, viz

FILE = None  # your own recording, such as "sub-01_raw.fif"

mne.set_log_level("WARNING")
truth = None
if FILE:
    raw = mne.io.read_raw(FILE, preload=True).pick("eeg")
elif os.environ.get("EEGCOMPLETE_DATA"):
    print("Real EEG: PhysioNet motor imagery (Schalk et al. 2004), subject 11, from 60 to 120 s")
    raw = datasets.load("motor_imagery", subject=11).crop(60, 120, include_tmax=False)
else:
    print("Simulated EEG")
    truth = datasets.simulate(60, n_channels=32, sfreq=160).pick("eeg")
    raw, _ = datasets.damage(truth, ["noisy", "bursts", "pops"])

# %%
# Repair
# ------
# Do it first, before any filter or reference, which would spread each fault over time and channels.
# There is no threshold to choose. A warning names whatever a repair cannot put right, such as
# bridged electrodes.

started = time.process_time()
clean, log = eegcomplete.repair(raw, detect="all")
seconds = {"eegcomplete": time.process_time() - started}
print(log)

# %%
# Review
# ------
# :func:`~eegcomplete.find_faults` returns the same faults, and changes nothing. A score is the
# fault's size over the error of a fill.

faults = eegcomplete.find_faults(raw)
table = pd.DataFrame(faults.table)
highest = table.nlargest(8, "score")[
    ["channel", "onset", "duration", "kind", "score", "probability"]
]
print(faults, highest.round(2).to_string(index=False), sep="\n")
fig = viz.plot_faults(faults, raw)

# %%
# If you disagree, repair only some of them: here, those with a score over 10. To browse them in
# ``raw.plot()``, add ``faults.to_annotations()`` to a copy's annotations.

clear = faults[faults.table["score"] > 10]
_, cautious = eegcomplete.repair(raw, missing=clear)
print(f"{len(clear)} of {len(faults)} faults: {cautious!r}")

# %%
# pyprep and autoreject
# ---------------------
# The usual pipeline filters, lets pyprep name the bad channels, interpolates them, and lets
# autoreject interpolate channels within epochs or drop the epoch. To be quick, autoreject searches
# a small grid with three folds here; its defaults take longer, and may choose otherwise.


def epoched(inst):
    """Filter a copy from 1 to 40 Hz, and cut it into epochs of 2 s."""
    filtered = inst.copy().filter(1, 40)
    return mne.make_fixed_length_epochs(filtered, 2, preload=True, reject_by_annotation=False)


started = time.process_time()
prep = NoisyChannels(raw.copy(), random_state=0)
prep.find_all_bads()
bads = [str(name) for name in prep.get_bads()]
splined = raw.copy()
splined.info["bads"] = bads
splined.interpolate_bads()
seconds["pyprep"] = time.process_time() - started
print("pyprep's bad channels:", ", ".join(sorted(bads)) or "none")

search = AutoReject([1, 4, 8], cv=3, thresh_method="random_search", random_state=0, verbose=False)
theirs, rejects = search.fit_transform(epoched(splined), return_log=True)
seconds["pyprep + autoreject"] = time.process_time() - started

# %%
# Compare
# -------
# Real faults have no known truth, so the table says what each method did, and not which is right.
# For simulated EEG, the error against the truth is added. Samples are counted and measured in the
# epochs that every method kept.
#
# pyprep judges whole channels, so where brief faults are spread over the cap it replaces many. A
# smaller peak-to-peak amplitude is not always better: a blink may have been taken for a fault.

results = {
    "as recorded": epoched(raw),
    "eegcomplete": epoched(clean),
    "pyprep": epoched(splined),
    "pyprep + autoreject": theirs,
}
n_epochs, length = len(results["as recorded"]), len(theirs.times)


def by_epoch(mask):
    """Cut a (channels, times) mask as the data were cut."""
    return mask[:, : n_epochs * length].reshape(len(mask), n_epochs, length).swapaxes(0, 1)


results["eegcomplete"].drop(by_epoch(log.unrepaired).any(axis=(1, 2)))
shared = np.intersect1d(results["eegcomplete"].selection, theirs.selection)
data = {
    name: epochs.get_data(units="uV")[np.isin(epochs.selection, shared)]
    for name, epochs in results.items()
}
whole = np.isin(raw.ch_names, bads)
replaced = {
    "as recorded": 0,
    "eegcomplete": by_epoch(log.repaired)[shared].mean(),
    "pyprep": whole.mean(),
    "pyprep + autoreject": (whole | (rejects.labels[shared] == 2)).mean(),  # 2 is interpolated
}
columns = {
    "epochs kept": {name: len(epochs) for name, epochs in results.items()},
    "replaced (%)": {name: 100 * share for name, share in replaced.items()},
    "peak to peak (µV)": {name: np.ptp(values, axis=2).max() for name, values in data.items()},
    "CPU (s)": seconds,
}
if truth is not None:
    true = epoched(truth).get_data(units="uV")[shared]
    columns["RMS error (µV)"] = {name: np.std(values - true) for name, values in data.items()}
print(pd.DataFrame(columns).round(1).to_string(na_rep=""))

# %%
# Last, three channels with high-scoring brief faults, each in the epoch in which its fault starts.

brief = table.query("duration < 10 and start < @n_epochs * @length and onset % 2 < 1.6")
brief = brief.sort_values("score", ascending=False).drop_duplicates("channel").head(3)

fig = plt.figure(figsize=(8.5, 6), layout="constrained")
panels = fig.subplots(max(len(brief), 1), 2, sharex=True, sharey="row", squeeze=False)
for pair, fault in zip(panels, brief.itertuples(), strict=False):
    number = fault.start // length
    for axes, method in zip(pair, ["eegcomplete", "pyprep + autoreject"], strict=True):
        kept = number in results[method].selection
        for name, colour in [("as recorded", "0.7"), (method, "C0")][: 1 + kept]:
            epochs = results[name]
            values = epochs.get_data([fault.channel], units="uV")[epochs.selection == number]
            axes.plot(epochs.times, values[0, 0], color=colour, lw=0.9, label=name)
        axes.set_title(f"{method}, epoch {number}" + ("" if kept else ": dropped"), fontsize=10)
    pair[0].set_ylabel(f"{fault.channel} (µV)")
fig.supxlabel("Time in the epoch (s). Grey is as recorded; all are filtered.", fontsize=10)
plt.show()

# %%
# Next, :doc:`02_pipeline` goes on to filter, reference and ICA, and :doc:`05_trust` shows how far
# to trust a fill.
