"""Finding the constants and parameters that a program's rows hold."""

from collections.abc import Iterable, Iterator

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import HuberAtom, Unstored, given_name
from formulations.core.inputs import dense
from formulations.core.rows import Statement
from formulations.core.trees import Node, walk
from formulations.errors import NotApplicable


def among(nodes: Iterable[Node]) -> Iterator[cp.Expression]:
    """The constants and parameters among some nodes, and in the threshold of any huber."""
    for node in nodes:
        if isinstance(node, cp.Constant | cp.Parameter):
            yield node
        elif isinstance(node, HuberAtom):
            yield from among(walk([node.M]))


def constants(program: Statement) -> list[cp.Expression]:
    """Each constant and parameter of the rows, once."""
    return list(dict.fromkeys(among(program.nodes)))


def named(program: Statement, key: str | cp.Expression) -> list[cp.Expression]:
    """The leaves of the rows that are this one, or that have this name and so one value.

    Raises
    ------
    NotApplicable
        If there are none, or if they are data.
    """
    if not isinstance(key, str | cp.Constant | cp.Parameter):
        raise TypeError(f"Give a constant or a parameter, or its name, not a {type(key).__name__}.")
    held, name = constants(program), key if isinstance(key, str) else key.name()
    found = [c for c in held if (given_name(c) == key if isinstance(key, str) else c is key)]
    if any(isinstance(leaf, Unstored) for leaf in found):
        raise NotApplicable(f"{name!r} is data, not a constant that can vary. Build a new program.")
    if not found:
        names = {given_name(leaf) for leaf in held if not isinstance(leaf, Unstored)}
        if name not in names and isinstance(program.symbols.get(name), cp.Constant | cp.Parameter):
            raise NotApplicable(
                f"The edits have replaced every row that held {name}, so each value would give the "
                f"same fit. Write the new row with p.{name}."
            )
        known = ", ".join(sorted(map(repr, names - {None}))) or "none"
        raise NotApplicable(
            f"No row holds the constant or parameter {name!r}. Those with a name are: {known}."
        )
    if not all(np.array_equal(dense(leaf.value), dense(found[0].value)) for leaf in found[1:]):
        raise NotApplicable(f"Several constants are called {name!r}. Give the object itself.")
    return found
