"""Small simulated recordings, and the folder of real ones."""

import os
from pathlib import Path

import mne
import pytest

from eegcomplete import datasets


@pytest.fixture(autouse=True)
def _quiet():
    with mne.use_log_level("WARNING"):
        yield


@pytest.fixture(scope="session")
def make_raw():
    """Return ``make_raw(duration, **options)``: clean EEG with a montage and no annotations."""

    def make(duration=20.0, n_channels=16, sfreq=100.0, **options):
        raw = datasets.simulate(duration, n_channels=n_channels, sfreq=sfreq, **options)
        return raw.set_annotations(None)

    return make


@pytest.fixture(scope="session")
def make_epochs():
    """Return ``make_epochs(n_epochs, **options)``: clean Epochs of two conditions."""

    def make(n_epochs=20, n_channels=16, sfreq=100.0, **options):
        return datasets.simulate_epochs(n_epochs, n_channels=n_channels, sfreq=sfreq, **options)

    return make


@pytest.fixture(scope="session")
def data_dir():
    """Return the folder of real recordings, or skip the test."""
    if not os.environ.get("EEGCOMPLETE_DATA"):
        pytest.skip("EEGCOMPLETE_DATA does not name a folder of real recordings")
    return Path(os.environ["EEGCOMPLETE_DATA"])
