"""An edit's bound is in margins, whatever the rows mean by eps and wherever they put the margin."""

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from formulations import edits
from tests.problems.support import near

rng = np.random.default_rng(0)
N = 60
X, NEW = rng.normal(size=(N, 2)), rng.normal(size=(5, 2))
Y = np.where(X @ [1, -1] + rng.normal(size=N) > 0.8, 1, -1)
THREE = np.argmax(np.c_[X, -X.sum(axis=1)] + 0.6 * rng.normal(size=(N, 3)), axis=1)


def by_hand(loss):
    """Decision values of the classifier whose mean slack in class +1 is at most 0.1."""
    w, b, eps = cp.Variable(2), cp.Variable(), cp.Variable(N, nonneg=True)
    rows = [cp.multiply(Y, X @ w + b) >= 1 - eps, cp.mean(eps[Y > 0]) <= 0.1]
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss(eps)), rows).solve(solver="CLARABEL")
    return NEW @ w.value + b.value


def scaled_dual(factor):
    d = fm.svm(X, Y, cost=1)
    return d.replace("objective", cp.Maximize(factor * d["objective"].expr))


def ridge_dual():
    d = fm.svm(X, Y, cost=1)
    return d.drop("box").penalize("ridge", cp.sum_squares(d.alpha) / 4)


def squares_without_a_sign():
    p = fm.svc(X, Y, cost=1).drop("slack")
    return p.replace("objective", cp.Minimize(cp.sum_squares(p.w) / 2 + cp.sum_squares(p.eps)))


def cheaper_second_slack():
    p, eta = fm.svc(X, Y, cost=2), cp.Variable(N, "eta", nonneg=True)
    p = p.replace("margin", cp.multiply(p.y, p.f) >= 1 - p.eps - eta)
    return p.penalize("second", cp.sum(eta))


def margin_at_two():
    """With w, b and eps all doubled, this is four times the stock program with a cost of 1."""
    p = fm.svc(X, Y, cost=2)
    return p.replace("margin", cp.multiply(p.y, p.f) >= 2 - p.eps)


@pytest.mark.parametrize(
    ("program", "loss"),
    [
        (lambda: scaled_dual(1 / N), cp.sum),
        (lambda: scaled_dual(2), cp.sum),
        (cheaper_second_slack, cp.sum),
        (margin_at_two, cp.sum),
        (ridge_dual, cp.sum_squares),
        (squares_without_a_sign, cp.sum_squares),
    ],
)
@pytest.mark.parametrize(
    "edit", [edits.NeymanPearson(1, 0.1), edits.ClassBudgets({1: 0.1 * (Y > 0).sum()})]
)
def test_a_cap_on_slack_is_a_cap_on_the_shortfall(program, loss, edit):
    assert edit(program()).solve().decision_function(NEW) == near(by_hand(loss))


@pytest.mark.parametrize("edit", [edits.Require([[-1, 0]], [1], 0.5), edits.Fairness(0, 0.1)])
def test_a_bound_on_f_follows_the_level_of_the_margin(edit):
    expected = edit(fm.svc(X, Y, cost=1)).solve().decision_function(NEW)
    assert edit(margin_at_two()).solve().decision_function(NEW) == near(expected)


def test_a_cap_is_refused_where_slack_of_several_classes_is_in_other_units():
    p = fm.multiclass(X, THREE, cost=1).dual()
    p = p.replace("objective", cp.Maximize(p["objective"].expr / N))
    with pytest.raises(fm.NotApplicable, match="Make this edit first"):
        edits.NeymanPearson(1, 0.2)(p)


def test_total_slack_adds_slack_of_two_shapes():
    d = fm.multiclass(X, THREE, cost=1).dual()
    p = d.add("idle", d.alpha <= 99).primal()
    s = p.solve()
    assert s[p.total_slack()] == near(s["eps"].sum() + s["eps_star"].sum())


def test_the_multiplier_of_an_idle_row_is_not_taken_for_the_level_of_a_nu_classifier():
    d = fm.nu_svc(X, Y, nu=0.4).dual()
    p = d.add("idle", cp.sum(d.alpha) <= 1).primal()
    assert p.solve().decision_function(NEW) == near(d.solve().decision_function(NEW))
