"""One comparison of a computed value with what a source says."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

import formulations as fm

# Two values that should be equal may differ by this much.
AGREEMENT = 1e-6


@dataclass(frozen=True)
class Finding:
    """With a ``note``, the source is in error, and ``passed`` compares with the exact value."""

    quantity: str
    published: Any
    computed: Any
    passed: bool
    note: str = ""

    @property
    def verdict(self) -> str:
        if not self.passed:
            return "MISMATCH"
        return "explained" if self.note else "match"


def shown(value: Any) -> str:
    """A number, a text or nested lists of them, with numbers to six decimals."""
    if isinstance(value, str):
        return str(value)
    if np.ndim(value):
        return f"[{', '.join(map(shown, value))}]"
    return f"{round(float(value), 6) + 0.0:.10g}"


def same_function(quantity: str, first: fm.Solution, second: fm.Solution) -> Finding:
    """The claim that two solutions have one f on the rows of the first."""
    X = first.program.X
    difference = np.abs(first.decision_function(X) - second.decision_function(X)).max()
    return Finding(f"{quantity}: largest change in f", 0, difference, difference <= AGREEMENT)


def rising(quantity: str, values: list[Any]) -> Finding:
    """The claim that each value exceeds the one before."""
    return Finding(quantity, "rises", values, all(a < b for a, b in pairwise(values)))
