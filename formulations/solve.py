"""The way from a program to its solution: forms, a certified proposal, and what it means."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import cvxpy as cp

from formulations.certificate.results import Certificate
from formulations.core.constants import constants
from formulations.core.cvxpy_api import AddExpression, Promote
from formulations.core.limits import Job, OutOfTime
from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.core.threads import single_threaded_blas
from formulations.core.trees import arguments, bare, rewrite, swapping
from formulations.derive.dual.recovery import DerivedDual
from formulations.derive.duality import other_side
from formulations.derive.forms import Forms, Parameters
from formulations.errors import NotApplicable, NotCertified
from formulations.margins import causes
from formulations.margins.owners import NOBODY, row_owners
from formulations.margins.reading import Reading
from formulations.solution import Solution
from formulations.solving.plan import Plan

S = TypeVar("S", bound=Statement)


def solved(program: S, job: Job) -> Solution[S]:
    """The certified solution, or the error that says why there is none."""
    parameters = Parameters()
    if changing := [leaf for leaf in constants(program) if isinstance(leaf, cp.Parameter)]:
        program = program.rewritten(swapping((p, rewrite(p, parameters)) for p in changing))
    # A long dot product would wake BLAS's threads, which then spin and slow the kernel's own.
    with single_threaded_blas():
        forms = Forms(program)
        if "forms" in job.memory:
            forms.follow(job.memory["forms"])
        job.memory["forms"] = forms
        causes.require_bounded_margin(forms, job)
    try:
        proposal, certificate, point = Plan(forms, job).certified()
    except OutOfTime:
        raise
    except NotCertified as failure:
        raise causes.explain(forms, job, failure) from None
    causes.require_finite_margin(forms, proposal, job)

    reading = Reading(forms, proposal, point, certificate.covers_norm)
    with single_threaded_blas():
        quantities = reading.quantities()
        size = 0.0 if forms.scaling else forms.problem.size(proposal.values)
    if _needs_primal(forms, reading, certificate):
        with suppress(NotApplicable):
            primal = solved(other_side(program), replace(job, memory={}))
            quantities, its = primal._quantities, primal.certificate
            certificate = replace(certificate, distance=its.distance, covers_norm=its.covers_norm)

    x, z = forms.as_compiled(proposal.values, proposal.multipliers)
    duals = forms.compiled.duals(z)
    if (scaling := forms.scaling) and scaling.norm and scaling.norm.name not in duals:
        # That row became the objective, so give its multiplier in the printed program.
        duals[scaling.norm.name] = point.values[scaling.M] / (scaling.degree * scaling.level)
    kept = point, quantities, duals, parameters, tuple(job.trace), size, x, z
    return Solution(program, certificate, proposal.method, *kept)


def _needs_primal(forms: Forms, reading: Reading, certificate: Certificate) -> bool:
    """Whether a derived dual must be read from its primal, as its own rows could mislead.

    They are trusted only in the book's own form: the objective is as it was derived, the primal had
    ½‖w‖² and losses of single values of f, and the intercept is the multiplier of the balance.
    """
    program, model, problem = forms.stated, forms.stated.model, forms.problem
    if not isinstance(model, DerivedDual):
        return False
    if program.penalty_rows or program.rows[0].edited or not _is_through_f(model.source):
        return True
    is_about_several = forms.reads_f & (row_owners(problem, forms.data.n) == NOBODY)
    has_points = problem.scores > forms.data.y.size + problem.outputs
    if (
        has_points
        or is_about_several.any()
        or not (problem.is_isotropic and problem.intercept.size)
    ):
        return True
    return certificate.distance is None or not reading.is_balance_alone


def _is_through_f(program: Statement) -> bool:
    """Whether each node that holds b or Xw is a sum with one of each, and only Xw holds X.

    A convex form that stands ‖w‖ ≤ t for an equation does not count, as that must be checked.
    """
    model = program.model
    assert isinstance(model, Primal)
    for node in program.nodes:
        terms = [bare(term) for term in arguments(node)]
        levels = sum(term is model.intercept for term in terms)
        scores = sum(model.scored(term) is not None for term in terms)
        if isinstance(node, AddExpression):
            if levels != scores:
                return False
        elif scores or (levels and not isinstance(node, Promote)):
            return False
        if any(term is model.X for term in terms) and model.scored(node) is None:
            return False
    return model.length is None or not program.uses(model.length)
