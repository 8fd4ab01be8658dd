"""From the point of a printed program back to that of its convex form."""

import cvxpy as cp
import numpy as np

from formulations.certificate.evaluation import Evaluation
from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.derive.convexify import Scaling


def at_unit_margin(point: Evaluation, convex: Statement, scaling: Scaling | None) -> Evaluation:
    """The convex form at this point, where each scaled variable is M times less and t = 1/M."""
    if scaling is None:
        return point
    model, t = convex.model, 1 / float(point.values[scaling.M])
    assert isinstance(model, Primal) and model.length is not None
    assert point.decision is not None and point.f is not None
    values = point.values | {model.length: np.array(t)}
    for variable, image in scaling.images.items():
        if isinstance(image, cp.Variable):
            values[image] = point.value(variable) * t
    decision = point.decision.moved(0, t)
    return Evaluation(convex, values, {model.intercept: 1.0}, decision, point.f * t)
