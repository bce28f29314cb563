import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pivit_jax.models.timesformer import Block, Thinning, TimeSformer
from tests.measures import random_like, relative_error

MODEL = TimeSformer(frames=4, size=16, width=16, depth=2, heads=2, patch=4)


def clip(*shape):
    return np.random.default_rng(0).standard_normal((*shape, 3), np.float32)


@pytest.fixture(scope="module")
def variables():
    return random_like(jax.eval_shape(MODEL.init, jax.random.key(0), clip(1, 4, 16, 16)))


def test_the_last_blocks_shortcut_changes_nothing(variables):
    video = clip(2, 4, 16, 24)
    short = jax.jit(MODEL.apply)(variables, video)
    full = jax.jit(lambda *inputs: MODEL.apply(*inputs, capture=(0, 1)))(variables, video)
    assert relative_error(short.features, full.features) < 1e-5
    assert {block: x.shape for block, x in full.activations.items()} == dict.fromkeys(
        (0, 1), (2, 4, 4, 6, 16)
    )


def test_a_distillation_token_is_treated_as_the_class_token_is(variables):
    params, video = variables["params"], clip(2, 4, 16, 16)
    encode = jax.jit(MODEL.clone(distillation_token=True).apply)
    first, second = params["class_position"], -params["class_position"]
    one, swapped = (
        encode({"params": params | {"class_position": a, "distillation_position": b}}, video)
        for a, b in ((first, second), (second, first))
    )
    assert relative_error(one.distillation, swapped.features) < 1e-5
    assert relative_error(one.distillation, one.features) > 1e-2


def test_doubling_every_frame_changes_nothing(variables):
    video, encode = clip(1, 4, 16, 16), jax.jit(MODEL.apply)
    assert (
        relative_error(encode(variables, video.repeat(2, 1)).features, encode(variables, video).features)
        < 1e-5
    )
    assert (
        relative_error(encode(variables, video[:, ::-1]).features, encode(variables, video).features) > 1e-3
    )


def test_remat_and_bfloat16_keep_the_gradients(variables):
    def gradient(model):
        def loss(variables):
            return (
                model.apply(variables, clip(2, 4, 16, 16), True, rngs={"dropout": jax.random.key(1)})
                .features[:, 0]
                .sum()
            )

        leaves = jax.tree.leaves(jax.jit(jax.grad(loss))(variables))
        assert {leaf.dtype for leaf in leaves} == {np.dtype("float32")}
        return np.concatenate([np.ravel(leaf) for leaf in leaves])

    plain = gradient(MODEL)
    assert relative_error(gradient(MODEL.clone(remat=True)), plain) < 1e-5
    assert 1e-4 < relative_error(gradient(MODEL.clone(dtype=jnp.bfloat16)), plain) < 0.1


def test_stochastic_depth_drops_temporal_updates_by_position_and_keeps_the_last_bias():
    block = Block(
        2, 8, temporal=True, layer_scale=False, epsilon=1e-6, drop_rate=0.25, class_token_only=False
    )
    x = np.random.default_rng(0).standard_normal((40, 3, 11, 8), np.float32)
    params = random_like(jax.eval_shape(block.init, jax.random.key(0), x))["params"]
    for silenced in (params["spatial_out"], params["mlp"]["down"]):
        silenced.update(jax.tree.map(np.zeros_like, silenced))

    def update(block):
        output = jax.jit(block.apply)({"params": params}, x, rngs={"dropout": jax.random.key(0)})
        return np.asarray(output - x - params["temporal_fc"]["bias"])[:, :, 1:]

    dropped, whole = update(block), update(block.clone(drop_rate=0.0))
    kept = np.abs(dropped).max((1, 3), keepdims=True) > 1e-4
    assert kept.mean() == pytest.approx(0.75, abs=0.07)
    np.testing.assert_allclose(dropped, whole * kept / 0.75, atol=1e-4)


def test_thinning_reads_only_the_chosen_positions(variables):
    def encode(video, chosen):
        thinning = Thinning(0, lambda tokens: jnp.array([chosen]))
        return jax.jit(lambda video: MODEL.apply(variables, video, capture=(1,), thinning=thinning))(video)

    video = clip(1, 4, 8, 12)
    whole = jax.jit(lambda video: MODEL.apply(variables, video, capture=(1,)))(video)
    shuffled = encode(video, [4, 0, 5, 2, 1, 3])
    assert relative_error(shuffled.features, whole.features) < 1e-5
    assert relative_error(shuffled.activations[1][:, :, 0, 0], whole.activations[1][:, :, 1, 1]) < 1e-5
    assert encode(video, [4, 0]).activations[1].shape == (1, 4, 2, 1, 16)
