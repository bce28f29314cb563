"""Writing a data set so that it is either whole or plainly unfinished, and can be resumed."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
from array_record.python.array_record_module import ArrayRecordWriter

from pivit_jax.buckets import local
from pivit_jax.data.dataset import DESCRIPTION_FILE, FORMAT_VERSION, INDEX_FILE, UNFINISHED_SUFFIX
from pivit_jax.data.files import PathLike, blame, written_whole
from pivit_jax.data.index import Index, Row
from pivit_jax.data.preparation import Preparation
from pivit_jax.data.records import shard_name, write_tfds_metadata
from pivit_jax.errors import UserError
from pivit_jax.layouts import JointLayout

_MARKER_FILE = "unfinished.receipt"  # tells our draft from a user's folder of the same name
_LOCK_FILE = "process.lock"


@dataclasses.dataclass(frozen=True)
class Receipt:
    """What a shard holds."""

    content: str  # a hash of its records
    rows: list[Row]


class DatasetWriter:
    """Fills OUT.partial, which becomes OUT in one rename."""

    def __init__(self, out: Path, draft: Path) -> None:
        self._out, self._draft = out, draft

    def kept(self, number: int, inputs: str) -> Receipt | None:
        """The shard that an earlier run finished from the same `inputs`, if there is one."""
        path = self._receipt_path(number)
        if not (path.exists() and (self._draft / shard_name(number)).exists()):
            return None
        stored = json.loads(path.read_bytes())
        return Receipt(**stored["receipt"]) if stored["inputs"] == inputs else None

    def write_shard(self, number: int, records: Iterable[tuple[bytes, Row]]) -> Receipt:
        self._receipt_path(number).unlink(missing_ok=True)
        content, rows = hashlib.sha256(), []
        # Records are read one at a time, and video does not compress further.
        writer = ArrayRecordWriter(str(self._draft / shard_name(number)), "group_size:1,uncompressed")
        with blame(self._draft, RuntimeError), contextlib.closing(writer):
            for record, row in records:
                writer.write(record)
                content.update(record)
                rows.append(row)
        return Receipt(content.hexdigest(), rows)

    def keep(self, number: int, receipt: Receipt, inputs: str) -> None:
        """Lets a later run with the same `inputs`, a hash of whatever decided the shard, pass over it."""
        with written_whole(self._receipt_path(number)) as path:
            path.write_text(json.dumps({"inputs": inputs, "receipt": vars(receipt)}))

    def finish(
        self,
        receipts: Sequence[Receipt],
        index: Index,
        *,
        name: str,
        class_names: Sequence[str],
        layout: JointLayout | None,
        preparation: Preparation,
        protocols: Mapping[str, Any] | None,
        inputs: str = "",
    ) -> None:
        """Publishes the shards of `receipts`. Without `protocols`, those of the benchmark `name` apply."""
        description: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "class_names": list(class_names),
            "layout": layout.to_dict() if layout else None,
            "preparation": dataclasses.asdict(preparation),
            "protocols": protocols,
            "shard_lengths": [len(receipt.rows) for receipt in receipts],
        }
        columns = {column: values.tolist() for column, values in index.attributes.items()}
        content = [description, [receipt.content for receipt in receipts], index.groups.tolist(), columns]
        description |= {"name": name, "fingerprint": json_hash(content), "inputs": inputs}

        with blame(self._out):
            shards = {shard_name(number) for number in range(len(receipts))}
            for leftover in self._draft.iterdir():
                if leftover.name not in shards and leftover.suffix not in (".receipt", ".lock"):
                    leftover.unlink()
            (self._draft / INDEX_FILE).write_bytes(index.to_bytes())
            write_tfds_metadata(self._draft, description["shard_lengths"])
            (self._draft / DESCRIPTION_FILE).write_text(json.dumps(description, indent=1))
            self._draft.replace(self._out)
            for scaffolding in (*self._out.glob("*.receipt"), self._out / _LOCK_FILE):
                scaffolding.unlink()

    def _receipt_path(self, number: int) -> Path:
        return self._draft / f"{number:05d}.receipt"


@contextlib.contextmanager
def dataset_writer(out: PathLike) -> Iterator[DatasetWriter]:
    """A writer for `out`, which must be new or empty, and which nothing else is writing."""
    out = local(out).resolve()
    draft = out.with_name(out.name + UNFINISHED_SUFFIX)
    marker = draft / _MARKER_FILE
    with blame(out):
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise UserError(f"{out}: it already exists; remove it, or choose another place")
        if draft.exists() and any(draft.iterdir()) and not marker.exists():
            raise UserError(f"{draft}: it is in the way, and is not an unfinished data set")
        draft.mkdir(parents=True, exist_ok=True)
        marker.touch()
    try:
        with filelock.FileLock(draft / _LOCK_FILE, blocking=False):
            yield DatasetWriter(out, draft)
    except filelock.Timeout as error:
        raise UserError(f"{out}: another process is preparing it") from error


def json_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]
