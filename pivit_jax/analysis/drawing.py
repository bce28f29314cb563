"""What every figure shares."""

from typing import Any

from matplotlib.figure import Figure


def canvas(
    width: float, height: float, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, Any]:
    """A figure of that size in inches, and its axes. Without pyplot, nothing keeps it alive."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def plain(text: object, longest: int = 40) -> str:
    """A user's text as a label: on one line, short enough to fit, and never read as mathematics."""
    text = "".join(character if character.isprintable() else " " for character in str(text))
    return (text if len(text) <= longest else f"{text[: longest - 1]}…").replace("$", r"\$")
