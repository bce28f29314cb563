"""TimeSformer (Bertasius, Wang and Torresani, 2021) with divided space-time attention.

Activations are (batch, frames, 1 + positions, width), with the class token copied into every frame,
so that no block needs to split, join or reorder its tokens.
"""

from collections.abc import Callable
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from pivit_jax.models.layers import AttentionHeads, Linear, Mlp, affine, layer_norm, small_normal
from pivit_jax.ops.attention import temporal_attention
from pivit_jax.ops.resize import resize_axis, resize_grid


class Encoding(NamedTuple):
    features: Array  # (batch, width): the normalised class token
    activations: dict[int, Array]  # block -> its output, (batch, frames, rows, columns, width)
    distillation: Array  # (batch, width): the normalised distillation token, or else the class token


class Thinning(NamedTuple):
    """Drops positions from every frame after a block. Later activations are one column of those kept."""

    after: int
    choose: Callable[[Array], Array]  # that block's output -> (batch, kept) row-major positions


class Block(nn.Module):
    heads: int
    mlp_width: int
    temporal: bool
    layer_scale: bool
    epsilon: float
    drop_rate: float
    class_token_only: bool  # nothing reads this block's patches, so leave them out
    fp8: bool = False
    class_tokens: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        batch, frames, tokens, width = x.shape
        place = jnp.arange(tokens)[:, None]
        if self.temporal:
            x = jnp.where(place < self.class_tokens, x, x + self._across_frames(x))

        normed = layer_norm("spatial_norm", x.dtype, self.epsilon)(x)
        queries = self.class_tokens if self.class_token_only else None
        attended = AttentionHeads(self.heads, fp8=self.fp8, name="spatial")(normed, queries)
        update = Linear(width, fp8=self.fp8, name="spatial_out")(attended)
        update = self._drop(self._scale(update, "spatial_scale"), (batch, frames, 1, 1))
        class_update = update[:, :, : self.class_tokens].mean(1, keepdims=True)
        if self.class_token_only:
            x = x[:, :1, : self.class_tokens] + class_update
        else:
            for token in range(self.class_tokens):
                update = jnp.where(place == token, class_update[:, :, token, None], update)
            x = x + update

        update = Mlp(self.mlp_width, self.fp8, name="mlp")(layer_norm("mlp_norm", x.dtype, self.epsilon)(x))
        return x + self._drop(self._scale(update, "mlp_scale"), (batch, 1, 1, 1))

    def _across_frames(self, x: Array) -> Array:
        batch, _, tokens, width = x.shape
        normed = layer_norm("temporal_norm", x.dtype, self.epsilon)(x)
        attended = AttentionHeads(self.heads, temporal_attention, self.fp8, name="temporal")(normed)
        out_kernel, out_bias = Linear(width, name="temporal_out").weights(width)
        fc_kernel, fc_bias = Linear(width, nn.initializers.zeros, name="temporal_fc").weights(width)
        # Two linear maps in a row are one. Dropping scales whole tokens, so it commutes with the second.
        update = affine(attended, out_kernel @ fc_kernel, out_bias @ fc_kernel, self.fp8)
        return self._drop(update, (batch, 1, tokens, 1)) + fc_bias.astype(x.dtype)

    def _scale(self, update: Array, name: str) -> Array:
        if not self.layer_scale:
            return update
        return update * self.param(name, nn.initializers.ones, update.shape[-1:]).astype(update.dtype)

    def _drop(self, update: Array, mask_shape: tuple[int, ...]) -> Array:
        """Stochastic depth, with one draw for each entry of `mask_shape`."""
        if not self.drop_rate:
            return update
        kept = jax.random.bernoulli(self.make_rng("dropout"), 1 - self.drop_rate, mask_shape)
        return update * (kept / (1 - self.drop_rate)).astype(update.dtype)


