"""A demonstration that needs no download: spoil simulated EEG, and repair it."""

from __future__ import annotations

from pathlib import Path

import mne
import numpy as np
from matplotlib.figure import Figure

from .. import datasets, repair, viz
from ..recordings import channels, classical

_FAULTS = ("noisy", "loose", "bursts", "pops")
_SHOWN = 6.0  # seconds in the picture
_LOSSES = {
    "Dead channels": {"dead": 0.06},
    "Electrodes that fail midway": {"dying": 0.06},
    "Channels lost for seconds": {"spans": 0.1},
    "Lost packets, all channels": {"packets": 0.02},
}


def run_demo(picture: Path) -> None:
    """Repair unmarked faults in one call and draw that; then score known losses too."""
    truth = datasets.simulate(60, n_channels=32, sfreq=250)
    print(
        "This EEG is simulated: 32 channels, 250 Hz, 60 s. To score a recording of your own, run\n"
        "`eegcomplete validate FILE`.\n"
    )
    _one_call(truth, picture)
    _known_losses(truth)


def _one_call(truth: mne.io.BaseRaw, picture: Path) -> None:
    raw, spoiled = datasets.damage(truth, _FAULTS)
    print(
        "It gets noisy channels, loose electrodes, bursts and pops, and none of them is marked.\n\n"
        '    clean, log = eegcomplete.repair(raw, detect="all")\n',
        flush=True,
    )
    clean, log = repair(raw, detect="all")
    before, after = (_error(inst.get_data(), truth, spoiled) for inst in (raw, clean))
    print(
        f"{log}\n\n"
        f"Error on the spoiled samples, over the true EEG's size: {before:.2f} before, "
        f"{after:.2f} after.\nGood samples that were replaced: "
        f"{log.repaired[~spoiled].mean():.2%}.\n",
        flush=True,
    )
    figure = viz.plot_traces(raw, clean, log, duration=_SHOWN, fig=Figure())
    figure.axes[0].set_title("Simulated EEG with unmarked faults, after one call", fontsize=10)
    figure.savefig(picture, dpi=150)


def _known_losses(truth: mne.io.BaseRaw) -> None:
    print(
        "Where samples are known to be lost, the error (0 is exact, 1 is no better than zeros):\n\n"
        f"{'':28}{'eegcomplete':>12}{'interpolation':>15}"
    )
    mixed = {kind: share for loss in _LOSSES.values() for kind, share in loss.items()}
    for label, loss in (_LOSSES | {"All of it": mixed}).items():
        damaged, missing = datasets.damage(truth, loss)
        repaired, _ = repair(damaged)
        ours = _error(repaired.get_data(), truth, missing)
        theirs = min(_error(data, truth, missing) for data in _interpolated(damaged, missing))
        print(f"{label:28}{ours:12.2f}{theirs:15.2f}", flush=True)
    print(
        "\nInterpolation is the spherical spline of interpolate_bads, and the better of a line\n"
        "and a cubic in time where all channels are lost."
    )


def _interpolated(damaged: mne.io.BaseRaw, missing: np.ndarray) -> list[np.ndarray]:
    data = classical.spline(damaged.get_data(), missing, channels.positions(damaged.info))
    return [classical.in_time(data, np.isnan(data), curve) for curve in ("linear", "cubic")]


def _error(data: np.ndarray, truth: mne.io.BaseRaw, missing: np.ndarray) -> float:
    true = truth.get_data()[missing]
    return float(np.linalg.norm(data[missing] - true) / np.linalg.norm(true))
