"""Which stretches teach nothing false about a lost channel."""

import numpy as np
import pytest

from eegcomplete.signals.learn.support import supported
from eegcomplete.signals.robust.screen import Screen
from eegcomplete.signals.windows import Windows

WINDOWS = Windows.over(np.full(30, 200), 100.0)  # seven in each stretch


def left_out(loud, lost=np.s_[70:140, 0], unexplained=0.05):
    power, gone = np.ones((210, 8)), np.zeros((210, 8), bool)
    power[loud], gone[lost] = 50, True
    unused = np.empty(0)
    found = Screen(WINDOWS, gone, unused, unused, power, unexplained * power, unused, unused)
    return np.flatnonzero(~supported(found)).tolist()


def test_a_shared_state_that_lies_within_a_loss_is_left_out():
    assert left_out(np.s_[70:91, 1:3]) == [10, 11, 12]


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"loud": np.s_[70:91, 1:3], "unexplained": 1}, id="the screen finds it"),
        pytest.param({"loud": np.s_[70:75, 1:3]}, id="it is brief"),
        pytest.param({"loud": np.s_[70:91]}, id="all channels are loud"),
        pytest.param({"loud": np.s_[70:112, 1:3], "lost": np.s_[70:84, 0]}, id="mostly seen"),
        pytest.param({"loud": np.s_[::7, 1:3], "lost": np.s_[70:, 0]}, id="seen as often"),
    ],
)
def test_other_loud_states_are_learned(case):
    assert not left_out(**case)
