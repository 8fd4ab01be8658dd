"""What the sources claim for the other members of the family."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formulations as fm
from tests.properties.readings import assert_same_classifier
from tests.properties.strategies import (
    cells,
    costs,
    counts,
    every_solver,
    fewer_examples,
    kernels,
    tables,
)

shares = st.integers(1, 20).map(lambda steps: steps / 20)
# A row is outside only if it is further out than this, so that rounding decides nothing.
CLEARLY = 1e-6


def assert_nu_lies_between(nu, weights, is_outside, support):
    assert weights @ is_outside <= nu * weights.sum() + 1e-9
    assert weights[support].sum() >= nu * weights.sum() - 1e-9


@every_solver
@fewer_examples
@given(tables(), costs, kernels)
def test_equation_9_25_is_the_support_vector_classifier(solver, table, cost, kernel):
    X, y = table
    as_loss = fm.hinge(X, y, lam=1 / (2 * cost), kernel=kernel).solve(solver)
    classifier = fm.svm(X, y, cost=cost, kernel=kernel).solve()
    assert_same_classifier(classifier, as_loss, X)
    assert [as_loss.cost, as_loss.objective] == pytest.approx([cost, classifier.objective / cost])


@every_solver
@fewer_examples
@given(tables(), shares, st.sampled_from([fm.Linear(), fm.Radial(0.7)]), st.data())
def test_nu_bounds_a_classifiers_errors_and_support_vectors(solver, table, share, kernel, data):
    (X, y), weights = table, data.draw(counts(len(table[1])))
    least, most = np.array(fm.budget_range(X, y, weights, kernel)) / weights.sum()
    p = fm.nu_svc(
        X, y, nu=min(least + share * (most - least), 1), kernel=kernel, sample_weight=weights
    )
    if least > most - 1e-9:
        with pytest.raises(fm.BudgetTooSmall, match="No ν works"):
            p.solve(solver)
        return
    s = p.solve(solver)
    assert_nu_lies_between(p.nu.value, weights, s.eps > CLEARLY, s.support)


@every_solver
@fewer_examples
@given(tables(), shares, costs, kernels, st.data())
def test_nu_bounds_the_rows_outside_a_tube(solver, table, nu, cost, kernel, data):
    X, n = table[0], len(table[0])
    y, weights = X[:, 0] + data.draw(cells(n)), data.draw(counts(n))
    s = fm.svr(X, y, cost=cost, nu=nu, kernel=kernel, sample_weight=weights).solve(solver)
    assert_nu_lies_between(nu, weights, np.abs(y - s.f) > s["tube"] + CLEARLY, s.support)


@every_solver
@fewer_examples
@given(tables(), shares, st.sampled_from([fm.Polynomial(2), fm.Radial(0.7)]), st.data())
def test_nu_bounds_a_detectors_outliers_and_support_vectors(solver, table, nu, kernel, data):
    X, weights = table[0], data.draw(counts(len(table[0])))
    s = fm.one_class(X, nu=nu, kernel=kernel, sample_weight=weights).solve(solver)
    assert_nu_lies_between(nu, weights, s.predict(X) < 0, s.support)
