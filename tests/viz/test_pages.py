"""What a review page embeds. The pages themselves are tested in a browser, with the study's."""

import json
import re
from base64 import b64decode

import numpy as np
import pytest

import eegcomplete
from eegcomplete.recordings.outcomes import Outcomes
from eegcomplete.viz.pages import review


@pytest.fixture
def stretches(tmp_path):
    def embedded(before):
        after, log = eegcomplete.repair(before)
        heading, outcomes = review.Heading("", "", "", ""), Outcomes.of(before, after, log)
        review.write(tmp_path / "page.html", before, after, log, [], heading, outcomes)
        data = re.search('id="data">(.*?)</script>', (tmp_path / "page.html").read_text("utf-8"))
        return [each for each in json.loads(data[1])["stretches"] if each["kind"] != "suspect"]

    return embedded


def traces(stretch):
    excerpt = stretch["excerpts"][0]
    whole = np.frombuffer(b64decode(excerpt["data"]), "<i2").reshape(len(excerpt["steps"]), -1)
    return whole * np.array(excerpt["steps"])[:, None]


def test_mains_is_taken_out_but_never_drawn_into_a_flat_stretch(make_raw, stretches):
    raw = make_raw(sfreq=250.0)
    raw.apply_function(lambda x: x + 5e-4 * np.sin(2 * np.pi * 50 * raw.times))
    raw["Cz", 1000:1100] = 0
    (stretch,) = stretches(raw)
    drawn, first = traces(stretch), stretch["excerpts"][0]["window"][0]
    assert np.ptp(drawn[0, 1000 - first : 1100 - first]) == 0
    assert np.abs(drawn).max() < 150


def test_a_long_trace_keeps_its_glitch(make_raw, stretches):
    raw = make_raw(12, sfreq=500.0)
    raw.info["bads"], raw["Cz", 1234] = ["Cz"], 1e-2
    drawn = traces(stretches(raw)[0])
    assert drawn.shape[1] < 1000
    assert drawn[0].max() == pytest.approx(1e4, rel=0.01)


def test_lost_packets_are_one_stretch_and_neighbours_need_no_positions(make_raw, stretches):
    raw = make_raw().set_montage(None)
    raw["Fp1", 1500:1550] = np.nan
    for sample in range(500, 700, 10):
        raw[:, sample] = np.nan
    packets, gap = stretches(raw)
    assert (len(packets["channels"]), packets["span"]) == (16, [500, 691])
    assert {"Fp2", "F3"} & {*gap["excerpts"][0]["neighbours"][:2]}


def test_of_too_many_stretches_all_are_listed_and_the_longest_drawn(
    make_raw, stretches, monkeypatch
):
    monkeypatch.setattr(review, "MOST_EXCERPTS", 2)
    raw = make_raw()
    raw[0, 100:130], raw[1, 500:510], raw[2, 900:920] = np.nan, np.nan, np.nan
    assert [len(each["excerpts"]) for each in stretches(raw)] == [1, 0, 1]
