"""`verify`: every case and claim on every solver, in one table."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from tqdm import tqdm

import formulations as fm
from classicml.textbook.claims import ON_EACH_SOLVER, ON_FURTHER_DATA, ONCE
from classicml.textbook.findings import Finding, shown
from classicml.textbook.published import SPECS, available_cases, files_of, folder_of
from classicml.textbook.samples import Sample
from formulations.solving.conic.solvers import solver_name

# A check's title, its source, the function that computes it, and the solver that this will use.
Check = tuple[str, str, Callable[[], Iterator[Finding]], str | None]


def verify(
    solver: str | Sequence[str] | None = None,
    data: str | Path | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Compute the published results and compare them with their sources.

    Parameters
    ----------
    solver : str or list of str, optional
        By default, every installed solver. A few slow checks run once, by the default method.
    data : path, optional
        A folder with the files of further cases, which cannot ship with the package.
    progress : bool
        Whether to show a progress bar on standard error.

    Returns
    -------
    DataFrame
        One line for each case, quantity and solver. The ``verdict`` is "match"; "explained", where
        the source is in error, the ``note`` says how, and the exact value was reached; or
        "MISMATCH". ``passed`` is False only for the last.

    Examples
    --------
    >>> bool(verify("CLARABEL").passed.all())
    True
    """
    named = [solver] if isinstance(solver, str) else solver or fm.installed_solvers()
    solvers = list(dict.fromkeys(map(solver_name, named)))
    checks = _checks(solvers, None if data is None else Path(data))

    lines = []
    for title, source, check, name in (
        tqdm(checks, "Verifying", leave=False) if progress else checks
    ):
        try:
            findings = list(check())
        except fm.FormulationError as error:
            findings = [Finding("solution", "exists", type(error).__name__, False, str(error))]
        lines += [
            {
                "case": title,
                "source": source,
                "quantity": finding.quantity,
                "solver": name or "",
                "published": shown(finding.published),
                "computed": shown(finding.computed),
                "verdict": finding.verdict,
                "passed": bool(finding.passed),
                "note": finding.note,
            }
            for finding in findings
        ]
    return pd.DataFrame(lines)


def _checks(solvers: Sequence[str], extra: Path | None) -> list[Check]:
    """The published cases and then the claims, as far as their data is at hand."""
    if extra:
        _require_some_case(extra)
    checks: list[Check] = []
    for case in available_cases(extra):
        for name in solvers if case.on_each_solver else [None]:
            checks.append(
                (case.spec["id"], case.spec["source"], partial(case.findings, name), name)
            )
    for claim, source in ON_EACH_SOLVER:
        checks += [(_title(claim), source, partial(claim, name), name) for name in solvers]
    checks += [(_title(claim), source, claim, None) for claim, source in ONCE]
    for study, source, spec in ON_FURTHER_DATA:
        if folder := folder_of(spec, extra):
            checks.append((_title(study), source, partial(study, Sample(spec, folder)), None))
    return checks


def _title(claim: Callable[..., object]) -> str:
    return claim.__name__.replace("_", "-")


def _require_some_case(extra: Path) -> None:
    specs = [*SPECS, *(spec for _, _, spec in ON_FURTHER_DATA)]
    further = [spec for spec in specs if not folder_of(spec, None)]
    if not any(folder_of(spec, extra) for spec in further):
        names = sorted({name for spec in further for name in files_of(spec)})
        raise ValueError(f"{extra} holds no case's files. Looked for {', '.join(names)}.")
