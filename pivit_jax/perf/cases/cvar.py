"""The RHS encoder, the authors' dynamics stream and I3D, at the shapes of the authors' checkpoints."""

from typing import Any

import numpy as np

from pivit_jax.layouts import load_layout
from pivit_jax.models.binarisers import GumbelGate
from pivit_jax.models.dynamics import BinaryDynamics
from pivit_jax.models.i3d import I3D, LAYERS
from pivit_jax.models.pole_encoder import PoleEncoder
from pivit_jax.ops.classification import cross_entropy
from pivit_jax.ops.rhs import RHSSettings
from pivit_jax.perf.cases.setting import Setting
from pivit_jax.perf.peers import dynamics as dynamics_peer
from pivit_jax.perf.peers import harness
from pivit_jax.perf.peers import i3d as i3d_peer
from pivit_jax.perf.race import Race, our_function, our_training

FRAMES, POLES, CLASSES, THRESHOLD = 36, 80, 10, 0.505
AUTHORS_WIDTHS = (256, 512, 1024, 1024, 512, 256, 1024, 512, 128)


def dynamics(setting: Setting, train: bool, classify: bool = False) -> Race:
    layout, rng = load_layout("body25"), np.random.default_rng(0)
    settings = RHSSettings(iterations=9 if setting.toy else 100, warm_start=False)
    widths = ((8,) * 9 if setting.toy else AUTHORS_WIDTHS) if classify else ()
    encoder = dynamics_peer.Encoder(POLES, settings)
    theirs = dynamics_peer.Dynamics(encoder, len(layout), CLASSES, widths, THRESHOLD)
    gate, classes = GumbelGate(THRESHOLD), CLASSES * classify
    model = BinaryDynamics(layout, classes, PoleEncoder(settings, POLES), gate, False, widths, setting.dtype)
    variables = harness.our_variables(theirs, "dynamics")

    clips = setting.clips(cpu=(72, 144), accelerator=(72, 1536))
    # Large enough to turn on about a fifth of the bits. With none on, the head would normalise mere rounding.
    size = 200 if setting.toy else 10
    series = size * (0.5 + 0.05 * rng.standard_normal((clips, FRAMES, 2 * len(layout)), np.float32).cumsum(1))
    skeleton, label = series.reshape(clips, 1, FRAMES, -1, 2), rng.integers(CLASSES, size=clips)
    batch = {"skeleton": skeleton, "valid": np.ones(skeleton.shape[:-1], bool), "label": label}

    def codes(variables: Any, batch: Any) -> Any:
        outputs: Any = model.apply(variables, batch["skeleton"], batch["valid"])
        return outputs.codes.reshape(clips, -1, series.shape[-1])

    def loss(variables: Any, batch: Any, key: Any) -> Any:
        outputs, state = model.apply(
            variables, batch["skeleton"], batch["valid"], True, mutable=["batch_stats"]
        )
        total = outputs.dictionary_loss + outputs.binary_loss
        return (
            total + (cross_entropy(outputs.votes[:, 0], batch["label"]).mean() if classify else 0),
            {},
            state,
        )

    ours = our_training(loss, variables, batch) if train else our_function(codes, variables, batch)
    module, inputs = (theirs, {"series": series, "label": label}) if train else (encoder, {"series": series})
    tuning = harness.Tuning("residual form", dynamics_peer.residual_form)
    # The Gram form rounds more coarsely, and that moves a few codes across the gate.
    tolerance = max(setting.tolerance, 1e-2)
    return Race(
        clips, ours, harness.peers("torch", module, inputs, train, setting.compiled, tuning), tolerance
    )


def i3d(setting: Setting) -> Race:
    """Up to mixed_4c, where the paper's context stream ends. The pooled channels serve as logits."""
    layers = LAYERS[: LAYERS.index("mixed_3b" if setting.toy else "mixed_4c") + 1]
    width, frames, size = (1 / 8, 8, 32) if setting.toy else (1.0, 32, 224)
    theirs, model = i3d_peer.I3D(layers, width), I3D(width)
    variables = {
        collection: {name: layer for name, layer in tree.items() if name in layers}
        for collection, tree in harness.our_variables(theirs, "context/i3d").items()
    }
    clips, rng = setting.clips(cpu=(1, 2), accelerator=(4, 16)), np.random.default_rng(0)
    batch: dict[str, np.ndarray] = {
        "video": rng.standard_normal((clips, frames, size, size, 3), np.float32),
        "label": rng.integers(CLASSES, size=clips),
    }

    def loss(variables: Any, batch: Any, key: Any) -> Any:
        x, state = model.apply(
            variables, batch["video"].astype(setting.dtype), layers, True, mutable=["batch_stats"]
        )
        return cross_entropy(x.mean((1, 2, 3), dtype=np.float32), batch["label"]).mean(), {}, state

    inputs = batch | {"video": np.moveaxis(batch["video"], -1, 1).copy()}
    tuning = harness.Tuning("channels last", i3d_peer.channels_last)
    peers = harness.peers("torch", theirs, inputs, True, setting.compiled, tuning)
    return Race(
        clips, our_training(loss, variables, batch, setting.dtype), peers, max(setting.tolerance, 1e-2)
    )
