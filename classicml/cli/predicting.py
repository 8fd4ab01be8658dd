"""``classicml predict``: apply a saved model to a file of new rows."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from classicml.cli import outputs
from classicml.cli.prepared import FileModel
from classicml.cli.recipe import Column, Recipe
from classicml.cli.report import Facts
from classicml.cli.request import Dialect, Files
from classicml.cli.terminal import busy
from classicml.saving import load


def run(files: Files, missing: list[str], given: Facts) -> Facts:
    """Write the predictions, and say so. What is ``given`` overrules the saved `Dialect`."""
    assert files.predict and files.output
    with busy("Predicting"):
        model = load(files.data)
        is_from_file = isinstance(model, FileModel)
        recipe, estimator = (model.recipe, model.estimator) if is_from_file else (_of(model), model)
        reading = {field: value for field, value in given.items() if value is not None}
        reading["missing"] = [*recipe.dialect.missing, *missing]
        recipe = replace(recipe, dialect=replace(recipe.dialect, **reading))
        sheet, rows = recipe.read(files.predict)
        y = estimator.predict(recipe.transform(rows))
        if y.ndim > 1:
            raise ValueError("The model has several targets. Predict with it in Python.")
        if not is_from_file and hasattr(estimator, "classes_"):
            y = np.searchsorted(estimator.classes_, y)
        content, about = outputs.predictions(sheet, rows, recipe, y, files.output)
    files.write(files.output, content)
    return {"predictions": about}


def _of(estimator: BaseEstimator) -> Recipe:
    """The recipe of an estimator that was saved from Python: its named columns, as they are."""
    if not hasattr(estimator, "feature_names_in_") or estimator._columns.categories:
        raise ValueError(
            "The model was saved from Python, and not every column of it is a named number. "
            "Predict with it there, or make the file with classicml fit --save."
        )
    classes = tuple(map(str, getattr(estimator, "classes_", ())))
    columns = [Column(name, "numeric", deviation=0) for name in estimator.feature_names_in_]
    return Recipe((*columns, Column("prediction", "target", levels=classes)), Dialect())
