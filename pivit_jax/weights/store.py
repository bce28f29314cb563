"""Numbered Orbax checkpoints in a folder, each verified by a checksum when it is read."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from pivit_jax.buckets import absolute
from pivit_jax.errors import UserError
from pivit_jax.progress import say

T = TypeVar("T")
Tree = Any

LATEST, BEST = "checkpoints", "best"  # the two stores of a run; an imported model has only the first

# Orbax logs a traceback from every thread of a failed save, and warns when one item is read alone.
# Its failures all reach us as exceptions, which become one line.
logging.getLogger("absl").addFilter(lambda record: "orbax" not in record.pathname)


class Store:
    """Each step holds named trees of arrays, such as "variables", and a JSON record."""

    def __init__(self, folder: epath.Path) -> None:
        self.folder = absolute(folder)  # Orbax takes absolute paths only

    def steps(self) -> list[int]:
        """The finished checkpoints, newest first."""
        return sorted(ocp.utils.checkpoint_steps(self.folder), reverse=True) if self.folder.exists() else []

    def record(self, step: int) -> dict[str, Any]:
        with ocp.Checkpointer(ocp.JsonCheckpointHandler()) as reader:
            return reader.restore(self.folder / str(step) / "record")

    def read(self, step: int, name: str, like: Tree | None = None) -> Tree:
        """A tree, sharded as the abstract tree `like` is, or else as NumPy arrays."""
        path = self.folder / str(step) / name
        with ocp.PyTreeCheckpointer() as reader:
            if like is None:
                stored = reader.metadata(path).item_metadata.tree
                wanted = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), stored)
            else:
                wanted = ocp.checkpoint_utils.construct_restore_args(like)
            tree = reader.restore(path, args=ocp.args.PyTreeRestore(like, restore_args=wanted))
        if checksum(tree) != self.record(step)["checksums"][name]:
            raise ValueError(f"its {name} do not match their checksum")
        return tree

    def newest_readable(self, read: Callable[[int], T]) -> tuple[int, T] | None:
        """The newest step that `read` can open, and its result. None if there is no checkpoint at all."""
        damage = []
        for step in self.steps():
            try:
                result = read(step)
            except (MemoryError, jax.errors.JaxRuntimeError):
                raise  # the machine's fault, not the checkpoint's
            except Exception as error:  # Orbax and TensorStore raise many types, the bare one included
                damage.append(f"{self.folder / str(step)}: damaged checkpoint ({_first_line(error)})")
                continue
            for message in damage:
                say(f"{message}; using step {step}")
            return step, result
        if damage:
            raise UserError(f"{damage[0]}, and no earlier one can be read")
        return None

    def set_aside(self, after: int) -> None:
        """Renames the later checkpoints, which are damaged, so that their steps can be saved again."""
        for step in self.steps():
            if step > after:
                (self.folder / str(step)).rename(self.folder.parent / f"damaged-{step}-{time.time_ns()}")


class StoreWriter:
    """Writes in the background. A step appears whole or not at all; only then do older ones go."""

    def __init__(self, store: Store, keep: int) -> None:
        self.store = store
        options = ocp.CheckpointManagerOptions(max_to_keep=keep, cleanup_tmp_directories=True)
        with self._reporting_failure():
            self._manager = ocp.CheckpointManager(store.folder, options=options)

    def save(self, step: int, trees: dict[str, Tree], record: dict[str, Any] | None = None) -> None:
        checksums = {name: checksum(tree) for name, tree in trees.items()}
        items = {name: ocp.args.PyTreeSave(tree) for name, tree in trees.items()}
        json_item = ocp.args.JsonSave({**(record or {}), "checksums": checksums})
        with self._reporting_failure():
            self._manager.save(step, args=ocp.args.Composite(record=json_item, **items), force=True)

    def wait(self) -> None:
        with self._reporting_failure():
            self._manager.wait_until_finished()

    def close(self) -> None:
        with self._reporting_failure():
            self._manager.close()

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            steps = self.store.steps()
            kept = f"; step {steps[0]} is intact, and the same command goes on from it" if steps else ""
            raise UserError(
                f"{self.store.folder}: cannot save a checkpoint ({_first_line(error)}){kept}"
            ) from error


def checksum(tree: Tree) -> int:
    """The wrapping sum of a tree's 32-bit words, which does not depend on how it is sharded."""
    leaves = jax.tree.leaves(tree)
    on_devices = any(isinstance(leaf, jax.Array) for leaf in leaves)
    sums = jax.device_get(_device_word_sums(leaves)) if on_devices else _word_sums(leaves)
    return sum(map(int, sums)) % 2**32


def _word_sums(leaves: list[Any]) -> list[Any]:
    return [leaf.reshape(leaf.shape or 1).view(np.uint32).sum(dtype=np.uint32) for leaf in leaves]


_device_word_sums = jax.jit(_word_sums)


def _first_line(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if code := re.search(r"os_error_code='(\d+)'", str(error)):  # TensorStore's wrapping of a system error
        return os.strerror(int(code[1]))
    return (str(error) or type(error).__name__).splitlines()[0].split(" [source locations")[0][:200]
