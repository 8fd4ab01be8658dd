"""Fitting every cost in every fold, as batches that each start from the cost before."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import groupby
from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from classicml.estimators.base import ProgramEstimator
from classicml.estimators.contests import Contest, Training, contests_of
from classicml.estimators.fitted import Fit
from classicml.estimators.fitting import fit_contests, time_limit_of
from classicml.estimators.recipe import Recipe
from classicml.estimators.records import Record
from classicml.estimators.together import Together, goes_together
from classicml.tuning.folds import Fold
from formulations.core.limits import Job, OutOfTime

# Gives the fitted estimator, or raises its refusal.
Fitter = Callable[[], ProgramEstimator]


class _Ready(NamedTuple):
    """A fold whose rows an estimator has read, but not yet been fitted to."""

    fold: Fold
    model: ProgramEstimator
    training: Training
    contests: list[Contest]
    recipe: Recipe

    def at(self, cost: float) -> Recipe:
        return replace(self.recipe, constants={**self.recipe.constants, "cost": cost})

    def fitted(self, cost: float, known: list[Record | None]) -> ProgramEstimator:
        model, recipe = copy(self.model), self.at(cost)
        records = fit_contests(self.training, self.contests, recipe, known)
        model.__dict__ |= {"cost": cost, "_fit": Fit(self.training, self.contests, recipe, records)}
        return model


def fits_together(
    step: ProgramEstimator, costs: list[object], folds: Iterator[Fold]
) -> Iterator[tuple[Fold, list[Fitter]]]:
    """Each fold, with the way to its fitted estimator at each cost."""

    def alone(fold: Fold, cost: object) -> ProgramEstimator:
        return fold.fit(clone(step).set_params(cost=cost))

    usable = sorted({float(c) for c in costs if isinstance(c, Real) and 0 < float(c) < np.inf})
    if step.edits or not usable:
        for fold in folds:
            yield fold, [partial(alone, fold, cost) for cost in costs]
        return
    # With gamma="scale", each fold has a kernel of its own.
    for _, alike in groupby((_ready(step, fold) for fold in folds), lambda one: one.recipe.kernel):
        group = list(alike)
        records = _records(group, usable) if goes_together(group[0].recipe) else {}
        for place, ready in enumerate(group):
            yield (
                ready.fold,
                [
                    partial(ready.fitted, cost, records[cost][place])
                    if isinstance(cost, float | int) and cost in records
                    else partial(alone, ready.fold, cost)
                    for cost in costs
                ],
            )


def _ready(step: ProgramEstimator, fold: Fold) -> _Ready:
    model, given = clone(step).set_params(cost=1.0), {"sample_weight": None, "side": None}
    training, recipe = model._prepare(fold.X, fold.y, **given | fold.arguments)
    return _Ready(fold, model, training, contests_of(training.scheme, training.classes), recipe)


def _records(group: list[_Ready], costs: list[float]) -> dict[float, list[list[Record | None]]]:
    """For each cost, each fold's records. Each fit has a time limit of its own."""
    together = Together([(ready.training, ready.contests) for ready in group], group[0].recipe)
    records, limit = {}, len(group) * time_limit_of(group[0].recipe)
    with suppress(OutOfTime):
        for cost in costs:
            records[cost] = together.records(group[0].at(cost), Job(time_limit=limit))
    return records
