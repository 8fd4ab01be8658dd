"""The Lagrangian and the Karush-Kuhn-Tucker conditions of a convex program, as CVXPY trees.

They come from the derivation of the dual, and their multipliers have the names that it uses.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import cvxpy as cp

from formulations.core.cvxpy_api import Equality, Inequality, Objective, given_name
from formulations.core.rows import Row, Statement
from formulations.core.trees import bare
from formulations.derive.dual.conjugates import Conjugate, scaled
from formulations.derive.dual.forms import Call, Condition, Form, Unknown
from formulations.derive.duality import Derivation

# Tells whether an inequality is read with ≥. CVXPY itself stores each with ≤.
Reading = Callable[[Inequality], bool]


class Optimality:
    """The Lagrangian and the conditions for an optimum, each part in a `Row` that says whose it is.

    The multiplier of a smooth atom is replaced by its value, unless the dual keeps it.
    """

    def __init__(self, program: Statement, reads_at_least: Reading) -> None:
        self.program, self._reads_at_least = program, reads_at_least
        derivation = Derivation.of(program)
        self._lagrangian, self._system = derivation.lagrangian, derivation.full
        self._replaced: list[Conjugate] = []
        for found in self._lagrangian.conjugates:
            own = found.unknowns[0]
            is_gone = own in self._system.unknowns and own not in derivation.reduced.unknowns
            if found.attained and is_gone:
                self._system.substitute(own, self._now(found.attained()))
                self._replaced.append(found)
        self._write = derivation.writer(program, *self._system.unknowns)

    def terms(self) -> Iterator[Row]:
        """The terms of the Lagrangian: the objective's, and then one for each constraint."""
        for row in self.program.rows:
            if isinstance(row.item, Objective):
                yield Row(row.name, None, row.item.expr)
            elif isinstance(row.item, cp.Expression):
                yield Row(row.name, None, row.item if self.program.sense > 0 else -row.item)
        for unknown in self._lagrangian.multipliers:
            sign, term = self._priced(unknown)
            total = cp.sum(term) if term.shape else term
            yield Row(unknown.row.name, None, total if sign * self.program.sense > 0 else -total)

    def signs(self) -> Iterator[Row]:
        """The signs of the multipliers in those terms."""
        for unknown in self._lagrangian.multipliers:
            if unknown.nonneg:
                yield Row(unknown.row.name, None, self._write(self._now(unknown.form)) >= 0)

    def stationarity(self) -> Iterator[Row]:
        """Each variable's equation, and then what fixes the multiplier of each atom."""
        forms = {c.source: c.form for c in self._system.conditions if c.form.terms}
        for variable in dict.fromkeys([*self.program.model.declared.values(), *forms]):
            if isinstance(variable, cp.Variable) and variable in forms:
                item = self._equation(forms[variable], variable)
                yield Row(f"in {variable.name()}", None, item)
        for found in self._lagrangian.conjugates:
            if found not in self._replaced:
                yield Row(f"slope of {found.row.name}", None, self._tangent(found))

    def primal_feasibility(self) -> Iterator[Row]:
        return (unknown.row for unknown in self._lagrangian.multipliers)

    def dual_feasibility(self) -> Iterator[Row]:
        for unknown in self._system.unknowns:
            if unknown.nonneg:
                yield Row(unknown.row.name, None, self._write.nodes[unknown] >= 0)
        for condition in self._system.conditions:
            if isinstance(condition.source, Row) and condition.form.terms:
                yield Row(condition.source.name, None, self._write.row(condition))

    def complementary_slackness(self) -> Iterator[Row]:
        for unknown in self._lagrangian.multipliers:
            if unknown.nonneg:
                yield Row(unknown.row.name, None, self._priced(unknown)[1] == 0)

    def _now(self, form: Form) -> Form:
        """A form of the Lagrangian, after the changes of unknown that have been made since."""
        return reduce(lambda f, change: f.substituted(*change), self._system.substitutions, form)

    def _priced(self, unknown: Unknown) -> tuple[int, cp.Expression]:
        """A row's multiplier times its residual, entry by entry, as a sign and a product."""
        item, m = unknown.row.item, self._now(unknown.form)
        assert isinstance(item, cp.Constraint)
        sign, residual = -1 if isinstance(item, cp.NonNeg) else 1, item.args[0]
        if isinstance(item, Equality | Inequality):
            left, right = item.args
            if isinstance(item, Inequality) and self._reads_at_least(item):
                sign, left, right = -1, right, left
            residual = left if _is_zero(right) else left - right
        if m.terms and m.terms[0].number < 0:
            sign, m = -sign, -m
        return sign, cp.multiply(self._write(m), residual)

    def _equation(self, form: Form, variable: cp.Variable) -> cp.Constraint:
        """form = 0, with the gradients of the variable's own atoms on the left: w = Σ αyx."""
        gradients = [t for t in form.terms if isinstance(t.core, Call) and t.core.kind != "data"]
        if not gradients:
            return self._write.row(Condition(form, variable, is_equation=True))
        left = Form(form.shape, tuple(gradients))
        return self._write(left) == self._write.compact(left - form)

    def _tangent(self, found: Conjugate) -> cp.Constraint:
        """The slope of a smooth atom, or for any other that its conjugate's bound is attained."""
        if found.attained:
            own, value = self._now(found.unknowns[0].form), self._now(found.attained())
            if own.terms[0].number < 0:
                own, value = -own, -value
            return self._write(own) == self._write(value)
        products = [scaled(share, u) for share, u in found.shares if not _is_zero(u)]
        value = scaled(found.m, found.atom)
        if found.cost.terms or any(form.shape != value.shape for form in products):
            products, value = [form.total() for form in products], value.total()
        bound = self._now(sum(products, -found.cost))
        return self._write(bound) == self._write(self._now(value))


def _is_zero(node: cp.Expression) -> bool:
    node = bare(node)
    return type(node) is cp.Constant and not given_name(node) and node.is_zero()
