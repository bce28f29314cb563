"""The configs that a study's rows start from, fitted to the data."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from pivit_jax.config import flatten, load_config, override
from pivit_jax.data.dataset import Dataset
from pivit_jax.errors import UserError, choose
from pivit_jax.tasks.loading import take_settings

Base: TypeAlias = str | Path | ConfigDict

# role -> its task, its default config, and what a study changes in that
ROLES: dict[str, tuple[str, str, dict[str, Any]]] = {
    # Fusion weights are fitted on validation samples, which the models must not have seen.
    "video": ("pivit", "pivit_jhmdb_small", {"data.train_split": "train"}),
    "hyperformer": ("hyperformer", "hyperformer_nucla_small", {"data.train_split": "train"}),
    "binary": ("cvar", "cvar_nucla_paper_small", {}),
    "invariant": ("cvar", "cvar_nucla", {}),
    "two_stream": ("cvar", "cvar_jhmdb_small", {}),
}


@dataclasses.dataclass
class Bases:
    dataset: Dataset
    main: str  # the role that `settings` change, and whose samples the others use
    given: Mapping[str, Base]
    settings: Mapping[str, Any]

    def __post_init__(self) -> None:
        for role in self.given:
            choose("role", role, ROLES)
        self._main = take_settings(self._load(self.main), self.settings)
        self._main.data.protocol = self.dataset.protocol(self._main.data.protocol).name

    def config(self, role: str) -> ConfigDict:
        """A copy to change."""
        if role == self.main:
            return self._main.copy_and_resolve_references()
        shared = {key: self._main[key] for key in ("seed", "data.protocol", "data.train_split")}
        return override(self._load(role), shared)

    def _load(self, role: str) -> ConfigDict:
        task, default, changes = ROLES[role]
        base = self.given.get(role)
        if isinstance(base, ConfigDict):
            config = base.copy_and_resolve_references()
        else:
            config = load_config(base) if base else load_config(default, changes)
        if config.task != task:
            raise UserError(f"the study's '{role}' config must be of task '{task}', not '{config.task}'")
        if config.data.protocol not in self.dataset.protocol_names and not config.data.protocol.endswith(
            ".json"
        ):
            config.data.protocol = ""
        index, source = self.dataset.index, flatten(config).get("skeleton.source")
        if source == "joints3d" and not index.has_joints3d.any():
            config.skeleton.source = "joints2d"
        elif source == "joints2d" and not index.has_joints2d.any():
            config.skeleton.source = "joints3d"
        return config
