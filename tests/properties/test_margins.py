"""What the rows of the printed programs promise about their solutions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formulations as fm
from tests.margins.support import close
from tests.oracles.references import least_slack
from tests.properties.strategies import (
    budgeted,
    every_solver,
    fewer_examples,
    new_rows,
    separable,
    tables,
)


@every_solver
@fewer_examples
@given(budgeted())
def test_margin_feasibility(solver, problem):
    X, y, C = problem
    s = fm.svc(X, y, budget=C).solve(solver)
    assert (y * (s.beta0 + X @ s.beta) >= s.M * (1 - s.eps) - 1e-8 * s.M).all()


@every_solver
@fewer_examples
@given(budgeted())
def test_unit_norm(solver, problem):
    X, y, C = problem
    s = fm.svc(X, y, budget=C).solve(solver)
    assert np.linalg.norm(s.beta) == close(1)
    assert [s.objective, 1 / np.linalg.norm(s.w)] == close([s.M, s.M])


@every_solver
@fewer_examples
@given(budgeted())
def test_slack_is_not_negative(solver, problem):
    X, y, C = problem
    assert (fm.svc(X, y, budget=C).solve(solver).eps >= 0).all()


@every_solver
@fewer_examples
@given(budgeted())
def test_slack_is_within_the_budget(solver, problem):
    X, y, C = problem
    s = fm.svc(X, y, budget=C).solve(solver)
    assert s.eps.sum() <= C + 1e-8
    assert s.budget == close(s.eps.sum())


@every_solver
@fewer_examples
@given(budgeted())
def test_errors_are_at_most_the_budget(solver, problem):
    X, y, C = problem
    s = fm.svc(X, y, budget=C).solve(solver)
    assert max(np.sum(s.predict(X) != y), s.errors) <= C + 1e-8


@every_solver
@fewer_examples
@given(separable())
def test_the_hard_margin_is_the_distance_to_the_nearest_row_of_each_class(solver, table):
    X, y = table
    s = fm.mmc(X, y).solve(solver)
    distances = y * (s.beta0 + X @ s.beta)
    assert [distances[y > 0].min(), distances[y < 0].min()] == close([s.M, s.M])


@every_solver
@fewer_examples
@given(separable())
def test_a_budget_of_zero_is_the_hard_margin(solver, table):
    new = new_rows(table[0])
    expected = fm.mmc(*table).solve(solver).decision_function(new)
    found = fm.svc(*table, budget=0).solve(solver).decision_function(new)
    assert found == pytest.approx(expected, abs=1e-6)


@every_solver
@fewer_examples
@given(budgeted(), st.integers(1, 90))
def test_the_margin_grows_with_the_budget(solver, problem, percent):
    X, y, C = problem
    larger = C + percent / 100 * (2 * min(np.sum(y > 0), np.sum(y < 0)) - C)
    assert fm.svc(X, y, budget=larger).solve(solver).M > fm.svc(X, y, budget=C).solve(solver).M


@given(tables())
def test_the_least_budget_is_a_linear_program(table):
    assert fm.budget_range(*table)[0] == close(least_slack(*table))
