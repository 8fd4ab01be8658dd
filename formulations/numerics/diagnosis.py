"""Why a program has no certified answer. A cause is named only once it is confirmed."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog, nnls

from formulations.centring import centred
from formulations.data import Data
from formulations.errors import (
    BudgetTooSmall,
    FormulationError,
    Infeasible,
    NotCertified,
    NotSeparable,
    TooLarge,
    UnboundedMargin,
)
from formulations.features import Factor
from formulations.inputs import Array
from formulations.kernels import dense, is_mercer
from formulations.limits import Job, OutOfTime
from formulations.numerics.attempts import NoSolution
from formulations.numerics.merging import PER_ROW, can_merge, solve_merged
from formulations.numerics.whole import Answer, solve_whole
from formulations.rows import Row, Statement

if TYPE_CHECKING:
    from formulations.program import Program

# Two hulls meet if they come this close, in units of each column's spread: rounding error.
TOUCHING = 1e-13
# Hulls are first tested on about this many rows, then on ten times more, and so on.
FIRST_SAMPLE = 2000
# A budget is too small only if it falls short by more than this share, as the least is rounded.
SHORT = 1e-9


def require_bounded_margin(program: Statement) -> None:
    """Refuse an unedited program whose budget pays for ignoring the features."""
    if not program.edited and program.tuning.get("budget", 0) >= program.data.flat_slack:
        raise UnboundedMargin(
            f"A budget of {program.tuning['budget']:g} pays for always predicting one class, so "
            f"the margin has no maximum. The budget must be below {program.data.flat_slack:g}, "
            "twice the smaller class; budget_range(X, y) gives both ends."
        )


def explain(program: Program, job: Job, failure: NotCertified) -> FormulationError:
    """The confirmed cause of a failure, or else `NotCertified` with advice."""
    plain = job.by_default()
    try:
        cause = _edited_cause(program, plain) if program.edited else _unedited_cause(program, plain)
    except OutOfTime:
        raise
    except (NotCertified, TooLarge):
        cause = None
    other = "leave out solver= to use CLARABEL, " if job.running != "CLARABEL" else ""
    return cause or NotCertified(
        f"{failure} An answer needs 1e-6. To help, {other}standardise the columns (scaling matters "
        "most with a polynomial kernel), or use a less extreme cost or budget. If you edited the "
        "objective, check that it is bounded."
    )


def _unedited_cause(program: Program, job: Job) -> FormulationError | None:
    if "cost" in program.tuning:
        return None
    budget, space = program.tuning["budget"], separating_space(program)
    rows = meeting_hulls(space.data, job)
    if rows is None:
        return None
    least, most = least_budget(space, job), program.data.flat_slack
    remedy = f"Use a budget from {least:.10g} up to (not including) {most:g}, or a cost."
    if least >= most * (1 - SHORT):
        remedy = "No budget works on this data; use a cost, or a more flexible kernel."
    if budget == 0:
        return NotSeparable(
            f"The classes are not separable: the convex hulls of their rows meet, at the rows in "
            f"positions {rows.tolist()}. Allow slack with svc or svm. {remedy}",
            rows.tolist(),
            least,
        )
    if budget < least * (1 - SHORT):
        message = f"A budget of {budget:g} is too small: any classifier needs {least:.10g}."
        return BudgetTooSmall(f"{message} {remedy}", ["margin", "budget"], least)
    return None


def separating_space(program: Program) -> Statement:
    """The convex primal of an unedited program, on coordinates that prove what is inseparable.

    A factor of K drops directions that are too small to compute, but that would separate. For the
    built-in kernels that need a factor, only equal rows prove anything, so each distinct row gets a
    coordinate of its own.
    """
    primal = program.primal()
    if isinstance(primal.data.features, Factor) and is_mercer(primal.data.features.kernel):
        kinds = np.unique(dense(program.X), axis=0, return_inverse=True)[1].ravel()
        X = sp.csr_array((np.ones(len(kinds)), (np.arange(len(kinds)), kinds)))
        return primal.on_columns(X)
    return centred(primal.convex())


def meeting_hulls(data: Data, job: Job) -> Array | None:
    """Positions of rows such that a mean of the positive ones is a mean of the negative ones."""
    live = np.flatnonzero(data.weights)
    stride = 10 ** int(np.log10(max(1, len(live) // FIRST_SAMPLE)))
    while stride:
        rows, stride = live[::stride], stride // 10
        y = data.y[rows]
        signed = sp.csr_array(data.centred.X[rows]).multiply(y[:, None]).multiply(1 / data.units[1])
        system = sp.vstack([signed.T, y[None], np.ones((1, len(rows)))], "csc")
        target = np.r_[np.zeros(data.p + 1), 1.0]
        options = {"time_limit": job.remaining()}
        vertex = linprog(np.zeros(len(rows)), A_eq=system, b_eq=target, options=options)
        job.remaining()
        if vertex.status == 0:
            used = np.flatnonzero(vertex.x > 0)
            equations = np.unique(system[:, used].indices)
            shares, distance = nnls(system[:, used][equations].toarray(), target[equations])
            if distance <= TOUCHING:
                return rows[used[shares > 0]]
    return None


def least_budget(convex: Statement, job: Job) -> float:
    """The least total slack that the rows other than the budget allow."""
    data, symbols = convex.data, convex.symbols
    rows = [row for row in convex.constraint_rows if row.name != "budget"]
    eps = symbols.get("eps")
    if eps is None:  # A hard margin, which is given slack for the purpose.
        eps = cp.Variable(data.n, "eps")
        margin = Row("margin", None, cp.multiply(symbols["y"], symbols["f"]) >= 1 - eps)
        rows = [margin, Row("slack", None, eps >= 0)]
    objective = Row("objective", None, cp.Minimize(data.sum(eps)), edited=True)
    symbols = symbols | {"eps": eps, "cost": cp.Constant(1.0)}
    answer = _solve(replace(convex.with_rows([objective, *rows]), symbols=symbols), job)
    return float(np.clip(data.weights @ answer.values[eps], 0, np.inf))


def _solve(convex: Statement, job: Job) -> Answer:
    method = solve_merged if not convex.is_dual and can_merge(convex) else solve_whole
    return method(convex, replace(job, memory={}))


def _is_feasible(convex: Statement, rows: list[Row], job: Job) -> bool:
    """False only on proof. The program's own objective keeps the search well scaled."""
    try:
        _solve(convex.with_rows([convex.rows[0], *convex.penalty_rows, *rows]), job)
    except NoSolution:
        return False
    except OutOfTime:
        raise
    except NotCertified:
        pass
    return True


