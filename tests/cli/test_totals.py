"""A row of totals is left out and reported, or refused. An observation is never dropped."""

from pathlib import Path

import numpy as np
import pytest

FIT = "fit knn a.csv --target price --numeric price --folds 0 -k 1"
TINY = ["N,10,100", "S,20,210", "N,30,290", "S,45,400"]
LONG = [*TINY, "N,11,95", "S,22,205"] * 2
SUMS = "276,2600"
NOTE = "Source: registry,,"


def write(*rows):
    Path("a.csv").write_text("\n".join(["town,size,price", *rows]), encoding="utf-8")


def outcome(shell):
    data = shell.report(FIT)["data"]
    return data["rows"], data["total_lines"]


@pytest.mark.parametrize("label", ["Total", "Total 2024", "Total général", "Overall", "All", ""])
def test_sums_are_known_under_any_label(label, shell):
    for after in [], [NOTE], ["Mean,23,217", NOTE]:
        write(*LONG, f"{label},{SUMS}", *after)
        assert outcome(shell) == (12, [14, 15] if len(after) == 2 else [14])
    write(f"{label},{SUMS}", *LONG)
    assert outcome(shell) == (12, [2])
    write(*LONG, f"{label},{SUMS}", "N,12,99")
    assert "line 14" in shell.refusal(FIT)


def test_a_note_does_not_hide_a_label(shell):
    write(*TINY, "Total,105,1000", NOTE)
    assert outcome(shell) == (4, [6])


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([*TINY, "All,105,1000"], 6),
        ([*TINY, ",105,1000", NOTE], 6),
        (["Total,105,1000", *TINY], 2),
        ([*LONG, "All,276.2,2601"], 14),
        ([*LONG, "All,23,2600"], 14),
        (["a,$1,-5", "b,$2,9", "c,$4,-2", "All,$7,2"], 5),
    ],
)
def test_a_doubtful_row_is_refused(rows, line, shell):
    write(*rows)
    assert f"line {line}, seems to hold the totals" in shell.refusal(FIT)


@pytest.mark.parametrize(
    "rows",
    [
        ["a,1,10", "b,2,20", "c,3,30"],
        [*TINY, "N,105,1000"],
        [*TINY, "E,105,380"],
        [*TINY[:3], "E,105,1000", TINY[3]],
        [*TINY, "Average,1,2", "Total Recall,3,5", *TINY],
        [*TINY, "Subtotal,1,2", "Subtotal,3,5", *TINY],
        [f"N,{x},{2 * x}" for x in np.random.default_rng(0).integers(-3, 4, 500)],
    ],
)
def test_a_coincidence_is_kept(rows, shell):
    write(*rows)
    assert outcome(shell) == (len(rows), [])


@pytest.mark.parametrize("label", ["Subtotal", "SUB-TOTAL Q1:", "Total", "N Total", "Total N", ""])
def test_a_subtotal_between_the_rows_is_refused(label, shell):
    write(*TINY, f"{label},105,1000", *TINY[:3], f"{label},60,600", "Grand Total,165,1600")
    assert "line 6, seems to hold the totals" in shell.refusal(FIT)


def test_a_label_needs_no_sums_unless_its_column_is_named_as_categories(shell):
    write(*TINY, "Subtotal,26,250", *TINY)
    assert "line 6" in shell.refusal(FIT)
    assert shell.report(f"{FIT} --categorical town")["data"]["rows"] == 9


def test_every_new_row_is_predicted(shell):
    write(*TINY, "Total,105,1000")
    assert shell.report(f"{FIT} --predict a.csv --output out.csv")["predictions"]["rows"] == 5
