"""π-ViT's training loss. It needs no config and no data stack, so benchmarks can time it as it is."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from pivit_jax.models.pivit import PiViT
from pivit_jax.ops.classification import cross_entropy, top1
from pivit_jax.ops.pose_losses import alignment_loss, depth_map_loss, joint_map_loss, soft_label_loss
from pivit_jax.ops.token_choice import nearness_to_joints
from pivit_jax.ops.token_map import token_skeleton_map


@dataclasses.dataclass(frozen=True)
class PiViTObjective:
    model: PiViT
    map_variant: str = "joint"
    map_weight: float = 1.6
    global_weight: float = 1.0
    local_weight: float = 1 / 16
    label_smoothing: float = 0.0
    distil_weight: float = 1.0
    temperature: float = 3.0
    joint_noise: float = 0.0  # pixels
    feature_noise: float = 0.0  # standard deviations of a sample's own features

    def __call__(self, variables: Any, batch: dict[str, Array], key: Array) -> tuple[Array, dict[str, Array]]:
        """The total loss of a batch with normalised video, and its weighted terms with the accuracy."""
        batch = self.with_noise(batch, jax.random.fold_in(key, 1))
        guide, patch = None, self.model.backbone.patch
        if self.model.keep < 1:
            grid = (batch["video"].shape[2] // patch, batch["video"].shape[3] // patch)
            guide = nearness_to_joints(batch["joints"], batch["joints_valid"], grid, patch)
        outputs: Any = self.model.apply(
            variables, batch["video"], train=True, pose_heads=True, guide=guide, rngs={"dropout": key}
        )
        labels = batch["label"]
        terms = {"class_loss": cross_entropy(outputs.logits, labels, self.label_smoothing)}
        if outputs.joint_maps:
            terms["sim2d_loss"] = self.map_weight * self._map_loss(outputs.joint_maps, batch)
        for level, predictions in outputs.pose_features.items():
            errors = [
                alignment_loss(features, batch["teacher"], level == "local") for features in predictions
            ]
            weight = self.local_weight if level == "local" else self.global_weight
            terms[f"sim3d_{level}_loss"] = weight * jnp.stack(errors).mean(0) * batch["has_teacher"]
        if outputs.pose_logits:
            logits = jnp.stack(outputs.pose_logits).sum(0)
            terms["sim3d_class_loss"] = (
                cross_entropy(logits, labels, self.label_smoothing) * batch["has_teacher"]
            )
        if outputs.distilled is not None:
            if self.model.distil == "logits":
                error = soft_label_loss(outputs.distilled, batch["teacher"][:, 0], self.temperature)
            else:
                error = alignment_loss(outputs.distilled[:, None], batch["teacher"], local=False)
            terms["distil_loss"] = self.distil_weight * error * batch["has_teacher"]
        means = {name: term.mean() for name, term in terms.items()}
        return jnp.stack(list(means.values())).sum(), means | {"top1": top1(outputs.logits, labels)}

    def with_noise(self, batch: dict[str, Array], key: Array) -> dict[str, Array]:
        """The paper's test of robustness: each value grows by a uniform draw from zero to the level."""
        noisy, (joint_key, feature_key) = dict(batch), jax.random.split(key)
        if self.joint_noise and "joints" in batch:
            noisy["joints"] = batch["joints"] + self.joint_noise * jax.random.uniform(
                joint_key, batch["joints"].shape
            )
        if self.feature_noise and "teacher" in batch:
            features = batch["teacher"].astype(jnp.float32)
            level = self.feature_noise * features.std((1, 2), keepdims=True)
            noisy["teacher"] = features + level * jax.random.uniform(feature_key, features.shape)
        return noisy

    def _map_loss(self, predictions: list[Array], batch: dict[str, Array]) -> Array:
        size, steps, rows, columns, _ = predictions[0].shape
        patch, tubelet = self.model.backbone.patch, self.model.backbone.tubelet
        mapped = (slice(None),) * 3 + (slice(self.model.sim2d_joints),)
        joints, valid = batch["joints"][mapped], batch["joints_valid"][mapped]

        def token_map(mask: Array, values: Array | None = None) -> Array:
            return token_skeleton_map(joints, mask, (rows, columns), patch, tubelet, values)

        targets = token_map(valid)
        if self.map_variant == "flat":
            targets = targets.max(-1, keepdims=True)
        # A frame with no annotation says nothing; one whose joints fell outside the crop says "none here".
        annotated = valid.any((1, 3)).reshape(size, steps, tubelet).any(-1)
        count = targets.shape[-1]
        losses = [joint_map_loss(logits[..., :count], targets, annotated) for logits in predictions]
        if self.map_variant == "depth":
            with_depth = valid & batch["depth_valid"][mapped]
            depths, occupied = token_map(with_depth, batch["depth"][mapped]), token_map(with_depth)
            for index, prediction in enumerate(predictions):
                losses[index] += depth_map_loss(prediction[..., count:], depths, occupied)
        return jnp.stack(losses).mean(0)
