import numpy as np
import pytest

from eegcomplete.signals.pipeline import plan_repair, write
from eegcomplete.signals.runs import Runs
from eegcomplete.signals.settings import Settings
from eegcomplete.signals.track import Track


@pytest.fixture(scope="session")
def make_track():
    """Return ``make_track(data, missing, ...)``: a track that writes into ``data``."""

    def make(data, missing, sfreq=100.0, epoch=None, **fields):
        n_times = data.shape[1]
        breaks = np.arange(epoch or n_times, n_times, epoch or 1)
        runs = Runs.from_mask(missing)
        return Track.of_array(data, sfreq, runs, breaks=breaks, epoch=epoch, **fields)

    return make


@pytest.fixture(scope="session")
def repair_track():
    """Return ``repair_track(track, **settings)``, which writes every fill and returns the plan."""

    def repair(track, **settings):
        plan = plan_repair(track, Settings(**{"max_error": None} | settings))
        write(track, plan.fill)
        return plan

    return repair
