"""A small π-ViT, from DINOv2-S, that trains on a CPU; tuned on J-HMDB."""

from ml_collections import ConfigDict

from pivit_jax.tasks import default_config


def get_config() -> ConfigDict:
    config = default_config("pivit")
    config.init = "facebook/dinov2-small"
    config.epochs = 4
    config.batch_size = 8
    config.label_smoothing = 0.1
    config.data.train_split = "trainval"
    config.model.update(width=384, heads=6, patch=14, layer_scale=True, position_resize="bicubic")
    config.pixels.update(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    config.video.update(frames=3, size=196, train_zoom=(1.0, 1.25), test_zoom=1.0, test_crops=3)
    # Only the last four blocks look across frames and learn: so few clips would spoil the rest.
    config.model.temporal_from = config.optimizer.frozen_blocks = 8
    config.sim2d.layers = (8,)
    config.optimizer.update(
        name="adamw", learning_rate=5e-5, weight_decay=0.05, warmup_epochs=0.5, clip_norm=1.0
    )
    config.optimizer.rates = (("^head/|^sim[23]d_|^distil_", 20.0), ("temporal_fc|times", 3.0))
    config.evaluation.update(every_epochs=2, weights="last")
    return config
