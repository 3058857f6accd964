from dataclasses import replace

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import eegcomplete
from eegcomplete import viz
from eegcomplete.recordings.samples import Samples
from eegcomplete.signals.runs import Runs
from eegcomplete.viz.style import FAINT, MEASURED, REPAIRED, UNREPAIRED


def line(axes, colour):
    (found,) = (line for line in axes.lines if line.get_color() == colour)
    return found.get_data()


def labels(fig):
    return {text.get_text() for text in fig.legends[0].texts}


def test_the_map_shows_each_loss_where_it_is_in_the_colour_of_its_cause(repaired, name, key):
    log = repaired[2]
    fig = viz.plot_damage(log, fig=Figure())
    image, colours = fig.axes[0].images[0].get_array(), key(fig)
    row = image[log.ch_names.index(name)]
    assert len(set(colours.values())) == 3
    np.testing.assert_allclose(
        [row[150], row[385], image[log.ch_names.index("Pz"), 150]],
        [colours[label] for label in ("NaN, repaired", "still bad", "bad channel, repaired")],
        atol=1e-9,
    )
    assert np.flatnonzero((row < 1).any(1)).tolist() == [*range(125, 175), *range(375, 400)]


def test_the_map_greys_a_dropped_epoch(repaired_epochs):
    fig = viz.plot_damage(repaired_epochs[2], fig=Figure())
    shades = fig.axes[0].images[0].get_array()[0, [55, 70, 80]]
    np.testing.assert_allclose(shades, [*map(to_rgb, (UNREPAIRED, FAINT, "white"))], atol=1e-9)
    assert "dropped epoch" in labels(fig)


def test_one_sample_shows_in_a_week(repaired):
    log = repaired[2]
    layout = replace(log._layout, shape=(8, 7 * 86400 * 100))
    one = Runs.of(3, 10**7, 10**7 + 1)
    log = replace(log, _layout=layout, causes={"nan": one}, _filled=one, left={})
    axes = viz.plot_damage(log, fig=Figure()).axes[0]
    assert np.count_nonzero(axes.images[0].get_array().min(2) < 0.8) == 1
    assert axes.get_xlabel() == "Time (h)"


def test_traces_show_the_fill_within_its_interval(repaired, name):
    before, after, log = repaired
    fig = viz.plot_traces(before, after, log, picks=name, start=4, duration=4, fig=Figure())
    row, axes = log.ch_names.index(name), fig.axes[0]
    times, values = line(axes, REPAIRED)
    assert times[[0, -1]] == pytest.approx([4, 7.99])
    np.testing.assert_allclose(values[100:300], 1e6 * after.get_data(row)[0, 500:700])
    assert np.isnan(line(axes, MEASURED)[1][100:300]).all()
    top = 1e6 * (after.get_data() + 1.645 * log.std)[row, 499:701].max()
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top)
    assert labels(fig) == {"Measured", "Repaired", "90% interval"}


def test_the_default_window_holds_the_span_and_damage_does_not_set_the_scale(repaired):
    before, after, log = repaired
    before = before.copy().apply_function(lambda x: x + 1, picks="Pz")
    fig = viz.plot_traces(before, after, log, fig=Figure())
    start, stop = fig.axes[0].get_xlim()
    assert start <= 5 < 7 <= stop + 0.02
    assert max(axes.get_ylim()[1] for axes in fig.axes) < 1000
    assert "Before" in labels(fig)
    assert len(fig.axes) == 2  # the intact channels are left out


def test_a_truth_near_the_fill_is_shown_whole(repaired):
    _, after, log = repaired
    truth = after.copy().apply_function(lambda x: 2 * x - x[:300].mean(), picks="Pz")
    fig = viz.plot_traces(truth, after, log, picks="Pz", start=0, label="Truth", fig=Figure())
    values, (bottom, top) = line(fig.axes[0], FAINT)[1], fig.axes[0].get_ylim()
    assert bottom < values.min() < values.max() < top
    assert "Truth" in labels(fig)


def test_traces_find_their_epoch_after_one_was_dropped(repaired_epochs):
    before, after, log = repaired_epochs
    axes = viz.plot_traces(before, after, log, picks="C3", fig=Figure()).axes[0]
    times, values = line(axes, REPAIRED)
    np.testing.assert_allclose(times, after.times, atol=1e-9)
    np.testing.assert_allclose(values, 1e6 * after.get_data("C3")[4, 0])
    assert "epoch 5" in axes.get_xlabel()
    assert "Still bad" in labels(viz.plot_traces(before, after, log, epoch=2, fig=Figure()))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"picks": ["Q9"]}, "Q9"),
        ({"picks": []}, "no channel"),
        ({"start": 99}, "start must lie"),
        ({"duration": -1}, "duration"),
        ({"epoch": 0}, "0 epochs"),
    ],
)
def test_bad_options_are_named(repaired, options, said):
    with pytest.raises(ValueError, match=said):
        viz.plot_traces(*repaired, **options)


