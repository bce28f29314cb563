import jax
import numpy as np
import pytest

from pivit_jax.ops.volumes import convolve, max_pool
from tests.measures import relative_error

torch = pytest.importorskip("torch")
VOLUME = np.random.default_rng(0).normal(size=(2, 5, 8, 7, 3)).astype(np.float32)


def padded_for_torch(window, strides):
    sides = [((k - s) // 2, k - s - (k - s) // 2) for k, s in zip(window, strides, strict=True)]
    return torch.tensor(np.pad(VOLUME, [(0, 0), *sides, (0, 0)])).movedim(-1, 1)


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (3, 1), (7, 2)])
def test_convolution_agrees_with_torch(side, stride):
    kernel = np.random.default_rng(1).normal(size=(side, side, side, 3, 4)).astype(np.float32)
    padded, weight = padded_for_torch([side] * 3, [stride] * 3), torch.tensor(kernel).permute(4, 3, 0, 1, 2)
    expected = torch.nn.functional.conv3d(padded, weight, stride=stride).movedim(1, -1)
    assert relative_error(convolve(VOLUME, kernel, (stride,) * 3), expected.numpy()) < 1e-5


@pytest.mark.parametrize(
    ("shape", "side", "stride"),
    [
        ((1, 8, 12, 3, 5), 3, 1),
        ((3, 1, 1, 1, 2), 3, 1),
        ((2, 6, 7, 9, 4), 3, 1),
        ((2, 5, 9, 6, 3), 7, 2),
        ((1, 2, 4, 3, 2), 5, 1),
    ],
)
def test_gradients_agree_with_the_direct_convolution(shape, side, stride):
    rng, outputs = np.random.default_rng(0), (shape[0], *(size // stride for size in shape[1:4]), 2)
    x, kernel, weights = (
        rng.standard_normal(s, np.float32) for s in (shape, (side, side, side, shape[-1], 2), outputs)
    )

    def direct(x, kernel, strides):
        padding = [((side - stride) // 2, (side - stride + 1) // 2)] * 3
        return jax.lax.conv_general_dilated(
            x, kernel, strides, padding, dimension_numbers=("NTHWC", "THWIO", "NTHWC")
        )

    ours, expected = (
        jax.jit(jax.grad(lambda *both, f=f: (f(*both, (stride,) * 3) * weights).sum(), (0, 1)))(x, kernel)
        for f in (convolve, direct)
    )
    assert max(map(relative_error, ours, expected)) < 1e-5


def test_both_forms_of_convolution_have_one_shape():
    function = jax.jit(lambda x, kernel: convolve(x, kernel, (2, 2, 2)))
    kernel = np.zeros((7, 7, 7, 3, 4), np.float32)
    exported = jax.export.export(function, platforms=("cpu", "cuda", "tpu"))(VOLUME, kernel)
    assert exported.out_avals[0].shape == (2, 2, 4, 3, 4)


@pytest.mark.parametrize(
    ("window", "strides"), [((1, 3, 3), (1, 2, 2)), ((3, 3, 3), (2, 2, 2)), ((3, 3, 3), (1, 1, 1))]
)
def test_pooling_agrees_with_torch(window, strides):
    expected = torch.nn.functional.max_pool3d(
        padded_for_torch(window, strides), window, strides, ceil_mode=True
    )
    np.testing.assert_array_equal(max_pool(VOLUME, window, strides), expected.movedim(1, -1).numpy())


def test_pooling_gives_each_gradient_to_one_of_equal_values():
    gradient = jax.grad(lambda x: max_pool(x, (3, 3, 3), (1, 1, 1)).sum())(
        np.ones((1, 4, 4, 4, 1), np.float32)
    )
    assert gradient.sum() == gradient.size
    np.testing.assert_array_equal(gradient, gradient.round())
