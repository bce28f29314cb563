"""A run's progress bar, JSONL log and TensorBoard events."""

import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from pivit_jax.buckets import is_bucket
from pivit_jax.data.files import blame
from pivit_jax.progress import progress_bar

FILE_NAME = "metrics.jsonl"


class RunLog:
    """Lines that an interrupted run wrote about `steps` are dropped, since they are taken again."""

    def __init__(self, folder: epath.Path, steps: range) -> None:
        # Nothing can be appended to in a bucket, so its logs are kept here and copied by `upload`.
        self._folder, self._staging = folder, tempfile.TemporaryDirectory() if is_bucket(folder) else None
        local = Path(self._staging.name if self._staging else folder)
        if self._staging and (folder / FILE_NAME).exists():
            (local / FILE_NAME).write_bytes((folder / FILE_NAME).read_bytes())
        with (local / FILE_NAME).open("a+b") as stream:
            stream.seek(0)
            stream.truncate(sum(len(line) for line in stream if _is_before(line, steps.start)))
        self._lines = (local / FILE_NAME).open("a", encoding="utf-8", buffering=1)
        (local / "tensorboard").mkdir(exist_ok=True)
        # TensorBoard's own file writer would import TensorFlow wherever that is installed.
        self._events = RecordWriter(
            (local / "tensorboard" / f"events.out.tfevents.{time.time_ns()}").open("wb", 0)
        )
        self._event(file_version="brain.Event:2")
        self.bar = progress_bar(desc=folder.name, initial=steps.start, total=steps.stop, unit="step")

    def write(self, step: int, split: str, values: dict[str, float]) -> None:
        self._lines.write(json.dumps({"step": step, "split": split, **values}) + "\n")
        scalars = [Summary.Value(tag=f"{split}/{name}", simple_value=value) for name, value in values.items()]
        self._event(step=step, summary=Summary(value=scalars))

    def _event(self, **fields: Any) -> None:
        self._events.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def close(self) -> None:
        self.bar.close()
        self._events.close()
        self._lines.close()
        self.upload()
        if self._staging:
            self._staging.cleanup()

    def upload(self) -> None:
        if self._staging:
            for file in filter(Path.is_file, Path(self._staging.name).rglob("*")):
                target = self._folder / file.relative_to(self._staging.name)
                target.parent.mkdir(exist_ok=True)
                target.write_bytes(file.read_bytes())


def read_log(folder: epath.Path) -> list[dict[str, Any]]:
    """A stage's whole lines so far."""
    file = folder / FILE_NAME
    with blame(file, cause="damaged"):
        return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]] if file.exists() else []


def _is_before(line: bytes, step: int) -> bool:
    return line.endswith(b"\n") and json.loads(line)["step"] <= step


class Window:
    """The steps since the last line of the log: their mean metrics, speed and time spent waiting."""

    def __init__(self) -> None:
        self.metrics: dict[str, list[float]] = defaultdict(list)
        self.waited = 0.0
        self.began = time.perf_counter()

    def add(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            self.metrics[name].append(value)

    def summary(self, clips_per_step: int, flops_per_step: float, peak_flops: float) -> dict[str, float]:
        seconds, steps = time.perf_counter() - self.began, len(self.metrics["loss"])
        return {name: float(np.mean(values)) for name, values in self.metrics.items()} | {
            "clips_per_second": steps * clips_per_step / seconds,
            "mfu": steps * flops_per_step / seconds / peak_flops,
            "step_seconds": seconds / steps,
            "data_wait_seconds": self.waited / steps,
        }
