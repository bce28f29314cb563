"""A run's checkpoints: the latest two to resume from, and the best by validation beside them."""

import time
from types import TracebackType

from etils import epath

from pivit_jax.errors import UserError
from pivit_jax.progress import say
from pivit_jax.training import hosts
from pivit_jax.training.step import TrainState
from pivit_jax.weights.store import BEST, LATEST, Store, StoreWriter


class Checkpoints:
    """Every host makes the same calls. Leaving the `with` block waits for the writes in flight."""

    def __init__(self, folder: epath.Path, abstract_state: TrainState) -> None:
        self._latest, self._best = Store(folder / LATEST), Store(folder / BEST)
        self.folder, self._shapes = folder, abstract_state
        self.restored = self._restore()
        self._best_so_far = self._read_best()
        self._latest_writer, self._best_writer = (
            StoreWriter(self._latest, keep=2),
            StoreWriter(self._best, keep=1),
        )
        self.saved_at = time.monotonic()

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            self._best_writer.close()
        finally:
            self._latest_writer.close()

    def save(self, step: int, state: TrainState) -> None:
        self._best_writer.wait()  # a run that resumes after this step will not validate it again
        trees = {"variables": state.variables, "optimizer": {"step": state.step, "state": state.optimizer}}
        self._latest_writer.save(step, trees)
        self.saved_at = time.monotonic()

    def offer_best(self, step: int, state: TrainState, score: float) -> None:
        """Keeps these weights if none has scored higher. Of equal scores the later wins."""
        best_score, best_step = self._best_so_far
        if score >= best_score and step > best_step:
            self._latest_writer.wait()  # Orbax's managers share barriers, so only one may write at a time
            self._best_writer.save(step, {"variables": state.variables}, {"score": score})
            self._best_so_far = score, step

    def _restore(self) -> TrainState | None:
        def read(step: int) -> TrainState:
            like = {"step": self._shapes.step, "state": self._shapes.optimizer}
            optimizer = self._latest.read(step, "optimizer", like)
            variables = self._latest.read(step, "variables", self._shapes.variables)
            return TrainState(optimizer["step"], variables, optimizer["state"])

        found = self._latest.newest_readable(read)
        if found is None:
            return None
        step, state = found
        hosts.any_host([False])  # every host has finished reading
        hosts.on_lead(lambda: self._latest.set_aside(after=step))
        return state

    def _read_best(self) -> tuple[float, int]:
        try:
            found = self._best.newest_readable(self._best.record)
        except UserError as error:
            say(f"{error}; the next validation takes its place")
            found = None
            hosts.on_lead(lambda: self._best.set_aside(after=-1))
        return (found[1]["score"], found[0]) if found else (-1.0, 0)
