"""Tubes, detectors, joint regions and losses: what is drawn lies where the model says."""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, NuSVR, OneClassSVM

import classicml as cm
import formulations as fm
from classicml.plot import style
from tests.test_plot import NOISE, THREE, legend, rings, segments

DOSE = pd.DataFrame({"$dose$": np.linspace(0, 6, 30)})
EFFECT = pd.Series(np.sin(DOSE["$dose$"]) + 0.3 * NOISE[:, 0], name="effect")
CLUSTERS = NOISE + np.repeat([[0, 0], [3, 1], [1, 3]], 10, axis=0)
RADIAL = fm.Radial(0.5)


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize("setting", [{"tube": 0.2}, {"nu": 0.4}])
def test_the_tube_is_that_of_scikit_learn(setting, ax):
    tight = {"C": 3, "gamma": 0.5, "tol": 1e-10}
    peer = SVR(epsilon=0.2, **tight) if "tube" in setting else NuSVR(nu=0.4, **tight)
    misses = (EFFECT - peer.fit(DOSE.to_numpy(), EFFECT).predict(DOSE.to_numpy())).abs()
    width = misses[peer.support_].min()
    solution = fm.svr(DOSE, EFFECT, cost=3, kernel=RADIAL, **setting).solve()
    assert cm.plot.tube(solution, DOSE, EFFECT, ax=ax) is ax
    for line, shift in zip(ax.lines, [0, -width, width], strict=True):
        x, height = line.get_data()
        assert height == pytest.approx(peer.predict(x[:, None]) + shift, abs=1e-4)
    assert rings(ax) == pytest.approx(np.c_[DOSE, EFFECT][peer.support_])
    lengths = np.ptp(segments(ax)[:, :, 1], axis=1)
    assert lengths == pytest.approx(misses[misses > width + 1e-4].to_numpy() - width, abs=1e-4)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$dose$", "effect")
    assert not ax.xaxis.label.get_parse_math()


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_with_several_columns_the_tube_follows_the_diagonal(kind, ax):
    solution = fm.svr(kind(NOISE), EFFECT, cost=1, tube=0.5).solve()
    cm.plot.tube(solution, ax=ax)
    assert np.asarray(ax.collections[0].get_offsets()) == pytest.approx(np.c_[solution.f, EFFECT])
    assert [np.diff(line.get_xydata()).mean() for line in ax.lines] == pytest.approx([0, -0.5, 0.5])
    assert ax.get_xlabel() == "f(x)" and len(rings(ax)) == len(solution.support)


def test_new_rows_get_the_tube_but_no_rings(ax):
    solution = fm.svr(DOSE, EFFECT, cost=1, tube=0.2).solve()
    cm.plot.tube(solution, DOSE.mask(DOSE > 5) + 0.1, EFFECT, ax=ax)
    assert legend(ax) == ["observation", "f(x)", "tube", "slack"]
    assert len(ax.collections[0].get_offsets()) == 25


def test_a_tube_is_drawn_only_where_the_rows_keep_one():
    blank, stock = fm.regressor(DOSE, EFFECT), fm.svr(DOSE, EFFECT, cost=1, tube=0.2)
    miss = blank.y - blank.f
    for program, has_tube in [
        (blank.penalize("loss", cp.sum_squares(miss)), False),
        (blank.penalize("loss", cp.sum(cp.pos(cp.abs(miss) - 0.2))), True),
        (fm.svr(DOSE, EFFECT, cost=1, nu=0.3).dual(), True),
        (stock.replace("above", stock.y - stock.f <= 3 * stock.tube + stock.eps), False),
        (stock.dual(), True),
    ]:
        drawn = cm.plot.tube(program.solve(), ax=Figure().add_subplot())
        assert ("tube" in legend(drawn)) == has_tube


def test_a_detector_s_boundary_is_that_of_scikit_learn(ax):
    peer = OneClassSVM(nu=0.4, gamma=0.5, tol=1e-10).fit(NOISE)
    cm.plot.boundary(fm.one_class(NOISE, nu=0.4, kernel=RADIAL).solve(), ax=ax)
    (line,) = (c for c in ax.collections if isinstance(c, ContourSet) and not c.filled)
    assert peer.decision_function(line.get_paths()[0].vertices) == pytest.approx(0, abs=0.01)
    outliers = NOISE[peer.decision_function(NOISE) < -1e-5]
    assert np.asarray(ax.collections[1].get_offsets()) == pytest.approx(outliers)
    assert rings(ax) == pytest.approx(NOISE[peer.support_])
    assert legend(ax) == ["inlier", "outlier", "boundary", "support vector"]


