"""Linear margin classifiers against hand-written CVXPY, liblinear and ReHLine."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.svm import LinearSVC

import formulations as fm
from benchmarks.harness import Case, Contender
from classicml.estimators import SupportVectorClassifier
from formulations import edits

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
    return model.coef_[0], model.intercept_[0]


def _rehline(data: Table) -> Plane:
    from rehline import plq_Ridge_Classifier

    model = plq_Ridge_Classifier(loss={"name": "svm"}, C=1.0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(*data)
    return np.ravel(model.coef_), float(np.ravel(model.intercept_)[0])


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


def cases(full: bool, folder: Path | None) -> Iterator[Case]:
    hand = Contender("CVXPY by hand", _by_hand)
    liblinear = Contender("LinearSVC", partial(_through_estimator, LinearSVC(loss="hinge")))
    rehline = Contender("ReHLine", _rehline, "rehline")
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
