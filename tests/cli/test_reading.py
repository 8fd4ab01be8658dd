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
    "unstated tabs": (lambda t: saved(t, sep="\t"), ""),
    "unstated bars": (lambda t: saved(t, sep="|"), ""),
    "unstated spaces": (lambda t: saved(t, sep=" ", na_rep="?"), ""),
    "unstated semicolons": (lambda t: saved(t, sep=";", quoting=1), ""),
    "unstated decimal commas": (lambda t: "Sales, May\n" + saved(t, sep=";", decimal=","), ""),
    "quoted decimal commas": (lambda t: saved(t, decimal=","), ""),
    "unstated thousands": (income_as("{:,.2f}".format), ""),
    "apostrophes in thousands": (income_as(lambda v: f"{v:,.2f}".replace(",", "'")), ""),
    "no header": (lambda t: saved(t, header=False), "--no-header --target 4"),
    "no header, decimal commas": (
        lambda t: saved(t, header=False, sep=";", decimal=","),
        "--no-header --target -1",
    ),
    "target by position": (saved, "--target 4"),
    "numbers as names": (lambda t: saved(t.set_axis([0, 1, 2, "plan"], axis=1)), ""),
    "only numbers as names": (lambda t: saved(t.set_axis(range(4), axis=1)), "--header --target 3"),
    "totals": (lambda t: saved(t) + "1700,1680000,Total,Gold\nMean:,42000,,\n", ""),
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
    "wrong separator": (lambda t: saved(t, sep=";", decimal=","), "--sep ,", "--sep"),
    "wrong decimal mark": (
        lambda t: saved(t, sep=";", decimal=","),
        "--decimal . --ignore age",
        "mark '.'",
    ),
    "one other mark": (with_cell("income", "1,5"), "", "line 7"),
    "class as the target": (lambda t: saved(t, header=False), "--target Gold", "--no-header"),
    "number as the target": (lambda t: saved(t, header=False), "--target 62.0", "--no-header"),
    "position, no header": (lambda t: saved(t, header=False), "--target 4", "--no-header"),
    "position too far": (saved, "--target 5", "no column '5'"),
    "header as data": (saved, "--no-header --target 4 --ignore 2", "line 1, column 'column 1'"),
    "an open last level": (
        lambda t: saved(t.assign(n=[0, 1, 2, "3+"] * 10)),
        "",
        "--categorical n",
    ),
    "false thousands": (with_cell("income", "1,5"), "--thousands ,", "line 7"),
    "units": (income_as("{} kr".format), "", "not a plain number"),
    "odd cell": (with_cell("age", "forty"), "", "line 7, column 'age': 'forty'"),
    "brackets": (with_cell("income", "(5.5)"), "", "minus sign"),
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
    "joined files": (lambda t: saved(t) * 2, "", "line 42, repeats the header"),
    "joined files with marks": (lambda t: ("\ufeff" + saved(t)) * 2, "", "repeats the header"),
    "R's row names": (lambda t: t.to_csv(sep=" ", na_rep="NA", index_label=False), "", "row.names"),
    "wide title": (lambda t: "Report,Plans,Date,2024-01-01\n\n" + saved(t), "", "line 3 is the"),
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


@pytest.mark.parametrize("mark", ".,")
def test_a_mark_that_may_set_off_thousands_is_refused_until_it_is_named(mark, shell):
    write(f"price;sold\n850;no\n990;no\n1{mark}100;yes\n2{mark}300;yes\n")
    line, other = "fit mmc other.csv --target sold --folds 0", {".": ",", ",": "."}[mark]
    assert "line 4, column 'price'" in (error := shell.refusal(line))
    assert "ambiguous" in error
    # The slope is 2 over the gap between the classes.
    assert weights(shell.report(f"{line} --decimal {other}")) == pytest.approx([2 / 110])
    assert weights(shell.report(f"{line} --thousands {mark}")) == pytest.approx([2 / 110])
    assert weights(shell.report(f"{line} --decimal {mark}")) == pytest.approx([-2 / 847.7])


def test_a_row_of_totals_is_reported_but_a_category_of_that_name_is_not_one(shell, people):
    write(saved(people) + "1700,1680000,Total,Gold\n")
    assert "1 row of totals: line 42" in shell.text(FIT)
    write(saved(people.assign(cover=["Partial", "Total"] * 20)))
    assert shell.report(FIT)["data"]["rows"] == 40


def test_measurements_are_no_identifiers_and_free_text_is_named(shell, people):
    extra = {"lipid": np.arange(40) * 3, "Price index": np.arange(40) * 7919 % 101}
    write(saved(people.assign(**extra, review=[f"I came {k} times" for k in range(40)])))
    *_, lipid, price, review = shell.report(FIT)["columns"]
    assert (lipid["type"], price["type"], review["type"]) == ("numeric", "numeric", "dropped")
    assert "text is not used" in review["reason"]


def test_each_run_names_the_next_column_s_fault(shell, people):
    people = people.astype(object)
    people.loc[0], people.loc[1, "age"] = ["old", "5%", "COOK", "Gold"], "-"
    write(saved(people))
    assert "'old' is not a plain number (nor '-')" in shell.refusal(FIT)
    assert "'5%'" in shell.refusal(f"{FIT} --ignore age")
    assert "'COOK' looks like 'cook'" in shell.refusal(f"{FIT} --ignore age --ignore income")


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


@pytest.mark.parametrize(
    "names", [("NA", "null"), ("-1", "+1"), ("2", "10"), ("FALSE", "TRUE"), ("<50", ">50")]
)
def test_classes_keep_their_spelling_and_order(names, shell, people):
    write(saved(people.assign(plan=np.where(people.plan == "Gold", *names))))
    report = shell.report(FIT)
    assert report["target"]["classes"] == dict(zip(names, [24, 16], strict=True))
    assert report["fit"]["programs"][0]["positive"] == names[1]
