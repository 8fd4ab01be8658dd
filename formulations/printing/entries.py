"""The entry of any CVXPY expression at a tuple of indices, as a formula."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core import cvxpy_api as api
from formulations.core.inputs import Matrix
from formulations.derive.dual.lagrangian import kernel_form
from formulations.kernels.gram import Gram
from formulations.printing.indices import (
    At,
    Index,
    Regroup,
    broadcast,
    counters_of,
    locate,
    look_up,
)
from formulations.printing.terms import (
    ONE,
    ZERO,
    Entry,
    Number,
    Over,
    Term,
    apply,
    divided,
    minus,
    number,
    over,
    plus,
    power,
    times,
)


def _relative_entropy(x: Term, y: Term) -> Term:
    return times(x, apply("log", x if y == ONE else apply("over", x, y)))


# Atoms that act on each entry alone, as formulas in the entries of their arguments.
ENTRYWISE: dict[type, Callable[..., Term]] = {
    api.AddExpression: plus,
    api.NegExpression: minus,
    api.multiply: times,
    api.DivExpression: divided,
    cp.entr: lambda x: minus(times(x, apply("log", x))),
    cp.rel_entr: _relative_entropy,
    cp.kl_div: lambda x, y: plus(_relative_entropy(x, y), minus(x), y),
    cp.logistic: lambda x: apply("log", plus(ONE, apply("exp", x))),
    cp.log1p: lambda x: apply("log", plus(ONE, x)),
    cp.xexp: lambda x: times(x, apply("exp", x)),
}
# The usual names of functions, where CVXPY's classes have others.
FUNCTIONS = {
    "maximum": "max",
    "minimum": "min",
    "cumsum": "running sum",
    "real": "Re",
    "imag": "Im",
    "diag_vec": "diag",
    "log_det": "log det",
    "lambda_max": "largest eigenvalue",
    "sigma_max": "spectral",
    "normNuc": "nuclear",
    "MatrixFrac": "inverse form",
}
BINDERS = {api.Sum: "Σ", cp.Prod: "Π", cp.max: "max", cp.min: "min"}
ORDERS = {cp.norm1: 1, cp.norm_inf: np.inf}
REARRANGING = (api.index, api.special_index, api.reshape, api.diag_mat, cp.upper_tri)


def entry(node: cp.Expression, at: At) -> Term:
    """The formula for one entry of the node. ``at`` is broadcast to the node's shape."""
    at = broadcast(at, node.shape)
    if not isinstance(node, api.Atom):
        return _leaf(node, at)
    for rule in (_over_classes, _entrywise, _rearranged, _stacked, _product, _reduced):
        if (term := rule(node, at)) is not None:
            return term
    return Entry(node, at, _function(node)) if at else _function(node)


def whole(node: cp.Expression) -> Term:
    """The formula for all of the node: a symbol, or the family of its entries."""
    if not node.size:
        return apply("tuple")
    return _family(node.shape, lambda at: entry(node, at))


def norm(shape: tuple[int, ...], write: Callable[[At], Term], p: float) -> Term:
    """The p-norm of the entries that ``write`` gives, spelt out."""
    if p in (1, np.inf):
        return over("Σ" if p == 1 else "max", shape, lambda at: apply("abs", write(at)))

    def raised(at: At) -> Term:
        return power(write(at) if p == 2 or p < 1 else apply("abs", write(at)), number(p))

    return power(over("Σ", shape, raised), number(1 / p))


def _family(shape: tuple[int, ...], write: Callable[[At], Term]) -> Term:
    at = tuple(Index.running(size, ordered=True) for size in shape)
    body = write(at)
    if (
        isinstance(body, Entry)
        and body.array.shape == shape
        and all(map(Index.equals, at, body.at))
    ):
        return body.written or Entry(body.array)
    return Over("family", counters_of(at), body) if at else body


