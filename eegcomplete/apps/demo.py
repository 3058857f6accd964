"""A demonstration that needs no download: damage simulated EEG, and repair it."""

from __future__ import annotations

from pathlib import Path

import mne
import numpy as np
from matplotlib.figure import Figure

from .. import datasets, repair, viz
from ..recordings import channels, classical

_LOSSES = {
    "Dead channels": {"dead": 0.06},
    "Electrodes that die": {"dying": 0.06},
    "A channel out for seconds": {"spans": 0.1},
    "Lost packets, all channels": {"packets": 0.02},
}


def run_demo(picture: Path) -> None:
    """Print the error of a repair and of interpolation for each kind of loss, and draw one."""
    truth = datasets.simulate(60, n_channels=32, sfreq=250)
    print(
        "This EEG is simulated: 32 channels, 250 Hz, 60 s. To score a recording of your own, run\n"
        "`eegcomplete validate FILE`.\n\n"
        "Error on the hidden samples (0 is exact, 1 is no better than zeros):\n\n"
        f"{'':28}{'eegcomplete':>12}{'interpolation':>15}"
    )
    mixed = {kind: share for loss in _LOSSES.values() for kind, share in loss.items()}
    for label, loss in (_LOSSES | {"All of it": mixed}).items():
        damaged, missing = datasets.damage(truth, loss)
        repaired, log = repair(damaged, uncertainty=loss is mixed)
        ours = _error(repaired.get_data(), truth, missing)
        theirs = min(_error(data, truth, missing) for data in _interpolated(damaged, missing))
        print(f"{label:28}{ours:12.2f}{theirs:15.2f}", flush=True)
    print(
        "\nInterpolation is the spherical spline of interpolate_bads, and the better of a line\n"
        f"and a cubic in time where all channels are lost.\n\n{log}"
    )
    figure = viz.plot_traces(truth, repaired, log, duration=4, fig=Figure())
    figure.axes[0].set_title("Simulated EEG before the damage, and after the repair", fontsize=10)
    figure.savefig(picture, dpi=150)


def _interpolated(damaged: mne.io.BaseRaw, missing: np.ndarray) -> list[np.ndarray]:
    data = classical.spline(damaged.get_data(), missing, channels.positions(damaged.info))
    return [classical.in_time(data, np.isnan(data), curve) for curve in ("linear", "cubic")]


def _error(data: np.ndarray, truth: mne.io.BaseRaw, missing: np.ndarray) -> float:
    true = truth.get_data()[missing]
    return float(np.linalg.norm(data[missing] - true) / np.linalg.norm(true))
