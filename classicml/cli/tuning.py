"""Cross-validate each setting. Imputing, scaling and encoding see only a fold's training rows."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

import classicml as cm
from classicml.cli.models import Problem
from classicml.cli.parameters import combinations
from classicml.cli.terminal import progress
from formulations.errors import FormulationError, Infeasible, NotCertified, UnboundedMargin

# The values of k that are tried by default, and the one that is used without folds.
LARGEST_DEFAULT_K, UNTUNED_K = 25, 5
# Mean scores that agree to this many digits differ only by rounding, and the earlier setting wins.
SCORE_DIGITS = 12
# Up to this many rows, luck in choosing a setting matters, and is cheap to measure.
NESTED_ROWS, INNER_FOLDS = 2000, 5
# Errors that are the fault of one setting, so that another may still work.
REFUSALS = (Infeasible, UnboundedMargin, NotCertified)

Setting = dict[str, Any]
Rows = tuple[Any, np.ndarray]
Split = tuple[np.ndarray, np.ndarray]


@dataclass
class Trial:
    """A setting with its score in each fold: the accuracy, or minus the mean squared error."""

    setting: Setting
    scores: list[float] = field(default_factory=list)
    refusal: FormulationError | None = None


def best(trials: list[Trial]) -> Trial:
    """The first trial with the highest mean score."""

    def mean(trial: Trial) -> float:
        return float(f"{np.mean(trial.scores or [0]):.{SCORE_DIGITS}g}")

    return max((trial for trial in trials if not trial.refusal), key=mean)


def cross_validate(problem: Problem) -> list[Trial]:
    """Score every setting in every fold."""
    splits, settings = (
        _splits(problem, np.arange(len(problem.X))),
        combinations(problem.method.options),
    )
    ks = _ks(problem, splits)
    with progress("Cross-validating", len(splits) * len(settings)) as advance:
        return _trials(problem, splits, settings, ks, advance)


def nested_scores(problem: Problem, trials: list[Trial]) -> list[float] | None:
    """Each fold's score under the setting that its training rows choose on their own.

    The best of many scores is partly luck, and these are free of it. The result is None if there
    is nothing to choose, or if the rows are too few to split twice or too many to be worth it.
    """
    method, y, usable = problem.method, problem.target.y, [t for t in trials if not t.refusal]
    if len(usable) < 2 or not (len(y) <= NESTED_ROWS if method.nested is None else method.nested):
        return None
    outer, settings, scores = (
        _splits(problem, np.arange(len(y))),
        combinations(problem.method.options),
        [],
    )
    smallest = min(
        np.unique(y[t], return_counts=True)[1].min() if problem.target.classes else len(t)
        for t, _ in outer
    )
    if smallest < 2:
        return None
    inner = [_splits(problem, train, INNER_FOLDS) for train, _ in outer]
    rows = min(len(train) for splits in inner for train, _ in splits)
    if not (ks := [k for k in _ks(problem, outer) if k <= rows]) and method.model == "knn":
        return None
    with progress("Nested cross-validation", sum(map(len, inner)) * len(settings)) as advance:
        for fold, splits in enumerate(inner):
            found = _trials(problem, splits, settings, ks, advance)
            allowed = [t for t in found if not t.refusal and _find(usable, t.setting)]
            if not allowed:
                return None
            scores.append(_find(usable, best(allowed).setting)[0].scores[fold])
    return scores


def _find(trials: list[Trial], setting: Setting) -> list[Trial]:
    return [trial for trial in trials if trial.setting == setting]


def _trials(
    problem: Problem,
    splits: list[Split],
    settings: list[Setting],
    ks: list[int],
    advance: Callable[[], None],
) -> list[Trial]:
    groups = [[Trial(s | {"k": k}) for k in ks] or [Trial(s)] for s in settings]
    for split in splits:
        for group, parts in _prepared(problem, groups, split):
            _score(problem, group, *parts)
            advance()
    return [trial for group in groups for trial in group]


def _splits(problem: Problem, rows: np.ndarray, folds: int | None = None) -> list[Split]:
    """Split these rows into folds, each with the same share of every class."""
    method, y = problem.method, problem.target.y[rows]
    if not method.folds:
        return []
    classifies = bool(problem.target.classes)
    folds = min(folds or method.folds, np.bincount(y).max() if classifies else len(y))
    splitter = (StratifiedKFold if classifies else KFold)(
        folds, shuffle=True, random_state=method.seed
    )
    with warnings.catch_warnings():
        # A class with fewer rows than folds is still in every training set.
        warnings.filterwarnings("ignore", "The least populated class")
        return [(rows[train], rows[test]) for train, test in splitter.split(y, y)]


def _ks(problem: Problem, splits: list[Split]) -> list[int]:
    if problem.method.model != "knn":
        return []
    rows = min((len(train) for train, _ in splits), default=len(problem.X))
    default = range(1, min(LARGEST_DEFAULT_K, rows) + 1) if splits else [min(UNTUNED_K, rows)]
    ks = sorted(problem.method.options.get("k", default))
    if ks[-1] > rows:
        where = " in a fold" if splits else ""
        raise ValueError(f"--k can be at most {rows}, the number of training rows{where}.")
    return ks


def _prepared(
    problem: Problem, groups: list[list[Trial]], split: Split
) -> Iterator[tuple[list[Trial], list[Rows]]]:
    """Each group with the training and the held-out rows, prepared again only if need be."""
    (train, test), X, y = split, problem.X, problem.target.y
    steps, parts = None, []
    for group in groups:
        if steps != (steps := problem.steps(group[0].setting)):
            prepare = problem.preparation(group[0].setting)
            fitted = prepare.fit_transform(X.iloc[train])
            parts = [(fitted, y[train]), (prepare.transform(X.iloc[test]), y[test])]
        yield group, parts


def _score(problem: Problem, group: list[Trial], training: Rows, held_out: Rows) -> None:
    """Add one fold's score to each trial of a group, which differ only in k."""
    first, estimator = group[0], problem.estimator(group[0].setting)
    if problem.method.model == "knn":
        ks = [trial.setting["k"] for trial in group]
        table = cm.select_k(*training, ks=ks, validation=held_out, estimator=estimator).scores
        for trial, score in zip(group, table["score"], strict=True):
            trial.scores.append(score)
    elif not first.refusal:
        try:
            predicted = estimator.fit(*training).predict(held_out[0])
        except REFUSALS as refusal:
            first.refusal = refusal
        else:
            first.scores.append(float(np.mean(predicted == held_out[1])))
