"""The same run on other devices, meshes and hosts. Hosts are real processes on loopback."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

import pivit_jax
from pivit_jax.cli import main
from tests import jobs, tiny
from tests.soak import soak

TASKS = ["pivit", "cvar"]
# Adam would blow the rounding of a near-zero gradient up to a whole step. Wider layers get sharded.
PLAIN = {"optimizer.name": "sgd", "optimizer.learning_rate": 0.02, "epochs": 1}
WIDE = {"pivit": {"model.width": 64}, "cvar": {}}
ROUNDING = 2e-4


def quick_only(task, *rest, quick=True):
    return pytest.param(task, *rest, marks=[] if quick else pytest.mark.slow)


@pytest.fixture(scope="module")
def settings(tiny_teacher):
    return lambda task: PLAIN | WIDE[task] | ({"teacher": tiny_teacher} if task == "pivit" else {})


@pytest.fixture(scope="module")
def on_one_device(figures, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_device")

    def run(task):
        if not (folder / task).exists():
            assert main(tiny.command(task, figures.path, folder / task, settings(task))) == 0
        return folder / task

    return run


@pytest.mark.parametrize(
    ("task", "hosts", "devices", "fsdp", "tensor"),
    [
        quick_only(task, *layout, quick=(task, layout) in [("pivit", (1, 8, 2, 2)), ("cvar", (2, 2, 2, 1))])
        for task in TASKS
        for layout in [(1, 8, 1, 1), (1, 8, 8, 1), (1, 8, 1, 2), (1, 8, 2, 2), (2, 2, 2, 1)]
    ],
)
def test_every_mesh_learns_the_same(
    figures, settings, on_one_device, tmp_path, task, hosts, devices, fsdp, tensor
):
    mesh = {"mesh.fsdp": fsdp, "mesh.tensor": tensor}
    jobs.finish(
        tiny.command(task, figures.path, tmp_path / "run", settings(task) | mesh),
        hosts=hosts,
        devices=devices,
    )
    jobs.assert_same_run(tmp_path / "run", on_one_device(task), ROUNDING)


@pytest.mark.parametrize("task", [quick_only("pivit"), quick_only("cvar", quick=False)])
def test_evaluation_counts_do_not_depend_on_the_devices(figures, on_one_device, task):
    said = jobs.finish(["evaluate", on_one_device(task), "--data", figures.path, "--json"], devices=8)
    result = json.loads(said.splitlines()[-1])
    assert result["samples"] % 8
    assert result == pivit_jax.evaluate(on_one_device(task), figures.path)


@pytest.mark.parametrize("task", [quick_only("pivit", quick=False), quick_only("cvar")])
def test_a_run_stopped_on_two_hosts_resumes_on_one_with_workers(figures, settings, tmp_path, task):
    longer = settings(task) | {"data.repeats": 3}
    with jobs.Job(tiny.command(task, figures.path, tmp_path / "run", longer | {"mesh.fsdp": 2}), 2, 2) as job:
        assert job.until(lambda: (tmp_path / "run").exists() and jobs.log_of(tmp_path / "run")), job.said()
        job.processes[1].send_signal(signal.SIGTERM)
        assert job.statuses() == [0, 0]
        assert "stopped at step" in job.said(0)
        assert "step/s" not in job.said(1)
    said = jobs.finish(tiny.command(task, figures.path, tmp_path / "run", longer | {"loader.workers": 2}))
    assert "resumed at step" in said
    assert main(tiny.command(task, figures.path, tmp_path / "unbroken", longer)) == 0
    jobs.assert_same_run(tmp_path / "run", tmp_path / "unbroken", 5 * ROUNDING)


@pytest.mark.parametrize(
    ("task", "hosts"),
    [quick_only(task, hosts, quick=(task, hosts) == ("pivit", 1)) for task in TASKS for hosts in (1, 2)],
)
def test_a_killed_run_ends_as_an_unbroken_one(figures, tiny_teacher, tmp_path, task, hosts):
    teacher = {"teacher": tiny_teacher} if task == "pivit" else {}
    assert soak(task, figures.path, tmp_path, 3, hosts, settings=teacher).total() == 3


def test_a_full_disk_is_named_and_the_run_goes_on_afterwards(figures, tiny_teacher, tmp_path, refusal):
    """The checkpoints lie on a small file system, which needs the right to mount one."""
    run = shutil.copytree(tiny_teacher, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    disk = run / "checkpoints"
    disk.mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk]).returncode
    ):
        pytest.skip("cannot mount a small file system")
    try:
        earlier = min(int(step.name) for step in (tiny_teacher / "checkpoints").iterdir())
        shutil.copytree(tiny_teacher / "checkpoints" / str(earlier), disk / str(earlier))
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 8192))
        line = refusal(*tiny.command("hyperformer", figures.path, run))
        assert f"cannot save a checkpoint (No space left on device); step {earlier} is intact" in line
        (disk / "filler").unlink()
        assert main(tiny.command("hyperformer", figures.path, run)) == 0
        jobs.assert_same_run(run, tiny_teacher)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_one_host_opens_no_socket(figures, tmp_path):
    import psutil

    with jobs.Job(tiny.command("hyperformer", figures.path, tmp_path / "run", {"epochs": 500})) as job:
        process, seen = psutil.Process(job.processes[0].pid), []
        assert job.until(
            lambda: (
                seen.extend(process.net_connections("inet")) or (tmp_path / "run" / "best" / "12").exists()
            )
        )
        assert seen == []


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_host_memory_is_flat_over_ten_thousand_steps(figures, tiny_teacher, tmp_path, task):
    import psutil

    long = {"epochs": 30, "batch_size": 2, "data.repeats": 25, "log_every": 100}
    long |= {"teacher": tiny_teacher} if task == "pivit" else {"stage_order": ()}
    with jobs.Job(tiny.command(task, figures.path, tmp_path / "run", long)) as job:
        resident = []
        for step in range(2000, 12001, 2000):
            assert job.until(
                lambda step=step: any(line["step"] >= step for line in jobs.log_of(tmp_path / "run")), 1
            )
            resident.append(psutil.Process(job.processes[0].pid).memory_info().rss / 1e6)
    print(f"{task}: {resident[0]:.0f} MB at step 2,000 and {resident[-1]:.0f} MB at step 12,000")
    assert resident[-1] - resident[0] < 30
