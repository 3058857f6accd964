import numpy as np
from scipy.signal import butter, sosfiltfilt

from eegcomplete.signals.model.autoregression import lag_covariance, shorten, whitening_filters


def test_kinks_at_the_ends_of_low_passed_windows_leave_a_stable_filter_of_the_same_power():
    white = np.random.default_rng(0).standard_normal((4, 6400))
    windows = sosfiltfilt(butter(8, 0.3, output="sos"), white).reshape(4, 20, 320).swapaxes(0, 1)
    windows[3, :, -2:] += [4, 2]
    filters = whitening_filters(lag_covariance(windows, 48))
    assert shorten(filters, 0)[1].all()
    power = np.mean(np.abs(np.fft.rfft(filters, 4096)) ** -2, axis=1)
    np.testing.assert_allclose(power, windows.var((0, 2)), rtol=0.5)
