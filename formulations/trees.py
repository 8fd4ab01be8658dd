"""Walking and rewriting CVXPY expression trees. Nodes are told apart by identity, never by id."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import cvxpy as cp
from cvxpy.atoms.affine.promote import Promote
from cvxpy.lin_ops.lin_utils import get_id

Node: TypeAlias = Any  # An expression, a constraint or an objective.
Rule: TypeAlias = Callable[[Node], Node | None]


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Every node under the roots once, parents first and left to right."""
    stack, seen = list(roots)[::-1], set()
    while stack:
        node = stack.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            stack.extend(reversed(node.args))


def variables(roots: Iterable[Node]) -> list[cp.Variable]:
    return [node for node in walk(roots) if isinstance(node, cp.Variable)]


def mentions(root: Node, target: Node) -> bool:
    return any(node is target for node in walk([root]))


def bare(node: Node) -> Node:
    """The scalar that CVXPY has broadcast, or else the node itself."""
    return node.args[0] if isinstance(node, Promote) else node


def rebuild(node: Node, args: list[Node]) -> Node:
    """The same operation on other arguments."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    rebuilt = node.copy(args)
    if isinstance(rebuilt, cp.Constraint):
        rebuilt.id = get_id()
    return rebuilt


def rewrite(node: Node, rule: Rule) -> Node:
    """Replace each outermost node for which ``rule`` gives a replacement."""
    if (replacement := rule(node)) is not None:
        return replacement
    return rebuild(node, [rewrite(arg, rule) for arg in node.args])


def fresh(variable: cp.Variable, attributes: dict[str, Any]) -> cp.Variable:
    """An unrelated variable of the same name and shape."""
    return cp.Variable(variable.shape, variable.name(), **attributes)
