"""A file as people save it gives the clean file's result, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIT = "fit svc other.csv --target plan --folds 0"


def weights(report):
    return [term["raw"] for term in report["fit"]["programs"][0]["coefficients"]]


def kinds(report):
    return {column["name"]: column["type"] for column in report["columns"]}


def saved(table, **settings):
    return table.to_csv(index=False, lineterminator="\n", **settings)


def income_as(spell):
    return lambda table: saved(table.assign(income=table.income.map(spell)))


def with_cell(column, value):
    def save(table):
        table = table.astype(object)
        table.loc[5, column] = value
        return saved(table)

    return save


def write(content):
    Path("other.csv").write_bytes(content if isinstance(content, bytes) else content.encode())


SAME = {
    "byte-order mark": (lambda t: "\ufeff" + saved(t), ""),
    "CRLF": (lambda t: saved(t).replace("\n", "\r\n"), ""),
    "CR": (lambda t: saved(t).replace("\n", "\r"), ""),
    "blank rows": (lambda t: "\n" + saved(t).replace("\n", "\n\n,,,\n \n", 3) + ",,,,,,\n", ""),
    "titles": (lambda t: 'Customers,,,\n"Exported\ntoday",in May\n\n' + saved(t), ""),
    "padding": (lambda t: saved(t).replace(",", " , "), ""),
    "upper-case header": (lambda t: saved(t.rename(columns=str.upper)), ""),
    "trailing commas": (lambda t: saved(t).replace("\n", ",\n").replace(",\n", "\n", 1), ""),
    "all quoted": (lambda t: saved(t, quoting=1), ""),
    "index": (lambda t: t.to_csv(), ""),
    "NA": (lambda t: saved(t, na_rep="NA"), ""),
    "own mark": (lambda t: saved(t, na_rep="unknown"), "--missing unknown"),
    "numeric mark": (lambda t: saved(t.fillna(-999)), "--missing=-999"),
    "semicolons": (lambda t: saved(t, sep=";", decimal=","), "--sep ';' --decimal ,"),
    "tabs": (lambda t: saved(t, sep="\t"), "--sep tab"),
    "cp1252": (lambda t: saved(t).encode("cp1252"), "--encoding cp1252"),
    "utf-16": (lambda t: saved(t).encode("utf-16"), "--encoding utf-16"),
    "currency": (income_as("${:,.2f}".format), "--thousands ,"),
    "dots in thousands": (
        lambda t: saved(
            t.assign(income=[f"{v:_.2f}".replace(".", ",").replace("_", ".") for v in t.income]),
            sep=";",
            decimal=",",
        ),
        "--sep ';' --decimal , --thousands .",
    ),
    "decomposed accent": (lambda t: saved(t).replace("é", "e\u0301", 2), ""),
    "spellings": (
        lambda t: saved(t).replace("Gold", "GOLD", 2).replace("cook", "Cook.", 1),
        "--merge-spellings",
    ),
    "row without a target": (lambda t: saved(t) + "99,1,cook,\n", ""),
}
REFUSED = {
    "semicolons": (lambda t: saved(t, sep=";", decimal=","), "", "--sep ';'"),
    "quoted semicolons": (lambda t: saved(t, sep=";", quoting=1), "", "--sep"),
    "decimal commas": (lambda t: saved(t, sep=";", decimal=","), "--sep ';'", "--decimal"),
    "thousands": (income_as("{:,.2f}".format), "", "--thousands"),
    "false thousands": (with_cell("income", "1,5"), "--thousands ,", "line 7"),
    "units": (income_as("{} kr".format), "", "not a plain number"),
    "odd cell": (with_cell("age", "forty"), "", "line 7, column 'age': 'forty'"),
    "odd unit": (with_cell("income", "5%"), "", "no unit"),
    "infinity": (with_cell("income", "inf"), "", "finite"),
    "case": (with_cell("job", "Cook"), "", "--merge-spellings"),
    "stray class": (with_cell("plan", "Glod"), "--folds 5", "line 7, column 'plan'"),
    "cp1252": (lambda t: saved(t).encode("cp1252"), "", "--encoding"),
    "utf-16": (lambda t: saved(t).replace("é", "e").encode("utf-16-le"), "", "--encoding"),
    "short row": (lambda t: saved(t) + "30,cook,Gold\n", "", "line 42, has 3 cells"),
    "long row": (lambda t: saved(t) + "30,1,000,cook,Gold\n", "", "line 42, has 5 cells"),
    "open quote": (lambda t: saved(t).replace("cook", '"cook', 1), "", "quotation marks"),
    "repeated name": (lambda t: saved(t).replace("age", "job", 1), "", "2 columns 'job'"),
    "no rows": (lambda t: saved(t[:0]), "", "no rows"),
    "empty": (lambda t: "", "", "is empty"),
    "one class": (lambda t: saved(t.assign(plan="Gold")), "", "only one value"),
    "counter": (lambda t: saved(t.assign(case=range(40))), "", "--ignore case"),
    "postcode": (lambda t: saved(t.assign(zip=["01234", "90210"] * 20)), "", "--categorical zip"),
}


@pytest.mark.parametrize(("save", "options"), SAME.values(), ids=SAME)
def test_gives_the_clean_result(save, options, shell, people):
    write(save(people))
    clean = shell.report(FIT.replace("other", "people"))
    report = shell.report(f"{FIT} {options}")
    assert report["target"]["classes"] == {"Gold": 24, "None": 16}
    assert weights(report) == pytest.approx(weights(clean))


@pytest.mark.parametrize(("save", "options", "cause"), REFUSED.values(), ids=REFUSED)
def test_names_the_cause(save, options, cause, shell, people):
    write(save(people))
    assert cause in shell.refusal(f"{FIT} {options}")


def test_one_run_names_the_fault_of_each_column(shell, people):
    people = people.astype(object)
    people.loc[0], people.loc[1, "age"] = ["old", "5%", "COOK", "Gold"], "-"
    write(saved(people))
    status, _, error = shell.run(FIT)
    age, income, job = error.splitlines()
    assert status == 1
    assert "'old' is not a plain number (nor '-')" in age
    assert "'5%'" in income
    assert "'COOK' looks like 'cook'" in job


def test_an_odd_cell_far_down_is_found(shell, people):
    write(saved(pd.concat([people] * 40)) + "\n\n31,n.a.,cook,Gold\n")
    assert "line 1604, column 'income'" in shell.refusal(FIT)


def test_identifiers_and_dates_are_dropped_unless_asked_for(shell, people):
    extra = {
        "PatientId": np.arange(40) // 2,
        "CUSTOMERID": range(40),
        "order no": np.arange(40) * 7919 % 101,
        "email": [f"p{k}@example.org" for k in range(40)],
        "joined": ["13.01.2024", "14.01.2024"] * 20,
        "country": "NZ",
        "notes": "",
    }
    write(saved(people.assign(**extra, deck=["1st", "2nd"] * 20, paid=[3, 5] * 20)))
    found = kinds(shell.report(FIT))
    assert {name for name, kind in found.items() if kind == "dropped"} == set(extra)
    assert (found["deck"], found["paid"]) == ("categorical", "numeric")
    found = kinds(shell.report(f"{FIT} --numeric customerid --categorical joined"))
    assert (found["CUSTOMERID"], found["joined"]) == ("numeric", "categorical")


@pytest.mark.parametrize("names", [("NA", "null"), ("-1", "+1"), ("2", "10"), ("FALSE", "TRUE")])
def test_classes_keep_their_spelling_and_order(names, shell, people):
    write(saved(people.assign(plan=np.where(people.plan == "Gold", *names))))
    report = shell.report(FIT)
    assert report["target"]["classes"] == dict(zip(names, [24, 16], strict=True))
    assert report["fit"]["programs"][0]["positive"] == names[1]
