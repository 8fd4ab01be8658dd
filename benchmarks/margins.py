"""Linear models against hand-written CVXPY, liblinear and ReHLine."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.svm import LinearSVC, LinearSVR

import formulations as fm
from benchmarks import real_data
from benchmarks.harness import Case, Contender
from classicml.estimators import SupportVectorClassifier
from formulations import edits
from formulations.core.inputs import dense

Table = tuple[np.ndarray, np.ndarray]
Plane = tuple[np.ndarray, float]


def table(rng: np.random.Generator, n: int, p: int, kind: str = "Gaussian") -> Table:
    if kind == "photographs":  # Which of two photographs a patch of pixels comes from.
        cut = partial(extract_patches_2d, patch_size=(3, 3), max_patches=n // 2)
        images = (load_sample_image(name) for name in ("china.jpg", "flower.jpg"))
        X = np.vstack([cut(image, random_state=int(rng.integers(2**31))) for image in images])
        return X.reshape(n, -1) / 255, np.repeat([-1.0, 1.0], n // 2)
    X = rng.standard_t(2, (n, p)) if kind == "heavy-tailed" else rng.standard_normal((n, p))
    if kind == "duplicated":
        X = X[rng.integers(n // 100, size=n)]
    score = X @ rng.standard_normal(p) / np.sqrt(p)
    if kind == "separable":
        return X, np.sign(score)
    score += 0.5 * rng.standard_normal(n)
    if kind == "unscaled":
        X = (X + rng.uniform(0, 20, p)) * 10 ** rng.uniform(-2, 3, p)
    return X, np.where(score > np.quantile(score, 0.99 if kind == "unbalanced" else 0.5), 1.0, -1.0)


def _through_program(build: Callable[..., fm.Program], data: Table) -> Plane:
    solution = build(*data).solve()
    return solution.w, solution.b


def _through_estimator(model: Any, data: Table) -> Plane:
    with warnings.catch_warnings(action="ignore"):  # The objective shows if it did not converge.
        model.fit(*data)
    return np.ravel(model.coef_), float(np.ravel(model.intercept_)[0])


def _rehline(loss: dict[str, object], cost: float = 1, is_regression: bool = False) -> Contender:
    def run(data: Table) -> Plane:
        from rehline import plq_Ridge_Classifier, plq_Ridge_Regressor

        model = plq_Ridge_Regressor if is_regression else plq_Ridge_Classifier
        return _through_estimator(model(loss=loss, C=cost), data)

    return Contender("ReHLine", run, "rehline", lambda data: (dense(data[0]), data[1]))


def _by_hand(data: Table, budget: float | None = None, rows: Any = None) -> Plane:
    X, y = data
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    eps = 0 if budget == 0 else cp.Variable(len(y), nonneg=True)
    constraints = [cp.multiply(y, X @ w + b) >= 1 - eps, *(rows(X, w) if rows else [])]
    constraints += [cp.sum(eps) <= budget] if budget else []
    objective = cp.sum_squares(w) / 2 + (cp.sum(eps) if budget is None else 0)
    cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")
    return w.value, float(b.value)


def _objective(data: Table, answer: Plane, ours: Plane, cost: float = 1) -> str:
    (X, y), (w, b) = data, answer
    return f"objective {w @ w / 2 + cost * np.maximum(1 - y * (X @ w + b), 0).sum():.9g}"


def _cost_case(n: int, p: int, kind: str, *peers: Contender) -> Case:
    ours = [
        Contender("estimator", partial(_through_estimator, SupportVectorClassifier())),
        Contender("program", partial(_through_program, partial(fm.svc, cost=1))),
    ]
    make = partial(table, n=n, p=p, kind=kind)
    return Case(f"Cost 1, {n:,} × {p}, {kind}", make, [*ours, *peers], _objective, 120)


def _variants(n: int) -> Iterator[Case]:
    def signed(X: np.ndarray, y: np.ndarray) -> fm.Program:
        return edits.Sign(dict.fromkeys(range(10), 1))(fm.svc(X, y, cost=1))

    def fair(X: np.ndarray, y: np.ndarray) -> fm.Program:
        return edits.Fairness("z", 0.01)(fm.svc(X, y, cost=1, side={"z": X[:, :5].sum(1) > 0}))

    def fair_rows(X: np.ndarray, w: cp.Variable) -> list[Any]:
        z = X[:, :5].sum(1) > 0
        return [cp.abs(((z - z.mean()) @ X / n) @ w) <= 0.01]

    for name, kind, build, same in (
        ("Budget 0.45 n", "Gaussian", partial(fm.svc, budget=0.45 * n), {"budget": 0.45 * n}),
        ("Hard margin", "separable", fm.mmc, {"budget": 0}),
        ("Ten signs", "Gaussian", signed, {"rows": lambda X, w: [w[:10] >= 0]}),
        ("Fairness", "Gaussian", fair, {"rows": fair_rows}),
    ):
        contenders = [
            Contender("program", partial(_through_program, build)),
            Contender("CVXPY by hand", partial(_by_hand, **same)),
        ]
        judge = partial(_objective, cost="budget" not in same)
        yield Case(f"{name}, {n:,} × 20", partial(table, n=n, p=20, kind=kind), contenders, judge)


def _path_case(n: int, p: int, name: str) -> Case:
    values = np.geomspace(10, 1e4, 30) / n if name == "cost" else np.linspace(0.45, 0.9, 30) * n

    def together(data: Table) -> Any:
        return fm.path(fm.svc(*data, **{name: 1}), **{f"{name}s": values}).M.to_numpy()

    def apart(data: Table) -> Any:
        return np.array([fm.svc(*data, **{name: value}).solve().M for value in values])

    return Case(
        f"Path of 30 {name}s, {n:,} × {p}",
        partial(table, n=n, p=p),
        [Contender("fm.path", together), Contender("30 solves", apart)],
        lambda data, answer, ours: f"M within {np.abs(answer / ours - 1).max():.0e}",
    )


class Loss(NamedTuple):
    """A loss of 1 - y·f or of y - f, its stock program if it has one, and its peers."""

    of: Callable[[Any], cp.Expression]
    stock: Callable[..., fm.Program] | None = None
    peers: tuple[Contender, ...] = ()


def _liblinear(model: LinearSVC | LinearSVR) -> Contender:
    return Contender(type(model).__name__, partial(_through_estimator, model))


def _with_signs(X: np.ndarray, y: np.ndarray) -> fm.Program:
    return edits.Sign(dict.fromkeys(range(5), 1))(fm.svc(X, y, cost=1))


TUBE = 0.1
OF_MARGINS = {
    "hinge": Loss(
        cp.pos,
        partial(fm.svc, cost=1),
        (_liblinear(LinearSVC(loss="hinge")), _rehline({"name": "svm"})),
    ),
    "fm.hinge": Loss(cp.pos, partial(fm.hinge, lam=0.5)),
    "five signs": Loss(cp.pos, _with_signs),
    "squared": Loss(
        lambda u: cp.square(cp.pos(u)),
        peers=(_liblinear(LinearSVC()), _rehline({"name": "squared SVM"})),
    ),
    "Huber": Loss(lambda u: cp.huber(cp.pos(u)), peers=(_rehline({"name": "sSVM"}, 2),)),
    "pinball": Loss(lambda u: cp.maximum(u, -0.3 * u)),
}
OF_RESIDUALS = {
    "tube": Loss(
        lambda u: cp.pos(cp.abs(u) - TUBE),
        partial(fm.svr, cost=1, tube=TUBE),
        (_liblinear(LinearSVR(epsilon=TUBE)), _rehline({"name": "svr", "epsilon": TUBE}, 1, True)),
    ),
    "squared": Loss(
        lambda u: cp.square(cp.pos(cp.abs(u) - TUBE)),
        peers=(_liblinear(LinearSVR(epsilon=TUBE, loss="squared_epsilon_insensitive")),),
    ),
    "Huber": Loss(cp.huber, peers=(_rehline({"name": "huber", "tau": 1}, 2, True),)),
    "pinball": Loss(
        lambda u: cp.maximum(0.8 * u, -0.2 * u),
        peers=(_rehline({"name": "QR", "qt": 0.8}, 1, True),),
    ),
}


def _real_cases(folder: Path, name: str, is_regression: bool) -> Iterator[Case]:
    """Each loss with ½‖w‖² at a cost of 1. A numeric target is standardised."""

    def make(rng: np.random.Generator) -> Table:
        X, y = real_data.load(folder, name, rng)
        if is_regression:
            return X, (y - y.mean()) / y.std()
        return X, np.where(y == np.unique(y)[1], 1.0, -1.0)

    def from_blank(loss: Loss, X: np.ndarray, y: np.ndarray) -> fm.Program:
        p = (fm.regressor if is_regression else fm.classifier)(X, y)
        shortfall = p.y - p.f if is_regression else 1 - cp.multiply(p.y, p.f)
        return p.penalize("loss", cp.sum(loss.of(shortfall)))

    def objective(loss: Loss, data: Table, answer: Plane, ours: Plane) -> str:
        (X, y), (w, b) = data, answer
        shortfall = y - (X @ w + b) if is_regression else 1 - y * (X @ w + b)
        return f"objective {w @ w / 2 + loss.of(shortfall).value.sum():.9g}"

    def with_nu(data: Table) -> tuple[Table, float]:
        """The ν that gives the stock fit."""
        return data, float(np.abs(stock.stock(*data).solve().alpha).mean())

    def by_nu(given: tuple[Table, float]) -> Plane:
        build = partial(fm.svr, cost=1) if is_regression else fm.nu_svc
        return _through_program(partial(build, nu=given[1]), given[0])

    losses = OF_RESIDUALS if is_regression else OF_MARGINS
    stock = next(iter(losses.values()))
    for title, loss in losses.items():
        ours = Contender(
            "program", partial(_through_program, loss.stock or partial(from_blank, loss))
        )
        # ReHLine takes only dense tables, and this one would fill 400 MB.
        peers = [peer for peer in loss.peers if not (peer.requires and name == "sms_spam")]
        yield Case(f"Linear, {name}, {title}", make, [ours, *peers], partial(objective, loss), 10)
    ours = Contender("program", by_nu, prepare=with_nu)
    yield Case(f"Linear, {name}, ν", make, [ours], partial(objective, stock), 10)


def cases(full: bool, folder: Path | None) -> Iterator[Case]:
    if folder is not None:
        for name, source in real_data.SETS.items():
            if source.task != "several classes":
                yield from _real_cases(folder, name, source.task == "regression")
        return
    hand = Contender("CVXPY by hand", _by_hand)
    liblinear = _liblinear(LinearSVC(loss="hinge"))
    rehline = _rehline({"name": "svm"})
    n = 100_000 if full else 10_000
    yield _cost_case(100, 5, "Gaussian", hand)
    yield _cost_case(n, 20, "Gaussian", hand, liblinear, rehline)
    yield from _variants(n)
    yield from (_path_case(n, 20, name) for name in ("cost", "budget"))
    if full:
        yield from (_path_case(200, 5, name) for name in ("cost", "budget"))
        for kind in ("unbalanced", "heavy-tailed", "unscaled", "duplicated"):
            yield _cost_case(n, 20, kind, liblinear, rehline)
        yield _cost_case(n, 27, "photographs", liblinear, rehline)
        yield _cost_case(20_000, 200, "Gaussian", liblinear)
        yield _cost_case(1_000_000, 20, "Gaussian", liblinear)
