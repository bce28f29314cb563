"""Reading a prepared data set."""

import dataclasses
import functools
import json
import operator
import zipfile
from pathlib import Path
from typing import Any, SupportsIndex

from array_record.python.array_record_data_source import ArrayRecordDataSource
from etils import epath

from pivit_jax.buckets import absolute
from pivit_jax.data.benchmarks import benchmark
from pivit_jax.data.files import PathLike, blame
from pivit_jax.data.index import Index
from pivit_jax.data.preparation import Preparation
from pivit_jax.data.protocols import Protocol, build_protocol
from pivit_jax.data.records import from_record, shard_name
from pivit_jax.data.sample import Sample
from pivit_jax.errors import UserError, choose
from pivit_jax.layouts import JointLayout

FORMAT_VERSION = 1
DESCRIPTION_FILE = "pivit_dataset.json"
INDEX_FILE = "index.npz"
UNFINISHED_SUFFIX = ".partial"


@dataclasses.dataclass(frozen=True)
class _Shard:
    """ArrayRecord's `FileInstruction`: with the length given, a file is not opened until it is read."""

    filename: str
    take: int
    examples_in_shard: int
    skip: int = 0


class Dataset:
    """A Grain source of `Sample`s. It can be pickled, and read from several threads."""

    def __init__(self, path: epath.Path, description: dict[str, Any]) -> None:
        self.path = path
        self.name: str = description["name"]
        self.class_names: tuple[str, ...] = tuple(description["class_names"])
        self.layout = JointLayout.from_dict(description["layout"]) if description["layout"] else None
        self.preparation = Preparation(**description["preparation"])
        self.fingerprint: str = description["fingerprint"]
        self._description = description
        lengths = enumerate(description["shard_lengths"])
        shards = [_Shard(str(path / shard_name(number)), length, length) for number, length in lengths]
        self._records = ArrayRecordDataSource([shard for shard in shards if shard.take])

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, position: SupportsIndex) -> Sample:
        position = range(len(self))[operator.index(position)]
        with blame(self.path, RuntimeError, IndexError, cause=f"sample {position} is damaged or missing"):
            return from_record(self._records[position])

    def __repr__(self) -> str:
        return f"Dataset({self.name}, {self.fingerprint})"  # Grain compares this when it resumes

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "index"}  # workers need none

    @functools.cached_property
    def index(self) -> Index:
        with blame(self.path / INDEX_FILE, zipfile.BadZipFile, EOFError):
            return Index.from_bytes((self.path / INDEX_FILE).read_bytes())

    @property
    def protocol_names(self) -> tuple[str, ...]:
        """The default first."""
        return tuple(self._protocols())

    def protocol(self, name: str = "") -> Protocol:
        """One of `protocol_names`, the default for "", or the definition in a JSON file."""
        if name.lower().endswith(".json"):
            with blame(name, KeyError, TypeError, AttributeError, UserError):
                return build_protocol(name, json.loads(Path(name).read_bytes()), self.index, self.class_names)
        name = name or self.protocol_names[0]
        with blame(self.path, UserError):
            rules = choose("protocol", name, self._protocols())
            return build_protocol(name, rules, self.index, self.class_names)

    def _protocols(self) -> dict[str, Any]:
        # A benchmark's come from the installed catalog, so that a new one needs no new preparation.
        return self._description["protocols"] or benchmark(self.name)["protocols"]


def open_dataset(path: PathLike) -> Dataset:
    """The data set that `pivit prepare` wrote to a local folder or a gs:// address."""
    folder = absolute(path)
    if not (folder / DESCRIPTION_FILE).exists():
        if folder.name.endswith(UNFINISHED_SUFFIX) or epath.Path(f"{folder}{UNFINISHED_SUFFIX}").exists():
            raise UserError(f"{path}: its preparation did not finish; run the same `pivit prepare` again")
        cause = "not a prepared data set" if folder.exists() else "no such folder"
        raise UserError(f"{path}: {cause}; `pivit prepare` makes a data set")
    with blame(folder / DESCRIPTION_FILE, KeyError, TypeError, cause="damaged"):
        description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{path}: its format is version {description['format_version']}, and this release reads "
                f"up to {FORMAT_VERSION}; upgrade pivit-jax"
            )
        dataset = Dataset(folder, description)
    present = {file.name for file in folder.iterdir()}
    for name in (INDEX_FILE, *map(shard_name, range(len(description["shard_lengths"])))):
        if name not in present:
            raise UserError(f"{path}: {name} is missing; copy the whole folder, or prepare it again")
    return dataset
