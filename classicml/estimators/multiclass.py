"""Many classes as several two-class problems, and their decision values combined again."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from formulations.core.inputs import Array

# A decision value this near zero is a drawn contest; rounding would otherwise pick the winner.
DRAW = 1e-9


@dataclass(frozen=True)
class Contest:
    """One two-class problem: its name, the rows that take part, and their labels in it."""

    name: Hashable
    rows: Array | slice
    labels: Array


def contests(y: Array, classes: Array, scheme: str) -> list[Contest]:
    """One problem for each pair of classes ("ovo"), or for each class against the rest ("ovr")."""
    if scheme not in ("ovo", "ovr"):
        raise ValueError(f"multiclass must be 'ovo' or 'ovr', but is {scheme!r}.")
    if scheme == "ovr" and len(classes) > 2:
        return [Contest(label, slice(None), y == label) for label in classes.tolist()]
    found = []
    for pair in combinations(classes.tolist(), 2):
        member = (y == pair[0]) | (y == pair[1])
        rows = slice(None) if member.all() else np.flatnonzero(member)
        found.append(Contest(pair, rows, y[rows]))
    return found


def votes(decisions: Array, count: int) -> Array:
    """Each class's wins among the pairs, plus under half a win for its total decision value."""
    first, second = np.eye(count)[np.transpose(list(combinations(range(count), 2)))]
    share = (1 + np.sign(decisions) * (np.abs(decisions) > DRAW)) / 2
    total = decisions @ (second - first)
    return share @ second + (1 - share) @ first + total / (4 * (1 + np.abs(total)))
