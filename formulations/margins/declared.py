"""Whether the function that a primal's rows have fitted is the one that it declares."""

import numpy as np

from formulations.core.cvxpy_api import MulExpression
from formulations.core.inputs import Array
from formulations.core.model import Primal
from formulations.core.trees import walk
from formulations.derive.forms import Forms
from formulations.derive.hinges import MAX_SHARED, multiple_of
from formulations.derive.recognition import has_moved_columns
from formulations.errors import NotApplicable
from formulations.margins.owners import NOBODY, common_columns, row_owners

# Values of f that differ by less than this share of their size are the same.
SAME_LEVEL = 1e-7


def require_declared_function(forms: Forms, model: Primal, x: Array, z: Array) -> None:
    """Raise `NotApplicable` unless the optimum x, with its multipliers z, has fitted f."""
    _require_tied_slope(forms, model)
    _require_own_columns(forms, model)
    _require_intercept_as_in_f(forms, model, z)
    _refuse_stand_ins(forms, model, x, z)
    _refuse_joint_stand_ins(forms, model, x, z)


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
    """Refuse rows that fit the slope only to a centred or rescaled copy of X."""
    if forms.reads_f.any():
        return
    for row in forms.convex.rows:
        products = (node.args for node in walk([row.item]) if type(node) is MulExpression)
        tables = (left for left, right in products if right is model.slope and left.is_constant())
        if any(has_moved_columns(table.value, model.X.array) for table in tables):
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


def _refuse_stand_ins(forms: Forms, model: Primal, x: Array, z: Array) -> None:
    """Refuse a variable that does the work of the slope or intercept."""
    problem, A, count = forms.compiled.problem, forms.compiled.problem.A, forms.data.y.size
    declared = model.slope, model.intercept, model.length
    # Each candidate is a whole variable of the right size, or one entry of a short one.
    columns = [
        (variable, part)
        for variable, at in forms.compiled.columns.items()
        if not any(variable is own for own in declared)
        for part in [at, *(at[:, None] if 1 < len(at) <= MAX_SHARED else ())]
        if len(part) in (model.slope.size, model.intercept.size)
    ]
    if not columns:
        return
    is_idle = np.abs(x[:count]).max(initial=0) <= SAME_LEVEL * np.abs(x).max()
    x, z = forms.as_compiled(x, z)
    for variable, at in columns:
        holds = np.bincount(A.row, np.isin(A.col, at), len(problem.b)) > 0
        is_apart = not holds[A.row[A.col <= problem.slope[-1]]].any()
        is_fitted = (
            holds.sum() >= forms.data.n and np.abs(x[at]).max() > SAME_LEVEL * np.abs(x).max()
        )
        if (is_idle and is_apart and is_fitted) or _adds_to_f(forms, model, at, holds, z):
            raise NotApplicable(
                f"In the row {forms.compiled.titles_of(holds)}, the variable {variable.name()!r} "
                f"stands in for {model.slope.name()} or {model.intercept.name()}. So f is not the "
                "function that was fitted. Write the rows in terms of f."
            )


def _refuse_joint_stand_ins(forms: Forms, model: Primal, x: Array, z: Array) -> None:
    """Refuse shared variables that together do the intercept's work, though none does alone.

    At the optimum they add to each row what a constant in each f would. Where no row uses the
    intercept, they may move the margin as well.
    """
    problem, A, K = forms.problem, forms.problem.A, forms.problem.outputs
    is_plain = forms.hinges and np.array_equal(forms.hinges.shared, problem.intercept)
    if is_plain and not problem.cones.zero:
        return
    owners, alone = row_owners(problem, forms.data.n), np.zeros(len(x))
    # A variable of one observation counts as shared if an equation ties it to others.
    tied = A.col[(A.row < problem.cones.zero) & (owners[A.row] == NOBODY)]
    declared = np.r_[: problem.scores, problem.intercept, problem.slope]
    shared = np.setdiff1d(np.r_[common_columns(problem, owners), tied], declared)
    if not shared.size:
        return
    alone[shared] = x[shared]
    output = np.where(np.arange(len(x)) < problem.scores, np.arange(len(x)) % K, -1)
    by_class = np.column_stack([problem.times(1.0 * (output == k)) for k in range(K)])
    is_own = (owners != NOBODY) & by_class.any(axis=1) & (np.arange(len(z)) < problem.cones.linear)
    is_pulling = np.abs(z) > SAME_LEVEL * np.abs(z[is_own]).max(initial=0)
    if not (rows := is_own & (is_pulling | problem.rows_holding(shared))).any():
        return
    scale = np.abs(by_class[rows]).max(axis=1, keepdims=True)
    patterns = by_class[rows] if problem.intercept.size else np.c_[by_class[rows], scale]
    added = problem.times(alone)[rows] / scale[:, 0]
    fit = np.linalg.lstsq(patterns / scale, added)[0]
    noise = SAME_LEVEL * max(np.abs(x[: forms.data.y.size]).max(), np.abs(added).max(initial=0))
    if np.abs(fit[:K]).max() > noise >= np.abs(patterns / scale @ fit - added).max(initial=0):
        b = model.intercept.name()
        raise NotApplicable(
            f"In the row {forms.compiled.titles_of(rows)}, other variables together stand in for "
            f"{b}. So f is not the function that was fitted. Write the rows in terms of f, or in a "
            "dual, keep the balance as one row on the multipliers themselves."
        )


def _adds_to_f(forms: Forms, model: Primal, at: Array, holds: Array, z: Array) -> bool:
    """Whether these columns add a constant, or a product with X, to every score that is pulled on.

    ``holds`` marks their rows. If no row uses the intercept, some of the scores will do.
    """
    problem, A, K = forms.compiled.problem, forms.compiled.problem.A, forms.problem.outputs
    scored = np.flatnonzero(A.col < forms.data.y.size)
    pulls = np.abs(z[A.row[scored]] * A.data[scored])
    is_shared = holds[A.row[scored]]
    is_everywhere = not (pulls[~is_shared] > SAME_LEVEL * pulls.max(initial=0)).any()
    is_common = len(np.unique(A.col[scored[is_shared]] // K)) > 1
    if not (is_common and (is_everywhere or not problem.intercept.size)):
        return False
    probe = np.zeros(len(problem.c))
    probe[at] = np.sqrt(2 + np.arange(len(at)))  # Any values that are unlikely to cancel will do.
    patterns = [np.tile(probe[at], forms.data.n)] if len(at) == K else []
    if len(at) == model.slope.size and model.X.kernel is None:
        product = np.ravel(model.X.array @ probe[at].reshape(-1, K, order="F"))
        # Where a column is y itself, the level of a margin looks like its coefficient.
        is_level = forms.data.target.kind == "two classes" and multiple_of(product, forms.data.y)
        patterns += [] if is_level else [product]
    rows, scores, factors = (part[scored[is_shared]] for part in (A.row, A.col, A.data))
    added = problem.times(probe)
    like = (np.bincount(rows, factors * pattern[scores], len(added)) for pattern in patterns)
    return any(multiple_of(added[rows], each[rows]) for each in like)
