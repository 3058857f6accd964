import json
import os
import shutil
import subprocess
import warnings
from importlib.resources import files

import deno
import mne
import mne_bids
import pytest

import eegcomplete
from eegcomplete import datasets


def write_study(root, recordings, dead):
    """Write {(subject, run): raw}; in each first run, the channel ``dead`` is bad and wild."""
    for (subject, run), raw in recordings.items():
        raw = raw.copy()
        if run == 1:
            raw.info["bads"] = [dead]
            raw.apply_function(lambda data: 50 * data[::-1], picks=[dead])
        path = mne_bids.BIDSPath(subject, "a", "move", run=f"0{run}", datatype="eeg", root=root)
        with warnings.catch_warnings(action="ignore"):  # about the conversion
            mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True)
    return root


class Small:
    """A study of one recording, whose files a test edits, and its derivative."""

    def __init__(self, folder, raw):
        self.root, self.out, self.raw = folder / "small", folder / "derived", raw
        self.add(raw)

    def add(self, raw, format="BrainVision", datatype="eeg", subject="01", fresh=True, **entities):
        if fresh:
            shutil.rmtree(self.root, ignore_errors=True)
        entities = {"task": "a"} | entities
        path = mne_bids.BIDSPath(subject, datatype=datatype, root=self.root, **entities)
        with warnings.catch_warnings(action="ignore"), mne.use_log_level("error"):
            self.path = mne_bids.write_raw_bids(raw, path, format=format, allow_preload=True)
        return self.path

    def sidecar(self, ending):
        return self.path.directory / f"{self.path.basename.rpartition('_')[0]}_{ending}"

    def write(self, name, *rows):
        path = self.sidecar(name) if isinstance(name, str) else name
        path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), "utf-8")

    def channels(self, *more, **last):
        """List the simulated channels as EEG in microvolts, and then ``more``."""
        rows = [(name, "EEG", "µV", *last.values()) for name in self.raw.ch_names]
        self.write("channels.tsv", ("name", "type", "units", *last), *rows, *more)

    def repair(self, **options):
        return eegcomplete.repair_bids(self.root, self.out, **{"report": False} | options)

    def one(self, pattern):
        (found,) = self.out.rglob(pattern)
        return found

    def table(self, pattern):
        names, *rows = (x.split("\t") for x in self.one(pattern).read_text("utf-8").splitlines())
        return [dict(zip(names, row, strict=True)) for row in rows]

    def json(self, pattern):
        return json.loads(self.one(pattern).read_text("utf-8"))

    def result(self, pattern="*.vhdr"):
        path = mne_bids.get_bids_path_from_fname(self.one(pattern))
        return mne_bids.read_raw_bids(path, verbose="error").load_data()


@pytest.fixture
def small(tmp_path, make_raw):
    return Small(tmp_path, make_raw())


@pytest.fixture(scope="session")
def validator_errors(tmp_path_factory):
    """Return ``errors(folder)``, from the official validator. It gets no access to the network."""
    script = files("bids_validator_deno") / "bids-validator.js"
    command = [deno.find_deno_bin(), "run", "--allow-read", "--allow-env", "--deny-net", script]
    own = {"DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": str(tmp_path_factory.mktemp("deno"))}

    def errors(folder):
        done = subprocess.run(
            [*command, folder, "--format", "json", "--max-rows", "-1"],
            capture_output=True,
            env=os.environ | own,
        )
        assert done.stdout, done.stderr
        issues = json.loads(done.stdout)["issues"]["issues"]
        return [issue for issue in issues if issue["severity"] == "error"]

    return errors


@pytest.fixture(autouse=True, scope="package")
def quiet():
    with mne.use_log_level("WARNING"):
        yield


@pytest.fixture(scope="session")
def truth():
    return {
        (f"0{subject}", run): datasets.simulate(
            20, n_channels=16, sfreq=100, subject=subject, random_state=10 * subject + run
        )
        for subject in (1, 2)
        for run in (1, 2)
    }


@pytest.fixture(scope="session")
def pristine(tmp_path_factory, truth):
    return write_study(tmp_path_factory.mktemp("study"), truth, "C3")


@pytest.fixture
def root(tmp_path, pristine):
    return shutil.copytree(pristine, tmp_path / "study")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def motor_imagery(tmp_path, data_dir):
    runs = {
        (f"0{subject}", number): datasets.load(
            "motor_imagery", folder=data_dir, subject=subject, run=run
        )
        for subject in (1, 2)
        for number, run in enumerate((4, 8), 1)
    }
    return write_study(tmp_path / "motor", runs, "C3"), runs


@pytest.fixture
def read_result():
    """Read a repaired run as a user of the derivative would."""

    def read(out, subject="01", run=1):
        path = mne_bids.BIDSPath(
            subject, "a", "move", run=f"0{run}", description="repaired", root=out
        )
        return mne_bids.read_raw_bids(path.update(datatype="eeg", suffix="eeg", extension=".vhdr"))

    return read
