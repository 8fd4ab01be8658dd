"""Every format gives the result of the same table in a CSV file, in training and in new rows."""

import gzip
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from classicml.cli import sheet
from classicml.cli.prepared import Recipe
from classicml.cli.problem import read_problem
from classicml.cli.request import MODELS, Dialect, Method
from tests.cli.test_reading import kinds, weights


def arff(table, name):
    head = "% People\n@RELATION people\n@attribute age numeric\n@attribute income real\n"
    head += "@attribute job {'café owner', cook, pilot}\n@attribute plan {Gold,None}\n@data\n"
    rows = table.to_csv(index=False, header=False, na_rep="?", lineterminator="\n")
    Path(name).write_text(head + rows.replace("café owner", "'café owner'"), encoding="utf-8")


def text(table, name):
    table.to_csv(name, index=False, sep=";", decimal=",")


def typed(table, name):
    table.astype({"age": "Int64", "job": "category"}).to_parquet(name)


WRITERS = {
    "a.csv.gz": text,
    "a.csv.bz2": text,
    "a.CSV.XZ": text,
    "a.zip": text,
    "a.xlsx": lambda table, name: table.to_excel(name, index=False, startrow=2, startcol=1),
    "a.parquet": lambda table, name: table.to_parquet(name),
    "typed.parquet": typed,
    "a.arff": arff,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_format_gives_the_result_of_the_csv_file(name, shell, people):
    WRITERS[name](people, name)
    line = "fit svc {0} --target plan --folds 0 --predict {0} --output {0}.csv"
    clean, report = (shell.report(line.format(file)) for file in ("people.csv", name))
    assert report["target"] == clean["target"]
    assert weights(report) == pytest.approx(weights(clean))
    marks = {"sep": ";", "decimal": ","} if WRITERS[name] is text else {}
    expected = pd.read_csv("people.csv.csv")
    pd.testing.assert_frame_equal(pd.read_csv(f"{name}.csv", **marks), expected)


def test_a_workbook_s_sheet_is_chosen_and_its_rows_keep_their_numbers(shell, people):
    people = people.astype(object)
    people.loc[5, "age"] = "old"
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame(["A title"]).to_excel(book, sheet_name="Cover", index=False)
        people[["job"]].to_excel(book, sheet_name="Jobs")
        people.to_excel(book, sheet_name="All", startrow=3)
    assert "'(column 1)', 'job'" in shell.refusal("fit svc a.xlsx --target plan")
    assert "line 10, column 'age'" in shell.refusal("fit svc a.xlsx --target plan --sheet All")


def test_a_workbook_may_mix_numbers_with_text_that_has_decimal_commas(shell):
    pd.DataFrame({"x": ["0,5", 1.125, "3,125", "4,5"], "y": [*"aabb"]}).to_excel("a.xlsx")
    assert weights(shell.report("fit mmc a.xlsx --target y --folds 0")) == pytest.approx([1])


def test_sparse_arff_rows_and_declared_categories(shell):
    head = "@relation r\n@attribute x real\n@attribute code {1,2}\n@attribute y {0,1}\n@data\n"
    Path("a.arff").write_text(head + "{}\n{1 2}\n{0 4, 2 1}\n{0 4, 1 2, 2 1}\n")
    report = shell.report("fit mmc a.arff --target y --folds 0")
    assert kinds(report) == {"x": "numeric", "code": "categorical"}
    assert weights(report) == pytest.approx([0.5, 0, 0], abs=1e-9)


@pytest.mark.parametrize("options", ["", "--sep ' '"])
@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_needs_no_target_and_new_rows_may_lack_an_index(zero_based, options, shell):
    X = np.array([[0, 0, 1], [0, 0, -1], [4, 0, 1], [4, 0, -1]])
    dump_svmlight_file(X, [-1, -1, 1, 1], "train", zero_based=zero_based, comment="Four points")
    dump_svmlight_file([[1], [3]], [0, 0], "new", zero_based=zero_based)
    report = shell.report(f"fit mmc train --folds 0 --predict new --output out.csv {options}")
    assert weights(report) == pytest.approx([0.5, 0], abs=1e-9)
    assert list(kinds(report)) == (["0", "2"] if zero_based else ["1", "3"])
    assert pd.read_csv("out.csv")["label_predicted"].tolist() == [-1, 1]


@pytest.mark.parametrize(("new", "out"), [("9,1\n", "9,1,b\n"), (",9,1\n", "b,9,1\n")])
def test_new_rows_without_a_header_may_lack_the_target(new, out, shell):
    Path("a.csv").write_text("a,1,9\na,2,8\nb,8,2\nb,9,1\n")
    Path("new.csv").write_text(new)
    shell.text("fit knn a.csv --no-header --target 1 -k 1 --predict new.csv --output out.csv")
    assert Path("out.csv").read_text() == out


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xz", "a.zip", "a.xlsx", "a.parquet", "a.arff"])
def test_a_damaged_file_is_named(name, shell):
    Path(name).write_text("x,y\n1,2\n")
    assert f"{name} cannot be read" in shell.refusal(f"fit svc {name} --target y")


def test_limits_and_extras_are_named(shell, people, monkeypatch):
    Path("wide").write_text("1 1:1\n-1 90000000:1\n")
    assert "the limit is 50,000,000" in shell.refusal("fit svc wide")
    assert "CSV" in shell.refusal("fit svc people.csv --predict people.csv --output a.xlsx")
    monkeypatch.setattr(sheet, "find_spec", lambda name: None)
    assert "[parquet]" in shell.refusal("fit svc a.parquet --target plan")
    monkeypatch.setattr(sheet, "MOST_BYTES", 10**6)
    Path("a.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6))
    assert "limit of 1 MB" in shell.refusal("fit svc a.csv.gz --target plan")


def test_a_recipe_survives_json_and_prepares_a_new_file(tmp_path):
    (old := tmp_path / "old.csv").write_text(
        "id,pay,job,y\n1,$1,b,no\n2,$5,a,yes\n3,,a,no\n4,$3,a,yes"
    )
    (new := tmp_path / "new.csv").write_text("JOB;pay\nb;$7\nc;none\n")
    method, dialect = (
        Method(MODELS["svc"], "y", [], {}, True, 0, None, 0),
        Dialect(missing=["none"]),
    )
    problem = read_problem(sheet.read_sheet(old, dialect), dialect, method)
    recipe = problem.pipeline()["prepare"].fit(problem.X).recipe_
    loaded = Recipe.from_json(json.loads(json.dumps(asdict(recipe), allow_nan=False)))
    assert loaded == recipe
    assert loaded.of_kind("target")[0].levels == ("no", "yes")
    # 1, 5, 3 and 3 have the mean 3 and the variance 2.
    assert loaded.transform(loaded.read(new)[1]) == pytest.approx(
        np.array([[4 / 2**0.5, 0, 1], [0, 0, 0]])
    )
