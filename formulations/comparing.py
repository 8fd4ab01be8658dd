"""Many solutions in one table: along a path of values for some constants, or side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from tqdm import tqdm

from formulations.core.constants import named
from formulations.core.cvxpy_api import given_name
from formulations.core.inputs import dense, read_number
from formulations.core.trees import swapping
from formulations.errors import Infeasible, NotApplicable, Unbounded
from formulations.fitted import plain
from formulations.program import Program
from formulations.solution import Solution
from formulations.solve import solved
from formulations.solving.plan import new_job


def path(
    program: Program,
    *,
    over: Mapping[str | cp.Expression, Iterable[ArrayLike]] | None = None,
    budgets: Iterable[float] | None = None,
    costs: Iterable[float] | None = None,
    solver: str | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Solve a program, with its edits, at each of many values of its constants.

    Each step starts from the one before, so list the values in order. Every step is certified.

    Parameters
    ----------
    over : dict
        The values for each named constant or ``cp.Parameter``, under its name or the object itself.
        Several move together, and need equally many values. A parameter keeps its own value.
    budgets, costs : list of float
        In place of ``over``, the values of ``C`` or of ``cost``.
    solver, time_limit, progress
        As for `Program.solve`. The time limit is for each step.

    Returns
    -------
    DataFrame
        One line a step: the swept values, and then the other columns of `Solution.summary`. With
        ``costs``, the budget stays first. A step that is infeasible or unbounded gives a line of
        NaN with the reason in a last column, ``refused``.

    Examples
    --------
    >>> import formulations as fm
    >>> p = fm.svc([-1, 1], [-1, 1], budget=0)
    >>> path(p, budgets=[0, 1, 1.5]).M.round(6).tolist()
    [1.0, 2.0, 4.0]
    >>> q = p.convex().add("steep", p.convex().w >= cp.Parameter(name="least"))
    >>> path(q, over={"least": [0, 2]})[["least", "M"]].round(6).to_numpy().tolist()
    [[0.0, 1.0], [2.0, 0.5]]
    """
    if sum(given is not None for given in (over, budgets, costs)) != 1:
        raise TypeError("Give exactly one of over=, budgets= and costs=.")
    if budgets is not None:
        sweeps = [_stock_sweep(program, "budget", "C", budgets)]
    elif costs is not None:
        sweeps = [_stock_sweep(program, "cost", "cost", costs)]
    else:
        sweeps = [_Sweep.of(program, *pair) for pair in (over or {}).items()]
    if len(counts := {len(sweep.values) for sweep in sweeps}) != 1:
        raise ValueError("over= needs at least one name, and equally many values for each.")
    names, steps = [sweep.column for sweep in sweeps], range(counts.pop())
    if len(set(names)) < len(names):
        raise ValueError(f"over= has one name twice among {names}.")

    lines: list[dict[str, object]] = []
    memory: dict[str, object] = {}
    for step in tqdm(steps, desc=", ".join(names)) if progress else steps:
        pairs = [(leaf, sweep.values[step]) for sweep in sweeps for leaf in sweep.leaves]
        line: dict[str, object] = {s.column: plain(dense(s.values[step].value)) for s in sweeps}
        try:
            with new_job(solver, True, time_limit, False, {}) as job:
                solution = solved(program.rewritten(swapping(pairs)), replace(job, memory=memory))
        except (Infeasible, Unbounded) as refusal:
            lines.append(line | {"refused": str(refusal)})
        else:
            lines.append({**solution.figures(), **line})
    table, first = pd.DataFrame(lines), ["budget"] if over is None else names
    last = [name for name in table if name not in first]
    last.sort(key=lambda name: name == "refused")
    return table[[*(name for name in first if name in table), *last]]


@dataclass(frozen=True)
class _Sweep:
    """The leaves that stand for one constant, what replaces them at each step, and its column."""

    column: str
    leaves: list[cp.Expression]
    values: list[cp.Constant]

    @classmethod
    def of(cls, program: Program, key: str | cp.Expression, given: Iterable[ArrayLike]) -> "_Sweep":
        leaves = named(program, key)
        leaf, name = leaves[0], given_name(leaves[0])
        column = name or (leaf.name() if isinstance(leaf, cp.Parameter) else "value")
        try:
            arrays = [np.broadcast_to(np.asarray(value, float), leaf.shape) for value in given]
        except (TypeError, ValueError):
            shape = f"arrays of shape {leaf.shape}" if leaf.shape else "numbers"
            raise ValueError(f"The values of {column!r} must be a list of {shape}.") from None
        for array in arrays:
            if not np.isfinite(array).all():
                raise ValueError(f"The values of {column!r} must be finite.")
            if isinstance(leaf, cp.Parameter) and not np.allclose(
                dense(leaf.project(array)), array
            ):
                raise ValueError(f"The attributes of {column!r} rule out the value {array}.")
        return cls(column, leaves, [cp.Constant(array.copy(), name) for array in arrays])


def _stock_sweep(program: Program, column: str, symbol: str, given: Iterable[float]) -> _Sweep:
    if symbol not in program.symbols:
        raise NotApplicable(
            f"This program has no {column}. Build it with svc or svm and {column}=."
        )
    values = [read_number(value, column, zero=column == "budget") for value in given]
    try:
        return replace(_Sweep.of(program, program.symbols[symbol], values), column=column)
    except NotApplicable as refusal:
        raise NotApplicable(f"There is no {column} to vary. {refusal}") from None


def compare(**solutions: Solution[Program]) -> pd.DataFrame:
    """Solutions side by side: one column each, with the lines of `Solution.summary`.

    Examples
    --------
    >>> import formulations as fm
    >>> p = fm.svc([[1, -1], [-1, 1]], [1, -1], cost=10)
    >>> table = compare(book=p.solve(), signs=p.add("signs", p.w >= 0).solve())
    >>> table.loc["w[1]"].round(6).tolist()
    [-0.5, 0.0]
    """
    return pd.DataFrame([solution.figures() for solution in solutions.values()], [*solutions]).T
