"""Time the command on a recording larger than memory, and measure what it allocates.

    python benchmarks/overnight.py [--hours 8] [--folder SCRATCH] [--bids] [OPTION ...]

The recording is simulated: 64 channels at 500 Hz, FIF to FIF, with 2% of the samples lost in
spans, 0.1% in packets, and one dead channel. Eight hours take 15 GB of free space. Allocated
memory is the process's anonymous memory, sampled every 10 ms on Linux; pages of the memory map
are the system's cache, which it drops when it needs the room. Exit status 1: over 2 GB.
Other options, such as `--detect all`, go to the command.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np
import psutil

import eegcomplete

LIMIT = 2e9
PIECE = 600  # seconds that are simulated; the night repeats them with new damage
DEAD = "C3"


def write_night(path, hours):
    """Write the damaged recording, and return the truth of its repeating piece."""
    piece = eegcomplete.datasets.simulate(PIECE, n_channels=64, sfreq=500).set_annotations(None)
    n_times, width = round(hours * 3600 * 500), piece.n_times
    samples = path.with_name("samples")
    data = np.memmap(samples, float, "w+", shape=(64, n_times))
    for seed, start in enumerate(range(0, n_times, width)):
        kinds = {"spans": 0.02, "packets": 0.001}
        damaged, _ = eegcomplete.datasets.damage(piece, kinds, random_state=seed)
        data[:, start : start + width] = damaged.get_data()[:, : n_times - start]
    data[piece.ch_names.index(DEAD)] = 0
    raw = mne.io.RawArray(data, piece.info)
    raw.info["bads"] = [DEAD]
    raw.save(path, split_naming="bids")
    samples.unlink()
    return piece


def run(*command):
    """Return a command's seconds and its peak of allocated bytes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command)
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def check_the_end(source, target, piece, exact):
    """Return the error of the last minute's repairs, after checking its measured samples."""
    before, after = mne.io.read_raw(source), mne.io.read_raw(target)
    times = np.arange(max(before.n_times - 30000, 0), before.n_times)
    damaged, repaired = (raw.get_data(start=times[0]) for raw in (before, after))
    true, lost = piece.get_data()[:, times % piece.n_times], np.isnan(damaged)
    lost[piece.ch_names.index(DEAD)] = True
    same = np.isclose(damaged[~lost], repaired[~lost], rtol=0 if exact else 1e-6, atol=0)
    if same.mean() < (1 if exact else 0.98):
        sys.exit("Measured samples changed.")
    return np.linalg.norm((repaired - true)[lost]) / np.linalg.norm(true[lost])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--hours", type=float, default=8.0)
    parser.add_argument("--folder", default=".", help="a folder on disk for the temporary files")
    parser.add_argument("--bids", action="store_true", help="run `bids`, and not `repair`")
    options, typed = parser.parse_known_args()
    mne.set_log_level("WARNING")
    with TemporaryDirectory(dir=options.folder) as folder:
        root, out = Path(folder, "study"), Path(folder, "out")
        (eeg := root / "sub-01" / "eeg").mkdir(parents=True)
        out.mkdir()
        piece = write_night(eeg / "sub-01_task-sleep_eeg.fif", options.hours)
        source = min(eeg.iterdir())
        words = ("bids", root, out) if options.bids else ("repair", source, out / "night_eeg.fif")
        seconds, peak = run(sys.executable, "-m", "eegcomplete", *words, *typed)
        target = next(out.rglob("*_eeg.vhdr" if options.bids else "*_eeg.fif"))
        error = check_the_end(source, target, piece, exact=not (typed or options.bids))
    size = options.hours * 3600 * 500 * 64 * 8
    print(
        f"{options.hours:g} h, 64 channels, 500 Hz ({size / 1e9:.1f} GB as float64): "
        f"{seconds:.0f} s, {peak / 1e9:.2f} GB allocated, error {error:.2f} in the last minute"
    )
    return peak > LIMIT


if __name__ == "__main__":
    sys.exit(main())
