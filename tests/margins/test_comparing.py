import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure

import formulations as fm
from classicml import plot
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


def tube(p, t):
    return p.penalize("loss", cp.sum(cp.pos(cp.abs(p.y - p.f) - t)))


def weighted(p, t):
    return p.penalize("loss", (1 + t * (p.y > 0)) @ cp.pos(1 - cp.multiply(p.y, p.f)))


def hinged(p):
    return weighted(p, 0)


SWEPT = {
    "tube": tube,
    "scale of the hinges": lambda p, t: p.penalize(
        "loss", cp.sum(cp.pos(1 - cp.multiply(cp.multiply(p.y, 1 + t * (p.y > 0)), p.f)))
    ),
    "weights": weighted,
    "level": lambda p, t: p.penalize("loss", cp.sum(cp.pos(1 + t - cp.multiply(p.y, p.f)))),
    "intercept": lambda p, t: hinged(p).penalize("small", t * cp.square(p.b)),
    "mean": lambda p, t: hinged(p).add("mean", cp.mean(p.f) >= t),
    "threshold": lambda p, t: p.penalize("loss", cp.sum(cp.huber(p.y - p.f, t + 0.1))),
}


@pytest.mark.parametrize("side", ["primal", "dual"])
@pytest.mark.parametrize(("n", "kernel"), [(600, fm.Linear()), (60, fm.Radial(0.5))])
@pytest.mark.parametrize("edit", SWEPT.values(), ids=SWEPT)
def test_a_sweep_of_any_constant_equals_separate_solves(edit, n, kernel, side):
    blank, values = fm.classifier(*sample(n=n), kernel=kernel), [0.5, 0.0, 0.8]
    if side == "dual" and edit is SWEPT["intercept"]:
        values.remove(0.0)  # That dual divides by t.
    t = cp.Parameter(name="t", nonneg=True, value=0.3)
    table = fm.path(getattr(edit(blank, t), side)(), over={"t": values})
    assert (t.value, table.columns[0], table["t"].tolist()) == (0.3, "t", values)
    for line, value in zip(table.to_dict("records"), values, strict=True):
        alone = edit(blank, cp.Constant(value)).solve().figures()
        shared = [name for name in alone if name in ("objective", "b") or name.startswith("w[")]
        assert [line[name] for name in shared] == close([alone[name] for name in shared])


def test_several_constants_move_together_and_a_failed_step_is_marked():
    p, most = fm.svc(SIX_X, SIX_Y, cost=1), cp.Parameter(name="most")
    p = p.add("total", cp.sum(p.eps) <= most)
    table = fm.path(p, over={most: [1, 3], "cost": [1, 0.001]})
    assert [*table][:2] == ["most", "cost"]
    assert table["refused"].notna().tolist() == [True, False]
    assert table["M"][1] == pytest.approx(2)
    assert most.value is None
    assert plot.path(table, ax=Figure().subplots()).get_xlabel() == "most"
    q = fm.detector(SIX_X)
    q = q.penalize("drift", cp.Constant(0.0, "pull") * q.b)
    assert fm.path(q, over={"pull": [0, 1]})["refused"].notna().tolist() == [False, True]


def test_rewriting_a_derived_dual_rewrites_its_model():
    p, t = fm.classifier(SIX_X, SIX_Y), cp.Parameter(name="t", nonneg=True, value=2.0)
    p = hinged(p.replace("objective", cp.Minimize(t * cp.sum_squares(p.w))))
    model = (frozen := p.dual().solve().program).model
    assert not model.coefficients.parameters()
    assert not model.total.parameters()
    assert model.unrelated
    assert {*map(id, model.unrelated)} <= {id(row.item) for row in frozen.rows}


@pytest.mark.parametrize(
    ("over", "cause"),
    [
        ({"price": [1]}, "No row holds"),
        ({"X": [1]}, "is data"),
        ({}, "at least one"),
        ({"cost": [1], "t": [1, 2]}, "equally many"),
        ({"cost": 1}, "list of numbers"),
        ({"cost": [np.nan]}, "finite"),
        ({"t": [-1]}, "rule out"),
    ],
)
def test_a_sweep_is_refused(over, cause):
    p = fm.svc(SIX_X, SIX_Y, cost=1)
    with pytest.raises(ValueError, match=cause):
        fm.path(p.add("level", p.b <= cp.Parameter(name="t", nonneg=True)), over=over)
