"""Finding the slope and the intercept among the multipliers of a dual.

The slope is the multiplier of Xᵀc, and the intercept is that of Σc, where c is the declared
vector of coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import (
    AddExpression,
    DivExpression,
    NegExpression,
    Objective,
    multiply,
)
from formulations.core.inputs import Array
from formulations.core.model import Dual
from formulations.core.rows import Row, Statement
from formulations.core.trees import Node, arguments, mentions, terms, with_parts_joined
from formulations.derive.dual.conjugates import ONE, constants_last
from formulations.derive.dual.forms import Call, Condition, Form, Image, Term, Unknown
from formulations.derive.dual.lagrangian import Lagrangian, Product
from formulations.derive.dual.simplify import System
from formulations.derive.dual.writing import Writer, as_factor
from formulations.errors import NotApplicable

# Two vectors are parallel if they are so to this share of their length. That allows for the
# rounding in a row that the user has rescaled, and for nothing more.
PARALLEL = 1e-12


@dataclass(frozen=True, eq=False)
class DerivedDual(Dual):
    """A dual that remembers how its primal used the intercept, which its rows may not show.

    Attributes
    ----------
    total : cvxpy expression
        What the intercept multiplies. That is Σc, unless a row used b other than through f.
    unrelated : tuple
        The items of the rows that owe nothing to the intercept, even if they act along Σc.
    objective, offset
        The objective as it was derived, and what its linear terms add to the intercept.
    ridge : cvxpy expression
        The factor by which that objective's multipliers exceed the coefficients.
    lasso : str
        The name of the penalty that held ‖w‖₁, or empty. It does not set the scale of α, as a term
        of the objective's own row would, so the primal gets it back as a penalty.
    source, items
        The primal, and the items of the rows that were derived from it.
    """

    total: cp.Expression
    unrelated: tuple[Node, ...]
    objective: Node
    offset: cp.Expression
    ridge: cp.Expression
    lasso: str
    source: Statement
    items: tuple[Node, ...]

    @property
    def is_offset(self) -> bool:
        return bool(self.offset.parameters() or np.any(self.offset.value))


def linear_coefficient(form: Form, unknown: Unknown) -> Form:
    """The constant that multiplies an unknown in those terms of a scalar form that hold no atom."""

    def linear(form: Form) -> Form:
        kept = [term for term in form.terms if not isinstance(term.core, Call)]
        inner = (
            replace(term, core=replace(term.core, argument=linear(term.core.argument)))
            if isinstance(term.core, Image)
            else term
            for term in kept
        )
        return Form.of(form.shape, inner)

    variable = cp.Variable(unknown.shape)
    tree = Writer({unknown: variable})(linear(form).part_in(unknown))
    return _pulled_back(ONE, tree, unknown.row).coefficients.get(variable, Form(unknown.shape))


def require_expansion(model: Dual) -> None:
    """Refuse a derived dual in which the observations have no coefficients."""
    if not model.coefficients.variables():
        raise NotApplicable(
            "No row of this dual's primal holds f, so the dual has no expansion over the "
            "observations to predict with. Write those rows in terms of f. If they hold a centred "
            "or rescaled copy of X, pass that copy to the builder as X."
        )


def recover(
    system: System, lagrangian: Lagrangian, model: Dual, program: Statement
) -> tuple[Unknown, Unknown]:
    """Change the unknowns of the system so that the slope and the intercept are among them."""
    require_expansion(model)
    c, objective = model.coefficients, program.rows[0]
    w = Unknown((model.X.shape[1], *c.shape[1:]), objective, role="slope")
    b = Unknown(c.shape[1:], objective, role="intercept")
    slope, scale = _slope(lagrangian, model, objective)
    unrelated = set(map(id, model.unrelated)) if isinstance(model, DerivedDual) else set()
    others = [
        u for u in system.unknowns if not (u in slope.unknowns or id(u.row.item) in unrelated)
    ]
    total = model.total if isinstance(model, DerivedDual) else c
    direction = _pulled_back(b.form.times(scale), total, objective).coefficients
    along = _along(system, others, direction, b)
    if isinstance(model, DerivedDual) and model.is_offset:
        along += Form(b.shape, (Term.of(model.offset),))
    derived = model.objective if isinstance(model, DerivedDual) else None
    for row in program.rows:
        if row.item is not derived and id(row.item) not in unrelated:
            along += _tilt(row, direction, b)
    if isinstance(model, DerivedDual) and objective.item is not derived:
        # Only a change to the objective moves b. What it held along Σc before may be a margin.
        before = _pulled_back(b.form.times(Term.of(model.ridge)), total, objective).coefficients
        along -= _tilt(replace(objective, item=model.objective), before, b)
    _define(system, w, slope)
    if along.terms and not _define(system, b, along):
        # A row now says what b is. The margins must still hold b itself, as f does.
        for x, form in direction.items():
            if equation := system.stationarity(x):
                restated = equation.form + form - form.substituted(b, along)
                system.restate(equation, restated, is_equation=True)
    return w, b


def _slope(lagrangian: Lagrangian, model: Dual, objective: Row) -> tuple[Form, Term]:
    """w in the multipliers, and the s for which the Lagrangian holds s⟨Xw, c⟩."""
    probe = Unknown(model.coefficients.shape, objective)
    declared = _pulled_back(probe.form, model.coefficients, objective)
    own: list[tuple[Product, Term]] = []
    for term in lagrangian.products:
        if term.table is model.X and term.v.shape == probe.shape:
            found = _pulled_back(probe.form, term.v, objective)
            if found.coefficients.keys() == declared.coefficients.keys():
                pairs = [(found.coefficients[x], form) for x, form in declared.coefficients.items()]
                pairs.append((found.value, declared.value))
                own += [(term, k)] if (k := _ratio(pairs, probe)) else []
    grams = lagrangian.grams
    for (term, k), gram in product(own, grams if len(grams) == 1 or not model.X.kernel else ()):
        if term.m.unknowns == (gram.unknowns[0],) and not gram.m.unknowns:
            # m‖Xᵀv‖² has the multiplier 2m Xᵀv, which is 2mk w where v = kc.
            stretch = as_factor(gram.m).times(k).times(Term(2.0))
            if stretch.number and stretch.is_invertible:
                return term.m.times(stretch.inverse), stretch.times(k)
    if own and not grams:
        scale = Term(_rescaling(model, objective))
        return sum((term.m.times(k.times(scale.inverse)) for term, k in own), Form()), scale
    raise NotApplicable(
        f"The row {objective.title} does not hold this program's own quadratic form in K, once "
        "and with a constant factor, so no primal has its decision function. Keep that term when "
        "you replace the objective, or make the edit on primal()."
    )


def _rescaling(model: Dual, objective: Row) -> float:
    """The factor by which an edit has multiplied a derived objective's terms in X, or else 1."""
    if not isinstance(model, DerivedDual):
        return 1.0

    def factors(item: Node) -> dict[int, float]:
        sense, found = -1 if isinstance(item, cp.Maximize) else 1, terms(arguments(item)[0])[0]
        return {id(node): sense * k for k, node in found if k and mentions(node, model.X)}

    old, new = factors(model.objective), factors(objective.item)
    return next((new[key] / old[key] for key in new if key in old), 1.0)


