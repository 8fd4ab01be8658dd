"""The tables of a solution, and the card that it shows of itself."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from formulations.certificate.residuals import residuals
from formulations.core.inputs import Array
from formulations.errors import NotApplicable
from formulations.fitted import Fitted, S
from formulations.margins.level import margin_tolerance
from formulations.printing.notation import printable

# An inequality with less relative room than this is active.
ACTIVE = 1e-7


class Tabulated(Fitted[S]):
    """The quantities as tables, which leave out those that have no meaning for the program."""

    @property
    def observations(self) -> pd.DataFrame:
        """One line an observation. ``distance`` from the boundary is negative on the wrong side."""
        data, columns = self.program.data, {}
        if data.target.kind != "none":
            columns["target" if data.target.kind == "number" else "label"] = data.target.labels
        with np.errstate(invalid="ignore"):
            columns |= _applicable(
                distance=lambda: self._to_distance * (data.y * self.f),
                slack=lambda: self.eps,
                alpha=lambda: self.alpha,
                position=self._positions,
            )
        if data.target.kind == "several classes" and "alpha" in columns:
            by_class = zip(data.classes, columns.pop("alpha").T, strict=True)
            columns |= {f"alpha[{label}]": column for label, column in by_class}
        return pd.DataFrame(columns, index=data.index)

    def _positions(self) -> Array:
        data, f = self.program.data, self.f
        places = {
            "ignored": data.weights == 0,
            "misclassified": self._wrong,
            "inside margin": data.y * f < self.edge - margin_tolerance(f),
            "on margin": np.isin(np.arange(data.n), self.support),
        }
        return np.select([*places.values()], [*places], "outside margin")

    @property
    def trace(self) -> pd.DataFrame:
        """One line for each method or solver that ran: its size, status, own error and time."""
        return pd.DataFrame(self._trace)

    @property
    def constraints(self) -> pd.DataFrame:
        """One line a constraint: worst violation, count of active entries, and largest dual."""
        lines = {}
        for row in self.program.constraint_rows:
            excess, dual = self._point.excess(row.item), np.ravel(self._duals.get(row.name, np.nan))
            lines[row.name] = {
                "equation": row.number,
                "size": np.size(excess),
                "violation": float(np.max(excess, initial=0)),
                "active": int(np.count_nonzero(excess > -ACTIVE)),
                "dual": dual[np.abs(dual).argmax()] if dual.size else 0.0,
            }
        return pd.DataFrame.from_dict(lines, orient="index")

    @property
    def kkt(self) -> pd.DataFrame:
        """One line for each condition that ``program.kkt()`` prints, with its largest residual.

        Residuals are absolute, and in the units of the convex form. All that ties the multipliers
        of a row's atoms to their arguments shares one line, "slope of" that row, which a smooth
        atom may have even where the printed conditions have substituted it. With a nonlinear
        kernel, an equation in w is measured by its products with the observations.

        Examples
        --------
        >>> import formulations as fm
        >>> table = fm.mmc([0, 1, 3, 4], [-1, -1, 1, 1]).solve().kkt
        >>> table.loc["stationarity"].index.tolist(), bool(table.residual.max() < 1e-7)
        (['in w', 'in b'], True)
        """
        return residuals(self._point, self._x, self._z)

    def summary(self) -> pd.Series:
        """Budget, cost, M or tube, the counts of support vectors and errors, objective, b and w."""
        return pd.Series(self.figures(), dtype=float)

    def figures(self) -> dict[str, float]:
        """The `summary` as a dictionary. It leaves out what has no meaning for the program."""
        data = self.program.data
        figures = _applicable(
            budget=lambda: self.budget,
            cost=lambda: self.cost,
            M=lambda: self.M,
            tube=lambda: self.tube,
            support=lambda: len(self.support),
            errors=lambda: self.errors,
            objective=lambda: self.objective,
            b=lambda: self.b,
            w=lambda: self.w,
        )
        w, columns = figures.pop("w", None), data.columns
        names = list(columns if columns is not None and columns.is_unique else range(data.p))
        if data.target.kind == "several classes" and "b" in figures:
            figures |= {f"b[{k}]": b for k, b in zip(data.classes, figures.pop("b"), strict=True)}
            names = [f"{name}, {label}" for name in names for label in data.classes]
        if w is None:
            return figures
        return figures | {f"w[{name}]": value for name, value in zip(names, w.flat, strict=True)}

    def _card(self) -> pd.DataFrame:
        lines = {"solver": self.solver, "certificate": str(self.certificate)}
        figures = self.summary().map("{:.6g}".format).rename(printable)
        return pd.concat([pd.Series(lines), figures]).to_frame("solution")

    def __repr__(self) -> str:
        return self._card().to_string(max_rows=30)

    def _repr_html_(self) -> str:
        # The classes keep MathJax from typesetting a column name that holds dollar signs.
        return self._card().to_html(max_rows=30, classes="tex2jax_ignore mathjax_ignore")


def _applicable(**quantities: Callable[[], Any]) -> dict[str, Any]:
    """The values of those quantities that have a meaning."""
    found = {}
    for name, quantity in quantities.items():
        with suppress(NotApplicable):
            found[name] = quantity()
    return found
