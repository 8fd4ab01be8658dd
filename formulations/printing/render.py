"""A whole program as text, as LaTeX and as a table."""

from typing import NamedTuple

import cvxpy as cp
import pandas as pd

from formulations.core.rows import Row, Statement
from formulations.derive.convexify import is_convex
from formulations.derive.duality import multipliers
from formulations.printing.notation import GREEK, LATEX, TEXT, printable
from formulations.printing.relations import attributes, formula, hidden_domains
from formulations.printing.terms import in_lines
from formulations.printing.typeset import Typesetter, signed

# The book lists the variables under "maximize" in this order. The user's own come last.
ORDER = ("beta0", "beta", "w", "b", "alpha", "alpha_star", "lam", "eps", "eps_star", "M")
# More definitions than this on one line of the legend would widen the whole display.
VALUES_TO_A_LINE = 3
# An objective with more symbols than this goes on in the next line, so that it fits a page.
SYMBOLS_TO_A_LINE = 12
# The multipliers that the book's dual has, and their rows. They need no introduction.
USUAL_MULTIPLIERS = {("alpha", "margin", False), ("lam", "budget", False)}


class Line(NamedTuple):
    """One printed line: its leading words, its formula, and the name and number of its row."""

    lead: str
    formula: str
    name: str
    number: str = ""


def _formula(setter: Typesetter, row: Row) -> str:
    """A row's formula. A penalty has the sign with which it enters the objective."""
    if isinstance(row.item, cp.Expression):
        return signed(setter.item(row.item if setter.program.sense > 0 else -row.item))
    return setter.item(row.item)


def _verb(program: Statement) -> str:
    return "minimize" if program.sense > 0 else "maximize"


def _lines(setter: Typesetter) -> list[Line]:
    """The rows, and then the conditions that hold without a row of their own."""
    program, goal = setter.program, setter.program.rows[0]
    first, *others = map(setter.term, in_lines(formula(goal.item), SYMBOLS_TO_A_LINE))
    lines = [Line(_verb(program), first, goal.name, goal.number)]
    lines += [Line("", signed(other), "") for other in others]
    for lead, rows in (("", program.penalty_rows), ("subject to", program.constraint_rows)):
        lines += headed(lead, [Line("", _formula(setter, r), r.name, r.number) for r in rows])
    implied = [(term, "attribute") for v in program.variables for term in attributes(v)]
    implied += [
        (t, f"domain of {row.name}") for row in program.rows for t in hidden_domains(row.item)
    ]
    return lines + headed("with", [Line("", setter.term(term), name) for term, name in implied])


def headed(lead: str, lines: list[Line]) -> list[Line]:
    """The lines, with these words before the first."""
    return [line._replace(lead=lead) for line in lines[:1]] + lines[1:]


def _rank(variable: cp.Variable) -> int:
    return ORDER.index(variable.name()) if variable.name() in ORDER else len(ORDER)


def _variables(setter: Typesetter) -> str:
    return ", ".join(map(setter.symbol, sorted(setter.program.variables, key=_rank)))


def _origins(setter: Typesetter) -> list[str]:
    """The row of the primal that each variable of a derived dual belongs to."""
    found = [m for m in multipliers(setter.program) if setter.program.uses(m)]
    if {(m.name(), m.row, m.of_atom) for m in found} <= USUAL_MULTIPLIERS:
        return []
    lines = []
    for m in sorted(found, key=_rank):
        origin = f"multiplier of {'a term in ' if m.of_atom else ''}“{m.row}”"
        lines.append(f"{setter.symbol(m)} = {setter.notation.words(origin)}")
    return lines


def legend(setter: Typesetter, *first: str, sizes: bool = False) -> list[Line]:
    """A line for each function that was defined, then the values, and last the data's size."""
    entries = setter.legend.items()
    functions = [f"{name} = {value}" for name, value in entries if name.endswith(")")]
    values = [f"{name} = {value}" for name, value in entries if not name.endswith(")")]
    lines = [values[k : k + VALUES_TO_A_LINE] for k in range(0, len(values) or 1, VALUES_TO_A_LINE)]
    lines[-1] += [f"{name} = {size}" for name, size in setter.names.sizes.items() if sizes]
    comma = setter.notation("comma")
    texts = [*first, *functions, *(comma.join(line) for line in lines if line)]
    return headed("where", [Line("", text, "") for text in texts])


def as_text(lines: list[Line], indent: int = 0) -> str:
    """The lines in three columns."""
    indent = max([indent, *(len(line.lead) + 2 for line in lines)])
    width = max((len(line.formula) for line in lines if line.name), default=0)
    rows = (
        f"{lead:<{indent}}{written:<{width}}   {printable(name)} {number and f'({number})'}"
        for lead, written, name, number in lines
    )
    return "\n".join(row.rstrip() for row in rows)


def _tag(name: str, setter: Typesetter) -> str:
    """A row's name in LaTeX. A derived name such as "sign of lam" ends in the variable's letter."""
    words, _, last = name.rpartition(" ")
    variable = setter.program.symbols.get(last)
    if words in ("in", "sign of") and isinstance(variable, cp.Variable):
        return LATEX.words(f"{words} ") + setter.symbol(variable)
    if words == "optimal" and last in GREEK:  # That is a variable of the other side.
        return LATEX.words(f"{words} ") + LATEX(GREEK[last])
    return LATEX.words(name)


def as_latex(lines: list[Line], setter: Typesetter, under_first: str = "") -> str:
    """The lines as an ``aligned`` environment. A row with a number shows that, not its name."""
    rows: list[str] = []
    for lead, written, name, number in lines:
        lead = lead if lead.endswith("=") else LATEX.words(lead)
        if under_first and not rows:
            lead = rf"\underset{{{under_first}}}{{{lead}}}"
        number = number.replace("′", "'")
        tag = rf"(\mathrm{{{number}}})" if number else _tag(name, setter)
        rows.append(rf"{lead} \quad & {written}" + (tag and f" && {tag}"))
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def text(program: Statement) -> str:
    setter = Typesetter(program, TEXT)
    lines = [*_lines(setter), Line("over", _variables(setter), "")]
    return as_text(lines + legend(setter, *_origins(setter), sizes=True), len("subject to  "))


def latex(program: Statement) -> str:
    setter = Typesetter(program, LATEX)
    lines, variables = _lines(setter), _variables(setter)
    return as_latex(lines + legend(setter, *_origins(setter), sizes=True), setter, variables)


def table(program: Statement) -> pd.DataFrame:
    setter, goal = Typesetter(program, TEXT), program.rows[0]
    records = {
        row.name: {
            "equation": row.number,
            "formula": (f"{_verb(program)} " if row is goal else "") + _formula(setter, row),
            "size": getattr(row.item, "size", 1),
            "convex": bool(is_convex(row.item)),
            "edited": row.edited,
        }
        for row in [goal, *program.penalty_rows, *program.constraint_rows]
    }
    return pd.DataFrame.from_dict(records, orient="index")
