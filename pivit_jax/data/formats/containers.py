"""JSON, MATLAB, NumPy and pickle files as plain data, with no code run from them."""

import json
import pickle
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import scipy

_ALLOWED_IN_PICKLES = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("collections", "OrderedDict"),
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")  # its name before NumPy 2
        # Protocol 2 writes bytes as calls. These stand-ins can do nothing else.
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text.encode("latin1")
        if (module, name) == ("__builtin__", "bytes"):
            return lambda: b""
        if (module, name) not in _ALLOWED_IN_PICKLES:
            raise ValueError(
                f"it would run {module}.{name}; only arrays, numbers, text, lists and dicts are read"
            )
        return super().find_class(module, name)


def load_pickle(file: IO[bytes]) -> Any:
    try:
        return _DataUnpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, MemoryError) as error:
        raise ValueError(f"not a whole pickle: {error}") from error


def load_npy(path: Path) -> Any:
    """An array, or the object that was saved in place of one."""
    with path.open("rb") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        header = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
        if header[2].hasobject:
            return load_pickle(file).item()
    return np.array(np.load(path, mmap_mode="r"))  # mapping checks the header's shape against the file


def load_json(text: bytes) -> Any:
    """With keys in lower case."""
    return json.loads(text, object_pairs_hook=lambda pairs: {key.lower(): value for key, value in pairs})


def load_matlab(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Those of `names` that the file holds, with axes in MATLAB's order."""
    if h5py.is_hdf5(path):  # version 7.3
        with h5py.File(path) as file:
            return {name: file[name][()].T for name in names if name in file}
    try:
        return scipy.io.loadmat(path, variable_names=names)
    except (scipy.io.matlab.MatReadError, zlib.error) as error:
        raise ValueError(f"not a whole MATLAB file: {error}") from error
