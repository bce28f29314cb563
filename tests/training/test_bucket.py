"""Data and runs at gs:// addresses, served from memory on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests import bucket_server, jobs, tiny

pytestmark = pytest.mark.slow


def test_two_hosts_train_stop_and_resume_in_a_bucket(figures, tmp_path, monkeypatch, request):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        return rerun_with_only_loopback(request.node.nodeid)

    def command(data, run):
        return tiny.command("hyperformer", data, run, {"epochs": 4, "checkpoint.every_steps": 6})

    with bucket_server.serving() as (bucket, environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        for file in figures.path.iterdir():
            bucket.put(f"data/{file.name}", file.read_bytes())
        words = command("gs://bucket/data", "gs://bucket/run")
        with jobs.Job(words, hosts=2) as job:
            assert job.until(lambda: "run/metrics.jsonl" in bucket.objects), job.said(0) + job.said(1)
            job.processes[1].send_signal(signal.SIGTERM)
            assert job.statuses() == [0, 0], job.said(0) + job.said(1)
            assert "stopped at step" in job.said()
        assert "resumed at step" in jobs.finish(words, hosts=2)
        assert "top-1" in jobs.finish(["evaluate", "gs://bucket/run", "--data", "gs://bucket/data"])
        with jobs.Job([*words, "--config.seed=1"]) as job:
            assert job.statuses() == [2]
            assert "holds another run" in job.said()

    for name, (content, _) in bucket.objects.items():
        if not name.endswith("/"):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
    assert sorted(step.name for step in (tmp_path / "run/checkpoints").iterdir()) == ["18", "24"]
    jobs.finish(command(figures.path, tmp_path / "local"), hosts=2)
    jobs.assert_same_run(tmp_path / "run", tmp_path / "local")
    return None


def rerun_with_only_loopback(test):
    """Google's clients also look for their servers by other routes. In a network namespace there are none."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    inner = [sys.executable, "-m", "pytest", "-q", "-m", "slow", "--tb=short", test]
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    subprocess.run([*isolated, *inner], cwd=Path(__file__).parents[2], env=environment, check=True)
