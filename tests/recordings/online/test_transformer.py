"""The transformer: scikit-learn's contract, and that no trial informs another's repair."""

import pickle
import subprocess
import sys

import mne
import numpy as np
import pytest
from mne.decoding import CSP
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from eegcomplete import Repairer, fit, fit_study, repair


@pytest.fixture(scope="module")
def trials(make_epochs):
    """Return the info, 40 trials to learn from, and 8 others."""
    epochs = make_epochs(48, blinks=False)
    return epochs.info, *np.split(epochs.get_data(), [40])


@pytest.fixture(scope="module")
def fitted(trials):
    return Repairer(trials[0]).fit(trials[1])


def holed(data):
    """Lose another channel in each trial, and a packet in every second one."""
    data = data.copy()
    data[np.arange(len(data)), 4 + np.arange(len(data)) % 9] = data[::2, :, 40:42] = np.nan
    return data


def error(filled, true, where):
    return np.linalg.norm((filled - true)[where]) / np.linalg.norm(true[where])


def test_it_is_as_good_as_a_repair_of_all_trials(trials, fitted):
    info, train, true = trials
    data = holed(true)
    (filled, report), lost = fitted.repair(data), np.isnan(data)
    assert np.array_equal(filled[~lost], true[~lost])
    assert np.array_equal(report.filled, lost)
    assert np.array_equal(data, holed(true), equal_nan=True)
    together = repair(mne.EpochsArray(np.concatenate([train, data]), info))[0].get_data()[40:]
    assert error(filled, true, lost) < 1.15 * error(together, true, lost)
    assert 0.7 < error(filled, true, lost) / np.sqrt(np.mean(report.error[lost] ** 2)) < 1.3


@pytest.mark.parametrize("options", [{}, {"fill": "draw"}, {"detect": "all"}])
def test_each_trial_is_repaired_by_itself(trials, options):
    info, train, true = trials
    offsets = np.random.default_rng(0).normal(0, 1e-3, (48, 16, 1))
    repairer = Repairer(info, **options).fit(train + offsets[:40])
    data, before = holed(true + offsets[40:]), pickle.dumps(clone(repairer))
    data[1, 0, 30:] += 1e-3
    together = repairer.transform(data)
    assert np.array_equal(repairer.transform(data[::-1])[::-1], together)
    assert np.array_equal(repairer.transform(data[3:4])[0], together[3])
    assert pickle.dumps(clone(repairer)) == before


def test_draws_have_more_power_and_differ_between_trials(trials, fitted):
    info, train, true = trials
    data = true.copy()
    data[:, 8] = np.nan
    drawn = Repairer(info, fill="draw").fit(train).transform(data)
    added = (drawn - fitted.transform(data))[:, 8]
    assert 0.6 < added.std() / (fitted.transform(data) - true)[:, 8].std() < 1.5
    assert added.mean(0).std() < 0.6 * added.std()


@pytest.mark.parametrize("how", ["nan", "bads", "model", "study"])
def test_a_channel_that_is_dead_throughout_training_is_rebuilt(trials, make_raw, how):
    info, train, true = trials
    info, damaged, data = info.copy(), train.copy(), true.copy()
    model = fit(mne.EpochsArray(train, info)) if how == "model" else None
    if how == "study":
        model = fit_study(make_raw(subject=subject) for subject in range(1, 6))
    damaged[:, 8] = data[:, 8] = 1 if how == "bads" else np.nan
    info["bads"] = ["Cz"] * (how == "bads")
    data[2, 12] = np.nan
    repairer = Repairer(info.set_montage(None) if model else info, model=model).fit(damaged)
    assert "Cz" not in repairer.learned_
    assert error(pickle.loads(pickle.dumps(repairer)).transform(data), true, np.s_[:, 8]) < 0.65
    if how != "bads":
        assert np.array_equal(repairer.transform(true), true)


def test_no_trial_is_dropped_and_the_hopeless_are_warned_of(trials):
    info, train, true = trials
    train, data = train.copy(), true.copy()
    train[:, 8] = data[0] = data[1, :, 20:60] = data[2, 8] = np.nan
    repairer = Repairer(info.copy().set_montage(None)).fit(train)
    with pytest.warns(RuntimeWarning, match=r"3 trials \(0, 1, 2\)"):
        filled = repairer.transform(data)
    assert np.abs(filled).max() <= np.abs(true).max()
    assert filled[0].any()
    assert np.array_equal(repairer.repair(data)[1].unreliable, np.isnan(data))


def test_flat_channels_and_on_request_faults_are_found(trials, fitted):
    info, train, true = trials
    data = true.copy()
    data[0, 8], data[1, 8, 30:70] = 0, 1e-5
    assert error(fitted.transform(data), true, data != true) < 0.6
    assert np.array_equal(Repairer(info, detect=()).fit(train).transform(data), data)
    data = true.copy()
    data[2, 8, 30:] += 3e-4 * np.exp(-np.arange(70) / 20)
    assert np.array_equal(fitted.transform(data), data)
    filled, report = Repairer(info, detect="all").fit(train).repair(data)
    assert error(filled, true, np.s_[2, 8, 30:]) < 1
    assert report.filled.mean() < 0.015


