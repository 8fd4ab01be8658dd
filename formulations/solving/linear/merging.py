"""The linear fast path: the same program on the rows near the margin, and centroids of the rest.

Replacing a group of one class's rows by their weighted centroid relaxes the program, because the
hinge is convex. If no group has rows on both sides of the margin, the hinge is linear across each
group and nothing was lost: the optimum of the small program is the optimum of the whole.
"""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.index import special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum

from formulations.core.data import Data
from formulations.errors import NotCertified
from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.numerics.smoothing import SmoothedHinge
from formulations.numerics.standard import is_integer
from formulations.numerics.whole import Answer, solve_whole
from formulations.core.rows import Statement
from formulations.core.symbols import Table, counted
from formulations.core.trees import Node, Rule, mentions, rewrite, variables

# Merging pays from this many rows, and this many for each column.
MIN_ROWS, MIN_ROWS_PER_COLUMN = 400, 5
# The guess factorises a dense p x p matrix.
MAX_COLUMNS = 2000
# Rows kept apart in each round: so many for each coefficient, and so many more.
NEAR_PER_COLUMN, NEAR_EXTRA = 2, 40
MAX_ROUNDS = 60
# A row this close to the margin counts as lying on either side.
EITHER_SIDE = 1e-10
PER_ROW = ("margin", "slack")


def can_merge(program: Statement) -> bool:
    """Whether the program is large, and treats the rows of each class alike."""
    data, eps = program.data, program.symbols.get("eps")
    tall = data.n >= max(MIN_ROWS, MIN_ROWS_PER_COLUMN * data.p) and data.p <= MAX_COLUMNS
    if not (tall and program.has_original("margin")):
        return False
    if eps is None or not program.edited:
        return True
    others = [row.item for row in _without_slack(program).rows]
    return program.has_original("slack") and not any(mentions(item, eps) for item in others)


def _class_prices(node: Node, program: Statement) -> Array | None:
    """(a, b) if the node is a times the negative class's total slack plus b times the other's."""
    data, eps = program.data, program.symbols.get("eps")
    if not (isinstance(node, Sum) or type(node) is MulExpression) or node.shape != ():
        return None
    *factor, part = node.args
    chosen = part.key if isinstance(part, special_index) and part.args[0] is eps else slice(None)
    if (isinstance(chosen, slice) and part is not eps) or not all(map(_is_vector, factor)):
        return None
    if part is eps and not (factor or data.weighted):
        return np.ones(2)
    prices = np.bincount(
        np.arange(data.n)[chosen], factor[0].value if factor else None, minlength=data.n
    )
    positive = data.y > 0
    by_class = np.bincount(positive, prices, minlength=2) / data.class_totals
    alike = np.allclose(prices, by_class[positive.astype(int)] * data.weights, rtol=1e-9, atol=0)
    return by_class if alike else None


def _is_vector(node: Node) -> bool:
    return isinstance(node, cp.Constant) and node.ndim == 1


def _totals_rule(program: Statement, merged: Data | None, eps: Node) -> Rule:
    """Rewrites totals of slack for merged rows, or as zero if there are none."""

    def rule(node: Node) -> Node | None:
        if (prices := _class_prices(node, program)) is None:
            return None
        if merged is None:
            return cp.Constant(0.0)
        return (prices[(merged.y > 0).astype(int)] * merged.weights) @ eps

    return rule


def _without_slack(program: Statement) -> Statement:
    rule = _totals_rule(program, None, None)
    rows = [row for row in program.rows if row.name not in PER_ROW]
    return program.with_rows([replace(row, item=rewrite(row.item, rule)) for row in rows])


def _on_groups(program: Statement, groups: Array) -> Statement:
    """The program with each group of rows replaced by its centroid."""
    data, symbols = program.data, program.symbols
    totals = np.bincount(groups, data.weights)
    shares = data.weights / np.where(totals, totals, 1)[groups]
    averaging = sp.csc_array((shares, groups, np.arange(data.n + 1)))
    live = np.flatnonzero(totals)
    y = np.sign(averaging @ data.y)[live]
    merged = data.with_rows((averaging @ data.X)[live], y, totals[live])
    eps = cp.Variable(merged.n, "eps")
    swaps = {
        symbols["X"]: Table("X", merged.X),
        symbols["y"]: Table("y", y),
        symbols.get("eps"): eps,
    }

    def per_row(node: Node) -> Node | None:
        return Promote(node.args[0], (merged.n,)) if isinstance(node, Promote) else swaps.get(node)

    others = _totals_rule(program, merged, eps)
    rows = [
        replace(row, item=rewrite(row.item, per_row if row.name in PER_ROW else others))
        for row in program.rows
    ]
    return replace(program, data=merged, rows=tuple(rows), symbols=symbols | {"eps": eps})


