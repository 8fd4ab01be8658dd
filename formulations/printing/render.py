"""A whole program as text, as LaTeX and as a table."""

from typing import NamedTuple

import cvxpy as cp
import pandas as pd

from formulations.core.rows import Statement
from formulations.derive.convexify import is_convex
from formulations.printing.notation import LATEX, TEXT, printable
from formulations.printing.relations import attributes, hidden_domains
from formulations.printing.typeset import Typesetter

# The book lists the variables under "maximize" in this order. The user's own come last.
ORDER = ("beta0", "beta", "w", "b", "alpha", "alpha_star", "lam", "eps", "M")
# More definitions than this on one line of the legend would widen the whole display.
VALUES_TO_A_LINE = 3


class Line(NamedTuple):
    """One printed line: its leading words, its formula, and the name and number of its row."""

    lead: str
    formula: str
    name: str
    number: str = ""


def _rows(setter: Typesetter) -> list[Line]:
    program = setter.program
    goal, minimizes = program.rows[0], program.sense > 0
    lines = [
        Line(
            "minimize" if minimizes else "maximize", setter.item(goal.item), goal.name, goal.number
        )
    ]
    for row in program.penalty_rows:
        term = setter.item(row.item if minimizes else -row.item)
        signed = f"- {term[1:]}" if term.startswith("-") else f"+ {term}"
        lines.append(Line("", signed, row.name, row.number))
    for position, row in enumerate(program.constraint_rows):
        lead = "" if position else "subject to"
        lines.append(Line(lead, setter.item(row.item), row.name, row.number))
    return lines


def _lines(setter: Typesetter) -> list[Line]:
    """The rows, and then the conditions that hold without a row of their own."""
    program, rows = setter.program, _rows(setter)
    implied = [(term, "attribute") for v in program.variables for term in attributes(v)]
    implied += [
        (t, f"domain of {row.name}") for row in program.rows for t in hidden_domains(row.item)
    ]
    return rows + [
        Line("" if position else "with", setter.term(term), source)
        for position, (term, source) in enumerate(implied)
    ]


def _variables(setter: Typesetter) -> str:
    def rank(variable: cp.Variable) -> int:
        return ORDER.index(variable.name()) if variable.name() in ORDER else len(ORDER)

    return ", ".join(map(setter.symbol, sorted(setter.program.variables, key=rank)))


def _legend(setter: Typesetter) -> list[str]:
    """A line for each function that was defined, then the values, and last the data's size."""
    entries = setter.legend.items()
    functions = [f"{name} = {value}" for name, value in entries if name.endswith(")")]
    values = [f"{name} = {value}" for name, value in entries if not name.endswith(")")]
    lines = [values[k : k + VALUES_TO_A_LINE] for k in range(0, len(values) or 1, VALUES_TO_A_LINE)]
    lines[-1] += [f"{name} = {size}" for name, size in setter.names.sizes.items()]
    return [*functions, *map(", ".join, lines)]


def text(program: Statement) -> str:
    setter = Typesetter(program, TEXT)
    lines = _lines(setter)
    width = max(len(line.formula) for line in lines)
    body = [
        f"{lead:<12}{formula:<{width}}   {printable(name)} {number and f'({number})'}"
        for lead, formula, name, number in lines
    ]
    body.append(f"{'over':<12}{_variables(setter)}")
    body += [f"{'' if k else 'where':<12}{line}" for k, line in enumerate(_legend(setter))]
    return "\n".join(line.rstrip() for line in body)


def latex(program: Statement) -> str:
    setter = Typesetter(program, LATEX)
    body: list[str] = []
    for lead, formula, name, number in _lines(setter):
        lead = LATEX.words(lead)
        if not body:
            lead = rf"\underset{{{_variables(setter)}}}{{{lead}}}"
        number = number.replace("′", "'")
        tag = rf"(\mathrm{{{number}}})" if number else LATEX.words(name)
        body.append(rf"{lead} \quad & {formula} && {tag}")
    for k, line in enumerate(_legend(setter)):
        body.append(rf"{LATEX.words('' if k else 'where')} \quad & {line}")
    return "\\begin{aligned}\n" + " \\\\\n".join(body) + "\n\\end{aligned}"


def table(program: Statement) -> pd.DataFrame:
    rows, records = {row.name: row for row in program.rows}, {}
    for lead, formula, name, number in _rows(Typesetter(program, TEXT)):
        row = rows[name]
        records[name] = {
            "equation": number,
            "formula": f"{lead} {formula}" if row is program.rows[0] else formula,
            "size": getattr(row.item, "size", 1),
            "convex": bool(is_convex(row.item)),
            "edited": row.edited,
        }
    return pd.DataFrame.from_dict(records, orient="index")
