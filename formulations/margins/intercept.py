"""The intercept that the rows determine, which in a dual is a sum of multipliers."""

import numpy as np

from formulations.core.inputs import Array
from formulations.core.model import Primal
from formulations.derive.dual.recovery import DerivedDual, require_expansion
from formulations.derive.forms import Forms
from formulations.derive.standard import ROUNDING
from formulations.errors import NotApplicable
from formulations.margins.declared import SAME_LEVEL, require_declared_function
from formulations.margins.owners import NOBODY, common_columns, row_owners


def intercept_shift(forms: Forms, x: Array, z: Array) -> float:
    """What must be added to the standard form's intercept to give the program's.

    That is zero for a primal. In a dual, every row and penalty that acts along y adds to it.

    Raises
    ------
    NotApplicable
        If the optimum ``x``, with its multipliers ``z``, does not determine a decision function.
    """
    model = forms.convex.model
    if isinstance(model, Primal):
        require_declared_function(forms, model, x, z)
        return 0.0
    if forms.crossing is None:
        require_expansion(model)
        raise NotApplicable(
            f"The row {forms.convex.rows[0].title} does not hold this program's own quadratic "
            "form over continuous variables, so α is not a classifier's expansion in its kernel. "
            "To use another kernel, pass kernel=."
        )
    if isinstance(model, DerivedDual) and forms.crossing.tilt:
        raise NotApplicable(
            f"The row {forms.convex.rows[0].title} has a term that may belong to the intercept or "
            "to a margin, and this dual has no primal that would say which. Make the edits on the "
            "primal instead."
        )
    shift, columns = _stray_intercept(forms, x)
    if shift is None:
        raise NotApplicable(
            f"The row {forms.compiled.titles_of(forms.crossing.rows_of(columns))} binds, and acts "
            "neither along y nor on all observations alike, so it leaves the intercept ambiguous. "
            "Make this edit on primal() instead."
        )
    return shift + forms.crossing.tilt


def _stray_intercept(forms: Forms, x: Array) -> tuple[float | None, Array]:
    """The intercept that shared variables other than the declared one add, and their columns.

    They may also move the margin. If they do anything else, there is no such number.
    """
    problem, hinges, A, count = forms.problem, forms.hinges, forms.problem.A, forms.data.y.size
    is_plain = hinges is not None and np.array_equal(hinges.shared, problem.intercept)
    if hinges and is_plain and np.count_nonzero(forms.reads_f) == len(hinges.row):
        return 0.0, np.arange(0)
    owners = row_owners(problem, forms.data.n)
    scored = np.flatnonzero((A.col < count) & (owners[A.row] != NOBODY))
    shared = np.setdiff1d(common_columns(problem, owners), problem.intercept)

    # What those variables add to the score in each row that holds one.
    alone = np.zeros(len(x))
    alone[shared] = x[shared]
    added = problem.times(alone)[A.row[scored]] / A.data[scored]
    noise = SAME_LEVEL * np.abs(x[:count]).max(initial=0) + ROUNDING
    if np.abs(added).max(initial=0) <= noise:
        return 0.0, np.arange(0)
    sides = [added[side] for side in (A.data[scored] < 0, A.data[scored] > 0) if side.any()]
    if problem.outputs > 1 or max(map(np.ptp, sides)) > noise:
        return None, shared[np.abs(x[shared]) > noise / len(shared)]
    shift = float(np.mean([side.mean() for side in sides]))
    return shift * (abs(shift) > noise), shared
