"""A run's losses and accuracies over its epochs."""

from typing import Any

from etils import epath
from matplotlib.figure import Figure

from pivit_jax.analysis.drawing import canvas, plain
from pivit_jax.errors import UserError
from pivit_jax.training.log import read_log
from pivit_jax.weights.card import Card


def stage_logs(run: epath.PathLike) -> dict[str, list[dict[str, Any]]]:
    """The log of each stage that has one, in the order in which they ran. An imported model has none."""
    folder = epath.Path(run)
    stages = {name: folder / "stages" / name for name in Card.read(folder).settings.get("stage_order", ())}
    logs = {name: read_log(stage) for name, stage in (stages | {"": folder}).items()}
    return {name: lines for name, lines in logs.items() if lines}


def training_figure(run: epath.PathLike) -> Figure:
    """A row for each stage: the terms of its loss, and its accuracy in training and on validation."""
    logs = stage_logs(run)
    if not logs:
        raise UserError(f"{run}: has no training log")
    figure, rows = canvas(10, 3 * len(logs), len(logs), 2, squeeze=False)
    for (stage, lines), (losses, accuracies) in zip(logs.items(), rows, strict=True):
        for name in sorted({name for line in lines for name in line if name.endswith("loss")}):
            _curve(losses, lines, "train", name, "total" if name == "loss" else name.removesuffix("_loss"))
        for split in ("train", "validation"):
            _curve(accuracies, lines, split, "top1", split)
        for axes, title in ((losses, "Loss"), (accuracies, "Top-1, %")):
            axes.set(xlabel="Epoch", title=f"{title} ({plain(stage)} stage)" if stage else title)
            axes.set_visible(bool(axes.lines))
            if axes.lines:
                axes.legend(fontsize=8)
    return figure


def _curve(axes: Any, lines: list[dict[str, Any]], split: str, name: str, label: str) -> None:
    if points := [(line["epoch"], line[name]) for line in lines if line["split"] == split and name in line]:
        axes.plot(*zip(*points, strict=True), "o-" if len(points) < 20 else "-", markersize=4, label=label)
