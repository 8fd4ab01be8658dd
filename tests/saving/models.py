"""One small model of each kind. ``format1/`` holds their files, which must never be rewritten."""

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import classicml as cm
import formulations as fm
from formulations.edits import Require
from tests.estimators.support import Hinge

STEPS = np.arange(24)
ROWS = np.c_[np.sin(STEPS * 2.1) + 0.7 * (STEPS % 3), np.cos(STEPS * 0.9) + 1.5 * (STEPS % 3 == 1)]
X, NEW, CODES = ROWS[:18], ROWS[18:], STEPS[:18] % 3
NAMES = pd.Series(np.array(["élan", "b", "c"])[CODES])
NUMBERS = X[:, 0] ** 2 - X[:, 1]
FRAME, NEW_FRAME = (pd.DataFrame(rows, columns=["height", "width"]) for rows in (X, NEW))
MIXED, NEW_MIXED = (
    frame.assign(kind=np.resize(["p", "q", None], len(frame))).rename(index="row {}".format)
    for frame in (FRAME, NEW_FRAME)
)
RADIAL = fm.Radial(0.5)

# Each entry has an estimator, its X and y, and new rows.
MODELS = {
    "hard": (cm.MaximalMarginClassifier(), X + 1e6, X[:, 0] > 0.7, NEW + 1e6),
    "linear": (
        cm.SupportVectorClassifier(
            class_weight={"b": 2}, edits={"up": lambda p: p.add("upward", p.w[0] >= 0.1)}
        ),
        FRAME,
        NAMES,
        NEW_FRAME,
    ),
    "radial": (cm.SupportVectorMachine(edits={"e": Require([[3, 3]], [1])}), X, CODES, NEW),
    "polynomial": (cm.SupportVectorMachine("poly", multiclass="ovr"), X, CODES, NEW),
    "combined": (
        cm.SupportVectorMachine(RADIAL * fm.Polynomial(2) + 2 * fm.Laplacian(1), nu=0.4),
        sp.csr_array(X),
        CODES == 1,
        sp.csr_array(NEW),
    ),
    "precomputed": (cm.SupportVectorMachine("precomputed"), RADIAL(X, X), CODES, RADIAL(NEW, X)),
    "joint": (cm.SupportVectorMachine(multiclass="joint"), X, CODES * 1.0, NEW),
    "regressor": (cm.SupportVectorRegressor(cost=np.int64(3)), X, NUMBERS, NEW),
    "detector": (cm.OneClassSVM(nu=0.3), X, None, np.r_[NEW, X]),
    "own-classifier": (cm.ProgramClassifier({"loss": Hinge()}), X, NAMES.to_numpy(str), NEW),
    "own-regressor": (
        cm.ProgramRegressor({"loss": lambda p: p.penalize("loss", cp.norm1(p.y - p.f))}),
        X,
        NUMBERS,
        NEW,
    ),
    "knn-mixed": (cm.KNNClassifier(3), MIXED, NAMES, NEW_MIXED),
    "knn-cosine": (
        cm.KNNRegressor(3, cm.distances.cosine, "distance"),
        sp.csr_array(X),
        np.c_[NUMBERS, CODES],
        sp.csr_array(NEW),
    ),
    "knn-precomputed": (cm.KNNClassifier(3, "precomputed"), cdist(X, X), CODES, cdist(NEW, X)),
}
