"""Losses read from counters and from imperfect clocks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete.signals.regrid import lost_by_counter, lost_by_timestamps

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
        assert_array_equal(lost_by_counter(counter, given)[0], np.diff(samples) - 1)


def test_a_row_stored_twice_is_named():
    with pytest.raises(ValueError, match="after sample 39"):
        lost_by_counter(np.insert(np.arange(100), 40, 40), 256)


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
