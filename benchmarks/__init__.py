"""Timings beside other tools, and seeded campaigns against independent references."""
