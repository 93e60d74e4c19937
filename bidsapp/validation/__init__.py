"""Outer splits, evaluation, metrics, permutations and comparisons. Nothing here knows a method by name."""
