import io
import subprocess
import sys

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import classicml as cm
import formulations as fm

LABELS = np.repeat(["no", "yes"], 15)
NOISE = np.random.default_rng(0).normal(size=(30, 2))
X = pd.DataFrame(NOISE + 1.5 * (LABELS == "yes")[:, None], columns=["age", "income"])
THREE = np.repeat(["a", "b", "c"], 10)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rings(ax):
    hollow = [
        c for c in ax.collections if isinstance(c, PathCollection) and not len(c.get_facecolors())
    ]
    return np.vstack([np.asarray(c.get_offsets()) for c in hollow]) if hollow else None


def segments(ax):
    (lines,) = (c for c in ax.collections if isinstance(c, LineCollection))
    return np.array(lines.get_segments())


def frame(rows):
    return pd.DataFrame(rows, columns=X.columns)


@pytest.mark.parametrize("kernel", [fm.Linear(), fm.Radial(0.5)])
def test_lines_lie_at_the_boundary_and_margins_and_rings_on_the_support(kernel, ax):
    solution = fm.svm(X, LABELS, kernel=kernel, cost=2).solve()
    assert cm.plot.boundary(solution, ax=ax) is ax
    levels = []
    for lines in (c for c in ax.collections if isinstance(c, ContourSet) and not c.filled):
        for level, path in zip(lines.levels, lines.get_paths(), strict=True):
            assert solution.decision_function(path.vertices) == pytest.approx(level, abs=0.01)
            levels.append(level)
    assert sorted(levels) == [-1, 0, 1]
    assert rings(ax) == pytest.approx(X.to_numpy()[solution.support])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "income")
    assert legend(ax) == ["no", "yes", "boundary", "margin", "support vector", "slack"]


def test_slack_lines_are_as_long_as_the_book_says(ax):
    solution = fm.svc(X, LABELS, budget=12).solve()
    starts, ends = segments(cm.plot.boundary(solution, ax=ax)).transpose(1, 0, 2)
    slack = solution.eps[solution.eps > 0]
    assert np.linalg.norm(ends - starts, axis=1) == pytest.approx(solution.M * slack)


def test_a_pipeline_is_drawn_in_the_units_of_its_input(ax):
    raw = X * [1, 1000] + 50
    model = make_pipeline(StandardScaler(), cm.SupportVectorClassifier()).fit(raw, LABELS)
    cm.plot.boundary(model, raw, LABELS, ax=ax)
    assert rings(ax) == pytest.approx(raw.to_numpy()[model[-1].support_])
    assert np.abs(model.decision_function(frame(segments(ax)[:, 1]))) == pytest.approx(1)
    with pytest.raises(ValueError, match="Pass both X and y"):
        cm.plot.boundary(model, ax=ax)


def test_other_rows_than_the_training_data_get_no_rings(ax):
    model = cm.SupportVectorClassifier().fit(X, LABELS)
    assert rings(cm.plot.boundary(model, X + 0.1, LABELS, ax=ax)) is None


def test_sparse_training_data_is_drawn(ax):
    model = cm.SupportVectorClassifier().fit(sp.csr_array(X.to_numpy()), LABELS)
    assert rings(cm.plot.boundary(model, ax=ax)) == pytest.approx(X.to_numpy()[model.support_])


def test_a_flat_classifier_is_drawn(ax):
    solution = fm.svc([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1], cost=1).solve()
    assert len(rings(cm.plot.boundary(solution, ax=ax))) == 4


def test_three_classes_get_regions(ax):
    model = cm.SupportVectorClassifier().fit(X, THREE)
    assert legend(cm.plot.boundary(model, X, THREE, ax=ax)) == ["a", "b", "c", "support vector"]
    assert len(np.unique(ax.images[0].get_array().reshape(-1, 4), axis=0)) == 3


def test_a_panel_has_a_title_for_each_budget_and_one_legend():
    drawn = cm.plot.budgets(X, LABELS, [20, 16, 13, 11])
    assert [ax.get_title()[:6] for ax in drawn] == ["C = 20", "C = 16", "C = 13", "C = 11"]
    assert [ax.get_legend() is not None for ax in drawn] == [False, True, False, False]
    plt.close(drawn[0].figure)


@pytest.mark.parametrize(("scheme", "bars"), [("ovo", 60), ("ovr", 30)])
def test_margins_count_each_row_once_for_each_program(scheme, bars, ax):
    cm.plot.margins(cm.SupportVectorClassifier(multiclass=scheme).fit(X, THREE), ax=ax)
    assert sum(bar.get_height() for bar in ax.patches) == bars
    assert legend(ax)[:3] == ["a", "b", "c"]


