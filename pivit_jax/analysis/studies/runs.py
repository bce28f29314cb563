"""Trains a study's models, each once: a run's folder is named by what it learns, so studies share runs."""

import dataclasses
import gc
from pathlib import Path

import jax
from ml_collections import ConfigDict

from pivit_jax.analysis.studies.bases import Bases
from pivit_jax.analysis.studies.design import TEACHER, Arm
from pivit_jax.analysis.studies.estimated import with_estimated_poses
from pivit_jax.config import override
from pivit_jax.data.dataset import Dataset
from pivit_jax.data.writing import json_hash
from pivit_jax.progress import say
from pivit_jax.tasks.loading import load_model
from pivit_jax.training.folder import what_is_learned
from pivit_jax.training.run import check_config, train
from pivit_jax.training.teacher import model_digest

FINISHED_FILE = ".finished"


class Stopped(Exception):
    """A signal ended a run early, after it had saved."""


@dataclasses.dataclass
class Runs:
    bases: Bases
    workdir: Path
    teacher: Path | None  # a trained model in place of `TEACHER`

    def check(self, arm: Arm) -> None:
        """Refuses an arm that the config or the data cannot give, before hours go into the others."""
        if arm == TEACHER and self.teacher:
            load_model(self.teacher).check_layout(self.bases.dataset)
            return
        if arm.teacher:
            self.check(arm.teacher)
        config = self._config(arm, 0)
        config.teacher = "to be trained" if arm.teacher else ""
        check_config(config, self.bases.dataset)

    def trained(self, arm: Arm, repeat: int) -> Path:
        if arm == TEACHER and self.teacher:
            return self.teacher
        config, dataset = self._config(arm, repeat), self.dataset(arm)
        config.teacher = str(self.trained(arm.teacher, repeat)) if arm.teacher else ""
        if arm.estimated_poses:
            config.data.update(protocol="", layout="")
        settings = what_is_learned(config)
        del settings["seed"]
        key = json_hash([settings, dataset.fingerprint, arm.teacher and self.identity(Path(config.teacher))])
        folder = self.workdir / "runs" / f"{arm.role}-{key[:10]}-seed{config.seed}"
        if not (folder / FINISHED_FILE).exists():
            changes = ", ".join(f"{key}={value}" for key, value in arm.settings.items())
            say(f"training {folder}: {changes or 'the base config'}")
            if not train(config, dataset.path, folder):
                raise Stopped
            (folder / FINISHED_FILE).touch()
            jax.clear_caches()  # or every run's programs would stay in memory
            gc.collect()
        return folder

    def dataset(self, arm: Arm) -> Dataset:
        dataset = self.bases.dataset
        if not arm.estimated_poses:
            return dataset
        protocol = dataset.protocol(self.bases.config(arm.role).data.protocol)
        key = json_hash([dataset.fingerprint, protocol.name])
        return with_estimated_poses(dataset, protocol, self.workdir / "estimated" / key[:10])

    def identity(self, run: Path) -> str:
        """The user's own teacher is known by its content, since its folder may come to hold another."""
        return model_digest(load_model(run)) if run == self.teacher else run.name

    def name(self, run: Path) -> str:
        """Relative where it can be, so that the study's folder can move."""
        return str(run.relative_to(self.workdir) if run.is_relative_to(self.workdir) else run)

    def _config(self, arm: Arm, repeat: int) -> ConfigDict:
        config = override(self.bases.config(arm.role), arm.settings)
        config.seed += 0 if arm.once else repeat
        return config
