"""What happens to an edit on its way into a program, so that it means what it seems to."""

from typing import Any, TypeVar

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.features import Factor
from formulations.kernels import dense
from formulations.rows import Statement
from formulations.symbols import Points
from formulations.trees import Node, rewrite, walk

S = TypeVar("S", bound=Statement)

RESERVED = ("beta", "beta0", "M", "w", "b", "eps", "alpha", "lam")


def constraint(program: Statement, item: Any) -> Node:
    if not isinstance(item, cp.Constraint):
        raise TypeError(f"Expected one CVXPY constraint, such as p.eps <= 1, not {type(item)}.")
    return _admitted(program, item)


def objective(program: Statement, item: Any) -> Node:
    if not isinstance(item, cp.Minimize | cp.Maximize):
        raise TypeError(f"Expected cp.Minimize(...) or cp.Maximize(...), not {type(item)}.")
    return _admitted(program, item)


def penalty(program: Statement, item: Any) -> Node:
    if not (isinstance(item, cp.Expression) and item.is_scalar()):
        raise TypeError("A penalty must be a scalar CVXPY expression, such as cp.norm1(p.w).")
    return _admitted(program, item)


def _admitted(program: Statement, item: Node) -> Node:
    """Refuse foreign symbols and NaN, and give the training data its own names."""

    def rule(node: Node) -> Node | None:
        if isinstance(node, cp.Variable):
            _require_own(program, node)
        if type(node) is not cp.Constant:
            return None
        if not np.isfinite(node.value.data if sp.issparse(node.value) else node.value).all():
            raise ValueError("The row holds NaN or infinity. To set no bound, leave the row out.")
        known = (program.symbols.get(name) for name in ("X", "y"))
        return next((table for table in known if table is not None and _same(table, node)), None)

    return rewrite(item, rule)


def _require_own(program: Statement, variable: cp.Variable) -> None:
    name = variable.name()
    if name in (*RESERVED, *program.symbols) and variable is not program.symbols.get(name):
        raise ValueError(
            f"The variable {name!r} is not this program's. Take symbols from the program that "
            "you are editing, and give your own variables other names."
        )


def _same(table: Node, constant: Node) -> bool:
    first, second = table.value, constant.value
    alike = table.shape == constant.shape and sp.issparse(first) == sp.issparse(second)
    return alike and not (first != second).sum()


def with_points_in_basis(program: S) -> S:
    """A kernel primal whose factor of K also spans the points that its rows evaluate f at.

    The optimum is a combination of K(·, z) over the observations *and* those points.
    """
    data = program.data
    nodes = walk(row.item for row in program.rows)
    points = [node for node in nodes if isinstance(node, Points)]
    if not isinstance(data.features, Factor) or all(isinstance(p, _Joined) for p in points):
        return program
    as_data = sp.csr_array if sp.issparse(data.inputs.X) else dense
    tables = [data.inputs.X, *(as_data(node.inputs) for node in points)]
    features, coordinates = Factor.spanning(data.features.kernel, *tables)
    X, *blocks = np.split(coordinates, np.cumsum([table.shape[0] for table in tables[:-1]]))
    swaps = {old: _Joined(old.inputs, new) for old, new in zip(points, blocks, strict=True)}
    return program.on_columns(X, swaps, features=features)


class _Joined(Points):
    """Points that the basis spans."""
