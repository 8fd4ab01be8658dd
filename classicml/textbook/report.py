"""`verify`: every case and claim on every solver, in one table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from tqdm import tqdm

import formulations as fm
from classicml.textbook.claims import MARGIN_CLAIMS, NEIGHBOUR_CLAIMS, Claim
from classicml.textbook.findings import Finding, shown
from classicml.textbook.published import available_cases
from formulations.solving.conic.solvers import solver_name


def verify(
    solver: str | Sequence[str] | None = None,
    data: str | Path | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Compute the published results and compare them with their sources.

    Parameters
    ----------
    solver : str or list of str, optional
        By default, every installed solver.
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
    checks: list[tuple[str, str, Claim, str | None]] = []
    for case in available_cases(None if data is None else Path(data)):
        for name in solvers if case.uses_solver else [None]:
            checks.append((case.spec["id"], case.spec["source"], case.findings, name))
    for claims, names in ((MARGIN_CLAIMS, solvers), (NEIGHBOUR_CLAIMS, [None])):
        for claim, source in claims:
            checks += [(claim.__name__.replace("_", "-"), source, claim, name) for name in names]

    lines = []
    for title, source, check, name in (
        tqdm(checks, "Verifying", leave=False) if progress else checks
    ):
        try:
            findings = list(check(name))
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
