"""Every continuous solver behind one call: silent, bounded, and on the same standard form.

Four are called directly, and any other through CVXPY.
"""

import io
import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from threading import Event, Lock
from types import ModuleType
from typing import TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array, Matrix
from formulations.core.limits import DEFAULT_TIME_LIMIT, MAX_ENTRIES, Job
from formulations.derive.cones import Cones
from formulations.derive.conic_dual import ConicDual
from formulations.derive.standard import Standard, sparse
from formulations.errors import FormulationError, UnsupportedSolver
from formulations.solving.conic.posed import failure, root, solve_posed
from formulations.solving.conic.watchdog import BRIEF_ENTRIES, Turns, watched

# Interior-point methods run to here, a little short of what float64 lets them reach.
INTERIOR_TOLERANCE = 1e-10
# On a quadratic program Clarabel can go further, which shows the active rows more clearly.
QUADRATIC_GAP = 1e-13
# First-order methods get (tolerance, iterations): enough to show the active set, then far more.
FIRST_ORDER_EFFORT = ((1e-6, 10_000), (1e-9, 50_000))
# A solver may stop and call a problem infeasible only on evidence this strong.
INFEASIBILITY_TOLERANCE = 1e-11
# In conditioned units, a solver leaves less slack than this in a row that binds.
TOUCHING = 1e-6
# Multipliers that leave this share of the gradient are wrong. SCIP's omit the bounds on variables.
UNBALANCED = 1e-2
# OSQP cuts bounds off here, and prints an error if a pair of them then cross.
OSQP_INFINITY = 1e30
# ECOS is given at most this many iterations.
ECOS_ITERATIONS = 100
# The exit flag by which ECOS reports Ctrl-C.
ECOS_SIGINT = -4
# ECOS can stall on exponential cones at one scaling of its objective, so a retry has another.
ECOS_RESCALE = 4.0

# What a solver ends on: x, the multipliers z, and its own word on them.
Ending: TypeAlias = tuple[Array, Array, str]

_turns = Turns()
# Held while standard output is redirected, which neither another thread nor a fork may overlap.
_redirecting = Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_redirecting.acquire,
        after_in_parent=_redirecting.release,
        after_in_child=_redirecting.release,
    )


def _clarabel(
    clarabel: ModuleType, problem: Standard, job: Job, thorough: bool, stop: Event
) -> Ending:
    settings = clarabel.DefaultSettings()
    # Clarabel's pool of threads does not survive a fork, and the child would wait on it for ever.
    chosen: dict[str, object] = {"verbose": False, "time_limit": job.remaining(), "max_threads": 1}
    chosen |= dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], INTERIOR_TOLERANCE)
    if problem.is_quadratic_program:
        chosen |= dict.fromkeys(["tol_gap_abs", "tol_gap_rel"], QUADRATIC_GAP)
    chosen |= dict.fromkeys(["tol_infeas_abs", "tol_infeas_rel"], INFEASIBILITY_TOLERANCE)
    for name, value in (chosen | job.options).items():
        if not hasattr(settings, name):
            raise TypeError(f"it has no setting {name!r}")
        setattr(settings, name, value)
    P = (problem.P if problem.is_separable else sp.triu(problem.P)).tocsc()
    dims = problem.cones
    cones = [clarabel.ZeroConeT(dims.zero), clarabel.NonnegativeConeT(dims.nonneg)]
    cones += [*map(clarabel.SecondOrderConeT, dims.soc), *map(clarabel.PSDTriangleConeT, dims.psd)]
    cones += [*[clarabel.ExponentialConeT()] * dims.exp, *map(clarabel.PowerConeT, dims.power)]
    solver = clarabel.DefaultSolver(P, problem.c, problem.A.tocsc(), problem.b, cones, settings)
    del P  # The solver has its own copy.
    solver.set_termination_callback(lambda info: stop.is_set())
    result = solver.solve()
    return np.array(result.x), np.array(result.z), str(result.status)


def _osqp(osqp: ModuleType, problem: Standard, job: Job, thorough: bool, stop: Event) -> Ending:
    if not problem.is_quadratic_program:
        raise UnsupportedSolver(
            "OSQP takes only linear constraints, and this program needs a cone (for a norm, or "
            "for a constant in the book's units). Use CLARABEL, ECOS or SCS."
        )
    tolerance, iterations = FIRST_ORDER_EFFORT[thorough]
    # OSQP's own polishing prints to the terminal.
    chosen = {"verbose": False, "polishing": False, "time_limit": job.remaining()}
    chosen |= {"eps_abs": tolerance, "eps_rel": tolerance, "max_iter": iterations}
    chosen |= dict.fromkeys(["eps_prim_inf", "eps_dual_inf"], INFEASIBILITY_TOLERANCE)
    upper = np.clip(problem.b, -OSQP_INFINITY, OSQP_INFINITY)
    lower = np.where(np.arange(len(upper)) < problem.cones.zero, upper, -np.inf)
    if job.options:
        _check_osqp_settings(osqp, chosen | job.options)
    solver = osqp.OSQP()
    P, A = _csc(sp.triu(problem.P)), _csc(problem.A)
    solver.setup(P, problem.c, A, lower, upper, **(chosen | job.options))
    result = solver.solve(raise_error=False)
    _pass_on_interrupt("interrupt" in result.info.status)
    if "primal infeasible" in result.info.status:
        return np.zeros_like(problem.c), result.prim_inf_cert, result.info.status
    return result.x, result.y, result.info.status


