"""Bad marks after a repair, and their life in the MNE calls that follow."""

from datetime import UTC, datetime

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import repair


def spans(raw):
    marks, sfreq = raw.annotations, raw.info["sfreq"]
    start = np.rint((marks.onset - raw.first_time) * sfreq).astype(int)
    stop = start + np.rint(marks.duration * sfreq).astype(int)
    return list(zip(marks.description, start, stop, map(len, marks.ch_names), strict=True))


def n_trials(raw):
    return len(mne.make_fixed_length_epochs(raw, preload=True))


@pytest.mark.parametrize("date", [None, datetime(2020, 1, 1, tzinfo=UTC)])
def test_repaired_marks_go_and_the_others_do_not_move(raw, date):
    raw.set_meas_date(date).crop(2)
    marks = mne.Annotations([1, 3.2, 5], [0, 0.5, 1], ["go", "BAD_pop", "BAD_move"])
    marks.ch_names[1], marks.extras[0]["trial"] = ("Pz",), 4
    raw.set_annotations(marks)
    raw[:, 900:950] = np.nan
    with pytest.warns(RuntimeWarning, match="0.5 s annotated BAD_unrepaired.*max_gap"):
        repaired, _ = repair(raw)
    assert spans(repaired) == [
        ("go", 100, 100, 0),
        ("BAD_move", 500, 600, 0),
        ("BAD_unrepaired", 900, 950, 16),
    ]
    assert repaired.annotations.extras[0] == {"trial": 4}
    assert n_trials(repaired) == 16
    assert len(raw.annotations) == 3


def test_only_the_repaired_part_of_a_mark_goes(raw, with_channels):
    with_channels(raw, EOG=("eog", np.ones(2000)))
    raw.annotations.append([2, 8], [1, 3], "BAD_pop", [["Pz", "EOG"], ["Pz"]])
    raw[:16, 900:950] = np.nan
    with pytest.warns(RuntimeWarning, match="BAD_unrepaired"):
        repaired, _ = repair(raw)
    assert sorted(spans(repaired)) == [
        ("BAD_pop", 200, 300, 1),
        ("BAD_pop", 900, 950, 1),
        ("BAD_unrepaired", 900, 950, 16),
    ]
    assert repaired.annotations.ch_names[0] == ("EOG",)


def test_skips_are_repaired_if_short_and_never_stay_skips(raw, error, tmp_path):
    raw[:] = raw.get_data() + 0.06
    clean = raw.copy()
    raw[:, 300:302] = raw[:, 1000:1200] = 0
    raw.annotations.append([3, 10], [0.02, 2], "BAD_ACQ_SKIP")
    with pytest.warns(RuntimeWarning, match="max_gap"):
        repaired, log = repair(raw)
    assert spans(repaired) == [("BAD_unrepaired", 1000, 1200, 16)]
    assert error(repaired, clean, log.repaired) < 0.8
    repaired.save(tmp_path / "a_raw.fif")
    again = mne.io.read_raw(tmp_path / "a_raw.fif", preload=True)
    assert_allclose(again.get_data(), 0.06, atol=1e-3)
    assert spans(again) == spans(repaired)
    assert "eegcomplete" in again.info["description"]


def test_a_skip_still_holds_for_meg_and_is_reported_for_eog(raw, with_channels):
    noise = np.random.default_rng(0).normal(size=(2, 2000))
    with_channels(raw, MEG=("mag", noise[0]), EOG=("eog", noise[1]), STI=("stim", np.zeros(2000)))
    raw.annotations.append(3, 0.02, "BAD_ACQ_SKIP")
    with pytest.warns(RuntimeWarning, match="dropouts remain in EOG.*picks"):
        repaired, _ = repair(raw)
    assert spans(repaired) == [("BAD_unrepaired", 300, 302, 1)]
    assert repaired.annotations.ch_names[0] == ("MEG",)


