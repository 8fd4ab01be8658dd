"""Expression trees as the rows of a standard form, with a new variable for each convex atom."""

from dataclasses import dataclass
from typing import Literal, get_args

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core import cvxpy_api as api
from formulations.core.inputs import Array, Matrix
from formulations.core.trees import Node, arguments, attribute_rows, bare, euclidean
from formulations.derive.affine import Affine, applied, flat, stack
from formulations.derive.cones import Cones
from formulations.derive.standard import Block, Standard, joined

Kind = Literal["zero", "nonneg", "soc", "psd", "exp", "power"]
# A scalar with more coefficients than this gets a variable of its own before it is repeated.
SHORT_SCALAR = 3
# Keys from here on stand for the squares in an objective, which take no columns of x.
FIRST_SQUARE = 2**60


class Unsupported(Exception):
    """No solver takes this atom, constraint or kind of variable."""


@dataclass(eq=False)
class Segment:
    """Consecutive rows, -``excess`` ∈ cones, that come from one named row of the program.

    ``sizes`` describes the cones as `Cones` does. ``first`` is set once the rows are in order.
    """

    kind: Kind
    excess: Affine
    owner: str
    sizes: tuple[float, ...] = ()
    first: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + self.excess.size)


class Lowering:
    """Collects the variables, rows and objective of a standard form.

    Attributes
    ----------
    columns : dict
        Where each variable lies in x.
    owner : str
        The name that new rows are filed under.
    """

    def __init__(self) -> None:
        self.width, self.owner = 0, ""
        self.columns: dict[cp.Variable, Array] = {}
        self.segments: list[Segment] = []
        self.whole_numbers = [np.arange(0)]
        self.counts: list[tuple[Array, int]] = []
        # Variables whose squares go through a copy, since centring would change their meaning.
        self.centred: set[int] = set()
        self.slope_key = -1
        # Variables that a row holds at zero or above, so that |x| is x.
        self._signed: set[int] = set()
        self._known: dict[int, tuple[cp.Expression, Affine]] = {}
        self._norms: dict[tuple[object, ...], Affine] = {}
        self._pending: dict[int, cp.Expression] = {}
        self._linear = Affine(np.zeros(1), {})
        self._quadratic: list[Block] = []

    def new(self, size: int) -> Array:
        """Columns for a new variable."""
        self.width += size
        return np.arange(self.width - size, self.width)

    def require(self, kind: Kind, excess: Affine, sizes: tuple[float, ...] = ()) -> Segment:
        self.segments.append(Segment(kind, excess, self.owner, sizes))
        return self.segments[-1]

    def copy_of(self, value: Affine) -> Affine:
        """A new variable that equals this."""
        copy = Affine.of(self.new(value.size))
        self.require("zero", value - copy)
        return copy

    def alias(self, node: cp.Expression, value: Affine) -> Affine:
        self._known[id(node)] = node, value
        return value

    # Expressions

    def special(self, node: cp.Expression) -> Affine | None:
        """The value of a node that a subclass treats in its own way."""
        return None

    def value(self, node: cp.Expression, in_objective: bool = False) -> Affine:
        """An affine function that can stand for the node wherever the rules of DCP allow it."""
        if id(node) in self._known:
            return self._known[id(node)][1]
        if node.is_complex():
            raise Unsupported("complex numbers")
        if isinstance(node, cp.Variable):
            return self._variable(node)
        if isinstance(node, api.Atom | api.Leaf) and node.is_constant():
            return Affine(flat(node), {})
        if not isinstance(node, api.Atom):
            raise Unsupported(type(node).__name__)
        if (found := self.special(node)) is not None:
            return found
        if isinstance(node, api.AffAtom):
            args = [None if a.is_constant() else self.value(a, in_objective) for a in node.args]
            is_repeated = isinstance(node, api.Promote) and not in_objective
            if is_repeated and args[0] and len(args[0].entries.values) > SHORT_SCALAR:
                args = [self.copy_of(args[0])]
            return applied(node, args)
        if in_objective and _is_square(node):
            key = FIRST_SQUARE + sum(square.size for square in self._pending.values())
            self._pending[key] = node
            return Affine.of(key + np.arange(node.size))
        if isinstance(node, api.Pnorm | cp.norm1 | cp.norm_inf) and not node.shape:
            # One variable stands for a norm, however many rows have written it out.
            norm = type(node), getattr(node, "p", None), id(node.args[0])
            if norm not in self._norms:
                self._norms[norm] = self.alias(node, self._convex(node))
            return self._norms[norm]
        return self.alias(node, self._convex(node))

    def _variable(self, variable: cp.Variable) -> Affine:
        self.columns[variable] = columns = self.new(variable.size)
        value = self.alias(variable, Affine.of(columns))
        if variable.num_attributes:
            marks = (api.entries_marked(variable, name) for name in ("boolean", "integer"))
            self.whole_numbers.append(columns[np.ravel(np.logical_or(*marks), "F")])
            owner, named = self.owner, api.given_name(variable)
            self.owner = f"the attributes of {named or variable.name()}"
            for row in attribute_rows(variable):
                self.constraint(row)
            self.owner = owner
        return value

    def _branches(self, node: cp.Expression) -> list[Affine] | None:
        """The functions whose largest is the node, if it is a maximum or an absolute value."""
        if node.is_constant():
            return None
        if isinstance(node, cp.maximum):
            each = ((arg, self._branches(arg) or [self.value(arg)]) for arg in node.args)
            return [
                branch.broadcast(arg.shape, node.shape) for arg, some in each for branch in some
            ]
        if isinstance(node, api.AddExpression):
            bent = [arg for arg in node.args if not arg.is_affine()]
            if len(bent) == 1 and bent[0].shape == node.shape and (some := self._branches(bent[0])):
                others = (arg for arg in node.args if arg is not bent[0])
                rest = [self.value(arg).broadcast(arg.shape, node.shape) for arg in others]
                return [sum(rest, branch) for branch in some]
        if isinstance(node, cp.abs):
            return [inside := self.value(node.args[0]), inside * -1.0]
        return None

    def _above(self, branches: list[Affine]) -> Affine:
        height = Affine.of(self.new(branches[0].size))
        for branch in branches:
            self.require("nonneg", branch - height)
        return height

    def _convex(self, atom: api.Atom) -> Affine:
        if isinstance(atom, cp.abs) and (
            atom.args[0].is_nonneg() or id(atom.args[0]) in self._signed
        ):
            return self.value(atom.args[0])
        if isinstance(atom, cp.norm1) and atom.size == 1:
            return self.value(cp.abs(atom.args[0])).total()
        if (branches := self._branches(atom)) is not None:
            return self._above(branches)
        args = [arg if isinstance(arg, api.Leaf) else self._stand_in(arg) for arg in atom.args]
        if (graph := api.epigraph(atom.copy(args))) is None:
            raise Unsupported(type(atom).__name__)
        for row in graph[1]:
            self.constraint(row)
        return self.value(graph[0])

    def _stand_in(self, node: cp.Expression) -> cp.Expression:
        if node.is_constant():
            return node
        self.alias(variable := cp.Variable(node.shape), self.value(node))
        return variable

    # Constraints

    def note_sign(self, row: Node) -> None:
        """Remember a row that says x ≥ 0, before any row is compiled."""
        if isinstance(row, api.Inequality) and isinstance(row.args[1], cp.Variable):
            least = row.args[0]
            if type(bare(least)) is cp.Constant and least.is_zero():
                self._signed.add(id(row.args[1]))

    def constraint(self, row: cp.Constraint) -> list[Segment]:
        """Add a constraint. Its multipliers are the sum of those of the segments returned."""
        if isinstance(row, api.Equality | api.Inequality):
            return self._comparison(row)
        if type(row) not in (cp.Zero, cp.NonNeg, cp.SOC, cp.PSD, cp.ExpCone, cp.PowCone3D):
            if (simpler := api.simpler_cones(row)) is None:
                raise Unsupported(type(row).__name__)
            return [segment for part in simpler for segment in self.constraint(part)][:1]
        args = [self.value(arg) for arg in row.args]
        if isinstance(row, cp.Zero):
            return [self.require("zero", args[0])]
        if isinstance(row, cp.NonNeg):
            return [self.require("nonneg", args[0] * -1.0)]
        if isinstance(row, cp.PSD):
            return [self._semidefinite(args[0], row.args[0].shape)]
        count, inside = args[0].size, stack(args) * -1.0
        positions = np.arange(inside.size).reshape(-1, count)
        if isinstance(row, cp.SOC):
            if row.axis == 0:
                positions[1:] = positions[1:].reshape(count, -1).T.copy()
            kind, sizes = "soc", (len(positions),) * count
        elif isinstance(row, cp.PowCone3D):
            kind, sizes = "power", tuple(np.broadcast_to(flat(row.alpha), count).tolist())
        else:
            kind, sizes = "exp", ()
        return [self.require(kind, inside.taken(positions.ravel("F")), sizes)]  # type: ignore[arg-type]

    def _comparison(self, row: api.Equality | api.Inequality) -> list[Segment]:
        """left = right, or left ≤ right. A cap on the largest of some entries is a cap on each."""
        (left, right), shape = row.args, row.shape
        if isinstance(left, cp.norm_inf | cp.max) and row.size == 1 and not left.is_constant():
            left = left.args[0] if isinstance(left, cp.max) else cp.abs(left.args[0])
            shape = left.shape
        if isinstance(left, cp.abs) and id(left.args[0]) in self._signed:
            left = left.args[0]
        most = self.value(right).broadcast(right.shape, shape)
        branches = None if left.is_constant() else self._branches(left)
        sides = (side.broadcast(left.shape, shape) for side in branches or [self.value(left)])
        kind: Kind = "zero" if isinstance(row, api.Equality) else "nonneg"
        return [self.require(kind, side - most) for side in sides]

    def _semidefinite(self, matrix: Affine, shape: tuple[int, ...]) -> Segment:
        if len(shape) != 2:
            raise Unsupported("a stack of semidefinite matrices")
        columns, rows = np.tril_indices(order := shape[0])
        both = matrix.taken(rows + order * columns) + matrix.taken(columns + order * rows)
        return self.require("psd", both * -np.where(rows == columns, 0.5, 0.5**0.5), (order,))

    # The objective

    def minimise(self, node: cp.Expression, factor: float) -> None:
        """Add a multiple of a scalar to the objective."""
        total = self.value(node, in_objective=True) * factor
        linear = {key: block for key, block in total.blocks.items() if key < FIRST_SQUARE}
        self._linear += Affine(total.constant, linear)
        for key in total.blocks.keys() - linear.keys():
            square, block = self._pending[key], total.blocks[key]
            self.square(square, np.bincount(block.columns - key, block.values, square.size))

    def square(self, node: cp.Expression, weights: Array) -> None:
        """Add a weighted sum of the entries of a quadratic atom to the objective."""
        if isinstance(node, api.HuberAtom):  # The least n² + 2M|s| with n + s = x.
            sizes = self._huber_parts(node.args[0], weights)
            self._linear += (sizes * (2 * weights * flat(node.M))).total()
        elif isinstance(node, api.QuadForm):
            self.add_form(self.value(node.args[0]), weights[0] * node.args[1].value)
        else:
            inside = (euclidean(node) or arguments(node))[0]
            divisor = flat(node.args[1]) if isinstance(node, cp.quad_over_lin) else 1
            self.add_squares(self.value(inside), np.broadcast_to(weights / divisor, inside.size))

    def _huber_parts(self, inside: cp.Expression, weights: Array) -> Affine:
        """Add the squares n² of a Huber loss to the objective, and give its sizes |s|."""
        zero = Affine(np.zeros(inside.size), {})
        above = self._above([zero])
        if not (inside.is_nonneg() and (branches := self._branches(inside))):
            below = self._above([zero])
            self.add_squares(self.value(inside) - above + below, weights)
            return above + below
        # The loss of a maximum rises with it, so n + s need only be above each positive branch.
        self.add_squares(squared := Affine.of(self.new(inside.size)), weights)
        for branch in branches:
            if branch.blocks or branch.constant.max() > 0:
                self.require("nonneg", branch - above - squared)
        return above

    def add_squares(self, inside: Affine, weights: Array) -> None:
        """Add Σ weights·inside² to the objective."""
        if not self._has_own_columns(inside):
            inside = self.copy_of(inside)
        values, rows, columns = inside.entries
        self._quadratic.append(Block(2 * weights[rows] * values**2, columns, columns))
        if inside.constant.any():
            cross = Affine(inside.constant / 2, inside.blocks) * (2 * weights * inside.constant)
            self._linear += cross.total()

    def add_form(self, inside: Affine, matrix: Matrix) -> None:
        """Add insideᵀ·matrix·inside to the objective."""
        entries = sp.coo_array(matrix)
        if (entries.row == entries.col).all():
            return self.add_squares(inside, entries.diagonal())
        if inside.constant.any() or not self._has_own_columns(inside):
            inside = self.copy_of(inside)
        B = inside.matrix(self.width).tocsr()
        P = (B.T @ (entries + entries.T) @ B).tocoo()
        return self._quadratic.append(Block(P.data, P.row.astype(int), P.col.astype(int)))

    def _has_own_columns(self, inside: Affine) -> bool:
        """Whether each entry is a multiple of one variable, whose square can go into P itself."""
        if len(inside.blocks) != 1 or inside.blocks.keys() & self.centred:
            return False
        [(key, block)] = inside.blocks.items()
        is_offset = key != self.slope_key and inside.constant.any()
        return not is_offset and np.bincount(block.rows).max(initial=0) <= 1

    # The result

    def standard(self) -> Standard:
        """Put the rows in order, and give the problem."""
        if not self.segments:  # Some solvers need a row.
            self.require("nonneg", Affine(-np.ones(1), {}))
        self.segments.sort(key=lambda segment: get_args(Kind).index(segment.kind))
        height, blocks = 0, [Block(np.zeros(0), np.arange(0), np.arange(0))]
        for segment in self.segments:
            segment.first, height = height, height + segment.excess.size
            blocks += [
                b._replace(rows=b.rows + segment.first) for b in segment.excess.blocks.values()
            ]
        b = np.concatenate([segment.excess.constant for segment in self.segments])
        A = joined(blocks, (height, self.width))
        P = joined([blocks[0], *self._quadratic], (self.width, self.width))
        values, _, columns = self._linear.entries
        c = np.bincount(columns, values, self.width).astype(float, copy=False)
        numbers = P, c, A, np.negative(b, out=b), self._cones(), self._linear.constant[0]
        self._forget()
        return Standard(
            *numbers, integers=np.concatenate(self.whole_numbers), counts=tuple(self.counts)
        )

    def _forget(self) -> None:
        """Free the coefficients that the matrices now hold. They take more room than those."""
        self._known, self._norms, self._linear = {}, {}, Affine(np.zeros(1), {})
        for segment in self.segments:
            segment.excess = Affine(np.broadcast_to(0.0, segment.excess.size), {})

    def _cones(self) -> Cones:
        def rows(kind: Kind) -> int:
            return sum(segment.excess.size for segment in self.segments if segment.kind == kind)

        def sizes(kind: Kind) -> tuple[float, ...]:
            return tuple(size for s in self.segments if s.kind == kind for size in s.sizes)

        soc, psd = (tuple(map(int, sizes(kind))) for kind in ("soc", "psd"))
        return Cones(rows("zero"), rows("nonneg"), soc, psd, rows("exp") // 3, sizes("power"))


def _is_square(node: cp.Expression) -> bool:
    """Whether the atom can go into P, so that it needs no cone."""
    if isinstance(node, api.Power):
        return bool(node.p.value == 2)
    if isinstance(node, cp.quad_over_lin | api.QuadForm):
        return node.size == 1 and node.args[1].is_constant()
    return type(node) is api.HuberAtom
