import mne
import numpy as np
import pytest

from eegcomplete.recordings import channels, classical

FILLS = {
    "mean": lambda data, missing, _: classical.channel_mean(data, missing),
    "spline": classical.spline,
    "regression": lambda data, missing, _: classical.regression(data, missing, 100.0),
    **{
        curve: lambda data, missing, _, curve=curve: classical.in_time(data, missing, curve)
        for curve in ("linear", "cubic", "pchip")
    },
}


@pytest.fixture(scope="module")
def raw(make_raw):
    return make_raw(2.0, n_channels=19)


def interpolated(raw, data, rows):
    other = mne.io.RawArray(data.copy(), raw.info.copy())
    other.info["bads"] = [raw.ch_names[row] for row in rows]
    origin = raw.info["chs"][0]["loc"][:3] - channels.positions(raw.info)[0]
    return other.interpolate_bads(origin=origin).get_data()


def test_a_dead_channel_is_what_mne_makes_of_it(raw):
    data, missing = raw.get_data(), np.zeros((19, 200), bool)
    missing[[2, 3, 11]] = True
    filled = classical.spline(data, missing, channels.positions(raw.info))
    np.testing.assert_allclose(filled, interpolated(raw, data, [2, 3, 11]), atol=1e-12)


def test_each_moment_has_its_own_spline_around_the_channels_offsets(raw):
    data = raw.get_data() + np.linspace(-0.05, 0.05, 19)[:, None]
    missing = np.random.default_rng(0).random(data.shape) < 0.3
    filled = classical.spline(data, missing, channels.positions(raw.info))
    level = data.mean(1, where=~missing, keepdims=True)
    for time in (0, 77, 199):
        expected = level + interpolated(raw, data - level, np.flatnonzero(missing[:, time]))
        np.testing.assert_allclose(filled[:, time], expected[:, time], atol=1e-12)


def test_the_spline_gives_nan_without_positions_or_neighbours(raw):
    missing, positions = np.zeros((19, 200), bool), channels.positions(raw.info)
    missing[0, :10] = missing[1, 20:30] = missing[2:, 50] = True
    positions[0] = np.nan
    unfilled = np.isnan(classical.spline(raw.get_data(), missing, positions))
    missing[1] = False
    np.testing.assert_array_equal(unfilled, missing)


@pytest.mark.parametrize("name", FILLS)
def test_hidden_values_are_not_read_and_measured_ones_come_back(raw, name):
    data, positions = raw.get_data(), channels.positions(raw.info)
    missing = np.random.default_rng(1).random(data.shape) < 0.2
    filled = FILLS[name](data, missing, positions)
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[~missing], data[~missing])
    spoiled = np.where(missing, np.nan, data)
    np.testing.assert_array_equal(filled, FILLS[name](spoiled, missing, positions))


def test_a_cubic_is_exact_on_a_cubic():
    data = np.linspace(-1, 1, 30)[None] ** 3
    missing = np.isin(np.arange(30), [4, 5, 6, 20])[None]
    np.testing.assert_allclose(classical.in_time(data, missing, "cubic"), data, atol=1e-12)


def test_curves_stop_at_breaks():
    data = np.array([[0, np.nan, 2, np.nan, np.nan, 9, np.nan, np.nan]])
    filled = classical.in_time(data, np.isnan(data), breaks=(4, 6))
    np.testing.assert_array_equal(filled, [[0, 1, 2, 2, 9, 9, np.nan, np.nan]])


def test_a_regression_follows_the_other_channels_but_not_their_drift(make_raw):
    data = make_raw(blinks=False).get_data()
    missing = np.zeros(data.shape, bool)
    missing[3, 500:700] = missing[5] = missing[:, 1500:1504] = True
    drift = 1e-4 * np.random.default_rng(0).normal(size=(16, 1)) * np.arange(2000) / 100
    wrong = classical.regression(data + drift, missing, 100.0) - data - drift
    assert np.sqrt(np.mean(wrong[3, 500:700] ** 2)) < 0.7 * data[3].std()
    assert np.isnan(wrong[5]).all()
    assert np.isnan(wrong[:, 1500:1504]).all()
