"""A dynamics stream's poles, and the codes that it gives clips."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from pivit_jax.analysis.drawing import canvas, plain
from pivit_jax.data.examples import missing_fields
from pivit_jax.data.sample import Sample
from pivit_jax.errors import UserError
from pivit_jax.inference.model import Model
from pivit_jax.tasks.cvar import CVARTask


def has_poles(model: Model) -> bool:
    return isinstance(model.task, CVARTask) and "dynamics" in model.task.used


def code_magnitudes(model: Model, clip: Sample) -> np.ndarray:
    """(atoms, series): the size of the main actor's coefficients, over coordinates and any windows."""
    task = _task(model)
    if missing := missing_fields(task.examples, clip):
        raise UserError(f"sample '{clip.id}' has no {' or '.join(missing)}")
    first_view = {name: views[:1] for name, views in task.examples.views(clip).items()}
    return np.asarray(_magnitudes(task, model.variables, first_view))


def pole_figure(model: Model) -> Figure:
    """Inside the unit circle an atom fades, and outside it grows; its angle is its frequency."""
    _task(model)
    poles = model.variables["params"]["dynamics"]["encoder"]["poles"]
    points = np.asarray(poles["radii"]) * np.exp(1j * np.asarray(poles["angles"]))
    circle, points = np.exp(2j * np.pi * np.linspace(0, 1, 200)), np.concatenate([[1], points, points.conj()])
    figure, axes = canvas(4.5, 4.5)
    axes.plot(circle.real, circle.imag, color="grey", linewidth=1)
    axes.plot(points.real, points.imag, "x")
    axes.set(xlabel="Real part", ylabel="Imaginary part", aspect="equal")
    return figure


def code_figure(model: Model, clips: Mapping[str, Sample]) -> Figure:
    """The codes of titled clips, such as one action from two cameras, each compared with the first."""
    codes = [code_magnitudes(model, clip) for clip in clips.values()]
    figure, panels = canvas(1 + 4 * len(codes), 4, 1, len(codes), squeeze=False, sharey=True)
    colours = PowerNorm(0.5, 0, max(np.max(codes), 1e-9))
    for axes, title, code in zip(panels[0], clips, codes, strict=True):
        image = axes.imshow(code, aspect="auto", cmap="magma", norm=colours, interpolation="none")
        cosine = np.vdot(code, codes[0]) / max(np.linalg.norm(code) * np.linalg.norm(codes[0]), 1e-30)
        axes.set_title(
            plain(title, 50) + ("" if code is codes[0] else f"\ncosine with the first: {cosine:.2f}"),
            fontsize=9,
        )
        axes.set_xlabel("Series")
    panels[0, 0].set_ylabel("Atom")
    figure.colorbar(image, label="Magnitude")
    return figure


def _task(model: Model) -> CVARTask:
    if not has_poles(model):
        raise UserError(f"{model.source}: has no dynamics stream")
    assert isinstance(model.task, CVARTask)
    return model.task


@functools.partial(jax.jit, static_argnums=0)
def _magnitudes(task: CVARTask, variables: Any, inputs: dict[str, Array]) -> Array:
    dynamics = task.outputs(variables, **inputs).dynamics
    assert dynamics is not None
    sizes = jnp.linalg.norm(dynamics.codes[0, 0], axis=-1)
    return sizes.reshape(-1, *sizes.shape[-2:]).mean(0)
