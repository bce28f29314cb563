"""`study`: trains and scores every row of a study with several seeds, and writes its table."""

import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pivit_jax.analysis.studies import STUDIES
from pivit_jax.analysis.studies.bases import Base, Bases
from pivit_jax.analysis.studies.design import Row
from pivit_jax.analysis.studies.estimated import estimation_seconds
from pivit_jax.analysis.studies.runs import Runs, Stopped
from pivit_jax.analysis.studies.table import Result, Table
from pivit_jax.buckets import local
from pivit_jax.data.dataset import Dataset, open_dataset
from pivit_jax.data.files import PathLike, written_whole
from pivit_jax.data.loader import usable
from pivit_jax.data.writing import json_hash
from pivit_jax.errors import UserError, choose
from pivit_jax.inference.evaluate import evaluate
from pivit_jax.inference.model import load
from pivit_jax.progress import say

MOST_SEEDS = 100
TIMED_CLIPS = 6


def study(
    name: str,
    data: PathLike,
    workdir: PathLike,
    *,
    seeds: int = 3,
    split: str = "test",
    bases: Mapping[str, Base] | None = None,
    settings: Mapping[str, Any] | None = None,
    teacher: PathLike | None = None,
) -> Table | None:
    """Runs or resumes a study, and writes NAME.md, .csv and .png in `workdir`. None if a signal stopped it.

    `bases` replace the configs of roles, where "" is the study's main one, which `settings` then change.
    """
    design, dataset, folder = choose("study", name, STUDIES), open_dataset(data), local(workdir).resolve()
    if not 1 <= seeds <= MOST_SEEDS:
        raise UserError(f"the number of seeds must be from 1 to {MOST_SEEDS}")
    given = {role or design.role: base for role, base in (bases or {}).items()}
    runs = Runs(
        Bases(dataset, design.role, given, settings or {}),
        folder,
        Path(teacher).resolve() if teacher else None,
    )
    config = runs.bases.config(design.role)
    protocol, rows = dataset.protocol(config.data.protocol), design.rows(config)
    if not dataset.index.has_joints3d.any():
        for row in [row for row in rows if row.needs_3d]:
            say(f"{dataset.path} has no 3D joints, so '{row.label}' is left out")
            rows.remove(row)
    if not len(protocol.indices(split)):
        raise UserError(f"{dataset.path}: protocol '{protocol.name}' has no {split} samples")
    for arm in {repr(arm): arm for row in rows for arm in row.arms}.values():
        runs.check(arm)

    benchmark, metric = f"{dataset.name}/{protocol.name}", config.evaluation.metric
    results = [
        Result(row.label, row.x, row.paper.get(benchmark) if split == "test" else None) for row in rows
    ]
    table = Table(design, benchmark, split, metric, results)
    try:
        for repeat in range(seeds):  # outermost, so that a whole table exists early
            for row, result in zip(rows, results, strict=True):
                if repeat and all(arm.once for arm in row.arms):
                    continue
                models = [runs.trained(arm, repeat) for arm in row.arms]
                scores = _scores(runs, row, models, split, protocol.name)
                result.add(scores, metric, [runs.name(model) for model in models])
                if design.timed and not repeat:
                    result.x = _seconds_a_clip(models, dataset, protocol.name, split)
            table.write(folder / name)
    except Stopped:
        return None
    return table


def _scores(runs: Runs, row: Row, models: Sequence[Path], split: str, protocol: str) -> dict[str, Any]:
    dataset = runs.dataset(row.arms[0])
    protocol = "" if row.arms[0].estimated_poses else protocol
    names = [runs.identity(model) for model in models]
    key = json_hash([names, row.at_test, split, dataset.fingerprint, protocol])
    file = runs.workdir / "scores" / f"{key}.json"
    if not file.exists():
        scores = evaluate(list(models), dataset.path, split, protocol, settings=row.at_test)
        with written_whole(file) as draft:
            draft.write_text(json.dumps(scores))
    return json.loads(file.read_bytes())


def _seconds_a_clip(models: Sequence[Path], dataset: Dataset, protocol: str, split: str) -> float:
    """From a prepared clip to its logits, one clip at a time, with the poses that a model needs estimated."""
    total, indices = 0.0, dataset.protocol(protocol).indices(split)
    loaded = [load(path) for path in models]
    for model in loaded:
        ends = []
        for index in usable(dataset, model.task.examples, indices)[:TIMED_CLIPS]:
            model.logits(**model.task.examples.views(dataset[index]))
            ends.append(time.perf_counter())
        total += statistics.median([b - a for a, b in itertools.pairwise(ends)] or [float("nan")])
    if any(model.task.reads_joints for model in loaded):
        with tempfile.TemporaryDirectory() as scratch:
            total += estimation_seconds(dataset, indices[:TIMED_CLIPS], Path(scratch))
    return total
