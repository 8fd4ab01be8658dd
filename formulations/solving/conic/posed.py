"""A standard form posed through CVXPY, for the solvers that are not called directly.

It has one variable and affine rows in cones. An atom inside a row would have CVXPY work out bounds
for it, which can be wrong.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.derive.standard import Standard
from formulations.errors import NotCertified, UnsupportedSolver
from formulations.kernels.features import pivoted_cholesky

# The gap of a search over integers where none is asked for. ECOS_BB refuses zero.
DEFAULT_GAP = 1e-9


class Answer(NamedTuple):
    """x and its multipliers if the solver gave them, CVXPY's status, and the optimum it claims."""

    x: Array | None
    z: Array | None
    status: str
    value: float


def _settings(job: Job, gap: float) -> dict[str, object]:
    """The time limit and a search's gap, where their names are known, then the user's options."""
    seconds = job.remaining()
    known: dict[str, dict[str, object]] = {
        "COPT": {"TimeLimit": seconds, "RelGap": gap},
        "CPLEX": {"cplex_params": {"timelimit": seconds, "mip.tolerances.mipgap": gap}},
        "ECOS_BB": dict.fromkeys(["mi_rel_eps", "mi_abs_eps", "mi_int_tol"], gap),
        "GLOP": {"time_limit_sec": seconds},
        "GUROBI": {"TimeLimit": seconds, "MIPGap": gap},
        "HIGHS": {"time_limit": seconds},
        "PDLP": {"time_limit_sec": seconds},
        "QPALM": {"time_limit": seconds},
        "SCIP": {"limits/time": seconds, "misc/catchctrlc": False},
        "SCIPY": {"scipy_options": {"time_limit": seconds}},
    }
    chosen = known.get(job.running, {})
    for name, value in job.options.items():
        ours = chosen.get(name)
        chosen[name] = ours | value if isinstance(ours, dict) and isinstance(value, dict) else value
    return chosen


def solve_posed(problem: Standard, job: Job, gap: float = DEFAULT_GAP) -> Answer:
    """What the job's solver ends on. ``gap`` is where a search over integers may stop.

    CVXPY's steps are taken one by one, since ``Problem.solve`` warns of some statuses and raises on
    others.
    """
    name, settings = job.running, _settings(job, gap)
    x = cp.Variable(len(problem.c), integer=(problem.integers,) if problem.integers.size else False)
    blocks = list(_blocks(problem, x))
    squares = cp.sum_squares(root(problem) @ x) / 2 if problem.P.data.any() else 0
    posed = cp.Problem(cp.Minimize(squares + problem.c @ x), [row for row, _ in blocks])
    with np.errstate(all="ignore"):
        try:
            data, chain, inverse = posed.get_problem_data(name, solver_opts=settings)
        except cp.SolverError:
            raise _refusal(name, problem) from None
        try:
            found = chain.invert(chain.solve_via_data(posed, data, False, False, settings), inverse)
        except MemoryError:
            raise
        except Exception as error:
            raise failure(job, error) from None
        with suppress(ValueError):  # A solver that failed leaves nothing to unpack.
            posed.unpack(found)
    values = None if x.value is None else np.asarray(x.value)
    return Answer(values, _multipliers(blocks), found.status, found.opt_val)


def failure(job: Job, error: BaseException) -> Exception:
    """What to raise for a solver's own error."""
    if job.options and isinstance(error, TypeError | ValueError | KeyError):
        return TypeError(f"{job.running} does not take the settings {job.options}: {error}")
    given = f" with the settings {job.options}" * bool(job.options)
    return NotCertified(f"{job.running} failed{given}: {error}.")


def _blocks(problem: Standard, x: cp.Variable) -> Iterator[tuple[cp.Constraint, sp.csr_array]]:
    """Each constraint, and the matrix that takes the slack b - Ax to its arguments."""
    A, cones = problem.A.tocsr(), problem.cones
    unit = sp.eye_array(len(problem.b), format="csr")

    def slack(rows: Array) -> cp.Expression:
        entries = problem.b[rows.ravel()] - A[rows.ravel()] @ x
        return entries if rows.ndim == 1 else cp.reshape(entries, rows.shape, "C")

    if (rows := np.arange(cones.zero)).size:
        yield A[rows] @ x == problem.b[rows], unit[rows]
    if (rows := np.arange(cones.zero, cones.linear)).size:
        yield slack(rows) >= 0, unit[rows]
    for length in sorted(set(cones.soc)):
        rows = cones.starts[np.flatnonzero(np.equal(cones.soc, length))] + np.c_[:length]
        yield cp.SOC(slack(rows[0]), slack(rows[1:])), unit[rows.ravel()]
    for start, order in zip(cones.starts[len(cones.soc) :], cones.psd, strict=False):
        low, high = np.sort(np.indices((order, order)), axis=0)
        rows, weights = start + high * (high + 1) // 2 + low, np.where(low == high, 1, 0.5**0.5)
        yield cp.multiply(weights, slack(rows)) >> 0, unit[rows.ravel()] * weights.reshape(-1, 1)
    exponential, power = cones.triples
    if cones.exp:
        yield cp.ExpCone(*map(slack, exponential)), unit[exponential.ravel()]
    if cones.power:
        left, right, mean = map(slack, power)
        yield cp.PowCone3D(left, right, mean, np.array(cones.power)), unit[power.ravel()]


def _multipliers(blocks: list[tuple[cp.Constraint, sp.csr_array]]) -> Array | None:
    """The multipliers of the standard form's rows, if the solver gave them all."""
    shares = []
    for row, to_arguments in blocks:
        parts = [dual.value for dual in row.dual_variables]
        if any(part is None for part in parts):
            return None
        shares.append(np.concatenate([np.ravel(part) for part in parts]) @ to_arguments)
    return np.sum(shares, axis=0)


def require_integers(name: str) -> None:
    """Refuse a solver that CVXPY would not give a mixed-integer linear program."""
    if name == "SCIPY":
        raise UnsupportedSolver(
            "SCIPY is not given integer variables, as its copy of HiGHS then prints to the "
            "terminal. Use HIGHS."
        )
    x = cp.Variable(integer=True)
    try:
        cp.Problem(cp.Minimize(x), [x >= 0]).get_problem_data(name)
    except cp.SolverError:
        raise UnsupportedSolver(f"{name} takes no integer variables. Use HIGHS.") from None


def _refusal(name: str, problem: Standard) -> UnsupportedSolver:
    needs = {
        "second-order cones (for a norm, or for a constant in the book's units)": problem.cones.soc,
        "semidefinite cones": problem.cones.psd,
        "exponential cones": problem.cones.exp,
        "power cones": problem.cones.power,
    }
    needed = " and ".join(need for need, present in needs.items() if present)
    needed = needed or ("a quadratic objective" if problem.P.data.any() else "linear rows")
    return UnsupportedSolver(f"{name} cannot take a program with {needed}. Use CLARABEL.")


def root(problem: Standard) -> sp.csr_array:
    """R with RᵀR = P."""
    if problem.is_separable:
        diagonal = problem.P.diagonal()
        return sp.diags_array(np.sqrt(diagonal), format="csr")[np.flatnonzero(diagonal)]
    used = np.unique(problem.P.row)
    factor = pivoted_cholesky(problem.P.tocsr()[used][:, used].toarray())[0].T
    R = np.zeros((len(factor), len(problem.c)))
    R[:, used] = factor
    return sp.csr_array(np.where(np.abs(R) > np.finfo(float).eps * np.abs(R).max(), R, 0))
