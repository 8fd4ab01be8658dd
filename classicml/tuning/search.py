"""`tune`: group the settings into sweeps, run them, and choose the best."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import BaseCrossValidator, ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.parallel import delayed
from tqdm import tqdm

from classicml.parallel import Bar, run_all
from classicml.tuning.folds import Sample, Scorer, Split, last_step
from classicml.tuning.sweeps import (
    Outcome,
    Refusal,
    Sweep,
    joins_folds,
    run_sweep,
    swept_parameter,
)
from formulations.core.inputs import as_typed
from formulations.core.reader import TableLike, collected

Setting: TypeAlias = dict[str, object]
Grid: TypeAlias = Mapping[str, Iterable[object]]
Folds: TypeAlias = int | BaseCrossValidator | Iterable[Split]

# A progress bar gets at least this many steps, if there are as many folds.
FEWEST_STEPS = 4


class Tuning(NamedTuple):
    """The score of each setting, and the best setting."""

    scores: pd.DataFrame
    best: Setting


class Trial(NamedTuple):
    """One setting with its score in each fold, or else the refusal of the first that had none."""

    setting: Setting
    scores: list[float]
    refusal: Refusal | None

    @property
    def score(self) -> float:
        return np.nan if self.refusal else float(np.mean(self.scores))


def tune(
    estimator: BaseEstimator,
    X: TableLike,
    y: TableLike | None,
    grid: Grid | Sequence[Grid],
    cv: Folds = 5,
    scoring: str | Scorer | None = None,
    *,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
    **fit_arguments: object,
) -> Tuning:
    """Score every setting of a grid by cross-validation, as ``GridSearchCV`` would.

    Parameters
    ----------
    estimator : estimator or Pipeline
        It is left as it is, and is not fitted.
    X, y
        As for its ``fit``.
    grid : dict, or list of dicts
        The values of each parameter, such as ``{"cost": [1, 10], "edits__fair__bound": [0, 1]}``.
    cv : int, scikit-learn splitter or iterable of splits
        A number means unshuffled folds, stratified for a classifier.
    scoring : str or callable, optional
        One of scikit-learn's scorers. The default is the estimator's ``score``.
    groups : vector, optional
        Each row's group, for a splitter such as ``GroupKFold``.
    n_jobs : int, optional
        How many workers joblib uses.
    progress : bool
        Whether to show a bar on standard error.
    **fit_arguments
        Such as ``sample_weight`` and ``side``. They are cut to the rows of each fold.

    Returns
    -------
    scores : DataFrame
        A line for each setting, with a column for each parameter and the mean ``score``. A setting
        that is refused in any fold has NaN, with the reason in a last column, ``refused``.
    best : dict
        The first setting with the highest score. If all are refused, the first refusal is raised.

    Examples
    --------
    >>> import classicml as cm
    >>> X, y = [[0], [1], [2], [3], [10], [11]], list("aaaabb")
    >>> scores, best = tune(cm.SupportVectorClassifier(), X, y, {"cost": [0.001, 1]}, cv=2)
    >>> scores.round(3)
        cost  score
    0  0.001  0.667
    1  1.000  1.000
    >>> best
    {'cost': 1}
    """
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one name or one callable, but is {scoring!r}.")
    X, y, groups = indexable(*map(collected, (X, y, groups)))
    fit_arguments = {name: collected(value) for name, value in fit_arguments.items()}
    if isinstance(y, pd.Series):  # scikit-learn does not stratify numbers that are objects.
        y = y.infer_objects()
    elif type(y) is np.ndarray:
        y = as_typed(y)
    splits = list(check_cv(cv, y, classifier=is_classifier(estimator)).split(X, y, groups))
    sample = Sample(X, y, fit_arguments, check_scoring(estimator, scoring), callable(scoring))
    bar = partial(tqdm, desc="Tuning") if progress else None
    trials = run_trials(estimator, sample, list(ParameterGrid(grid)), splits, n_jobs, bar)
    best = best_of(trials)

    scores = pd.DataFrame([trial.setting for trial in trials])
    scores["score"] = [trial.score for trial in trials]
    if refused := [trial for trial in trials if trial.refusal]:
        scores["refused"] = [trial.refusal and str(trial.refusal) for trial in trials]
        warnings.warn(
            f"{len(refused)} of {len(trials)} settings were refused in some fold, and have no "
            f"score. The first is {refused[0].setting}: {refused[0].refusal}",
            FitFailedWarning,
            stacklevel=2,
        )
    return Tuning(scores, best.setting)


def best_of(trials: list[Trial]) -> Trial:
    """The first trial with the highest score. If none has a score, raise the reason."""
    scores = np.array([trial.score for trial in trials])
    if np.isnan(scores).all():
        refusals = (trial.refusal for trial in trials if trial.refusal)
        raise next(refusals, ValueError("The scorer gave NaN for every setting."))
    return trials[int(np.nanargmax(scores))]


def run_trials(
    estimator: BaseEstimator,
    sample: Sample,
    settings: list[Setting],
    splits: list[Split],
    n_jobs: int | None = None,
    bar: Bar | None = None,
) -> list[Trial]:
    """Try each setting on each split."""
    if not (settings and splits):
        raise ValueError("There is nothing to try: the grid or cv is empty.")
    sweeps = _sweeps(estimator, sample, settings)
    # Folds that belong together are parted only so far that every worker has some, and a bar moves.
    wanted = max(effective_n_jobs(n_jobs), FEWEST_STEPS if bar else 1)
    fewest = min(len(splits), -(-wanted // len(sweeps)))
    parts = [
        (sweep, [splits[fold] for fold in folds])
        for sweep in sweeps
        for folds in np.array_split(
            np.arange(len(splits)), fewest if joins_folds(sweep, sample) else len(splits)
        )
    ]
    tasks = (delayed(run_sweep)(sweep, sample, some) for sweep, some in parts)
    results = run_all(tasks, len(parts), n_jobs, bar)

    outcomes: list[list[Outcome]] = [[] for _ in settings]
    for (sweep, _), by_fold in zip(parts, results, strict=True):
        for by_value, (position, place) in product(by_fold, enumerate(sweep.places)):
            outcomes[place].append(by_value[position])
    return [_trial(*pair) for pair in zip(settings, outcomes, strict=True)]


def _trial(setting: Setting, outcomes: list[Outcome]) -> Trial:
    refusal = next((outcome for outcome in outcomes if isinstance(outcome, Exception)), None)
    scores = [outcome for outcome in outcomes if isinstance(outcome, float)]
    return Trial(setting, [] if refusal else scores, refusal)


def _sweeps(estimator: BaseEstimator, sample: Sample, settings: list[Setting]) -> list[Sweep]:
    """Group the settings that differ only in the parameter that their model can sweep."""
    sweeps: dict[Hashable, Sweep] = {}
    for place, setting in enumerate(settings):
        model = clone(estimator).set_params(**clone(setting, safe=False))
        prefix, step = last_step(model, sample)
        parameter = swept_parameter(step)
        rest = frozenset((k, _key(v)) for k, v in setting.items() if k != f"{prefix}{parameter}")
        sweep = sweeps.setdefault(rest, Sweep(model, parameter))
        sweep.values.append(parameter and getattr(step, parameter))
        sweep.places.append(place)
    return list(sweeps.values())


def _key(value: object) -> Hashable:
    """What equal values share. Of others than numbers and strings, a grid repeats the very same."""
    return repr(value) if isinstance(value, str | int | float) else id(value)
