"""The programs of `formulations` as scikit-learn classifiers."""

from classicml.margin_classifiers.estimators import (
    MaximalMarginClassifier,
    SupportVectorClassifier,
    SupportVectorMachine,
)

__all__ = ["MaximalMarginClassifier", "SupportVectorClassifier", "SupportVectorMachine"]