def _function(node: api.Atom) -> Term:
    """An atom without a formula of its own, as a function of its arguments and settings."""
    if isinstance(node, api.PerspectiveAtom):
        return apply("perspective", whole(node.f), whole(node.args[0]))
    is_plain = node.args[0].ndim == 1 and not getattr(node, "k", 0)  # No axis or offset to show.
    # CVXPY declares that get_data returns None, but atoms return their settings.
    given: list[cp.Expression | float] = [] if is_plain else node.get_data() or []  # type: ignore[func-returns-value]
    settings = [cp.Expression.cast(s) for s in given if type(s) in (int, float, cp.Constant)]
    return apply(_name(node), *map(whole, [*node.args, *settings]))


def _name(node: cp.Expression) -> str:
    name = type(node).__name__
    return FUNCTIONS.get(name, name.removesuffix("Approx").removesuffix("Atom").lower())


def _leaf(node: cp.Expression, at: At) -> Term:
    if isinstance(node, Gram):
        first, second = (locate(index, [t.shape[0] for t in node.tables]) for index in at)
        if first and second:
            rows = (Entry(node.tables[table], (row, None)) for table, row in (first, second))
            signs = [] if node.signs is None else [Entry(node.signs, (index,)) for index in at]
            return times(*signs, apply("kernel", *rows))
    values = literal(node)
    if values is not None and values.min() == values.max():
        return number(float(values.min()))
    return Entry(node, at)


def literal(node: cp.Expression) -> Matrix | None:
    """The numbers of a real constant that has no name."""
    if type(node) is cp.Constant and not api.given_name(node) and node.is_real():
        return node.value if sp.issparse(node.value) else np.asarray(node.value)
    return None


def _over_classes(node: api.Atom, at: At) -> Term | None:
    """A quadratic form in K for each column of a matrix, as one sum."""
    if not isinstance(node, api.AddExpression) or (form := kernel_form(node)) is None:
        return None
    v, gram = form
    return over("Σ", v.shape[1:], lambda k: _quadratic_form(lambda i: entry(v, i + k), gram))


def _entrywise(node: api.Atom, at: At) -> Term | None:
    is_real_part = isinstance(node, cp.conj | cp.real) and node.args[0].is_real()
    if is_real_part or isinstance(node, api.Promote | api.broadcast_to | api.Wrap):
        return entry(node.args[0], at)
    if isinstance(node, api.Power):
        return power(entry(node.args[0], at), whole(node.p))
    if isinstance(node, api.HuberAtom):
        return apply("huber", entry(node.args[0], at), whole(node.M))
    if type(node) in ENTRYWISE:
        return ENTRYWISE[type(node)](*(entry(arg, at) for arg in node.args))
    if isinstance(node, api.Elementwise | cp.conj | cp.real | cp.imag):
        return apply(_name(node), *(entry(arg, at) for arg in node.args))
    return None


def _rearranged(node: cp.Expression, at: At) -> Term | None:
    """An atom that only moves entries. Applying it to their coordinates shows where each goes."""
    if isinstance(node, api.transpose):
        axes = np.arange(node.ndim)[::-1] if node.axes is None else np.mod(node.axes, node.ndim)
        return entry(node.args[0], tuple(at[axis] for axis in np.argsort(axes)))
    if not isinstance(node, REARRANGING):
        return None
    source = node.args[0]
    if isinstance(node, api.reshape) and node.ndim == 1 < sum(n > 1 for n in source.shape):
        _unflatten(at[0], source.shape, node.order)
    coordinates = (np.broadcast_to(c, source.shape) for c in np.indices(source.shape, sparse=True))
    moved = (np.reshape(node.numeric([table]), node.shape) for table in coordinates)
    return entry(source, tuple(look_up(table, at) for table in moved))


def _unflatten(index: Index, shape: tuple[int, ...], order: Literal["F", "C"]) -> None:
    """Ask for one counter to an axis, if the index runs over all of a flattened array."""
    flat = np.arange(np.prod(shape)).reshape(shape, order=order)
    if index.can_regroup and np.array_equal(index.positions, range(flat.size)):
        raise Regroup(index.counters[0], [look_up(flat, [*map(Index.running, shape)])])


