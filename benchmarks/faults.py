"""Score the one call on unmarked electrode faults, beside true marks and pyprep.

    python benchmarks/faults.py [--fault pops] [--recording motor1]

EEGCOMPLETE_DATA names the data folder. Faults are added to two minutes of real, unfiltered EEG. The
error is the RMS difference from the recording before that, over all samples from 1 to 40 Hz, so a
good sample that is replaced counts too. The recordings' own faults count as good samples, so
"true marks" is the same call with the added faults marked.
"""

import argparse
import warnings

import numpy as np
from common import choices, heading, recording, row
from pyprep import NoisyChannels

import eegcomplete

FAULTS = "noisy", "floating", "loose", "bursts", "pops"
RECORDINGS = "motor1", "motor2", "arithmetic", "attention"


def by_pyprep(raw):
    """Interpolate the channels that pyprep finds bad."""
    finder = NoisyChannels(raw, random_state=0, ransac=False)
    finder.find_all_bads()
    raw = raw.copy()
    raw.info["bads"] = [str(name) for name in finder.get_bads()]
    return raw.interpolate_bads()


def measure(name, fault, seed):
    """Return our error over that of no repair, true marks and pyprep, and the share touched."""
    true = recording(name)
    spoiled, mask = eegcomplete.datasets.damage(true, fault, random_state=seed)
    found, log = eegcomplete.repair(spoiled, detect="all", max_error=None)
    marked, _ = eegcomplete.repair(spoiled, missing=mask, detect="all", max_error=None)
    wanted = true.copy().filter(1, 40).get_data()
    ours, *others = (
        np.linalg.norm(raw.copy().filter(1, 40).get_data() - wanted)
        for raw in (found, spoiled, marked, by_pyprep(spoiled))
    )
    return *(ours / other for other in others), log.repaired[~mask].mean()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choices(parser, fault=FAULTS, recording=RECORDINGS)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Bridged electrodes")
    columns = "No repair", "True marks", "pyprep", "Good samples replaced"
    heading("Our error over that of each, as a geometric mean", "Fault", *columns)
    for fault in args.fault:
        figures = np.array([measure(name, fault, args.seed) for name in args.recording])
        ratios = np.exp(np.log(figures[:, :3]).mean(0))
        row(fault, *(f"{ratio:.2f}" for ratio in ratios), f"{figures[:, 3].mean():.1%}")


if __name__ == "__main__":
    main()
