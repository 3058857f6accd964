import numpy as np
import pytest

from eegcomplete import datasets
from eegcomplete.signals.damage import KINDS

MAKERS = {
    "raw": lambda: datasets.simulate(10, n_channels=8),
    "epochs": lambda: datasets.simulate_epochs(6, n_channels=8),
    "evoked": lambda: datasets.simulate_epochs(6, n_channels=8).average(),
}


@pytest.mark.parametrize("kind", [*KINDS, ["spans", "dead"], {"packets": 0.2}], ids=str)
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_exactly_the_masked_samples_of_a_copy_are_hidden(make, kind):
    inst = make().set_channel_types({"Fp1": "eog"})
    inst.info["bads"] = ["Cz"]
    damaged, missing = datasets.damage(inst, kind)
    before, after = (each.get_data(picks=inst.ch_names) for each in (inst, damaged))
    assert np.isfinite(before).all()
    assert np.array_equal(after, np.where(missing, np.nan, before), equal_nan=True)
    by_channel = dict(zip(inst.ch_names, np.moveaxis(missing, -2, 0), strict=True))
    assert missing.any()
    assert not by_channel["Fp1"].any()
    assert set(damaged.info["bads"]) == {"Cz"} | {n for n, m in by_channel.items() if m.all()}


def test_an_array_is_refused():
    with pytest.raises(TypeError, match="Raw, Epochs or Evoked"):
        datasets.damage(np.zeros((4, 100)))
