"""Video classification with π-ViT, or with a plain TimeSformer when both pose heads are off."""

import dataclasses
import re
from typing import Any, ClassVar

import numpy as np
from jax import Array
from ml_collections import ConfigDict

from pivit_jax.config import require, shared_defaults
from pivit_jax.data.clips import ClipExamples, ClipSettings
from pivit_jax.data.dataset import Dataset
from pivit_jax.errors import UserError, choose
from pivit_jax.layouts import JointLayout
from pivit_jax.models.pivit import PiViT
from pivit_jax.models.timesformer import TimeSformer
from pivit_jax.ops.pixels import normalise_pixels
from pivit_jax.ops.resize import resize_axis, resize_grid
from pivit_jax.tasks.base import Batch, Loss, Task, Variables
from pivit_jax.tasks.pivit_objective import PiViTObjective

DISTILLED = ("none", "features", "logits")
LEVELS = {"global": ("global",), "local": ("local",), "global+local": ("global", "local")}
SET_ELSEWHERE = ("frames", "size", "distillation_token", "remat", "dtype", "parent", "name")


class PiViTTask(Task):
    fresh = r"^head/|^sim[23]d_|distil"
    heads = r"(^|/|_)head/"
    tensor_axes: ClassVar = {
        r"backbone/.*/(query|key|value|up)/(kernel|bias)": -1,
        r"backbone/.*/(spatial_out|temporal_out|down)/kernel": 0,
    }
    architecture = (
        *(f"model.{key}" for key in ("width", "heads", "mlp_ratio", "patch", "layer_scale", "epsilon")),
        *("model.position_resize", "pixels.mean", "pixels.std"),
    )
    trimmable = ("model.depth",)

    @staticmethod
    def default_config() -> ConfigDict:
        config = shared_defaults("pivit")
        fields = dataclasses.fields(TimeSformer)
        config.model = {field.name: field.default for field in fields if field.name not in SET_ELSEWHERE}
        config.video = dataclasses.asdict(ClipSettings())
        config.pixels = {"mean": (0.45, 0.45, 0.45), "std": (0.225, 0.225, 0.225)}
        config.sim2d = {
            "layers": (0,),
            "variant": "joint",
            "projection": "fc",
            "width": 256,
            "weight": 1.6,
            "people": 1,
            "joints": 0,  # how many of the layout's joints are mapped, from its first; 0 is all
        }
        config.sim3d = {
            "layers": (-1,),
            "alignment": "global",
            "projection": "fc",
            "classify": True,
            "global_weight": 1.0,
            "local_weight": 1 / 16,
        }
        config.distil = {"target": "none", "token": "class", "weight": 1.0, "temperature": 3.0}
        config.noise = {"joints": 0.0, "features": 0.0}
        config.tokens = {"keep": 1.0, "at_random": 0.25}
        config.teacher_width = 216
        config.optimizer.frozen_blocks = 0
        config.optimizer.layer_decay = 1.0
        return config

    def __init__(self, config: ConfigDict, classes: int, layout: JointLayout | None) -> None:
        super().__init__(config, classes, layout)
        model, video, sim2d, sim3d = config.model, config.video, config.sim2d, config.sim3d
        for key in ("width", "depth", "heads", "patch", "tubelet"):
            require(model[key] >= 1, config, f"model.{key}", "at least 1")
        require(
            model.width % model.heads == 0, config, "model.heads", f"a divisor of the width, {model.width}"
        )
        require(video.size >= model.patch, config, "video.size", f"at least one patch, {model.patch}")
        require(video.frames % model.tubelet == 0, config, "video.frames", "a multiple of model.tubelet")
        joints = sim2d.joints or (len(layout) if layout else 0)
        if layout and sim2d.layers:
            require(0 < joints <= len(layout), config, "sim2d.joints", f"within the layout {layout}")

        outputs = {"joint": joints, "flat": 1, "depth": 2 * joints}
        self._check_distillation()
        backbone = TimeSformer(
            video.frames,
            video.size,
            **model,
            distillation_token=choose(
                "distil.token", config.distil.token, {"class": False, "distillation": True}
            ),
            remat=config.remat,
            dtype=self.dtype,
        )
        self.model = PiViT(
            backbone,
            classes,
            sim2d_layers=self._blocks("sim2d.layers"),
            sim2d_outputs=choose("sim2d.variant", sim2d.variant, outputs),
            sim2d_joints=joints,
            sim2d_width=sim2d.width,
            sim2d_projection=sim2d.projection,
            sim3d_layers=self._blocks("sim3d.layers"),
            sim3d_levels=choose("sim3d.alignment", sim3d.alignment, LEVELS),
            teacher_width=config.teacher_width,
            sim3d_projection=sim3d.projection,
            sim3d_classifies=sim3d.classify,
            distil=config.distil.target,
            keep=config.tokens.keep,
            keep_at_random=config.tokens.at_random,
        )
        require(0 < config.tokens.keep <= 1, config, "tokens.keep", "above 0, and at most 1")
        require(0 <= config.tokens.at_random <= 1, config, "tokens.at_random", "from 0 to 1")
        if config.tokens.keep < 1:
            early = sim2d.layers and self.model.sim2d_layers[-1] < model.depth - 1
            require(early, config, "sim2d.layers", "before the last block, since 2D-SIM picks the tokens")
        self.objective = PiViTObjective(
            self.model,
            map_variant=sim2d.variant,
            map_weight=sim2d.weight,
            global_weight=sim3d.global_weight,
            local_weight=sim3d.local_weight,
            label_smoothing=config.label_smoothing,
            distil_weight=config.distil.weight,
            temperature=config.distil.temperature,
            joint_noise=config.noise.joints,
            feature_noise=config.noise.features,
        )
        self.clips = ClipSettings(**video)
        self.examples = ClipExamples(self.clips, layout if sim2d.layers else None, sim2d.people)

    @property
    def learns_from(self) -> str:
        target = self.config.distil.target
        return target if target != "none" else "features" if self.config.sim3d.layers else ""

    def check_data(self, dataset: Dataset) -> None:
        sim2d = self.config.sim2d
        if sim2d.layers and not dataset.index.has_joints2d.any():
            raise UserError(f"{dataset.path}: no 2D joints for 2D-SIM: add poses, or set sim2d.layers=()")
        if sim2d.layers and sim2d.variant == "depth" and not dataset.index.has_joints3d.any():
            raise UserError(f"{dataset.path}: no 3D joints, which sim2d.variant 'depth' needs")

    def init(self, key: Array, batch: Batch) -> Variables:
        return dict(self.model.init(key, self._normalise(batch["video"]), pose_heads=True))

    def loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        return Loss(*self.objective(variables, batch | {"video": self._normalise(batch["video"])}, key), {})

    def logits(self, variables: Variables, **inputs: Array) -> Array:
        return self._apply(variables, inputs["video"]).logits

    def features(self, variables: Variables, **inputs: Array) -> Array:
        return self._apply(variables, inputs["video"]).features[:, None]

    def learning_rate_scale(self, path: str) -> float:
        scale, optimizer = super().learning_rate_scale(path), self.config.optimizer
        if not path.startswith("backbone/") or path.startswith("backbone/norm/"):
            return scale
        match = re.match(r"backbone/block(\d+)/", path)
        block = int(match[1]) if match else -1  # the embeddings lie below the first block
        # An image model lacks these. Frozen at zero, the first would leave the model blind to order.
        new = path in ("backbone/times", "backbone/distillation_position")
        if optimizer.frozen_blocks and block < optimizer.frozen_blocks and not new:
            return 0.0
        return scale * optimizer.layer_decay ** (self.config.model.depth - 1 - block)

    def resize(self, path: str, value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if path == "backbone/positions":
            return np.asarray(resize_grid(value, shape[0], shape[1], self.config.model.position_resize))
        if path == "backbone/times":
            return np.asarray(resize_axis(value, 0, shape[0]))
        if path == "backbone/patches/kernel":  # a still clip embeds the same under any tubelet
            per_frame = value.reshape(-1, 3 * self.config.model.patch**2, shape[1]).sum(0)
            return np.tile(per_frame, (self.config.model.tubelet, 1)) / self.config.model.tubelet
        return value

    def _apply(self, variables: Variables, video: Array) -> Any:
        return self.model.apply(variables, self._normalise(video))

    def _normalise(self, video: Array) -> Array:
        return normalise_pixels(video, **self.config.pixels)

    def _check_distillation(self) -> None:
        config, distil = self.config, self.config.distil
        require(distil.target in DISTILLED, config, "distil.target", " or ".join(map(repr, DISTILLED)))
        require(distil.temperature > 0, config, "distil.temperature", "above 0")
        if distil.target == "logits":
            require(not config.sim3d.layers, config, "sim3d.layers", "(), since the teacher gives logits")

    def _blocks(self, key: str) -> tuple[int, ...]:
        depth, layers = self.config.model.depth, self.config[key]
        inside = all(isinstance(layer, int) and -depth <= layer < depth for layer in layers)
        require(inside, self.config, key, f"block numbers from 0 to {depth - 1}, or from -1 backwards")
        return tuple(sorted({layer % depth for layer in layers}))
