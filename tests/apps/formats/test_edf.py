"""EDF files of several rates, and with pauses."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eegcomplete import find_missing
from eegcomplete.apps.formats import reading


def read(path, preload=False):
    return reading.read(path, preload).inst


@pytest.mark.parametrize("rate", [200, 256])
def test_flats_and_rails_show_beside_a_faster_channel(make_raw, write_edf, rate):
    raw, rng = make_raw(n_channels=8), np.random.default_rng(0)
    truth = raw.get_data()
    raw[1, 500:900] = 900e-6
    raw[2, :] = truth[2].clip(max=np.quantile(truth[2], 0.95))
    native = find_missing(read(write_edf(raw), preload=True))
    assert native[2].any()
    path = write_edf(raw, ("ECG", rng.normal(0, 50, 20 * rate), rate, "uV"))
    mixed = read(path, preload=True)
    assert_allclose(find_missing(mixed)[:8].mean(axis=1), native.mean(axis=1), rtol=0.1)
    assert np.abs(mixed.get_data()[1, : int(4.99 * rate)]).max() < 1.2 * np.abs(truth[1]).max()
    intact = [0, *range(3, 9)]
    assert_array_equal(mixed.get_data(intact), mne.io.read_raw(path).get_data(intact))


def test_a_slow_channel_that_moves_in_steps_gains_no_ripples(make_raw, write_edf):
    path = write_edf(make_raw(), ("Position", np.repeat([1, 3, 2, 1], 5), 1, ""))
    assert len(np.unique(read(path, preload=True).get_data("Position"))) == 3


def paused(path, seconds):
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    for second in range(10, 20):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + seconds))
    path.write_bytes(content)
    return path


def test_a_pause_is_a_join_and_annotations_follow_their_samples(make_raw, write_edf):
    raw = make_raw()
    notes = [(2, 1, "before"), (9, 63, "across"), (75.5, 1, f"BAD_pop@@{raw.ch_names[0]}")]
    with pytest.warns(RuntimeWarning, match="1 pause of 60 s"):
        marks = read(paused(write_edf(raw, notes=notes), 60)).annotations
    assert sorted(zip(marks.onset, marks.duration, marks.description, strict=True)) == [
        (2, 1, "before"),
        (9, 3, "across"),
        (10, 0, "BAD boundary"),
        (10, 0, "EDGE boundary"),
        (15.5, 1, "BAD_pop"),
    ]
    assert marks.ch_names[-1] == (raw.ch_names[0],)


def test_a_discontinuous_file_without_a_pause_has_no_join(make_raw, write_edf):
    path = paused(write_edf(make_raw(), notes=[(12, 0, "go")]), 0)
    assert list(read(path).annotations.description) == ["go"]
