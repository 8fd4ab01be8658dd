"""The scores of settings that differ only in their cost, or only in their k."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import TypeAlias, TypeVar

import joblib
from sklearn.base import BaseEstimator, clone

from classicml.estimators.base import ProgramEstimator
from classicml.neighbours.base import KNN
from classicml.neighbours.neighbourhood import Neighbourhood
from classicml.neighbours.search import Search, Visitor
from classicml.tuning.folds import Fold, Sample, Split, last_step
from formulations.core.inputs import Matrix
from formulations.errors import FormulationError

T = TypeVar("T")
Refusal: TypeAlias = FormulationError | ValueError
# The score of one setting in one fold, or why it has none.
Outcome: TypeAlias = float | Refusal

# The neighbourhoods of a fold are kept for the next k while they have at most this many entries.
KEPT_NEIGHBOURS = 2**23


@dataclass(frozen=True)
class Sweep:
    """A model, and the values that one parameter of its last step is to take.

    Attributes
    ----------
    parameter : "cost", "k" or None
        None if the model has neither. The sweep is then the model as it is.
    places : list of int
        For each value, the place of its setting in the whole search.
    """

    model: BaseEstimator
    parameter: str | None
    values: list[object] = field(default_factory=list)
    places: list[int] = field(default_factory=list)


def swept_parameter(step: BaseEstimator) -> str | None:
    """The parameter whose values can share their work."""
    if isinstance(step, KNN):
        return "k"
    return "cost" if isinstance(step, ProgramEstimator) and hasattr(step, "cost") else None


def joins_folds(sweep: Sweep, sample: Sample) -> bool:
    """Whether the folds of a sweep are best given to one worker together."""
    return sweep.parameter == "cost" and not last_step(sweep.model, sample)[1].edits


def run_sweep(sweep: Sweep, sample: Sample, splits: list[Split]) -> list[list[Outcome]]:
    """For each of these splits, the outcome of each value."""
    step = last_step(sweep.model, sample)[1]
    folds = (Fold.of(sweep.model, sample, split) for split in splits)
    try:
        if sweep.parameter == "cost":
            return _over_costs(step, sweep.values, folds)
        if sweep.parameter == "k":
            return [_over_ks(step, sweep.values, fold, sample) for fold in folds]
        return [[_fit_and_score(clone(step), fold)] * len(sweep.values) for fold in folds]
    except (FormulationError, ValueError) as refusal:  # It comes from what the values share.
        return [[refusal.with_traceback(None)] * len(sweep.values)] * len(splits)


def _or_refusal(attempt: Callable[[], T]) -> T | Refusal:
    try:
        return attempt()
    except (FormulationError, ValueError) as refusal:
        refusal.__context__ = refusal.__cause__ = None
        return refusal.with_traceback(None)  # The frames would keep the fold's rows alive.


def _fit_and_score(step: BaseEstimator, fold: Fold) -> Outcome:
    return _or_refusal(lambda: fold.score(fold.fit(step)))


def _over_costs(
    step: ProgramEstimator, costs: list[object], folds: Iterator[Fold]
) -> list[list[Outcome]]:
    """Every cost in every fold. One that a fold has refused is not tried again."""
    from classicml.tuning.costs import fits_together  # It imports CVXPY.

    outcomes: list[list[Outcome]] = []
    for fold, fits in fits_together(step, costs, folds):
        earlier = outcomes[-1] if outcomes else [0.0] * len(costs)
        outcomes.append(
            [
                last if isinstance(last, Exception) else _or_refusal(partial(_scored, fit, fold))
                for fit, last in zip(fits, earlier, strict=True)
            ]
        )
    return outcomes


def _scored(fit: Callable[[], BaseEstimator], fold: Fold) -> float:
    return fold.score(fit())


def _over_ks(step: KNN, ks: Iterable[object], fold: Fold, sample: Sample) -> list[Outcome]:
    """The neighbours for the largest k include those for every smaller one, so search once."""
    model = fold.fit(clone(step).set_params(k=1))
    usable = [int(k) for k in ks if isinstance(k, Integral) and int(k) <= len(model._index)]
    search = model._search = _SharedSearch(model._search, max(usable, default=1))
    if not sample.needs_pipeline:  # Only a scorer of the user's own can ask about other rows.
        held_out = model._read(fold.held_out[0])
        model._read, search.key = lambda X: held_out, lambda queries: "held out"

    def score(k: object) -> float:
        model.k = k  # On a small fold, set_params would take as long as the votes.
        return fold.score(model)

    return [_or_refusal(partial(score, k)) for k in ks]


class _SharedSearch:
    """A search that finds ``most`` neighbours, and answers the same queries again from memory."""

    def __init__(self, search: Search, most: int) -> None:
        self.search, self.most = search, most
        self.key: Callable[[Matrix], str] = joblib.hash
        self.found: dict[str, list[Neighbourhood]] = {}

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "search"), name)

    def visit(self, queries: Matrix, k: int, visitor: Visitor) -> None:
        if k > self.most:
            return self.search.visit(queries, k, visitor)
        if (key := self.key(queries)) in self.found:
            for near in self.found[key]:
                visitor(near)
            return None
        blocks: list[Neighbourhood] = []
        sizes: list[int] = []

        def keep(near: Neighbourhood) -> None:
            sizes.append(near.points.size)
            if sum(sizes) <= KEPT_NEIGHBOURS:
                blocks.append(near)
            visitor(near)

        self.search.visit(queries, self.most, keep)
        if len(blocks) == len(sizes):
            self.found[key] = blocks
        else:  # So many rows tie that each k must search for itself.
            self.most = 0
        return None
