"""One split of the rows, with a pipeline's earlier steps fitted to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags  # The first is documented, despite its name.

from formulations.core.inputs import Array
from formulations.core.reader import TableLike

Split: TypeAlias = tuple[Array, Array]
Scorer: TypeAlias = Callable[..., float]


@dataclass(frozen=True)
class Sample:
    """All the rows, the further arguments of ``fit``, and the way to score a fitted model.

    A scorer of the user's own ``needs_pipeline``, as it may look at any step. Any other is given
    only the last step, with held-out rows that were transformed once.
    """

    X: TableLike
    y: TableLike | None
    arguments: Mapping[str, object]
    scorer: Scorer
    needs_pipeline: bool = False

    def arguments_for(self, rows: Array) -> dict[str, object]:
        """The arguments of ``fit``, with those that have an entry for each row cut to these."""

        def cut(value: object) -> object:
            if isinstance(value, Mapping):
                return {name: cut(column) for name, column in value.items()}
            return _safe_indexing(value, rows) if _length(value) == _length(self.X) else value

        return {name: cut(value) for name, value in self.arguments.items()}

    @property
    def scores_with_weights(self) -> bool:
        """Whether the sample weights count in the score too, as they do in ``GridSearchCV``."""
        if self.arguments.get("sample_weight") is None:
            return False
        if accepts := getattr(self.scorer, "_accept_sample_weight", None):
            return bool(accepts())
        return "sample_weight" in signature(self.scorer).parameters


def _length(value: object) -> int | None:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape[0] if shape else None


def last_step(model: BaseEstimator, sample: Sample) -> tuple[str, BaseEstimator]:
    """The prefix of the last step's parameters, and that step. Without steps, the model itself."""
    # Under metadata routing the arguments name no step, and only the pipeline can share them out.
    if type(model) is Pipeline and all("__" in name for name in sample.arguments):
        name, step = model.steps[-1]
        return f"{name}__", step
    return "", model


@dataclass(frozen=True)
class Fold:
    """What the last step is fitted to, and the held-out rows on which it is scored."""

    X: TableLike
    y: TableLike | None
    arguments: dict[str, object]
    pipeline: Pipeline | None
    held_out: tuple[TableLike, TableLike | None]
    score_arguments: dict[str, object]
    scorer: Scorer

    @classmethod
    def of(cls, model: BaseEstimator, sample: Sample, split: Split) -> Self:
        X, X_test = (_safe_indexing(sample.X, rows) for rows in split)
        y, y_test = (None if sample.y is None else _safe_indexing(sample.y, r) for r in split)
        if get_tags(model).input_tags.pairwise:  # The columns stand for the training rows too.
            X, X_test = (_columns(table, split[0]) for table in (X, X_test))
        arguments, pipeline = sample.arguments_for(split[0]), None
        if prefix := last_step(model, sample)[0]:
            earlier = {k: v for k, v in arguments.items() if not k.startswith(prefix)}
            arguments = {k.removeprefix(prefix): arguments[k] for k in arguments.keys() - earlier}
            pipeline = clone(model).set_params(**{prefix.removesuffix("__"): "passthrough"})
            X = pipeline.fit_transform(X, y, **earlier)
            if not sample.needs_pipeline:
                X_test, pipeline = _transformed(pipeline, X_test), None
        weights = {}
        if sample.scores_with_weights:
            weights["sample_weight"] = _safe_indexing(sample.arguments["sample_weight"], split[1])
        return cls(X, y, arguments, pipeline, (X_test, y_test), weights, sample.scorer)

    def fit(self, step: BaseEstimator) -> BaseEstimator:
        """Fit the last step to the training rows."""
        return step.fit(self.X, self.y, **self.arguments)

    def score(self, step: BaseEstimator) -> float:
        """The score of the model that ends in this fitted step."""
        if self.pipeline is not None:
            *earlier, (name, _) = self.pipeline.steps
            step = Pipeline([*earlier, (name, step)])
        return float(self.scorer(step, *self.held_out, **self.score_arguments))


def _transformed(pipeline: Pipeline, X: TableLike) -> TableLike:
    return pipeline[:-1].transform(X) if len(pipeline) > 1 else X


def _columns(table: TableLike, chosen: Array) -> TableLike:
    return _safe_indexing(np.asarray(table) if isinstance(table, list) else table, chosen, axis=1)
