"""Which classes a model gets right, which it confuses, and how two models differ in that."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pivit_jax.analysis.drawing import canvas, plain
from pivit_jax.training.metrics import Predictions

MOST_NAMED = 130  # classes whose names fit along a matrix
MOST_BARS = 130  # beyond this, the two ends of the ranking are drawn


class Pair(NamedTuple):
    """How often two models took one class for another."""

    actual: str
    predicted: str
    before: int
    after: int


def confusion_figure(predictions: Predictions) -> Figure:
    """Each true class's row, as shares of its samples."""
    counts, names = predictions.confusion(), [plain(name, 28) for name in predictions.class_names]
    side = float(np.clip(3.5 + 0.17 * len(names), 5, 16))
    figure, axes = canvas(side + 1, side)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none"), shrink=0.6)
    axes.set(xlabel="Predicted", ylabel="True")
    if len(names) <= MOST_NAMED:
        size = min(9, 700 / len(names))
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(names) <= 32:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", fontsize=7, color=colour)
    return figure


def class_accuracy_figure(predictions: Predictions) -> Figure:
    return _bars(predictions.summary()["per_class"], "Accuracy, %")


def class_gain_figure(before: Predictions, after: Predictions) -> Figure:
    return _bars(class_gains(before, after), "Gain in accuracy, points")


def class_gains(before: Predictions, after: Predictions) -> dict[str, float]:
    """In points of accuracy, for two models' predictions of the same samples."""
    old, new = (one.in_order(before.class_names).summary()["per_class"] for one in (before, after))
    return {name: new[name] - old[name] for name in old}


def improved_pairs(before: Predictions, after: Predictions, most: int = 10) -> list[Pair]:
    """The confusions that `after` makes less often, the most reduced first."""
    names = before.class_names
    old, new = before.confusion(), after.in_order(names).confusion()
    fewer = np.where(np.eye(len(names), dtype=bool), 0, old - new)
    ranked = zip(
        *np.unravel_index(np.argsort(-fewer, axis=None, kind="stable")[:most], fewer.shape), strict=True
    )
    return [Pair(names[i], names[j], int(old[i, j]), int(new[i, j])) for i, j in ranked if fewer[i, j] > 0]


def worst_mistakes(predictions: Predictions, most: int = 12) -> np.ndarray:
    """The rows of the misses, by how far the wrong class led the right one."""
    scores = predictions.scores
    lead = scores.max(1) - scores[np.arange(len(scores)), predictions.labels]
    misses = np.flatnonzero(~predictions.hits() & predictions.scored)
    return misses[np.argsort(-lead[misses], kind="stable")[:most]]


def _bars(values: Mapping[str, float], label: str) -> Figure:
    ranked = sorted(values.items(), key=lambda item: item[1])
    if len(ranked) > MOST_BARS:
        ranked, label = (
            ranked[: MOST_BARS // 2] + ranked[-MOST_BARS // 2 :],
            f"{label} (the lowest and highest)",
        )
    names, lengths = zip(*ranked, strict=True)
    figure, axes = canvas(7, 1 + 0.22 * len(names))
    bars = axes.barh(range(len(names)), lengths, color=["C0" if length >= 0 else "C3" for length in lengths])
    axes.bar_label(bars, fmt="%.0f", fontsize=8, padding=2)
    axes.set_yticks(range(len(names)), map(plain, names), fontsize=9)
    axes.set(xlabel=label, ylim=(-0.7, len(names) - 0.3))
    axes.margins(x=0.08)
    return figure
