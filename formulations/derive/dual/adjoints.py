"""Moving a multiplier through an affine node: ⟨m, A x⟩ = ⟨Aᵀm, x⟩."""

from functools import partial
from math import prod
from typing import Literal

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import (
    AddExpression,
    AffAtom,
    AxisAtom,
    DivExpression,
    MulExpression,
    NegExpression,
    Promote,
    Sum,
    Wrap,
    broadcast_to,
    index,
    jacobians,
    multiply,
    reshape,
    special_index,
    transpose,
)
from formulations.core.inputs import Matrix
from formulations.core.trees import rebuild
from formulations.derive.dual.forms import Form, Shape, Term

Shares = list[tuple[Form, cp.Expression]]


def adjoint(m: Form, node: AffAtom) -> Shares | None:
    """Multipliers and subtrees whose inner products add up to ⟨m, node⟩.

    None means that the node's matrix depends on a parameter, and cannot be kept symbolic.
    """
    args = node.args
    if isinstance(node, AddExpression | Promote | broadcast_to | Wrap):
        return [(summed_to(m, arg.shape), arg) for arg in args]
    if isinstance(node, NegExpression):
        return [(-m, args[0])]
    if isinstance(node, DivExpression):
        return [(summed_to(m.times(Term.of(args[1]).inverse), args[0].shape), args[0])]
    if isinstance(node, multiply):
        constant, other = args if args[0].is_constant() else args[::-1]
        return [(summed_to(m.times(Term.of(constant)), other.shape), other)]
    if isinstance(node, MulExpression) and max(arg.ndim for arg in args) <= 2:
        return [_through_product(m, *args)]
    if isinstance(node, Sum):
        return [(repeated(m, node), args[0])]
    if isinstance(node, transpose) and node.ndim == 2:
        return [(m.mapped("transpose", cp.transpose, args[0].shape), args[0])]
    if isinstance(node, reshape):
        return [(reshaped(m, args[0].shape, node.order), args[0])]
    if isinstance(node, index | special_index) and _only_adds_an_axis(node):
        return [(reshaped(m, args[0].shape), args[0])]
    if isinstance(node, cp.kron | cp.convolve) and node.parameters():
        return None
    if isinstance(node, index | special_index) and (whole := _before_selection(m, node)):
        return [(whole, args[0])]
    return _through_jacobians(m, node)


def reshaped(m: Form, shape: Shape, order: Literal["F", "C"] = "F") -> Form:
    if m.is_uniform or m.shape == shape:
        return m.spread(shape)
    return m.mapped(("reshape", shape, order), partial(cp.reshape, shape=shape, order=order), shape)


def repeated(m: Form, reduction: AxisAtom) -> Form:
    """The multiplier of a sum or a maximum, repeated along the axes that it runs over."""
    shape = reduction.args[0].shape
    if not m.shape or reduction.axis is None:
        return reshaped(m, ()).spread(shape)
    axes = np.atleast_1d(reduction.axis) % len(shape)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return reshaped(m, kept).spread(shape)


def summed_to(m: Form, shape: Shape) -> Form:
    """The adjoint of broadcasting an array of this shape."""
    if prod(shape) == prod(m.shape):
        return reshaped(m, shape)
    if prod(shape) == 1:
        return m.total().spread(shape)
    padded = (1,) * (len(m.shape) - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != m.shape[axis])
    left = tuple(size for axis, size in enumerate(m.shape) if axis not in axes)
    along = partial(cp.sum, axis=axes[0] if len(axes) == 1 else axes)
    return reshaped(m.mapped(("sum", axes), along, left), shape)


def product(matrix: cp.Expression, m: Form, transposed: bool = False) -> Form:
    """``matrix @ m``, or ``matrix.T @ m``."""
    if isinstance(matrix, transpose):
        return product(matrix.args[0], m, not transposed)
    shape = matrix.shape[transposed], *m.shape[1:]
    key = "product", id(matrix), transposed
    return m.mapped(key, lambda v: (matrix.T if transposed else matrix) @ v, shape, matrix)


def _through_product(
    m: Form, left: cp.Expression, right: cp.Expression
) -> tuple[Form, cp.Expression]:
    if left.is_constant():
        if left.ndim == 2:
            return product(left, m, transposed=True), right
        column = left if right.ndim == 1 else cp.reshape(left, (left.size, 1), order="F")
        return m.spread(right.shape).times(Term.of(column)), right
    if right.ndim == 1:
        rows = m if left.ndim == 1 else reshaped(m, (left.shape[0], 1))
        return rows.spread(left.shape).times(Term.of(right)), left
    if left.ndim == 1:
        return product(right, m), left
    return m.mapped(("right product", id(right)), lambda v: v @ right.T, left.shape), left


def _only_adds_an_axis(node: index | special_index) -> bool:
    """Whether the index keeps every entry of a vector in its place, as ``eps[:, None]`` does."""
    places = np.arange(node.args[0].size)
    return node.args[0].ndim == 1 and np.array_equal(np.ravel(node.numeric([places]), "F"), places)


def _before_selection(m: Form, node: index | special_index) -> Form | None:
    """λ·weight[S] on ε[S] is λ·weight·I(i ∈ S) on ε, where m has that form."""
    term, source = m.terms[0] if len(m.terms) == 1 else Term(), node.args[0]
    if len(term.entrywise.factors) != 1 or (term.core and term.core.shape):
        return None
    ((factor, power),) = term.entrywise.factors
    if not isinstance(factor, index | special_index) or factor.args[0].shape != source.shape:
        return None
    places = np.arange(source.size).reshape(source.shape)
    chosen = np.asarray(node.numeric([places]), int)
    if power < 0 or not np.array_equal(chosen, factor.numeric([places])):
        return None
    counts = np.bincount(chosen.ravel(), minlength=source.size).reshape(source.shape)
    factors = (*term.scalar.factors, (factor.args[0], power), (cp.Constant(counts), 1))
    return Form(source.shape, (Term(term.number, factors, term.core),))


def _through_jacobians(m: Form, node: AffAtom) -> Shares:
    """Any other affine atom, such as an index or a stack, by its sparse matrix."""
    pairs = zip(jacobians(node), node.args, strict=True)
    shares = [(_pulled(m, J, arg.shape), arg) for J, arg in pairs if J is not None]
    if any(arg.is_constant() for arg in node.args):
        at_zero = [a if a.is_constant() else cp.Constant(np.zeros(a.shape)) for a in node.args]
        shares.append((m, rebuild(node, at_zero)))
    return shares


def _pulled(m: Form, jacobian: Matrix, shape: Shape) -> Form:
    if not m.is_uniform:
        flat = reshaped(m, (prod(m.shape),))
        return reshaped(product(cp.Constant(jacobian.T), flat), shape)
    counts = jacobian.sum(axis=0).reshape(shape, order="F")
    return m.spread(shape).times(Term.of(cp.Constant(counts)))
