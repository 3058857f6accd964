"""What the benchmarks of accuracy and trust share: recordings, damage, scores and tables."""

import zlib
from functools import cache

import mne
import numpy as np

from eegcomplete import datasets
from eegcomplete.recordings.channels import positions
from eegcomplete.recordings.layout import Layout
from eegcomplete.recordings.validation.scoring import Scorer

SECONDS = 120  # the most that is used of a recording
SUBJECTS = 1, 2, 3, *range(6, 15)  # of the motor imagery study


def epochs(name, event, tmin, tmax, **which):
    """Return the EEG, high-passed at 0.5 Hz, around the annotations that match ``event``."""
    raw = datasets.load(name, **which).pick("eeg").filter(0.5, None)
    events, ids = mne.events_from_annotations(raw, regexp=event)
    return mne.Epochs(raw, events, ids, tmin, tmax, baseline=None, preload=True)


RECORDINGS = {
    "motor1": lambda: datasets.load("motor_imagery", subject=1),
    "motor2": lambda: datasets.load("motor_imagery", subject=2),
    "arithmetic": lambda: datasets.load("arithmetic"),
    "attention": lambda: datasets.load("attention"),
    "attention-epochs": lambda: epochs("attention", "square", -0.5, 1.0),
    "p300": lambda: datasets.load("p300"),
    "canine": lambda: datasets.load("canine"),
    "openbci": lambda: datasets.load("openbci"),
}


@cache
def recording(name):
    """Return a recording's electrodes alone, without annotations."""
    inst = RECORDINGS[name]()
    inst.pick([kind for kind in ("eeg", "ecog") if kind in inst]).set_annotations(None)
    if isinstance(inst, mne.BaseEpochs):
        return inst
    return inst.crop(tmax=min(SECONDS, inst.times[-1]))


def placed(name):
    """Tell whether a recording has the positions that a dead channel needs."""
    return bool(np.isfinite(positions(recording(name).info)).all())


def flat(inst, array=None):
    """Return the data, or an array shaped like them, with epochs end to end."""
    data = inst.get_data(np.arange(len(inst.ch_names))) if array is None else array
    return Layout.of(inst).flatten(data)


def breaks(inst):
    """Return the first sample of each later epoch."""
    layout = Layout.of(inst)
    return np.arange(0, layout.n_times, layout.shape[-1])[1:]


def damaged(name, kind, share, seed):
    """Return a damaged copy of a recording, its flat mask, and the scorer of its fills."""
    inst = recording(name)
    state = zlib.crc32(f"{name} {kind} {share} {seed}".encode())
    copy, missing = datasets.damage(inst, kind, share=share, random_state=state)
    hidden = flat(inst, missing)
    return copy, hidden, Scorer(flat(inst), hidden, inst.info["sfreq"], breaks=breaks(inst))


def choices(parser, **options):
    """Add an option for each list of choices, which is all of them by default, and the seed."""
    for name, values in options.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(values), default=list(values))
    parser.add_argument("--seed", type=int, default=0)
    mne.set_log_level("ERROR")


def heading(title, *columns):
    """Start a Markdown table."""
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)
