"""The certificate must be able to fail, and a solver's word must count for nothing."""

from dataclasses import replace
from importlib import import_module

import cvxpy as cp
import numpy as np
import pytest

import formulations as fm
from formulations.numerics import attempts, routes, solvers
from formulations.numerics.standard import Point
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
    def nonsense(problem, job, thorough=False):
        return Point(np.full(len(problem.c), 7.0), *np.zeros((2, len(problem.b))))

    monkeypatch.setattr(attempts, "run_solver", nonsense)
    with pytest.raises(fm.NotCertified, match="standardise"):
        PROGRAMS[name].solve("SCS")


def test_a_method_that_returns_a_wrong_point_is_refused(monkeypatch):
    honest = routes.solve_whole

    def dishonest(program, job):
        answer = honest(program, job)
        return replace(answer, values=answer.values | {program.w: answer.values[program.w] * 1.01})

    monkeypatch.setattr(routes, "solve_whole", dishonest)
    with pytest.raises(fm.NotCertified, match="gap"):
        fm.svc(X, y, cost=1).solve(presolve=False)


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
    with pytest.raises(fm.UnsupportedSolver, match="CLARABEL, OSQP"):
        p.solve("simplex")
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
    assert "solver's own word" in solution.certificate.basis
