"""The ``classicml`` command. Each subcommand imports its numerical libraries only when it runs."""

from classicml.cli.commands import main

__all__ = ["main"]
