import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import classicml
import formulations as fm
from classicml import textbook

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"


def process(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize("command", [[], ["fit"]])
def test_help_imports_no_numerical_library(command):
    done = process("-X", "importtime", "-m", "classicml", *command, "--help")
    imported = {line.rsplit("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Usage: classicml" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "sklearn", "cvxpy", "matplotlib"}


def test_the_version_is_that_of_both_packages(shell):
    assert shell.text("--version") == f"classicml {fm.__version__}\n"
    assert classicml.__version__ == fm.__version__


def test_show_prints_the_program_without_its_size(shell):
    program = fm.svc([0, 1, 2], [0, 0, 1], budget=1)
    assert str(program).startswith(shell.text("show svc"))
    assert str(program.convex()).startswith(shell.text("show svc --convex"))
    assert "9.11" in shell.text("show mmc")
    assert "^3" in shell.text("show svm --kernel poly")


def test_show_derives_the_dual_and_the_conditions(shell):
    program = fm.svc([0, 1, 2], [0, 0, 1], budget=1)
    assert str(program.dual()).startswith(shell.text("show svc --dual"))
    assert shell.text("show svc --kkt") == f"{program.kkt()}\n"
    assert shell.text("show svc --dual --kkt") == f"{program.dual().kkt()}\n"
    assert shell.text("show svm --dual") == shell.text("show svm")


@pytest.mark.parametrize("form", ["", "--dual", "--kkt"])
@pytest.mark.parametrize("model", ["mmc", "svc", "svm"])
def test_show_gives_a_whole_latex_environment(model, form, shell):
    latex = shell.text(f"show {model} {form} --latex")
    assert re.fullmatch(r"\\begin\{aligned\}.*[^\\]\n\\end\{aligned\}\n", latex, re.DOTALL)
    assert "n = 2" not in latex


def test_show_survives_a_terminal_without_greek():
    done = process("-m", "classicml", "show", "mmc", PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("columns", [80, 120])
def test_verify_fits_the_terminal(columns, shell, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    out = shell.text("verify --solver clarabel")
    assert max(map(len, out.splitlines())) <= columns
    assert re.search(r"^(\d+) of \1 checks passed", out, re.MULTILINE)


def test_verify_names_the_solver_that_disagrees_and_fails(shell, monkeypatch):
    lines = [
        ["lab", "ISL", "M", "OSQP", "1", "1", "match", True, ""],
        ["lab", "ISL", "M", "SCS", "1", "2", "MISMATCH", False, ""],
        ["lab", "ISL", "b", "OSQP", "3", "4", "explained", True, "A misprint."],
        ["lab", "ISL", "b", "SCS", "3", "4", "explained", True, "A misprint."],
    ]
    names = "case source quantity solver published computed verdict passed note"
    checks = pd.DataFrame(lines, columns=names.split())
    monkeypatch.setattr(textbook, "verify", lambda *_, **__: checks)
    status, out, _ = shell.run("verify")
    assert status == 1
    assert [" ".join(line.split()) for line in out.splitlines()[2:7]] == [
        "M 1 1 match (OSQP)",
        "M 1 2 MISMATCH (SCS)",
        "b 3 4 explained [1]",
        "",
        "[1] A misprint.",
    ]
    assert "3 of 4 checks passed" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("show", "mmc"),
        ("show mmc --kernel rbf", "belongs to svm"),
        ("verify --solver nope", "'nope'"),
        ("verify --data nowhere", "nowhere"),
        ("fit svc people.csv", "--target"),
        ("fit svc nowhere.csv --target plan", "nowhere.csv: No such file"),
        ("fit svc . --target plan", "Is a directory"),
        ("fit svc people.csv --target plann", "'age', 'income', 'job', 'plan'"),
        ("fit svc people.csv --target Gold", "no column 'Gold'"),
        ("fit svc people.csv --target income", "Use knn"),
    ],
)
def test_a_mistake_gives_one_line(line, cause, shell, people):
    assert cause in shell.refusal(line)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("svc --ignore agee", "'age', 'income'"),
        ("svc --ignore plan", "cannot be ignored"),
        ("svc --ignore age --numeric age", "only one of"),
        ("svc --ignore age --ignore job --ignore income", "No column is left"),
        ("svc --cost 0", "above zero"),
        ("svc --cost 1,-1", "above zero"),
        ("svm --kernel rbf,ploy", "not 'ploy'"),
        ("svc --cost nan", "above zero"),
        ("svc --cost 1 --budget 1", "not both"),
        ("svc --budget 1", "Use a budget from"),
        ("svc --budget 1000", "must be below 32"),
        ("svc --budget 31", "--folds 0"),
        ("svc --k 3", "belongs to knn"),
        ("svc --folds 1", "at least 2"),
        ("svc --folds 0 --cost 1,2", "needs folds"),
        ("svc --encoding klingon", "no encoding"),
        ("svc --sep ab", "--sep takes"),
        ("svm --degree 2", "needs --kernel poly"),
        ("mmc", "overlap, at lines"),
        ("knn --k 2.5", "whole numbers"),
        ("knn --k 33", "at most 32"),
        ("knn --k 1-999999999999", "the limit is 1,000"),
    ],
)
def test_a_bad_option_gives_one_line(options, cause, shell, people):
    assert cause in shell.refusal(f"fit {options} people.csv --target plan")


def test_the_examples_of_the_manual_run(shell):
    manual = MANUAL.read_text(encoding="utf-8")
    for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(block, {})
    blocks = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    commands = [line.split("#")[0] for block in blocks for line in block.splitlines()]
    outputs = "".join(shell.text(line.removeprefix("classicml")) for line in commands)
    for block in re.findall(r"```text\n(.*?)```", manual, re.DOTALL):
        # The certificate's rounding errors differ between machines.
        for line in (line for line in block.splitlines() if "certificate" not in line):
            assert " ".join(line.split()) in " ".join(outputs.split())