class TimeSformer(nn.Module):
    """`frames` and `size` shape the embeddings; a clip of any other length or size resizes them."""

    frames: int = 8
    size: int = 224
    width: int = 768
    depth: int = 12
    heads: int = 12
    mlp_ratio: float = 4.0
    patch: int = 16
    tubelet: int = 1
    temporal_from: int = 0  # earlier blocks see each frame alone
    layer_scale: bool = False
    epsilon: float = 1e-6
    position_resize: str = "nearest"
    drop_path: float = 0.1
    fp8: bool = False  # rounds the operands of the blocks' dense layers to 8 bits
    distillation_token: bool = False  # a second class token, as in DeiT
    remat: bool = False
    dtype: DTypeLike = jnp.float32

    @property
    def class_tokens(self) -> int:
        return 1 + self.distillation_token

    @nn.compact
    def __call__(
        self,
        video: Array,
        train: bool = False,
        capture: tuple[int, ...] = (),
        thinning: Thinning | None = None,
    ) -> Encoding:
        """Encodes normalised (batch, frames, height, width, 3) video, keeping `capture` blocks' outputs."""
        chex.assert_shape(video, (None, None, None, None, 3))
        patches = Linear(self.width, name="patches")(self._cut(video.astype(self.dtype)))
        x = self._embed(patches)
        activations, shape, lead = {}, patches.shape, self.class_tokens
        for index in range(self.depth):
            x = (nn.remat(Block) if self.remat else Block)(
                heads=self.heads,
                mlp_width=round(self.width * self.mlp_ratio),
                temporal=index >= self.temporal_from,
                layer_scale=self.layer_scale,
                epsilon=self.epsilon,
                drop_rate=train * self.drop_path * index / max(self.depth - 1, 1),
                class_token_only=index == self.depth - 1 and index not in capture,
                fp8=self.fp8,
                class_tokens=lead,
                name=f"block{index}",
            )(x)
            if index in capture:
                activations[index] = x[:, :, lead:].reshape(shape)
            if thinning and index == thinning.after:
                kept = lead + thinning.choose(x[:, :, lead:].reshape(shape))
                places = jnp.hstack([jnp.tile(jnp.arange(lead), (len(x), 1)), kept])
                x = jnp.take_along_axis(x, places[:, None, :, None], axis=2)
                shape = (*shape[:2], kept.shape[1], 1, self.width)
        summaries = layer_norm("norm", jnp.float32, self.epsilon)(x[:, 0, :lead])
        return Encoding(summaries[:, 0], activations, summaries[:, -1])

    def _cut(self, video: Array) -> Array:
        """(batch, frames, rows, columns, a tubelet's values). As in a convolution, ragged edges are left."""
        u, p = self.tubelet, self.patch
        batch, frames, rows, columns = (n // step for n, step in zip(video.shape, (1, u, p, p), strict=False))
        cells = video[:, : frames * u, : rows * p, : columns * p].reshape(
            batch, frames, u, rows, p, columns, p * 3
        )
        return cells.transpose(0, 1, 3, 5, 2, 4, 6).reshape(batch, frames, rows, columns, u * p * p * 3)

    def _embed(self, patches: Array) -> Array:
        batch, frames, rows, columns, width = patches.shape
        side = self.size // self.patch
        positions = self.param("positions", small_normal, (side, side, width))
        times = self.param("times", nn.initializers.zeros, (self.frames // self.tubelet, width))
        class_token = self.param("class_token", small_normal, (width,))
        roles = ("class_position", "distillation_position")[: self.class_tokens]
        leading = class_token + jnp.stack([self.param(role, small_normal, (width,)) for role in roles])

        places = resize_grid(positions, rows, columns, self.position_resize)
        patches += (places + resize_axis(times, 0, frames)[:, None, None]).astype(self.dtype)
        class_tokens = jnp.broadcast_to(leading.astype(self.dtype), (batch, frames, *leading.shape))
        return jnp.concatenate([class_tokens, patches.reshape(batch, frames, rows * columns, width)], axis=2)
