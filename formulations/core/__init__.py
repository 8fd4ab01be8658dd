"""What every stage shares: rows, the declared model, data, and access to CVXPY."""
