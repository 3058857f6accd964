"""What a stream promises, and how it fills when the data are not as the model has them."""

import pickle
from pathlib import Path

import mne
import numpy as np
import pytest

from eegcomplete import Model, Stream, datasets, read_model, repair

pytestmark = pytest.mark.filterwarnings("ignore:Some fills of")
GAP = np.s_[8, 800:1000]  # Cz, whose neighbour is row 12


def holed(data, *places):
    data = data.copy()
    for place in places:
        data[place] = np.nan
    return data


def error(filled, true, where):
    return np.sqrt(np.mean((filled - true)[where] ** 2) / np.mean(true[where] ** 2))


def wrecked(live):
    """Return data with every kind of damage."""
    data = datasets.damage(live, ["spans", "packets"])[0].get_data()
    data[3, 300:] += 1e-3
    data[5, 500:700], data[:, 900], data[:, 1200:] = 1e-5, 0.1, data[:, 1200:] + 5e-3
    return data


def test_spans_are_nearly_as_good_as_offline_and_their_error_is_foretold(plain):
    model, live = plain
    damaged, lost = datasets.damage(live, "spans")
    stream, true = Stream(model, live.info), live.get_data()
    filled = stream.repair(damaged.get_data())
    assert np.array_equal(filled[~lost], true[~lost])
    assert np.array_equal(stream.report.filled, lost)
    assert not stream.report.error[~lost].any()
    assert error(filled, true, lost) < 1.2 * error(repair(damaged)[0].get_data(), true, lost)
    foretold = np.sqrt(np.mean(stream.report.error[lost] ** 2))
    assert 0.7 < error(filled, true, lost) / foretold < 1.3


@pytest.mark.parametrize("prepare", [lambda raw: raw, lambda raw: raw.filter(None, 20)])
def test_packets_beat_the_last_sample(session, prepare):
    model, live = session(prepare)
    damaged, lost = datasets.damage(live, "packets")
    true, last = live.get_data(), np.maximum.accumulate(~lost[0] * np.arange(live.n_times))
    filled = Stream(model, live.info).repair(damaged.get_data())
    assert error(filled, true, lost) < 0.85 * error(true[:, last], true, lost)


@pytest.mark.parametrize("detect", [("flat",), "all"])
def test_the_cuts_between_chunks_and_the_future_change_nothing(session, detect):
    model, live = session(lambda raw: raw.info.update(bads=["F3"]) or raw)
    data, whole = wrecked(live), Stream(model, live.info, detect=detect)
    expected = whole.repair(data)
    assert np.isfinite(expected).all()
    stream, cuts = (
        Stream(model, live.info, detect=detect),
        np.random.default_rng(0).integers(1, 1500, 300),
    )
    chunks = [(stream.repair(chunk), stream.report) for chunk in np.split(data, np.sort(cuts), 1)]
    assert np.array_equal(np.hstack([chunk for chunk, _ in chunks]), expected)
    for name, values in vars(whole.report).items():
        assert np.array_equal(np.hstack([getattr(report, name) for _, report in chunks]), values)


def test_hidden_values_change_nothing(plain):
    model, live = plain
    lost = datasets.damage(live, "spans")[1]
    fills = [
        Stream(model, live.info).repair(np.where(lost, value, live.get_data()), missing=lost)
        for value in (np.inf, 1.0)
    ]
    assert np.array_equal(*fills)


@pytest.mark.parametrize(
    ("chunk", "missing", "message"),
    [
        (np.zeros((5, 16)), None, "chunk.T"),
        (np.zeros(16), None, r"chunk\[:, None\]"),
        (np.zeros((15, 5)), None, "a row for each channel"),
        (np.zeros((16, 5), complex), None, "real numbers"),
        ([[0.0], [0.0, 1.0]], None, "differ in length"),
        (np.zeros((16, 5)), np.zeros(5, bool), "missing must be"),
        (np.zeros((16, 5)), np.zeros(16), "missing must be"),
    ],
)
def test_a_refused_chunk_leaves_the_state_whole(plain, chunk, missing, message):
    model, live = plain
    stream = Stream(model, live.info)
    stream.repair(live.get_data(stop=60))
    before = pickle.dumps(stream)
    with pytest.raises((TypeError, ValueError), match=message):
        stream.repair(chunk, missing=missing)
    assert pickle.dumps(stream) == before


