from dataclasses import replace

import mne
import numpy as np
import pytest

from eegcomplete.recordings.validation.excerpt import apart, beyond_repair, excerpt
from eegcomplete.recordings.validation.hiding import Pattern, own_patterns
from eegcomplete.signals.damage import KINDS, draw_damage
from eegcomplete.signals.runs import Runs
from eegcomplete.signals.track import Track


def track(missing=None, n_times=6000, **options):
    """Return 16 channels at 100 Hz whose values are their sample numbers."""

    def read(start, stop):
        return np.tile(np.arange(start, stop, dtype=float), (16, 1))

    return Track(read, None, n_times, 100.0, np.ones((16, 3)), missing or Runs(), **options)


def hide(whole, part=None):
    patterns = own_patterns(whole, beyond_repair(whole, 0.1))
    return {p.kind: p.draw(part or whole, np.random.default_rng(0)) for p in patterns}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_damage_is_recognised_and_copied_onto_good_samples(kind):
    damaged = track(draw_damage(kind, (16, 6000), 100, np.random.default_rng(1)))
    hidden = hide(damaged)
    assert list(hidden) == [kind]
    assert not hidden[kind] & damaged.missing
    assert 0.005 < hidden[kind].length.sum() / (16 * 6000) < 0.15


def test_a_cluster_is_copied_whole_from_anywhere_in_a_long_recording():
    night = track(Runs.of([3, 4], 2_000_000, 2_000_080), 3_000_000)
    (hidden,) = hide(night, excerpt(night, 120, None)).values()
    assert set(hidden.channel) == {3, 4}
    assert hidden.take([3]) == hidden.take([4])
    assert np.median(hidden.length) == 80


def test_a_cluster_is_not_piled_on_another():
    lost = np.random.default_rng(0).random((60, 16)).argsort(1) < 4
    damaged = track(Runs.from_mask(lost.T.repeat(100, axis=1)), epoch=100)
    added = hide(damaged)["spans"].to_mask(16, 0, 6000).sum(0)
    assert np.median(added[added > 0]) == 1


def test_a_loss_keeps_its_latency_unless_every_epoch_has_it():
    epochs = {"epoch": 100, "breaks": np.arange(100, 6000, 100)}
    for step, same in ((300, True), (100, False)):
        starts = np.arange(20, 6000, step)
        hidden = hide(track(Runs.of(0, starts, starts + 3).on(np.arange(16)), **epochs))["packets"]
        assert hidden
        assert (hidden.start % 100 == 20).all() == same


def test_a_long_gap_is_not_copied_and_an_artefact_is_not_hidden():
    assert hide(track(Runs.of(np.arange(16), 1000, 2000))) == {}
    hidden = Pattern("scattered").draw(track(avoid=Runs.of(0, 0, 3000)), np.random.default_rng(0))
    assert hidden.start.min() >= 3000


def test_an_excerpt_is_bounded_spread_and_keeps_its_marks():
    marks = {"avoid": Runs.of(0, 0, 500_000), "breaks": np.arange(1500, 1_000_000, 3000)}
    whole = track(Runs.of(2, np.arange(0, 10**6, 1000), np.arange(7, 10**6, 1000)), 10**6, **marks)
    part = excerpt(whole, 120, None)
    times = part.read(0, part.n_times)[0].astype(int)
    assert len(times) == 12000
    assert 500_000 <= times[0] < 600_000 < 900_000 < times[-1]
    np.testing.assert_array_equal(part.missing.to_mask(16, 0, 12000)[2], times % 1000 < 7)
    np.testing.assert_array_equal(part.breaks, np.arange(1500, 12000, 1500))


def test_an_excerpt_of_epochs_holds_only_those_allowed():
    part = excerpt(replace(track(), epoch=100), 120, np.array([1, 5, 8]))
    assert part.read(0, part.n_times)[0, ::100].tolist() == [100, 500, 800]


@pytest.mark.parametrize("sfreq", [100, 50])
def test_overlapping_epochs_are_thinned(make_raw, sfreq):
    raw = make_raw(n_channels=4)
    events = mne.make_fixed_length_events(raw, duration=0.25, stop=10)
    epochs = mne.Epochs(raw, events, tmin=0, tmax=0.99, baseline=None, preload=True)
    np.testing.assert_array_equal(apart(epochs.resample(sfreq)), np.arange(0, 40, 4))


def test_numbered_epochs_are_taken_to_be_apart():
    epochs = mne.EpochsArray(np.zeros((5, 1, 50)), mne.create_info(1, 100, "eeg"))
    assert len(apart(epochs)) == 5
