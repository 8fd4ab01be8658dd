"""The fast path through the dual, which never needs the n × n kernel matrix.

=================  ==========================================================================
``path``           From a program's pieces to a proposal, with the search for any budget's price.
``posing``         The pieces as a box dual on the points of a kernel matrix, and the way back.
``decomposition``  The outer loop, and its three starts: small, from a model, or from an optimum.
``passes``         One turn of that loop; ``working_set`` chooses its rows.
``newton``         Proximal Newton steps on a working set.
``systems``        Their linear algebra; ``iterative`` and ``low_rank`` have it for many rows.
``batch``          Several problems on one matrix, and how closely each can be solved.
=================  ==========================================================================

``copies`` merges repeated rows, ``middle`` chooses among optimal intercepts, ``totals`` finds the
prices, ``matrix`` adds points for rows on the whole, and ``handover`` lets a named solver finish.
"""
