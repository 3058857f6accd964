import shutil
import warnings

import mne
import mne_bids
import pytest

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