def test_what_does_not_fit_is_refused_at_once(plain):
    model, live = plain
    with pytest.raises(TypeError, match=r"eegcomplete\.fit"):
        Stream(live.info, model)
    with pytest.raises(TypeError, match=r"raw\.info"):
        Stream(model, live)
    with pytest.raises(ValueError, match=r"100 Hz.*50 Hz"):
        Stream(model, live.copy().resample(50).info)
    with pytest.raises(ValueError, match="rename_channels"):
        Stream(model, live.copy().rename_channels("EEG {}".format).info)
    with pytest.raises(ValueError, match="calibration run"):
        Stream(Model(None, {}), live.info)
    with pytest.raises(ValueError, match="detect takes"):
        Stream(model, live.info, detect="pops")


@pytest.mark.parametrize(
    ("change", "message"), [(lambda x: 1e6 * x, "units"), (lambda x: x - x.mean(0), "reference")]
)
def test_another_unit_or_reference_is_warned_of_and_not_trusted(plain, change, message):
    model, live = plain
    stream = Stream(model, live.info)
    with pytest.warns(RuntimeWarning, match=message):
        stream.repair(holed(change(live.get_data()), GAP))
    assert stream.report.unreliable[GAP].all()


def test_channels_go_by_name_and_others_pass_through(plain, with_channels):
    model, live = plain
    expected = Stream(model, live.info).repair(holed(live.get_data(), GAP))
    trigger = np.where(np.arange(live.n_times) % 100, 0, np.nan)
    other = with_channels(live.copy(), STI=("stim", trigger))
    other.reorder_channels(other.ch_names[::-1])
    data = holed(other.get_data()[::-1], GAP)[::-1]
    filled = Stream(model, other.info).repair(data)
    assert np.array_equal(filled[:0:-1], expected)
    assert np.array_equal(filled[0], trigger, equal_nan=True)


@pytest.mark.parametrize("bads", [[], ["Cz"]])
def test_a_stream_may_lack_channels_of_the_model(session, bads):
    model, live = session(lambda raw: raw.info.update(bads=bads) or raw)
    live.info["bads"] = []
    fewer = live.copy().drop_channels(["O1", "O2", "P4"])
    true = fewer.get_data()
    offline = repair(mne.io.RawArray(holed(true, 8 if bads else GAP), fewer.info))[0].get_data()
    filled = Stream(model, fewer.info).repair(holed(true, GAP))
    # The fill starts from the last measured sample, where a dead channel has no level.
    assert (filled - true)[GAP].std() < 1.2 * (offline - true)[GAP].std()


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_bad_channel_is_filled_throughout(plain, session, calibrated):
    model, live = plain if calibrated else session(lambda raw: raw.info.update(bads=["Cz"]) or raw)
    info, true = live.info.copy(), live.get_data()
    info["bads"], data = ["Cz"], true.copy()
    data[8] = 1
    data[12, 500:] += 30 * true.std() * np.exp(-np.arange(1500) / 20)
    stream = Stream(model, info)
    assert error(stream.repair(data), true, 8) < 0.65
    assert stream.report.filled[8].all()
    assert stream.report.unreliable.mean() < 0.01


def test_a_channel_that_nothing_is_known_of_is_flagged(session):
    model, live = session(lambda raw: raw.info.update(bads=["Cz"]) or raw.set_montage(None))
    stream = Stream(model, live.info)
    with pytest.warns(RuntimeWarning, match=r"lacks Cz.*set_montage"):
        assert np.isfinite(stream.repair(holed(live.get_data(), 8))).all()
    assert stream.report.unreliable[8].all()


@pytest.mark.filterwarnings("ignore:Zero throughout")
@pytest.mark.parametrize("reference", [["Fp1"], ["T7", "T8"], "average"])
def test_a_brief_packet_is_reliable_in_any_reference(session, reference):
    model, live = session(lambda raw: raw.set_eeg_reference(reference))
    stream, true = Stream(model, live.info), live.get_data()
    filled = stream.repair(holed(true, np.s_[:, 100::150]))
    assert stream.report.unreliable.sum() < 0.05 * stream.report.filled.sum()
    assert np.array_equal(filled == 0, true == 0)


