"""Convolution and pooling over (batch, frames, height, width, channels), padded as I3D pads them."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Triple = tuple[int, int, int]

SIDE_BY_SIDE = 4  # XLA runs a convolution on one core, but independent ones on several

# Winograd's minimal filtering F(4, 3) (Lavin and Gray, 2016): four outputs from six products, not twelve.
_INPUT_MIX = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL_MIX = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
)
_OUTPUT_MIX = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)


def convolve(x: Array, kernel: Array, strides: Triple) -> Array:
    """`kernel` is (frames, height, width, inputs, outputs). Each axis shrinks by its stride, rounded down."""
    chex.assert_rank((x, kernel), 5)
    window, kernel = kernel.shape[:3], kernel.astype(x.dtype)
    if window == (1, 1, 1) and strides == (1, 1, 1):
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0, 0]).reshape(*x.shape[:-1], -1)

    def direct(x: Array, kernel: Array) -> Array:
        padding = _padding(window, strides)
        return jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=_axes("THW"))

    # Winograd's transforms round too coarsely for bfloat16.
    tiled = (window, strides, x.dtype) == ((3, 3, 3), (1, 1, 1), jnp.float32)
    on_cpu = _winograd if tiled else lambda x, kernel: _by_frame(x, kernel, strides)
    return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=direct)


def max_pool(x: Array, window: Triple, strides: Triple) -> Array:
    """Pads with zeros, and rounds sizes up.

    One axis at a time, as maxima of slices: the gradient of `reduce_window` is a slow scatter.
    """
    for axis, (size, stride) in enumerate(zip(window, strides, strict=True), start=1):
        x = largest(_taps(x, axis, size, stride, -(-x.shape[axis] // stride)))
    return x


def largest(arrays: list[Array]) -> Array:
    """The element-wise maximum. The first of equals takes the gradient, which so needs only a mask."""
    return functools.reduce(lambda best, x: jnp.where(x > best, x, best), arrays)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _by_frame(x: Array, kernel: Array, strides: Triple) -> Array:
    """Neighbouring frames as channels of a 2D convolution, for which CPUs have far better kernels."""
    flat, frames = jnp.concatenate(list(kernel), axis=-2), x.shape[1] // strides[0]
    taps, parts = _taps(x, 1, len(kernel), strides[0], frames), []
    for part in np.array_split(range(frames), min(frames, SIDE_BY_SIDE)):
        stacked = jnp.concatenate([tap[:, part[0] : part[-1] + 1] for tap in taps], axis=-1)
        images, padding = stacked.reshape(-1, *stacked.shape[2:]), _padding(flat.shape[:2], strides[1:])
        y = jax.lax.conv_general_dilated(images, flat, strides[1:], padding, dimension_numbers=_axes("HW"))
        parts.append(y.reshape(*stacked.shape[:2], *y.shape[1:]))
    return jnp.concatenate(parts, axis=1)


def _by_products(x: Array, kernel: Array, strides: Triple) -> Array:
    """The same as one matrix product a frame. It is slower, but its gradient is four times as fast.

    The kernel's rows form bands of one stride. Each band meets every input, and the results are shifted.
    """
    (frames, rows, columns), step = np.floor_divide(x.shape[1:4], strides).tolist(), strides[1]
    depth, height, width, _, features = kernel.shape
    bands, above = -(-height // step), (height - step) // 2
    kernel = jnp.pad(kernel.transpose(1, 2, 0, 3, 4), [(0, bands * step - height)] + [(0, 0)] * 4)
    kernel = jnp.hstack(list(kernel.reshape(bands, -1, features)))

    def one_frame(images: Array) -> Array:
        images = jnp.pad(images, ((0, 0), (above, bands * step), (0, 0), (0, 0)))
        phases = [images[:, phase : (rows + bands - 1) * step : step] for phase in range(step)]
        taps = jnp.concatenate([tap for y in phases for tap in _taps(y, 2, width, strides[2], columns)], -1)
        parts = jnp.split((taps.reshape(-1, len(kernel)) @ kernel).reshape(*taps.shape[:-1], -1), bands, -1)
        return functools.reduce(jnp.add, [y[:, band : band + rows] for band, y in enumerate(parts)])

    stacked = jnp.concatenate(_taps(x.swapaxes(0, 1), 0, depth, strides[0], frames), axis=-1)
    return jax.lax.map(jax.checkpoint(one_frame), stacked).swapaxes(0, 1)


_by_frame.defvjp(
    lambda x, kernel, strides: (_by_frame(x, kernel, strides), (x, kernel)),
    lambda strides, inputs, d_y: jax.vjp(functools.partial(_by_products, strides=strides), *inputs)[1](d_y),
)


def _winograd(x: Array, kernel: Array) -> Array:
    """A 3×3×3 convolution in tiles of 4 frames by 4 rows, with a quarter of the multiplications."""
    batch, frames, rows, columns, channels = x.shape
    tiles = -(-frames // 4), -(-rows // 4)
    for axis, count in zip((1, 3), tiles, strict=True):  # each turn puts a new axis of six in front
        taps = _taps(x, axis, 6, 4, count)
        terms = [
            [weight * tap for weight, tap in zip(row, taps, strict=True) if weight]
            for row in _INPUT_MIX.tolist()
        ]
        x = jnp.stack([functools.reduce(jnp.add, row) for row in terms])
    x = jnp.concatenate(_taps(x, 5, 3, 1, columns), axis=-1).reshape(36, -1, 3 * channels)
    kernel = jnp.einsum("at,bh,thwcf->bawcf", _KERNEL_MIX, _KERNEL_MIX, kernel).reshape(36, 3 * channels, -1)
    y = jnp.tensordot(np.kron(_OUTPUT_MIX, _OUTPUT_MIX), x @ kernel, 1).reshape(
        4, 4, batch, *tiles, columns, -1
    )
    y = y.transpose(2, 3, 1, 4, 0, 5, 6).reshape(batch, 4 * tiles[0], 4 * tiles[1], columns, -1)
    return y[:, :frames, :rows]


def _taps(x: Array, axis: int, size: int, stride: int, outputs: int) -> list[Array]:
    """For each place in a window, the values that `outputs` windows have there."""
    before, span = (size - stride) // 2, (outputs - 1) * stride + 1
    padding = [(0, 0)] * x.ndim
    padding[axis] = (before, max(span + size - 1 - before - x.shape[axis], 0))
    x = jnp.pad(x, padding)
    return [jax.lax.slice_in_dim(x, tap, tap + span, stride, axis) for tap in range(size)]


def _padding(window: tuple[int, ...], strides: tuple[int, ...]) -> list[tuple[int, int]]:
    return [((k - s) // 2, (k - s + 1) // 2) for k, s in zip(window, strides, strict=True)]


def _axes(space: str) -> tuple[str, str, str]:
    return f"N{space}C", f"{space}IO", f"N{space}C"
