import contextlib
import csv
import os
import signal
import statistics
import types

import numpy as np
import pytest

import pivit_jax
from pivit_jax.analysis.studies import STUDIES, runs
from pivit_jax.analysis.studies.bases import ROLES
from pivit_jax.analysis.studies.table import Result, Table
from pivit_jax.cli import main
from pivit_jax.config import load_config, override
from pivit_jax.data.benchmarks import benchmark
from pivit_jax.inference import pose_estimation
from pivit_jax.training.checkpoints import Checkpoints
from tests import tiny
from tests.data import rawfiles

BRIEF = {"epochs": 1, "evaluation.every_epochs": 0}
TWO_STREAMS = {
    "skeleton.frames": 8,
    "invariant.voters": 1,
    "invariant.width": 8,
    "invariant.depth": 0,
    "context.width": 0.05,
    "context.last": "conv_2b",
    "context.features": 4,
    "video.frames": 4,
    "video.size": 16,
    "stage_order": (),
    "optimizer.rates": (),
    "loss.streams": 0.5,
}


@pytest.fixture(scope="module")
def bases():
    return {
        "video": tiny.config("pivit", BRIEF),
        "hyperformer": tiny.config("hyperformer", BRIEF),
        "binary": tiny.config("cvar", BRIEF | {"skeleton.clips": 2}),
        "invariant": load_config("cvar_demo", BRIEF | {"skeleton.frames": 8}),
        "two_stream": load_config("cvar_jhmdb_small", BRIEF | TWO_STREAMS),
    }


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.fixture
def toy_estimator(monkeypatch):
    """Stands in for the two downloaded models: everyone has the same pose."""
    pose = np.random.default_rng(0).uniform(0.3, 0.7, (33, 5))
    landmarker = types.SimpleNamespace(landmarks=lambda crop, person, afresh: pose)
    monkeypatch.setattr(pose_estimation, "PersonDetector", lambda: rawfiles.bright_boxes)
    monkeypatch.setattr(pose_estimation, "start_blazepose", lambda: contextlib.nullcontext(landmarker))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == "pivit" else pytest.mark.slow) for name in STUDIES],
)
def test_every_study_runs(name, figures, bases, workdir, toy_estimator):
    table = pivit_jax.study(name, figures.path, workdir, seeds=1, bases=bases)
    with (workdir / f"{name}.csv").open(encoding="utf-8-sig") as stream:
        records = list(csv.DictReader(stream))
    assert [float(record["mean"]) for record in records] == [result.mean for result in table.results]
    assert (workdir / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert all(f"| {record['row']} |" in (workdir / f"{name}.md").read_text("utf-8") for record in records)
    assert not any(record["row"].startswith(("=", "+", "-", "@")) for record in records)
    assert not STUDIES[name].timed or min(result.x for result in table.results) > 0

    # Each row's runs really have its settings, and the figure is what `evaluate` gives for them.
    rows = STUDIES[name].rows(bases[STUDIES[name].role])
    for row, result in zip(rows, table.results, strict=True):
        for arm, run in zip(row.arms, result.runs, strict=True):
            card = pivit_jax.load(workdir / run).card
            assert {key: card.settings[key] for key in arm.settings} == dict(arm.settings)
            assert (card.layout.name == "coco") == arm.estimated_poses
    again = pivit_jax.evaluate(
        [workdir / run for run in result.runs], card.trained_on["path"], settings=row.at_test
    )
    assert result.scores == [again["top1"]]


@pytest.mark.parametrize("name", STUDIES)
def test_rows_differ_and_fit_the_default_configs_and_the_papers_benchmarks(name):
    rows = STUDIES[name].rows(load_config(ROLES[STUDIES[name].role][1]))
    assert len({repr((row.arms, row.at_test)) for row in rows}) == len(rows)
    for arm in {repr(arm): arm for row in rows for arm in row.arms}.values():
        assert override(load_config(ROLES[arm.role][1]), arm.settings).task == ROLES[arm.role][0]
    for data, protocol in (key.split("/") for row in rows for key in row.paper):
        assert protocol in benchmark(data)["protocols"]


def test_a_stopped_study_resumes_and_a_finished_one_trains_nothing(figures, tmp_path, monkeypatch, capsys):
    (tmp_path / "base.py").write_text(
        f"from tests import tiny\nget_config = lambda: tiny.config('cvar', {BRIEF | {'skeleton.clips': 2}})"
    )
    words = ["study", "cvar_clips", "--data", str(figures.path), "--workdir", str(tmp_path), "--seeds", "2"]
    words += ["--base", str(tmp_path / "base.py"), "--config.checkpoint.every_steps=2"]
    save = Checkpoints.save
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", lambda *call: (os.kill(os.getpid(), signal.SIGTERM), save(*call)))
        assert main(words) == 0
    assert capsys.readouterr().out == ""

    assert main(words) == 0
    first = capsys.readouterr()
    assert "resumed at step 3" in first.err
    with (tmp_path / "cvar_clips.csv").open(encoding="utf-8-sig") as stream:
        for record in csv.DictReader(stream):
            assert [run[-5:] for run in record["runs"].split()] == ["seed0", "seed1"]
            seeds = [float(score) for score in record["seeds"].split()]
            assert float(record["spread"]) == pytest.approx(statistics.stdev(seeds), abs=0.01)

    monkeypatch.setattr(runs, "train", None)
    assert main(words) == 0
    assert capsys.readouterr().out == first.out == (tmp_path / "cvar_clips.md").read_text("utf-8")


def test_mistakes_are_refused_before_anything_trains(figures, tmp_path, refusal):
    place = ["--data", figures.path, "--workdir", tmp_path]
    assert "did you mean 'pivit_noise" in refusal("study", "pivit_nois", *place).replace("joint_", "")
    assert "must be of task 'pivit'" in refusal("study", "pivit", *place, "--base", "cvar_demo")
    assert "unknown role 'taecher'" in refusal("study", "pivit", *place, "--base", "taecher=cvar_demo")
    assert "nowhere: no such run" in refusal(
        "study", "pivit", *place, "--base", "pivit_demo", "--teacher", "nowhere"
    )
    assert "needs --data" in refusal("study", "pivit")
    assert not list(tmp_path.iterdir())


def test_the_table_gives_the_mean_the_spread_and_the_papers_figure():
    results = [Result("Joints", None, 98.5, [90.0, 92.0, 94.0]), Result("Limbs", None, None, [91.0])]
    text = Table(STUDIES["cvar_limbs"], "<b>|/view3", "test", "top1", results).markdown()
    assert "| Joints | 92.0 ± 2.0 | 3 | 98.5 |\n| Limbs | 91.0 | 1 |  |" in text
    assert r"\<b\>\|/view3" in text
