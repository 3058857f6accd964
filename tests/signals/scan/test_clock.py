"""Losses read from counters and from imperfect clocks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete.signals.scan.clock import lost_by_timestamps
from eegcomplete.signals.scan.counter import Counter

SFREQ = 250.0


def arrived(rng, packet, n_losses=20):
    packets = np.arange(30000 // packet)
    lost = rng.choice(packets[len(packets) // 50 : -len(packets) // 50 : 400 // packet], n_losses)
    return np.flatnonzero(np.repeat(~np.isin(packets, lost), packet))


@pytest.mark.parametrize("packet", [1, 12])
@pytest.mark.parametrize(("first", "modulo"), [(0, 256), (1, 100), (0, 10**6)])
def test_counters(packet, first, modulo):
    samples = arrived(np.random.default_rng(0), packet)[5:]
    counter = (samples // packet + 77) % modulo + first
    for given in (modulo, None):
        assert_array_equal(Counter.of(counter, given).lost(), np.diff(samples) - 1)


def test_two_rows_with_one_count_are_named():
    with pytest.raises(ValueError, match="after sample 40"):
        Counter.of(np.insert(np.arange(100), 40, 40), 256).lost()


@pytest.mark.parametrize("drift", [0, 2e-3, -2e-3])
@pytest.mark.parametrize(("packet", "jitter"), [(1, 0.05), (1, 0.12), (4, 0.3), (12, 1.0)])
def test_jittery_and_drifting_timestamps(packet, jitter, drift):
    rng = np.random.default_rng(0)
    samples = arrived(rng, packet)
    stamps = 1.7e9 + (samples * (1 + drift) + rng.normal(0, jitter, len(samples))) / SFREQ
    assert_array_equal(lost_by_timestamps(stamps, SFREQ), np.diff(samples) - 1)


@pytest.mark.parametrize("n_losses", [0, 20])
def test_packets_stamped_on_arrival(n_losses):
    rng = np.random.default_rng(0)
    samples = arrived(rng, 12, n_losses)
    late = rng.exponential(0.5, 2500) + 30 * (rng.random(2500) < 0.01)
    stamps = np.maximum.accumulate((samples // 12 * 12 + late[samples // 12]) / SFREQ)
    places = np.r_[0, np.cumsum(lost_by_timestamps(stamps, SFREQ) + 1)]
    assert np.mean(places == samples) > 0.99
    assert places[-1] == samples[-1]


def test_frequent_losses():
    samples = np.flatnonzero(np.random.default_rng(0).random(5000) > 0.2)
    stamps = np.round(samples / 256, 3)
    assert_array_equal(lost_by_timestamps(stamps, 256), np.diff(samples) - 1)


def test_single_samples_lost_under_jitter_of_their_size():
    rng = np.random.default_rng(0)
    samples = np.delete(np.arange(20000), np.arange(300, 19800, 310))
    stamps = (samples * 0.9987 + rng.normal(0, 0.25, len(samples))) / SFREQ
    places = np.r_[0, np.cumsum(lost_by_timestamps(stamps, SFREQ) + 1)]
    assert np.abs(places - samples).max() <= 1
    assert np.mean(places == samples) > 0.99


@pytest.mark.parametrize("counted_back", [True, False])
@pytest.mark.parametrize(("size", "jitter"), [(8, 0.1), (32, 2.5), (100, 10)])
@pytest.mark.parametrize("lost", [[], [20, 21, 90, 200]])
def test_one_jittery_stamp_for_each_chunk(size, jitter, counted_back, lost):
    samples = np.flatnonzero(~np.isin(np.arange(30000) // size, lost))
    chunks = samples // size
    late = np.random.default_rng(1).exponential(jitter, 30000)[chunks]
    stamps = ((samples if counted_back else chunks * size) * 1.0001 + late) / SFREQ
    assert_array_equal(lost_by_timestamps(stamps, SFREQ), np.diff(samples) - 1)


def test_chunks_of_any_size_invent_no_loss():
    rng = np.random.default_rng(0)
    chunks = np.repeat(np.arange(1000), rng.integers(5, 40, 1000))
    stamps = (np.arange(len(chunks)) + rng.exponential(3, 1000)[chunks]) / SFREQ
    assert not lost_by_timestamps(stamps, SFREQ).any()


def test_one_late_stamp_hides_no_loss():
    samples = np.flatnonzero(np.random.default_rng(0).random(10000) > 0.005)
    stamps = (samples + 0.5 * (samples == 5000)) / SFREQ
    assert lost_by_timestamps(stamps, SFREQ).sum() >= 0.9 * (np.diff(samples) - 1).sum()
