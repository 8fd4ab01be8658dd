"""Standard data sets, read from the folder that ``--data`` names.

The folder holds ``NAME.npz`` for each set, with raw values in their published order. A dense file
has the arrays ``X`` and ``y``; a sparse one has ``data``, ``indices``, ``indptr`` and ``shape``
(CSR) and ``y``. ``docs/performance.md`` says where each set is published.
"""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import StandardScaler


class Source(NamedTuple):
    """What a set is for, and whether its columns are standardised."""

    task: Literal["two classes", "several classes", "regression"]
    standardise: bool = True


SETS = {
    "a9a": Source("two classes", standardise=False),
    "w8a": Source("two classes", standardise=False),
    "ijcnn1_12": Source("two classes"),
    "mushrooms": Source("two classes", standardise=False),
    "spambase": Source("two classes"),
    "sms_spam": Source("two classes", standardise=False),
    "letter": Source("several classes"),
    "satimage": Source("several classes"),
    "shuttle": Source("several classes"),
    "usps": Source("several classes", standardise=False),
    "abalone": Source("regression"),
    "cpusmall": Source("regression"),
    "california": Source("regression"),
}


def load(
    folder: Path, name: str, random: np.random.Generator, rows: int | None = None
) -> tuple[np.ndarray | sp.csr_array, np.ndarray]:
    """Give X in float64 and y, shuffled, and cut to ``rows`` if that is given.

    Dense sets are standardised over all their rows, except ``mushrooms`` and ``usps``, whose
    columns are already alike. Sparse sets stay sparse, and y stays as published.
    """
    with np.load(Path(folder) / f"{name}.npz") as file:
        y = file["y"]
        if "X" in file:
            X = file["X"].astype(np.float64)
        else:
            cells = file["data"].astype(np.float64), file["indices"], file["indptr"]
            X = sp.csr_array(cells, shape=tuple(file["shape"]))
    if SETS[name].standardise:
        X = StandardScaler().fit_transform(X)
    order = random.permutation(len(y))[:rows]
    return X[order], y[order].astype(np.float64) if SETS[name].task == "regression" else y[order]
