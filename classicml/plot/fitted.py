"""What the plots need of a model, be it a solution, an estimator or a pipeline that ends in one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import formulations as fm
from classicml.plot.plane import final_step, numbers

# A pipeline's rounding may move a row from its stored copy by this share.
SAME_ROW = 1e-9


def sole_solution(model: Any) -> fm.Solution | None:
    """The solution of a model with one program. Of several, each would have to be solved again."""
    final = final_step(model)[0]
    if "solutions_" in dir(final):  # An estimator that has none says why.
        return final.solution_ if len(final.solutions_) == 1 else None
    if isinstance(final, fm.Solution):
        return final
    raise TypeError(
        f"Expected a Solution or a fitted support vector model, but got a {type(final).__name__}. "
        "Call solve() or fit() first; for nearest neighbours, use plot.neighbours."
    )


def target_kind(model: Any) -> str:
    """What the model predicts, in the words of `Target.kind`."""
    solution = sole_solution(model)
    return "several classes" if solution is None else solution.program.data.target.kind


def edge(solution: fm.Solution) -> float | None:
    """The value of y·f at the margin, if there is one."""
    try:
        return solution.edge
    except fm.NotApplicable:
        return None


def signed_values(model: Any) -> Iterator[tuple[pd.Series, float | None]]:
    """For each program, y·f on its training rows, indexed by their classes, and its `edge`."""
    if (solution := sole_solution(model)) is not None:
        if (target := solution.program.data.target).kind != "two classes":
            raise fm.NotApplicable("y·f is defined only for a program of two classes.")
        yield pd.Series(target.y * solution.f, target.labels.astype(object)), edge(solution)
        return
    from classicml.estimators.sides import sides_of  # A Solution's pictures need no scikit-learn.

    fit = final_step(model)[0]._whole
    for sides in sides_of(fit):
        labels = fit.training.classes[fit.training.y[sides.rows]].astype(object)
        kept = (sides.y > 0) | (fit.scheme == "ovo")  # Against the rest, a class shows its own.
        yield pd.Series(sides.y * sides.f, labels)[kept], 1.0 if sides.has_unit_margin else None


def observations(model: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """X and y as given, or else the training data if one program holds them as the user did."""
    solution, is_detector = sole_solution(model), target_kind(model) == "none"
    if X is None and y is None and solution is not None and final_step(model)[0] is model:
        data = solution.program.data
        X = (
            data.X
            if data.columns is None
            else pd.DataFrame(numbers(data.X, "X"), columns=data.columns)
        )
        return X, None if is_detector else data.target.labels
    if X is None or (y is None and not is_detector):
        raise ValueError(
            f"Pass {'X' if is_detector else 'both X and y'}, the observations to draw."
        )
    return X, y


def support(model: Any, X: Any) -> np.ndarray | None:
    """The positions of the support vectors, or None if the rows of X are not the training data."""
    (final, prepare), solution = final_step(model), sole_solution(model)
    try:
        rows = final.support if isinstance(final, fm.Solution) else final.support_
    except fm.NotApplicable:
        return None
    vectors = (
        final.program.data.X[rows] if isinstance(final, fm.Solution) else final.support_vectors_
    )
    n = len(X) if solution is None else solution.program.data.n
    if len(X) != n or rows.max(initial=0) >= n or not len(rows):
        return None
    difference = np.asarray(prepare(X.take(rows, axis=0))) - vectors
    return rows if abs(difference).max() <= SAME_ROW * abs(vectors).max() else None
