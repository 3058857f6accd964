"""Real recordings: no false alarm, and a whole pipeline after damage of every kind."""

import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import datasets, find_missing, insert_gaps, repair

pytestmark = pytest.mark.usefixtures("data_dir")


@pytest.mark.parametrize(
    ("name", "which"),
    [("motor_imagery", {"subject": s, "run": r}) for s in (1, 2, 3) for r in (4, 8, 12)]
    + [("arithmetic", {"subject": s}) for s in (0, 1)]
    + [(name, {}) for name in ("attention", "p300", "canine", "openbci", "emotiv", "biosemi")],
    ids=str,
)
def test_no_false_alarm(name, which):
    mask = find_missing(datasets.load(name, **which))
    padding = 1000 if name == "arithmetic" else 0  # these files end in two seconds of one value
    assert not mask[..., : mask.shape[-1] - padding].any()


def test_emotiv_glitches():
    mask = find_missing(datasets.load("emotiv"), detect="glitch")
    assert_array_equal(np.flatnonzero(mask.any(0)), [898, 10386, 11509, 13179])


def test_muse_rail():
    raw = datasets.load("muse")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        repaired, log = repair(raw)
    af7, missing = raw.get_data("AF7")[0], log.repaired | log.unrepaired
    assert_array_equal(missing.any(1), np.isin(raw.ch_names, "AF7"))
    assert missing[raw.ch_names.index("AF7"), af7 == af7.max()].all()
    assert np.abs(repaired.get_data("eeg")).max() < 3e-3


def test_openbci_packets(error):
    whole = datasets.load("openbci")
    lost = np.add.outer(np.arange(500, 22000, 700), np.arange(4)).ravel()
    raw = mne.io.RawArray(np.delete(whole.get_data(), lost, axis=1), whole.info)
    repaired, log = repair(insert_gaps(raw, counter="counter"), max_error=None)
    assert_array_equal(np.flatnonzero(log.repaired.any(0)), lost)
    assert error(repaired, whole, log.repaired) < 0.05


def test_muse_timestamps():
    whole = datasets.load("muse")
    assert insert_gaps(whole, timestamps="timestamps").n_times == whole.n_times
    lost = np.add.outer(np.arange(600, 15000, 1200), np.arange(12)).ravel()
    raw = mne.io.RawArray(np.delete(whole.get_data(), lost, axis=1), whole.info)
    restored = insert_gaps(raw, timestamps="timestamps")
    assert_array_equal(np.flatnonzero(np.isnan(restored.get_data()[0])), lost)


def test_a_pipeline_after_damage_of_every_kind(tmp_path):
    clean = datasets.load("motor_imagery", subject=2)
    raw = datasets.damage(clean, {"spans": 0.05, "packets": 0.01, "scattered": 0.01})[0]
    raw.info["bads"] = ["C5", "P2"]
    raw["F3", 3000:3400] = raw[:, 5000:5003] = 0
    raw["O1", 7000:7200] = 0.01
    raw.annotations.append(
        [5000 / 160, 60], [3 / 160, 2], ["BAD_ACQ_SKIP", "BAD_pop"], [[], ["Cz"]]
    )
    events, event_id = mne.events_from_annotations(raw)
    raw[:, events[10, 0] + 20 : events[10, 0] + 180] = np.nan
    with pytest.warns(RuntimeWarning, match="max_gap"):
        repaired, log = repair(raw)
    assert (repaired.info["bads"], log.data_rank) == ([], {"eeg": 62})

    def average(raw):
        raw.filter(1, 40).set_eeg_reference()
        return mne.Epochs(raw, events[1:], event_id, -0.2, 2, preload=True)

    epochs, true = average(repaired), average(clean).drop([9])
    assert_array_equal(epochs.selection, true.selection)
    ours, theirs = epochs.average().data, true.average().data
    assert np.linalg.norm(ours - theirs) < 0.25 * np.linalg.norm(theirs)
    ica = mne.preprocessing.ICA(log.data_rank["eeg"] - 1, method="infomax", max_iter=3)
    ica.fit(repaired, decim=4)
    assert np.isfinite(ica.apply(repaired.copy(), exclude=[0]).get_data()).all()
    repaired.save(tmp_path / "a_raw.fif")
    again = mne.io.read_raw(tmp_path / "a_raw.fif", preload=True)
    assert_array_equal(mne.Epochs(again, events[1:], None, -0.2, 2).drop_bad().events, true.events)


def test_intervals_cover_whole_lost_clips_of_intracranial_data():
    true = datasets.load("canine")[:60]
    damaged, lost = datasets.damage(true, "spans")
    repaired, log = repair(damaged, uncertainty=True, max_error=None)
    error = np.abs(repaired.get_data() - true.get_data())
    assert np.mean((error < 1.645 * log.std)[lost]) > 0.8
