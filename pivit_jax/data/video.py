"""Reading and writing video. Every decoded frame counts once, whatever a file's header claims."""

import contextlib
import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from pivit_jax.data.files import PathLike, blame, children, existing, written_whole
from pivit_jax.data.poses import MAX_FRAMES
from pivit_jax.errors import UserError

VIDEO_SUFFIXES = frozenset(
    f".{name}"
    for name in "3gp asf avi dv flv gif m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv y4m".split()  # noqa: SIM905
)
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
DEFAULT_FPS = 30.0
MAX_BYTES_IN_MEMORY = 8 << 30

# The stored form has no reordered frames and a keyframe at every multiple of this, so that reaching
# any frame costs at most this many cheap decodes. Its tag tells `decode_frames` that it may seek.
_KEYFRAME_INTERVAL = 4
_STORED_TAG = "pivit-keyframes-"  # and the interval
# FFmpeg would decode a frame on opening, only to learn what the header says.
_NO_PROBING = {"codec_whitelist": "none"}
# Before version 19, which needs Python 3.12, PyAV refuses tags that are not UTF-8 unless told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_STORED_OPTIONS = {
    "crf": "18",
    "preset": "veryfast",
    "tune": "fastdecode",
    # One thread and no CPU-specific arithmetic: the same frames always give the same bytes.
    "x264-params": f"keyint={_KEYFRAME_INTERVAL}:scenecut=0:bframes=0:threads=1:cpu-independent=1",
}
_PLAYBACK_OPTIONS = {"crf": "18", "preset": "veryfast"}


@dataclasses.dataclass(frozen=True)
class Video:
    frames: np.ndarray  # uint8 (frames, height, width, 3), RGB, upright
    fps: float


class VideoStream:
    """A video file or a folder of frames, decoded one frame at a time on every pass."""

    def __init__(self, path: PathLike) -> None:
        self.path = existing(path)
        self.fps, self._stated_seconds = DEFAULT_FPS, 0.0
        if not self.path.is_dir():
            with self._open() as (container, stream):
                self.fps = float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS)
                self._stated_seconds = _trusted_seconds(container)

    def __iter__(self) -> Iterator[np.ndarray]:
        """uint8 (height, width, 3) frames, upright and all of one size."""
        return (frame for _, frame in self.timed())

    def as_one_sample(self) -> Iterator[np.ndarray]:
        """The frames, unless there are more than a sample may have."""
        for count, frame in enumerate(self, 1):
            if count > MAX_FRAMES or self._stated_seconds > MAX_FRAMES / min(self.fps, DEFAULT_FPS) + 1:
                raise UserError(
                    f"{self.path}: over {MAX_FRAMES} frames is too long for one sample; "
                    "cut it into parts, or use `pivit predict --timeline`"
                )
            yield frame

    @functools.cached_property
    def frame_size(self) -> tuple[int, int]:
        """(height, width), upright."""
        return next(iter(self)).shape[:2]

    def timed(self) -> Iterator[tuple[float, np.ndarray]]:
        """Each frame with the second at which it shows, counted from the first frame."""
        frames = self._read_images() if self.path.is_dir() else self._decode()
        size = None
        for second, frame in frames:
            size = size or (frame.shape[1], frame.shape[0])
            yield second, frame if frame.shape[1::-1] == size else cv2.resize(frame, size)
        if size is None:
            raise UserError(f"{self.path}: it holds no frames")

    def _read_images(self) -> Iterator[tuple[float, np.ndarray]]:
        images = [path for path in children(self.path) if path.suffix.lower() in IMAGE_SUFFIXES]
        for number, path in enumerate(images):
            with blame(path, cv2.error, cause="not a readable image"):
                image = cv2.imdecode(np.fromfile(existing(path), np.uint8), cv2.IMREAD_COLOR)
            if image is None:
                raise UserError(f"{path}: not a readable image")
            yield number / self.fps, cv2.cvtColor(image, cv2.COLOR_BGR2RGB)

    def _decode(self) -> Iterator[tuple[float, np.ndarray]]:
        with self._open() as (container, stream):
            reformatter, origin, second = VideoReformatter(), None, -1 / self.fps
            for packet in _whole_packets(container, stream):
                for frame in stream.decode(packet):
                    origin = (frame.time or 0.0) if origin is None else origin
                    # AVI and raw streams give missing or unordered times, though frames come in order.
                    shown = second if frame.time is None else frame.time - origin
                    second = shown if shown > second else second + 1 / self.fps
                    yield second, _upright_rgb(frame, reformatter)

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        # A playlist posing as a video must not reach the network.
        address, options = f"file:{self.path}", {"protocol_whitelist": "file"}
        with (
            blame(self.path, av.FFmpegError, cause="truncated, damaged or not a video"),
            av.open(address, options=options, **_ANY_TAGS) as container,
        ):
            cover_art = av.stream.Disposition.attached_pic
            streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
            if not streams or container.format.name == "tty":  # FFmpeg would draw a text file
                audio = ", only audio" if container.streams.audio else ""
                raise UserError(f"{self.path}: it has no video stream{audio}")
            if streams[0].codec_context is None:
                raise UserError(f"{self.path}: FFmpeg has no decoder for its codec")
            yield container, streams[0]


