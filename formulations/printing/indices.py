"""Positions in an array that depend on running indices, before those have letters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.intp]
_SERIALS = count()


@dataclass(frozen=True, order=True)
class Counter:
    """The running index of a Σ or a ∀. It is ``ordered`` if it lists a vector's entries."""

    serial: int = field(default_factory=_SERIALS.__next__)
    size: int = 1
    ordered: bool = False


@dataclass(frozen=True, eq=False)
class Index:
    """A position for each value of the counters. ``positions`` has one axis for each counter."""

    counters: tuple[Counter, ...]
    positions: Positions

    @classmethod
    def running(cls, size: int, ordered: bool = False) -> Index:
        """A new counter that visits each position."""
        return cls((Counter(size=size, ordered=ordered),), np.arange(size))

    def equals(self, other: Index | None) -> bool:
        if other is None:
            return False
        return self.counters == other.counters and np.array_equal(self.positions, other.positions)

    def moved(self, by: int) -> Index:
        return Index(self.counters, self.positions + by)

    @property
    def can_regroup(self) -> bool:
        """Whether one counter drives this index, and its values may be visited in any order."""
        return len(self.counters) == 1 and not self.counters[0].ordered

    def substituted(self, counter: Counter, values: Index) -> Index:
        """This index, where the counter takes only the given values."""
        if counter not in self.counters:
            return self
        own = [values if c == counter else Index((c,), np.arange(c.size)) for c in self.counters]
        return look_up(self.positions, own)


At = tuple[Index, ...]
FIRST = Index((), np.array(0))


class Regroup(Exception):
    """Asks the Σ or ∀ that owns a counter to start again, once for each group of its values."""

    def __init__(self, counter: Counter, groups: Iterable[Index]) -> None:
        self.counter, self.groups = counter, list(groups)


def counters_of(at: Iterable[Index]) -> tuple[Counter, ...]:
    return tuple(dict.fromkeys(counter for index in at for counter in index.counters))


def look_up(table: Positions, at: Sequence[Index]) -> Index:
    """The index ``table[at]``, with only the counters that it depends on."""
    axes, table = _varying(table)
    counters = sorted(counters_of(at[axis] for axis in axes))
    spread = [
        at[axis].positions.reshape([c.size if c in at[axis].counters else 1 for c in counters])
        for axis in axes
    ]
    axes, positions = _varying(np.asarray(table[tuple(spread)]))
    return Index(tuple(counters[axis] for axis in axes), positions.astype(np.intp))


def _varying(table: Positions) -> tuple[list[int], Positions]:
    """The axes along which the table changes, and the table without the others."""
    axes = [axis for axis, stride in enumerate(table.strides) if stride]
    axes = [axis for axis in axes if np.diff(table, axis=axis).any()]
    kept = tuple(slice(None) if axis in axes else 0 for axis in range(table.ndim))
    return axes, np.asarray(table[kept])


def broadcast(at: At, shape: tuple[int, ...]) -> At:
    """The entry of an array of this shape that broadcasting pairs with entry ``at``."""
    pairs = zip(at[len(at) - len(shape) :], shape, strict=True)
    return tuple(FIRST if size == 1 and index.positions.any() else index for index, size in pairs)


def locate(index: Index, sizes: Sequence[int]) -> tuple[int, Index] | None:
    """The block that holds the index and its place there, among blocks laid end to end.

    An index that crosses blocks is regrouped by block. If it cannot be, the result is None.
    """
    starts = np.cumsum([0, *sizes])
    blocks = np.searchsorted(starts, index.positions, side="right") - 1
    first, *others = found = np.unique(blocks)
    if not others:
        return int(first), index.moved(-starts[first])
    if index.can_regroup:
        groups = (np.flatnonzero(blocks == block) for block in found)
        raise Regroup(index.counters[0], (look_up(g, [Index.running(g.size)]) for g in groups))
    return None
