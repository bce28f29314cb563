"""What XLA makes of a config's training or inference step, on a mesh of any size."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from pivit_jax.errors import UserError, choose
from pivit_jax.perf import hlo, roofline
from pivit_jax.perf.modules import module_table
from pivit_jax.perf.profile import profile
from pivit_jax.perf.race import peak_bytes
from pivit_jax.tasks.nominal import nominal_task
from pivit_jax.training import mesh as meshes
from pivit_jax.training.program import Program

MOST_DEVICES = 4096


class Call(NamedTuple):
    """A jitted step with the shapes of its two arguments."""

    function: Any
    state: Any
    batch: dict[str, jax.ShapeDtypeStruct]

    def trace(self) -> Any:
        return self.function.trace(self.state, self.batch)


def simulate_devices(count: int) -> None:
    """Makes this process see `count` CPU devices. It must come before any other use of JAX."""
    if not 1 <= count <= MOST_DEVICES:
        raise UserError(f"the number of devices must be from 1 to {MOST_DEVICES}")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", count)


def step_call(program: Program, train: bool) -> Call:
    task, size = program.task, program.task.config.batch_size
    if train:
        return Call(program.step, program.abstract_state, task.blank_batch(size))
    views = {
        name: jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype) for name, x in task.blank_views.items()
    }
    function = jax.jit(
        lambda variables, inputs: task.logits(program.gather(variables), **inputs),
        in_shardings=(program.shardings.variables, meshes.batch_sharding(program.mesh)),
    )
    return Call(function, program.abstract_state.variables, views)


def analyze(
    config: ConfigDict, out: Path, *, train: bool = True, chip: str = "v5e", run: bool = False
) -> dict[str, Any]:
    """Writes the StableHLO, the optimised HLO and a roofline plot to `out`; with `run`, also a trace."""
    limits = choose("chip", chip, roofline.CHIPS)
    mesh = meshes.make_mesh(**config.mesh)
    program = Program(nominal_task(config), mesh, steps_per_epoch=1000)
    call = step_call(program, train)
    out.mkdir(parents=True, exist_ok=True)
    traced = call.trace()
    lowered = traced.lower()
    compiled = lowered.compile()
    optimised = compiled.as_text()
    (out / "stablehlo.mlir").write_text(lowered.as_text(debug_info=True), encoding="utf-8")
    (out / "optimised.hlo").write_text(optimised, encoding="utf-8")

    modules = module_table(traced, program.task.variable_shapes["params"], limits, mesh.size)
    collectives = hlo.collectives(optimised, mesh.size)
    device = jax.devices()[0]
    simulated = device.platform == "cpu" and mesh.size > 1
    report = {
        "step": "train" if train else "infer",
        "compiled_for": f"{mesh.size} {'simulated CPU' if simulated else device.device_kind} device(s)",
        "mesh": dict(mesh.shape),
        "batch_size": config.batch_size,
        "dtype": np.dtype(program.task.dtype).name,
        **{key: sum(module[key] for module in modules) for key in ("parameters", "flops", "bytes")},
        "modules": modules,
        "memory_per_device": {"state": _bytes_per_device(call.state), "peak": peak_bytes(compiled)},
        "collectives": collectives,
        "predicted": {
            "chip": chip,
            "compute_seconds": sum(module["seconds"] for module in modules),
            "exchange_seconds": sum(row["sent_bytes"] for row in collectives) / limits.link_bandwidth,  # type: ignore[misc]
        },
    }
    title = f"{config.task}, {report['step']} step, batch {config.batch_size}"
    roofline.plot(modules, chip, mesh.size, title).savefig(out / "roofline.png", dpi=130)
    if run:
        report["operations"] = profile(_runner(program, call, compiled, train), optimised, out / "trace")
    return report


def _bytes_per_device(state: Any) -> int:
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(state))


def _runner(program: Program, call: Call, compiled: Any, train: bool) -> Callable[[], None]:
    rng = np.random.default_rng(0)
    rows = {name: rng.uniform(0, 2, x.shape).astype(x.dtype) for name, x in call.batch.items()}
    batch = meshes.put_batch(program.mesh, program.task.config.batch_size, rows)
    state = program.start({})

    def run_step() -> None:
        nonlocal state
        if train:
            state, _ = jax.block_until_ready(compiled(state, batch))
        else:
            compiled(state.variables, batch).block_until_ready()

    return run_step
