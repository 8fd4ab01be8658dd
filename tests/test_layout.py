"""The rules that docs/code.md states for the source."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("formulations", "classicml")
    for path in (ROOT / package).rglob("*.py")
}
# A stage may import from itself and from those after it.
STAGES = [
    "_api",
    "problems edits slack comparing",
    "program",
    "solve subsets",
    "solution tables fitted",
    "margins",
    "solving",
    "certificate",
    "printing",
    "derive",
    "kernels",
    "core",
    "errors",
]


def imported(name):
    """Every module that a file imports, even inside a function or only for type checking."""
    for node in ast.walk(ast.parse(FILES[name].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inside = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (module if module in FILES else node.module for module in inside)


def test_no_import_cycle():
    graph = {name: set(imported(name)) & FILES.keys() for name in FILES}
    assert set(TopologicalSorter(graph).static_order()) == FILES.keys()


def test_imports_run_down_the_stages():
    rank = {part: place for place, stage in enumerate(STAGES) for part in stage.split()}
    own = [name for name in FILES if name.startswith("formulations.")]
    upwards = [
        (name, target)
        for name in own
        for target in imported(name)
        if target.startswith("classicml")
        or (target in own and rank[target.split(".")[1]] < rank[name.split(".")[1]])
    ]
    assert upwards == []


def test_one_file_reaches_inside_cvxpy():
    deep = {name for name in FILES for target in imported(name) if target.startswith("cvxpy.")}
    private = re.compile(r"\b(?!self\b)\w+\._(name|value|shape|sparse|grad)\b")
    deep |= {name for name, path in FILES.items() if private.search(path.read_text("utf-8"))}
    assert deep == {"formulations.core.cvxpy_api"}


def test_the_core_knows_no_stock_row_by_name():
    names = re.compile(r"""["'](margin|slack|balance|box|nonnegative|norm|eps|lam)["']""")
    stages = ("solving", "certificate", "margins", "core", "kernels")
    files = [
        path
        for name, path in FILES.items()
        if name.split(".")[1:2] and name.split(".")[1] in stages
    ]
    assert len(files) > 30
    assert [path.name for path in files if names.search(path.read_text("utf-8"))] == []
