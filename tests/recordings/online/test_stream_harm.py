"""A stream makes nothing worse, says what it cannot know, and reads ``detect`` as `repair` does."""

import mne
import numpy as np
import pytest

from eegcomplete import Stream, datasets, fit
from eegcomplete.signals.online import monitor
from eegcomplete.signals.online.quality import Assessment, State

pytestmark = pytest.mark.filterwarnings("ignore:Some fills of")
CZ, GAP = 8, np.s_[8, 800:1000]
TIMES = np.arange(2000) / 100


def streamed(model, info, data, **options):
    stream = Stream(model, info, **options)
    return stream.repair(data), stream.report


def plus(data, artefact, row=CZ):
    data = data.copy()
    data[row] += artefact
    return data


def size(values, sfreq=100):
    """Return the RMS from 1 to 40 Hz."""
    return mne.filter.filter_data(values, sfreq, 1, 40).std()


def noise(seed=0, n_times=2000):
    return np.random.default_rng(seed).normal(size=n_times)


@pytest.mark.parametrize("factor", [1e6, 1e3, 1e-3, 1e-6])
def test_another_unit_overwrites_nothing_and_no_fill_is_trusted(plain, factor):
    model, live = plain
    data = factor * live.get_data(stop=600)
    data[CZ, 10:30] = data[3, 400:420] = np.nan
    with pytest.warns(RuntimeWarning, match="units"):
        _, report = streamed(model, live.info, data, detect="all")
    assert np.array_equal(report.filled, np.isnan(data))
    assert report.unreliable[report.filled].all()


@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_no_fill_is_trusted_after_the_gain_has_changed(plain, factor):
    model, live = plain
    data = live.get_data(stop=800) * np.where(np.arange(800) < 400, 1, factor)
    data[CZ, 600:700] = np.nan
    assert streamed(model, live.info, data)[1].unreliable[CZ, 600:700].all()


def test_a_lone_channel_of_zeros_stays_zero_and_two_are_dead(plain):
    model, live = plain
    true = live.get_data(stop=500)
    data = true - true[0]
    data[:, 300] = np.nan
    with pytest.warns(RuntimeWarning, match="Zero throughout: Fp1"):
        assert not streamed(model, live.info, data, detect="all")[0][0].any()
    data = true * (np.arange(16) > 1)[:, None]
    assert streamed(model, live.info, data)[1].filled[:2, 20:].all()


def test_fills_of_integers_stop_at_the_limit_of_their_type(plain):
    live = plain[1]
    counts = 1e7 * live.get_data()
    counts = plus(counts, 32767 - 4 * counts[CZ].std()).round()
    model = fit(mne.io.RawArray(counts.clip(None, 32767), live.info))
    chunk = (counts + 3000 * np.exp(-((TIMES - 10) ** 2))).T.clip(None, 32767).astype(np.int16)
    stream = Stream(model, live.info)
    out = stream.callback(chunk, TIMES, live.info)[0]
    assert stream.report.filled.any()
    assert out.dtype == np.int16
    assert out[:, CZ].min() > 30000
    assert np.array_equal(out[~stream.report.filled.T], chunk[~stream.report.filled.T])


def test_a_channel_that_was_noisy_in_the_calibration_is_flagged_and_then_replaced(make_raw):
    raw = make_raw(50, blinks=False)
    true = raw.get_data()
    noisy = plus(true, 6 * true.std() * noise(n_times=5000))
    with pytest.warns(RuntimeWarning, match="Cz"):
        model = fit(mne.io.RawArray(noisy[:, :4000], raw.info))
    out, report = streamed(model, raw.info, noisy[:, 4000:], detect="all")
    assert (report.filled | report.unreliable)[CZ, 50:].all()
    assert size((out - true[:, 4000:])[CZ, 500:]) < size(true[CZ])


