"""
1. Replace ``interpolate_bads``
===============================

Swap one line, and measure what it gains: on channels that are dead throughout, and on channels
that fail for a few seconds.
"""

# %%
# Load two runs
# -------------
# The second run is needed only to learn a dead channel from it. Your own files must have electrode
# positions; if they do not, add ``set_montage``.

import os

import matplotlib.pyplot as plt
import mne
import numpy as np

import eegcomplete
from eegcomplete import datasets, viz

FILES = None  # your own two runs of one session, such as ["run1_raw.fif", "run2_raw.fif"]

mne.set_log_level("WARNING")
if FILES:
    truth, other_run = (mne.io.read_raw(f, preload=True).pick("eeg", exclude="bads") for f in FILES)
elif os.environ.get("EEGCOMPLETE_DATA"):
    print("Real EEG: PhysioNet motor imagery (Schalk et al. 2004), subject 1")
    truth, other_run = (datasets.load("motor_imagery", run=run) for run in (4, 8))
else:
    print("Simulated EEG")
    truth, other_run = (datasets.simulate(60, random_state=run) for run in (0, 1))

# %%
# Swap the line
# -------------
# We call some good channels bad, so that we know what the answer should be. Neither method looks
# at the values of a bad channel.

raw = truth.copy()
raw.info["bads"] = bads = raw.ch_names[2::9]

interpolated = raw.copy().interpolate_bads()  # before
repaired = eegcomplete.interpolate_bads(raw.copy())  # after

# %%
# Both work in place, on ``Raw``, ``Epochs`` and ``Evoked``. :func:`~eegcomplete.repair` gives the
# same channels in a copy, fills other damage too, and returns a log.

print(eegcomplete.repair(raw)[1])

# %%
# Measure the difference
# ----------------------
# The error is the RMS difference from the truth over the truth's RMS, from 1 to 40 Hz: 0 is exact,
# and 1 is no better than a flat line.


def error(estimate, lost):
    """Return the relative error on the lost samples of each bad channel."""
    guess, true = (x.copy().pick(bads).filter(1, 40).get_data() for x in (estimate, truth))
    return np.linalg.norm((guess - true) * lost, axis=1) / np.linalg.norm(true * lost, axis=1)


errors = {
    "MNE's spline": error(interpolated, True),
    "eegcomplete": error(repaired, True),
}
for name, values in errors.items():
    print(f"{name:18}{values.mean():.2f}")

# %%
# Of a channel that never worked, both know only the position, so the gain is modest. It is larger
# where the channel has worked for part of the time.
#
# Keep the good part of a channel
# -------------------------------
# Most electrodes fail for seconds, not for a whole recording. Mark just those seconds, with a
# ``BAD_`` annotation that names the channel. ``repair`` learns from the rest of the channel how it
# follows the others, and leaves that rest as it was measured. NaN, flat stretches and saturation
# need no mark at all.

marked = truth.copy()
for number, name in enumerate(bads):
    onsets = marked.first_time + np.arange(5 + number, marked.times[-1] - 2, 20)
    marked.annotations.append(onsets, 2.0, "BAD_pop", ch_names=[[name]] * len(onsets))

mended, log = eegcomplete.repair(marked)
print(log)

fig = viz.plot_traces(truth, mended, log, picks=bads[:3], start=4, duration=6, label="Truth")

# %%
# The annotations have gone, so epoching keeps these trials.
#
# Learn a dead channel from another run
# -------------------------------------
# If the electrode worked in another run of the same session, :func:`~eegcomplete.fit` learns it
# there.

model = eegcomplete.fit(other_run)
learned, _ = eegcomplete.repair(raw, model=model)
errors["with another run"] = error(learned, True)

lost = log.repaired[mne.pick_channels(log.ch_names, bads)]
cases = {
    "Dead throughout": errors,
    "Out for 2 s at a time": {
        "MNE's spline": error(interpolated, lost),
        "eegcomplete": error(mended, lost),
    },
}
fig, panels = plt.subplots(2, sharex=True, figsize=(8.5, 3.5), height_ratios=[3, 2])
fig.set_layout_engine("constrained")
for axes, (title, case) in zip(panels, cases.items(), strict=True):
    colors = ["0.7"] + ["C0"] * (len(case) - 1)
    bars = axes.barh(list(case), [values.mean() for values in case.values()], color=colors)
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_title(title, loc="left")
    axes.invert_yaxis()
    axes.margins(x=0.1)
panels[1].set_xlabel(f"Relative error, mean of {len(bads)} channels")
plt.show()

# %%
# Without another run, ``model=eegcomplete.fit_study(recordings)`` learns the cap from other people.
#
# Map to another cap
# ------------------
# :func:`~eegcomplete.interpolate_to` estimates channels that were never there. Here the cap is the
# recording's own, so that we know the answer. From positions alone, the expected error is a rough
# figure, and as a rule too high.

mapped, log = eegcomplete.interpolate_to(truth.copy().drop_channels(bads), truth.info)
for name, value in zip(bads, error(mapped, True), strict=True):
    print(f"{name:6}error {value:.2f}, expected {log.expected_error.get(name, np.nan):.2f}")

# %%
# These are a few channels of one recording. :doc:`05_trust` scores yours more thoroughly, and
# :doc:`/performance` has the figures for many.
