"""Changes to the data that leave the classifier as it is."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formulations as fm
from tests.margins.support import close
from tests.properties.readings import assert_same_classifier
from tests.properties.strategies import (
    budgeted,
    cells,
    costs,
    counts,
    every_solver,
    fewer_examples,
    kernels,
    new_rows,
    tables,
)


def assert_follows_the_rows(solver, problem, move, stretch=1.0):
    """Rounding moves the least budget a little, so ``problem`` must lie above it."""
    X, y, C = problem
    before, after = (fm.svc(rows, y, budget=C).solve(solver) for rows in (X, move(X)))
    assert_same_classifier(before, after, X, move)
    assert after.M / stretch == close(before.M)


@every_solver
@fewer_examples
@given(budgeted(lowest=1), cells((4, 4)))
def test_invariance_to_rotation(solver, problem, square):
    p = problem[0].shape[1]
    rotation = np.linalg.qr(square[:p, :p] + 0.25)[0]
    assert_follows_the_rows(solver, problem, lambda X: X @ rotation)


@every_solver
@fewer_examples
@given(budgeted(lowest=1), cells(4), st.integers(0, 4))
def test_invariance_to_shift(solver, problem, direction, exponent):
    shift = direction[: problem[0].shape[1]] * 10.0**exponent
    assert_follows_the_rows(solver, problem, lambda X: X + shift)


@every_solver
@fewer_examples
@given(budgeted(lowest=1), st.integers(-8, 8), st.integers(0, 99))
def test_invariance_to_scale(solver, problem, exponent, origin):
    unit = 10.0**exponent
    assert_follows_the_rows(solver, problem, lambda X: (X + origin) * unit, unit)


@every_solver
@fewer_examples
@given(tables(), costs, kernels, st.data())
def test_invariance_to_row_order(solver, table, cost, kernel, data):
    X, y = table
    order = data.draw(st.permutations(range(len(y))))
    first = fm.svm(X, y, kernel=kernel, cost=cost).solve(solver)
    second = fm.svm(X[order], y[order], kernel=kernel, cost=cost).solve(solver)
    assert_same_classifier(first, second, X)
    assert sorted(order[row] for row in second.support) == first.support.tolist()


@every_solver
@fewer_examples
@given(tables(), costs, kernels)
def test_swapping_the_labels_negates_f(solver, table, cost, kernel):
    X, y = table
    first, second = (fm.svm(X, s * y, kernel=kernel, cost=cost).solve(solver) for s in (1, -1))
    rows = np.vstack([X, new_rows(X)])
    assert -second.decision_function(rows) == pytest.approx(first.decision_function(rows), abs=1e-6)


@every_solver
@fewer_examples
@given(tables(), costs, kernels, st.booleans(), st.data())
def test_weights_equal_repeated_rows(solver, table, cost, kernel, presolve, data):
    X, y = table
    times = data.draw(counts(len(y)))
    repeated = fm.svm(X.repeat(times, 0), y.repeat(times), kernel=kernel, cost=cost).solve(solver)
    weighted = fm.svm(X, y, kernel=kernel, cost=cost, sample_weight=times).solve(solver, presolve)
    assert_same_classifier(repeated, weighted, X)
    assert weighted.objective == close(repeated.objective)
