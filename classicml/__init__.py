"""Estimators, nearest neighbours, plots and the command line."""
