def installed_solvers(): return ["CLARABEL", "OSQP", "ECOS", "SCS"]
