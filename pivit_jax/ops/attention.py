"""Softmax attention for the two axes of a video."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from pivit_jax.runtime import is_ampere_or_later


@jax.custom_jvp
def softmax(scores: Array) -> Array:
    """Its gradient needs only the result, where that of `jax.nn.softmax` keeps further arrays as large."""
    return jax.nn.softmax(scores)


softmax.defjvps(lambda change, weights, _: weights * (change - (weights * change).sum(-1, keepdims=True)))


def attention(query: Array, key: Array, value: Array) -> Array:
    """Attention along the third-last axis: (..., tokens, heads, channels), shaped like `query`."""
    channels = query.shape[-1]
    fusable = query.dtype == jnp.bfloat16 and query.shape == key.shape and channels % 8 == 0
    if fusable and channels <= 128 and is_ampere_or_later():
        return padded_attention(query, key, value, "cudnn")
    query, key, value = (jnp.swapaxes(x, -2, -3) for x in (query, key, value))
    return jnp.swapaxes(_head_major_attention(query, key, value), -2, -3)


def temporal_attention(query: Array, key: Array, value: Array) -> Array:
    """Attention along the frames of (batch, frames, positions, heads, channels)."""
    query, key, value = (jnp.moveaxis(x, 1, 3) for x in (query, key, value))
    return jnp.moveaxis(_head_major_attention(query, key, value), 3, 1)


def padded_attention(
    query: Array, key: Array, value: Array, implementation: Literal["xla", "cudnn"]
) -> Array:
    """`attention` through JAX's kernels. cuDNN's gradient needs an even token count, so pad and mask."""
    shape, tokens = query.shape, query.shape[-3]
    padding = ((0, 0), (0, tokens % 2), (0, 0), (0, 0))
    query, key, value = (jnp.pad(x.reshape(-1, *shape[-3:]), padding) for x in (query, key, value))
    lengths = jnp.full(query.shape[:1], tokens, jnp.int32) if tokens % 2 else None
    attended = jax.nn.dot_product_attention(
        query,
        key,
        value,
        key_value_seq_lengths=lengths,
        implementation=implementation,
    )
    return attended[:, :tokens].reshape(shape)


def _head_major_attention(query: Array, key: Array, value: Array) -> Array:
    """(..., tokens, channels). With the heads leading, XLA sees plain batched products."""
    scale = query.shape[-1] ** -0.5
    scores = jnp.einsum("...qc,...kc->...qk", query * scale, key, preferred_element_type=jnp.float32)
    return softmax(scores).astype(value.dtype) @ value
