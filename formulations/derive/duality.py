"""Crossing between a primal and its dual, by one derivation that serves in both directions.

1. Each row gets a multiplier, which moves down the row's tree: through an affine node by its
   adjoint, and through an atom by its conjugate (`dual.lagrangian`).
2. Each variable's coefficient must vanish. The declared model then says how the data enter: a
   primal's slope gives way to K (`dual.kernel_trick`), and a dual's K to w (`dual.recovery`).
3. Multipliers that say nothing of their own are eliminated (`dual.simplify`).
4. What is left is named and written as CVXPY trees (`dual.naming`, `dual.writing`).
"""

from dataclasses import dataclass, field
from typing import TypeVar, cast

import cvxpy as cp

from formulations.core.cvxpy_api import DivExpression
from formulations.core.model import Dual, Primal
from formulations.core.rows import Row, Statement
from formulations.core.trees import Node, is_sum_of_sizes, walk
from formulations.derive.dual import naming
from formulations.derive.dual.adjoints import summed_to
from formulations.derive.dual.forms import Form, Term, Unknown
from formulations.derive.dual.kernel_trick import expansion, obstacle, use_kernel
from formulations.derive.dual.lagrangian import Lagrangian
from formulations.derive.dual.naming import Multiplier
from formulations.derive.dual.recovery import DerivedDual, linear_coefficient, recover
from formulations.derive.dual.simplify import System, signed, simplify
from formulations.derive.dual.writing import COMMON_DIVISOR, Writer
from formulations.errors import NotApplicable

S = TypeVar("S", bound=Statement)


@dataclass(frozen=True, eq=False)
class Derivation:
    """The stages of one derivation.

    Attributes
    ----------
    full : System
        The other side with every multiplier in it.
    reduced : System
        The same after simplification.
    coefficients, total : Form
        If the other side is a dual, each observation's weight in the kernel expansion, and the
        part of the intercept's equation that those weights make up.
    offset : Form
        The intercept's constant part, which a term such as (b - 2)² leaves in the objective.
    ridge : Form
        The κ of ½κ‖w‖², by which the multipliers were divided to give those weights, or else 1.
    balancing : list of Form
        The objective and the conditions that the intercept's equation has gone into.
    plane : tuple of Unknown
        The slope and the intercept, if the other side is a primal.
    obstacle : str or None
        Why a dual cannot hold K.
    """

    lagrangian: Lagrangian
    full: System
    reduced: System
    coefficients: Form = field(default_factory=Form)
    total: Form = field(default_factory=Form)
    offset: Form = field(default_factory=Form)
    ridge: Form = field(default_factory=Form)
    balancing: list[Form] = field(default_factory=list)
    plane: tuple[Unknown, ...] = ()
    obstacle: str | None = None

    @classmethod
    def of(cls, program: Statement) -> "Derivation":
        lagrangian, model = Lagrangian.of(program), program.model
        full = System.of(lagrangian)
        if isinstance(model, Dual):
            plane = recover(full, lagrangian, model, program)
            simplify(reduced := full.copy(), plane)
            return cls(lagrangian, full, reduced, plane=plane)
        weights = expansion(full, model)
        reduced, scale, why_not = full.copy(), Term(), obstacle(full, lagrangian, model.slope)
        # With several classes and the linear kernel, one product reads better than K forms.
        if not why_not and (model.X.kernel or model.slope.ndim == 1):
            scale = use_kernel(reduced, lagrangian, model, weights, program.data)
        kept = [unknown for v in weights.values() for unknown in v.unknowns]
        total = _total(full, model, weights[model.X])
        # A marker in the intercept's equation shows where the simplification carries it.
        marker = Unknown(model.intercept.shape, program.rows[0], role="intercept")
        if balance := reduced.stationarity(model.intercept):
            reduced.restate(balance, balance.form + marker.form, is_equation=True)
        simplify(reduced, kept, model.slope)
        offset = linear_coefficient(reduced.value, marker)
        balancing = reduced.unmark(marker)
        coefficients, total = weights[model.X].times(scale), total.times(scale)
        of_model = coefficients, total, offset, Form((), (scale.inverse,))
        return cls(lagrangian, full, reduced, *of_model, balancing, obstacle=why_not)

    def writer(self, program: Statement, *others: Unknown) -> Writer[cp.Variable]:
        """A writer with a variable for each unknown that is left, and for these others."""
        terms = sorted(self.coefficients.terms, key=lambda term: term.number < 0)
        weights = [unknown for term in terms for unknown in term.unknowns]
        boxes = (c.form for c in self.reduced.conditions if any(map(c.form.pivot, weights)))
        caps = {unknown for form in boxes for unknown in form.unknowns}
        rest = sorted(self.reduced.unknowns, key=lambda unknown: unknown not in caps)
        unknowns = dict.fromkeys([*self.plane, *weights, *rest, *others])
        names = naming.variables(program, self.reduced, unknowns, self.coefficients)
        divisors = (node.args[1] for node in program.nodes if isinstance(node, DivExpression))
        n = program.data.n
        divides_by_n = n > COMMON_DIVISOR and any(Term.of(d).number == n for d in divisors)
        return Writer(names, cp.Constant(float(n)) if divides_by_n else None)


