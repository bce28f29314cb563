import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from pivit_jax.cli import COMMANDS, main
from pivit_jax.config import shipped_configs

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_no_heavy_library(command):
    words = [sys.executable, "-X", "importtime", "-m", "pivit_jax", *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(f"usage: pivit {command}")
    assert "argparse" in done.stderr
    assert not re.search(r"\| +(jax|torch|grain|av|cv2)$", done.stderr, re.MULTILINE)


def test_configs_lists_every_config_with_a_summary_and_shows_one(capsys):
    assert main(["configs"]) == 0
    listed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert listed.keys() == shipped_configs().keys()
    assert main(["configs", "pivit_demo", "--config.seed", "7"]) == 0
    assert "\nseed = 7\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trian"], "invalid choice: 'trian'"),
        (["train", "pivit_demo"], "required: --data, --workdir"),
        (["configs", "pivit_jhmdb_smal"], "did you mean 'pivit_jhmdb_small'"),
        (["configs", "missing.py"], "missing.py"),
        (["configs", "pivit_demo", "--config.seed"], "--config.seed needs a value"),
        (["report", "run", "--out", "gs://bucket/page.html"], "gs://bucket/page.html: write to a local path"),
        (["demo", "--config.seed=1"], "takes no --config options"),
        (["import", "missing.pyth", "--out", "model"], "missing.pyth: no such file"),
    ],
)
def test_mistakes_get_one_line(refusal, words, message):
    assert message in refusal(*words)


def test_every_public_name_exists():
    import pivit_jax

    assert all(callable(getattr(pivit_jax, name)) for name in pivit_jax.__all__)


def test_the_wheel_lists_every_package():
    import tomllib

    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in (ROOT / "pivit_jax").rglob("*.py")}
    assert set(listed) == found | {"pivit_jax.catalog", "pivit_jax.configs"}


@pytest.mark.slow
def test_the_demo_runs_from_a_git_url_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS")
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / "bin"
    subprocess.run(
        [programs / "pip", "install", "--quiet", "--no-compile", f"git+{ROOT.as_uri()}"], check=True
    )
    done = subprocess.run(
        [programs / "pivit", "demo"], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True
    )
    accuracies = dict(re.findall(r"(\w+): top-1 ([\d.]+)%", done.stdout))
    assert accuracies.keys() == {"cvar", "teacher", "pivit"}
    assert min(map(float, accuracies.values())) > 60
    assert "π-ViT says wave" in done.stdout
