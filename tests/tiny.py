"""Shipped configs, shrunk until they compile and train in seconds."""

from pivit_jax.config import load_config

SHARED = {
    "epochs": 2,
    "batch_size": 8,
    "log_every": 1,
    "evaluation.every_epochs": 1,
    "checkpoint.every_steps": 0,
}
SMALL = {
    "pivit": (
        "pivit_demo",
        {
            "model.width": 16,
            "model.depth": 2,
            "model.patch": 8,
            "model.drop_path": 0.2,
            "video.frames": 2,
            "video.size": 16,
        },
    ),
    "hyperformer": ("hyperformer_demo", {"model.width": 16, "model.strides": (2,), "skeleton.frames": 4}),
    "cvar": (
        "cvar_nucla_paper",
        {
            "data.protocol": "",
            "data.train_split": "train",
            "stage_order": ("contrastive",),
            "stages.contrastive.batch_size": 8,
            "skeleton.frames": 4,
            "dictionary.poles": 2,
            "rhs.iterations": 4,
            "rhs.passes": 1,
            "binary.binariser": "none",  # bits would turn a rounding error into a different run
            "binary.widths": (4,) * 9,
            "contrastive.width": 4,
        },
    ),
}
NO_POSES = {"sim2d.layers": (), "sim3d.layers": ()}


def config(task, settings=None):
    name, small = SMALL[task]
    return load_config(name, SHARED | small | (settings or {}))


def flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def command(task, data, workdir, settings=None):
    """The words of the `pivit train` command for the same config."""
    name, small = SMALL[task]
    changes = flags(SHARED | small | (settings or {}))
    return ["train", name, "--data", str(data), "--workdir", str(workdir), *changes]
