"""Every kind of table means the same to programs, margin classifiers and nearest neighbours."""

import datetime
import json
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.model_selection import cross_val_score

import classicml as cm
import formulations as fm
from formulations.core.columns import Columns
from formulations.core.reader import InputTable
from formulations.edits import Fairness, Sign

FRAMES = {
    "pandas": pd.DataFrame,
    "pandas on Arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "Arrow": pa.table,
    "Arrow batch": pa.record_batch,
}
MODELS = {
    "program": lambda X, y: fm.svc(X, y, cost=1).solve(),
    "estimator": lambda X, y: cm.SupportVectorClassifier().fit(X, y),
    "neighbours": lambda X, y: cm.KNNClassifier(1, "euclidean").fit(X, y),
}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
each_model = pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)

CELLS = {"age": [1, 2, 5, 6], "pay": [6.0, 5.0, 2.0, 1.0]}
Y = ["no", "no", "yes", "yes"]


@each_frame
@each_model
def test_columns_are_known_by_name(frame, fit):
    model = fit(frame(CELLS), Y)
    for form in FRAMES.values():
        assert model.predict(form({"age": [0, 7], "pay": [7, 0]})).tolist() == ["no", "yes"]
    with pytest.raises(ValueError, match="order"):
        model.predict(frame({"pay": [7, 0], "age": [0, 7]}))


@each_model
def test_integer_names_must_keep_their_order(fit):
    X = pd.DataFrame(CELLS).set_axis([0, 1], axis=1)
    with pytest.raises(ValueError, match=r"needs exactly \[0, 1\], in that order"):
        fit(X, Y).predict(X[[1, 0]])


def test_a_series_is_one_row_with_names():
    solution = MODELS["program"](pd.DataFrame(CELLS), Y)
    assert solution.predict(pd.Series({"age": 7, "pay": 0})).tolist() == ["yes"]
    with pytest.raises(ValueError, match="in that order"):
        solution.predict(pd.Series({"pay": 0, "age": 7}))


@each_frame
def test_names_reach_edits_printouts_and_explanations(frame):
    model = cm.SupportVectorClassifier(edits={"sign": Sign({"pay": +1})}).fit(frame(CELLS), Y)
    assert model.feature_names_in_.tolist() == ["age", "pay"]
    # With pay ruled out, the margin lies between the ages 2 and 5.
    assert model.coef_[0] == pytest.approx([2 / 3, 0], abs=1e-7)
    assert "w_pay" in str(model.program_)
    assert fm.svc(frame(CELLS), Y, cost=1).column("age").tolist() == CELLS["age"]
    voters = cm.KNNClassifier(1).fit(frame(CELLS), Y).explain(frame({"age": [1], "pay": [9]}))
    assert voters[["share: age", "share: pay"]].to_numpy().tolist() == [[0, 1]]


@each_frame
@each_model
@pytest.mark.parametrize(
    ("pay", "message"),
    [
        ([1, None, 3, 4], "row 1, column 'pay': a missing value"),
        ([1.0, 2.0, None, 4.0], "row 2, column 'pay': a missing value"),
        ([True, False, True, None], "row 3, column 'pay': a missing value"),
        (["a", "b", "a", "b"], "'pay' holds 'a' in row 0"),
        ([datetime.date(2020, 1, 1)] * 4, "'pay' holds .* not a real number"),
        ([datetime.timedelta(1)] * 4, "'pay' holds .* not a real number"),
    ],
)
def test_what_is_no_number_is_refused_by_place(frame, fit, pay, message):
    with pytest.raises(ValueError, match=message):
        fit(frame(CELLS | {"pay": pay}), Y)


@each_frame
def test_a_date_is_no_category_by_default(frame):
    with pytest.raises(ValueError, match="'pay' holds"):
        cm.KNNClassifier(1).fit(frame(CELLS | {"pay": [datetime.date(2020, 1, 1)] * 4}), Y)


@each_frame
def test_booleans_and_decimals_are_numbers(frame):
    cells = {"a": [True, False], "b": [Decimal("0.5"), Decimal("2.0")], "c": [2**62, 1]}
    assert fm.svc(frame(cells), [0, 1], cost=1).X.tolist() == [[1, 0.5, 2**62], [0, 2, 1]]


