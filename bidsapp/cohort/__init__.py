"""Who is in, their labels and covariates, and their feature blocks."""
