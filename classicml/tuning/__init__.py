"""Choose parameters by cross-validation, doing once what several settings have in common.

=============  ==============================================================================
``folds``      One split of the rows, with a pipeline's earlier steps fitted to it.
``sweeps``     The scores of settings that differ only in their cost, or only in their k.
``search``     ``tune``: group the settings into sweeps, run them, and choose the best.
=============  ==============================================================================
"""

from classicml.tuning.search import Tuning, tune

__all__ = ["Tuning", "tune"]
