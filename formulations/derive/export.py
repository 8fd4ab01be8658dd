"""A program as an ordinary CVXPY problem that shares nothing with it."""

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import reshape
from formulations.core.model import Primal
from formulations.core.rows import Statement
from formulations.core.symbols import Points, Table, stacked
from formulations.core.trees import N, Node, fresh, rewrite, swapping
from formulations.kernels.features import coordinates
from formulations.kernels.gram import Gram


def plain(node: Node) -> cp.Expression | None:
    """The ordinary CVXPY constant for one of this package's own, or else None."""
    if isinstance(node, Gram):
        return cp.psd_wrap(cp.Constant(node.value, node.name()))
    return cp.Constant(node.value, node.name()) if isinstance(node, Table) else None


def exported(program: Statement) -> cp.Problem:
    """The rows with new variables. A kernel's coordinates are written down for the purpose."""
    model = program.model
    pairs: list[tuple[Node, cp.Expression]] = [
        (variable, fresh(variable, variable.attributes)) for variable in program.variables
    ]
    if isinstance(model, Primal) and model.X.kernel:
        pairs += _in_coordinates(program, model)
    swap = swapping(pairs)

    def copy(item: N) -> N:
        return rewrite(item, lambda node: plain(node) if swap(node) is None else swap(node))

    items = ((row.name, row.item) for row in program.rows)
    rows = [copy(item).set_label(name) for name, item in items if isinstance(item, cp.Constraint)]
    sense = cp.Minimize if program.sense > 0 else cp.Maximize
    return cp.Problem(sense(copy(program.goal.expr)), rows)


def _in_coordinates(program: Statement, model: Primal) -> list[tuple[Node, cp.Expression]]:
    """Each table's coordinates in the span of all of them, and a slope of that length."""
    assert model.X.kernel is not None
    others = (node for node in program.nodes if isinstance(node, Points) and node is not model.X)
    tables = [model.X, *others]
    rows = coordinates(model.X.kernel, stacked(tables))[1]
    blocks = np.split(rows, np.cumsum([table.shape[0] for table in tables[:-1]]))
    slope = cp.Variable((rows.shape[1], *model.slope.shape[1:]), model.slope.name())
    pairs: list[tuple[Node, cp.Expression]] = [(model.slope, slope)]
    pairs += [(t, cp.Constant(block, t.name())) for t, block in zip(tables, blocks, strict=True)]
    flattened = (n for n in program.nodes if isinstance(n, reshape) and n.args[0] is model.slope)
    return pairs + [(node, cp.vec(slope, order="F")) for node in flattened]
