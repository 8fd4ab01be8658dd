"""Cross-validate each setting. Imputing, scaling and encoding see only a fold's training rows."""

import warnings

import numpy as np
from rich.console import Console
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline

from classicml.cli.problem import Problem, parameters
from classicml.cli.request import Setting, combinations
from classicml.cli.terminal import bar, listed
from classicml.estimators.regressors import DEFAULT_TUBE
from classicml.tuning.folds import Sample, Split
from classicml.tuning.search import Trial, run_trials
from formulations.errors import FormulationError, NotSeparable

# The values of k that are tried by default, and the one that is used without folds.
LARGEST_DEFAULT_K, UNTUNED_K = 25, 5
# Up to this many rows, luck in choosing a setting matters, and is cheap to measure.
NESTED_ROWS, INNER_FOLDS = 2000, 5


def best(trials: list[Trial]) -> Trial:
    """The first trial with the highest mean score, to 12 digits, as the rest are rounding."""
    return max(trials, key=lambda t: (not t.refusal, float(f"{np.mean(t.scores or 0):.12g}")))


def cross_validate(problem: Problem) -> list[Trial]:
    """Score every setting in every fold."""
    method, options = problem.method, problem.method.options
    splits = _splits(problem, np.arange(len(problem.X)), method.folds)
    if method.model.name == "knn":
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
    for fold, train in enumerate(outer):
        splits = _splits(problem, train, INNER_FOLDS)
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

    def score(model: Pipeline, X: object, y: np.ndarray) -> float:
        errors = model.predict(X) - y  # On small folds, a scorer's checks take longer than a fit.
        return float(np.mean(errors == 0 if problem.classes else -(errors**2)))

    sample, settings = Sample(problem.X, problem.y, {}, score), [*map(parameters, tried)]
    found = run_trials(problem.pipeline(), sample, settings, splits, bar=bar(title))
    return [trial._replace(setting=own) for trial, own in zip(found, tried, strict=True)]


def fit_best(problem: Problem, trials: list[Trial]) -> tuple[Trial, Pipeline]:
    """Fit the best setting that works on all rows, which can need more slack than a fold does.

    A setting that the folds refused is fitted only to give an error that is about the whole file:
    if it holds a mistake, such as a negative cost, or if no setting is left.
    """
    mistaken = [t for t in trials if t.refusal and not isinstance(t.refusal, FormulationError)]
    while True:
        trial = mistaken[0] if mistaken else best(trials)
        try:
            model = problem.pipeline().set_params(**parameters(trial.setting))
            with Console(stderr=True).status("Fitting"):  # A spinner, on a terminal only.
                model.fit(problem.X, problem.y)
        except FormulationError as refusal:
            trials[trials.index(trial)] = trial._replace(refusal=refusal)
            if not mistaken and not all(trial.refusal for trial in trials):
                continue
            if not isinstance(refusal, NotSeparable):
                raise
            # With more classes, the positions count only the rows of the pair that failed.
            where = f", at lines {listed(problem.X.index[np.array(refusal.rows, int)], 10)}"
            raise ValueError(
                f"The classes overlap{where * (len(problem.classes) == 2)}, so there is no hard "
                "margin. Allow slack: fit svc or svm, with a --cost or a --budget above 0."
            ) from None
        if trial.refusal:
            advice = "Pass --folds 0 to fit without cross-validation."
            raise ValueError(f"All rows can be fitted, but not one fold. {trial.refusal} {advice}")
        return trial, model
