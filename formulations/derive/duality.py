"""Crossing between a primal and its dual, by one derivation that serves in both directions.

1. Each row gets a multiplier, which moves down the row's tree: through an affine node by its
   adjoint, and through an atom by its conjugate (`dual.lagrangian`).
2. Each variable's coefficient must vanish. The declared model then says how the data enter: a
   primal's slope gives way to K (`dual.kernel_trick`), and a dual's K to w (`dual.recovery`).
3. Multipliers that say nothing of their own are eliminated (`dual.simplify`).
4. What is left is named and written as CVXPY trees (`dual.naming`, `dual.writing`).
"""

from dataclasses import dataclass
from typing import TypeVar

import cvxpy as cp

from formulations.core.model import Dual, Model, Primal
from formulations.core.rows import Row, Statement
from formulations.derive.dual import naming
from formulations.derive.dual.forms import Form, Term, Unknown
from formulations.derive.dual.kernel_trick import expansion, use_kernel
from formulations.derive.dual.lagrangian import Lagrangian
from formulations.derive.dual.naming import Multiplier
from formulations.derive.dual.recovery import recover
from formulations.derive.dual.simplify import System, signed, simplify
from formulations.derive.dual.writing import Writer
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
    coefficients : Form
        The weight of each observation in the kernel expansion, if the other side is a dual.
    plane : tuple of Unknown
        The slope and the intercept, if the other side is a primal.
    """

    lagrangian: Lagrangian
    full: System
    reduced: System
    coefficients: Form
    plane: tuple[Unknown, ...]

    @classmethod
    def of(cls, program: Statement) -> "Derivation":
        lagrangian, model = Lagrangian.of(program), program.model
        full = System.of(lagrangian)
        if isinstance(model, Dual):
            plane = recover(full, lagrangian, model, program.rows[0])
            simplify(reduced := full.copy(), plane)
            return cls(lagrangian, full, reduced, Form(), plane)
        weights = expansion(full, model)
        reduced = full.copy()
        scale = use_kernel(reduced, lagrangian, model, weights, program.data) or Term()
        kept = [unknown for v in weights.values() for unknown in v.unknowns]
        simplify(reduced, kept, reduced.stationarity(model.slope))
        return cls(lagrangian, full, reduced, weights[model.X].times(scale), ())

    def variables(self, program: Statement, *others: Unknown) -> dict[Unknown, cp.Variable]:
        """A variable for each unknown that is left, and for these others."""
        terms = sorted(self.coefficients.terms, key=lambda term: term.number < 0)
        weights = (unknown for term in terms for unknown in term.unknowns)
        unknowns = dict.fromkeys([*self.plane, *weights, *self.reduced.unknowns, *others])
        return naming.variables(program, self.reduced, unknowns, self.coefficients)


def other_side(program: S) -> S:
    """The Lagrangian dual of a convex primal, or the primal of a dual, with the same optimum.

    Raises
    ------
    NotApplicable
        If a row holds an atom without a rule or an integer variable, if a nonlinear kernel cannot
        be kept as K, or if a dual no longer holds its own quadratic form.
    """
    derivation = Derivation.of(program)
    system, names = derivation.reduced, derivation.variables(program)
    write, X = Writer(names), program.model.X
    model: Model
    if isinstance(program.model, Primal):
        model, usual = Dual(X, write(derivation.coefficients)), naming.DUAL_ROWS
        labels = [naming.dual_row(c, program.model, names) for c in system.conditions]
    else:
        model, usual = Primal(X, *(names[u] for u in derivation.plane)), naming.PRIMAL_ROWS
        labels = [naming.primal_row(c, names) for c in system.conditions]
    rows = list(zip(labels, map(write.row, system.conditions), strict=True))
    needs_sign = signed(system)
    rows += [(naming.sign_row(x), x >= 0) for unknown, x in names.items() if unknown in needs_sign]
    if program.sense > 0:
        objective = cp.Maximize(write(system.value))
    else:
        objective = cp.Minimize(write(-system.value))
    ordered = [Row("objective", None, objective), *naming.arranged(rows, usual)]
    return type(program).of(program.data, ordered, model)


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
