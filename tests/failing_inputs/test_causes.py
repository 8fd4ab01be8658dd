"""An unusual edit is solved, or refused for its true cause. No raw error reaches the user."""

from itertools import permutations

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from tests.failing_inputs.cases import (
    NEW_X,
    X,
    assert_line,
    assert_optimum,
    by_cvxpy,
    margins,
    six,
    six_printed,
    three_columns,
)
from tests.margins.support import SIX_Y, SOLVERS, close


@pytest.mark.parametrize("solver", [None, *SOLVERS])
@pytest.mark.parametrize("order", list(permutations(["high", "low"])), ids=" then ".join)
def test_a_conflict_names_both_rows(order, solver):
    p = six()
    rows = {"high": p.w <= 0.5, "low": p.w >= 1}
    for name in order:
        p = p.add(name, rows[name])
    with pytest.raises(fm.Infeasible, match=r"(?s)(?=.*'high')(?=.*'low')") as refusal:
        p.solve(solver)
    assert sorted(refusal.value.rows) == ["high", "low"]


@pytest.mark.parametrize("solver", [None, *SOLVERS])
@pytest.mark.parametrize("name", ["gain", None])
def test_an_unbounded_program_names_the_variable(name, solver):
    P, runaway = three_columns(), cp.Variable(name=name)
    with pytest.raises(fm.Unbounded, match=name) as refusal:
        P.add("low", P.w[0] >= 1).penalize("u", -runaway).solve(solver)
    assert refusal.value.variables == [runaway.name()]
    assert not isinstance(refusal.value, fm.UnboundedMargin)


def test_a_row_that_is_convex_by_a_variable_s_sign_is_solved():
    P = three_columns()
    solution = P.penalize("g", cp.square(cp.norm(P.w) + cp.Variable(nonneg=True))).solve()
    assert_optimum(solution, *by_cvxpy(penalty=cp.sum_squares))


def test_a_perspective_is_solved():
    """The least value of ‖w‖²/s + s is 2‖w‖."""
    P, s = three_columns(), cp.Variable(nonneg=True)
    solution = P.penalize("g", cp.perspective(cp.sum_squares(P.w), s) + s).solve()
    assert_optimum(solution, *by_cvxpy(penalty=lambda w: 2 * cp.norm(w)))


def test_a_power_cone_is_solved():
    P = three_columns()
    solution = P.add("e", cp.geo_mean(P.w + 2, approx=False) >= 2.6).solve()
    assert_optimum(solution, *by_cvxpy(lambda w: [cp.sum(cp.log(w + 2)) >= 3 * np.log(2.6)]))


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("radius", [0.6, 0.9])
def test_an_integer_beside_a_cone_is_solved(radius, column):
    """The only whole number within the radius is 0."""
    P = three_columns()
    ball = P.add("ball", cp.norm(P.w) <= radius)
    solution = ball.add("whole", P.w[column] == cp.Variable(integer=True)).solve()
    assert_optimum(solution, *by_cvxpy(lambda w: [cp.norm(w) <= radius, w[column] == 0]))


def indicator(P):
    return P.penalize("odd", cp.transforms.indicator([P.w[0] >= 1]))


def finite_set(P):
    return P.add("odd", cp.FiniteSet(P.w[0], [-2, 1, 3]))


def complex_variable(P):
    z = cp.Variable(complex=True)
    return P.add("odd", cp.real(z) == P.w[0]).add("disc", cp.abs(z - 2) <= 1)


@pytest.mark.parametrize(
    ("edit", "name"),
    [(indicator, "indicator"), (finite_set, "FiniteSet"), (complex_variable, "complex")],
)
def test_a_rare_construct_is_solved_or_refused_by_name(edit, name):
    """Each edit moves the first coefficient to 1."""
    try:
        solution = edit(three_columns()).solve()
    except (fm.NotApplicable, fm.UnsupportedSolver) as error:
        assert name.lower() in str(error).lower()
    else:
        assert_optimum(solution, *by_cvxpy(lambda w: [w[0] == 1]))


def test_a_squared_norm_in_a_printed_program_means_what_the_norm_does():
    q = fm.svc(X, SIX_Y, budget=3)
    squared = q.add("cap", cp.sum_squares(q.beta[:2]) <= 0.64).solve()
    plain = q.add("cap", cp.norm(q.beta[:2]) <= 0.8).solve()
    assert [squared.M, plain.M] == close([3.239865] * 2)
    assert [np.linalg.norm(squared.beta[:2]), np.linalg.norm(squared.beta)] == close([0.8, 1])
    assert squared.decision_function(NEW_X) == pytest.approx(
        plain.decision_function(NEW_X), abs=1e-3
    )


def test_slack_in_the_units_of_distance_is_convex_as_written():
    """Rows 1 and 4 lie on the margin, so M = 1.5β, and rows 2 and 3 spend 2(M + β/2) = 3."""
    q = six_printed()
    q = q.replace("norm", cp.sum_squares(q.beta) <= 1)
    solution = q.replace("margin", margins(q) >= q.M - q.eps).solve()
    assert [solution.objective, solution[q.M], *solution[q.beta]] == close([1.125, 1.125, 0.75])
    assert_line(solution, 2 / 3, -7 / 3)
