"""The primal and the dual, the budget and the cost, and each solver give one classifier."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

import formulations as fm
from tests.margins.support import SOLVERS, close, sample
from tests.oracles.exact import Dual, optimum
from tests.properties.readings import assert_same_classifier
from tests.properties.strategies import (
    budgeted,
    costs,
    every_solver,
    fewer_examples,
    kernels,
    new_rows,
    tables,
)


@every_solver
@fewer_examples
@given(tables(), costs, kernels)
def test_strong_duality(solver, table, cost, kernel):
    X, y = table
    program = fm.svm(X, y, kernel=kernel, cost=cost)
    s = program.solve(solver)
    a, slack = s.alpha * y, np.maximum(1 - y * s.decision_function(X), 0)
    squared_norm = a @ kernel(X, X) @ a
    assert squared_norm / 2 + cost * slack.sum() == close(s.objective)
    assert s.alpha.sum() - squared_norm / 2 == close(s.objective)
    assert program.primal().solve(solver).objective == close(s.objective)


@every_solver
@fewer_examples
@given(tables(), costs, kernels)
def test_complementary_slackness(solver, table, cost, kernel):
    X, y = table
    s = fm.svm(X, y, kernel=kernel, cost=cost).solve(solver)
    assert s.alpha @ np.maximum(y * s.decision_function(X) - 1, 0) <= 1e-7 * s.objective
    assert (cost - s.alpha) @ s.eps <= 1e-7 * s.objective


@every_solver
@fewer_examples
@given(tables(), costs)
def test_the_multipliers_of_the_primal_solve_the_dual(solver, table, cost):
    X, y = table
    s = fm.svc(X, y, cost=cost).solve(solver)
    assert 0 <= s.alpha.min() <= s.alpha.max() <= cost * (1 + 1e-7)
    assert [*(s.alpha * y @ X), s.alpha @ y] == pytest.approx([*s.w, 0], abs=1e-7 * s.alpha.sum())


@every_solver
@fewer_examples
@given(budgeted())
def test_budget_and_cost_agree(solver, problem):
    X, y, C = problem
    s = fm.svc(X, y, budget=C).solve(solver)
    assert_same_classifier(s, fm.svc(X, y, cost=s.cost).solve(solver), X)
    assert C < 1e-6 or s.constraints.loc["budget", "dual"] >= s.cost * (1 - 1e-6)


@every_solver
@fewer_examples
@given(budgeted())
def test_the_dual_of_a_budget_gives_the_printed_classifier(solver, problem):
    X, y, C = problem
    dual = fm.svm(X, y, budget=C).solve(solver, presolve=False)
    assert_same_classifier(fm.svc(X, y, budget=C).solve(solver), dual, X)


@every_solver
@fewer_examples
@given(tables(), costs, st.sampled_from([fm.svc, fm.svm]))
def test_the_classifier_is_the_exact_one(solver, table, cost, build):
    X, y = table
    s, exact = build(X, y, cost=cost).solve(solver), optimum(Dual(X, y, cost=cost), new_rows(X))
    assert s.decision_function(new_rows(X)) == pytest.approx(exact.f, abs=1e-6)
    assert np.linalg.norm(s.w - exact.w) <= 1e-4 * exact.norm + 1e-12
    assert s.certificate.distance <= 1e-4


@pytest.mark.parametrize("solver", SOLVERS)
@fewer_examples
@given(budgeted(lowest=1), st.sampled_from(["printed", "cost", "radial"]))
def test_solvers_agree(solver, problem, form):
    X, y, C = problem
    program = {
        "printed": fm.svc(X, y, budget=C),
        "cost": fm.svc(X, y, cost=1),
        "radial": fm.svm(X, y, kernel=fm.Radial(1), budget=C),
    }[form]
    named = program.solve(solver)
    assert named.solver in (solver, "POLISH")
    assert solver in named.trace["method"].tolist()
    assert_same_classifier(program.solve(), named, X)


@given(tables(), kernels)
def test_kernels_are_symmetric_and_semidefinite(table, kernel):
    K = kernel(table[0], table[0])
    np.testing.assert_allclose(K, K.T, rtol=1e-12)
    assert np.linalg.eigvalsh(K)[0] >= -1e-12 * K.trace()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("kernel", "same"),
    [
        (fm.Linear(), {"kernel": "linear"}),
        (fm.Radial(0.5), {"kernel": "rbf", "gamma": 0.5}),
        (fm.Polynomial(2, 0.5), {"kernel": "poly", "degree": 2, "gamma": 0.5, "coef0": 1}),
    ],
)
def test_scikit_learn_agrees_where_it_is_accurate(seed, kernel, same):
    X, y = sample(seed)
    expected = SVC(C=0.5, tol=1e-10, **same).fit(X, y).decision_function(X)
    found = fm.svm(X, y, kernel=kernel, cost=0.5).solve().decision_function(X)
    assert found == pytest.approx(expected, abs=1e-5)  # libsvm holds K in float32.
