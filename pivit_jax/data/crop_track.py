"""Which part of each raw frame is stored, and at what size. Pixels and joints move together."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import scipy  # loads its submodules on first use, which spares `predict` their import

_SMOOTHING_SECONDS = 0.5
_SMALLEST_CROP = 16  # pixels


@dataclasses.dataclass(frozen=True)
class CropTrack:
    boxes: np.ndarray  # int (frames, 4): left, top, right, bottom; the last one holds from then on
    size: tuple[int, int]  # stored (height, width)

    @classmethod
    def whole_frame(cls, frame_size: tuple[int, int], short_side: int) -> "CropTrack":
        """Shrinks to `short_side` and never enlarges. Sides are even, as H.264 prefers."""
        height, width = frame_size
        scale = min(1.0, short_side / min(frame_size))
        stored_height, stored_width = (max(2, round(side * scale) // 2 * 2) for side in frame_size)
        return cls(np.array([[0, 0, width, height]]), (stored_height, stored_width))

    @classmethod
    def around(
        cls, extent: np.ndarray, frame_size: tuple[int, int] | None, fps: float, side: int, margin: float
    ) -> "CropTrack":
        """A square of one size that glides after `extent`: (frames, 2, 2) corners, some of them NaN."""
        limits = np.array(frame_size[::-1]) if frame_size else None
        frames, seen = np.arange(len(extent)), np.isfinite(extent).all((1, 2))
        known = scipy.ndimage.median_filter(extent[seen], (5, 1, 1), mode="mirror")  # drops brief glitches
        tracks = [np.interp(frames, frames[seen], track) for track in known.reshape(-1, 4).T]
        extent = np.stack(tracks, axis=-1).reshape(-1, 2, 2)
        extent = extent if limits is None else np.clip(extent, 0, limits)
        centres = scipy.ndimage.gaussian_filter1d(
            extent.mean(1), _SMOOTHING_SECONDS * fps, axis=0, mode="nearest"
        )
        # Measured from the smoothed centre, so that the crop holds someone who outruns it.
        reach = np.abs(extent - centres[:, None]).max()
        length = max(round(2 * reach * (1 + 2 * margin)), _SMALLEST_CROP)
        length = length if limits is None else min(length, limits.max())
        starts = centres - length / 2
        if limits is not None:  # inside the frame where the square fits, and centred on it where not
            starts = np.where(length <= limits, np.clip(starts, 0, limits - length), (limits - length) / 2)
        starts = starts.round().astype(int)
        return cls(np.concatenate([starts, starts + length], axis=1), (side, side))

    def move_frames(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """uint8 (height, width, 3) raw frames to stored ones."""
        boxes = itertools.chain(self.boxes, itertools.repeat(self.boxes[-1]))
        return (cut(frame, box, self.size) for frame, box in zip(frames, boxes, strict=False))

    def move_joints(self, joints: np.ndarray) -> np.ndarray:
        """(people, frames, joints, 2) from raw pixels to stored ones."""
        boxes = self.boxes[np.minimum(np.arange(joints.shape[1]), len(self.boxes) - 1), None]
        return (joints - boxes[..., :2]) * (np.array(self.size[::-1]) / (boxes[..., 2:] - boxes[..., :2]))


def cut(frame: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The `box` of a uint8 (height, width, 3) frame at `size`; black where it lies outside the frame."""
    left, top, right, bottom = box.tolist()
    height, width = frame.shape[:2]
    inside = frame[max(top, 0) : bottom, max(left, 0) : right]
    margins = [max(0, overhang) for overhang in (-top, bottom - height, -left, right - width)]
    if any(margins):
        inside = cv2.copyMakeBorder(inside, *margins, cv2.BORDER_CONSTANT)
    if inside.shape[:2] == size:
        return inside
    method = cv2.INTER_AREA if inside.shape[0] > size[0] else cv2.INTER_LINEAR
    return cv2.resize(inside, size[::-1], interpolation=method)