def test_annotate_nan_and_annotate_amplitude(raw):
    raw[3, 300:340] = raw[4, 1999] = raw[5, 0] = np.nan
    raw[6, 1210:1250] = 0
    flat = mne.preprocessing.annotate_amplitude(raw, flat=0, min_duration=0.1)[0]
    raw.set_annotations(flat + mne.preprocessing.annotate_nan(raw))
    raw.annotations.append(15, 0.5, "BAD_flat")
    assert len(raw.annotations) == 5
    assert spans(repair(raw)[0]) == [("BAD_flat", 1500, 1550, 0)]


def test_other_bad_spans_are_left_alone_and_not_learned_from(raw, error):
    clean = raw.copy()
    raw[2, 300:400] = np.nan
    raw.annotations.append(12, 6, "BAD_movement")
    usual = error(repair(raw)[0], clean, np.s_[2, 300:400])
    raw[:, 1200:1800] = np.random.default_rng(0).normal(0, 2e-4, (16, 600))
    repaired, _ = repair(raw)
    assert error(repaired, clean, np.s_[2, 300:400]) < 1.1 * usual
    assert_array_equal(repaired.get_data(start=400), raw.get_data(start=400))
    assert spans(repaired) == spans(raw)


def test_a_named_annotation_goes_only_if_it_is_a_bad_mark(raw):
    raw.annotations.append([3, 5], 0.02, ["BAD_pulse", "pulse"])
    repaired, log = repair(raw, annotations=("BAD_pulse", "pulse"))
    assert spans(repaired) == [("pulse", 500, 502, 0)]
    assert log.repaired.sum() == 16 * 4


def test_events_keep_their_numbers(raw):
    raw.annotations.append([1, 2], 0, ["square", "tone"])
    raw[2, 300:400] = np.nan
    raw[:, 900:1000] = np.nan
    with pytest.warns(RuntimeWarning):
        repaired, _ = repair(raw)
    assert mne.events_from_annotations(repaired)[1] == mne.events_from_annotations(raw)[1]


def test_a_second_repair_does_not_take_bridges_for_data(raw):
    raw[:, 900:1000] = np.nan
    with pytest.warns(RuntimeWarning):
        once, first = repair(raw)
    with pytest.warns(RuntimeWarning):
        twice, second = repair(once)
    assert_array_equal(second.unrepaired, first.unrepaired)
    assert_array_equal(twice.get_data(), once.get_data())
    assert spans(twice) == spans(once)


def test_a_channel_lost_for_over_half_does_not_cost_the_others(make_raw):
    raw = make_raw(n_channels=2)
    raw[1] = np.random.default_rng(0).normal(0, 1e-5, 2000)
    for stop, bads, trials in ((700, [], 13), (1200, raw.ch_names[1:], 20)):
        raw.set_annotations(mne.Annotations(0, stop / 100, "BAD_off", ch_names=[raw.ch_names[1:]]))
        with pytest.warns(RuntimeWarning, match="max_error"):
            repaired, _ = repair(raw)
        assert (repaired.info["bads"], n_trials(repaired)) == (bads, trials)
        assert_array_equal(repaired.get_data(), raw.get_data())


def test_a_gap_in_all_channels_for_over_half_is_marked_in_time(make_raw):
    raw = make_raw(90)
    raw[:, 1000:7000] = raw[:, 8000:8002] = np.nan
    with pytest.warns(RuntimeWarning, match="60 s annotated") as caught:
        repaired, log = repair(raw)
    assert len(caught) == 1
    assert (spans(repaired), repaired.info["bads"]) == ([("BAD_unrepaired", 1000, 7000, 16)], [])
    assert_array_equal(np.flatnonzero(log.repaired.all(0)), [8000, 8001])
    assert np.abs(repaired.filter(1, 40).get_data()).max() < 1e-3


def test_the_warning_sounds_at_any_log_level(raw):
    raw[:, 900:1000] = np.nan
    with pytest.warns(RuntimeWarning, match="Not repaired") as caught:
        repair(raw, verbose="ERROR")
    assert caught[0].filename == __file__


def test_the_description_grows_by_a_line(raw):
    raw.info["description"] = "pilot"
    raw[2, 300] = np.nan
    first, second = repair(raw)[0].info["description"].split("\n")
    assert first == "pilot"
    assert "repaired" in second
