"""A slice of the differential campaign, and the problems on which it once found a fault."""

import pytest

from benchmarks.campaign_margins import trial


def test_no_wrong_answer():
    outcomes = [trial(0, number)[1] for number in range(80)]
    assert outcomes.count("right") > 60
    assert not {"wrong", "out of time"} & set(outcomes)


@pytest.mark.parametrize(
    ("seed", "number"),
    [
        pytest.param(1, 614, id="a budget near the top, columns of unlike scale"),
        pytest.param(1, 1044, id="a margin far wider than the smallest column"),
        pytest.param(1, 1903, id="too small a budget beside a count of collinear columns"),
        pytest.param(2, 1166, id="monomials whose sizes span 90 powers of ten"),
        pytest.param(3, 852, id="signs that leave w = 0"),
        pytest.param(11, 538, id="an infeasible edit on a wide table"),
        pytest.param(11, 2126, id="a linear dual whose w cancels beyond float64"),
        pytest.param(11, 673, id="a degenerate vertex"),
    ],
)
def test_hard_problems_are_answered(seed, number):
    assert trial(seed, number)[1] in ("right", "rightly refused")


def test_a_large_intercept_does_not_hide_rounding_in_the_kernel():
    assert trial(11, 1576)[1] in ("right", "not certified")
