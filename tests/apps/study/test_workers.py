import contextlib
import os
import subprocess
import sys
import time

import distributed
import pandas as pd
import psutil
import pytest

import eegcomplete

# Dies without any cleaning up, with the second recording's data written but not yet in place.
KILLED = """
import os, sys
import eegcomplete
from eegcomplete.apps.study import derivative

write = derivative.write_recording
def write_and_die(raw, log, marks, source, *rest):
    write(raw, log, marks, source, *rest)
    if "run-02" in source.path.name:
        os._exit(9)
derivative.write_recording = write_and_die
eegcomplete.repair_bids(*sys.argv[1:], report=False)
"""


def contents(out):
    """Return every file's bytes, but only the names of logs: HDF5 stamps the time."""
    files = (path for path in out.rglob("*") if path.is_file())
    return {p.relative_to(out): p.suffix == ".h5" or p.read_bytes() for p in files}


@pytest.fixture(scope="module")
def serial(pristine, tmp_path_factory):
    out = tmp_path_factory.mktemp("serial")
    assert not eegcomplete.repair_bids(pristine, out, report=False).failed
    return contents(out)


def test_a_rerun_after_a_kill_does_only_what_is_left(pristine, out, serial):
    assert subprocess.run([sys.executable, "-c", KILLED, pristine, out]).returncode == 9
    assert len(list(out.glob("sub-01/ses-a/eeg/*.vhdr"))) == 1
    done = []
    result = eegcomplete.repair_bids(pristine, out, report=False, callback=done.append)
    assert [each.recording for each in done] == [each.recording for each in result.recordings[1:]]
    assert contents(out) == serial


def test_local_processes_give_the_serial_result(pristine, out, serial):
    eegcomplete.repair_bids(pristine, out, report=False, n_jobs=2)
    assert contents(out) == serial


def test_workers_end_with_a_killed_command(pristine, out):
    # The callback holds the command, while its workers live, until it is killed.
    code = (
        "import sys, eegcomplete\neegcomplete.repair_bids(*sys.argv[1:], n_jobs=2, report=False, "
    )
    code += "callback=lambda result: (print(flush=True), input()))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code, pristine, out], **pipes) as command:
        command.stdout.readline()
        workers = psutil.Process(command.pid).children()
        command.kill()

    def lives(worker):
        with contextlib.suppress(psutil.NoSuchProcess):
            return worker.status() != psutil.STATUS_ZOMBIE

    for _ in range(100):
        if alive := list(filter(lives, workers)):
            time.sleep(0.1)
    for worker in alive:
        worker.kill()
    assert len(workers) >= 2
    assert not alive


def test_a_cluster_that_loses_a_worker_gives_the_serial_result(pristine, out, serial, tmp_path):
    token = tmp_path / "nobody has died"
    token.touch()

    class DieInTheFirstJob(distributed.WorkerPlugin):  # local, so that it is pickled by value
        def transition(self, key, start, finish, **kwargs):
            if finish == "executing":
                with contextlib.suppress(FileNotFoundError):
                    token.unlink()
                    os._exit(9)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.register_plugin(DieInTheFirstJob())
        result = eegcomplete.repair_bids(
            pristine, out, report=False, scheduler=cluster.scheduler_address
        )
    assert not token.exists()
    assert list(pd.read_table(result.summary).status) == ["done"] * 4
    assert contents(out) == serial
