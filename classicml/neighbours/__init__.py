"""Exact k-nearest neighbours.

Each module imports only those above it. ``classicml.distances`` stands after ``encoding``.

=================  =========================================================================
``rows``           Small operations on dense or sparse rows.
``metrics``        The formula of each distance, and the gap within which two are tied.
``encoding``       From a user's table to the rows that a metric measures.
``targets``        Read y, which has one target or several.
``points``         Merge repeated training rows into points with counts.
``neighbourhood``  The points near each query, and their votes.
``screens``        Cheap scores that rule points out, each under a proven bound.
``projection``     The screen for wide tables of few effective dimensions.
``lookup``         The screen for distances that are sums over columns.
``sparse``         The screen for sparse rows.
``tiles``          The tiles of points that a block of queries visits.
``cells``          Tiles of points that lie together, of which a query visits only the near.
``scan``           The search loop: screen a tile, measure the survivors, shrink the radius.
``tree``           Candidates from a k-d tree, in low dimensions.
``plan``           Choose among those.
``search``         Share the queries among threads.
``precomputed``    The search in distances that the user gives.
``explanation``    The table of one query's voters.
``base``           What the estimators share: fitting, searching and explaining.
``estimators``     ``KNNClassifier`` and ``KNNRegressor``.
``selection``      ``select_k``.
=================  =========================================================================
"""
