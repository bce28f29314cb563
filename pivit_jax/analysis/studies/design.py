"""How a study is described: rows of a table, each scoring one or more trained models."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict


@dataclasses.dataclass(frozen=True)
class Arm:
    """A model to train: the base config of a role in `bases.ROLES`, with some keys changed."""

    role: str
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    teacher: "Arm | None" = None
    once: bool = False  # trained with the first seed only, as a teacher is
    estimated_poses: bool = False  # in place of the data's own


TEACHER = Arm("hyperformer", once=True)


@dataclasses.dataclass(frozen=True)
class Row:
    label: str
    arms: tuple[Arm, ...]  # several are fused
    paper: Mapping[str, float] = dataclasses.field(default_factory=dict)  # by "data set/protocol"
    at_test: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    x: float | None = None  # rows of one label make a curve over this
    needs_3d: bool = False  # the row is left out where the data has no 3D joints


@dataclasses.dataclass(frozen=True)
class Study:
    title: str
    role: str  # the one that `--base CONFIG` and `--config.KEY` change
    rows: Callable[[ConfigDict], list[Row]]  # from that role's config
    x_label: str = ""
    timed: bool = False  # x is measured: the seconds that a clip takes
    about_paper: str = ""  # how the paper's figures were obtained, where that differs


def figures(benchmarks: tuple[str, ...], *values: float | None) -> dict[str, float]:
    """A paper's row, for as many of `benchmarks` as it gives."""
    return {name: value for name, value in zip(benchmarks, values, strict=False) if value is not None}
