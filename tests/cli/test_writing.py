import os
from pathlib import Path

import pandas as pd
import pytest

FIT = "fit knn people.csv --target plan -k 1"
PREDICT = f"{FIT} --predict new.csv --output out.csv"


def read(name, **settings):
    return pd.read_csv(name, dtype=str, keep_default_na=False, **settings)


def test_new_rows_keep_their_cells_and_gain_a_prediction(shell, people):
    new = read("people.csv")[["job", "income", "age"]].rename(columns={"job": " JOB"})[10:]
    new.assign(ticket="007", note='a, "b"\nc').to_csv("new.csv", index=False, quoting=1)
    shell.text(PREDICT)
    assert read("out.csv").equals(read("new.csv").assign(plan=people.plan[10:].to_numpy()))


def test_known_answers_are_kept_and_an_empty_column_is_filled(shell, people):
    people.assign(plan="unsure").to_csv("new.csv", index=False)
    shell.text(PREDICT)
    assert read("out.csv").drop(columns="plan_predicted").equals(read("new.csv"))
    people.assign(plan="").to_csv("new.csv", index=False)
    shell.text(f"{PREDICT} --force")
    assert read("out.csv").equals(read("people.csv"))


def test_the_output_is_written_as_the_input_is(shell):
    Path("r.csv").write_text("\ufeffx;y\n1,5;2,5\n2,5;3,5\n9;7,25\n", encoding="utf-8")
    Path("new.csv").write_text("\ufeffx\n1,90\n", encoding="utf-8")
    options = "--sep ';' --decimal , -k 1 --predict new.csv --output out.csv"
    shell.text(f"fit knn r.csv --target y {options}")
    assert Path("out.csv").read_text(encoding="utf-8") == "\ufeffx;y\n1,90;2,5\n"


@pytest.mark.parametrize("model", ["svc", "knn"])
def test_gaps_in_new_rows_are_reported(model, shell, people):
    Path("new.csv").write_text("age,income,job\n30,,judge\n")
    line = f"fit {model} people.csv --target plan --folds 0 --predict new.csv --output out.csv"
    found = shell.report(line)["predictions"]
    assert (found["missing"], found["unseen"]) == ({"income": 1}, {"job": 1})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("age,job\n30,cook\n", "no column 'income'"),
        ("age,income,job\n30,lots,cook\n", "new.csv, line 2, column 'income'"),
        ("age,income,job\n30,5%,cook\n", "no unit"),
        ("age,income,job\n30,5,Cook\n", "--merge-spellings"),
    ],
)
def test_bad_new_rows_write_nothing(content, cause, shell, people):
    Path("new.csv").write_text(content)
    assert cause in shell.refusal(PREDICT)
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("source", ["people.csv", "new.csv"])
def test_an_input_is_never_overwritten(source, link, shell, people):
    people[:3].to_csv("new.csv", index=False)
    before = Path(source).read_bytes()
    link(source, "link.png")
    for options in (f"--output ./{source}", "--output link.png", "--output o.csv --plot link.png"):
        assert "is an input" in shell.refusal(f"{FIT} --predict new.csv --force {options}")
    assert Path(source).read_bytes() == before


def test_other_files_are_replaced_only_by_force(shell, people):
    Path("old.png").write_text("mine")
    assert "--force" in shell.refusal(f"{FIT} --plot old.png")
    assert "same file" in shell.refusal(f"{FIT} --predict people.csv --output a.png --plot a.png")
    assert "existing folder" in shell.refusal(f"{FIT} --plot nowhere/a.png")
    assert Path("old.png").read_text() == "mine"
    shell.text(f"{FIT} --plot old.png --force")
    assert Path("old.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("svc --target plan --ignore job", ["income", "Gold", "support vector"]),
        ("svm --target job", ["pilot", "y f(x)"]),
        ("knn --target plan --ignore job -k 3", ["income", "None"]),
        ("knn --target income --no-nested", ["mean squared error", "best: k"]),
    ],
)
def test_the_picture_suits_the_table(options, words, shell, people):
    shell.text(f"fit {options} people.csv --plot fit.svg")
    picture = Path("fit.svg").read_text(encoding="utf-8")
    assert all(word in picture for word in words)


def test_names_stay_text(shell, people):
    names = {"age": "[red]50%", "income": "a\x1b[2J$b$", "job": "@<b>", "plan": "=1+1"}
    table = people.replace({"Gold": "=A1", "cook": "-cook\x07"}).assign(age=-people.age)
    table.rename(columns=names).to_csv("odd.csv", index=False)
    line = "fit svc odd.csv --target '=1+1' --predict odd.csv --output out.csv --force"
    out = shell.text(line)
    assert all(text in out for text in ["[red]50%", r"a\x1b[2J$b$", "@<b>", r"-cook\x07"])
    assert out.replace("\n", "").isprintable()
    assert [column["name"] for column in shell.report(line)["columns"]] == [*names.values()][:3]
    written = read("out.csv")
    assert list(written)[2:] == ["'@<b>", "'=1+1", "'=1+1_predicted"]
    assert set(written.iloc[:, -1]) == {"'=A1", "None"}
    assert written["[red]50%"].equals(read("odd.csv")["[red]50%"])
