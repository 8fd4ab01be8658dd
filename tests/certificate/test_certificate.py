"""The certificate must be able to fail, and a solver's word must count for nothing."""

from dataclasses import replace
from importlib import import_module

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from formulations.certificate.judge import certify
from formulations.core.limits import Job
from formulations.derive.affine import Affine
from formulations.derive.forms import Forms
from formulations.solving import plan
from formulations.solving.conic import solvers
from tests.margins.support import SOLVERS, close, sample

X, y = sample()
PROGRAMS = {
    "mmc": fm.mmc(*sample(noise=0)),
    "svc": fm.svc(X, y, budget=25),
    "svm": fm.svm(X, y, kernel=fm.Radial(0.5), cost=1),
}


def test_perturbed_points_are_rejected():
    s = PROGRAMS["svc"].solve()
    turned = s.beta + np.array([1e-3, 0, 0])
    assert s.check().passed
    assert s.check(beta=turned / np.linalg.norm(turned)).violation > 1e-5
    assert s.check(beta=s.beta * 1.0001).violation > 1e-5
    assert s.check(eps=s.eps + 1e-4).violation > 1e-5
    timid = s.check(M=s.M * (1 - 1e-4), eps=s.eps)
    assert timid.gap == close(1e-4)
    assert not s.check(M=np.nan).passed


def test_a_feasible_point_that_is_not_optimal_is_rejected():
    s = PROGRAMS["svm"].solve()
    shrunk = s.check(alpha=0.99 * s.alpha)
    assert shrunk.violation < 1e-12
    assert not shrunk.passed


def test_the_check_sees_through_an_offset():
    s = fm.mmc(np.array([0, 1, 3, 4]) + 1.7e9, [0, 0, 1, 1]).solve()
    assert s.check(beta0=s.beta0).passed
    assert not s.check(beta0=s.beta0 + 0.001).passed


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_solver_that_returns_nonsense_is_refused(monkeypatch, name):
    def nonsense(module, problem, job, thorough):
        return np.full(len(problem.c), 7.0), np.zeros(len(problem.b)), "solved"

    monkeypatch.setitem(solvers._SOLVERS, "SCS", nonsense)
    with pytest.raises(fm.NotCertified, match="standardise"):
        PROGRAMS[name].solve("SCS")


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda point: {"slope": point.slope * 1.01}, id="slope"),
        pytest.param(lambda point: {"z": point.z * 1.01}, id="multipliers"),
        pytest.param(lambda point: {"z": 0 * point.z}, id="no multipliers"),
        pytest.param(lambda point: {"x": point.x * 1.01, "bound": 1e9}, id="its own bound"),
        pytest.param(lambda point: {"z": 0 * point.z, "fixed": np.arange(len(point.x))}, id="held"),
    ],
)
@pytest.mark.parametrize("build", [fm.svc, fm.svm])
def test_a_method_that_returns_a_wrong_point_is_refused(monkeypatch, build, spoil):
    honest = plan.solve_whole

    def dishonest(*arguments):
        point = honest(*arguments)
        return replace(point, **spoil(point))

    monkeypatch.setattr(plan, "solve_whole", dishonest)
    with pytest.raises(fm.NotCertified, match="gap"):
        build(X, y, cost=1).solve(presolve=False)


def test_the_optimum_of_another_program_is_refused(monkeypatch):
    """A method that mistakes the cost gives a feasible point, with multipliers that suit it."""
    honest, other = plan.solve_whole, Forms(fm.svc(X, y, cost=1.01))
    monkeypatch.setattr(plan, "solve_whole", lambda forms, *rest: honest(other, *rest))
    with pytest.raises(fm.NotCertified):
        fm.svc(X, y, cost=1).solve(presolve=False)


def test_a_row_that_is_compiled_wrongly_is_noticed(monkeypatch):
    monkeypatch.setattr(Affine, "total", lambda self, honest=Affine.total: honest(self) * 1.01)
    with pytest.raises(fm.NotCertified):
        fm.svc(X, y, cost=1).solve()


