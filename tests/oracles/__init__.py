"""Answers that owe nothing to the library, for the tests and the campaign."""
