"""Classification metrics, from each sample's scores."""

import dataclasses
from typing import Any

import numpy as np

from pivit_jax.errors import UserError


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A row of zeros in `scores` is a sample that lacked the model's input: it counts as a miss."""

    scores: np.ndarray  # (samples, classes) probabilities
    labels: np.ndarray  # (samples,)
    class_names: tuple[str, ...]
    features: np.ndarray | None = None  # (samples, width), where they were asked for

    @property
    def scored(self) -> np.ndarray:
        return self.scores.max(1) > 0

    def where(self, mask: np.ndarray) -> "Predictions":
        return Predictions(self.scores[mask], self.labels[mask], self.class_names)

    def in_order(self, class_names: tuple[str, ...]) -> "Predictions":
        """The same, with the classes numbered as in `class_names`."""
        if sorted(class_names) != sorted(self.class_names):
            raise UserError("the models have different classes")
        columns = [self.class_names.index(name) for name in class_names]
        return Predictions(
            self.scores[:, columns], np.argsort(columns)[self.labels], class_names, self.features
        )

    def confusion(self) -> np.ndarray:
        """(true class, predicted class) counts of the scored samples."""
        counts = np.zeros((len(self.class_names),) * 2, np.int64)
        np.add.at(counts, (self.labels[self.scored], self.scores[self.scored].argmax(1)), 1)
        return counts

    def hits(self, k: int = 1) -> np.ndarray:
        """(samples,): whether the label is among the `k` highest scores."""
        highest = np.argsort(-self.scores, axis=1, kind="stable")[:, :k]
        return (highest == self.labels[:, None]).any(1) & self.scored

    def summary(self, top_k: int = 5) -> dict[str, Any]:
        """Accuracies in percent. Mean class accuracy leaves out the classes that have no sample."""
        hits = self.hits()
        per_class = {
            self.class_names[label]: 100 * float(hits[self.labels == label].mean())
            for label in np.unique(self.labels)
        }
        return {
            "top1": 100 * float(hits.mean()),
            f"top{top_k}": 100 * float(self.hits(top_k).mean()),
            "mean_class_accuracy": float(np.mean(list(per_class.values()))),
            "samples": len(self.labels),
            "per_class": per_class,
        }
