"""CVAR's stages, on the trainer."""

import re

import jax
import numpy as np
import pytest

import pivit_jax
from pivit_jax.cli import main
from pivit_jax.config import load_config
from pivit_jax.errors import UserError
from pivit_jax.layouts import load_layout
from pivit_jax.tasks.cvar import CVARTask
from pivit_jax.tasks.loading import load_model
from pivit_jax.training.checkpoints import Checkpoints
from pivit_jax.weights.saved import read_model
from tests import tiny
from tests.jobs import assert_same_run
from tests.measures import random_like, relative_error

SHORT = {"data.protocol": "", "batch_size": 8, "skeleton.frames": 8, "rhs.iterations": 4, "log_every": 1}
PAPER = SHORT | {
    "epochs": 2,
    "dictionary.poles": 4,
    "binary.widths": (4,) * 10,
    "contrastive.width": 4,
    "stages.contrastive.batch_size": 8,
}
TWO_STREAMS = SHORT | {
    "epochs": 1,
    "context.width": 0.05,
    "context.last": "mixed_3b",
    "context.features": 8,
    "invariant.voters": 1,
    "invariant.depth": 0,
    "video.frames": 2,
    "video.size": 16,
    "stages.dynamics.data.repeats": 1,
    "stages.context.data.repeats": 1,
}


def command(figures, workdir, settings=None):
    flags = tiny.flags(PAPER | (settings or {}))
    return ["train", "cvar_nucla_paper_bi", "--data", str(figures.path), "--workdir", str(workdir), *flags]


def changed_parts(before, after):
    """The parts of the model, such as "dynamics/encoder", whose variables differ between two runs."""
    before, after = read_model(before).arrays, read_model(after).arrays
    paths = (path for path in after if not np.array_equal(before[path], after[path]))
    return {re.match(r"\w+/(dynamics/\w+|\w+)", path)[1] for path in paths}


