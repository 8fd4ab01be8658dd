"""Fitting many contests, folds and costs as one batch, where a fit has a cost and no edits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from classicml.estimators.contests import Contest, Training
from classicml.estimators.programs import program_of
from classicml.estimators.recipe import Recipe
from classicml.estimators.records import Figures, Record, Terms
from formulations.core.data import Data
from formulations.core.inputs import Array, Matrix
from formulations.core.limits import Job
from formulations.core.targets import Target
from formulations.kernels.decision import Hyperplane, shifted
from formulations.kernels.functions import Linear, is_mercer
from formulations.solving.kernel.path import NAME
from formulations.subsets import SubsetFit, Subsets

NO_MARGIN = "Only a classifier of two classes has a margin."


def goes_together(recipe: Recipe) -> bool:
    """Whether each row adds a loss of its own, which does not depend on the other rows."""
    is_stock = recipe.builder in ("svc", "svm", "svr") and recipe.constants.keys() <= {
        "cost",
        "tube",
    }
    is_default = recipe.presolve and recipe.solver is None and not recipe.edits
    return is_stock and is_default and is_mercer(recipe.kernel or Linear())


class Together:
    """The contests of some tables, such as the folds of a cross-validation, with one kernel.

    A classifier's program holds each row twice, once with each label, and a contest is a subset of
    those observations.
    """

    def __init__(self, tables: Sequence[tuple[Training, list[Contest]]], recipe: Recipe) -> None:
        trainings = [training for training, _ in tables]
        self.is_linear = type(kernel := recipe.kernel or Linear()) is Linear
        self.is_regression = trainings[0].scheme == "regression"
        X = _stacked([training.X for training in trainings])
        self.centre = np.zeros(X.shape[1])
        if self.is_linear and not sp.issparse(X):
            self.centre = X.mean(axis=0)
        self.X, n = shifted(X, self.centre), X.shape[0]

        # Each contest's table, where that table starts in X, and the contest's rows in the table.
        self.places: list[tuple[int, int, Array]] = []
        subsets, first = [], 0
        for table, (training, contests) in enumerate(tables):
            for rows, is_positive in _members(training, contests):
                self.places.append((table, first, rows))
                subsets.append(first + rows + n * is_positive)
            first += len(training.y)
        self.count, rows = len(tables), np.arange(n * (2 - self.is_regression)) % n
        self.subsets = Subsets(kernel, self.X, rows, subsets)

        if self.is_regression:
            target = Target.numbers_in(np.concatenate([training.y for training in trainings]), n)
        else:
            target = Target.classes_in(np.arange(2 * n) >= n, 2 * n)
        weights = np.concatenate([training.weights for training in trainings])[rows]
        self.data = Data(np.zeros((len(rows), 1)), target, weights)

    def records(self, recipe: Recipe, job: Job) -> list[list[Record | None]]:
        """For each table, the record of each contest, or None if it must be solved by itself."""
        primal = replace(recipe, builder="svr" if self.is_regression else "svc", kernel=None)
        fits = self.subsets.solve(program_of(self.data, primal), job)
        records: list[list[Record | None]] = [[] for _ in range(self.count)]
        for (table, first, rows), fit in zip(self.places, fits, strict=True):
            records[table].append(fit and self._record(fit, first, rows))
        return records

    def _record(self, fit: SubsetFit, first: int, rows: Array) -> Record:
        support, multipliers = rows[fit.is_support], fit.coefficients[fit.is_support]
        decision: Hyperplane | Terms = Terms(support, multipliers, fit.b)
        if self.is_linear:
            decision = Hyperplane(
                multipliers @ self.X[first + support], np.array(fit.b), self.centre
            )
        proof = fit.certificate
        figures = proof.violation, proof.gap, proof.distance, proof.bound, proof.basis
        margin = NO_MARGIN if self.is_regression else 1 / fit.length
        return Record(decision, support, multipliers, margin, Figures(proof.bound, NAME, *figures))


def _stacked(tables: list[Matrix]) -> Matrix:
    if len(tables) == 1:
        return tables[0]
    is_sparse = any(map(sp.issparse, tables))
    return sp.vstack([*map(sp.csr_array, tables)], "csr") if is_sparse else np.vstack(tables)


def _members(training: Training, contests: list[Contest]) -> Iterator[tuple[Array, Array]]:
    """The rows of each contest, and which of them are on its positive side."""
    y = training.y
    by_class = [np.flatnonzero(y == k) for k in range(len(training.classes))]
    for contest in contests:
        if contest.positive is None:
            yield np.arange(len(y)), np.zeros(len(y), bool)
            continue
        rows = np.arange(len(y))
        if contest.negative is not None:
            rows = np.concatenate([by_class[contest.negative], by_class[contest.positive]])
        yield rows, y[rows] == contest.positive
