"""Sizes, spectra, suspects and the fills that a report shows."""

from dataclasses import replace
from io import BytesIO

import mne
import numpy as np
import pytest
from matplotlib.figure import Figure

import eegcomplete
from eegcomplete import viz
from eegcomplete.signals.runs import Runs
from eegcomplete.viz.fills import rebuilt_figures, worst_fills
from eegcomplete.viz.mains import without_mains
from eegcomplete.viz.quality import Quality
from eegcomplete.viz.style import MEASURED, REPAIRED, SUSPECT


def drawn(axes, colour):
    return next(line for line in axes.lines if line.get_color() == colour).get_data()


@pytest.fixture(scope="module")
def intact(make_raw):
    raw = make_raw(n_channels=8, blinks=False)
    return raw, replace(eegcomplete.repair(raw)[1], suspects=())


@pytest.mark.parametrize(
    ("kind", "size", "unit"), [("eeg", 1e-6, "µV"), ("mag", 1e-15, "fT"), ("grad", 1e-13, "fT/cm")]
)
def test_figures_are_in_the_unit_of_each_sensor(intact, kind, size, unit):
    raw, log = intact
    wave = 30 * np.sqrt(2) * np.sin(2 * np.pi * 10 * raw.times)
    raw = mne.io.RawArray(size * np.tile(wave, (8, 1)), mne.create_info(raw.ch_names, 100, kind))
    span = Runs.of(0, 100, 300)
    log = replace(
        log,
        _layout=replace(log._layout, ch_types=(kind,) * 8),
        causes={"given": span},
        _filled=span,
        _errors=np.array([0.5]),
        _rms=np.full(8, 30 * size),
    )
    sizes, _, spectra = viz.plot_quality(raw, raw, log, fig=Figure()).axes
    np.testing.assert_allclose(drawn(sizes, MEASURED)[1], 30, rtol=0.02)
    assert sizes.get_ylabel().endswith(f"({unit})")
    assert drawn(spectra, MEASURED)[1].sum() * np.log(2) == pytest.approx(30**2, rel=0.02)
    assert unit in viz.plot_spectra(raw, log, fig=Figure()).axes[0].get_ylabel()
    (trace,) = viz.plot_traces(raw, raw, log, start=0, fig=Figure()).axes
    np.testing.assert_allclose(drawn(trace, REPAIRED)[1][100:300], wave[100:300], atol=1e-9)
    assert trace.get_ylabel().endswith(f"({unit})")
    assert viz.plot_error(log, fig=Figure()).axes[0].texts[0].get_text() == f"0.50 (15 {unit})"


def test_a_suspect_is_named_and_shown_at_its_fault_and_not_at_a_shared_wave(intact):
    raw, log = intact[0].copy(), replace(intact[1], suspects=("C3",))
    raw[:, 300:330] = raw.get_data()[:, 300:330] + 1e-3
    raw[raw.ch_names.index("C3"), 1230:1260] = 3e-4
    quality = Quality(raw, raw, log)
    sizes, spectra = quality.plot(Figure()).axes
    assert [t.get_text() for t in sizes.get_xticklabels() if t.get_color() == SUSPECT] == ["C3"]
    assert [text.get_text() for text in spectra.get_legend().texts] == ["Median", "C3"]
    (fig,) = quality.suspect_figures()
    times, values = drawn(fig.axes[0], SUSPECT)
    assert 12.3 <= times[values.argmax()] < 12.6


def test_flat_and_empty_channels_do_not_set_the_scale(intact):
    raw, log = intact[0].copy(), replace(intact[1], bads=tuple(intact[0].ch_names[:3]))
    raw[:3] = np.array([[0], [1e-3], [np.nan]]) * np.ones(raw.n_times)
    fig = viz.plot_quality(raw, raw, log, fig=Figure())
    fig.savefig(BytesIO())
    assert all(axes.get_ylim()[0] > 1e-9 for axes in fig.axes)


def test_the_worst_fills_come_first_and_each_rebuilt_channel_is_shown(intact):
    raw, log = intact
    spans = Runs.of([0, 0, 1], [100, 1500, 800], [150, 1550, 850])
    filled = spans | log._layout.whole([2, 3])
    errors = np.array([0.3, 0.4, 0.6, 0.8, 0.2])
    names = raw.ch_names
    log = replace(log, causes={"pop": filled}, _filled=filled, _errors=errors, rebuilt=names[2:4])
    (fig,) = worst_fills(raw, raw, log)
    assert [axes.get_title("left").split(" (")[0] for axes in fig.axes] == [
        f"{names[1]}: pop, expected error 0.60",
        f"{names[0]}: pop, expected error 0.40",
    ]
    assert [np.mean(axes.get_xlim()) for axes in fig.axes] == pytest.approx([8.25, 15.25], abs=0.1)
    (fig,) = rebuilt_figures(raw, raw, log)
    assert [axes.get_title("left").split(":")[0] for axes in fig.axes] == names[2:4]


@pytest.mark.parametrize(("hertz", "stated"), [(50.05, None), (60, None), (120, 60), (16.7, 16.7)])
def test_mains_goes_while_gaps_do_not_grow_and_a_glitch_does_not_ring(hertz, stated):
    times = np.arange(1500) / 250
    signal = 4000 + 20 * np.sin(2 * np.pi * 5 * times)
    signal[400], signal[900:1000] = 7e5, np.nan
    cleaned = without_mains(signal + 100 * np.sin(2 * np.pi * hertz * times), 250, stated)
    assert np.array_equal(np.isnan(cleaned), np.isnan(signal))
    assert np.nanstd(cleaned - signal) < 3


def test_traces_lose_their_mains_only_if_asked(make_raw):
    raw = make_raw(6.0, n_channels=4, sfreq=250.0, blinks=False)
    log = eegcomplete.repair(raw)[1]
    raw.apply_function(lambda x: x + 1e-3 * np.sin(2 * np.pi * 50 * raw.times), picks="eeg")
    plain, notched = (
        drawn(viz.plot_traces(raw, raw, log, notch=notch, fig=Figure()).axes[0], MEASURED)[1].std()
        for notch in (False, True)
    )
    assert notched < 50 < 700 < plain
