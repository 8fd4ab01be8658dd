"""The derivative of the optimal value by a constant: that of the Lagrangian, at the optimum.

Each row's multiplier moves down the row's tree to the constant, by the chain rule. An atom with a
kink has no one gradient, so the multipliers of its arguments are read from the standard form.
"""

from dataclasses import replace
from typing import cast

import cvxpy as cp
import numpy as np

from formulations.certificate.evaluation import Evaluation
from formulations.certificate.residuals import require_continuous
from formulations.certificate.units import at_unit_margin
from formulations.core import cvxpy_api as api
from formulations.core.constants import among
from formulations.core.inputs import Array, dense
from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.core.trees import N, Node, euclidean, rebuild, rewrite, swapping, terms, walk
from formulations.derive.affine import Affine, applied
from formulations.derive.compiled import compiled
from formulations.derive.convexify import Scaling, convex_form, norm_rows
from formulations.errors import NotApplicable


class Probe(cp.Variable):
    """A zero added to a node. Its coefficient in the Lagrangian is that node's multiplier."""

    def is_nonneg(self) -> bool:
        return True

    def is_nonpos(self) -> bool:
        return True


class ChainRule:
    """Adds up ``gradient``, the derivative by the ``leaves`` of terms ⟨m, node⟩ at a point."""

    def __init__(self, point: Evaluation, leaves: list[cp.Expression]) -> None:
        self.point, self.leaves, self.gradient = point, set(leaves), np.zeros(leaves[0].shape)

    def reaches(self, node: Node) -> bool:
        return not self.leaves.isdisjoint(among(walk([node])))

    def pull(self, m: Array, node: cp.Expression) -> None:
        """Add ⟨m, node⟩, but for what lies under a kink."""
        if node in self.leaves:
            self.gradient += m
        elif isinstance(node, api.Atom) and self.reaches(node):
            if not _is_smooth(node := _simplified(node)):
                return
            for place, arg in enumerate(node.args):
                if self.reaches(arg):
                    self.pull(self._share(m, node, place), arg)
            if isinstance(node, api.HuberAtom):
                beyond = np.maximum(np.abs(self._value(node.args[0])) - node.M.value, 0)
                self.pull(np.full(node.M.shape, 2 * np.sum(m * beyond)), node.M)

    def _value(self, node: cp.Expression) -> Array:
        return dense(self.point.value(node)).reshape(node.shape)

    def _share(self, m: Array, node: api.Atom, place: int) -> Array:
        """The gradient of ⟨m, node⟩ in one argument."""
        arg = node.args[place]
        if isinstance(node, api.QuadForm) and place:
            return m * np.outer(u := self._value(node.args[0]), u)
        free = cp.Variable(arg.shape, value=self._value(arg))
        args = [a if a.is_constant() else cp.Constant(self._value(a)) for a in node.args]
        if isinstance(node, api.DivExpression) and place:
            local = cp.multiply(-self._value(node) / free.value, free)
        else:
            local = node.copy([*args[:place], free, *args[place + 1 :]])
        if isinstance(local, api.AffAtom):
            parts = [None if a.is_constant() else Affine.of(np.arange(a.size)) for a in local.args]
            jacobian = applied(local, parts).matrix(arg.size).T
        elif (jacobian := local.grad[free]) is None:
            raise NotApplicable(f"{node} has no derivative at this value.")
        share = np.dot(jacobian, m) if np.isscalar(jacobian) else jacobian @ np.ravel(m, "F")
        return np.reshape(share, arg.shape, order="F")


def _simplified(node: N) -> N:
    """The square of a norm as a sum of squares, so that the norm's kink does not count."""
    norm = euclidean(node) if isinstance(node, api.Power) else None
    return cast(N, cp.sum_squares(norm[0])) if norm else node


def _is_smooth(node: Node) -> bool:
    """Whether the node's own multiplier determines those of its arguments."""
    if isinstance(node, cp.Constraint):
        return isinstance(node, api.Equality | api.Inequality)
    if isinstance(node, api.Objective) or node.is_constant():
        return True
    if isinstance(node, api.Power):
        return bool(node.p.value == 2)
    if isinstance(node, cp.quad_over_lin):
        return node.args[1].is_constant()
    return isinstance(node, api.AffAtom | api.QuadForm | api.HuberAtom | cp.logistic)


def sensitivity(point: Evaluation, z: Array, leaves: list[cp.Expression]) -> Array:
    """The derivative of the stated objective, given the standard form's multipliers."""
    convex, scaling = convex_form(point.program)
    if scaling is not None:
        return _of_margin(point, z, leaves, convex, scaling)
    return convex.sense * _of_minimum(point, z, leaves)[0]


