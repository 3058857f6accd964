"""The methods paragraph and the summary say what made the fills."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eegcomplete import read_log, repair
from eegcomplete.signals.runs import Runs


@pytest.fixture(scope="module")
def log(make_raw):
    raw = make_raw()
    missing = np.zeros((16, raw.n_times), bool)
    missing[2, 300:400] = True
    return repair(raw, missing=missing)[1]


def with_settings(log, **settings):
    return replace(log, settings=log.settings | settings)


def test_the_default_claims_no_rank_and_uses_no_labels(log):
    said = log.methods()
    assert "samples marked beforehand (0.31%)" in said
    assert "came from conditioning on the measured samples" in said
    assert not any(word in said for word in ("rank", "Tucker", "given", "automatically"))
    assert f"{log.rank['eeg']} above the noise" in str(log)


def test_a_tensor_train_is_named_only_where_it_made_a_fill(raw):
    raw.info["bads"] = ["Pz"]
    log = repair(raw, method="tt")[1]
    assert "fixed weighted sums" in log.methods()
    assert not any(word in log.methods() + str(log) for word in ("train", "TT"))
    raw[2, 300:400] = np.nan
    log = repair(raw, method="tt")[1]
    assert f"TT-ranks {log.rank['eeg'][1:3]}, chosen on held-out samples" in log.methods()
    assert "Of the estimates, 95% came from fixed weighted sums" in log.methods()
    stopped = replace(log, _fits={"eeg": replace(log._fits["eeg"], converged=False)})
    assert "before it had converged" in stopped.methods()


def test_detection_and_outside_models_are_declared(log):
    found = replace(with_settings(log, detect=("all",)), causes={"pop": log._filled})
    assert "found automatically, by a neural network" in found.methods()
    assert "electrode pops" in found.methods()
    assert "fitted to the runs" in with_settings(log, model=True).methods()
    studied = with_settings(log, model="study")
    assert "other people" not in studied.methods()  # they inform rebuilt channels alone
    assert "other people" in replace(studied, rebuilt=("Cz",)).methods()
    assert "other people" in replace(with_settings(log, study=9), rebuilt=("Cz",)).methods()
    assert "decided jointly" in with_settings(found, session=True).methods()
    assert "jointly" not in found.methods()


def test_a_review_is_told_with_its_counts(log):
    def told(listed, rejected, added):
        counts = {"listed": listed, "rejected": rejected, "added": added}
        return with_settings(log, detect=("nan",), faults=counts).methods()

    assert "12 detected faults were listed; 3 were rejected and 1 was added." in told(10, 3, 1)
    assert "applied unchanged" in told(10, 0, 0)
    assert "found automatically" in told(10, 0, 0)
    assert "2 faults were listed by hand" in told(2, 0, 2)
    assert "automatically" not in told(2, 0, 2)


def test_the_summary_counts_the_trials_that_bad_spans_cost_but_not_bad_channels(log):
    lost = replace(log, left={"x": Runs.of([0, 1, 2], [150, 160, 0], [250, 170, 2000])})
    lost = replace(lost, bads=(log.ch_names[2],))
    assert "Trials lost:    2 of 20 consecutive trials of 1 s" in str(lost)
    assert "Trials lost" not in str(log)


def test_the_summary_lists_faults_apart_from_what_was_missing(log):
    causes = {"given": Runs.of(2, 300, 340), "pop": Runs.of(2, 340, 400)}
    lines = [line.split() for line in str(replace(log, causes=causes)).splitlines()]
    assert lines[1:3] == [["Missing:", "marked", "0.125%"], ["Faults:", "pop", "0.188%"]]
    assert "Missing" not in str(replace(log, causes={"pop": log._filled}))
    assert "Faults" not in str(log)


def test_names_of_a_later_release_are_passed_on(log):
    later = replace(log, causes={"hum": log._filled}, estimators={"oracle": log._filled})
    assert "hum (" in later.methods()
    assert "oracle" in later.methods()


def test_what_stays_bad_is_said(log):
    lost = replace(log, _filled=Runs(), _errors=np.empty(0), estimators={}, left={"x": log._filled})
    assert "could not be estimated" in lost.methods()
    assert "replaced" not in lost.methods()


def test_meg_has_no_microvolts(log):
    magnetic = replace(log, _layout=replace(log._layout, ch_types=("mag",) * 16))
    assert "µV" in str(log)
    assert "µV" not in magnetic.methods() + str(magnetic)


def test_a_log_of_format_1_has_true_words():
    log = read_log(Path(__file__).with_name("released") / "format1" / "log.h5")
    assert "89% came from fixed weighted sums" in log.methods()
    assert "Another 11% came from conditioning" in log.methods()
    assert "nan µV" not in log.methods() + str(log)
