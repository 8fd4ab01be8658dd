"""Many solutions in one table: along a path of budgets or costs, or side by side."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import pandas as pd
from tqdm import tqdm

from formulations.core.inputs import read_number
from formulations.core.trees import swapping
from formulations.errors import Infeasible, NotApplicable, UnboundedMargin
from formulations.program import Program
from formulations.solution import Solution
from formulations.solve import solved
from formulations.solving.plan import new_job


def path(
    program: Program,
    *,
    budgets: Iterable[float] | None = None,
    costs: Iterable[float] | None = None,
    solver: str | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Solve a program, with its edits, at each of many budgets or costs.

    Each step starts from the one before, so list the values in order. Every step is certified.

    Returns
    -------
    DataFrame
        One line a value, with the columns of `Solution.summary`. A budget outside the usable range
        gives a line of NaN with the reason in a last column, ``refused``.

    Examples
    --------
    >>> import formulations as fm
    >>> path(fm.svc([-1, 1], [-1, 1], budget=0), budgets=[0, 1, 1.5]).M.round(6).tolist()
    [1.0, 2.0, 4.0]
    """
    if (budgets is None) == (costs is None):
        raise TypeError("Give exactly one of budgets= and costs=.")
    name, symbol = ("cost", "cost") if budgets is None else ("budget", "C")
    if symbol not in program.symbols:
        raise NotApplicable(f"This program has no {name}. Build it with svc or svm and {name}=.")
    if not program.uses(program.symbols[symbol]):
        raise NotApplicable(
            f"The edits have replaced every row that held {symbol}, so each {name} would give the "
            f"same fit. Write the new row with p.{symbol}."
        )
    given = costs if budgets is None else budgets
    values = [read_number(value, name, zero=name == "budget") for value in given]  # type: ignore[union-attr]
    lines: list[dict[str, Any]] = []
    memory: dict[str, Any] = {}
    for value in tqdm(values, desc=f"{name}s") if progress else values:
        step = program.rewritten(swapping([(program.symbols[symbol], cp.Constant(value, symbol))]))
        try:
            with new_job(solver, True, time_limit, False, {}) as job:
                solution = solved(step, replace(job, memory=memory))
        except (Infeasible, UnboundedMargin) as refusal:
            lines.append({name: value, "refused": str(refusal)})
        else:
            lines.append(solution.figures() | {name: value})
    table = pd.DataFrame(lines)
    return table[sorted(table, key=lambda column: (column != "budget", column == "refused"))]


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
