"""The residual of each Karush-Kuhn-Tucker condition, under the names that ``kkt()`` prints.

In the standard form they are Px + c + Aᵀz = 0, s = b - Ax in the cones, z in their duals, and
z·s = 0. The columns and rows that stand for an atom count towards the slope of that atom's row.
"""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
import pandas as pd

from formulations.certificate.evaluation import Evaluation
from formulations.certificate.units import at_unit_margin
from formulations.core.inputs import Array
from formulations.core.symbols import stacked
from formulations.derive.compiled import Compiled, CompiledDual, CompiledPrimal, compiled
from formulations.derive.convexify import convex_form
from formulations.errors import NotApplicable
from formulations.kernels.products import KernelMatrix

STATIONARY, PRIMAL, DUAL, SLACKNESS = HEADINGS = (
    "stationarity",
    "primal feasibility",
    "dual feasibility",
    "complementary slackness",
)

Line = tuple[str, str, Array]


def require_continuous(form: Compiled) -> None:
    if form.problem.discrete.size:
        raise NotApplicable(
            "The program has integer variables or a count of non-zero entries, so no multipliers "
            "describe its optimum. Fix those choices in rows of their own, or use fm.path."
        )


def residuals(point: Evaluation, x: Array, z: Array) -> pd.DataFrame:
    """The table for a point of the stated program. ``x`` supplies the values of the atoms."""
    convex, scaling = convex_form(point.program)
    form, point, x = compiled(convex), at_unit_margin(point, convex, scaling), x.copy()
    require_continuous(form)
    for variable in convex.variables:
        if variable in form.columns:
            x[form.columns[variable]] = np.ravel(point.values[variable], "F")
    if isinstance(form, CompiledPrimal):
        of_data = _in_slope(form, point, x, z)
    else:
        of_data = _of_expansion(form, x, z)
    worst: dict[tuple[str, str], float] = {}
    for heading, name, entries in [*of_data, *_stationarity(form, x, z), *_rows(form, x, z)]:
        worst[heading, name] = np.abs(entries).max(initial=worst.get((heading, name), 0.0))
    keys = sorted(worst, key=lambda key: (HEADINGS.index(key[0]), key[1].startswith("slope of ")))
    index = pd.MultiIndex.from_tuples(keys, names=["condition", "name"])
    return pd.DataFrame({"residual": [worst[key] for key in keys]}, index)


def _gradient(form: Compiled, x: Array, z: Array) -> Array:
    return form.problem.curving(x) + form.problem.c + form.problem.adjoint(z)


def _kernel_times(form: Compiled, weights: Array) -> Array:
    kernel, rows = form.tables[0].kernel, stacked(form.tables)
    assert kernel is not None
    return np.column_stack([*map(KernelMatrix(kernel, rows, rows).times, weights.T)])


def _in_slope(form: CompiledPrimal, point: Evaluation, x: Array, z: Array) -> list[Line]:
    """Write the point's slope and scores into x, and give the equation in w."""
    slope, tied = form.model.slope, slice(form.scores - form.outputs)
    scores = np.vstack([point.value(t @ slope).reshape(-1, form.outputs) for t in form.tables])
    x[tied], x[form.slope] = scores.ravel(), point.values[slope].ravel("F")[: len(form.slope)]
    gradient = _gradient(form, x, z)
    own, pulls = gradient[form.slope], gradient[tied].reshape(scores.shape)
    if not form.model.X.kernel:
        residual = own + (stacked(form.tables).T @ pulls).ravel("F")
    elif length := x[form.slope[0]]:  # The gradient of ‖w‖ is w/‖w‖.
        residual = own * scores / length + _kernel_times(form, pulls)
    else:  # At zero it is any vector no longer than 1.
        residual = np.maximum(abs(np.vdot(pulls, _kernel_times(form, pulls))) ** 0.5 - own, 0)
    return [(STATIONARY, f"in {slope.name()}", residual)]


def _of_expansion(form: CompiledDual, x: Array, z: Array) -> list[Line]:
    """Write g = Xᵀa into x, and compare the scores in z with those of the slope in z."""
    if form.expansion is None:
        return []
    a = form.expansion.matrix(len(x)) @ x + form.expansion.constant
    a, slope = a.reshape(-1, form.outputs, order="F"), z[: form.tie_rows][-len(form.slope) :]
    if form.model.X.kernel:
        products = _kernel_times(form, a)
        x[form.slope] = length = abs(np.vdot(a, products)) ** 0.5
        scores = products * slope / (length or 1.0)
    else:
        rows = stacked(form.tables)
        x[form.slope] = (rows.T @ a).ravel("F")
        scores = rows @ slope.reshape(-1, form.outputs, order="F")
    return [(STATIONARY, f"slope of {_owners(form)[form.slope[0]]}", z[: a.size] - scores.ravel())]


def _owners(form: Compiled) -> Array:
    """For each column, the name of the first row that holds it, or else of the objective."""
    owners, A = np.full(form.width, form.program.rows[0].name, object), form.problem.A.tocsr()
    for segment in reversed(form.segments):
        if segment.owner:
            owners[A[segment.rows].indices] = segment.owner
    return owners


def _stationarity(form: Compiled, x: Array, z: Array) -> Iterator[Line]:
    """The equations in every variable but a primal's slope, and then in the atoms."""
    program, gradient, is_atom = form.program, _gradient(form, x, z), np.ones(len(x), bool)
    is_atom[: form.problem.scores] = is_atom[form.problem.slope] = False
    for variable in dict.fromkeys([*program.model.declared.values(), *program.variables]):
        if isinstance(variable, cp.Variable) and variable in form.columns:
            is_atom[form.columns[variable]] = False
            yield STATIONARY, f"in {variable.name()}", gradient[form.columns[variable]]
    owners = _owners(form)
    for owner in dict.fromkeys(owners[is_atom]):
        yield STATIONARY, f"slope of {owner}", gradient[is_atom & (owners == owner)]


def _rows(form: Compiled, x: Array, z: Array) -> Iterator[Line]:
    """Feasibility on both sides, and complementary slackness, in the order of the rows."""
    problem, place = form.problem, {row.name: k for k, row in enumerate(form.program.rows)}
    slack = problem.b - problem.times(x)
    excess, wrong_sign = slack - problem.cones.nearest(slack), z - problem.cones.nearest_dual(z)
    stated = {segment for segments in form.multipliers.values() for segment in segments}
    for segment in sorted(form.segments, key=lambda s: place.get(s.owner, len(place))):
        name, rows = segment.owner, segment.rows
        if not name:
            continue
        of_atom = (STATIONARY, f"slope of {name}") if name in place else None
        of_atom = None if segment in stated else of_atom
        yield *(of_atom or (PRIMAL, name)), excess[rows]
        if segment.kind != "zero":
            products = z[rows] * slack[rows]
            products = products if segment.kind == "nonneg" else products.sum()
            yield DUAL, name, wrong_sign[rows]
            yield *(of_atom or (SLACKNESS, name)), products
    for row, branches in form.multipliers.items():
        if len(branches) > 1:  # A maximum on the left, whose multipliers belong to its largest.
            rows_of_each = np.array([np.r_[branch.rows] for branch in branches])
            below = slack[rows_of_each] - slack[rows_of_each].min(axis=0)
            yield STATIONARY, f"slope of {row.name}", z[rows_of_each] * below
