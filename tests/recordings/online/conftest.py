"""A calibration, and the stream that follows it."""

import mne
import pytest

from eegcomplete import fit


@pytest.fixture(scope="package")
def session(make_raw):
    """Return ``session(prepare)``: a model of 40 s, and the 20 s that follow."""

    def make(prepare=lambda raw: raw, **options):
        with mne.use_log_level("WARNING"):
            raw = prepare(make_raw(60, blinks=False, **options))
            return fit(raw.copy().crop(0, 40, include_tmax=False)), raw.crop(40)

    return make


@pytest.fixture(scope="package")
def plain(session):
    return session()
