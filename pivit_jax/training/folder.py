"""A run's folder: one job at a time, and only ever the experiment that started it."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import filelock
from etils import epath
from ml_collections import ConfigDict

from pivit_jax.buckets import is_bucket
from pivit_jax.config import flatten
from pivit_jax.errors import UserError
from pivit_jax.tasks.loading import config_of
from pivit_jax.training import hosts
from pivit_jax.training.lease import lease
from pivit_jax.weights.card import FILE_NAME, Card, has_card

LOCK_FILE = ".lock"
# These change how a run uses its machines, not what it learns. The teacher is compared by its digest.
FREE_TO_CHANGE = ("mesh.", "loader.", "checkpoint.", "log_every", "remat", "accumulate", "teacher")


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """Holds the folder for this job. However the job ends, the next one can take over."""

    def acquire() -> None:
        if folder.exists() and not has_card(folder) and not (folder.is_dir() and _is_unused(folder)):
            raise UserError(f"{folder}: exists and is not a run; choose a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            file = folder / LOCK_FILE
            stack.enter_context(lease(file) if is_bucket(folder) else filelock.FileLock(str(file), timeout=0))
        except TimeoutError as error:
            raise UserError(f"{folder}: another job is training here") from error

    with contextlib.ExitStack() as stack:
        hosts.on_lead(acquire)
        yield


def has_started(folder: epath.Path) -> bool:
    """Whether the folder holds any checkpoint, its stages' included. Until then nothing can be lost."""
    return any(any(folder.glob(f"{place}*/[0-9]*/variables")) for place in ("", "stages/*/"))


def check_same_experiment(folder: epath.Path, card: Card, ignore: tuple[str, ...] = ()) -> None:
    if not (has_card(folder) and has_started(folder)):
        return
    was, now = _identity(Card.read(folder)), _identity(card)
    for key in sorted(was.keys() | now.keys()):
        if was.get(key) != now.get(key) and key not in ignore:
            raise UserError(
                f"{folder}: holds another run ({key} was {was.get(key)}, and is now {now.get(key)}); "
                f"choose a new --workdir, with --init {folder} to start from its weights"
            )


def what_is_learned(config: ConfigDict) -> dict[str, Any]:
    """The settings that make a run the experiment that it is."""
    return {key: x for key, x in flatten(config).items() if not key.startswith(FREE_TO_CHANGE)}


def _identity(card: Card) -> dict[str, Any]:
    settings = what_is_learned(config_of(card))
    origin = {"the data": card.trained_on.get("fingerprint"), "the teacher": card.trained_on.get("teacher")}
    return json.loads(json.dumps(settings | origin))


def _is_unused(folder: epath.Path) -> bool:
    return all(
        file.name.startswith((".", FILE_NAME)) or file.name.endswith(".log") for file in folder.iterdir()
    )
