"""Unusual spellings and degenerate optima give what the plain program gives."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import formulations as fm
from formulations import edits
from tests.margins.support import SOLVERS, derived_back, sample

X, y = sample(n=20)
X[1], y[1] = X[0], -y[0]  # A row with both labels.
NEW = sample(1, n=6)[0]
SOME = np.r_[1:20:2, 0:20:2]


def same(first, second):
    assert first.decision_function(NEW) == pytest.approx(second.decision_function(NEW), abs=1e-6)


def hinges(*margins):
    return sum(cp.sum(cp.pos(1 - margin)) for margin in margins)


@pytest.mark.parametrize(
    "loss",
    [
        lambda p: hinges((y[:, None] * X) @ p.w + y * p.b),
        lambda p: hinges(p.w @ (X.T * y) + y * p.b),
        lambda p: hinges(X[y > 0] @ p.w + p.b, -X[y < 0] @ p.w - p.b),
        lambda p: hinges((y[:, None] * X)[SOME] @ p.w + y[SOME] * p.b),
        lambda p: hinges(((3 * y[:, None] * X) @ p.w + 3 * y * p.b) / 3),
        lambda p: cp.sum(cp.scalene(1 - cp.multiply(p.y, p.f), 1, 0)),
    ],
)
def test_the_hinge_loss_has_a_margin_and_a_dual_that_predicts(loss):
    blank, stock = fm.classifier(X, y), fm.svc(X, y, cost=1).solve()
    p = blank.penalize("loss", loss(blank))
    for s in p.solve(), p.dual().solve():
        same(s, stock)
        assert [s.M, s.cost] == pytest.approx([stock.M, 1])


def test_rows_of_a_sparse_table_are_recognised():
    blank = fm.classifier(sp.csr_array(X), y)
    p = blank.penalize("loss", hinges(sp.csr_array(y[:, None] * X) @ blank.w + y * blank.b))
    same(p.dual().solve(), fm.svc(X, y, cost=1).solve())


def test_the_dual_blames_a_centred_copy_of_x():
    blank = fm.classifier(X, y)
    p = blank.penalize("loss", hinges(cp.multiply(y, (X - X.mean(axis=0)) @ blank.w + blank.b)))
    for refused in lambda: p.dual().solve().predict(NEW), lambda: derived_back(p):
        with pytest.raises(fm.NotApplicable, match="centred or rescaled copy of X"):
            refused()


@pytest.mark.parametrize("largest", [cp.norm_inf, cp.max])
@pytest.mark.parametrize("tuning", [{"cost": 1}, {"budget": 12}], ids=str)
def test_a_box_may_be_a_cap_on_the_largest_alpha(tuning, largest):
    d = fm.svm(X, y, kernel=fm.Radial(0.5), **tuning)
    cap = d.cost if "cost" in tuning else d.lam
    stock, s = d.solve(), d.replace("box", largest(d.alpha) <= cap).solve()
    same(s, stock)
    assert [s.M, s.cost, s.duals["box"]] == pytest.approx([stock.M, stock.cost, stock.budget])
    assert s.kkt.residual.max() < 1e-7


@pytest.mark.parametrize("on_b", [lambda b: 5 * b, lambda b: 5 * b + cp.square(b - 2)])
@pytest.mark.parametrize("factor", [1, 2, -1])
def test_a_replaced_objective_keeps_a_detectors_level_out_of_b(factor, on_b):
    blank = fm.detector(X, kernel=fm.Radial(0.5))
    p = blank.penalize("loss", hinges(blank.f) + on_b(blank.b))
    d = p.dual()
    goal = (cp.Maximize if factor > 0 else cp.Minimize)(factor * d["objective"].expr)
    same(d.replace("objective", goal).solve(), p.solve())


def test_a_constant_added_to_a_detectors_dual_moves_nothing():
    d = fm.one_class(X, nu=0.33, kernel=fm.Radial(0.5)).dual()
    same(
        d.replace("objective", cp.Maximize(d["objective"].expr + cp.sum(d.alpha))).solve(),
        d.solve(),
    )


@pytest.mark.parametrize("offsets", [lambda u: u[0], lambda u: u[(y > 0) * 1]], ids=["one", "two"])
def test_entries_of_a_vector_cannot_stand_in_for_the_intercept(offsets):
    blank, u = fm.classifier(X, y), cp.Variable(2, "u")
    p = blank.penalize("loss", hinges(cp.multiply(y, X @ blank.w + offsets(u))) + cp.sum_squares(u))
    with pytest.raises(fm.NotApplicable, match=r"stand in for b \(see 'u'\)"):
        p.solve().predict(NEW)


def test_kernel_ridge_regression_at_a_high_cost():
    random, kernel = np.random.default_rng(1), fm.Radial(0.5)
    rows = random.normal(size=(200, 2))
    target = np.sin(rows[:, 0]) + 0.1 * random.normal(size=200)
    p = fm.regressor(rows, target, kernel=kernel)
    s = p.penalize("loss", 1e6 * cp.sum_squares(p.y - p.f)).solve()
    system = np.block(
        [[kernel(rows, rows) + np.eye(200) / 2e6, np.ones((200, 1))], [np.ones(200), 0]]
    )
    *a, b = np.linalg.solve(system, np.r_[target, 0])
    assert s.predict(NEW[:, :2]) == pytest.approx(kernel(NEW[:, :2], rows) @ a + b, abs=1e-5)


def test_a_budget_that_just_pays_for_no_slope_is_refused_by_name():
    p = fm.svc([-1, -2, 0, -1, -1, -2, 0, -3], [-1, 1, 1, 1, -1, 1, -1, -1], budget=8)
    with pytest.raises(fm.UnboundedMargin):
        edits.Sign({0: -1})(p).convex().solve()


@pytest.mark.parametrize("lam", [0.004, 0.005, 0.0051])
@pytest.mark.parametrize("solver", [None, *SOLVERS])
def test_a_flat_f_has_every_row_on_or_inside_its_margin(solver, lam):
    p = fm.hinge(
        [1, -1.5, 1, 1], [-1, 1, 1, 1], lam=lam, kernel=fm.Radial(0.7), sample_weight=[1, 1, 2, 1]
    )
    s = edits.Require([[0.25]], [1])(p).solve(solver)
    assert s.M == np.inf
    assert s.observations.position.tolist() == ["misclassified", *["on margin"] * 3]


@pytest.mark.parametrize("solver", [None, *SOLVERS])
def test_a_squared_hinge_gives_no_multiplier_to_a_row_that_only_touches_the_margin(solver):
    """The rows ±1 give w = 400/401 and α = 200/401, which puts the third on the margin."""
    blank = fm.classifier([-1, 1, 401 / 400], [-1, 1, 1])
    shortfall = cp.pos(1 - cp.multiply(blank.y, blank.f))
    s = blank.penalize("loss", 100 * cp.sum_squares(shortfall)).solve(solver)
    assert s.alpha == pytest.approx([200 / 401, 200 / 401, 0], abs=1e-8)
    assert s.support.tolist() == [0, 1, 2]
