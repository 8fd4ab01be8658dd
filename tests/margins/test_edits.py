"""Each stock edit against a program written by hand, and the fast path against the plain one."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formulations as fm
from formulations import edits
from formulations.solving import plan
from tests.margins.support import budgeted, close, costs, sample, tables
from tests.oracles.references import by_hand
from tests.thresholds import small_thresholds

X, y = sample()
Z, POINT = (X[:, 0] > 0).astype(int), np.array([1.0, 3, 0])
STOCK = {
    "sign": (edits.Sign({0: 1, 1: 1, 2: -1}), {"signs": [1, 1, -1]}),
    "ordered": (edits.Ordered([0, 1, 2]), {"ordered": True}),
    "l1": (edits.L1(), {"l1_ratio": 1}),
    "elastic net": (edits.ElasticNet(0.3), {"l1_ratio": 0.3}),
    "class budgets": (edits.ClassBudgets({1: 1}), {"positive_slack": 1}),
    "neyman-pearson": (edits.NeymanPearson(1, 0.1), {"positive_slack": 2}),
    "fairness": (edits.Fairness("z", 0.02), {"z": Z, "bound": 0.02}),
    "robust": (edits.Robust(0.1), {"radius": 0.1}),
    "robust box": (edits.Robust(0.1, np.inf), {"radius": 0.1, "dual_norm": 1}),
    "max features": (edits.MaxFeatures(2), {"columns": 2}),
    "require": (edits.Require([POINT], [1]), {"point": POINT}),
}


@pytest.mark.parametrize("name", STOCK)
@pytest.mark.parametrize("build", [fm.svc, fm.svm])
@pytest.mark.parametrize("tuning", [{"cost": 2}, {"budget": 37}])
def test_stock_edits_equal_programs_written_by_hand(name, build, tuning):
    edit, same = STOCK[name]
    expected = by_hand(X, y, **tuning, **same)
    assert expected != close(by_hand(X, y, **tuning)), "The edit must bite."
    program = pickle.loads(pickle.dumps(edit))(build(X, y, side={"z": Z}, **tuning))
    solution = program.solve()
    if "M" in program.symbols:
        degree = 1 if name == "l1" else 2
        assert solution.M == close((degree * expected) ** (-1 / degree))
    else:
        assert solution.objective == close(expected)


@pytest.mark.parametrize("name", ["l1", "fairness", "max features", "require", "robust"])
def test_edits_on_the_hard_margin(name):
    apart, (edit, same), z = X + np.outer(y, [2, 0, 0]), STOCK[name], np.arange(40) % 2
    same = same | {"z": z} if "z" in same else same
    program = edit(fm.mmc(apart, y, side={"z": z}))
    assert program.convex().solve().objective == close(by_hand(apart, y, **same))
    assert program.solve().w == close(program.convex().solve().w)


@pytest.mark.parametrize("kernel", [fm.Radial(1), fm.Polynomial(2), lambda A, B: (A @ B.T) ** 2])
def test_required_points_join_the_basis(kernel):
    """The reference is the dual with the points as rows whose α has no cap."""
    points, labels = np.array([[2.0, -2, 1], [-1, 2, 0], [0, 0, 3]]), np.array([-1, 1, 1])
    rows, signs = np.vstack([X, points]), np.r_[y, labels]
    alpha, Q = cp.Variable(len(signs), nonneg=True), np.outer(signs, signs) * kernel(rows, rows)
    dual = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, Q, assume_PSD=True) / 2)
    expected = cp.Problem(dual, [alpha[:40] <= 1, signs @ alpha == 0]).solve("CLARABEL")
    program = edits.Require(points[:1], labels[:1])(fm.svm(X, y, kernel=kernel, cost=1))
    solution = edits.Require(points[1:], labels[1:])(program).solve()
    assert solution.objective == close(expected)
    assert (labels * solution.decision_function(points) >= 1 - 1e-7).all()


def test_edits_on_decision_values_and_slack_work_with_kernels():
    program = fm.svm(X, y, kernel=fm.Radial(0.5), cost=1, side={"z": np.where(Z, "f", "m")})
    solution = edits.NeymanPearson(1, 0.1)(edits.Fairness("z", 0.01)(program)).solve()
    f = solution.decision_function(X)
    assert abs(np.cov(Z, f, bias=True)[0, 1]) == close(0.01)
    assert np.maximum(1 - f[y > 0], 0).mean() == close(0.1)


@pytest.mark.parametrize("name", ["sign", "ordered", "l1", "robust", "max features"])
def test_edits_say_where_they_have_no_meaning(name):
    with pytest.raises(fm.NotApplicable, match="nonlinear kernel"):
        STOCK[name][0](fm.svm(X, y, kernel=fm.Radial(1), cost=1))
    with pytest.raises(fm.NotApplicable, match="no slack"):
        edits.ClassBudgets({1: 2})(fm.mmc(X, y))


def test_an_infeasible_edit_names_its_rows_and_the_least_budget():
    edit = edits.Sign({0: -1, 2: 1})
    with pytest.raises(fm.Infeasible, match="at least") as caught:
        edit(fm.svc(X, y, budget=20)).solve()
    least = caught.value.least_budget
    assert caught.value.rows == ["margin", "slack", "budget", "sign of 0"]
    assert edit(fm.svc(X, y, budget=least)).solve().budget == close(least)
    with pytest.raises(fm.Infeasible):
        edit(fm.svc(X, y, budget=least - 1e-4)).solve()


@pytest.mark.parametrize("n", [40, 2000])
def test_contradictory_edits_are_not_blamed_on_the_budget(n):
    program = edits.Require([POINT, POINT], [1, -1])(fm.svc(*sample(n=n), budget=0.8 * n))
    with pytest.raises(fm.Infeasible) as caught:
        program.solve()
    assert (caught.value.rows, caught.value.least_budget) == (["required"], None)


FAST_EDITS = st.sampled_from(
    [
        lambda p: p,
        edits.Sign({0: -1}),
        edits.ElasticNet(0.5),
        edits.Fairness(0, 0.1),
        edits.NeymanPearson(1, 0.3),
        edits.MaxFeatures(1),
        lambda p: p.add("mean", cp.sum(p.f) == 0),
        lambda p: p.add("positives", cp.sum(p.eps[p.y > 0]) <= 2),
    ]
)


def outcome(program, **settings):
    try:
        return program.solve(**settings).objective
    except (fm.Infeasible, fm.UnboundedMargin) as refusal:
        return type(refusal)


def assert_fast_equals_plain(program):
    """With the plain route taken away, so that it cannot stand in for the fast one."""
    plain = outcome(program, presolve=False)
    with small_thresholds(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "solve_whole", None)
        assert outcome(program) == (plain if isinstance(plain, type) else close(plain))


@given(tables(), costs, FAST_EDITS, st.booleans())
def test_merging_rows_keeps_the_optimum_at_a_cost(table, cost, edit, weighted):
    weights = 0.5 + np.arange(len(table[1])) % 3 if weighted else None
    assert_fast_equals_plain(edit(fm.svc(*table, cost=cost, sample_weight=weights)))


@given(budgeted(), FAST_EDITS)
def test_merging_rows_keeps_the_optimum_at_a_budget(problem, edit):
    table, labels, budget = problem
    assert_fast_equals_plain(edit(fm.svc(table, labels, budget=budget + 0.01)))


@given(tables(noise=0))
def test_merging_rows_keeps_the_hard_margin(table):
    assert_fast_equals_plain(fm.mmc(*table))


@pytest.mark.parametrize("solver", fm.installed_solvers())
def test_the_fast_path_completes_every_table(solver):
    table, labels = sample(n=3000)
    program = fm.svc(table, labels, budget=1800, sample_weight=np.arange(3000) % 3)
    fast, plain = program.solve(solver), program.solve(presolve=False)
    assert (fast.solver, fast.support.tolist()) == (solver, plain.support.tolist())
    assert fast.alpha == pytest.approx(plain.alpha, abs=1e-6 * plain.cost)
    assert fast.duals["slack"] == pytest.approx(plain.duals["slack"], abs=1e-6 * plain.cost)
    assert fast.observations["position"].equals(plain.observations["position"])


@pytest.mark.parametrize("tuning", [{"cost": 0.01}, {"budget": 3}])
def test_rotating_a_wide_table_keeps_the_optimum(tuning):
    table, labels = sample(n=12, p=50)
    assert_fast_equals_plain(fm.svc(table * np.geomspace(1e-3, 10, 50) + 100, labels, **tuning))


def test_a_row_on_single_slacks_takes_the_plain_path():
    table, labels = sample(n=600)
    p = fm.svc(table, labels, cost=1)
    p = p.add("first", cp.sum(p.eps[np.arange(100)]) <= 45).add("each", p.eps <= 2.5)
    assert p.solve().objective == close(p.to_cvxpy().solve("CLARABEL"))
