import numpy as np
import pytest

from eegcomplete.signals.damage import KINDS, draw_damage


def draw(kind, shape=(20, 30000), sfreq=250.0, seed=0, **options):
    return draw_damage(kind, shape, sfreq, np.random.default_rng(seed), **options)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.7])
@pytest.mark.parametrize("kind", ["scattered", "spans", "packets"])
def test_the_share_of_samples_is_the_one_asked_for(kind, share):
    assert draw(kind, share=share).length.sum() / (20 * 30000) == pytest.approx(share, rel=0.1)


def test_packets_are_short_and_take_every_channel():
    runs = draw("packets")
    assert (runs.length.min(), runs.length.max()) == (2, 10)
    assert runs.shared(1) == runs.shared(20)


@pytest.mark.parametrize(("kind", "from_the_start"), [("dying", False), ("dead", True)])
def test_lost_electrodes_stay_lost(kind, from_the_start):
    runs = draw(kind, share=0.2)
    assert len(set(runs.channel)) == 4
    assert (runs.stop == 30000).all()
    assert ((runs.start == 0) == from_the_start).all()


@pytest.mark.parametrize("kind", ["spans", "dying"])
def test_epochs_are_lost_whole(kind):
    mask = draw(kind, epoch=300).to_mask(20, 0, 30000).reshape(20, -1, 300)
    assert mask.any()
    assert np.array_equal(mask.any(-1), mask.all(-1))


@pytest.mark.parametrize("shape", [(1, 50), (4, 128), (3, 1001)])
@pytest.mark.parametrize("kind", KINDS)
def test_small_recordings_are_damaged_within_their_bounds(kind, shape):
    runs = draw(kind, shape)
    assert runs == draw(kind, shape)
    assert runs.channel.max() < shape[0]
    assert runs.stop.max() <= shape[1]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="one of scattered"):
        draw("gaps")
    with pytest.raises(ValueError, match="between 0 and 1"):
        draw("spans", share=10)
