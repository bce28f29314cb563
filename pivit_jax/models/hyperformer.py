"""Hyperformer (Zhou et al., 2022): attention between joints that knows their bones and body parts.

Activations are (bodies, frames, joints, width).
"""

from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from pivit_jax.layouts import JointLayout
from pivit_jax.models.layers import Linear, affine, small_normal
from pivit_jax.ops.attention import softmax
from pivit_jax.ops.volumes import largest

_kaiming = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
_zeros = nn.initializers.zeros


class HyperformerOutputs(NamedTuple):
    logits: Array  # (batch, classes)
    features: Array  # (batch, frames, width): the last unit's output, averaged over people and joints


class HypergraphAttention(nn.Module):
    layout: JointLayout
    width: int
    heads: int
    groups: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        joints, inputs, channels = len(self.layout), x.shape[-1], self.width // self.heads
        frames = x.reshape(-1, joints, inputs)

        def project(y: Array, name: str) -> Array:
            dense = nn.Dense(self.width, use_bias=False, kernel_init=small_normal, dtype=x.dtype, name=name)
            return dense(y.reshape(-1, inputs)).reshape(*y.shape[:-1], self.width)

        def over_joints(matrix: np.ndarray, y: Array) -> Array:
            return jnp.broadcast_to(matrix.astype(x.dtype), (len(y), *matrix.shape)) @ y

        def by_head(y: Array) -> Array:
            """(frames, heads, joints, channels): whole rows move, and products need no further transpose."""
            return y.reshape(len(y), -1, self.heads, channels).swapaxes(1, 2)

        membership = np.eye(max(self.layout.parts) + 1)[list(self.layout.parts)]  # (joints, parts)
        parts = project(over_joints((membership / membership.sum(0)).T, frames), "parts")
        normed = nn.LayerNorm(epsilon=1e-5, dtype=x.dtype, use_fast_variance=False, name="norm")(frames)
        query, key, value = (project(normed, name) for name in ("query", "key", "value"))
        key += over_joints(membership, parts)

        hops = self.layout.hops()
        hop_keys = self.param("hop_keys", _zeros, (hops.max() + 1, self.width))[hops].astype(x.dtype)
        part_query = self.param("part_query", _zeros, (self.heads, channels)).astype(x.dtype)
        by_hops = (
            by_head(query).transpose(2, 1, 0, 3) @ by_head(hop_keys).mT
        )  # (joints, heads, frames, joints)
        by_parts = (by_head(parts) * part_query[:, None]).sum(-1) @ membership.T.astype(x.dtype)
        scores = (
            jnp.matmul(by_head(query), by_head(key).mT, preferred_element_type=jnp.float32)
            + by_hops.transpose(2, 1, 0, 3)
            + by_parts[:, :, None]
        )
        gain = self.param("gain", _zeros, (1,))
        graph = self.param("graph", lambda _: jnp.tile(jnp.eye(joints), (self.heads, 1, 1)))
        mixing = gain * softmax(scores * channels**-0.5) + graph
        mixed = (mixing.astype(x.dtype) @ by_head(value)).swapaxes(1, 2)

        # A block-diagonal product is far faster than XLA's grouped convolution, above all its gradient.
        group = self.width // self.groups
        blocks = self.param("out_kernel", small_normal, (self.groups, group, group))
        bias = self.param("out_bias", _zeros, (self.width,))
        update = affine(mixed.reshape(*x.shape[:-1], self.width), jax.scipy.linalg.block_diag(*blocks), bias)
        return update + (x if x.shape[-1] == self.width else project(x, "skip"))


def _taps(x: Array, count: int, dilation: int, stride: int) -> list[Array]:
    """The frames under each tap of a centred, zero-padded window."""
    reach, frames = count // 2 * dilation, x.shape[1]
    padded = jnp.pad(x, ((0, 0), (reach, reach), (0, 0), (0, 0)))
    return [
        jax.lax.slice_in_dim(padded, start, start + frames, stride, axis=1)
        for start in range(0, 2 * reach + 1, dilation)
    ]


class Unit(nn.Module):
    """Attention within each frame, then four temporal branches."""

    layout: JointLayout
    width: int
    heads: int
    groups: int
    stride: int
    train: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def norm(name: str, y: Array) -> Array:
            return nn.BatchNorm(not self.train, momentum=0.9, epsilon=1e-5, dtype=x.dtype, name=name)(y)

        def strided(y: Array) -> Array:
            return jax.lax.slice_in_dim(y, 0, None, self.stride, axis=1)

        quarter = self.width // 4
        attended = HypergraphAttention(self.layout, self.width, self.heads, self.groups, name="attention")(x)
        # The first three branches each start with a 1×1 convolution, here side by side in one.
        reduced = nn.relu(norm("reduce_norm", Linear(3 * quarter, _kaiming, name="reduce")(attended)))
        near, far, pooled = jnp.split(reduced, 3, axis=-1)
        branches = [
            Linear(quarter, name="near")(jnp.concatenate(_taps(near, 5, 1, self.stride), axis=-1)),
            Linear(quarter, name="far")(jnp.concatenate(_taps(far, 5, 2, self.stride), axis=-1)),
            largest(_taps(pooled, 3, 1, self.stride)),  # zeros never win after a ReLU
            Linear(quarter, _kaiming, name="direct")(strided(attended)),
        ]
        if self.stride > 1 or x.shape[-1] != self.width:
            x = norm("residual_norm", Linear(self.width, _kaiming, name="residual")(strided(x)))
        return nn.relu(norm("branch_norm", jnp.concatenate(branches, axis=-1)) + x)


class Hyperformer(nn.Module):
    layout: JointLayout
    classes: int
    width: int = 216
    heads: int = 9
    groups: int = 6
    strides: tuple[int, ...] = (1, 1, 1, 1, 2, 1, 1, 2, 1, 1)  # one a unit
    remat: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, skeleton: Array, train: bool = False) -> HyperformerOutputs:
        """Classifies (batch, people, frames, joints, coordinates) skeletons."""
        chex.assert_shape(skeleton, (None, None, None, len(self.layout), None))
        batch, people, frames, joints, coordinates = skeleton.shape
        channels: Any = (1, 3, 4)  # Flax takes several axes, though its annotation says one
        x = nn.BatchNorm(not train, axis=channels, momentum=0.9, epsilon=1e-5, name="input_norm")(skeleton)
        x = x.reshape(batch * people, frames, joints, coordinates).astype(self.dtype)
        unit = nn.remat(Unit) if self.remat else Unit
        for index, stride in enumerate(self.strides):
            x = unit(self.layout, self.width, self.heads, self.groups, stride, train, name=f"unit{index}")(x)
        features = x.reshape(batch, people, *x.shape[1:]).mean((1, 3), dtype=jnp.float32)
        return HyperformerOutputs(Linear(self.classes, name="head")(features.mean(1)), features)
