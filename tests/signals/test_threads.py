"""Work on several threads keeps its order, and stops at an error."""

import time

import pytest

from eegcomplete.signals.threads import both, each


def test_results_keep_their_order():
    assert each(lambda n: time.sleep(0.001 * (n % 3)) or n, range(20)) == list(range(20))
    assert both(lambda: 1, lambda: each(abs, [-2, -3])) == (1, [2, 3])


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_cancels_what_is_left(failing):
    done = []

    def work(number):
        time.sleep(0.01)
        if number == failing:
            raise KeyError(number)
        done.append(number)

    with pytest.raises(KeyError):
        each(work, range(1000))
    assert len(done) < 900
