"""`save` and `load`: the part of a file that every estimator has."""

from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from sklearn.utils.validation import check_is_fitted

from classicml import estimators
from classicml.estimators.base import ProgramEstimator
from classicml.neighbours.base import KNN
from classicml.neighbours.estimators import KNNClassifier, KNNRegressor
from classicml.saving import archive, neighbours, programs
from classicml.saving.archive import Document, PathLike
from formulations.core.columns import Columns

if TYPE_CHECKING:
    from classicml.cli.prepared import FileModel

Model: TypeAlias = ProgramEstimator | KNN

# A file can name only these classes.
KINDS: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (KNNClassifier, KNNRegressor, *(getattr(estimators, k) for k in estimators.__all__))
}


def save(model: Model, path: PathLike) -> None:
    """Write a fitted estimator to a file of plain arrays and JSON, which later releases can read.

    If saving fails, a file that was already there stays as it was.

    Parameters
    ----------
    model : estimator of classicml
        It may have any edits.
    path : str or path

    Raises
    ------
    NotApplicable
        If the kernel or the metric is a callable of your own.

    Examples
    --------
    >>> import tempfile
    >>> import classicml as cm
    >>> model = cm.SupportVectorClassifier().fit([[0], [1], [3], [4]], ["a", "a", "b", "b"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cm.save(model, f"{folder}/ab.model")
    ...     cm.load(f"{folder}/ab.model").predict([[1.9], [2.1]]).tolist()
    ['a', 'b']
    """
    save_with_extra(model, path, None)


def load(path: PathLike) -> "Model | FileModel":
    """Read a file that `save` wrote. This runs no code from the file, and imports no CVXPY.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Of the class that was saved, and with the same predictions. See `save` for an example.
        A file from the command line gives an object whose ``predict`` also handles the columns.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or is from a newer version.
    """
    saved = archive.read(path)
    with archive.reporting_damage(path):
        model = _estimator(saved)
        if saved["extra"] is None:
            return model
        from classicml.cli.prepared import FileModel, Recipe  # Few files need these imports.

        return FileModel(Recipe.from_json(saved["extra"]["recipe"]), model)


def save_with_extra(model: Model, path: PathLike, extra: Document | None) -> None:
    """`save`, with one more block of plain data for the command line."""
    if type(model) not in KINDS.values():
        raise TypeError(
            f"A {type(model).__name__} cannot be saved; only {', '.join(sorted(KINDS))} can. Of a "
            "search, save best_estimator_; of a pipeline, its last step."
        )
    check_is_fitted(model)
    family = _family(type(model))
    document = {
        "estimator": type(model).__name__,
        "parameters": family.describe_parameters(model),
        "columns": model._columns.to_json(),
        "fit": family.describe_fit(model),
        "extra": extra,
    }
    archive.write(document, path)


def _estimator(saved: Document) -> Model:
    kind = KINDS[saved["estimator"]]
    model = kind(**_family(kind).restore_parameters(saved["parameters"]))
    model._columns = columns = Columns.from_json(saved["columns"])
    model.n_features_in_ = columns.width
    if columns.names and all(isinstance(name, str) for name in columns.names):
        model.feature_names_in_ = np.array(columns.names, dtype=object)
    _family(kind).restore_fit(model, saved["fit"])
    return model


def _family(kind: type[Model]) -> ModuleType:
    """The module that describes and restores the parameters and the fit of this class."""
    return neighbours if issubclass(kind, KNN) else programs
