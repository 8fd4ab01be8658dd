"""Giving a whole problem to a solver, and bringing its answer to full accuracy."""
