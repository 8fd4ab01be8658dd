"""Removing the multipliers and rows that a person would not write. The optimum is unchanged."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress
from math import prod

import cvxpy as cp
import numpy as np

from formulations.core.inputs import dense
from formulations.derive.dual.forms import Call, Condition, Form, Image, Term, Unknown
from formulations.derive.dual.lagrangian import Lagrangian


@dataclass(eq=False)
class System:
    """Maximise ``value`` over the ``unknowns``, within their signs and the ``conditions``."""

    value: Form
    conditions: list[Condition]
    unknowns: list[Unknown]
    substitutions: list[tuple[Unknown, Form]] = field(default_factory=list)

    @classmethod
    def of(cls, lagrangian: Lagrangian) -> "System":
        """The dual as it first appears: every variable's coefficient is zero."""
        domains = [condition for found in lagrangian.conjugates for condition in found.domain]
        stationary = [Condition(form, x, True) for x, form in lagrangian.coefficients.items()]
        return cls(lagrangian.value, stationary + domains, lagrangian.unknowns)

    @property
    def forms(self) -> list[Form]:
        return [self.value, *(condition.form for condition in self.conditions)]

    def copy(self) -> "System":
        return System(self.value, list(self.conditions), list(self.unknowns))

    def stationarity(self, variable: cp.Variable) -> Condition | None:
        return next((c for c in self.conditions if c.source is variable), None)

    def holding(self, unknown: Unknown) -> list[Condition]:
        return [c for c in self.conditions if unknown in c.form.unknowns]

    def restate(self, old: Condition, form: Form, is_equation: bool) -> None:
        self.conditions[self.conditions.index(old)] = Condition(form, old.source, is_equation)

    def substitute(self, unknown: Unknown, value: Form) -> None:
        """Put a value in an unknown's place everywhere. It inherits the unknown's sign."""
        self.substitutions.append((unknown, value))
        self.unknowns.remove(unknown)
        self.value = self.value.substituted(unknown, value)
        for old in self.holding(unknown):
            self.restate(old, old.form.substituted(unknown, value), old.is_equation)
        if unknown.nonneg and not is_nonneg(value):
            self.conditions.append(Condition(value.spread(unknown.shape), unknown.row))

    def turn(self, unknown: Unknown) -> None:
        """Let an unknown without a sign stand for its own negative."""
        position = self.unknowns.index(unknown)
        self.substitute(unknown, -unknown.form)
        self.unknowns.insert(position, unknown)

    def unmark(self, marker: Unknown) -> list[Form]:
        """Take a marker out, and return the forms that held it, as they are afterwards."""
        held = [marker in form.unknowns for form in self.forms]
        self.unknowns.append(marker)
        self.substitute(marker, Form())
        marked = list(compress(self.forms, held))
        self.conditions = [condition for condition in self.conditions if condition.form.terms]
        return marked


def simplify(system: System, kept: Iterable[Unknown], first: cp.Variable | None = None) -> None:
    """Eliminate what can go without adding to the rest, apart from the ``kept`` unknowns.

    An equation loses a multiplier that only gives it a sign, or else that of an atom of its own
    variable. For the variable ``first``, which is the slope, the atom is preferred.
    """
    equations = {c.source: c.form for c in system.conditions if isinstance(c.source, cp.Variable)}
    count = Counter(unknown for form in equations.values() for unknown in form.unknowns)
    free = [u for u in system.unknowns if u not in kept and u.role in ("row", "atom")]
    own = [unknown for unknown in free if unknown.role == "atom" and count[unknown] == 1]
    if first is not None:
        _substitute_atom(system, first, own)
    for variable in equations:
        if not _absorb_sign(system, variable, free):
            _substitute_atom(system, variable, own)
    for unknown in free:
        _tighten(system, unknown)
    for condition in system.conditions:
        _relax(system, condition)
    system.conditions = [c for c in system.conditions if c.form.terms]
    used = {unknown for form in system.forms for unknown in form.unknowns}
    system.unknowns = [unknown for unknown in system.unknowns if unknown in used]


