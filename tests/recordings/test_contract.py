"""What holds for `repair`, `Repairer` and `Stream` alike, as they share one fitted cap."""

import warnings
from typing import NamedTuple

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import Repairer, Stream, fit, repair

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TRIAL = 200  # samples


class Result(NamedTuple):
    """Arrays of (channels, times). ``error`` is the stated one, relative to the channel's RMS."""

    data: np.ndarray
    filled: np.ndarray
    trusted: np.ndarray
    error: np.ndarray


def by_repair(earlier, data):
    repaired, log = repair(mne.io.RawArray(data, earlier.info), model=fit(earlier))
    error = np.array([[log.expected_error.get(name, 0)] for name in earlier.ch_names])
    filled = log.repaired | log.unrepaired
    return Result(repaired.get_data(), filled, log.repaired, error * log.repaired)


def by_repairer(earlier, data):
    def trials(values):
        return np.stack(np.split(values, values.shape[1] // TRIAL, axis=1))

    out, report = Repairer(earlier.info).fit(trials(earlier.get_data())).repair(trials(data))
    return Result(
        *map(np.hstack, (out, report.filled, report.filled & ~report.unreliable, report.error))
    )


def by_cold_stream(earlier, data):
    stream = Stream(None, earlier.info)
    stream.repair(earlier.get_data())
    return by_stream(earlier, data, stream)


def by_stream(earlier, data, stream=None):
    stream = stream or Stream(fit(earlier), earlier.info)
    out, report = stream.repair(data), stream.report
    return Result(out, report.filled, report.filled & ~report.unreliable, report.error)


@pytest.fixture(params=[by_repair, by_repairer, by_stream, by_cold_stream])
def entry(request):
    return request.param


@pytest.fixture
def session(make_raw):
    """Return 40 s to learn from, the 20 s that follow, and a mask of spans and packets."""
    raw = make_raw(60, blinks=False)
    lost = np.zeros((16, 2000), bool)
    lost[3, 410:590] = lost[8, 810:1150] = lost[12, 1420:1560] = True
    lost[:, 1700:1702] = lost[:, 1850] = True
    return raw.copy().crop(0, 40, include_tmax=False), raw.get_data(start=4000), lost


def holed(true, lost, value=np.nan):
    return np.where(lost, value, true)


def test_measured_samples_come_back_and_lost_ones_are_filled(entry, session):
    earlier, true, lost = session
    given = holed(true, lost)
    result = entry(earlier, given)
    assert_array_equal(given, holed(true, lost))
    assert_array_equal(result.data[~lost], true[~lost])
    assert_array_equal(result.filled, lost)
    assert np.std((result.data - true)[lost]) < 0.6 * np.std(true[lost])


def test_nothing_lost_changes_nothing(entry, session):
    earlier, true, _ = session
    result = entry(earlier, true.copy())
    assert_array_equal(result.data, true)
    assert not result.filled.any()


def test_the_stated_error_is_true(entry, session):
    earlier, true, lost = session
    result = entry(earlier, holed(true, lost))
    wrong = mne.filter.filter_data(result.data - true, 100, 1, 40)
    size = mne.filter.filter_data(true, 100, 1, 40).std(1, keepdims=True)
    real, stated = (np.mean(each[lost] ** 2) ** 0.5 for each in (wrong / size, result.error))
    # A stream's figure also holds the error of its level, of which a cold one is less sure.
    assert stated == pytest.approx(real, rel=0.4 if entry is by_cold_stream else 0.3)


@pytest.mark.parametrize("value", [np.inf, 1.0])
def test_the_values_of_a_bad_channel_change_nothing(entry, session, value):
    earlier, true, lost = session
    earlier.info["bads"], lost[5] = [earlier.ch_names[5]], True
    other = holed(true, lost)
    other[5] = value * np.resize([1, -1, 0.5], 2000)
    result = entry(earlier, holed(true, lost))
    assert_array_equal(entry(earlier, other).data, result.data)
    assert np.std(result.data[5] - true[5]) < 0.8 * np.std(true[5])


def test_the_unit_does_not_matter(entry, session):
    earlier, true, lost = session
    volts = entry(earlier, holed(true, lost))
    scaled = entry(mne.io.RawArray(1e6 * earlier.get_data(), earlier.info), 1e6 * holed(true, lost))
    assert_allclose(scaled.data / 1e6, volts.data, atol=0.02 * true.std())
    assert_allclose(scaled.error, volts.error, atol=0.02)


def test_the_order_of_channels_does_not_matter(entry, session):
    earlier, true, lost = session
    plain = entry(earlier, holed(true, lost))
    turned = entry(earlier.reorder_channels(earlier.ch_names[::-1]), holed(true, lost)[::-1])
    assert np.std((turned.data[::-1] - plain.data)[lost]) < 0.05 * true.std()


def test_an_average_reference_is_kept(entry, session):
    earlier, true, lost = session
    lost[:, 1700:] = False
    result = entry(earlier.set_eeg_reference(), holed(true - true.mean(0), lost))
    assert result.data.mean(0)[lost.any(0)].std() < 0.05 * true.std()


def test_a_long_gap_in_all_channels_is_finite_and_not_trusted(entry, session):
    earlier, true, lost = session
    lost[:, 1220:1380] = True
    result = entry(earlier, holed(true, lost))
    assert np.isfinite(result.data).all()
    assert not result.trusted[:, 1300:1380].any()
    assert result.trusted[8, 810:1150].all()


@pytest.mark.parametrize("entry", [by_repair, by_repairer, by_stream])
def test_data_in_another_unit_than_the_model_s_get_no_trusted_wrong_fill(entry, session):
    earlier, true, lost = session
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            result = entry(
                mne.io.RawArray(1e6 * earlier.get_data(), earlier.info), holed(true, lost)
            )
        except ValueError as error:
            warnings.warn(str(error), stacklevel=1)
        else:
            assert not result.trusted.any()
            return
    assert "unit" in str(said[-1].message)
