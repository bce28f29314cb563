"""From video files onwards: the loader alone, `train` end to end, and `predict` in a new process."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from etils import epath

import pivit_jax
from pivit_jax.config import override
from pivit_jax.data.clips import ClipExamples, ClipSettings
from pivit_jax.data.loader import Loading, training_batches
from pivit_jax.data.video import write_video
from pivit_jax.errors import UserError
from pivit_jax.perf.cases.setting import Setting
from pivit_jax.perf.peers import video as video_peer
from pivit_jax.perf.race import Ours, Race
from pivit_jax.training.log import read_log

# (frames, height, width) of the source files: Smarthome's and NTU's resolutions, at a typical length.
SOURCES = {"toy": (12, 48, 64), "small": (90, 480, 640), "large": (90, 1080, 1920)}
CLASSES = 2


def loader(setting: Setting, processes: bool = False) -> Race:
    """Both sides use every core. Work is several batches a core, so that none is only read ahead."""
    stack, cores = contextlib.ExitStack(), os.cpu_count() or 1
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    files, clips = _write_sources(folder, setting), ClipSettings()
    dataset = pivit_jax.prepare("folder", folder / "videos", folder / "data", test_share=0)
    loading, count = Loading(4, range(4), workers=cores * processes), cores * (1 if setting.toy else 8)
    # As many as a real data set has: Grain's shuffle takes milliseconds a sample on a list of two.
    indices, steps = np.arange(1024) % len(dataset), range(10**9)
    batches = stack.enter_context(
        training_batches(dataset, indices, ClipExamples(clips), {}, loading, seed=0, steps=steps)
    )
    pool = stack.enter_context(ThreadPoolExecutor(cores))
    read = functools.partial(video_peer.read_clip, frames=clips.frames, size=clips.size)

    def ours() -> float:
        for _ in range(2 * cores + 2):  # what was read ahead while the peer ran
            next(batches)
        return _seconds(lambda: [next(batches) for _ in range(count)])

    def theirs() -> float:
        return _seconds(lambda: list(pool.map(read, [files[n % len(files)] for n in range(4 * count)])))

    return Race(
        4 * count,
        Ours(ours),
        {"PyAV on the source files": lambda: theirs},
        self_timed=True,
        close=stack.close,
    )


def train(setting: Setting) -> Race:
    """TimeSformer-B's pace after its first step: loading, the step and logging, but not checkpoints."""
    scratch = tempfile.TemporaryDirectory()
    folder, clips = Path(scratch.name), setting.clips(cpu=(1, 2), accelerator=(8, 32))
    files, steps = _write_sources(folder, setting), 3 if setting.dtype == np.float32 else 20
    dataset = pivit_jax.prepare("folder", folder / "videos", folder / "data", test_share=0)
    backbone = setting.timesformer()
    settings = {
        **{f"model.{key}": getattr(backbone, key) for key in ("width", "depth", "heads")},
        "video.size": backbone.size,
        "sim2d.layers": (),
        "sim3d.layers": (),
        "model.drop_path": 0.0,
        "optimizer.learning_rate": 1e-4,
        "data.train_split": "trainval",
        "data.repeats": -(-clips * (steps + 2) // len(dataset)),
        "batch_size": clips,
        "epochs": 1,
        "log_every": 1,
    }
    config = override(pivit_jax.default_config("pivit"), settings)
    notes = {}

    def ours() -> float:
        with tempfile.TemporaryDirectory(dir=folder) as run:
            pivit_jax.train(config, dataset.path, run)
            # Metrics are read a step late, so the first and last lines do not span one whole step.
            lines = read_log(epath.Path(run))[1:-1]
        step, waiting = (
            np.mean([line[key] for line in lines]) for key in ("step_seconds", "data_wait_seconds")
        )
        notes["waiting"] = waiting / step
        return step

    def theirs() -> float:
        from pivit_jax.perf.peers.pivit import fuse_attention

        return video_peer.seconds_per_step(
            fuse_attention(_timesformer(setting)), files, clips, steps, setting.compiled
        )

    peers = {"transformers and a DataLoader": lambda: theirs}
    return Race(clips, Ours(ours), peers, notes=notes, self_timed=True, close=scratch.cleanup)


def predict(setting: Setting) -> Race:
    """From starting Python to a label, with one TimeSformer-B. Ours compiles in an untimed first call."""
    scratch = tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    file = _write_sources(folder, setting)[0]
    _timesformer(setting).save_pretrained(folder / "theirs")
    pivit_jax.import_model(folder / "theirs", folder / "ours")

    def program(*words: object) -> int:
        done = subprocess.run([sys.executable, "-m", *map(str, words)], capture_output=True, text=True)
        if done.returncode:
            raise UserError(f"{words[0]} failed: {done.stderr.strip().splitlines()[-1:]}")
        return 0

    ours = functools.partial(program, "pivit_jax", "predict", folder / "ours", file)
    theirs = functools.partial(program, video_peer.__name__, folder / "theirs", file)
    return Race(1, Ours(ours), {"transformers": lambda: theirs}, tolerance=None, close=scratch.cleanup)


def _timesformer(setting: Setting) -> Any:
    from pivit_jax.perf.peers.pivit import timesformer  # here, so that the loader's case needs no PyTorch

    return timesformer(CLASSES, setting.timesformer())


def _write_sources(folder: Path, setting: Setting) -> list[Path]:
    """One file a class of a texture that drifts, which compresses about as footage does."""
    frames, height, width = SOURCES[setting.size]
    files = [folder / "videos" / f"class{label}" / "clip.mp4" for label in range(CLASSES)]
    for label, file in enumerate(files):
        coarse = np.random.default_rng(label).integers(
            256, size=(height // 16, width // 16, 3), dtype=np.uint8
        )
        texture = cv2.resize(coarse, (width + frames, height), interpolation=cv2.INTER_CUBIC)
        write_video(
            file, (np.ascontiguousarray(texture[:, shift : shift + width]) for shift in range(frames)), 30
        )
    return files


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
