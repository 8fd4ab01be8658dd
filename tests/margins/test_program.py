"""Looking at a program, editing it, and what an edit means."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import formulations as fm
from formulations.edits import ClassBudgets
from tests.margins.support import close, sample
from tests.oracles.references import by_hand, least_slack

X, y = sample(p=2)
FRAME = pd.DataFrame(X, columns=["age", "income"], index=np.arange(40) + 100)
BUDGET = 30


@pytest.fixture
def p():
    return fm.svc(FRAME, y, budget=BUDGET)


def test_the_rows_are_the_printed_ones(p):
    assert list(p) == ["objective", "norm", "margin", "slack", "budget"]
    assert p["9.14"] is p["margin"]
    assert p.table()["convex"].tolist() == [True, False, False, True, True]
    assert list(fm.mmc(X, y).table()["equation"]) == ["9.9", "9.10", "9.11"]
    s, problem = p.solve(), p.to_cvxpy()
    for variable in problem.variables():
        variable.value = getattr(s, variable.name())
    assert max(np.max(row.violation()) for row in problem.constraints) < 1e-9
    assert [row.label for row in problem.constraints] == list(p)[1:]


@pytest.mark.parametrize("tuning", [{"cost": 2}, {"budget": BUDGET}])
def test_every_form_exports_to_plain_cvxpy(tuning):
    primal, expected = fm.svc(X, y, **tuning).convex(), by_hand(X, y, **tuning)
    for program in (primal, primal.dual(), primal.dual().primal()):
        assert program.to_cvxpy().solve("CLARABEL") == close(expected)
        assert program.solve().objective == close(expected)
        assert all(variable.value is None for variable in program.variables)
    own = cp.Problem(primal["objective"], [primal[name] for name in list(primal)[1:]])
    assert own.solve("CLARABEL") == close(expected)


def test_edits_give_new_programs(p):
    q = p.add("signs", p.beta >= 0).replace("9.15b", cp.sum(p.eps) <= 35).drop("signs")
    assert q.table().loc["budget", "equation"] == "9.15b′"
    assert q.solve().M == close(fm.svc(X, y, budget=35).solve().M)
    assert not p.table()["edited"].any()
    with pytest.raises(AttributeError):
        p.rows = ()
    with pytest.raises(ValueError, match="read-only"):
        p.X[0, 0] = 1


def test_mistakes_in_editing(p):
    other = fm.svc(X, y, budget=BUDGET)
    for error, message, mistake in [
        (ValueError, "already a row", lambda: p.add("9.14", p.beta >= 0)),
        (KeyError, "'margin' \\(9.14\\)", lambda: p.drop("margins")),
        (KeyError, "income", lambda: p.coef("incme")),
        (TypeError, "CVXPY constraint", lambda: p.add("x", True)),
        (TypeError, "Minimize", lambda: p.replace("objective", p.M)),
        (TypeError, "scalar", lambda: p.penalize("x", p.beta)),
        (ValueError, "not this program's", lambda: p.add("x", other.beta >= 0)),
        (ValueError, "not this program's", lambda: p.convex().add("x", p.beta >= 0)),
        (ValueError, "infinity", lambda: p.add("x", p.eps <= np.inf)),
        (AttributeError, "convex", lambda: p.w),
        (TypeError, "budget= .* cost=", lambda: fm.svc(X, y, C=1)),
        (TypeError, "exactly one", lambda: fm.svm(X, y, cost=1, budget=1)),
        (TypeError, "Radial", lambda: fm.svm(X, y, kernel="rbf", cost=1)),
        (ValueError, "shape", lambda: fm.svm(X, y, kernel=lambda A, B: 1.0, cost=1).solve()),
    ]:
        with pytest.raises(error, match=message):
            mistake()


def widest_margin(beta):
    """The largest M for one direction, by bisection on the least total slack over intercepts."""
    low, high = 1e-3, 1e3
    for _ in range(60):
        M, scores = np.sqrt(low * high), X @ beta
        intercepts = y * M - scores
        slack = np.maximum(1 - y * (scores + intercepts[:, None]) / M, 0).sum(axis=1).min()
        low, high = (M, high) if slack <= BUDGET else (low, M)
    return low


@pytest.mark.parametrize(
    ("row", "beta"),
    [
        (lambda p: p.coef("age") <= 0.6, [0.6, -0.8]),
        (lambda p: cp.abs(p.beta[1]) <= 0.28, [0.96, -0.28]),
        (lambda p: p.beta >= 0, [1, 0]),
        (lambda p: p.beta[0] + p.beta[1] == 0, [0.5**0.5, -(0.5**0.5)]),
    ],
)
def test_a_row_keeps_its_meaning_in_the_books_units(p, row, beta):
    """In two dimensions, an active row leaves one direction."""
    s = p.add("edit", row(p)).solve()
    assert s.beta == pytest.approx(beta, abs=1e-6)
    assert s.M == close(widest_margin(np.array(beta)))


def test_variables_of_ones_own_scale_with_beta(p):
    u, z = cp.Variable(), cp.Variable(40, nonneg=True)
    q = p.add("u", p.beta[0] <= u).add("cap", u <= 0.6).add("z", p.eps <= z).add("top", z <= 5)
    s = q.solve()
    assert [s.beta[0], s[u]] == close([0.6, 0.6])


@pytest.mark.parametrize(
    "edit",
    [
        lambda p: p.add("edit", cp.exp(p.beta[0]) <= 2),
        lambda p: p.add("edit", p.beta[0] * p.beta[1] >= 0.1),
        lambda p: p.add("edit", p.eps[0] <= p.beta[0]),
        lambda p: p.add("edit", cp.norm1(p.beta) >= 1.3),
        lambda p: p.penalize("edit", cp.norm1(p.beta)),
    ],
)
def test_rows_without_a_convex_equivalent_are_refused(p, edit):
    with pytest.raises(fm.NotConvex, match=r"'edit'.*convex\(\)"):
        edit(p).solve()


def test_a_relaxation_that_is_not_tight_is_refused(p):
    narrow = p.add("narrow", p.M <= 0.5)
    for program in (narrow, narrow.convex()):
        with pytest.raises(fm.NotConvex, match="narrow"):
            program.solve()
    assert p.add("wide", p.M >= 0.5).solve().M == close(p.solve().M)
    with pytest.raises(fm.Infeasible, match="wide") as caught:
        p.add("wide", p.M >= 5).solve()
    assert fm.svc(X, y, budget=caught.value.least_budget).solve().M == close(5)


def test_another_norm(p):
    s = p.replace("9.13", cp.norm1(p.beta) == 2).solve()
    assert np.abs(s.beta).sum() == close(2)
    assert s.M == close(2 / by_hand(X, y, budget=BUDGET, l1_ratio=1))


@pytest.mark.parametrize("row", ["budget", "norm", "margin"])
def test_dropping_a_row_can_unbound_the_margin(p, row):
    for program in [p] if row == "norm" else [p, p.convex()]:
        with pytest.raises(fm.UnboundedMargin):
            program.drop(row).solve()


def test_penalties_parameters_and_a_new_objective():
    p, weight = fm.svc(X, y, cost=2), cp.Parameter(nonneg=True, value=1)
    q = p.penalize("lasso", weight * cp.norm1(p.w))
    assert q.solve().objective == close(2 * by_hand(X, y, cost=1, l1_ratio=0.5))
    weight.value = 0
    assert q.solve().objective == close(q.drop("lasso").solve().objective)
    assert p.replace("objective", cp.Minimize(cp.sum(p.eps))).solve().budget == close(
        least_slack(X, y)
    )
    with pytest.raises(fm.NotConvex, match="concave"):
        p.penalize("concave", -cp.norm1(p.w)).solve()


def test_integer_variables_of_ones_own():
    p, whole = fm.svc(X, y, cost=1), cp.Variable(2, integer=True)
    s = p.add("whole", p.w == whole).solve()

    def objective(w):
        return np.dot(w, w) / 2 + np.maximum(1 - y * (X @ w + (y - X @ w)[:, None]), 0).sum(1).min()

    grid = [(first, second) for first in range(-5, 6) for second in range(-5, 6)]
    assert (s.solver, tuple(s.w)) == ("HIGHS", min(grid, key=objective))


def test_the_tables_of_a_solution(p):
    s = p.solve()
    table = s.observations
    assert table.index.equals(FRAME.index)
    assert table["distance"].to_numpy() == close(y * (s.beta0 + X @ s.beta))
    assert np.flatnonzero(table["position"] != "outside margin").tolist() == s.support.tolist()
    assert ((table["position"] == "misclassified") == (s.predict(X) != y)).all()
    assert s.constraints.loc["budget", ["active", "dual"]].tolist() == close([1, s.cost])
    assert s.duals["margin"] + s.duals["slack"] == close(np.full(40, s.cost))
    assert s[p.f] == close(s.M * s.decision_function(X))
    assert s[p.coef("income")] == close(s.beta[1])


def test_programs_and_solutions_copy(p):
    for program in (p, fm.svm(X, y, kernel=fm.Radial(1), cost=1)):
        for again in (pickle.loads(pickle.dumps(program)), copy.deepcopy(program)):
            solution = pickle.loads(pickle.dumps(again.solve()))
            assert solution.decision_function(X) == close(program.solve().decision_function(X))
            assert str(again) == str(program)


def test_the_cost_of_an_edited_budget_gives_the_same_classifier(p):
    priced = fm.svc(X, y, cost=p.solve().cost).solve()
    for row in (cp.norm(p.beta) == 2, cp.sum_squares(p.beta) == 4):
        s = p.replace("norm", row).solve()
        assert [s.cost, s.M, *s.w] == close([priced.cost, 2 * priced.M, *priced.w])
    doubled = p.replace("norm", cp.norm(p.beta) == 2).add("cap", p.beta[0] <= 1.2).solve()
    assert doubled.beta == close([1.2, -1.6])
    capped = ClassBudgets({1: 5})(p).solve()
    assert ClassBudgets({1: 5})(fm.svc(X, y, cost=capped.cost)).solve().w == close(capped.w)


def test_no_budget_is_offered_that_only_unbounds_the_margin(p):
    with pytest.raises(fm.Infeasible, match="no budget") as caught:
        p.add("flat", p.beta == 0).solve()
    assert caught.value.least_budget is None
