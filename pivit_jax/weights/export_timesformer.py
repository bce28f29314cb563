"""A π-ViT as `transformers`' TimesformerForVideoClassification. The pose heads play no part in inference."""

from typing import Any

import numpy as np

from pivit_jax.errors import UserError
from pivit_jax.weights.card import Card
from pivit_jax.weights.saved import Arrays


def as_transformers(card: Card, arrays: Arrays) -> tuple[Arrays, dict[str, Any], dict[str, Any]]:
    """The tensors, config.json and preprocessor_config.json."""
    settings = card.settings
    if settings["task"] != "pivit":
        raise UserError(f"transformers has no '{settings['task']}' model")
    if settings["model.tubelet"] != 1:
        raise UserError("transformers' TimeSformer has no tubelets")
    if "params/backbone/distillation_position" in arrays:
        raise UserError("transformers' TimeSformer has no distillation token")
    if settings.get("tokens.keep", 1) < 1:
        raise UserError("transformers' TimeSformer drops no tokens")
    ours = {
        path.removeprefix("params/").removeprefix("backbone/"): np.asarray(x) for path, x in arrays.items()
    }
    width, patch = settings["model.width"], settings["model.patch"]

    positions = np.concatenate([ours["class_position"][None], ours["positions"].reshape(-1, width)])
    patches = ours["patches/kernel"].reshape(patch, patch, 3, width).transpose(3, 2, 0, 1)
    backbone = {
        "embeddings.cls_token": ours["class_token"][None, None],
        "embeddings.position_embeddings": positions[None],
        "embeddings.time_embeddings": ours["times"][None],
        "embeddings.patch_embeddings.projection.weight": patches,
        "embeddings.patch_embeddings.projection.bias": ours["patches/bias"],
        **_norm(ours, "norm", "layernorm"),
    }
    for index in range(settings["model.depth"]):
        prefix = f"block{index}/"
        block = {path.removeprefix(prefix): x for path, x in ours.items() if path.startswith(prefix)}
        backbone |= {f"encoder.layer.{index}.{name}": x for name, x in _block(block).items()}
    tensors = {f"timesformer.{name}": x for name, x in backbone.items()} | _dense(
        ours, ["head"], "classifier"
    )
    tensors = {name: np.ascontiguousarray(x, np.float32) for name, x in tensors.items()}
    return tensors, _config(card, ours["block0/mlp/up/bias"].size), _processor(card)


def _block(ours: Arrays) -> Arrays:
    if "temporal_fc/kernel" not in ours:  # a block that sees each frame alone: its temporal half adds zero
        zeros = {path: np.zeros_like(x) for path, x in ours.items() if path.startswith("spatial")}
        ours = ours | {path.replace("spatial", "temporal"): x for path, x in zeros.items()}
        ours |= {f"temporal_fc/{leaf}": zeros[f"spatial_out/{leaf}"] for leaf in ("kernel", "bias")}
    tensors = {
        **_norm(ours, "spatial_norm", "layernorm_before"),
        **_norm(ours, "temporal_norm", "temporal_layernorm"),
        **_norm(ours, "mlp_norm", "layernorm_after"),
        **_dense(ours, ["temporal_fc"], "temporal_dense"),
        **_dense(ours, ["mlp/up"], "intermediate.dense"),
        **_dense(ours, ["mlp/down"], "output.dense", ours.get("mlp_scale", 1)),
    }
    for axis, name in (("spatial", "attention"), ("temporal", "temporal_attention")):
        tensors |= _dense(
            ours, [f"{axis}/{role}" for role in ("query", "key", "value")], f"{name}.attention.qkv"
        )
        tensors |= _dense(ours, [f"{axis}_out"], f"{name}.output.dense", ours.get(f"{axis}_scale", 1))
    return tensors


def _dense(ours: Arrays, paths: list[str], name: str, scale: np.ndarray | float = 1) -> Arrays:
    """The layers at `paths` side by side, with a LayerScale that follows them folded in."""
    kernel, bias = (
        np.concatenate([ours[f"{path}/{leaf}"] for path in paths], -1) for leaf in ("kernel", "bias")
    )
    return {f"{name}.weight": (kernel * scale).T, f"{name}.bias": bias * scale}


def _norm(ours: Arrays, path: str, name: str) -> Arrays:
    return {f"{name}.weight": ours[f"{path}/scale"], f"{name}.bias": ours[f"{path}/bias"]}


def _config(card: Card, mlp_width: int) -> dict[str, Any]:
    settings = card.settings
    return {
        "architectures": ["TimesformerForVideoClassification"],
        "model_type": "timesformer",
        "attention_type": "divided_space_time",
        "hidden_act": "gelu",
        "hidden_size": settings["model.width"],
        "intermediate_size": mlp_width,
        "num_hidden_layers": settings["model.depth"],
        "num_attention_heads": settings["model.heads"],
        "layer_norm_eps": settings["model.epsilon"],
        "patch_size": settings["model.patch"],
        "image_size": settings["video.size"],
        "num_frames": settings["video.frames"],
        "id2label": dict(enumerate(card.class_names)),
        "label2id": {name: label for label, name in enumerate(card.class_names)},
    }


def _processor(card: Card) -> dict[str, Any]:
    settings, size = card.settings, card.settings["video.size"]
    return {
        "image_processor_type": "VideoMAEImageProcessor",
        "size": {"shortest_edge": round(size * settings["video.test_zoom"])},
        "crop_size": {"height": size, "width": size},
        "image_mean": settings["pixels.mean"],
        "image_std": settings["pixels.std"],
    }