def test_a_long_gap_is_finite_and_flagged_beyond_max_gap(plain):
    model, live = plain
    stream, true = Stream(model, live.info, max_error=None), live.get_data()
    with pytest.warns(RuntimeWarning, match="max_gap"):
        filled = stream.repair(holed(true, np.s_[:, :100], np.s_[:, 300:700], GAP))
    assert np.abs(filled).max() <= np.abs(true).max()
    assert np.array_equal(np.flatnonzero(stream.report.unreliable[0]), np.r_[10:100, 310:700])
    assert error(filled, true, GAP) < 0.6


def test_holds_and_zeros_are_lost_unless_told_otherwise(plain):
    model, live = plain
    true = live.get_data()
    data = true.copy()
    data[GAP], data[:, 1500:1504] = 1e-6, 0
    stream = Stream(model, live.info)
    assert error(stream.repair(data), true, np.s_[8, 819:1000]) < 0.6
    assert np.array_equal(np.flatnonzero(stream.report.filled[8]), np.r_[819:1000, 1500:1504])
    assert np.array_equal(Stream(model, live.info, detect=()).repair(data), data)


def _pop(data, size):
    data[12, 850:] += 10 * size * np.exp(-np.arange(1150) / 20)


def _step(data, size):
    data[12, 850:] += 30 * size


def _noise(data, size):
    data[12, 700:] += 3 * size * np.random.default_rng(0).normal(size=1300)


def _ragged(data, size):
    data[8, 795:800] += 8 * size


def _drifts_away(data, size):
    data[8, 600:800] += 60 * size * np.linspace(0, 1, 200) ** 2


def _glitch(data, size):
    data[:, 850] += 1e4 * size * np.random.default_rng(0).normal(size=16)


def _absurd(data, size):
    data[12, 850], data[3, 900:903] = 1e300, 1e10


PREPARATIONS = {
    "stored": lambda raw: raw,
    "low-passed": lambda raw: raw.filter(0.5, 20),
    "average": lambda raw: raw.set_eeg_reference(),
}


@pytest.mark.parametrize("prepare", PREPARATIONS)
def test_unmarked_faults_do_not_reach_a_fill(session, prepare):
    model, live = session(PREPARATIONS[prepare])
    true = live.get_data()
    clean = error(Stream(model, live.info).repair(holed(true, GAP)), true, GAP)
    for fault in (_pop, _step, _noise, _ragged, _drifts_away, _glitch, _absurd):
        data = holed(true, GAP)
        fault(data, true.std())
        filled = Stream(model, live.info).repair(data)
        assert error(filled, true, GAP) < 1.4 * clean, fault.__name__
        assert np.array_equal(filled[~np.isnan(data)], data[~np.isnan(data)])


def test_new_offsets_in_all_channels_cost_a_fill_only_its_level(plain):
    model, live = plain
    true, after = live.get_data(), np.s_[8, 860:1000]
    data = holed(true, GAP)
    clean = Stream(model, live.info).repair(data)
    data[:, 850:] += np.random.default_rng(0).normal(0, 0.01, (16, 1))
    filled = Stream(model, live.info).repair(data)
    assert error(filled, true, GAP) < 1
    assert (filled - true)[after].std() < 1.4 * (clean - true)[after].std()


def test_the_empty_sum_does_not_bring_back_a_fault_from_before_the_reference(session):
    model, live = session(PREPARATIONS["average"])
    true = live.get_data()
    data = true.copy()
    data[GAP] += 4 * true.std() * np.sin(np.arange(200) / 3)
    filled = Stream(model, live.info).repair(holed(data - data.mean(0), GAP))
    assert error(filled - filled.mean(0), true, GAP) < 0.8


def test_faults_are_replaced_if_asked_and_eeg_is_not(plain):
    model, live = plain
    true, where = live.get_data(), np.s_[12, 850:900]
    data = true.copy()
    _pop(data, true.std())
    data[:, 1500] = 0.1
    stream = Stream(model, live.info, detect="all")
    filled = stream.repair(data)
    assert error(filled, true, where) < 0.6
    assert np.abs(filled).max() < 2 * np.abs(true).max()
    assert np.count_nonzero(stream.report.filled) < 150


