"""The tables and figures of the π-ViT paper (Reilly and Das, 2024), with its results."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from pivit_jax.analysis.studies.design import TEACHER, Arm, Row, Study, figures

ABLATED = ("smarthome/cs", "ntu/cvs1")
COMPARED = (
    *ABLATED,
    *("smarthome/cv1", "smarthome/cv2"),
    *("ntu/ntu60_xsub", "ntu/ntu60_xview", "ntu/ntu120_xsub", "ntu/ntu120_xset"),
)
PAPERS_FRAME = 224

PLAIN = Arm("video", {"sim2d.layers": (), "sim3d.layers": ()})
BOTH = Arm("video", teacher=TEACHER)
BASELINE = Row("TimeSformer", (PLAIN,), figures(COMPARED, 68.4, 86.5, 50.0, 60.6, 93.0, 97.2, 90.6, 91.6))
PIVIT = Row("π-ViT", (BOTH,), figures(COMPARED, 72.9, None, 55.2, 64.8, 94.0, 97.9, 91.9, 92.9))
FUSED = Row(
    "π-ViT, with poses at test",
    (BOTH, TEACHER),
    figures(COMPARED, 73.1, None, 55.6, 65.0, 96.3, 99.0, 95.1, 96.1),
)
POSES_ALONE = Row(
    "Hyperformer", (TEACHER,), figures(COMPARED, 57.5, None, 31.6, 35.2, 90.7, 95.1, 86.6, 88.0)
)


def _sim2d(label: str, settings: dict[str, Any], *paper: float, x: float | None = None) -> Row:
    return Row(label, (Arm("video", {"sim3d.layers": (), **settings}),), figures(COMPARED, *paper), x=x)


def _sim3d(label: str, settings: dict[str, Any], *paper: float, x: float | None = None) -> Row:
    arm = Arm("video", {"sim2d.layers": (), **settings}, TEACHER)
    return Row(label, (arm,), figures(COMPARED, *paper), x=x)


def _main(config: ConfigDict) -> list[Row]:
    return [
        BASELINE,
        _sim2d("With 2D-SIM", {}, 72.5, 88.0, 54.8, 62.9, 93.0, 97.0, 90.5, 91.6),
        _sim3d("With 3D-SIM", {}, 71.4, 90.6, 51.2, 62.3, 94.0, 97.8, 91.8, 92.7),
        PIVIT,
        FUSED,
        POSES_ALONE,
    ]


def _places(config: ConfigDict) -> dict[str, int]:
    """The paper's blocks 1, 6 and 12, among those that learn: a head teaches a frozen block nothing."""
    first, last = config.optimizer.frozen_blocks, config.model.depth - 1
    return {"first": first, "middle": (first + last) // 2, "last": last}


def _position(config: ConfigDict) -> list[Row]:
    def at(head: str, places: str) -> dict[str, Any]:
        blocks = {_places(config)[place] for place in places.split(", ")}
        return {f"{head}.layers": tuple(sorted(-1 if n == config.model.depth - 1 else n for n in blocks))}

    sim2d = {
        "first": (72.5, 88.0),
        "middle": (70.9, 87.9),
        "last": (69.9, 87.5),
        "first, middle": (70.7, 87.8),
        "first, last": (70.2, 87.7),
    }
    sim3d = {
        "first": (70.3, 89.0),
        "middle": (68.9, 89.0),
        "last": (71.4, 90.6),
        "first, middle, last": (67.7, 89.7),
    }
    return [
        BASELINE,
        *(_sim2d(f"2D-SIM: {places}", at("sim2d", places), *paper) for places, paper in sim2d.items()),
        *(_sim3d(f"3D-SIM: {places}", at("sim3d", places), *paper) for places, paper in sim3d.items()),
    ]


def _map(config: ConfigDict) -> list[Row]:
    return [
        _sim2d("A map for each joint", {"sim2d.variant": "joint"}, 72.5, 88.0),
        _sim2d("One flat map", {"sim2d.variant": "flat"}, 71.1, 87.8),
        dataclasses.replace(_sim2d("With depth", {"sim2d.variant": "depth"}, 71.3, 87.8), needs_3d=True),
    ]


def _alignment(config: ConfigDict) -> list[Row]:
    levels = {"global": (71.4, 90.6), "local": (70.6, 90.3), "global+local": (71.3, 90.1)}
    return [
        BASELINE,
        *(_sim3d(name.capitalize(), {"sim3d.alignment": name}, *paper) for name, paper in levels.items()),
    ]


def _head(config: ConfigDict) -> list[Row]:
    results = {
        ("global", True): (71.4, 90.3),
        ("global", False): (70.6, 88.6),
        ("local", True): (70.6, 90.6),
        ("local", False): (70.4, 89.1),
    }
    return [
        _sim3d(
            f"{level.title()}, {'with' if head else 'without'} the head",
            {"sim3d.alignment": level, "sim3d.classify": head},
            *paper,
        )
        for (level, head), paper in results.items()
    ]


def _projection(config: ConfigDict) -> list[Row]:
    sim2d = {"fc": (72.5, 88.0), "mlp": (69.9, 88.7), "transformer": (68.4, 89.1)}
    sim3d = {"fc": (71.4, 90.6), "mlp": (70.7, 90.5), "transformer": (69.9, 90.3)}
    return [
        *(_sim2d(f"2D-SIM: {kind}", {"sim2d.projection": kind}, *paper) for kind, paper in sim2d.items()),
        *(_sim3d(f"3D-SIM: {kind}", {"sim3d.projection": kind}, *paper) for kind, paper in sim3d.items()),
    ]


def _distillation(config: ConfigDict) -> list[Row]:
    results = {
        ("features", "class"): (67.1, 85.1),
        ("features", "distillation"): (67.6, 84.4),
        ("logits", "class"): (68.3, 87.9),
        ("logits", "distillation"): (69.1, 86.7),
    }
    baselines = [
        _sim3d(
            f"{target.title()} into the {token} token",
            {"sim3d.layers": (), "distil.target": target, "distil.token": token},
            *paper,
        )
        for (target, token), paper in results.items()
    ]
    return [BASELINE, *baselines, _sim3d("3D-SIM", {}, 71.4, 90.6)]


def _joint_noise(config: ConfigDict) -> list[Row]:
    scale = config.video.size / PAPERS_FRAME
    return [BASELINE, *(_sim2d("2D-SIM", {"noise.joints": x * scale}, x=x) for x in (0, 20, 40, 80))]


def _feature_noise(config: ConfigDict) -> list[Row]:
    return [BASELINE, *(_sim3d("3D-SIM", {"noise.features": x}, x=x) for x in (0, 1, 2, 4))]


def _teachers(config: ConfigDict) -> list[Row]:
    dynamics = Arm("invariant", once=True)
    return [
        BASELINE,
        _sim3d("Taught by Hyperformer", {}, 71.4, 90.6),
        Row("Taught by the dynamics stream", (Arm("video", {"sim2d.layers": ()}, dynamics),)),
        POSES_ALONE,
        Row("The dynamics stream", (dynamics,)),
    ]


def _dropping(config: ConfigDict) -> list[Row]:
    def keeping(share: float) -> Row:
        arm = Arm("video", {"sim2d.layers": (0,), "tokens.keep": share}, TEACHER)
        return Row(f"π-ViT, {share:.0%} of the positions", (arm,))

    return [PIVIT, keeping(0.4)]


def _streams(config: ConfigDict) -> list[Row]:
    arms = {
        name: Arm("hyperformer", {"skeleton.streams": (name,)})
        for name in ("joint", "bone", "joint_motion", "bone_motion")
    }
    return [
        *(Row(name.replace("_", " ").capitalize(), (arm,)) for name, arm in arms.items()),
        Row("All four, fused", tuple(arms.values())),
    ]


_SECONDS = "Seconds a clip"
STUDIES = {
    "pivit": Study("π-ViT's two modules, and poses at test", "video", _main),
    "pivit_position": Study("The blocks that the modules read", "video", _position),
    "pivit_map": Study("Variants of the token-skeleton map", "video", _map),
    "pivit_alignment": Study("3D-SIM's level of alignment", "video", _alignment),
    "pivit_head": Study("3D-SIM's classification head", "video", _head),
    "pivit_projection": Study("The modules' projections", "video", _projection),
    "pivit_distillation": Study("3D-SIM against plain distillation", "video", _distillation),
    "pivit_joint_noise": Study(
        "Noise on 2D-SIM's joints", "video", _joint_noise, f"Noise, in pixels of {PAPERS_FRAME}"
    ),
    "pivit_feature_noise": Study(
        "Noise on 3D-SIM's features", "video", _feature_noise, "Noise, in standard deviations"
    ),
    "pivit_runtime": Study(
        "Run time against accuracy, pose estimation included",
        "video",
        lambda _: [BASELINE, PIVIT, FUSED, POSES_ALONE],
        _SECONDS,
        timed=True,
    ),
    "pivit_teacher": Study("Hyperformer against the dynamics stream as teacher", "video", _teachers),
    "pivit_dropping": Study("Pose-guided token dropping", "video", _dropping, _SECONDS, timed=True),
    "hyperformer_streams": Study("Hyperformer's four streams and their fusion", "hyperformer", _streams),
}
