"""A clip at a glance: a few of its frames or, without video, of its skeleton."""

import cv2
import numpy as np

from pivit_jax.data.sample import Joints, Sample
from pivit_jax.data.video import decode_frames
from pivit_jax.layouts import JointLayout

FRAMES, HEIGHT = 4, 96


def thumbnail(sample: Sample, layout: JointLayout | None) -> np.ndarray:
    """uint8 (HEIGHT, width, 3)."""
    numbers = ((np.arange(FRAMES) + 0.5) * sample.frames / FRAMES).astype(int)
    if sample.video:
        frames = decode_frames(sample.video, numbers)
        width = int(np.clip(HEIGHT * frames.shape[2] / frames.shape[1], 1, 3 * HEIGHT))
        return np.hstack(
            [cv2.resize(frame, (width, HEIGHT), interpolation=cv2.INTER_AREA) for frame in frames]
        )
    joints = sample.joints2d or sample.joints3d
    assert joints is not None
    assert layout is not None
    points = _fitted(joints, y_is_up=joints is sample.joints3d)
    return np.hstack([_figure(points[:, n], joints.valid[:, n], layout) for n in numbers])


def _fitted(joints: Joints, y_is_up: bool) -> np.ndarray:
    """Pixels in a square that holds the whole clip."""
    flat = joints.positions[..., :2] * (1, -1 if y_is_up else 1)
    low, high = flat[joints.valid].min(0), flat[joints.valid].max(0)
    return (HEIGHT * (0.5 + 0.9 * (flat - (low + high) / 2) / max((high - low).max(), 1e-9))).astype(int)


def _figure(points: np.ndarray, valid: np.ndarray, layout: JointLayout) -> np.ndarray:
    image = np.full((HEIGHT, HEIGHT, 3), 244, np.uint8)
    for person, seen in zip(points.tolist(), valid, strict=True):
        for a, b in layout.bones:
            if seen[a] and seen[b]:
                cv2.line(image, person[a], person[b], (31, 119, 180), 1, cv2.LINE_AA)
    return image