def _check_osqp_settings(osqp: ModuleType, settings: dict[str, object]) -> None:
    """Try the settings on one variable. OSQP prints what is wrong, so make that the error."""
    one, printed = np.ones(1), io.StringIO()
    try:
        with _redirecting, redirect_stdout(printed):
            osqp.OSQP().setup(_csc(one), one, _csc(one), one, one, **settings | {"verbose": False})
    except osqp.OSQPException:
        raise ValueError(printed.getvalue().strip().partition("\n")[0]) from None
    if others := printed.getvalue():  # Another thread printed in that instant.
        sys.stdout.write(others)


def _scs(scs: ModuleType, problem: Standard, job: Job, thorough: bool, stop: Event) -> Ending:
    dims = problem.cones
    _refuse_cones("SCS", bool(dims.psd))
    tolerance, iterations = FIRST_ORDER_EFFORT[thorough]
    chosen = {"verbose": False, "time_limit_secs": job.remaining(), "max_iters": iterations}
    chosen |= {"eps_abs": tolerance, "eps_rel": tolerance, "eps_infeas": INFEASIBILITY_TOLERANCE}
    data = {"P": _csc(sp.triu(problem.P)), "A": _csc(problem.A), "b": problem.b, "c": problem.c}
    cones = {"z": dims.zero, "l": dims.nonneg, "ep": dims.exp, "q": [*dims.soc], "p": [*dims.power]}
    result = scs.solve(data, cones, **(chosen | job.options))
    _pass_on_interrupt(result["info"]["status_val"] == scs.SIGINT)
    return result["x"], result["y"], result["info"]["status"]


def _ecos(ecos: ModuleType, problem: Standard, job: Job, thorough: bool, stop: Event) -> Ending:
    """ECOS takes no quadratic objective: ½‖Rx‖² ≤ t is the cone ‖(t - ½, Rx)‖ ≤ t + ½."""
    dims, (height, width) = problem.cones, problem.A.shape
    _refuse_cones("ECOS", bool(dims.psd or dims.power))
    R = root(problem) * (factor := ECOS_RESCALE if thorough else 1.0)
    epigraph = sp.block_array([[sp.coo_array((2, width)), -np.ones((2, 1))], [-R, None]])
    A = sp.vstack([sp.hstack([problem.A, sp.coo_array((height, 1))]), epigraph], "csr")
    b = np.concatenate([problem.b, [0.5, -0.5], np.zeros(R.shape[0])])
    # ECOS wants exponential cones last, with their second and third entries swapped.
    split = height - 3 * dims.exp
    exponential = split + np.arange(3 * dims.exp).reshape(-1, 3)[:, [0, 2, 1]].ravel()
    order = np.r_[dims.zero : split, height : len(b), exponential]
    cones = {"l": dims.nonneg, "q": [*dims.soc, len(b) - height], "e": dims.exp}
    equations = (_csc(A[: dims.zero]), b[: dims.zero]) if dims.zero else ()
    arguments = (np.append(problem.c, factor**-2), _csc(A[order]), b[order], cones, *equations)
    chosen: dict[str, object] = {"verbose": False, "max_iters": ECOS_ITERATIONS}
    chosen |= dict.fromkeys(["abstol", "reltol", "feastol"], INTERIOR_TOLERANCE)
    if job.time_limit != DEFAULT_TIME_LIMIT:  # ECOS has no clock, so time one iteration.
        started = time.monotonic()
        ecos.solve(*arguments, verbose=False, max_iters=1)
        affordable = 2 * job.remaining() / max(time.monotonic() - started, 1e-6)
        chosen["max_iters"] = int(np.clip(affordable, 1, ECOS_ITERATIONS))
    result = ecos.solve(*arguments, **(chosen | job.options))
    _pass_on_interrupt(result["info"]["exitFlag"] == ECOS_SIGINT)
    z = np.zeros(len(b))
    z[order], z[: dims.zero] = result["z"], result["y"]
    return result["x"][:width], z[:height], result["info"]["infostring"]


def _through_cvxpy(problem: Standard, job: Job) -> Ending:
    """Any other solver. If it gives no usable multipliers, the polish starts from a guess."""
    x, z, status, _ = solve_posed(problem, job)
    if x is None:
        return np.zeros(len(problem.c)), np.zeros(len(problem.b)) if z is None else z, status
    gradient = problem.curving(x) + problem.c
    if (
        z is None
        or np.abs(gradient + problem.adjoint(z)).max() > UNBALANCED * np.abs(gradient).max()
    ):
        z = _guessed_multipliers(problem, x)
    return x, z, status