def _total(system: System, model: Primal, weights: Form) -> Form:
    """The terms of the intercept's equation in the weights' unknowns, or else the weights' sum."""
    balance = system.stationarity(model.intercept)
    parts = [balance.form.part_in(unknown) for unknown in weights.unknowns] if balance else []
    total = -sum(parts, Form(model.intercept.shape))
    return total if total.terms else summed_to(weights, model.intercept.shape)


def other_side(program: S) -> S:
    """The Lagrangian dual of a convex primal, or the primal of a dual, with the same optimum.

    A derived dual that has not been edited gives back the program that it came from.

    Raises
    ------
    NotApplicable
        If a row holds an atom without a rule or an integer variable, if a nonlinear kernel cannot
        be kept as K, or if a dual no longer holds its own quadratic form.
    """
    model, X, now = program.model, program.model.X, [id(row.item) for row in program.rows]
    if isinstance(model, DerivedDual) and now == list(map(id, model.items)):
        return cast(S, model.source)
    derivation = Derivation.of(program)
    if derivation.obstacle and X.kernel:
        raise NotApplicable(
            f"{derivation.obstacle}, so the dual would need a square root of K and not K itself. "
            "With a nonlinear kernel, penalise cp.sum_squares(w), or solve the primal as it is."
        )
    system, write = derivation.reduced, derivation.writer(program)
    names = write.nodes
    rows = [(naming.row(c, model, names), write.row(c)) for c in system.conditions]
    needs_sign = signed(system)
    rows += [(naming.sign_row(x), x >= 0) for unknown, x in names.items() if unknown in needs_sign]
    value, penalties = system.value.times(Term(float(program.sense))), []
    if isinstance(model, DerivedDual) and model.lasso and program.sense < 0:
        slope, parts = names[derivation.plane[0]], (Form((), (term,)) for term in value.terms)
        lasso = sum((part for part in parts if _holds_sizes(write(part), slope)), Form())
        if lasso.terms:
            value, penalties = value - lasso, [Row(model.lasso, None, write(lasso))]
    objective = (cp.Maximize if program.sense > 0 else cp.Minimize)(write(value))
    arranged = naming.arranged([Row("objective", None, objective), *penalties], rows)
    if isinstance(model, Primal):
        items: list[Node] = [objective, *(item for _, item in rows)]
        pairs = zip(items, system.forms, strict=False)
        unrelated = tuple(item for item, form in pairs if form not in derivation.balancing)
        of_model = derivation.coefficients, derivation.total, derivation.offset, derivation.ridge
        c, total, offset, ridge = map(write, of_model)
        of_primal = _lasso(program, model), program, tuple(row.item for row in arranged)
        model = DerivedDual(X, c, total, unrelated, objective, offset, ridge, *of_primal)
    else:
        model = Primal(X, *(names[unknown] for unknown in derivation.plane))
    return type(program).of(program.data, arranged, model)


def _lasso(program: Statement, model: Primal) -> str:
    """The name of a penalty on ‖w‖₁, unless the objective's own row holds that norm too."""
    if _holds_sizes(program.rows[0].item, model.slope):
        return ""
    return next((r.name for r in program.penalty_rows if _holds_sizes(r.item, model.slope)), "")


def _holds_sizes(item: Node, slope: cp.Expression) -> bool:
    nodes = (node for node in walk([item]) if isinstance(node, cp.Expression))
    return any(is_sum_of_sizes(node, slope) for node in nodes)


def multipliers(program: Statement) -> list[Multiplier]:
    """The variables of a derived dual that belong to rows of its primal."""
    return [symbol for symbol in program.symbols.values() if isinstance(symbol, Multiplier)]


def multiplier(program: Statement, row: str) -> cp.Variable:
    """The variable of a derived dual that belongs to the primal's row of this name."""
    found = multipliers(program)
    if not found:
        raise NotApplicable("Only a dual that dual() derived has multipliers of named rows.")
    if own := [variable for variable in found if variable.row == row]:
        return min(own, key=lambda variable: variable.of_atom)
    known = ", ".join(dict.fromkeys(repr(variable.row) for variable in found))
    raise KeyError(
        f"No variable belongs to a row {row!r}; there are variables for {known}. A multiplier "
        "that only gave a variable its sign has been eliminated."
    )
