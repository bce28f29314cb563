"""The tables of the CVAR paper, with its results, and tests of its claims about views."""

from typing import Any

from ml_collections import ConfigDict

from pivit_jax.analysis.studies.design import Arm, Row, Study, figures

BENCHMARKS = ("nucla/view3", "ntu/ntu60_xview", "nucla/subject", "ntu/ntu60_xsub")
ANGLES = (0, 30, 60, 90, 135, 180)
FROM_VIDEO = "The paper's figures are for 2D joints that OpenPose found in the videos."

UNPRETRAINED = {"stage_order": ()}
ENCODERS: dict[str, dict[str, Any]] = {
    "DYAN": {**UNPRETRAINED, "rhs.passes": 1, "binary.binariser": "none"},
    "RHS": {**UNPRETRAINED, "binary.binariser": "none"},
    "RHS and BI": {
        "binary.binariser": "bi",
        "stage_order": ("binariser",),
        "stages.binariser.objective": "binariser",
        "stages.binariser.epochs": 10,
    },
    "RHS and Gumbel": {**UNPRETRAINED, "binary.binariser": "gumbel"},
}
# The paper's table 1, for the encoders in that order.
BY_SAMPLING = {
    "single": [(86.0, 83.3), (86.7, 84.8), (89.0, 87.6), (90.2, 89.5)],
    "multi": [(87.1, 84.1), (87.5, 85.8), (90.1, 90.0), (92.9, 91.3)],
}
PROJECTED = {"skeleton.source": "projected"}


def _row(label: str, settings: dict[str, Any], *paper: float) -> Row:
    return Row(label, (Arm("binary", settings),), figures(BENCHMARKS, *paper))


def _encoders(config: ConfigDict) -> list[Row]:
    papers = BY_SAMPLING.get(config.skeleton.sampling, [()] * len(ENCODERS))
    return [_row(*encoder, *paper) for encoder, paper in zip(ENCODERS.items(), papers, strict=True)]


def _clips(config: ConfigDict) -> list[Row]:
    return [
        _row(label, {**UNPRETRAINED, "skeleton.sampling": sampling}, *BY_SAMPLING[sampling][-1])
        for label, sampling in (("A single clip", "single"), (f"{config.skeleton.clips} clips", "multi"))
    ]


def _pretraining(config: ConfigDict) -> list[Row]:
    return [
        _row("No pretraining", UNPRETRAINED, 92.9, 91.3, 91.5, 90.0),
        _row("The dictionary", {"stage_order": ("dictionary",)}, 93.3, 93.0, 93.1, 90.9),
        _row(
            "The dictionary, then contrastive",
            {"stage_order": ("dictionary", "contrastive")},
            96.6,
            97.3,
            94.5,
            93.1,
        ),
    ]


def _limbs(config: ConfigDict) -> list[Row]:
    return [
        _row("Joints", {"binary.midpoints": False}, 98.5, 99.6, 96.2, 96.8),
        _row("Joints and limbs", {"binary.midpoints": True}, 98.9, 99.8, 97.3, 97.5),
    ]


def _dimensions(config: ConfigDict) -> list[Row]:
    return [
        _row("The paper's stream, 3D", {"skeleton.source": "joints3d"}, 98.9, 99.8, 97.3, 97.5),
        _row("The paper's stream, 2D", PROJECTED, 96.6, 97.3, 94.5, 93.1),
        Row("The invariant stream, 3D", (Arm("invariant", {"skeleton.source": "joints3d"}),)),
        Row("The invariant stream, 2D", (Arm("invariant", PROJECTED),)),
    ]


def _angle(config: ConfigDict) -> list[Row]:
    return [
        Row(row.label, row.arms, at_test={"skeleton.turn_degrees": angle}, x=angle)
        for row in _dimensions(config)
        for angle in ANGLES
    ]


def _poses(config: ConfigDict) -> list[Row]:
    flat = {"skeleton.source": "joints2d"}
    return [
        Row("Annotated joints", (Arm("invariant", flat),)),
        Row("Estimated joints", (Arm("invariant", flat, estimated_poses=True),)),
    ]


def _streams(config: ConfigDict) -> list[Row]:
    arms = (Arm("two_stream"),)
    return [
        Row("Dynamics", arms, figures(BENCHMARKS, 96.6, 97.3, 94.5, 93.1), {"use": ("dynamics",)}),
        Row("Context", arms, figures(BENCHMARKS, 91.2, 90.2, 90.9, 89.7), {"use": ("context",)}),
        Row("Both, fused", arms, figures(BENCHMARKS, 98.6, 99.1, 96.0, 97.2)),
    ]


STUDIES = {
    "cvar_encoders": Study(
        "Encoders and binarisers, without pretraining", "binary", _encoders, about_paper=FROM_VIDEO
    ),
    "cvar_clips": Study(
        "One clip against several, without pretraining", "binary", _clips, about_paper=FROM_VIDEO
    ),
    "cvar_pretraining": Study("The pretraining stages", "binary", _pretraining, about_paper=FROM_VIDEO),
    "cvar_limbs": Study("Joints, with and without the limbs' midpoints", "binary", _limbs),
    "cvar_2d": Study(
        "3D joints against their projection through a pinhole camera",
        "binary",
        _dimensions,
        about_paper="The paper's 2D joints are not projected: OpenPose found them in the videos.",
    ),
    "cvar_angle": Study("Accuracy as the test camera moves around the actor", "binary", _angle, "Degrees"),
    "cvar_poses": Study("Annotated against estimated 2D joints", "invariant", _poses),
    "cvar_streams": Study("Each stream, and their fusion", "two_stream", _streams, about_paper=FROM_VIDEO),
}
