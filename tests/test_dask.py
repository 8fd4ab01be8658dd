"""Fitted models give the same answers in the worker processes of a Dask cluster."""

import dask.dataframe as dd
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from sklearn.datasets import load_wine

from classicml import KNNClassifier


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
