"""The kernel fast path against the whole program, the kernels' formulas and scikit-learn."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

import formulations as fm
from formulations.core.limits import Job, OutOfTime
from formulations.kernels import products as gram
from formulations.kernels.products import KernelMatrix
from formulations.margins import causes
from formulations.solve import solved
from formulations.solving import plan
from formulations.solving.conic.solvers import installed_solvers
from formulations.solving.kernel import iterative, low_rank
from formulations.solving.kernel import path as kernel_path

TILED = {"products.STORED_ROWS": 0, "products.TILE_ENTRIES": 256, "products.TILE_COLUMNS": 16}
GROWING = TILED | {"working_set.FIRST": 6, "decomposition.FIRST": 6}
MODELLED = GROWING | {"decomposition.FEW": 4, "low_rank.RANK": 8, "low_rank.PART": 16}
ITERATIVE = MODELLED | {
    "decomposition.STORED": 8,
    "passes.STORED": 8,
    "iterative.FACTORISED": 4,
    "iterative.ROWS_PER_STEP": 1,
}
THRESHOLDS = {
    "stored": {},
    "growing": GROWING,
    "modelled": MODELLED,
    "triangle": ITERATIVE | {"iterative.STRIP": 4, "iterative.SHARED_FROM": 16},
    "nothing held": ITERATIVE | {"iterative.MAX_HELD": 0},
}
KINDS = ["plain", "duplicated", "heavy-tailed", "offset", "sparse", "unbalanced"]
seeds = st.integers(0, 2**32 - 1)


def lower(patch, thresholds):
    for name, value in thresholds.items():
        folder = "kernels" if name.startswith("products") else "solving.kernel"
        patch.setattr(f"formulations.{folder}.{name}", value)


def table(seed, n, p, kind="plain"):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    y = X[:, 0] ** 2 + rng.standard_normal(n) > (3 if kind == "unbalanced" else 1)
    y[:2] = False, True
    changed = {
        "duplicated": X[rng.integers(n // 2, size=n)],  # Some copies are in both classes.
        "heavy-tailed": X / np.abs(rng.standard_normal((n, 1))),
        "offset": X + 1e6,
        "sparse": sp.csr_array(X * (rng.random((n, p)) < 0.6)),
    }
    return changed.get(kind, X), y


def decomposed(program, memory=None, **settings):
    """The fast path alone, so that no fallback hides its failure."""
    job = Job(memory={} if memory is None else memory, **settings)

    def methods(self):
        yield self._decomposed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan.Plan, "methods", methods)
        patch.setattr(causes, "explain", lambda forms, job, failure: failure)
        return solved(program, job)


def laplacian(A, B):
    return np.exp(-np.abs(A[:, None] - B).sum(axis=2))


@pytest.mark.parametrize("thresholds", THRESHOLDS)
@given(seeds, st.sampled_from(KINDS), st.integers(1, 6), st.integers(-2, 2), st.booleans())
def test_equals_the_whole_program(thresholds, seed, kind, p, digits, weighted):
    X, y = table(seed, 50, p, kind)
    weights = np.r_[1, 1, np.random.default_rng(seed).integers(4, size=48)] if weighted else None
    arguments = {"kernel": fm.Radial(1 / p), "sample_weight": weights}
    program = fm.svm(X, y, cost=10.0**digits, **arguments)
    whole = program.solve(presolve=False)
    with pytest.MonkeyPatch.context() as patch:
        lower(patch, THRESHOLDS[thresholds])
        fast = decomposed(program)
    assert fast.objective == pytest.approx(whole.objective, rel=1e-7)
    assert fast.decision_function(X) == pytest.approx(whole.decision_function(X), abs=1e-4)


@pytest.mark.parametrize("thresholds", THRESHOLDS)
@pytest.mark.parametrize("kernel", [fm.Radial(1), fm.Polynomial(4, 0.3), laplacian])
@pytest.mark.parametrize("budget", [0, 5, 20])
def test_budgets_equal_the_whole_program(monkeypatch, thresholds, kernel, budget):
    program = fm.svm(*table(0, 50, 5), kernel=kernel, budget=budget)
    whole = program.solve(presolve=False)
    lower(monkeypatch, THRESHOLDS[thresholds])
    fast = decomposed(program)
    assert fast.M == pytest.approx(whole.M, rel=1e-7)
    assert fast.support.tolist() == whole.support.tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gamma", [1e-6, 1, 1e6])
@pytest.mark.parametrize("cost", [1e-4, 1, 1e6])
def test_extremes_are_certified(kind, gamma, cost):
    decomposed(fm.svm(*table(1, 80, 2, kind), kernel=fm.Radial(gamma), cost=cost))


@given(seeds, st.sampled_from(KINDS), st.integers(-3, 4), st.booleans())
def test_tiles_equal_the_formulas(seed, kind, digits, radial):
    X, _ = table(seed, 60, 3, kind)
    kernel = fm.Radial(10.0**digits) if radial else fm.Polynomial(1 + seed % 4, 10.0**digits)
    plain, a, rows = kernel(X, X), np.cos(np.arange(60)), np.arange(59, 0, -2)
    size = np.sqrt(np.outer(plain.diagonal(), plain.diagonal()))
    with pytest.MonkeyPatch.context() as patch:
        lower(patch, TILED)
        K = KernelMatrix(kernel, X, X)
        assert K.diagonal == pytest.approx(plain.diagonal())
        assert (abs(K.block(rows, np.arange(60)) - plain[rows]) <= 1e-9 * size[rows]).all()
        assert (abs(K.times(a) - plain @ a) <= 1e-9 * size @ abs(a)).all()
        single = K.product(rows, np.arange(60), a, np.float32)
        assert (abs(single - plain[rows] @ a) <= 1e-3 * size[rows] @ abs(a)).all()
        factors = sp.csr_array(np.eye(3)[np.arange(60) // 20] * a[:, None])
        assert (abs(K.times(factors) - plain @ factors) <= 1e-9 * size @ abs(factors)).all()


def test_far_rows_keep_their_digits():
    X = np.r_[table(0, 100, 2)[0], [[1e7, 1e7], [1e7 + 0.5, 1e7]]]
    K, a = KernelMatrix(fm.Radial(1), X, X), np.ones(102)
    assert K.tiles.far.tolist() == [100, 101]
    assert K.times(a) == pytest.approx(fm.Radial(1)(X, X) @ a, rel=1e-12)


def test_the_triangle_multiplies_as_the_whole_matrix_does(monkeypatch):
    monkeypatch.setattr(iterative, "STRIP", 4)
    X, x = table(0, 30, 3)[0], np.cos(np.arange(30))
    triangle = iterative.Triangle(KernelMatrix(fm.Radial(0.5), X, X), np.arange(30))
    triangle.include(np.arange(0, 30, 3))
    triangle.include(np.arange(30))
    product = triangle.times(np.arange(30), x)[triangle.place]
    assert product == pytest.approx(fm.Radial(0.5)(X, X) @ x, abs=1e-5)


def test_model_is_exact_at_low_rank():
    X, kernel = table(0, 400, 2)[0], fm.Polynomial(2)
    L = low_rank.LowRank.of(KernelMatrix(kernel, X, X), np.arange(400)).L
    assert L.shape == (400, 6)
    assert np.allclose(L @ L.T, kernel(X, X))


@pytest.mark.parametrize(("p", "cost"), [(2, 10), (30, 10)])
def test_agrees_with_libsvm_at_the_usual_thresholds(p, cost):
    X, y = table(0, 1500, p)
    solution = fm.svm(X, y, kernel=fm.Radial(1 / p), cost=cost).solve()
    oracle = SVC(C=cost, gamma=1 / p, tol=1e-8).fit(X, y)
    assert solution.solver == kernel_path.NAME
    assert solution.decision_function(X) == pytest.approx(oracle.decision_function(X), abs=1e-3)


@pytest.mark.parametrize("cost", [0.05, 1, 100])
def test_word_counts_are_modelled_by_their_largest_columns(cost):
    random, shares = np.random.default_rng(0), 1 / np.arange(1, 3001)
    words = random.choice(3000, (1250, 12), p=shares / shares.sum())
    X = sp.csr_matrix((np.ones(words.size), (np.arange(1250).repeat(12), words.ravel())))
    y = X @ random.normal(size=X.shape[1]) + random.normal(size=1250) > 0
    assert low_rank.is_sparse_and_wide(KernelMatrix(fm.Linear(), X, X))
    fast = decomposed(fm.svc(X[:1200], y[:1200], cost=cost))
    peer = SVC(kernel="linear", C=cost, tol=1e-8).fit(X[:1200], y[:1200])
    assert fast.decision_function(X[1200:]) == pytest.approx(
        peer.decision_function(X[1200:]), abs=1e-4
    )


@pytest.mark.parametrize("kind", ["plain", "sparse", "offset"])
@pytest.mark.parametrize("tuning", [{"cost": 0.01}, {"budget": 0}, {"budget": 5}])
def test_wide_linear_programs(monkeypatch, kind, tuning):
    program = fm.svc(*table(0, 30, 60, kind), **tuning)
    whole = program.solve(presolve=False)
    monkeypatch.setattr(plan, "WIDE", 10)
    lower(monkeypatch, ITERATIVE)
    fast = program.solve()
    assert fast.solver == kernel_path.NAME
    assert fast.w == pytest.approx(whole.w, abs=1e-7)


@pytest.mark.parametrize("solver", installed_solvers())
@pytest.mark.parametrize("tuning", [{"cost": 1}, {"budget": 150}])
def test_a_named_solver_solves_the_working_set(solver, tuning):
    program = fm.svm(*table(0, 450, 3), kernel=fm.Radial(1), **tuning)
    named = decomposed(program, solver=solver)
    assert named.solver == solver
    assert named.objective == pytest.approx(program.solve().objective, rel=1e-8)


@pytest.mark.parametrize("solver", fm.installed_solvers())
def test_a_named_solver_finishes_a_narrow_kernel_whose_bounds_hold_weakly(solver):
    """Most rows are nearly alone, so their multipliers tend to the cost from both sides."""
    X, y = table(0, 600, 3)
    program = fm.svm(15 * X, y, kernel=fm.Radial(1), cost=1)
    named, peer = decomposed(program, solver=solver), SVC(gamma=1, tol=1e-10).fit(15 * X, y)
    assert named.decision_function(15 * X + 0.1) == pytest.approx(
        peer.decision_function(15 * X + 0.1), abs=1e-6
    )


@pytest.mark.parametrize("earlier", [0.01, 0.8, 1, 2, 1000])
def test_a_start_does_not_change_the_answer(earlier):
    X, y = table(0, 100, 3)
    first, second = (fm.svm(X, y, kernel=fm.Radial(1), cost=cost) for cost in (earlier, 1))
    decomposed(first, memory := {})
    warm = decomposed(second, memory)
    assert warm.alpha == pytest.approx(decomposed(second).alpha, abs=1e-9)


@pytest.mark.parametrize("budget", [0, 1.5])
def test_an_impossible_budget_is_refused(budget):
    X, y = table(0, 60, 3)
    X[1] = X[0]  # In opposite classes, so their slacks add up to 2.
    program = fm.svm(X, y, kernel=fm.Radial(1), budget=budget)
    with pytest.raises(fm.NotCertified):
        decomposed(program)
    with pytest.raises(fm.BudgetTooSmall if budget else fm.NotSeparable):
        program.solve()


def test_the_time_limit_stops_it():
    with pytest.raises(OutOfTime):
        decomposed(fm.svm(*table(0, 50, 2), kernel=fm.Radial(1), cost=1), time_limit=0)


def test_is_repeatable_and_builds_no_square_matrix(monkeypatch):
    monkeypatch.setattr(gram, "TILE_ENTRIES", 2**14)
    program = fm.svm(*table(0, 6000, 2), kernel=fm.Radial(0.5), cost=1)
    tracemalloc.start()
    try:
        first = program.solve()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6000**2
    assert (first.alpha == program.solve().alpha).all()
