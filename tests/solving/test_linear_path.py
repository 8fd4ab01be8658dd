"""The linear fast path on tall tables, against CVXPY's own solution of the same program."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import formulations as fm
from benchmarks.margins import table as generated
from formulations import edits

N, P = 600, 6
LOSSES = {
    "hinge": cp.pos,
    "squared": lambda u: cp.square(cp.pos(u)),
    "Huber": lambda u: cp.huber(cp.pos(u), 0.7),
    "pinball": lambda u: cp.maximum(u, -0.3 * u),
    "absolute": cp.abs,
    "tube": lambda u: cp.pos(cp.abs(u) - 0.2),
    "squared tube": lambda u: cp.square(cp.pos(cp.abs(u) - 0.2)),
    "Huber tube": lambda u: cp.huber(cp.pos(cp.abs(u) - 0.2), 0.3),
    "two-sided Huber": lambda u: cp.huber(u, 0.3),
}
BESIDE = {
    "nothing": lambda p: p,
    "signs": lambda p: p.add("signs", p.w[:3] <= 0),
    "an equation": lambda p: p.add("sum", cp.sum(p.w) == 0.3),
    "an L1 penalty": lambda p: p.penalize("sizes", 30 * cp.norm1(p.w)),
    "L1 alone": lambda p: p.replace("objective", cp.Minimize(30 * cp.norm1(p.w))),
}


def table(kind="dense", n=N):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, P))
    if kind == "repeats":  # Few distinct rows, in columns of which three add up to the intercept's.
        X = sp.csr_array(np.c_[np.eye(3)[rng.integers(3, size=n)], X[:, 3:] > 0])
    target = X @ np.array([1, -1, 0.5, 0.8, 0, -0.6]) + 0.5 * rng.standard_normal(n)
    return X, target


def with_loss(loss, X, target, is_regression):
    p = fm.regressor(X, target) if is_regression else fm.classifier(X, target > 0)
    return p.penalize(
        "loss", cp.sum(loss(p.y - p.f if is_regression else 1 - cp.multiply(p.y, p.f)))
    )


def assert_optimal(program, methods=("SMOOTHING",)):
    solution = program.solve()
    assert set(solution.trace["method"]) - {"POLISH"} == set(methods)
    assert solution.objective == pytest.approx(program.to_cvxpy().solve("CLARABEL"), rel=1e-6)
    return solution


@pytest.mark.parametrize("beside", BESIDE)
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_needs_no_solver(loss, beside):
    X, target = table()
    is_regression = "tube" in loss or loss in ("absolute", "two-sided Huber")
    program = BESIDE[beside](with_loss(LOSSES[loss], X, target, is_regression))
    solution = assert_optimal(program)
    whole = program.solve(presolve=False)
    assert solution.decision_function(X / 2) == pytest.approx(
        whole.decision_function(X / 2), abs=1e-5
    )
    assert (solution.w == 0).tolist() == (np.abs(whole.w) < 1e-8).tolist()


@pytest.mark.parametrize("loss", ["hinge", "squared", "Huber", "pinball"])
def test_repeated_sparse_rows_and_collinear_columns(loss):
    assert_optimal(with_loss(LOSSES[loss], *table("repeats", 3000), False))


@pytest.mark.parametrize("loss", ["squared", "Huber"])
def test_a_robust_row_beside_a_loss_with_squares(loss):
    X, target = table()
    p = fm.classifier(X, target > 0)
    shortfall = 1 + 0.1 * cp.norm(p.w) - cp.multiply(p.y, p.f)
    solution = assert_optimal(
        p.penalize("loss", cp.sum(LOSSES[loss](shortfall))), ("SMOOTHING", "CLARABEL")
    )
    assert solution.trace["observations"][1:].max() == 0


def test_an_interval_of_intercepts_gives_its_middle():
    """With w held at 1, the absolute loss is least for any b between the two middle residuals."""
    x = np.arange(N) / N
    p = fm.regressor(x, x + np.where(np.arange(N) % 2, 1.0, 4.0))
    p = p.penalize("loss", cp.sum(cp.abs(p.y - p.f))).add("slope", p.w == 1)
    assert p.solve().b == pytest.approx(2.5)


@pytest.mark.parametrize("over", [{"cost": [1e-3, 1.2e-3, 10, 11, 1e-2]}, {"tube": [0.1, 1, 0]}])
def test_each_step_of_a_path_equals_a_fresh_solve(over):
    X, target = table(n=5001)
    [(name, values)], given = over.items(), {"cost": 1, "tube": 0.1}
    fresh = [fm.svr(X, target, **given | {name: value}).solve().objective for value in values]
    steps = fm.path(fm.svr(X, target, **given), over=over)
    assert steps["objective"].tolist() == pytest.approx(fresh, rel=1e-10)


def test_contradictory_rows_are_named():
    p = edits.Sign({0: 1})(with_loss(LOSSES["squared"], *table(), False))
    with pytest.raises(fm.Infeasible, match="negative"):
        p.add("negative", p.w[0] <= -1).solve()


def test_a_rare_class_needs_no_solver():
    """The rows near a wide band can be too few to hold the rare ones back."""
    X, y = generated(np.random.default_rng(7), 100_000, 20, "unbalanced")
    assert fm.svc(X, y, cost=1).solve().trace["method"].tolist() == ["SMOOTHING"]


def test_nu_gives_the_fit_of_its_cost_without_a_solver():
    X, target = table(n=5000)
    stock = fm.svc(X, target > 0, cost=10).solve()
    by_nu = fm.nu_svc(X, target > 0, nu=stock.alpha.mean() / 10).solve()
    assert by_nu.trace["method"].tolist() == ["SMOOTHING"]
    assert by_nu.decision_function(X / 2) == pytest.approx(stock.decision_function(X / 2), abs=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_rows_of_weight_zero_need_no_solver(loss):
    X, target = table()
    p = fm.classifier(X, target > 0, sample_weight=np.arange(N) % 3)
    assert_optimal(p.penalize("loss", p.weights @ LOSSES[loss](1 - cp.multiply(p.y, p.f))))