def test_a_channel_that_is_noisy_throughout_training_is_replaced_on_request(trials):
    info, train, true = trials
    data = np.concatenate([train, true])
    data[:, 8] += np.random.default_rng(0).normal(0, 1e-4, data[:, 8].shape)
    data[:40, 3] = np.nan
    filled, report = Repairer(info, detect="all").fit(data[:40]).repair(data[40:])
    assert error(filled, true, np.s_[:, 8]) < 0.65
    assert not report.filled[:, 3].any()


def test_a_reference_of_zeros_stays_zero(trials):
    info, train, true = trials
    train, data = train - train[:, :1], holed(true - true[:, :1])
    with pytest.warns(RuntimeWarning, match="Zero throughout: Fp1"):
        repairer = Repairer(info).fit(train)
    assert not repairer.transform(data)[:, 0].any()


def test_epochs_bring_their_marks_and_their_order(trials, fitted):
    info, _, true = trials
    data = true.copy()
    data[:, 8] = np.nan
    epochs = mne.EpochsArray(true, info).reorder_channels(info.ch_names[::-1])
    epochs.info["bads"] = ["Cz"]
    assert np.array_equal(fitted.transform(epochs), fitted.transform(data))
    assert np.array_equal(epochs.get_data(np.arange(16)), true[:, ::-1])


def test_other_types_lengths_and_single_precision_are_kept(trials):
    info, train, true = trials
    info = info.copy().set_channel_types({"Fp1": "misc"}, on_unit_change="ignore")
    data = holed(true)[..., :60].astype(np.float32)
    data[0, 0, 5] = np.nan
    repairer = Repairer(info).fit(train)
    filled = repairer.transform(data)
    assert filled.dtype == np.float32
    assert np.array_equal(filled[:, 0], data[:, 0], equal_nan=True)
    assert np.isfinite(filled[:, 1:]).all()
    assert repairer.transform(data[:0]).shape == (0, 16, 60)


@pytest.mark.parametrize("as_epochs", [False, True])
def test_it_cross_validates_before_csp(trials, as_epochs):
    info, train, _ = trials
    labels, data = np.arange(40) % 2, train.copy()
    data[labels == 1, :4] += 4e-5 * np.sin(np.arange(100))
    data[np.arange(40), 4 + np.arange(40) % 9] = np.nan
    decoder = make_pipeline(Repairer(info), CSP(2), LinearDiscriminantAnalysis())
    X = mne.EpochsArray(data, info) if as_epochs else data
    assert cross_val_score(decoder, X, labels, cv=2, error_score="raise").mean() > 0.9


@pytest.mark.parametrize(
    "check",
    [  # the others feed two-dimensional arrays
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_mixin_order",
        "check_get_params_invariance",
        "check_set_params",
        "check_parameters_default_constructible",
        "check_transformers_unfitted",
    ],
)
def test_scikit_learns_checks(trials, check):
    getattr(estimator_checks, check)("Repairer", Repairer(trials[0]))


def test_fitting_again_forgets_and_a_pickle_holds_no_trials(trials, fitted):
    info, train, true = trials
    again = Repairer(info).fit(2 * true).fit(train)
    assert again.n_features_in_ == 16
    assert np.array_equal(again.transform(holed(true)), fitted.transform(holed(true)))
    assert len(pickle.dumps(again)) < train.nbytes / 3


def test_bad_input_is_named(trials, fitted, make_raw):
    info, train, true = trials
    with pytest.raises(NotFittedError):
        Repairer(info).transform(true)
    with pytest.raises(TypeError, match=r"raw\.info"):
        Repairer(None).fit(train)
    with pytest.raises(ValueError, match="fill must be"):
        Repairer(info, fill="median").fit(train)
    with pytest.raises(ValueError, match="Everything is missing"):
        Repairer(info).fit(train * np.nan)
    with pytest.raises(ValueError, match="at least one trial"):
        Repairer(info).fit(train[:0])
    raw = make_raw().set_annotations(mne.Annotations(3, 1, "BAD_moved"))
    for X, message in (
        (true[0], r"X\[None\]"),
        (true[:, 1:], r"\(epochs, 16, times\)"),
        (true[..., :3], "at least 8 samples"),
        (mne.EpochsArray(true, info).drop_channels("Cz"), "differ in the channels Cz"),
        (mne.EpochsArray(true, info).resample(50), "50 Hz"),
        (mne.make_fixed_length_epochs(raw), "drop_bad"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted.transform(X)


def test_only_the_transformer_needs_scikit_learn():
    script = """
import sys
sys.modules["sklearn"] = None
from eegcomplete import *
raw = datasets.simulate(10, n_channels=4, sfreq=100)
print(Stream(fit(raw), raw.info))
Repairer(raw.info)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "<Stream | 4 channels" in run.stdout
    assert "ImportError: Repairer needs scikit-learn" in run.stderr
