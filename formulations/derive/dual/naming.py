"""Names for the variables and rows of the other side, from the part that each plays in it."""

import re
from collections.abc import Iterable
from itertools import chain

import cvxpy as cp

from formulations.core.model import Model, Primal
from formulations.core.rows import Row, Statement
from formulations.core.symbols import Points
from formulations.derive.dual.forms import Call, Condition, Form, Image, Term, Unknown
from formulations.derive.dual.lagrangian import numbered
from formulations.derive.dual.simplify import System

# The rows of a derived program stand in this order, and any others follow.
ORDER = ("nonnegative", "box", "balance", "margin", "slack", "budget")


class Multiplier(cp.Variable):
    """A variable of a derived dual, which remembers the ``row`` of the primal that it belongs to.

    It is that row's own multiplier, unless ``of_atom`` says that it is the slope of an atom there.
    """

    def __init__(self, unknown: Unknown, name: str) -> None:
        super().__init__(unknown.shape, name)
        self.row, self.of_atom = unknown.row.name, unknown.role == "atom"


def variables(
    program: Statement, system: System, unknowns: Iterable[Unknown], coefficients: Form
) -> dict[Unknown, cp.Variable]:
    """A named variable for each unknown. The earlier ones get the more usual letters."""
    is_primal = isinstance(program.model, Primal)
    taken = set(program.symbols)
    scored = {u for c in system.conditions if _holds_scores(c.form) for u in c.form.unknowns}
    named: dict[Unknown, cp.Variable] = {}
    for unknown in unknowns:
        per_observation = unknown.shape[:1] == (program.data.n,)
        if is_primal:
            letters = _in_dual(unknown, per_observation and unknown in coefficients.unknowns)
        else:
            letters = _in_primal(unknown, per_observation, unknown in scored)
        suffix = re.sub(r"\W+", "_", unknown.row.name).strip("_")
        options = chain(letters, numbered(f"{letters[0]}_{suffix}", "_"))
        name = next(name for name in options if name not in taken)
        taken.add(name)
        named[unknown] = (
            Multiplier(unknown, name) if is_primal else cp.Variable(unknown.shape, name)
        )
    return named


def _in_dual(unknown: Unknown, weighs_observations: bool) -> tuple[str, ...]:
    if weighs_observations:
        return "alpha", "alpha_star"
    if not unknown.nonneg:
        return ("nu", "xi", "zeta") if unknown.role == "row" else ("u", "v", "s")
    if _is_sign(unknown.row) and any(
        v.name().endswith("_star") for v in unknown.row.item.variables()
    ):
        return "mu_star", "eta", "kappa"
    if unknown.shape or _is_sign(unknown.row):
        return "mu", "eta", "kappa"
    return "lam", "tau", "kappa"


def _is_sign(row: Row) -> bool:
    """Whether a constraint compares something with zero."""
    sides = row.item.args if isinstance(row.item, cp.Constraint) else ()
    return any(type(side) is cp.Constant and side.name() in ("0", "0.0") for side in sides)


def _in_primal(unknown: Unknown, per_observation: bool, scored: bool) -> tuple[str, ...]:
    if unknown.role in ("slope", "intercept"):
        return ("w",) if unknown.role == "slope" else ("b",)
    if scored and per_observation:
        return "eps", "eps_star", "u", "v"
    return ("rho", "tau") if scored and not unknown.shape else ("xi", "eta", "zeta")


def row(condition: Condition, model: Model, names: dict[Unknown, cp.Variable]) -> tuple[str, str]:
    """The part that a row plays, and its name. A primal's rows get their old names back."""
    form, source = condition.form, condition.source
    held = {names[unknown].name().removesuffix("_star") for unknown in form.unknowns}
    if isinstance(source, Row):
        part = f"bound from {source.name.removeprefix('bound from ')}"
    else:
        part = f"optimal {source.name()}"
    if isinstance(model, Primal):
        if source is model.intercept:
            part = "balance"
        elif any(_caps(term, names) for term in form.terms) and not condition.is_equation:
            part = "box"
    elif _holds_scores(form):
        part = "margin"
    elif "eps" in held and not form.shape:
        part = "budget"
    return part, source.row if isinstance(source, Multiplier) and not source.of_atom else part


def _caps(term: Term, names: dict[Unknown, cp.Variable]) -> bool:
    """Whether the term makes the row a limit on each αᵢ, or on its absolute value."""
    core = term.core
    if isinstance(core, Call) and core.function is cp.abs:
        core = core.arguments[0].terms[0].core
    is_alpha = isinstance(core, Unknown) and names[core].name().startswith("alpha")
    return is_alpha and term.sign < 0


def sign_row(variable: cp.Variable) -> tuple[str, str]:
    usual = {"alpha": "nonnegative", "eps": "slack"}
    name = usual.get(variable.name().removesuffix("_star"), f"sign of {variable.name()}")
    return name, name


def arranged(first: list[Row], labelled: list[tuple[tuple[str, str], cp.Constraint]]) -> list[Row]:
    """The ``first`` rows, then the others in the order of their parts. A repeat is numbered."""
    rows = {row.name: row for row in first}
    for (_, name), item in sorted(labelled, key=lambda pair: _place(pair[0][0])):
        name = next(n for n in numbered(name) if n not in rows)
        rows[name] = Row(name, None, item)
    return list(rows.values())


def _place(part: str) -> int:
    return ORDER.index(part) if part in ORDER else len(ORDER)


def _holds_scores(form: Form) -> bool:
    """Whether the form has a term in the decision values of some table."""
    cores = (term.core for term in form.terms)
    return any(isinstance(core, Image) and isinstance(core.matrix, Points) for core in cores)
