"""Exact k-nearest neighbours.

Each module imports only those above it.

=================  =========================================================================
``custom``         A user's own distance function.
``points``         Merge repeated training rows into points with counts.
``neighbourhood``  The points near each query, and the rule for ties.
``screens``        Cheap scores that rule points out, each under a proven bound.
``lookup``         The screen for distances that are sums over columns.
``scan``           The search loop: screen a tile, measure the survivors, shrink the radius.
``tree``           Candidates from a k-d tree, in low dimensions.
``search``         Choose between tree and screens, and share the queries among threads.
``base``           What the estimators share: fitting, searching and explaining.
``estimators``     ``KNNClassifier`` and ``KNNRegressor``.
``selection``      ``select_k``.
=================  =========================================================================
"""
