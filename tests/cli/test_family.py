"""The regression, ν and joint models on the command line, and every program under ``show``."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, NuSVC, NuSVR

import classicml as cm
import formulations as fm
from classicml.cli.equations import PROGRAMS
from classicml.estimators.fitted import Solutions
from tests.estimators.support import blobs, wave

X, y = wave(40)
FOLDS = KFold(5, shuffle=True, random_state=0)


def write(name, rows, target):
    pd.DataFrame(rows).add_prefix("x").assign(y=target).to_csv(name, index=False)


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ("--cost 3 --tube 0.2", SVR(C=3, epsilon=0.2, tol=1e-9)),
        ("--no-scale", SVR(tol=1e-9)),
        ("--cost 2 --nu 0.45 --kernel linear", NuSVR(C=2, nu=0.45, kernel="linear", tol=1e-9)),
    ],
)
def test_a_regression_scores_as_in_scikit_learn(options, theirs, shell):
    write("wave.csv", X, y)
    found = shell.report(f"fit svr wave.csv --target y {options}")["cross_validation"]
    theirs = theirs if "no-scale" in options else make_pipeline(StandardScaler(), theirs)
    scores = cross_val_score(theirs, X, y, cv=FOLDS, scoring="neg_mean_squared_error")
    assert found["score"] == pytest.approx(np.sqrt(-scores.mean()), rel=1e-5)


def test_the_default_regression_does_not_depend_on_the_targets_unit(shell):
    write("small.csv", X, y)
    write("dollars.csv", X, 1e5 * y + 3e5)
    small, dollars = (shell.report(f"fit svr {f}.csv --target y") for f in ("small", "dollars"))
    score = dollars["cross_validation"]["score"]
    assert score == pytest.approx(1e5 * small["cross_validation"]["score"])
    assert score < 0.6 * dollars["cross_validation"]["baseline"]


def test_a_linear_regression_reports_its_line(shell):
    x = np.resize([1.0, 2, 4], 12)  # Its targets would be classes to any other model.
    write("line.csv", x, 3 * x + 5)
    line = "fit svr line.csv --target y --kernel linear --cost 100 --tube 1.5 --folds 0"
    (program,) = shell.report(line)["fit"]["programs"]
    found = program["tube"], program["coefficients"][0]["raw"], program["intercept"]["raw"]
    assert found == pytest.approx((1.5, 2, 7.5))
    assert "± 1.5" in shell.text(f"{line} --plot tube.png")
    assert "support vectors  0\n" in shell.text(line.replace("1.5", "50"))


@pytest.mark.parametrize("ignored", ["", "--ignore age --ignore plan"])
def test_a_tube_is_drawn_for_any_columns(ignored, shell, people):
    shell.text(f"fit svr people.csv --target income --folds 0 --plot tube.svg {ignored}")
    assert "tube" in Path("tube.svg").read_text(encoding="utf-8")


def test_nu_gives_scikit_learns_classifier(shell):
    rows, labels = blobs(classes=2, spread=2)
    write("two.csv", rows, labels)
    report = shell.report("fit svc two.csv --target y --nu 0.6 --no-scale --folds 0")
    theirs = NuSVC(nu=0.6, kernel="linear", tol=1e-9).fit(rows, labels)
    w = [term["w"] for term in report["fit"]["programs"][0]["coefficients"]]
    assert (report["parameters"], w) == ({"nu": 0.6}, pytest.approx(theirs.coef_[0], abs=1e-5))


def test_a_joint_program_reports_each_class(shell):
    rows, labels = blobs()
    write("three.csv", rows, labels)
    line = "fit svc three.csv --target y --multiclass joint --no-scale --folds 0"
    (program,) = shell.report(line)["fit"]["programs"]
    solution = fm.multiclass(rows, labels, cost=1).solve()
    w = [[term["w"] for term in program["by_class"][k]["coefficients"]] for k in "012"]
    assert np.transpose(w) == pytest.approx(solution.w)
    assert f"training errors  {solution.errors}" in shell.text(f"{line} --plot regions.png")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("svr --target plan", "holds classes"),
        ("svr --target income --nu 0.5 --tube 1", "--nu or --tube"),
        ("svr --target income --budget 1", "belongs to svc, svm"),
        ("svm --target plan --nu 0.5 --cost 1", "--nu or --cost"),
        ("svm --target plan --nu 1.5", "at most 1"),
        ("svm --target plan --nu 0.99", "ν"),
        ("svm --target job --nu 0.5 --multiclass joint", "takes a cost"),
        ("svm --target job --multiclass joint --plot a.png", "two numeric columns"),
    ],
)
def test_a_bad_option_gives_one_line(options, cause, shell, people):
    assert cause in shell.refusal(f"fit {options} people.csv")


def test_show_knows_every_builder():
    builders = {
        name
        for name in fm.__all__
        if getattr(getattr(fm, name), "__module__", "").startswith("formulations.problems")
    }
    assert builders - {"budget_range"} == {builder for builder, _, _ in PROGRAMS.values()}


@pytest.mark.parametrize("name", PROGRAMS)
def test_show_prints_each_program_in_each_form(name, shell):
    for form in ("", "--dual", "--kkt", "--latex", "--dual --latex", "--dual --kernel rbf"):
        is_blank = name in ("classifier", "regressor", "detector")
        if ("kernel" in form and name in ("mmc", "svc")) or (
            is_blank and form.count("-") and form != "--latex"
        ):
            continue
        text = shell.text(f"show {name} {form}")
        assert "n = 3" not in text
        assert ("stationarity" if form == "--kkt" else "imize") in text


def test_show_takes_the_names_of_the_functions(shell):
    program = fm.nu_svc([0, 1, 2, 3], [0, 0, 1, 1], nu=0.5)
    assert str(program).startswith(shell.text("show nu_svc"))


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("svc --cost 2", cm.SupportVectorClassifier(2)),
        ("svc --budget 8", cm.SupportVectorClassifier()),
        ("svm --nu 0.55 --class-weight balanced", cm.SupportVectorMachine(class_weight="balanced")),
        ("svm --budget 1 --multiclass ovr", cm.SupportVectorMachine(multiclass="ovr")),
        ("svm --budget 0", cm.SupportVectorMachine()),
    ],
)
def test_each_contest_is_reported_without_solving_it_again(options, model, shell, monkeypatch):
    rows, labels = load_iris(return_X_y=True)
    write("iris.csv", rows := rows[15:], labels := labels[15:])
    with monkeypatch.context() as patch:
        patch.delattr(Solutions, "_again")
        report = shell.report(f"fit {options} iris.csv --target y --no-scale --folds 0")
    solutions = model.set_params(**report["parameters"]).fit(rows, labels).solutions_.values()
    for program, solution in zip(report["fit"]["programs"], solutions, strict=True):
        found = [program[key] for key in ("margin", "budget", "cost", "support_vectors")]
        own = solution.M, solution.budget, solution.cost, len(solution.support)
        assert found == pytest.approx(own, rel=1e-6)
        # A row that takes a whole budget of 1 lies on the boundary, where rounding picks its class.
        on_boundary = np.count_nonzero(np.abs(solution.eps - 1) < 1e-9)
        assert abs(program["errors"] - solution.errors) <= on_boundary
        if solution.w is not None:
            assert [term["w"] for term in program["coefficients"]] == pytest.approx(solution.w)
            assert program["intercept"]["w"] == pytest.approx(solution.b)