@each_model
@pytest.mark.parametrize("dtype", [int, float])
def test_masked_values_are_missing(fit, dtype):
    X = np.ma.masked_equal(pd.DataFrame(CELLS).to_numpy(dtype), 2)
    with pytest.raises(ValueError, match="row 1, column 0: a missing value"):
        fit(X, Y)
    with pytest.raises(ValueError, match="row 1, column 0: a missing value"):
        fit(np.ma.array(X.data), Y).predict(X)
    with pytest.raises(ValueError, match=r"missing|NaN"):
        fit(X.data, np.ma.masked_equal([0, 0, 1, 9], 9))


ZONES = pa.table({"zone": pa.array([10, 11, 99, None]).dictionary_encode()})


@pytest.mark.parametrize(
    "X",
    [
        ZONES,
        ZONES.to_pandas(),
        ZONES.to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_declared_categories_of_integers_are_not_measured(X):
    model = cm.KNNClassifier(3).fit(X[:3], Y[:3])
    assert model.metric_ == "hamming"
    assert model.kneighbors(pd.DataFrame({"zone": [11]}))[0].tolist() == [[0, 1, 1]]
    with pytest.raises(ValueError, match="row 3, column 'zone': a missing value"):
        model.predict(X)
    for fit in MODELS.values():
        with pytest.raises(ValueError, match="'zone' is declared as categories"):
            fit(X[:3], Y[:3])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["y", "x"])])
def test_a_mixed_polars_frame_has_gowers_distances(dtype):
    X = pl.DataFrame({"age": [20, 30, 60, None], "job": pl.Series([*"xyx", None], dtype=dtype)})
    model = cm.KNNClassifier(3).fit(X, pl.Series(Y))
    assert model.kneighbors(X[:1])[0].tolist() == [[0, 0.5, 0.625]]
    assert cm.distances.gower(X[:1], X[:3]).tolist() == [[0, 0.625, 0.5]]


@pytest.mark.parametrize("form", [*FRAMES.values(), dict], ids=[*FRAMES, "dict"])
def test_side_columns(form):
    X = pd.DataFrame(CELLS, index=[*"dcba"])
    side = {"sex": [*"fmfm"], "size": [Decimal(3), Decimal(5)] * 2, "gap": [1, None, 2, 3]}
    p = fm.svc(X, Y, cost=1, side=form(side))
    assert p.column("sex").to_dict() == {"d": "f", "c": "m", "b": "f", "a": "m"}
    assert (p.column("size") * p.column("age")).tolist() == [3, 10, 15, 30]
    with pytest.raises(ValueError, match="'gap' is missing in row 1"):
        Fairness("gap")(p)


def test_side_columns_are_matched_by_position():
    side = {"a": pd.Series([1, 2, 3, 4], [3, 2, 1, 0]), "b": pd.Series([1, 2, 3, 4])}
    p = fm.svc(pd.DataFrame(CELLS), Y, cost=1, side=side)
    assert p.column("a").tolist() == p.column("b").tolist() == [1, 2, 3, 4]


def test_side_columns_in_cross_validation():
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = cm.SupportVectorClassifier(edits={"fair": Fairness("z", 0.1)})

    def scores(form):
        params = {"side": form({"z": X[:, 0] > 0})}
        return cross_val_score(model, X, X.sum(1) > 0, cv=2, params=params, error_score="raise")

    assert scores(pl.DataFrame).tolist() == scores(pd.DataFrame).tolist()
    with pytest.raises(ValueError, match="pass side as a data frame"):
        scores(dict)


def test_a_description_survives_json():
    day = datetime.date(2020, 1, 2)
    X = pd.DataFrame(
        {
            "text": ["1", "01"],
            7: [2**60, 2**60 + 1],
            ("a", "b"): [day, day + datetime.timedelta(1)],
            "band": pd.cut([1, 9], [0, 5, 10]),
            "amount": [0.5, 1.5],
        }
    )
    columns = Columns.of(InputTable(X), range(4))
    loaded = Columns.from_json(json.loads(json.dumps(columns.to_json())))
    assert loaded == columns
    assert loaded.encode(InputTable(X[::-1])).tolist() == [[1, 1, 1, 1, 1.5], [0, 0, 0, 0, 0.5]]


