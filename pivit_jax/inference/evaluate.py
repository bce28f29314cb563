"""Scores saved models on a split of a prepared data set."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from pivit_jax.data.dataset import Dataset, open_dataset
from pivit_jax.data.loader import describe_needs, usable
from pivit_jax.data.protocols import Protocol
from pivit_jax.errors import UserError
from pivit_jax.inference.late_fusion import as_shares, fuse, likeliest_shares
from pivit_jax.progress import say
from pivit_jax.runtime import keep_compiled_programs
from pivit_jax.tasks.loading import Loaded, load_model
from pivit_jax.training import mesh as meshes
from pivit_jax.training.evaluation import Evaluator, class_scores, scores_and_features
from pivit_jax.training.metrics import Predictions
from pivit_jax.weights.classes import are_unnamed

CLIPS_PER_DEVICE = 16  # a pod's training batch must not land on one device


def evaluate(
    models: epath.PathLike | Sequence[epath.PathLike],
    data: epath.PathLike,
    split: str = "test",
    protocol: str = "",
    top_k: int = 5,
    settings: Mapping[str, Any] | None = None,
    weights: Sequence[float] | None = None,
) -> dict[str, Any]:
    """Accuracies in percent. Several models' probabilities are mixed by `weights`, or as suits validation."""
    keep_compiled_programs()
    dataset = open_dataset(data)
    loaded = [
        load_model(path, settings) for path in (models if isinstance(models, list | tuple) else [models])
    ]
    chosen = dataset.protocol(protocol or own_protocol(loaded[0], dataset))
    shares = (
        _validation_shares(loaded, dataset, chosen) if weights is None else as_shares(weights, len(loaded))
    )
    fused = fuse([predictions(model, dataset, chosen, split) for model in loaded], shares)

    result = {"protocol": chosen.name, "split": split, **fused.summary(top_k)}
    if len(loaded) > 1:
        result["weights"] = shares.tolist()
    result["without_input"] = int(np.count_nonzero(~fused.scored))
    duplicated = chosen.duplicated(split)
    if duplicated.any() and not duplicated.all():
        summary = fused.where(~duplicated).summary()
        result["without_duplicates"] = {
            key: summary[key] for key in ("top1", "mean_class_accuracy", "samples")
        }
    result["confusion"] = {"classes": list(fused.class_names), "counts": fused.confusion().tolist()}
    return result


def own_protocol(model: Loaded, dataset: Dataset) -> str:
    """The protocol that a model was trained under, if this is its data set. Else one with its classes."""
    origin = model.card.trained_on
    if model.trained_on(dataset) or (
        origin.get("name") == dataset.name and origin["protocol"] in dataset.protocol_names
    ):
        return origin["protocol"]
    names = dataset.protocol_names
    return next((name for name in names if dataset.protocol(name).class_names == model.card.class_names), "")


def predictions(
    model: Loaded, dataset: Dataset, protocol: Protocol, split: str, features: bool = False
) -> Predictions:
    """One row of scores for each sample of the split, over the model's classes; and maybe its features."""
    indices = protocol.indices(split)
    if not len(indices):
        raise UserError(f"{dataset.path}: protocol '{protocol.name}' has no {split} samples")
    if seen := model.count_seen(dataset, indices):
        say(f"{model.source} was trained on {seen} of these {len(indices)} samples")
    return score_samples(model, dataset, protocol, indices, features)


def score_samples(
    model: Loaded, dataset: Dataset, protocol: Protocol, indices: np.ndarray, features: bool
) -> Predictions:
    """`predictions` for any ascending `indices`."""
    class_names, labels = _match_classes(model, dataset, protocol)
    model.check_layout(dataset)
    readable = usable(dataset, model.task.examples, indices)
    if not len(readable):
        raise UserError(
            f"{dataset.path}: has no {describe_needs(model.task.examples)}, which {model.source} reads"
        )
    if dataset.preparation.crop != model.card.preparation.crop and "video" in model.task.examples.needs:
        raise UserError(
            f"{dataset.path}: has crop '{dataset.preparation.crop}', but {model.source} expects "
            f"'{model.card.preparation.crop}'; prepare it with --crop {model.card.preparation.crop}"
        )

    mesh, config = meshes.make_mesh(), model.task.config
    variables = meshes.put_weights(model.variables, meshes.weight_shardings(model.variables, mesh, {}))
    clips = min(config.batch_size // config.accumulate, CLIPS_PER_DEVICE * mesh.size)
    evaluator = Evaluator(model.task, mesh, clips, scores_and_features if features else class_scores)
    outputs = evaluator(variables, dataset.__getitem__, readable, model.source)
    rows = np.zeros((len(indices), outputs.shape[1]), np.float32)
    rows[np.isin(indices, readable)] = outputs
    scores, rest = np.hsplit(rows, [len(class_names)])
    return Predictions(scores, labels[protocol.labels[indices]], class_names, rest if features else None)


def _validation_shares(models: Sequence[Loaded], dataset: Dataset, protocol: Protocol) -> np.ndarray:
    indices, equal = protocol.indices("validation"), np.full(len(models), 1 / len(models))
    if len(models) == 1:
        return equal
    for model in models:
        # A model is too sure of its own training samples, and would take all the weight.
        if model.count_seen(dataset, indices) or not len(usable(dataset, model.task.examples, indices)):
            say(f"fusing with equal weights: {model.source} has no validation samples that it has not seen")
            return equal
    return likeliest_shares([predictions(model, dataset, protocol, "validation") for model in models])


def _match_classes(model: Loaded, dataset: Dataset, protocol: Protocol) -> tuple[tuple[str, ...], np.ndarray]:
    """The model's class names, and its number for each of the protocol's classes."""
    ours, theirs = model.card.class_names, protocol.class_names
    if len(ours) == len(theirs) and (are_unnamed(ours) or are_unnamed(theirs)):
        return (theirs if are_unnamed(ours) else ours), np.arange(len(theirs))
    if strange := [name for name in theirs if name not in ours]:
        raise UserError(
            f"{model.source}: its {len(ours)} classes are not the {len(theirs)} of {dataset.path} "
            f"(it does not know '{strange[0]}')"
        )
    return ours, np.array([ours.index(name) for name in theirs])
