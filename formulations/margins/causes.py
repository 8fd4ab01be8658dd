"""Why a program has no certified answer. A cause is named only once it is confirmed."""

import time
from dataclasses import replace

import cvxpy as cp
import numpy as np

from formulations.certificate.judge import WILD, target_units
from formulations.certificate.results import Proposal
from formulations.core.limits import Job, OutOfTime
from formulations.derive.forms import Forms
from formulations.errors import (
    BudgetTooSmall,
    FormulationError,
    Infeasible,
    NotCertified,
    NotSeparable,
    TooLarge,
    Unbounded,
    UnboundedMargin,
)
from formulations.kernels.spaces import Columns
from formulations.margins.budgets import Budgets
from formulations.margins.shares import Shares
from formulations.solving.conflicts import (
    conflict,
    is_infeasible,
    runaway,
    separating_space,
    solve_variant,
    without_scores,
)
from formulations.solving.conic.attempts import NoSolution

# A budget is too small only if it falls short by more than this share, as the least is rounded.
SHORT = 1e-9
# Sample weights that differ by this factor may be why a solver failed.
UNEVEN = 1e6
# The lower end of the usable ν is left out of a message if it takes longer than this to find.
ADVICE_SECONDS = 5.0


def widens_margin(forms: Forms) -> bool:
    """Whether the objective asks only for a short w, so that w = 0 would mean an endless margin."""
    problem, program = forms.problem, forms.convex
    if forms.data.target.kind != "two classes" or not program.constraint_rows:
        return False
    if forms.crossing:
        hinges = forms.hinges
        if hinges is None or hinges.price.any() or hinges.is_squared:
            return False
        return bool((problem.c >= 0).all() and (hinges.level > 0).all())
    declared = getattr(program.model, "slope", None), getattr(program.model, "length", None)
    used = program.goal.variables()
    return bool(used) and all(any(variable is own for own in declared) for variable in used)


def require_bounded_margin(forms: Forms, job: Job) -> None:
    """Refuse at once a budget or a ν that pays for ignoring the features."""
    if (shares := Shares.of(forms)) and _is_too_large(shares) and shares.is_plain:
        raise _nu_too_large(shares, job)
    if forms.problem.c.any() or not (budgets := Budgets.of(forms)):
        return
    if budgets.separable.is_plain and budgets.given >= budgets.most * (1 - 1e-15):
        raise UnboundedMargin(
            f"A budget of {budgets.given:g} pays for always predicting one class, so the margin "
            f"has no maximum. The budget must be below {budgets.most:g}, twice the smaller class; "
            "budget_range(X, y) gives both ends."
        )


def require_finite_margin(forms: Forms, optimum: Proposal, job: Job) -> None:
    """Refuse an optimum at w = 0, if the program asked for the widest margin or gave a ν."""
    if optimum.space is None or optimum.slope.any():
        return
    if shares := Shares.of(forms):
        raise _nu_too_small(shares, _least_nu_if_quick(shares, job))
    if widens_margin(forms) and not (forms.crossing and forms.problem.size(optimum.values)):
        raise unbounded_margin(forms)


def unbounded_margin(forms: Forms) -> UnboundedMargin:
    data = forms.data
    most = 2 * min(data.weights @ (data.y > 0), data.weights @ (data.y < 0))
    return UnboundedMargin(
        "The rows allow a classifier that ignores the features, so the margin has no maximum. "
        f"Keep a margin row and a budget row, with a budget below {most:g}."
    )


def explain(forms: Forms, job: Job, failure: NotCertified) -> FormulationError:
    """The confirmed cause of a failure, or else `NotCertified` with advice."""
    try:
        cause = _cause(forms, job.by_default())
    except OutOfTime:
        raise
    except (NotCertified, TooLarge):
        cause = None
    advice = "leave out solver= to use CLARABEL, " * (job.running != "CLARABEL")
    advice += "leave out presolve=False, " * (not job.presolve)
    if shares := Shares.of(forms):
        advice += f"raise ν (up to {shares.most:.10g}) if the margin is too thin for float64, "
    weights = forms.data.weights[forms.data.weights > 0]
    if weights.max() > UNEVEN * weights.min():
        advice += (
            f"narrow the range of the sample weights ({weights.min():g} to {weights.max():g}), "
        )
    if forms.data.target.kind == "number":
        centre, spread = target_units(forms.data)
        if (away := np.abs(forms.data.y - centre)).max() > WILD * spread:
            row = int(away.argmax())
            advice += f"check the outlying target {forms.data.y[row]:.10g} in position {row}, "
    return cause or NotCertified(
        f"{failure} An answer needs 1e-6. To help, {advice}standardise the columns (scaling "
        "matters most with a polynomial kernel), or use a less extreme cost or budget. If you "
        "edited the objective, check that it has a minimum."
    )


