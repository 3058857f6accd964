"""Lost rows are found from time stamps as they arrive, and none is invented."""

import numpy as np
import pytest

from eegcomplete.signals.online.timeline import Timeline

SFREQ, CHUNK = 250.0, 10
NUMBERS = np.arange(7500)
LOST = np.r_[1000:1010, 2500:2530, 2800:2810, 5000:5500]


def exact(rng):
    return NUMBERS / SFREQ


def drifting(rng):
    return NUMBERS / SFREQ * 1.004


def counted_back(rng):
    """As liblsl does for a chunk that is pushed with the time of its arrival."""
    return exact(rng) + rng.exponential(0.003, len(NUMBERS) // CHUNK).repeat(CHUNK)


def shared(rng):
    return counted_back(rng)[CHUNK - 1 :: CHUNK].repeat(CHUNK)


def each_late(rng):
    return np.maximum.accumulate(exact(rng) + rng.exponential(0.002, len(NUMBERS)))


def stalling(rng):
    stamps = counted_back(rng)
    stamps[3500:3900] = stamps[3900]
    return stamps


def passed(numbers, stamps):
    """Return the rows' numbers, with -1 for inserted ones; their stamps; and the rows held."""
    timeline, parts, held = Timeline(SFREQ), [], [0]
    for start in range(0, len(numbers), CHUNK):
        parts.append(
            timeline.add(numbers[start : start + CHUNK, None], stamps[start : start + CHUNK])
        )
        held.append(held[-1] + CHUNK - len(parts[-1].values))
    values, stamps, measured = map(np.concatenate, zip(*parts, timeline.flush(), strict=True))
    rows = np.full(len(measured), -1)
    rows[measured] = values[:, 0]
    return rows, stamps, np.array(held)


CLOCKS = [exact, drifting, counted_back, shared, each_late, stalling]


@pytest.mark.parametrize("clock", CLOCKS)
def test_nothing_is_invented_and_few_rows_wait(clock):
    stamps = 1e4 + clock(np.random.default_rng(0))
    rows, after, held = passed(NUMBERS, stamps)
    assert np.array_equal(rows, NUMBERS)
    assert np.array_equal(after, stamps)
    assert np.median(held) <= CHUNK


@pytest.mark.parametrize("clock", CLOCKS)
def test_lost_rows_are_put_back_in_their_places(clock):
    stamps, kept = 1e4 + clock(np.random.default_rng(0)), np.delete(NUMBERS, LOST)
    rows, after, held = passed(kept, stamps[kept])
    assert np.array_equal(rows[rows >= 0], kept)
    if clock is drifting:  # a rate that is not the stated one blurs the length of a long gap
        assert np.count_nonzero(rows < 0) == pytest.approx(len(LOST), abs=2)
        return
    assert np.array_equal(np.flatnonzero(rows < 0), LOST)
    assert np.abs(after - stamps)[LOST].max() < 2 * CHUNK / SFREQ
    assert held.any() == (clock is not exact)


@pytest.mark.parametrize("jump", [3600, -3600])
def test_a_jump_of_the_clock_inserts_nothing_and_is_said(jump):
    stamps = 1e4 + exact(None) + jump * (NUMBERS > 3004)
    with pytest.warns(RuntimeWarning, match="jump by"):
        assert np.array_equal(passed(NUMBERS, stamps)[0], NUMBERS)


def test_stamps_in_another_unit_insert_nothing_and_are_warned_of():
    with pytest.warns(RuntimeWarning, match="do not follow"):
        assert np.array_equal(passed(NUMBERS, 1e3 * exact(None))[0], NUMBERS)
