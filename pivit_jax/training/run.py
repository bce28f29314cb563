"""`train`: from a config and a data set to a run folder, through each of the config's stages."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from jax.sharding import Mesh
from ml_collections import ConfigDict

from pivit_jax.config import flatten, require, stage_config
from pivit_jax.data.dataset import Dataset, open_dataset
from pivit_jax.data.loader import Loading, describe_needs, training_batches, usable
from pivit_jax.data.protocols import Protocol
from pivit_jax.errors import UserError
from pivit_jax.layouts import JointLayout, load_layout, shipped_layouts
from pivit_jax.progress import say
from pivit_jax.runtime import keep_compiled_programs
from pivit_jax.tasks import task_class
from pivit_jax.tasks.base import Task, Variables
from pivit_jax.tasks.loading import starting_arrays
from pivit_jax.training import hosts
from pivit_jax.training.checkpoints import Checkpoints
from pivit_jax.training.evaluation import VIEW_MERGES, Evaluator
from pivit_jax.training.folder import check_same_experiment, exclusive
from pivit_jax.training.interruption import stop_requests
from pivit_jax.training.log import RunLog
from pivit_jax.training.loop import Loop
from pivit_jax.training.mesh import host_rows, make_mesh
from pivit_jax.training.metrics import Predictions
from pivit_jax.training.program import Program
from pivit_jax.training.teacher import TeacherFeatures, teacher_features
from pivit_jax.weights.card import Card
from pivit_jax.weights.importers import read_weights

CHOICES = {
    "data.train_split": ("train", "trainval"),
    "evaluation.metric": ("top1", "mean_class_accuracy"),
    "evaluation.merge_views": tuple(VIEW_MERGES),
    "evaluation.weights": ("best", "last"),
}


def train(config: ConfigDict, data: epath.PathLike, workdir: epath.PathLike) -> bool:
    """Trains, or resumes `workdir`. Returns False if a signal stopped it early, after saving."""
    keep_compiled_programs()
    config, folder = config.copy_and_resolve_references(), epath.Path(workdir)
    if config.init and Path(config.init).exists():
        config.init = str(Path(config.init).resolve())
    dataset = open_dataset(data)
    run, task = check_config(config, dataset)

    with exclusive(folder), stop_requests() as stop:
        check_same_experiment(folder, run.card(config), ignore=("the teacher",))
        if config.teacher:
            indices = run.protocol.indices(config.data.train_split)
            logits = task.learns_from == "logits"
            run.teacher = teacher_features(
                config.teacher, dataset, run.protocol.name, indices, run.mesh, logits
            )
            config.teacher_width = run.teacher.table.shape[-1]
        check_same_experiment(folder, run.card(config))
        hosts.on_lead(lambda: run.card(config).write(folder))

        init = config.init
        for name in config.stage_order:
            if not run.stage(stage_config(config, name), folder / "stages" / name, init, stop):
                return False
            init = str(folder / "stages" / name)
        return run.stage(config, folder, init, stop)


def check_config(config: ConfigDict, dataset: Dataset) -> tuple["Run", Task]:
    """Finds the mistakes in a config before anything is written or computed."""
    for key, choices in CHOICES.items():
        require(config[key] in choices, config, key, " or ".join(map(repr, choices)))
    require(0 <= config.seed < 2**31, config, "seed", "from 0 to 2³¹ - 1")
    for name in config.stage_order:
        stage_config(config, name)
    run = Run(
        dataset, dataset.protocol(config.data.protocol), _layout(config, dataset), make_mesh(**config.mesh)
    )
    return run, run.program(config)[0].task


@dataclasses.dataclass
class Run:
    """What all the stages of a run share."""

    dataset: Dataset
    protocol: Protocol
    layout: JointLayout | None
    mesh: Mesh
    teacher: TeacherFeatures | None = None

    def card(self, config: ConfigDict) -> Card:
        origin = {
            "path": str(self.dataset.path),
            "name": self.dataset.name,
            "protocol": self.protocol.name,
            "fingerprint": self.dataset.fingerprint,
            "teacher": self.teacher.digest if self.teacher else "",
        }
        return Card(flatten(config), self.protocol.class_names, self.layout, self.dataset.preparation, origin)

    def program(self, config: ConfigDict) -> tuple[Program, np.ndarray]:
        """A stage's step, and the samples that it trains on."""
        task = task_class(config.task)(config, len(self.protocol.class_names), self.layout)
        task.check_data(self.dataset)
        indices = usable(self.dataset, task.examples, self.protocol.indices(config.data.train_split))
        if not len(indices):
            raise UserError(f"{self.dataset.path}: no training sample has {describe_needs(task.examples)}")
        task.check_teacher(bool(config.teacher))
        require(config.data.repeats >= 1, config, "data.repeats", "at least 1")
        return Program(
            task, self.mesh, math.ceil(len(indices) * config.data.repeats / config.batch_size)
        ), indices

    def stage(self, config: ConfigDict, folder: epath.Path, init: str, stop: threading.Event) -> bool:
        program, indices = self.program(config)
        task = program.task
        hosts.on_lead(lambda: self.card(config).write(folder))
        with contextlib.ExitStack() as stack:
            checkpoints = stack.enter_context(Checkpoints(folder, program.abstract_state))
            state, checkpoints.restored = checkpoints.restored, None
            if state is None:
                names = self.protocol.class_names
                state = program.start(starting_arrays(task, names, read_weights(init)) if init else {})
            elif hosts.is_lead():
                say(f"{folder}: resumed at step {state.step}")
            steps = range(int(state.step), program.total_steps)
            if not steps:
                return True

            log = None
            if hosts.is_lead():
                log = stack.enter_context(contextlib.closing(RunLog(folder, steps)))
            loading = Loading(config.batch_size, host_rows(self.mesh, config.batch_size), **config.loader)
            batches = training_batches(
                self.dataset, indices, task.examples, self._extras(), loading, seed=config.seed, steps=steps
            )
            loop = Loop(program, checkpoints, log, self._validation(task), stop)
            return loop.run(state, steps, stack.enter_context(batches))

    def _extras(self) -> dict[str, Callable[[int], Any]]:
        extras: dict[str, Callable[[int], Any]] = {"label": self.protocol.labels.astype(np.int32).__getitem__}
        if self.teacher:
            extras |= {"teacher": self.teacher.features, "has_teacher": self.teacher.has}
        return extras

    def _validation(self, task: Task) -> Callable[[Variables], dict[str, float]] | None:
        config = task.config
        indices = usable(self.dataset, task.examples, self.protocol.indices("validation"))
        # Samples that the run trains on can validate nothing.
        indices = np.setdiff1d(indices, self.protocol.indices(config.data.train_split))
        if not (task.classifies and len(indices)):
            return None
        evaluator = Evaluator(task, self.mesh, config.batch_size // config.accumulate)

        def validate(variables: Variables) -> dict[str, float]:
            scores = evaluator(variables, self.dataset.__getitem__, indices, "validation")
            summary = Predictions(scores, self.protocol.labels[indices], self.protocol.class_names).summary()
            return {name: value for name, value in summary.items() if name != "per_class"}

        return validate


def _layout(config: ConfigDict, dataset: Dataset) -> JointLayout | None:
    """The data's layout, or the config's definition of the same joints."""
    spec, stored = flatten(config)["data.layout"], dataset.layout
    if not spec or stored is None:
        return stored
    layout = load_layout(spec)
    if len(layout) != len(stored) or (stored.name in shipped_layouts() and layout.joints != stored.joints):
        raise UserError(f"{dataset.path}: its joint layout is {stored}, but the config's is {layout}")
    return layout
