"""The programs of `formulations` as scikit-learn estimators.

Each module imports only those above it. CVXPY is first imported by ``fit``.

===============  ===========================================================================
``contests``     The training rows, their division into contests, and the count of votes.
``recipe``       Which program each contest gets.
``records``      What is kept of a solved contest.
``class_edits``  Edits that name a class, in contests that may lack it.
``programs``     Build, edit and solve the program of one contest.
``fitting``      From the rows and the contests to the records.
``predictor``    The decision functions of all the contests together.
``fitted``       What a fitted estimator holds.
``kernels``      Kernels by name.
``parameters``   The fields of edits as parameters.
``base``         What all the estimators share.
the others       The estimators.
===============  ===========================================================================
"""

from classicml.estimators.classifiers import (
    MaximalMarginClassifier,
    ProgramClassifier,
    SupportVectorClassifier,
    SupportVectorMachine,
)
from classicml.estimators.detectors import OneClassSVM
from classicml.estimators.regressors import ProgramRegressor, SupportVectorRegressor

__all__ = [
    "MaximalMarginClassifier",
    "OneClassSVM",
    "ProgramClassifier",
    "ProgramRegressor",
    "SupportVectorClassifier",
    "SupportVectorMachine",
    "SupportVectorRegressor",
]
