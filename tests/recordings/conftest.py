"""Fixtures for the tests of the MNE boundary."""

import mne
import numpy as np
import pytest


@pytest.fixture
def raw(make_raw):
    """20 s of 16 channels at 100 Hz."""
    return make_raw()


@pytest.fixture
def epochs(make_epochs):
    """20 epochs of 16 channels at 100 Hz."""
    return make_epochs()


@pytest.fixture(scope="session")
def error():
    """Return ``error(repaired, clean, where)``: 1 is as bad as writing each channel's mean."""

    def relative(repaired, clean, where):
        true = clean.get_data()
        centred = true - true.mean(axis=-1, keepdims=True)
        return np.linalg.norm((repaired.get_data() - true)[where]) / np.linalg.norm(centred[where])

    return relative


@pytest.fixture(scope="session")
def with_channels():
    """Return ``with_channels(raw, name=(type, values), ...)``, which adds channels in place."""

    def add(raw, **channels):
        kinds, values = zip(*channels.values(), strict=True)
        info = mne.create_info(list(channels), raw.info["sfreq"], list(kinds))
        extra = mne.io.RawArray(np.array(values, float), info, raw.first_samp)
        return raw.add_channels([extra], force_update_info=True)

    return add
