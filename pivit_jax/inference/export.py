"""A model as files that run without this library."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from pivit_jax.buckets import local
from pivit_jax.data.files import PathLike, unused, written_whole
from pivit_jax.errors import UserError, unknown
from pivit_jax.tasks.loading import Loaded, load_model
from pivit_jax.weights.export_timesformer import as_transformers
from pivit_jax.weights.saved import flatten_variables

FORMATS = ("stablehlo", "safetensors")
_PLATFORMS = ("cpu", "cuda", "tpu")


def export_model(
    model: PathLike, out: PathLike, format: str = "", settings: Mapping[str, Any] | None = None
) -> list[Path]:
    """Writes `out` and its companions, and returns them. By default the format follows `out`'s suffix."""
    out = local(out)
    is_safetensors_file = out.suffix.lower() == ".safetensors"
    format = format or ("safetensors" if is_safetensors_file else "stablehlo")
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    # float32 and plain attention, whatever this machine would choose, so that it runs on any other.
    loaded = load_model(model, {"precision": "float32", **(settings or {})})
    if not loaded.card.class_names:
        raise UserError(f"{model}: has no classes yet; train from it with --init")
    if format == "stablehlo":
        files = _stablehlo_files(loaded, unused(out))
    else:
        files = _transformers_files(loaded, out if is_safetensors_file else out / "model.safetensors")
    for path in files:
        unused(path)
    for path, content in files.items():
        with written_whole(path) as draft:
            draft.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content, indent=1).encode()
            )
    return list(files)


def _stablehlo_files(model: Loaded, out: Path) -> dict[Path, Any]:
    """`Task.logits` with the weights inside and a free batch size, and what a caller must know about it."""
    (batch,) = jax.export.symbolic_shape("batch")
    inputs = {
        name: jax.ShapeDtypeStruct((batch, *x.shape[1:]), np.float32 if x.dtype == np.uint8 else x.dtype)
        for name, x in model.task.blank_views.items()
    }

    @jax.vmap  # the model sees a batch of one, so its code need not cope with a symbolic size
    def logits(*arrays: jax.Array) -> jax.Array:
        return model.task.logits(
            model.variables, **{name: x[None] for name, x in zip(inputs, arrays, strict=True)}
        )[0]

    exported = jax.export.export(jax.jit(logits), platforms=_PLATFORMS)(*inputs.values())
    card = dataclasses.replace(model.card, trained_on={}).to_json()  # local paths stay here
    card["config"] = {key: value for key, value in card["config"].items() if key not in ("init", "teacher")}
    card["inputs"] = [
        {"name": name, "shape": ["batch", *x.shape[1:]], "dtype": str(x.dtype)} for name, x in inputs.items()
    ]
    return {out: bytes(exported.serialize()), out.with_name(f"{out.name}.json"): card}


def _transformers_files(model: Loaded, out: Path) -> dict[Path, Any]:
    try:
        tensors, config, processor = as_transformers(model.card, flatten_variables(model.variables))
    except UserError as error:
        raise UserError(f"{model.source}: {error}; export it as StableHLO") from error
    return {
        out: safetensors.numpy.save(tensors, {"format": "pt"}),
        out.with_name("config.json"): config,
        out.with_name("preprocessor_config.json"): processor,
    }