def test_joint_regions_are_those_of_liblinear(ax):
    peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-10, max_iter=10**6)
    peer.fit(CLUSTERS, THREE)
    cm.plot.boundary(fm.multiclass(CLUSTERS, THREE, cost=1, intercept=False).solve(), ax=ax)
    image = ax.images[0].get_array()
    mesh = np.meshgrid(*(np.linspace(*ends, len(image)) for ends in (ax.get_xlim(), ax.get_ylim())))
    winners = peer.decision_function(np.reshape(mesh, (2, -1)).T).argmax(axis=1)
    colours = np.array([to_rgb(style.colour(k)) for k in range(3)])
    assert np.allclose(image.reshape(-1, 4)[:, :3], colours[winners])
    assert legend(ax) == ["a", "b", "c", "support vector"]


def test_a_joint_program_of_two_classes_gets_regions(ax):
    cm.plot.boundary(fm.multiclass(CLUSTERS[:20], THREE[:20], cost=1).solve(), ax=ax)
    assert len(np.unique(ax.images[0].get_array().reshape(-1, 4), axis=0)) == 2


@pytest.mark.parametrize(
    ("estimator", "program", "draw"),
    [
        (
            cm.SupportVectorRegressor(gamma=0.5, cost=3, nu=0.4),
            fm.svr(DOSE, EFFECT, kernel=RADIAL, cost=3, nu=0.4),
            cm.plot.tube,
        ),
        (
            cm.OneClassSVM(gamma=0.5, nu=0.4),
            fm.one_class(NOISE, kernel=RADIAL, nu=0.4),
            cm.plot.boundary,
        ),
        (
            cm.SupportVectorClassifier(multiclass="joint"),
            fm.multiclass(CLUSTERS, THREE, cost=1),
            cm.plot.boundary,
        ),
    ],
    ids=["regressor", "detector", "joint"],
)
def test_an_estimator_is_drawn_as_its_program_is(estimator, program, draw):
    data, pictures = program.data, []
    estimator.fit(data.X if data.columns is None else DOSE, data.target.labels)
    for model in (estimator, program.solve()):
        canvas = FigureCanvasAgg(Figure(dpi=50, layout="constrained"))
        assert "support vector" in legend(draw(model, ax=canvas.figure.add_subplot()))
        canvas.draw()
        pictures.append(np.array(canvas.buffer_rgba(), float))
    assert np.abs(pictures[0] - pictures[1]).mean() < 0.01


def test_a_regressor_in_a_pipeline_is_drawn_in_the_units_of_its_input(ax):
    raw = 1000 * DOSE + 50
    model = make_pipeline(StandardScaler(), cm.SupportVectorRegressor(tube=0.2)).fit(raw, EFFECT)
    cm.plot.tube(model, raw, EFFECT, ax=ax)
    assert rings(ax) == pytest.approx(np.c_[raw, EFFECT][model[-1].support_])
    x, upper = ax.lines[2].get_data()
    assert upper == pytest.approx(model.predict(pd.DataFrame({"$dose$": x})) + 0.2)


def test_a_detector_in_a_pipeline_needs_only_x(ax):
    raw = NOISE * [1, 1000]
    model = make_pipeline(StandardScaler(), cm.OneClassSVM(nu=0.4)).fit(raw)
    assert rings(cm.plot.boundary(model, raw, ax=ax)) == pytest.approx(raw[model[-1].support_])
    with pytest.raises(ValueError, match="Pass X,"):
        cm.plot.boundary(model, ax=ax)


def test_a_joint_estimator_of_two_classes_is_drawn(ax):
    model = cm.SupportVectorClassifier(multiclass="joint").fit(CLUSTERS[:20], THREE[:20])
    assert rings(cm.plot.boundary(model, ax=ax)) == pytest.approx(CLUSTERS[model.support_])


def test_a_panel_s_legend_serves_every_kind_of_model():
    regressor = fm.svr(DOSE, EFFECT, cost=1, tube=0.2).solve()
    detector = fm.one_class(NOISE, nu=0.4, kernel=RADIAL).solve()
    last = cm.plot.panel({"tube": regressor, "detector": detector})[-1]
    assert legend(last) == [
        *["observation", "f(x)", "tube", "support vector", "slack"],
        *["inlier", "outlier", "boundary"],
    ]
    plt.close(last.figure)


def test_the_usual_losses(ax):
    assert legend(cm.plot.losses(ax=ax))[:3] == ["hinge", "squared hinge", "logistic"]
    heights = np.array([np.interp([-1, 0, 2], *line.get_data()) for line in ax.lines[:3]])
    by_hand = [[2, 1, 0], [4, 1, 0], [1.313262, 0.693147, 0.126928]]
    assert heights == pytest.approx(np.array(by_hand), abs=1e-6)


