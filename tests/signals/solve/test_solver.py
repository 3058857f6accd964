"""The solver against the Gaussian conditional, written out in full."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.fft import dct
from scipy.linalg import block_diag, toeplitz

from eegcomplete.signals.learn.components import joint_diagonalise
from eegcomplete.signals.model.autoregression import lag_covariance, shorten, whitening_filters
from eegcomplete.signals.model.sources import Sources
from eegcomplete.signals.runs import Runs
from eegcomplete.signals.solve.posterior import Posterior
from eegcomplete.signals.solve.solver import Solver
from eegcomplete.signals.solve.variance import error_profile, posterior_variance
from eegcomplete.signals.windows import Windows

N_CHANNELS = 4


@pytest.fixture(scope="module")
def sources():
    rng = np.random.default_rng(0)
    roots = rng.uniform(0.5, 0.9, (N_CHANNELS, 3)) * np.exp(3j * rng.random((N_CHANNELS, 3)))
    filters = np.array([np.poly(np.r_[row, row.conj()]).real for row in roots])
    unmixing = np.eye(N_CHANNELS) + 0.3 * rng.standard_normal((N_CHANNELS, N_CHANNELS))
    none = np.empty((0, N_CHANNELS))
    return Sources(100.0, unmixing, filters, none, none, 1.0, np.eye(N_CHANNELS))


def precision(sources, lengths):
    lags = np.fft.irfft(1 / sources.precision(8192))
    inverses = [block_diag(*(np.linalg.inv(toeplitz(row[:n])) for n in lengths)) for row in lags]
    return sum(np.kron(np.outer(w, w), q) for w, q in zip(sources.unmixing, inverses, strict=True))


def mask(kind, n_times):
    missing = np.zeros((N_CHANNELS, n_times), bool)
    if kind in ("spans", "mixed"):
        missing[0, 20:120] = missing[1, 90:170] = missing[2, -40:] = True
    if kind in ("packets", "mixed"):
        missing[:, :2] = missing[:, 50:54] = missing[:, 57] = missing[:, -1] = True
    if kind in ("scattered", "mixed"):
        missing |= np.random.default_rng(1).random(missing.shape) < 0.2
    return missing


@pytest.mark.parametrize("lengths", [[600], [100, 100, 100], [150, 3, 60]], ids=str)
@pytest.mark.parametrize("kind", ["spans", "packets", "scattered", "mixed"])
def test_fill_is_the_conditional_mean(sources, kind, lengths):
    missing = mask(kind, sum(lengths))
    data = sources.simulate(sum(lengths), np.random.default_rng(2))
    full, lost = precision(sources.within(min(lengths)), lengths), missing.ravel()
    exact = np.linalg.solve(full[lost][:, lost], -full[lost][:, ~lost] @ data[~missing])
    solver = Solver(sources, missing, np.array(lengths), exact=True)
    np.testing.assert_allclose(solver.gradient(data), (full @ data.ravel())[lost], atol=1e-6)
    data[missing] = 0
    solver.fill(data, 1e-16)
    np.testing.assert_allclose(data[missing], exact, atol=1e-5)
    data[missing] = 0
    Solver(sources, missing, np.array(lengths)).fill(data)
    assert np.std(data[missing] - exact) < 0.03 * exact.std()


@pytest.mark.parametrize(("rows", "stop", "steps"), [(slice(None), 104, 0), (0, 164, 1)])
def test_one_gap_needs_no_search(sources, rows, stop, steps):
    missing = np.zeros((N_CHANNELS, 300), bool)
    missing[rows, 100:stop] = True
    data = np.where(missing, 0, sources.simulate(300, np.random.default_rng(3)))
    assert len(Solver(sources, missing, np.array([300])).fill(data)) == steps + 1


def whole_epochs(partly):
    """Lose channels in whole epochs of 100 samples; the last one ``partly`` instead."""
    missing = np.zeros((N_CHANNELS, 4, 100), bool)
    missing[0, 0] = missing[1:3, 1] = missing[:3, 2] = True
    missing[3, 3, 30:60] = partly
    return missing.reshape(N_CHANNELS, -1), np.full(4, 100)


@pytest.mark.parametrize("partly", [False, True])
def test_channels_that_are_lost_for_whole_epochs_need_no_search(sources, partly):
    (missing, lengths), rng = whole_epochs(partly), np.random.default_rng(5)
    direct, exact, ours, best = (
        Posterior(sources, missing, lengths),
        Solver(sources, missing, lengths),
        0,
        0,
    )
    for _ in range(40):
        true = sources.simulate(400, rng)
        filled, wanted = np.where(missing, 0, [true, true])
        history = direct.fill(filled)
        exact.fill(wanted, 1e-9)
        np.testing.assert_array_equal(filled[~missing], true[~missing])
        ours, best = ours + np.sum((filled - true) ** 2), best + np.sum((wanted - true) ** 2)
    assert (len(history) > 1) == partly
    assert ours < 1.1 * best


@pytest.mark.parametrize("partly", [False, True])
def test_draws_for_whole_epochs_are_as_large_as_the_errors(sources, partly):
    (missing, lengths), rng = whole_epochs(partly), np.random.default_rng(6)
    posterior, (errors, draws, drawn) = (
        Posterior(sources, missing, lengths),
        np.zeros((3, *missing.shape)),
    )
    for _ in range(150):
        true = sources.simulate(400, rng)
        mean, draw = np.where(missing, 0, [true, true])
        posterior.fill(mean), posterior.fill(draw, rng=rng)
        errors, drawn = errors + (mean - true) ** 2, drawn + (draw - mean) ** 2
        draws[missing] += posterior.draw_error(rng) ** 2
    errors, draws, drawn = (each.reshape(-1, 100).sum(1) for each in (errors, draws, drawn))
    np.testing.assert_allclose([draws, drawn], [errors, errors], rtol=0.2)


def test_an_epochs_ends_leak_into_the_cosines_of_an_empty_band(sources):
    lags = np.fft.irfft(1 / sources.precision(8192))[:, :100]
    cosines = dct(np.eye(100), norm="ortho", axis=0)
    exact = [np.diag(cosines @ toeplitz(row) @ cosines.T) for row in lags]
    np.testing.assert_allclose(sources.cosine_variances(100), exact, rtol=0.02)


def test_draws_have_the_conditional_variance(sources):
    missing, rng = mask("mixed", 200), np.random.default_rng(4)
    lost = missing.ravel()
    exact = np.diag(np.linalg.inv(precision(sources, [200])[lost][:, lost]))
    solver = Solver(sources, missing, np.array([200]))
    found = np.mean([solver.draw_error(rng) ** 2 for _ in range(150)], axis=0)
    assert np.mean(found / exact) == pytest.approx(1, abs=0.05)
    assert np.corrcoef(np.log(found), np.log(exact))[0, 1] > 0.95


@pytest.mark.parametrize(("rows", "length"), [([1], 4), ([1], 7), (range(4), 8), ([2], 120)])
def test_the_profile_of_a_single_gap_is_its_conditional_variance(sources, rows, length):
    gaps, borders = Runs.of(np.array(rows), 90, 90 + length), np.array([0, 300])
    lost, pieces = gaps.to_mask(N_CHANNELS, 0, 300).ravel(), gaps.cut(borders)
    exact = np.diag(np.linalg.inv(precision(sources, [300])[lost][:, lost]))
    windows, rng = Windows.over(np.array([300]), 100.0), np.random.default_rng(0)
    in_band = posterior_variance(sources, windows, gaps, gaps, pieces, pieces.length, rng)
    found = in_band.repeat(length) * error_profile(sources, gaps, pieces, borders, windows.brief)
    assert np.mean(found / exact) == pytest.approx(1, abs=0.15)
    assert np.corrcoef(np.log(found), np.log(exact))[0, 1] > 0.9


def test_a_preconditioner_drops_only_the_taps_that_whiten_little(sources):
    padded = replace(sources, filters=np.pad(sources.filters, [(0, 0), (0, 30)]))
    assert padded.rough.order in range(4, 9)
    np.testing.assert_allclose(padded.rough.filters[:, 0], sources.filters[:, 0], rtol=0.2)


def test_filters_are_recovered_from_short_windows(sources):
    components = sources.unmixing @ sources.simulate(40_000, np.random.default_rng(5))
    windows = components.reshape(N_CHANNELS, -1, 20).swapaxes(0, 1)
    found = whitening_filters(lag_covariance(windows, sources.order))
    np.testing.assert_allclose(found, sources.filters, rtol=0.05, atol=0.05)


def test_a_ramp_and_a_pure_tone_give_stable_filters():
    times = np.arange(400.0)
    windows = np.array([[1.01**times, np.sin(times), times]])
    assert shorten(whitening_filters(lag_covariance(windows, 10)), 0)[1].all()


def test_the_channel_factor_is_recovered(sources):
    power = np.random.default_rng(6).uniform(0.1, 3, (6, 1, N_CHANNELS))
    found = joint_diagonalise(
        sources.mixing * power @ sources.mixing.T, np.ones(6), np.eye(N_CHANNELS), 50, 0
    )
    sizes = np.sort(np.abs(found @ sources.mixing))
    assert (sizes[:, -2] < 1e-5 * sizes[:, -1]).all()
