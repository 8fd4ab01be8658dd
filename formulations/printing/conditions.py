"""The Lagrangian and the Karush-Kuhn-Tucker conditions of a program, as text and as LaTeX."""

from dataclasses import dataclass

import cvxpy as cp

from formulations.core.rows import Row, Statement
from formulations.derive.convexify import convex_form
from formulations.derive.optimality import Optimality
from formulations.printing.notation import LATEX, TEXT, Notation
from formulations.printing.relations import formula
from formulations.printing.render import Line, as_latex, as_text, headed, legend
from formulations.printing.terms import Apply, Over
from formulations.printing.typeset import Typesetter, signed


@dataclass(frozen=True, eq=False, repr=False)
class Display:
    """Formulas under headings, each with the name of the row or variable that it belongs to.

    Attributes
    ----------
    sections : dict
        The rows under each heading. Their items are CVXPY trees, and need not be convex.
    """

    program: Statement
    sections: dict[str, list[Row]]

    def _setter(self, notation: Notation) -> Typesetter:
        every = (row for rows in self.sections.values() for row in rows)
        return Typesetter(self.program.with_rows([self.program.rows[0], *every]), notation)

    def _lines(self, setter: Typesetter) -> list[Line]:
        """A line for each row, and then the legend. Expressions in a section add up."""
        lines = []
        for heading, rows in self.sections.items():
            section: list[Line] = []
            for row in rows:
                written = setter.item(row.item)
                continues = section and isinstance(row.item, cp.Expression)
                section.append(Line("", signed(written) if continues else written, row.name))
            lines += headed(heading, section)
        return lines + legend(setter)

    def __repr__(self) -> str:
        return as_text(self._lines(self._setter(TEXT)))

    def to_latex(self) -> str:
        """The lines as an ``aligned`` environment, for use in math mode with amsmath."""
        setter = self._setter(LATEX)
        return as_latex(self._lines(setter), setter)

    def _repr_latex_(self) -> str:
        return f"$$\n{self.to_latex()}\n$$"


def lagrangian(program: Statement) -> Display:
    """The objective of the convex form, plus each row's residual times its multiplier."""
    parts = _optimality(program)
    return Display(parts.program, {"L =": list(parts.terms()), "with": list(parts.signs())})


def kkt(program: Statement) -> Display:
    """The conditions that hold exactly at the optima of the convex form and of its dual."""
    parts = _optimality(program)
    sections = {
        "stationarity": parts.stationarity(),
        "primal feasibility": parts.primal_feasibility(),
        "dual feasibility": parts.dual_feasibility(),
        "complementary slackness": parts.complementary_slackness(),
    }
    return Display(parts.program, {heading: list(rows) for heading, rows in sections.items()})


def _optimality(program: Statement) -> Optimality:
    return Optimality(convex_form(program)[0], _reads_at_least)


def _reads_at_least(item: cp.Constraint) -> bool:
    """Whether the printed program shows this inequality with ≥."""
    term = formula(item)
    while isinstance(term, Over):
        term = term.body
    return isinstance(term, Apply) and term.form == ">="
