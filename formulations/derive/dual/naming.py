"""Names for the variables and rows of the other side, from the part that each plays in it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, count

import cvxpy as cp

from formulations.core.model import Primal
from formulations.core.rows import Row, Statement
from formulations.core.symbols import Points
from formulations.derive.dual.forms import Condition, Form, Image, Unknown
from formulations.derive.dual.simplify import System

# The rows of a derived program stand in this order, and any others follow.
DUAL_ROWS = ("nonnegative", "box", "balance")
PRIMAL_ROWS = ("margin", "slack", "budget")


class Multiplier(cp.Variable):
    """A variable of a derived dual, which remembers the ``row`` of the primal that it belongs to.

    It is that row's own multiplier, unless ``of_atom`` says that it is the slope of an atom there.
    """

    row: str
    of_atom: bool


def variables(
    program: Statement, system: System, unknowns: Iterable[Unknown], coefficients: Form
) -> dict[Unknown, cp.Variable]:
    """A named variable for each unknown. The earlier ones get the more usual letters."""
    is_primal = isinstance(program.model, Primal)
    taken = {name for name, symbol in program.symbols.items() if symbol.is_constant()}
    scored = {u for c in system.conditions if _holds_scores(c.form) for u in c.form.unknowns}
    named = {}
    for unknown in unknowns:
        per_observation = unknown.shape[:1] == (program.data.n,)
        if is_primal:
            letters = _in_dual(unknown, per_observation and unknown in coefficients.unknowns)
        else:
            letters = _in_primal(unknown, per_observation, unknown in scored)
        suffix = re.sub(r"\W+", "_", unknown.row.name).strip("_")
        options = chain(letters, _numbered(f"{letters[0]}_{suffix}", "_"))
        name = next(name for name in options if name not in taken)
        taken.add(name)
        named[unknown] = (Multiplier if is_primal else cp.Variable)(unknown.shape, name)
        if is_primal:
            named[unknown].row, named[unknown].of_atom = unknown.row.name, unknown.role == "atom"
    return named


def _in_dual(unknown: Unknown, weighs_observations: bool) -> tuple[str, ...]:
    if weighs_observations:
        return "alpha", "alpha_star"
    if not unknown.nonneg:
        return ("nu", "xi") if unknown.role == "row" else ("u", "v")
    return ("mu", "eta") if unknown.shape or _is_sign(unknown.row) else ("lam", "eta")


def _is_sign(row: Row) -> bool:
    """Whether a constraint compares something with zero."""
    sides = row.item.args if isinstance(row.item, cp.Constraint) else ()
    return any(type(side) is cp.Constant and side.name() in ("0", "0.0") for side in sides)


def _in_primal(unknown: Unknown, per_observation: bool, scored: bool) -> tuple[str, ...]:
    if unknown.role in ("slope", "intercept"):
        return ("w",) if unknown.role == "slope" else ("b",)
    if scored and per_observation:
        return "eps", "eps_star"
    return ("rho", "tau") if scored and not unknown.shape else ("xi", "eta")


def dual_row(condition: Condition, model: Primal, names: dict[Unknown, cp.Variable]) -> str:
    form = condition.form
    if condition.source is model.intercept:
        return "balance"
    for term in () if condition.is_equation else form.terms:
        if term.core in names and names[term.core].name().startswith("alpha") and term.sign < 0:
            return "box"
    return _after_source(condition)


def primal_row(condition: Condition, names: dict[Unknown, cp.Variable]) -> str:
    source, form = condition.source, condition.form
    if isinstance(source, Multiplier) and not source.of_atom:
        return source.row
    if _holds_scores(form):
        return "margin"
    totals_slack = not form.shape and any(names[u].name() == "eps" for u in form.unknowns)
    return "budget" if totals_slack else _after_source(condition)


def sign_row(variable: cp.Variable) -> str:
    name = variable.name()
    usual = {"alpha": "nonnegative", "eps": "slack"}
    return usual.get(name.removesuffix("_star"), f"sign of {name}")


def _after_source(condition: Condition) -> str:
    source = condition.source
    return f"domain of {source.name}" if isinstance(source, Row) else f"optimal {source.name()}"


def arranged(named: list[tuple[str, cp.Constraint]], usual: tuple[str, ...]) -> list[Row]:
    """The rows with the usual ones first. A name that recurs is numbered."""
    rows: dict[str, Row] = {}
    for name, item in sorted(named, key=lambda pair: (*usual, pair[0]).index(pair[0])):
        name = next(n for n in _numbered(name, " ") if n not in rows and n != "objective")
        rows[name] = Row(name, None, item)
    return list(rows.values())


def _numbered(name: str, separator: str) -> Iterator[str]:
    return chain([name], (f"{name}{separator}{number}" for number in count(2)))


def _holds_scores(form: Form) -> bool:
    """Whether the form has a term in the decision values of some table."""
    cores = (term.core for term in form.terms)
    return any(isinstance(core, Image) and isinstance(core.matrix, Points) for core in cores)
