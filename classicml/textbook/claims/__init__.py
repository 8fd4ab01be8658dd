"""What the texts state in words, each shown by a computation and listed here with its source."""

from classicml.textbook.claims import flexibility, losses, margins, neighbours, shares

ON_EACH_SOLVER = [
    (margins.no_margin_without_separation, "ISL, §9.1.5"),
    (margins.one_point_swings_the_hard_margin, "ISL, §9.2"),
    (margins.budget_zero_is_the_hard_margin, "ISL, §9.2.2"),
    (margins.a_larger_budget, "ISL, §9.2.2"),
    (margins.only_support_vectors_matter, "ISL, §9.2.2"),
    (margins.a_budget_for_each_cost, "ISL, §9.2.2 and §9.6.1"),
    (margins.the_linear_kernel, "ISL, §9.3"),
    (margins.kernels_separate_more, "ISL, §9.3"),
    (losses.loss_plus_penalty_is_the_classifier, "ISL, §9.5"),
    (shares.nu_bounds_a_classifier, "Schölkopf et al. (2000)"),
    (shares.nu_bounds_a_regressor, "Schölkopf et al. (2000)"),
    (shares.nu_bounds_a_detector, "Schölkopf et al. (2001)"),
]
# Neighbours need no solver, and not every solver takes the logistic loss.
ONCE = [
    (losses.logistic_regression_is_similar, "ISL, §9.5"),
    (neighbours.votes_of_the_neighbours, "Noor, k-Nearest Neighbors"),
    (neighbours.hamming_distance, "Noor, k-Nearest Neighbors"),
]
# These take many fits, so they run once too. Their files cannot ship.
ON_FURTHER_DATA = [
    (flexibility.a_larger_gamma_needs_a_lower_cost, "ESL, figure 12.6", flexibility.MIXTURE),
    (flexibility.a_larger_gamma_overfits, "ISL, figures 9.10 and 9.11", flexibility.HEART),
]