def _stacked(node: cp.Expression, at: At) -> Term | None:
    if isinstance(node, api.Hstack | api.Vstack):
        axis = int(isinstance(node, api.Hstack) and node.ndim > 1)
    elif isinstance(node, api.Concatenate) and node.axis is not None:
        axis = node.axis % node.ndim
    else:
        return None
    sizes = [arg.shape[axis] if arg.ndim == node.ndim else 1 for arg in node.args]
    if found := locate(at[axis], sizes):
        return entry(node.args[found[0]], (*at[:axis], found[1], *at[axis + 1 :]))
    form = "side by side" if axis == node.ndim - 1 else "one above another"
    return Entry(node, at, apply(form, *map(whole, node.args)))


def _product(node: cp.Expression, at: At) -> Term | None:
    if isinstance(node, cp.Trace):
        return over("Σ", node.args[0].shape[:1], lambda k: entry(node.args[0], k + k))
    if isinstance(node, api.QuadForm) and node.args[0].is_real():
        return _quadratic_form(partial(entry, node.args[0].flatten("F")), node.args[1])
    if type(node) is not api.MulExpression:
        return None
    left, right = node.args
    before = at[: len(at) - (right.ndim > 1)]
    batch, column = before[: len(before) - (left.ndim > 1)], at[len(before) :]
    return over(
        "Σ",
        left.shape[-1:],
        lambda k: times(entry(left, before + k), entry(right, batch + k + column)),
    )


def _quadratic_form(vector: Callable[[At], Term], matrix: cp.Expression) -> Term:
    def write(at: At) -> Term:
        term = times(vector(at[:1]), vector(at[1:]), entry(matrix, at))
        row, column = (index.positions.min() for index in at)
        if isinstance(matrix, Gram) and row != column:  # Two blocks mirror each other.
            return times(Number(2), term) if row < column else ZERO
        return term

    return over("Σ", matrix.shape, write)


def _reduced(node: cp.Expression, at: At) -> Term | None:
    """An atom that makes one number of all entries, or of those along an axis."""
    if not isinstance(node, api.AxisAtom) or isinstance(node, cp.cumsum | cp.cummax | cp.cumprod):
        return None
    source = node.args[0]
    axes = range(source.ndim) if node.axis is None else np.mod(node.axis, source.ndim).reshape(-1)
    shape = tuple(size for axis, size in enumerate(source.shape) if axis in axes)
    kept = [index for axis, index in enumerate(at) if not (node.keepdims and axis in axes)]

    def write(running: At) -> Term:
        inner, outer = iter(running), iter(kept)
        return entry(source, tuple(next(inner if a in axes else outer) for a in range(source.ndim)))

    if type(node) in BINDERS:
        return over(BINDERS[type(node)], shape, write)
    if isinstance(node, cp.quad_over_lin):
        size = write if source.is_real() else lambda k: apply("abs", write(k))
        return divided(over("Σ", shape, lambda k: apply("square", size(k))), whole(node.args[1]))
    if isinstance(node, cp.log_sum_exp):
        return apply("log", over("Σ", shape, lambda k: apply("exp", write(k))))
    if isinstance(node, cp.sum_largest):
        return apply("top", _family(shape, write), whole(cp.Expression.cast(node.k)))
    if isinstance(node, cp.GeoMean):
        return _geometric_mean(shape, write, node.get_data()[0])
    if isinstance(node, api.Pnorm | cp.norm1 | cp.norm_inf):
        p = float(node.p) if isinstance(node, api.Pnorm) else ORDERS[type(node)]
        symbol = source.args[0] if isinstance(source, api.reshape) else source
        is_usual = (symbol.ndim == 1 and p >= 1) or (symbol.ndim == 2 and p == 2)
        if isinstance(symbol, cp.Variable) and is_usual and not kept:
            order = apply("F") if symbol.ndim > 1 else apply("∞") if p == np.inf else number(p)
            return apply("norm", Entry(symbol), order)
        return norm(shape, write, p)
    return None


def _geometric_mean(
    shape: tuple[int, ...], write: Callable[[At], Term], weights: Sequence[float] | None
) -> Term:
    if weights is None:
        return power(over("Π", shape, write), number(1 / float(np.prod(shape))))
    shares = np.array(weights, float)
    exponents = cp.Constant((shares / shares.sum()).reshape(shape, order="F"))
    return over("Π", shape, lambda k: power(write(k), entry(exponents, k)))
