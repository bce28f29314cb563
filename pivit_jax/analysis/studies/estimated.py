"""A prepared data set's videos through the pose estimator."""

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pivit_jax.data.dataset import Dataset, open_dataset
from pivit_jax.data.files import written_whole
from pivit_jax.data.formats import read_poses
from pivit_jax.data.poses import Poses, masked
from pivit_jax.data.prepare import write_dataset
from pivit_jax.data.protocols import Protocol
from pivit_jax.data.sample import Sample
from pivit_jax.errors import UserError
from pivit_jax.inference import pose_estimation
from pivit_jax.layouts import load_layout


def with_estimated_poses(dataset: Dataset, protocol: Protocol, folder: Path) -> Dataset:
    """The protocol's samples, with estimated joints wherever they had annotated ones."""
    if (folder / "data").exists():
        return open_dataset(folder / "data")
    validation = protocol.indices("validation")
    splits = {
        "train": np.setdiff1d(protocol.indices("trainval"), validation),
        "validation": validation,
        "test": protocol.indices("test"),
    }
    indices = np.sort(np.concatenate(list(splits.values())))
    annotated = indices[dataset.index.has_joints2d[indices]]
    pose_files = dict(_estimate(dataset, annotated, folder / "videos"))

    def replaced(index: int) -> Sample:
        poses: Poses | None = read_poses(pose_files[index]) if index in pose_files else None
        return dataclasses.replace(
            dataset[index],
            label=int(protocol.labels[index]),
            joints2d=masked(poses.joints2d) if poses else None,
            joints3d=masked(poses.joints3d) if poses else None,
        )

    return write_dataset(
        map(replaced, indices.tolist()),
        folder / "data",
        name=f"{dataset.name}, estimated poses",
        class_names=protocol.class_names,
        layout=load_layout("coco"),
        preparation=dataset.preparation,
        splits={split: dataset.index.ids[members].tolist() for split, members in splits.items()},
    )


def estimation_seconds(dataset: Dataset, indices: np.ndarray, scratch: Path) -> float:
    """The mean for a clip. The first of `indices` only starts the estimator."""
    ends = [time.perf_counter() for _ in _estimate(dataset, indices, scratch)]
    return (ends[-1] - ends[0]) / max(len(ends) - 1, 1)


def _estimate(dataset: Dataset, indices: np.ndarray, folder: Path) -> Iterator[tuple[int, Path]]:
    indices = indices[dataset.index.has_video[indices]]
    if not len(indices):
        raise UserError(f"{dataset.path}: has no videos to estimate poses in")
    for index in indices.tolist():
        with written_whole(folder / f"{index}.mp4") as file:
            file.write_bytes(dataset[index].video or b"")
    for result in pose_estimation.estimate_poses(folder, people=dataset.preparation.people):
        if isinstance(result, UserError):
            raise result
        yield int(result.video.stem), result.pose_file
