"""Where a π-ViT looks, and what its tokens know of joints. Frames are read whole, in any shape."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

from pivit_jax.analysis.drawing import canvas, plain
from pivit_jax.data.sample import Sample
from pivit_jax.data.video import decode_frames
from pivit_jax.errors import UserError, choose
from pivit_jax.inference.model import Model
from pivit_jax.ops.pixels import normalise_pixels
from pivit_jax.ops.token_map import token_skeleton_map
from pivit_jax.tasks.pivit import PiViTTask

MOST_SHOWN = 8  # frames in a row
WIDEST = 3  # times the short side; a longer frame is squeezed


class Heat(NamedTuple):
    frames: np.ndarray  # uint8 (frames, height, width, 3), as the model saw them
    values: np.ndarray  # (frames, rows, columns, ...), over the whole of each frame
    label: str = ""


def grad_cam(model: Model, clip: Sample, label: str | None = None) -> Heat:
    """Each token's evidence for `label`, by default the predicted class, scaled to at most 1.

    It is read where the class token last sees every position: before that block's spatial attention.
    Each token has its own gradient, as in HiResCAM, since an average over tokens would ignore attention.
    """
    task, (frames, _, _) = _task(model), _whole_frames(model, clip)
    numbers = {name: number for number, name in enumerate(model.class_names)}
    wanted = -1 if label is None else choose("class", label, numbers)
    evidence, target = _evidence(task, model.variables, frames[None], wanted)
    values = np.repeat(np.asarray(evidence), task.model.backbone.tubelet, 0)
    return Heat(frames, values / max(values.max(), 1e-30), model.class_names[int(target)])


def joint_maps(model: Model, clip: Sample) -> Heat:
    """2D-SIM's probability that each token holds each joint: `values` end in an axis of joints."""
    task, (frames, _, _) = _task(model), _whole_frames(model, clip)
    if not task.model.sim2d_layers:
        raise UserError(f"{model.source}: has no 2D-SIM")
    probabilities = np.asarray(_joint_probabilities(task, model.variables, frames[None]))
    return Heat(frames, np.repeat(probabilities, task.model.backbone.tubelet, 0))


def joint_token_distances(model: Model, clips: Sequence[Sample]) -> np.ndarray:
    """(blocks,): the mean distance between the tokens that hold joints, over the clips with 2D joints."""
    task, distances = _task(model), []
    for clip in clips:
        if clip.joints2d is not None:
            frames, numbers, scale = _whole_frames(model, clip)
            joints, valid = clip.joints2d.positions[:, numbers] * scale, clip.joints2d.valid[:, numbers]
            distances.append(_distances(task, model.variables, frames[None], joints[None], valid[None]))
    if not np.isfinite(distances).any():
        raise UserError("no clip has 2D joints in two tokens or more")
    return np.nanmean(distances, 0)


def grad_cam_figure(model: Model, clips: Sequence[Sample]) -> Figure:
    heats = [grad_cam(model, clip) for clip in clips]
    titles = [
        f"{plain(clip.id, 60)}: evidence for {plain(heat.label)}"
        for clip, heat in zip(clips, heats, strict=True)
    ]
    return _overlays(heats, titles)


def joint_map_figure(model: Model, clips: Sequence[Sample]) -> Figure:
    """The expected number of joints in each token, scaled to each clip's highest."""
    heats = [joint_maps(model, clip) for clip in clips]
    totals = [heat.values.sum(-1) for heat in heats]
    scaled = [
        Heat(heat.frames, total / max(total.max(), 1e-30)) for heat, total in zip(heats, totals, strict=True)
    ]
    return _overlays(scaled, [plain(clip.id, 60) for clip in clips])


def joint_distance_figure(models: Mapping[str, Model], clips: Sequence[Sample]) -> Figure:
    figure, axes = canvas(7, 3.5)
    for name, model in models.items():
        distances = joint_token_distances(model, clips)
        axes.plot(range(len(distances)), distances, "o-", label=f" {plain(name)}")
    axes.set(xlabel="Block", ylabel="Mean distance between joint tokens")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(fontsize=8)
    return figure


def _task(model: Model) -> PiViTTask:
    if not isinstance(model.task, PiViTTask):
        raise UserError(f"{model.source}: is a '{model.config.task}' model, and this needs a π-ViT")
    return model.task


