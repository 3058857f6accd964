"""Learning from a sample that has gaps."""

import numpy as np

from eegcomplete.signals.learn.em import fit
from eegcomplete.signals.learn.sample import Sample
from eegcomplete.signals.pipeline import fit_model
from eegcomplete.signals.runs import Runs
from eegcomplete.signals.settings import Settings


def test_seams_in_upsampled_data_do_not_inflate_the_model(make_raw, make_track):
    data = make_raw(40.0, 64, 160.0, blinks=False).resample(512).get_data()
    track, windows = (
        make_track(data, np.zeros(data.shape, bool), sfreq=512.0),
        data.reshape(64, 20, -1),
    )
    whole = Sample(windows, np.zeros(windows.shape, bool), np.zeros(64))
    hidden = np.zeros(windows.shape, bool)
    hidden[12, 4, -1] = hidden[12, 15, -256:] = hidden[2, 10, 0] = hidden[2, 14, :256] = True
    damaged = Sample(windows.copy(), whole.missing, whole.level).hiding(
        Runs.from_mask(hidden.reshape(64, -1))
    )
    clean, found = (fit(s, track, np.random.default_rng(0), evoked=False) for s in (whole, damaged))
    np.testing.assert_allclose(found.rms, clean.rms, rtol=0.05)


def test_one_noisy_channel_in_upsampled_data_does_not_inflate_the_model(make_raw, make_track):
    data = make_raw(20.0, 64, 160.0, blinks=False).resample(512).get_data()
    data[6] += data.std() * np.random.default_rng(0).standard_normal(data.shape[1])
    none = np.zeros((64, 10, 1024), bool)
    sample = Sample(data.reshape(none.shape), none, np.zeros(64))
    track = make_track(data, none.reshape(data.shape), sfreq=512.0)
    assert np.all(
        fit(sample, track, np.random.default_rng(0), evoked=False).rms < 1.5 * data.std(1)
    )


def test_a_cap_of_many_channels_is_learned_in_wide_bands(make_track, repair_track):
    rng = np.random.default_rng(0)
    true = rng.normal(size=(320, 10)) @ rng.normal(size=(10, 3000))
    true += 0.3 * rng.normal(size=true.shape)
    missing = np.zeros(true.shape, bool)
    missing[5, 1000:1300] = True
    data = np.where(missing, np.nan, true)
    repair_track(make_track(data, missing))
    assert np.std((data - true)[missing]) < 0.45


def test_a_channel_seen_only_in_unusual_windows_keeps_them(make_raw, make_track):
    data = make_raw(60.0, blinks=False).get_data()
    missing = np.zeros(data.shape, bool)
    missing[3, :4000] = missing[9, 4000:] = True
    data[[0, 14], 4000:] += 2e-4 * np.random.default_rng(0).standard_normal(2000)
    model = fit_model([make_track(data, missing)], Settings())[0]
    assert 0.5 < model.spatial.covariance[3, 3] < 2
    assert 0.5 < model.rms[3] / data[3].std() < 2
