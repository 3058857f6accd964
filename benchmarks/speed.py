"""Time repairs beside the MNE step that a lab runs on the same data.

    python benchmarks/speed.py [PART ...]

The data is simulated. Each time is the best of up to three runs; run nothing else meanwhile.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from itertools import count
from pathlib import Path

import mne
import numpy as np
from common import heading, row
from scipy.spatial.distance import cdist
from scipy.special import softmax

import eegcomplete
from eegcomplete import datasets, viz

USUAL = {"spans": 0.02, "packets": 0.005}
ORIGIN = (0, 0, 0.04)  # of the head, in metres
SIZES = (  # seconds, channels, Hz
    (10, 64, 500),
    (360, 64, 500),
    (3600, 64, 500),
    (3600, 4, 256),
    (3600, 32, 128),
    (28800, 8, 256),
    (600, 256, 500),
    (300, 64, 5000),
)


def seconds(call):
    times = []
    while len(times) < 3 and sum(times) < 6:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def case(duration, n_channels, sfreq, damage):
    """Return a clean recording and its damaged copy."""
    clean = datasets.simulate(duration, n_channels=n_channels, sfreq=sfreq).set_annotations(None)
    return clean, datasets.damage(clean, damage)[0]


def compare(label, ours, peer):
    mine, theirs = seconds(ours), seconds(peer)
    row(*map(str, label), f"{mine:.2f}", f"{theirs:.2f}", f"{mine / theirs:.1f}")


def sizes():
    columns = "Length (s)", "Channels", "Hz", "repair (s)", "Band-pass (s)", "Ratio"
    heading("2% in spans and 0.5% in packets", *columns)
    for size in SIZES:
        versus_filter(size, *case(*size, USUAL))


def versus_filter(label, clean, raw, **options):
    compare(label, lambda: eegcomplete.repair(raw, **options), lambda: clean.copy().filter(1, 40))


def kinds():
    columns = "Loss", "Method", "repair (s)", "Band-pass (s)", "Ratio"
    heading("5 min, 64 channels, 250 Hz", *columns)
    for kind in ("packets", "spans", "dying", "dead", "scattered"):
        pair = case(300, 64, 250, kind)
        for method in ("tucker", "tt"):
            versus_filter((kind, method), *pair, method=method)


def peers():
    from autoreject import AutoReject

    heading("Beside the peers", "Case", "Peer", "repair (s)", "Peer (s)", "Ratio")
    raw = case(3600, 64, 500, "dead")[1]
    raw[raw.info["bads"], :] = 0.0
    label = "1 h, 64 channels, 500 Hz, 6 dead", "interpolate_bads"
    compare(label, lambda: eegcomplete.repair(raw), lambda: raw.copy().interpolate_bads())
    epochs = datasets.simulate_epochs(360, n_channels=64, sfreq=250.0)
    peer = AutoReject(n_interpolate=[32], consensus=[1.0], cv=2, verbose=False).fit(epochs[:10])
    log = peer.get_reject_log(epochs)
    log.labels[:], log.bad_epochs[:] = 2 * (np.random.default_rng(0).random((360, 64)) < 0.1), False
    compare(
        ("360 epochs, 64 channels, 250 Hz, 10% of channel-epochs", "AutoReject.transform"),
        lambda: eegcomplete.repair(epochs, missing=log),
        lambda: peer.transform(epochs, reject_log=log),
    )


def wide():
    heading("Many sensors, 2 min at 500 Hz", "Sensors", "Call", "Ours (s)", "MNE's call", "MNE (s)")
    for name, clean in (("1,024 EEG", dense_cap(1024)), ("306 MEG", helmet())):
        time_sensors(name, clean)


def time_sensors(name, clean):
    gaps, dead = (datasets.damage(clean, kind)[0] for kind in (USUAL, {"dead": 0.02}))
    dead[dead.info["bads"], :] = 0.0
    calls = {
        "repair, spans and packets": lambda: eegcomplete.repair(gaps),
        "repair, 2% dead": lambda: eegcomplete.repair(dead),
        "interpolate_bads, 2% dead": lambda: eegcomplete.interpolate_bads(dead.copy()),
    }
    spline = "interpolate_bads", seconds(lambda: dead.copy().interpolate_bads(origin=ORIGIN))
    peers = ("band-pass", seconds(lambda: clean.copy().filter(1, 40))), spline, spline
    for (label, call), (peer, theirs) in zip(calls.items(), peers, strict=True):
        row(name, label, f"{seconds(call):.2f}", peer, f"{theirs:.2f}")


def dense_cap(n_channels):
    """Spread 64 simulated channels over a spiral of electrodes, each with noise of its own."""
    few = datasets.simulate(120, n_channels=64, sfreq=500.0)
    height, turn = 1 - (np.arange(n_channels) + 0.5) / n_channels, 2.4 * np.arange(n_channels)
    ring = np.sqrt(1 - height**2)
    points = 0.095 * np.c_[ring * np.cos(turn), ring * np.sin(turn), height] + ORIGIN
    info = mne.create_info(n_channels, 500.0, "eeg")
    places = dict(zip(info.ch_names, points, strict=True))
    info.set_montage(mne.channels.make_dig_montage(places, coord_frame="head"))
    distance = cdist(points, [channel["loc"][:3] for channel in few.info["chs"]])
    return noisy(softmax(-((distance / 0.03) ** 2), axis=1) @ few.get_data(), info)


def helmet():
    """Let simulated channels drive dipoles in a Neuromag helmet."""
    known = mne.channels.read_meg_canonical_info("neuromag")
    info = mne.create_info(known.ch_names, 500.0, known.get_channel_types())
    for channel, other in zip(info["chs"], known["chs"], strict=True):
        channel.update(loc=other["loc"], coil_type=other["coil_type"])
    info["dev_head_t"] = mne.transforms.Transform("meg", "head", mne.transforms.translation(z=0.04))
    axes = np.random.default_rng(0).normal(size=(40, 3))
    points = ORIGIN + 0.06 * axes / np.linalg.norm(axes, axis=1, keepdims=True)
    space = mne.setup_volume_source_space(pos={"rr": points, "nn": axes})
    gain = mne.make_forward_solution(info, None, space, mne.make_sphere_model(ORIGIN, None))
    sources = 1e-4 * datasets.simulate(120, n_channels=120, sfreq=500.0).get_data()
    return noisy(gain["sol"]["data"] @ sources, info)


def noisy(data, info):
    noise = np.random.default_rng(0).standard_normal(data.shape)
    return mne.io.RawArray(data + 0.1 * data.std(1, keepdims=True) * noise, info)


def studies():
    import mne_bids

    heading("Studies of 64 channels at 250 Hz, 5 min a recording", "Call", "Recordings", "Time (s)")
    people = [
        datasets.simulate(300, n_channels=64, sfreq=250.0, subject=n, random_state=n)
        for n in range(10)
    ]
    row("`fit_study`", "100", f"{seconds(lambda: eegcomplete.fit_study(people * 10)):.1f}")
    with tempfile.TemporaryDirectory() as folder:
        root, out = Path(folder, "study"), (Path(folder, f"out{n}") for n in count())
        for n, raw in enumerate(people):
            faulty = datasets.damage(raw, ["noisy", "bursts", "pops"], random_state=n)[0]
            path = mne_bids.BIDSPath(f"{n:02}", task="rest", datatype="eeg", root=root)
            mne_bids.write_raw_bids(faulty, path, format="BrainVision", allow_preload=True)
        for options in ("--no-report", "", "--jobs 2"):
            typed = f"--detect all {options}".split()
            call = partial(bids_command, root, out, typed)
            row(f"`eegcomplete bids {' '.join(typed)}`", "10", f"{seconds(call):.1f}")


def bids_command(root, outs, options):
    command("-m", "eegcomplete", "bids", root, next(outs), *options)


def interfaces():
    heading("64 channels, 500 Hz, spans and packets", "Call", "1 min (s)", "1 h (s)")
    columns = [time_calls(*case(duration, 64, 500, USUAL)) for duration in (60, 3600)]
    for name in columns[0]:
        row(name, *(f"{column[name]:.2f}" for column in columns))


def time_calls(clean, raw):
    repaired, log = eegcomplete.repair(raw)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in_raw.fif"), Path(folder, "out_raw.fif")
        raw.save(source)
        calls = {
            "`repair`, nothing missing": lambda: eegcomplete.repair(clean),
            '`repair(fill="draw")`': lambda: eegcomplete.repair(raw, fill="draw"),
            '`repair(detect="all")`': lambda: eegcomplete.repair(raw, detect="all"),
            "`repair(uncertainty=True)`": lambda: eegcomplete.repair(raw, uncertainty=True),
            "`fit`": lambda: eegcomplete.fit(raw),
            "`validate`": lambda: eegcomplete.validate(raw),
            "`viz.add_to_report`": lambda: viz.add_to_report(mne.Report(), raw, repaired, log),
            "`eegcomplete repair`, FIF to FIF": lambda: command(
                "-m", "eegcomplete", "repair", source, target, "--overwrite"
            ),
            "`eegcomplete --help`": lambda: command("-m", "eegcomplete", "--help"),
            "`import eegcomplete`": lambda: command("-c", "import eegcomplete"),
        }
        return {name: seconds(call) for name, call in calls.items()}


def command(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def memory():
    heading("Peak allocation over the data's size, the copy included", "Case", "Ratio")
    for name, damage in (("spans and packets", USUAL), ("6 dead", "dead")):
        raw = case(3600, 64, 500, damage)[1]
        tracemalloc.start()
        eegcomplete.repair(raw)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(f"1 h, 64 channels, 500 Hz, {name}", f"{peak / (8 * 64 * raw.n_times):.2f}")


if __name__ == "__main__":
    mne.set_log_level("ERROR")
    warnings.simplefilter("ignore", RuntimeWarning)  # what stays bad is not the matter here
    parts = {
        part.__name__: part for part in (peers, sizes, kinds, wide, interfaces, studies, memory)
    }
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(f"{__doc__}\nThe parts are: {', '.join(parts)}.")
    for name in sys.argv[1:] or parts:
        parts[name]()
