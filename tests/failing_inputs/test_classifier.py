"""Programs whose optimum is easy to reach, and whose classifier is easy to misread."""

from contextlib import suppress

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from tests.failing_inputs.cases import (
    NEW_POINTS,
    X,
    assert_line,
    assert_no_classifier,
    assert_optimum,
    assert_six,
    by_cvxpy,
    margins,
    six,
    three_columns,
)
from tests.margins.support import SIX_X, SIX_Y, SOLVERS, close
from tests.oracles.exact import Dual, optimum

RESTATED_DUALS = {
    "sides swapped": lambda d, a: d.replace("balance", cp.sum(a[d.y < 0]) == cp.sum(a[d.y > 0])),
    "scaled": lambda d, a: d.replace("balance", d.y @ a / 6 == 0),
    "renamed": lambda d, a: d.drop("balance").add("even", d.y @ a == 0),
    "stated twice": lambda d, a: d.add("again", d.y @ a == 0),
    "objective doubled": lambda d, a: d.replace("objective", cp.Maximize(2 * d["objective"].expr)),
}


@pytest.mark.parametrize("solver", [None, *SOLVERS])
@pytest.mark.parametrize("name", RESTATED_DUALS)
def test_a_restated_dual_keeps_its_intercept(name, solver):
    d = six().dual()
    solution = RESTATED_DUALS[name](d, d.alpha).solve(solver)
    assert_six(solution)
    assert solution.objective == close(26 / 9 * (2 if name == "objective doubled" else 1))


def test_a_penalty_along_y_gives_the_intercept_of_liblinear():
    d = six().dual()
    solution = d.drop("balance").penalize("b", cp.square(d.y @ d.alpha) / 2).solve()
    assert_line(solution, 11 / 26, -29 / 26)
    assert solution.eps == close(np.array([8, 19, 22, 41, 0, 0]) / 26)
    assert [solution.M, solution.budget, solution.objective] == close([26 / 11, 45 / 13, 217 / 52])


def test_a_dual_with_a_foreign_quadratic_form_has_no_classifier():
    d = six().dual()
    Q = np.outer(SIX_Y, SIX_Y) * np.exp(-((SIX_X - SIX_X.T) ** 2))
    goal = cp.Maximize(cp.sum(d.alpha) - cp.quad_form(d.alpha, Q) / 2)
    solution = d.replace("objective", goal).solve()
    expected = optimum(Dual(SIX_X, SIX_Y, "radial", 1, cost=1), SIX_X)
    assert solution.objective == close(expected.objective)
    assert solution.alpha == close(expected.alpha)
    assert_no_classifier(solution)


def test_rows_on_other_variables_than_w_and_b_give_no_classifier():
    p, v, c = six(), cp.Variable(1, "v"), cp.Variable((), "c")
    p = p.replace("objective", cp.Minimize(cp.sum_squares(v) / 2 + cp.sum(p.eps)))
    solution = p.replace("margin", cp.multiply(p.y, c + SIX_X @ v) >= 1 - p.eps).solve()
    assert [solution.objective, *solution[v], solution[c]] == close([26 / 9, 2 / 3, -7 / 3])
    assert_no_classifier(solution)


@pytest.mark.parametrize("solver", [None, *SOLVERS])
def test_an_idle_row_leaves_the_intercept_at_the_midpoint(solver):
    d = fm.svm([0, 1, 3, 10], [-1, -1, 1, 1], cost=0.01)
    assert_line(d.add("idle", d.alpha <= 5).solve(solver), 0.12, -0.6)


@pytest.mark.parametrize("build", [fm.svc, fm.svm])
def test_constant_slack_does_not_hide_the_margin(build):
    x = [-50000, -20000, 0, 0, 20000, 70000]
    solution = build(x, [0, 0, 0, 1, 1, 1], cost=1).solve()
    assert [solution.M, solution.budget] == close([20000, 2])
    assert solution.support.tolist() == [1, 2, 3, 4]
    assert solution.decision_function([-40000, 100, 30000]) == pytest.approx(
        [-2, 0.005, 1.5], abs=1e-6
    )
    assert solution.predict([-10, 10]).tolist() == [0, 1]


