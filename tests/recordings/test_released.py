"""Files that a release wrote open whole, and work. Each log.json has what that release read."""

import json
from pathlib import Path

import numpy as np
import pytest

from eegcomplete import read_log, read_model, repair

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_a_log(tmp_path, folder, saved_again):
    log = read_log(RELEASED / folder / "log.h5")
    if saved_again:
        log.save(tmp_path / "log.h5")
        log = read_log(tmp_path / "log.h5")
    read = {
        "repaired": log.repaired.sum(),
        "unrepaired": log.unrepaired.sum(),
        "expected_error": pytest.approx(log.expected_error),
        "expected_error_uv": pytest.approx(log.expected_error_uv),
        "data_rank": log.data_rank,
        "rank": {kind: list(rank) for kind, rank in log.rank.items()},
        "rebuilt": list(log.rebuilt),
        "suspects": list(log.suspects),
        "causes": list(log.causes),
        "estimators": list(log.estimators),
        "std_sum": pytest.approx(np.nansum(log.std)),
        "spans": len(log.spans()),
    }
    stored = json.loads((RELEASED / folder / "log.json").read_text())
    assert stored == {name: read[name] for name in stored}
    assert "F4" in log.methods()
    assert "nan µV" not in str(log)


@pytest.mark.parametrize(
    ("path", "seed", "most"),
    [
        ("format1/model.h5", 7, 0.7),
        ("format2/model.h5", 2, 0.33),
        ("format2/study_model.h5", 2, 0.35),
    ],
)
def test_a_model(make_raw, tmp_path, error, path, seed, most):
    model, raw = read_model(RELEASED / path), make_raw(random_state=seed)
    raw.info["bads"] = ["Pz"]
    if "study" not in path:
        raw.set_montage(None)
    repaired, log = repair(raw, model=model)
    assert log.rebuilt == ("Pz",)
    assert error(repaired, raw, log.repaired) < most
    model.save(tmp_path / "model.h5")
    again = repair(raw, model=read_model(tmp_path / "model.h5"))[0]
    assert np.array_equal(again.get_data(), repaired.get_data())
