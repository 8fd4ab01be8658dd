"""A whole program as text, as LaTeX and as a table."""

import cvxpy as cp
import pandas as pd

from formulations.derive.convexify import is_convex
from formulations.kernels.functions import Linear, Polynomial, Radial
from formulations.printing.notation import LATEX, TEXT, Notation, printable
from formulations.core.model import Dual
from formulations.core.rows import Row, Statement
from formulations.printing.typeset import Typesetter

# The book lists the variables under "maximize" in this order. The user's own come last.
ORDER = ("beta0", "beta", "w", "b", "alpha", "lam", "eps", "M")


def _lines(setter: Typesetter) -> list[tuple[str, str, Row]]:
    """The leading words, the formula and the row of each line."""
    program = setter.program
    sense, sign = ("minimize", "+") if program.sense > 0 else ("maximize", "-")
    lines = [(sense, setter.item(program.rows[0].item.expr), program.rows[0])]
    for row in program.penalty_rows:
        lines.append(("", setter.item(row.item if sign == "+" else -row.item), row))
        if not lines[-1][1].startswith("-"):
            lines[-1] = ("", f"+ {lines[-1][1]}", row)
    for position, row in enumerate(program.constraint_rows):
        lines.append(("" if position else "subject to", setter.item(row.item), row))
    return lines


def _variables(setter: Typesetter) -> str:
    def rank(variable: cp.Variable) -> int:
        return ORDER.index(variable.name()) if variable.name() in ORDER else len(ORDER)

    return ", ".join(map(setter.symbol, sorted(setter.program.variables, key=rank)))


def _kernel(program: Statement, say: Notation) -> str:
    """The definition of K(x, x′), and of the coordinates h that a kernel primal uses."""
    kernel, other = program.model.X.kernel or Linear(), say("prime", "x")
    end = "p" if isinstance(program.model, Dual) else program.data.p  # A primal's p counts coordinates.
    first, second = say("sub", "x", "j"), say("sub", other, "j")
    inner = say("sum to", "j", end, say("times", first, second))
    if type(kernel) is Linear:
        formula = inner
    elif type(kernel) is Polynomial:
        scaled = inner if kernel.gamma == 1 else say("times", say.number(kernel.gamma), inner)
        base = say("group", f"{say.number(kernel.coef0)} + {scaled}")
        formula = say("power", base, kernel.degree)
    elif type(kernel) is Radial:
        squares = say("sum to", "j", end, say("square", f"({first} - {second})"))
        formula = say.words("exp") + say(
            "group", say("times", f"-{say.number(kernel.gamma)}", squares)
        )
    else:
        formula = say.words(getattr(kernel, "__name__", type(kernel).__name__)) + f"(x, {other})"
    if not isinstance(program.model, Dual):
        return f"{say('dot', 'h(x)', f'h({other})')} = {formula}"
    return f"K(x, {other}) = {formula}"


def _legend(setter: Typesetter) -> list[str]:
    program = setter.program
    values = setter.legend | {"n": str(program.data.n), "p": str(program.data.p)}
    lines = [", ".join(f"{name} = {value}" for name, value in values.items())]
    if isinstance(program.model, Dual) or program.model.X.kernel:
        lines.insert(0, _kernel(program, setter.notation))
    return lines


def text(program: Statement) -> str:
    setter = Typesetter(program, TEXT)
    lines = _lines(setter)
    width = max(len(formula) for _, formula, _ in lines)
    body = [
        f"{lead:<12}{formula:<{width}}   {printable(row.name)} {row.number and f'({row.number})'}"
        for lead, formula, row in lines
    ]
    body.append(f"{'over':<12}{_variables(setter)}")
    body += [f"{'' if k else 'where':<12}{line}" for k, line in enumerate(_legend(setter))]
    return "\n".join(line.rstrip() for line in body)


def latex(program: Statement) -> str:
    setter, body = Typesetter(program, LATEX), []
    for lead, formula, row in _lines(setter):
        lead = LATEX.words(lead)
        if row is program.rows[0]:
            lead = rf"\underset{{{_variables(setter)}}}{{{lead}}}"
        number = row.number.replace("′", "'")
        tag = rf"(\mathrm{{{number}}})" if number else LATEX.words(row.name)
        body.append(rf"{lead} \quad & {formula} && {tag}")
    for k, line in enumerate(_legend(setter)):
        body.append(rf"{LATEX.words('' if k else 'where')} \quad & {line}")
    return "\\begin{aligned}\n" + " \\\\\n".join(body) + "\n\\end{aligned}"


def table(program: Statement) -> pd.DataFrame:
    lines = {}
    for lead, formula, row in _lines(Typesetter(program, TEXT)):
        lines[row.name] = {
            "equation": row.number,
            "formula": f"{lead} {formula}" if row is program.rows[0] else formula,
            "size": getattr(row.item, "size", 1),
            "convex": bool(is_convex(row.item)),
            "edited": row.edited,
        }
    return pd.DataFrame.from_dict(lines, orient="index")
