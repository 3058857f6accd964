"""
9. Repair a live stream
=======================

A headset sends a few samples at a time, and a decoder cannot wait for the future.
:class:`~eegcomplete.Stream` returns each chunk at once. Here a recording is replayed through it.
"""

# %%
# Check the cap
# -------------
# A stream needs no calibration. Within five seconds, ``stream.quality`` gives each electrode's
# state. Here C3 is made flat and C4 noisy. Five seconds are little to judge by, so a sound
# electrode at the rim of a sparse cap may be named too.

import os

import matplotlib.pyplot as plt
import mne
import numpy as np

import eegcomplete
from eegcomplete import datasets

mne.set_log_level("WARNING")
if os.environ.get("EEGCOMPLETE_DATA"):
    print("Real EEG: 30 channels of the EEGLAB tutorial (Delorme and Makeig 2004)")
    raw = datasets.load("attention").pick("eeg").crop(0, 90)
else:
    print("Simulated EEG")
    raw = datasets.simulate(90, n_channels=16, sfreq=128)

first = raw.get_data(tmax=5)
first[raw.ch_names.index("C3")] = first[raw.ch_names.index("C3"), 0]
first[raw.ch_names.index("C4")] += np.random.default_rng(0).normal(0, 100e-6, first.shape[1])

stream = eegcomplete.Stream(None, raw.info, detect=())
stream.repair(first)
for name, state in stream.quality.items():
    if state != "fine":
        print(f"{name}: {state} ({state.reason})")

# %%
# Calibrate, if you can
# ---------------------
# That stream would go on learning by itself, and flag its fills as unreliable until it has a first
# model. With a calibration, fills are good from the first sample. Fit it on EEG as that will
# arrive: before any filter or reference.

model = eegcomplete.fit(raw.copy().crop(0, 60))
live = raw.copy().crop(60)
truth, times = live.get_data(), live.times

# %%
# Damage the rest
# ---------------
# Chunks have 4 samples, and one in thirty never arrives. One electrode is off for 3 s, and another
# pops meanwhile, which nothing marks.

STEP, OFF, POPS = 4, live.ch_names.index("C3"), live.ch_names.index("Pz")
arrives = np.random.default_rng(0).random(len(times) // STEP + 1) > 1 / 30
packets = ~arrives[np.arange(len(times)) // STEP]

received = truth.copy()
received[POPS] += 300e-6 * (times >= 11) * np.exp(-(times - 11).clip(0) / 0.2)
received[OFF, (times >= 10) & (times < 13)] = np.nan
received[:, packets] = np.nan

# %%
# Replay it
# ---------
# For a packet that is lost, pass as many columns of NaN. After each chunk, ``stream.report`` says
# which samples were filled and how far to trust them. With ``detect="all"`` the pop is replaced
# too; without it, the pop would be returned as measured, but would still inform no fill.
#
# Expect one warning. A lost packet can only be forecast, so its expected error can pass
# ``max_error`` within a few samples.

stream = eegcomplete.Stream(model, live.info, detect="all")
chunks, reports = [], []
for start in range(0, len(times), STEP):
    chunks.append(stream.repair(received[:, start : start + STEP]))
    reports.append(stream.report)

repaired = np.hstack(chunks)
expected = np.hstack([report.error for report in reports])
unreliable = np.hstack([report.unreliable for report in reports])
print(f"{np.mean(expected > 0):.1%} filled, {unreliable.mean():.1%} unreliable")

shown = (times > 9.5) & (times < 13.5)
fig, panels = plt.subplots(3, sharex=True, figsize=(8.5, 5), layout="constrained")
for axes, row in zip(panels, (OFF, POPS), strict=False):
    axes.plot(times[shown], 1e6 * truth[row, shown], color="silver", lw=2, label="Truth")
    axes.plot(times[shown], 1e6 * repaired[row, shown], "C0", lw=0.8, label="Repaired")
    axes.plot(times[shown], 1e6 * received[row, shown], "k", lw=0.8, label="Received")
    axes.set_ylabel(f"{live.ch_names[row]} (µV)")
panels[1].legend(loc="upper right")
panels[2].plot(times[shown], expected[OFF, shown], "C0")
panels[2].set(xlabel="Time (s)", ylabel=f"Expected error\nof {live.ch_names[OFF]}")
plt.show()

# %%
# What does the missing future cost?
# ----------------------------------
# Compare with holding the last sample, and with :func:`~eegcomplete.repair`, which sees both ends
# of each gap. Errors are relative to the EEG, from 1 to 40 Hz.

lost = np.isnan(received)
last = np.maximum.accumulate(~lost * np.arange(len(times)), axis=1)
offline, _ = eegcomplete.repair(mne.io.RawArray(received, live.info), max_error=None)
fills = {
    "Last sample": np.take_along_axis(received, last, axis=1),
    "Stream": repaired,
    "Offline": offline.get_data(),
}


def band(data):
    return mne.filter.filter_data(data, live.info["sfreq"], 1, 40)


for label, where in {"Electrode off": lost & ~packets, "Packets": lost & packets}.items():
    where[POPS] = False
    size = np.linalg.norm(band(truth)[where])
    errors = {name: band(np.where(where, fill - truth, 0)) for name, fill in fills.items()}
    print(label, *(f"| {name} {np.linalg.norm(e) / size:.2f}" for name, e in errors.items()))

# %%
# With Lab Streaming Layer
# ------------------------
# ``eegcomplete stream`` does all this for an LSL stream: it shows the electrodes' states in the
# terminal, and publishes the repaired stream. In your own program, ``stream.callback`` has the form
# that `mne-lsl <https://mne.tools/mne-lsl>`_ takes:
#
# .. code-block:: python
#
#     inlet = mne_lsl.stream.StreamLSL(bufsize=4, name="my headset").connect()
#     stream = eegcomplete.Stream(None, inlet.info)
#     inlet.add_callback(stream.callback)
#
# :doc:`../online` has the limits, and what to do about mne-lsl's filters.
