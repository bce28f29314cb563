"""CVAR's stages: one parameter tree, of which `objective` and `use` say what is trained, and how."""

import dataclasses
import re
from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from pivit_jax.config import require, shared_defaults
from pivit_jax.data.actor_clips import ActorExamples, ActorSettings
from pivit_jax.data.track_distortions import Distortions
from pivit_jax.data.tracks import TrackExamples, TrackSettings
from pivit_jax.errors import choose
from pivit_jax.layouts import JointLayout, load_layout
from pivit_jax.models.binarisers import BINetwork, synthetic_codes
from pivit_jax.models.cvar import CVAROutputs
from pivit_jax.ops.classification import cross_entropy, top1
from pivit_jax.ops.contrastive import nt_xent
from pivit_jax.ops.pixels import normalise_pixels
from pivit_jax.tasks.base import Batch, Loss, Task, Variables
from pivit_jax.tasks.cvar_model import build_model, model_defaults

STREAMS = ("dynamics", "context")
# What each pretraining objective trains. Weight decay must not wear away the rest.
PRETRAINED = {
    "dictionary": r"^dynamics/encoder/",
    "binariser": r"^dynamics/binariser/",
    "contrastive": r"^projection/|^dynamics/(?!head|hidden)",
}
SYNTHETIC_CODES_PER_SAMPLE = 32