@pytest.mark.parametrize("build", [fm.svc, fm.svm])
@pytest.mark.parametrize(("size", "cost"), [(1e4, 1), (1e4, 100), (1, 1e6), (1, 1e8)])
@pytest.mark.parametrize("degrees", [10, 40, 115])
def test_a_point_with_both_labels_leaves_the_hard_margin_of_the_rest(degrees, size, cost, build):
    """The nearest points of the classes' hulls are (±1, 0), and the twins lie between."""
    positive = [[1, 1], [1, -2], [2, 3], [4, -1], [1.5, 0], [0.25, 0.5]]
    negative = [[-1, 0], [-2, 2], [-3, -3], [-1.5, -1], [0.25, 0.5]]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = size * np.array([[cos, sin], [-sin, cos]])
    solution = build(np.vstack([positive, negative]) @ turn, [1] * 6 + [-1] * 5, cost=cost).solve()
    assert np.linalg.norm(solution.w * size - [cos, sin]) <= 1e-4
    assert solution.M == close(size, 1e-4)
    assert solution.support.tolist() == [0, 1, 5, 6, 10]
    new = np.array([[0.01, 3], [-0.01, -3], [2, 0]])
    assert solution.decision_function(new @ turn) == pytest.approx(new[:, 0], abs=1e-3)


@pytest.mark.parametrize("presolve", [True, False])
def test_tiny_columns_and_unbalanced_classes(presolve):
    rng = np.random.default_rng(1)
    y = np.repeat([-1.0, 1.0], [1600, 400])
    tiny = 1e-8 * (rng.standard_normal((2000, 2)) + (y > 0)[:, None])
    solution = fm.svc(tiny, y, cost=1).solve(presolve=presolve)
    expected = optimum(Dual(tiny, y, cost=1), tiny[:5], solution.alpha)
    assert np.linalg.norm(solution.w - expected.w) <= 1e-4 * expected.norm
    assert solution.M == close(1 / expected.norm, 1e-4)
    assert solution.predict(tiny[-5:]).tolist() == [-1] * 5


@pytest.mark.filterwarnings("ignore:.*sparse CVXPY expression")
@pytest.mark.parametrize(
    "first_only",
    [lambda: cp.Variable(3, sparsity=([0],)), lambda: cp.Variable((3, 3), diag=True)[0]],
    ids=["sparsity", "diag"],
)
def test_a_pattern_of_zeros_is_kept_or_refused(first_only):
    P = three_columns()
    with suppress(fm.NotApplicable, fm.UnsupportedSolver):
        assert_optimum(P.add("e", P.w == first_only()).solve(), 26 / 9, [2 / 3, 0, 0], -7 / 3)


@pytest.mark.parametrize("attribute", ["integer", "boolean"])
def test_only_the_listed_entries_are_whole(attribute):
    P = three_columns()
    choices = [by_cvxpy(lambda w, k=k: [w[0] == k]) for k in (0, 1)]
    best = min(choices, key=lambda choice: choice[0])
    assert best[0] == close(1.069444)
    with suppress(fm.NotApplicable, fm.UnsupportedSolver):
        assert_optimum(P.add("e", P.w == cp.Variable(3, **{attribute: [(0,)]})).solve(), *best)


def test_x_is_the_data_under_a_kernel():
    k = fm.svm(X, SIX_Y, kernel=fm.Polynomial(2), cost=1).primal()
    np.testing.assert_array_equal(k.X, X)
    group = k.X[:, 1] > 0.5
    fair = k.add("fair", cp.mean(k.f[group]) == cp.mean(k.f[~group]))
    f = fair.solve().decision_function(X)
    assert f[1:].mean() == close(f[0])


def test_a_row_on_the_entries_of_w_is_refused_under_a_kernel():
    k = fm.svm(X, SIX_Y, kernel=fm.Radial(1), cost=1).primal()
    with pytest.raises(fm.NotApplicable):
        k.add("s", k.w >= 0).solve()


@pytest.mark.parametrize("side", ["primal", "dual"])
def test_the_squared_hinge_on_a_wide_table_is_not_taken_for_the_hinge(side):
    wide, new = np.split(np.random.default_rng(0).standard_normal((70, 400)) / 20, [60])
    y = np.resize([-1.0, 1.0], 60)
    p, eps = fm.classifier(wide, y), cp.Variable(60, "eps")
    p = p.add("margin", margins(p) >= 1 - eps).penalize("loss", cp.sum_squares(eps))
    solution = (p.dual() if side == "dual" else p).solve()
    expected = optimum(Dual(wide, y, diagonal=1 / 2), new)
    assert solution.objective == close(expected.objective)
    assert solution.alpha == close(expected.alpha, 1e-5)
    assert_line(solution, expected.w, expected.b, new)


def test_a_blank_program_with_the_stock_rows_is_the_stock_classifier():
    p, eps = fm.classifier(SIX_X, SIX_Y), cp.Variable(6, nonneg=True)
    solution = p.add("fit", margins(p) + eps >= 1).penalize("loss", cp.sum(eps)).solve()
    assert_six(solution)
    assert solution[p.at(NEW_POINTS)] == close(solution.decision_function(NEW_POINTS))
