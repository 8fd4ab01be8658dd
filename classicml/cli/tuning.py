"""Cross-validate each setting. Imputing, scaling and encoding see only a fold's training rows."""

import warnings
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold

from classicml.cli.parameters import combinations
from classicml.cli.problem import Problem, Setting
from classicml.cli.terminal import tracked
from classicml.estimators.regressors import DEFAULT_TUBE
from classicml.tuning.folds import Sample, Split
from classicml.tuning.search import Trial, run_trials

# The values of k that are tried by default, and the one that is used without folds.
LARGEST_DEFAULT_K, UNTUNED_K = 25, 5
# Up to this many rows, luck in choosing a setting matters, and is cheap to measure.
NESTED_ROWS, INNER_FOLDS = 2000, 5


def best(trials: list[Trial]) -> Trial:
    """The first trial with the highest mean score, to 12 digits, as the rest are rounding."""
    usable = (trial for trial in trials if not trial.refusal)
    return max(usable, key=lambda trial: float(f"{np.mean(trial.scores or [0]):.12g}"))


def cross_validate(problem: Problem) -> list[Trial]:
    """Score every setting in every fold."""
    method, options = problem.method, problem.method.options
    splits = _splits(problem, np.arange(len(problem.X)), method.folds)
    if method.model.has_neighbours:
        rows = min((len(train) for train, _ in splits), default=len(problem.X))
        default = range(1, min(LARGEST_DEFAULT_K, rows) + 1) if splits else [min(UNTUNED_K, rows)]
        options = options | {"k": sorted(options.get("k", default))}
        if options["k"][-1] > rows:
            raise ValueError(f"--k can be at most {rows}, the number of rows that a fit is given.")
    elif not problem.classes:
        # The usual cost and tube suit a target whose standard deviation is 1.
        unit = problem.y.std() if method.scale else 1.0
        usual = {"cost": unit} | ({} if "nu" in options else {"tube": DEFAULT_TUBE * unit})
        options = options | {k: [float(f"{v:.2g}")] for k, v in usual.items() if k not in options}
    return _trials(problem, combinations(options), splits, "Cross-validating")


def nested_scores(problem: Problem, trials: list[Trial]) -> list[float] | None:
    """Each fold's score under the setting that its training rows choose on their own.

    The best of many scores is partly luck, and these are free of it. The result is None if there
    is nothing to choose, or if the rows are too few to split twice or too many to be worth it.
    """
    method, y, usable = problem.method, problem.y, [t for t in trials if not t.refusal]
    if len(usable) < 2 or not (len(y) <= NESTED_ROWS if method.nested is None else method.nested):
        return None
    strata, scores = y if problem.classes else np.zeros(len(y), int), []
    outer = [train for train, _ in _splits(problem, np.arange(len(y)), method.folds)]
    if min(np.unique(strata[train], return_counts=True)[1].min() for train in outer) < 2:
        return None
    inner = [_splits(problem, train, INNER_FOLDS) for train in outer]
    rows = min(len(train) for splits in inner for train, _ in splits)
    usable = [trial for trial in usable if trial.setting.get("k", 0) in range(rows + 1)]
    for fold, splits in enumerate(inner):
        found = _trials(problem, [t.setting for t in usable], splits, f"Inside fold {fold + 1}")
        if all(trial.refusal for trial in found):
            return None
        scores.append(usable[found.index(best(found))].scores[fold])
    return scores


def _splits(problem: Problem, rows: np.ndarray, folds: int) -> list[Split]:
    """Split these rows into folds, each with the same share of every class."""
    if not folds:
        return []
    y = problem.y[rows]
    kind, most = (StratifiedKFold, np.bincount(y).max()) if problem.classes else (KFold, len(y))
    splitter = kind(min(folds, most), shuffle=True, random_state=problem.method.seed)
    # It warns of a class with fewer rows than folds, which is still in every training set.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return [(rows[train], rows[test]) for train, test in splitter.split(y, y)]


def _trials(problem: Problem, tried: list[Setting], splits: list[Split], title: str) -> list[Trial]:
    if not splits:
        return [Trial(setting, [], None) for setting in tried]
    sample, settings = Sample(problem.X, problem.y, {}, _score), [*map(problem.parameters, tried)]
    found = run_trials(problem.pipeline(), sample, settings, splits, bar=partial(tracked, title))
    return [trial._replace(setting=own) for trial, own in zip(found, tried, strict=True)]


def _score(estimator: BaseEstimator, X: object, y: np.ndarray) -> float:
    """The accuracy, or minus the mean squared error."""
    predicted = estimator.predict(X)
    return float(np.mean(predicted == y if is_classifier(estimator) else -((predicted - y) ** 2)))
