import re
from dataclasses import replace
from html import escape

import matplotlib.pyplot as plt
import mne
import pytest

import eegcomplete
from eegcomplete import viz


def page(tmp_path, *repair, **options):
    report = mne.Report()
    viz.add_to_report(report, *repair, **options)
    report.save(tmp_path / "report.html", open_browser=False)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def figures(html):
    return re.findall(r'<img class="figure-img[^>]*alt="([^"]*)"', html)


def test_a_report_holds_every_figure_and_names_stay_text(repaired, name, tmp_path):
    validation = eegcomplete.validate(repaired[0], "spans", repeats=1)
    before = plt.get_fignums()
    html = page(tmp_path, *repaired, validation=validation)
    assert figures(html) == [
        "Channel sizes and spectra",
        "Damage",
        "Worst fills",
        "Rebuilt channels",
        "Expected error",
        "Spectra of the fills",
        "Validation by channel",
    ]
    assert html.index("<details><summary>Rank and") > html.index(escape(repaired[2].methods()))
    assert f"{validation.score('spline').error:.3f}" in html
    assert name not in html
    assert plt.get_fignums() == before


def test_epochs_have_a_report(repaired_epochs, tmp_path):
    assert "Worst fills" in figures(page(tmp_path, *repaired_epochs))


@pytest.mark.parametrize(("bads", "count"), [([], 1), (["Pz"], 5)])
def test_an_evoked_has_a_report_with_or_without_damage(make_epochs, tmp_path, bads, count):
    evoked = make_epochs().average()
    evoked.info["bads"] = bads
    after, log = eegcomplete.repair(evoked, max_error=None)
    assert len(figures(page(tmp_path, evoked, after, replace(log, suspects=())))) == count


def test_an_unmarked_recording_shows_its_quality_and_suspects(make_raw, tmp_path):
    raw, _ = eegcomplete.datasets.damage(make_raw(), "noisy")
    html = page(tmp_path, raw, *eegcomplete.repair(raw))
    assert figures(html) == ["Channel sizes and spectra", "Suspects"]
