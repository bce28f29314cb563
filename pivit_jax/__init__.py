"""Human action recognition from video and pose. Names load on first use, so importing this is instant."""

import pkgutil
from typing import Any

_PUBLIC = {
    "UserError": "pivit_jax.errors",
    "Model": "pivit_jax.inference.model",
    "default_config": "pivit_jax.tasks",
    "evaluate": "pivit_jax.inference.evaluate",
    "export_model": "pivit_jax.inference.export",
    "import_model": "pivit_jax.inference.importing",
    "load": "pivit_jax.inference.model",
    "load_config": "pivit_jax.config",
    "open_dataset": "pivit_jax.data.dataset",
    "prepare": "pivit_jax.data.prepare",
    "read_video": "pivit_jax.data.video",
    "report": "pivit_jax.analysis.report",
    "study": "pivit_jax.analysis.studies.study",
    "train": "pivit_jax.training.run",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'pivit_jax' has no attribute '{name}'")
    return pkgutil.resolve_name(f"{_PUBLIC[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
