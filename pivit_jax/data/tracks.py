"""Skeleton clips for CVAR's dynamics stream. Missing joints stay missing: the encoder masks them."""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

from pivit_jax.data.examples import Example, fit_people
from pivit_jax.data.sample import Sample
from pivit_jax.data.track_distortions import Distortions, mirrored
from pivit_jax.errors import UserError, unknown
from pivit_jax.layouts import JointLayout

CHOICES = {
    "source": ("joints2d", "joints3d", "projected"),
    "sampling": ("single", "multi", "resize"),
    "normalise": ("body", "frame_minmax"),
}
BONES_PER_UNIT = 1.5  # gives a standing body's coordinates about unit variance
CAMERA_DISTANCE = 10.0  # in those units: about three metres, as in the benchmarks' rooms


@dataclasses.dataclass(frozen=True)
class TrackSettings:
    """A config's `skeleton` group. The defaults are the paper's."""

    source: str = "joints3d"  # "projected" is those as a pinhole camera sees them
    turn_degrees: float = 0.0  # walks the camera around 3D joints, to test other angles
    people: int = 1
    frames: int = 36
    # "single": a frame from each of `frames` segments. "multi": `clips` runs of consecutive frames.
    # "resize": a span, interpolated to `frames`; at test, `clips` spans.
    sampling: str = "multi"
    clips: int = 6
    least_share: float = 0.75  # of the sequence, in a resized training span
    warp: float = 0.3  # how much the pace of a resized training span may vary
    normalise: str = "body"  # "frame_minmax" is what the authors' checkpoints were trained on

    def __post_init__(self) -> None:
        for key, choices in CHOICES.items():
            if getattr(self, key) not in choices:
                raise unknown(f"skeleton.{key}", getattr(self, key), choices)
        if min(self.people, self.frames, self.clips) < 1 or not 0 < self.least_share <= 1:
            raise UserError(
                "skeleton needs a person, a frame, a clip, and a least_share above 0 and at most 1"
            )
        if self.turn_degrees and self.source == "joints2d":
            raise UserError("skeleton.turn_degrees needs 3D joints")

    @property
    def field(self) -> str:
        """The field of `Sample` that is read."""
        return "joints2d" if self.source == "joints2d" else "joints3d"

    def times(self, length: int, rng: np.random.Generator | None) -> np.ndarray:
        """(clips, frames) times in a sequence of `length` frames: random with an `rng`, else centred."""
        if self.sampling == "resize":
            return (length - 1) * (self._random_span(rng) if rng else self._test_spans())
        count = self.frames if self.sampling == "single" else self.clips
        anchors = np.floor((np.arange(count) + (rng.random(count) if rng else 0.5)) * length / count)
        if self.sampling == "single":
            return anchors[None]
        starts = np.clip(anchors - self.frames // 2, 0, max(length - self.frames, 0))
        return np.minimum(starts[:, None] + np.arange(self.frames), length - 1)

    def _random_span(self, rng: np.random.Generator) -> np.ndarray:
        even, waves = np.linspace(0, 1, self.frames), np.pi * np.array([1, 2])
        warped = even + np.sin(even[:, None] * waves) @ (rng.uniform(-self.warp, self.warp, 2) / waves)
        share = rng.uniform(self.least_share, 1)
        return np.clip(rng.uniform(0, 1 - share) + share * warped, 0, 1)[None]

    def _test_spans(self) -> np.ndarray:
        share = 1 - (1 - self.least_share) / 4  # among the longer of those seen in training
        starts = np.linspace(0, 1, self.clips) if self.clips > 1 else np.array([0.5])
        return starts[:, None] * (1 - share) + share * np.linspace(0, 1, self.frames)


@dataclasses.dataclass(frozen=True)
class TrackExamples:
    """`skeleton` is float32 (clips, people, frames, joints, coordinates); `valid` lacks the last axis."""

    settings: TrackSettings
    distortions: Distortions
    layout: JointLayout
    copies: int = 1  # of a training example's clips, each sampled and distorted on its own

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.settings.field,)

    def training(self, sample: Sample, rng: np.random.Generator) -> Example:
        copies = [self.clips(sample, rng)[0] for _ in range(self.copies)]
        return {name: np.concatenate([copy[name] for copy in copies]) for name in copies[0]}

    def views(self, sample: Sample) -> Example:
        return self.clips(sample, None)[0]

    def clips(self, sample: Sample, rng: np.random.Generator | None) -> tuple[Example, np.ndarray]:
        """Training clips with an `rng`, else test clips, and the (clips, frames) frames that they show."""
        joints, settings = getattr(sample, self.settings.field), self.settings
        positions, valid = (fit_people(x, settings.people) for x in (joints.positions, joints.valid))
        shown = np.flatnonzero(valid.any((0, 2)) | ~valid.any())  # frames that show nobody are skipped
        positions, valid = positions[:, shown], valid[:, shown]
        if settings.turn_degrees or settings.source == "projected":
            positions, valid = self._from_another_camera(positions, valid)
        if settings.normalise == "body":
            positions = self._in_body_units(positions, valid)

        times = settings.times(len(shown), rng)
        positions, valid = _at_times(positions, valid, times)
        numbers = shown[times.round().astype(int)]
        if rng:
            positions, valid = self.distortions.apply(positions, valid, self.layout, rng)
        elif self.distortions.mirror:
            twins = mirrored(positions, valid, self.layout)
            positions, valid = np.concatenate([positions, twins[0]]), np.concatenate([valid, twins[1]])
            numbers = np.tile(numbers, (2, 1))
        if settings.normalise == "frame_minmax":  # the authors' models read a missing joint as zeros
            positions, valid = _frame_minmax(positions, valid), np.ones_like(valid)
        return {"skeleton": (positions * valid[..., None]).astype(np.float32), "valid": valid}, numbers

    def _from_another_camera(self, positions: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        turn = Rotation.from_euler("y", self.settings.turn_degrees, degrees=True).as_matrix()
        positions = self._in_body_units(positions, valid) @ turn.T
        if self.settings.source != "projected":
            return positions, valid
        depth = CAMERA_DISTANCE + positions[..., 2:]
        in_front = depth > 1
        return positions[..., :2] * [1, -1] / np.where(in_front, depth, 1), valid & in_front[..., 0]

    def _in_body_units(self, positions: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """One shift and one scale for the whole sequence, which leaves its poles as they are."""
        at_origin = valid & (np.arange(len(self.layout)) == self.layout.origin)
        known = positions[at_origin if at_origin.any() else valid]
        a, b = np.reshape(self.layout.bones, (-1, 2)).astype(int).T
        lengths = np.linalg.norm(positions[:, :, a] - positions[:, :, b], axis=-1)[
            valid[..., a] & valid[..., b]
        ]
        unit = BONES_PER_UNIT * lengths.mean() if lengths.any() else 1
        return (positions - (known.mean(0) if len(known) else 0)) / unit


def _at_times(positions: np.ndarray, valid: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clips at (clips, frames) times. Between two frames a joint is known if both show it."""
    before, after = np.floor(times).astype(int), np.ceil(times).astype(int)
    share = (times - before)[..., None, None]
    between = positions[:, before] * (1 - share) + positions[:, after] * share
    return between.swapaxes(0, 1), (valid[:, before] & valid[:, after]).swapaxes(0, 1)


def _frame_minmax(positions: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Each frame and axis scaled to [0, 1] over its visible joints; the others are zero."""
    seen = valid[..., None]
    low = np.min(positions, axis=-2, keepdims=True, where=seen, initial=np.inf)
    high = np.max(positions, axis=-2, keepdims=True, where=seen, initial=-np.inf)
    return np.where(seen, positions - low, 0) / np.maximum(high - low, 1e-6)
