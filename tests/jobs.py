"""Real `pivit` processes on loopback, as the hosts of one job."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time

import numpy as np

from pivit_jax.training.log import read_log
from pivit_jax.weights.saved import read_model
from pivit_jax.weights.store import Store

PATIENCE = 600  # seconds, after which a process counts as hung


def environment(devices):
    return os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}


class Job:
    """Leaving the `with` block kills whatever still runs."""

    def __init__(self, words, hosts=1, devices=1, prefix=()):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        self._files = contextlib.ExitStack()
        self._logs, self.processes = [], []
        for host in range(hosts):
            flags = (
                ["--coordinator", address, "--hosts", str(hosts), "--host-id", str(host)] if hosts > 1 else []
            )
            self._logs.append(self._files.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
            command = [*prefix, sys.executable, "-m", "pivit_jax", *map(str, words), *flags]
            self.processes.append(
                subprocess.Popen(
                    command,
                    env=environment(devices),
                    stdout=self._logs[-1],
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()
            process.wait()
        self._files.close()

    def said(self, host=0):
        return os.pread(self._logs[host].fileno(), 1 << 24, 0).decode(errors="replace")

    def running(self):
        return all(process.poll() is None for process in self.processes)

    def until(self, condition, pause=0.01):
        """Waits for a condition, and returns False if a process ends first."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if not self.running():
                return False
            assert time.monotonic() < deadline, self.said()
            time.sleep(pause)
        return True

    def statuses(self):
        """Waits for every process, and checks that none leaves a child behind."""
        statuses = [process.wait(PATIENCE) for process in self.processes]
        deadline = time.monotonic() + 20
        while any(_group_lives(process.pid) for process in self.processes):
            assert time.monotonic() < deadline, "a process was left behind"
            time.sleep(0.1)
        return statuses


def _group_lives(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    return True


def finish(words, **options):
    """Runs a job to its end, and returns what its first host said."""
    with Job(words, **options) as job:
        assert set(job.statuses()) == {0}, [job.said(host) for host in range(len(job.processes))]
        return job.said()


def stages(run):
    return [*sorted((run / "stages").glob("*")), run]


def log_of(run, split="train"):
    return [line for stage in stages(run) for line in read_log(stage) if line["split"] == split]


def assert_same_run(run, other, tolerance=0.0):
    """The same losses, validation counts and weights: bit for bit, or to a relative `tolerance`."""
    losses, other_losses = ([line["loss"] for line in log_of(folder)] for folder in (run, other))
    assert losses
    np.testing.assert_allclose(losses, other_losses, rtol=tolerance)
    assert log_of(run, "validation") == log_of(other, "validation")
    assert Store(run / "best").steps() == Store(other / "best").steps()
    for which in ("last", "best"):
        arrays, expected = (read_model(folder, which).arrays for folder in (run, other))
        assert arrays.keys() == expected.keys()
        for path in expected:
            np.testing.assert_allclose(
                arrays[path], expected[path], rtol=tolerance, atol=tolerance, err_msg=path
            )