SLOW = {
    "sweat": 15 * np.sin(1.9 * TIMES) * np.sin(0.4 * TIMES),
    "slow sweat": 60 * np.sin(0.6 * TIMES) * np.sin(0.2 * TIMES),
    "small first pop": 3 * np.exp(-TIMES / 0.3),
    "large first pop": 40 * np.exp(-TIMES / 0.3),
    "step": 100.0 * (TIMES > 5),
}


@pytest.mark.parametrize("name", SLOW)
def test_slow_faults_are_not_made_worse(plain, name):
    model, live = plain
    true = live.get_data()
    fault = true.std() * SLOW[name]
    out, _ = streamed(model, live.info, plus(true, fault), detect="all")
    assert size((out - true)[CZ]) < (0.3 if name == "step" else 1.05) * size(fault)
    if name == "step":
        assert np.array_equal(out[CZ, 1200:], (true[CZ] + fault)[1200:])


def test_a_channel_is_used_again_after_a_step_among_scattered_losses(plain):
    model, live = plain
    true = plus(live.get_data(stop=1000), 1e-3 * (np.arange(1000) > 200))
    lost = np.random.default_rng(0).random(true.shape) < 0.3
    report = streamed(model, live.info, np.where(lost, np.nan, true), detect="all")[1]
    assert np.array_equal(report.filled[CZ, 900:], lost[CZ, 900:])


def test_an_electrode_with_mains_keeps_its_own_eeg(session):
    model, live = session(sfreq=200.0)
    true, late = live.get_data(stop=2000), np.s_[CZ, 1000:]
    mains = 10 * true.std() * np.sin(np.pi / 2 * np.arange(2000) + 1) * (np.arange(2000) > 400)
    out, _ = streamed(model, live.info, plus(true, mains), detect="all")
    fill, _ = streamed(model, live.info, plus(true, np.where(mains, np.nan, 0)))
    assert (out - true)[late].std() < 0.75 * (fill - true)[late].std()


def test_what_only_the_search_sees_is_replaced(plain):
    model, live = plain
    true, late = live.get_data(), np.s_[CZ, 800:]
    data = plus(true, 1.2 * true.std() * noise())
    out, _ = streamed(model, live.info, data, detect="all")
    assert (out - true)[late].std() < 0.5 * (data - true)[late].std()


def test_a_movement_stays_as_measured_and_is_flagged(plain):
    model, live = plain
    data = live.get_data(stop=1000)
    data[:, 500:700] += 100 * data.std() * np.random.default_rng(0).normal(size=(16, 200))
    _, report = streamed(model, live.info, data, detect="all")
    assert report.filled[:, 510:].mean() < 0.02
    assert report.unreliable[:, 560:700].mean() > 0.9
    assert not report.unreliable[:, 900:].any()


def test_spikes_that_the_neighbours_share_stay(session):
    model, live = session(n_channels=32)
    true, row = live.get_data(), live.ch_names.index("C3")
    places = np.array([channel["loc"][:3] for channel in live.info["chs"]])
    pattern = np.exp(-np.sum((places - places[row]) ** 2, axis=1) / 0.055**2)
    spikes = 8 * true.std() * np.exp(-(((TIMES % 2.03 - 1) / 0.025) ** 2))
    out, _ = streamed(model, live.info, true + np.outer(pattern, spikes), detect="all")
    assert (out - true)[row] @ spikes / (spikes @ spikes) > 0.85


def test_glitch_replaces_corrupt_samples_and_nothing_else(plain):
    model, live = plain
    true = live.get_data()
    data = plus(true, 10 * true.std() * np.exp(-abs(TIMES - 5) / 0.2) * (TIMES >= 5))
    data[3, 900], data[:, 1200], data[5, 1400:1600] = 1e300, 0.1, 1e-6
    out, report = streamed(model, live.info, data, detect="glitch")
    assert np.array_equal(report.filled, np.abs(data) > 0.01)
    assert np.abs(out - true)[report.filled].max() < 4 * true.std()


