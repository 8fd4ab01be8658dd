"""``fit --save`` and ``predict``."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import classicml as cm

# It was made by ``classicml fit svc people.csv --target plan --save``, and is never written again.
FORMAT_1 = Path(__file__).parents[1] / "saving" / "format1" / "command-line.model"
NEW = "job,note,income,age\npilot,=1+1,61000,60\nnurse,b,25000,\ncafé owner,c,30000.5,21\n"


@pytest.fixture
def new(people):
    Path("new.csv").write_text(NEW, encoding="utf-8")


@pytest.mark.parametrize(
    "options",
    [
        "svc --target plan",
        "svm --target plan --cost 1,9 --no-nested",
        "svr --target income --ignore plan",
        "knn --target plan -k 3",
        "knn --target job --metric hamming -k 3 --ignore plan",
        "knn --target income --metric manhattan --no-scale -k 3 --ignore plan",
    ],
)
def test_a_saved_model_predicts_as_the_fit_did(options, shell, new):
    line = f"fit {options} people.csv --predict new.csv --output then.csv --save kept.model"
    assert "Saved the model as kept.model." in shell.text(line)
    Path("people.csv").unlink()
    assert "Wrote 3 rows to now.csv" in shell.text("predict kept.model new.csv --output now.csv")
    assert Path("now.csv").read_bytes() == Path("then.csv").read_bytes()
    with pytest.warns(UserWarning, match="Missing numbers"):
        in_python = cm.load("kept.model").predict(pd.read_csv("new.csv")).tolist()
    assert in_python == pytest.approx(pd.read_csv("now.csv", na_filter=False).iloc[:, -1].tolist())


def test_a_file_of_format_1_predicts_without_cvxpy(shell, new):
    words = "-X", "importtime", "-m", "classicml", "predict", FORMAT_1, "new.csv", "--output=o.csv"
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert (done.returncode, "cvxpy" in done.stderr) == (0, False)
    assert "match no training row: job (1)" in " ".join(done.stdout.split())
    assert pd.read_csv("o.csv", na_filter=False).plan.tolist() == ["Gold", "None", "None"]


def test_new_rows_may_be_written_in_another_way(shell, new):
    Path("other.csv").write_text(NEW.replace(",", ";").replace(".", ","), encoding="cp1252")
    line = f'predict "{FORMAT_1}" other.csv --output out.csv'
    assert "--encoding" in shell.refusal(line)
    shell.text(f"{line} --encoding cp1252")
    assert Path("out.csv").read_text(encoding="cp1252").endswith("café owner;c;30000,5;21;None\n")


def test_a_model_saved_from_python_predicts_too(shell, people):
    table = people.dropna()[["age", "income"]]
    table[["income", "age"]].to_csv("rows.csv", index=False)
    for model in cm.KNNClassifier(3).fit(table, people.dropna().job), cm.OneClassSVM().fit(table):
        cm.save(model, "kept.model")
        shell.text("predict kept.model rows.csv --output out.csv --force")
        assert pd.read_csv("out.csv").prediction.tolist() == model.predict(table).tolist()
    cm.save(cm.KNNRegressor().fit(table.to_numpy(), np.arange(len(table))), "kept.model")
    assert "named number" in shell.refusal("predict kept.model rows.csv --output other.csv")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict kept.model new.csv", "--output"),
        ("predict kept.model new.csv --output kept.model --force", "is an input"),
        ("predict kept.model new.csv --output people.csv", "--force"),
        ("predict new.csv people.csv --output out.csv", "is not a model"),
        ("predict nowhere new.csv --output out.csv", "No such file"),
        ("predict kept.model few.csv --output out.csv", "no column 'income'"),
        ("fit svc people.csv --target plan --save kept.model", "--force"),
        ("fit svc people.csv --target plan --save people.csv --force", "is an input"),
        ("fit svc people.csv --target plan --save a.png --plot a.png", "the same file"),
        ("fit mmc people.csv --target plan --save kept.model --force", "overlap"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(line, cause, shell, new):
    Path("kept.model").write_bytes(FORMAT_1.read_bytes())
    Path("few.csv").write_text("age,job\n30,cook\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in shell.refusal(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
