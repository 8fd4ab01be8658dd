"""The estimators that solve programs: their decision function, and what vouches for it."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from classicml.estimators.base import ProgramEstimator
from classicml.estimators.contests import contests_of
from classicml.estimators.fitted import Kept
from classicml.estimators.predictor import Points, Predictor
from classicml.estimators.records import Figures
from classicml.saving.archive import Document
from classicml.saving.kernels import describe_kernel, restore_kernel
from formulations.core.lookup import Lookup
from formulations.errors import NotApplicable
from formulations.kernels.decision import Hyperplane
from formulations.kernels.features import Monomials, power_series


@dataclass(frozen=True)
class UnsavedEdit:
    """Stands for an edit in a loaded model, so that fitting again never silently leaves it out."""

    name: str

    def __call__(self, program: object) -> NoReturn:
        raise NotApplicable(
            f"The edit {self.name!r} is code, which a model's file does not hold. To fit a loaded "
            "model again, set its edits first."
        )


def describe_parameters(model: ProgramEstimator) -> Document:
    parameters = model.get_params(deep=False)
    if callable(kernel := parameters.get("kernel")):
        parameters["kernel"] = describe_kernel(kernel)
    if not isinstance(weights := parameters.get("class_weight"), str | None):
        parameters["class_weight"] = [*weights.items()]
    edits = parameters["edits"]
    return parameters | {"edits": edits and [name for name in edits if edits[name] is not None]}


def restore_parameters(saved: Document) -> Document:
    parameters = dict(saved)
    if isinstance(kernel := saved.get("kernel"), dict):
        parameters["kernel"] = restore_kernel(kernel)
    if isinstance(weights := saved.get("class_weight"), list):
        parameters["class_weight"] = dict(weights)
    return parameters | {"edits": saved["edits"] and {k: UnsavedEdit(k) for k in saved["edits"]}}


def describe_fit(model: ProgramEstimator) -> Document:
    fit = model._fitted
    kernel = None if fit.kernel is None else describe_kernel(fit.kernel)
    plane, points = fit.predictor.plane, fit.predictor.points
    reports = zip(fit.texts, fit.margins, fit.figures, strict=True)
    return {
        "scheme": fit.scheme,
        "classes": getattr(model, "classes_", np.zeros(0)),
        "kernel": kernel,
        "plane": None if plane is None else _describe_plane(plane),
        "expansion": None if points is None else _describe_expansion(points),
        "resolution": fit.predictor.resolution,
        "contests": [
            {"program": text, "margin": margin, "certificate": figures._asdict()}
            for text, margin, figures in reports
        ],
    }


def _describe_plane(plane: Hyperplane) -> Document:
    monomials = plane.features is not None
    return {"w": plane.w, "level": plane.level, "centre": plane.centre, "monomials": monomials}


def _describe_expansion(points: Points) -> Document:
    return {"points": points.gathered().points, "coefficients": points.coefficients, "b": points.b}


def restore_fit(model: ProgramEstimator, saved: Document) -> None:
    """Make the model fitted. It has its columns already."""
    scheme, classes, reports = saved["scheme"], saved["classes"], saved["contests"]
    kernel = saved["kernel"] and restore_kernel(saved["kernel"])
    plane, points = saved["plane"], saved["expansion"]
    if plane is not None:
        series = power_series(kernel) if plane["monomials"] else None
        features = None if series is None else Monomials(series)
        plane = Hyperplane(plane["w"], plane["level"], plane["centre"], features)
    if points is not None:
        table = points["points"]
        positions = table[:, 0] if isinstance(kernel, Lookup) else np.arange(table.shape[0])
        points = Points(kernel, table, positions, points["coefficients"], points["b"])
    predictor = Predictor(plane, points, scheme, len(classes), saved["resolution"])

    names = [contest.name for contest in contests_of(scheme, classes)]
    trial = next(predictor.scores(np.zeros((1, model._columns.width))))
    if len(reports) != len(names) or trial.shape[1] != (len(classes) if len(classes) > 2 else 1):
        raise ValueError("its functions do not match its classes")
    if len(classes):
        model.classes_ = classes
    model._fit = Kept(
        predictor,
        scheme,
        kernel,
        names,
        margins=[report["margin"] for report in reports],
        figures=[Figures(**report["certificate"]) for report in reports],
        texts=[report["program"] for report in reports],
    )
