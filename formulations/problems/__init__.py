"""The formulations: their rows, and nothing else."""
