"""A frozen teacher's features for the training samples, computed once and then read from the cache."""

import dataclasses
import functools
import hashlib
import json
import tempfile
from pathlib import Path

import jax
import numpy as np
from etils import epath
from jax.sharding import Mesh

from pivit_jax.data.dataset import Dataset
from pivit_jax.data.loader import describe_needs, usable
from pivit_jax.data.stored_features import feature_files, gather_features
from pivit_jax.errors import UserError
from pivit_jax.progress import progress_bar, say
from pivit_jax.runtime import cache_folder
from pivit_jax.tasks.loading import Loaded, load_model
from pivit_jax.training import hosts
from pivit_jax.training import mesh as meshes
from pivit_jax.training.evaluation import Evaluator, mean_features, mean_logits
from pivit_jax.weights.card import Card, has_card


@dataclasses.dataclass
class TeacherFeatures:
    """Lookups by a sample's index, for loader threads and processes. The file is mapped, not loaded."""

    digest: str  # of the teacher, so that a run cannot resume with another
    file: Path  # float16 (rows, steps, width)
    rows: dict[int, int]

    @functools.cached_property
    def table(self) -> np.ndarray:
        return np.load(self.file, mmap_mode="r")

    def has(self, index: int) -> bool:
        return index in self.rows

    def features(self, index: int) -> np.ndarray:
        return self.table[self.rows[index]] if self.has(index) else np.zeros_like(self.table[0])

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "table"}


def teacher_features(
    source: str, dataset: Dataset, protocol: str, indices: np.ndarray, mesh: Mesh, logits: bool = False
) -> TeacherFeatures:
    """The features of those of `indices` that have the poses which the teacher at `source` reads.

    `source` may also be a folder of the π-ViT authors' .h5 feature files. With `logits`, those take
    the features' place.
    """
    if Path(source).is_dir() and not has_card(epath.Path(source)):
        if logits:
            raise UserError(f"{source}: not a run or a model, which distilling logits needs")
        return _stored_features(Path(source), dataset, indices)
    teacher = load_model(source)
    teacher.check_layout(dataset)
    _refuse_leak(teacher, dataset, protocol)
    if logits and teacher.card.class_names != dataset.protocol(protocol).class_names:
        raise UserError(f"{source}: its classes are not those of {dataset.path}, so its logits cannot teach")
    indices = usable(dataset, teacher.task.examples, indices)
    if not len(indices):
        needs = describe_needs(teacher.task.examples)
        raise UserError(f"{dataset.path}: no training sample has the {needs} that the teacher {source} reads")

    digest = model_digest(teacher)
    key = _digest(digest.encode(), dataset.fingerprint.encode(), indices, b"logits" * logits)
    file = cache_folder("teacher") / f"{key}.npy"
    if hosts.any_host([not file.exists()])[0]:
        _compute(teacher, dataset, indices, mesh, file, logits)
    else:
        say(f"using the cached features of {source}")
    return TeacherFeatures(digest, file, {int(index): row for row, index in enumerate(indices)})


def model_digest(model: Loaded) -> str:
    # The stored settings, so that a release which adds a config key does not make it another model.
    settings = json.dumps(Card.read(epath.Path(model.source)).settings, sort_keys=True)
    return _digest(settings.encode(), *jax.tree.leaves(model.variables))


def _compute(
    teacher: Loaded, dataset: Dataset, indices: np.ndarray, mesh: Mesh, file: Path, logits: bool
) -> None:
    evaluator = Evaluator(
        teacher.task, mesh, teacher.task.config.batch_size, mean_logits if logits else mean_features
    )
    variables = meshes.put_weights(teacher.variables, meshes.weight_shardings(teacher.variables, mesh, {}))
    bar = progress_bar(total=len(indices), desc="teacher features", unit="clip", disable=not hosts.is_lead())
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch, bar:
        partial, done = Path(scratch) / file.name, 0
        with partial.open("wb") as stream:
            for features in evaluator.batches(variables, dataset.__getitem__, indices):
                if not done:
                    header = {
                        "descr": "<f2",
                        "fortran_order": False,
                        "shape": (len(indices), *features.shape[1:]),
                    }
                    np.lib.format.write_array_header_1_0(stream, header)
                stream.write(features.astype("<f2").tobytes())
                done += len(features)
                bar.update(len(features))
        partial.replace(file)


def _stored_features(folder: Path, dataset: Dataset, indices: np.ndarray) -> TeacherFeatures:
    found = zip(indices.tolist(), feature_files(folder, dataset.index.ids[indices].tolist()), strict=True)
    files = {index: path for index, path in found if path}
    if not files:
        example = f"{dataset.index.ids[indices[0]].rpartition('/')[2]}.h5"
        raise UserError(f"{folder}: not a run or a model, and it holds no teacher features such as {example}")
    say(f"{folder}: has features for {len(files)} of {len(indices)} training samples")
    stamps = [
        (index, path.name, path.stat().st_size, path.stat().st_mtime_ns) for index, path in files.items()
    ]
    file = cache_folder("teacher") / f"{_digest(repr(stamps).encode(), dataset.fingerprint.encode())}.npy"
    if not file.exists():
        gather_features(list(files.values()), len(dataset.layout or ()), file)
    # By content, so that a run resumes with a copy of the folder.
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()[:32]
    return TeacherFeatures(digest, file, {index: row for row, index in enumerate(files)})


def _refuse_leak(teacher: Loaded, dataset: Dataset, protocol: str) -> None:
    """A teacher that has trained on the student's test samples would pass their labels on."""
    if leaked := teacher.count_seen(dataset, dataset.protocol(protocol).indices("test")):
        raise UserError(
            f"{teacher.source}: trained under protocol '{teacher.card.trained_on['protocol']}' on {leaked} "
            f"test samples of '{protocol}'; train the teacher under the student's protocol"
        )


def _digest(*parts: bytes | np.ndarray) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else part.tobytes())
    return digest.hexdigest()[:32]
