"""Forms as CVXPY trees, arranged as a person would write them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import reduce
from math import isclose, prod
from typing import Generic, TypeVar

import cvxpy as cp
import numpy as np

from formulations.core.inputs import dense
from formulations.derive.dual.forms import ROUNDING, Call, Condition, Form, Shape, Term, Unknown

Leaf = TypeVar("Leaf", cp.Variable, cp.Constant)

MINUS = Term(-1.0)
# A number with up to this many digits is written as it is, since the user probably wrote it so.
# A longer one is written as a division if it is the reciprocal of a whole number.
SHORT_DIGITS = 6
# Squares bring divisors up to this, so one that small is never taken for n.
COMMON_DIVISOR = 4


class Rank(IntEnum):
    """The terms of the highest rank in a row stand on its left."""

    CONSTANT, SCALAR, VECTOR, ATOM, MODEL = range(5)


@dataclass(frozen=True)
class Piece:
    """A term whose core has been written."""

    scale: Term
    tree: cp.Expression | None = None
    rank: Rank = Rank.CONSTANT
    is_atom: bool = False

    def times(self, scale: Term) -> "Piece":
        return replace(self, scale=self.scale.times(scale))


@dataclass
class Writer(Generic[Leaf]):
    """Writes forms with the given ``nodes`` for their unknowns.

    If the program divides by its number of observations ``n``, so do the forms: 1/20, not 0.05.
    """

    nodes: dict[Unknown, Leaf] = field(default_factory=dict)
    n: cp.Constant | None = None
    _written: dict[Form | Call, cp.Expression] = field(default_factory=dict)

    def __call__(self, form: Form) -> cp.Expression:
        """The form as an expression of its full shape. One form always gives the same node."""
        if form not in self._written:
            self._written[form] = _broadcast(_sum(self._pieces(form)), form.shape)
        return self._written[form]

    def compact(self, form: Form) -> cp.Expression:
        """The form as an expression that broadcasts to its shape."""
        return _sum(self._pieces(form))

    def row(self, condition: Condition) -> cp.Constraint:
        """The condition with its chief terms on the left, the first of them positive."""
        pieces = self._pieces(condition.form)
        chief = _chief(pieces)
        turned = chief.scale.number < 0
        if turned:
            pieces = [piece.times(MINUS) for piece in pieces]
        left = _sum(piece for piece in pieces if piece.rank == chief.rank)
        right = _sum(piece.times(MINUS) for piece in pieces if piece.rank != chief.rank)
        if condition.is_equation:
            return left == right
        return left <= right if turned else left >= right

    def _pieces(self, form: Form) -> list[Piece]:
        """The written terms. Those with the same vector as a factor share it: y∘(b + Xw)."""
        groups = _grouped(self._ungrouped(form), lambda p: p.scale.entrywise.factors and _key(p))
        return [self._per_observation(_factored(group)) for group in groups]

    def _per_observation(self, piece: Piece) -> Piece:
        if self.n is not None:
            scale: Term = piece.scale.times(Term.of(self.n))
            if isclose(abs(scale.number), 1, rel_tol=ROUNDING):
                unit = Term(round(scale.number), (*scale.factors, (self.n, -1)))
                return replace(piece, scale=unit)
        return piece

    def _ungrouped(self, form: Form) -> list[Piece]:
        return [piece.times(term.scale) for term in form.terms for piece in self._core(term)]

    def _core(self, term: Term) -> list[Piece]:
        core = term.core
        if core is None:
            return [Piece(Term())]
        if isinstance(core, Unknown):
            rank = Rank.VECTOR if core.shape else Rank.SCALAR
            return [Piece(Term(), self.nodes[core], Rank.MODEL if _in_model(term) else rank)]
        match core:  # ‖3w‖² is written 9‖w‖², as the kernel trick needs.
            case Call(cp.sum_squares, (Form(terms=(Term(k, core=Unknown()),)) as inside,)) if (
                abs(k) != 1
            ):
                plain = replace(
                    core,
                    arguments=(replace(inside, terms=(replace(inside.terms[0], number=1.0),)),),
                )
                return [piece.times(Term(k * k)) for piece in self._core(Term(core=plain))]
        if isinstance(core, Call):
            if core not in self._written:
                self._written[core] = self._call(core)
            rank = Rank.MODEL if _in_model(term) else Rank.ATOM
            return [Piece(Term(), self._written[core], rank, is_atom=True)]
        if core.function is cp.sum:
            groups = _grouped(self._ungrouped(core.argument), _key_in_sum)
            pieces = [piece for piece in map(_factored, groups) if not _is_centred(piece)]
            return [_total(piece, core.argument.shape) for piece in pieces]
        pieces = self._pieces(core.argument)
        scalars = [piece.scale.scalar for piece in pieces]
        shared = len({_key(Piece(scalar)) for scalar in scalars}) == 1
        common = scalars[0] if shared and scalars[0].is_invertible else Term()
        inner = _sum(piece.times(common.inverse) for piece in pieces)
        tree = core.function(_broadcast(inner, core.argument.shape))
        return [Piece(common, tree, max(piece.rank for piece in pieces))]

    def _call(self, call: Call) -> cp.Expression:
        if call.kind != "norm":
            return call.function(*map(self, call.arguments))
        inside = call.arguments[0]
        match inside.terms:  # A norm sees no signs, so |v|² is written v².
            case (Term(core=Call(function=cp.abs, arguments=(signed,))) as term,):
                inside = signed.times(term.scale).spread(inside.shape)
        is_negative = _chief(self._pieces(inside)).scale.number < 0
        return call.function(self(-inside if is_negative else inside))


def as_factor(constant: Form) -> Term:
    """A form without unknowns as one term, by which others can be multiplied or divided."""
    if len(constant.terms) == 1 and constant.terms[0].core is None:
        return constant.terms[0]
    return Term.of(Writer[cp.Constant]().compact(constant))


def _in_model(term: Term) -> bool:
    """Whether the term holds the slope, the intercept or a product with the data."""
    if isinstance(term.core, Unknown):
        return term.core.role in ("slope", "intercept")
    is_data = isinstance(term.core, Call) and term.core.kind == "data"
    return is_data or any(_in_model(inner) for form in term.inner for inner in form.terms)


def _chief(pieces: list[Piece]) -> Piece:
    return max(pieces, key=lambda piece: (piece.rank, not piece.is_atom), default=Piece(Term()))


def _key(piece: Piece) -> Hashable:
    """Pieces with the same key have the same scale, apart from its sign."""
    return abs(piece.scale.number), piece.scale.factor_key


def _key_in_sum(piece: Piece) -> Hashable:
    return piece.tree is not None and piece.tree.shape and (_key(piece), piece.is_atom)


def _grouped(pieces: list[Piece], key: Callable[[Piece], Hashable]) -> list[list[Piece]]:
    """The pieces, gathered by key. One whose key is false stays alone."""
    groups: dict[Hashable, list[Piece]] = {}
    for position, piece in enumerate(pieces):
        groups.setdefault(key(piece) or position, []).append(piece)
    return list(groups.values())


def _factored(group: list[Piece]) -> Piece:
    """One piece for several that have the same scale up to its sign."""
    chief = _chief(group)
    if len(group) == 1:
        return chief
    inner = _sum(piece.times(chief.scale.inverse) for piece in group)
    return replace(chief, tree=inner)


def _is_centred(piece: Piece) -> bool:
    """Whether the piece is a scalar times given numbers whose sum is only rounding error."""
    weights = piece.scale.entrywise
    is_given = all(type(factor) is cp.Constant and power > 0 for factor, power in weights.factors)
    if not is_given or (piece.tree is not None and piece.tree.shape):
        return False
    values = np.asarray(prod(dense(factor.value) ** power for factor, power in weights.factors))
    return bool(abs(values.sum()) <= ROUNDING * np.abs(values).sum())


def _total(piece: Piece, shape: Shape) -> Piece:
    """The sum of a piece's entries, as an inner product where it has a vector as a factor."""
    weights, tree = piece.scale.entrywise, piece.tree
    if tree is None or not tree.shape:
        if not weights.factors:
            return piece.times(Term(prod(shape)))
        total = cp.sum(_broadcast(_product(Piece(weights)), shape))
        return replace(piece, scale=piece.scale.scalar.times(Term.of(total)))
    if len(shape) == 1 and any(power > 0 for _, power in weights.factors):
        total = _broadcast(_product(Piece(weights)), shape) @ _broadcast(tree, shape)
    else:
        total = cp.sum(_broadcast(_product(Piece(weights, tree)), shape))
    return replace(piece, scale=piece.scale.scalar, tree=total)