def test_a_small_gap_does_not_vouch_for_the_slope():
    """The doubly labelled row makes up all of the objective but a billionth."""
    solution = fm.svc([-5e4, -2e4, 0, 0, 2e4, 7e4], [0, 0, 0, 1, 1, 1], cost=1).solve()
    steeper = solution.check(w=solution.w * 1.01)
    assert steeper.objective_error < 1e-9
    assert (steeper.distance, steeper.passed) == (
        close(0.01 + solution.certificate.distance),
        False,
    )


def test_a_panic_in_a_solver_is_a_refusal(monkeypatch):
    class PanicException(BaseException):
        pass

    def panic(*arguments):
        raise PanicException("index out of bounds")

    monkeypatch.setitem(solvers._SOLVERS, "CLARABEL", panic)
    with pytest.raises(fm.NotCertified, match="CLARABEL failed: index out of bounds"):
        PROGRAMS["svc"].solve()


def test_the_basis_says_where_the_bound_rests_on_an_estimate():
    forms = Forms(fm.svc(X, y, cost=1))
    point, exact, _ = plan.Plan(forms, Job()).certified()
    z = point.z.copy()
    z[forms.hinges.row[z[forms.hinges.row].argmax()]] -= 1e-11
    rough = certify(forms, replace(point, z=z))[0]
    assert ("estimate" in exact.basis, "estimate" in rough.basis) == (False, True)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_the_named_solver_runs_alone_and_silently(monkeypatch, capfd, name, solver):
    imported = set()
    monkeypatch.setattr(solvers, "import_module", lambda m: imported.add(m) or import_module(m))
    solution = PROGRAMS[name].solve(solver.lower())
    assert (imported, solution.solver) == ({solver.lower()}, solver)
    assert capfd.readouterr() == ("", "")


def test_options_reach_the_solver_and_do_not_stick():
    with pytest.raises(fm.NotCertified, match="OSQP"):
        PROGRAMS["svc"].solve("OSQP", max_iter=1)
    with pytest.raises(TypeError, match="max_iterations"):
        PROGRAMS["svc"].solve(max_iterations=5)
    assert PROGRAMS["svc"].solve("OSQP").certificate.passed


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("solver", [None, *SOLVERS])
def test_time_limit(name, solver):
    with pytest.raises(fm.NotCertified, match="time limit"):
        PROGRAMS[name].solve(solver, time_limit=1e-9)
    assert PROGRAMS[name].solve(solver, time_limit=60).certificate.passed


def test_unsupported_solvers(monkeypatch):
    p = PROGRAMS["svc"]
    with pytest.raises(fm.UnsupportedSolver, match=r"CLARABEL, OSQP.*HIGHS"):
        p.solve("simplex")
    with pytest.raises(fm.UnsupportedSolver, match="quadratic objective"):
        p.solve("SCIPY")
    with pytest.raises(fm.UnsupportedSolver, match="cone"):
        p.add("cap", p.beta[0] <= 0.5).solve("OSQP")
    with pytest.raises(fm.UnsupportedSolver, match="HIGHS"):
        p.add("few", fm.nonzeros(p.beta) <= 2).solve("SCS")
    monkeypatch.setattr(solvers, "find_spec", lambda name: name != "ecos")
    with pytest.raises(fm.UnsupportedSolver, match="pip install ecos"):
        p.solve("ECOS")


@pytest.mark.parametrize("solver", [name for name in SOLVERS if name != "OSQP"])
def test_exponential_cones(solver):
    p = fm.svc(X, y, cost=1)
    p = p.penalize("soft", cp.log_sum_exp(p.w))
    solution = p.solve(solver)
    assert solution.objective == close(p.to_cvxpy().solve("CLARABEL"))
    assert solution.certificate.distance <= 1e-5
