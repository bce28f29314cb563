"""Every picture of a report, as a matplotlib `Figure`; and `score`, which gives them their inputs."""

from pivit_jax.analysis.attribution import grad_cam_figure, joint_distance_figure, joint_map_figure
from pivit_jax.analysis.classes import class_accuracy_figure, class_gain_figure, confusion_figure
from pivit_jax.analysis.curves import training_figure
from pivit_jax.analysis.embedding import embedding_figure
from pivit_jax.analysis.pole_codes import code_figure, pole_figure
from pivit_jax.analysis.scored import score

__all__ = [
    "class_accuracy_figure",
    "class_gain_figure",
    "code_figure",
    "confusion_figure",
    "embedding_figure",
    "grad_cam_figure",
    "joint_distance_figure",
    "joint_map_figure",
    "pole_figure",
    "score",
    "training_figure",
]
