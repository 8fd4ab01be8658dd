"""What the plots need of a model, be it a solution, an estimator or a pipeline that ends in one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import formulations as fm
from classicml.plot.plane import final_step, numbers

# A pipeline's rounding may move a row from its stored copy by this share.
SAME_ROW = 1e-9


def solutions(model: Any) -> Mapping[Any, fm.Solution]:
    """The model's solutions, by the classes that each one separates."""
    final = final_step(model)[0]
    if "solutions_" in dir(final):  # An estimator that has none says why.
        return final.solutions_
    if isinstance(final, fm.Solution):
        return {(): final}
    raise TypeError(
        f"Expected a Solution or a fitted support vector model, but got a {type(final).__name__}. "
        "Call solve() or fit() first; for nearest neighbours, use plot.neighbours."
    )


def first_solution(model: Any) -> fm.Solution:
    """One solution, to show what kind of model this is. An estimator solves the rest on demand."""
    return next(iter(solutions(model).values()))


def observations(model: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """X and y as given, or else the training data if one program holds them as the user did."""
    data, is_single = first_solution(model).program.data, len(solutions(model)) == 1
    is_detector = data.target.kind == "none"
    if X is None and y is None and is_single and final_step(model)[0] is model:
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
    final, prepare = final_step(model)
    data = first_solution(model).program.data
    try:
        rows = final.support if isinstance(final, fm.Solution) else final.support_
    except fm.NotApplicable:
        return None
    vectors = getattr(final, "support_vectors_", None)
    vectors = data.X[rows] if vectors is None else vectors
    n = data.n if len(solutions(model)) == 1 else len(X)
    if len(X) != n or rows.max(initial=0) >= n or not len(rows):
        return None
    difference = np.asarray(prepare(X.take(rows, axis=0))) - vectors
    return rows if abs(difference).max() <= SAME_ROW * abs(vectors).max() else None
