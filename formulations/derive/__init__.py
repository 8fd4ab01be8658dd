"""What follows from the rows: the convex form, the dual, the standard form and its hinges."""
