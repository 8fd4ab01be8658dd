"""Moving a multiplier through an atom: m·g(u) is the largest ⟨v, u⟩ - m·g*(v/m) over all v.

The rules of disciplined convex programming ensure that m ≥ 0 where g is convex, and that m ≤ 0
where it is concave. The multiplier m may itself hold unknowns.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import Atom, HuberAtom, Pnorm, Power, QuadForm, reshape
from formulations.core.inputs import dense
from formulations.core.rows import Row
from formulations.derive.dual.adjoints import Shares, product, repeated, summed_to
from formulations.derive.dual.forms import Call, Condition, Form, Shape, Term, Unknown
from formulations.derive.dual.writing import as_factor

ONE = Form((), (Term(),))
TWO, QUARTER = Term(2.0), Term(0.25)


@dataclass(eq=False)
class Conjugate:
    """An atom times its multiplier ``m``, as the largest value of Σ⟨share, subtree⟩ - ``cost``.

    The largest is taken over the new ``unknowns``, within the ``domain``. If the atom is smooth,
    ``attained`` gives the value of the first unknown there.
    """

    atom: Atom
    m: Form
    row: Row
    shares: Shares = field(default_factory=list)
    cost: Form = field(default_factory=Form)
    domain: list[Condition] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    attained: Callable[[], Form] | None = None

    def new(self, shape: Shape, nonneg: bool = False) -> Form:
        self.unknowns.append(Unknown(shape, self.row, nonneg, "atom"))
        return self.unknowns[-1].form

    def slope_at(self, u: cp.Expression) -> Form:
        """A multiplier for the argument of an even function. It has a sign if u is curved."""
        v = self.new(u.shape, nonneg=not u.is_affine())
        return v if u.is_convex() else -v

    def require(self, form: Form, is_equation: bool = False) -> None:
        self.domain.append(Condition(form, self.row, is_equation))


def unshaped(u: cp.Expression) -> cp.Expression:
    """The array under any reshaping, which a norm of all its entries does not notice."""
    return unshaped(u.args[0]) if isinstance(u, reshape) else u


def scaled(m: Form, tree: cp.Expression) -> Form:
    """m times an expression in the program's own variables, entry by entry."""
    if m.unknowns:
        return Call(lambda factor: cp.multiply(factor, tree), (m,), tree.shape).form
    return Call(lambda: tree, (), tree.shape).form.times(as_factor(m))


def squares(c: Conjugate, u: cp.Expression, m: Form, limit: cp.Expression | None = None) -> None:
    """Σ m u² has the slope v = 2mu at the cost Σ v²/(4m). For huber, u stops at a limit."""
    v, rate = c.slope_at(u), m
    if m.unknowns:
        c.cost = _perspective(c, v, m.spread(u.shape))
    elif (weight := as_factor(m)).number and weight.is_invertible:
        c.cost = _weighted_squares(v, weight.inverse.times(QUARTER))
    else:  # Where m is zero, so is v, and only v/m can be the unknown.
        c.cost, v, rate = _weighted_squares(v, weight.times(QUARTER)), v.times(weight), ONE
    c.shares.append((v, u))
    if limit is not None:
        c.require(m.times(Term.of(limit)).times(TWO).spread(u.shape) - _absolute(v))

    def attained() -> Form:
        within = u if limit is None else cp.maximum(-limit, cp.minimum(u, limit))
        return scaled(rate.times(TWO if u.is_convex() else Term(-2.0)), within)

    c.attained = attained


def _absolute(v: Form) -> Form:
    """|v|, without the bars if v has a sign."""
    match v.terms:
        case (Term(core=Unknown(nonneg=True)) as term,) if term.sign:
            return v.times(Term(term.sign))
    return Call(cp.abs, (v,), v.shape, "norm").form


def _weighted_squares(v: Form, weight: Term) -> Form:
    if weight.entrywise.factors:
        return Call(cp.square, (v,), v.shape, "norm").form.times(weight).total()
    return Call(cp.sum_squares if v.shape else cp.square, (v,), (), "norm").form.times(weight)


def _perspective(c: Conjugate, v: Form, m: Form) -> Form:
    """Σ v²/(4m) for an m with unknowns. Entry by entry, v²/(4m) ≤ r is ‖(v, m - r)‖ ≤ m + r."""
    if m.is_uniform:
        return Call(cp.quad_over_lin, (v, m.spread(()))).form.times(QUARTER)

    def lengths(*sides: cp.Expression) -> cp.Expression:
        pairs = cp.vstack([cp.vec(side, order="F") for side in sides])
        return cp.reshape(cp.norm(pairs, 2, axis=0), v.shape, order="F")

    r = c.new(v.shape)
    c.require(m + r - Call(lengths, (v, m - r), v.shape).form)
    return r.total()


def _quad_over_lin(c: Conjugate, atom: cp.quad_over_lin) -> None:
    """‖u‖²/t has the slope -r in t, where r is at least the cost of ‖u‖²."""
    u, divisor = atom.args
    m = repeated(c.m, atom)
    if divisor.is_constant():
        squares(c, u, m.times(Term.of(divisor).inverse))
        return
    squares(c, u, m)
    r = c.new((), nonneg=True)
    c.require(r - c.cost)
    c.shares.append((-r.spread(divisor.shape), divisor))
    c.cost, c.attained = Form(), None


