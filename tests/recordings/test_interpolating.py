"""`interpolate_bads` and `interpolate_to`."""

import logging

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import read_log, repair
from eegcomplete.recordings.interpolating import interpolate_bads
from eegcomplete.recordings.mapping import interpolate_to


@pytest.fixture(params=["Raw", "Epochs", "Evoked"])
def inst(request, make_raw, make_epochs):
    if request.param == "Raw":
        return make_raw(20, 32).crop(1)
    epochs = make_epochs(20, 32)
    return epochs.average() if request.param == "Evoked" else epochs


def miss(found, clean, names):
    true = clean.get_data(names)
    return np.std(found.get_data(names) - true) / np.std(true)


def test_one_changed_line_does_what_repair_does(inst):
    inst.info["bads"] = ["C3", "P4"]
    expected = repair(inst)[0]
    assert interpolate_bads(inst) is inst
    assert inst.info["bads"] == []
    assert_array_equal(inst.get_data(), expected.get_data())


def test_the_arguments_of_mne(raw):
    raw.info["bads"] = ["Pz", "C3"]
    raw.set_eeg_reference(projection=True)
    raw["C3"] = 1.0
    clean, options = raw.copy(), {"origin": (0, 0, 0.04), "mode": "fast", "method": {"eeg": "MNE"}}
    interpolate_bads(raw, False, ["C3"], **options)
    assert (raw.info["bads"], raw.info["projs"]) == (["Pz", "C3"], clean.info["projs"])
    assert 0 < miss(raw, clean, "Pz") < 0.7
    assert (raw.get_data("C3") == 1).all()
    assert interpolate_bads(raw, exclude=["C3"]).info["bads"] == ["C3"]
    assert "Pz" in raw.info["projs"][0]["data"]["col_names"]
    assert np.isnan(interpolate_bads(raw, False, method="nan").get_data("C3")).all()
    for wrong in ({"method": "nearest"}, {"mode": "slow"}, {"on_bad_position": True}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            interpolate_bads(raw, **wrong)
    with pytest.raises(ValueError, match="C3 have no position"):
        interpolate_bads(raw.set_montage(None), on_bad_position="raise")


def test_other_damage_stays_and_is_named(raw):
    clean = raw.copy()
    raw["Cz", 300:320], raw.info["bads"] = np.nan, ["Pz"]
    raw.annotations.append(9, 1, "BAD_pop", [["F3"]])
    before = raw.copy()
    with pytest.warns(RuntimeWarning, match="Damaged but not in bads: F3, Cz"):
        interpolate_bads(raw)
    others = [name for name in raw.ch_names if name != "Pz"]
    assert_array_equal(raw.get_data(others), before.get_data(others))
    assert raw.annotations == before.annotations
    assert miss(raw, clean, "Pz") < 0.7


def test_what_stays_bad_is_named(raw, with_channels):
    with_channels(raw, EOG=("eog", raw.get_data()[0]), depth=("seeg", raw.get_data()[1]))
    raw.info["chs"][0]["loc"][:] = np.nan
    raw.info["bads"] = stay = [raw.ch_names[0], "EOG", "depth"]
    with pytest.warns(RuntimeWarning) as said:
        interpolate_bads(raw, on_bad_position="ignore")
    assert raw.info["bads"] == stay
    assert all(name in str(said[0].message) for name in stay)


def test_a_file_is_loaded_and_nothing_bad_changes_nothing(raw, tmp_path):
    assert_array_equal(interpolate_bads(raw.copy()).get_data(), raw.get_data())
    raw.info["bads"] = ["Pz"]
    raw.save(tmp_path / "a_raw.fif")
    assert interpolate_bads(mne.io.read_raw(tmp_path / "a_raw.fif")).info["bads"] == []


def test_fnirs_is_left_to_mne():
    names = [f"S{n}_D1 {kind}" for n in (1, 2, 3) for kind in ("hbo", "hbr")]
    data = np.random.default_rng(0).normal(size=(6, 100))
    raw = mne.io.RawArray(data, mne.create_info(names, 10, [name[-3:] for name in names]))
    for row, channel in enumerate(raw.info["chs"]):
        channel["loc"][:9] = 0.01 * (1 + row // 2) ** 2
    raw.info["bads"] = names[:2]
    expected = raw.copy().interpolate_bads(origin=(0, 0, 0))
    assert_array_equal(interpolate_bads(raw).get_data(), expected.get_data())
    assert raw.info["bads"] == []


def test_a_sparse_cap_becomes_a_dense_one(inst, tmp_path):
    few = inst.copy().pick(inst.ch_names[::-2])
    before, added = few.copy(), [name for name in inst.ch_names if name not in few.ch_names]
    mapped, log = interpolate_to(few, inst.get_montage(), max_error=None)
    assert (type(mapped), mapped.ch_names, mapped.info["bads"]) == (type(inst), inst.ch_names, [])
    assert_array_equal(mapped.get_data(few.ch_names), before.get_data())
    assert_array_equal(few.get_data(), before.get_data())
    assert_array_equal(mapped.times, inst.times)
    assert_allclose(mapped.info["chs"][0]["loc"][:3], inst.info["chs"][0]["loc"][:3])
    splined = inst.copy()
    splined.info["bads"] = added
    assert miss(mapped, inst, added) < miss(splined.interpolate_bads(), inst, added)
    log.save(tmp_path / "log.h5")
    assert list(read_log(tmp_path / "log.h5").expected_error) == added
    assert "16 of 32 eeg channels were rebuilt" in log.summary()


def test_channels_that_the_cap_lacks_inform_it_and_go(make_raw, with_channels):
    full = make_raw(20, 32)
    cap = full.copy().pick(["C3", "T7", "Pz", "Fz", "O2"]).info
    raw = full.copy().drop_channels(["C3"]).rename_channels({"T7": "T3", "Pz": "PZ"})
    with_channels(raw, STI=("stim", np.arange(2000) % 50 == 0))
    raw.annotations.append(3, 1, "note")
    raw.info["bads"] = ["Fz", "P8"]
    mapped, log = interpolate_to(raw, cap, uncertainty=True)
    assert mapped.ch_names == log.ch_names == [*cap.ch_names, "STI"]
    assert {*log.rebuilt} == {"C3", "Fz"}
    assert log.repaired.shape == log.std.shape == (6, 2000)
    assert log.data_rank == {"eeg": 5}
    assert_array_equal(mapped.get_data(["T7", "Pz", "STI"]), raw.get_data(["T3", "PZ", "STI"]))
    assert mapped.annotations == raw.annotations
    assert miss(mapped, full, "C3") < 0.5


@pytest.mark.parametrize("applied", [False, True])
def test_epochs_keep_their_baseline_events_and_average_reference(make_epochs, applied):
    full = make_epochs(20, 32).apply_baseline((None, 0))
    few = full.copy().pick(full.ch_names[::2]).set_eeg_reference(projection=True)
    few = few.drop([3]).apply_proj() if applied else few.drop([3])
    mapped = interpolate_to(few, full.copy().pick(full.ch_names[4:]).info)[0]
    assert (mapped.baseline, mapped.drop_log) == (few.baseline, few.drop_log)
    assert_array_equal(mapped.events, few.events)
    assert_allclose(
        mapped.copy().apply_baseline((None, 0)).get_data(), mapped.get_data(), atol=1e-12
    )
    if not applied:
        assert_allclose(mapped.apply_proj().get_data().mean(1), 0, atol=1e-12)


def test_a_name_that_lies_elsewhere_is_another_electrode(make_raw):
    raw = make_raw(20, 32)
    numbered = raw.copy().rename_channels({n: f"E{i}" for i, n in enumerate(raw.ch_names)})
    other = raw.copy().rename_channels({n: f"E{(i + 13) % 32}" for i, n in enumerate(raw.ch_names)})
    mapped, log = interpolate_to(numbered, other.info)
    assert len(log.rebuilt) == 32
    assert miss(mapped, other, other.ch_names) < 0.4


def test_the_cap_places_a_recording_without_positions(raw):
    mapped, log = interpolate_to(raw.copy().set_montage(None), "biosemi32", max_error=None)
    assert (len(mapped.ch_names), mapped.info["bads"]) == (32, [])
    unnamed = raw.set_montage(None).rename_channels("EEG {}".format)
    with pytest.warns(RuntimeWarning, match="set_montage"):
        assert len(interpolate_to(unnamed, "biosemi16")[0].info["bads"]) == 16
    with pytest.raises(TypeError, match="sensors"):
        interpolate_to(raw, log.rebuilt)


def test_interpolate_to_takes_the_arguments_of_mne_and_keeps_other_channels_in_place(
    raw, with_channels
):
    first = with_channels(raw.copy().pick([0]), EOG=("eog", raw.get_data()[0])).pick(["EOG"])
    mixed = with_channels(
        first.add_channels([raw], force_update_info=True), STI=("stim", 0 * raw.times)
    )
    cap = mne.channels.make_standard_montage("biosemi32")
    mapped, _ = interpolate_to(mixed, cap, "auto", "spline", "fast", 0.1)
    assert mapped.ch_names == ["EOG", *cap.ch_names, "STI"]


def test_no_verbose_leaves_the_log_level(raw, capsys):
    raw.info["bads"] = ["Cz"]
    with mne.use_log_level("ERROR"):
        interpolate_bads(raw, verbose=None)
        assert mne.utils.logger.level == logging.ERROR
    assert not capsys.readouterr().out
