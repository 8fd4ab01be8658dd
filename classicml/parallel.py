"""Run tasks through joblib, and so on any of its back ends, with an optional progress bar."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from sklearn.utils.parallel import Parallel

Result = TypeVar("Result")
# What joblib's ``delayed`` makes of a call: the function, its arguments and its keywords.
Task: TypeAlias = tuple[Callable[..., Result], tuple[object, ...], Mapping[str, object]]
# A function like tqdm, which passes on the items of an iterable and takes their ``total``.
Bar: TypeAlias = Callable[..., Iterable[Any]]


def run_all(
    tasks: Iterable[Task[Result]], count: int, n_jobs: int | None, bar: Bar | None
) -> list[Result]:
    """The results of the ``count`` tasks, in order."""
    if bar is None:
        return Parallel(n_jobs)(tasks)
    return list(bar(Parallel(n_jobs, return_as="generator")(tasks), total=count))
