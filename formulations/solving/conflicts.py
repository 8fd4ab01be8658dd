"""Whether a problem is infeasible or unbounded, and through which rows or variables."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import Job, OutOfTime
from formulations.core.symbols import stacked
from formulations.derive.forms import Forms
from formulations.derive.standard import Standard, sparse
from formulations.errors import NotCertified, TooLarge
from formulations.kernels.features import few_monomials, monomial_count
from formulations.kernels.functions import is_mercer
from formulations.kernels.repeats import distinct_rows
from formulations.kernels.spaces import Columns
from formulations.solving.conic.attempts import NoSolution
from formulations.solving.conic.whole import solve_whole
from formulations.solving.linear.merging import MIN_ROWS, can_merge, solve_merged

# Along a ray, a variable runs away if it moves by this share of the fastest one.
MOVING = 1e-6


def separating_space(forms: Forms) -> Columns:
    """Coordinates in which what is infeasible is proved to be so.

    A factor of K drops directions that are too small to compute, but that would separate. For the
    built-in kernels that need a factor, only equal rows prove anything, so each distinct row gets a
    coordinate of its own. That says nothing about ‖w‖, so it serves only if no row holds that.
    """
    tables, problem, weights = forms.compiled.tables, forms.problem, forms.data.weights
    kernel, centred = tables[0].kernel, bool(problem.intercept.size)
    if kernel is None or not is_mercer(kernel) or problem.column_counts[problem.slope].any():
        return Columns.of(tables, weights, centred)
    rows = stacked(tables)
    if few_monomials(kernel, rows) or monomial_count(kernel, rows.shape[1]) <= rows.shape[0]:
        return Columns.of(tables, weights, centred)
    kinds, n = distinct_rows(rows)[1], forms.data.n
    indicator = sp.csr_array((np.ones(len(kinds)), (np.arange(len(kinds)), kinds)))
    return Columns([indicator[:n], indicator[n:]], weights, centred=False)


def solve_variant(forms: Forms, problem: Standard, space: Columns | None, job: Job) -> Proposal:
    """The optimum of another problem on the same variables, by the quickest linear method."""
    variant, job = forms.with_problem(problem), replace(job, memory={})
    if space is not None and can_merge(variant, space.width):
        return solve_merged(variant, space, job)
    return solve_whole(variant, space, job)


def without_scores(problem: Standard) -> Standard:
    """The problem with its slope, and so its scores, at zero."""
    A, kept = problem.A, problem.A.col >= problem.scores
    c = np.where(np.arange(len(problem.c)) < problem.scores, 0, problem.c)
    rows = sparse(A.data[kept], A.row[kept], A.col[kept], A.shape)
    none = np.arange(0)
    flat = replace(problem, A=rows, c=c, scores=0, slope=none, norm=none)
    return flat.fixing(problem.slope, np.zeros(len(problem.slope)))


def _binding(problem: Standard, kept: Array) -> Array:
    """The kept rows, less the inequalities that one of their variables can always satisfy."""
    A, cones = problem.A, problem.cones
    is_rigid = (A.row < cones.zero) | (A.row >= cones.linear)
    while True:
        live = kept[A.row]
        up, down = (
            np.bincount(A.col[live & (is_rigid | (side * A.data > 0))], minlength=len(problem.c))
            for side in (1, -1)
        )
        up[: problem.scores] = up[problem.slope] = up[problem.discrete] = 1
        down[: problem.scores] = down[problem.slope] = down[problem.discrete] = 1
        easy = live & np.where(A.data < 0, up[A.col] == 0, down[A.col] == 0)
        if not easy.any():
            return kept
        kept = kept.copy()
        kept[A.row[easy]] = False


def is_infeasible(
    forms: Forms, problem: Standard, kept: Array, space: Columns | None, job: Job
) -> bool:
    """Whether the kept rows are proved to contradict each other."""
    rows = problem.only(_binding(problem, kept))
    if np.array_equal(rows.cones.nearest(rows.b), rows.b):  # Zero satisfies them.
        return False
    try:
        solve_variant(forms, rows.minimising(squares=rows.slope), space, job)
    except NoSolution:
        return True
    except OutOfTime:
        raise
    except (NotCertified, TooLarge):
        pass
    return False


def conflict(forms: Forms, space: Columns | None, job: Job) -> list[str] | None:
    """The names of stated rows that contradict each other, none of which can be spared."""
    compiled = forms.compiled
    problem = compiled.problem if forms.crossing else forms.problem
    counted = [
        row.name for row in compiled.program.constraint_rows if row not in compiled.multipliers
    ]
    terms = [
        row.name for row in compiled.program.rows if row not in compiled.program.constraint_rows
    ]
    names = [
        name for name in compiled.owners_of(np.ones(len(problem.b), bool)) if name not in terms
    ]

    def conflicts(some: list[str], spared: str | None = None) -> bool:
        counts = (
            count for name, count in zip(counted, problem.counts, strict=True) if name in some
        )
        posed = replace(problem, counts=tuple(counts))
        kept = compiled.rows_of(*some, *(term for term in terms if term != spared))
        return is_infeasible(forms, posed, kept, space, job)

    if not conflicts(names):
        return None
    for name in names:
        others = [other for other in names if other != name]
        if not _leaves_slack_free(forms, name, others) and conflicts(others):
            names = others
    # A term of the objective can take part through the domain of an atom, such as a logarithm.
    curved = [term for term in terms if compiled.rows_of(term)[problem.cones.linear :].any()]
    return [term for term in curved if not conflicts(names, term)] + names


def _leaves_slack_free(forms: Forms, name: str, others: list[str]) -> bool:
    """Whether many hinges would be left without this row's bound, which no fast method takes."""
    hinges, compiled = forms.hinges, forms.compiled
    if hinges is None or forms.crossing or hinges.n < MIN_ROWS:
        return False
    bounds = np.maximum(*(side.row[hinges.slack[hinges.is_soft]] for side in forms.problem.bounds))
    is_bound = compiled.rows_of(name)[bounds[bounds >= 0]].any()
    return bool(is_bound and _binding(forms.problem, compiled.rows_of(*others))[hinges.row].any())


def runaway(forms: Forms, space: Columns | None, job: Job) -> Array | None:
    """Marks the variables of a direction in which the rows keep holding and the objective falls."""
    problem, (lower, upper) = forms.problem, forms.problem.bounds
    gains = np.where(problem.c > 0, lower.row < 0, upper.row < 0) & (problem.c != 0)
    if not (gains & (problem.curvature == 0)).any():
        return None
    squared = np.unique(problem.P.row)
    cone = replace(problem, b=0 * problem.b, integers=np.arange(0), counts=())
    if not problem.scores or np.isin(problem.slope, squared).all():
        cone, space = without_scores(cone), None
    moving = np.arange(cone.scores, len(cone.c))
    cone = cone.fixing(squared, np.zeros(len(squared)))
    steepest = replace(cone.minimising(cone.c / np.abs(cone.c).max(), moving), norm=np.arange(0))
    with suppress(TooLarge):
        try:
            point = solve_whole(forms.with_problem(steepest), space, job)
        except OutOfTime:
            raise
        except NotCertified:
            return None
        direction = point.values
        direction[problem.slope] = np.abs(point.slope).max(initial=0)
        if -(steepest.c @ direction) > MOVING * (np.abs(steepest.c) @ np.abs(direction)):
            return np.abs(direction) > MOVING * np.abs(direction).max()
    return None
