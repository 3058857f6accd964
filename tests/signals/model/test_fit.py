"""Learning from a sample that has gaps."""

import numpy as np

from eegcomplete.signals.model.fit import fit
from eegcomplete.signals.model.sample import Sample


def test_seams_in_upsampled_data_do_not_inflate_the_model(make_raw, make_track):
    data = make_raw(40.0, 64, 160.0, blinks=False).resample(512).get_data()
    track, windows = (
        make_track(data, np.zeros(data.shape, bool), sfreq=512.0),
        data.reshape(64, 20, -1),
    )
    whole = Sample(windows, np.zeros(windows.shape, bool), np.zeros(64))
    hidden = np.zeros(windows.shape, bool)
    hidden[12, 4, -1] = hidden[12, 15, -256:] = hidden[2, 10, 0] = hidden[2, 14, :256] = True
    damaged = whole.hiding(hidden)
    clean, found = (fit(s, track, np.random.default_rng(0), evoked=False) for s in (whole, damaged))
    np.testing.assert_allclose(found.rms, clean.rms, rtol=0.3)