def test_a_loss_may_use_cvxpy(ax):
    assert legend(cm.plot.losses({"_$h$": lambda z: cp.huber(1 - z)}, ax=ax))[0] == "_$h$"
    assert np.interp([-2, 0.5], *ax.lines[0].get_data()) == pytest.approx([5, 0.25])


def test_the_wrong_plot_is_refused_with_the_cause(ax):
    regressor = fm.svr(NOISE, EFFECT, cost=1, tube=0.2).solve()
    detector = fm.one_class(NOISE, nu=0.4, kernel=RADIAL).solve()
    with pytest.raises(fm.NotApplicable, match=r"plot\.tube"):
        cm.plot.boundary(regressor, ax=ax)
    with pytest.raises(fm.NotApplicable, match=r"plot\.boundary"):
        cm.plot.tube(detector, ax=ax)
    with pytest.raises(fm.NotApplicable, match="two classes"):
        cm.plot.margins(regressor, ax=ax)
    with pytest.raises(ValueError, match="no target"):
        cm.plot.boundary(detector, NOISE, THREE, ax=ax)
    with pytest.raises(ValueError, match="30 rows, but y has 29"):
        cm.plot.tube(regressor, NOISE, EFFECT[1:], ax=ax)
    with pytest.raises(ValueError, match="not their sum"):
        cm.plot.losses({"total": lambda z: cp.sum(cp.pos(1 - z))}, ax=ax)


@pytest.mark.parametrize("kind", [pa.table, pl.DataFrame])
def test_the_tables_of_other_libraries_are_drawn_with_their_names(kind):
    X, dose = kind({"u": NOISE[:, 0], "v": NOISE[:, 1]}), kind({"dose": DOSE.to_numpy()[:, 0]})
    labels, effect = kind({"y": THREE})["y"], kind({"y": EFFECT.to_numpy()})["y"]
    svc, knn = cm.SupportVectorClassifier().fit(X, labels), cm.KNNClassifier().fit(X, labels)
    query = kind({"v": [1.0], "u": [0.0]})
    for draw in (
        lambda ax: cm.plot.points(X, labels, ax=ax),
        lambda ax: cm.plot.boundary(svc, X, labels, ax=ax),
        lambda ax: cm.plot.neighbours(knn, X, labels, query, ax=ax),
    ):
        drawn = draw(Figure().add_subplot())
        assert (drawn.get_xlabel(), drawn.get_ylabel()) == ("u", "v")
        assert np.asarray(drawn.collections[0].get_offsets()) == pytest.approx(NOISE[:10])
    assert drawn.collections[-1].get_offsets().tolist() == [[0, 1]]
    regressor = cm.SupportVectorRegressor().fit(dose, effect)
    drawn = cm.plot.tube(regressor, dose, effect, ax=Figure().add_subplot())
    assert drawn.get_xlabel() == "dose"
    assert rings(drawn) == pytest.approx(np.c_[DOSE, EFFECT][regressor.support_])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_several_programs_are_drawn_without_solving_them_again(kernel, ax, monkeypatch):
    model = cm.SupportVectorMachine(kernel, gamma=0.5 if kernel == "rbf" else None)
    model.fit(CLUSTERS, THREE)
    monkeypatch.delattr(fm.Program, "solve")
    cm.plot.boundary(model, CLUSTERS, THREE, ax=Figure().add_subplot())
    peer = SVC(kernel=kernel, gamma=0.5, tol=1e-10, decision_function_shape="ovo")
    f = peer.fit(CLUSTERS, THREE).decision_function(CLUSTERS)
    expected = np.r_[f[:10, :2].ravel(), -f[10:20, 0], f[10:20, 2], -f[20:, 1:].ravel()]
    values = pd.concat(part for part, _ in cm.plot.fitted.signed_values(model))
    assert np.sort(values) == pytest.approx(np.sort(expected), abs=1e-5)
    assert legend(cm.plot.margins(model, ax=ax)) == ["a", "b", "c", "boundary", "margin"]


@pytest.mark.parametrize(
    ("edit", "has_margin"), [(fm.edits.Sign({0: +1}), True), (fm.edits.Robust(0.1), False)]
)
def test_edited_pairs_get_a_margin_only_if_it_lies_at_one(edit, has_margin, ax):
    model = cm.SupportVectorClassifier(edits={"edit": edit}).fit(CLUSTERS, THREE)
    assert ("margin" in legend(cm.plot.margins(model, ax=ax))) == has_margin