def test_rail_finds_brief_clipping_and_fills_beyond_it_but_leaves_a_hold(plain):
    model, live = plain
    true = live.get_data() + 6e-5 * np.sin(2 * np.pi * TIMES) * (TIMES > 4)
    data = true.copy()
    data[CZ], data[5, 1400:1600] = true[CZ].clip(None, 4.5e-5), 1e-6
    out, report = streamed(model, live.info, data, detect="rail")
    clipped = data < true
    clipped[5] = False
    assert not (report.filled & ~clipped).any()
    assert report.filled[:, 600:][clipped[:, 600:]].all()
    assert (out >= data).all()
    assert (out - true)[clipped].std() < 0.8 * (data - true)[clipped].std()


@pytest.mark.filterwarnings("ignore:Faulty throughout")
def test_rounded_slow_waves_are_no_rail(session):
    model, live = session(lambda raw: raw.filter(None, 4), sfreq=250.0)
    data = (live.get_data() * 2e6).round() / 2e6
    assert not streamed(model, live.info, data, detect="rail")[1].filled.any()


@pytest.mark.parametrize("jumps_at", [0, 850])
def test_a_level_that_cannot_be_known_is_in_the_error(plain, jumps_at):
    model, live = plain
    true = live.get_data() + np.linspace(0.005, 0.02, 16)[:, None] * (np.arange(2000) >= jumps_at)
    data = true.copy()
    data[CZ, min(jumps_at, 800) : 1000] = data[CZ, 1500:1600] = np.nan
    out, report = streamed(model, live.info, data)
    assert report.unreliable[CZ, jumps_at + 5 : 1000].all()
    assert 0.3 < report.error[CZ, 999] * live.get_data()[CZ].std() / abs(out - true)[CZ, 999] < 3
    assert not report.unreliable[CZ, 1500:1600].any()


def test_a_fill_that_drift_will_end_in_a_step_is_flagged_unless_the_channel_is_bad(plain):
    model, live = plain
    true = live.get_data()
    walks = np.random.default_rng(0).normal(size=true.shape).cumsum(1).cumsum(1)
    data = true + 1e-3 * true.std() * walks
    data[CZ, 1400:] = np.nan
    report = streamed(model, live.info, data)[1]
    assert not report.unreliable[CZ, 1400:1410].any()
    assert report.unreliable[CZ, 1800:].all()
    info = live.info.copy()
    info["bads"] = ["Cz"]
    assert streamed(model, info, data)[1].unreliable[CZ].mean() < 0.1


def test_the_search_overrules_an_outlier_that_is_a_rhythm_of_the_brain(plain, monkeypatch):
    """The search's verdict is given here, so that the test does not depend on its weights."""
    model, live = plain
    sound = Assessment([State("fine")] * 16, np.zeros(16, bool), np.ones(16, bool))
    monkeypatch.setattr(monitor, "assess", lambda *_, **__: sound)
    data = plus(live.get_data(), 1e-4 * np.sin(20 * np.pi * TIMES) * (TIMES > 2))
    report = streamed(model, live.info, data, detect="all")[1]
    assert report.filled[CZ, 300:400].all()
    assert not (report.filled | report.unreliable)[:, 500:].any()


def test_the_level_of_a_lost_channel_does_not_chase_its_own_estimate(plain):
    """At other offsets than the calibration's, the level starts with a short memory."""
    model, live = plain
    scale = live.get_data().std()
    true = plus(live.get_data(stop=600) + 0.01, 3 * scale * TIMES[:600].clip(0, 0.3) / 0.3)
    data = true.copy()
    data[CZ, 30:] = np.nan
    assert np.abs(streamed(model, live.info, data)[0] - true).max() < 3.5 * scale


def test_a_drifting_channel_is_used_again_after_a_long_loss(plain):
    model, live = plain
    true = live.get_data()
    data = true + 0.01 + 15 * true.std() * np.linspace(1, -1, 16)[:, None] * TIMES
    data[0, 100:700] = np.nan
    assert not streamed(model, live.info, data, detect="all")[1].filled[0, 1550:].any()


