import numpy as np

from eegcomplete.signals.blocks import Block
from eegcomplete.signals.fill.check import regress
from eegcomplete.signals.fill.conditional import believe
from eegcomplete.signals.outcome import Settings
from eegcomplete.signals.pipeline import learn
from eegcomplete.signals.runs import Runs


def test_a_regression_ignores_the_fills_of_its_donors(make_raw, make_track):
    data = make_raw(blinks=False).get_data()
    missing, block = np.zeros(data.shape, bool), Block.of(np.array([data.shape[1]]))
    model = learn([make_track(data, missing)], Settings())[0]
    missing[7, 800:1200] = missing[[6, 8], 950:1050] = True
    believed, fills = believe(model, data, missing, block), []
    for wild in (0, 1e-3):
        filled = believed.data.copy()
        filled[[6, 8], 950:1050] += wild
        regress(model, believed.examined, filled, block, Runs.of(7, 800, 1200))
        fills.append(filled[7])
    np.testing.assert_allclose(*fills, atol=1e-12)
    assert np.corrcoef(fills[0][800:1200], data[7, 800:1200])[0, 1] > 0.7
