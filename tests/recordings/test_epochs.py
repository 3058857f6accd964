"""Epochs keep their trials, their order and all that hangs on them."""

import warnings

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import datasets, repair


def overwrite(epochs, where, value):
    data = epochs.get_data()
    data[where] = value
    return epochs.apply_function(lambda _: data, picks="all", channel_wise=False)


def test_a_different_bad_channel_in_each_epoch(epochs, error):
    pandas = pytest.importorskip("pandas")
    epochs.metadata = pandas.DataFrame({"rt": np.arange(20.0)})
    epochs = epochs[::-1]
    damaged = overwrite(epochs.copy(), (np.arange(20), np.arange(20) % 16), np.nan)
    repaired, log = repair(damaged)
    assert_array_equal(repaired.events, epochs.events)
    assert_array_equal(log.selection, np.arange(20))
    assert repaired.metadata.equals(epochs.metadata)
    assert repaired.get_annotations_per_epoch() == epochs.get_annotations_per_epoch()
    assert_array_equal(log.repaired, np.isnan(damaged.get_data()))
    assert error(repaired, epochs, log.repaired) < 0.7


def test_an_unrepairable_epoch_is_dropped_with_a_reason(epochs):
    epochs.drop([1])
    overwrite(epochs, np.s_[4, :, 20:60], np.nan)
    with pytest.warns(RuntimeWarning, match="1 epoch dropped"):
        repaired, log = repair(epochs)
    assert repaired.drop_log[5] == ("BAD_unrepaired",)
    assert_array_equal(repaired.get_data(), epochs.get_data()[log.selection])
    assert log.unrepaired.shape == epochs.get_data().shape
    assert len(epochs) == len(repaired) + 1 == 19


def test_a_latency_that_no_epoch_observed(epochs, error):
    with pytest.warns(RuntimeWarning, match="No epoch observed 2 samples from 0.1 to 0.11 s"):
        repaired, log = repair(epochs, tmin=0.1, tmax=0.11)
    assert_allclose(log.unobserved, [0.1, 0.11])
    assert error(repaired, epochs, log.repaired) < 0.7


def test_no_epoch_is_the_past_of_the_next(epochs):
    offsets = np.random.default_rng(0).normal(0, 0.01, (20, 16, 1))
    epochs.apply_function(lambda data: data + offsets, channel_wise=False)
    lost = np.zeros(epochs.get_data().shape, bool)
    lost[::2, :, :2] = lost[1::4, :, -2:] = True
    repaired, _ = repair(epochs, missing=lost, max_error=None)
    assert np.abs(repaired.get_data() - epochs.get_data()).max() < 2e-4


def test_conditions_never_inform_a_fill(epochs):
    overwrite(epochs, np.s_[::3, 2], np.nan)
    expected = repair(epochs)[0].get_data()
    epochs.events[:, 2] = epochs.events[::-1, 2]
    assert_array_equal(repair(epochs)[0].get_data(), expected)


def test_the_baseline_stays_true(epochs, error):
    epochs.apply_baseline((None, 0))
    lost = np.zeros(epochs.get_data().shape, bool)
    lost[0, 1] = lost[3, 2, 5:15] = lost[5, 3, :40] = lost[5, 3, 70:80] = lost[:, 9] = True
    repaired, _ = repair(epochs, missing=lost)
    assert repaired.baseline == epochs.baseline
    assert_allclose(repaired.get_data()[..., epochs.times <= 0].mean(2), 0, atol=1e-15)
    assert_array_equal(repaired.get_data()[~lost], epochs.get_data()[~lost])
    assert error(repaired, epochs, lost) < 0.9


def test_a_baseline_taken_over_an_artefact_is_withdrawn(epochs):
    lost = np.zeros(epochs.get_data().shape, bool)
    lost[3, 2, 5:8] = True
    overwrite(epochs, lost, 5e-3).apply_baseline((None, 0))
    with pytest.warns(RuntimeWarning, match="apply_baseline"):
        repaired, _ = repair(epochs, missing=lost)
    assert repaired.baseline is None
    assert np.ptp(repaired.get_data()[3, 2]) < 3e-4


def test_lazy_epochs_are_loaded_on_a_copy(raw):
    raw.annotations.append(4.2, 0.3, "BAD_pop", [["Pz"]])
    raw[2, 1020:1050] = np.nan
    epochs = mne.make_fixed_length_epochs(raw)
    with pytest.warns(RuntimeWarning, match=r"dropped 1 epoch on loading.*BAD_pop.*repair the Raw"):
        repaired, log = repair(epochs)
    assert (len(epochs.events), epochs.preload, len(repaired)) == (20, False, 19)
    assert log.repaired[9, 2].sum() == 30


def test_epochs_from_a_file(epochs, tmp_path):
    overwrite(epochs, np.s_[3, 2], np.nan).save(tmp_path / "a-epo.fif")
    for preload in (True, False):
        repaired, _ = repair(mne.read_epochs(tmp_path / "a-epo.fif", preload=preload))
        assert np.isfinite(repaired.get_data()).all()


def test_no_epochs_at_all(epochs):
    with warnings.catch_warnings(action="ignore"):  # newer MNE warns of this itself
        epochs.drop(range(20))
    with pytest.raises(ValueError, match="no epochs left"):
        repair(epochs)


def test_components_that_ica_removed_make_lost_epochs_nearly_exact():
    epochs = datasets.simulate_epochs(100, n_channels=32, sfreq=128.0)
    data = epochs.get_data()
    axes = np.linalg.svd(np.hstack(data), full_matrices=False)[0][:, :16]
    epochs = mne.EpochsArray(axes @ axes.T @ data, epochs.info)
    lost = np.random.default_rng(0).random((100, 32)) < 0.1
    error = (repair(epochs, missing=lost)[0].get_data() - epochs.get_data())[lost]
    assert error.std() < 0.01 * data.std()
