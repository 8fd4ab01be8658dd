from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from classicml.cli import sheet
from classicml.neighbours.base import KNN

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def reference(**settings):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, ["age", "income"]), (OneHotEncoder(), ["job"]))
    return make_pipeline(columns, SVC(tol=1e-9, **settings))


def test_the_book_s_exercise_in_raw_units(shell):
    path = files("classicml.textbook") / "data" / "isl_ch9_ex3.csv"
    fit = shell.report(f'fit mmc "{path}" --target y --no-scale')["fit"]
    (program,) = fit["programs"]
    assert program["margin"] == pytest.approx(2**0.5 / 4)
    assert [term["w"] for term in program["coefficients"]] == pytest.approx([-2, 2])
    assert (program["positive"], fit["support_lines"]) == ("Red", [3, 4, 6, 7])


@pytest.mark.parametrize(("model", "kernel"), [("svc", "linear"), ("svm", "rbf")])
def test_scores_equal_those_of_scikit_learn(model, kernel, shell, people):
    found = shell.report(f"fit {model} people.csv --target plan --cost 0.3,3")["cross_validation"]
    search = GridSearchCV(reference(kernel=kernel), {"svc__C": [0.3, 3]}, cv=FOLDS)
    expected = search.fit(people, people.plan).cv_results_["mean_test_score"]
    assert [trial["score"] for trial in found["trials"]] == pytest.approx(expected)
    nested = cross_val_score(search, people, people.plan, cv=FOLDS)
    assert found["nested"]["score"] == pytest.approx(nested.mean())
    assert found["baseline"] == 0.6


def test_coefficients_in_the_file_s_units_give_the_decision_values(shell, people):
    (program,) = shell.report("fit svc people.csv --target plan")["fit"]["programs"]
    filled, f = people.fillna({"age": people.age.mean()}), program["intercept"]["raw"]
    for term in program["coefficients"]:
        values = filled[term["column"]]
        f += term["raw"] * (values == term["category"] if "category" in term else values)
    expected = reference(kernel="linear").fit(people, people.plan).decision_function(people)
    assert f.to_numpy() == pytest.approx(expected, abs=1e-4)


def test_a_regression_scales_inside_each_fold(shell):
    X = np.random.default_rng(1).standard_cauchy((40, 2))  # One outlier changes a column's scale.
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.tanh(X).sum(axis=1)}).to_csv("r.csv")
    report = shell.report("fit knn r.csv --target y -k 3")
    scores = cross_val_score(
        make_pipeline(StandardScaler(), KNeighborsRegressor(3)),
        X,
        np.tanh(X).sum(axis=1),
        cv=KFold(5, shuffle=True, random_state=0),
        scoring="neg_mean_squared_error",
    )
    assert report["target"]["task"] == "regression"
    assert report["cross_validation"]["score"] == pytest.approx(np.sqrt(-scores.mean()))


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ("", "gower"),
        ("--ignore job", "euclidean"),
        ("--ignore age --ignore income", "hamming"),
        ("--metric manhattan --weights distance", "manhattan"),
        ("--metric hamming", "hamming"),
    ],
)
def test_neighbours_take_every_kind_of_table(options, metric, shell, people):
    report = shell.report(f"fit knn people.csv --target plan --no-nested {options}")
    found = report["cross_validation"]
    assert report["fit"]["metric"] == metric
    assert found["score"] == pytest.approx(max(trial["score"] for trial in found["trials"]))


def test_a_refused_budget_does_not_stop_the_others(shell, people):
    report = shell.report("fit svc people.csv --target plan --budget 0,20,1000")
    trials = report["cross_validation"]["trials"]
    assert ["refused" in trial for trial in trials] == [True, False, True]
    assert report["fit"]["programs"][0]["budget"] == pytest.approx(20)


def test_each_kernel_is_tried_with_its_own_parameters(shell, people):
    line = "fit svm people.csv --target plan --kernel linear,poly --degree 2-3 --no-nested"
    trials = shell.report(line)["cross_validation"]["trials"]
    assert [trial["parameters"].get("degree") for trial in trials] == [None, 2, 3]


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_several_classes_get_a_certified_program_each(scheme, shell, people):
    line = f"fit svc people.csv --target job --multiclass {scheme} --solver osqp --folds 0"
    programs = shell.report(line)["fit"]["programs"]
    assert [program["solver"] for program in programs] == ["OSQP"] * 3
    assert all(max(program["certificate"].values()) <= 1e-6 for program in programs)
    assert ("the rest" in shell.text(line)) == (scheme == "ovr")


def test_an_infinite_margin_is_null(shell):
    path = files("classicml.textbook") / "data" / "xor.csv"
    line = f'fit svc "{path}" --target y --folds 0'
    assert shell.report(line)["fit"]["programs"][0]["margin"] is None
    assert "infinite" in shell.text(line)


@pytest.mark.parametrize("y", ["aabb", "aaabbb", "aabbbbbbb", [0.5, 1.5, 2.5]])
def test_the_smallest_tables_are_cross_validated(y, shell):
    pd.DataFrame({"x": range(len(y)), "y": list(y)}).to_csv("few.csv", index=False)
    assert shell.report("fit knn few.csv --target y")["cross_validation"]["folds"] >= 2


def test_limits_are_refused(shell, people, monkeypatch):
    pd.DataFrame({"x": np.arange(102) / 2, "y": [f"c{k % 51}" for k in range(102)]}).to_csv("c.csv")
    assert "the limit for svc is 50" in shell.refusal("fit svc c.csv --target y")
    monkeypatch.setattr(sheet, "MOST_CELLS", 100)
    assert "200 cells" in shell.refusal("fit svc people.csv --target plan")
    with open("huge.csv", "wb") as file:
        file.truncate(500_000_001)
    assert "500 MB" in shell.refusal("fit svc huge.csv --target plan")


def test_the_held_out_rows_are_read_once_for_all_values_of_k(shell, people, monkeypatch):
    read, calls = KNN._read, []
    monkeypatch.setattr(KNN, "_read", lambda *arguments: calls.append(1) or read(*arguments))
    found = shell.report("fit knn people.csv --target plan --no-nested")["cross_validation"]
    assert (len(found["trials"]), len(calls)) == (25, 5)
