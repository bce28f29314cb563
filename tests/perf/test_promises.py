"""What `docs/performance.md` promises that is not a timing."""

import collections
import re

import chex
import jax
import numpy as np
import pytest

import pivit_jax
from pivit_jax.perf.analyze import analyze
from pivit_jax.tasks.nominal import nominal_task
from pivit_jax.training.mesh import make_mesh
from pivit_jax.training.program import Program
from tests import jobs, tiny


def test_nothing_compiles_twice_in_a_run_whose_sets_do_not_fill_their_last_batch(figures, tmp_path, caplog):
    config = tiny.config("hyperformer", {"epochs": 3, "batch_size": 7})
    assert all(len(figures.protocol().indices(split)) % 7 for split in ("train", "validation"))
    with jax.log_compiles():
        pivit_jax.train(config, figures.path, tmp_path / "run")
    compiled = collections.Counter(re.findall(r"Finished XLA compilation of jit\((\w+)\)", caplog.text))
    assert (compiled["__call__"], compiled["class_scores"]) == (1, 1)


def test_a_second_predict_reuses_the_compiled_program(tiny_pivit, figures, tmp_path, monkeypatch):
    (tmp_path / "clip.mp4").write_bytes(figures[0].video)
    monkeypatch.setenv("PIVIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    monkeypatch.delenv("XLA_FLAGS")  # programs that compile in a blink are not kept
    first, second = (jobs.finish(["predict", tiny_pivit, tmp_path / "clip.mp4"]) for _ in range(2))
    assert ["cache hit for 'jit_class_scores'" in said for said in (first, second)] == [False, True]


def test_remat_saves_memory_and_changes_no_weight():
    rng, results = np.random.default_rng(0), []
    settings = {
        "model.depth": 4,
        "model.drop_path": 0.0,
        "video.size": 64,
        "optimizer.name": "sgd",
        **tiny.NO_POSES,
    }
    tasks = [nominal_task(tiny.config("pivit", settings | {"remat": remat})) for remat in (False, True)]
    batch = {key: rng.uniform(0, 2, x.shape).astype(x.dtype) for key, x in tasks[0].blank_batch(8).items()}
    for task in tasks:
        program = Program(task, make_mesh(1, 1), steps_per_epoch=1)
        step = program.step.lower(program.abstract_state, batch).compile()
        results.append((step.memory_analysis().temp_size_in_bytes, step(program.start({}), batch)[0]))
    (plain_bytes, plain), (remat_bytes, remat) = results
    assert remat_bytes < plain_bytes / 2
    chex.assert_trees_all_close(remat, plain, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_pivit_b_trains_on_eight_clips_of_sixteen_frames_in_16_gb(tmp_path):
    config = pivit_jax.load_config("pivit_ntu60_xsub", {"batch_size": 8, "accumulate": 1, "remat": True})
    assert (config.video.frames, config.video.size, config.model.width) == (16, 224, 768)
    peak = analyze(config, tmp_path)["memory_per_device"]["peak"]
    print(f"{peak / 1e9:.1f} GB in float32")
    assert peak < 16e9


@pytest.mark.slow
def test_the_loss_in_fp8_follows_that_in_bfloat16(figures, tmp_path, monkeypatch):
    shared = {"sim3d.layers": (), "data.train_split": "trainval", "log_every": 27}
    shared |= {"epochs": 5, "data.repeats": 16, "optimizer.warmup_epochs": 0.3}
    monkeypatch.delenv("XLA_FLAGS")

    def losses(name, settings):
        flags = tiny.flags(shared | settings)
        jobs.finish(["train", "pivit_demo", "--data", figures.path, "--workdir", tmp_path / name, *flags])
        return np.array([line["loss"] for line in jobs.log_of(tmp_path / name)])

    # From scratch, any rounding moves the step at which the loss leaves its first plateau.
    losses("start", {})
    later = {"init": tmp_path / "start", "precision": "bfloat16", "optimizer.learning_rate": 1e-3}
    plain, rounded = losses("bfloat16", later), losses("fp8", later | {"model.fp8": True})
    print(f"bfloat16 {plain.round(3)}\nfp8      {rounded.round(3)}")
    assert plain[-1] < 0.9 * plain[0]
    assert 0 < np.abs(rounded / plain - 1).max() < 0.05
