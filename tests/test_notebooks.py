import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def displays(notebook):
    """The kinds of rich output that each code cell gives."""
    cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    return [[sorted(out.data) for out in cell.outputs if "data" in out] for cell in cells]


def test_the_notebooks_are_numbered_without_a_gap():
    assert [path.name[0] for path in NOTEBOOKS] == list("123456789")


@each_notebook
def test_runs_and_displays_what_is_stored(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    stored = displays(notebook)
    # With no folders to search, "python3" is the interpreter that runs the tests.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, kernel, resources={"metadata": {"path": tmp_path}})
    client.execute(cleanup_kc=True)
    assert displays(notebook) == stored


@each_notebook
def test_is_stored_small_and_clean(path):
    text = path.read_text(encoding="utf-8")
    nbformat.validate(nbformat.reads(text, as_version=4))
    assert len(text) < 400_000
    assert "image/png" in text
    assert not re.search(r'site-packages|"stderr"|"output_type": "error"|iopub\.', text)
