import numpy as np
import pytest

from eegcomplete import datasets


@pytest.mark.parametrize(
    ("seconds", "n_channels", "sfreq"), [(1, 4, 128), (0.3, 256, 5000), (9.1, 19, 999.412)]
)
def test_any_size_has_distinct_positions_and_the_amplitude_of_eeg(seconds, n_channels, sfreq):
    raw = datasets.simulate(seconds, n_channels=n_channels, sfreq=sfreq, blinks=False)
    assert raw.get_data().shape == (n_channels, round(seconds * sfreq))
    assert len({tuple(channel["loc"][:3]) for channel in raw.info["chs"]}) == n_channels
    assert 5e-6 < raw.get_data().std() < 40e-6


def test_runs_of_one_subject_share_their_spatial_structure():
    first, again, run, stranger = (
        datasets.simulate(blinks=False, **options).get_data()
        for options in ({}, {}, {"random_state": 1}, {"subject": 1})
    )
    assert np.array_equal(first, again)
    assert abs(np.corrcoef(first[0], run[0])[0, 1]) < 0.2
    near, far = (np.linalg.norm(np.cov(first) - np.cov(other)) for other in (run, stranger))
    assert near < far / 2


def test_the_spectrum_falls_and_has_posterior_alpha():
    spectrum = datasets.simulate(blinks=False).compute_psd(picks="Pz", n_fft=250, verbose=False)
    power = spectrum.get_data()[0]
    assert power[2] > 2 * power[6] > 4 * power[40]
    assert power[10] > 3 * power[6]


def test_blinks_are_frontal():
    with_blinks, without = (datasets.simulate(blinks=blinks) for blinks in (True, False))
    front, back = (with_blinks.get_data(["Fp1", "O1"]) - without.get_data(["Fp1", "O1"])).max(1)
    assert front > 60e-6 > 5 * back


def test_targets_evoke_a_larger_p300():
    epochs = datasets.simulate_epochs(400, n_channels=8, sfreq=100, blinks=False)
    assert (len(epochs["standard"]), len(epochs["target"])) == (300, 100)
    standard, target = (epochs[name].get_data("Pz", tmin=0.3, tmax=0.4) for name in epochs.event_id)
    assert target.mean() - standard.mean() > 4e-6


@pytest.mark.parametrize("options", [{"n_channels": 300}, {"duration": 0}, {"sfreq": -1}])
def test_impossible_sizes_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        datasets.simulate(**options)
