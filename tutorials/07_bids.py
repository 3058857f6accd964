"""
7. A BIDS study from the command line
=====================================

Repair every recording of a study with one command, check its quality, and read the results with
MNE-BIDS.
"""

# %%
# A small study
# -------------
# Unless you name your own, we write one: two subjects with two runs each. In each first run C3 is
# marked bad, and in every run one channel goes flat for five seconds.

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import mne
import mne_bids
import pandas as pd

import eegcomplete
from eegcomplete import datasets, viz

ROOT = None  # your own study, which is only read

mne.set_log_level("WARNING")
scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)


def record(subject, run):
    """Return 40 s of EEG, with damage."""
    if os.environ.get("EEGCOMPLETE_DATA"):
        raw = datasets.load("motor_imagery", subject=subject, run=4 * run).crop(tmax=40)
        raw.info["description"] = "Real EEG: PhysioNet motor imagery (Schalk et al. 2004)"
    else:
        raw = datasets.simulate(40, sfreq=160, subject=subject, random_state=10 * subject + run)
    raw.info["bads"] = ["C3"] if run == 1 else []
    return raw.apply_function(lambda x: x * ((raw.times < 10) | (raw.times >= 15)), picks="Pz")


study = Path(ROOT).expanduser().resolve() if ROOT else folder / "study"
if not ROOT:
    for subject, run in [(1, 1), (1, 2), (2, 1), (2, 2)]:
        raw = record(subject, run)
        path = mne_bids.BIDSPath(f"{subject:02}", task="demo", run=run, datatype="eeg", root=study)
        mne_bids.write_raw_bids(
            raw, path, format="BrainVision", allow_preload=True, verbose="error"
        )
    print(raw.info["description"])

# %%
# Run the command
# ---------------
# In a terminal you would type the line after the ``$``. Add ``--detect all`` to repair unmarked
# electrode faults too, and ``--jobs 4`` to use four cores. The command also writes the study page
# ``report.html``, which leads to every stretch that was replaced; :doc:`10_review` uses it.


def terminal(*words):
    """Run ``eegcomplete`` in the scratch folder, and show what it prints."""
    print("$ eegcomplete", shlex.join(words))
    command = [sys.executable, "-m", "eegcomplete", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    print(done.stdout + done.stderr)
    done.check_returncode()


terminal("bids", str(study) if ROOT else "study", "repaired")

# %%
# Bad channels come from ``channels.tsv``, bad spans from ``events.tsv`` and positions from
# ``electrodes.tsv``. A recording that fails does not stop the others. If you run the command again,
# after a fix or an interruption, it does only what is left.
#
# Check the summary
# -----------------
# ``summary.tsv`` has a row for each recording. A channel that is dead in one run was learned from
# another run of its session. With three people or more in one cap, their recordings are used too.

out = folder / "repaired"


def show(*columns):
    """Print some columns of the summary."""
    summary = pd.read_csv(out / "summary.tsv", sep="\t", keep_default_na=False)
    summary.index = [Path(name).stem for name in summary["recording"]]
    print(summary[list(columns)].to_string())


show("repaired_percent", "largest_error", "rebuilt", "learned_from")

# %%
# The first runs are flagged, as C3 is rebuilt in them and measured in the others. So is a recording
# with a large share or error. Set your lab's own limits with ``--limit``; nothing is repaired again
# for that. ``suspects`` names channels that look faulty and were not marked.

limit = "repaired_percent=1"
terminal("bids", str(study) if ROOT else "study", "repaired", "--limit", limit)
show("flagged", "suspects", "trials_lost")

# %%
# ``trials.tsv`` gives each trial's repaired share, for use as a covariate.

if (out / "trials.tsv").exists():
    trials = pd.read_table(out / "trials.tsv")
    print(trials.groupby(["subject", "trial_type"])["repaired_percent"].mean().round(2))

# %%
# Read a result
# -------------
# The output is a BIDS derivative. Read it with MNE-BIDS, because its bad marks are in the tables.

path = mne_bids.find_matching_paths(out, descriptions="repaired", extensions=".vhdr")
path = min(path, key=str)
repaired = mne_bids.read_raw_bids(path)
print(path.basename, "has the bad channels", repaired.info["bads"])

log = eegcomplete.read_log(path.copy().update(suffix="log", extension=".h5", check=False))
print(log)
fig = viz.plot_damage(log)

scratch.cleanup()

# %%
# :doc:`/bids` lists the options and the files, and :func:`eegcomplete.repair_bids` does the same
# from Python. Add ``--keep-names`` if MNE-BIDS-Pipeline is to read the result.
