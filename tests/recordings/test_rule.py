"""The rule, over random shapes, rates, masks and annotations."""

import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import find_missing, repair
from eegcomplete.signals.runs import Runs


def random_raw(make_raw, rng):
    n_channels, sfreq = rng.choice([1, 2, 4, 9, 19]), rng.choice([64, 100, 173.61])
    raw = make_raw(rng.uniform(2, 12), int(n_channels), float(sfreq), random_state=rng.integers(99))
    data = raw.get_data() + rng.choice([0, 0.03]) * rng.normal(size=(n_channels, 1))
    for _ in range(rng.integers(6)):
        rows = rng.random(n_channels) < rng.choice([0.2, 0.6, 1])
        start, length = rng.integers(raw.n_times), rng.choice([1, 3, 40, raw.n_times // 5])
        data[rows, start : start + length] = rng.choice([np.nan, np.inf, 0])
    data[rng.random(data.shape) < rng.choice([0, 0, 0.2])] = np.nan
    raw[:] = data
    raw.set_meas_date(rng.choice([None, 1e9])).crop(rng.choice([0, 0.5]))
    if rng.random() < 0.3:
        raw.set_montage(None)
    raw.info["bads"] = [name for name in raw.ch_names[1:] if rng.random() < 0.15]
    for _ in range(rng.integers(4)):
        kind = rng.choice(["BAD_pop", "BAD_ACQ_SKIP", "BAD_move", "EDGE boundary", "go"])
        names = [raw.ch_names[rng.integers(n_channels)]] if kind == "BAD_pop" else []
        onset = raw.first_time + rng.uniform(0, raw.times[-1] - 0.4)
        raw.annotations.append(onset, rng.choice([0.03, 0.4]), kind, [names])
    return raw


def marked_in(raw):
    marked = np.zeros((len(raw.ch_names), raw.n_times), bool)
    marked[np.isin(raw.ch_names, raw.info["bads"])] = True
    for mark, names in zip(raw.annotations, raw.annotations.ch_names, strict=True):
        if mark["description"] == "BAD_unrepaired" or (mark["description"][:3] == "BAD" and names):
            times = np.array([0, mark["duration"]]) + mark["onset"] - raw.first_time
            marked[np.isin(raw.ch_names, names), slice(*raw.time_as_index(times, True))] = True
    return marked


@pytest.mark.parametrize("seed", range(40))
def test_the_rule(make_raw, seed):
    rng = np.random.default_rng(seed)
    inst = random_raw(make_raw, rng)
    if seed % 3 == 0:
        inst = mne.make_fixed_length_epochs(inst, 0.7, preload=True, reject_by_annotation=False)
        inst = inst.average(picks="all") if seed % 15 == 0 and not inst.info["bads"] else inst
    before, bads = inst.get_data().copy(), list(inst.info["bads"])
    missing = find_missing(inst)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        repaired, log = repair(inst, method=rng.choice(["tucker", "tt"]))

    assert_array_equal(inst.get_data(), before)
    assert inst.info["bads"] == bads
    assert_array_equal(log.repaired ^ log.unrepaired, missing)
    assert [str(warning.message) for warning in caught] == ["\n".join(log.notes)] * bool(log.notes)
    assert any("Not repaired" in note for note in log.notes) == log.unrepaired.any()
    assert all(0 <= error <= 0.9 for error in log.expected_error.values())

    is_bad = np.isin(inst.ch_names, repaired.info["bads"])
    assert log._layout.flatten(log.unrepaired)[is_bad].any(axis=1).all()
    kept = slice(None) if log.selection is None else log.selection
    if isinstance(inst, mne.BaseEpochs):
        assert_array_equal(kept, np.flatnonzero(~log.unrepaired[:, ~is_bad].any(axis=(1, 2))))
        assert_array_equal(repaired.events, inst.events[kept])
        if len(kept) == 0:
            return
    elif isinstance(inst, mne.Evoked):
        assert_array_equal(is_bad, log.unrepaired.any(1))
    else:
        assert_array_equal(marked_in(repaired), log.unrepaired | is_bad[:, None])
        assert "BAD_ACQ_SKIP" not in repaired.annotations.description
    after = repaired.get_data()
    assert np.isfinite(after).all()
    untouched = (~missing | (log.unrepaired & np.isfinite(before) & (before != 0)))[kept]
    untouched &= ~log._layout.mask(log.causes.get("dropout", Runs()))[kept]
    assert_array_equal(after[untouched], before[kept][untouched])
