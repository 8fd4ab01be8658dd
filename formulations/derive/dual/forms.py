"""Sums of terms in the multipliers, in which like terms combine and named constants stay symbols.

A derivation adds, scales and substitutes such forms, and writes CVXPY trees only at its end.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Literal, TypeAlias

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import DivExpression, NegExpression, given_name, multiply
from formulations.core.inputs import dense
from formulations.core.rows import Row
from formulations.core.trees import bare

Shape: TypeAlias = tuple[int, ...]
Factors: TypeAlias = tuple[tuple[cp.Expression, int], ...]

# Numbers that agree to this share differ only by the rounding of a few products.
ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Unknown:
    """A variable of the other side: the multiplier of a row, or of an atom within that row."""

    shape: Shape
    row: Row
    nonneg: bool = False
    role: Literal["row", "atom", "slope", "intercept"] = "row"

    @property
    def form(self) -> Form:
        return Form(self.shape, (Term(core=self),))


@dataclass(frozen=True, eq=False)
class Image:
    """A linear map of a form. Maps with one ``key`` are the same, so their arguments add."""

    key: Hashable
    function: Callable[[cp.Expression], cp.Expression]
    argument: Form
    shape: Shape
    matrix: cp.Expression | None = None


@dataclass(frozen=True, eq=False)
class Call:
    """A function of forms that is kept whole. A norm or a square is even and never negative."""

    function: Callable[..., cp.Expression]
    arguments: tuple[Form, ...]
    shape: Shape = ()
    kind: Literal["norm", "data", "other"] = "other"

    @property
    def form(self) -> Form:
        return Form(self.shape, (Term(core=self),))


@dataclass(frozen=True, eq=False)
class Term:
    """A number, times powers of constants, times a core, entry by entry. No core stands for 1."""

    number: float = 1.0
    factors: Factors = ()
    core: Unknown | Image | Call | None = None

    @classmethod
    def of(cls, constant: cp.Expression) -> Term:
        """A constant expression, taken apart as far as it is a product."""
        node = bare(constant)
        if isinstance(node, NegExpression):
            return cls.of(node.args[0]).times(cls(-1.0))
        if isinstance(node, multiply | DivExpression):
            left, right = map(cls.of, node.args)
            return left.times(right if isinstance(node, multiply) else right.inverse)
        if isinstance(node, cp.Constant) and node.shape == () and not given_name(node):
            return cls(float(np.asarray(node.value)))
        return cls(1.0, ((node, 1),))

    def times(self, scale: Term) -> Term:
        """The product with a term that has no core. Scalars move inside a linear map."""
        core = self.core
        if isinstance(core, Image):
            core = replace(core, argument=core.argument.times(scale.scalar))
            scale = scale.entrywise
        powers = {id(factor): (factor, power) for factor, power in self.factors}
        for factor, power in scale.factors:
            powers[id(factor)] = factor, power + powers.get(id(factor), (factor, 0))[1]
        return Term(self.number * scale.number, tuple(p for p in powers.values() if p[1]), core)

    @property
    def scale(self) -> Term:
        return Term(self.number, self.factors)

    @property
    def scalar(self) -> Term:
        """The part of the scale that all entries share."""
        return Term(self.number, tuple(pair for pair in self.factors if not pair[0].shape))

    @property
    def entrywise(self) -> Term:
        """The part of the scale that differs between entries."""
        return Term(1.0, tuple(pair for pair in self.factors if pair[0].shape))

    @property
    def inverse(self) -> Term:
        return Term(1 / self.number, tuple((factor, -power) for factor, power in self.factors))

    @property
    def is_invertible(self) -> bool:
        """Whether no entry of the scale is zero. A parameter without a value is trusted."""
        values = (factor.value for factor, _ in self.factors)
        return all(value is None or np.all(dense(value)) for value in values)

    @property
    def sign(self) -> int:
        """+1 or -1 if no entry of the scale can have the other sign, and otherwise 0."""
        signs = (
            1 if f.is_nonneg() else -int(f.is_nonpos()) for f, power in self.factors if power % 2
        )
        return int(np.sign(self.number)) * prod(signs)

    @property
    def factor_key(self) -> Hashable:
        return frozenset((id(factor), power) for factor, power in self.factors)

    @property
    def inner(self) -> tuple[Form, ...]:
        """The forms inside the core."""
        if isinstance(self.core, Image):
            return (self.core.argument,)
        return self.core.arguments if isinstance(self.core, Call) else ()

    @cached_property
    def unknowns(self) -> tuple[Unknown, ...]:
        if isinstance(self.core, Unknown):
            return (self.core,)
        return tuple(unknown for form in self.inner for unknown in form.unknowns)


@dataclass(frozen=True, eq=False)
class Form:
    """A sum of terms, each of which is broadcast to ``shape``."""

    shape: Shape = ()
    terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, shape: Shape, terms: Iterable[Term]) -> Form:
        """The sum, with like terms combined and zeros left out."""
        found: dict[Hashable, Term] = {}
        for term in terms:
            key = term.factor_key, term.core.key if isinstance(term.core, Image) else term.core
            found[key] = _combined(found[key], term) if key in found else term
        return cls(shape, tuple(term for term in found.values() if not _vanishes(term)))

    def __add__(self, other: Form) -> Form:
        shape = self.shape if len(self.shape) >= len(other.shape) else other.shape
        return Form.of(shape, self.terms + other.terms)

    def __neg__(self) -> Form:
        return self.times(Term(-1.0))

    def __sub__(self, other: Form) -> Form:
        return self + -other

    def times(self, scale: Term) -> Form:
        if scale.number == 1 and not scale.factors:
            return self
        return Form(self.shape, tuple(term.times(scale) for term in self.terms if scale.number))

    def spread(self, shape: Shape) -> Form:
        """The same terms, broadcast to another shape."""
        return Form(shape, self.terms)

    def mapped(
        self,
        key: Hashable,
        function: Callable[[cp.Expression], cp.Expression],
        shape: Shape,
        matrix: cp.Expression | None = None,
    ) -> Form:
        """The image under a linear map."""
        image = Image((key, self.shape), function, self, shape, matrix)
        return Form(shape, (Term(core=image),) if self.terms else ())

    def total(self) -> Form:
        """The sum of all entries."""
        return self.mapped("sum", cp.sum, ()) if self.shape else self

    @cached_property
    def unknowns(self) -> tuple[Unknown, ...]:
        return tuple(dict.fromkeys(unknown for term in self.terms for unknown in term.unknowns))

    @property
    def is_uniform(self) -> bool:
        """Whether the form is one scalar, repeated in every entry."""
        return not any(t.entrywise.factors or (t.core and t.core.shape) for t in self.terms)

    def substituted(self, unknown: Unknown, value: Form) -> Form:
        """The form with ``value`` in place of an unknown."""
        if unknown not in self.unknowns:
            return self
        terms: list[Term] = []
        for term in self.terms:
            core, inner = term.core, [form.substituted(unknown, value) for form in term.inner]
            if core is unknown:
                terms += value.times(term.scale).terms
            elif unknown not in term.unknowns:
                terms.append(term)
            elif isinstance(core, Image):
                terms.append(replace(term, core=replace(core, argument=inner[0])))
            elif isinstance(core, Call):
                terms.append(replace(term, core=replace(core, arguments=tuple(inner))))
        return Form.of(self.shape, terms)

    def part_in(self, unknown: Unknown) -> Form:
        """The terms of an affine form that vary with an unknown."""
        return self - self.substituted(unknown, Form())

    def pivot(self, unknown: Unknown) -> Term | None:
        """The unknown's coefficient, if the form can be solved for it entry by entry."""
        holding = [term for term in self.terms if unknown in term.unknowns]
        alone = len(holding) == 1 and holding[0].core is unknown and unknown.shape == self.shape
        return holding[0].scale if alone and holding[0].is_invertible else None

    def solved_for(self, unknown: Unknown) -> Form:
        """The value of an unknown with a pivot at which the form is zero."""
        pivot = self.pivot(unknown)
        assert pivot is not None
        return -self.substituted(unknown, Form()).times(pivot.inverse)


def _combined(first: Term, second: Term) -> Term:
    if isinstance(first.core, Image):
        return replace(first, core=replace(first.core, argument=first.inner[0] + second.inner[0]))
    number = first.number + second.number
    return replace(first, number=number if abs(number) > ROUNDING * abs(first.number) else 0.0)


def _vanishes(term: Term) -> bool:
    keeps_zero = isinstance(term.core, Image) or getattr(term.core, "kind", None) == "norm"
    return not term.number or (keeps_zero and not term.inner[0].terms)


@dataclass(frozen=True, eq=False)
class Condition:
    """A row of the other side: ``form`` ≥ 0, or = 0.

    Its ``source`` is the variable whose stationarity it states, or the row whose atom needs it.
    """

    form: Form
    source: cp.Variable | Row
    is_equation: bool = False
