"""`Solution`: a certified answer, and the questions that can be put to it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulations.certificate.residuals import residuals
from formulations.certificate.results import Certificate
from formulations.certificate.sensitivity import sensitivity
from formulations.core import admission
from formulations.core.constants import named
from formulations.core.cvxpy_api import Objective
from formulations.core.inputs import Array
from formulations.core.trees import Node, rewrite
from formulations.derive.forms import Parameters
from formulations.fitted import S, plain
from formulations.tables import Tabulated


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Tabulated[S]):
    """The certified optimum of a program. It never changes, even if a parameter does.

    ``beta``, ``beta0`` and ``M`` are in the book's units, where ‖β‖ = 1. Where the rows have a
    margin, ``w``, ``b``, ``eps``, ``alpha`` and `decision_function` put it at ±1. With a nonlinear
    kernel, ``w`` and ``beta`` are None. A quantity that has no meaning for the program raises
    `NotApplicable`. ``solution[expression]`` evaluates any expression of the program.

    Attributes
    ----------
    program : Program
        What was solved, with each parameter as the constant that it then was.
    certificate : Certificate
    solver : str
        What found the answer: a solver's name, ``"DECOMPOSITION"`` or ``"POLISH"``.

    Examples
    --------
    >>> import formulations as fm
    >>> solution = fm.svc([0, 4, 8, 12, 11], [-1, -1, 1, 1, -1], cost=1).solve()
    >>> round(solution.M, 6), round(solution.budget, 6), solution.support.tolist()
    (4.0, 2.75, [1, 2, 3, 4])
    """

    def _own(self, name: str, variable: cp.Variable | None = None) -> cp.Variable:
        """The solved variable that is this one, or else the only one with its name."""
        values = self._point.values
        if variable is not None and variable in values:
            return variable
        if len(named := [v for v in values if v.name() == name]) != 1:
            raise KeyError(f"The solved program has no variable {name!r}.")
        return named[0]

    def __getitem__(self, expression: Node | str) -> float | Array:
        node = self._own(expression) if isinstance(expression, str) else expression
        if isinstance(node, Objective | cp.Constraint):
            node = node.expr
        parameters = Parameters(self._parameters)

        def own(part: Node) -> cp.Expression | None:
            return (
                self._own(part.name(), part) if isinstance(part, cp.Variable) else parameters(part)
            )

        node = rewrite(node, own)
        admission.require_kernel_space(self.program, node, "The expression")
        return plain(np.array(self._point.value(node)))

    def check(self, **values: ArrayLike) -> Certificate:
        """The certificate of another point: this one, with the named variables changed.

        Examples
        --------
        >>> import formulations as fm
        >>> solution = fm.mmc([0, 1, 3, 4], [-1, -1, 1, 1]).solve()
        >>> solution.check().passed, solution.check(M=1.001).passed
        (True, False)
        """
        with np.errstate(all="ignore"):
            point, moved = self._point.changed(self._read(values))
            violation, gap = point.violation(), point.gap(self.certificate.bound, self._size)
        distance = self.certificate.distance
        distance = None if distance is None else distance + moved
        return replace(self.certificate, violation=violation, gap=gap, distance=distance)

    def kkt_at(self, **values: ArrayLike) -> pd.DataFrame:
        """The table `kkt` with the same multipliers, and the named variables changed.

        Examples
        --------
        >>> import formulations as fm
        >>> solution = fm.svc([-1, 1], [-1, 1], cost=10).solve()
        >>> float(solution.kkt_at(w=3).residual["stationarity", "in w"].round(6))
        2.0
        """
        return residuals(self._point.changed(self._read(values))[0], self._x, self._z)

    def _read(self, values: dict[str, ArrayLike]) -> dict[cp.Variable, Array]:
        """Values for variables of the program as it was stated, each in its variable's shape."""
        given = {self._own(name): np.asarray(value, float) for name, value in values.items()}
        stated = {*self.program.variables, *self.program.model.declared.values()}
        if others := [variable.name() for variable in given if variable not in stated]:
            raise KeyError(f"The variable {others[0]!r} belongs to convex(), not to this program.")
        return {v: np.broadcast_to(value, v.shape) for v, value in given.items()}

    def sensitivity(self, constant: str | cp.Expression) -> float | Array:
        """The derivative of `objective` by a named constant or a ``cp.Parameter``.

        It is the derivative of the Lagrangian at the values and multipliers in hand, so nothing is
        solved again. At a kink of the optimal value those are not unique. The result is then the
        slope that belongs to the ones found, which lies between the slopes on the two sides if the
        constant only shifts rows or only weighs terms of the objective.

        Parameters
        ----------
        constant : str, cvxpy.Constant or cvxpy.Parameter
            Its name, or the object itself. An array gives the derivative by each entry.

        Raises
        ------
        NotApplicable
            If no row holds the constant, if it is data such as X or y, or if the program has
            integer variables.

        Examples
        --------
        >>> import formulations as fm
        >>> solution = fm.svc([1, 2, 3, 4, 5, 6], [-1, -1, 1, -1, 1, 1], budget=3).solve()
        >>> round(solution.sensitivity("C"), 6)
        2.0
        """
        if isinstance(constant, cp.Parameter):
            constant = self._parameters.get(constant, constant)
        return plain(sensitivity(self._point, self._z, named(self.program, constant)))

    def __deepcopy__(self, memo: dict[int, object]) -> Solution[S]:
        return self
