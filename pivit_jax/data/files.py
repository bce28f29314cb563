"""Finding users' files, and naming the file when something goes wrong with it."""

import contextlib
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

from pivit_jax.buckets import local
from pivit_jax.errors import UserError

PathLike = str | os.PathLike[str]


def natural_order(path: PathLike) -> list[str | int]:
    """A sort key under which frame_2 comes before frame_10."""
    pieces = re.split(r"(\d+)", os.fspath(path))
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def children(folder: Path) -> list[Path]:
    """What a folder holds, without the hidden files that file managers and archivers leave."""
    with blame(folder):
        names = [name for name in os.listdir(folder) if not name.startswith((".", "__MACOSX", "@eaDir"))]
    return [folder / name for name in sorted(names, key=natural_order)]


def walk(folder: Path) -> Iterator[Path]:
    """Every file under a folder, through links too."""
    for child in children(folder):
        if child.is_dir():
            if not is_link_loop(child):
                yield from walk(child)
        else:
            yield child


def is_link_loop(folder: Path) -> bool:
    return folder.is_symlink() and any(above.samefile(folder) for above in folder.absolute().parents)


def existing(path: PathLike) -> Path:
    """`path`, once it is known to be a folder or a file with something in it."""
    path = Path(path)
    if not path.exists():
        raise UserError(f"{path}: no such file or folder")
    if not path.is_dir() and path.stat().st_size == 0:
        raise UserError(f"{path}: the file is empty")
    return path


def unused(path: PathLike) -> Path:
    """`path`, once it is known that writing there overwrites nothing."""
    if os.path.lexists(path):
        raise UserError(f"{path}: it already exists; remove it, or choose another name")
    return local(path)


def read_class_names(path: PathLike) -> list[str]:
    """One name to a line, in label order."""
    with blame(path, cause="cannot be read as UTF-8 text"):
        names = [line.strip() for line in existing(path).read_text("utf-8-sig").splitlines() if line.strip()]
    if not names or len({name.casefold() for name in names}) < len(names):
        raise UserError(f"{path}: it must give each class's name once, on a line of its own")
    return names


@contextlib.contextmanager
def blame(path: object, *expected: type[Exception], cause: str = "") -> Iterator[None]:
    """Turns a system error, a `ValueError` or one of `expected` into a line that names the file."""
    errors: tuple[type[Exception], ...] = (OSError, ValueError, *expected)
    try:
        yield
    except errors as error:
        detail = f"it has no {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None)
        detail = " ".join(str(detail or error).split())
        raise UserError(f"{path}: {cause} ({detail})" if cause else f"{path}: {detail}") from error


@contextlib.contextmanager
def written_whole(path: PathLike) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` only once the block has finished."""
    path = local(path)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    with blame(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
