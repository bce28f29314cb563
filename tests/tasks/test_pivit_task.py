import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats

from pivit_jax.data import synthetic
from pivit_jax.tasks.pivit import PiViTTask
from pivit_jax.training.flops import products
from pivit_jax.weights.saved import flatten_variables
from tests import tiny
from tests.measures import random_like

EVERYTHING = {
    "sim2d.layers": (0, 1),
    "sim2d.variant": "depth",
    "sim2d.projection": "transformer",
    "sim3d.layers": (0, -1),
    "sim3d.alignment": "global+local",
    "sim3d.projection": "mlp",
    "model.tubelet": 2,
    "video.frames": 4,
}
VARIANTS = [
    EVERYTHING,
    {
        "sim2d.variant": "flat",
        "sim2d.projection": "mlp",
        "sim3d.alignment": "local",
        "sim3d.projection": "transformer",
    },
]


def task_and_batch(settings):
    task = PiViTTask(tiny.config("pivit", {"teacher_width": 8} | settings), 6, synthetic.LAYOUT)
    rng = np.random.default_rng(0)
    examples = [task.examples.training(synthetic.clip(0, action, 0), rng) for action in ("wave", "kick")]
    batch = {name: np.stack([example[name] for example in examples]) for name in examples[0]}
    teacher = {"teacher": rng.standard_normal((2, 3, 8), np.float32), "has_teacher": np.ones(2, bool)}
    return task, batch | teacher | {"label": np.array([5, 2])}


@pytest.mark.parametrize("settings", VARIANTS)
def test_pose_heads_learn_from_poses_and_from_nothing_else(settings):
    task, batch = task_and_batch(settings)
    variables = random_like(task.variable_shapes, scale=0.1)

    @jax.jit
    def differentiate(batch):
        return jax.grad(lambda variables: task.loss(variables, batch, jax.random.key(0))[:2], has_aux=True)(
            variables
        )

    def head_gradients(gradients):
        flat = flatten_variables(gradients["params"])
        return [
            np.abs(x).max() for path, x in flat.items() if path.startswith("sim") and path.endswith("kernel")
        ]

    gradients, terms = differentiate(batch)
    assert all(terms[name] > 0 for name in terms if name.endswith("loss"))
    assert np.mean(np.array(head_gradients(gradients)) > 0) > 0.9

    no_poses = {name: np.zeros_like(batch[name]) for name in ("joints_valid", "depth_valid", "has_teacher")}
    gradients, without = differentiate(batch | no_poses)
    assert max(head_gradients(gradients)) == 0
    assert {name for name in without if name.endswith("loss") and without[name]} == {"class_loss"}
    assert without["class_loss"] == terms["class_loss"]


def test_the_inference_graph_has_no_pose_heads():
    task, batch = task_and_batch(EVERYTHING)

    def scopes(function, *arguments, **inputs):
        traced = jax.jit(function).trace(task.variable_shapes, *arguments, **inputs)
        return " ".join(scope for scope, *_ in products(traced.jaxpr.jaxpr))

    assert "sim2d_0" in scopes(task.loss, batch, jax.random.key(0))
    assert "sim" not in scopes(task.logits, **task.blank_views)
    assert list(task.blank_views) == ["video"]


def test_frozen_blocks_and_layer_decay():
    settings = {"model.depth": 4, "optimizer.frozen_blocks": 2, "optimizer.layer_decay": 0.5}
    task, _ = task_and_batch(settings | {"optimizer.rates": (("^head/", 10.0),)})
    paths = [
        "backbone/times",
        "backbone/positions",
        *(f"backbone/block{n}/mlp/up/kernel" for n in range(4)),
        "backbone/norm/scale",
        "head/bias",
    ]
    assert [task.learning_rate_scale(path) for path in paths] == [0.5**4, 0, 0, 0, 0.5, 1, 1, 10]


def test_inference_keeps_the_positions_that_2d_sim_scores_highest():
    task, batch = task_and_batch({"tokens.keep": 0.25, "video.size": 32})
    variables, video = random_like(task.variable_shapes), np.float32(batch["video"]) / 128 - 1
    run = jax.jit(lambda guide: task.model.apply(variables, video, pose_heads=True, guide=guide))
    scores = jax.nn.sigmoid(run(np.zeros((2, 16))).joint_maps[0]).sum((1, 4)).reshape(2, 16)
    logits = jax.jit(task.logits)(variables, video=video)
    np.testing.assert_allclose(logits, run(scores).logits, atol=1e-5)
    assert np.abs(logits - run(-scores).logits).max() > 1e-3
    assert np.isfinite(jax.jit(task.loss)(variables, batch, jax.random.key(0)).value)


@pytest.mark.parametrize("token", ["class", "distillation"])
@pytest.mark.parametrize("target", ["features", "logits"])
def test_distillation_baselines_follow_their_definitions(target, token):
    task, batch = task_and_batch(
        tiny.NO_POSES | {"distil.target": target, "distil.token": token, "model.drop_path": 0}
    )
    variables, video = random_like(task.variable_shapes), np.float32(batch["video"]) / 128 - 1
    params, teacher = (
        variables["params"],
        batch["teacher"][:, :1, :6] if target == "logits" else batch["teacher"],
    )
    terms = jax.jit(task.loss)(
        variables, batch | {"video": video, "teacher": teacher}, jax.random.key(0)
    ).metrics
    encoding = jax.jit(task.model.backbone.apply)({"params": params["backbone"]}, video)
    assert np.allclose(encoding.features, encoding.distillation) == (token == "class")

    def dense(name, x):
        return x @ params[name]["kernel"] + params[name]["bias"]

    logits = dense("head", encoding.features)
    if target == "features":
        expected = np.mean((dense("distil_projection", encoding.distillation) - teacher.mean(1)) ** 2)
    else:
        student = dense("head" if token == "class" else "distil_head", encoding.distillation)
        soft = [scipy.special.softmax(x / 3, axis=1) for x in (teacher[:, 0], student)]
        expected, logits = 9 * scipy.stats.entropy(*soft, axis=1).mean(), (logits + student) / 2
    assert terms["distil_loss"] == pytest.approx(float(expected), rel=1e-4)
    np.testing.assert_allclose(jax.jit(task.logits)(variables, video=video), logits, atol=1e-4)


def test_pose_noise_is_uniform_from_zero_to_its_level():
    task, batch = task_and_batch({"noise.joints": 20, "noise.features": 2})
    batch["teacher"] = np.tile(batch["teacher"], (1, 20, 1)) * np.float32([1, 50])[:, None, None]
    noisy = task.objective.with_noise(batch, jax.random.key(0))
    levels = {"joints": 20, "teacher": 2 * batch["teacher"].std((1, 2), keepdims=True)}
    for name, level in levels.items():
        assert scipy.stats.kstest(np.ravel((noisy[name] - batch[name]) / level), "uniform").pvalue > 0.01
    assert noisy["video"] is batch["video"]