def _guess(program: Statement, near: int, job: Job) -> Array:
    """Each row's shortfall 1 - y·f under a smoothed hinge, with the edits that it can see."""
    smoothed = job.memory.pop("smoothed", None) or SmoothedHinge(_skeleton(program), near)
    if "cost" in program.tuning:
        smoothed.at_cost(program.tuning["cost"], job)
    else:
        smoothed.at_budget(program.tuning["budget"], job)
    job.memory["smoothed"] = smoothed
    return smoothed.shortfall


def _skeleton(program: Statement) -> Statement:
    """The program without the rows that hold slack or integers."""

    def is_seen(item: Node) -> bool:
        discrete = counted(item) or any(map(is_integer, variables([item])))
        return not (discrete or mentions(item, program.symbols.get("eps")))

    unseen = [row for row in program.constraint_rows if not is_seen(row.item)]
    return _without_slack(program.with_rows([row for row in program.rows if row not in unseen]))


def _least_distinct(scores: Array, count: int) -> Array:
    """Whether each score is among the ``count`` least values. Copies of a row count once."""
    rounded = scores.astype(np.float32)
    distinct = np.unique(rounded)
    return rounded <= distinct[min(count, len(distinct)) - 1]


def _split(groups: Array, side: Array, apart: Array, shortfall: Array) -> Array:
    """Divide each group by ``side``, and give the rows marked ``apart`` groups of their own."""
    groups = 2 * groups + side
    keys = groups[apart] + 1j * shortfall[apart].astype(np.float32)
    groups[apart] = groups.max() + 1 + np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


def solve_merged(program: Statement, job: Job) -> Answer:
    """Solve on groups, and split those that straddle the margin until none does."""
    data, (w, b) = program.data, program.plane
    near, live = NEAR_PER_COLUMN * (data.p + 1) + NEAR_EXTRA, data.weights > 0
    shortfall = _guess(program, near, job)
    apart = _least_distinct(np.abs(shortfall), near)
    groups = _split((data.y > 0).astype(int), shortfall > 0, apart, shortfall)
    for _ in range(MAX_ROUNDS):
        job.step(f"solving on {groups.max() + 1} of {data.n} rows")
        small = _on_groups(program, groups)
        answer = solve_whole(small, job)
        scores = data.X @ answer.values[w]
        shortfall = (1 - data.y * answer.values[b]) - data.y * scores
        tolerance = EITHER_SIDE * min(1, np.ptp(scores)) + 4 * np.finfo(float).eps
        inside, outside = live & (shortfall > tolerance), live & (shortfall < -tolerance)
        straddles = (np.bincount(groups, inside) * np.bincount(groups, outside) > 0)[groups]
        if not straddles.any():
            return _on_all_rows(answer, program, groups, shortfall)
        offends = straddles & (
            inside != (np.bincount(groups, shortfall * data.weights) > 0)[groups]
        )
        apart = _least_distinct(np.abs(shortfall), near)
        apart[offends] |= offends.any() and _least_distinct(-np.abs(shortfall[offends]), near)
        groups = _split(groups, straddles & inside, apart, shortfall)
    raise NotCertified(f"The rows near the margin had not settled after {MAX_ROUNDS} rounds.")


def _on_all_rows(answer: Answer, program: Statement, groups: Array, shortfall: Array) -> Answer:
    """Share each group's multipliers among its rows, by weight."""
    weights, duals = program.data.weights, dict(answer.duals)
    totals = np.bincount(groups, weights)
    for name in set(PER_ROW) & set(duals):
        rates = np.zeros(len(totals))
        rates[totals > 0] = duals[name] / totals[totals > 0]
        duals[name] = rates[groups] * weights
    values = {v: value for v, value in answer.values.items() if v.name() != "eps"}
    if "eps" in program.symbols:
        values[program.symbols["eps"]] = np.maximum(shortfall, 0)
    return replace(answer, values=values, duals=duals)
