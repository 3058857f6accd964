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


def stream(samples, counts):
    """Return the rows with these true numbers; each row's value is its number."""
    info = mne.create_info(["Cz", "count"], 250, ["eeg", "misc"])
    return mne.io.RawArray([samples, counts[samples]], info)


COUNTERS = {
    "ones": np.arange(3000) % 256,
    "twos": 2 * np.arange(3000) % 256,
    "odd twos": (2 * np.arange(3000) + 1) % 256,
    "pairs": np.arange(3000) // 2 % 100,
    "first sample of a packet": np.arange(3000) // 2 * 2 % 256,
    "no wrap": np.arange(3000) + 7,
}


@pytest.mark.parametrize("counts", COUNTERS.values(), ids=COUNTERS)
def test_counters_in_steps_and_packets_run_on(counts):
    lost = np.r_[250:260, 1000:1002]
    data = insert_gaps(stream(np.delete(np.arange(3000), lost), counts), counter="count").get_data()
    assert_array_equal(np.flatnonzero(np.isnan(data[0])), lost)
    assert_array_equal(data[1], counts)


def test_a_short_packet_in_each_cycle_counts_as_short_when_it_is_lost():
    counts = np.resize(np.r_[0, np.arange(1, 101).repeat(2)], 3000)
    lost = np.r_[400:405, 603, 1006:1008]
    data = insert_gaps(stream(np.delete(np.arange(3000), lost), counts), counter="count").get_data()
    assert_array_equal(np.flatnonzero(np.isnan(data[0])), lost)
    assert_array_equal(data[1], counts)


ARRIVALS = {
    "swapped": np.r_[:600, 602:604, 600:602, 604:3000],
    "late": np.r_[:500, 502:530, 500:502, 530:3000],
    "twice": np.r_[:602, 600:3000],
    "resent": np.r_[:520, 490:3000],
    "old rows": np.r_[:640, 600:604, 640:3000],
}


@pytest.mark.parametrize("samples", ARRIVALS.values(), ids=ARRIVALS)
@pytest.mark.parametrize("by", ["ones", "pairs", "no wrap", "both", "timestamps"])
def test_resent_and_swapped_rows_go_to_their_places(samples, by):
    samples = samples[(samples < 2000) | (samples >= 2004)]
    raw = stream(samples, COUNTERS.get(by, COUNTERS["ones"]))
    raw.annotations.append(np.flatnonzero(samples == 2500) / 250, 0, "go")
    options = {} if by == "timestamps" else {"counter": "count"}
    if by not in COUNTERS:
        options["timestamps"] = samples / 250
    with pytest.warns(RuntimeWarning, match="each once, in order"):
        restored = insert_gaps(raw, **options)
    expected = np.where(np.isin(np.arange(3000), samples), np.arange(3000), np.nan)
    assert_array_equal(restored.get_data("Cz")[0], expected)
    assert_allclose(restored.annotations.onset, [10])


@pytest.mark.parametrize("fault", ["corrupt count", "step back"])
@pytest.mark.parametrize("timestamps", [None, np.arange(3000) / 250])
def test_a_count_that_may_be_a_long_loss_is_not_guessed(fault, timestamps):
    counts = np.arange(3000)
    counts[slice(700, 701 if fault == "corrupt count" else None)] -= 20
    with pytest.raises(ValueError, match=r"After sample 699, either 236 samples were lost, or"):
        insert_gaps(stream(np.arange(3000), counts % 256), counter="count", timestamps=timestamps)


@pytest.mark.parametrize(("n_lost", "stamped"), [(200, False), (250, True)])
def test_a_long_loss_is_no_step_back(n_lost, stamped):
    samples = np.r_[:700, 700 + n_lost : 3000]
    raw, timestamps = stream(samples, COUNTERS["ones"]), samples / 250 if stamped else None
    assert insert_gaps(raw, counter="count", timestamps=timestamps).n_times == 3000


def test_a_counter_that_always_skips_the_same_values_is_ambiguous():
    counts = np.resize(np.r_[0, np.arange(101, 201).repeat(2)], 3000)
    with pytest.raises(ValueError, match="skips the same values in each cycle"):
        insert_gaps(stream(np.arange(3000), counts), counter="count")
