"""A model's features, laid out in the plane by t-SNE."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from pivit_jax.analysis.drawing import canvas, plain
from pivit_jax.data.sample import UNKNOWN
from pivit_jax.errors import UserError
from pivit_jax.training.metrics import Predictions

LEAST_POINTS, MOST_POINTS = 4, 2000
MOST_IN_LEGEND = 40


def embedding_figure(predictions: Predictions, cameras: np.ndarray | None = None) -> Figure:
    """Coloured by class and, if the samples' `cameras` are known, by camera. Large splits are sampled."""
    rows = np.flatnonzero(predictions.scored)
    if predictions.features is None or len(rows) < LEAST_POINTS:
        raise UserError(f"t-SNE needs predictions with features, for {LEAST_POINTS} samples or more")
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_POINTS])
    tsne = TSNE(perplexity=min(30, (len(rows) - 1) / 3), init="random", random_state=0)
    points = tsne.fit_transform(predictions.features[rows])

    colourings: dict[str, Sequence[str]] = {
        "By class": [predictions.class_names[label] for label in predictions.labels[rows]]
    }
    if cameras is not None and (cameras != UNKNOWN).any():
        colourings["By camera"] = [f"camera {n}" if n != UNKNOWN else "unknown" for n in cameras[rows]]
    figure, panels = canvas(4 + 3.5 * len(colourings), 5, 1, len(colourings), squeeze=False)
    for axes, (title, groups) in zip(panels[0], colourings.items(), strict=True):
        _scatter(axes, points, np.array(groups))
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def _scatter(axes: Any, points: np.ndarray, groups: np.ndarray) -> None:
    names = np.unique(groups)
    dots = [
        axes.scatter(
            *points[groups == name].T, s=14, color=colormaps["tab10"](n % 10), marker="o^sxD+"[n // 10 % 6]
        )
        for n, name in enumerate(names)
    ]
    if len(names) <= MOST_IN_LEGEND:
        labels = [f" {plain(name, 24)}" for name in names]  # matplotlib hides a label that starts with "_"
        axes.legend(dots, labels, fontsize=7, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
