"""`fit_study`, on people whose cap has two electrodes that positions say nothing true about."""

import weakref

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import read_model, repair
from eegcomplete.recordings import study
from eegcomplete.recordings.mapping import interpolate_to
from eegcomplete.recordings.study import fit_study


@pytest.fixture(scope="module")
def people(make_raw):
    found = [make_raw(20, 24, random_state=seed) for seed in range(7)]
    for raw in found:  # in this cap, C3 really sits at P3's place, and P3 at C3's
        raw[["C3", "P3"]] = raw.get_data(["P3", "C3"])
    return found


@pytest.fixture(scope="module")
def model(people):
    return fit_study(people[1:])


@pytest.fixture(scope="module")
def miss(people):
    def relative(model, change=lambda raw: raw):
        clean = change(people[0].copy())
        raw = clean.copy()
        raw["C3"], raw.info["bads"] = 0, ["C3"]
        true = clean.get_data("C3")
        return np.std(repair(raw, model=model)[0].get_data("C3") - true) / np.std(true)

    return relative


def test_a_study_does_better_than_positions_and_needs_none(model, miss):
    assert miss(model) < 0.8 * miss(None)
    assert miss(model, lambda raw: raw.set_montage(None)) < 1.2 * miss(model)


def test_any_rate_unit_reference_and_subset_teach_the_same(people, model, miss):
    others = [raw.copy() for raw in people[1:]]
    others[0].resample(64).drop_channels(["C3", "Fz"])
    others[1].apply_function(lambda data: 1e6 * data).info["bads"] = ["Pz"]
    others[2].set_eeg_reference().rename_channels(str.upper)
    others[3].set_eeg_reference(["Cz"]).reorder_channels(others[3].ch_names[::-1])
    others[4] = mne.make_fixed_length_epochs(others[4].pick(others[4].ch_names[4:]))
    mixed = fit_study(iter(others))
    assert len(mixed.ch_names) == 24
    assert miss(mixed) < 1.1 * miss(model)
    assert (
        miss(mixed, lambda raw: raw.resample(200).set_eeg_reference(["T8"]).drop_channels("T8"))
        < 0.5
    )


def test_a_channel_that_few_people_had(people, model, miss):
    few = fit_study(raw.copy().drop_channels(["C3"] * (n > 1)) for n, raw in enumerate(people[1:]))
    assert miss(few) < 1.2 * miss(model)


def test_faulty_recordings_and_channels_do_not_mislead(people, model, miss):
    rng, others = np.random.default_rng(0), [raw.copy() for raw in people[1:] + people[1:4]]
    others[0]["C3"] = rng.normal(0, 1e-3, 2000)
    others[1]["Pz", 500:900] = rng.normal(0, 1e-3, 400)
    others[2]["C3"] = rng.normal(0, 1e-5, 2000)
    others[6][:] = rng.normal(0, 1e-5, (24, 2000))
    others[7][:] = rng.permutation(others[7].get_data())
    others[8][:] = np.nan
    with pytest.warns(
        RuntimeWarning, match=r"(?s)8, which have too little.*6, 7, which are unlike"
    ):
        assert miss(fit_study(others)) < 1.1 * miss(model)


def test_recordings_are_let_go_and_pooled_as_they_come(people, model, miss, monkeypatch):
    monkeypatch.setattr(study, "_BATCH", 3)
    seen = weakref.WeakValueDictionary()

    def stream():
        for number, raw in enumerate(people[1:]):
            assert len(seen) < 2
            seen[number] = copy = raw.copy()
            yield copy

    pooled = fit_study(stream())
    assert repr(pooled) == repr(model) == "<Model | a study of 24 eeg channels in 6 recordings>"
    assert miss(pooled) == pytest.approx(miss(model), rel=0.03)


def test_a_saved_study_maps_the_same(people, model, tmp_path):
    model.save(tmp_path / "study.h5")
    few = people[0].copy().drop_channels(["C3", "O1"])
    (one, log), (two, _) = (
        interpolate_to(few, people[0].info, model=each)
        for each in (model, read_model(tmp_path / "study.h5"))
    )
    assert_array_equal(one.get_data(), two.get_data())
    assert log.settings["model"] == "study"


def test_a_study_of_another_cap_is_not_used(people, miss):
    order = np.random.default_rng(0).permutation(people[0].ch_names).tolist()
    wrong = fit_study(mne.io.RawArray(raw.get_data(order), raw.info) for raw in people[1:])
    with pytest.warns(RuntimeWarning, match="study was not used for C3"):
        assert miss(wrong) == miss(None)


def test_what_cannot_be_taken(people, model):
    with pytest.raises(TypeError, match="use fit"):
        fit_study(people[0])
    with pytest.raises(TypeError, match="read_raw"):
        fit_study(["sub-01.edf"])
    with pytest.raises(ValueError, match="None of the 0 recordings"):
        fit_study([])
    with pytest.raises(ValueError, match="rename_channels"):
        repair(people[0].copy().rename_channels("X{}".format), model=model)
