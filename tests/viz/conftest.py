"""Repairs to draw."""

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.patches import Patch

import eegcomplete

mpl.use("Agg")


@pytest.fixture(scope="session")
def name():
    """Return a channel name that is neither valid mathematics nor harmless HTML."""
    return "$a^$<b>x</b>"


@pytest.fixture(scope="session")
def key():
    """Return ``key(fig)``: the colour of each patch in a figure's legend, by its label."""

    def read(fig):
        pairs = zip(fig.legends[0].texts, fig.legends[0].legend_handles, strict=True)
        return {t.get_text(): p.get_facecolor()[:3] for t, p in pairs if isinstance(p, Patch)}

    return read


@pytest.fixture(scope="session")
def repaired(make_raw, name):
    """Return (before, after, log) with a span, a dead channel, and a second beyond repair."""
    before = make_raw(n_channels=8).rename_channels({"Fz": name})
    before[before.ch_names.index(name), 500:700] = np.nan
    before[:, 1500:1600] = np.nan
    before.info["bads"] = ["Pz"]
    with pytest.warns(RuntimeWarning, match="Not repaired"):
        return before, *eegcomplete.repair(before, uncertainty=True, max_error=None)


@pytest.fixture(scope="session")
def repaired_epochs(make_epochs):
    """Return (before, after, log) in which epoch 2 is dropped and C3 is repaired in epoch 5."""
    before = make_epochs(n_channels=8)
    data = before.get_data(copy=False)
    data[2, :, :50] = data[5, before.ch_names.index("C3")] = np.nan
    with pytest.warns(RuntimeWarning, match="dropped"):
        return before, *eegcomplete.repair(before, max_error=None)
