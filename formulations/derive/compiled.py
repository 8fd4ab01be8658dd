"""A convex program in standard form, with its data kept out of the matrices.

A primal reads the data through the scores X·w. A dual reads them through g = Xᵀa, or through the
quadratic form aᵀKa = ‖g‖², where a holds the coefficients of its expansion.
"""

from dataclasses import replace
from typing import cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core import cvxpy_api as api
from formulations.core.inputs import Array, Matrix
from formulations.core.limits import MAX_ENTRIES
from formulations.core.model import Dual, Primal
from formulations.core.rows import Row, Statement
from formulations.core.symbols import Points, counted
from formulations.core.trees import arguments, terms, with_parts_joined
from formulations.derive.affine import Affine, stack
from formulations.derive.lowering import Lowering, Segment, Unsupported
from formulations.derive.recognition import as_own_form
from formulations.derive.standard import Standard, no_columns
from formulations.errors import FormulationError, NotApplicable
from formulations.kernels.gram import Gram


class Compiled(Lowering):
    """The standard form of a program, and the way back to its variables and rows.

    Compiling writes nothing to the variables, so programs that share them stay apart.

    Attributes
    ----------
    problem : Standard
    tables : list of Points
        The observations and any further points, in the order of their scores.
    """

    def __init__(self, program: Statement) -> None:
        super().__init__()
        self.program, self.tables = program, [program.model.X]
        self.outputs = int(np.prod(program.data.y.shape[1:]))
        self.multipliers: dict[Row, list[Segment]] = {}
        self.slope = no_columns()
        self.begin()
        for row in program.rows:
            self.note_sign(row.item)
        for row in program.rows:
            self.owner = row.name
            try:
                self._row(row)
            except (FormulationError, MemoryError):
                raise
            except Unsupported as error:
                raise NotApplicable(
                    f"The row {row.title} uses {error}, which the solvers here do not take. State "
                    "it with real variables and ordinary constraints."
                ) from None
            except Exception as error:
                raise NotApplicable(
                    f"The row {row.title} could not be compiled: {error}"
                ) from error
        self.problem = self.finish()
        parts = self.problem.A.data, self.problem.b, self.problem.c, self.problem.P.data
        if not all(np.isfinite(part.sum()) for part in parts):
            raise ValueError("The rows hold NaN or infinity, perhaps from a division by zero.")

    @property
    def tie_rows(self) -> int:
        """How many of the first rows stand for the tie to the data, and are not the program's."""
        return 0

    def begin(self) -> None:
        """Lay out the columns that must come first."""

    def finish(self) -> Standard:
        return self.standard()

    def _row(self, row: Row) -> None:
        item = row.item
        if isinstance(item, api.Objective):
            self.minimise(item.expr, self.program.sense)
        elif isinstance(item, cp.Expression):
            self.minimise(item, 1)
        elif (count := counted(item)) is not None:
            columns = self.copy_of(self.value(count.entries)).entries.columns
            self.counts.append((columns.reshape(count.groups, -1, order="F"), count.most))
        else:
            self.multipliers[row] = self.constraint(item)

    def values(self, x: Array) -> dict[cp.Variable, Array]:
        """The value of each variable, apart from the slope."""
        found = {v: x[self.columns[v]] for v in self.program.variables if v in self.columns}
        return {v: entries.reshape(v.shape, order="F") for v, entries in found.items()}

    def duals(self, z: Array) -> dict[str, Array]:
        """The multipliers of each constraint. Those of a cone come as one vector."""
        duals = {}
        for row, segments in self.multipliers.items():
            duals[row.name] = total = np.sum([z[segment.rows] for segment in segments], axis=0)
            if isinstance(row.item, cp.Constraint) and segments[0].kind in ("zero", "nonneg"):
                entries = total if total.size == row.item.size else total.sum()
                duals[row.name] = np.reshape(entries, row.item.shape, order="F")
        return duals

    def rows_of(self, *owners: str) -> Array:
        """Marks the rows of the standard form that come from these named rows."""
        marked = np.zeros(len(self.problem.b), bool)
        for segment in self.segments:
            marked[segment.rows] = segment.owner in owners
        return marked

    def owners_of(self, marked: Array) -> list[str]:
        """The names that the marked rows come from, in the program's order."""
        owners = {s.owner: None for s in self.segments if s.owner and marked[s.rows].any()}
        named = [row.name for row in self.program.rows if row.name in owners]
        return [*named, *(owner for owner in owners if owner not in named)]

    def titles_of(self, marked: Array) -> str:
        """The rows that the marked ones come from, or else the objective, as messages name them."""
        return ", ".join(map(self.title_of, self.owners_of(marked) or [self.program.rows[0].name]))

    def title_of(self, owner: str) -> str:
        return next((row.title for row in self.program.rows if row.name == owner), owner)


class CompiledPrimal(Compiled):
    """The scores are the first variables, and the rows hold them in place of the data."""

    def begin(self) -> None:
        model = self.program.model
        assert isinstance(model, Primal)
        self.model = model
        tables = (model.scored(node) for node in self.program.nodes)
        self.tables += {id(t): t for t in tables if t is not None and t is not model.X}.values()
        self._scores = {}
        for table in self.tables:
            columns = self.new(table.shape[0] * self.outputs).reshape(-1, self.outputs).ravel("F")
            self._scores[id(table)] = Affine.of(columns)
            self.centred.add(int(columns[0]))
        self.new(self.outputs)  # The score of the centre.
        self.scores = self.width
        self.slope = self.new(1 if model.X.kernel else model.slope.size)
        self.slope_key = int(self.slope[0])
        self.alias(model.slope, Affine.of(self.slope, model.slope.size))
        if self.program.uses(model.intercept):
            self.centred |= self.value(model.intercept).blocks.keys()

    def special(self, node: cp.Expression) -> Affine | None:
        table = self.model.scored(node)
        return None if table is None else self._scores[id(table)]

    def finish(self) -> Standard:
        model = self.model
        bound = self.columns.get(model.length) if model.length is not None else None
        return replace(
            self.standard(),
            scores=self.scores,
            outputs=self.outputs,
            slope=self.slope,
            only_norm=model.X.kernel is not None,
            intercept=self.columns.get(model.intercept, no_columns()),
            norm=self.slope if bound is None else bound,
        )


