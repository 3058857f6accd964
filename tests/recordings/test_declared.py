"""The forms of ``missing``, event-locked gaps, and the output of the tools that find bad data."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import find_missing, repair


@pytest.fixture
def table():
    return np.random.default_rng(0).random((20, 16)) < 0.1


def test_all_forms_for_epochs_agree(epochs, table):
    names = np.array(epochs.ch_names)
    full = np.repeat(table[..., None], len(epochs.times), axis=2)
    labels = np.where(table, 1 + np.arange(16) % 2, np.where(np.arange(16) % 3, 0, np.nan))
    reject_log = SimpleNamespace(
        labels=labels[:, ::-1], ch_names=list(names[::-1]), bad_epochs=np.zeros(20, bool)
    )
    for form in (full, table, table.tolist(), [list(names[row]) for row in table], reject_log):
        assert_array_equal(find_missing(epochs, missing=form), full)
    assert not find_missing(epochs, missing=[[]] * 20).any()


def test_channel_names(raw):
    for form in ("Pz", ["Pz"], np.array(["Pz"])):
        assert_array_equal(find_missing(raw, missing=form).all(1), np.isin(raw.ch_names, "Pz"))
    assert not find_missing(raw, missing=[]).any()


@pytest.mark.parametrize("dated", [False, True])
def test_annotations_are_timed_as_set_annotations_would(raw, dated):
    date = datetime(2020, 1, 1, tzinfo=UTC)
    raw.set_meas_date(date if dated else None).crop(2)
    forms = [mne.Annotations(1, 0.5, "noise", ch_names=[["Pz"]])]
    if dated:
        forms.append(mne.Annotations(4, 0.5, "noise", date - timedelta(seconds=1), [["Pz"]]))
    for form in forms:
        assert_array_equal(np.nonzero(find_missing(raw, missing=form))[1], np.arange(100, 150))


def test_the_raws_own_annotations_lose_their_mark(raw):
    raw.crop(2).set_annotations(mne.Annotations([1, 3], 0.03, ["BAD_pulse", "BAD_move"]))
    repaired, log = repair(raw, missing=raw.annotations[:1])
    assert_array_equal(np.flatnonzero(log.repaired.all(0)), [100, 101, 102])
    assert list(repaired.annotations.description) == ["BAD_move"]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (
            np.zeros((16, 20), bool),
            r"shape \(16, 20\); expected shape \(20, 16, 10\d\) or \(20, 16",
        ),
        (np.zeros((20, 16)), "boolean array.*True means lost"),
        ([["Pz"]] * 19, "19 epochs, but there are 20"),
        ([["PZ"]] * 20, "lacks: 'PZ'. Its channels are"),
        (mne.Annotations(1, 1, "x", ch_names=[["nose"]]), "lacks: 'nose'"),
        (mne.Annotations(1e4, 1, "x"), "cover no sample"),
        ({"Pz": 3}, "boolean array"),
    ],
)
def test_a_wrong_form_shows_what_was_expected(epochs, form, message):
    with pytest.raises((ValueError, TypeError), match=message):
        repair(epochs, missing=form)


def test_values_under_the_mask_change_nothing(raw):
    missing = np.random.default_rng(0).random((16, 2000)) < 0.05
    missing[3, 400:600] = True
    expected = repair(raw, missing=missing)[0].get_data()
    raw[:] = np.where(missing, 1.0, raw.get_data())
    assert_array_equal(repair(raw, missing=missing)[0].get_data(), expected)


def test_event_locked_gaps_in_one_call(raw, error):
    clean = raw.crop(1).copy()
    events = mne.make_fixed_length_events(raw, start=0.5, duration=2)
    lost = np.zeros((16, raw.n_times), bool)
    for sample in events[:, 0] - raw.first_samp:
        lost[:, sample - 1 : sample + 2] = True
    raw[:] = raw.get_data() + lost * 1e-3
    repaired, log = repair(raw, events=events, tmin=-0.01, tmax=0.01)
    assert_array_equal(log.repaired, lost)
    assert error(repaired, clean, lost) < 0.8
    with pytest.raises(ValueError, match="needs events"):
        repair(raw, tmin=0, tmax=0.01)
    with pytest.raises(ValueError, match="tmin <= tmax"):
        repair(raw, events=events)


def test_event_locked_gaps_in_epochs(epochs):
    zero = epochs.time_as_index(0, use_rounding=True)[0]
    lost = np.zeros(epochs.get_data().shape, bool)
    lost[..., zero : zero + 2] = True
    assert_array_equal(find_missing(epochs, tmin=0, tmax=0.01), lost)
    lost[10:] = False
    assert_array_equal(find_missing(epochs, events=epochs.events[:10], tmin=0, tmax=0.01), lost)
    later = epochs.events[:10] + np.array([30, 0, 0])
    assert_array_equal(find_missing(epochs, events=later, tmin=0, tmax=0.01), np.roll(lost, 30, 2))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_autorejects_log(epochs, error):
    autoreject = pytest.importorskip("autoreject")
    clean, rng = epochs.copy(), np.random.default_rng(0)
    noisy = np.zeros((20, 16, 1), bool)
    noisy[[2, 5, 11], [3, 8, 3]] = noisy[7] = True
    noise = noisy * rng.normal(0, 1e-3, epochs.get_data().shape)
    epochs.apply_function(lambda data: data + noise, channel_wise=False)
    finder = autoreject.AutoReject(
        [2], [0.6], cv=2, thresh_method="random_search", random_state=0, verbose=False
    )
    reject_log = finder.fit(epochs).get_reject_log(epochs)
    assert reject_log.bad_epochs[7]
    repaired, log = repair(epochs, missing=reject_log, max_error=None)
    theirs = finder.transform(epochs, reject_log=reject_log)
    assert repaired.drop_log == theirs.drop_log
    kept = log.repaired[log.selection]
    assert_array_equal(kept.all(2), reject_log.labels[log.selection] > 0)
    assert error(repaired, clean[log.selection], kept) < 0.7


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_pypreps_channels(raw, error):
    pyprep = pytest.importorskip("pyprep")
    clean = raw.copy()
    raw["Pz"] = np.random.default_rng(0).normal(0, 1e-3, 2000)
    finder = pyprep.NoisyChannels(raw, random_state=0)
    finder.find_bad_by_deviation()
    repaired, log = repair(raw, missing=finder.get_bads())
    assert "Pz" in log.rebuilt
    assert error(repaired, clean, raw.ch_names.index("Pz")) < 0.9
