import mne
import numpy as np
import pytest

from eegcomplete.recordings.validation.scoring import Scorer


@pytest.fixture
def case():
    truth = np.random.default_rng(0).standard_normal((3, 6000))
    hidden = np.zeros(truth.shape, bool)
    hidden[0] = hidden[1, 2000:3000] = True
    return truth, hidden


def test_the_error_is_what_mne_s_filter_would_leave(case):
    truth, hidden = case
    filled = truth + hidden * np.random.default_rng(1).standard_normal(truth.shape).cumsum(1) / 10
    error, signal = (mne.filter.filter_data(x, 200, 1, 40)[:2] for x in (filled - truth, truth))
    expected = np.sqrt((error**2).sum(1) / hidden[:2].sum(1)) / signal.std(1)
    found = Scorer(truth, hidden, 200)(filled).error
    np.testing.assert_allclose(found[:2], expected, rtol=0.03)
    assert np.isnan(found[2])


def test_half_the_signal_has_a_quarter_of_its_power_whatever_the_offset(case):
    truth, hidden = case
    tally = Scorer(truth + 1e4, hidden, 200)(truth / 2)
    assert (tally.error[0], tally.correlation[0]) == pytest.approx((0.5, 1))
    np.testing.assert_allclose(tally.bias[:, 0], -0.75)


def test_a_step_at_the_edge_of_a_fill_counts(case):
    truth, hidden = case
    assert Scorer(truth, hidden, 200)(truth + 10).error[1] > 1


def test_epochs_are_filtered_apart_and_their_average_is_scored(case):
    truth, hidden = case
    scorer = Scorer(truth, hidden, 200, breaks=np.arange(200, 6000, 200), epoch=200)
    assert scorer(truth + np.arange(6000) // 200).error[:2] == pytest.approx(0, abs=1e-9)
    cancelling = np.outer([1, -1] * 15, np.sin(np.arange(200))).ravel()
    tally = scorer(truth + cancelling)
    assert tally.error[0] > 0.5
    assert tally.average_error[0] == pytest.approx(0, abs=1e-9)
    assert scorer(0 * truth).average_error[0] == pytest.approx(1)


def test_tallies_pool(case):
    truth, hidden = case
    scorer = Scorer(truth, hidden, 200)
    assert (scorer(truth) + scorer(0 * truth)).error[0] == pytest.approx(0.5**0.5)


def test_a_band_beyond_a_low_rate_has_no_score(case):
    truth, hidden = case
    assert np.isnan(Scorer(truth, hidden, 20)(truth).bias[:, 0]).tolist() == [0, 0, 0, 1]
