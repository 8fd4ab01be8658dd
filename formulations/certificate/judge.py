"""The verdict on a proposal: the bound from its multipliers, and the rows as they were stated.

The two checks are independent. The bound is computed on the standard form, and the user's own
expression trees must then be feasible and reach that bound, so an error in compiling shows.
"""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from formulations.certificate.absorption import absorbed
from formulations.certificate.bound import EPSILON, examine
from formulations.certificate.evaluation import MOST_UNITS, VANISHING, Evaluation
from formulations.certificate.pinning import is_pinned
from formulations.certificate.results import TOLERANCE, Certificate, Proposal
from formulations.core.data import Data
from formulations.core.inputs import Array
from formulations.core.model import Primal
from formulations.core.trees import mentions
from formulations.derive.compiled import CompiledDual
from formulations.derive.forms import Forms
from formulations.derive.standard import snapped
from formulations.errors import NotConvex
from formulations.kernels.decision import Decision
from formulations.kernels.spaces import NOISE_MARGIN, SAMPLE_CELLS, Columns, Span, column_units

# A target is wild if it is this many times further from the median than half of them are.
WILD = 1e4

SEARCHED = "; for the other choices of integers, the solver's own branch-and-bound"


def target_units(data: Data) -> tuple[float, float]:
    """The centre and the spread of a numeric target, without its wild values."""
    live = np.flatnonzero(data.weights)
    y = data.y[live[:: 1 + len(live) // SAMPLE_CELLS]]
    away = np.abs(y - np.median(y))
    centre, spread = column_units(y[:, None], away <= (WILD * np.median(away) or np.inf))
    return float(centre[0]), float(spread[0])


def unit_of(forms: Forms) -> float:
    """A natural size for f: the spread of a numeric target, or else the level of the hinges."""
    data, hinges = forms.data, forms.hinges
    if data.target.kind == "number":
        return target_units(data)[1]
    return float(hinges is not None and abs(hinges.level[0])) or 1.0


def decision_of(forms: Forms, proposal: Proposal) -> tuple[Decision, Array]:
    """The decision function in the units of the convex form, and its values on the observations."""
    assert proposal.space is not None
    problem, shape = forms.problem, forms.data.y.shape
    level = np.zeros(shape[1:])
    if problem.intercept.size:
        level = proposal.values[problem.intercept].reshape(shape[1:])
    scores = proposal.x[: int(np.prod(shape))].reshape(shape)
    return proposal.space.decision(proposal.slope, level), scores + level


def certify(forms: Forms, proposal: Proposal) -> tuple[Certificate, Evaluation]:
    """The certificate of a proposal from `with_scores`, and the stated program at that point."""
    found = examine(forms.problem, proposal, partial(absorbed, forms, proposal))
    bound, basis = forms.sense * min(found.bound, proposal.bound), found.basis
    with np.errstate(all="ignore"):
        point = _evaluation(forms, proposal)
        if found.passed:
            _require_tight(point)
        size = forms.problem.size(proposal.values)
        if forms.crossing and not (size or proposal.slope.any()):
            size = VANISHING * unit_of(forms) ** 2  # An optimum of zero has no size of its own.
        if forms.scaling is not None:
            point, bound = _as_printed(forms, point, bound)
            size = 0.0
        if forms.scaling is not None and not proposal.slope.any():
            violation = gap = 0.0  # M is infinite, which the caller refuses by name.
        else:
            violation, gap = point.violation(), point.gap(bound, size)
    if isinstance(space := proposal.space, Span):
        scores = np.abs(
            proposal.x[: forms.problem.scores] + proposal.values[forms.problem.intercept].sum()
        )
        noise = EPSILON / NOISE_MARGIN * space.terms(proposal.slope)
        violation = np.max([violation, np.max(noise / np.maximum(scores, unit_of(forms)))])
    if found.passed and forms.hinges and not is_pinned(forms.hinges, proposal, found.distance or 0):
        found = replace(found, distance=np.inf)
    basis += SEARCHED * (proposal.fixed is not None)
    violation, gap = np.max([violation, found.violation]), np.max([gap, found.gap])
    return replace(
        found, violation=float(violation), gap=float(gap), basis=basis, bound=bound
    ), point


def _evaluation(forms: Forms, proposal: Proposal) -> Evaluation:
    """The convex form at the proposal."""
    program, compiled, problem = forms.convex, forms.compiled, forms.problem
    x = forms.as_compiled(proposal.values, proposal.multipliers)[0]
    values, model = compiled.values(x), program.model
    if not isinstance(model, Primal):
        assert isinstance(compiled, CompiledDual)
        known = [(form, _own_form(compiled, proposal, x)) for form in compiled.forms]
        absent = {v: np.zeros(v.shape) for v in model.coefficients.variables()}
        return Evaluation(program, absent | values, {}, known=known)
    decision, f = decision_of(forms, proposal)
    slope, unit = np.zeros(model.slope.size), unit_of(forms)
    slope[: len(problem.slope)] = x[problem.slope]
    values[model.slope] = slope.reshape(model.slope.shape, order="F")
    values[model.intercept] = np.asarray(decision.b)
    units: dict[cp.Variable, Array | float] = {model.intercept: unit}
    if isinstance(proposal.space, Columns) and not problem.only_norm:
        spread = proposal.space.spread.reshape(-1, *[1] * (model.slope.ndim - 1))
        units[model.slope] = np.minimum(unit / spread, np.linalg.norm(slope))
    if (hinges := forms.hinges) is not None:
        share = unit / min(hinges.n, MOST_UNITS) * abs(hinges.stretch[0])
        units |= {v: share for v, at in compiled.columns.items() if hinges.private[at[0]]}
    return Evaluation(program, values, units, decision, f)


def _own_form(compiled: CompiledDual, proposal: Proposal, x: Array) -> float:
    """aᵀKa, for a dual's coefficients a.

    Columns may have been centred on the way, so there it is found again from a itself. In a span,
    which has no centre, `examine` has already compared a with the slope.
    """
    assert compiled.expansion is not None
    if not isinstance(space := proposal.space, Columns):
        return float(x[compiled.slope] @ x[compiled.slope])
    matrix, constant = compiled.expansion.matrix(len(x)), compiled.expansion.constant
    a, terms = matrix @ x + constant, abs(matrix) @ np.abs(x) + np.abs(constant)
    total = snapped(a.sum(), TOLERANCE * terms.sum())  # The rows themselves judge the balance.
    slope = space.pulled(np.append(a, total))
    return float(slope @ slope)


def _as_printed(forms: Forms, point: Evaluation, bound: float) -> tuple[Evaluation, float]:
    """The point and the bound in the book's units, where each scaled variable is M times more."""
    scaling = forms.scaling
    assert scaling is not None and point.decision is not None and point.f is not None
    M = scaling.margin(point.objective)
    values, units = dict(point.values), dict(point.units)
    for variable, image in scaling.images.items():
        values[variable] = np.full(variable.shape, M)  # M itself has become the constant 1.
        if isinstance(image, cp.Variable):
            values[variable] = point.values.get(image, np.zeros(variable.shape)) * M
            units |= {variable: point.units[image] * M} if image in point.units else {}
    printed = Evaluation(forms.stated, values, units, point.decision.moved(0, M), point.f * M)
    at_bound = replace(printed, values=values | {scaling.M: np.array(scaling.margin(bound))})
    return printed, at_bound.objective


def _require_tight(point: Evaluation) -> None:
    program = point.program
    for row in program.constraint_rows:
        if row.tight and np.min(point.excess(row.item)) < -TOLERANCE:
            assert isinstance(program.model, Primal) and program.model.length is not None
            others = (other for other in program.constraint_rows if other is not row)
            titles = [other.title for other in others if mentions(other.item, program.model.length)]
            raise NotConvex(
                f"With the rows {', '.join(titles)}, the best point of the convex relaxation has "
                f"‖β‖ < 1, against {row.title}, so the edit makes the problem truly non-convex. "
                "State it relative to M, or make it on convex() in terms of w."
            )
