"""`repair` on the kinds of recording that labs bring."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eegcomplete
from eegcomplete import datasets, repair


def test_nothing_missing_gives_an_equal_copy(raw):
    repaired, log = repair(raw)
    assert repaired is not raw
    assert_array_equal(repaired.get_data(), raw.get_data())
    assert repaired.info["description"] == raw.info["description"]
    assert not (log.repaired | log.unrepaired).any()
    assert (log.expected_error, log.data_rank) == ({}, {"eeg": 16})


def test_unfiltered_data_gets_no_steps(make_raw):
    raw, rng = make_raw(sfreq=250.0), np.random.default_rng(0)
    eeg = raw.get_data()
    slow = rng.uniform(-0.06, 0.06, (16, 1)) + rng.normal(0, 2e-5, (16, 1)) * raw.times
    mains = rng.uniform(1e-4, 2e-4, (16, 1)) * np.sin(100 * np.pi * raw.times + rng.random((16, 1)))
    raw[:] = eeg + slow + mains
    damaged, lost = datasets.damage(raw, ["spans", "packets"])
    residue = repair(damaged)[0].get_data() - raw.get_data()
    assert np.linalg.norm(residue) < 0.7 * np.linalg.norm(eeg[lost])
    assert np.diff(residue)[np.diff(lost)].std() < np.diff(eeg).std()


def test_every_tenth_sample_is_filled_from_time(raw, error):
    lost = np.zeros((16, 2000), bool)
    lost[:, ::10] = True
    assert error(repair(raw, missing=lost)[0], raw, lost) < 0.5


def test_nothing_crosses_a_join(make_raw, error):
    first, second = make_raw(10), make_raw(10, random_state=1)
    second[:] = second.get_data() + np.linspace(-0.05, 0.05, 16)[:, None]
    clean = mne.concatenate_raws([first, second])
    raw = clean.copy()
    raw[3, 950:1050] = raw[:, 998:1001] = np.nan
    repaired, log = repair(raw, max_error=None)
    assert np.abs(repaired.get_data() - clean.get_data()).max() < 1e-4
    assert log.repaired.sum() == 100 + 15 * 3
    assert list(repaired.annotations.description) == ["BAD boundary", "EDGE boundary"]


def test_without_positions_a_dead_channel_stays_bad_and_whole(raw, error):
    clean = raw.set_montage(None).copy()
    raw.info["bads"] = [raw.ch_names[0]]
    raw[0] = raw.get_data()[0] + 0.05
    raw[2, 300:400] = raw[0, 50] = np.nan
    with pytest.warns(RuntimeWarning, match="set_montage.*model="):
        repaired, log = repair(raw)
    assert (repaired.info["bads"], len(repaired.annotations)) == (raw.info["bads"], 0)
    assert error(repaired, clean, np.s_[2, 300:400]) < 0.7
    assert_array_equal(np.delete(repaired[0][0], 50), np.delete(raw[0][0], 50))
    assert repaired.get_data()[0, 50] == pytest.approx(0.05, abs=1e-3)
    assert log.unrepaired[0].all()


@pytest.mark.parametrize("scale", [1000, 1 / 0.095])
def test_positions_in_other_units(raw, scale):
    raw.info["bads"] = ["Pz"]
    expected = repair(raw)[0].get_data("Pz")
    for channel in raw.info["chs"]:
        channel["loc"][:3] *= scale
    assert np.corrcoef(repair(raw)[0].get_data("Pz"), expected)[0, 1] > 0.99


@pytest.mark.parametrize("kind", ["average", "cleaned", "twins"])
def test_data_of_lower_rank(raw, error, kind):
    data = raw.get_data()
    away = np.linalg.svd(data, full_matrices=False)[0][:, :2]
    raw[:] = {
        "average": data - data.mean(0),
        "cleaned": data - away @ (away.T @ data),
        "twins": data[[1, *range(1, 16)]],
    }[kind]
    damaged, lost = datasets.damage(raw, ["spans", "packets"])
    repaired, log = repair(damaged, max_error=None)
    assert error(repaired, raw, lost) < 0.7
    assert log.data_rank == {"eeg": 14 if kind == "cleaned" else 15}


def test_one_wild_channel_spoils_nothing(raw, error):
    damaged, lost = datasets.damage(raw)
    lost[7] = False
    usual = error(repair(damaged, picks=np.delete(np.arange(16), 7))[0], raw, lost)
    damaged[7] = np.random.default_rng(0).standard_cauchy(2000) * 1e-3
    assert error(repair(damaged)[0], raw, lost) < 1.2 * usual


def test_each_type_on_its_own_scale(raw, with_channels, error):
    kinds = dict(zip(raw.ch_names[4:], np.repeat(["ecog", "seeg", "dbs"], 4).tolist(), strict=True))
    raw[4:8] = raw.get_data()[4:8] * 1e3
    noise = np.random.default_rng(0).normal(size=(2, 2000))
    raw.set_channel_types(kinds)
    with_channels(raw, MEG=("mag", noise[0]), EOG=("eog", noise[1]), STI=("stim", np.zeros(2000)))
    clean = raw.copy()
    for start in range(500, 1500, 50):
        raw[np.array([9, 1, 5, 13, 17]), start : start + 2] = np.nan
    raw.info["bads"] = ["MEG"]
    with pytest.warns(RuntimeWarning, match='bads"]: MEG.*picks="meg"'):
        repaired, log = repair(raw, uncertainty=True)
    assert log.data_rank == {"eeg": 4, "ecog": 4, "seeg": 4, "dbs": 4}
    assert all(error(repaired, clean, (row, log.repaired[row])) < 0.8 for row in (1, 5, 9, 13))
    assert log.std[5, 501] > 100 * log.std[[1, 9, 13], 501].max()
    assert_array_equal(repaired.get_data()[16:], raw.get_data()[16:])
    assert repaired.info["bads"] == ["MEG"]
    log = repair(raw, picks=["seeg", "eog"], max_error=None)[1]
    assert_array_equal(np.flatnonzero(log.repaired.any(1)), [9, 17])


def test_a_type_with_no_good_channel_stays_bad(raw, with_channels):
    with_channels(raw, depth=("seeg", np.full(2000, np.nan)))
    with pytest.warns(RuntimeWarning, match="depth in info"):
        repaired, log = repair(raw)
    assert (repaired.info["bads"], log.data_rank["seeg"]) == (["depth"], 0)
    assert np.isfinite(repaired.get_data()).all()


@pytest.mark.parametrize(
    ("duration", "n_channels", "sfreq"),
    [(1, 32, 100), (0.4, 64, 100), (10, 1, 100), (10, 4, 100), (3.217, 8, 999.412)],
)
def test_odd_shapes(make_raw, error, duration, n_channels, sfreq):
    raw = make_raw(duration, n_channels, sfreq)
    lost = np.zeros((n_channels, raw.n_times), bool)
    lost[0, 10:12] = lost[:, 25::17] = True
    lost[20:21] = True
    repaired, log = repair(raw, missing=lost, max_error=None)
    assert_array_equal(log.repaired, lost)
    assert error(repaired, raw, lost) < 1


def test_evoked(make_epochs, error):
    clean = make_epochs(n_channels=32).average()
    evoked = clean.copy()
    evoked.info["bads"] = ["Pz"]
    evoked.data[2, 40:42] = np.nan
    repaired, log = repair(evoked)
    assert (type(repaired), repaired.nave, repaired.info["bads"]) == (type(clean), clean.nave, [])
    assert error(repaired, clean, log.repaired) < 0.8


def test_units_and_order_do_not_matter(raw):
    damaged = datasets.damage(raw, ["spans", "packets", "dead"])[0]
    expected = repair(damaged)[0].get_data()
    other = damaged.copy().reorder_channels(raw.ch_names[::-1])
    other[:] = other.get_data() * 1e6
    difference = repair(other)[0].get_data()[::-1] / 1e6 - expected
    assert np.abs(difference).max() < 0.02 * expected.std()


@pytest.mark.parametrize("preload", [False, "mapped"])
def test_the_input_is_never_changed(raw, tmp_path, preload):
    raw[2, 300:400], raw.info["bads"] = np.nan, ["Pz"]
    raw.save(tmp_path / "a_raw.fif")
    raw = mne.io.read_raw(tmp_path / "a_raw.fif", preload=preload and str(tmp_path / "a.dat"))
    before = raw.get_data()
    repaired, _ = repair(raw)
    assert_array_equal(raw.get_data(), before)
    assert (raw.preload, raw.info["bads"]) == (bool(preload), ["Pz"])
    in_place, _ = repair(raw, copy=False)
    assert (in_place is raw) == bool(preload)
    assert_array_equal(in_place.get_data(), repaired.get_data())


def test_the_logs_rank_can_be_given_back(raw):
    raw[2, 300:400] = np.nan
    repaired, log = repair(raw)
    again, other = repair(raw, rank=log.rank)
    assert other.rank == log.rank
    assert_allclose(again.get_data(), repaired.get_data(), atol=2e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cp"},
        {"rank": 5},
        {"rank": (4, 0, 2)},
        {"detect": ["noise"]},
        {"annotations": [3]},
        {"max_gap": -1},
        {"max_gap": "long"},
        {"max_error": 0},
        {"fill": "zeros"},
        {"prior": "no"},
        {"random_state": 0.5},
        {"model": "model.h5"},
        {"picks": "meg"},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(raw, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        repair(raw, **options)


def test_what_cannot_be_taken(raw):
    with pytest.raises(TypeError, match="Raw, Epochs or Evoked, got ndarray"):
        repair(raw.get_data())
    with pytest.raises(TypeError, match="complex"):
        repair(raw.copy().apply_hilbert())
    with pytest.raises(ValueError, match="set_channel_types"):
        repair(mne.io.RawArray(raw.get_data(), mne.create_info(16, 100.0)))
    with pytest.raises(ValueError, match=r"1025 eeg channels.*limit of 1024"):
        repair(mne.io.RawArray(np.ones((1025, 2)), mne.create_info(1025, 100.0, "eeg")))
    for value in (np.nan, 0, 1):
        raw[:] = value
        with pytest.raises(ValueError, match="Everything is missing"):
            repair(raw)


def test_every_public_name_loads():
    assert {"repair", "fit", "find_missing", "insert_gaps"} <= set(eegcomplete.__all__)
    assert all(getattr(eegcomplete, name) for name in eegcomplete.__all__)


def test_a_large_recording_is_copied_whole(make_raw):
    raw = make_raw(70.0, 32, 500.0)
    raw.info["bads"], before = ["Cz"], raw.get_data()
    repaired = repair(raw)[0]
    assert_array_equal(raw.get_data(), before)
    others = np.array(raw.ch_names) != "Cz"
    assert_array_equal(repaired.get_data()[others], before[others])
    assert raw.info["bads"] == ["Cz"]


@pytest.mark.parametrize("picks", ["foo", ["C3", "foo"], "ecog"])
def test_picks_that_select_nothing_are_refused_with_the_choices(raw, picks):
    with pytest.raises(ValueError, match=r"does not select channels.*eeg.*Fp1"):
        repair(raw, picks=picks)
