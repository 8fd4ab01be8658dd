"""From a solver's nearly optimal point to the optimum, by solving the optimality conditions."""

from collections.abc import Callable, Iterator
from threading import Event

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import MAX_ENTRIES, Job
from formulations.derive.standard import ROUNDING, Standard, snapped
from formulations.solving.conic.slack import faintness
from formulations.solving.conic.tangents import Tangents
from formulations.solving.conic.watchdog import BRIEF_ENTRIES, watched

NAME = "POLISH"
# The times that the set of active rows may be corrected. This finishes a solver's work, and is
# too few to do it instead.
ROUNDS = 5
# Added to the diagonal so that dependent rows leave the system solvable; refinement undoes it.
REGULARISATION = 1e-13
# With very many dependent rows, only a larger one keeps the multipliers near the solver's.
STRONG_REGULARISATION = 1e-8
REFINEMENTS = 4
# In conditioned units, smaller values are rounding error.
NOISE = 1e-14
# From this many entries of the slope on, it pays to eliminate them by one product.
WIDE_SLOPE = 200


def polished(problem: Standard, point: Proposal, job: Job) -> Iterator[Proposal]:
    """Solve the optimality conditions with the rows that seem active held as equations.

    Then release rows whose multipliers came out negative, hold those that are violated, and
    yield each point in turn. Cones are replaced by their tangents, so each round is a Newton step.
    """
    for regularisation in () if problem.cones.psd else (REGULARISATION, STRONG_REGULARISATION):
        yield from _rounds(problem, point, regularisation, job)


def _rounds(
    problem: Standard, point: Proposal, regularisation: float, job: Job
) -> Iterator[Proposal]:
    x, z, active = point.x, point.z, None
    tangents = None if problem.is_quadratic_program else Tangents(problem, x, z)
    for _ in range(ROUNDS):
        model, multipliers = tangents.model(x, z) if tangents else (problem, z)
        is_equation = np.arange(len(model.b)) < model.cones.zero
        if active is None:
            active = is_equation | (multipliers > snapped(model.b - model.times(x), NOISE))
        try:
            x, multipliers = stationary(model, active, x, multipliers, regularisation, job)
        except RuntimeError:  # The factorisation met an exactly singular matrix.
            return
        z = tangents.multipliers(x, multipliers) if tangents else multipliers
        yield Proposal(x, z, NAME)
        slack = model.b - model.times(x)
        revised = is_equation | np.where(active, multipliers >= 0, slack < -NOISE)
        if (revised == active).all() and not tangents:
            return
        active = revised


def stationary(
    problem: Standard, active: Array, x: Array, z: Array, regularisation: float, job: Job
) -> tuple[Array, Array]:
    """The solution of Px + c + Aᵀz = 0 and Ax = b on the active rows that is nearest (x, z)."""
    P, A, width = problem.P, problem.A, len(x)
    size, kept = width + int(active.sum()), active[A.row]
    rows, columns, entries = (width - 1 + np.cumsum(active))[A.row[kept]], A.col[kept], A.data[kept]
    diagonal = np.arange(size)
    # In these units, the rounding of the large terms does not swamp those of a faint price.
    of_columns, of_rows = faintness(problem)
    unit = np.concatenate([of_columns**-0.5, of_rows[active] ** 0.5])
    squares, entries = P.data * unit[P.row] * unit[P.col], entries * (unit[rows] * unit[columns])
    shift = regularisation * np.concatenate([np.ones(width), -of_rows[active]])
    data = np.concatenate([squares, entries, entries, shift])
    at = [
        np.concatenate([P.row, rows, columns, diagonal]),
        np.concatenate([P.col, columns, rows, diagonal]),
    ]
    system = sp.csc_array((data, at), shape=(size, size))
    slope = problem.slope[problem.curvature[problem.slope] > 0]
    # A solver's stand-in for a faint multiplier can be further off than refinement would undo.
    z = np.where((of_rows < 1) & (NOISE * np.abs(z) > of_rows), 0.0, z)
    target = np.concatenate([-problem.c, problem.b[active]]) * unit

    def refined(stop: Event) -> Array:
        """SciPy frees a factorisation only on the thread that made it, so it must not leave."""
        solve = _eliminating(system, slope) if len(slope) >= WIDE_SLOPE else _solver(system)
        unknowns = np.concatenate([x, z[active]]) / unit
        for _ in range(REFINEMENTS):
            unknowns = unknowns + solve(target - system @ unknowns + shift * unknowns)
        return unknowns

    # The system holds each entry of A twice.
    unknowns = watched(refined, job, is_brief=system.nnz < 2 * BRIEF_ENTRIES)
    unknowns, noise = unknowns * unit, NOISE * np.concatenate([np.ones(width), of_rows[active]])
    unknowns = np.where((np.abs(unknowns) > noise) & (np.abs(unknowns) < 1e60), unknowns, 0.0)
    with np.errstate(over="ignore"):  # A value within rounding of a short one, such as 1, is that.
        short = unknowns.astype(np.float32)
    unknowns = np.where(np.abs(unknowns - short) <= ROUNDING * np.abs(unknowns), short, unknowns)
    z = np.zeros(len(active))
    z[active] = unknowns[width:]
    return unknowns[:width], z


def _solver(system: sp.csc_array) -> Callable[[Array], Array]:
    return splu(system, diag_pivot_thresh=0.01).solve


def _eliminating(system: sp.csc_array, first: Array) -> Callable[[Array], Array]:
    """A solver that first eliminates some unknowns, whose own block of the system is diagonal."""
    rest = np.setdiff1d(np.arange(system.shape[0]), first)
    pivots, coupling = system.diagonal()[first], system[:, first].tocsr()[rest]
    touched = np.flatnonzero(np.diff(coupling.indptr))
    block = coupling[touched]
    is_sparse = block.nnz < len(touched) * len(first) / 10
    # The product has at most an entry for each pair of rows that share a column.
    fill = min(len(touched) ** 2, int(np.sum(np.bincount(block.indices) ** 2)))
    if len(touched) > 2 * len(first) or (is_sparse and fill > MAX_ENTRIES):
        return _solver(system)
    block = block if is_sparse else block.toarray()
    update = sp.coo_array((block / pivots) @ block.T)
    update = sp.coo_array(
        (update.data, (touched[update.row], touched[update.col])), (len(rest),) * 2
    )
    reduced = _solver((system[:, rest][rest] - update).tocsc())

    def solve(right: Array) -> Array:
        answer = np.empty(len(right))
        answer[rest] = reduced(right[rest] - coupling @ (right[first] / pivots))
        answer[first] = (right[first] - answer[rest] @ coupling) / pivots
        return answer

    return solve
