"""`cvar_nucla_paper` with fewer poles, iterations and frames, for `pivit study` to train many times."""

from ml_collections import ConfigDict

from pivit_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("cvar_nucla_paper")
    config.dictionary.poles = 24
    config.rhs.iterations = 36
    config.skeleton.update(frames=20, clips=3)
    config.optimizer.learning_rate = 2e-3
    config.log_every = 100
    return config