def test_brief_losses_in_a_doubted_channel_stay_with_its_samples(plain):
    model, live = plain
    data = live.get_data()
    data[12, 850:] += 1e-3
    filled = Stream(model, live.info).repair(holed(data, np.s_[:, 860:862], np.s_[12, 864:880:3]))
    assert np.abs(filled - data).max() < 1e-4


def test_a_packet_just_after_a_gradual_fault_is_found_stays_with_the_samples(plain):
    model, live = plain
    data = live.get_data(stop=1000)
    data[12] += 1e-3 * ((np.arange(1000) - 800) / 100).clip(0) ** 2
    stream = Stream(model, live.info, detect="all")
    stream.repair(data)
    found = np.flatnonzero(stream.report.filled[12])[0]
    filled = Stream(model, live.info).repair(holed(data, np.s_[:, found]))
    assert abs(filled[12, found] - data[12, found]) < 0.3 * data[12, found]


def test_the_level_follows_offsets_and_drift_that_the_model_never_saw(plain):
    model, live = plain
    true, rng = np.tile(live.get_data(), 2), np.random.default_rng(0)
    level = rng.normal(0, 0.02, (16, 1)) + np.outer(rng.normal(size=16), np.arange(4000)) * 2e-7
    level[8, 2000:] += 0.01
    gap = np.s_[8, 3500:3700]
    assert error(Stream(model, live.info).repair(holed(true + level, gap)) - level, true, gap) < 0.8


def test_a_steep_drift_in_all_channels_is_learned_within_seconds(plain):
    model, live = plain
    true, slopes = live.get_data(), np.random.default_rng(0).uniform(0.8e-6, 1.2e-6, 16)
    level, gap = 0.02 + np.outer(slopes, np.arange(2000)), np.s_[8, 1500:1800]
    filled = Stream(model, live.info).repair(holed(true + level, gap)) - level
    drifted = np.std(slopes[8] * np.arange(300)) / true[8].std()
    assert error(filled, true, gap) < drifted / 3


def test_the_state_neither_grows_nor_wanders(plain):
    model, live = plain
    stream, data, sizes = Stream(model, live.info), holed(wrecked(live), 8), []
    for _ in range(10):
        filled = stream.repair(data)
        sizes.append(len(pickle.dumps(stream)))
    assert np.isfinite(filled).all()
    assert filled[8].std() < 1.5 * live.get_data()[8].std()
    assert max(sizes) < 1.01 * sizes[0]


@pytest.mark.parametrize("n_channels", [1, 4, 40])
def test_any_cap_beats_its_mean_under_scattered_losses(session, n_channels):
    model, live = session(n_channels=n_channels)
    damaged, lost = datasets.damage(live.crop(0, 5), "scattered")
    assert error(Stream(model, live.info).repair(damaged.get_data()), live.get_data(), lost) < 0.7


def test_a_model_of_format_1_serves(make_raw):
    model = read_model(Path(__file__).parents[1] / "released" / "format1" / "model.h5")
    live = make_raw(60).crop(40)
    true = live.get_data()
    assert error(Stream(model, live.info).repair(holed(true, GAP)), true, GAP) < 0.6


def test_the_callback_takes_and_returns_times_by_channels(plain):
    model, live = plain
    data, stamps = holed(live.get_data(), GAP).astype(np.float32), live.times
    stream, info = Stream(model, live.info), live.info.copy()
    filled, same = stream.callback(data.T, stamps, info)
    assert same is stamps
    assert filled.dtype == np.float32
    assert np.array_equal(filled.T, Stream(model, info).repair(data))
    info["bads"] = ["Fz"]
    stream.callback(data.T[:5], stamps[:5], info)
    assert np.flatnonzero(stream.report.filled.any(1)).tolist() == [info.ch_names.index("Fz")]
    with pytest.raises(ValueError, match="channels have changed"):
        stream.callback(data.T, stamps, mne.create_info(info.ch_names[::-1], 100, "eeg"))
