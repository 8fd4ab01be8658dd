"""Affine functions of x as sparse matrices, and CVXPY's affine atoms acting on them.

CVXPY's own compiler would take longer than a whole fit by a fast method, and would write the data
table into every row. Entries are in Fortran order, as CVXPY's are.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core import cvxpy_api as api
from formulations.core.inputs import Array, Matrix, dense
from formulations.core.trees import numbers
from formulations.derive.standard import ROUNDING, Block, snapped, sparse

# A sum of coefficients below this share of its terms has cancelled, as centred weights do.
CANCELLED = 1e-14
# Atoms that only select, repeat and reorder the entries of their arguments.
REARRANGING = (
    *(api.index, api.special_index, api.reshape, api.transpose, api.broadcast_to, api.Promote),
    *(api.Hstack, api.Vstack, api.Concatenate),
)


@dataclass(frozen=True, eq=False)
class Affine:
    """A vector Bx + constant. ``blocks`` holds the part of B for each variable, by its key."""

    constant: Array
    blocks: dict[int, Block]

    @classmethod
    def of(cls, columns: Array, size: int | None = None) -> Affine:
        """These entries of x, followed by zeros up to ``size``."""
        block = Block(np.ones(len(columns)), np.arange(len(columns)), columns)
        return cls(np.zeros(size or len(columns)), {int(columns[0]): block})

    @property
    def size(self) -> int:
        return len(self.constant)

    @property
    def entries(self) -> Block:
        """All the coefficients."""
        none = Block(np.zeros(0), np.arange(0), np.arange(0))
        return Block(*map(np.concatenate, zip(none, *self.blocks.values(), strict=True)))

    def matrix(self, width: int) -> sp.coo_array:
        return sparse(*self.entries, (self.size, width))

    def __add__(self, other: Affine) -> Affine:
        blocks = self.blocks | other.blocks
        for key in self.blocks.keys() & other.blocks.keys():
            both = Block(*map(np.concatenate, zip(self.blocks[key], blocks[key], strict=True)))
            blocks[key] = _block(_matrix(both, self.size).tocsr())
        constant = self.constant + other.constant
        if self.constant.any() and other.constant.any():  # What is left of c - c is no level.
            constant = snapped(constant, ROUNDING * np.abs(self.constant))
        return Affine(constant, blocks)

    def __mul__(self, factors: Array | float) -> Affine:
        blocks = {
            key: Block(values * (factors[rows] if np.ndim(factors) else factors), rows, columns)  # type: ignore[index]
            for key, (values, rows, columns) in self.blocks.items()
        }
        return Affine(self.constant * factors, blocks)

    def __sub__(self, other: Affine) -> Affine:
        return self + other * -1.0

    def repeated(self, size: int) -> Affine:
        """A scalar, so many times over."""
        blocks = {
            key: Block(
                np.tile(values, size), np.arange(size).repeat(len(values)), np.tile(at, size)
            )
            for key, (values, _, at) in self.blocks.items()
        }
        return Affine(np.full(size, self.constant[0]), blocks)

    def total(self) -> Affine:
        """The sum of the entries."""
        blocks = {}
        for key, (values, _, columns) in self.blocks.items():
            if len(columns) > 1 and not (columns[1:] > columns[:-1]).all():
                if columns.max() == key:
                    sums, sizes = values.sum(keepdims=True), np.abs(values).sum()
                else:
                    sums, sizes = (np.bincount(columns - key, v) for v in (values, np.abs(values)))
                values = snapped(sums, CANCELLED * sizes)
                columns = key + np.arange(len(values))
            blocks[key] = Block(values, np.zeros(len(values), int), columns)
        return Affine(self.constant.sum(keepdims=True), blocks)

    def mapped(self, matrix: Matrix) -> Affine:
        """``matrix @ self``."""
        matrix, blocks = sp.csr_array(matrix), {}
        for key, block in self.blocks.items():
            part = _matrix(block._replace(columns=block.columns - key), self.size)
            product = matrix @ part
            if part.nnz > part.shape[1]:  # A variable, such as the intercept, is in many entries.
                product = product * (abs(product) > CANCELLED * (abs(matrix) @ abs(part)))
            blocks[key] = _block(product, key)
        return Affine(matrix @ self.constant, blocks)

    def taken(self, positions: Array) -> Affine:
        """The entries at these positions. A position of -1 gives zero."""
        if len(positions) == self.size and (positions == np.arange(self.size)).all():
            return self
        rows = np.flatnonzero(positions >= 0)
        shape = len(positions), self.size
        return self.mapped(sparse(np.ones(len(rows)), rows, positions[rows], shape))

    def broadcast(self, shape: tuple[int, ...], to: tuple[int, ...]) -> Affine:
        """The entries of an array of one shape, as NumPy would repeat them to fill another."""
        if (size := int(np.prod(to))) == self.size:
            return self
        if self.size == 1:
            return self.repeated(size)
        return self.taken(np.broadcast_to(_numbered(shape), to).ravel("F"))


def _matrix(block: Block, height: int) -> sp.coo_array:
    return sparse(*block, (height, int(block.columns.max(initial=0)) + 1))


def _block(matrix: sp.sparray, first: int = 0) -> Block:
    entries = matrix.tocoo()
    return Block(entries.data, entries.row.astype(int), entries.col.astype(int) + first)


def _numbered(shape: tuple[int, ...], first: int = 0) -> Array:
    return first + np.arange(int(np.prod(shape))).reshape(shape, order="F")


def flat(constant: cp.Expression) -> Array:
    """The entries of a constant expression."""
    return dense(numbers(constant)).astype(float, copy=False).ravel("F")


def stack(parts: list[Affine]) -> Affine:
    """The entries of each part in turn."""
    ends = np.cumsum([part.size for part in parts])
    padded = []
    for part, end in zip(parts, ends, strict=True):
        constant = np.zeros(ends[-1])
        constant[end - part.size : end] = part.constant
        blocks = {k: b._replace(rows=b.rows + end - part.size) for k, b in part.blocks.items()}
        padded.append(Affine(constant, blocks))
    return reduce(Affine.__add__, padded)


def applied(atom: api.AffAtom, args: list[Affine | None]) -> Affine:
    """An affine atom on its arguments. A constant argument is given as None."""
    if isinstance(atom, api.MulExpression | api.DivExpression):
        if (product := _product(atom, args)) is not None:
            return product
    elif isinstance(atom, (api.AddExpression, api.NegExpression, api.Wrap, api.Sum, *REARRANGING)):
        parts = [arg or Affine(flat(node), {}) for arg, node in zip(args, atom.args, strict=True)]
        if isinstance(atom, api.AddExpression):
            pairs = zip(parts, atom.args, strict=True)
            return reduce(Affine.__add__, (p.broadcast(arg.shape, atom.shape) for p, arg in pairs))
        if isinstance(atom, api.NegExpression | api.Wrap):
            return parts[0] * -1.0 if isinstance(atom, api.NegExpression) else parts[0]
        if isinstance(atom, api.Promote):
            return parts[0].repeated(atom.size)
        if not isinstance(atom, api.Sum):
            firsts = np.cumsum([0, *(part.size for part in parts)])
            positions = [_numbered(arg.shape, k) for arg, k in zip(atom.args, firsts, strict=False)]
            return stack(parts).taken(np.ravel(api.computed(atom, positions), "F").astype(int))
        if atom.size == 1:
            return parts[0].total()
    at_zero = [
        numbers(node) if arg is None else np.zeros(node.shape)
        for arg, node in zip(args, atom.args, strict=True)
    ]
    start = Affine(dense(api.computed(atom, at_zero)).astype(float).ravel("F"), {})
    matrices = zip(args, api.jacobians(atom), strict=False)
    return sum((arg.mapped(matrix) for arg, matrix in matrices if arg is not None), start)


def _product(atom: api.AffAtom, args: list[Affine | None]) -> Affine | None:
    """A product with a constant, or a quotient by one, unless it is of arrays beyond matrices."""
    side = int(args[0] is None)
    part, operand, constant = args[side], atom.args[side], atom.args[1 - side]
    assert part is not None
    if isinstance(atom, api.multiply | api.DivExpression):
        factors = Affine(flat(constant), {}).broadcast(constant.shape, atom.shape).constant
        is_quotient = isinstance(atom, api.DivExpression)
        return part.broadcast(operand.shape, atom.shape) * (1 / factors if is_quotient else factors)
    if not (operand.ndim in (1, 2) and constant.ndim in (1, 2)):
        return None
    if operand.ndim == constant.ndim == 1:
        return (part * flat(constant)).total()
    value = numbers(constant)
    matrix = sp.csr_array(value[None] if constant.ndim == 1 else value if side else value.T)
    if operand.ndim == 1:
        return part.mapped(matrix)
    identity = sp.eye_array(operand.shape[side])
    return part.mapped(sp.kron(identity, matrix) if side else sp.kron(matrix, identity))
