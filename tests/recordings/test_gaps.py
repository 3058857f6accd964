"""Lost packets that are missing rows."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import insert_gaps, repair

LOST = np.r_[250:254, 510:514, 1200:1202]


@pytest.fixture
def whole(raw, with_channels):
    stim = np.zeros(2000)
    stim[[100, 1500]] = stim[505:520] = 3
    with_channels(raw, STI=("stim", stim), count=("misc", np.arange(2000) % 256))
    return with_channels(raw, time=("misc", 5e5 + raw.times))


def received(raw, lost=LOST, first_samp=0):
    return mne.io.RawArray(np.delete(raw.get_data(), lost, axis=1), raw.info.copy(), first_samp)


@pytest.mark.parametrize("date", [None, 1e9])
@pytest.mark.parametrize("by", [{"counter": "count", "modulo": 256}, {"timestamps": "time"}])
def test_the_grid_returns_with_events_and_annotations(whole, error, by, date):
    raw = received(whole.set_meas_date(date), first_samp=300)
    raw.set_annotations(mne.Annotations([1, 2, 15], [0, 1, 0.5], "go", ch_names=[[], ["Pz"], []]))
    restored = insert_gaps(raw, **by)
    assert_array_equal(np.flatnonzero(np.isnan(restored.get_data("eeg")).all(0)), LOST)
    assert_array_equal(np.delete(restored.get_data(), LOST, axis=1), raw.get_data())
    assert_array_equal(restored.get_data("stim"), whole.get_data("stim"))
    clock = next(iter(by.values()))
    assert_allclose(restored.get_data(clock), whole.get_data(clock), rtol=1e-12)
    assert_allclose(restored.annotations.onset - restored.first_time, [1, 2, 15.1])
    assert_allclose(restored.annotations.duration, [0, 1.04, 0.5], atol=1e-6)
    assert (restored.first_samp, restored.annotations.ch_names[1]) == (300, ("Pz",))
    repaired, log = repair(restored)
    assert error(repaired, whole, log.repaired) < 0.8


def test_timestamps_tell_whole_wraps(whole):
    raw = received(whole, np.arange(700, 1000))
    assert insert_gaps(raw, counter="count").n_times == 2000 - 256
    assert insert_gaps(raw, counter="count", timestamps="time").n_times == 2000


def test_nothing_lost(whole):
    restored = insert_gaps(whole, counter="count", timestamps="time")
    assert restored is not whole
    assert_array_equal(restored.get_data(), whole.get_data())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "counter or timestamps"),
        ({"counter": "Pz"}, "does not count"),
        ({"counter": "STI"}, "does not count"),
        ({"counter": np.zeros(2000)}, "never changes"),
        ({"counter": "packet"}, "lacks: 'packet'"),
        ({"counter": np.arange(5)}, "2000 numbers"),
        ({"counter": "count", "modulo": 255}, "cannot wrap"),
        ({"counter": "count", "modulo": 512}, "wraps after 256"),
        ({"timestamps": np.arange(2000) * 10}, "in seconds"),
        ({"timestamps": np.arange(2000) / 100 + (np.arange(2000) > 900) * 1e9}, "Split"),
    ],
)
def test_a_clock_that_cannot_be_right(whole, options, message):
    with pytest.raises(ValueError, match=message):
        insert_gaps(whole, **options)
