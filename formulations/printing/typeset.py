"""One expression tree in the book's index notation: entry i of each vector, for all i."""

import re
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Equality, Inequality

from formulations.printing.notation import Notation
from formulations.core.rows import Statement
from formulations.core.symbols import Points, Table, nonzeros
from formulations.kernels.gram import Gram
from formulations.core.trees import Node, bare, walk

# How tightly a piece of text binds. A Σ reaches to the end of the product that it starts.
SUM, SIGMA, PRODUCT, ATOM = range(4)
# A set of indices is written out up to this size, and is named beyond it.
LISTED = 4
AXES = {"n": "i", "p": "j"}
PER_OBSERVATION = ("X", "y", "Q", "eps", "alpha", "weight")
ENTRYWISE = (AddExpression, NegExpression, multiply, DivExpression, Elementwise, cp.Constraint)


@dataclass(frozen=True)
class Range:
    """What an index runs over: 1 to ``end`` ("n", "p" or a number), or some of those positions."""

    end: str
    positions: tuple[int, ...] | None = None


@dataclass
class Typesetter:
    """Writes the nodes of one program, and collects a legend for what it had to name."""

    program: Statement
    notation: Notation
    legend: dict[str, str] = field(default_factory=dict)
    _names: dict[Any, str] = field(default_factory=dict)
    _indices: dict[str, Range] = field(default_factory=dict)

    def item(self, item: Node) -> str:
        """A constraint with its "for all", or an expression."""
        if not isinstance(item, cp.Constraint):
            return self._at(item, None, SUM)
        if not isinstance(item, Equality | Inequality):
            return self._call(item, None)
        left, right = item.args
        sign = "==" if isinstance(item, Equality) else "<="
        if sign == "<=" and _prominence(right) > _prominence(left):  # CVXPY stores ≥ as ≤.
            left, right, sign = right, left, ">="
        i = self._open(item) if len(item.shape) == 1 else None
        text = f"{self._at(left, i, SUM)} {self.notation(sign)} {self._at(right, i, SUM)}"
        if i is None:
            return text
        over = self._indices.pop(i)
        if over.positions is not None:
            return self.notation("for all", text, self.notation("in", i, self._set(over)))
        return self.notation("for all", text, f"{i} = 1, {self.notation('dots')}, {over.end}")

    def symbol(self, leaf: Node) -> str:
        """A leaf's name. A constant without one gets a letter, so that data is never printed."""
        name = leaf._name
        if name is None or re.fullmatch(r"(var|param)\d+", name):
            letters = "uvzrs" if isinstance(leaf, cp.Variable) else "acdgh"
            name = self._letter(id(leaf), letters)
            if isinstance(leaf, cp.Constant):
                shown = leaf.ndim == 1 and leaf.size <= LISTED
                numbers = ", ".join(map(self.notation.number, leaf.value)) if shown else ""
                size = " by ".join(map(str, leaf.shape))
                given = self.notation.words(f"{size} given numbers")
                self.legend[name] = f"({numbers})" if shown else given
            return name
        if name in ("beta", "beta0", "eps", "alpha", "lam"):
            name = self.notation(name)
        elif not (len(name) == 1 and name.isalpha() and name.isascii()):
            name = self.notation.words(name)
        if leaf.is_constant() and leaf.shape == () and leaf.value is not None:
            self.legend[name] = self.notation.number(float(leaf.value))
        return name

    def _letter(self, key: Any, letters: str) -> str:
        if key not in self._names:
            count = sum(name[0] in letters for name in self._names.values())
            self._names[key] = letters[count % len(letters)] + "'" * (count // len(letters))
        return self._names[key]

    # Indices

    def _ranges(self, node: Node) -> set[Range]:
        """What the entries of a vector are indexed by, as far as its named leaves tell."""
        if node.shape == () or bare(node) is not node:
            return set()
        if not node.args and node._name in PER_OBSERVATION and node.shape[0] == self.program.data.n:
            return {Range("n")}
        if isinstance(node, cp.Variable) and node._name in ("beta", "w"):
            return {Range("p")}
        if _is_selection(node):
            ends = [over.end for over in self._ranges(node.args[0])] or [str(node.args[0].size)]
            return {Range(ends[0], tuple(_positions(node)))}
        if isinstance(node, ENTRYWISE):
            return set().union(*map(self._ranges, node.args))
        if isinstance(node, MulExpression) and node.args[0].ndim == 2:
            return self._ranges(node.args[0])
        return set()

    def _open(self, *vectors: Node) -> str:
        """A new index for the entries of these vectors. The caller removes it from `_indices`."""
        ranges = set().union(*map(self._ranges, vectors))
        over = ranges.pop() if len(ranges) == 1 else None
        if over is None or (over.positions and len(set(over.positions)) < len(over.positions)):
            over = Range(str(vectors[0].shape[0]))
        letter = AXES.get(over.end, "k")
        while letter in self._indices:
            letter = self.notation("prime", letter)
        self._indices[letter] = over
        return letter

    def _label(self, end: str, position: int) -> str:
        """A position as the book counts, from 1, or as its column's name."""
        columns = self.program.data.columns
        if end == "p" and columns is not None and isinstance(columns[position], str):
            return self.notation.words(columns[position])
        return str(position + 1)

    def _set(self, over: Range) -> str:
        positions, data = over.positions or (), self.program.data
        labels = ", ".join(self._label(over.end, position) for position in positions[:LISTED])
        if len(positions) <= LISTED:
            return self.notation("set", labels)
        name = self._letter(over, "STUVW")
        self.legend[name] = self.notation("set", f"{labels}, {self.notation('dots')}")
        for sign, label in zip((-1, 1), data.classes, strict=True):
            if over.end == "n" and np.array_equal(positions, np.flatnonzero(data.y == sign)):
                self.legend[name] = self.notation.words(f"the rows of class {label}")
        return name

    def _sum(self, i: str, body: str) -> tuple[str, int]:
        over = self._indices.pop(i)
        if over.positions is None:
            return self.notation("sum to", i, over.end, body), SIGMA
        return self.notation("sum in", self.notation("in", i, self._set(over)), body), SIGMA

    def _subscript(self, text: str, at: str | None) -> str:
        return text if at is None else self.notation("sub", text, at)

    # Expressions

    def _at(self, node: Node, at: str | None, binding: int) -> str:
        """Entry ``at`` of a node (all of it for None), in brackets if it binds too loosely."""
        node = bare(node)
        text, own = self._write(node, at if node.ndim == 1 else None)
        tall = "\\sum" in text or "\\frac" in text
        return text if own >= binding else self.notation("group" if tall else "brackets", text)

    def _write(self, node: Node, at: str | None) -> tuple[str, int]:
        say, args = self.notation, node.args
        if not args:
            if isinstance(node, cp.Constant) and node.shape == () and node._name is None:
                text = say.number(float(node.value))
                return text, SUM if text.startswith("-") else PRODUCT if " " in text else ATOM
            return self._subscript(self.symbol(node), at), ATOM
        if isinstance(node, AddExpression):
            terms = [self._at(arg, at, SUM) for arg in args]
            signed = [f"- {term[1:]}" if term[0] == "-" else f"+ {term}" for term in terms[1:]]
            return " ".join([terms[0], *signed]), SUM
        if isinstance(node, NegExpression):
            return "-" + self._at(args[0], at, SIGMA), SUM
        if isinstance(node, MulExpression):
            return self._product(node, at)
        if isinstance(node, DivExpression):
            if not args[1].args and args[1].shape == () and args[1].value == 2:
                return say("times", say("half"), self._at(args[0], at, SIGMA)), SIGMA
            return say("over", self._at(args[0], at, PRODUCT), self._at(args[1], at, ATOM)), SIGMA
        if _is_selection(node):
            return self._selection(node, at)
        if isinstance(node, cp.abs):
            return say("abs", self._at(args[0], at, SUM)), ATOM
        if isinstance(node, Power):
            exponent = say.number(float(node.p.value))
            return say("power", self._at(args[0], at, ATOM), exponent), PRODUCT
        if node.shape == () and args[0].ndim == 1 and (total := self._total(node)):
            return total
        if isinstance(node, Elementwise):
            return self._call(node, at), ATOM
        return self._subscript(self._call(node, None), at), ATOM

    def _call(self, node: Node, at: str | None) -> str:
        """Any other atom, by its CVXPY name, with its settings."""
        name = type(node).__name__.removesuffix("Approx")
        name = {"maximum": "max", "minimum": "min"}.get(name, name)
        settings = [] if isinstance(node, cp.Constraint) else node.get_data() or []
        shown = [str(getattr(s, "value", s)) for s in settings if s is not None and s is not False]
        parts = [*(self._at(arg, at, SUM) for arg in node.args), *map(self.notation.words, shown)]
        return self.notation.words(name) + self.notation("brackets", ", ".join(parts))

    def _selection(self, node: Node, at: str | None) -> tuple[str, int]:
        source, positions = node.args[0], _positions(node)
        end = next((over.end for over in self._ranges(source)), str(source.size))
        over = Range(end, tuple(positions))
        if node.shape == ():
            label = self._label(end, positions[0])
        elif at is None:
            label = self._set(over)
        elif at in self._indices and self._indices[at] == over:
            label = at
        else:  # The entries are paired by their order in the selection.
            label = self._set(over) + self.notation("brackets", at)
        if any(map(_is_selection, walk([source]))):
            whole = self.notation("brackets", self._at(source, None, SUM))
            return self._subscript(whole, label), ATOM
        return self._write(source, label)

    def _product(self, node: Node, at: str | None) -> tuple[str, int]:
        say, (left, right) = self.notation, node.args
        if isinstance(node, multiply):
            left, right = (right, left) if _is_number(right) else (left, right)
            form = "dot" if _is_number(right) else "times"
            if at is None and bare(left).shape and bare(right).shape:
                form = "entrywise"
            text, own = self._write(bare(right), at if bare(right).ndim == 1 else None)
            text = text if own >= SIGMA else self._at(right, at, SIGMA)
            return say(form, self._at(left, at, PRODUCT), text), SIGMA if own == SIGMA else PRODUCT
        if left.ndim == right.ndim == 1:
            k = self._open(left, right)
            return self._sum(k, say("times", self._at(left, k, PRODUCT), self._at(right, k, SIGMA)))
        if left.ndim == 2 and right.ndim == 1 and not left.args and at is not None:
            k = self._open(right)
            return self._sum(k, say("times", self._at(right, k, PRODUCT), self._entry(left, at, k)))
        whole = say("times", self._at(left, None, PRODUCT), self._at(right, None, PRODUCT))
        return (whole, PRODUCT) if at is None else (self._subscript(f"({whole})", at), ATOM)

    def _entry(self, matrix: Node, i: str, j: str) -> str:
        def sub(symbol: str, at: str) -> str:
            return self.notation("sub", symbol, at)

        if isinstance(matrix, Gram):
            signs = self.notation("times", sub("y", i), sub("y", j))
            return self.notation("times", signs, f"K({sub('x', i)}, {sub('x', j)})")
        if isinstance(matrix, Points) or matrix is self.program.symbols.get("X"):
            letter = "x" if matrix is self.program.model.X else "z"
            if self.program.model.X.kernel:
                return f"{sub('h', j)}({sub(letter, i)})"
        else:
            letter = self.symbol(matrix)
        return sub(letter, i + j if i.isalpha() and len(i) == 1 else f"{i},{j}")

    def _total(self, node: Node) -> tuple[str, int] | None:
        """A sum, a sum of squares, a quadratic form or a norm of a vector."""
        say, vector = self.notation, node.args[0]
        if isinstance(node, Sum):
            k = self._open(vector)
            return self._sum(k, self._at(vector, k, SIGMA))
        divisor = node.args[-1]
        if isinstance(node, cp.quad_over_lin) and _is_number(divisor) and divisor.value == 1:
            k = self._open(vector)
            return self._sum(k, say("square", self._at(vector, k, ATOM)))
        if isinstance(node, QuadForm) and not node.args[1].args:
            i, k = self._open(vector), self._open(vector)
            pair = say("times", self._at(vector, i, PRODUCT), self._at(vector, k, PRODUCT))
            inner, _ = self._sum(k, say("times", pair, self._entry(node.args[1], i, k)))
            return self._sum(i, inner)
        orders = {cp.norm1: "1", cp.norm_inf: say("infinity"), nonzeros: "0"}
        order = say.number(float(node.p)) if isinstance(node, Pnorm) else orders.get(type(node))
        return None if order is None else (say("norm", self._at(vector, None, SUM), order), ATOM)


def _is_number(node: Node) -> bool:
    node = bare(node)
    return isinstance(node, cp.Constant) and node.shape == () and node._name is None


def _is_selection(node: Node) -> bool:
    return isinstance(node, index | special_index) and node.args[0].ndim == 1 and node.ndim <= 1


def _positions(selection: Node) -> list[int]:
    return np.ravel(selection.numeric([np.arange(selection.args[0].size)])).astype(int).tolist()


def _prominence(side: Node) -> tuple[bool, ...]:
    """Which side of an inequality a person would write first: data, vectors, then variables."""
    leaves = [node for node in walk([side]) if not node.args]
    return (
        any(isinstance(leaf, Table) and leaf.ndim == 2 for leaf in leaves),
        any(isinstance(leaf, cp.Variable) and leaf.ndim > 0 for leaf in leaves),
        not side.is_constant(),
    )
