"""Ways to state a program differently without changing its problem, by the public verbs.

Each takes a program and ``pick``, which chooses one of a list, and returns a program.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

import formulations as fm

FACTORS = [2, 1 / 6, 1000, 0.001]


def _constraints(p):
    return [name for name in p if isinstance(p[name], Equality | Inequality)]


def _penalties(p):
    return [name for name in p if isinstance(p[name], cp.Expression)]


def _relate(like, left, right):
    return left == right if isinstance(like, Equality) else left <= right


def _append(p, item, name=None):
    name = name or next(f"row {k}" for k in range(99) if f"row {k}" not in p)
    return p.add(name, item) if isinstance(item, cp.Constraint) else p.penalize(name, item)


def _holds(node, variable):
    return any(other is variable for other in node.variables())


def _substituted(node, variable, value):
    if node is variable:
        return value
    if not _holds(node, variable):
        return node
    parts = [_substituted(part, variable, value) for part in node.args]
    return _relate(node, *parts) if isinstance(node, cp.Constraint) else node.copy(parts)


def _everywhere(p, variable, value):
    for name in list(p):
        if _holds(p[name], variable):
            p = p.replace(name, _substituted(p[name], variable, value))
    return p


def rename(p, pick):
    name = pick([*_constraints(p), *_penalties(p)])
    return _append(p, p[name]).drop(name)


def swap_names(p, pick):
    """Two rows trade places, so that a stock name is on another row."""
    first = pick(_constraints(p))
    second = pick([name for name in _constraints(p) if name != first] or [first])
    return p.replace(first, p[second]).replace(second, p[first])


def reorder(p, pick):
    names = [*_constraints(p), *_penalties(p)]
    while names:
        names.remove(name := pick(names[::-1]))
        p = _append(p.drop(name), p[name], name)
    return p


def scale(p, pick):
    """A row times a number, or each of its entries times a number of its own."""
    row = p[name := pick(_constraints(p))]
    factor = pick(FACTORS)
    if row.size > 1 and pick([False, True]):
        factors = factor * (1 + np.arange(row.size) % 3)
        return p.replace(name, _relate(row, *(cp.multiply(factors, side) for side in row.args)))
    return p.replace(name, _relate(row, *(factor * side for side in row.args)))


def negate(p, pick):
    """a ≤ b as -b ≤ -a, or with all its terms on one side."""
    row = p[name := pick(_constraints(p))]
    left, right = row.args
    sides = pick([(-right, -left), (left - right, cp.Constant(0)), (cp.Constant(0), right - left)])
    return p.replace(name, _relate(row, *sides))


def split(p, pick):
    """A row's entries in two rows, or a linear equation as two inequalities."""
    names = [name for name in _constraints(p) if p[name].size > 1 or _is_linear_equation(p[name])]
    if not names:
        return p
    row = p[name := pick(names)]
    left, right = row.args
    if row.size == 1:
        return _append(p.replace(name, left <= right), left >= right)
    half = row.size // 2
    parts = pick([(slice(half), slice(half, None)), (slice(1, None, 2), slice(0, None, 2))])
    first, second = (
        _relate(row, *(side[part] if side.size > 1 else side for side in row.args))
        for part in parts
    )
    return _append(p.replace(name, first), second)


def _is_linear_equation(row):
    return isinstance(row, Equality) and row.expr.is_affine()


def repeat(p, pick):
    row = p[pick(_constraints(p))]
    return _append(p, _relate(row, *row.args))


def add_idle(p, pick):
    """A row that others imply, or that bounds a variable which nothing else holds."""
    idle = [variable >= -1 for _, variable in _sign_rows(p)]
    idle += [cp.sum(variable) >= -3 for _, variable in _sign_rows(p)]
    return _append(p, pick([*idle, cp.Variable() <= 5]))


def _sign_rows(p):
    """The rows that say a whole variable is not negative, each with its variable."""
    for name in _constraints(p):
        low, high = p[name].args
        is_bound = isinstance(p[name], Inequality) and isinstance(high, cp.Variable)
        if is_bound and low.is_constant() and not np.any(low.value):
            yield name, high


def bound_as_attribute(p, pick):
    """α is the dual's declared variable and cannot be replaced, so it is tied to a signed one."""
    for name, variable in _sign_rows(p):
        signed = cp.Variable(variable.shape, **pick([{"nonneg": True}, {"bounds": [0, None]}]))
        if variable.name() == "alpha":
            return p.replace(name, variable == signed)
        return _everywhere(p.drop(name), variable, signed)
    return p


def slack_as_hinge(p, pick):
    """For a program as it was built, whose `margin` is convex and gives way by ε."""
    if "slack" not in p or not p["margin"].is_dcp():
        return p
    shortfall = _substituted(p["margin"].expr, p.eps, cp.Constant(np.zeros(p.eps.shape)))
    hinge = pick([cp.pos(shortfall), cp.maximum(0, shortfall), cp.neg(-shortfall)])
    return _everywhere(p.drop("margin").drop("slack"), p.eps, hinge)


def scale_objective(p, factor):
    """A negative factor also turns a minimum into a maximum."""
    goal = p["objective"]
    is_minimum = isinstance(goal, cp.Minimize) == (factor > 0)
    p = p.replace("objective", (cp.Minimize if is_minimum else cp.Maximize)(factor * goal.expr))
    for name in _penalties(p):
        p = p.replace(name, abs(factor) * p[name])
    return p


# These two look for rows as they were built, so they go before any other.
OF_VARIABLES = [slack_as_hinge, bound_as_attribute]
OF_ROWS = [rename, swap_names, reorder, scale, negate, split, repeat, add_idle]


@dataclass(frozen=True)
class Restated:
    """``factor`` is the ratio of this program's objective to the original's."""

    program: fm.Program
    factor: float = 1


def restate(program, ways, pick, factor=1):
    for way in ways:
        program = way(program, pick) if _constraints(program) else program
    return Restated(program if factor == 1 else scale_objective(program, factor), factor)
