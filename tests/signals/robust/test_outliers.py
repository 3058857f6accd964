"""Each outlier test, on a fault that only it can see."""

import numpy as np
import pytest

from eegcomplete.signals.blocks import Block
from eegcomplete.signals.learn.em import fit
from eegcomplete.signals.learn.sample import Sample, draw_sample
from eegcomplete.signals.learn.start import start
from eegcomplete.signals.robust.conditional import fill_block
from eegcomplete.signals.robust.edges import ragged_edges
from eegcomplete.signals.robust.outliers import find_outliers, implausible
from eegcomplete.signals.runs import Runs
from eegcomplete.signals.settings import Settings
from eegcomplete.signals.track import Track

SFREQ, N_CHANNELS, N_TIMES = 100.0, 12, 6000
LENGTHS, ROWS = np.array([N_TIMES]), np.arange(N_CHANNELS)
WHITE = np.tile([1.0, 0.0], (N_CHANNELS, 1))  # the filters of noise that is white already


@pytest.fixture
def data():
    """Three shared sources and some model, with a variance of about one."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((N_CHANNELS, 3))
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    own = 0.3 * rng.standard_normal((N_CHANNELS, N_TIMES))
    return mixing @ rng.standard_normal((3, N_TIMES)) + own


def sample_of(data, missing=None):
    windows = data.reshape(N_CHANNELS, -1, 200).copy()
    mask = mask_of(missing or Runs()).reshape(windows.shape)
    return Sample(windows, mask, np.zeros(N_CHANNELS))


def model_of(data):
    track = Track.of_array(data, SFREQ, Runs())
    return fit(sample_of(data), track, np.random.default_rng(0), evoked=False)


def mask_of(runs):
    return runs.to_mask(N_CHANNELS, 0, N_TIMES)


def test_an_edge_that_is_a_little_wrong_in_all_channels_is_ragged(data):
    data[:, 1005] = 6
    found = ragged_edges(WHITE, data, Runs.of(ROWS, 1000, 1005), LENGTHS, SFREQ)
    assert found.to_mask(N_CHANNELS, 1005, 1007).tolist() == [[True, False]] * N_CHANNELS


def test_a_channel_without_room_for_a_test_shares_the_ragged_edge_of_the_others(data):
    data[:, 1005:1007] = 50
    missing = Runs.of(ROWS, 1000, 1005) | Runs.of(0, 1007, 1200)
    assert ragged_edges(WHITE, data, missing, LENGTHS, SFREQ).to_mask(1, 1005, 1007).all()


def test_a_channel_that_is_faulty_in_most_of_an_epoch_is_so_throughout(data):
    model, epochs = model_of(data), np.full(60, 100)
    data[0, 1005:1020] = data[1, 2005:2020] = 30
    unknown = find_outliers(model, data, Runs.of(1, 2090, 2100), epochs).hidden
    assert unknown.take([0]) == Runs.of(0, 1000, 1100)
    assert unknown.locate(1, 2070) < 0  # these samples are the best guide to their own gap


def test_every_channel_is_an_outlier_where_most_are_huge(data):
    model = model_of(data)
    data[:, 1000:1100] *= 100
    unknown = find_outliers(model, data, Runs(), LENGTHS).hidden
    assert unknown.to_mask(N_CHANNELS, 1000, 1100).all()


def test_a_modest_fault_is_hidden_only_if_it_lasts(data):
    data += 0.25 * np.random.default_rng(1).standard_normal(data.shape)
    model, wave = model_of(data), 1.55 * np.sin(np.arange(N_TIMES))
    data[0, 1000:1100] += wave[:100]
    data[0, 3000:4000] += wave[:1000]
    hidden = find_outliers(model, data, Runs(), LENGTHS).hidden.to_mask(1, 0, N_TIMES)[0]
    assert not hidden[1000:1100].any()
    assert hidden[3000:4000].mean() > 0.5


def test_a_piece_too_short_to_be_screened_is_not_learned_from(data):
    missing = Runs.of(0, np.array([1000, 1100]), np.array([1080, 1200]))
    sample = start(sample_of(data, missing), SFREQ, evoked=False).sample
    assert sample.flat[1][0, 1080:1100].all()


def test_a_jump_across_a_gap_is_not_learned_as_signal(data):
    data[0, 1120:1200] += 30
    sample = start(sample_of(data, Runs.of(0, 1075, 1120)), SFREQ, evoked=False).sample
    before, after = (
        sample.flat[0][0, some].mean() for some in (np.s_[1000:1050], np.s_[1150:1200])
    )
    assert abs(after - before) < 3


def test_a_window_beside_a_long_mark_has_its_end_tested(data, make_track):
    sample = draw_sample(make_track(data, mask_of(Runs.of(0, 1003, 1197))), 60, 200)
    lost = np.sort(sample.missing[0].sum(1))
    assert lost[-4:].tolist() == [0, 1, 1, 194]


@pytest.mark.parametrize("gap", [([995, 1004], [1001, 1008]), (1000, 1400)])
def test_a_fill_far_from_what_the_inliers_show_is_implausible(data, gap):
    model = model_of(data)
    outliers = find_outliers(model, data, Runs.of(0, *gap), LENGTHS)
    assert not implausible(model, outliers, data, LENGTHS)[0]
    data[0, 1002] = 60
    assert implausible(model, outliers, data, LENGTHS)[0].locate(0, 1002) >= 0


def test_a_fill_far_larger_than_its_channel_ever_was_gets_a_large_error(data):
    local = np.random.default_rng(1).standard_normal(N_TIMES)
    data[:5] += 2 * local
    model, missing = model_of(data), mask_of(Runs.of(0, 1000, 1400))
    arguments = missing, Block.of(LENGTHS), Settings(), missing
    assert fill_block(model, data, *arguments).variance < 1
    data[:5, 1100:1300] += 20 * local[1100:1300]
    assert fill_block(model, data, *arguments).variance > 20
