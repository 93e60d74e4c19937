"""Checks which of a saved model's promises held in another study, and sets an adapted model beside the frozen one."""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.analysis.performance import Scored
from bidsapp.models.answers import ModelAnswers
from bidsapp.models.scoring import answers_as_if_checked
from bidsapp.targets.metrics import Estimate, Metric
from bidsapp.targets.operating_points import call_estimates

FROZEN, ADAPTED = "frozen", "adapted"
PEOPLE = ("local controls", "others")  # the checks that need no outcomes
_COLUMNS = ["contrast", "model", "check", "measure", "value", "ci_low", "ci_high", "expected", "held"]
# A measure may miss what was expected by this much and still count as having held.
_TOLERANCE_OF_A_SHARE = 0.1
_TOLERANCE_OF_COVERAGE = 0.05
_TOLERANCE_OF_A_SLOPE = 0.5
_TOLERANCE_OF_AN_INTERCEPT = 0.5  # in log-odds, or in mean absolute errors of a number


class Held(StrEnum):
    """It says whether a promise held. It is unclear where the people are too few to tell."""

    NO = "no"
    UNCLEAR = "unclear"
    YES = "yes"


def held_in(rows: pd.DataFrame) -> dict[str, Held]:
    """Return the worst outcome of each check, from the rows of transfer.tsv. Of two models the adapted one counts."""
    if rows.empty:
        return {}
    judged = rows[rows["model"] == rows["model"].iloc[-1]].dropna(subset="held")
    return {
        str(check): next(held for held in Held if held in {*own})
        for check, own in judged.groupby("check", sort=False)["held"]
    }


def transfer_table(answers: ModelAnswers, scored: Scored, frozen: Scored | None) -> pd.DataFrame:
    """Return the rows of transfer.tsv that need known outcomes. `frozen` is given where the model is an adapted one."""
    scoring, rows = answers.scoring, scored.members.problem.rows
    background = scoring.background.among(rows)
    sets = answers_as_if_checked(
        answers.model.card, scored.scores, [scoring.sites[row] for row in rows], scoring.answers_for, background
    )
    models = [(FROZEN, frozen, scoring.answers_for(frozen.scores, background=background))] if frozen else []
    models.append((ADAPTED if frozen else FROZEN, scored, sets))
    table = [
        {"contrast": answers.target.name, "model": name, **row}
        for name, own, own_sets in models
        for row in _checks(answers, own, own_sets)
    ]
    return pd.DataFrame(table, columns=_COLUMNS)


def counts_of_answers(answers: ModelAnswers) -> pd.DataFrame:
    """Return the rows of transfer.tsv that need no outcomes: the local controls' and the others' scores and sets."""
    scoring, target = answers.scoring, answers.target
    is_adapted = np.array([site.local is not None for site in scoring.sites]) & scoring.table["withheld"].isna()
    is_control = scoring.table["local_control"]
    rows = []
    frozen = scoring.answers_for(answers.frozen_scores, background=scoring.background)
    for model, scores, own in ((FROZEN, answers.frozen_scores, frozen), (ADAPTED, scoring.scores, scoring.answers)):
        for check, among in zip(PEOPLE, (is_adapted & is_control, is_adapted & ~is_control), strict=True):
            if among.any():
                rows.append((target.name, model, check, "mean score", scores[among, 0].mean()))
            if "prediction_set" in own:
                counts = own.loc[among, "prediction_set"].value_counts().sort_index()
                rows += [(target.name, model, check, f"set {members}", count) for members, count in counts.items()]
    return pd.DataFrame(rows, columns=_COLUMNS[:5]).reindex(columns=_COLUMNS)


def _checks(answers: ModelAnswers, scored: Scored, sets: pd.DataFrame) -> Iterator[dict[str, Any]]:
    card, target, problem = answers.model.card, answers.target, scored.members.problem
    scorer, predictions = target.scorer, scored.pooled
    validated = {name: metric.value for name, metric in card.performance.items()}
    main = scorer.main
    if main.name in scored.estimates:
        yield _row("ranking", main.words, scored.estimates[main.name], validated.get(main.name, np.nan))

    for name in ("sensitivity", "specificity"):
        if name in scored.estimates and name in validated:
            yield _row("threshold", name, scored.estimates[name], validated[name], _TOLERANCE_OF_A_SHARE)
    for aim in (point.aim for point in card.points):
        states = scorer.states(predictions.outcomes, predictions.weights)
        achieved = call_estimates(predictions, scored.columns[aim.column], *states, problem.n_units).get(aim.metric)
        if achieved:
            yield _row("threshold", f"{aim.metric} of the call for {aim}", achieved, aim.share, _TOLERANCE_OF_A_SHARE)

    # Another share of cases is no fault of the model, so the probabilities are those for this study's.
    sizes = np.array(list(target.group_sizes(scored.members.visits).values()))
    background = answers.scoring.background.among(problem.rows)
    probabilities = target.answers.probabilities(answers.model.estimator, scored.scores, sizes, background)
    for name, own in scorer.calibration_slopes(replace(predictions, probabilities=probabilities)).items():
        tolerances = {"slope": _TOLERANCE_OF_A_SLOPE, "intercept": _TOLERANCE_OF_AN_INTERCEPT * validated.get("mae", 1)}
        for term, estimate in own.items():
            ideal = float(term == "slope")
            yield _row("calibration", f"{term} for {name}", estimate, ideal, tolerances[term], is_two_sided=True)

    if card.conformal:
        for name, ratio in target.answers.coverage(sets, predictions).items():
            coverage = Metric(name, name, lambda _, ratio=ratio: [ratio]).estimate(predictions, problem.n_units)  # type: ignore[misc]
            if coverage:
                yield _row("sets", f"coverage of {name}", coverage, card.conformal.confidence, _TOLERANCE_OF_COVERAGE)


def _row(
    check: str, measure: str, estimate: Estimate, expected: float, tolerance: float = 0, *, is_two_sided: bool = False
) -> dict[str, Any]:
    """Judge one measure, unless it has no tolerance.

    It failed if it misses by more than the tolerance, and its interval excludes what was expected. It held if it misses
    by no more, and its interval rules out three times that.
    """
    low, high = estimate.interval()
    misses = expected - np.array([estimate.value, low, high])
    miss, worst = (abs(misses[0]), np.abs(misses).max()) if is_two_sided else misses[:2]
    held = Held.UNCLEAR
    if miss > tolerance and not low <= expected <= high:
        held = Held.NO
    elif miss <= tolerance and worst <= 3 * tolerance:
        held = Held.YES
    figures = {"value": estimate.value, "ci_low": low, "ci_high": high, "expected": expected}
    return {"check": check, "measure": measure, **figures, "held": str(held) if tolerance else None}
