"""Fitted models give the same answers in the worker processes of a Dask cluster."""

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster, get_task_stream
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV

from classicml import KNNClassifier, SupportVectorClassifier, SupportVectorMachine, tune
from formulations.edits import Fairness


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def predict_partition(partition, model):
    return pd.Series(model.predict(partition), index=partition.index, name="prediction")


def test_knn_over_a_partitioned_frame_equals_the_local_result(client):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X["strength"] = pd.cut(X.pop("alcohol"), 3, labels=["low", "middle", "high"])
    model = KNNClassifier().fit(X[::2], y[::2])
    frame = dd.from_pandas(X, npartitions=5)
    predictions = frame.map_partitions(predict_partition, model, meta=("prediction", y.dtype))
    pd.testing.assert_series_equal(
        client.compute(predictions).result(), predict_partition(X, model)
    )


def on_cluster(client, fit):
    """The result of ``fit`` under joblib's Dask back end, which must have run tasks there."""
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as tasks:
        result = fit()
    assert tasks.data
    return result


def test_a_search_over_an_edited_estimator_equals_the_local_one(client):
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = SupportVectorClassifier(edits={"fair": Fairness("strong")})
    grid = {"cost": [0.01, 1], "edits__fair__bound": [0.01, 1]}

    def search():
        found = GridSearchCV(model, grid, cv=3, n_jobs=2, error_score="raise")
        found.fit(X, y == 0, side=pd.DataFrame({"strong": X["alcohol"] > 13}))
        return found.cv_results_["mean_test_score"]

    np.testing.assert_array_equal(on_cluster(client, search), search())


def test_a_multiclass_fit_equals_the_local_one(client):
    X, y = load_wine(return_X_y=True)
    remote = on_cluster(client, lambda: SupportVectorMachine(budget=5, n_jobs=2).fit(X, y))
    local = SupportVectorMachine(budget=5).fit(X, y)
    np.testing.assert_allclose(remote.decision_function(X), local.decision_function(X), atol=1e-9)


def test_tuning_equals_the_local_one(client):
    X, y = load_wine(return_X_y=True)

    def scores(**options):
        return tune(SupportVectorMachine(), X, y == 0, {"cost": [0.1, 9]}, cv=3, **options).scores

    assert on_cluster(client, lambda: scores(n_jobs=2, progress=True)).equals(scores())
