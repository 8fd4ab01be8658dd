"""What each index runs over, inferred from the declared model and the shape of the formulas."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.core.symbols import Points
from formulations.printing.entries import entry
from formulations.printing.indices import Counter, Index, Positions
from formulations.printing.terms import Entry, Over, Term, over, subterms, times

# "n" for observations, "p" for columns, "K" for classes, "h" for coordinates in a kernel's space.
Axis: TypeAlias = str


@dataclass(frozen=True, eq=False)
class Range:
    """The positions that a counter's letter stands for, out of ``size`` along an axis.

    If ``direct``, the letter itself is the subscript wherever the counter is used.
    """

    axis: Axis | None
    size: int
    positions: Positions
    direct: bool

    @property
    def is_complete(self) -> bool:
        return self.positions.size == self.size


class Axes:
    """The axis along each dimension of each array. Arrays that share an index share its axis."""

    def __init__(self, program: Statement) -> None:
        data, model = program.data, program.model
        self._known: dict[tuple[int, int], Axis] = {}
        self._links: list[list[tuple[cp.Expression, int]]] = []
        declared: list[tuple[cp.Expression, str]] = [
            (model.X, "n"),
            (data.y_symbol, "nK"),
            (data.weight_symbol, "n"),
        ]
        if isinstance(model, Primal):
            declared += [(model.slope, "hK" if model.X.kernel else "pK"), (model.intercept, "K")]
        for array, axes in declared:
            self._known |= {(id(array), d): axis for d, axis in enumerate(axes[: array.ndim])}
        if not isinstance(model, Primal):
            c, X = model.coefficients, model.X
            self.learn(over("Σ", c.shape, lambda at: times(entry(c, at), Entry(X, at[:1]))))

    def of(self, array: cp.Expression, dimension: int) -> Axis | None:
        if isinstance(array, Points) and dimension == 1:
            return "h" if array.kernel else "p"
        return self._known.get((id(array), dimension))

    def learn(self, term: Term) -> None:
        """Link the dimensions that one index visits alike, and spread what is known of them."""
        for binder in subterms(term):
            for counter in binder.counters if isinstance(binder, Over) else ():
                alike = defaultdict(list)
                for array, dimension, index in _uses(counter, binder):
                    key = array.shape[dimension], index.counters, index.positions.tobytes()
                    alike[key].append((array, dimension))
                self._links += alike.values()
        while found := {
            (id(array), dimension): axis
            for link in self._links
            if (axis := next(filter(None, (self.of(*place) for place in link)), None))
            for array, dimension in link
            if not self.of(array, dimension)
        }:
            self._known |= found

    def range(self, counter: Counter, body: Term) -> Range:
        """The positions that all arrays in the body agree on, or else 1 to the counter's size."""
        uses = sorted(_uses(counter, body), key=lambda use: not self.of(*use[:2]))
        in_order = Index((counter,), np.arange(counter.size))
        if uses and all(index.equals(uses[0][2]) for *_, index in uses):
            array, dimension, index = uses[0]
            positions = np.unique(index.positions)
            in_place = not counter.ordered or np.array_equal(positions, index.positions)
            if index.counters == (counter,) and positions.size == counter.size and in_place:
                return Range(self.of(array, dimension), array.shape[dimension], positions, True)
        axes = (
            self.of(array, dimension)
            for array, dimension, index in uses
            if index.equals(in_order) and array.shape[dimension] == counter.size
        )
        return Range(next(axes, None), counter.size, in_order.positions, False)


def _uses(counter: Counter, body: Term) -> Iterator[tuple[cp.Expression, int, Index]]:
    for term in subterms(body):
        if isinstance(term, Entry):
            for dimension, index in enumerate(term.at):
                if index and counter in index.counters:
                    yield term.array, dimension, index
