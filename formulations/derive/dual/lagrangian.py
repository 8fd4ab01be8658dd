"""The Lagrangian of a program, with every multiplier pushed down to the variables.

For a maximum, it is the Lagrangian of minimising the objective's negative.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain, count, pairwise

import cvxpy as cp

from formulations.core.cvxpy_api import (
    AddExpression,
    AffAtom,
    Atom,
    Equality,
    Hstack,
    Inequality,
    MulExpression,
    Objective,
    Pnorm,
    Power,
    QuadForm,
    Vstack,
    index,
    transpose,
)
from formulations.core.rows import Row, Statement
from formulations.core.symbols import Points, nonzeros
from formulations.core.trees import Node, arguments, attribute_rows, euclidean, walk
from formulations.derive.dual.adjoints import adjoint, product
from formulations.derive.dual.conjugates import ONE, Conjugate, conjugate, squares, unshaped
from formulations.derive.dual.forms import Call, Form, Term, Unknown
from formulations.errors import NotApplicable, NotConvex
from formulations.kernels.gram import Gram


@dataclass(frozen=True, eq=False)
class Product:
    """The term ⟨m, tableᵀv⟩, through which a dual reads the data."""

    table: Points
    m: Form
    v: cp.Expression


@dataclass(eq=False)
class Lagrangian:
    """``value`` + Σ⟨coefficient, variable⟩, where the variables' ``coefficients`` must vanish.

    Attributes
    ----------
    multipliers : list of Unknown
        One for each constraint, the variables' attributes included.
    conjugates : list of Conjugate
        One for each atom. All the squares of one subtree count as one atom.
    grams : list of Conjugate
        Those of the quadratic forms in K. As vᵀKv = ‖Xᵀv‖², their unknowns are slopes.
    """

    value: Form = field(default_factory=Form)
    coefficients: dict[cp.Variable, Form] = field(default_factory=dict)
    multipliers: list[Unknown] = field(default_factory=list)
    conjugates: list[Conjugate] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    grams: list[Conjugate] = field(default_factory=list)
    _squares: dict[tuple[int, int], tuple[Conjugate, cp.Expression]] = field(default_factory=dict)

    @classmethod
    def of(cls, program: Statement) -> "Lagrangian":
        found = cls()
        bounds = [row for variable in program.variables for row in _bounds(variable, program)]
        for row in program.rows:
            _require_convex(row)
        for row in program.rows:
            if isinstance(row.item, Objective):
                found.push(ONE.times(Term(program.sense)), row.item.expr, row)
            elif isinstance(row.item, cp.Expression):
                found.push(ONE, row.item, row)
        for row in [*(row for row in program.constraint_rows if _has_entries(row)), *bounds]:
            found._constrain(row)
        while found._squares:
            square, u = found._squares.pop(next(iter(found._squares)))
            squares(square, u, square.m)
            found._include(square)
        return found

    @property
    def unknowns(self) -> list[Unknown]:
        return [*self.multipliers, *(unknown for c in self.conjugates for unknown in c.unknowns)]

    def push(self, m: Form, node: cp.Expression, row: Row) -> None:
        """Add ⟨m, node⟩."""
        m = m.spread(node.shape)
        if isinstance(node, cp.Variable):
            self.coefficients[node] = self.coefficients.get(node, Form()) + m
        elif factors := _product_with_data(node):
            table, v = factors
            self.products.append(Product(table, m, v))
            self.push(product(table, m), v, row)
        elif node.is_constant() and not isinstance(node, AddExpression):
            self.value += m.times(Term.of(node)).total()
        elif not isinstance(node, Atom):
            raise _no_rule(node, row)
        elif (norm := euclidean(node)) and norm[1] == 2:
            self._gather(Conjugate(node, m.spread(()), row), unshaped(norm[0]))
        elif form := kernel_form(node):
            self._gather(Conjugate(node, m.spread(()), row), *form)
        elif isinstance(node, AffAtom) and (shares := adjoint(m, node)) is not None:
            for share, arg in shares:
                self.push(share, arg, row)
        elif found := conjugate(node, m, row):
            self._include(found)
        else:
            raise _no_rule(node, row)

    def _constrain(self, row: Row) -> None:
        item = row.item
        if not isinstance(item, Equality | cp.Zero | Inequality | cp.NonNeg):
            raise _no_rule(item, row)
        is_equation = isinstance(item, Equality | cp.Zero)
        self.multipliers.append(Unknown(item.shape, row, nonneg=not is_equation))
        m = self.multipliers[-1].form
        self.push(-m if isinstance(item, cp.NonNeg) else m, item.expr, row)

    def _include(self, found: Conjugate) -> None:
        self.conjugates.append(found)
        self.value -= found.cost
        for share, arg in found.shares:
            self.push(share, arg, found.row)

    def _gather(self, square: Conjugate, v: cp.Expression, gram: Gram | None = None) -> None:
        """Set ‖v‖² or vᵀKv aside until all its multipliers are known, to give it one conjugate."""
        key = id(v), id(gram)
        if key in self._squares:
            self._squares[key][0].m += square.m
        elif gram is None:
            self._squares[key] = square, v
        else:
            self._squares[key] = square, _expansion(v, gram)
            self.grams.append(square)


def data_product(table: Points, v: Form) -> Call:
    """``table.T @ v``, kept whole so that the dual shows it in just that way."""
    return Call(lambda tree: table.T @ tree, (v,), (table.shape[1], *v.shape[1:]), "data")


def _product_with_data(node: cp.Expression) -> tuple[Points, cp.Expression] | None:
    """The table and v, if the node is ``table.T @ v``."""
    if type(node) is MulExpression and isinstance(node.args[0], transpose):
        table, v = node.args[0].args[0], node.args[1]
        return (table, v) if isinstance(table, Points) else None
    return None


def kernel_form(node: Atom) -> tuple[cp.Expression, Gram] | None:
    """v and K, if the node is vᵀKv, or the sum of that over all the columns of a matrix v."""
    terms = node.args if isinstance(node, AddExpression) else [node]
    forms = [
        (term.args[0], gram)
        for term in terms
        if isinstance(term, QuadForm) and isinstance(gram := term.args[1], Gram)
    ]
    if len(forms) < len(terms):
        return None
    v, gram = forms[0]
    if len(forms) == 1:
        return v, gram
    if not (isinstance(v, index) and v.args[0].shape == (gram.shape[0], len(forms))):
        return None
    matrix = v.args[0]
    for k, (column, other) in enumerate(forms):
        if not (isinstance(column, index) and column.args[0] is matrix and other is gram):
            return None
        if column.key != index(matrix, (slice(None), k)).key:
            return None
    return matrix, gram


def _expansion(v: cp.Expression, gram: Gram) -> cp.Expression:
    """Σ tableᵀv over the tables, whose squared length is vᵀKv."""
    v = v if gram.signs is None else cp.multiply(gram.signs, v)
    sizes = [table.shape[0] for table in gram.tables]
    entries = [size * v.size // sum(sizes) for size in sizes]
    if len(sizes) == 1:
        blocks = [v]
    elif isinstance(v, Hstack | Vstack) and [arg.size for arg in v.args] == entries:
        blocks = v.args
    else:
        blocks = [v[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    first, *others = (table.T @ block for table, block in zip(gram.tables, blocks, strict=True))
    return sum(others, first)


def _bounds(variable: cp.Variable, program: Statement) -> list[Row]:
    """The rows that a variable's attributes stand for."""
    if variable.attributes["integer"] or variable.attributes["boolean"]:
        row = next(row for row in program.rows if any(n is variable for n in walk([row.item])))
        raise NotApplicable(
            f"The row {row.title} holds the integer variable {variable.name()!r}, so the program "
            "has no dual with the same optimum. Drop the row, or let the variable be continuous."
        )
    kind = "sign" if variable.is_nonneg() or variable.is_nonpos() else "domain"
    items = attribute_rows(variable)
    return [
        Row(name, None, item)
        for item, name in zip(items, numbered(f"{kind} of {variable.name()}"), strict=False)
    ]


