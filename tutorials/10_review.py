"""
10. Find, review and apply in a study
=====================================

Let the command find the faults of a whole study, overrule it where you disagree, and only then
write the repaired recordings.
"""

# %%
# A small study
# -------------
# Unless you name your own, we write one: two subjects with two runs each, and no bad marks. A few
# electrodes of each subject are noisy in both runs, and others pop now and then.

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
    """Return 40 s of EEG, with added faults."""
    if os.environ.get("EEGCOMPLETE_DATA"):
        raw = datasets.load("motor_imagery", subject=subject, run=4 * run).crop(tmax=40)
        raw.info["description"] = "Real EEG: PhysioNet motor imagery (Schalk et al. 2004)"
    else:
        raw = datasets.simulate(40, sfreq=160, subject=subject, random_state=10 * subject + run)
    raw = datasets.damage(raw, "noisy", random_state=subject)[0]
    return datasets.damage(raw, "pops", random_state=10 * subject + run)[0]


study = Path(ROOT).expanduser().resolve() if ROOT else folder / "study"
if not ROOT:
    for subject, run in [(1, 1), (1, 2), (2, 1), (2, 2)]:
        raw = record(subject, run)
        path = mne_bids.BIDSPath(f"{subject:02}", task="demo", run=run, datatype="eeg", root=study)
        mne_bids.write_raw_bids(
            raw, path, format="BrainVision", allow_preload=True, verbose="error"
        )
    print(raw.info["description"])


def bids(*options):
    """Run ``eegcomplete bids`` in the scratch folder, and show what it prints."""
    words = ["bids", str(study) if ROOT else "study", "repaired", *options]
    print("$ eegcomplete", shlex.join(words))
    command = [sys.executable, "-m", "eegcomplete", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    print(done.stdout + done.stderr)
    done.check_returncode()


# %%
# Find
# ----
# ``--find-only`` searches every recording, with one verdict on each channel for a subject's runs.
# It writes a table and a page for each, and no repaired data.

bids("--find-only")

out = folder / "repaired"
table = min(out.rglob("*_faults.tsv"))
faults = pd.read_table(table)
print(table.name)
print(faults.drop(columns="recording").to_string())

# %%
# Review
# ------
# At your desk you would now open ``repaired/report.html`` and click a recording. Its page shows
# each of these rows beside the neighbouring channels, before and after. The arrow keys step through
# them, ``x`` rejects one, and ``s`` saves the table among your downloads.
#
# A script cannot click, so we make the same table with pandas; a spreadsheet would do too. We
# reject the brief fault with the lowest score, and add half a second that the search did not list.
# A row without an onset stands for a whole channel.

brief = faults.dropna(subset=["onset", "score"])
faults.loc[brief.nsmallest(1, "score").index, "decision"] = "reject"
channel = pd.read_table(min(study.glob("sub-*/**/*_channels.tsv")))["name"][0]
added = pd.DataFrame([{"channel": channel, "onset": 2.0, "duration": 0.5}])

downloads = folder / "Downloads"
downloads.mkdir()
pd.concat([faults, added]).to_csv(downloads / table.name, sep="\t", index=False)

# %%
# Apply
# -----
# Run the command without ``--find-only``, and name the folder. It copies the tables that it finds
# there into the derivative. Each recording gets just what its table says, with no new search.

bids("--reviewed", "Downloads")

log = eegcomplete.read_log(table.with_name(table.name.replace("faults.tsv", "log.h5")))
fig = viz.plot_damage(log)

# %%
# The methods paragraph says how the faults were found, and what the review changed. The study page
# has one for all recordings together.

print(log.methods())

# %%
# Change your mind
# ----------------
# The tables stay in the derivative, and you can edit them there at any time. The next run redoes
# only the recordings whose table now says something else.

pd.read_table(table).assign(decision="repair").to_csv(table, sep="\t", index=False)
bids()

scratch.cleanup()

# %%
# :doc:`/review` describes the pages and the table, and does the same for one recording in Python.
