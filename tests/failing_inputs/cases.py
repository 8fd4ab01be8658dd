"""The small programs that these tests edit, and what their solutions should say."""

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from tests.margins.support import SIX_X, SIX_Y, close

X = np.array([[1, 0, 2], [2, 1, 0], [3, 3, 1], [4, 1, 3], [5, 2, 0], [6, 4, 1.0]])
NEW_X = np.array([[0, 0, 0], [2.5, 3, 0], [7, 0, 4], [9, 5, 1], [-3, 1, 1.0]])
NEW_POINTS = np.array([-10, 0, 2.2, 3.4, 3.6, 5.5, 20])


def six():
    return fm.svc(SIX_X, SIX_Y, cost=1)


def six_printed():
    return fm.svc(SIX_X, SIX_Y, budget=3)


def three_columns():
    return fm.svc(X, SIX_Y, cost=1)


def margins(program):
    return cp.multiply(program.y, program.f)


def assert_line(solution, w, b, points=NEW_POINTS):
    """The classifier is f(x) = b + x·w, with labels of -1 and +1."""
    f = b + np.reshape(points, (len(points), -1)) @ np.ravel(w)
    assert [*solution.w, solution.b] == pytest.approx([*np.ravel(w), b], rel=1e-5, abs=1e-7)
    assert solution.decision_function(points) == pytest.approx(f, rel=1e-5, abs=1e-5)
    assert solution.predict(points).tolist() == np.sign(f).tolist()


def assert_six(solution, cost=1.0):
    """Every quantity of the six points, whose line is the same at any cost from 1/6 upwards.

    Rows 2 and 3 have α = cost. Rows 1 and 4 lie on the margin, and w = Σαyx gives their α.
    """
    assert_line(solution, 2 / 3, -7 / 3)
    free = (2 / 3 + cost) / 3
    assert [solution.M, *solution.beta, solution.beta0] == close([1.5, 1, -3.5])
    assert [solution.cost, solution.budget] == close([cost, 8 / 3])
    assert solution.eps == close([0, 0, 4 / 3, 4 / 3, 0, 0])
    assert solution.alpha == close([0, free, cost, cost, free, 0])
    assert (solution.support.tolist(), solution.errors) == ([1, 2, 3, 4], 2)
    assert solution.observations["distance"].tolist() == close([2.5, 1.5, -0.5, -0.5, 1.5, 2.5])
    places = ["outside margin", "on margin", "misclassified"]
    assert solution.observations["position"].tolist() == places + places[::-1]


def assert_refused(solution, *quantities):
    """Each quantity raises, and the tables leave it out."""
    for name in quantities:
        with pytest.raises(fm.NotApplicable):
            getattr(solution, name)
    assert not set(quantities) & {*solution.figures(), *solution.summary().index}


def assert_no_classifier(solution):
    for method in (solution.predict, solution.decision_function):
        with pytest.raises(fm.NotApplicable):
            method(NEW_POINTS)
    assert_refused(solution, "w", "b", "beta", "M", "errors")


def by_cvxpy(rows=lambda w: [], penalty=lambda w: 0):
    """The objective, w and b of `three_columns` with more rows on w, by CVXPY alone.

    The optimal intercepts lie between the middle two kinks of the hinges, and b is the midpoint.
    """
    w, b = cp.Variable(3), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(SIX_Y, X @ w + b)))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss + penalty(w)), rows(w))
    return problem.solve("SCS", eps=1e-10), w.value, np.median(SIX_Y - X @ w.value)


def assert_optimum(solution, objective, w, b):
    """A solution on `X` has this objective, and this classifier to the certified 1e-4."""
    assert solution.objective == close(objective)
    assert np.linalg.norm(solution.w - w) <= 1e-4 * np.linalg.norm(w)
    assert solution.decision_function(NEW_X) == pytest.approx(NEW_X @ w + b, abs=1e-3)
    assert solution.predict(NEW_X).tolist() == np.sign(NEW_X @ w + b).tolist()
