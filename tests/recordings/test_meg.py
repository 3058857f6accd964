"""MEG, simulated in a part of a Neuromag helmet."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter

from eegcomplete import fit, repair
from eegcomplete.apps.cli import main
from eegcomplete.recordings.interpolating import interpolate_bads
from eegcomplete.recordings.study import fit_study

ORIGIN = (0, 0, 0.04)


@pytest.fixture(scope="module")
def meg():
    if not hasattr(mne.channels, "read_meg_canonical_info"):
        pytest.skip("this MNE has no description of a helmet")
    rng, info = np.random.default_rng(0), mne.channels.read_meg_canonical_info("neuromag")
    own = mne.create_info(info.ch_names, 100, info.get_channel_types())
    for channel, known in zip(own["chs"], info["chs"], strict=True):
        channel.update(loc=known["loc"], coil_type=known["coil_type"])
    own["dev_head_t"] = mne.transforms.Transform("meg", "head", mne.transforms.translation(z=0.04))
    own = mne.pick_info(own, np.flatnonzero(np.arange(306) // 3 % 3 < 2))
    axes = rng.normal(size=(150, 3))
    points = ORIGIN + axes / np.linalg.norm(axes, axis=1, keepdims=True) * 0.06
    with mne.use_log_level("error"):
        space = mne.setup_volume_source_space(pos={"rr": points, "nn": axes})
        sphere = mne.make_sphere_model(ORIGIN, None)
        gain = mne.make_forward_solution(own, None, space, sphere)["sol"]["data"]
        data = 1e-9 * gain @ rng.normal(size=(450, 2000))
        data += 0.1 * data.std(1, keepdims=True) * rng.normal(size=data.shape)
        room = np.array([ch["loc"][9:] * (ch["coil_type"] > 3020) for ch in own["chs"]])
        data += 1e-12 * room @ rng.normal(size=(3, 2000))
        return mne.io.RawArray(lfilter([1], [1, -0.8], data), own)


def miss(repaired, clean, names, times=slice(None)):
    true = clean.get_data(names)[:, times]
    return np.std(repaired.get_data(names)[:, times] - true, axis=1) / np.std(true, axis=1)


def prepared(raw, how):
    if how == "projected":
        return raw.copy().add_proj(mne.compute_proj_raw(raw, n_grad=2, n_mag=3)).apply_proj()
    if how == "maxwell":
        return mne.preprocessing.maxwell_filter(raw, ORIGIN, verbose="error")
    return raw.copy().pick("meg" if how == "plain" else how)


@pytest.mark.parametrize("how", ["plain", "projected", "maxwell", "grad"])
def test_dead_sensors_and_gaps(meg, how):
    clean = prepared(meg, how)
    raw, dead, gappy = clean.copy(), clean.ch_names[20:120:25], clean.ch_names[3:6]
    raw[dead], raw.info["bads"] = 0, dead
    theirs = raw.copy().interpolate_bads(origin=ORIGIN, mode="fast")
    raw[gappy, 500:600] = raw[:, 900:902] = np.nan
    repaired, log = repair(raw)
    assert repaired.info["bads"] == []
    assert miss(repaired, clean, dead).mean() < miss(theirs, clean, dead).mean()
    assert (miss(repaired, clean, dead) < [1.5 * log.expected_error[n] + 0.05 for n in dead]).all()
    assert miss(repaired, clean, gappy, slice(500, 600)).max() < 0.5
    assert_array_equal(repaired.get_data()[~log.repaired], clean.get_data()[~log.repaired])
    if how in ("plain", "grad"):
        assert log.data_rank == mne.compute_rank(repaired)


def test_meg_beside_eeg_is_repaired_only_when_picked(meg, raw):
    raw.add_channels([meg.copy()], force_update_info=True)
    name = meg.ch_names[7]
    raw.info["bads"] = ["Pz", name]
    with pytest.warns(RuntimeWarning, match=f'{name}.*picks="meg"'):
        assert repair(raw)[0].info["bads"] == [name]
    assert repair(raw, picks=["meg", "eeg"])[0].info["bads"] == []
    assert interpolate_bads(raw, exclude=["Pz"], model=fit_study([raw])).info["bads"] == ["Pz"]
    assert miss(raw, meg, [name]) < 0.3


def test_the_command_picks_meg(meg, raw, tmp_path):
    raw.add_channels([meg.copy().pick(range(30))], force_update_info=True)
    raw.info["bads"] = [meg.ch_names[7]]
    source, target = tmp_path / "a_raw.fif", tmp_path / "b_raw.fif"
    raw.save(source)
    assert main(["repair", str(source), str(target), "--picks", "meg", "eeg"]) == 0
    assert mne.io.read_info(target)["bads"] == []


def test_another_run_teaches_a_sensor_without_a_position(meg):
    meg = meg.copy().pick(range(30))
    raw, name = meg.copy().crop(10), meg.ch_names[7]
    raw.info["chs"][7]["loc"][:], raw.info["bads"] = np.nan, [name]
    repaired = repair(raw, model=fit(meg.copy().crop(0, 10)))[0]
    assert miss(repaired, raw, [name]) < 0.6


@pytest.mark.parametrize("level", [0, 1e-3])
def test_meg_is_repaired_where_the_eeg_inputs_were_left_idle(meg, raw, level):
    raw[:] = level
    raw.add_channels([meg.copy().pick(range(30))], force_update_info=True)
    raw.info["bads"] = [meg.ch_names[7]]
    with pytest.warns(RuntimeWarning, match="No electrode holds a signal"):
        assert repair(raw)[1].rebuilt == (meg.ch_names[7],)


@pytest.mark.filterwarnings("ignore:Not repaired")
def test_the_error_of_half_a_second_counts_the_mains_that_no_filter_could_remove(meg):
    clean = meg.copy().pick("grad").crop(0, 2).resample(400).crop(1, 1.5)
    gains = 5 * np.random.default_rng(0).normal(size=(len(clean.ch_names), 1))
    clean[:] = clean.get_data() + clean.get_data().std() * gains * np.sin(120 * np.pi * clean.times)
    raw = clean.copy()
    raw.info["bads"] = dead = clean.ch_names[::12]
    repaired, log = repair(raw, max_error=None)
    stated = [log.expected_error[name] for name in dead]
    assert np.median(miss(repaired, clean, dead) / stated) < 1.5
