"""Fits of several programs: their edits, their one clock, and what they keep."""

import pickle
from itertools import combinations, count
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

import classicml as cm
import formulations as fm
from classicml.estimators import fitting, predictor
from classicml.estimators.contests import votes
from formulations.edits import ClassBudgets, NeymanPearson, Require
from tests.estimators.support import blobs

X, y = blobs()
NEW = 2 * np.random.default_rng(1).standard_normal((30, 2))


def added_rows(model):
    return {
        name: [row.name for row in solution.program.rows if row.edited]
        for name, solution in model.solutions_.items()
    }


def by_solutions(model, rows):
    f = np.column_stack([s.decision_function(rows) for s in model.solutions_.values()])
    return votes(f, len(model.classes_)) if model.multiclass == "ovo" else f


def test_an_edit_that_names_a_class_applies_to_its_pairs():
    edits = {
        "rate": NeymanPearson(0, 0.01),
        "budgets": ClassBudgets({1: 9, 2: 8}),
        "own": lambda p: p.add("own", p.total_slack(2) <= 7),
    }
    model = cm.SupportVectorClassifier(0.1, edits=edits).fit(X, y)
    assert added_rows(model) == {
        (0, 1): ["error rate of 0", "budget of 1"],
        (0, 2): ["error rate of 0", "budget of 2", "own"],
        (1, 2): ["budget of 1", "budget of 2", "own"],
    }
    pair = fm.svc(X[y < 2], y[y < 2], cost=0.1)
    assert model.coef_[0] == pytest.approx(ClassBudgets({1: 9})(edits["rate"](pair)).solve().w)
    assert (model.predict(X[y == 0]) == 0).all()


@pytest.mark.parametrize(("label", "edited"), [(1, [1]), (0, [0]), (True, [0, 1, 2])])
def test_against_the_rest_a_class_is_named_only_in_its_own_contest(label, edited):
    model = cm.SupportVectorClassifier(multiclass="ovr", edits={"e": NeymanPearson(label, 0.01)})
    assert [name for name, rows in added_rows(model.fit(X, y)).items() if rows] == edited


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", "joint"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_required_points_get_their_class(multiclass, form):
    points, labels = np.array([[2.5, 0.2], [-1, 2]]), [2, 0]
    model = cm.SupportVectorMachine(gamma=1, multiclass=multiclass).fit(form(X), y)
    assert model.predict(points).tolist() == [0, 1]
    model.set_params(edits={"e": Require(points, labels)}).fit(form(X), y)
    assert model.predict(points).tolist() == labels
    assert model.decision_function(NEW) == pytest.approx(by_solutions(model, NEW), abs=1e-9)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("edit", [NeymanPearson(7, 1), ClassBudgets({7: 1}), Require([[0, 0]], 7)])
def test_a_class_that_does_not_exist_is_refused(edit, multiclass):
    with pytest.raises(ValueError, match=r"no class 7; the classes are \[0, 1, 2\]"):
        cm.SupportVectorClassifier(multiclass=multiclass, edits={"e": edit}).fit(X, y)


def test_a_refusal_names_its_pair_and_leaves_no_model():
    model = cm.MaximalMarginClassifier().fit([[0], [1], [2]], list("abc"))
    with pytest.raises(fm.NotSeparable, match=r"classes \('b', 'c'\): The classes are not"):
        model.fit([[0], [1], [2], [3]], list("abcb"))
    with pytest.raises(NotFittedError):
        model.predict([[0]])


