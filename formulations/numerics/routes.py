"""Which methods are tried for a program, and in what order. The first certified answer wins."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from formulations.centring import centred
from formulations.convexify import convexify, is_convex
from formulations.errors import FormulationError, NotCertified, NotConvex, TooLarge
from formulations.features import Factor, monomial_count
from formulations.inputs import read_number
from formulations.kernels import Linear
from formulations.limits import DEFAULT_TIME_LIMIT, Hopeless, Job, OutOfTime
from formulations.numerics import diagnosis
from formulations.numerics.fits import (
    Classifier,
    Fit,
    classifier_of,
    dual_fit,
    edited_dual_fit,
    primal_fit,
    training_matrix,
)
from formulations.numerics.kernel_path import solve_by_decomposition, solve_wide
from formulations.numerics.merging import can_merge, solve_merged
from formulations.numerics.rotation import can_rotate, solve_rotated
from formulations.numerics.solvers import solver_name
from formulations.numerics.whole import flatness, solve_whole
from formulations.rows import Statement

if TYPE_CHECKING:
    from formulations.program import Program

Route = Callable[[], Fit]

# With more columns than this, the dual of a linear program is the quicker side.
WIDE = 300
# A named solver is given a dual whole up to this many rows, and a working set beyond.
SMALL_DUAL = 400
# Below this `flatness`, the quadratic term of a dual is lost beside the linear one.
FLAT_DUAL = 1e-4


@contextmanager
def new_job(
    solver: str | None,
    presolve: bool,
    time_limit: float | None,
    progress: bool,
    options: dict[str, Any],
) -> Iterator[Job]:
    """Check the arguments of `Program.solve`, and start its clock."""
    name = None if solver is None else solver_name(solver)
    seconds = DEFAULT_TIME_LIMIT if time_limit is None else read_number(time_limit, "time_limit")
    with tqdm(desc="Solving", unit=" steps") if progress else nullcontext() as bar:
        yield Job(name, presolve, seconds, options, bar)


def solve(program: Program, job: Job) -> Fit:
    """A certified fit, or the error that says why there is none."""
    diagnosis.require_bounded_margin(program)
    try:
        fit = _first_certified(program, job)
    except OutOfTime:
        raise
    except NotCertified as failure:
        raise diagnosis.explain(program, job, failure) from None
    if np.isinf(fit.M) and "budget" in program.tuning:
        raise diagnosis.unbounded_margin(program)
    job.memory["alpha"] = fit.alpha
    return fit


def _first_certified(program: Program, job: Job) -> Fit:
    routes = _dual_routes if program.is_dual else _primal_routes
    failure: FormulationError | None = None
    for route in routes(program, job):
        try:
            fit = route()
        except (OutOfTime, Hopeless):
            raise
        except (NotCertified, TooLarge) as error:
            failure = failure or error
            continue
        if fit.certificate.passed:
            return fit
        failure = NotCertified(f"The point from {fit.answer.solver} has {fit.certificate}.")
    raise failure or AssertionError("Every program has a route.")


def _require_convex(program: Statement) -> None:
    for row in program.rows:
        if row.edited and not is_convex(row.item):
            raise NotConvex(
                f"The row {row.title} is not convex by CVXPY's rules (DCP). Restate it with "
                "convex terms on the small side of an inequality, and affine ones in an equation."
            )


def _primal_routes(program: Program, job: Job) -> Iterator[Route]:
    stated = centred(program)
    convex, scaling = convexify(stated) if program.is_printed else (stated, None)
    _require_convex(convex)
    data = convex.data

    def judged(method: Callable[..., Any]) -> Fit:
        answer = method(convex, job)
        return primal_fit(stated, convex, scaling, answer, program.data.units[0])

    if job.presolve:
        if data.p > WIDE and not (program.edited or job.wants_solver):
            yield partial(judged, solve_wide)
        if can_merge(convex):
            yield partial(judged, solve_merged)
    methods: list[Callable[..., Any]] = [solve_whole]
    if job.presolve and can_rotate(convex):
        methods.insert(0 if data.p > 2 * data.n else 1, solve_rotated)
    yield from (partial(judged, method) for method in methods)


def _dual_routes(program: Program, job: Job) -> Iterator[Route]:
    _require_convex(program)
    if program.edited:
        yield partial(_edited_dual, program, job)
        return
    data = program.data
    whole = partial(_whole_dual, program, job)
    primal = partial(_through_primal, program, job)
    decomposed = partial(solve_by_decomposition, program, job)
    if not job.presolve or (job.wants_solver and data.n <= SMALL_DUAL):
        yield from (whole, primal)
    elif type(program.kernel) is Linear or monomial_count(program.kernel, data.p) <= WIDE:
        yield primal
    else:
        yield from (decomposed, primal)
        if data.n <= 2 * SMALL_DUAL:  # Beyond that it takes minutes to fail in the same way.
            yield whole


def _whole_dual(program: Program, job: Job) -> Fit:
    K = training_matrix(program.kernel or Linear(), program.data)
    if flatness(program.data, program.tuning, K.diagonal.max()) < FLAT_DUAL:
        raise NotCertified("At so low a cost the dual does not determine the classifier.")
    answer = solve_whole(program, job)
    alpha = np.maximum(answer.values[program.alpha], 0)
    return dual_fit(program, alpha, answer.solver, classifier_of(K, program.data, alpha))


def _edited_dual(program: Program, job: Job) -> Fit:
    """The intercept is the multiplier of the balance row, and is zero without that row."""
    answer = solve_whole(program, job)
    K = training_matrix(program.kernel or Linear(), program.data, balanced=False)
    b = float(np.sum(answer.duals.get("balance", 0.0)))
    classifier = classifier_of(K, program.data, answer.values[program.alpha], b)
    return edited_dual_fit(program, answer, classifier)


def _through_primal(program: Program, job: Job) -> Fit:
    """α is the multiplier of the primal's margin row."""
    primal = program.primal()
    fit = _first_certified(primal, job)
    if isinstance(primal.data.features, Factor):  # Judge α by the kernel, not by its factor.
        K = training_matrix(primal.data.features.kernel, program.data)
        classifier = classifier_of(K, program.data, fit.alpha)
        return dual_fit(program, fit.alpha, fit.answer.solver, classifier)
    # The primal's certificate has shown that w = Σαyx to rounding, so αᵀQα = ‖w‖².
    classifier = Classifier(fit.decision, fit.decisions, fit.evaluation.squared_norm)
    return dual_fit(program, fit.alpha, fit.answer.solver, classifier)