def test_a_path_draws_each_coefficient(ax):
    table = fm.path(fm.svc(X, LABELS, budget=12), budgets=[0, 12, 20])
    assert legend(cm.plot.path(table, ax=ax)) == ["age", "income"]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), table["w[income]"])


def test_a_query_is_joined_to_every_tied_voter(ax):
    rows, labels = [[1, 0], [0, 1], [-1, 0], [5, 5]], list("aabb")
    cm.plot.neighbours(cm.KNNClassifier(k=2).fit(rows, labels), rows, labels, [0, 0], ax=ax)
    assert segments(ax)[:, 1].tolist() == rows[:3]
    assert legend(ax) == ["a", "b", "query", "3 neighbours"]


def test_neighbours_are_found_after_a_pipeline_s_scaling(ax):
    raw, amounts = X * [1, 1000], NOISE.sum(axis=1)
    model = make_pipeline(StandardScaler(), cm.KNNRegressor(k=3)).fit(raw, amounts)
    cm.plot.neighbours(model, raw, amounts, {"income": 500, "age": 1}, ax=ax)
    nearest = (((raw - [1, 500]) / raw.std()) ** 2).sum(axis=1).nsmallest(3).index
    assert rings(ax) == pytest.approx(raw.loc[nearest].to_numpy())


@pytest.mark.parametrize(("y", "name"), [(LABELS, "accuracy"), (NOISE[:, 0], "mean squared error")])
def test_scores_mark_the_best_k(y, name, ax):
    selection = cm.select_k(X, y, range(1, 8))
    assert cm.plot.scores(selection, ax=ax).get_ylabel() == name
    assert ax.lines[0].get_ydata() == pytest.approx(selection.scores.score.abs())
    assert ax.lines[1].get_xdata() == [selection.best_k]


@pytest.mark.parametrize(
    "names", [("$a$", "_x"), ("50%", "$x"), ("a_b", r"$\frac$"), ("<b>", "=1+1")]
)
def test_names_stay_text(names):
    table, labels = X.set_axis(names, axis=1), np.repeat(names, 15)
    program = fm.svc(table, labels, budget=12)
    knn = cm.KNNClassifier().fit(table, labels)
    for draw in (
        lambda ax: cm.plot.panel({names[0]: program.solve()}, ax=ax),
        lambda ax: cm.plot.margins(program.solve(), ax=ax),
        lambda ax: cm.plot.path(fm.path(program, budgets=[12, 15]), ax=ax),
        lambda ax: cm.plot.neighbours(knn, table, pd.Series(labels, name=names[0]), ax=ax),
    ):
        ax, svg = Figure().add_subplot(), io.StringIO()
        draw(ax)
        with mpl.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg, format="svg")
        for name in names:
            assert name in legend(ax)
            assert f">{name.replace('<', '&lt;').replace('>', '&gt;')}</text>" in svg.getvalue()


def test_control_characters_are_spelt_out(ax):
    assert legend(cm.plot.points([[0, 0]], ["a\x1b\nb"], ax=ax)) == [r"a\x1b\nb"]


def test_what_cannot_be_drawn_is_refused(ax):
    with pytest.raises(ValueError, match="two columns"):
        cm.plot.boundary(fm.mmc(np.eye(3), [0, 0, 1]).solve(), ax=ax)
    with pytest.raises(TypeError, match=r"solve\(\)"):
        cm.plot.boundary(fm.mmc(np.eye(2), [0, 1]), ax=ax)
    with pytest.raises(ValueError, match="numbers in both"):
        cm.plot.points(X.assign(age="old"), LABELS, ax=ax)
    with pytest.raises(ValueError, match="20 classes"):
        cm.plot.points(X, range(30), ax=ax)
    with pytest.raises(ValueError, match="training data"):
        cm.plot.neighbours(cm.KNNClassifier().fit(X, LABELS), X, LABELS[::-1], [3, 3], ax=ax)


def test_drawing_neighbours_does_not_import_cvxpy():
    script = """
import sys, matplotlib.figure, classicml as cm
X, y = [[0, 0], [1, 1]], [0, 1]
ax = matplotlib.figure.Figure().add_subplot()
cm.plot.neighbours(cm.KNNClassifier(1).fit(X, y), X, y, [0, 0], ax=ax)
assert "cvxpy" not in sys.modules and "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
