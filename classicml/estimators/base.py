"""What all the estimators share: reading the data, fitting its contests, and reporting the fit."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from classicml.estimators.contests import Training, contests_of
from classicml.estimators.fitted import Fit, Inapplicable, Kept
from classicml.estimators.parameters import EditParameters
from classicml.estimators.recipe import Recipe
from formulations.core.columns import Columns
from formulations.core.inputs import (
    Array,
    Matrix,
    read_vector,
    read_weights,
    require_square,
)
from formulations.core.reader import InputTable, SideLike, TableLike, as_array, read_side
from formulations.kernels.functions import Precomputed

if TYPE_CHECKING:
    from formulations.program import Program
    from formulations.solution import Solution


def read_target(y: ArrayLike | None, n: int) -> Array:
    """y as a vector of n values, refused in the words that scikit-learn's checks look for."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    return read_vector(column_or_1d(as_array(y), warn=True), "y", n)


class ProgramEstimator(EditParameters):
    """An estimator that builds a program for each contest, edits it and solves it."""

    solver: str | None
    presolve: bool
    time_limit: float | None
    progress: bool
    _fit: Fit | Kept

    def _recipe(self, X: Matrix, weights: Array) -> Recipe:
        """The builder and its arguments, for these rows and sample weights."""
        raise NotImplementedError

    def _with_target(self, training: Training, y: ArrayLike | None) -> Training:
        """The rows with their target, and with any weights that depend on it."""
        raise NotImplementedError

    @property
    def _is_pairwise(self) -> bool:
        """Whether X is a kernel matrix, whose columns stand for the training rows."""
        return getattr(self, "kernel", None) in ("precomputed", Precomputed())

    def fit(
        self,
        X: TableLike,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None = None,
        side: SideLike | None = None,
    ) -> Self:
        """Fit the model, or raise a `FormulationError` that says why it has no certified optimum.

        Parameters
        ----------
        X : table of shape (n, p)
        y : vector of n values
        sample_weight : vector of n weights, optional
            A weight of 2 equals repeating the row, and 0 equals leaving it out.
        side : table of n rows, optional
            Columns that edits may read but that are not features.

        Returns
        -------
        self
        """
        from classicml.estimators.fitting import fit_contests  # It imports CVXPY.

        training, recipe = self._prepare(X, y, sample_weight, side)
        contests = contests_of(training.scheme, training.classes)
        self._fit = Fit(training, contests, recipe, fit_contests(training, contests, recipe))
        return self

    def _prepare(
        self,
        X: TableLike,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        side: SideLike | None,
    ) -> tuple[Training, Recipe]:
        """Check and copy what ``fit`` was given, and remember its columns."""
        if self.__sklearn_is_fitted__():
            del self._fit  # If this fit fails, no half of the old model may answer.
        if not isinstance(edits := {} if self.edits is None else self.edits, Mapping):
            raise TypeError("edits must map names to edits, such as {'signs': Sign({0: +1})}.")
        table = InputTable(X)
        validate_data(self, table.data, y=y, skip_check_array=True)
        self._columns = Columns.of(table)
        matrix, n = self._columns.encode(table), table.shape[0]
        weights = read_weights(sample_weight, n)
        if not weights.any():
            raise ValueError("sample_weight is zero for every row.")
        labels = table.names, table.index, read_side(side, n)
        rows = Training(matrix, np.zeros(n), np.zeros(0), "detection", weights, *labels)
        training = self._with_target(rows, y)
        if self._is_pairwise:
            require_square(matrix)
        recipe = replace(
            self._recipe(matrix, weights),
            edits={name: edit for name, edit in edits.items() if edit is not None},
            solver=self.solver,
            presolve=self.presolve,
            time_limit=self.time_limit,
            progress=self.progress,
            n_jobs=getattr(self, "n_jobs", None),
        )
        return training, recipe

    # Predicting

    def _blocks(self, X: TableLike) -> Iterator[Array]:
        """The predictor's scores of new rows, a block of them at a time."""
        predictor, table = self._fitted.predictor, InputTable(X)
        validate_data(self, table.data, reset=False, skip_check_array=True)
        return predictor.scores(self._columns.encode(table))

    def _scores(self, X: TableLike) -> Array:
        """The predictor's scores of new rows, as a vector if each row has one."""
        scores = np.concatenate([*self._blocks(X)])
        return scores[:, 0] if scores.shape[1] == 1 else scores

    # What a saved model keeps too

    @property
    def _fitted(self) -> Fit | Kept:
        check_is_fitted(self)
        return self._fit

    @property
    def coef_(self) -> Array:
        """w, with one row for each contest, or for each class of a joint program."""
        predictor = self._fitted.predictor
        if predictor.plane is None or predictor.plane.features or predictor.points:
            raise AttributeError("coef_ exists only with the linear kernel.")
        return predictor.plane.w.T.copy()

    @property
    def intercept_(self) -> Array:
        """b, with one entry for each contest, or for each class of a joint program."""
        return self._fitted.predictor.b

    @property
    def certificates_(self) -> pd.DataFrame:
        """One line a contest: its objective, its solver, and the figures of its certificate."""
        names = pd.Index(self._fitted.names, tupleize_cols=False)
        return pd.DataFrame(self._fitted.figures, names).astype({"distance": float})

    @property
    def program_texts_(self) -> dict[Hashable, str]:
        """The edited program of each contest, as it prints."""
        return dict(zip(self._fitted.names, self._fitted.texts, strict=True))

    # What needs the training rows

    @property
    def _whole(self) -> Fit:
        if isinstance(fit := self._fitted, Kept):
            raise Inapplicable(
                "A loaded model has no training rows, and so no solutions or support vectors. "
                "It has program_texts_ and certificates_; fit it again for the rest."
            )
        return fit

    @property
    def solutions_(self) -> Mapping[Hashable, "Solution[Program]"]:
        """The solution of each contest. One of several is solved when it is first asked for."""
        return self._whole.solutions

    @property
    def solution_(self) -> "Solution[Program]":
        """The solution of a fit that has only one program."""
        if len(self.solutions_) > 1:
            raise AttributeError("With more than two classes there are several; see solutions_.")
        return next(iter(self.solutions_.values()))

    @property
    def program_(self) -> "Program":
        """The edited program of a fit that has only one."""
        return self.solution_.program

    @property
    def support_(self) -> Array:
        """The positions of the support vectors, in row order."""
        return self._whole.support

    @property
    def support_vectors_(self) -> Matrix:
        """The rows at ``support_``. Those of a kernel matrix are their row numbers."""
        fit = self._whole
        if isinstance(fit.kernel, Precomputed):
            return fit.support[:, None].astype(float)
        return fit.training.X[fit.support]

    @property
    def n_support_(self) -> Array:
        """The number of support vectors in each class, or in all if there are no classes."""
        training, support = self._whole.training, self.support_
        if not training.classes.size:
            return np.array([len(support)])
        return np.bincount(training.y[support], minlength=len(training.classes))

    @property
    def dual_coef_(self) -> Array:
        """The signed multiplier of each row of ``support_``, for each entry of ``intercept_``."""
        return self._whole.multipliers

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_pairwise
        return tags
