"""The nearest-neighbour estimators: their training rows, from which the search is built again."""

import numpy as np
import pandas as pd

from classicml.neighbours.base import KNN
from classicml.neighbours.targets import Targets
from classicml.saving.archive import Document
from formulations.core.columns import plain
from formulations.errors import NotApplicable


def describe_parameters(model: KNN) -> Document:
    # A function of `classicml.distances` has been resolved to its name.
    metric = model.metric_ if callable(model.metric) else model.metric
    if callable(metric) or callable(model.metric_):
        raise NotApplicable(
            f"The metric {model.metric_!r} is a callable of your own, and a model's file holds no "
            "code. Use a metric by name, or metric='precomputed'."
        )
    return model.get_params(deep=False) | {"metric": metric}


def restore_parameters(saved: Document) -> Document:
    return saved


def describe_fit(model: KNN) -> Document:
    targets, index = model._targets, model._index
    return {
        "metric": model.metric_,
        "rows": model._search.training_rows(),
        "targets": [
            {"name": plain(name), "values": values}
            for name, values in zip(targets.names, targets.columns, strict=True)
        ],
        "index": [
            {
                "name": None if name is None else plain(name),
                "values": np.asarray(index.get_level_values(level)),
            }
            for level, name in enumerate(index.names)
        ],
    }


def restore_fit(model: KNN, saved: Document) -> None:
    """Make the model fitted. It has its columns already."""

    def names(parts: list[Document]) -> list[object]:
        return [tuple(p["name"]) if isinstance(p["name"], list) else p["name"] for p in parts]

    rows, levels = saved["rows"], [level["values"] for level in saved["index"]]
    targets = Targets([target["values"] for target in saved["targets"]], names(saved["targets"]))
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    shapes = {(len(values), model._columns.width) for values in [index, *targets.columns]}
    if shapes != {rows.shape}:
        raise ValueError("its rows do not match its targets and columns")
    model.metric_ = saved["metric"]
    model._store(model._columns, rows, targets, index.set_names(names(saved["index"])))
