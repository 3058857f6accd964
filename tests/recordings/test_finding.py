"""What is found in the samples and the annotations, and what is not."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import find_missing, repair


def only(raw, *places):
    mask = np.zeros((len(raw.ch_names), raw.n_times), bool)
    for place in places:
        mask[place] = True
    return mask


def test_nan_and_inf_to_the_sample(raw, error):
    clean = raw.copy()
    raw[0, 0], raw[1, 1999], raw[2, 500:503], raw[3, 40] = np.nan, np.inf, -np.inf, np.nan
    lost = ~np.isfinite(raw.get_data())
    assert_array_equal(find_missing(raw), lost)
    assert_array_equal(find_missing(raw, detect=()), lost)
    repaired, log = repair(raw)
    assert_array_equal(log.repaired, lost)
    assert error(repaired, clean, lost) < 0.7


@pytest.mark.parametrize("value", [np.nan, 0.0, 1.0, np.inf])
def test_values_of_a_bad_channel_change_nothing(raw, value):
    raw.info["bads"] = ["Pz"]
    expected = repair(raw)[0]
    raw["Pz"] = value
    repaired, log = repair(raw)
    assert_array_equal(repaired.get_data(), expected.get_data())
    assert (repaired.info["bads"], log.rebuilt, log.data_rank) == ([], ("Pz",), {"eeg": 15})


@pytest.mark.parametrize("offset", [0, 0.06])
@pytest.mark.parametrize("held", [True, False])
def test_a_hold_of_200_ms(raw, error, held, offset):
    raw[:] = raw.get_data() + offset
    clean = raw.copy()
    raw[4, 700:720] = raw.get_data()[4, 700] * held
    lost = only(raw, np.s_[4, 700:720])
    assert_array_equal(find_missing(raw), lost)
    repaired, log = repair(raw)
    assert list(log.causes) == ["flat"]
    assert error(repaired, clean, lost) < 0.7
    assert not find_missing(raw, detect="nan").any()


def test_a_hold_is_found_through_lost_packets(raw):
    raw[4, 700:800] = 1e-5
    for start in range(5, 2000, 10):
        raw[:, start] = np.nan
    assert_array_equal(find_missing(raw), only(raw, np.s_[4, 700:800], np.s_[:, 5::10]))


def test_an_electrode_that_dies_early_is_not_taken_for_a_trigger(raw):
    raw[4, 200:] = 0
    assert_array_equal(find_missing(raw), only(raw, np.s_[4, 200:]))


@pytest.mark.parametrize("step", [0, 1e-7])
@pytest.mark.parametrize("side", [1, -1])
def test_a_clipped_peak_is_filled_beyond_the_rail(raw, side, step):
    data = raw.get_data()
    data[5] += side * 4e-4 * np.exp(-0.5 * ((np.arange(2000) - 900) / 5) ** 2)
    data = np.round(data / step) * step if step else data
    clipped = np.abs(data) >= 3e-4
    raw[:] = data.clip(-3e-4, 3e-4)
    repaired, log = repair(raw)
    assert_array_equal(log.repaired, clipped)
    assert list(log.causes) == ["rail"]
    assert (side * repaired.get_data()[clipped] >= 3e-4).all()


def test_lost_packets_cut_no_long_stay_at_the_rail_into_peaks(raw, error):
    clean, stay = raw.copy(), np.s_[5, 900:1200]
    raw[stay] = raw[5, 1500:1600] = raw[5, 300:400] = 0.1875
    raw[:, 930:932] = raw[:, 960:962] = raw[:, 990:992] = np.nan
    assert error(repair(raw, max_error=None)[0], clean, stay) < 0.7


def test_many_peaks_clipped_in_coarse_steps(raw):
    data = np.round(raw.get_data() * 1e6)
    limit = np.sort(np.abs(data[5]))[-60]
    data[5] = data[5].clip(-limit, limit)
    raw[:] = data * 1e-6
    assert_array_equal(find_missing(raw), only(raw, (5, np.abs(data[5]) == limit)))


def test_a_jump_to_the_rail_is_not_a_peak(raw, error):
    clean = raw.copy()
    raw[5, 900:910] = raw[5, 1200:1300] = 0.1875
    repaired, log = repair(raw)
    assert_array_equal(log.repaired, only(raw, np.s_[5, 900:910], np.s_[5, 1200:1300]))
    assert error(repaired, clean, log.repaired) < 0.7


@pytest.mark.parametrize("sfreq", [100, 1000])
def test_no_false_alarm_in_coarse_steps(make_raw, sfreq):
    raw = make_raw(sfreq=sfreq, noise=0).filter(None, 30)
    data = np.round(raw.get_data() * 1e6)
    data[3, 500:507] = data[3, 500]
    top = data[6].argmax()
    data[6, top - 3 : top + 4] = data[6, top]
    data[6, [top - 5, top - 4, top + 4, top + 5]] = data[6, top] - [3, 1, 1, 3]
    raw[:] = data * 1e-6
    assert not find_missing(raw, detect=("nan", "flat", "rail", "glitch")).any()


@pytest.mark.parametrize("kind", ["SpO2", "trigger", "input"])
def test_a_stepped_channel_takes_no_part(raw, with_channels, kind):
    rng = np.random.default_rng(0)
    values = {
        "SpO2": np.repeat(rng.integers(80, 100, 20), 100),
        "trigger": (np.arange(2000) % 150 == 7) * 5,
        "input": rng.choice(4, 2000, p=[0.1, 0.6, 0.2, 0.1]) * 1e-3,
    }[kind]
    raw[2, 300:400] = np.nan
    expected = repair(raw)[0].get_data()
    with pytest.warns(RuntimeWarning, match=f"{kind}.*set_channel_types"):
        repaired, log = repair(with_channels(raw, **{kind: ("eeg", values)}))
    assert_array_equal(repaired.get_data(), np.vstack([expected, values]))
    assert log.data_rank == {"eeg": 16}
    assert kind not in log.share_by_channel()


@pytest.mark.parametrize("level", [0.0, 5e-8])
def test_a_zero_channel_may_be_the_reference(raw, level):
    raw[:] = np.round(raw.get_data(), 7) + level  # as in a file of integers
    raw["Pz"] = level
    raw[:, 500:502] = np.nan
    with pytest.warns(RuntimeWarning, match="Zero throughout: Pz"):
        repaired, log = repair(raw)
    assert (repaired.get_data("Pz") == level).all()
    assert (repaired.info["bads"], log.data_rank) == ([], {"eeg": 15})
    raw.info["bads"] = ["Pz"]
    assert repair(raw)[0].get_data("Pz").std() > 1e-6


def test_glitches_stay_but_spoil_nothing(raw, error):
    clean = raw.copy()
    raw[2, 1003:1100] = np.nan
    gap = np.isnan(raw.get_data())
    usual = error(repair(raw)[0], clean, gap)
    raw[:12, 1001] = raw[7, 1050] = 0.5
    repaired, log = repair(raw)
    assert_array_equal(log.repaired, gap)
    assert_array_equal(repaired.get_data()[~gap], raw.get_data()[~gap])
    assert error(repaired, clean, gap) < 1.2 * usual
    repaired, log = repair(raw, detect=("nan", "glitch"))
    assert_array_equal(log.repaired, gap | only(raw, np.s_[:, 1001], np.s_[7, 1050]))
    assert error(repaired, clean, log.repaired) < 0.7


@pytest.mark.parametrize("rows", [np.s_[7], np.s_[:]])
def test_a_huge_transient_does_not_ring_into_a_fill(raw, error, rows):
    clean, data = raw.copy(), raw.get_data()
    data[2, 1035:1100] = np.nan
    raw[:] = data
    gap = np.isnan(data)
    usual = error(repair(raw)[0], clean, gap)
    data[rows, 1000:1030] += 0.2 * np.sin(np.arange(1, 31) / 2)
    raw[:] = data
    repaired, log = repair(raw)
    assert_array_equal(log.repaired, gap)
    assert error(repaired, clean, gap) < 1.3 * usual


def test_a_step_in_offset_is_neither_glitch_nor_transient(raw):
    raw[3, 1000:] = raw.get_data()[3, 1000:] + 0.05
    assert not find_missing(raw, detect=("flat", "rail", "glitch")).any()


def test_annotations_by_kind(raw):
    raw.annotations.append(1, 0.5, "BAD_pop", [[raw.ch_names[2]]])
    raw.annotations.append([3, 5], [0.02, 0.03], ["BAD_ACQ_SKIP", "Comment/BAD_NAN"])
    raw.annotations.append([7, 9], [1, 0.05], ["BAD_movement", "pulse"])
    raw.annotations.append(11, 1, "spindle", [[raw.ch_names[2]]])
    lost = only(raw, np.s_[2, 100:150], np.s_[:, 300:302], np.s_[:, 500:503])
    assert_array_equal(find_missing(raw), lost)
    lost[:, 700:800] = lost[:, 900:905] = True
    assert_array_equal(find_missing(raw, annotations=["bad_movement", "pulse"]), lost)
    with pytest.warns(RuntimeWarning, match="No sample lies under the annotations puls"):
        repair(raw, annotations="puls")


def test_a_skip_whose_mark_is_a_sample_short(raw):
    raw[:, 300:305] = 0
    raw.annotations.append(3, 0.04, "BAD_ACQ_SKIP")
    assert_array_equal(find_missing(raw), only(raw, np.s_[:, 300:305]))


def test_channel_annotations_of_resampled_epochs(make_raw):
    raw = make_raw(sfreq=200.0).crop(1)
    raw.annotations.append(5.25, 1.0, "BAD_pop", [["Pz"]])
    events = mne.make_fixed_length_events(raw, start=0, stop=10)
    epochs = mne.Epochs(
        raw, events, tmin=0, tmax=0.995, baseline=None, reject_by_annotation=False, preload=True
    ).resample(100)
    lost = np.zeros(epochs.get_data().shape, bool)
    lost[4, raw.ch_names.index("Pz"), 25:] = lost[5, raw.ch_names.index("Pz"), :25] = True
    assert_array_equal(find_missing(epochs), lost)
    assert len(epochs.annotations) == 1
    assert not find_missing(epochs.drop_channels(["Pz"])).any()
