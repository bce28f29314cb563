"""Following people from frame to frame, and putting the main actor first."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
import scipy  # loads its submodules on first use, which spares `predict` their import

from pivit_jax.data.poses import check_frame_count

MAX_PEOPLE = 16  # the least prominent of a larger crowd are left out
_PATIENCE = 30  # frames for which someone who has vanished is expected back
_FARTHEST_STEP = 0.6  # between two sightings of one person, as a share of their size


@dataclasses.dataclass
class Track:
    """One person. `points` are (joints, channels) with x and y first, and NaN where not seen."""

    frames: list[int] = dataclasses.field(default_factory=list)
    points: list[np.ndarray] = dataclasses.field(default_factory=list)

    def add(self, frame: int, points: np.ndarray) -> None:
        self.frames.append(frame)
        self.points.append(points)


def follow_by_position(sightings: Iterable[tuple[int, Sequence[np.ndarray]]]) -> list[Track]:
    """Links (frame number, its people in any order), given in the order of the frames."""
    tracks: list[Track] = []
    active: list[Track] = []
    for frame, everyone in sightings:
        people = [points for points in everyone if np.isfinite(points[:, :2]).all(-1).any()]
        people = sorted(people, key=_size, reverse=True)[:MAX_PEOPLE]
        active = [track for track in active if frame - track.frames[-1] <= _PATIENCE]
        steps = np.array([[_step(track.points[-1], points) for track in active] for points in people])
        steps = np.minimum(steps.reshape(len(people), len(active)), _FARTHEST_STEP)
        pairs = zip(*scipy.optimize.linear_sum_assignment(steps), strict=True)
        matches = {person: active[track] for person, track in pairs if steps[person, track] < _FARTHEST_STEP}
        for person, points in enumerate(people):
            if person not in matches:
                matches[person] = Track()
                tracks.append(matches[person])
                active.append(matches[person])
            matches[person].add(frame, points)
    return tracks


def follow_by_id(sightings: Iterable[tuple[int, Hashable, np.ndarray]]) -> list[Track]:
    """Links (frame number, person's id, points), given in the order of the frames."""
    tracks: dict[Hashable, Track] = {}
    for frame, person, points in sightings:
        if np.isfinite(points).any():
            tracks.setdefault(person, Track()).add(frame, points)
    return list(tracks.values())


def prominence(track: Track) -> float:
    """Greatest for someone who is large in the picture for a long time."""
    return sum(map(_size, track.points))


def arrange(
    tracks: Sequence[Track], shape: tuple[int, int, int], rank: Callable[[Track], float] = prominence
) -> np.ndarray:
    """float32 (people, frames, joints, channels) for `shape` (frames, joints, channels), best `rank` first.

    Tracks that never overlap in time share a row: trackers lose people and find them under a new id.
    """
    check_frame_count(shape[0])
    rows, taken = [np.full(shape, np.nan, np.float32)], [np.zeros(shape[0], bool)]
    for track in sorted(tracks, key=rank, reverse=True):
        span = slice(track.frames[0], track.frames[-1] + 1)
        row = next((row for row, busy in enumerate(taken) if not busy[span].any()), len(rows))
        if row == MAX_PEOPLE:
            continue
        if row == len(rows):
            rows.append(np.full(shape, np.nan, np.float32))
            taken.append(np.zeros(shape[0], bool))
        rows[row][track.frames], taken[row][span] = track.points, True
    return np.stack(rows)


def _size(points: np.ndarray) -> float:
    """The diagonal of the box around the points."""
    extent = np.fmax.reduce(points[:, :2]) - np.fmin.reduce(points[:, :2])
    return float(np.nan_to_num(np.hypot(*extent)))


def _step(before: np.ndarray, after: np.ndarray) -> float:
    distances = np.linalg.norm(after[:, :2] - before[:, :2], axis=-1)
    shared = distances[np.isfinite(distances)]
    if not len(shared):
        shared = np.linalg.norm(np.nanmean(after[:, :2], 0) - np.nanmean(before[:, :2], 0))
    return float(shared.mean()) / max(_size(before), _size(after), 1e-6)
