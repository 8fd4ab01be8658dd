"""The budgets for which the support vector classifier has an answer."""

from numpy.typing import ArrayLike

from formulations.core.inputs import Kernel, TableLike
from formulations.core.limits import Job
from formulations.derive.forms import Forms
from formulations.kernels.functions import Linear
from formulations.margins.budgets import Budgets
from formulations.problems.svm import svm
from formulations.solving.conflicts import separating_space


def budget_range(
    X: TableLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    kernel: Kernel = Linear(),  # noqa: B008 (a frozen dataclass)
) -> tuple[float, float]:
    """The usable budgets: ``least <= budget < most``.

    Returns
    -------
    least : float
        The least total slack of any classifier. It is 0 if the classes are separable.
    most : float
        Twice the smaller class. From there on, the margin is unbounded. If the two ends are
        equal, no budget works.

    Examples
    --------
    >>> least, most = budget_range([1, 2, 3, 4, 5, 6], [-1, -1, 1, -1, 1, 1])
    >>> round(least, 4), most
    (2.6667, 6.0)
    """
    forms, job = Forms(svm(X, y, kernel=kernel, budget=0, sample_weight=sample_weight)), Job()
    budgets, space = Budgets.of(forms), separating_space(forms)
    assert budgets is not None
    if budgets.overlap(space, job) is None:
        return 0.0, budgets.most
    return min(budgets.least(space, job), budgets.most), budgets.most