def test_other_objects_are_refused(repaired):
    before, after, log = repaired
    with pytest.raises(ValueError, match="before cropping"):
        viz.plot_traces(before, after.copy().crop(1), log)
    with pytest.raises(TypeError, match="log must come from"):
        viz.plot_damage(after)
    with pytest.raises(TypeError, match="validate"):
        viz.plot_validation(log)


def test_errors_are_bars_and_lie_on_the_scalp_if_there_are_positions(repaired, name):
    _, after, log = repaired
    (bars,) = viz.plot_error(log, fig=Figure()).axes
    widths = [bar.get_width() for bar in bars.patches]
    assert widths == sorted(log.expected_error.values(), reverse=True)
    worst = max(log.expected_error, key=log.expected_error.get)
    assert bars.texts[0].get_text().endswith(f"({log.expected_error_uv[worst]:.2g} µV)")
    head = viz.plot_error(log, after.info, fig=Figure()).axes[0]
    where = {text.get_text().replace("\\", ""): text.xy for text in head.texts}
    assert where["C3"][0] < 0 < where["C4"][0]
    assert where["Pz"][1] < 0 < where[name][1]


def test_spectra_tell_repaired_seconds_from_measured_ones(repaired, name):
    _, after, log = repaired
    wave = 1e-4 * np.sin(2 * np.pi * 0.2 * np.arange(200))
    marked = after.copy()
    marked[log.ch_names.index(name), 500:700] = wave
    span, dead = viz.plot_spectra(marked, log, picks=[name, "Pz"], fig=Figure()).axes
    hertz, power = line(span, REPAIRED)
    assert hertz[np.nanargmax(power)] == pytest.approx(20, abs=1)
    assert np.nanmax(power) > 100 * line(span, MEASURED)[1][np.nanargmax(power)]
    assert np.isfinite(line(dead, FAINT)[1]).all()


def test_the_fit_shows_the_log_s_components_and_history(repaired):
    fit = repaired[2]._fits["eeg"]
    log = replace(repaired[2], _fits={"eeg": replace(fit, history=np.r_[1, 0.1], converged=False)})
    rank, history = viz.plot_fit(log, fig=Figure()).axes
    np.testing.assert_allclose(rank.lines[0].get_ydata(), fit.component_power)
    assert line(history, UNREPAIRED)[1].tolist() == [1, 0.1]
    assert history.get_title("left").startswith("Not converged")


def test_nothing_repaired_is_said_in_words(make_raw):
    raw = make_raw(2.0, n_channels=4)
    after, log = eegcomplete.repair(raw)
    figures = viz.plot_error(log), viz.plot_fit(log), viz.plot_spectra(after, log)
    assert all(fig.texts and not fig.axes and plt.fignum_exists(fig.number) for fig in figures)
    assert labels(viz.plot_traces(raw, after, log)) == {"Measured"}
    plt.close("all")


def test_a_long_file_is_read_only_in_windows(repaired, tmp_path, monkeypatch):
    _, after, log = repaired
    mne.io.RawArray(np.tile(after.get_data(), 90), after.info).save(tmp_path / "long_raw.fif")
    lazy = mne.io.read_raw(tmp_path / "long_raw.fif")
    log = replace(log, _layout=replace(log._layout, shape=(8, lazy.n_times)))
    sizes, read = [], Samples.read
    monkeypatch.setattr(
        Samples, "read", lambda self, rows, a, b: sizes.append(b - a) or read(self, rows, a, b)
    )
    viz.plot_traces(lazy, lazy, log, fig=Figure())
    viz.add_to_report(mne.Report(), lazy, lazy, replace(log, suspects=("C3",)))
    assert not lazy.preload
    assert 0 < sum(sizes) < lazy.n_times / 3


def test_a_map_of_many_channels_shows_the_damaged_ones(repaired):
    log = repaired[2]
    names = tuple(f"E{number}" for number in range(300))
    layout = replace(log._layout, ch_names=names, ch_types=("eeg",) * 300, shape=(300, 2000))
    causes = {f"cause {row}": Runs.of(row, 0, 10) for row in range(280, 295)}
    fits = {"eeg": replace(log._fits["eeg"], rows=np.arange(300))}
    filled = Runs.union(*causes.values())
    log = replace(log, _layout=layout, _fits=fits, causes=causes, _filled=filled, left={})
    fig = viz.plot_damage(log, fig=Figure())
    assert tuple(text.get_text() for text in fig.axes[0].get_yticklabels()) == names[280:295]
    assert (fig.axes[0].images[0].get_array()[:, 0].min(1) < 0.5).all()
    assert "other, repaired" in labels(fig)
