"""Smaller linear problems with the same optimum."""
