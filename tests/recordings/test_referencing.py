"""References and projectors that were made while a channel was bad."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import fit, repair


@pytest.fixture
def raw(make_raw):
    return make_raw(n_channels=32)


@pytest.mark.parametrize("marked_first", [False, True])
@pytest.mark.parametrize("reference", [["C3"], ["C3", "C4"]])
def test_a_faulty_reference_stays_bad(raw, reference, marked_first):
    raw["C3"] = raw.get_data("C3") + np.random.default_rng(0).normal(0, 2e-4, 2000)
    raw.info["bads"] = ["C3"] if marked_first else []
    raw.set_eeg_reference(reference).info["bads"] = ["C3"]
    with pytest.warns(RuntimeWarning, match="C3 in info.*Repair before referencing"):
        repaired, log = repair(raw, uncertainty=True)
    assert (repaired.info["bads"], list(log.left)) == (["C3"], ["faulty reference"])
    assert_array_equal(repaired.get_data(), raw.get_data())
    assert not log.repaired.any()


@pytest.mark.parametrize("marked_first", [False, True])
@pytest.mark.parametrize("how", ["average", "linked", "projector"])
def test_a_rebuilt_channel_ends_in_the_reference_of_the_others(raw, how, marked_first):
    row = raw.ch_names.index("Pz")
    raw[:] = raw.get_data() + 3e-5 * np.sin(20 * raw.times)
    true = raw.get_data()
    raw.info["bads"] = ["Pz"] if marked_first else []
    if how == "projector":
        raw.set_eeg_reference(projection=True).apply_proj()
    else:
        raw.set_eeg_reference(["C3", "C4"] if how == "linked" else "average")
    raw.info["bads"] = ["Pz"]
    expected = true[row] - true[0] + raw.get_data()[0]
    found = repair(raw)[0].get_data()[row]
    assert (found - expected).std() < 0.3 * (true[row] - expected).std()


@pytest.mark.parametrize("whole", [False, True])
def test_an_artefact_does_not_come_back_through_the_average(make_raw, raw, whole):
    row, true = raw.ch_names.index("Pz"), raw.get_data()
    lost = np.zeros(true.shape, bool)
    lost[row, slice(None) if whole else slice(500, 600)] = True
    raw[:] = true + lost * np.random.default_rng(0).normal(0, 3e-4, 2000)
    model = fit(make_raw(n_channels=32, random_state=1).set_eeg_reference()) if whole else None
    found = repair(raw.set_eeg_reference(), missing=lost, model=model)[0].get_data()
    residue = (found - found.mean(0)) - (true - true.mean(0))
    assert residue[lost].std() < true[row].std()


def test_a_waiting_average_projector_takes_the_channel_in(raw, tmp_path):
    raw.info["bads"] = ["Pz"]
    raw.set_eeg_reference(projection=True)
    repaired, _ = repair(raw)
    expected = repaired.get_data() - repaired.get_data().mean(0)
    repaired.save(tmp_path / "a_raw.fif", fmt="double")
    for result in (repaired, mne.io.read_raw(tmp_path / "a_raw.fif", preload=True)):
        assert_allclose(result.apply_proj().get_data(), expected, atol=1e-10)
    assert raw.info["projs"][0]["data"]["ncol"] == 31


def test_other_waiting_projectors_are_reported(raw):
    raw.info["bads"] = ["Pz"]
    raw.add_proj(mne.compute_proj_raw(raw, n_eeg=1))
    with pytest.warns(RuntimeWarning, match="made without Pz"):
        repair(raw)
