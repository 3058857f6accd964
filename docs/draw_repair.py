"""Draw the README's picture: a public recording with its own faults, before and after one call."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import eegcomplete
from eegcomplete.viz.style import MEASURED, REPAIRED, UNREPAIRED

START, STOP = 81.0, 94.0  # seconds
CHANNELS = ["FC5", "C2", "P3", "P8", "Fp1"]
SPACING, BAR = 400, 200  # µV between channels, and of the scale bar

raw = eegcomplete.datasets.load("motor_imagery", subject=11, run=4)
clean, log = eegcomplete.repair(raw, detect="all")

shown = (raw.times >= START) & (raw.times <= STOP)
times, rows = raw.times[shown], [raw.ch_names.index(name) for name in CHANNELS]
before, after = (inst.get_data(rows, units="uV")[:, shown] for inst in (raw, clean))
places = -SPACING * np.arange(len(rows))
shifts = places - np.median(after, axis=1)
changed = log.repaired[rows][:, shown]

plt.rcParams.update({"font.size": 11})
fig, panels = plt.subplots(1, 2, sharey=True, figsize=(8.5, 3.6), layout="constrained")
sides = {
    "As recorded, with nothing marked": (before, UNREPAIRED, "Fault that was found"),
    'After repair(raw, detect="all")': (after, REPAIRED, "Repaired"),
}
handles = {}
for axes, (title, (data, colour, label)) in zip(panels, sides.items(), strict=True):
    for values, lost in zip(data + shifts[:, None], changed, strict=True):
        joined = np.convolve(lost, [1, 1, 1], "same") > 0
        (handles["Untouched"],) = axes.plot(times, np.where(lost, np.nan, values), MEASURED, lw=0.5)
        (handles[label],) = axes.plot(times, np.where(joined, values, np.nan), colour, lw=0.7)
    axes.set_title(title, loc="left", fontsize=12)
    axes.set(xlabel="Time (s)", xlim=(START, STOP))
    axes.set_yticks(places, CHANNELS)
    axes.tick_params(left=False)
    axes.spines[["left", "top", "right"]].set_visible(False)
axes.plot([STOP + 0.3] * 2, places[-1] + [-BAR / 2, BAR / 2], MEASURED, lw=1.5, clip_on=False)
axes.text(STOP + 0.5, places[-1], f"{BAR} µV", rotation=90, va="center", fontsize=9)
key = fig.legend(handles.values(), handles, loc="outside lower center", ncols=3, frameon=False)
plt.setp(key.get_lines(), linewidth=2)
fig.savefig(Path(__file__).parent / "_static" / "repair.png", dpi=150)
