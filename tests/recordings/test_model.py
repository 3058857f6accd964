"""`fit`, and the recordings that a model takes or refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import fit, read_model, repair


@pytest.fixture(scope="module")
def model(make_raw):
    return fit(make_raw(40, random_state=1))


def test_a_dead_channel_without_a_position(raw, model, error):
    raw.set_montage(None).info["bads"] = ["Pz"]
    repaired, log = repair(raw, model=model)
    assert (repaired.info["bads"], log.rebuilt) == ([], ("Pz",))
    assert error(repaired, raw, log.repaired) < 0.7


def test_channels_are_matched_by_name(raw, model, error):
    raw.info["bads"] = ["Pz"]
    expected = repair(raw, model=model)[0].get_data("Pz")
    raw.reorder_channels(raw.ch_names[::-1])
    assert_allclose(repair(raw, model=model)[0].get_data("Pz"), expected, atol=2e-7)
    raw.drop_channels(["Fz"]).rename_channels({"C3": "new"})
    repaired, log = repair(raw, model=model)
    assert error(repaired, raw, log.repaired) < 0.8


def test_runs_with_different_bad_channels(make_raw, raw, error):
    first, second = make_raw(random_state=1), make_raw(random_state=2).drop_channels(["C4"])
    first.info["bads"], second.info["bads"] = ["Pz", "Fz"], ["Fz", "C3"]
    first["Pz"] = 1.0
    model = fit([first, second.reorder_channels(second.ch_names[::-1])])
    assert set(raw.ch_names) - set(model.ch_names) == {"Fz"}
    raw.set_montage(None).info["bads"] = ["Pz"]
    repaired, log = repair(raw, model=model)
    assert error(repaired, raw, log.repaired) < 0.8


def test_one_average_reference_fits_another(make_raw, raw, error):
    model = fit(make_raw(random_state=1).set_eeg_reference())
    clean = raw.set_eeg_reference().copy()
    raw["Pz"] = np.nan
    repaired, log = repair(raw, model=model)
    assert error(repaired, clean, log.repaired) < error(repair(raw)[0], clean, log.repaired) * 1.05


def test_an_average_over_other_channels_is_refused(make_raw, raw):
    model = fit(make_raw(random_state=1).set_eeg_reference())
    raw.info["bads"] = ["Pz"]
    with pytest.raises(ValueError, match="reference differs"):
        repair(raw.set_eeg_reference(), model=model)


def test_an_average_reference_that_info_does_not_record(make_raw, raw):
    other = make_raw(random_state=1)
    other[:] = other.get_data() - other.get_data().mean(0)
    raw[:] = raw.get_data() + 2e-5 * np.sin(20 * raw.times)
    raw["Pz"] = np.nan
    with pytest.raises(ValueError, match="reference differs"):
        repair(raw, model=fit(other))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda raw: raw.resample(80), "sampling rate"),
        (lambda raw: raw.set_eeg_reference(), "reference"),
        (lambda raw: raw.set_eeg_reference(["C3"]), "reference"),
        (lambda raw: raw.set_eeg_reference(["C3", "C4"]), "reference"),
        (lambda raw: raw.set_eeg_reference(["C3"]).drop_channels(["C3"]), "reference"),
        (lambda raw: raw.apply_function(lambda data: data * 1e6), "units"),
    ],
)
def test_a_recording_that_does_not_fit_is_refused(make_raw, raw, model, change, reason):
    change(raw)
    raw.info["bads"] = ["Pz"]
    with pytest.raises(ValueError, match=reason):
        repair(raw, model=model)
    with pytest.raises(ValueError, match=reason):
        fit([raw, make_raw()])


def test_no_name_in_common(raw, model):
    with pytest.raises(ValueError, match="rename_channels"):
        repair(raw.rename_channels("EEG {}".format), model=model)
    with pytest.raises(ValueError, match="empty list"):
        fit([])


def test_a_saved_model_repairs_the_same(raw, model, tmp_path):
    model.save(tmp_path / "model.h5")
    again = read_model(tmp_path / "model.h5")
    assert (repr(again), again.ch_names, again.rank) == (repr(model), model.ch_names, model.rank)
    raw.info["bads"] = ["Pz"]
    assert_array_equal(*(repair(raw, model=one)[0].get_data() for one in (model, again)))
    with pytest.raises(ValueError, match="reference"):
        repair(raw.set_eeg_reference(), model=again)
