"""Run tasks through joblib, and so on any of its back ends, with an optional progress bar."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, TypeVar

from sklearn.utils.parallel import Parallel
from tqdm import tqdm

Result = TypeVar("Result")
# What joblib's ``delayed`` makes of a call: the function, its arguments and its keywords.
Task: TypeAlias = tuple[Callable[..., Result], tuple[object, ...], Mapping[str, object]]


def run_all(
    tasks: Iterable[Task[Result]], count: int, n_jobs: int | None, title: str | None
) -> list[Result]:
    """The results of the ``count`` tasks, in order. With a title, a bar goes to standard error."""
    if title is None:
        return Parallel(n_jobs)(tasks)
    return list(tqdm(Parallel(n_jobs, return_as="generator")(tasks), title, count))
