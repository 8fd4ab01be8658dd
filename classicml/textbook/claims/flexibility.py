"""What the books' figures show of the radial kernel's γ."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ShuffleSplit

import formulations as fm
from classicml.textbook.findings import Finding, rising
from classicml.textbook.quantities import OfPredictions
from classicml.textbook.samples import Sample

MIXTURE: dict[str, Any] = {"file": "esl_mixture.csv", "lattice": "esl_mixture_lattice.csv"}
HEART_COLUMNS = "Age Sex ChestPain RestBP Chol Fbs RestECG MaxHR ExAng Oldpeak Slope Ca Thal"
HEART: dict[str, Any] = {
    "file": "Heart.csv",
    "label": "AHD",
    "features": HEART_COLUMNS.split(),
    "complete_rows": True,
}
# Lower costs than these change the least test error only in its fifth digit.
COSTS = 10.0 ** np.arange(-1, 6)
# The book does not give its split of the heart data, so its claims are put to this many.
SPLITS = 20


def a_larger_gamma_needs_a_lower_cost(sample: Sample) -> Iterator[Finding]:
    X, y = sample.data("train")
    gammas, best = [5, 1, 0.5, 0.1], []
    for gamma in gammas:
        fits = [fm.svm(X, y, kernel=fm.Radial(gamma), cost=cost).solve() for cost in COSTS]
        best.append(COSTS[np.argmin([OfPredictions(sample, f).test_error_rate() for f in fits])])
    yield rising(f"cost of least test error at γ = {gammas}", best)


def a_larger_gamma_overfits(sample: Sample) -> Iterator[Finding]:
    table = pd.get_dummies(sample.table[sample.spec["features"]], drop_first=True).to_numpy(float)
    y = sample.table[sample.label].to_numpy()
    kernels = [fm.Linear(), fm.Radial(0.001), fm.Radial(0.01), fm.Radial(0.1)]
    rises = worst = 0
    for train, test in ShuffleSplit(SPLITS, train_size=207, random_state=0).split(table):
        X = (table - table[train].mean(axis=0)) / table[train].std(axis=0, ddof=1)
        fits = [fm.svm(X[train], y[train], kernel=kernel, cost=1).solve() for kernel in kernels]
        seen, unseen = (
            np.array([roc_auc_score(y[rows], fit.decision_function(X[rows])) for fit in fits])
            for rows in (train, test)
        )
        rises += seen[1] < seen[2] < seen[3]
        worst += unseen[3] < unseen[:3].min()
    splits = f"of {SPLITS} splits, those where"
    yield Finding(f"{splits} training AUC rises with γ", "all", rises, rises == SPLITS)
    yield Finding(f"{splits} γ = 0.1 has the worst test AUC", "most", worst, worst > SPLITS / 2)
