"""The log's tables, words and files."""

import pickle

import h5py
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import find_missing, read_log, read_model, repair
from eegcomplete.recordings.files import atomic

ODD = "<b>Ω & $x$</b>"


@pytest.fixture(scope="module")
def case(make_raw):
    raw = make_raw().crop(1).rename_channels({"Pz": ODD})
    raw.info["bads"] = [ODD]
    raw[0, 100:150] = raw[:, 900:950] = np.nan
    raw[1, 300:330] = 0
    with pytest.warns(RuntimeWarning):
        return raw, repair(raw, uncertainty=True)[1]


def test_spans_give_cause_and_status(case):
    raw, log = case
    table = log.spans()
    own = table[table["channel"] == raw.ch_names[0]]
    assert own[["start", "stop", "onset", "duration", "cause", "status"]].tolist() == [
        (100, 150, 1.0, 0.5, "nan", "repaired"),
        (900, 950, 9.0, 0.5, "nan", "long gap"),
    ]
    assert_allclose(own["expected_error"], [log.expected_error[raw.ch_names[0]], np.nan])
    assert set(table["cause"]) == {"nan", "flat", "bad channel"}
    assert (table["stop"] - table["start"]).sum() == find_missing(raw).sum()


def test_shares_and_uncertainty(case):
    _, log = case
    assert_allclose(list(log.share_by_channel().values()), log.repaired.mean(1))
    assert_array_equal(log.std > 0, log.repaired)
    assert_array_equal(np.isnan(log.std), log.unrepaired)
    assert_array_equal(log.std_between(120, 920), log.std[:, 120:920])


def test_epochs_by_condition(epochs):
    is_target = epochs.events[:, 2] == epochs.event_id["target"]
    log = repair(epochs, missing=[["Pz"] if target else [] for target in is_target])[1]
    assert log.share_by_condition() == {"standard": 0, "target": 1 / 16}
    assert_array_equal(log.spans()["epoch"], np.flatnonzero(is_target))
    assert "20 of 20 epochs were kept" in log.methods()
    with pytest.raises(ValueError, match="uncertainty=True"):
        _ = log.std
    with pytest.raises(ValueError, match="spans"):
        log.to_annotations()


@pytest.mark.parametrize("date", [None, 1e9])
def test_annotations_mark_the_repaired_samples(raw, date):
    raw.set_meas_date(date).crop(2)
    raw[0, 100:150] = raw[:, 900:902] = np.nan
    repaired, log = repair(raw)
    repaired.set_annotations(log.to_annotations())
    assert_array_equal(find_missing(repaired, annotations="repaired"), log.repaired)


def test_words_hold_the_real_figures(case):
    _, log = case
    share = f"{100 * log.repaired.mean():.3g}%"
    for text in (str(log), repr(log), log._repr_html_()):
        assert share in text
    assert f"{100 * log.repaired.mean():.2g}%" in log.methods()
    assert ODD in str(log)
    assert f"{max(log.expected_error.values()):.2f}" in log.methods()
    assert "<b>" not in log._repr_html_()
    assert "&lt;b&gt;Ω &amp;" in log._repr_html_()


def test_a_log_of_nothing(raw, tmp_path):
    repair(raw)[1].save(tmp_path / "log.h5")
    log = read_log(tmp_path / "log.h5")
    assert (len(log.spans()), len(log.to_annotations())) == (0, 0)
    assert "No missing samples or faults were found" in log.methods()


def test_round_trip(case, tmp_path):
    _, log = case
    log.save(tmp_path / "log.h5")
    for again in (read_log(tmp_path / "log.h5"), pickle.loads(pickle.dumps(log))):
        assert (str(again), again.methods()) == (str(log), log.methods())
        assert (again._layout, again.settings) == (log._layout, log.settings)
        assert (again.causes, again.left, again._filled) == (log.causes, log.left, log._filled)
        assert_array_equal(again.std, log.std)
        assert_array_equal(again._fits["eeg"].history, log._fits["eeg"].history)


def test_nothing_is_overwritten_unasked_or_left_half_written(case, tmp_path):
    path = tmp_path / "log.h5"
    path.write_text("precious")
    with pytest.raises(FileExistsError, match="overwrite"):
        case[1].save(path)

    def interrupted():
        with atomic(path, overwrite=True) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
    case[1].save(path, overwrite=True)
    assert read_log(path).rebuilt == (ODD,)
    with pytest.raises(FileNotFoundError, match="folder"):
        case[1].save(tmp_path / "absent" / "log.h5")


def test_wrong_files_are_named_as_such(case, tmp_path):
    path = tmp_path / "log.h5"
    case[1].save(path)
    whole = path.read_bytes()
    with pytest.raises(ValueError, match=r"not an eegcomplete model \(found: eegcomplete log"):
        read_model(path)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 3
    with pytest.raises(ValueError, match=r"newer.*Upgrade"):
        read_log(path)
    for content in (whole[: len(whole) // 2], b"", b"channel,onset\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not"):
            read_log(path)
    h5py.File(path, "w").close()
    with pytest.raises(ValueError, match="another program's"):
        read_log(path)
    with pytest.raises(FileNotFoundError):
        read_log(tmp_path / "absent.h5")


def test_each_trial_cut_from_a_raw_has_its_repaired_share(raw):
    raw.crop(1)
    raw[3, 1000:1050] = np.nan
    repaired, log = repair(raw)
    sfreq, share = raw.info["sfreq"], 50 / (100 * len(log.rows))
    events = np.array([[raw.first_samp + start, 0, 1] for start in (500, 1000, 1040)])
    options = {"tmin": -10 / sfreq, "tmax": 89 / sfreq, "baseline": None, "preload": True}
    epochs = mne.Epochs(repaired, events, **options)
    assert log.share_by_epoch(epochs) == pytest.approx([0, share, share * 20 / 50])
    epochs.resample(sfreq / 2)
    with pytest.raises(ValueError, match="Pass sfreq="):
        log.share_by_epoch(epochs)
    assert log.share_by_epoch(epochs, sfreq) == pytest.approx([0, share, share * 20 / 50])
    epochs.events[0, 0] += 10 * raw.n_times
    with pytest.raises(ValueError, match="outside the recording"):
        log.share_by_epoch(epochs, sfreq)
    with pytest.raises(ValueError, match="cut from a Raw"):
        repair(epochs)[1].share_by_epoch(epochs)


def test_a_raw_s_share_by_condition_from_its_events_or_epochs(make_raw):
    raw = make_raw().crop(1)
    events = np.array([[raw.first_samp + 100 * n, 0, 1 + n % 3] for n in range(1, 13)])
    for sample in events[events[:, 2] == 2, 0] - raw.first_samp:
        raw[3, sample : sample + 25] = np.nan
    repaired, log = repair(raw)
    named, wanted = {"a": 1, "b": 2}, {"a": 0, "b": 25 / 50 / 16}
    epochs = mne.Epochs(repaired, events, named, 0, 0.49, baseline=None, preload=True)
    assert log.share_by_condition(epochs) == pytest.approx(wanted)
    assert log.share_by_condition(events, named, 0, 0.49) == pytest.approx(wanted)
    assert log.share_by_condition(events) == pytest.approx({"1": 0, "2": 25 / 71 / 16, "3": 0})
    with pytest.raises(ValueError, match="pass its Epochs or its events"):
        log.share_by_condition()
    with pytest.raises(ValueError, match="integer array"):
        log.share_by_condition(events[:, 0])
