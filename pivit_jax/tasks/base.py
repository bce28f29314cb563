"""What the trainer needs to know of a model."""

import abc
import functools
import re
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from pivit_jax.data.dataset import Dataset
from pivit_jax.data.examples import Example, Examples, placeholder_sample
from pivit_jax.errors import UserError
from pivit_jax.layouts import JointLayout
from pivit_jax.runtime import compute_dtype

Variables = dict[str, Any]  # Flax collections: "params", and "batch_stats" where a model has them
Batch = dict[str, Array]


class Loss(NamedTuple):
    value: Array  # a mean over the batch, so that accumulated micro-batches give the same gradient
    metrics: dict[str, Array]  # scalars for the log
    state: Variables  # the collections that this step changed, such as "batch_stats"


class Task(abc.ABC):
    """A model with its objective. Methods that take `variables` are pure, and run inside `jax.jit`.

    Parameters are named by paths such as "backbone/block0/mlp/up/kernel".
    """

    # Regexes of paths. Those in `fresh` may be absent from starting weights; those in `heads` have an
    # output for each class, and start afresh when the classes change.
    fresh: ClassVar[str] = r"(^|/)head/"
    heads: ClassVar[str] = r"(^|/)head/"
    # Regex of a path -> the axis of that parameter to split over the mesh's "tensor" axis.
    tensor_axes: ClassVar[dict[str, int]] = {}
    # Config keys that must equal those of the starting weights; `--init` sets them.
    architecture: ClassVar[tuple[str, ...]] = ()
    # Config keys that `--init` sets too, but that may then ask for less than the weights hold.
    trimmable: ClassVar[tuple[str, ...]] = ()

    examples: Examples

    def __init__(self, config: ConfigDict, classes: int, layout: JointLayout | None) -> None:
        self.config, self.classes, self.layout = config, classes, layout
        self.dtype = compute_dtype(config.precision)

    @staticmethod
    @abc.abstractmethod
    def default_config() -> ConfigDict:
        """`config.shared_defaults` with this task's own keys."""

    @classmethod
    def architecture_of(cls, theirs: ConfigDict, classes: int) -> tuple[str, ...]:
        """`architecture`, for starting weights of that config, which may hold only part of a model."""
        return cls.architecture

    @abc.abstractmethod
    def init(self, key: Array, batch: Batch) -> Variables:
        """Fresh variables, for every stage's objective, from a batch of training examples."""

    @abc.abstractmethod
    def loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        """`batch` holds training examples, their `label` and, with a teacher, `teacher` and `has_teacher`."""

    @abc.abstractmethod
    def logits(self, variables: Variables, **inputs: Array) -> Array:
        """(batch, classes) from `Examples.views`, or from the same inputs already normalised."""

    @abc.abstractmethod
    def features(self, variables: Variables, **inputs: Array) -> Array:
        """(batch, steps, width): what the classifier reads, and what a student learns to predict."""

    @property
    def classifies(self) -> bool:
        """False in a stage that trains no classifier, where validation would mean nothing."""
        return True

    @property
    def reads_joints(self) -> bool:
        """Whether joints are an input, so that the weights only suit their own layout."""
        return any(field.startswith("joints") for field in self.examples.needs)

    @property
    def learns_from(self) -> str:
        """A teacher's "logits", its "features", whose width goes in `config.teacher_width`, or nothing."""
        return ""

    def check_data(self, dataset: Dataset) -> None:  # noqa: B027
        """Refuses data that lacks something which the loss, beyond `examples.needs`, cannot do without."""

    def check_teacher(self, given: bool) -> None:
        if given and not self.learns_from:
            raise UserError(f"{self.config.teacher}: this config learns from no teacher; leave out --teacher")
        if self.learns_from and not given:
            raise UserError(
                "3D-SIM and distillation need a skeleton model: give --teacher MODEL, "
                "or --config.sim3d.layers='()'"
            )

    def learning_rate_scale(self, path: str) -> float:
        """A parameter's multiple of the learning rate. With 0 no gradient is computed for it."""
        return next((scale for regex, scale in self.config.optimizer.rates if re.search(regex, path)), 1.0)

    def resize(self, path: str, value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A starting weight of another shape, fitted to this model where that has a meaning."""
        return value

    def required_layout(self) -> JointLayout:
        if self.layout is None:
            raise UserError(f"task '{self.config.task}' needs joints, but the data has no joint layout")
        return self.layout

    def blank_batch(self, size: int) -> dict[str, jax.ShapeDtypeStruct]:
        """The shapes of a training batch."""
        example = self._blank_example | {"label": np.zeros((), np.int32)}
        if self.learns_from:  # any number of steps will do: they shape no parameter
            width = self.classes if self.learns_from == "logits" else self.config.teacher_width
            features = np.zeros((1, width), np.float16)
            example |= {"teacher": features, "has_teacher": np.zeros((), bool)}
        return {name: jax.ShapeDtypeStruct((size, *x.shape), x.dtype) for name, x in example.items()}

    def fresh_variables(self, key: Array) -> Variables:
        batch = jax.tree.map(lambda x: jax.numpy.zeros(x.shape, x.dtype), self.blank_batch(1))
        return self.init(key, batch)

    @functools.cached_property
    def variable_shapes(self) -> Variables:
        return jax.eval_shape(self.fresh_variables, jax.random.key(0))

    @functools.cached_property
    def blank_views(self) -> Example:
        """One sample's test views, for their names and shapes."""
        return self.examples.views(placeholder_sample(self.layout))

    @functools.cached_property
    def _blank_example(self) -> Example:
        return self.examples.training(placeholder_sample(self.layout), np.random.default_rng(0))
