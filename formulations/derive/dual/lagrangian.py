"""The Lagrangian of a program, with every multiplier pushed down to the variables.

For a maximum, it is the Lagrangian of minimising the objective's negative.
"""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import cvxpy as cp

from formulations.core.cvxpy_api import (
    AddExpression,
    AffAtom,
    Equality,
    Hstack,
    Inequality,
    MulExpression,
    Pnorm,
    Power,
    QuadForm,
    transpose,
)
from formulations.core.rows import Row, Statement
from formulations.core.symbols import Points, nonzeros
from formulations.core.trees import Node, attribute_rows, euclidean, walk
from formulations.derive.dual.adjoints import adjoint, product
from formulations.derive.dual.conjugates import Conjugate, conjugate, squares, unshaped
from formulations.derive.dual.forms import Call, Form, Term, Unknown
from formulations.errors import NotApplicable, NotConvex
from formulations.kernels.gram import Gram

ONE = Form((), (Term(),))


@dataclass(frozen=True, eq=False)
class Product:
    """The term ⟨m, tableᵀ(signs∘v)⟩, through which a dual reads the data."""

    table: Points
    m: Form
    v: cp.Expression
    signs: Term = field(default_factory=Term)
    form: Conjugate | None = None  # The quadratic form in K that holds it, if one does.


@dataclass(eq=False)
class Lagrangian:
    """``value`` + Σ⟨coefficient, variable⟩, where the variables' ``coefficients`` must vanish.

    Attributes
    ----------
    multipliers : list of Unknown
        One for each constraint, the variables' attributes included.
    conjugates : list of Conjugate
        One for each atom. All the squares of one subtree count as one atom.
    """

    value: Form = field(default_factory=Form)
    coefficients: dict[cp.Variable, Form] = field(default_factory=dict)
    multipliers: list[Unknown] = field(default_factory=list)
    conjugates: list[Conjugate] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    _squares: dict[tuple[int, ...], Conjugate] = field(default_factory=dict)

    @classmethod
    def of(cls, program: Statement) -> "Lagrangian":
        found, objective = cls(), program.rows[0]
        bounds = [row for variable in program.variables for row in _bounds(variable, program)]
        for row in program.rows:
            _require_convex(row)
        found.push(ONE.times(Term(program.sense)), objective.item.expr, objective)
        for row in program.penalty_rows:
            found.push(ONE, row.item, row)
        for row in [*program.constraint_rows, *bounds]:
            found._constrain(row)
        while found._squares:
            found._square(found._squares.pop(next(iter(found._squares))))
        return found

    @property
    def unknowns(self) -> list[Unknown]:
        return [*self.multipliers, *(unknown for c in self.conjugates for unknown in c.unknowns)]

    def push(self, m: Form, node: cp.Expression, row: Row) -> None:
        """Add ⟨m, node⟩."""
        m = m.spread(node.shape)
        if isinstance(node, cp.Variable):
            self.coefficients[node] = self.coefficients.get(node, Form()) + m
        elif _is_product(node):
            self._read_data(Product(node.args[0].args[0], m, node.args[1]), row)
        elif node.is_constant() and not isinstance(node, AddExpression):
            self.value += m.times(Term.of(node)).total()
        elif (norm := euclidean(node)) and norm[1] == 2:
            self._gather(cp.sum_squares, (unshaped(norm[0]),), m, row)
        elif isinstance(node, QuadForm) and isinstance(node.args[1], Gram):
            self._gather(QuadForm, tuple(node.args), m, row)
        elif isinstance(node, AffAtom) and (shares := adjoint(m, node)) is not None:
            for share, arg in shares:
                self.push(share, arg, row)
        elif found := conjugate(node, m, row):
            self._include(found)
        else:
            raise _no_rule(node, row)

    def _constrain(self, row: Row) -> None:
        item = row.item
        is_equation = isinstance(item, Equality | cp.Zero)
        if not (is_equation or isinstance(item, Inequality | cp.NonNeg)):
            raise _no_rule(item, row)
        self.multipliers.append(Unknown(item.shape, row, nonneg=not is_equation))
        m = self.multipliers[-1].form
        self.push(-m if isinstance(item, cp.NonNeg) else m, item.expr, row)

    def _include(self, found: Conjugate) -> None:
        self.conjugates.append(found)
        self.value -= found.cost
        for share, arg in found.shares:
            self.push(share, arg, found.row)

    def _gather(self, atom: type, args: tuple[cp.Expression, ...], m: Form, row: Row) -> None:
        """Set a square aside until all its multipliers are known, so that it has one conjugate."""
        key = tuple(map(id, args))
        if key not in self._squares:
            self._squares[key] = Conjugate(atom(*args), Form(), row)
        self._squares[key].m += m.spread(())

    def _square(self, found: Conjugate) -> None:
        """‖u‖², or vᵀKv, which is ‖Xᵀv‖² and so has a multiplier in the kernel's space."""
        v, gram = found.atom.args
        if not isinstance(gram, Gram):
            squares(found, v, found.m)
            self._include(found)
            return
        slope = squares(found, cp.Variable(gram.tables[0].shape[1]), found.m)
        found.shares.clear()
        self._include(found)
        signs = Term() if gram.signs is None else Term.of(gram.signs)
        for table, block in zip(gram.tables, _blocks(v, gram), strict=True):
            self._read_data(Product(table, slope, block, signs, found), found.row)

    def _read_data(self, term: Product, row: Row) -> None:
        self.products.append(term)
        self.push(product(term.table, term.m).times(term.signs), term.v, row)


