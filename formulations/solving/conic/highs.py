"""One mixed-integer linear program, on HiGHS unless the job names another solver.

HiGHS is called directly, as the copy inside SciPy prints to the terminal. It keeps a scheduler for
each thread that calls it, whose number of workers is fixed and whose workers are lost in a fork.
So each run is on a new thread, and neither finds a scheduler nor leaves one.
"""

from threading import Event
from typing import NamedTuple

import cvxpy as cp
import highspy
import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array, Matrix
from formulations.core.limits import Job, Step
from formulations.derive.cones import Cones
from formulations.derive.standard import Standard
from formulations.errors import NotCertified
from formulations.solving.conic.posed import solve_posed
from formulations.solving.conic.watchdog import watched

NAME = "HIGHS"


class LinearRows(NamedTuple):
    """lower ≤ matrix @ x ≤ upper."""

    matrix: Matrix
    upper: Array | float
    lower: Array | float = -np.inf


class Vertex(NamedTuple):
    """The best x, and a lower bound on its cost."""

    x: Array
    bound: float


def minimise(
    cost: Array,
    rows: list[LinearRows],
    box: tuple[Array, Array],
    whole: Array,
    gap: float,
    job: Job,
) -> Vertex | None:
    """The least cost·x with whole numbers at the positions ``whole``, or None if infeasible."""
    if job.solver not in (None, NAME):
        return _on_named_solver(_standard(cost, rows, box, whole), gap, job)
    highs = highspy.Highs()
    chosen = {"output_flag": False, "time_limit": job.remaining(), "mip_rel_gap": gap, "threads": 1}
    for name, value in (chosen | job.options).items():
        if highs.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise TypeError(f"HiGHS has no setting {name}={value!r}.")
    highs.addVars(len(cost), *box)
    highs.changeColsCost(len(cost), np.arange(len(cost)), cost)
    highs.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
    for matrix, upper, lower in rows:
        A = sp.csr_array(matrix.reshape(-1, len(cost)))
        ends = (np.full(A.shape[0], end, float) for end in (lower, upper))
        highs.addRows(A.shape[0], *ends, A.nnz, A.indptr, A.indices, A.data)
    with job.traced(NAME, len(cost), highs.getNumRow()) as step:
        watched(lambda stop: _run(highs, stop), job)
        status, info = highs.getModelStatus(), highs.getInfo()
        step.status = highs.modelStatusToString(status)
    job.remaining()
    if status == highspy.HighsModelStatus.kInfeasible:
        return None
    if status != highspy.HighsModelStatus.kOptimal:
        raise _unfinished(step)
    bound = info.mip_dual_bound if len(whole) else info.objective_function_value
    return Vertex(np.array(highs.getSolution().col_value), bound)


def _run(highs: highspy.Highs, stop: Event) -> None:
    for question in highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt:
        question.subscribe(lambda event: event.interrupt(stop.is_set()))
    try:
        highs.run()
    finally:
        # On Windows a thread deadlocks if it ends with its scheduler. Only this thread's is reset.
        highs.resetGlobalScheduler(False)


def _on_named_solver(problem: Standard, gap: float, job: Job) -> Vertex | None:
    """CVXPY passes on no bound, so it is what the solver calls optimal, less the gap."""
    with job.traced(job.running, len(problem.c), len(problem.b)) as step:
        x, _, step.status, value = watched(lambda stop: solve_posed(problem, job, gap), job)
    job.remaining()
    if step.status == cp.INFEASIBLE:
        return None
    if step.status != cp.OPTIMAL or x is None:
        raise _unfinished(step)
    return Vertex(x, value - gap * abs(value))


def _standard(
    cost: Array, rows: list[LinearRows], box: tuple[Array, Array], whole: Array
) -> Standard:
    """The same program with an inequality for each finite end of a row."""
    width, sides, ends = len(cost), [], []
    for matrix, upper, lower in [*rows, LinearRows(sp.eye_array(width), box[1], box[0])]:
        sides += [A := sp.csr_array(matrix.reshape(-1, width)), -A]
        ends += [np.full(A.shape[0], end, float) for end in (upper, -lower)]
    finite = np.isfinite(b := np.concatenate(ends))
    A, cones = sp.vstack(sides, "csr")[finite].tocoo(), Cones(0, int(finite.sum()))
    return Standard(sp.coo_array((width, width)), cost, A, b[finite], cones, integers=whole)


def _unfinished(step: Step) -> NotCertified:
    return NotCertified(
        f"{step.method} ended with the status {step.status!r}. If the entries "
        "that nonzeros() counts are unbounded, add a row that bounds them."
    )
