"""`report`: one self-contained HTML page about runs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from etils import epath
from matplotlib.figure import Figure

from pivit_jax.analysis import figures
from pivit_jax.analysis.classes import improved_pairs, worst_mistakes
from pivit_jax.analysis.curves import stage_logs
from pivit_jax.analysis.embedding import LEAST_POINTS, MOST_POINTS
from pivit_jax.analysis.page import Part, Picture, render
from pivit_jax.analysis.pole_codes import has_poles
from pivit_jax.analysis.scored import Scored, score
from pivit_jax.analysis.thumbnails import thumbnail
from pivit_jax.buckets import local
from pivit_jax.data.files import PathLike, written_whole
from pivit_jax.data.loader import usable
from pivit_jax.data.sample import Sample
from pivit_jax.errors import UserError
from pivit_jax.inference.evaluate import score_samples
from pivit_jax.training.metrics import Predictions

SHOWN_CLIPS, MEASURED_CLIPS = 4, 16
MOST_RUNS = 20
TITLE = "pivit report"


def report(
    runs: epath.PathLike | Sequence[epath.PathLike],
    out: PathLike,
    data: epath.PathLike | None = None,
    split: str = "test",
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Scores each run on its own data, or on `data`. Later runs are compared with the first."""
    runs = runs if isinstance(runs, list | tuple) else [runs]
    if not 1 <= len(runs) <= MOST_RUNS:
        raise UserError(f"a report takes 1 to {MOST_RUNS} runs")
    _check_place(local(out))
    each = [score(run, data, split, settings) for run in runs]
    sections = [("Summary", [_summary(each), *_joint_distances(each)])]
    sections += [
        (f"{one.model.source} against {each[0].model.source}", _comparison(each[0], one)) for one in each[1:]
    ]
    sections += [(one.model.source, list(_parts(one))) for one in each]
    with written_whole(out) as file:
        file.write_text(render(TITLE, sections), encoding="utf-8", errors="replace")


def _check_place(out: Path) -> None:
    """Only an earlier report is ever replaced."""
    if out.is_file():
        with out.open("rb") as stream:
            if f"<title>{TITLE}</title>".encode() in stream.read(1024) or not stream.tell():
                return
    if out.exists():
        raise UserError(f"{out}: it exists and is not a report; choose another name")


def _drawn(title: str, figure: Figure, text: str = "") -> Part:
    return Part(title, text, Picture.of_figure(figure))


def _summary(each: Sequence[Scored]) -> Part:
    rows, notes = [], []
    for one in each:
        summary, name = one.predictions.summary(), one.model.source
        data = f"{one.dataset.name}, {one.protocol.name}, {one.split}"
        accuracies = [f"{summary[key]:.1f}" for key in ("top1", "top5", "mean_class_accuracy")]
        rows.append([name, one.model.config.task, data, summary["samples"], *accuracies])
        counts = {
            "were in its training set": one.loaded.count_seen(one.dataset, one.indices),
            "lack its input, and count as misses": np.count_nonzero(~one.predictions.scored),
            "are copies of samples in another split": np.count_nonzero(one.protocol.duplicated(one.split)),
        }
        notes += [f"{name}: {count} samples {what}." for what, count in counts.items() if count]
    header = ["Run", "Task", "Data", "Samples", "Top-1", "Top-5", "Mean class"]
    return Part("Accuracy, %", " ".join(notes), table=[header, *rows])


def _same_samples(first: Scored, other: Scored) -> bool:
    ids, other_ids = (one.dataset.index.ids[one.indices] for one in (first, other))
    classes, other_classes = (sorted(one.model.class_names) for one in (first, other))
    return np.array_equal(ids, other_ids) and classes == other_classes


def _comparison(first: Scored, other: Scored) -> list[Part]:
    if not _same_samples(first, other):
        return [Part("Not compared", "They were scored on different samples or classes.")]
    before, after = first.predictions, other.predictions
    won, lost = (np.count_nonzero(a.hits() & ~b.hits()) for a, b in ((after, before), (before, after)))
    pairs = improved_pairs(before, after)
    return [
        _drawn(
            "Gain for each class",
            figures.class_gain_figure(before, after),
            f"It gains {won} samples and loses {lost}.",
        ),
        Part(
            "The most improved pairs of classes",
            "How often one class was taken for another." if pairs else "No confusion became rarer.",
            table=[("True", "Taken for", first.model.source, other.model.source), *pairs] if pairs else (),
        ),
    ]


