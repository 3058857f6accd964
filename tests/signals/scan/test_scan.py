"""The pass over the samples gives the same answer wherever its blocks end."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete.signals.runs import Runs
from eegcomplete.signals.scan import summary


def source_of(data, sfreq, **options):
    return summary.Source(lambda rows, a, b: data[rows, a:b], *data.shape, sfreq, **options)


@pytest.mark.parametrize("sfreq", [30, 128, 500])
def test_holds_at_every_offset_from_a_block_edge(monkeypatch, sfreq):
    monkeypatch.setattr(summary, "_BLOCK", 1)
    hold = max(8, int(0.2 * sfreq))
    data = np.random.default_rng(0).normal(size=(2 * hold, 10 * sfreq))
    starts = 4 * sfreq - np.arange(2 * hold) + hold // 2
    for row, start in enumerate(starts):
        data[row, start : start + hold] = 7
        data[row, 3 : 2 + hold] = 5
    data[3, -1], data[4, 2 * sfreq] = np.nan, np.inf
    seen = summary.scan(source_of(data, sfreq))
    assert Runs.of(*seen.held) == Runs.of(np.arange(2 * hold), starts, starts + hold)
    assert seen.nonfinite == Runs.from_mask(~np.isfinite(data))
    cells = np.where(np.isinf(data), np.nan, data).reshape(len(data), -1, seen.cell)
    assert_array_equal(seen.high, np.nanmax(cells, axis=2))


def test_a_hold_does_not_reach_over_a_break_or_into_what_is_hidden():
    data = np.random.default_rng(0).normal(size=(2, 1000))
    data[:, 490:515] = 0
    assert len(summary.scan(source_of(data, 100)).levels) == 2
    assert len(summary.scan(source_of(data, 100, breaks=np.array([500]))).levels) == 0
    assert len(summary.scan(source_of(data, 100, hidden=Runs.of(1, 500, 600))).levels) == 1