class CVARTask(Task):
    fresh = "."  # starting weights may be one stream, or only its poles or I3D layers
    heads = r"(^|/)head\d*/"

    @staticmethod
    def default_config() -> ConfigDict:
        config = shared_defaults("cvar")
        config.update(model_defaults())
        config.objective = "classify"
        config.use = ()  # some of the streams, to train or evaluate them without the other
        config.loss = {"classes": 2.0, "binary": 0.1, "dictionary": 1.0, "streams": 0.0}
        config.skeleton = dataclasses.asdict(TrackSettings())
        config.augment = dataclasses.asdict(Distortions())
        config.video = dataclasses.asdict(ActorSettings())
        config.pixels = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
        return config

    @classmethod
    def architecture_of(cls, theirs: ConfigDict, classes: int) -> tuple[str, ...]:
        """Only the keys of what the weights hold. Without classes that is poles, or I3D's layers."""
        keys = []
        if "dynamics" in theirs.streams:
            keys += ["dictionary.poles", "dictionary.unit_norm"]
            if classes:
                keys += ["dynamics", "skeleton.source", "skeleton.normalise"]
                keys += [f"rhs.{key}" for key in theirs.rhs]
                fixed = set(theirs[theirs.dynamics]) - {"noise", "dropout", "heading_noise"}
                keys += [f"{theirs.dynamics}.{key}" for key in sorted(fixed)]
        if "context" in theirs.streams:
            keys += ["context.width"]
            if classes:
                keys += [f"context.{key}" for key in ("merge_after", "last", "shared", "features")]
        return tuple(keys)

    def __init__(self, config: ConfigDict, classes: int, layout: JointLayout | None) -> None:
        super().__init__(config, classes, layout)
        known = config.streams and set(config.streams) <= set(STREAMS)
        require(known, config, "streams", "'dynamics', 'context' or both")
        require(set(config.use) <= set(config.streams), config, "use", f"among the streams {config.streams}")
        self.used = set(config.use or config.streams)
        losses = {name: getattr(self, f"_{name}_loss") for name in (*PRETRAINED, "classify")}
        self._loss = choose("objective", config.objective, losses)
        if not self.classifies:
            require("dynamics" in self.used, config, "objective", "'classify' without a dynamics stream")
            self.used = {"dynamics"}
        if config.objective == "binariser":
            learns = (config.dynamics, config.binary.binariser) == ("binary", "bi")
            require(learns, config, "binary.binariser", "'bi', in a 'binary' stream, to be pretrained")
        if config.objective == "contrastive":
            require(config.contrastive.width >= 1, config, "contrastive.width", "at least 1")
            require(
                config.accumulate == 1, config, "accumulate", "1, since negatives come from the whole batch"
            )
        self.output = "fusion" if len(self.used) == 2 else min(self.used)

        if "dynamics" in config.streams and not classes:  # imported poles suit any joints
            self.layout = layout or load_layout("body25")
        joints = self.required_layout() if "dynamics" in config.streams else None
        self.model = build_model(config, classes, joints, self.dtype)
        sampling, tracks = TrackSettings(**config.skeleton), None
        if "dynamics" in self.used:
            copies = 2 if config.objective == "contrastive" else 1
            self.examples = tracks = TrackExamples(
                sampling, Distortions(**config.augment), self.required_layout(), copies
            )
        if "context" in self.used:
            self.examples = ActorExamples(ActorSettings(**config.video), sampling, tracks)

    @property
    def classifies(self) -> bool:
        return self.config.objective == "classify"

    def init(self, key: Array, batch: Batch) -> Variables:
        """From the config, not the batch, which lacks the inputs of a stream that this stage does not use."""
        skeleton, video = self.config.skeleton, self.config.video
        inputs = {}
        if self.model.dynamics:
            shape = (1, skeleton.people, skeleton.frames, len(self.required_layout()))
            inputs["skeleton"] = jnp.zeros((*shape, 3 if skeleton.source == "joints3d" else 2))
            inputs["valid"] = jnp.ones(shape, bool)
        if self.model.context:
            inputs["video"] = inputs["actor"] = jnp.zeros((1, video.frames, video.size, video.size, 3))
        return dict(self.model.init(key, inputs))

    def loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        return self._loss(variables, batch, key)

    def logits(self, variables: Variables, **inputs: Array) -> Array:
        return self.outputs(variables, **inputs).votes[self.output].mean(1)

    def features(self, variables: Variables, **inputs: Array) -> Array:
        return self.outputs(variables, **inputs).features[self.output]

    def outputs(self, variables: Variables, **inputs: Array) -> CVAROutputs:
        """All that the model computes. `valid` defaults to the finite joints, `actor` to the whole frame."""
        return self.model.apply(variables, self._prepare(inputs))  # type: ignore[return-value]

    def learning_rate_scale(self, path: str) -> float:
        trained = PRETRAINED.get(self.config.objective, rf"^({'|'.join([*self.used, self.output])})/")
        return super().learning_rate_scale(path) if re.search(trained, path) else 0.0

    def _prepare(self, inputs: Mapping[str, Array]) -> Batch:
        prepared: Batch = {}
        if "dynamics" in self.used:
            valid = jnp.isfinite(inputs["skeleton"]).all(-1) & inputs.get("valid", True)
            prepared |= {"skeleton": jnp.where(valid[..., None], inputs["skeleton"], 0), "valid": valid}
        if "context" in self.used:
            for name in ("video", "actor"):
                prepared[name] = normalise_pixels(inputs.get(name, inputs["video"]), **self.config.pixels)
        return prepared

    def _train(self, variables: Variables, batch: Batch, key: Array) -> tuple[CVAROutputs, Variables]:
        """Outputs for every clip of every sample. A frozen stream runs as it does at test."""
        clips = {name: x.reshape(-1, *x.shape[2:]) for name, x in batch.items() if name != "label"}
        training = [stream for stream in self.used if Task.learning_rate_scale(self, f"{stream}/")]
        return self.model.apply(  # type: ignore[return-value]
            variables, self._prepare(clips), training, rngs={"dropout": key}, mutable=["batch_stats"]
        )

    def _classify_loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        outputs, state = self._train(variables, batch, key)
        weights, labels = self.config.loss, batch["label"]
        total, metrics = jnp.zeros(()), {}
        for name, by_clip in outputs.votes.items():
            votes = by_clip.reshape(len(labels), -1, *by_clip.shape[1:]).mean(1)
            loss = cross_entropy(votes, labels[:, None], self.config.label_smoothing).mean()
            total += loss * (weights.classes if name == self.output else weights.streams)
            metrics["top1" if name == self.output else f"{name}_top1"] = top1(votes.mean(1), labels)
        if dynamics := outputs.dynamics:
            total += weights.binary * dynamics.binary_loss + weights.dictionary * dynamics.dictionary_loss
            metrics["atoms_used"] = dynamics.used.mean()
        return Loss(total, metrics, state)

    def _dictionary_loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        dynamics = self._train(variables, batch, key)[0].dynamics
        assert dynamics is not None
        return Loss(dynamics.dictionary_loss, {"atoms_used": dynamics.used.mean()}, {})

    def _contrastive_loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        outputs, state = self._train(variables, batch, key)
        assert outputs.embedding is not None
        views = outputs.embedding.reshape(len(batch["label"]), 2, -1, self.config.contrastive.width).mean(2)
        return Loss(nt_xent(views, self.config.contrastive.temperature).mean(), {}, state)

    def _binariser_loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        count, atoms = SYNTHETIC_CODES_PER_SAMPLE * len(batch["label"]), 1 + 2 * self.config.dictionary.poles
        magnitudes, support = synthetic_codes(key, count, atoms)
        binariser = BINetwork().bind({"params": variables["params"]["dynamics"]["binariser"]})
        bits, scores, _ = binariser(magnitudes)
        loss = jnp.mean((scores - (2 * support - 1)) ** 2)
        return Loss(loss, {"bits_right": 100 * jnp.mean(bits == support)}, {})
