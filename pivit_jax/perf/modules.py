"""A traced step's parameters, FLOPs and bytes, by the module that they belong to."""

import collections
import re
from typing import Any

from pivit_jax.perf.roofline import Chip
from pivit_jax.training.flops import products
from pivit_jax.weights.saved import flatten_variables

# Scopes that are no module: transformations (the root module's name lies inside them), loops and einsums.
_NOT_A_MODULE = re.compile(
    r"[(),]|->|\.|^[A-Z]|^(checkpoint|rematted_computation|while|body|closed_call|remat)$"
)
DEPTH = 3


def module_of(scope: str) -> str:
    """ "backbone/block*/mlp" from a named scope or a parameter's path. Repeated blocks share a name."""
    scope = re.split(r"jvp\([A-Z][^/]*", scope)[-1]  # a recomputed block's scope starts over at the root
    names = [name for name in scope.split("/") if name and not _NOT_A_MODULE.search(name)]
    return "/".join(re.sub(r"^(block|unit)\d+$", r"\1*", name) for name in names[:DEPTH]) or "(other)"


def module_table(traced: Any, params: Any, chip: Chip, devices: int) -> list[dict[str, Any]]:
    """FLOPs are those of matrix products and convolutions, and bytes those of their operands and results.

    `seconds` is the least that they can take when spread evenly over `devices` chips.
    """
    rows: dict[str, dict[str, float]] = collections.defaultdict(
        lambda: {"parameters": 0, "flops": 0, "bytes": 0, "seconds": 0}
    )
    for path, array in flatten_variables(params).items():
        rows[module_of(path.rpartition("/")[0])]["parameters"] += array.size
    for scope, equation, flops, repeats in products(traced.jaxpr.jaxpr):
        moved = sum(x.aval.size * x.aval.dtype.itemsize for x in (*equation.invars, *equation.outvars))
        row = rows[module_of(scope)]
        row["flops"] += flops * repeats
        row["bytes"] += moved * repeats
        row["seconds"] += chip.seconds(flops, moved) * repeats / devices
    return [{"module": name, **row} for name, row in sorted(rows.items())]
