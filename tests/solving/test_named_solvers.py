"""Solvers that are reached through CVXPY give the default solver's answers, as silently."""

import time
import warnings
from functools import cache
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC

import formulations as fm
from formulations.solving.conic import solvers
from tests.margins.support import close, sample

X, y = sample(n=24)
NEW = sample(seed=9)[0]
SVC_1 = fm.svc(X, y, cost=1)
WHOLE = SVC_1.add("whole", SVC_1.w == cp.Variable(3, integer=True, name="k"))
FEW = SVC_1.add("few", fm.nonzeros(SVC_1.w) <= 2)
QUADRATIC = {
    "hard": fm.mmc(*sample(n=24, noise=0)),
    "cost": SVC_1,
    "budget": fm.svc(X, y, budget=15),
    "signs": SVC_1.add("signs", SVC_1.w >= 0),
    "dual": SVC_1.dual(),
    "kernel": fm.svm(X, y, kernel=fm.Radial(0.5), cost=1),
}
PROGRAMS = QUADRATIC | {
    "linear": SVC_1.replace("objective", cp.Minimize(cp.norm1(SVC_1.w) + cp.sum(SVC_1.eps))),
    "ball": SVC_1.add("ball", cp.norm(SVC_1.w) <= 0.7),
    "tip": SVC_1.penalize("group", 50 * cp.norm(SVC_1.w[1:])),
    "exponential": SVC_1.penalize("soft", cp.log_sum_exp(SVC_1.w)),
    "power": SVC_1.add("power", cp.PowCone3D(SVC_1.w[0], 0.1, SVC_1.w[1], 0.3)),
    "semidefinite": SVC_1.add("spectrum", cp.sigma_max(cp.vstack([SVC_1.w, X[0] / 9])) <= 0.7),
}


def named(*names):
    installed = cp.installed_solvers()
    return [
        pytest.param(name, marks=pytest.mark.skipif(name not in installed, reason="not installed"))
        for name in names
    ]


def need(name):
    if name not in cp.installed_solvers():
        pytest.skip(f"{name} is not installed")


@pytest.fixture(autouse=True)
def silence(capfd):
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    assert not caught
    assert capfd.readouterr() == ("", "")


@cache
def by_default(name):
    return PROGRAMS[name].solve()


def assert_same(found, expected, solver):
    assert found.solver == solver
    assert solver in set(found.trace.method)
    assert found.certificate.passed
    assert found.objective == close(expected.objective)
    assert found.decision_function(NEW) == pytest.approx(expected.decision_function(NEW), abs=1e-5)
    assert (found.predict(NEW) == expected.predict(NEW)).all()


def hinge_optimum(rows):
    """The soft margin with more rows on w, by CVXPY alone."""
    w, b, slack = cp.Variable(3), cp.Variable(), cp.Variable(len(y), nonneg=True)
    goal = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(slack))
    return cp.Problem(goal, [cp.multiply(y, X @ w + b) >= 1 - slack, *rows(w)]).solve("CLARABEL")


@pytest.mark.parametrize(
    ("solver", "name"),
    [
        *product(["PIQP", "HIGHS", "SCIP"], [*QUADRATIC, "linear"]),
        ("SCIPY", "linear"),
        ("SCIP", "ball"),
        ("SCIP", "tip"),
    ],
)
def test_continuous_programs(solver, name):
    need(solver)
    found, expected = PROGRAMS[name].solve(solver.lower()), by_default(name)
    assert_same(found, expected, solver)
    assert "CLARABEL" not in set(found.trace.method)
    if name in QUADRATIC:
        assert found.alpha == pytest.approx(expected.alpha, abs=1e-5)
        assert list(found.support) == list(expected.support)
        assert found.M == close(expected.M)


@pytest.mark.parametrize("solver", named("PIQP", "HIGHS", "SCIP"))
def test_edits_against_cvxpy_alone(solver):
    assert PROGRAMS["signs"].solve(solver).objective == close(hinge_optimum(lambda w: [w >= 0]))


@pytest.mark.parametrize("solver", named("PIQP", "HIGHS", "SCIP"))
@pytest.mark.parametrize(("n", "gamma"), [(24, 0), (24, 0.5), (2000, 0), (500, 0.5)])
def test_small_and_large_programs_against_libsvm(solver, n, gamma):
    data = sample(n=n)
    p = fm.svm(*data, kernel=fm.Radial(gamma), cost=1) if gamma else fm.svc(*data, cost=1)
    found = p.solve(solver)
    assert_same(found, p.solve(), solver)
    reference = SVC(kernel="rbf" if gamma else "linear", gamma=gamma, tol=1e-8).fit(*data)
    assert found.decision_function(NEW) == pytest.approx(reference.decision_function(NEW), abs=1e-3)
    if n > 100:
        assert found.trace.query("method == @solver").observations.max() < n / 2


