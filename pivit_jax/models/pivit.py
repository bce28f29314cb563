"""π-ViT (Reilly and Das, 2024): a TimeSformer classifier, with pose heads while it trains."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from pivit_jax.models.layers import Linear
from pivit_jax.models.pose_heads import Sim2D, Sim3D
from pivit_jax.models.timesformer import Thinning, TimeSformer
from pivit_jax.ops.token_choice import choose_positions


class PiViTOutputs(NamedTuple):
    logits: Array  # (batch, classes)
    features: Array  # (batch, width)
    joint_maps: list[Array]  # one for each 2D-SIM: (batch, frames, rows, columns, outputs)
    pose_features: dict[str, list[Array]]  # level -> one for each 3D-SIM: (batch, 1 or frames, width)
    pose_logits: list[Array]  # one for each 3D-SIM: (batch, classes)
    distilled: Array | None  # (batch, teacher_width or classes), what a distillation baseline predicts


class PiViT(nn.Module):
    backbone: TimeSformer
    classes: int  # 0 for a bare backbone, whose logits are empty
    sim2d_layers: tuple[int, ...] = ()
    sim2d_outputs: int = 0
    sim2d_joints: int | None = None  # how many of the outputs are joints, if not all
    sim2d_width: int = 256
    sim2d_projection: str = "fc"
    sim3d_layers: tuple[int, ...] = ()
    sim3d_levels: tuple[str, ...] = ("global",)
    teacher_width: int = 216
    sim3d_projection: str = "fc"
    sim3d_classifies: bool = True
    distil: str = "none"  # or the teacher's "features" or "logits": the baselines that 3D-SIM replaces
    keep: float = 1.0  # the share of positions that go on after the last 2D-SIM
    keep_at_random: float = 0.25  # the share of those that training draws at random

    @nn.compact
    def __call__(
        self, video: Array, train: bool = False, pose_heads: bool = False, guide: Array | None = None
    ) -> PiViTOutputs:
        """Classifies normalised (batch, frames, height, width, 3) video.

        When positions are dropped, a finite `guide` (batch, positions) ranks them instead of 2D-SIM.
        """
        sim2d = {
            layer: Sim2D(self.sim2d_outputs, self.sim2d_width, self.sim2d_projection, name=f"sim2d_{layer}")
            for layer in self.sim2d_layers
        }

        def choose(tokens: Array) -> Array:
            joint_logits = sim2d[self.sim2d_layers[-1]](tokens)[..., : self.sim2d_joints]
            scores = nn.sigmoid(joint_logits).sum((1, 4)).reshape(len(tokens), -1)
            if guide is not None:
                scores = jnp.where(jnp.isfinite(guide), guide, scores)
            count = max(round(self.keep * scores.shape[1]), 1)
            if not train:
                return choose_positions(scores, count)
            return choose_positions(
                scores, count, round(self.keep_at_random * count), self.make_rng("dropout")
            )

        thinning = Thinning(self.sim2d_layers[-1], choose) if self.keep < 1 else None
        layers2d, layers3d = (self.sim2d_layers, self.sim3d_layers) if pose_heads else ((), ())
        features, activations, student = self.backbone(video, train, layers2d + layers3d, thinning)
        logits = Linear(self.classes, name="head")(features) if self.classes else features[:, :0]
        distilled = None
        if self.distil == "features" and pose_heads:
            distilled = Linear(self.teacher_width, name="distil_projection")(student)
        elif self.distil == "logits":
            distilled = logits
            if self.backbone.distillation_token:
                distilled = Linear(self.classes, name="distil_head")(student)
                logits = logits if train else (logits + distilled) / 2
        joint_maps = [sim2d[layer](activations[layer]) for layer in layers2d]
        outputs = PiViTOutputs(logits, features, joint_maps, {}, [], distilled)
        for layer in layers3d:
            for level in self.sim3d_levels:
                pose_features, pose_logits = Sim3D(
                    classes=self.classes * self.sim3d_classifies,
                    teacher_width=self.teacher_width,
                    local=level == "local",
                    projection=self.sim3d_projection,
                    name=f"sim3d_{level}_{layer}",
                )(activations[layer])
                outputs.pose_features.setdefault(level, []).append(pose_features)
                if pose_logits is not None:
                    outputs.pose_logits.append(pose_logits)
        return outputs