def is_video(path: Path) -> bool:
    """Whether its name, or a folder's contents, say that it is a video."""
    if not path.is_dir():
        return path.suffix.lower() in VIDEO_SUFFIXES
    inside = children(path)
    images = sum(child.suffix.lower() in IMAGE_SUFFIXES for child in inside)
    # A thumbnail beside videos or folders does not make a folder of frames.
    return images > 0 and not any(c.suffix.lower() in VIDEO_SUFFIXES or c.is_dir() for c in inside)


def read_video(path: PathLike) -> Video:
    """A whole video file, or folder of frames, in memory."""
    stream = VideoStream(path)

    def within_limit() -> Iterator[np.ndarray]:
        for count, frame in enumerate(stream, 1):
            if count * frame.nbytes > MAX_BYTES_IN_MEMORY:
                limit = MAX_BYTES_IN_MEMORY >> 30
                raise UserError(f"{path}: over {limit} GB when decoded; read it with VideoStream instead")
            yield frame

    first, frames = _peek(within_limit())
    return Video(np.fromiter(frames, np.dtype((np.uint8, first.shape))), stream.fps)


def decode_frames(encoded: bytes, indices: Sequence[int] | np.ndarray) -> np.ndarray:
    """uint8 (len(indices), height, width, 3): those frames of an encoded file, in any order."""
    wanted, positions = np.unique(indices, return_inverse=True)
    with av.open(io.BytesIO(encoded), "r", container_options=_NO_PROBING, **_ANY_TAGS) as container:
        stream = container.streams.video[0]
        stream.thread_count = 1  # loaders already run a clip on each core
        if tag := re.fullmatch(rf"{_STORED_TAG}([1-9]\d*)", container.metadata.get("comment", "")):
            numbered = _seek_stored(container, stream, wanted.tolist(), int(tag[1]))
        else:
            numbered = enumerate(itertools.islice(container.decode(stream), int(wanted[-1]) + 1))
        reformatter, keep = VideoReformatter(), set(wanted.tolist())
        frames = [_upright_rgb(frame, reformatter) for number, frame in numbered if number in keep]
    if len(frames) != len(wanted):
        raise IndexError(f"frames {wanted[0]} to {wanted[-1]} are not all in the video")
    return np.stack([frames[position] for position in positions])


def encode_video(frames: Iterable[np.ndarray], fps: float) -> bytes:
    """uint8 (height, width, 3) frames in the stored form: an MP4 that is quick to read at random."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        container.metadata["comment"] = f"{_STORED_TAG}{_KEYFRAME_INTERVAL}"
        _encode(container, frames, fps, _STORED_OPTIONS)
    return buffer.getvalue()


def stored_frame_count(encoded: bytes) -> int:
    """The length of `encode_video`'s result, whose header can be trusted."""
    with av.open(io.BytesIO(encoded), "r") as container:
        return container.streams.video[0].frames


def write_video(path: PathLike, frames: Iterable[np.ndarray], fps: float) -> None:
    """Writes uint8 (height, width, 3) frames as H.264, in the container that the suffix names."""
    with written_whole(path) as draft, av.open(f"file:{draft}", "w") as container:
        _encode(container, frames, fps, _PLAYBACK_OPTIONS)


def _peek(frames: Iterable[np.ndarray]) -> tuple[np.ndarray, Iterator[np.ndarray]]:
    """The first frame, and all the frames including it."""
    remaining = iter(frames)
    first = next(remaining, None)
    if first is None:
        raise ValueError("there are no frames")
    return first, itertools.chain([first], remaining)


def _encode(
    container: av.container.OutputContainer, frames: Iterable[np.ndarray], fps: float, options: dict[str, str]
) -> None:
    first, frames = _peek(frames)
    stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
    assert isinstance(stream, av.VideoStream)
    stream.height, stream.width = first.shape[:2]
    stream.pix_fmt = "yuv444p" if stream.height % 2 or stream.width % 2 else "yuv420p"
    reformatter = VideoReformatter()
    for number, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
        frame = reformatter.reformat(frame, format=stream.pix_fmt, threads=1)
        frame.pts = number
        container.mux(stream.encode(frame))
    container.mux(stream.encode(None))


def _upright_rgb(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    pixels = reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    quarter_turns = round(frame.rotation / 90) % 4
    return np.ascontiguousarray(np.rot90(pixels, quarter_turns)) if quarter_turns else pixels


def _seek_stored(
    container: av.container.InputContainer, stream: av.VideoStream, wanted: list[int], interval: int
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Numbered frames from the keyframe before each of the sorted `wanted` up to it, and no others."""
    last_after_keyframe = {number - number % interval: number for number in wanted}
    for keyframe, last in last_after_keyframe.items():
        if 0 <= keyframe < stream.frames:
            container.seek(stream.index_entries[keyframe].timestamp, stream=stream)
            yield from zip(range(keyframe, last + 1), container.decode(stream), strict=False)


def _whole_packets(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """The stream's packets. FFmpeg stops quietly where a file is cut short; this raises instead."""
    end = 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        # Transport streams flag harmless gaps in their counters as corruption.
        if packet.is_corrupt and container.format.name != "mpegts":
            raise ValueError("it ends in the middle of a frame")
        if packet.stream is stream:
            yield packet
    if end < 0.9 * (stated := _trusted_seconds(container)) - 0.1:
        raise ValueError(f"it ends after {end:.1f} of its {stated:.1f} seconds")


def _trusted_seconds(container: av.container.InputContainer) -> float:
    """The stated length, or 0 for containers whose headers are often wrong about it."""
    is_trusted = container.format.name.startswith(("mov", "matroska"))
    return (container.duration or 0) / av.time_base * is_trusted
