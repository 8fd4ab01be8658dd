"""Formulas in index notation, before their symbols and indices are given letters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import prod
from typing import TypeAlias

import cvxpy as cp

from formulations.core.symbols import Points
from formulations.printing.indices import At, Counter, Index, Regroup, counters_of

# A number whose decimals do not end is written as a fraction, up to this denominator.
LARGEST_DENOMINATOR = 10**5


@dataclass(frozen=True)
class Number:
    """A number that is not negative."""

    value: float


@dataclass(frozen=True, eq=False)
class Entry:
    """One entry of an array. An axis whose index is None or missing is taken whole.

    The array is a symbol, unless ``written`` gives a formula for all of it.
    """

    array: cp.Expression
    at: tuple[Index | None, ...] = ()
    written: Term | None = None


@dataclass(frozen=True)
class Apply:
    """One of the notation's forms, or else the function of that name, applied to its parts."""

    form: str
    parts: tuple[Term, ...] = ()


@dataclass(frozen=True)
class Over:
    """A form that binds counters: "Σ", "Π", "max", "min", "for all" or "family"."""

    form: str
    counters: tuple[Counter, ...]
    body: Term


Term: TypeAlias = Number | Entry | Apply | Over
ZERO, ONE, HALF = Number(0), Number(1), Apply("half")


def subterms(term: Term) -> Iterator[Term]:
    yield term
    match term:
        case Apply(_, parts):
            for part in parts:
                yield from subterms(part)
        case Over(_, _, inner) | Entry(_, _, inner) if inner is not None:
            yield from subterms(inner)


def apply(form: str, *parts: Term) -> Term:
    return Apply(form, parts)


def parts_of(form: str, term: Term) -> tuple[Term, ...]:
    """The parts of a term of this form. Any other term is its own only part."""
    return term.parts if isinstance(term, Apply) and term.form == form else (term,)


def number(value: float) -> Term:
    if value < 0:
        return minus(number(-value))
    if value < LARGEST_DENOMINATOR and round(value, 8) != value:
        ratio = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
        if float(ratio) == value:
            return apply("over", Number(ratio.numerator), Number(ratio.denominator))
    return Number(abs(value))


def minus(term: Term) -> Term:
    (inner,) = parts_of("minus", term)
    return inner if inner is not term or term == ZERO else apply("minus", term)


def plus(*terms: Term) -> Term:
    kept = [part for term in terms for part in parts_of("plus", term) if part != ZERO] or [ZERO]
    return apply("plus", *kept) if len(kept) > 1 else kept[0]


def times(*terms: Term) -> Term:
    """A product with its sign and numbers first. Beside data it reads as α y x does."""
    unsigned = [parts_of("minus", term)[0] for term in terms]
    factors = [part for term in unsigned for part in parts_of("times", term) if part != ONE]
    if ZERO in factors:
        return ZERO
    if HALF in factors and Number(2) in factors:
        factors.remove(HALF)
        factors.remove(Number(2))
    beside_data = any(map(_is_data, factors))

    def rank(factor: Term) -> tuple[bool, ...]:
        is_given = isinstance(factor, Entry) and factor.array.is_constant()
        return not _is_number(factor), _is_data(factor), beside_data and is_given

    factors = sorted(factors, key=rank) or [ONE]
    product = apply("times", *factors) if len(factors) > 1 else factors[0]
    signs = sum(bare is not term for bare, term in zip(unsigned, terms, strict=True))
    return minus(product) if signs % 2 else product


def divided(top: Term, bottom: Term) -> Term:
    if (unsigned := parts_of("minus", top)[0]) is not top:
        return minus(divided(unsigned, bottom))
    if bottom == Number(2):
        return times(HALF, top)
    return top if bottom == ONE else apply("over", top, bottom)


def power(base: Term, exponent: Term) -> Term:
    if exponent == minus(ONE):
        return divided(ONE, base)
    if exponent in (Number(2), Number(0.5)):
        return apply("square" if exponent == Number(2) else "root", base)
    return apply("power", base, exponent)


def in_lines(term: Term, most: int) -> list[Term]:
    """The term as a sum of parts with at most this many symbols each, as far as it can be split."""
    lines: list[Term] = []
    for piece in _summands(term, most):
        joins = lines and _length(lines[-1]) + _length(piece) <= most
        lines.append(plus(lines.pop(), piece) if joins else piece)
    return lines


def _summands(term: Term, most: int) -> list[Term]:
    """The terms of a long sum, each with the sign and the numbers that stood before the sum."""
    if (unsigned := parts_of("minus", term)[0]) is not term and _length(term) > most:
        return [minus(part) for part in _summands(unsigned, most)]
    *scale, last = parts_of("times", term)
    parts = parts_of("plus", last)
    if _length(term) <= most or len(parts) == 1 or any(map(_length, scale)):
        return [term]
    return [piece for part in parts for piece in _summands(times(*scale, part), most)]


def _length(term: Term) -> int:
    return sum(isinstance(part, Entry) for part in subterms(term))


def _is_number(term: Term) -> bool:
    return term == HALF or all(isinstance(part, Number) for part in parts_of("over", term))


def _is_data(term: Term) -> bool:
    if isinstance(term, Entry):
        return isinstance(term.array, Points)
    return isinstance(term, Apply) and term.form == "kernel"


def over(form: str, shape: tuple[int, ...], write: Callable[[At], Term]) -> Term:
    """Bind ``write(at)`` over all entries of the shape, in as many groups as it asks for."""
    pending = [] if 0 in shape else [tuple(map(Index.running, shape))]
    groups = []
    while pending:
        at = pending.pop(0)
        try:
            groups.append(_bound(form, counters_of(at), write(at)))
        except Regroup as request:
            if request.counter not in counters_of(at):
                raise
            pending[:0] = [
                tuple(index.substituted(request.counter, group) for index in at)
                for group in request.groups
            ]
    if form in ("Σ", "Π"):
        return plus(*groups) if form == "Σ" else times(*groups)
    return groups[0] if len(groups) == 1 else apply("list" if form == "for all" else form, *groups)


def _bound(form: str, counters: tuple[Counter, ...], body: Term) -> Term:
    """The body under its binder. A sign and numbers go in front of a Σ."""
    if not counters or (form == "Σ" and body == ZERO):
        return body
    if form != "Σ":
        return Over(form, counters, body)
    if (unsigned := parts_of("minus", body)[0]) is not body:
        return minus(_bound(form, counters, unsigned))
    factors = parts_of("times", body)
    rest = times(*(factor for factor in factors if not _is_number(factor)))
    count = Number(prod(counter.size for counter in counters))
    return times(*filter(_is_number, factors), count if rest == ONE else Over(form, counters, rest))