def _along(
    system: System,
    multipliers: list[Unknown],
    direction: dict[cp.Variable, Form],
    b: Unknown,
) -> Form:
    """b as a sum over the multipliers that act in its direction, whose terms are spelt as b's."""
    total = Form(b.shape)
    for unknown in multipliers:
        if np.prod(unknown.shape) != np.prod(b.shape):
            continue
        own = unknown.form if unknown.shape == b.shape else unknown.form.total()
        equations = {c: form for x, form in direction.items() if (c := system.stationarity(x))}
        wanted = [form.substituted(b, own) for form in equations.values()]
        actual = [equation.form.part_in(unknown) for equation in equations]
        if k := _ratio(list(zip(actual, wanted, strict=True)), unknown):
            total += own.times(k)
            for equation, old, new in zip(equations, actual, wanted, strict=True):
                system.restate(equation, equation.form - old + new.times(k), is_equation=True)
    return total


def _tilt(row: Row, direction: dict[cp.Variable, Form], b: Unknown) -> Form:
    """What the linear terms of an objective or a penalty add to b, by acting in its direction."""
    if isinstance(row.item, cp.Constraint):
        return Form()
    stated = row.item.expr if isinstance(row.item, Objective) else row.item
    stated = -stated if isinstance(row.item, cp.Maximize) else stated
    found = []
    for term in with_parts_joined(_linear_terms(stated)):
        own = _pulled_back(ONE if b.shape else b.form, term, row).coefficients
        if own.keys() == direction.keys():
            pairs = [(own[x], direction[x]) for x in own]
            found.append(_intercepts(pairs, b, row) if b.shape else _ratio(pairs, b))
    return Form.of(b.shape, filter(None, found))


