"""Tabulates the differences between a question's models, and tests what the features add to the baseline."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from bidsapp.analysis.performance import Scored
from bidsapp.recipes.building import Part
from bidsapp.validation.comparison import added_value_p, difference, holm


def differences_table(models: list[Scored], parts: Sequence[Part | None], given: Sequence[str]) -> pd.DataFrame:
    """Compare the models that play these parts, of which the first is the primary one.

    The primary and the combined model are set against those without features, and the rest against the primary model
    of the features. The test of added value allows for the covariates in `given`, beside the confounders.
    """
    primary = models[0]
    scorer = primary.members.target.scorer
    by_part = dict(zip(parts, models, strict=True))
    of_features = by_part.get("features", primary)

    def compare(first: Scored, second: Scored, metric: str) -> dict:
        # There may be no pair of alike people: in the whole cohort, or in a few holdout splits.
        if any(metric not in scored.estimates for scored in models):
            metric = scorer.main.name
        result = difference(first.estimates[metric], second.of_only(first.members).estimates[metric])
        return first.keys | {"reference": second.model, "metric": metric, **asdict(result)}

    def gain(together: Scored, without: Scored, added: Scored) -> dict:
        row = compare(together, without, scorer.gain.name)
        row["p_value"] = _beyond(given, added)
        # A baseline falls below chance only by luck, so the least gain is counted from chance.
        row["ci_low"] -= max(scorer.chance - without.estimates[row["metric"]].value, 0)
        return row

    planned = [compare(primary, by_part["baseline"], scorer.gain.name)] if "baseline" in by_part else []
    if "covariates" in by_part:
        planned.append(gain(primary, by_part["covariates"], of_features))
    elif "baseline" in by_part:
        planned.append(gain(by_part["combined"], by_part["baseline"], by_part.get("without_scores", primary)))
    others = [
        compare(scored, of_features, scorer.matched.name)
        for part, scored in zip(parts, models, strict=True)
        if part in (None, "without_scores")
    ]
    adjusted = [*(row["p_value"] for row in planned), *holm(np.array([row["p_value"] for row in others]))]
    return pd.DataFrame(row | {"p_adjusted": p} for row, p in zip(planned + others, adjusted, strict=True))


def _beyond(covariates: Sequence[str], scored: Scored) -> float:
    """Return the p of the model's scores given these covariates and the confounders, or NaN if confounded."""
    if not scored.members.problem.matching.overlaps:
        return np.nan
    problem = scored.members.matched_also_on(covariates).problem
    return added_value_p(scored.pooled, problem.matching, problem.entries[scored.rows], problem.n_units)