def _sum(pieces: Iterable[Piece]) -> cp.Expression:
    """Positive pieces come first, and among those of one sign, atoms and then scalars.

    A sum over a vector is subtracted before any atom is, to keep a dual's linear terms together.
    """

    def place(piece: Piece) -> tuple[int, ...]:
        nodes = [piece.tree, *(factor for factor, _ in piece.scale.factors)]
        ndim = max((node.ndim for node in nodes if node is not None), default=0)
        is_negative, is_total = piece.scale.number < 0, piece.rank == Rank.VECTOR and not ndim
        return is_negative, not (is_negative and is_total), not piece.is_atom, ndim

    ordered = sorted(pieces, key=place)
    trees = [_product(piece) if piece.scale.number >= 0 else -_product(piece) for piece in ordered]
    return sum(trees[1:], trees[0]) if trees else cp.Constant(0.0)


def _product(piece: Piece) -> cp.Expression:
    """The piece without its sign. Scalars come first, and negative powers divide."""
    number, factors = abs(piece.scale.number), piece.scale.factors
    above = [factor for factor, power in factors for _ in range(power)]
    below = [factor for factor, power in factors for _ in range(-power)]
    above += [] if piece.tree is None else [piece.tree]
    divisor = round(1 / number) if 0 < number <= 1 else 0
    is_long = float(f"{number:.{SHORT_DIGITS}g}") != number
    is_fraction = isclose(number * divisor, 1, rel_tol=ROUNDING) and (above or below)
    if is_fraction and (below or is_long or divisor in (1, 2, 4)):
        below = below if divisor == 1 else [cp.Constant(float(divisor)), *below]
    else:
        above.insert(0, cp.Constant(number))

    def multiplied(nodes: list[cp.Expression]) -> cp.Expression:
        return reduce(cp.multiply, sorted(nodes, key=lambda node: bool(node.shape)))

    top = multiplied(above or [cp.Constant(1.0)])
    return top / multiplied(below) if below else top


def _broadcast(tree: cp.Expression, shape: Shape) -> cp.Expression:
    if tree.shape == shape:
        return tree
    return cp.multiply(np.ones(shape), tree) if tree.shape else cp.promote(tree, shape)
