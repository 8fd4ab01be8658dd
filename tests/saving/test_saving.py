import io
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import classicml as cm
import formulations as fm
from formulations.edits import Sign
from tests.estimators.support import blobs
from tests.saving.models import CODES, FRAME, MODELS, NAMES, NEW_FRAME, NEW_MIXED, X

FORMAT_1 = Path(__file__).parent / "format1"


@cache
def fitted(name):
    model, table, y, _ = MODELS[name]
    return clone(model).fit(table, y)


def answers(model, name):
    methods = ("predict", "decision_function", "predict_proba", "score_samples")
    return [getattr(model, m)(MODELS[name][3]) for m in methods if hasattr(model, m)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kept.model"


def reloaded(model, path):
    cm.save(model, path)
    return cm.load(path)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_answers_identically(name, path):
    model = fitted(name)
    loaded = reloaded(model, path)
    assert type(loaded) is type(model)
    for found, expected in zip(answers(loaded, name), answers(model, name), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    for attribute in ("classes_", "coef_", "intercept_", "margin_", "feature_names_in_", "metric_"):
        np.testing.assert_array_equal(getattr(loaded, attribute, 0), getattr(model, attribute, 0))
    if not name.startswith("knn"):
        assert loaded.certificates_.equals(model.certificates_)
        assert loaded.program_texts_ == model.program_texts_
    first = path.read_bytes()
    cm.save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("name", MODELS)
def test_files_of_format_1_still_open(name):
    old = answers(cm.load(FORMAT_1 / f"{name}.model"), name)
    for found, expected in zip(old, answers(fitted(name), name), strict=True):
        if found.dtype == float:
            assert found == pytest.approx(expected, abs=1e-5)
        else:
            assert found.tolist() == expected.tolist()


def test_loading_and_predicting_import_no_cvxpy():
    script = f"""
import pathlib, sys, warnings, numpy as np, classicml as cm
warnings.simplefilter("ignore")
for name in {[*MODELS]}:
    model = cm.load(pathlib.Path({str(FORMAT_1)!r}, name + ".model"))
    print(repr(model), model.predict(np.ones((1, model.n_features_in_))))
assert "cvxpy" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr, "OneClassSVM" in result.stdout) == (0, "", True)


def test_a_loaded_model_knows_its_columns_and_its_edits(path):
    loaded = reloaded(fitted("linear"), path)
    assert "upward" in loaded.program_texts_["b", "c"]
    assert (loaded.certificates_.gap < 1e-6).all()
    assert loaded.class_weight == {"b": 2}
    assert not hasattr(loaded, "solutions_") and not hasattr(loaded, "support_")
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(NEW_FRAME[["width", "height"]])
    with pytest.raises(fm.NotApplicable, match="edit 'up' is code"):
        loaded.fit(FRAME, NAMES)


def test_loaded_neighbours_explain_under_the_training_index(path):
    row = NEW_MIXED.iloc[:1]
    model = fitted("knn-mixed")
    pd.testing.assert_frame_equal(reloaded(model, path).explain(row), model.explain(row))
    index = pd.MultiIndex.from_arrays([CODES, pd.date_range("2020", periods=18)], names=["a", None])
    model = cm.KNNRegressor(2).fit(FRAME.set_axis(index), CODES)
    assert reloaded(model, path).explain([0, 0]).equals(model.explain([0, 0]))


@pytest.mark.parametrize(
    "model",
    [
        cm.SupportVectorClassifier(edits={"signs": Sign({0: 1})}),
        cm.SupportVectorMachine("linear"),
        cm.SupportVectorMachine(),
        cm.SupportVectorMachine(multiclass="joint"),
        cm.SupportVectorMachine(nu=0.3, solver="SCS"),
        cm.SupportVectorRegressor(tube=0.7),
        cm.OneClassSVM(nu=0.2),
    ],
)
def test_a_file_holds_no_rows_but_support_vectors(model, path):
    table, labels = blobs(each=20, spread=0.7)
    cm.save(model.fit(table, labels), path)
    held = {i for i, row in enumerate(table) if row[0].tobytes() in path.read_bytes()}
    assert held == (set() if hasattr(model, "coef_") else set(model.support_))
    assert len(held) < 50


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (cm.SupportVectorMachine(lambda A, B: A @ B.T), fm.NotApplicable, "holds no code"),
        (cm.OneClassSVM(fm.Radial(1) + (lambda A, B: A @ B.T)), fm.NotApplicable, "holds no code"),
        (cm.KNNClassifier(metric=lambda a, b: abs(a - b).max()), fm.NotApplicable, "holds no code"),
        (make_pipeline(cm.KNNClassifier()), TypeError, "A Pipeline cannot be saved"),
    ],
)
def test_what_cannot_be_saved_is_refused(model, error, message, path):
    path.write_bytes(b"old")
    with pytest.raises(error, match=message):
        cm.save(model.fit(X, CODES), path)
    assert path.read_bytes() == b"old"


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    with pytest.raises(NotFittedError):
        cm.save(cm.OneClassSVM(), path)
    with pytest.raises(OSError, match="folder"):
        cm.save(fitted("hard"), path.parent)
    with pytest.raises(FileNotFoundError, match=r"missing.a\.model"):
        cm.save(fitted("hard"), path.parent / "missing" / "a.model")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        cm.save(fitted("hard"), path)
    assert (path.read_bytes(), [*path.parent.iterdir()]) == (b"old", [path])


def test_damage_is_reported_or_changes_nothing(path):
    whole, expected = (FORMAT_1 / "regressor.model").read_bytes(), None
    cut = [whole[:end] for end in (0, 100, len(whole) - 1)]
    flipped = [whole[:i] + bytes([whole[i] ^ 4]) + whole[i + 1 :] for i in range(0, len(whole), 7)]
    refused = 0
    for content in [whole, b"a,b\n1,2\n", *cut, *flipped]:
        path.write_bytes(content)
        try:
            found = cm.load(path).predict(X).tolist()
        except ValueError as error:
            assert "kept.model' is damaged" in str(error)
            refused += 1
        else:
            assert found == (expected := expected or found)
    assert refused > len(flipped) / 2


def rewritten(path, change, members=()):
    with ZipFile(FORMAT_1 / "radial.model") as old, ZipFile(path, "w") as new:
        document = json.loads(old.read("model.json"))
        contents = {name: old.read(name) for name in old.namelist()} | dict(members)
        contents["model.json"] = json.dumps(document | change)
        for name, content in contents.items():
            new.writestr(name, content)
    return path


def test_other_versions_and_contents_are_refused(path):
    with pytest.raises(ValueError, match="version 2, from a newer classicml"):
        cm.load(rewritten(path, {"version": 2, "fit": {"$array": "of another kind"}}))
    for change in ({"estimator": "Pipeline"}, {"fit": {}}, {"columns": None}, {"version": "1"}):
        with pytest.raises(ValueError, match="damaged"):
            cm.load(rewritten(path, change))
    np.save(pickled := io.BytesIO(), np.array([0, 1, 2], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle=False"):
        cm.load(rewritten(path, {}, {"0.npy": pickled.getvalue()}))
    with pytest.raises(FileNotFoundError):
        cm.load(path.with_name("missing"))
