"""Kernel machines on the real sets: fits, edits, predictions and tuning."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import classicml as cm
import formulations as fm
from benchmarks import real_data
from benchmarks.harness import Case, Contender
from formulations import edits

# The training rows of each set. Up to 4,000 of the others are new rows.
CLASSIFIED = {
    "a9a": 16_000,
    "w8a": 20_000,
    "ijcnn1_12": 20_000,
    "mushrooms": 6000,
    "spambase": 3680,
    "sms_spam": 4400,
    "letter": 16_000,
    "shuttle": 30_000,
    "usps": 7291,
    "satimage": 4435,
}
REGRESSED = {"abalone": 3300, "cpusmall": 6500, "california": 16_000}
PEERS = {"scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"}


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    new: Any


def _real(folder: Path, name: str, rows: int | None = None) -> Callable[..., Split]:
    def split(random: np.random.Generator) -> Split:
        n = rows or (CLASSIFIED | REGRESSED)[name]
        X, y = real_data.load(folder, name, random, n + 4000)
        y = (y - y.mean()) / y.std() if name in REGRESSED else y
        return Split(X[:n], y[:n], X[n:])

    return split


def _digits(random: np.random.Generator) -> Split:
    X, y = load_digits(return_X_y=True)
    return Split(X, y, X + random.standard_normal(X.shape))


def _forty(random: np.random.Generator) -> Split:
    centres, y = 2 * random.standard_normal((40, 5)), np.arange(400) % 40
    X, new = centres[y] + random.standard_normal((2, 400, 5))
    return Split(X, y, new)


def _peer(module: str, name: str, **parameters: Any) -> Any:
    return getattr(import_module(module), name)(cache_size=1000, **parameters)


def _predictions(data: Split, model: Any) -> tuple[np.ndarray, float]:
    return model.predict(data.new[:500]), len(pickle.dumps(model)) / 1e6


def _agreement(data: Split, answer: tuple, ours: tuple) -> str:
    (theirs, megabytes), (own, _) = answer, ours
    if own.dtype.kind == "f" and (own % 1).any():
        return f"within {np.abs(theirs - own).max():.0e}, pickle {megabytes:.1f} MB"
    return f"{np.mean(theirs == own):.1%} agree, pickle {megabytes:.1f} MB"


def _fit(title: str, data: Callable, ours: Any, peer: str, *tools: str, **parameters: Any) -> Case:
    def theirs(module: str, data: Split) -> Any:
        model = _peer(module, peer, **parameters).fit(data.X, data.y)
        model.break_ties = True  # Tied votes go by the decision values, as ours do.
        return model

    contenders = [Contender("ours", lambda d: ours.fit(d.X, d.y), "cvxpy", finish=_predictions)]
    for tool in tools or ["scikit-learn"]:
        run = partial(theirs, PEERS[tool])
        contenders.append(Contender(tool, run, PEERS[tool], finish=_predictions))
    return Case(title, data, contenders, _agreement, time_limit=40)


def _prediction(title: str, data: Callable) -> Case:
    def case(name: str, model: Callable[[], Any], module: str | None) -> Contender:
        def trained(data: Split) -> tuple[Any, Any]:
            return model().fit(data.X, data.y), data.new

        return Contender(name, lambda pair: pair[0].predict(pair[1]), module, trained)

    contenders = [
        case("ours", cm.SupportVectorMachine, None),
        case("intelex", partial(_peer, PEERS["intelex"], "SVC"), PEERS["intelex"]),
    ]
    return Case(title, data, contenders, lambda _, a, ours: f"{np.mean(a == ours):.1%} agree")


def _edited(title: str, data: Callable) -> Case:
    """Each edit of the radial fit at cost 1. The bounds on slack are set so that they bind."""

    def stock(data: Split) -> fm.Program:
        kernel, side = fm.Radial(1 / data.X.shape[1]), {"group": data.X[:, 0] > 0}
        return fm.svm(data.X, data.y, kernel=kernel, cost=1, side=side)

    def with_slack(data: Split) -> tuple[Split, Any, np.ndarray]:
        """The data, its last class, and the slack that the stock fit gives that class's rows."""
        return data, data.y.max(), stock(data).solve().eps[data.y == data.y.max()]

    def loss(function: Callable) -> Callable:
        def build(data: Split, *_: Any) -> fm.Program:
            p = fm.classifier(data.X, data.y, kernel=fm.Radial(1 / data.X.shape[1]))
            return p.penalize("loss", cp.sum(function(1 - cp.multiply(p.y, p.f))))

        return build

    builders = {
        "stock": lambda d, *_: stock(d),
        "squared": loss(lambda u: cp.square(cp.pos(u))),
        "Huber": loss(lambda u: cp.huber(cp.pos(u))),
        "pinball": loss(lambda u: cp.maximum(u, -u / 10)),
        "9.25": lambda d, *_: fm.hinge(d.X, d.y, lam=0.5, kernel=fm.Radial(1 / d.X.shape[1])),
        "Fairness": lambda d, *_: edits.Fairness("group", 0.001)(stock(d)),
        "Require": lambda d, k, _: edits.Require(d.new[:3], [k] * 3)(stock(d)),
        "NeymanPearson": lambda d, k, eps: edits.NeymanPearson(k, 0.7 * eps.mean())(stock(d)),
        "ClassBudgets": lambda d, k, eps: edits.ClassBudgets({k: 0.9 * eps.sum()})(stock(d)),
    }

    def solved(build: Callable, given: tuple) -> str:
        return str(build(*given).solve().certificate)

    contenders = [Contender(k, partial(solved, v), None, with_slack) for k, v in builders.items()]
    return Case(title, data, contenders, lambda _, answer, ours: answer)


