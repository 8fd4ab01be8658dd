"""A campaign's problem as plain data, which can be stored, and the program that it states."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

import formulations as fm
from formulations import edits


def _sides_swapped(d: fm.Program, factor: float) -> fm.Program:
    return d.replace("balance", cp.sum(d.alpha[d.y < 0]) == cp.sum(d.alpha[d.y > 0]))


def _balance_twice(d: fm.Program, factor: float) -> fm.Program:
    balance = d.y @ d.alpha
    return d.drop("balance").add("even", -factor * balance == 0).add("again", balance == 0)


def _objective_scaled(d: fm.Program, factor: float) -> fm.Program:
    return d.replace("objective", cp.Maximize(factor * d["objective"].expr))


def _idle_row(d: fm.Program, factor: float) -> fm.Program:
    return d.add("idle", d.alpha <= (1 + factor) * d.cost)


def _class_costs(d: fm.Program, factor: float) -> fm.Program:
    return d.replace("box", d.alpha <= d.cost * np.where(d.y > 0, factor, 1))


def _penalised_intercept(d: fm.Program, factor: float) -> fm.Program:
    return d.drop("balance").penalize("intercept", cp.square(d.y @ d.alpha) / 2)


def _squared_hinge(d: fm.Program, factor: float) -> fm.Program:
    return d.drop("box").penalize("ridge", cp.sum_squares(d.alpha) / (4 * d.cost))


DUAL_EDITS: dict[str | None, Callable[[fm.Program, float], fm.Program]] = {
    "sides swapped": _sides_swapped,
    "balance twice": _balance_twice,
    "objective scaled": _objective_scaled,
    "idle row": _idle_row,
    "class costs": _class_costs,
    "penalised intercept": _penalised_intercept,
    "squared hinge": _squared_hinge,
}


@dataclass(frozen=True)
class Case:
    """One problem, and how it is to be solved.

    Attributes
    ----------
    form : {"mmc", "svc", "svm"}
    tuning : dict
        The cost or the budget.
    edit, settings
        The name of an edit, and its numbers in the units of `base`.
    scale, offset
        X is exactly ``(base + offset) * scale``, where `base` is near unit scale.
    refusal : str, optional
        The error that is the right answer, where the generator knows of one.
    """

    family: str
    title: str
    X: np.ndarray
    y: np.ndarray
    form: str
    tuning: dict[str, float]
    kernel: str = "linear"
    gamma: float = 1.0
    edit: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    scale: Any = 1.0
    offset: float = 0.0
    refusal: str | None = None
    solver: str = "default"
    presolve: bool = True

    @property
    def base(self) -> np.ndarray:
        return self.X / self.scale - self.offset

    @property
    def queries(self) -> np.ndarray:
        """Twelve new rows, between pairs of training rows and a little beyond them."""
        first, second = self.X[np.random.default_rng(0).integers(len(self.X), size=(2, 12))]
        return first + np.linspace(-0.25, 1.25, 12)[:, None] * (second - first)

    def program(self) -> fm.Program:
        if self.form == "mmc":
            return fm.mmc(self.X, self.y)
        if self.form == "svc":
            side = {"z": self.settings["z"]} if "z" in self.settings else None
            program = fm.svc(self.X, self.y, side=side, **self.tuning)
            return self._stock_edit()(program) if self.edit else program
        curved = {"radial": fm.Radial(self.gamma), "polynomial": fm.Polynomial(3, self.gamma)}
        dual = fm.svm(self.X, self.y, kernel=curved.get(self.kernel, fm.Linear()), **self.tuning)
        return DUAL_EDITS[self.edit](dual, self.settings["factor"]) if self.edit else dual

    def _stock_edit(self) -> Callable[[fm.Program], fm.Program]:
        given = self.settings
        return {
            "sign": lambda: edits.Sign(dict(enumerate(given["signs"]))),
            "ordered": lambda: edits.Ordered(range(self.X.shape[1])),
            "l1": edits.L1,
            "class": lambda: edits.NeymanPearson(1, given["rate"]),
            "fair": lambda: edits.Fairness("z", given["bound"]),
            "robust": lambda: edits.Robust(given["radius"] * self.scale[0]),
            "require": lambda: edits.Require([(given["point"] + self.offset) * self.scale], [1]),
            "few": lambda: edits.MaxFeatures(given["columns"]),
        }[self.edit]()

    def to_json(self, **more: Any) -> str:
        """The case and ``more``, a field to a line. Floats are written to their last bit."""
        lines = (
            f'  "{name}": {json.dumps(value, default=lambda array: array.tolist())}'
            for name, value in (more | asdict(self)).items()
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Case":
        """The case of some parsed JSON."""

        def with_arrays(given: dict[str, Any]) -> dict[str, Any]:
            return {k: np.array(v) if isinstance(v, list) else v for k, v in given.items()}

        return cls(**with_arrays(fields) | {"settings": with_arrays(fields["settings"])})
