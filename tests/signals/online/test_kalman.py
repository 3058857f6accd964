"""The predictor and the filter, against the mathematics written out in full."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from eegcomplete.signals.model.sources import Sources
from eegcomplete.signals.online.kalman import Kalman
from eegcomplete.signals.online.predictor import Predictor

SFREQ = 200.0


def sources_of(frequencies, radius=0.9):
    """Return one resonance for each channel, mixed at random."""
    count = len(frequencies)
    turns = np.cos(2 * np.pi * np.array(frequencies) / SFREQ)
    filters = np.column_stack([np.ones(count), -2 * radius * turns, radius**2 * np.ones(count)])
    unmixing = np.eye(count) + 0.3 * np.random.default_rng(0).normal(size=(count, count))
    return Sources(SFREQ, unmixing, filters, None, None, 1.0, np.eye(count))


def filtered(predictor, data, hidden):
    """Return the completed (times, channels) data and the hidden samples' variances."""
    found = Kalman(predictor).filter(np.where(hidden, 0, data), hidden)
    return found.signal, found.variance


def textbook(predictor, data, hidden):
    """Do the same with one covariance over all states of all components."""
    step = np.column_stack([predictor.transition, predictor.entry])
    count, size = predictor.weights.shape
    grow = block_diag(*(np.vstack([np.eye(size), row]) for row in predictor.weights))
    last = np.kron(np.eye(count), np.eye(size + 1)[-1])
    move, observe = np.kron(np.eye(count), step), predictor.mixing @ last
    mean, covariance = np.zeros(count * size), block_diag(*predictor.stationary)
    values, variances = [], []
    for sample, lost in zip(data, hidden, strict=True):
        mean = grow @ mean
        covariance = grow @ covariance @ grow.T + last.T * predictor.innovation @ last
        seen = observe[~lost]
        gain = np.linalg.solve(seen @ covariance @ seen.T, seen @ covariance).T
        mean = mean + gain @ (sample[~lost] - seen @ mean)
        covariance = covariance - gain @ seen @ covariance
        values.append(observe @ mean)
        variances.append(np.diag(observe @ covariance @ observe.T))
        mean, covariance = move @ mean, move @ covariance @ move.T
    return np.array(values), np.array(variances)


@pytest.fixture(scope="module")
def case():
    sources = sources_of([3, 6, 10, 14, 20])
    return Predictor.of(sources), sources.simulate(900, np.random.default_rng(1)).T


def test_a_lost_packet_gets_the_fills_and_variances_of_the_full_filter(case):
    predictor, data = case
    hidden = np.zeros(data.shape, bool)
    hidden[600:608] = True
    expected, variance = textbook(predictor, data, hidden)
    values, own = filtered(predictor, data, hidden)
    assert np.array_equal(values[~hidden], data[~hidden])
    assert np.std(((values - expected)[hidden]) / np.sqrt(variance[hidden])) < 0.1
    np.testing.assert_allclose(own[hidden], variance[hidden], rtol=0.05)


@pytest.mark.parametrize("channels", [[1], [0, 3], "scattered"])
def test_hidden_channels_are_filled_nearly_as_well_as_by_the_full_filter(case, channels):
    predictor, data = case
    hidden = np.random.default_rng(0).random(data.shape) < (0.3 if channels == "scattered" else 0)
    if channels != "scattered":
        hidden[300:800, channels] = True
    best, own = (
        np.linalg.norm(way(predictor, data, hidden)[0] - data) for way in (textbook, filtered)
    )
    assert own < 1.25 * best


@pytest.mark.parametrize("many", [0, 40])
def test_the_scores_of_measured_samples_stay_within_the_stated_variance(case, many, monkeypatch):
    monkeypatch.setattr("eegcomplete.signals.online.kalman._MANY", many)
    predictor, data = case
    hidden = np.zeros(data.shape, bool)
    hidden[:, 2] = True
    found = Kalman(predictor).filter(np.where(hidden, 0, data), hidden)
    # The predictor allows for sensor noise, which these samples lack.
    assert 0.4 < np.mean((found.scores**2 / found.precision)[~hidden]) < 1.1


def test_the_bank_is_orthonormal_and_the_predictor_stable(case):
    predictor = case[0]
    step = np.column_stack([predictor.transition, predictor.entry])
    np.testing.assert_allclose(step @ step.T, np.eye(len(step)), atol=1e-12)
    loops = predictor.transition + predictor.entry[:, None] * predictor.weights[:, None]
    assert np.abs(np.linalg.eigvals(loops)).max() < 1


def test_a_spectral_line_gets_poles_of_its_own():
    def frequencies(sources):
        roots = np.linalg.eigvals(Predictor.of(sources).transition)
        return np.angle(roots) * SFREQ / 2 / np.pi

    assert np.abs(frequencies(sources_of([50, 50], 0.9995)) - 50).min() < 0.3
    assert np.abs(frequencies(sources_of([10, 10])) - 50).min() > 10