def _tuning(title: str, data: Callable) -> Case:
    costs, factors = np.geomspace(0.1, 300, 8), np.array([0.1, 0.3, 1, 3])

    def ours(data: Split, cv: int = 5) -> np.ndarray:
        grid = {"cost": costs, "gamma": factors / data.X.shape[1]}
        found = cm.tune(cm.SupportVectorMachine(), data.X, data.y, grid, cv, n_jobs=2)
        return found.scores.score.to_numpy()

    def theirs(data: Split, cv: int = 5) -> np.ndarray:
        grid = {"C": costs, "gamma": factors / data.X.shape[1]}
        search = GridSearchCV(SVC(break_ties=True), grid, cv=cv, n_jobs=2, refit=False)
        return search.fit(data.X, data.y).cv_results_["mean_test_score"]

    def warmed(run: Callable, data: Split) -> Split:
        """Start the workers, and let them import what they need."""
        run(Split(data.X[:8], np.arange(8) % 2, None), cv=2)
        return data

    runs = {"cm.tune": ours, "GridSearchCV": theirs}
    contenders = [Contender(name, run, None, partial(warmed, run)) for name, run in runs.items()]
    return Case(title, data, contenders, lambda _, a, ours: f"within {abs(a - ours).max():.4f}")


def cases(full: bool, folder: Path) -> Iterator[Case]:
    """The fits at cost 1, or with ``full`` everything."""
    real, machine = partial(_real, folder), cm.SupportVectorMachine
    for name in CLASSIFIED:
        for cost in (1, 10, 100) if full else (1,):
            title = f"Radial, cost {cost}, {name}"
            yield _fit(title, real(name), machine(cost=cost), "SVC", *PEERS, C=cost)
    for name in REGRESSED:
        yield _fit(f"Regression, {name}", real(name), cm.SupportVectorRegressor(), "SVR")
    if not full:
        return
    for name in "ijcnn1_12", "mushrooms", "spambase", "sms_spam":
        nu = 0.15 if name == "ijcnn1_12" else 0.2  # Its smaller class is a tenth of the rows.
        yield _fit(f"ν classifier, {name}", real(name), machine(nu=nu), "NuSVC", nu=nu)
        yield _fit(f"One class, {name}", real(name), cm.OneClassSVM(nu=nu), "OneClassSVM", nu=nu)
    for name, data in ("digits", _digits), ("40 classes of 10 rows", _forty):
        yield _fit(f"Small, {name}", data, machine(), "SVC")
    for name in "letter", "shuttle", "usps", "satimage":
        linear = cm.SupportVectorClassifier()
        yield _fit(f"Linear pairs, {name}", real(name), linear, "SVC", kernel="linear")
    yield from (_prediction(f"Prediction, {name}", real(name)) for name in CLASSIFIED)
    for name, rows in ("spambase", 3680), ("ijcnn1_12", 30_000):
        yield _edited(f"Edits, {name}, {rows:,} rows", real(name, rows))
    for name, rows in ("spambase", 500), ("satimage", 2000), ("ijcnn1_12", 5000):
        yield _tuning(f"Tuning, {name}, {rows:,} rows", real(name, rows))
