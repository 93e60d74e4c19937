"""The report's table of odds ratios, hazard ratios or slopes, and what the methods text says of it."""

from collections.abc import Iterator

import pandas as pd

from bidsapp.analysis.coefficients import SCORE_TERM
from bidsapp.analysis.summary import ContrastSummary
from bidsapp.report.pages import Table
from bidsapp.report.view import ContrastView
from bidsapp.wording import number, quantity

_MOST_ROWS_SHOWN = 15
_LEAST_PLAIN_RATIO = 0.1  # a smaller ratio, or a narrower interval, needs more than two decimals


def coefficient_tables(view: ContrastView) -> Iterator[Table]:
    """Yield the table of each outcome that was regressed."""
    scorer, table = view.target.scorer, view.rows("coefficients")
    name = (scorer.ratio_name or "slope").capitalize()
    note = (
        f"All terms are in one {scorer.regression_name}, so each is adjusted for the others. The score is that of the "
        "features alone, from models that had not seen the person. These figures describe the cohort: they are not the "
        "saved model's weights, and show no cause."
    )

    def written(value: float, width: float) -> str:
        if not (scorer.ratio_name and _LEAST_PLAIN_RATIO <= value < 10):
            return quantity(value)
        return number(value, 3 if width < _LEAST_PLAIN_RATIO else 2)

    for outcome, own in table.groupby("outcome", sort=False) if len(table) else ():
        rows = []
        for row in own.to_dict("records"):
            title = "the features' score" if row["term"] == SCORE_TERM else view.analysis.summary.title_of(row["term"])
            ratio, low, high = (
                written(row[key], row["ci_high"] - row["ci_low"]) for key in ("ratio", "ci_low", "ci_high")
            )
            cell = (ratio, f"{low} to {high}") if pd.isna(row["note"]) else ("n/a", row["note"])
            rows.append([title[0].upper() + title[1:], row["unit"], cell, str(row["n"])])
        is_folded = len(rows) > _MOST_ROWS_SHOWN
        columns = ["Term", "Unit", f"{name}, with its 95% interval", "People"]
        yield Table(f"{name}s for {outcome}", columns, rows, note, is_folded=is_folded)


def coefficient_methods(contrast: ContrastSummary) -> Iterator[str]:
    """Describe the regression, if the contrast has one."""
    if "coefficients" not in contrast.tables:
        return
    scorer = contrast.target.scorer
    variables = "the covariates and " if contrast.covariates else "the baseline's variables and "
    each = " for each class against the last" if len(contrast.groups) > 2 else ""
    yield (
        f"{(scorer.ratio_name or 'slope').capitalize()}s came from an unpenalised {scorer.regression_name}{each}, on "
        f"{variables if contrast.without_features else ''}the features' held-out score, with an indicator for any "
        "missing values. Their intervals took the larger of the model's variance and a robust one, clustered by "
        f"{'family' if contrast.n_families else 'person'}; the score's also allowed for the training sets."
    )