def _cause(forms: Forms, job: Job) -> FormulationError | None:
    problem, budgets = forms.problem, Budgets.of(forms)
    if (shares := Shares.of(forms)) and (wrong_nu := _nu_out_of_range(shares, job)):
        return wrong_nu
    if forms.crossing and (names := conflict(forms, None, job)):
        return _infeasible(forms, names, "Loosen or drop one of them.")
    space = separating_space(forms) if problem.scores else None
    if budgets and space and budgets.separable.is_plain:
        if cause := _too_little_slack(forms, budgets, space, job):
            return cause
    elif forms.crossing:
        if is_infeasible(forms, problem, np.ones(len(problem.b), bool), space, job):
            return _unbounded(forms, forms.convex.model.coefficients.variables())  # type: ignore[union-attr]
    elif names := conflict(forms, space, job):
        return _conflict_cause(forms, names, budgets, space, job)
    if widens_margin(forms) and not (
        budgets and budgets.separable.is_plain and not problem.c.any()
    ):
        try:
            costed = np.flatnonzero(problem.c if forms.crossing else [])
            flat = without_scores(problem).fixing(costed, np.zeros(len(costed)))
            solve_variant(forms, flat.minimising(), None, job)
        except NoSolution:
            return None
        return unbounded_margin(forms)
    if not forms.crossing and (moving := runaway(forms, space, job)) is not None:
        columns = {
            getattr(forms.convex.model, "slope", None): problem.slope
        } | forms.compiled.columns
        found = (v for v in forms.convex.variables if v in columns)
        return _unbounded(forms, [v for v in found if moving[columns[v]].any()])
    return None


def _unbounded(forms: Forms, variables: list[cp.Variable]) -> Unbounded:
    names = [variable.name() for variable in variables]
    ids = {variable.id for variable in variables}
    rows = [row for row in forms.convex.rows if ids & {v.id for v in row.item.variables()}]
    return Unbounded(
        f"The program is unbounded: the objective improves without end along the variable"
        f"{'s' * (len(names) > 1)} {', '.join(map(repr, names))}, in the rows "
        f"{', '.join(row.title for row in rows)}. Add a row that bounds or penalises it.",
        names,
    )


def _infeasible(
    forms: Forms, names: list[str], remedy: str, least: float | None = None
) -> Infeasible:
    titles = ", ".join(map(forms.compiled.title_of, names))
    return Infeasible(
        f"No classifier satisfies these rows together: {titles}. {remedy}", names, least
    )


def _is_too_large(shares: Shares) -> bool:
    return shares.given > shares.most * (1 + SHORT)


def _least_nu(shares: Shares, job: Job) -> float | None:
    """The lower end of the usable ν, if the rows have one and it can be found."""
    try:
        return shares.least(job.by_default()) if shares.is_scale_free else None
    except OutOfTime:
        raise
    except (NotCertified, TooLarge):
        return None


def _least_nu_if_quick(shares: Shares, job: Job) -> float | None:
    """The same for a refusal whose cause is known, which must not wait long for its advice."""
    brief = replace(job, started=time.monotonic(), time_limit=min(job.remaining(), ADVICE_SECONDS))
    try:
        return _least_nu(shares, brief)
    except OutOfTime:
        return None


def _nu_out_of_range(shares: Shares, job: Job) -> FormulationError | None:
    if _is_too_large(shares):
        is_unbounded = runaway(shares.forms, separating_space(shares.forms), job) is not None
        return _nu_too_large(shares, job) if is_unbounded else None
    least = _least_nu(shares, job)
    return _nu_too_small(shares, least) if least and shares.given <= least else None


