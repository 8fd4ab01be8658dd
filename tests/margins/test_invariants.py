"""What the mathematics guarantees, on generated data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group
from sklearn.svm import SVC

import formulations as fm
from benchmarks.references import least_slack
from tests.margins.support import SOLVERS, budgeted, close, costs, sample, tables

kernels = st.sampled_from([fm.Linear(), fm.Polynomial(2), fm.Polynomial(3, 0.5, 2), fm.Radial(0.7)])


def same_classifier(first, second, X, moved=None):
    expected = first.decision_function(X)
    assert second.decision_function(X if moved is None else moved) == pytest.approx(
        expected, abs=1e-6
    )


@given(budgeted())
def test_the_printed_rows_hold(problem):
    X, y, C = problem
    s = fm.svc(X, y, budget=C).solve()
    assert np.linalg.norm(s.beta) == close(1)
    assert (y * (s.beta0 + X @ s.beta) >= s.M * (1 - s.eps) - 1e-8 * s.M).all()
    assert (s.eps >= 0).all()
    assert s.eps.sum() <= C + 1e-8
    assert np.sum(s.predict(X) != y) <= C + 1e-8
    assert s.objective == close(s.M)


@given(tables(noise=0))
def test_the_hard_margin_is_the_distance_to_the_nearest_row(table):
    X, y = table
    s = fm.mmc(X, y).solve()
    distances = y * (s.beta0 + X @ s.beta)
    assert [distances[y > 0].min(), distances[y < 0].min()] == close([s.M, s.M])
    same_classifier(s, fm.svc(X, y, budget=0).solve(), X)


@given(tables())
def test_the_least_budget_is_a_linear_program(table):
    assert fm.budget_range(*table)[0] == close(least_slack(*table))


@given(budgeted(), st.floats(0.01, 0.9))
def test_the_margin_grows_with_the_budget(problem, share):
    X, y, C = problem
    larger = C + share * (fm.budget_range(X, y)[1] - C)
    assert fm.svc(X, y, budget=larger).solve().M > fm.svc(X, y, budget=C).solve().M


@given(tables(), costs, kernels)
def test_strong_duality_and_complementary_slackness(table, cost, kernel):
    X, y = table
    s = fm.svm(X, y, kernel=kernel, cost=cost).solve()
    a, margins = s.alpha * y, y * s.decision_function(X)
    squared_norm = a @ kernel(X, X) @ a
    assert squared_norm / 2 + cost * np.maximum(1 - margins, 0).sum() == close(s.objective)
    assert s.alpha.sum() - squared_norm / 2 == close(s.objective)
    assert s.alpha @ np.maximum(margins - 1, 0) <= 1e-7 * s.objective
    assert (cost - s.alpha) @ s.eps <= 1e-7 * s.objective
    assert s.program.primal().solve().objective == close(s.objective)


@given(budgeted())
def test_budget_and_cost_give_the_same_classifier(problem):
    X, y, C = problem
    budgeted = fm.svc(X, y, budget=C).solve()
    same_classifier(budgeted, fm.svc(X, y, cost=budgeted.cost).solve(), X)
    same_classifier(budgeted, fm.svm(X, y, budget=C).solve(presolve=False), X)
    assert C < 1e-6 or budgeted.constraints.loc["budget", "dual"] >= budgeted.cost * (1 - 1e-6)


@given(budgeted(), st.integers(0, 99), st.integers(-8, 8))
def test_rotation_shift_and_scale(problem, seed, exponent):
    X, y, C = problem
    rotation = ortho_group.rvs(X.shape[1], random_state=seed) if X.shape[1] > 1 else -np.eye(1)
    moved = (X @ rotation + seed) * 10.0**exponent
    C += 1e-3 * (fm.budget_range(X, y)[1] - C)  # Rounding moves the least budget a little.
    before, after = fm.svc(X, y, budget=C).solve(), fm.svc(moved, y, budget=C).solve()
    same_classifier(before, after, X, moved)
    assert after.M / 10.0**exponent == close(before.M)


@given(tables(), costs, kernels, st.randoms(use_true_random=False))
def test_row_order_and_label_swap(table, cost, kernel, random):
    X, y = table
    order = random.sample(range(len(y)), len(y))
    first = fm.svm(X, y, kernel=kernel, cost=cost).solve()
    second = fm.svm(X[order], -y[order], kernel=kernel, cost=cost).solve()
    assert -second.decision_function(X) == pytest.approx(first.decision_function(X), abs=1e-6)


@given(tables(), costs, kernels, st.integers(0, 99))
def test_weights_equal_repeated_rows(table, cost, kernel, seed):
    X, y = table
    counts = np.random.default_rng(seed).integers(4, size=len(y))
    counts[[y.argmin(), y.argmax()]] = 1
    repeated = fm.svm(X.repeat(counts, 0), y.repeat(counts), kernel=kernel, cost=cost).solve()
    weighted = fm.svm(X, y, kernel=kernel, cost=cost, sample_weight=counts)
    same_classifier(repeated, weighted.solve(), X)
    same_classifier(repeated, weighted.solve(presolve=False), X)


@given(tables(), kernels)
def test_kernels_are_symmetric_and_semidefinite(table, kernel):
    K = kernel(table[0], table[0])
    np.testing.assert_allclose(K, K.T, rtol=1e-12)
    assert np.linalg.eigvalsh(K)[0] >= -1e-12 * K.trace()


@given(budgeted(), st.sampled_from(["svc", "cost", "svm"]))
def test_solvers_agree(problem, form):
    X, y, C = problem
    C += 0.01 * (fm.budget_range(X, y)[1] - C)
    program = {
        "svc": fm.svc(X, y, budget=C),
        "cost": fm.svc(X, y, cost=1),
        "svm": fm.svm(X, y, kernel=fm.Radial(1), budget=C),
    }[form]
    first = program.solve()
    for solver in SOLVERS:
        other = program.solve(solver)
        assert other.solver == solver
        same_classifier(first, other, X)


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
