"""The recordings that the search is trained on, and those that it never sees."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import mne
import numpy as np
from waves import noise

from eegcomplete import datasets
from eegcomplete.datasets.head import standard_montage
from eegcomplete.recordings.channels import positions
from eegcomplete.signals.faults.bands import Bands
from eegcomplete.signals.faults.evidence import GROUPS, Norms
from eegcomplete.signals.model.head import spline_weights
from eegcomplete.signals.runs import Runs

# Clips that are left out: every second one, and those with plain electrode faults.
_CLINICAL = [f"encephalopathy_{n:02}" for n in range(6, 59, 4)]
_CLINICAL += ["icu_GPD4", "icu_GRDA2", "icu_LPD4", "icu_LRDA2", "icu_SZ2"]
_OPENBCI = "Fp1", "Fp2", "C3", "C4", "P7", "P8", "O1", "O2"


@dataclass(frozen=True, eq=False)
class Source:
    """(channels, times) ``data``, and which samples look like faults of its own.

    ``epoch`` is the length of its epochs, if it has no continuous data.
    """

    data: np.ndarray
    sfreq: float
    positions: np.ndarray
    doubtful: np.ndarray
    epoch: int | None = None


def stored(name):
    """Read a file with ``data`` in µV, channel ``names`` and, unless it is 256 Hz, ``sfreq``."""
    with np.load(Path(os.environ["EEGCOMPLETE_DATA"]) / f"{name}.npz") as file:
        info = mne.create_info(list(file["names"]), float(file.get("sfreq", 256)), "eeg")
        make = mne.io.RawArray if file["data"].ndim == 2 else mne.EpochsArray
        return make(file["data"].astype(float) * 1e-6, info).set_montage(standard_montage())


def _openbci():
    raw = datasets.load("openbci").pick("eeg").crop(2)
    return raw.rename_channels(dict(zip(raw.ch_names, _OPENBCI, strict=True))).set_montage(
        standard_montage()
    )


def _simulated(number):
    n_channels, sfreq = (32, 64, 128, 256)[number % 4], (100, 128, 200, 250, 160)[number % 5]
    noise = 0.5e-6 * (1 + number % 7)
    return datasets.simulate(
        70,
        n_channels=n_channels,
        sfreq=sfreq,
        noise=noise,
        subject=100 + number,
        random_state=number,
    )


def _denser(subject):
    """A real cap, interpolated to 256 electrodes that each have some noise of their own."""
    real, dense = datasets.load("motor_imagery", subject=subject).crop(0, 70), _simulated(3)
    weights = spline_weights(positions(real.info), positions(dense.info))
    data, rng = weights @ real.get_data(), np.random.default_rng(subject)
    own = noise(rng, real.n_times, 160, slope=0.5, count=256) * rng.lognormal(0, 0.3, (256, 1))
    info = mne.create_info(dense.ch_names, 160, "eeg").set_montage(standard_montage())
    return mne.io.RawArray(data + 0.12 * np.median(data.std(1)) * own, info)


# For each study: its share of the examples, and a function for each of its recordings.
STUDIES = {
    "motor imagery": (
        0.37,
        [
            lambda s=s, r=r: datasets.load("motor_imagery", subject=s, run=r)
            for s in (3, 6, 7, *range(9, 15))
            for r in (4, 8, 12)
        ],
    ),
    "clinical": (0.2, [lambda n=n: stored(f"clinical/{n}") for n in _CLINICAL]),
    "visual": (
        0.07,
        [
            lambda n=n: stored(f"uci/{n}")
            for n in [
                "a364",
                "a368",
                "a370",
                "a372",
                "a377",
                "c337",
                "c339",
                "c341",
                "c344",
                "c346",
            ]
        ],
    ),
    "arithmetic": (0.06, [lambda: datasets.load("arithmetic", subject=1)]),
    "p300": (0.07, [lambda: datasets.load("p300")]),
    "ssvep": (0.08, [lambda n=n: stored(f"ssvep/subject{n}") for n in ("04", "08")]),
    "headsets": (0.03, [_openbci, lambda: datasets.load("emotiv").crop(8, 80)]),
    "interpolated": (0.03, [lambda s=s: _denser(s) for s in (3, 7, 14)]),
    "simulated": (0.09, [lambda n=n: _simulated(n) for n in range(12)]),
}


def draw_source(rng):
    """Return a recording, chosen at random."""
    shares, recordings = zip(*STUDIES.values(), strict=True)
    study = rng.choice(len(shares), p=shares)
    return _source(recordings[study][rng.integers(len(recordings[study]))])


@cache
def _source(load):
    with mne.use_log_level("ERROR"):
        inst = load().pick("eeg")
    data, places, epoch = inst.get_data(), positions(inst.info), None
    if data.ndim == 3:
        data, epoch = np.hstack(data), data.shape[2]
    lengths = np.full(data.shape[1] // (epoch or data.shape[1]), epoch or data.shape[1])
    bands = Bands.of(data, Runs(), lengths, inst.info["sfreq"])
    return Source(data, inst.info["sfreq"], places, _own_faults(bands, places), epoch)


def _own_faults(bands, places):
    """Mark what stands far out in one channel alone. It is neither a positive nor a negative."""
    norms, evidence = Norms.learn(bands, places)
    ratios, usual = norms.ratios(evidence), norms.usual
    alone = (ratios.residual * usual.residual).sum(2) > 0.7 * (ratios.local * usual.local) @ [
        3,
        2,
        2,
    ]
    odd = evidence.hidden & ((ratios.residual @ GROUPS).max(2) > 30) & alone
    odd[1:] |= odd[:-1]
    odd[:-1] |= odd[1:]
    # So are channels with several times the typical power, which the others do not explain.
    odd |= norms.usual.residual[:, 2:].mean(1) > 2.3
    return odd.T.repeat(bands.stop - bands.start, axis=1)
