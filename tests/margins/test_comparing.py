import numpy as np
import pytest

import formulations as fm
from formulations.edits import Sign
from tests.margins.support import SIX_X, SIX_Y, close, sample


@pytest.mark.parametrize("n", [60, 1000])
@pytest.mark.parametrize("name", ["budget", "cost"])
@pytest.mark.parametrize("kind", ["linear", "edited", "radial"])
def test_a_path_equals_separate_solves(n, name, kind):
    X, y = sample(n=n)

    def program(value):
        if kind == "radial":
            return fm.svm(X, y, kernel=fm.Radial(0.5), **{name: value})
        return Sign({1: 1} if kind == "edited" else {})(fm.svc(X, y, **{name: value}))

    values = np.array([0.8, 0.95, 0.85]) * n if name == "budget" else [0.01, 1, 0.1]
    table = fm.path(program(1), **{f"{name}s": values})
    for line, value in zip(table.to_dict("records"), values, strict=True):
        assert line == close(program(value).solve().figures())


def test_a_path_marks_budgets_outside_the_range(capsys):
    table = fm.path(fm.svc(SIX_X, SIX_Y, budget=3), budgets=[2, 3, 6], progress=True)
    assert table["M"].tolist() == pytest.approx([np.nan, 2, np.nan], nan_ok=True)
    assert "too small" in table["refused"][0]
    assert list(table)[:5] == ["budget", "cost", "M", "support", "errors"]
    assert "3/3" in capsys.readouterr().err
    with pytest.raises(fm.NotApplicable, match="no cost"):
        fm.path(fm.svc(SIX_X, SIX_Y, budget=3), costs=[1])


def test_compare():
    line = fm.svc(SIX_X, SIX_Y, budget=3).solve()
    table = fm.compare(line=line, curve=fm.svm(SIX_X, SIX_Y, kernel=fm.Radial(1), budget=3).solve())
    assert table["line"][["M", "budget", "w[0]"]].tolist() == close([2, 3, 0.5])
    assert np.isnan(table.loc["w[0]", "curve"])
    assert table.index[0] == "budget"
