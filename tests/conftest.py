import importlib.util
import os
from pathlib import Path

import pytest

import pivit_jax
from pivit_jax.cli import main
from pivit_jax.data import synthetic
from pivit_jax.runtime import keep_compiled_programs
from tests import tiny

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Tiny models spend their time compiling, which this halves. XLA reads it at its first use.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and parity cases that may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs ../shared")
    return SHARED


@pytest.fixture(scope="session")
def parity_case(shared):
    """name -> (the authors' state dict, inputs, their model's outputs)."""
    spec = importlib.util.spec_from_file_location("parity_weights", shared / "parity" / "weights.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return lambda name: module.load(shared / "parity" / name)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps compiled programs and teacher features out of the user's cache, but shared between tests."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        shared_by_workers = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
        patch.setenv("PIVIT_CACHE", os.environ.get("PIVIT_CACHE") or str(shared_by_workers / "cache"))
        keep_compiled_programs()
        yield


@pytest.fixture(scope="session")
def figures(tmp_path_factory):
    """A prepared data set of 72 generated clips with 2D and 3D joints; 18 are the test split."""
    return synthetic.write(tmp_path_factory.mktemp("figures") / "data", subjects=3)


@pytest.fixture(scope="session")
def tiny_teacher(figures, tmp_path_factory):
    """The folder of a finished Hyperformer run on `figures`. Do not change it."""
    folder = tmp_path_factory.mktemp("teacher") / "run"
    pivit_jax.train(tiny.config("hyperformer"), figures.path, folder)
    return folder


@pytest.fixture(scope="session")
def tiny_pivit(figures, tiny_teacher, tmp_path_factory):
    """The folder of a finished π-ViT run on `figures`. Do not change it."""
    folder = tmp_path_factory.mktemp("pivit") / "run"
    pivit_jax.train(tiny.config("pivit", {"teacher": str(tiny_teacher)}), figures.path, folder)
    return folder


@pytest.fixture(scope="session")
def tiny_dynamics(figures, tmp_path_factory):
    """The folder of a finished run of CVAR's dynamics stream, with two stages. Do not change it."""
    folder = tmp_path_factory.mktemp("dynamics") / "run"
    pivit_jax.train(tiny.config("cvar"), figures.path, folder)
    return folder


@pytest.fixture
def refusal(capsys):
    """Runs a `pivit` command that must be refused, and returns its one line."""

    def run(*words):
        capsys.readouterr()
        assert main([str(word) for word in words]) == 2
        output = capsys.readouterr()
        lines = [line for line in output.err.splitlines() if line.startswith("pivit: ")]
        assert output.out == ""
        assert lines == output.err.splitlines()[-1:]
        return lines[0]

    return run
