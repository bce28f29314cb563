"""Chips' published limits, and what they imply for a step. Everything here is a prediction."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure


class Chip(NamedTuple):
    flops: float  # bfloat16 FLOP/s
    memory_bandwidth: float  # bytes/s
    link_bandwidth: float  # bytes/s that it can send over one link

    def seconds(self, flops: float, memory_bytes: float) -> float:
        """The least time that one product can take."""
        return max(flops / self.flops, memory_bytes / self.memory_bandwidth)


# TPUs: "How to Scale Your Model" (Austin et al., 2025), chapter 2. GPUs: NVIDIA's figures for SXM boards.
CHIPS = {
    "v4": Chip(275e12, 1.2e12, 45e9),
    "v5e": Chip(197e12, 0.81e12, 50e9),
    "v5p": Chip(459e12, 2.8e12, 100e9),
    "v6e": Chip(920e12, 1.6e12, 100e9),
    "h100": Chip(989e12, 3.35e12, 450e9),
    "h200": Chip(989e12, 4.8e12, 450e9),
}


def plot(modules: Sequence[Mapping[str, Any]], chip_name: str, devices: int, title: str) -> Figure:
    """Each module's products under one chip's roof. A dot's area is its share of the FLOPs."""
    chip, working = CHIPS[chip_name], [module for module in modules if module["flops"]]
    total = sum(module["flops"] for module in working)
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    intensities = [module["flops"] / module["bytes"] for module in working]
    span = np.geomspace(min(*intensities, 10) / 2, max(*intensities, 1000) * 2, 300)
    axes.loglog(span, np.minimum(chip.flops, span * chip.memory_bandwidth) / 1e12, color="grey")
    for rank, module in enumerate(sorted(working, key=lambda module: -module["flops"])):
        share, named = module["flops"] / total, rank < 9
        axes.scatter(
            module["flops"] / module["bytes"],
            module["flops"] / module["seconds"] / devices / 1e12,
            s=15 + 900 * share,
            alpha=0.6,
            color=f"C{rank}" if named else "lightgrey",
            label=f"{module['module']} ({share:.1%})" if named else None,
        )
    axes.set(xlabel="FLOPs per byte", ylabel=f"most TFLOP/s on each {chip_name} (predicted)")
    axes.set_title(title, parse_math=False)
    for handle in axes.legend(loc="lower right", fontsize=8).legend_handles:
        handle.set_sizes([30])  # type: ignore[union-attr]
    return figure