def _usable_nu(shares: Shares, least: float | None) -> str:
    if least is None:
        return f"ν can be at most {shares.most:.10g}."
    if least >= shares.most * (1 - SHORT):
        return "No ν works with these rows on this data; use a cost, or a more flexible kernel."
    return f"Use a ν above {least:.10g} and at most {shares.most:.10g}."


def _nu_too_large(shares: Shares, job: Job) -> UnboundedMargin:
    limit = "1" if shares.most == 1 else "twice the smaller class's share of the observations"
    return UnboundedMargin(
        f"ν = {shares.given:g} is too large. It is more than {limit}, so the margin has no "
        f"maximum. {_usable_nu(shares, _least_nu_if_quick(shares, job))}"
    )


def _nu_too_small(shares: Shares, least: float | None) -> BudgetTooSmall:
    forms = shares.forms
    fault = "the classes overlap in more than that share of the observations"
    if forms.data.target.kind == "none":
        fault = (
            "the observations surround the origin, which a detector must part them from (a radial "
            "kernel always can)"
        )
    if not shares.is_plain:
        fault = "the rows allow nothing better"
    return BudgetTooSmall(
        f"ν = {shares.given:g} is too small to leave a margin. The optimum is w = 0, as {fault}. "
        f"{_usable_nu(shares, least)}",
        [row.name for row in forms.convex.rows],
    )


def _too_little_slack(
    forms: Forms, budgets: Budgets, space: Columns, job: Job
) -> BudgetTooSmall | None:
    """The error for hinges and a budget that have no other row to conflict with."""
    if (rows := budgets.overlap(space, job)) is None:
        return None
    least, most = budgets.least(space, job), budgets.most
    remedy = f"Use a budget from {least:.10g} up to (not including) {most:g}, or a cost."
    if least >= most * (1 - SHORT):
        remedy = "No budget works on this data; use a cost, or a more flexible kernel."
    if budgets.given == 0:
        return NotSeparable(
            f"The classes are not separable: the convex hulls of their rows meet, at the rows in "
            f"positions {rows.tolist()}. Allow slack with svc or svm. {remedy}",
            rows.tolist(),
            least,
        )
    if budgets.given >= least * (1 - SHORT):
        return None
    names = [forms.convex.rows[0].name]  # A dual has its budget in its objective.
    if not forms.crossing:
        at_fault = np.r_[budgets.hinges.row, list(budgets.separable.budgets)]
        names = forms.compiled.owners_of(np.isin(np.arange(len(forms.problem.b)), at_fault))
    message = f"A budget of {budgets.given:g} is too small: any classifier needs {least:.10g}."
    return BudgetTooSmall(f"{message} {remedy}", names, least)


def _conflict_cause(
    forms: Forms, names: list[str], budgets: Budgets | None, space: Columns | None, job: Job
) -> Infeasible:
    """The error for rows in conflict, with the budget that would cure it if one is among them."""
    remedy, least = "Loosen or drop one of them.", None
    if budgets is None or space is None:
        return _infeasible(forms, names, remedy)
    separable, involved = budgets.separable, forms.compiled.rows_of(*names)
    if involved[list(separable.budgets)].any():
        try:
            least = budgets.least(space, job)
            remedy = f"A budget of at least {least:.10g} would remove the conflict."
            if np.isclose(least, budgets.most, rtol=1e-7, atol=0):
                least, remedy = None, "Loosen or drop one of them; no budget gives a finite margin."
        except NoSolution:
            remedy = "Loosen or drop one of them; other rows conflict too, whatever the budget."
        except NotCertified:
            remedy = "Loosen or drop one of them, or try a larger budget."
    error = _infeasible(forms, names, remedy, least)
    involved[list(separable.budgets)] = False
    if (involved & separable.others).any() or len(budgets.hinges.shared) > 1:
        return error
    if budgets.given == 0 and (rows := budgets.overlap(space, job)) is not None:
        return NotSeparable(
            "The classes are not separable, with or without the other rows: the convex hulls of "
            f"their rows meet, at the rows in positions {rows.tolist()}. Allow slack.",
            rows.tolist(),
            least,
        )
    return BudgetTooSmall(str(error), names, least)
