"""The check that every answer passes, whichever method proposed it."""
