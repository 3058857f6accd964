"""A stream with no calibration, and each electrode's state."""

import pickle

import mne
import numpy as np
import pytest

from eegcomplete import Stream, datasets, fit

pytestmark = pytest.mark.filterwarnings("ignore:Some fills of", "ignore:The stream has not yet")
CZ = 8


@pytest.fixture(scope="module")
def raw(make_raw):
    return make_raw(40, blinks=False)


def holed(data, *places):
    data = data.copy()
    for place in places:
        data[place] = np.nan
    return data


def error(out, true, where):
    return (out - true)[where].std() / true[where].std()


def test_it_says_what_it_cannot_know_and_then_fills_well(raw):
    true, early, late = raw.get_data(stop=2000), np.s_[CZ, 100:200], np.s_[CZ, 1700:1900]
    stream = Stream(None, raw.info)
    with pytest.warns(RuntimeWarning, match="not yet learned"):
        first = stream.repair(holed(true, early)[:, :300])
    assert (first[early] == true[CZ, 99]).all()
    assert np.isinf(stream.report.error[early]).all()
    assert np.array_equal(stream.report.unreliable, stream.report.filled)
    out = np.hstack([first, stream.repair(holed(true, late)[:, 300:])])
    assert error(out, true, late) < 0.5
    assert not stream.report.unreliable.any()


def test_cuts_pickling_and_asking_for_the_quality_change_nothing(raw):
    part = raw.copy().crop(0, 14)
    data = datasets.damage(part, ["spans", "packets", "loose", "pops"])[0].get_data()
    whole, stream, chunks = (
        Stream(None, raw.info, detect="all"),
        Stream(None, raw.info, detect="all"),
        [],
    )
    for number, chunk in enumerate(
        np.split(data, np.sort(np.random.default_rng(0).integers(1, 1400, 90)), 1)
    ):
        chunks.append(stream.repair(chunk))
        assert len(stream.quality) == 16
        if number % 4 == 0:
            stream = pickle.loads(pickle.dumps(stream))
    assert np.array_equal(np.hstack(chunks), whole.repair(data))


def test_a_long_fill_teaches_it_nothing(raw):
    """A model of its own fills would take the channel for an exact sum of the others."""
    true, last = raw.get_data(), np.s_[CZ, 3200:]
    stream = Stream(None, raw.info)
    out = stream.repair(holed(true, np.s_[CZ, 600:]))
    assert np.mean(stream.report.error[last] ** 2) ** 0.5 > 0.7 * error(out, true, last)


def test_faults_teach_it_nothing(raw):
    true, gap = raw.get_data(), np.s_[CZ, 3500:3900]
    data = holed(true, gap)
    clean = error(Stream(None, raw.info).repair(data), true, gap)
    data[[CZ, 12], 1000:1800] += 5 * true.std() * np.random.default_rng(0).normal(size=800)
    data[4] = 3 * true.std() * np.random.default_rng(1).normal(size=4000)
    assert error(Stream(None, raw.info).repair(data), true, gap) < 1.4 * clean


def test_it_follows_a_slow_change_that_a_calibration_misses(make_raw):
    one, other = (make_raw(150, blinks=False, subject=n, random_state=n) for n in (0, 1))
    angle = np.pi / 2 * np.clip(one.times / 40 - 0.75, 0, 1)
    true = np.cos(angle) * one.get_data() + np.sin(angle) * other.get_data()
    data = holed(true, *(np.s_[row, 13400 + 100 * row : 13500 + 100 * row] for row in range(16)))
    cold, fixed = Stream(None, one.info), Stream(fit(one.copy().crop(0, 30)), one.info)
    errors = [error(stream.repair(data), true, np.isnan(data)) for stream in (cold, fixed)]
    assert errors[0] < 0.92 * errors[1]


@pytest.mark.parametrize("before", ["desk", "another gain"])
def test_it_forgets_what_came_before_the_cap_was_on(raw, before):
    true, gap = raw.get_data(), np.s_[CZ, 3600:3900]
    data = holed(true, gap)
    data[:, :1150] *= 1e-2
    if before == "desk":
        data[:, :1150] = 1e-6 * np.random.default_rng(0).normal(size=(16, 1150))
    stream = Stream(None, raw.info)
    assert error(stream.repair(data), true, gap) < 0.55
    assert not stream.report.unreliable[gap].any()


def test_each_state_is_named_within_five_seconds_and_clears_when_mended(make_raw):
    raw = make_raw(12, n_channels=32, sfreq=200.0)
    true, rng = raw.get_data(), np.random.default_rng(0)
    data, size = true[:, :1000].copy(), np.median(true.std(1))
    data[2], data[6], data[10] = 1e-6, 0.1875, np.nan
    data[14] += 4 * size * rng.normal(size=1000)
    data[20] += 8 * size * np.sin(np.pi / 2 * np.arange(1000) + 1)
    data[26] = mne.filter.filter_data(rng.normal(size=1000), 200, None, 20) * 2 * size
    stream = Stream(None, raw.info)
    assert set(stream.quality.values()) == {"unknown"}
    stream.repair(data)
    states = {row: state for row, state in enumerate(stream.quality.values()) if state != "fine"}
    assert states == {2: "flat", 6: "railed", 10: "lost", 14: "noisy", 20: "mains", 26: "floating"}
    assert all(state.reason for state in states.values())
    stream.repair(true[:, 1000:])
    assert set(stream.quality.values()) == {"fine"}


@pytest.mark.parametrize("n_channels", [1, 4, 8, 32])
@pytest.mark.parametrize("pickup", ["none", "mains", "common"])
def test_a_headset_on_the_desk_does_not_pass(n_channels, pickup):
    rng = np.random.default_rng(0)
    data = 1e-6 * rng.normal(size=(n_channels + 1, 1000))
    if pickup != "none":
        data = mne.filter.filter_data(data.cumsum(1), 200, 1, None)
    shared = {"none": 0, "mains": 1e-3 * np.sin(np.pi / 2 * np.arange(1000)), "common": 5 * data[0]}
    stream = Stream(None, mne.create_info(n_channels, 200.0, "eeg"))
    stream.repair(data[1:] + rng.uniform(0.7, 1.3, (n_channels, 1)) * shared[pickup])
    assert "fine" not in stream.quality.values()
    assert n_channels < 8 or set(stream.quality.values()) == {"floating"}


@pytest.mark.parametrize("n_channels", [3, 4, 5])
def test_a_small_headset_passes_on_a_head_but_not_with_shared_and_own_noise(raw, n_channels):
    def states(data):
        stream = Stream(None, mne.create_info(n_channels, 100.0, "eeg"))
        stream.repair(data)
        return set(stream.quality.values())

    rng = np.random.default_rng(0)
    noise = 1e-6 * rng.normal(size=(n_channels + 1, 500)).cumsum(1)
    assert "fine" not in states(noise[1:] + rng.uniform(0.7, 1.3, (n_channels, 1)) * noise[0])
    assert states(raw.get_data(stop=500)[::-3][:n_channels]) == {"fine"}


@pytest.mark.parametrize("n_channels", [1, 2, 8])
@pytest.mark.parametrize("value", [np.nan, 0, 1e-3, 1e300])
def test_a_stream_with_no_signal_stays_finite(n_channels, value):
    stream = Stream(None, mne.create_info(n_channels, 100.0, "eeg"), detect="all")
    assert np.isfinite(stream.repair(np.full((n_channels, 700), value))).all()
    assert "fine" not in stream.quality.values()