def data_product(table: Points, v: Form) -> Call:
    """``table.T @ v``, kept whole so that the dual shows it in just that way."""
    return Call(lambda tree: table.T @ tree, (v,), (table.shape[1], *v.shape[1:]), "data")


def _is_product(node: cp.Expression) -> bool:
    is_transposed = type(node) is MulExpression and isinstance(node.args[0], transpose)
    return is_transposed and isinstance(node.args[0].args[0], Points)


def _blocks(v: cp.Expression, gram: Gram) -> list[cp.Expression]:
    """The part of v that belongs to each table."""
    sizes = [table.shape[0] for table in gram.tables]
    if len(sizes) == 1:
        return [v]
    if isinstance(v, Hstack) and [arg.size for arg in v.args] == sizes:
        return list(v.args)
    return [v[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


def _bounds(variable: cp.Variable, program: Statement) -> list[Row]:
    """The rows that a variable's attributes stand for."""
    if variable.attributes["integer"] or variable.attributes["boolean"]:
        row = next(row for row in program.rows if any(n is variable for n in walk([row.item])))
        raise NotApplicable(
            f"The row {row.title} holds the integer variable {variable.name()!r}, so the program "
            "has no dual with the same optimum. Drop the row, or let the variable be continuous."
        )
    items = enumerate(attribute_rows(variable), 1)
    return [Row(f"bound {count} of {variable.name()}", None, item) for count, item in items]


def _require_convex(row: Row) -> None:
    item = row.item
    if item.is_convex() if isinstance(item, cp.Expression) else item.is_dcp():
        return
    for node in walk([item]):
        if isinstance(node, nonzeros):
            raise _no_rule(node, row)
    raise NotConvex(f"The row {row.title} is not convex, so no dual with the same optimum follows.")


def _no_rule(node: Node, row: Row) -> NotApplicable:
    name = type(node).__name__.removesuffix("Approx")
    if isinstance(node, Power | Pnorm):
        name = f"{name.lower()} with p = {node.p}"
    return NotApplicable(
        f"The row {row.title} holds {name}, for which no dual is derived. Rows may be affine, or "
        "hold squares, quadratic forms, the 1-, 2- and ∞-norms, abs, pos, maximum, minimum, "
        "huber, logistic and entr. The program can still be solved as it stands."
    )
