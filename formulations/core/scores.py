"""Products of the slope with rows of X that a user has written into a row as plain numbers."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core.cvxpy_api import MulExpression
from formulations.core.inputs import Array, Matrix
from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.core.trees import Node, numbers

# Two entries are the same if they differ by this share: a few roundings.
SAME = 4 * np.finfo(float).eps


def as_scores(program: Statement, node: Node) -> cp.Expression | None:
    """The node in terms of X @ w, if it is like ``(y[:, None] * X) @ w`` or ``X[y > 0] @ w``."""
    model, data = program.model, program.data
    if not isinstance(model, Primal) or model.X.kernel or (matrix := _table(node, model)) is None:
        return None
    X, scores = model.X.array, model.X @ model.slope
    if sp.issparse(X) != sp.issparse(matrix):
        return None
    multiples: list[tuple[Array, cp.Expression]] = [(np.ones(data.n), scores)]
    if data.target.kind == "two classes":
        multiples.append((data.y, cp.multiply(data.y_symbol, scores)))
    multiples += [(-factors, -tree) for factors, tree in multiples]
    selections = [np.arange(data.n)]
    if data.target.kind.endswith("classes"):  # These say which of two equal rows is meant.
        selections += [np.flatnonzero(data.target.labels == label) for label in data.classes]

    for rows in selections:
        for factors, tree in multiples if len(rows) == matrix.shape[0] else ():
            if _equal(matrix, _scaled(X[rows], factors[rows])):
                return tree if len(rows) == data.n else tree[rows]
    for factors, tree in multiples:
        if (found := _rows_in(_scaled(X, factors), matrix)) is not None:
            return tree[found]
    if matrix.shape == X.shape:
        theirs, ours = _fingerprints(matrix), _fingerprints(X)
        factors = np.divide(theirs, ours, out=np.zeros(data.n), where=ours != 0)
        for exact in (np.round(factors), factors):
            if _equal(matrix, _scaled(X, exact)):
                return cp.multiply(exact if scores.ndim == 1 else exact[:, None], scores)
    return None


def _table(node: Node, model: Primal) -> Matrix | None:
    """The numbers whose rows the node multiplies by the slope, unless they are declared points."""
    if type(node) is not MulExpression or model.scored(node) is not None:
        return None
    left, right = node.args
    if left is model.slope and left.ndim == 1:
        left, right = right.T, left
    is_given = right is model.slope and left.ndim == 2 and left.is_constant()
    return numbers(left) if is_given and left.size and not left.parameters() else None


def _scaled(X: Matrix, factors: Array) -> Matrix:
    return sp.diags_array(factors) @ X


def _fingerprints(matrix: Matrix) -> Array:
    """A number for each row, which different rows are unlikely to share."""
    probe = 2 + np.cos(np.arange(matrix.shape[1]))
    # BLAS may round equal rows differently, by where they lie in the matrix.
    return matrix @ probe if sp.issparse(matrix) else np.einsum("ij,j", matrix, probe)


def _rows_in(X: Matrix, matrix: Matrix) -> Array | None:
    """Where each row of the matrix is in X. Repeats of a row go to its copies in turn."""
    theirs, ours = _fingerprints(matrix), _fingerprints(X)
    order, their_order = np.argsort(ours, kind="stable"), np.argsort(theirs, kind="stable")
    wanted = theirs[their_order]
    first, end = (np.searchsorted(ours[order], wanted, side) for side in ("left", "right"))
    if (first == end).any():
        return None
    repeats = np.arange(len(wanted)) - np.searchsorted(wanted, wanted)
    rows = np.empty(len(wanted), int)
    rows[their_order] = order[first + repeats % (end - first)]
    return rows if _equal(matrix, X[rows]) else None


def _equal(first: Matrix, second: Matrix) -> bool:
    return bool((abs(first - second) - SAME * abs(first)).max() <= 0)
