"""
4. A wireless headset
=====================

Four dry electrodes, no montage, packets that never arrived, and an electrode that came loose. Put
the time axis right, repair what can be repaired, and see what cannot.
"""

# %%
# Load the rows that arrived
# --------------------------
# A headset's file has a row for each sample that arrived, with a timestamp or a counter. From the
# public or the simulated recording, we remove one packet in fifty, each of 12 rows.

import os

import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd

import eegcomplete
from eegcomplete import datasets, viz

FILE = None  # your own CSV: a column "timestamps" in seconds, and one for each channel in µV
SFREQ, CHANNELS = 256, ["TP9", "AF7", "AF8", "TP10"]

mne.set_log_level("WARNING")
rng = np.random.default_rng(0)
if FILE:
    table = pd.read_csv(FILE, usecols=["timestamps", *CHANNELS])
else:
    if os.environ.get("EEGCOMPLETE_DATA"):
        print("Real EEG: a Muse recording from muse-lsl (A. Barachant and contributors)")
        table = datasets.load("muse").to_data_frame(index="time")
    else:
        print("Simulated EEG")
        cap = datasets.simulate(60, sfreq=SFREQ).set_eeg_reference(["Fz"])
        table = cap.pick(["T7", "F7", "F8", "T8"]).to_data_frame(index="time")
        swings = 3000 * np.sin(0.1 * rng.normal(size=len(table)).cumsum()) * (table.index > 25)
        table["F7"] = (table["F7"] + swings).clip(-1000, 1000)
        table["timestamps"] = table.index + rng.normal(0, 3e-4, len(table))
    arrived = rng.random(len(table)) > 0.02
    table = table[arrived[np.arange(len(table)) // 12]]

timestamps = table.pop("timestamps")
received = mne.io.RawArray(table.T * 1e-6, mne.create_info(list(table), SFREQ, "eeg"))

# %%
# Put the gaps back
# -----------------
# Read as it is, the recording is too short, and every lost packet moves what follows it.
# :func:`~eegcomplete.insert_gaps` restores the grid with NaN. If your headset counts its packets,
# pass ``counter=``, which is exact.

raw = eegcomplete.insert_gaps(received, timestamps=timestamps)
print(f"{received.duration:.2f} s arrived, of {raw.duration:.2f} s")

# %%
# Repair
# ------
# ``repair`` finds the NaN and the saturated samples, which it calls ``rail``. It needs no montage
# for this: how the channels follow each other, and their own past, is learned from the data.

repaired, log = eegcomplete.repair(raw)
fig = viz.plot_damage(log)

# %%
# Act on the warning
# ------------------
# One electrode keeps running into its limit. Three others say too little about it, so many of
# those stretches cannot be repaired. Marking them would cost all channels their epochs, so
# ``repair`` gave up that channel instead, and put it in ``info["bads"]``. The traces show that it
# was loose, and that its samples between those stretches are no EEG either.

fig, panels = plt.subplots(len(raw.ch_names), sharex=True, figsize=(8.5, 4), layout="constrained")
for axes, name, values in zip(panels, raw.ch_names, raw.get_data(units="uV"), strict=True):
    axes.plot(raw.times, values, "k", lw=0.4)
    axes.set_ylabel(f"{name} (µV)")
panels[-1].set_xlabel("Time (s)")
plt.show()

# %%
# ``log.spans()`` lists each missing span with its cause, and whether it was repaired.

spans = pd.DataFrame(log.spans())
print(spans.groupby(["cause", "status"])["duration"].sum().round(1).to_string())  # seconds

# %%
# We drop the loose channel, and repair the others with an interval for each sample.

print("Dropping", repaired.info["bads"])
kept = raw.copy().drop_channels(repaired.info["bads"])
repaired, log = eegcomplete.repair(kept, uncertainty=True)
print(log)

# %%
# Look at the packets
# -------------------
# When all channels are lost at once, only time is left to go by, and the 90% interval widens within
# a few samples. That is why such a gap is filled only up to ``max_gap``, 0.1 s by default. A
# packet in a loud stretch, such as a blink, may be over ``max_error`` and stay bad.

fig = viz.plot_traces(kept, repaired, log, duration=1)