def test_a_channel_with_the_usual_mains_is_used_again_after_its_phase_was_lost(session):
    def hum(raw):
        rng, data = np.random.default_rng(0), raw.get_data()
        phases = rng.uniform(0, 6, (16, 1)) + 0.01 * rng.normal(size=data.shape).cumsum(1)
        mains = 3 * data.std() * np.sin(2 * np.pi * 60 * raw.times + phases)
        return mne.io.RawArray(data + mains, raw.info)

    model, live = session(hum, sfreq=250.0)
    data = live.get_data(stop=2000)
    data[CZ, 250:1250] = np.nan
    assert not streamed(model, live.info, data, detect="all")[1].filled[CZ, 1700:].any()


def test_an_event_in_all_channels_is_not_hidden_a_few_channels_at_a_time(plain):
    model, live = plain
    true = live.get_data(stop=600)
    starts = np.random.default_rng(0).permutation(16)[:, None] // 2 + 403
    event = 3 * true.std() * (np.arange(600) >= starts) * (-1) ** np.arange(16)[:, None]
    report = streamed(model, live.info, true + event, detect="all")[1]
    assert (report.filled | report.unreliable)[:, 400:420].any(1).sum() <= 4


FOCAL = {
    "seizure": np.interp(TIMES, [3, 6], [0, 5]) * np.sin(12 * np.pi * TIMES),
    "spikes": 5 * np.exp(-(((TIMES % 2.03 - 1) / 0.06) ** 2)),
}


@pytest.mark.parametrize("name", FOCAL)
def test_brain_activity_under_one_electrode_stays_before_the_search_has_seen_it(
    plain, monkeypatch, name
):
    model, live = plain
    monkeypatch.setattr(monitor, "assess", lambda *_, **__: Assessment.blank(16, ""))
    true = live.get_data()
    added = true[CZ].std() * FOCAL[name]
    out, report = streamed(model, live.info, plus(true, added), detect="all")
    assert (out - true)[CZ] @ added / (added @ added) > 0.95
    assert report.filled[CZ].mean() < 0.05


def test_a_sharp_wave_stays_unless_it_grows_beyond_a_spike(session):
    model, live = session(n_channels=32)
    true, row = live.get_data(stop=400), live.ch_names.index("Fz")
    wave, swing = np.zeros((2, 400))
    wave[203:214] = 4 * np.sin(np.pi * np.arange(1, 12) / 12)
    swing[203:238] = 12 * np.sin(np.pi * np.arange(1, 36) / 36)
    reports = [
        streamed(model, live.info, plus(true, true[row].std() * added, row), detect="all")[1]
        for added in (wave, swing)
    ]
    assert not reports[0].filled[row].any()
    assert reports[1].filled[row, 215:230].all()


def test_a_rhythm_that_the_search_finds_faulty_is_replaced(plain, monkeypatch):
    model, live = plain
    faulty = Assessment([State("noisy")] * 16, np.arange(16) == CZ, np.zeros(16, bool))
    monkeypatch.setattr(monitor, "assess", lambda *_, **__: faulty)
    data = plus(live.get_data(stop=800), live.get_data()[CZ].std() * FOCAL["seizure"][:800])
    assert streamed(model, live.info, data, detect="all")[1].filled[CZ, 600:].all()


@pytest.mark.parametrize("seed", [8, 13])
def test_faults_among_lost_packets_give_one_result_wherever_the_chunks_end(plain, seed):
    model, live = plain
    kinds = ["spans", "packets", "pops", "bursts"]
    data = datasets.damage(live.copy().crop(0, 10), kinds, random_state=seed)[0].get_data()
    steps = np.random.default_rng(seed).random(data.shape) < 0.002
    data += 3 * live.get_data().std() * steps.cumsum(1)
    stream = Stream(model, live.info, detect="all")
    singly = np.hstack([stream.repair(sample[:, None]) for sample in data.T])
    assert np.array_equal(singly, streamed(model, live.info, data, detect="all")[0])
