import base64
import dataclasses
import html.parser
import shutil
import xml.etree.ElementTree as ET

import numpy as np

import pivit_jax
from pivit_jax.analysis.classes import Pair, class_gains, improved_pairs, worst_mistakes
from pivit_jax.cli import main
from pivit_jax.data.prepare import write_dataset
from pivit_jax.training.metrics import Predictions
from tests import tiny

NAMES = ["<script>alert(1)</script>", r"$\nonsense{$ 5$", "_hidden", "挥手", "a & b", '"><img src=x>']


class Page(html.parser.HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(file.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())

    def figure_texts(self):
        drawings = [
            base64.b64decode(a.partition(",")[2]) for a in self.addresses if a.startswith("data:image/svg")
        ]
        return [{text.strip() for text in ET.fromstring(svg).itertext()} for svg in drawings]


def test_a_report_of_three_kinds_of_run_has_every_part_and_needs_no_other_file(
    tiny_pivit, tiny_teacher, tiny_dynamics, figures, tmp_path
):
    assert (
        main(
            [
                "report",
                *map(str, (tiny_teacher, tiny_pivit, tiny_dynamics)),
                "--out",
                str(tmp_path / "r.html"),
            ]
        )
        == 0
    )
    page = Page(tmp_path / "r.html")
    expected = {
        **dict.fromkeys(("Training", "Confusion", "Accuracy of each class", "t-SNE of the features"), 3),
        **dict.fromkeys(("Gain for each class", "The most improved pairs of classes"), 2),
        **dict.fromkeys(("Grad-CAM", "2D-SIM's joint maps", "Distance between joint tokens"), 1),
        **dict.fromkeys(("Poles", "One action's codes from two views"), 1),
    }
    assert {title: page.texts.count(title) for title in expected} == expected
    assert all(address.startswith(("data:", "#")) for address in page.addresses)
    assert any(address.startswith("data:image/jpeg") for address in page.addresses)
    assert f"{pivit_jax.evaluate(tiny_pivit, figures.path)['top1']:.1f}" in page.texts
    assert any({"camera 0", "camera 3"} <= texts for texts in page.figure_texts())
    assert any("Loss (contrastive stage)" in texts for texts in page.figure_texts())


def test_names_stay_text_and_nothing_else_is_overwritten(figures, tmp_path, refusal):
    samples = [
        dataclasses.replace(one, id=f"<b>{one.id}", video=None) for one in map(figures.__getitem__, range(72))
    ]
    splits = {
        split: [samples[n].id for n in figures.protocol().indices(split)]
        for split in ("train", "validation", "test")
    }
    about = {
        "name": "<i>",
        "class_names": NAMES,
        "layout": figures.layout,
        "preparation": figures.preparation,
    }
    data, run = write_dataset(samples, tmp_path / "data", splits=splits, **about), tmp_path / "<u>run"
    pivit_jax.train(tiny.config("hyperformer"), data.path, run)
    pivit_jax.report(run, tmp_path / "r.html")

    page = Page(tmp_path / "r.html")
    assert not {"script", "b", "i", "u"} & set(page.tags)
    assert str(run) in page.texts
    assert any(text.startswith("<b>") for text in page.texts)
    assert (
        sum({"$\\nonsense{$ 5$", "_hidden", "挥手", "a & b"} <= texts for texts in page.figure_texts()) == 3
    )

    (tmp_path / "notes.html").write_text("mine")
    assert "is not a report" in refusal("report", run, "--out", tmp_path / "notes.html")
    moved = shutil.move(data.path, tmp_path / "moved")
    assert "its data is gone, so it needs --data" in refusal("report", run, "--out", tmp_path / "r.html")
    assert main(["report", str(run), "--out", str(tmp_path / "r.html"), "--data", str(moved)]) == 0


def test_gains_pairs_and_mistakes_of_a_worked_example():
    def predicting(*guesses, sure=(0.9,) * 5):
        scores = np.array(
            [np.where(np.arange(3) == n, p, (1 - p) / 2) for n, p in zip(guesses, sure, strict=True)]
        )
        return Predictions(scores, np.array([0, 0, 1, 1, 2]), ("a", "b", "c"))

    before, after = predicting(1, 1, 2, 1, 2, sure=(0.5, 0.9, 0.7, 1, 1)), predicting(0, 0, 1, 1, 0)
    assert class_gains(before, after) == {"a": 100, "b": 50, "c": -100}
    assert improved_pairs(before, after) == [Pair("a", "b", 2, 0), Pair("b", "c", 1, 0)]
    assert worst_mistakes(before).tolist() == [1, 2, 0]
