import numpy as np
import pytest

from eegcomplete.signals.runs import Runs
from eegcomplete.signals.track import Track


@pytest.fixture(scope="session")
def make_track():
    """Return ``make_track(data, missing, ...)``: a track that writes into ``data``."""

    def make(data, missing, sfreq=100.0, positions=None, epoch=None):
        def write(rows, start, values):
            data[rows, start : start + values.shape[1]] = values

        n_channels, n_times = data.shape
        return Track(
            read=lambda start, stop: data[:, start:stop].copy(),
            write=write,
            n_times=n_times,
            sfreq=sfreq,
            positions=np.full((n_channels, 3), np.nan) if positions is None else positions,
            missing=Runs.from_mask(missing),
            breaks=np.arange(epoch or n_times, n_times, epoch or 1),
            epoch=epoch,
        )

    return make
