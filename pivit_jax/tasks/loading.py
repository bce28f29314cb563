"""Joins weights to a task: strictly, and saying what was replaced or dropped."""

import dataclasses
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from pivit_jax.config import flatten, override
from pivit_jax.data.dataset import Dataset
from pivit_jax.errors import UserError
from pivit_jax.layouts import JointLayout
from pivit_jax.progress import say
from pivit_jax.tasks import default_config, task_class
from pivit_jax.tasks.base import Task, Variables
from pivit_jax.weights.card import Card
from pivit_jax.weights.importers import read_weights
from pivit_jax.weights.saved import Arrays, Weights, flatten_variables, nest_variables, read_model


@dataclasses.dataclass(frozen=True)
class Loaded:
    """A model ready to run, with its variables still on the host."""

    source: str
    card: Card
    task: Task
    variables: Variables

    def trained_on(self, dataset: Dataset) -> bool:
        return self.card.trained_on.get("fingerprint") == dataset.fingerprint

    def count_seen(self, dataset: Dataset, indices: np.ndarray) -> int:
        """How many of these samples the model was trained on."""
        if not self.trained_on(dataset):
            return 0
        protocol = dataset.protocol(self.card.trained_on["protocol"])
        return len(np.intersect1d(protocol.indices(self.task.config.data.train_split), indices))

    def check_layout(self, dataset: Dataset) -> None:
        """Refuses data whose joints are not the ones that the model reads."""
        if self.task.reads_joints and dataset.layout and self.card.layout and not self.trained_on(dataset):
            _check_layout(self.source, self.card.layout, dataset.layout)


def config_of(card: Card) -> ConfigDict:
    """A card's whole config. Keys added since it was written take their defaults."""
    # A stage's own card lists no stages, yet has its run's settings for them.
    stages = tuple(f"stages.{name}." for name in card.settings.get("stage_order", ()))
    keys = [key for key in sorted(card.settings) if key.startswith(stages) or not key.startswith("stages.")]
    return override(default_config(card.settings["task"]), {key: card.settings[key] for key in keys})


def load_model(path: epath.PathLike, settings: Mapping[str, Any] | None = None) -> Loaded:
    """A run or an imported model. `settings` may change its views, frame count, size or precision."""
    settings = settings or {}
    return complete(read_model(path, settings.get("evaluation.weights", "")), settings)


def complete(weights: Weights, settings: Mapping[str, Any]) -> Loaded:
    """The model that `weights` describe, which they must fill entirely."""
    config = override(config_of(weights.card), settings)
    card = dataclasses.replace(weights.card, settings=flatten(config))
    task = task_class(config.task)(config, len(card.class_names), card.layout)
    arrays = _fit(task, weights)
    return Loaded(weights.source, card, task, nest_variables(arrays))


def take_settings(config: ConfigDict, settings: Mapping[str, Any]) -> ConfigDict:
    """Overrides a config in place. A new `init` brings its architecture, where `settings` are silent."""
    override(config, settings)
    if settings.get("init"):
        adopt_architecture(config, read_weights(config.init), keep=settings)
    return config


def adopt_architecture(config: ConfigDict, weights: Weights, keep: Container[str] = ()) -> None:
    """Gives a config the architecture of `weights`, except for the keys in `keep`."""
    theirs, task = _config_of_same_task(config, weights), task_class(config.task)
    for key in (*task.architecture_of(theirs, len(weights.card.class_names)), *task.trimmable):
        if config[key] != theirs[key] and key not in keep:
            say(f"{key} becomes {theirs[key]}, as in {weights.source}")
            override(config, {key: theirs[key]})


def starting_arrays(task: Task, class_names: tuple[str, ...], weights: Weights) -> Arrays:
    """The arrays of `weights` that `task` starts from. The task's other variables start afresh."""
    theirs = _config_of_same_task(task.config, weights)
    for key in task.architecture_of(theirs, len(weights.card.class_names)):
        if task.config[key] != theirs[key]:
            raise UserError(
                f"{weights.source}: {key} is {theirs[key]} there, but {task.config[key]} in the config; "
                "--init '' trains from scratch"
            )
    if task.reads_joints and task.layout and weights.card.layout:
        _check_layout(weights.source, weights.card.layout, task.layout)

    if class_names != weights.card.class_names:
        kept = {
            path: x for path, x in weights.arrays.items() if not re.search(task.heads, _in_collection(path))
        }
        weights = dataclasses.replace(weights, arrays=kept)
    return _fit(task, weights, may_be_fresh=f"{task.fresh}|{task.heads}")


def _check_layout(source: str, models: JointLayout, datas: JointLayout) -> None:
    if models.joints != datas.joints:
        raise UserError(f"{source}: its joint layout is {models}, but the data's is {datas}")


def _config_of_same_task(config: ConfigDict, weights: Weights) -> ConfigDict:
    theirs = config_of(weights.card)
    if theirs.task != config.task:
        raise UserError(
            f"{weights.source}: holds a '{theirs.task}' model, but the config's task is '{config.task}'"
        )
    return theirs


def _fit(task: Task, weights: Weights, may_be_fresh: str | None = None) -> Arrays:
    wanted = flatten_variables(task.variable_shapes)
    arrays, resized, fresh = {}, [], []
    for path, target in wanted.items():
        value = weights.arrays.get(path)
        if value is not None and value.shape != target.shape:
            value = task.resize(_in_collection(path), value, target.shape)
            resized.append(path)
        if value is not None and value.shape == target.shape:
            arrays[path] = value
        elif may_be_fresh and re.search(may_be_fresh, _in_collection(path)):
            fresh.append(path)
        elif value is None:
            raise UserError(f"{weights.source}: has no '{path}', which the model needs")
        else:
            raise UserError(
                f"{weights.source}: '{path}' is {value.shape}, but the model needs {target.shape}"
            )

    changes = {
        "resized": [path for path in resized if path in arrays],
        "replaced with fresh weights": fresh,
        "dropped": [*(path for path in weights.arrays if path not in wanted), *weights.ignored],
    }
    for change, paths in changes.items():
        if paths:
            say(f"{weights.source}: {change}: {_summary(paths)}")
    return arrays


def _in_collection(path: str) -> str:
    return path.split("/", 1)[-1]


def _summary(paths: Iterable[str]) -> str:
    """The layers that `paths` belong to, with those that differ only by a number named together."""
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for path in paths:
        layer = re.sub(r"[/.](kernel|weight|bias|scale|mean|var)$", "", _in_collection(path))
        numbered = re.fullmatch(r"(.*?)(\d+)([/.].*)", layer)
        before, number, after = numbered.groups() if numbered else (layer, "", "")
        groups.setdefault((before, after), {})[number] = None
    return ", ".join(
        before
        + ("{" + ",".join(sorted(numbers, key=int)) + "}" if len(numbers) > 1 else "".join(numbers))
        + after
        for (before, after), numbers in groups.items()
    )