class CompiledDual(Compiled):
    """The first rows are the tie g = Xᵀa with the data left out: a in some, and -g in the others.

    Their multipliers are the scores and the slope of the primal.

    Attributes
    ----------
    expansion : Affine or None
        a, or None if no row reads the data in the program's own way.
    forms : list
        The quadratic forms in the rows that equal ‖g‖².
    linear_terms : list of Affine
        Each affine term of the objective, as it is minimised.
    """

    def begin(self) -> None:
        model = self.program.model
        assert isinstance(model, Dual)
        self.model = model
        self.expansion: Affine | None = None
        self.forms: list[cp.Expression] = []
        self._may_tie = not any(
            v.attributes["boolean"] or v.attributes["integer"] for v in self.program.variables
        ) and not any(counted(row.item) for row in self.program.rows)

    def _tied(self, tables: list[Points], a: Affine) -> Affine | None:
        """g for these coefficients, unless the data are tied to others already."""
        X = self.model.X
        if tables[0] is not X or not self._may_tie:
            return None
        if self.expansion is None:
            self.tables, self.expansion = tables, a
            self.slope = self.new(1 if X.kernel else X.shape[1] * self.outputs)
        elif (
            list(map(id, tables)) != list(map(id, self.tables))
            or a.size != self.expansion.size
            or (rest := a - self.expansion).constant.any()
            or rest.entries.values.any()
        ):
            return None
        return Affine.of(self.slope)

    def special(self, node: cp.Expression) -> Affine | None:
        X = self.model.X
        if (
            type(node) is not api.MulExpression
            or X.kernel
            or node.size != X.shape[1] * self.outputs
        ):
            return None
        left, right = node.args
        if isinstance(left, api.transpose) and left.args[0] is X:
            return self._tied([X], self.value(right))
        return self._tied([X], self.value(left)) if right is X and left.ndim == 1 else None

    def square(self, node: cp.Expression, weights: Array) -> None:
        if isinstance(node, api.QuadForm) and self.outputs == 1:
            gram = node.args[1].args[0] if isinstance(node.args[1], api.Wrap) else node.args[1]
            if isinstance(gram, Gram):
                a = self.value(node.args[0]) * (1.0 if gram.signs is None else gram.signs.value)
                if (g := self._tied(list(gram.tables), a)) is not None:
                    self.forms.append(node)
                    return super().add_squares(g, np.full(g.size, weights[0]))
        return super().square(node, weights)

    def add_squares(self, inside: Affine, weights: Array) -> None:
        is_coupled = len(inside.entries.values) > inside.size
        could_be_own = is_coupled and (inside.size > 1 or self.program.data.p == 1)
        if not (could_be_own and self._add_own_form(inside, sp.diags_array(weights))):
            super().add_squares(inside, weights)

    def add_form(self, inside: Affine, matrix: Matrix) -> None:
        if not self._add_own_form(inside, matrix):
            super().add_form(inside, matrix)

    def _add_own_form(self, inside: Affine, matrix: Matrix) -> bool:
        """Add a quadratic form in numbers, if it holds the program's own or (Σa)²."""
        if self.outputs > 1 or self.program.data.n**2 > MAX_ENTRIES or inside.constant.any():
            return False
        a = self.value(self.model.coefficients)
        columns = np.unique(a.entries.columns)
        if not np.isin(inside.entries.columns, columns).all():
            return False
        B, C = (part.matrix(self.width).tocsc()[:, columns] for part in (inside, a))
        split = as_own_form(B, matrix, C, Gram([self.model.X]).value)
        if split is None:
            return False
        own, balance, diagonal = split
        if own:
            if (g := self._tied([self.model.X], a)) is None:
                return False
            Lowering.add_squares(self, g, np.full(g.size, own))
        if balance:
            Lowering.add_squares(self, a.total(), np.array([balance]))
        if diagonal.any():
            Lowering.add_squares(self, Affine.of(columns), diagonal)
        return True

    @property
    def tie_rows(self) -> int:
        return 0 if self.expansion is None else self.expansion.size + self.outputs + len(self.slope)

    def finish(self) -> Standard:
        if self.expansion is not None:
            by_row = np.arange(self.expansion.size).reshape(self.outputs, -1).ravel("F")
            centre = Affine(np.zeros(self.outputs), {})
            ties = stack([self.expansion.taken(by_row), centre, Affine.of(self.slope) * -1.0])
            self.segments.insert(0, Segment("zero", ties, ""))
        goal, penalties = self.program.rows[0], self.program.penalty_rows
        sums = [self.program.sense * arguments(goal.item)[0], *(row.item for row in penalties)]
        self.linear_terms = [
            self.value(term)
            for each in map(terms, cast(list[cp.Expression], sums))
            for term in with_parts_joined(k * node for k, node in each[0] if node.is_affine())
        ]
        return self.standard()


def compiled(program: Statement) -> CompiledPrimal | CompiledDual:
    return (CompiledPrimal if isinstance(program.model, Primal) else CompiledDual)(program)
