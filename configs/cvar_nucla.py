"""The recommended dynamics stream, view-invariant by construction, on N-UCLA views 1 and 2.

    pivit train cvar_nucla --data DATA --workdir RUN

`docs/results.md` has its results and times.
"""

from ml_collections import ConfigDict

from pivit_jax.tasks import default_config


def get_config() -> ConfigDict:
    config = default_config("cvar")
    config.update(dynamics="invariant", epochs=60, batch_size=32, label_smoothing=0.1, log_every=100)
    config.data.update(protocol="view3", train_split="trainval")
    config.dictionary.update(poles=4, start="fan", unit_norm=True)
    config.rhs.update(penalty=0.3, iterations=16, passes=1, step="spectral", grouped=True)
    config.contrastive.width = 0
    config.loss.update(classes=1.0, dictionary=0.0)
    config.skeleton.update(frames=32, sampling="resize", clips=3)
    config.augment.update(mirror=True, rotation_degrees=(23.0, 0.0, 23.0), stretch=0.15, partly=True)
    config.augment.update(bones=0.15, glitch=0.2, noise=0.09)
    config.optimizer.update(
        name="adamw", learning_rate=2e-3, weight_decay=0.1, clip_norm=1.0, warmup_epochs=5.0
    )
    config.optimizer.rates = (("/encoder/", 0.0),)
    config.evaluation.update(every_epochs=10, weights="last")
    return config
