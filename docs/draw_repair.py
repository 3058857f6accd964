"""Draw the README's picture: real EEG, hidden in three ways and repaired."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import eegcomplete
from eegcomplete.viz.style import FAINT, MEASURED, REPAIRED

START, STOP = 20.0, 24.0
LOSSES = {
    "Fz": ("dead throughout", 0, np.inf),
    "C3": ("out for 2 s", 21, 23),
    "O1": ("dies at 22 s", 22, np.inf),
}

truth = eegcomplete.datasets.load("motor_imagery", subject=1, run=4)
times = truth.times
missing = np.zeros((len(truth.ch_names), len(times)), bool)
for name, (_, start, stop) in LOSSES.items():
    missing[truth.ch_names.index(name)] = (times >= start) & (times < stop)
repaired, log = eegcomplete.repair(truth, missing=missing)

plt.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
fig, panels = plt.subplots(3, sharex=True, sharey=True, figsize=(8.5, 2.8), layout="constrained")
shown = (times >= START) & (times <= STOP)
for axes, (name, (label, *_)) in zip(panels, LOSSES.items(), strict=True):
    true, fill = (raw.get_data(name, units="uV")[0, shown] for raw in (truth, repaired))
    lost = log.repaired[truth.ch_names.index(name), shown]
    joined = np.convolve(lost, [1, 1, 1], "same") > 0
    axes.plot(times[shown], np.where(lost, np.nan, true), MEASURED, lw=0.8, label="Measured")
    axes.plot(times[shown], np.where(joined, true, np.nan), FAINT, lw=2.2, label="Hidden truth")
    axes.plot(times[shown], np.where(joined, fill, np.nan), REPAIRED, lw=0.8, label="Repaired")
    axes.set_ylabel(f"{name} (µV)\n{label}", rotation=0, ha="right", va="center")
axes.set(xlabel="Time (s)", xlim=(START, STOP))
fig.legend(handles=axes.lines, loc="outside upper center", ncols=3, frameon=False)
fig.savefig(Path(__file__).parent / "_static" / "repair.png", dpi=150)
