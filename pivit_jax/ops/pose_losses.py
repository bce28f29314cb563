"""The losses of π-ViT's pose heads. Each returns (batch,) values, zero for a sample without poses."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array


def joint_map_loss(logits: Array, targets: Array, annotated: Array) -> Array:
    """Cross-entropy of (batch, frames, rows, columns, joints) maps over `annotated` (batch, frames)."""
    by_frame = optax.sigmoid_binary_cross_entropy(logits, targets).mean((2, 3, 4))
    return (by_frame * annotated).sum(1) / jnp.maximum(annotated.sum(1), 1)


def depth_map_loss(predicted: Array, depths: Array, occupied: Array) -> Array:
    """Squared error of depth over the `occupied` entries of (batch, frames, rows, columns, joints) maps."""
    axes = (1, 2, 3, 4)
    return (occupied * (predicted - depths) ** 2).sum(axes) / jnp.maximum(occupied.sum(axes), 1)


def alignment_loss(predicted: Array, teacher: Array, local: bool) -> Array:
    """Squared error between (batch, steps, width) features: step by step if `local`, else of their means."""
    teacher = teacher.astype(jnp.float32)
    target = match_steps(teacher, predicted.shape[1]) if local else teacher.mean(1, keepdims=True)
    return ((predicted - target) ** 2).mean((1, 2))


def soft_label_loss(logits: Array, teacher: Array, temperature: float) -> Array:
    """Hinton's distillation: T² times the divergence of (batch, classes) logits from the teacher's."""
    student, teacher = (jax.nn.log_softmax(x.astype(jnp.float32) / temperature) for x in (logits, teacher))
    return temperature**2 * optax.losses.kl_divergence_with_log_targets(student, teacher)


def match_steps(features: Array, steps: int) -> Array:
    """(batch, steps, width): a longer sequence is subsampled, a shorter one repeats its last step."""
    length, wanted = features.shape[1], np.arange(steps)
    return features[:, wanted * length // steps if length > steps else np.minimum(wanted, length - 1)]
