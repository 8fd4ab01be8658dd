"""Whether the function that a primal's rows have fitted is the one that it declares."""

import numpy as np

from formulations.core.cvxpy_api import MulExpression
from formulations.core.inputs import Array
from formulations.core.model import Primal
from formulations.core.symbols import Points
from formulations.core.trees import mentions, walk
from formulations.derive.forms import Forms
from formulations.derive.hinges import MAX_SHARED
from formulations.derive.recognition import has_moved_columns
from formulations.errors import NotApplicable
from formulations.margins.additions import SAME_LEVEL, Additions, is_plain


def require_declared_function(forms: Forms, model: Primal, x: Array, z: Array) -> None:
    """Raise `NotApplicable` unless the optimum x, with its multipliers z, has fitted f."""
    _require_tied_slope(forms, model)
    _require_own_columns(forms, model)
    _require_intercept_as_in_f(forms, model, z)
    _refuse_replacements(forms, model, x, z)
    if not is_plain(forms):
        _refuse_additions(forms, model, x, z)


def _require_tied_slope(forms: Forms, model: Primal) -> None:
    """Refuse a primal whose rows leave its slope out of what they fit."""
    problem, A = forms.problem, forms.problem.A
    end = problem.slope[-1] + 1  # The scores come first, and then the slope.
    is_tied = problem.column_counts[: problem.scores].any() or problem.c[:end].any()
    if not is_tied and problem.row_counts[A.row[A.col < end]].max(initial=0) <= 1:
        others = [v for v in forms.convex.variables if v is not model.slope]
        if others:
            raise NotApplicable(
                f"No row ties {model.slope.name()} to the data or to the other variables, so the "
                "program says nothing about its decision function. Write the rows in terms of f."
            )


def _require_own_columns(forms: Forms, model: Primal) -> None:
    """Refuse rows that fit only a centred or rescaled copy of X, or X with another slope."""
    if forms.reads_f.any():
        return
    for row in forms.convex.rows:
        products = [node.args for node in walk([row.item]) if type(node) is MulExpression]
        for left, right in products:
            if left is model.X and right is not model.slope and mentions(right, model.slope):
                raise NotApplicable(
                    f"The row {row.title} multiplies X by more than {model.slope.name()} itself, "
                    "so f is not the function that was fitted. Write the rows in terms of f, and a "
                    "prior as a penalty such as cp.sum_squares(p.w - prior)."
                )
        tables = (left for left, right in products if right is model.slope and left.is_constant())
        arrays = (table.array if isinstance(table, Points) else table.value for table in tables)
        if any(has_moved_columns(array, model.X.array) for array in arrays):
            raise NotApplicable(
                f"The row {row.title} holds a centred or rescaled copy of X, so f is not the "
                "function that was fitted. Pass that copy to the builder as X."
            )


def _require_intercept_as_in_f(forms: Forms, model: Primal, z: Array) -> None:
    """Refuse rows that fit another function of the same variables, such as x·w - b.

    A row holds the score of the centre only if its scores and intercept do not combine as in f.
    """
    problem, A, count = forms.problem, forms.problem.A, forms.data.y.size
    centre = problem.scores - 1 - np.arange(len(problem.intercept))
    if not problem.column_counts[centre].any():
        return
    has_centre, has_intercept, has_score = (
        np.bincount(A.row, marked, len(z)) > 0
        for marked in (np.isin(A.col, centre), np.isin(A.col, problem.intercept), A.col < count)
    )
    is_pulling = has_score & (np.abs(z) >= SAME_LEVEL * np.abs(z[has_score]).max(initial=0))
    if (unlike := is_pulling & has_centre & has_intercept).any():
        b, w = model.intercept.name(), model.slope.name()
        raise NotApplicable(
            f"The row {forms.compiled.titles_of(unlike)} holds {b} otherwise than as {b} + x·{w}, "
            "so f is not the function that was fitted. Write the rows in terms of f."
        )


def _refuse_replacements(forms: Forms, model: Primal, x: Array, z: Array) -> None:
    """Refuse a variable like the slope or the intercept that was fitted while f stayed idle."""
    problem, noise = forms.compiled.problem, SAME_LEVEL * np.abs(x).max()
    if np.abs(x[: forms.data.y.size]).max() > noise:
        return
    x = forms.as_compiled(x, z)[0]
    holds_slope = problem.rows_holding(np.arange(problem.slope[-1] + 1))
    roles = {model.intercept.size: model.intercept, model.slope.size: model.slope}
    for at in _undeclared(forms, model):
        for part in [at, *(at[:, None] if 1 < len(at) <= MAX_SHARED else ())]:
            holds = problem.rows_holding(part)
            is_fitted = holds.sum() >= forms.data.n and np.abs(x[part]).max() > noise
            if len(part) in roles and is_fitted and not holds_slope[holds].any():
                raise _standing_in(forms, part, f"stand in for {roles[len(part)].name()}")


def _refuse_additions(forms: Forms, model: Primal, x: Array, z: Array) -> None:
    """Refuse variables that act as f does in the observations' own rows, and not as a margin."""
    problem, data, size = forms.compiled.problem, forms.data, np.abs(x[: forms.data.y.size]).max()
    x, z = forms.as_compiled(x, z)
    additions = Additions(problem, data.n, x, size)
    if not additions.rows.size:
        return
    binds = np.abs(z) > SAME_LEVEL * np.abs(z[additions.rows]).max()
    pulling = np.flatnonzero(binds[additions.rows])
    for columns in *additions.together(), *[problem.slope] * additions.holds_slope:
        found = additions.constant(columns, np.union1d(pulling, additions.holding(columns)))
        if found is not None and found.any():
            raise _standing_in(forms, columns, f"stand in for {model.intercept.name()}")
    if (columns := additions.like_f(pulling)).size:
        raise _standing_in(forms, columns, "add to f")

    # Margins that have no square, such as one for each class, may leave the intercept undetermined.
    free = additions.active(additions.common[problem.curvature[additions.common] == 0])
    if len(free) > 1 and additions.can_add_constant(free, binds):
        raise _standing_in(forms, free, f"stand in for {model.intercept.name()}")


def _undeclared(forms: Forms, model: Primal) -> list[Array]:
    """The columns of each variable that the model does not declare."""
    declared = {id(model.slope), id(model.intercept), id(model.length)}
    return [at for variable, at in forms.compiled.columns.items() if id(variable) not in declared]


def _standing_in(forms: Forms, columns: Array, deed: str) -> NotApplicable:
    compiled = forms.compiled
    names = [repr(v.name()) for v, at in compiled.columns.items() if np.isin(at, columns).any()]
    return NotApplicable(
        f"In the row {compiled.titles_of(compiled.problem.rows_holding(columns))}, other variables "
        f"{deed} (see {', '.join(names) or 'its terms'}). So f is not the "
        "function that was fitted. Write the rows in terms of f, or in a dual, keep the balance as "
        "one row on the multipliers themselves."
    )