def _whole_frames(model: Model, clip: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The middle test clip at the model's scale and in whole patches; its frames' numbers; the x, y scale."""
    if clip.video is None:
        raise UserError(f"sample '{clip.id}' has no video")
    settings, patch = _task(model).clips, model.config.model.patch
    numbers = settings.test_frame_numbers(clip)[settings.test_clips // 2]
    frames = decode_frames(clip.video, numbers)
    source = np.array(frames.shape[2:0:-1])
    sides = settings.size * settings.test_zoom * np.minimum(source / source.min(), WIDEST)
    size = (np.round(sides / patch).astype(int) * patch).tolist()
    method = cv2.INTER_AREA if settings.antialias else cv2.INTER_LINEAR
    return (
        np.stack([cv2.resize(frame, size, interpolation=method) for frame in frames]),
        numbers,
        size / source,
    )


@functools.partial(jax.jit, static_argnums=0)
def _evidence(task: PiViTTask, variables: Any, video: Array, wanted: int) -> tuple[Array, Array]:
    backbone = task.model.backbone
    block = task.model.sim2d_layers[-1] if task.model.keep < 1 else backbone.depth - 1
    grid = (video.shape[1] // backbone.tubelet, *(side // backbone.patch for side in video.shape[2:4]))
    model = task.model.clone(backbone=backbone.clone(remat=False))

    def logits(gains: Array) -> Array:
        """The slope in a token's gain is its activation times its gradient."""

        def scale(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
            output = call(*args, **kwargs)
            is_read = context.module.path[-2:] == (f"block{block}", "spatial_norm")
            return output * gains[..., None].astype(output.dtype) if is_read else output

        with nn.intercept_methods(scale):
            outputs: Any = model.apply(variables, normalise_pixels(video, **task.config.pixels))
        return outputs.logits[0] - outputs.logits[0].mean()  # what all classes share is no evidence

    values, slope = jax.vjp(logits, jnp.ones((grid[0], backbone.class_tokens + grid[1] * grid[2])))
    target = jnp.where(wanted < 0, values.argmax(), wanted)
    (evidence,) = slope(jax.nn.one_hot(target, len(values)))
    return jax.nn.relu(evidence[:, backbone.class_tokens :]).reshape(grid), target


@functools.partial(jax.jit, static_argnums=0)
def _joint_probabilities(task: PiViTTask, variables: Any, video: Array) -> Array:
    outputs: Any = task.model.apply(variables, normalise_pixels(video, **task.config.pixels), pose_heads=True)
    return jax.nn.sigmoid(outputs.joint_maps[0][0, ..., : task.model.sim2d_joints])


@functools.partial(jax.jit, static_argnums=0)
def _distances(task: PiViTTask, variables: Any, video: Array, joints: Array, valid: Array) -> Array:
    backbone = task.model.backbone
    encoding: Any = backbone.apply(
        {"params": variables["params"]["backbone"]},
        normalise_pixels(video, **task.config.pixels),
        capture=tuple(range(backbone.depth)),
    )
    grid = encoding.activations[0].shape[2:4]
    held = token_skeleton_map(joints, valid, grid, backbone.patch, backbone.tubelet).any(-1).ravel()
    chosen = jnp.argsort(~held)[: valid.size]  # no more tokens than joints can hold one
    pairs = jnp.triu(jnp.outer(held[chosen], held[chosen]), 1)

    def mean_distance(activations: Array) -> Array:
        tokens = activations.reshape(-1, backbone.width)[chosen].astype(jnp.float32)
        distances = jax.lax.map(lambda token: jnp.linalg.norm(tokens - token, axis=1), tokens)
        return distances.mean(where=pairs)

    return jnp.stack([mean_distance(encoding.activations[block]) for block in range(backbone.depth)])


def _overlays(heats: Sequence[Heat], titles: Sequence[str]) -> Figure:
    strips = [_strip(heat) for heat in heats]
    shapes = [strip.shape[0] / strip.shape[1] for strip in strips]
    width = min(10, 2 / max(shapes))
    figure, rows = canvas(width, sum(width * shape + 0.35 for shape in shapes), len(strips), squeeze=False)
    for (axes,), strip, title in zip(rows, strips, titles, strict=True):
        axes.imshow(strip, interpolation="none")
        axes.set_title(title, fontsize=8, loc="left")
        axes.set_axis_off()
    return figure


def _strip(heat: Heat) -> np.ndarray:
    """Frames side by side, each tinted by its heat."""
    shown = np.unique(np.linspace(0, len(heat.frames) - 1, MOST_SHOWN).round().astype(int))
    tinted = []
    for frame, values in zip(heat.frames[shown], heat.values[shown], strict=True):
        level = cv2.resize(values.astype(np.float32), frame.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        colours = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
        opacity = 0.7 * np.sqrt(level)[..., None]
        tinted.append((frame * (1 - opacity) + colours * opacity).astype(np.uint8))
    return np.hstack(tinted)
