"""The programs of `formulations` as scikit-learn classifiers."""

from classicml.estimators.estimators import (
    MaximalMarginClassifier,
    SupportVectorClassifier,
    SupportVectorMachine,
)

__all__ = ["MaximalMarginClassifier", "SupportVectorClassifier", "SupportVectorMachine"]
