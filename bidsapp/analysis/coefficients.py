"""Tabulates odds ratios, hazard ratios or slopes, for the covariates and for the features' held-out score.

They come from one regression, which describes the cohort and is no part of any model. It pools the repeats. A person's
rows weigh 1 together, and the influences of a family's rows are summed.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bidsapp.analysis.performance import Scored
from bidsapp.analysis.tasks import Task
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.stats.regression import independent_columns
from bidsapp.targets.metrics import Estimate, Predictions
from bidsapp.targets.number.target import units_of
from bidsapp.targets.scoring import Scorer

SCORE_TERM = "held_out_score"
_PLAIN_SDS = (0.3, 100)  # a number whose SD lies outside these is counted in a power of ten of its units
# Of a log ratio per SD or per level. Beyond it, the interval would span five powers of ten.
_LARGEST_ERROR = 3
_REPEATS_OTHERS = "it is constant here, or follows from the terms before it"
_TOO_FEW = "there are too few people for so many terms"
_SEPARATES = "the data set it no bound, as the terms all but settle the outcome"


class _Term(NamedTuple):
    """A term is one column of the regression. A `unit` is a `step` of its values. One without any is not reported."""

    name: str
    values: np.ndarray
    is_counted: np.ndarray
    unit: str = ""
    step: float = 1.0


def coefficients_table(task: Task, models: list[Scored], cohort: Cohort) -> pd.DataFrame:
    """Return the rows of coefficients.tsv, for the primary model's covariates or else for the baseline's."""
    scored = next(scored for scored in models if scored.model == task.of_features.name)
    target, problem = task.members.target, task.members.problem
    names = task.recipe.covariates or task.preparation.layout.baseline
    rows = []
    for outcome, (is_member, scores) in target.scorer.regressed(scored.pooled).items():
        predictions = scored.pooled.among(is_member)
        visits = scored.rows[is_member]
        covariates = task.members.covariates.iloc[visits]
        terms = [term for name in names for term in _terms(covariates[name], predictions.weights, cohort)]
        terms.append(_standardised(SCORE_TERM, scores[is_member], predictions.weights)._replace(unit="per SD"))
        figures = _figures(terms, predictions, target.scorer, n_entries=len(np.unique(problem.entries[visits])))
        for term, own in zip(terms, figures, strict=True):
            if term.unit:
                n_people = len(np.unique(predictions.people[term.is_counted]))
                keys = {"contrast": target.name, "outcome": outcome, "term": term.name, "unit": term.unit}
                rows.append(keys | own | {"n": n_people})
    columns = ["contrast", "outcome", "term", "unit", "ratio", "ci_low", "ci_high", "n", "note"]
    return pd.DataFrame(rows, columns=columns)


def _terms(values: pd.Series, weights: np.ndarray, cohort: Cohort) -> Iterator[_Term]:
    """Yield a covariate's terms. Being unknown is one more, so that nobody leaves the regression."""
    name, is_known = str(values.name), values.notna().to_numpy()
    if not is_known.any():
        return
    if not is_known.all():
        yield _Term(name, 1.0 - is_known, ~is_known)
    if covariate_spec(name, values).is_category:
        reference, *levels = _levels(values.dropna())
        for level in levels:
            has_level = (values == level).to_numpy()
            yield _Term(name, has_level.astype(float), has_level, f"{level} against {reference}")
        return
    numbers = values.to_numpy(dtype=float)
    term, sd = _standardised(name, numbers, weights), _sd(numbers[is_known], weights[is_known])
    size = 1.0
    if sd >= _PLAIN_SDS[1] or (0 < sd < _PLAIN_SDS[0] and (numbers[is_known] % 1).any()):
        size = 10.0 ** math.floor(math.log10(sd))
    entry = cohort.entry_of(name)
    units = units_of(name, entry.name) or entry.stated.units or "units"
    if np.isin(numbers[is_known], (0, 1)).all():
        term, unit = term._replace(is_counted=numbers == 1), "1 against 0"
    elif size == 1 and units in ("years", "points", "units"):
        unit = f"per {units.removesuffix('s')}"
    else:
        unit = f"per {size:,.10g} {units}"
    yield term._replace(unit=unit, step=size / (sd or 1))


def _levels(values: pd.Series) -> list[str]:
    """Return a category's levels with the reference first: the lowest code, the first of two, or else the commonest."""
    levels = sorted(values.unique())
    if pd.to_numeric(values, errors="coerce").notna().all():
        return sorted(levels, key=float)
    commonest = values.mode()[0]
    return levels if len(levels) == 2 else sorted(levels, key=lambda level: level != commonest)


def _sd(values: np.ndarray, weights: np.ndarray) -> float:
    deviations = values - np.average(values, weights=weights)
    return math.sqrt(np.average(deviations**2, weights=weights)) if np.ptp(values) else 0.0


def _standardised(name: str, values: np.ndarray, weights: np.ndarray) -> _Term:
    is_known = np.isfinite(values)
    known, own = values[is_known], weights[is_known]
    scaled = (values - np.average(known, weights=own)) / (_sd(known, own) or math.inf)
    return _Term(name, np.nan_to_num(scaled), is_known)


def _figures(terms: list[_Term], predictions: Predictions, scorer: Scorer, n_entries: int) -> list[dict[str, Any]]:
    """Return each term's ratio and interval, or a note that says why it has none."""
    design = np.column_stack([term.values for term in terms])
    kept = np.flatnonzero(independent_columns(design))
    n_people, n_units = predictions.weights.sum(), len(np.unique(predictions.units))
    freedom = n_units - len(kept) - 1
    figures: list[dict[str, Any]] = [{"note": _REPEATS_OTHERS if freedom > 0 else _TOO_FEW} for _ in terms]
    if freedom <= 0 or not len(kept):
        return figures
    try:
        fit = scorer.regression(design[:, kept] - design[:, kept].mean(axis=0), predictions)
    except ArithmeticError:
        return [{"note": _SEPARATES} for _ in terms]

    for column, position in enumerate(kept):
        term, value = terms[position], fit.coefficients[column]
        influences = predictions.weights * fit.influences[:, column]
        estimate = Estimate.of_rows(value, influences, predictions, predictions.units.max() + 1, n_people)
        # The sandwich is too small for a rare level, or near separation. The model's own variance is its floor.
        sandwich = np.sum(estimate.influence**2) * n_units / freedom
        variance = max(sandwich, fit.variances[column] * n_people / n_entries)
        if scorer.ratio_name and not 0 < variance < _LARGEST_ERROR**2:
            figures[position] = {"note": _SEPARATES}
            continue
        # Only the score depends on the training sets.
        variance *= estimate.variance_factor() if position == len(terms) - 1 else 1
        ends = term.step * (value + math.sqrt(variance) * stats.t.ppf([0.5, 0.025, 0.975], freedom))
        ends = np.exp(ends) if scorer.ratio_name else ends
        figures[position] = dict(zip(("ratio", "ci_low", "ci_high"), ends, strict=True))
    return figures
