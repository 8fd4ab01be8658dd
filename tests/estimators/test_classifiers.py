import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import datasets
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import classicml as cm
import formulations as fm
from formulations.edits import Fairness, Sign
from tests.margins.support import close, sample

X, y = sample(n=60)
IRIS = datasets.load_iris(return_X_y=True)


@pytest.mark.parametrize("model", [cm.SupportVectorClassifier(), cm.SupportVectorMachine()])
def test_scikit_learns_checks(model):
    assert len(check_estimator(model, on_skip=None)) > 50


def test_the_hard_margin_fails_only_checks_whose_data_is_not_separable():
    results = check_estimator(cm.MaximalMarginClassifier(), on_fail=None, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30
    for error in (result["exception"] for result in results if result["status"] == "failed"):
        assert isinstance(error.__cause__ or error, fm.NotSeparable)


@pytest.mark.parametrize("class_weight", [None, "balanced", {1.0: 3}])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_attributes_equal_libsvms(kernel, class_weight):
    table, labels = X[:50], np.where(np.arange(50) < 8, 1.0, y[:50])
    ours = cm.SupportVectorMachine(kernel, class_weight=class_weight).fit(table, labels)
    theirs = SVC(kernel=kernel, class_weight=class_weight, tol=1e-10).fit(table, labels)
    order = np.argsort(theirs.support_)
    assert ours.support_.tolist() == theirs.support_[order].tolist()
    assert ours.n_support_.tolist() == theirs.n_support_.tolist()
    assert ours.dual_coef_ == pytest.approx(theirs.dual_coef_[:, order], abs=1e-3)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-5)
    assert hasattr(ours, "coef_") == (kernel == "linear")
    assert ours.program_.solve().M == close(ours.margin_)


def test_multiclass_equals_scikit_learn():
    table, labels = IRIS
    ours = cm.SupportVectorClassifier().fit(table, labels)
    theirs = SVC(kernel="linear", tol=1e-10).fit(table, labels)
    assert list(ours.solutions_) == [(0, 1), (0, 2), (1, 2)]
    assert ours.coef_ == pytest.approx(-theirs.coef_, abs=1e-4)
    assert ours.dual_coef_ @ ours.support_vectors_ == close(ours.coef_)
    assert (ours.predict(table) == theirs.predict(table)).all()
    assert not hasattr(ours, "solution_")
    rest = OneVsRestClassifier(SVC(gamma=0.5, tol=1e-10)).fit(table, labels)
    ours = cm.SupportVectorMachine(gamma=0.5, multiclass="ovr").fit(table, labels)
    assert ours.decision_function(table) == pytest.approx(rest.decision_function(table), abs=1e-5)


def test_precomputed_callable_and_sparse_equal_the_named_kernel():
    (table, labels), folds, radial = IRIS, KFold(3, shuffle=True, random_state=0), fm.Radial(0.5)

    def scores(model, data):
        return cross_val_predict(model, data, labels, cv=folds, method="decision_function")

    expected = scores(cm.SupportVectorMachine(gamma=0.5), table)
    assert scores(cm.SupportVectorMachine("precomputed"), radial(table, table)) == close(expected)
    assert scores(cm.SupportVectorMachine(lambda A, B: radial(A, B)), table) == close(expected)
    for kernel in ("rbf", "poly", "linear"):
        model = cm.SupportVectorMachine(kernel, gamma="scale")
        assert scores(model, sp.csr_array(table)) == close(scores(model, table))


def test_a_search_over_an_edit_slices_the_side_columns():
    side, folds, bounds = pd.DataFrame({"z": X[:, 0] > 0}), KFold(3), [0.01, 10]
    edits = {"fair": Fairness("z", 1), "signs": Sign({2: 1})}
    model = make_pipeline(StandardScaler(), cm.SupportVectorClassifier(edits=edits))
    grid = {"supportvectorclassifier__edits__fair__bound": bounds}
    search = GridSearchCV(model, grid, cv=folds, n_jobs=2, error_score="raise")
    search.fit(X, y, supportvectorclassifier__side=side)
    train, test = next(folds.split(X))
    scaler = StandardScaler().fit(X[train])
    program = fm.svc(scaler.transform(X[train]), y[train], cost=1, side=side.iloc[train])
    solutions = [Sign({2: 1})(Fairness("z", bound)(program)).solve() for bound in bounds]
    expected = [np.mean(s.predict(scaler.transform(X[test])) == y[test]) for s in solutions]
    assert search.cv_results_["split0_test_score"] == close(expected)
    assert expected[0] != expected[1]
    assert edits["fair"].bound == 1
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


def test_parameters():
    model = cm.SupportVectorClassifier(edits={"fair": Fairness("z", 1)})
    assert clone(model).set_params(edits__fair__bound=2).get_params()["edits__fair__bound"] == 2
    assert clone(model).set_params(edits__fair=None).fit(X, y).score(X, y) > 0.7
    with pytest.raises(ValueError, match="edits__fair__bound"):
        model.set_params(edits__fair__limit=2)
    with pytest.raises(KeyError, match="side="):
        model.fit(X, y)
    with pytest.raises(ValueError, match="not both"):
        cm.SupportVectorClassifier(cost=2, budget=30).fit(X, y)
    for mistake in (lambda: cm.SupportVectorMachine(C=1), lambda: model.set_params(C=1)):
        with pytest.raises(TypeError, match="Two things are called C"):
            mistake()


def test_feature_names_reach_the_edits():
    frame = pd.DataFrame(X, columns=["age", "debt", "income"])
    model = cm.SupportVectorClassifier(edits={"signs": Sign({"debt": 1})}).fit(frame, y)
    assert model.feature_names_in_.tolist() == list(frame)
    assert model.coef_[0, 1] == 0


def test_calibration():
    chances = (
        CalibratedClassifierCV(cm.SupportVectorMachine(), cv=3).fit(*IRIS).predict_proba(IRIS[0])
    )
    assert np.mean(chances.argmax(axis=1) == IRIS[1]) > 0.9


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("prepare", [np.asarray, scale])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_no_bundled_set_is_refused(name, prepare, kernel):
    table, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    model = cm.SupportVectorMachine(kernel).fit(prepare(table), labels)
    assert model.score(prepare(table), labels) > 0.7


def test_dual_coef_is_the_whole_expansion_or_is_missing():
    random = np.random.default_rng(0)
    table = random.normal(size=(100, 2))
    labels = table[:, 0] + 0.3 * random.normal(size=100) > 0
    plain = cm.SupportVectorClassifier().fit(table, labels)
    assert plain.dual_coef_ @ plain.support_vectors_ == pytest.approx(plain.coef_)
    fair = cm.SupportVectorClassifier(edits={"fair": fm.edits.Fairness(1, 0)}).fit(table, labels)
    assert not hasattr(fair, "dual_coef_")
    solution = fair.solution_
    assert solution.alpha * solution.program.y @ table == pytest.approx(fair.coef_[0])