@pytest.fixture(scope="module")
def paper_run(figures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cvar") / "run"
    assert pivit_jax.train(load_config("cvar_nucla_paper_bi", PAPER), figures.path, folder)
    return folder


@pytest.mark.slow
def test_each_stage_trains_only_its_own_parts(paper_run):
    dictionary, binariser, contrastive = (
        paper_run / "stages" / name for name in ("dictionary", "binariser", "contrastive")
    )
    assert changed_parts(dictionary, binariser) == {"dynamics/binariser"}
    assert changed_parts(binariser, contrastive) == {"dynamics/binariser", "dynamics/network", "projection"}
    assert changed_parts(contrastive, paper_run) == {
        f"dynamics/{part}" for part in ("binariser", "network", "hidden", "head")
    }


def test_pretraining_teaches_the_bi_network_which_codes_were_planted():
    settings = {"objective": "binariser", "binary.binariser": "bi", "dictionary.poles": 4}
    task = CVARTask(load_config("cvar_nucla_paper", settings), 2, load_layout("nucla"))
    params = random_like(task.variable_shapes["params"]["dynamics"]["binariser"], scale=0.1)

    @jax.jit
    def step(params, key):
        def loss(params):
            return task.loss({"params": {"dynamics": {"binariser": params}}}, {"label": np.zeros(4)}, key)[:2]

        gradients, metrics = jax.grad(loss, has_aux=True)(params)
        return jax.tree.map(lambda x, g: x - 0.05 * g, params, gradients), metrics["bits_right"]

    _, right = jax.lax.scan(step, params, jax.random.split(jax.random.key(0), 300))
    assert right[0] < 90 < 95 < right[-10:].mean()


def test_the_dictionary_stage_moves_poles_onto_the_datas_own():
    settings = {"objective": "dictionary", "dictionary.poles": 1, "dictionary.unit_norm": True}
    settings |= {"skeleton.frames": 12, "rhs.iterations": 16, "rhs.passes": 1, "contrastive.width": 0}
    task = CVARTask(load_config("cvar_nucla_paper", settings), 0, load_layout("nucla"))
    waves = (
        np.random.default_rng(0).normal(size=(20, 3, 2))
        @ [1, 1j]
        * (0.95 * np.exp(0.7j)) ** np.arange(12)[:, None, None]
    )
    batch = {"skeleton": waves.real[None, None, None], "valid": np.ones((1, 1, 1, 12, 20), bool)}

    def loss(poles):
        params = {"dynamics": {"encoder": {"poles": poles}}}
        return task.loss({"params": params}, batch, jax.random.key(0)).value

    gradient = jax.jit(jax.grad(loss))
    poles = {"radii": np.float32([1.02]), "angles": np.float32([0.5])}
    for _ in range(150):
        poles = jax.tree.map(lambda x, g: x - 0.03 * np.asarray(g), poles, gradient(poles))
    np.testing.assert_allclose([poles["radii"][0], poles["angles"][0]], [0.95, 0.7], atol=0.02)


@pytest.mark.slow
def test_a_loaded_model_takes_bare_skeletons_with_nan_for_missing_joints(paper_run):
    model = pivit_jax.load(paper_run)
    skeleton = np.random.default_rng(0).normal(size=(2, 1, 8, len(model.card.layout), 3)).astype(np.float32)
    valid = skeleton[..., 0] < 1
    masked = model.logits(skeleton=skeleton, valid=valid)
    assert relative_error(model.logits(skeleton=np.where(valid[..., None], skeleton, np.nan)), masked) < 1e-6


@pytest.mark.slow
def test_a_run_resumes_inside_an_earlier_stage(paper_run, figures, tmp_path, monkeypatch, capsys):
    save = Checkpoints.save

    def crash_in_the_third_stage(self, step, state):
        if step == 6 and (tmp_path / "run/stages/contrastive").exists():
            raise KeyboardInterrupt
        save(self, step, state)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", crash_in_the_third_stage)
        assert main(command(figures, tmp_path / "run", {"checkpoint.every_steps": 3})) == 130
    assert main(command(figures, tmp_path / "run")) == 0
    assert "contrastive: resumed at step 3" in capsys.readouterr().err
    assert_same_run(tmp_path / "run", paper_run)


@pytest.mark.slow
def test_a_dynamics_stream_teaches_pivit(paper_run, figures, tmp_path):
    assert pivit_jax.train(tiny.config("pivit", {"teacher": str(paper_run)}), figures.path, tmp_path / "run")
    assert load_model(tmp_path / "run").task.config.teacher_width == PAPER["binary.widths"][8]


@pytest.mark.slow
def test_two_streams_train_in_turn_and_are_scored_apart_and_fused(figures, tmp_path):
    run = tmp_path / "run"
    assert pivit_jax.train(load_config("cvar_jhmdb_small", TWO_STREAMS), figures.path, run)
    assert changed_parts(run / "stages/dynamics", run / "stages/context") == {"context"}
    assert changed_parts(run / "stages/context", run) == {"fusion"}
    alone = pivit_jax.evaluate(run, figures.path, settings={"use": "dynamics"})
    assert alone["confusion"] == pivit_jax.evaluate(run / "stages/dynamics", figures.path)["confusion"]
    assert pivit_jax.evaluate(run, figures.path)["samples"] == alone["samples"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objective": "contrast"}, "did you mean 'contrastive'"),
        ({"objective": "binariser"}, "'binary.binariser' is 'gumbel'"),
        ({"objective": "contrastive", "accumulate": 2}, "negatives come from the whole batch"),
        ({"use": "context"}, "'use' is"),
        ({"streams": "rgb"}, "'dynamics', 'context' or both"),
        ({"streams": "context", "context.merge_after": "mixed_5b"}, "'context.merge_after'"),
        ({"binary.widths": "8,8"}, "nine or ten"),
        ({"dynamics": "invariant", "invariant.window": 99}, "from 2 to skeleton.frames"),
        ({"skeleton.sampling": "multiple"}, "did you mean 'multi'"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        CVARTask(load_config("cvar_nucla_paper", settings), 10, load_layout("nucla"))
