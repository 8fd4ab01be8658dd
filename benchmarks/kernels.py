"""Kernel machines and wide linear ones against libsvm, oneDAL and hand-written CVXPY."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import pairwise_kernels

import formulations as fm
from benchmarks import kernels_real, margins
from benchmarks.harness import Case, Contender
from classicml import SupportVectorClassifier, SupportVectorMachine
from formulations.kernels.products import KernelMatrix

Table = tuple[Any, np.ndarray]
# The positions of the support vectors, their coefficients αy, and the intercept.
Machine = tuple[np.ndarray, np.ndarray, float]

LIBRARIES = {"SVC": "sklearn.svm", "intelex": "sklearnex.svm"}


def table(rng: np.random.Generator, n: int, p: int, kind: str = "Gaussian") -> Table:
    """Classes with a curved, noisy boundary, or real data."""
    if kind == "photographs":
        return margins.table(rng, n, p, kind)
    if kind == "digits":
        X, digit = load_digits(return_X_y=True)
        return X / 4, np.where(digit % 2, 1.0, -1.0)
    if kind == "sparse":
        X = sp.random(n, p, density=0.001, format="csr", random_state=rng)
        return X, np.sign(X @ rng.standard_normal(p) + rng.standard_normal(n))
    X = rng.standard_t(2, (n, p)) if kind == "heavy-tailed" else rng.standard_normal((n, p))
    if kind == "duplicated":
        X = X[rng.integers(n // 10, size=n)]
    score = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 0]) + X @ rng.standard_normal(p) / np.sqrt(p)
    score += 0.5 * rng.standard_normal(n)
    if kind == "unscaled":
        X = (X + rng.uniform(0, 20, p)) * 10 ** rng.uniform(-2, 1, p)
    return X, np.where(score > np.quantile(score, 0.97 if kind == "unbalanced" else 0.5), 1.0, -1.0)


def _kernel(name: str, p: int) -> Any:
    return {"rbf": fm.Radial(1 / p), "poly": fm.Polynomial(3, 1 / p), "linear": fm.Linear()}[name]


def _ours(name: str, cost: float, data: Table) -> Any:
    if name == "linear":
        return SupportVectorClassifier(cost=cost).fit(*data)
    shape = {"degree": 3, "coef0": 1} if name == "poly" else {}
    gamma = 1 / data[0].shape[1]
    return SupportVectorMachine(kernel=name, gamma=gamma, cost=cost, **shape).fit(*data)


def _theirs(module: str, name: str, cost: float, data: Table) -> Any:
    gamma = 1 / data[0].shape[1]
    return import_module(module).SVC(kernel=name, gamma=gamma, coef0=1, C=cost).fit(*data)


def _from_solution(solution: fm.Solution, y: np.ndarray) -> Machine:
    return np.arange(len(y)), solution.alpha * y, solution.b


def _fitted(fit: Callable[[Table], Any], data: Table) -> Machine:
    model = fit(data)
    if hasattr(model, "solution_"):
        return _from_solution(model.solution_, data[1])
    coefficients = sp.csr_array(model.dual_coef_).toarray()[0]
    return model.support_, coefficients, float(model.intercept_[0])


def _through_program(tuning: dict[str, float], data: Table) -> Machine:
    program = fm.svm(*data, kernel=_kernel("rbf", data[0].shape[1]), **tuning)
    return _from_solution(program.solve(), data[1])


def _by_hand(tuning: dict[str, float], data: Table) -> Machine:
    X, y = data
    Q = y[:, None] * pairwise_kernels(X, metric="rbf") * y
    alpha, cap = cp.Variable(len(y)), tuning.get("cost") or cp.Variable()
    objective = cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2
    rows = [alpha >= 0, alpha <= cap, y @ alpha == 0]
    cp.Problem(cp.Maximize(objective - tuning.get("budget", 0) * cap), rows).solve("CLARABEL")
    return np.arange(len(y)), alpha.value * y, float(rows[-1].dual_value)


def _objective(name: str, cost: float, data: Table, answer: Machine, ours: Machine) -> str:
    """The primal objective of the classifier, so that lower is better."""
    (X, y), (support, coefficients, b) = data, answer
    scores = KernelMatrix(_kernel(name, X.shape[1]), X, X[support]).times(coefficients)
    slack = np.maximum(1 - y * (scores + b), 0).sum()
    return f"objective {coefficients @ scores[support] / 2 + cost * slack:.9g}"


def _contenders(name: str, cost: float) -> Iterator[tuple[str, Callable, str | None]]:
    yield "estimator", partial(_ours, name, cost), None
    for title, module in LIBRARIES.items():
        yield title, partial(_theirs, module, name, cost), module


def _fit(name: str, n: int, p: int, cost: float, kind: str = "Gaussian") -> Case:
    contenders = [
        Contender(title, partial(_fitted, fit), module)
        for title, fit, module in _contenders(name, cost)
    ]
    title = f"Fit {name}, cost {cost:g}, {n:,} × {p:,}, {kind}"
    make = partial(table, n=n, p=p, kind=kind)
    return Case(title, make, contenders, partial(_objective, name, cost), time_limit=30)


def _against_cvxpy(n: int, **tuning: float) -> Case:
    contenders = [
        Contender("program", partial(_through_program, tuning)),
        Contender("CVXPY", partial(_by_hand, tuning)),
    ]
    [(name, value)] = tuning.items()
    judge = partial(_objective, "rbf", tuning.get("cost", 0))
    title = f"Program rbf, {name} {value:g}, {n:,} × 10"
    return Case(title, partial(table, n=n, p=10), contenders, judge)


def _prediction(n: int, p: int) -> Case:
    def trained(fit: Callable[[Table], Any], data: Table) -> tuple[Any, np.ndarray]:
        return fit((data[0][:n], data[1][:n])), data[0][n:]

    def agreement(data: Table, answer: np.ndarray, ours: np.ndarray) -> str:
        return f"{np.mean(answer == ours):.2%} agree"

    contenders = [
        Contender(title, lambda pair: pair[0].predict(pair[1]), module, partial(trained, fit))
        for title, fit, module in _contenders("rbf", 1)
    ]
    title = f"Predict rbf, {n:,} rows from {n:,} × {p}"
    return Case(title, partial(table, n=2 * n, p=p), contenders, agreement)


def _path(n: int, p: int) -> Case:
    costs, kernel = np.geomspace(0.1, 100, 30), _kernel("rbf", p)

    def together(data: Table) -> float:
        return fm.path(fm.svm(*data, kernel=kernel, cost=1), costs=costs).objective.sum()

    def apart(data: Table) -> float:
        return sum(fm.svm(*data, kernel=kernel, cost=cost).solve().objective for cost in costs)

    def total(data: Table, answer: float, ours: float) -> str:
        return f"objectives sum to {answer:.9g}"

    contenders = [Contender("path", together), Contender("separate solves", apart)]
    return Case(f"Path rbf, 30 costs, {n:,} × {p}", partial(table, n=n, p=p), contenders, total)


def cases(full: bool, folder: Path | None) -> Iterator[Case]:
    """The real sets if there is a folder, and else a few generated cases or their whole grid."""
    if folder is not None:
        yield from kernels_real.cases(full, folder)
        return
    yield from (_fit("rbf", 10_000, p, 1) for p in (2, 20))
    yield _against_cvxpy(100, cost=1)
    yield _against_cvxpy(100, budget=20)
    yield _prediction(10_000, 20)
    yield _fit("linear", 100, 20_000, 1)
    if not full:
        return
    for p, cost in (2, 100), (5, 100), (20, 0.1), (20, 100), (200, 1):
        yield _fit("rbf", 10_000, p, cost)
    yield from (_fit("poly", 10_000, p, cost) for p, cost in [(2, 1), (20, 1), (200, 0.1)])
    yield from (_fit("rbf", 30_000, p, cost) for p, cost in [(2, 10), (20, 1)])
    yield _fit("poly", 30_000, 20, 0.1)
    for kind in "unbalanced", "heavy-tailed", "unscaled", "duplicated":
        yield _fit("rbf", 10_000, 20, 1, kind)
    yield _fit("rbf", 20_000, 27, 10, "photographs")
    yield _fit("rbf", 1797, 64, 10, "digits")
    yield _fit("rbf", 50_000, 20, 1)
    yield _against_cvxpy(2000, cost=1)
    yield _against_cvxpy(2000, budget=400)
    yield _prediction(10_000, 200)
    yield from (_path(3000, p) for p in (2, 20))
    yield _fit("linear", 20_000, 50_000, 1, "sparse")
