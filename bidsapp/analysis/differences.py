"""Tabulates the differences between a question's models, and tests what the features add to the baseline."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from bidsapp.analysis.performance import Scored
from bidsapp.analysis.tasks import Task
from bidsapp.validation.comparison import added_value_p, difference, holm


def differences_table(task: Task, models: list[Scored]) -> pd.DataFrame:
    """Compare the primary and the combined model with the baseline, and the rest with the primary model."""
    primary = models[0]
    scorer = task.members.target.scorer
    by_part = {model.part: scored for model, scored in zip(task.models, models, strict=True)}

    def compare(first: Scored, second: Scored, metric: str) -> dict:
        # There may be no pair of alike people: in the whole cohort, or in a few holdout splits.
        if any(metric not in scored.estimates for scored in models):
            metric = scorer.main.name
        result = difference(first.estimates[metric], second.of_only(first.members).estimates[metric])
        return first.keys | {"reference": second.model, "metric": metric, **asdict(result)}

    planned = []
    if "baseline" in by_part:
        gain = compare(by_part["combined"], by_part["baseline"], scorer.gain.name)
        gain["p_value"] = _beyond_the_baseline(task, by_part.get("without_scores", primary))
        # A baseline falls below chance only by luck, so the least gain is counted from chance.
        gain["ci_low"] -= max(scorer.chance - by_part["baseline"].estimates[gain["metric"]].value, 0)
        planned = [compare(primary, by_part["baseline"], scorer.gain.name), gain]
    others = [
        compare(scored, primary, scorer.matched.name)
        for model, scored in zip(task.models, models, strict=True)
        if model.part in (None, "without_scores")
    ]
    adjusted = [*(row["p_value"] for row in planned), *holm(np.array([row["p_value"] for row in others]))]
    return pd.DataFrame(row | {"p_adjusted": p} for row, p in zip(planned + others, adjusted, strict=True))


def _beyond_the_baseline(task: Task, scored: Scored) -> float:
    """Return the p of the model's scores given the baseline's variables and the confounders, or NaN if confounded."""
    if not scored.members.problem.matching.overlaps:
        return np.nan
    problem = scored.members.matched_also_on(task.preparation.layout.baseline).problem
    return added_value_p(scored.pooled, problem.matching, problem.entries[scored.rows], problem.n_units)
