"""A task's training step and state, laid out on a mesh."""

import dataclasses
from typing import Any

import jax

from pivit_jax.config import override, require
from pivit_jax.errors import UserError
from pivit_jax.tasks.base import Task
from pivit_jax.training import mesh as meshes
from pivit_jax.training.flops import count_flops
from pivit_jax.training.optimizer import make_optimizer, make_schedule
from pivit_jax.training.step import Step, TrainState
from pivit_jax.weights.saved import Arrays, flatten_variables, nest_variables


class Program:
    """Building one allocates nothing, so `mesh` may be abstract and the model of any size."""

    def __init__(self, task: Task, mesh: Any, steps_per_epoch: int) -> None:
        config, shards = task.config, meshes.batch_shards(mesh)
        for key in ("epochs", "batch_size", "accumulate"):
            require(config[key] >= 1, config, key, "at least 1")
        wanted = f"a multiple of {shards} device(s) × accumulate ({config.accumulate})"
        require(config.batch_size % (shards * config.accumulate) == 0, config, "batch_size", wanted)
        self.task, self.mesh = task, mesh
        self.steps_per_epoch, self.total_steps = steps_per_epoch, steps_per_epoch * config.epochs
        self.schedule = make_schedule(config.optimizer, config.epochs, steps_per_epoch)

        paths = flatten_variables(task.variable_shapes["params"])
        scales = {path: scale for path in paths if (scale := task.learning_rate_scale(path))}
        if not scales:
            raise UserError("optimizer.rates freezes every parameter")
        in_use = meshes.weight_shardings(task.variable_shapes, mesh, task.tensor_axes, fsdp=False)
        self.gather = lambda variables: jax.lax.with_sharding_constraint(variables, in_use)
        self._step = Step(
            loss=task.loss,
            optimizer=make_optimizer(config.optimizer, self.schedule, nest_variables(scales)),
            learns=scales.__contains__,
            seed=config.seed,
            accumulate=config.accumulate,
            gather=self.gather,
        )
        shapes = jax.eval_shape(self._step.start, task.variable_shapes)
        self.shardings = meshes.weight_shardings(shapes, mesh, task.tensor_axes)
        self.abstract_state = jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            shapes,
            self.shardings,
        )
        # XLA's CPU compiler drops the barriers around recomputed blocks, and then keeps their activations.
        keep_barriers = config.remat and jax.default_backend() == "cpu"
        self.step = jax.jit(
            self._step.__call__,
            in_shardings=(self.shardings, meshes.batch_sharding(mesh)),
            out_shardings=(self.shardings, meshes.replicated(mesh)),
            donate_argnums=0,
            compiler_options={"xla_disable_hlo_passes": "cse_barrier_expander"} if keep_barriers else None,
        )

    def model_flops(self, batch: Any) -> int:
        """The FLOPs that one step needs: without recomputation, and with every kernel in its plain form."""
        step, task = self.step, self.task
        if task.config.remat or task.dtype != jax.numpy.float32:
            config = override(
                task.config.copy_and_resolve_references(), {"remat": False, "precision": "float32"}
            )
            plain = type(task)(config, task.classes, task.layout)
            step = jax.jit(dataclasses.replace(self._step, loss=plain.loss).__call__)
        return count_flops(step.trace(self.abstract_state, batch))

    def start(self, given: Arrays) -> TrainState:
        """The state at step 0, born sharded: `given` arrays where there are any, else fresh ones."""

        def start(placed: dict[str, jax.Array], seed: jax.Array) -> TrainState:
            fresh = self.task.fresh_variables(jax.random.key(seed))
            return self._step.start(nest_variables(flatten_variables(fresh) | placed))

        shardings = flatten_variables(self.shardings.variables)
        placed = meshes.put_weights(given, {path: shardings[path] for path in given})
        return jax.jit(start, out_shardings=self.shardings)(placed, self.task.config.seed)
