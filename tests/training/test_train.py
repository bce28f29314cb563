"""`pivit train`, `evaluate` and `predict`, as a user runs them."""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pivit_jax
from pivit_jax.cli import main
from pivit_jax.data import synthetic
from pivit_jax.data.preparation import Preparation
from pivit_jax.data.prepare import write_dataset
from pivit_jax.inference.evaluate import predictions
from pivit_jax.layouts import load_layout
from pivit_jax.tasks.loading import load_model
from pivit_jax.training.checkpoints import Checkpoints
from pivit_jax.training.folder import exclusive
from pivit_jax.weights.saved import read_model
from pivit_jax.weights.store import Store
from tests import tiny
from tests.jobs import assert_same_run, log_of


def variant(figures, folder, change, class_names=None, layout=synthetic.LAYOUT):
    """`figures` with each sample changed, or left out where `change` gives None."""
    samples = list(filter(None, (change(figures[index]) for index in range(len(figures)))))
    splits = {
        name: [s.id for s in samples if (s.camera == 3) == (name == "test")] for name in ("train", "test")
    }
    names = class_names or figures.class_names
    return write_dataset(
        samples,
        folder,
        name="variant",
        class_names=names,
        layout=layout,
        preparation=Preparation(),
        splits=splits,
    )


def without_joints(sample):
    return dataclasses.replace(sample, joints2d=None, joints3d=None)


