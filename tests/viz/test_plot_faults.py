from io import BytesIO

import numpy as np
import pytest
from matplotlib.figure import Figure

import eegcomplete
from eegcomplete import viz
from eegcomplete.recordings.layout import Layout
from eegcomplete.signals.faults.spans import Fault


def faults_of(inst, *faults):
    return eegcomplete.Faults.of(Layout.of(inst), np.arange(8), [Fault(*f) for f in faults])


def test_the_map_tells_kinds_apart_and_traces_go_by_score(make_raw, name, key):
    raw = make_raw(n_channels=8)
    raw.rename_channels({raw.ch_names[1]: name})
    glitches = [(row, 1800, 1801, "glitch", np.inf) for row in (0, 3, 4, 5, 6, 7)]
    faults = faults_of(raw, (1, 400, 480, "pop", 9), (2, 0, 2000, "noisy", 3), *glitches)
    fig = viz.plot_faults(faults, raw, fig=Figure())
    fig.savefig(BytesIO())  # the name is not valid mathematics
    image, colours = fig.axes[0].images[0].get_array(), key(fig)
    assert len(set(colours.values())) == 3
    np.testing.assert_allclose(
        image[:3, 110], [(1, 1, 1), colours["pop"], colours["noisy"]], atol=1e-9
    )
    titles = [axes.get_title("left").replace("\\", "") for axes in fig.axes[2:]]
    assert [title.split(": ")[1] for title in titles[:4]] == ["glitch"] * 4
    assert titles[4:] == [f"{name}: pop, score 9.0", f"{raw.ch_names[2]}: noisy, score 3.0"]
    times, values = fig.axes[6].lines[-1].get_data()
    inside = (times > 3.995) & (times < 4.795)
    np.testing.assert_allclose(values[inside], 1e6 * raw.get_data([1])[0, 400:480])


def test_a_fault_of_epochs_is_shown_in_its_epoch(make_epochs):
    epochs = make_epochs(n_channels=8)
    start = 5 * len(epochs.times) + 10
    fig = viz.plot_faults(
        faults_of(epochs, (2, start, start + 20, "burst", 4)), epochs, fig=Figure()
    )
    times, values = fig.axes[2].lines[-1].get_data()
    assert fig.axes[2].get_xlabel() == "Time in epoch 5 (s)"
    np.testing.assert_allclose(times, epochs.times, atol=1e-9)
    np.testing.assert_allclose(values[10:30], 1e6 * epochs.get_data()[5, 2, 10:30])


def test_found_faults_are_drawn_even_where_a_channel_has_no_value(make_raw):
    raw, _ = eegcomplete.datasets.damage(make_raw(), ["dead", "pops", "packets"])
    raw.info["bads"] = []
    fig = viz.plot_faults(eegcomplete.find_faults(raw), raw, fig=Figure())
    fig.savefig(BytesIO())
    assert {"NaN", "pop"} <= {text.get_text() for text in fig.legends[0].texts}


def test_no_fault_is_said_in_words_and_other_objects_are_refused(make_raw):
    raw = make_raw(n_channels=8)
    none = faults_of(raw)
    assert viz.plot_faults(none, raw, fig=Figure()).texts[0].get_text() == "No fault was found."
    with pytest.raises(TypeError, match="find_faults"):
        viz.plot_faults(raw, none)
    with pytest.raises(ValueError, match="before cropping"):
        viz.plot_faults(none, raw.copy().crop(1))
