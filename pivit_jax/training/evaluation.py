"""Runs a model over samples' test views on a mesh: for validation, evaluation, prediction and teachers."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from pivit_jax.data.loader import Loading, view_batches
from pivit_jax.data.sample import Sample
from pivit_jax.errors import choose
from pivit_jax.progress import progress_bar
from pivit_jax.tasks.base import Batch, Task, Variables
from pivit_jax.training import mesh as meshes

VIEW_MERGES: dict[str, Callable[[Array], Array]] = {
    "mean": lambda logits: jax.nn.softmax(logits).mean(1),
    "mean_logits": lambda logits: jax.nn.softmax(logits.mean(1)),
    "max": lambda logits: jax.nn.softmax(logits.max(1)),
}


def class_scores(task: Task, variables: Variables, views: Batch) -> Array:
    """(samples, classes) probabilities from (samples, views, ...) inputs."""
    merge = choose("evaluation.merge_views", task.config.evaluation.merge_views, VIEW_MERGES)
    return merge(_over_views(task.logits, variables, views))


def mean_features(task: Task, variables: Variables, views: Batch) -> Array:
    """(samples, steps, width) features from (samples, views, ...) inputs."""
    return _over_views(task.features, variables, views).mean(1)


def scores_and_features(task: Task, variables: Variables, views: Batch) -> Array:
    """(samples, classes + width). XLA runs the model once for both."""
    return jnp.hstack([class_scores(task, variables, views), mean_features(task, variables, views).mean(1)])


def mean_logits(task: Task, variables: Variables, views: Batch) -> Array:
    """(samples, 1, classes): logits in the shape of features."""
    return _over_views(task.logits, variables, views).mean(1, keepdims=True)


def _over_views(method: Callable[..., Array], variables: Variables, views: Batch) -> Array:
    samples = len(next(iter(views.values())))
    outputs = method(variables, **{name: x.reshape(-1, *x.shape[2:]) for name, x in views.items()})
    return outputs.reshape(samples, -1, *outputs.shape[1:])


class Evaluator:
    """Compiles `function` once, for batches of about `clips` views, however many samples there are."""

    def __init__(
        self,
        task: Task,
        mesh: Mesh,
        clips: int,
        function: Callable[[Task, Variables, Batch], Array] = class_scores,
    ) -> None:
        self.task, self.mesh = task, mesh
        views, shards = len(next(iter(task.blank_views.values()))), meshes.batch_shards(mesh)
        size = math.ceil(clips / views / shards) * shards
        self.loading = Loading(size, meshes.host_rows(mesh, size), **task.config.loader)
        self._function = jax.jit(functools.partial(function, task), out_shardings=meshes.replicated(mesh))

    def batches(
        self, variables: Variables, read: Callable[[int], Sample], indices: np.ndarray
    ) -> Iterator[np.ndarray]:
        """The outputs for `indices`, in order and each exactly once, on every host."""
        size = self.loading.batch_size
        with view_batches(read, indices, self.task.examples, self.loading) as batches:
            outputs = (self._function(variables, meshes.put_batch(self.mesh, size, rows)) for rows in batches)
            for start, output in zip(range(0, len(indices), size), _one_ahead(outputs), strict=True):
                yield np.asarray(output)[: len(indices) - start]

    def __call__(
        self, variables: Variables, read: Callable[[int], Sample], indices: np.ndarray, title: str = ""
    ) -> np.ndarray:
        """All the outputs together; with a `title`, under a progress bar."""
        outputs = []
        quiet = not title or jax.process_index() > 0
        with progress_bar(total=len(indices), desc=title, unit="clip", disable=quiet, leave=False) as bar:
            for output in self.batches(variables, read, indices):
                outputs.append(output)
                bar.update(len(output))
        return np.concatenate(outputs)


def _one_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Starts each item's work before handing out the one before, so that the devices never wait for us."""
    waiting: list[Any] = []
    for item in items:
        yield from waiting
        waiting = [item]
    yield from waiting
