"""Paths that may be gs:// addresses."""

import os
from pathlib import Path

import fsspec.config
from etils import epath

from pivit_jax.errors import UserError

# Other hosts, and TensorStore on this one, write behind gcsfs's back: its remembered listings would be stale.
fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)


def is_bucket(path: epath.PathLike) -> bool:
    return "://" in os.fspath(path)


def absolute(path: epath.PathLike) -> epath.Path:
    """`epath`'s own `resolve` takes an address for a relative path."""
    return epath.Path(path if is_bucket(path) else Path(path).resolve())


def local(path: epath.PathLike) -> Path:
    """For what is written only to a disk, where an address would become a folder named "gs:"."""
    if is_bucket(path):
        raise UserError(f"{path}: write to a local path, then copy it there")
    return Path(path)