def test_one_time_limit_covers_all_the_pairs(monkeypatch):
    clock, limits, solve = count(step=100), [], fm.Program.solve

    def watched(program, solver, presolve, time_limit, progress):
        limits.append(time_limit)
        return solve(program)

    monkeypatch.setattr(fitting, "time", SimpleNamespace(time=lambda: next(clock)))
    monkeypatch.setattr(fm.Program, "solve", watched)
    with pytest.raises(fm.NotCertified, match="time limit of 250 s"):
        cm.SupportVectorClassifier(time_limit=250, solver="CLARABEL").fit(X, y)
    assert limits == [150, 50]


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_the_attributes_are_those_of_the_solutions(kernel, multiclass, monkeypatch):
    monkeypatch.setattr(predictor, "BLOCK_VALUES", 40)
    offset = [1e6 * (kernel != "poly"), 0]
    table, labels = np.r_[X, X[:3]] + offset, np.r_[y, y[:3]]
    model = cm.SupportVectorMachine(kernel, gamma=0.5, multiclass=multiclass).fit(table, labels)
    new, solutions = NEW + offset, model.solutions_.values()
    assert model.decision_function(new) == pytest.approx(by_solutions(model, new), abs=1e-6)
    assert model.margin_ == pytest.approx([s.M for s in solutions])
    assert model.intercept_ == pytest.approx([s.b for s in solutions])
    assert model.certificates_.objective.tolist() == pytest.approx([s.objective for s in solutions])
    assert [*model.program_texts_.values()] == [str(s.program) for s in solutions]


def test_hyperplanes_and_expansions_predict_together():
    table, labels = blobs(each=4, p=12)
    more = blobs(each=460, p=12, spread=0.3, seed=1)
    table, labels = np.r_[table, more[0][more[1] == 2]], np.r_[labels, more[1][more[1] == 2]]
    model = cm.SupportVectorMachine("poly", degree=2, gamma=0.1, edits={"none": lambda p: p}).fit(
        table, labels
    )
    expected = by_solutions(model, table)
    fit, solution = model._fit, model.solutions_[0, 1]
    as_terms = fit.records[0]._replace(
        decision=predictor.Terms(
            np.flatnonzero(labels < 2), solution.alpha * solution.program.y, solution.b
        )
    )
    mixed = predictor.Predictor.of(fit.training, fit.recipe.kernel, [as_terms, *fit.records[1:]])
    assert mixed.plane and mixed.points
    assert next(mixed.scores(table)) == pytest.approx(expected, abs=1e-6)


def test_votes_equal_a_count_by_hand():
    f = np.random.default_rng(0).integers(-2, 3, (20, 10)) / 2
    wins, totals = np.zeros((2, 20, 5))
    for column, (i, j) in zip(f.T, combinations(range(5), 2), strict=True):
        for own, values in ((i, -column), (j, column)):
            wins[:, own] += (values > 0) + (values == 0) / 2
            totals[:, own] += values
    assert votes(f, 5) == pytest.approx(wins + totals / (4 + 4 * abs(totals)))


def test_a_pickle_holds_the_rows_once():
    table, labels = blobs(classes=5, each=10, p=1000)
    model = cm.SupportVectorMachine().fit(table, labels)
    expected, solution = model.decision_function(table), model.solutions_[1, 3]
    assert model.solutions_[1, 3] is solution
    pickled = pickle.dumps(model)
    assert len(pickled) < 1.1 * table.nbytes
    copy = pickle.loads(pickled)
    assert (copy.decision_function(table) == expected).all()
    assert copy.solutions_[1, 3].objective == pytest.approx(solution.objective)


def test_a_later_change_never_passes_for_the_fitted_solution():
    cap = cp.Parameter(value=0.1)
    model = cm.SupportVectorClassifier(edits={"e": lambda p: p.add("cap", cp.abs(p.w) <= cap)})
    model.fit(X, y).set_params(cost=50, edits=None)
    assert model.solutions_[0, 1].w == pytest.approx(model.coef_[0])
    cap.value = 5
    with pytest.raises(fm.NotApplicable, match="no longer give the program"):
        model.solutions_[0, 2]


def test_progress_counts_the_contests(capsys):
    cm.SupportVectorClassifier(progress=True, solver="CLARABEL").fit(X, y)
    assert "3/3" in capsys.readouterr().err
