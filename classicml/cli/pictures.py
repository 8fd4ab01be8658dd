"""The picture that ``classicml fit --plot`` draws."""

import io
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

import classicml as cm
from classicml.cli.problem import Problem
from classicml.cli.tuning import best
from classicml.tuning.search import Trial


def _is_plane(problem: Problem) -> bool:
    return problem.X.shape[1] == len(problem.recipe.of_kind("numeric")) == 2


def require_drawable(problem: Problem) -> None:
    """Refuse, before the work of fitting, a picture that could not be drawn."""
    if "joint" in problem.method.options.get("multiclass", ()) and not _is_plane(problem):
        raise ValueError("With --multiclass joint, --plot needs exactly two numeric columns.")
    if _is_plane(problem) or problem.method.model.name != "knn":
        cm.plot.style.require_few(len(problem.classes), "classes")
    elif not problem.method.folds:
        raise ValueError("Without two numeric columns, --plot draws scores, which need folds.")


def picture(problem: Problem, model: Pipeline, trials: list[Trial], suffix: str) -> bytes:
    """Draw a tube or the regions of two columns; or else the margins, or the score against k."""
    from matplotlib.figure import Figure  # Only --plot waits for this import.

    figure = Figure(figsize=(8, 5), layout="constrained")
    ax, knn = figure.add_subplot(), problem.method.model.name == "knn"
    y = pd.Series(problem.y, name=problem.recipe.target.name)
    if not (knn or problem.classes) and problem.recipe.of_kind("numeric"):
        cm.plot.tube(model, problem.X, y, ax=ax)
    elif not (knn or problem.classes):  # A lone categorical column is no axis.
        cm.plot.tube(model[-1], model[0].transform(problem.X), y, ax=ax)
    elif _is_plane(problem):
        draw: Any = cm.plot.neighbours if knn else cm.plot.boundary
        draw(model, problem.X, y, ax=ax)
    elif knn:
        chosen = best(trials).setting
        alike = [trial for trial in trials if trial.setting | {"k": chosen["k"]} == chosen]
        folds = pd.DataFrame({trial.setting["k"]: trial.scores for trial in alike})
        scores = pd.DataFrame({"score": folds.mean(), "std_error": folds.sem()})
        cm.plot.scores((scores, chosen["k"]), ax=ax)
    else:
        cm.plot.margins(model, ax=ax)
    if problem.classes and (_is_plane(problem) or not knn):
        # The model knows the classes by their codes, which head the legend in order.
        for text, name in zip(ax.legend_.get_texts(), problem.classes, strict=False):  # type: ignore[union-attr]
            cm.plot.style.write(text, name)
    content = io.BytesIO()
    figure.savefig(content, format=suffix[1:].lower(), dpi=150, bbox_inches="tight")
    return content.getvalue()