@pytest.mark.parametrize("name", ["dual", "ball", "exponential", "power", "semidefinite"])
def test_multipliers_come_back_from_every_cone(name, monkeypatch):
    """Clarabel takes them all, so it is sent through CVXPY. Its error is from before polishing."""
    expected = by_default(name)
    monkeypatch.setattr(solvers, "_SOLVERS", {})
    found = PROGRAMS[name].solve("CLARABEL")
    assert found.objective == close(expected.objective)
    assert found.trace.status[0] == "optimal"
    assert found.trace.error[0] < 1e-4


@pytest.mark.parametrize("solver", named("SCIP", "HIGHS"))
def test_integers_against_enumeration(solver):
    def objective(w):
        scores = X @ w
        slack = min(np.maximum(1 - y * (scores + b), 0).sum() for b in y - scores)
        return np.dot(w, w) / 2 + slack

    whole, few = WHOLE.solve(solver), FEW.solve(solver)
    assert whole.objective == close(min(map(objective, product(range(-3, 4), repeat=3))))
    optima = [hinge_optimum(lambda w, j=j: [w[j] == 0]) for j in range(3)]
    assert few.objective == close(min(optima))
    for found, p in (whole, WHOLE), (few, FEW):
        assert_same(found, p.solve(), solver)
        assert "branch-and-bound" in found.certificate.basis
        assert ("HIGHS" in set(found.trace.method)) == (solver == "HIGHS")


@pytest.mark.parametrize("solver", named("PIQP", "HIGHS", "SCIP"))
def test_infeasible_programs_name_their_cause(solver):
    with pytest.raises(fm.Infeasible, match="'high', 'low'"):
        SVC_1.add("high", SVC_1.w[0] >= 1).add("low", SVC_1.w[0] <= 0).solve(solver)
    with pytest.raises(fm.NotSeparable):
        fm.mmc(*sample()).solve(solver)
    with pytest.raises(fm.BudgetTooSmall):
        fm.svc(*sample(), budget=0.1).solve(solver)


def test_infeasible_integers_name_their_cause():
    need("SCIP")
    with pytest.raises(fm.Infeasible, match="'whole', 'between'"):
        WHOLE.add("between", cp.abs(WHOLE.w[0] - 0.5) <= 0.3).solve("SCIP")


@pytest.mark.parametrize(
    ("solver", "p", "reason"),
    [
        ("PIQP", PROGRAMS["ball"], "second-order cones"),
        ("SCIP", PROGRAMS["exponential"], "exponential cones"),
        ("HIGHS", PROGRAMS["semidefinite"], "semidefinite cones"),
        ("SCIPY", SVC_1, "quadratic objective"),
        ("PIQP", WHOLE, "integer variables"),
        ("CLARABEL", FEW, "integer variables"),
        ("SCIPY", FEW, "integer variables"),
    ],
)
def test_refusals_name_what_is_needed(solver, p, reason):
    need(solver)
    with pytest.raises(fm.UnsupportedSolver, match=f"{solver} .*{reason}"):
        p.solve(solver)


def test_a_missing_solver_lists_those_installed():
    with pytest.raises(fm.UnsupportedSolver) as refusal:
        SVC_1.solve("simplex")
    assert all(name in str(refusal.value) for name in cp.installed_solvers())
    assert set(fm.installed_solvers()) <= {"CLARABEL", "OSQP", "ECOS", "SCS"}


@pytest.mark.parametrize("solver", named("PIQP", "HIGHS", "SCIP"))
def test_an_unknown_option_is_a_type_error(solver):
    with pytest.raises(TypeError, match="colour"):
        PROGRAMS["linear"].solve(solver, colour=1)


def test_options_reach_the_solver_and_its_word_counts_for_nothing():
    need("PIQP")
    filters = list(warnings.filters)
    with pytest.raises(fm.NotCertified, match="PIQP"):
        fm.svc(*sample(n=200), cost=1).solve("PIQP", presolve=False, max_iter=1)
    assert warnings.filters == filters


def test_nested_options_are_left_as_they_were():
    options = {"method": "highs-ds"}
    assert PROGRAMS["linear"].solve("SCIPY", scipy_options=options).solver == "SCIPY"
    assert options == {"method": "highs-ds"}


@pytest.mark.parametrize(("solver", "n"), [("HIGHS", 12000), ("SCIP", 3000)])
def test_the_time_limit_stops_the_solver(solver, n):
    need(solver)
    p, started = fm.svc(*sample(n=n, p=20), cost=1), time.monotonic()
    with pytest.raises(fm.NotCertified, match="time limit"):
        p.solve(solver, presolve=False, time_limit=0.2)
    assert time.monotonic() - started < 10