def _edited_cause(program: Program, job: Job) -> FormulationError | None:
    convex = centred(program.convex())
    rows = convex.constraint_rows
    if _is_feasible(convex, rows, job):
        return _unbounded_cause(convex, job)
    # The slack row goes with the margin row, since a program with only one takes no fast path.
    for row in [row for row in rows if row.name != "slack" or row.edited]:
        gone = PER_ROW if row.name == "margin" and convex.has_original("slack") else [row.name]
        if not _is_feasible(convex, others := [r for r in rows if r.name not in gone], job):
            rows = others
    names, least = [row.name for row in rows], None
    remedy = "Loosen or drop one of them."
    if "budget" in names and convex.has_original("budget"):
        try:
            least = least_budget(convex, job)
            remedy = f"A budget of at least {least:.10g} would remove the conflict."
            if np.isclose(least, convex.data.flat_slack, rtol=1e-7, atol=0):
                least, remedy = None, "Loosen or drop one of them; no budget gives a finite margin."
        except NoSolution:
            remedy = "Loosen or drop one of them; other rows conflict too, whatever the budget."
        except NotCertified:
            remedy = "Loosen or drop one of them, or try a larger budget."
    titles = ", ".join(row.title for row in rows)
    kind = Infeasible
    if not any(row.edited for row in rows) and "margin" in names:
        kind, hard = BudgetTooSmall, convex.tuning.get("budget") == 0
        if hard and (hulls := meeting_hulls(convex.data, job)) is not None:
            return NotSeparable(
                "The classes are not separable, with or without the edits: the convex hulls of "
                f"their rows meet, at the rows in positions {hulls.tolist()}. Allow slack.",
                hulls.tolist(),
                least,
            )
    return kind(f"No classifier satisfies these rows together: {titles}. {remedy}", names, least)


def _unbounded_cause(convex: Statement, job: Job) -> FormulationError | None:
    if convex.is_dual or "cost" in convex.tuning:
        return None
    flat = Row("", None, convex.symbols["w"] == 0, edited=True)
    nothing = replace(convex.rows[0], item=cp.Minimize(cp.sum_squares(convex.symbols["w"])))
    try:
        _solve(convex.with_rows([nothing, *convex.constraint_rows, flat]), job)
    except NoSolution:
        return None
    return unbounded_margin(convex)


def unbounded_margin(program: Statement) -> UnboundedMargin:
    return UnboundedMargin(
        "The rows allow a classifier that ignores the features, so the margin has no maximum. "
        f"Keep a budget row, with a budget below {program.data.flat_slack:g}."
    )
