"""A study's results as Markdown, CSV and a plot."""

import csv
import dataclasses
import itertools
import re
import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pivit_jax.analysis.drawing import canvas, plain
from pivit_jax.analysis.studies.design import Study
from pivit_jax.data.files import written_whole

METRIC_NAMES = {"top1": "Top-1", "mean_class_accuracy": "Mean class accuracy"}


@dataclasses.dataclass
class Result:
    """A row's accuracies in percent, one for each seed."""

    label: str
    x: float | None
    paper: float | None
    scores: list[float] = dataclasses.field(default_factory=list)
    without_duplicates: list[float] = dataclasses.field(default_factory=list)
    runs: list[str] = dataclasses.field(default_factory=list)

    def add(self, evaluation: dict[str, Any], metric: str, runs: list[str]) -> None:
        self.scores.append(evaluation[metric])
        if "without_duplicates" in evaluation:
            self.without_duplicates.append(evaluation["without_duplicates"][metric])
        self.runs += [run for run in runs if run not in self.runs]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @property
    def spread(self) -> float | None:
        """The standard deviation between seeds."""
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None


@dataclasses.dataclass
class Table:
    study: Study
    benchmark: str
    split: str
    metric: str
    results: list[Result]

    def write(self, stem: Path) -> None:
        with written_whole(stem.with_suffix(".md")) as file:
            file.write_text(self.markdown(), encoding="utf-8")
        # With the mark, Excel reads the file as UTF-8.
        with (
            written_whole(stem.with_suffix(".csv")) as file,
            file.open("w", encoding="utf-8-sig", newline="") as stream,
        ):
            csv.writer(stream).writerows(self.records())
        with written_whole(stem.with_suffix(".png")) as file:
            self.plot().savefig(file, dpi=130)

    def markdown(self) -> str:
        columns = {
            "": [result.label for result in self.results],
            self.study.x_label or "x": [
                "" if result.x is None else f"{result.x:.3g}" for result in self.results
            ],
            METRIC_NAMES[self.metric]: [_mean_and_spread(result.scores) for result in self.results],
            "Without duplicates": [_mean_and_spread(result.without_duplicates) for result in self.results],
            "Seeds": [str(len(result.scores)) for result in self.results],
            "The paper's": ["" if result.paper is None else f"{result.paper:.1f}" for result in self.results],
        }
        columns = {name: cells for name, cells in columns.items() if any(cells)}
        lines = [columns, ["---"] * len(columns), *zip(*columns.values(), strict=True)]
        benchmark = re.sub(r"([\\`*_<>\[\]&|!#])", r"\\\1", " ".join(self.benchmark.split()))
        caption = f"{benchmark}, {self.split} split. Percent, ± the standard deviation between seeds."
        if "The paper's" in columns:
            caption = f"{caption} {self.study.about_paper}".strip()
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return f"## {self.study.title}\n\n{caption}\n\n{table}\n"

    def records(self) -> list[list[Any]]:
        header = ["row", "x", "mean", "spread", "mean_without_duplicates", "paper", "seeds", "runs"]
        return [
            header,
            *(
                [
                    *(result.label, result.x, result.mean, result.spread),
                    statistics.fmean(result.without_duplicates) if result.without_duplicates else None,
                    *(
                        result.paper,
                        " ".join(f"{score:.2f}" for score in result.scores),
                        " ".join(result.runs),
                    ),
                ]
                for result in self.results
            ),
        ]

    def plot(self) -> Figure:
        accuracy = f"{METRIC_NAMES[self.metric]}, %"
        figure, axes = canvas(7, 4 if self.study.x_label else 1.4 + 0.4 * len(self.results))
        if self.study.x_label:
            self._plot_curves(axes)
            axes.set(xlabel=self.study.x_label, ylabel=accuracy)
        else:
            self._plot_rows(axes)
            axes.set_xlabel(accuracy)
        figure.suptitle(f"{self.study.title}\n{plain(self.benchmark)}, {self.split} split", fontsize=10)
        axes.legend(fontsize=8)
        return figure

    def _plot_rows(self, axes: Any) -> None:
        places, spreads = range(len(self.results)), [result.spread or 0 for result in self.results]
        means = [result.mean for result in self.results]
        axes.errorbar(means, places, xerr=spreads, fmt="o", capsize=3, label="Mean and spread")
        if papers := [(result.paper, place) for place, result in enumerate(self.results) if result.paper]:
            axes.plot(*zip(*papers, strict=True), "x", color="grey", label="The paper's")
        axes.set_yticks(places, [result.label for result in self.results])
        axes.set_ylim(len(places) - 0.5, -0.5)

    def _plot_curves(self, axes: Any) -> None:
        for number, (label, group) in enumerate(itertools.groupby(self.results, lambda result: result.label)):
            points, style = list(group), {"color": f"C{number}", "label": label}
            if points[0].x is None:
                axes.axhline(points[0].mean, linestyle="--", **style)
            else:
                x, mean, spread = zip(*((one.x, one.mean, one.spread or 0) for one in points), strict=True)
                axes.errorbar(x, mean, spread, fmt="o-", capsize=3, **style)
        if self.study.timed:
            axes.set_xscale("log")


def _mean_and_spread(scores: list[float]) -> str:
    spread = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{statistics.fmean(scores):.1f}{spread}" if scores else ""
