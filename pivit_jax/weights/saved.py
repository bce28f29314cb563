"""Weights with what is known about them, and the model folders that keep them."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from flax import traverse_util

from pivit_jax.buckets import local
from pivit_jax.errors import UserError
from pivit_jax.progress import say
from pivit_jax.weights.card import Card
from pivit_jax.weights.store import BEST, LATEST, Store, StoreWriter

Arrays = dict[str, np.ndarray]  # by collection and path, as in "params/head/kernel"


@dataclasses.dataclass(frozen=True)
class Weights:
    source: str  # where they came from, for messages
    card: Card  # an importer's holds only the settings that it can tell
    arrays: Arrays
    ignored: tuple[str, ...] = ()  # tensors of the source that no model here has a place for


def flatten_variables(variables: dict[str, Any]) -> dict[str, Any]:
    return traverse_util.flatten_dict(variables, sep="/")


def nest_variables(arrays: dict[str, Any]) -> dict[str, Any]:
    return traverse_util.unflatten_dict(arrays, sep="/")


def read_model(path: epath.PathLike, which: str = "") -> Weights:
    """A run's or an imported model's weights: its "best" or "last", or by default those its config names."""
    folder = epath.Path(path)
    card = Card.read(folder)

    def newest(name: str) -> tuple[int, Any] | None:
        store = Store(folder / name)
        return store.newest_readable(lambda step: store.read(step, "variables"))

    found = None
    if (which or card.settings["evaluation.weights"]) == "best":
        try:
            found = newest(BEST)
        except UserError as error:
            say(f"{error}; using the last weights instead")
    found = found or newest(LATEST)
    if found is None:
        raise UserError(f"{folder}: the run has saved no checkpoint yet")
    return Weights(str(path), card, flatten_variables(found[1]))


def write_model(path: str | Path, card: Card, variables: dict[str, Any]) -> None:
    """Writes a new model folder, which appears whole or not at all."""
    folder = local(path)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder}: already exists; choose a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
        partial = epath.Path(scratch) / "model"
        writer = StoreWriter(Store(partial / LATEST), keep=1)
        writer.save(0, {"variables": variables})
        writer.close()
        card.write(partial)
        Path(partial).replace(folder)
