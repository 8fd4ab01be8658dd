"""The budgets for which the support vector classifier has an answer."""

from typing import Any

from formulations.kernels import Kernel, Linear
from formulations.limits import Job
from formulations.numerics.diagnosis import least_budget, meeting_hulls, separating_space
from formulations.svm import svm


def budget_range(
    X: Any,
    y: Any,
    sample_weight: Any = None,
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
    space = separating_space(svm(X, y, kernel=kernel, budget=0, sample_weight=sample_weight))
    job, most = Job(), space.data.flat_slack
    if meeting_hulls(space.data, job) is None:
        return 0.0, most
    return min(least_budget(space, job), most), most