def numbered(name: str, separator: str = " ") -> Iterator[str]:
    """The name, and then the same with 2, 3 and so on."""
    return chain([name], (f"{name}{separator}{number}" for number in count(2)))


def _require_convex(row: Row) -> None:
    item = row.item
    if item.is_convex() if isinstance(item, cp.Expression) else _is_dcp(item):
        return
    for node in walk([item]):
        if isinstance(node, nonzeros):
            raise _no_rule(node, row)
    raise NotConvex(f"The row {row.title} is not convex, so no dual with the same optimum follows.")


def _is_dcp(item: cp.Constraint | Objective) -> bool:
    return isinstance(item, cp.Constraint | cp.Minimize | cp.Maximize) and item.is_dcp()


def _no_rule(node: Node, row: Row) -> NotApplicable:
    name = type(node).__name__.removesuffix("Approx")
    if isinstance(node, Power | Pnorm):
        name = f"{name.lower()} with p = {node.p}"
    return NotApplicable(
        f"The row {row.title} holds {name}, for which no dual is derived. Rows may be affine, or "
        "hold squares, quadratic forms, the 1-, 2- and ∞-norms, abs, pos, maximum, minimum, "
        "huber, logistic and entr. The program can still be solved as it stands."
    )


def _has_entries(row: Row) -> bool:
    return all(side.size for side in arguments(row.item))
