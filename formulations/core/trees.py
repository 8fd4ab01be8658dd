"""Walking and rewriting CVXPY expression trees. Nodes are told apart by identity, never by id."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias, TypeVar, cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core.cvxpy_api import (
    AddExpression,
    DivExpression,
    NegExpression,
    Objective,
    Pnorm,
    Power,
    Promote,
    Sum,
    entries_marked,
    index,
    multiply,
    renumber,
    special_index,
)
from formulations.core.inputs import Matrix

Node: TypeAlias = cp.Expression | cp.Constraint | Objective
# Gives the expression that replaces a node, or None to look inside the node.
Rule: TypeAlias = Callable[[Node], cp.Expression | None]
N = TypeVar("N", bound=Node)


def arguments(node: Node) -> list[cp.Expression]:
    """The nodes directly under this one. Every node has them, but CVXPY's types do not say so."""
    return node.args  # type: ignore[union-attr]


def numbers(constant: cp.Expression) -> Matrix:
    """The value of a constant expression, as an array that may be sparse."""
    value = constant.value
    return value if sp.issparse(value) else np.asarray(value)


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Every node under the roots once, parents first and left to right."""
    stack, seen = list(roots)[::-1], set()
    while stack:
        node = stack.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            stack.extend(reversed(arguments(node)))


def variables(roots: Iterable[Node]) -> list[cp.Variable]:
    return [node for node in walk(roots) if isinstance(node, cp.Variable)]


def mentions(root: Node, target: Node) -> bool:
    return any(node is target for node in walk([root]))


def bare(node: cp.Expression) -> cp.Expression:
    """The scalar that CVXPY has broadcast, or else the node itself."""
    return node.args[0] if isinstance(node, Promote) else node


def rebuild(node: N, args: list[cp.Expression]) -> N:
    """The same operation on other arguments."""
    if all(new is old for new, old in zip(args, arguments(node), strict=True)):
        return node
    rebuilt = node.copy(args)
    if isinstance(rebuilt, cp.Constraint):
        renumber(rebuilt)
    return cast(N, rebuilt)


def rewrite(node: N, rule: Rule) -> N:
    """Replace each outermost node for which ``rule`` gives a replacement."""
    if (replacement := rule(node)) is not None:
        return cast(N, replacement)
    return rebuild(node, [rewrite(arg, rule) for arg in arguments(node)])


def swapping(pairs: Iterable[tuple[Node, cp.Expression]]) -> Rule:
    """The rule that puts the second node of each pair in place of the first."""
    by_identity = {id(old): (old, new) for old, new in pairs}
    return lambda node: by_identity.get(id(node), (None, None))[1]


def fresh(variable: cp.Variable, attributes: Mapping[str, object]) -> cp.Variable:
    """An unrelated variable of the same name and shape."""
    return cp.Variable(variable.shape, variable.name(), **attributes)  # type: ignore[arg-type]


def attribute_rows(variable: cp.Variable) -> list[cp.Constraint]:
    """The constraints that a variable's attributes stand for, apart from being whole numbers."""
    if not variable.num_attributes:
        return []
    rows, attributes = list(variable.domain), variable.attributes
    if (boolean := entries_marked(variable, "boolean")).any():
        entries = variable[boolean] if variable.ndim else variable
        rows += [entries >= 0, entries <= 1]
    if attributes["sparsity"] and (zero := ~entries_marked(variable, "sparsity")).any():
        rows.append(variable[zero] == 0)
    if variable.ndim == 2 and variable.size > 1:
        if attributes["diag"]:
            rows.append(variable[~np.eye(variable.shape[0], dtype=bool)] == 0)
        elif variable.is_symmetric():
            rows.append(cp.upper_tri(variable - variable.T) == 0)
    return rows


def terms(expression: cp.Expression) -> tuple[list[tuple[float, cp.Expression]], float]:
    """A scalar expression as a sum of multiples of other nodes, and a constant."""
    found, constant = [], 0.0
    stack = [(1.0, expression)]
    while stack:
        factor, node = stack.pop()
        if node.is_constant():
            constant += factor * np.asarray(node.value).item()
        elif isinstance(node, AddExpression):
            stack += [(factor, arg) for arg in reversed(node.args)]
        elif isinstance(node, NegExpression):
            stack.append((-factor, node.args[0]))
        elif isinstance(node, multiply | DivExpression) and node.args[1].is_constant():
            number = np.asarray(node.args[1].value).item()
            stack.append(
                (factor * number ** (1 if isinstance(node, multiply) else -1), node.args[0])
            )
        elif isinstance(node, multiply) and node.args[0].is_constant():
            stack.append((factor * np.asarray(node.args[0].value).item(), node.args[1]))
        else:
            found.append((factor, node))
    return found, constant


def with_parts_joined(summands: Iterable[cp.Expression]) -> list[cp.Expression]:
    """The same sum, with one term for all those that take only some entries of an array.

    So Σ α over one class, less Σ α over the other, is seen to be y·α.
    """
    whole: list[cp.Expression] = []
    parts: list[cp.Expression] = []
    for term in summands:
        is_part = any(isinstance(n, index | special_index) and n.variables() for n in walk([term]))
        (parts if is_part else whole).append(term)
    return whole + ([sum(parts[1:], parts[0])] if parts else [])


def euclidean(node: Node) -> tuple[cp.Expression, int] | None:
    """``(x, 1)`` if the node is ‖x‖, and ``(x, 2)`` if it is ‖x‖², however that is spelt."""
    if not isinstance(node, cp.Expression) or node.size != 1:
        return None
    if isinstance(node, Pnorm) and node.p == 2:
        return node.args[0], 1
    if isinstance(node, cp.norm1) and node.args[0].size == 1:  # What cp.norm makes of one entry.
        return node.args[0], 1
    if isinstance(node, cp.quad_over_lin):
        divisor = node.args[1]
        return (node.args[0], 2) if divisor.is_constant() and divisor.value == 1 else None
    inner = node.args[0] if isinstance(node, Sum) else node
    if isinstance(inner, Power) and inner.p.value == 2:
        norm = euclidean(inner.args[0])
        return (norm[0] if norm and norm[1] == 1 else inner.args[0]), 2
    return None


def is_sum_of_sizes(node: cp.Expression, x: cp.Expression) -> bool:
    """Whether the node is ‖x‖₁, however that is spelt."""
    if isinstance(node, Sum) and isinstance(node.args[0], cp.abs):
        node = node.args[0]
    return isinstance(node, cp.norm1 | cp.abs) and node.args[0] is x
