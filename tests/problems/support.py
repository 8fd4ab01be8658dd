"""One small table with a target of each kind, and each program of the family on it."""

import numpy as np
import pytest

import formulations as fm

_random = np.random.default_rng(0)
X, NEW = _random.normal(size=(30, 2)) + 2, _random.normal(size=(8, 2)) + 2
NUMBERS = X @ [1, 2] + _random.normal(size=30)
LABELS = np.where(X[:, 0] + 0.6 * _random.normal(size=30) > 1.8, "yes", "no")
CLASSES = np.array(list("abc"))[np.digitize(NUMBERS, [5, 7])]
WEIGHTS = np.arange(30) % 4
KERNELS = {"linear": fm.Linear(), "rbf": fm.Radial(0.5)}

FAMILY = {
    "hinge": (fm.hinge, LABELS, {"lam": 0.25}),
    "nu_svc": (fm.nu_svc, LABELS, {"nu": 0.55}),
    "svr": (fm.svr, NUMBERS, {"cost": 2, "tube": 0.3}),
    "nu_svr": (fm.svr, NUMBERS, {"cost": 2, "nu": 0.45}),
    "one_class": (fm.one_class, None, {"nu": 0.35}),
    "max": (fm.multiclass, CLASSES, {"cost": 2}),
    "sum": (fm.multiclass, CLASSES, {"cost": 2, "loss": "sum"}),
}


def build(name, kernel="linear", rows=slice(None), **given):
    builder, y, tuning = FAMILY[name]
    y = None if y is None else y[rows]
    return builder(X[rows], y, kernel=KERNELS[kernel], **tuning | given)


def near(expected, tolerance=1e-6):
    return pytest.approx(expected, abs=tolerance)


def formulas(program):
    return [formula.split("   ∀")[0] for formula in program.table()["formula"]]
