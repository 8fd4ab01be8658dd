"""`tune` gives what ``GridSearchCV`` gives, with less work."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import classicml as cm
import formulations as fm
from classicml.neighbours.search import Search
from classicml.tuning import search, sweeps
from formulations.edits import Fairness
from tests.estimators.support import Squares, blobs, wave

X, y = blobs(each=15, p=3, spread=1.6)
U, v = wave(45)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, 45)
SIDE = pd.DataFrame({"z": X[:, 0] > 0})
FAIR = cm.SupportVectorClassifier(edits={"fair": Fairness("z")})


def mean_decision(model, table, y=None):
    return model.decision_function(table).mean()


def scaled(model):
    return Pipeline([("scale", StandardScaler()), ("pick", SelectKBest(k=2)), ("last", model)])


CASES = {
    "cost and gamma": (cm.SupportVectorMachine(), X, y, {"cost": [9, 0.1], "gamma": [0.1, 2]}, {}),
    "weights": (
        cm.SupportVectorClassifier(),
        sp.csr_array(X),
        y == 0,
        {"cost": np.array([0.01, 1])},
        {"sample_weight": WEIGHTS},
    ),
    "kernel matrix": (
        cm.SupportVectorMachine("precomputed"),
        fm.Radial(0.3)(X, X),
        y == 0,
        {"cost": [0.1, 9]},
        {"scoring": "roc_auc"},
    ),
    "edit in a pipeline": (
        scaled(FAIR),
        X,
        y == 0,
        {"last__cost": [0.1, 1], "last__edits__fair__bound": [0.01, 9], "pick__k": [3]},
        {"last__side": SIDE},
    ),
    "a scorer that reads the pipeline": (
        scaled(cm.SupportVectorClassifier()),
        X,
        y == 0,
        {"last__cost": [0.1, 1]},
        {"scoring": lambda model, table, y: model["pick"].k * mean_decision(model, table)},
    ),
    "two grids": (
        cm.SupportVectorClassifier(),
        X,
        y == 0,
        [{"budget": [17, 19]}, {"nu": [0.6]}, {"cost": [0.1, 1]}],
        {"scoring": mean_decision},
    ),
    "regression": (
        cm.SupportVectorRegressor(),
        U.tolist(),
        v.tolist(),
        {"cost": [1, 9], "tube": [0.1, 0.5]},
        {"cv": GroupKFold(2), "groups": y},
    ),
    "own": (cm.ProgramRegressor({"l": Squares()}), U, v, {"edits__l__cost": [0.01, 1]}, {}),
    "detector": (cm.OneClassSVM(), U, None, {"nu": [0.2, 0.5]}, {"scoring": mean_decision}),
    "tied neighbours": (
        cm.KNNClassifier(),
        X.round(),
        y,
        {"k": [9, 1, 2, 4], "weights": ["uniform", "distance"]},
        {"scoring": "roc_auc_ovr"},
    ),
    "neighbours in a pipeline": (
        scaled(cm.KNNClassifier()),
        pd.DataFrame(X),
        pd.Series(y).astype(str),
        {"last__k": range(1, 6), "pick__k": [1, 3]},
        {},
    ),
    "given distances": (cm.KNNRegressor(1, "precomputed"), cdist(U, U), v, {"k": [1, 5]}, {}),
    "other last steps": (
        scaled(cm.KNNClassifier()),
        X,
        y == 0,
        [{"last": [cm.SupportVectorClassifier()], "last__cost": [0.01, 1]}, {"last__k": [1, 3]}],
        {},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_scores_and_choice_are_those_of_a_grid_search(name):
    model, table, target, grid, options = CASES[name]
    options = {"cv": 3, "scoring": None} | options
    scores, best = cm.tune(model, table, target, grid, **options)
    theirs = GridSearchCV(
        model, grid, cv=options.pop("cv"), scoring=options.pop("scoring"), refit=False
    ).fit(table, target, **options)
    assert scores.score.tolist() == pytest.approx(theirs.cv_results_["mean_test_score"], abs=1e-7)
    assert scores.score.nunique() > 1
    assert best == theirs.best_params_
    assert scores.drop(columns="score").equals(pd.DataFrame(theirs.cv_results_["params"]))
    assert not hasattr(model, "n_features_in_")


def test_the_first_of_equal_scores_wins():
    grid = {"cost": [5, 1, 9]}
    scores, best = cm.tune(
        cm.SupportVectorClassifier(), [[0], [1], [8], [9]], list("aabb"), grid, 2
    )
    assert (scores.score.tolist(), best) == ([1, 1, 1], {"cost": 5})


@pytest.mark.parametrize(
    ("model", "grid", "reason"),
    [
        (cm.SupportVectorClassifier(), {"budget": [0.1, 19]}, "budget of 0.1 is too small"),
        (cm.KNNClassifier(), {"k": [31, 30]}, "from 1 to 30"),
    ],
)
def test_a_refused_setting_has_no_score_and_says_why(model, grid, reason):
    with pytest.warns(FitFailedWarning, match="1 of 2 settings"):
        scores, best = cm.tune(model, X, y == 0, grid, cv=3)
    assert scores.score.isna().tolist() == scores.refused.notna().tolist() == [True, False]
    assert reason in scores.refused[0]
    assert best == {name: values[1] for name, values in grid.items()}


def test_mistakes_are_raised():
    model = cm.SupportVectorClassifier()
    with pytest.raises(fm.BudgetTooSmall):
        cm.tune(model, X, y == 0, {"budget": [0.1, 0.2]}, cv=2)
    with pytest.raises(ValueError, match="Invalid parameter 'gamma'"):
        cm.tune(model, X, y, {"gamma": [1]})
    with pytest.raises(KeyError, match="side="):
        cm.tune(FAIR, X, y, {"cost": [1]})
    with pytest.raises(TypeError, match="one name or one callable"):
        cm.tune(model, X, y, {"cost": [1]}, scoring=["accuracy", "f1"])
    with pytest.raises(ValueError, match="nothing to try"):
        cm.tune(model, X, y, [])


@pytest.mark.parametrize(("kept", "searches"), [(sweeps.KEPT_NEIGHBOURS, 3), (10, 15)])
def test_all_values_of_k_share_a_search_that_fits_in_memory(kept, searches, monkeypatch):
    calls, visit = [], Search.visit
    expected = cm.select_k(X, y, range(1, 6), cv=3).scores.score.tolist()
    monkeypatch.setattr(Search, "visit", lambda *given: calls.append(visit(*given)))
    monkeypatch.setattr(sweeps, "KEPT_NEIGHBOURS", kept)
    model = make_pipeline(cm.KNNClassifier())
    scores = cm.tune(model, X, y, {"knnclassifier__k": range(1, 6)}, cv=3).scores
    assert (scores.score.tolist(), len(calls)) == (pytest.approx(expected), searches)


def test_the_costs_and_folds_of_a_setting_go_together(monkeypatch, capsys):
    seen = []

    def run_sweep(sweep, sample, splits):
        seen.append((sweep.model.gamma, sweep.values, len(splits)))
        return [[sweep.model.gamma * cost * 1.0 for cost in sweep.values]] * len(splits)

    monkeypatch.setattr(search, "run_sweep", run_sweep)
    grid = {"cost": [1, 2, 3], "gamma": [10, 100]}
    scores, _ = cm.tune(cm.SupportVectorMachine(), X, y, grid, KFold(4))
    assert seen == [(10, [1, 2, 3], 4), (100, [1, 2, 3], 4)]
    assert (scores.score == scores.cost * scores.gamma).all()
    assert cm.tune(cm.SupportVectorMachine(), X, y, grid, 4, progress=True).scores.equals(scores)
    assert "Tuning: 100%" in capsys.readouterr().err
