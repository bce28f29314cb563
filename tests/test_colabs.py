"""Each notebook runs from top to bottom in a real kernel: at a reduced size, and as users get it."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = {file.stem: file for file in sorted((Path(__file__).parents[1] / "colabs").glob("*.ipynb"))}
# name -> how many pictures it shows, and something that it prints
EXPECTED = {
    "1_quick_start": (5, r"top-1 on the new camera: \d"),
    "2_your_own_videos": (2, r"Segment\(start=0"),
    "3_pole_codes": (3, r"grouped=True: the magnitudes change by 0\.00%"),
    "4_xla_study": (1, r"× all-gather among 8(?s:.*)perfetto_trace"),
}


@pytest.mark.parametrize("quick", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_runs(name, quick, tmp_path, monkeypatch):
    if quick:
        monkeypatch.setenv("PIVIT_QUICK", "1")
    else:
        monkeypatch.delenv("XLA_FLAGS")
    notebook = nbformat.read(NOTEBOOKS[name], 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=tmp_path, timeout=1800)
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    texts = [output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs]
    pictures, printed = EXPECTED[name]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == pictures
    assert re.search(printed, "".join(texts))
