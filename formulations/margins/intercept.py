"""The intercept that the rows determine, which in a dual is a sum of multipliers."""

import numpy as np

from formulations.core.inputs import Array
from formulations.core.model import Primal
from formulations.derive.dual.recovery import DerivedDual, require_expansion
from formulations.derive.forms import Forms
from formulations.errors import NotApplicable
from formulations.margins.additions import SAME_LEVEL, Additions, is_plain
from formulations.margins.declared import require_declared_function


def intercept_shift(forms: Forms, x: Array, z: Array) -> float:
    """What must be added to the standard form's intercept to give the program's.

    That is zero for a primal. In a dual, every row and penalty that acts along y adds to it.

    Raises
    ------
    NotApplicable
        If the optimum ``x``, with its multipliers ``z``, does not determine a decision function.
    """
    model = forms.convex.model
    _require_one_threshold(forms)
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
    return (0.0 if is_plain(forms) else _added_constant(forms, x)) + forms.crossing.tilt


def _require_one_threshold(forms: Forms) -> None:
    """Refuse a detector whose rows hold f to a level of each observation's own."""
    hinges = forms.hinges
    if forms.data.target.kind != "none" or hinges is None:
        return
    levels = (hinges.level * hinges.sign)[hinges.is_soft & (hinges.sign > 0)]
    if levels.size and np.ptp(levels) > SAME_LEVEL * np.abs(levels).max():
        raise NotApplicable(
            "The rows hold f to another level at each observation, so f ≥ 0 is not the region that "
            "was fitted. A sphere in the kernel's space has one level only if K(x, x) is constant, "
            "as with a radial kernel."
        )


def _added_constant(forms: Forms, x: Array) -> float:
    """What the multipliers of rows other than the balance add to the intercept."""
    assert forms.crossing is not None
    additions = Additions(forms.problem, forms.data.n, x, np.abs(x[: forms.data.y.size]).max())
    if not additions.rows.size:
        return 0.0
    for columns in additions.together():
        found = additions.constant(columns, np.arange(len(additions.rows)))
        if found is not None and (len(found) == 1 or not found.any()):
            return float(found[0])
    rows = forms.crossing.rows_of(additions.active(columns))
    raise NotApplicable(
        f"The row {forms.compiled.titles_of(rows)} binds, and acts neither along y nor on all "
        "observations alike, so it leaves the intercept ambiguous. Make this edit on primal() "
        "instead."
    )