def test_logs_hold_losses_speed_and_waiting(tiny_pivit):
    lines = log_of(tiny_pivit)
    assert [line["step"] for line in lines] == list(range(1, len(lines) + 1))
    for line in lines:
        terms = [line[f"{name}_loss"] for name in ("class", "sim2d", "sim3d_global", "sim3d_class")]
        assert line["loss"] == pytest.approx(sum(terms), rel=1e-5)
        assert min(*terms, line["clips_per_second"], line["mfu"]) > 0
        assert 0 <= line["data_wait_seconds"] <= line["step_seconds"]
    assert [line["epoch"] for line in log_of(tiny_pivit, "validation")] == [1, 2]
    events = EventAccumulator(str(tiny_pivit / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(
        [line["loss"] for line in log_of(tiny_pivit)]
    )
    assert len(events.Scalars("validation/top1")) == 2


def test_evaluation_needs_no_poses_and_counts_each_video_once(tiny_pivit, figures, tmp_path, capsys):
    videos = variant(figures, tmp_path / "videos", without_joints)
    assert main(["evaluate", str(tiny_pivit), "--data", str(videos.path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["samples"] == np.sum(result["confusion"]["counts"]) == 18
    assert result["confusion"] == pivit_jax.evaluate(tiny_pivit, figures.path)["confusion"]


def test_scores_are_the_mean_over_views(tiny_pivit, figures):
    model, index = pivit_jax.load(tiny_pivit), figures.protocol().indices("test")[-1]
    views = model.task.examples.views(figures[index])
    assert len(views["video"]) == 2
    scores = predictions(load_model(tiny_pivit), figures, figures.protocol(), "test").scores
    np.testing.assert_allclose(scores[-1], jax.nn.softmax(model.logits(**views)).mean(0), atol=1e-5)


def test_a_skeleton_model_misses_samples_without_joints_unless_fused(
    tiny_teacher, tiny_pivit, figures, tmp_path
):
    data = variant(figures, tmp_path / "data", lambda s: without_joints(s) if s.subject == 0 else s).path
    alone, fused = (
        pivit_jax.evaluate(tiny_teacher, data),
        pivit_jax.evaluate([tiny_teacher, tiny_pivit], data),
    )
    assert (alone["samples"], alone["without_input"], fused["without_input"]) == (18, 6, 0)


def test_an_interrupted_run_resumes_bit_for_bit(tiny_teacher, figures, tmp_path, monkeypatch, capsys):
    save = Checkpoints.save

    def crash_at_step_nine(self, step, state):
        if step == 9:
            raise KeyboardInterrupt
        save(self, step, state)

    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", crash_at_step_nine)
        assert main(tiny.command("hyperformer", figures.path, "./run", {"checkpoint.every_steps": 3})) == 130
    assert main(tiny.command("hyperformer", figures.path, "./run", {"loader.threads": 1})) == 0
    assert "resumed at step 6" in capsys.readouterr().err
    assert_same_run(tmp_path / "run", tiny_teacher)


@pytest.mark.parametrize("damage", ["truncate", "flip", "delete"])
def test_a_damaged_checkpoint_is_passed_over(tiny_pivit, tiny_teacher, figures, tmp_path, capsys, damage):
    run = shutil.copytree(tiny_pivit, tmp_path / "run")
    newest, earlier = Store(run / "checkpoints").steps()
    files = [
        file for file in (run / "checkpoints" / str(newest) / "variables").rglob("d/*") if file.is_file()
    ]
    for file in files:
        content = file.read_bytes()
        file.write_bytes(
            content[:99] if damage == "truncate" else content[:99] + bytes(b ^ 1 for b in content[99:])
        )
        if damage == "delete":
            file.unlink()
    assert main(tiny.command("pivit", figures.path, run, {"teacher": tiny_teacher})) == 0
    said = capsys.readouterr().err
    assert f"{newest}: damaged checkpoint" in said
    assert f"resumed at step {earlier}" in said
    assert "using the cached features" in said
    assert_same_run(run, tiny_pivit)


def test_a_non_finite_loss_stops_the_run_and_leaves_finite_weights(figures, tmp_path, refusal):
    settings = {"optimizer.name": "sgd", "optimizer.learning_rate": 1e9, "checkpoint.every_steps": 1}
    assert "not finite at step" in refusal(
        *tiny.command("hyperformer", figures.path, tmp_path / "run", settings)
    )
    assert all(np.isfinite(x).all() for x in read_model(tmp_path / "run", "last").arrays.values())


def test_fine_tuning_starts_afresh_with_a_new_head(tiny_pivit, figures, tmp_path, capsys):
    two = variant(
        figures, tmp_path / "two", lambda s: without_joints(s) if s.label < 2 else None, ["a", "b"], None
    )
    settings = tiny.NO_POSES | {"epochs": 1, "video.frames": 4, "optimizer.rates": (("^backbone", 0.0),)}
    assert (
        main([*tiny.command("pivit", two.path, tmp_path / "run", settings), "--init", str(tiny_pivit)]) == 0
    )
    said = capsys.readouterr().err
    for report in ("replaced with fresh weights: head", "dropped: sim2d_0", "resized: backbone/times"):
        assert report in said
    assert "resumed" not in said
    assert log_of(tmp_path / "run")[0]["step"] == 1
    before, after = (read_model(run).arrays for run in (tiny_pivit, tmp_path / "run"))
    np.testing.assert_array_equal(
        after["params/backbone/times"], before["params/backbone/times"].repeat(2, 0)
    )
    assert after["params/head/bias"].shape == (2,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 1}, "unknown config key 'epoch': did you mean 'epochs'?"),
        ({"data.protocol": "xsub"}, "unknown protocol 'xsub'"),
        ({"data.layout": "ntu"}, "layout is 'jhmdb' (15 joints), but the config's is 'ntu' (25 joints)"),
        ({"init": "no/such/weights.pyth"}, "no/such/weights.pyth: no such file"),
        ({"sim3d.layers": (1,)}, "give --teacher"),
        ({"sim3d.layers": (1,), "teacher": "nowhere"}, "nowhere: no such run"),
        ({"sim2d.layers": (2,)}, "'sim2d.layers' is (2,), but must be block numbers from 0 to 1"),
        ({"model.heads": 3}, "a divisor of the width"),
        ({"accumulate": 3}, "'batch_size' is 8, but must be a multiple"),
        ({"mesh.fsdp": 2}, "must divide the 1 device"),
    ],
)
def test_a_wrong_setting_gets_one_line(figures, tmp_path, refusal, settings, message):
    assert message in refusal(
        *tiny.command("pivit", figures.path, tmp_path / "run", tiny.NO_POSES | settings)
    )


def test_wrong_data_gets_one_line(tiny_teacher, figures, tmp_path, refusal):
    def evaluating(change, **options):
        data = variant(figures, tmp_path / str(len(list(tmp_path.iterdir()))), change, **options)
        return refusal("evaluate", tiny_teacher, "--data", data.path)

    assert "nowhere: no such folder" in refusal("evaluate", tiny_teacher, "--data", "nowhere")
    assert "nowhere: no such run" in refusal("evaluate", "nowhere", "--data", figures.path)
    assert "its 6 classes are not the 7" in evaluating(lambda s: s, class_names=[*figures.class_names, "new"])
    assert "has no 3D joints" in evaluating(without_joints)
    assert "is 'jhmdb' (15 joints), but the data's is 'uwa3d'" in evaluating(
        lambda s: s, layout=load_layout("uwa3d")
    )


def test_a_used_folder_is_never_overwritten(tiny_teacher, figures, tmp_path, refusal):
    run = shutil.copytree(tiny_teacher, tmp_path / "run")

    def content():
        return {file: file.read_bytes() for file in run.rglob("[!.]*") if file.is_file()}

    before = content()
    assert "seed was 0, and is now 1" in refusal(*tiny.command("hyperformer", figures.path, run, {"seed": 1}))
    other = variant(figures, tmp_path / "other", lambda s: s if s.subject else None)
    assert "the data was" in refusal(*tiny.command("hyperformer", other.path, run))
    with exclusive(run):
        assert "another job is training here" in refusal(*tiny.command("hyperformer", figures.path, run))
    assert "exists and is not a run" in refusal(*tiny.command("hyperformer", figures.path, other.path))
    assert "already exists" in refusal("import", tiny_teacher, "--out", run)
    assert content() == before
