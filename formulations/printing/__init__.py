"""Programs as text and LaTeX."""