def _guessed_multipliers(problem: Standard, x: Array) -> Array:
    """Multipliers that only mark the rows and cones on whose boundary x lies."""
    cones, slack = problem.cones, problem.b - problem.times(x)
    z, heads = np.where(slack < TOUCHING, TOUCHING, 0.0), cones.starts[: len(cones.soc)]
    z[cones.linear :] = -slack[cones.linear :]
    z[heads] = slack[heads] + TOUCHING**0.5  # A solver may apply its tolerance to the squares.
    return z


def _csc(matrix: Matrix) -> sp.csc_matrix:
    return sp.csc_matrix(matrix)


def _refuse_cones(name: str, present: bool) -> None:
    if present:
        raise UnsupportedSolver(f"{name} is not given semidefinite or power cones. Use CLARABEL.")


def _pass_on_interrupt(interrupted: bool) -> None:
    """These solvers catch Ctrl-C themselves and report it as a status."""
    if interrupted:
        raise KeyboardInterrupt


_SOLVERS: dict[str, Callable[[ModuleType, Standard, Job, bool, Event], Ending]] = {
    "CLARABEL": _clarabel,
    "OSQP": _osqp,
    "ECOS": _ecos,
    "SCS": _scs,
}


def installed_solvers() -> list[str]:
    """Those of CLARABEL, OSQP, ECOS and SCS that are installed.

    Examples
    --------
    >>> "CLARABEL" in installed_solvers()
    True
    """
    return [name for name in _SOLVERS if find_spec(name.lower())]


def solver_name(solver: object) -> str:
    """The name in capitals, if CVXPY has such a solver installed."""
    name = str(solver).upper()
    if find_spec(name.lower()) if name in _SOLVERS else name in cp.installed_solvers():
        return name
    choice = (
        f"Choose from {', '.join(dict.fromkeys(installed_solvers() + cp.installed_solvers()))}."
    )
    if name not in _SOLVERS:
        raise UnsupportedSolver(f"The solver {solver!r} is unknown or not installed. {choice}")
    raise UnsupportedSolver(
        f"{name} is not installed. {choice} Or run `pip install {name.lower()}`. (ECOS is under "
        'the GPL, so it is the extra ".[ecos]"; without a wheel for your platform it needs a '
        "compiler.)"
    )


def run_solver(problem: Standard, job: Job, thorough: bool = False) -> Proposal:
    """Whatever the job's solver ends on, whichever status it reports. NaN becomes zero.

    A dual is given with its quadratic form multiplied out, as the book states it. On a thorough
    attempt it is given as a sum of squares instead, which keeps more digits.
    """
    name, dual = job.running, None
    if job.as_dual:
        is_compact = not thorough and job.observations**2 <= MAX_ENTRIES
        dual = ConicDual(problem, np.inf if is_compact else 1)
    stated = dual.problem if dual else problem
    given, rows = _well_posed(stated)

    def run(stop: Event) -> Ending:
        with nullcontext() if name == "CLARABEL" else _turns.taken(job):
            if name in _SOLVERS:
                return _SOLVERS[name](import_module(name.lower()), given, job, thorough, stop)
            return _through_cvxpy(given, job)

    # Any other solver gets a new thread however small the problem, as HiGHS needs one.
    is_brief = name in _SOLVERS and given.A.nnz + given.P.nnz < BRIEF_ENTRIES
    with job.traced(name, len(given.c), len(given.b)) as step:
        try:
            x, some, step.status = watched(run, job, is_brief)
        except (FormulationError, MemoryError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Clarabel is no ordinary exception.
            raise (failure(job, error) if name in _SOLVERS else error) from None
    x, z = _finite(x), np.zeros(len(stated.b))
    z[rows] = _finite(some)[: len(rows)]
    x, z = dual.restore(x, z) if dual else (x, z)
    return Proposal(x, z, name)


def _well_posed(problem: Standard) -> tuple[Standard, Array]:
    """The problem as every solver can take it, and which of its rows are left in it.

    A variable that is nowhere gets a square, equations 0 = 0 go, and at least one row remains.
    """
    absent = (problem.column_counts == 0) & (problem.c == 0)
    absent[problem.P.row] = False
    kept = (problem.row_counts > 0) | (problem.b != 0)
    kept[problem.cones.zero :] = True
    if (columns := np.flatnonzero(absent)).size:
        P = problem.P
        entries = np.r_[P.data, np.ones(len(columns))], np.r_[P.row, columns], np.r_[P.col, columns]
        problem = replace(problem, P=sparse(*entries, P.shape))
    if not kept.any():
        problem = replace(
            problem, A=sp.coo_array((1, len(absent))), b=np.ones(1), cones=Cones(0, 1)
        )
    elif not kept.all():
        problem = problem.only(kept)
    return problem, np.flatnonzero(kept)


def _finite(values: Array) -> Array:
    # The bound keeps the squares and products in later checks from overflowing.
    return np.where(np.abs(values) < 1e60, values, 0.0)
