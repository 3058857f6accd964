"""Work on several threads keeps its order, and stops at an error."""

import time
from contextvars import Context

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from eegcomplete.signals.threads import both, each, own_threads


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


def test_calls_that_overlap_give_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        before, calls = threadpool_info(), [(Context(), own_threads()) for _ in range(2)]
        assert len({context.run(call.__enter__) for context, call in calls}) == 1
        for context, call in calls:  # the first to start is the first to end
            context.run(call.__exit__, None, None, None)
        assert threadpool_info() == before
