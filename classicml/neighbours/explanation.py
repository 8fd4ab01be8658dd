"""The table of the training rows that vote on one query."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from classicml.neighbours.neighbourhood import Neighbourhood
from classicml.neighbours.targets import Targets
from formulations.core.inputs import Array, Matrix, dense


def voters(
    near: Neighbourhood,
    votes: Array,
    targets: Targets,
    query: Matrix | None,
    names: Sequence[Hashable],
) -> pd.DataFrame:
    """List the voters under their positions, nearest first. With no query, give no shares."""
    voting = np.flatnonzero(votes)
    counts = near.counts[0, voting]
    rows = near.training.first_rows(near.points[0, voting], counts)
    is_single = len(targets.names) == 1
    titles = ["label"] if is_single else [f"label: {name}" for name in targets.names]
    distances = np.repeat(near.distances[0, voting], counts)
    shares_of_vote = np.repeat(votes[voting] / votes.sum() / counts, counts)
    columns = [*(labels[rows] for labels in targets.columns), distances, shares_of_vote]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis([*titles, "distance", "vote"], axis=1)
    if query is not None:
        frame = pd.concat([frame, _shares(near, rows, query, names)], axis=1)
    return frame.set_axis(rows).iloc[np.lexsort((rows, distances))]


def _shares(
    near: Neighbourhood, rows: Array, query: Matrix, names: Sequence[Hashable]
) -> pd.DataFrame:
    values = near.training.values[near.training.of_row[rows]]
    if isinstance(values, np.ndarray):
        shown = np.arange(len(names))
    else:
        shown = np.union1d(values.indices, csr_array(query).indices)
        values, query = values[:, shown], query[:, shown]
    shares = near.metric.on_columns(shown).shares(dense(values), dense(query))
    return pd.DataFrame(shares, columns=[f"share: {names[j]}" for j in shown.tolist()])
