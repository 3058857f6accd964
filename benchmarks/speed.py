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
from pathlib import Path

import mne
import numpy as np
from common import heading, row

import eegcomplete
from eegcomplete import datasets, viz

USUAL = {"spans": 0.02, "packets": 0.005}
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
    parts = {part.__name__: part for part in (peers, sizes, kinds, interfaces, memory)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(f"{__doc__}\nThe parts are: {', '.join(parts)}.")
    for name in sys.argv[1:] or parts:
        parts[name]()
