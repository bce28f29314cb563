"""The parts of a report, and the one HTML file that holds them."""

import base64
import dataclasses
import io
import warnings
from collections.abc import Sequence
from importlib import resources

import cv2
import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Picture:
    address: str  # a data: URL

    @classmethod
    def of_figure(cls, figure: Figure) -> "Picture":
        """As SVG with real text, so that the reader's fonts draw names in any script."""
        stream = io.BytesIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
        return cls(f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}")

    @classmethod
    def of_pixels(cls, image: np.ndarray) -> "Picture":
        jpeg = cv2.imencode(".jpg", image[..., ::-1])[1]
        return cls(f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}")


@dataclasses.dataclass(frozen=True)
class Part:
    """A heading and a sentence, over a picture or a table whose first row is its header."""

    title: str
    text: str = ""
    picture: Picture | None = None
    table: Sequence[Sequence[str | int | Picture]] = ()


def render(title: str, sections: Sequence[tuple[str, Sequence[Part]]]) -> str:
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True).render(title=title, sections=sections)