def _of_minimum(
    point: Evaluation, z: Array, leaves: list[cp.Expression]
) -> tuple[Array, dict[str, Array]]:
    """The derivative of a convex program's objective as it is minimised, and its multipliers."""
    program, chain = point.program, ChainRule(point, leaves)
    probes: list[tuple[Probe, cp.Expression]] = []
    images: dict[int, Node] = {}

    def probed(node: N) -> N:
        if id(node) not in images and chain.reaches(node):
            simple = cast(api.Atom, _simplified(node))
            args = [*map(probed, simple.args)]
            for place, arg in enumerate(simple.args):
                if not _is_smooth(simple) and chain.reaches(arg):
                    probes.append((Probe(arg.shape), arg))
                    args[place] = args[place] + probes[-1][0]
            images[id(node)] = rebuild(simple, args)
        return cast(N, images.get(id(node), node))

    form = compiled(program.with_rows(replace(r, item=probed(r.item)) for r in program.rows))
    require_continuous(form)
    if len(z) != len(form.problem.b):
        raise NotApplicable(
            "The multipliers of the atoms that hold this constant cannot be told apart. Give each "
            "atom's argument a variable of its own, or use fm.path."
        )
    duals, coefficients = form.duals(z), form.problem.c + form.problem.adjoint(z)
    chain.pull(np.full(program.goal.expr.shape, float(program.sense)), program.goal.expr)
    for row in program.constraint_rows:
        if _is_smooth(row.item):
            chain.pull(duals[row.name], row.item.expr)
    for probe, node in probes:
        chain.pull(coefficients[form.columns[probe]].reshape(node.shape, order="F"), node)
    return chain.gradient, duals


def _of_margin(
    point: Evaluation, z: Array, leaves: list[cp.Expression], convex: Statement, scaling: Scaling
) -> Array:
    """The derivative of a printed objective, through M and the minimum V = level/(degree·M^degree).

    The convex form keeps a norm row's level only as a number, so that is differentiated as printed.
    """
    program, M = point.program, float(point.values[scaling.M])
    kept, parameter = _with_parameter(point, leaves, convex, scaling)
    gradient, duals = _of_minimum(kept, z, [parameter])
    scale = scaling.level / M**scaling.degree  # dV = -scale·dM/M.

    def frozen(node: Node) -> cp.Expression | None:
        is_curved = isinstance(node, api.Atom) and not isinstance(node, api.AffAtom)
        return cp.Constant(point.value(node)) if is_curved and node.variables() else None

    levels = ChainRule(point, leaves)
    for norm in norm_rows(program):
        is_root = norm.of and norm.caps and not norm.floors and norm.row.name in duals
        if is_root or norm.row is scaling.norm:  # It became gauge^(1/degree) ≤ radius·t.
            degree, excess = norm.of[1] if norm.of else scaling.degree, norm.row.item.expr
            radius, dual = norm.level ** (1 / degree), duals.get(norm.row.name)
            price = scale if dual is None else dual.item() * radius / M
            m = price / (degree * norm.level * terms(excess)[0][0][0])
            levels.pull(np.full(excess.shape, m), rewrite(excess, frozen))

    goal, direct = program.goal.expr, ChainRule(point, leaves)
    direct.pull(np.ones(goal.shape), goal)
    rate = sum(factor for factor, _ in terms(goal)[0])
    return direct.gradient - rate * M / scale * (gradient + levels.gradient)


def _with_parameter(
    point: Evaluation, leaves: list[cp.Expression], convex: Statement, scaling: Scaling
) -> tuple[Evaluation, cp.Parameter]:
    """The convex form that was solved, with a parameter in place of the leaves.

    A constant beside β is multiplied by t unless it is zero, and a parameter always is. Where the
    solved form has no t, its value stands for it.
    """
    value = dense(leaves[0].value)
    nonneg = bool(value.min() >= 0)
    nonpos = not nonneg and bool(value.max() <= 0)
    parameter = cp.Parameter(value.shape, value=value, nonneg=nonneg, nonpos=nonpos)
    swap = swapping((leaf, parameter) for leaf in leaves)
    # As an equation the norm row is not convex, so the program is not solved as it is written.
    rows = (
        replace(row, item=row.item.expr == 0) if row is scaling.norm else row
        for row in point.program.rows
    )
    varying, its_scaling = convex_form(point.program.with_rows(rows).rewritten(swap))
    assert isinstance(convex.model, Primal) and convex.model.length is not None
    t = convex.model.length
    if varying.uses(t) and not convex.uses(t):
        names = {row.name for row in convex.constraint_rows}
        varying = varying.with_rows([convex.rows[0], *(r for r in varying.rows if r.name in names)])
        varying = varying.rewritten(swapping([(t, cp.Constant(1 / point.values[scaling.M]))]))
    return at_unit_margin(point, varying.rewritten(swap), its_scaling), parameter
