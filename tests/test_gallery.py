"""Each model of docs/gallery.md, as printed there, against an answer found without CVXPY."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

PAGE = (Path(__file__).parents[1] / "docs" / "gallery.md").read_text(encoding="utf-8")
# The code under each heading.
BLOCKS = dict(re.findall(r"^#+ ([^\n]+)\n[^#]*?^```python\n(.*?)^```", PAGE, re.DOTALL | re.M))
# libsvm keeps its kernel in float32, so its decision values are no better than this.
LIBSVM = 1e-5


def run(*headings):
    """The names that these blocks of the page leave, after its first block."""
    names = {}
    for heading in ("Classifiers", *headings):
        exec(BLOCKS[heading], names)
    return SimpleNamespace(**names)


def from_dual(points, new, gamma, levels, low, high):
    """f on new rows, for max levels·c - ½ cᵀKc with low ≤ c ≤ high and Σc = 0.

    Then f = b + Kc, and f equals the level at each point whose c lies between its bounds.
    """
    K, n = rbf_kernel(points, gamma=gamma), len(points)
    low, high = np.broadcast_to(low, n), np.broadcast_to(high, n)
    c = minimize(
        lambda c: (c @ K @ c / 2 - levels @ c, K @ c - levels),
        np.zeros(n),
        jac=True,
        method="SLSQP",
        bounds=np.column_stack([low, high]),
        constraints=LinearConstraint(np.ones(n), 0, 0),
        options={"ftol": 1e-15, "maxiter": 1000},
    ).x
    free = (c > low + 1e-6) & (c < high - 1e-6)
    return np.mean((levels - K @ c)[free]) + rbf_kernel(new, points, gamma=gamma) @ c


def assert_classifies_by(solution, page, f, tolerance=1e-6):
    assert solution.decision_function(page.new) == pytest.approx(f, abs=tolerance)
    assert solution.predict(page.new).tolist() == (f > 0).tolist()


def test_there_are_eight_models_of_under_ten_lines():
    models = re.findall(r"^### (.+)", PAGE, re.M)
    assert len(models) == 8
    assert max(len(BLOCKS[model].splitlines()) for model in models) < 10


def test_least_squares():
    page = run("Least-squares SVM")
    n, K = len(page.y), rbf_kernel(page.X, gamma=0.02)
    system = np.block([[0, np.ones(n)], [np.ones((n, 1)), K + np.eye(n) / 10]])
    b, *c = np.linalg.solve(system, np.r_[0, 2 * page.y - 1])
    assert_classifies_by(page.least_squares, page, b + rbf_kernel(page.new, page.X, gamma=0.02) @ c)


def test_pinball():
    page = run("Pinball SVM")
    signs = 2.0 * page.y - 1
    low, high = np.sort([-0.3 * signs, signs], axis=0)
    assert_classifies_by(page.pinball, page, from_dual(page.X, page.new, 0.02, signs, low, high))


def test_universum():
    """Each Universum row counts twice: once held above -0.1, and once below 0.1."""
    page = run("Universum SVM")
    signs, ones = 2.0 * page.y - 1, np.ones(15)
    points = np.vstack([page.X, page.neither, page.neither])
    levels, bounds = np.r_[signs, -0.1 * ones, 0.1 * ones], np.r_[signs, 0.5 * ones, -0.5 * ones]
    f = from_dual(points, page.new, 0.02, levels, bounds.clip(max=0), bounds.clip(min=0))
    assert_classifies_by(page.universum, page, f)
    assert abs(f - SVC(gamma=0.02).fit(page.X, page.y).decision_function(page.new)).max() > 0.1


def test_group_lasso():
    """ADMM on z = A(w, b), where z holds each y·f and then a copy of w."""
    page = run("Group-lasso SVM")
    n, cost = len(page.y), 0.2
    A = np.vstack([(2 * page.y - 1)[:, None] * np.c_[page.X, np.ones(n)], np.eye(30, 31)])
    inverse, z, u = np.linalg.pinv(A), np.zeros(n + 30), np.zeros(n + 30)
    for _ in range(20_000):
        x = inverse @ (z - u)
        v = A @ x + u
        groups = v[n:].reshape(3, 10)
        shrunk = groups * (1 - 1 / np.linalg.norm(groups, axis=0).clip(min=1))
        z = np.concatenate([v[:n] + (1 - v[:n]).clip(0, cost), shrunk.ravel()])
        u = v - z
    assert_classifies_by(page.group_lasso, page, page.new @ x[:30] + x[30])
    used = shrunk.any(axis=0)
    assert 0 < used.sum() < 10
    assert (abs(page.group_lasso.w.reshape(3, 10)) > 1e-7).tolist() == [used.tolist()] * 3


def test_ramp_loss():
    """A local optimum is the ordinary classifier of just those rows that it does not cap."""
    page = run("Ramp-loss SVM")
    X, signs, kept = page.X, 2 * page.noisy - 1, ~page.refunded
    plain, trimmed = (
        SVC(kernel="linear", C=0.1, tol=1e-10).fit(X[rows], signs[rows])
        for rows in (slice(None), kept)
    )
    assert_classifies_by(page.ramp, page, trimmed.decision_function(page.new), LIBSVM)
    assert (signs * trimmed.decision_function(X) >= -1).tolist() == kept.tolist()

    def ramp_objective(model):
        losses = (1 - signs * model.decision_function(X)).clip(0, 2)
        return np.sum(model.coef_**2) / 2 + 0.1 * losses.sum()

    assert ramp_objective(trimmed) < ramp_objective(plain) - 0.01


def test_ranking():
    """Each difference and its mirror image, at half the cost, make the intercept vanish."""
    page = run("Ranking and regression", "Ranking SVM")
    rows = list(zip(page.X, page.y, strict=True))
    gaps = np.array([first - second for first, a in rows for second, b in rows if a - b > 1.5])
    peer = SVC(kernel="linear", C=0.05, tol=1e-10)
    peer.fit(np.vstack([gaps, -gaps]), np.repeat([1, -1], len(gaps)))
    assert page.ranking.predict(page.new) == pytest.approx(page.new @ peer.coef_[0], abs=LIBSVM)


def test_kernel_ridge():
    page = run("Ranking and regression", "Kernel ridge regression")
    peer = KernelRidge(alpha=2, kernel="rbf", gamma=0.05).fit(page.X, page.y)
    assert page.ridge.predict(page.new) == pytest.approx(peer.predict(page.new), abs=1e-6)


def test_quantile_regression():
    page = run("Ranking and regression", "Quantile regression")
    f = from_dual(page.X, page.new, 0.05, page.y, -3 * 0.12, 3 * 0.88)
    assert page.quantile.predict(page.new) == pytest.approx(f, abs=1e-6)
    residuals = page.y - page.quantile.predict(page.X)
    assert np.mean(residuals > 1e-6) <= 0.12 and np.mean(residuals < -1e-6) <= 0.88
