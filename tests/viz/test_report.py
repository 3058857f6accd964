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


def test_a_report_holds_every_figure_and_names_stay_text(repaired, name, tmp_path):
    validation = eegcomplete.validate(repaired[0], "spans", repeats=1)
    before = plt.get_fignums()
    html = page(tmp_path, *repaired, validation=validation)
    assert html.count("<figure") == 6
    assert escape(repaired[2].methods()) in html
    assert f"{validation.score('spline').error:.3f}" in html
    assert name not in html
    assert plt.get_fignums() == before


def test_epochs_have_a_report(repaired_epochs, tmp_path):
    assert page(tmp_path, *repaired_epochs).count("<figure") == 5


@pytest.mark.parametrize(("bads", "figures"), [([], 1), (["Pz"], 5)])
def test_an_evoked_has_a_report_with_or_without_damage(make_epochs, tmp_path, bads, figures):
    evoked = make_epochs().average()
    evoked.info["bads"] = bads
    repair = eegcomplete.repair(evoked, max_error=None)
    assert page(tmp_path, evoked, *repair).count("<figure") == figures
