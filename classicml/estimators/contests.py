"""The training rows, their division into contests of one program each, and the count of votes."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from formulations.core.inputs import Array, Matrix

# A decision value this near zero is a drawn contest; rounding would otherwise pick the winner.
DRAW = 1e-9
# In place of a class's position: a class whose rows all have a weight of zero.
NO_CLASS = -1

Scheme = Literal["ovo", "ovr", "joint", "regression", "detection"]


class Contest(NamedTuple):
    """The task of one program. It names its classes by their positions, and holds no rows.

    A pair has both classes, and a class against the rest only ``positive``. A joint classifier,
    a regressor and a detector have neither.
    """

    name: Hashable
    negative: int | None = None
    positive: int | None = None


@dataclass(frozen=True, eq=False)
class Training:
    """The one checked copy of the training rows, which all contests share.

    Attributes
    ----------
    y : array
        The position of each row's class among ``classes``, or a regressor's numbers. A detector
        has zeros.
    classes : array
        The user's labels in sort order. A regressor and a detector have none.
    weights : array
        The sample weights, times the class weights.
    """

    X: Matrix
    y: Array
    classes: Array
    scheme: Scheme
    weights: Array
    columns: pd.Index | None
    index: pd.Index
    side: pd.DataFrame | None

    def rows_of(self, contest: Contest) -> Array:
        """The positions of the rows that take part in a contest, in row order."""
        if self.scheme == "ovo":
            return np.flatnonzero((self.y == contest.negative) | (self.y == contest.positive))
        if self.scheme == "joint":
            return np.flatnonzero(self.y != NO_CLASS)
        return np.arange(len(self.y))


def contests_of(scheme: Scheme, classes: Array) -> list[Contest]:
    """The contests, in the order of the columns of decision values."""
    labels = classes.tolist()
    if scheme == "ovo":
        pairs = combinations(range(len(labels)), 2)
        return [Contest((labels[i], labels[j]), i, j) for i, j in pairs]
    if scheme == "ovr":
        return [Contest(label, None, k) for k, label in enumerate(labels)]
    return [Contest(tuple(labels))]


def votes(decisions: Array, count: int) -> Array:
    """Each class's wins among the pairs, plus under half a win for its total decision value."""
    sides = _sides(count)
    by_pair = np.ascontiguousarray(decisions.T)
    outcomes = (by_pair > DRAW).view(np.int8) - (by_pair < -DRAW).view(np.int8)
    lead, total = sides @ outcomes, sides @ by_pair  # The lead is the wins less the losses.
    return ((count - 1 + lead) / 2 + total / (4 * (1 + np.abs(total)))).T


@cache
def _sides(count: int) -> sp.csr_array:
    """For each class (down) and pair (across): +1 if f is positive for it, and -1 if negative."""
    classes = np.concatenate(np.triu_indices(count, 1))
    pairs = np.arange(len(classes) // 2)
    signs = np.repeat(np.array([-1, 1], np.int32), len(pairs))
    return sp.csr_array((signs, (classes, np.tile(pairs, 2))))