def _absorb_sign(system: System, variable: cp.Variable, free: list[Unknown]) -> bool:
    """α + μ = cost is α ≤ cost, if μ ≥ 0 occurs nowhere else."""
    equation = system.stationarity(variable)
    if equation is None:
        return False
    for unknown in equation.form.unknowns:
        if unknown.nonneg and unknown in free and unknown not in system.value.unknowns:
            pivot = equation.form.pivot(unknown)
            if pivot and pivot.sign and system.holding(unknown) == [equation]:
                rest = equation.form.substituted(unknown, Form())
                system.restate(equation, rest.times(Term(-pivot.sign)), is_equation=False)
                return True
    return False


def _substitute_atom(system: System, variable: cp.Variable, own: list[Unknown]) -> None:
    """Solve a variable's equation for the multiplier of one of its atoms, a square if it can be."""
    if equation := system.stationarity(variable):
        candidates = [unknown for unknown in own if equation.form.pivot(unknown)]
        if candidates:
            unknown = min(candidates, key=lambda u: (len(system.holding(u)), u.nonneg))
            system.substitute(unknown, equation.form.solved_for(unknown))


def _tighten(system: System, unknown: Unknown) -> None:
    """If only t ≥ h holds t up, where h ≥ 0, and all else is better with t low, then t = h."""
    holding = system.holding(unknown)
    floors = [c.form for c in holding if not _rises_with(-c.form, unknown)]
    if len(floors) != 1 or any(c.is_equation for c in holding):
        return
    if (pivot := floors[0].pivot(unknown)) and pivot.sign > 0:
        least = floors[0].solved_for(unknown)
        if is_nonneg(least) and _rises_with(-system.value, unknown):
            system.substitute(unknown, least)


def _relax(system: System, equation: Condition) -> None:
    """Σε = C is Σε ≤ C, if ε is free to grow: it costs nothing and only helps the other rows."""
    if not equation.is_equation or equation.form.shape:
        return
    for unknown in equation.form.unknowns:
        others = [c for c in system.holding(unknown) if c is not equation]
        helps = all(not c.is_equation and _rises_with(c.form, unknown) for c in others)
        if helps and others and unknown.nonneg and unknown not in system.value.unknowns:
            for form in (equation.form, -equation.form):
                if _rises_with(-form, unknown) and _is_present(form.part_in(unknown)):
                    system.restate(equation, form, is_equation=False)
                    return


def signed(system: System) -> list[Unknown]:
    """The unknowns whose sign needs a row. That of λ follows from 0 ≤ α ≤ λ."""
    needed = [unknown for unknown in system.unknowns if unknown.nonneg]
    for unknown in list(needed):
        for form in (c.form for c in system.holding(unknown) if not c.is_equation):
            if any(unknown in t.unknowns and t.core is not unknown for t in form.terms):
                continue
            part, rest = form.part_in(unknown), form.substituted(unknown, Form())
            whole = form.pivot(unknown) if unknown.shape else _is_present(part)
            relied_on = (other for other in rest.unknowns if other.nonneg)
            if whole and is_nonneg(part) and is_nonneg(-rest) and set(relied_on) <= set(needed):
                needed.remove(unknown)
                break
    return needed


def is_nonneg(form: Form) -> bool:
    """Whether the form is plainly never negative, term by term."""

    def holds(term: Term) -> bool:
        core = term.core
        if isinstance(core, Image):
            return core.function is cp.sum and is_nonneg(core.argument.times(Term(term.sign)))
        if isinstance(core, Call):
            return term.sign > 0 and core.kind == "norm"
        return term.sign > 0 and (core is None or core.nonneg)

    return all(term.sign and holds(term) for term in form.terms)


def _rises_with(form: Form, unknown: Unknown) -> bool:
    """Whether the form plainly never falls as the unknown grows from zero."""

    def rises(term: Term) -> bool:
        core = term.core
        if isinstance(core, Image):
            inner = core.argument.times(Term(term.sign))
            return core.function is cp.sum and _rises_with(inner, unknown)
        if isinstance(core, Call):
            alone = [inner.core for inner in core.arguments[0].terms] == [unknown]
            return term.sign > 0 and core.kind == "norm" and alone
        return term.sign > 0

    return all(term.sign and rises(term) for term in form.terms if unknown in term.unknowns)


def _is_present(form: Form) -> bool:
    """Whether some term has an entry that is not zero, whatever values the parameters take."""

    def present(term: Term) -> bool:
        if any(factor.parameters() for factor, _ in term.factors):
            return False
        scale = prod(dense(factor.value) for factor, _ in term.factors)
        return bool(np.any(scale)) and all(map(_is_present, term.inner))

    return any(map(present, form.terms))
