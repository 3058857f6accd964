import re
from html.parser import HTMLParser
from urllib.parse import unquote

import mne
import pandas as pd
import pytest

from eegcomplete.apps.cli import main


class Page(HTMLParser):
    """A page's tags, its text, and the cells of each row of its tables."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.rows, self.inside = [], "", [], False
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.inside = True

    def handle_endtag(self, tag):
        self.inside &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self.inside:
            self.rows[-1][-1] += data

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]


@pytest.fixture
def uneven(small):
    """Subject 01 is clean. In 02, C3 is dead, and Fz and Pz are flat in the "left" trials."""
    trials = mne.Annotations(range(2, 14), 1, ["left", "right"] * 6)
    raw = small.raw.set_annotations(trials)
    small.add(raw)
    raw.info["bads"] = ["C3"]
    for start in range(200, 1400, 200):
        raw[["Fz", "Pz"], start : start + 100] = 0
    small.add(raw, subject="02", fresh=False)
    return small


def test_the_page_shows_channels_subjects_conditions_and_methods(uneven):
    result = uneven.repair(report=True, limits={"largest_error": None})
    page = Page(result.report)
    tips = [tip for tip in page.values("title") if "found" in tip]
    assert sorted(tip.partition(":")[0] for tip in tips) == ["C3", "Fz", "Pz"]
    assert any(tip.startswith("Fz: found flat 30%; repaired 30%") for tip in tips)
    shares = {row[0]: row[1:3] for row in page.rows}
    assert (shares["sub-01"], shares["sub-02"]) == (["1", "0.00%"], ["1", "10.00%"])
    assert float(shares["left"][1][:-1]) == pytest.approx(100 * 3 / 32, abs=0.01)
    assert float(shares["right"][1][:-1]) == pytest.approx(100 * 1 / 32, abs=0.01)
    assert "2 recordings of 2 subjects" in page.text
    assert (
        "Estimates replaced 5% of all samples (by recording: median 5%, range 0% to 10%)"
        in page.text
    )

    links = {found["href"].partition("#")[0] for tag, found in page.tags if tag == "a"}
    files = {result.summary, uneven.out / "trials.tsv", *uneven.out.rglob("*_report.html")}
    assert {uneven.out / unquote(link) for link in links} == files
    assert [each.flagged for each in result.recordings] == ["", "imbalance_percent 12.5 > 5"]
    assert (
        'sub-02 task-a: "left" trials have 18.8% repaired and "right" trials 6.25%, in Fz (flat, '
        "6 s in 6 stretches, the longest from 2.0 s)"
    ) in page.text
    assert shares["Fz"] == ["2", "0"]
    assert shares["C3"] == ["2", "1"]
    assert "eegcomplete.repair_bids(" in page.text
    assert "limits={'largest_error': None})" in page.text


def test_each_trial_has_its_share_and_the_lost_ones_are_counted(uneven):
    marks = [(2.2 + n, 0.1, "BAD_moved") for n in range(4)]
    trials = [(2 + n, 1, ["left", "right"][n % 2]) for n in range(12)]
    uneven.write("events.tsv", ("onset", "duration", "trial_type"), (0, 0, "go"), *trials, *marks)
    result = uneven.repair()
    assert [(each.trials, each.trials_lost) for each in result.recordings] == [(12, 0), (13, 4)]
    assert "4 of 25 trials lost" in str(result)
    assert "30.8% of the trials are lost to BAD_moved (4), first at 2.0 s" in str(result.flagged[0])
    table = pd.read_table(uneven.out / "trials.tsv").query("subject == 2")
    assert list(table.onset) == [0, *range(2, 14)]
    assert list(table.repaired_percent) == [6.25, *[18.75, 6.25] * 6]
    assert list(table.repaired_channels) == [1, *[3, 1] * 6]
    assert list(table.lost) == [0, *[1] * 4, *[0] * 8]


def test_a_rerun_with_another_setting_names_it_and_keeps_the_page(uneven):
    uneven.repair(report=True, max_gap=2)
    assert uneven.repair(report=True, max_gap=2.0, detect=["rail", "flat", "nan"]).n_reused == 2
    with pytest.warns(RuntimeWarning, match=r"max_gap was 2 and is now 0\.5"):
        result = uneven.repair(report=True, max_gap=0.5)
    assert [(each.status, each.rebuilt) for each in result.recordings][1] == ("failed", "C3")
    page = Page(result.report)
    assert any(tip.startswith("C3: found bad channel") for tip in page.values("title"))
    assert "those of its earlier result" in page.text


def test_new_limits_flag_anew_without_a_new_repair(uneven, capsys):
    uneven.repair()
    limits = "repaired-percent=8%", "imbalance_percent=none", "largest_error=1"
    options = [word for limit in limits for word in ("--limit", limit)]
    assert main(["bids", str(uneven.root), str(uneven.out), "--no-report", *options]) == 0
    assert "2 done (2 of them earlier), 0 failed, 1 flagged" in capsys.readouterr().out
    summary = pd.read_table(uneven.out / "summary.tsv")
    assert list(summary.flagged.fillna("")) == ["", "repaired_percent 10 > 8"]


@pytest.mark.parametrize("limits", [{"repaired": 5}, {"largest_error": -1}, {"largest_error": "1"}])
def test_a_wrong_limit_is_refused_at_once(small, limits):
    with pytest.raises(ValueError, match="limit"):
        small.repair(limits=limits)
    assert not small.out.exists()


def test_names_stay_text_in_the_page_and_the_summary(small):
    name, label = "=1+1<script>", '"><img src=x>{{7*7}}'
    small.raw.info["bads"] = ["C3"]
    small.add(small.raw.rename_channels({"C3": name}))
    small.write("events.tsv", ("onset", "duration", "trial_type"), (1, 0, label))
    result = small.repair(report=True)
    page = Page(result.report)
    assert [tag for tag, _ in page.tags if tag in ("script", "img")] == ["script"] * 2  # its own
    assert {name, label} <= {cell for row in page.rows for cell in row}
    assert result.recordings[0].rebuilt == name
    assert small.table("summary.tsv")[0]["rebuilt"] == f"'{name}"


def test_a_study_in_which_all_fails_has_a_page_that_says_why(small):
    small.write("channels.tsv", ("name", "type"), ("Fz", "EEG"))
    with pytest.warns(RuntimeWarning, match="1 recording failed"):
        page = Page(small.repair(report=True).report)
    assert re.search("sub-01 task-a: failed. .* has no row for", page.text)
    assert "No recording has been repaired." in page.text
