"""From a cohort and a recipe to an analysis's written tables, maps and models."""
