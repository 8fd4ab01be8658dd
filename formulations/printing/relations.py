"""Constraints as formulas, and the conditions that a program holds without a row."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from formulations.core import cvxpy_api as api
from formulations.core.inputs import dense
from formulations.core.symbols import Points
from formulations.core.trees import Node, walk
from formulations.printing.entries import entry, norm, whole
from formulations.printing.indices import FIRST, At
from formulations.printing.terms import (
    ONE,
    ZERO,
    Term,
    apply,
    divided,
    minus,
    number,
    over,
    plus,
    power,
    times,
)

SIGNS = {cp.NonNeg: ">=", cp.NonPos: "<=", cp.Zero: "=="}
ENTRYWISE = (*SIGNS, api.Equality, api.Inequality, cp.SOC, cp.ExpCone, cp.PowCone3D, cp.FiniteSet)
CONES = {"PowConeND": "power cone", "RSOC": "rotated cone"}
# The set that an attribute puts each entry in.
SETS = {"boolean": "{0, 1}", "integer": "ℤ", "complex": "ℂ", "imag": "iℝ"}
# A finite set of up to this many numbers is written out.
LISTED_VALUES = 6


def formula(item: Node) -> Term:
    """A constraint with its "for all", or the expression of a penalty or objective."""
    if isinstance(item, api.Objective):
        return formula(item.expr)
    if isinstance(item, cp.Expression):
        return entry(item, (FIRST,) * item.ndim) if item.size == 1 else whole(item)
    if isinstance(item, cp.PSD):
        return apply("semidefinite", whole(item.args[0]))
    if isinstance(item, ENTRYWISE):
        is_comparison = isinstance(item, api.Equality | api.Inequality)
        shape = item.shape if is_comparison else item.args[0].shape
        return over("for all", shape, lambda at: _relation(item, at))
    cone = apply(CONES.get(type(item).__name__, "cone"))
    return apply("in", apply("tuple", *map(whole, item.args)), cone)


def _relation(item: cp.Constraint, at: At) -> Term:
    if isinstance(item, cp.FiniteSet):
        return apply("in", entry(item.args[0], at), _finite_set(item.args[1]))
    if isinstance(item, cp.SOC):
        bound, vectors = item.args
        rows = vectors.T if item.axis == 0 else vectors
        length = norm(rows.shape[-1:] or (1,), lambda k: entry(rows, at + k), 2)
        return apply("<=", length, entry(bound, at))
    sides = [entry(arg, at) for arg in item.args]
    if isinstance(item, cp.ExpCone):
        x, y, z = sides
        return apply("<=", times(y, apply("exp", divided(x, y))), z)
    if isinstance(item, cp.PowCone3D):
        (x, y, z), share = sides, entry(item.alpha, at or (FIRST,))
        mean = times(power(x, share), power(y, plus(ONE, minus(share))))
        return apply(">=", mean, apply("abs", z))
    if type(item) in SIGNS:
        return apply(SIGNS[type(item)], *sides, ZERO)
    if isinstance(item, api.Equality):
        return apply("==", *sides)
    left, right = map(_prominence, item.args)  # CVXPY stores ≥ as ≤.
    return apply(">=", *reversed(sides)) if right > left else apply("<=", *sides)


def _prominence(side: cp.Expression) -> tuple[bool, ...]:
    """Which side of an inequality a person would write first: data, vectors, then variables."""
    nodes = list(walk([side]))
    return (
        any(isinstance(node, Points) for node in nodes),
        any(isinstance(node, cp.Variable) and node.ndim > 0 for node in nodes),
        not side.is_constant(),
    )


def _finite_set(values: cp.Expression) -> Term:
    if values.size > LISTED_VALUES or values.parameters():
        return apply("set", whole(values))
    return apply("set", *map(number, np.ravel(dense(values.value)).tolist()))


def attributes(variable: cp.Variable) -> Iterator[Term]:
    """What a variable's attributes require of it."""
    yield from map(formula, variable.domain)
    for attribute, name in SETS.items():
        if variable.attributes[attribute]:
            marked = api.entries_marked(variable, attribute)
            yield _members(variable if marked.all() else variable[marked], name)
    if variable.attributes["sparsity"]:
        yield formula(variable[~api.entries_marked(variable, "sparsity")] == 0)
    if variable.attributes["diag"]:
        yield apply("==", whole(variable), apply("diag", whole(cp.diag(variable))))
    elif variable.ndim == 2 and variable.size > 1 and variable.is_hermitian():
        yield formula(variable == variable.H)


def _members(node: cp.Expression, name: str) -> Term:
    return over("for all", node.shape, lambda at: apply("in", entry(node, at), apply(name)))


def hidden_domains(item: Node) -> Iterator[Term]:
    """CVXPY defines x³ and 1/x only where x ≥ 0, which their formulas do not show."""
    for node in walk([item]):
        if isinstance(node, api.Power) and node.p.value is not None and node.p.value % 1 == 0:
            exponent, base = int(node.p.value), node.args[0]
            if exponent and (exponent < 0 or np.log2(exponent) % 1) and not base.is_nonneg():
                yield formula(base >= 0)
