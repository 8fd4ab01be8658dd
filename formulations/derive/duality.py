"""Crossing between a primal and its dual."""

from typing import TypeVar

from formulations.core.rows import Statement

S = TypeVar("S", bound=Statement)


def other_side(program: S) -> S:
    """The dual of a convex primal, or the primal of a dual."""
    raise NotImplementedError
