"""The Lagrangian and the Karush-Kuhn-Tucker conditions of a program, as text and as LaTeX."""

from dataclasses import dataclass

import cvxpy as cp

from formulations.core.rows import Row, Statement
from formulations.derive.convexify import convex_form
from formulations.derive.optimality import Optimality
from formulations.printing.notation import LATEX, TEXT, Notation, printable
from formulations.printing.relations import formula
from formulations.printing.terms import Apply, Over
from formulations.printing.typeset import Typesetter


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

    def _lines(self, notation: Notation) -> list[tuple[str, str, str]]:
        """The heading, the formula and the name of each line. Expressions in a section add up."""
        every = (row for rows in self.sections.values() for row in rows)
        setter = Typesetter(self.program.with_rows([self.program.rows[0], *every]), notation)
        lines = []
        for heading, rows in self.sections.items():
            for position, row in enumerate(rows):
                written = setter.item(row.item)
                if position and isinstance(row.item, cp.Expression):
                    written = f"- {written[1:]}" if written.startswith("-") else f"+ {written}"
                lines.append(("" if position else heading, written, row.name))
        for position, (symbol, meaning) in enumerate(setter.legend.items()):
            lines.append(("" if position else "where", f"{symbol} = {meaning}", ""))
        return lines

    def __repr__(self) -> str:
        lines = self._lines(TEXT)
        indent = max((len(heading) for heading, _, _ in lines), default=0)
        width = max((len(written) for _, written, name in lines if name), default=0)
        rows = (f"{a:<{indent}}  {b:<{width}}   {printable(name)}" for a, b, name in lines)
        return "\n".join(row.rstrip() for row in rows)

    def to_latex(self) -> str:
        """The lines as an ``aligned`` environment, for use in math mode with amsmath."""
        lines = self._lines(LATEX)
        rows = (rf"{LATEX.words(a)} \quad & {b} && {LATEX.words(name)}" for a, b, name in lines)
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$$\n{self.to_latex()}\n$$"


def lagrangian(program: Statement) -> Display:
    """The objective of the convex form, plus each row's residual times its multiplier."""
    parts = _optimality(program)
    convex, objective = parts.program, parts.program.rows[0]
    penalties = [
        Row(row.name, None, row.item if convex.sense > 0 else -row.item)
        for row in convex.penalty_rows
    ]
    terms = [Row(objective.name, None, objective.item.expr), *penalties, *parts.terms()]
    return Display(convex, {"L =": terms, "with": list(parts.signs())})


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