def test_a_frame_of_sparse_columns_stays_sparse():
    X = pd.DataFrame(CELLS).astype(pd.SparseDtype(float, 0))
    p = fm.svc(X, Y, cost=1)
    assert sp.issparse(p.X)
    assert p.column("pay").tolist() == CELLS["pay"]


@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, pd.DataFrame, pl.DataFrame])
def test_a_large_table_is_copied_once(form):
    X = form(np.ones((400_000, 10)))
    tracemalloc.start()
    table = InputTable(X)
    matrix = Columns.of(table).encode(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix.flags.c_contiguous and (matrix == 1).all()
    assert peak < 1.5 * matrix.nbytes


@each_model
@pytest.mark.parametrize("rows", [list, tuple, lambda M: [list(row) for row in M]])
def test_a_list_keeps_the_masks_of_its_rows(rows, fit):
    M = np.ma.masked_equal([[1, 6], [0, -999]], -999)
    with pytest.raises(ValueError, match="row 1, column 1: a missing value"):
        fit(pd.DataFrame(CELLS).to_numpy(), Y).predict(rows(M))
    assert cm.distances.gower(rows(M), [[1, 6]]).tolist() == [[0], [1]]


@each_model
def test_a_list_of_series_is_read_by_name(fit):
    model, row = fit(pd.DataFrame(CELLS), Y), pd.Series({"age": 7, "pay": 0})
    assert model.predict([row, row]).tolist() == ["yes", "yes"]
    for rows in [row[::-1]], [row, row[::-1]], [[7, 0], row]:
        with pytest.raises(ValueError, match="order"):
            model.predict(rows)


@each_model
@pytest.mark.parametrize("dok", [sp.dok_array, sp.dok_matrix])
def test_a_dictionary_of_keys_is_a_table(dok, fit):
    model = fit(dok(pd.DataFrame(CELLS).to_numpy()), Y)
    assert model.predict(dok([[0, 7], [7, 0]])).tolist() == ["no", "yes"]
    assert cm.distances.euclidean(dok([[3, 0], [0, 4]]), dok([[0, 4]])).tolist() == [[5], [0]]


@pytest.mark.parametrize("frame", [pa.table, pa.record_batch, lambda X: pl.from_arrow(pa.table(X))])
def test_an_index_that_pandas_stored_is_no_column(frame):
    table = InputTable(frame(pd.DataFrame(CELLS, index=[500, 7, 90, 3])))
    assert (list(table.names), list(table.index)) == (["age", "pay"], [500, 7, 90, 3])


def test_an_arrow_table_keeps_a_named_index_apart():
    X = pd.DataFrame(CELLS, pd.Index([500, 7, 90, 3], name="id"))
    pd.testing.assert_frame_equal(InputTable(pa.table(X)).data, X)


def test_tune_collects_lazy_frames():
    model, side = cm.SupportVectorClassifier(), pl.LazyFrame({"town": [0, 1, 0, 1]})
    found = cm.tune(model, pl.LazyFrame(CELLS), Y, {"cost": [1]}, cv=2, side=side)
    assert found.scores["score"].tolist() == [1]


@pytest.mark.parametrize(
    "kind", [cm.SupportVectorMachine, cm.SupportVectorRegressor, cm.KNNClassifier, cm.KNNRegressor]
)
def test_a_score_refuses_masked_values(kind):
    X, y = pd.DataFrame(CELLS), np.ma.array([0, 0, 1, 1], mask=[0, 0, 1, 0])
    model = kind().fit(pd.concat([X, X]), np.tile(y.data, 2))
    with pytest.raises(ValueError, match=r"y is missing .* row 2"):
        model.score(X, y)
    with pytest.raises(ValueError, match=r"sample_weight is missing .* row 2"):
        model.score(X, y.data, y)


@pytest.mark.parametrize("model", [cm.SupportVectorClassifier(), cm.KNNClassifier(1)])
@pytest.mark.parametrize("labels", [[3, 3, 7, 7], [False, False, True, True]])
def test_labels_may_be_held_as_objects(labels, model):
    X = pd.DataFrame(CELLS)
    for y in pd.Series(labels, dtype=object), np.array(labels, dtype=object):
        assert model.fit(X, y).predict(X).tolist() == labels
        assert model.score(X, y) == 1
        assert cm.tune(model, X, y, {}, cv=2).scores["score"].tolist() == [1]