def _quad_form(c: Conjugate) -> None:
    """m uᵀPu has the slope 2m Pv at the cost m vᵀPv. Unknowns in m call for a root of P."""
    u, P = c.atom.args
    m = c.m.spread(())
    if m.unknowns:
        sign = 1.0 if c.atom.is_atom_convex() else -1.0
        values, vectors = np.linalg.eigh(sign * dense(P.value))
        root = np.sqrt(values.clip(0))[:, None] * vectors.T
        squares(c, root @ u, m.times(Term(sign)))
        return
    v, weight = c.new(u.shape), as_factor(m)
    c.shares.append((product(P, v).times(weight).times(TWO), u))
    c.cost = Call(lambda x: QuadForm(x, P), (v,)).form.times(weight)
    c.attained = lambda: scaled(ONE, u)


def _sizes(c: Conjugate, u: cp.Expression, m: Form) -> None:
    """Σ m |u| costs nothing while |v| ≤ m."""
    v = c.slope_at(u)
    c.shares.append((v, u))
    c.require(m.spread(u.shape) - _absolute(v))


def _norm(c: Conjugate, atom: Pnorm | cp.norm1 | cp.norm_inf) -> None:
    """A norm costs nothing while the dual norm of v is at most m."""
    u = unshaped(atom.args[0]) if atom.axis is None else atom.args[0]
    if isinstance(atom, cp.norm1):
        _sizes(c, u, repeated(c.m, atom))
        return
    v = c.slope_at(u)
    c.shares.append((v, u))
    norm = cp.norm1 if isinstance(atom, cp.norm_inf) else cp.pnorm
    dual_norm = partial(norm, axis=atom.axis, keepdims=atom.keepdims)
    c.require(c.m - Call(dual_norm, (v,), atom.shape, "norm").form)


def constants_last(atom: Atom) -> list[cp.Expression]:
    """The arguments of a maximum, in the order in which they get their shares."""
    return sorted(atom.args, key=lambda arg: arg.is_constant())


def _maximum(c: Conjugate) -> None:
    """The arguments of a maximum share m. The last one, a constant if any is, takes the rest."""
    sign = Term(1.0 if c.atom.is_atom_convex() else -1.0)
    *others, last = constants_last(c.atom)
    parts = [c.new(c.atom.shape, nonneg=True) for _ in others]
    rest = c.m.times(sign) - sum(parts, Form())
    c.require(rest)
    for part, arg in zip([*parts, rest], [*others, last], strict=True):
        c.shares.append((summed_to(part.times(sign), arg.shape), arg))


def _largest_entry(c: Conjugate, atom: cp.max | cp.min) -> None:
    """The entries under a maximum share m."""
    sign = Term(1.0 if atom.is_atom_convex() else -1.0)
    v = c.new(atom.args[0].shape, nonneg=True)
    along = partial(cp.sum, axis=atom.axis, keepdims=atom.keepdims)
    total = v.mapped(("sum", atom.axis), along, atom.shape) if atom.shape else v.total()
    c.require(total - c.m.times(sign), is_equation=True)
    c.shares.append((v.times(sign), atom.args[0]))


def _logistic(c: Conjugate) -> None:
    """log(1 + eᵘ) has the cost v log(v/m) + (m - v) log((m - v)/m), for v between 0 and m."""
    u, v = c.atom.args[0], c.new(c.atom.shape, nonneg=True)
    c.require(c.m - v)
    c.shares.append((v, u))
    entropies = (Call(cp.rel_entr, (part, c.m), v.shape).form for part in (v, c.m - v))
    c.cost = sum(entropies, Form()).total()
    c.attained = lambda: Call(lambda m: m / (1 + cp.exp(-u)), (c.m,), u.shape).form


def _entropy(c: Conjugate) -> None:
    """u log(u/t) has the slopes v and -r wherever m log(m/r) ≤ m - v."""
    is_relative = isinstance(c.atom, cp.rel_entr)
    u, t = c.atom.args if is_relative else (c.atom.args[0], cp.Constant(1.0))
    m, shape = c.m if is_relative else -c.m, c.atom.shape
    v, r = c.new(shape), c.new(shape, nonneg=True)
    c.require(m - v - Call(cp.rel_entr, (m, r), shape).form)
    c.shares += [(summed_to(v, u.shape), u), (summed_to(-r, t.shape), t)]


def conjugate(atom: Atom, m: Form, row: Row) -> Conjugate | None:
    """The conjugate of an atom, or None if there is no rule for it."""
    c, u = Conjugate(atom, m, row), atom.args[0]
    match atom:
        case Power() if not atom.p.parameters() and atom.p.value == 2:
            squares(c, u, m)
        case HuberAtom():
            squares(c, u, m, limit=atom.M)
        case cp.quad_over_lin():
            _quad_over_lin(c, atom)
        case QuadForm(args=[_, P]) if P.is_constant() and not (m.unknowns and P.parameters()):
            _quad_form(c)
        case cp.abs():
            _sizes(c, u, m)
        case cp.norm1() | cp.norm_inf() | Pnorm(p=2):
            _norm(c, atom)
        case cp.maximum() | cp.minimum():
            _maximum(c)
        case cp.max() | cp.min():
            _largest_entry(c, atom)
        case cp.logistic():
            _logistic(c)
        case cp.entr() | cp.rel_entr():
            _entropy(c)
        case _:
            return None
    return c
