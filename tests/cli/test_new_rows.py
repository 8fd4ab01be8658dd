"""New rows mean what the training rows did, in any format, or the user is told."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import classicml as cm

PREDICT = "predict m {} --output out.csv --force"


def trained(shell, cells, options=""):
    """A model that predicts 10 for the first cell, 20 for the second, and so on."""
    rows = "".join(f"{cell};{10 * k}\n" for k, cell in enumerate(cells, 1))
    Path("a.csv").write_text("x;y\n" + rows * 2)
    shell.text(f"fit knn a.csv --target y --numeric y -k 1 --folds 0 --save m --force {options}")
    return cm.load("m")


def predicted(shell, name, options=""):
    shell.text(f"{PREDICT.format(name)} {options}")
    return pd.read_csv("out.csv", sep=None, engine="python").iloc[:, -1].tolist()


@pytest.mark.parametrize(
    "cells", [("01", "02"), ("1.50", "2.0"), ("+1", "-1"), ("TRUE", "FALSE"), ("true", "false")]
)
def test_typed_values_match_the_spelling_of_the_training_file(cells, shell):
    model, frame = trained(shell, cells, "--categorical x"), pd.read_csv("a.csv", sep=";")
    frame.to_excel("new.xlsx", index=False)
    frame.to_parquet("new.parquet")
    assert model.predict(frame).tolist() == [10, 20, 10, 20]
    assert predicted(shell, "new.xlsx") == predicted(shell, "new.parquet") == [10, 20, 10, 20]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(("01", "1"), "several"), (("NA", "EU"), "keep_default_na"), (("None", "a"), "'None'")],
)
def test_a_category_that_pandas_lost_is_refused(cells, cause, shell):
    model = trained(shell, cells, "--categorical x")
    with pytest.raises(ValueError, match=cause):
        model.predict(pd.read_csv("a.csv", sep=";"))
    as_text = pd.read_csv("a.csv", sep=";", dtype=str, keep_default_na=False)
    assert model.predict(as_text).tolist() == [10, 20, 10, 20]


def test_a_loaded_model_warns_of_gaps(shell):
    with pytest.warns(UserWarning, match=r"match no training row: x \(1\)"):
        trained(shell, "ab").predict(pd.DataFrame({"x": ["a", "c"]}))
    with pytest.warns(UserWarning, match=r"Missing numbers: x \(2\)"):
        trained(shell, [1, 5]).predict(pd.DataFrame({"x": [np.nan, np.nan]}))


@pytest.mark.parametrize(
    ("cells", "cell", "option"),
    [(["Yes", "No"], "no", "--merge-spellings"), ([1, 5, 9], "unknown", "--missing=unknown")],
)
def test_only_options_that_exist_are_advised(cells, cell, option, shell):
    model = trained(shell, cells)
    Path("new.csv").write_text(f"x\n{cell}\n")
    assert re.findall(r"--\S+", shell.refusal(PREDICT.format("new.csv"))) == [option]
    assert predicted(shell, "new.csv", option) == [20]
    with pytest.raises(ValueError, match=r"Correct it\.$"):
        model.predict(pd.read_csv("new.csv"))


def test_a_currency_sign_may_be_left_out(shell):
    trained(shell, ["$5", "$27", "$60"])
    Path("new.csv").write_text("x\n60\n27\n")
    assert predicted(shell, "new.csv") == [30, 20]


def test_without_a_header_an_empty_column_shifts_no_other(shell):
    Path("a.csv").write_text("10,1,5\n20,2,7\n" * 2)
    shell.text("fit knn a.csv --no-header --target 1 --numeric 1 -k 1 --folds 0 --save m")
    pd.DataFrame([[None, 2, 7], [None, 1, 5]]).to_excel("new.xlsx", index=False, header=False)
    shell.text(PREDICT.format("new.xlsx"))
    assert Path("out.csv").read_text() == "20,2,7\n10,1,5\n"
    Path("new.csv").write_text("2,7,\n1,5,\n")
    assert "ends in an empty column" in shell.refusal(PREDICT.format("new.csv"))


def test_a_few_codes_do_not_settle_the_decimal_mark(shell):
    rows = (f'"{k % 9 + 1},{100 + 7 * k}","1,{2 + k % 2}",{"ab"[k % 2]}\n' for k in range(20))
    Path("a.csv").write_text("pay,options,y\n" + "".join(rows))
    assert "ambiguous" in shell.refusal("fit svc a.csv --target y --ignore options")


def test_stray_quotation_marks_swallow_no_rows(shell):
    notes = ["fine", '"big screen', "fine", "fine", 'screen 12"', "fine"]
    rows = (f"{k / 2}\t{note}\t{'ab'[k % 2]}\n" for k, note in enumerate(notes))
    Path("a.tsv").write_text("x\tnote\ty\n" + "".join(rows))
    assert "line 3: a quoted cell takes in whole rows" in shell.refusal("fit svc a.tsv --target y")


def test_a_percentage_is_never_guessed_from_a_bare_number(shell):
    trained(shell, ["5%", "27%", "60%"])
    for bare in [0.27, 0.6], [27, 60]:
        pd.DataFrame({"x": bare}).to_excel("bare.xlsx", index=False)
        assert "the sign %" in shell.refusal(PREDICT.format("bare.xlsx"))
    trained(shell, [5, 27, 60])
    Path("new.csv").write_text("x\n27%\n")
    assert "no unit" in shell.refusal(PREDICT.format("new.csv"))


def test_libsvm_indices_must_agree(shell):
    Path("from0").write_text("1 0:1 1:2\n-1 0:2 1:1\n")
    Path("from1").write_text("1 1:1 2:2\n-1 1:2 2:1\n")
    for old, new in "01", "10":
        shell.text(f"fit svc from{old} --folds 0 --save m --force")
        assert f"indices from {new}, but" in shell.refusal(PREDICT.format(f"from{new}"))
    Path("short").write_text("0 1:1\n")  # From 1 this is the first column, and from 0 the second.
    Path("marked").write_text("0 0:0 1:1\n")
    line = "fit svc from0 --folds 0 --output out.csv --predict"
    assert "0:0" in shell.refusal(f"{line} short")
    assert shell.report(f"{line} marked")["predictions"]["rows"] == 1
    Path("wider").write_text("0 2:1 7:1\n")
    assert "are ignored: 7." in " ".join(shell.text(PREDICT.format("wider")).split())
    Path("bare").write_text("1:1 2:1\n2:1\n")
    assert "without labels" in shell.refusal(PREDICT.format("bare"))
    trained(shell, [1, 5])
    assert "no column 'x'" in shell.refusal(PREDICT.format("from1"))


@pytest.mark.parametrize("name", ["new.xlsx", "new.parquet"])
def test_decimal_commas_are_written_between_semicolons(name, shell):
    trained(shell, ["1,5", "5,5"], "--sep ';' --decimal ,")
    frame = pd.DataFrame({"x": [1.25]})
    frame.to_excel(name, index=False) if name.endswith("x") else frame.to_parquet(name)
    shell.text(PREDICT.format(name))
    assert Path("out.csv").read_text() == "x;y\n1,25;10\n"