def _intercepts(pairs: list[tuple[Form, Form]], b: Unknown, row: Row) -> Term | None:
    """The classes' intercepts at which each second form equals its first, if there are any."""
    firsts, seconds = zip(*pairs, strict=True)
    wanted = _values(Writer({}), firsts)
    units = map(cp.Constant, np.eye(b.shape[0]))
    each = np.transpose([_values(Writer({b: unit}), seconds) for unit in units])
    if np.isnan(wanted).any() or np.isnan(each).any():
        raise NotApplicable(
            f"The row {row.title} has a linear term with a parameter, which may belong to the "
            "classes' intercepts. Use a constant, or make the edit on primal()."
        )
    found = np.linalg.lstsq(each, wanted)[0]
    is_exact = np.linalg.norm(each @ found - wanted) <= PARALLEL * np.linalg.norm(wanted)
    return Term.of(cp.Constant(found)) if is_exact and found.any() else None


def _linear_terms(expression: cp.Expression) -> Iterator[cp.Expression]:
    """The affine terms of a sum. The argument that takes the rest of a maximum's share is one.

    Their factors stay symbols, since a parameter or a named constant may be given other values.
    """
    varying = [arg for arg in arguments(expression) if not arg.is_constant()]
    if isinstance(expression, AddExpression):
        for arg in varying:
            yield from _linear_terms(arg)
    elif isinstance(expression, NegExpression | multiply | DivExpression) and len(varying) == 1:
        for term in _linear_terms(varying[0]):
            yield expression.copy([term if arg is varying[0] else arg for arg in expression.args])
    elif isinstance(expression, cp.maximum | cp.minimum):
        yield from _linear_terms(constants_last(expression)[-1])
    elif expression.is_affine() and not expression.is_constant():
        yield expression


def _define(system: System, new: Unknown, value: Form) -> bool:
    """Let ``new`` = ``value`` replace a multiplier in it and say so, or be one more row."""
    system.unknowns.append(new)
    equation = value - new.form
    candidates = [unknown for unknown in value.unknowns if equation.pivot(unknown)]
    if candidates:
        old = min(candidates, key=lambda unknown: unknown.nonneg)
        system.substitute(old, equation.solved_for(old))
    else:
        system.conditions.append(Condition(equation, new.row, is_equation=True))
    return bool(candidates)


def _pulled_back(m: Form, affine: cp.Expression, row: Row) -> Lagrangian:
    """⟨m, affine⟩ as a constant and a coefficient for each variable."""
    found = Lagrangian()
    found.push(m, affine, row)
    return found


def _ratio(pairs: list[tuple[Form, Form]], unknown: Unknown) -> Term | None:
    """The scalar k, if the first form of every pair is k times the second and k is not zero."""
    leading = next(((first, second) for first, second in pairs if first.terms and second.terms), ())
    if not leading:
        return None
    k = _leading(leading[0]).times(_leading(leading[1]).inverse)
    if not k.is_invertible:
        return None
    pairs = [(first.times(k.inverse), second) for first, second in pairs]
    if not any((first - second).terms for first, second in pairs):
        return k
    # The forms are linear in the unknown, so one point with unrelated entries tells them apart.
    point = np.sqrt(np.arange(np.prod(unknown.shape)) + 2.0).reshape(unknown.shape)
    writer = Writer({unknown: cp.Constant(point)})
    first, second = (_values(writer, forms) for forms in zip(*pairs, strict=True))
    if not (first.any() and second.any()):
        return None
    number = first @ second / (second @ second)
    parallel = np.linalg.norm(first - number * second) <= PARALLEL * np.linalg.norm(first)
    return k.times(Term(float(number))) if parallel else None


def _leading(form: Form) -> Term:
    term = form.terms[0]
    return _leading(term.core.argument) if isinstance(term.core, Image) else term.scalar


def _values(writer: Writer[cp.Constant], forms: tuple[Form, ...]) -> Array:
    """All the entries of the forms. Those that hold a parameter are NaN, as it may change."""
    trees = [writer(form) for form in forms]
    values = [np.full(t.shape, np.nan) if t.parameters() else np.asarray(t.value) for t in trees]
    return np.concatenate([value.ravel() for value in values])
