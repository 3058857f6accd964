"""Slow work holds up no chunk before it is due."""

import pickle
from threading import Event

from eegcomplete.signals.online.deferred import Deferred


def test_a_stream_goes_on_while_the_work_is_unfinished():
    allowed = Event()
    job = Deferred(lambda: allowed.wait(60), 20, 1000.0)
    job.advance(10)
    assert not job.due
    allowed.set()
    job = pickle.loads(pickle.dumps(job))
    job.advance(10)
    assert job.due
    assert job.result() is True
