"""Recordings as tensors, and back."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from eegcomplete import from_tensor, to_tensor


def test_raw_of_any_length(raw, with_channels):
    with_channels(raw, STI=("stim", np.arange(2000))).crop(0, 19.26)
    raw[2, 310] = np.nan
    raw.info["bads"] = [raw.ch_names[5]]
    tensor, missing = to_tensor(raw)
    assert tensor.shape == missing.shape == (16, 100, 20)
    assert_array_equal(tensor[:, :, 7], raw.get_data()[:16, 700:800])
    assert missing[5].all()
    assert_array_equal(np.delete(missing, 5, 0), np.delete(np.isnan(tensor), 5, 0))
    assert_array_equal(from_tensor(tensor, raw).get_data(), raw.get_data())
    doubled = from_tensor(2 * to_tensor(raw, segment=0.37)[0], raw)
    assert_array_equal(doubled.get_data(), raw.get_data() * np.r_[[2] * 16, 1][:, None])


def test_epochs_are_the_segments(epochs):
    before = epochs.get_data()
    tensor, _ = to_tensor(epochs)
    assert_array_equal(tensor, before.transpose(1, 2, 0))
    assert_array_equal(from_tensor(-tensor, epochs).get_data(), -before)
    assert_array_equal(epochs.get_data(), before)
    with pytest.raises(ValueError, match="Leave out segment"):
        to_tensor(epochs, segment=0.5)


def test_evoked_and_picks(epochs):
    evoked = epochs.average()
    tensor, _ = to_tensor(evoked, picks=["Pz", "Fz"])
    assert tensor.shape == (2, len(evoked.times), 1)
    assert_array_equal(from_tensor(tensor, evoked, picks=["Pz", "Fz"]).data, evoked.data)
    with pytest.raises(ValueError, match=r"expected .* \(16, "):
        from_tensor(tensor, evoked)
