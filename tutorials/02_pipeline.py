"""
2. Where repair goes in a pipeline
==================================

Mark the damage, **repair**, and only then filter, reference, run ICA and cut epochs. This tutorial
runs that pipeline, and shows why the order matters.
"""

# %%
# Load, and mark the damage
# -------------------------
# Your own file must have electrode positions, and annotations for its events.

# sphinx_gallery_thumbnail_number = 2
import os

import matplotlib.pyplot as plt
import mne

import eegcomplete
from eegcomplete import datasets, viz

FILE = None  # your own recording, such as "sub-01_raw.fif"

mne.set_log_level("WARNING")
if FILE:
    truth = mne.io.read_raw(FILE, preload=True)
elif os.environ.get("EEGCOMPLETE_DATA"):
    print("Real EEG: PhysioNet motor imagery (Schalk et al. 2004), subject 1")
    truth = datasets.load("motor_imagery")
else:
    print("Simulated EEG")
    truth = datasets.simulate(120, sfreq=160)

# %%
# We add four faults: a dead channel, channels that drop out for seconds, packets lost in all
# channels, and an electrode that jumps by 2 mV for a second. ``repair`` finds the NaN by itself.
# We mark the jump by hand, to show how; ``detect="all"`` would find it too.

popped = truth.ch_names[mne.pick_types(truth.info, eeg=True)[8]]
jump = 2e-3 * ((truth.times >= 20) & (truth.times < 21))
only_pop = truth.copy().apply_function(lambda data: data + jump, picks=popped)
only_pop.annotations.append(truth.first_time + 20, 1, "BAD_pop", ch_names=[[popped]])

raw, _ = datasets.damage(only_pop, {"dead": 0.02, "spans": 0.01, "packets": 0.002})

# %%
# Repair
# ------

repaired, log = eegcomplete.repair(raw)
print(log)
fig = viz.plot_damage(log)

# %%
# Filter
# ------
# Offsets, drift and mains do not hinder a repair, so there is no need to filter first. There is a
# reason not to: a filter spreads a fault beyond its mark, where no repair will look for it.

filtered = repaired.copy().filter(1, 40)
wrong_order, _ = eegcomplete.repair(only_pop.filter(1, 40))

fig, panels = plt.subplots(2, sharex=True, sharey=True, figsize=(8.5, 4), layout="constrained")
window = {"picks": popped, "tmin": 18.5, "tmax": 22.5, "units": "uV"}
true, times = truth.copy().filter(1, 40).get_data(**window, return_times=True)
orders = {"Repair, then filter": filtered, "Filter, then repair": wrong_order}
for axes, (title, result) in zip(panels, orders.items(), strict=True):
    axes.axvspan(20, 21, color="0.93", label="Marked as bad")
    axes.plot(times, true[0], color="0.6", lw=0.8, label="Truth")
    axes.plot(times, result.get_data(**window)[0], lw=0.8, label="Result")
    axes.set_title(title, loc="left")
    axes.set_ylabel(f"{popped} (µV)")
panels[0].legend(ncols=3)
panels[1].set_xlabel("Time (s)")
plt.show()

# %%
# Reference
# ---------
# An average reference would likewise have copied the jump into every channel. After the repair,
# all channels can take part in it.

filtered.set_eeg_reference("average")

# %%
# ICA
# ---
# A channel that was rebuilt from the others holds nothing new, and ``info`` does not record that.
# The log does. The average reference costs one more dimension. Never ask ICA for more components
# than are left; we take fewer, to be quick.

rank = log.data_rank["eeg"] - 1
print(f"{len(log.rows)} channels, of which {len(log.rebuilt)} rebuilt: rank {rank}")

ica = mne.preprocessing.ICA(n_components=min(rank, 12), method="infomax", random_state=0)
ica.fit(filtered, picks="eeg", decim=2)

front = max(log.rows, key=lambda row: filtered.info["chs"][row]["loc"][1])  # it sees the blinks
_, scores = ica.find_bads_eog(filtered, ch_name=filtered.ch_names[front])
ica.exclude = [abs(scores).argmax()]
fig = ica.plot_components(ncols=6)  # the excluded component, the blinks, has a grey title

cleaned = ica.apply(filtered.copy())

# %%
# Epochs
# ------
# Repaired samples carry no bad mark, so their trials stay. Anything that could not be repaired is
# annotated ``BAD_unrepaired``, and MNE drops those trials as usual.

events, event_id = mne.events_from_annotations(cleaned)
epochs = mne.Epochs(cleaned, events, event_id, tmin=-0.2, tmax=0.8, preload=True)

damaged = mne.Epochs(raw, events, event_id, tmin=-0.2, tmax=0.8, preload=True)
touched = eegcomplete.find_missing(damaged.drop_channels(raw.info["bads"])).any(axis=(1, 2))
print(f"Trials with the repair: {len(epochs)}. Undamaged trials without it: {(~touched).sum()}.")

# %%
# Damage that shows only after filtering and epoching can be repaired then: see :doc:`03_erp`.
