"""Files that a release wrote open whole, and work."""

from pathlib import Path

import numpy as np
import pytest

from eegcomplete import read_log, read_model, repair

FORMAT_1 = Path(__file__).parent / "released"


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_log_of_format_1(tmp_path, saved_again):
    log = read_log(FORMAT_1 / "log.h5")
    if saved_again:
        log.save(tmp_path / "log.h5")
        log = read_log(tmp_path / "log.h5")
    assert (log.repaired.sum(), log.unrepaired.sum(), len(log.spans())) == (2145, 1600, 34)
    assert (log.rank, log.data_rank, log.rebuilt) == ({"eeg": (15, 100, 20)}, {"eeg": 15}, ("F4",))
    assert log.expected_error["C3"] == pytest.approx(0.636045116)
    assert np.nansum(log.std) == pytest.approx(0.0187040419)
    assert "F4" in log.methods()
    assert "nan µV" not in str(log)


def test_a_model_of_format_1(make_raw, tmp_path, error):
    model, raw = read_model(FORMAT_1 / "model.h5"), make_raw(random_state=7).set_montage(None)
    raw.info["bads"] = ["Pz"]
    repaired, log = repair(raw, model=model)
    assert log.rebuilt == ("Pz",)
    assert error(repaired, raw, log.repaired) < 0.7
    model.save(tmp_path / "model.h5")
    again = repair(raw, model=read_model(tmp_path / "model.h5"))[0]
    assert np.array_equal(again.get_data(), repaired.get_data())
