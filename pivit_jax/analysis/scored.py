"""A run with its predictions on a split: what a report, or a notebook, draws from."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from pivit_jax.data.dataset import Dataset, open_dataset
from pivit_jax.data.protocols import Protocol
from pivit_jax.data.sample import Sample
from pivit_jax.errors import UserError
from pivit_jax.inference.evaluate import own_protocol, predictions
from pivit_jax.inference.model import Model
from pivit_jax.runtime import keep_compiled_programs
from pivit_jax.tasks.loading import Loaded, load_model
from pivit_jax.training.metrics import Predictions


@dataclasses.dataclass(frozen=True)
class Scored:
    loaded: Loaded
    model: Model
    dataset: Dataset
    protocol: Protocol
    split: str
    predictions: Predictions  # with features

    @property
    def indices(self) -> np.ndarray:
        """The data set's index of each row of the predictions."""
        return self.protocol.indices(self.split)

    def examples(self, count: int) -> list[Sample]:
        """Samples spread over the split. They do not depend on the predictions, so runs show the same."""
        readable = self.indices[self.predictions.scored]
        order = readable[np.argsort(self.protocol.labels[readable], kind="stable")]
        places = np.unique(((np.arange(count) + 0.5) * len(order) / count).astype(int))
        return [self.dataset[index] for index in order[places]]


def score(
    run: epath.PathLike,
    data: epath.PathLike | None = None,
    split: str = "test",
    settings: Mapping[str, Any] | None = None,
) -> Scored:
    """Scores a run on `data`, by default the data that it was trained on."""
    keep_compiled_programs()
    loaded = load_model(run, settings)
    dataset = open_dataset(data) if data else _own_data(loaded)
    protocol = dataset.protocol(own_protocol(loaded, dataset))
    scores = predictions(loaded, dataset, protocol, split, features=True)
    return Scored(loaded, Model(loaded), dataset, protocol, split, scores)


def _own_data(model: Loaded) -> Dataset:
    path = model.card.trained_on.get("path")
    if not path:
        raise UserError(f"{model.source}: was not trained here, so it needs --data")
    try:
        dataset = open_dataset(path)
    except UserError as error:
        raise UserError(f"{model.source}: its data is gone, so it needs --data ({error})") from error
    if not model.trained_on(dataset):
        raise UserError(f"{model.source}: {path} now holds other data than it was trained on; give --data")
    return dataset