def _joint_distances(each: Sequence[Scored]) -> Iterator[Part]:
    videos = [one for one in each if one.model.config.task == "pivit"]
    clips = [clip for one in videos[:1] for clip in one.examples(MEASURED_CLIPS) if clip.joints2d]
    if clips:
        models = {one.model.source: one.model for one in videos if _same_samples(videos[0], one)}
        text = f"The tokens that hold a joint, in {len(clips)} clips."
        yield _drawn("Distance between joint tokens", figures.joint_distance_figure(models, clips), text)


def _parts(one: Scored) -> Iterator[Part]:
    model = one.model
    if stage_logs(model.source):
        yield _drawn("Training", figures.training_figure(model.source))
    yield _drawn("Confusion", figures.confusion_figure(one.predictions))
    yield _drawn("Accuracy of each class", figures.class_accuracy_figure(one.predictions))
    yield _mistakes(one)
    yield from _embedding(one)
    if model.config.task == "pivit":
        clips = one.examples(SHOWN_CLIPS)
        yield _drawn(
            "Grad-CAM", figures.grad_cam_figure(model, clips), "Red is the clip's strongest evidence."
        )
        if model.config.sim2d.layers:
            yield _drawn(
                "2D-SIM's joint maps",
                figures.joint_map_figure(model, clips),
                "Predicted from the video alone.",
            )
    if has_poles(model):
        yield _drawn(
            "Poles", figures.pole_figure(model), "Atoms fade inside the unit circle, and grow outside it."
        )
        yield _drawn("One action's codes from two views", figures.code_figure(model, _two_views(one)))


def _mistakes(one: Scored) -> Part:
    names = one.predictions.class_names
    rows: list[list[str | Picture]] = []
    for row in worst_mistakes(one.predictions):
        sample, scores = one.dataset[one.indices[row]], one.predictions.scores[row]
        classes = [f"{names[n]} ({scores[n]:.0%})" for n in (one.predictions.labels[row], scores.argmax())]
        rows.append([Picture.of_pixels(thumbnail(sample, one.dataset.layout)), sample.id, *classes])
    if not rows:
        return Part("The worst mistakes", "It made none.")
    return Part("The worst mistakes", table=[["", "Clip", "True", "Predicted"], *rows])


def _embedding(one: Scored) -> Iterator[Part]:
    """A cross-view split has one camera, so samples from the others join it."""
    cameras, indices, shown, text = one.dataset.index.cameras, one.indices, one.predictions, ""
    others = usable(one.dataset, one.model.task.examples, one.protocol.indices("trainval"))
    others = others[~np.isin(cameras[others], cameras[indices])]
    if len(others):
        others = np.random.default_rng(0).permutation(others)[: min(len(indices), MOST_POINTS // 2)]
        more = score_samples(one.loaded, one.dataset, one.protocol, np.sort(others), features=True)
        scores, labels, features = (
            np.concatenate([getattr(part, name) for part in (shown, more)])
            for name in ("scores", "labels", "features")
        )
        shown, indices = (
            Predictions(scores, labels, shown.class_names, features),
            np.append(indices, np.sort(others)),
        )
        text = f"With {len(others)} training samples from the other cameras."
    if np.count_nonzero(shown.scored) >= LEAST_POINTS:
        yield _drawn("t-SNE of the features", figures.embedding_figure(shown, cameras[indices]), text)


def _two_views(one: Scored) -> dict[str, Sample]:
    """A sample, and the likest other one of its class: from another camera and the same actor if possible."""
    index, labels = one.dataset.index, one.protocol.labels
    own = one.indices[one.predictions.scored & ~one.protocol.duplicated(one.split)]
    first = (own if len(own) else one.indices[one.predictions.scored])[0]
    alike = usable(one.dataset, one.model.task.examples, np.flatnonzero(labels == labels[first]))
    second = max(
        alike,
        key=lambda n: (
            n != first,
            index.cameras[n] != index.cameras[first],
            index.subjects[n] == index.subjects[first],
        ),
    )
    return {f"{one.protocol.class_names[labels[n]]}: {index.ids[n]}": one.dataset[n] for n in (first, second)}
