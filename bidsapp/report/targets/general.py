"""The presentation that suits any target. It describes what `Target`, `Scorer` and `AnswerRules` do by default."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.report.charts import Axis, Lines
from bidsapp.report.pages import Item, ReportFigure, Table
from bidsapp.report.view import ContrastView
from bidsapp.targets import Target
from bidsapp.wording import estimate, quantity

VISIT = ["participant_id", "session_id"]
MEANS = "Each point is a visit's mean over the repeats."


@dataclass
class Presentation:
    """A presentation gives the figures, tables and sentences that depend on the kind of question.

    Attributes
    ----------
    influence : str
        This follows "each person's influence on the metric".
    matching : str
        This sentence has a place for the {confounders}.
    permuted : str
        This ends the sentence on the permutations, where there are confounders.
    conformal : str
        This sentence on an applied model's sets or intervals has a place for their {confidence}.
    imbalance : str
        This says what training did about unequal classes.
    slopes : str
        This names the regression that gives the calibration slope.
    calls, benefit : str
        These end the sentences on operating points and on decision curves.
    wrong : str
        This says who counts as wrong, and with whom they were compared.
    """

    target: Target

    influence = ""
    matching = "Matched metrics allowed for {confounders}."
    permuted = ""
    conformal = (
        "{confidence} prediction intervals came from conformal prediction (Vovk 2005), on the training people's "
        "held-out absolute errors."
    )
    imbalance = "The outcome has no classes, and nobody was resampled."
    slopes = "a linear regression of the true number on the predicted one"
    calls = ""
    benefit = ""
    wrong = "The fifth of the people with the largest errors were compared with their neighbours in the true number"

    @property
    def units(self) -> str:
        """Return the units of a prediction, or an empty string where they are not known."""
        return ""

    # The report

    def conclusions(self, view: ContrastView) -> Iterator[str]:
        """Yield what the verdict adds to its claim."""
        yield from ()

    def results(self, view: ContrastView) -> Iterator[str]:
        """Yield what a paper's results add to the metrics."""
        return self.headline(view)

    def headline(self, view: ContrastView) -> Iterator[str]:
        """Yield what the first screen adds to the target's plain words."""
        yield from ()

    def performance(self, view: ContrastView) -> Iterator[ReportFigure]:
        """Yield figures of how well the primary model did."""
        visits = by_visit(view.judged(view.primary.name))
        if {"truth", "predicted"} <= set(visits):
            name = self.target.wording.subject
            observed = Axis("truth", self.axis_title(f"Observed {name}"))
            predicted = Axis("predicted", self.axis_title(f"Predicted {name}"))
            chart = Lines(observed, predicted, style="points", has_diagonal=True)
            caption = f"{view.primary.title}: predicted against observed, in held-out people. {MEANS}"
            yield view.figure("predicted", caption, visits[[*VISIT, "truth", "predicted"]], chart)

    def details(self, view: ContrastView) -> Iterator[Item]:
        """Yield what follows those figures and the null distribution. By default it is the target's own tables."""
        for kind, (description, _) in self.target.table_descriptions.items():
            table = view.rows(kind)
            if len(table):
                table = table.drop(columns=["contrast", "model"])
                rows = [list(map(_cell, row)) for row in table.itertuples(index=False)]
                yield Table(description, list(map(_heading, table)), rows, is_folded=True, is_sortable=True)

    def comparison(self, view: ContrastView, title: str, models: list[str]) -> Iterator[ReportFigure]:
        """Yield figures for one table of models."""
        yield from ()

    def variants(self, view: ContrastView) -> Iterator[Item]:
        """Yield how the models' variants did."""
        yield from ()

    def answers(self, predictions: pd.DataFrame) -> tuple[dict[str, list[str]], str]:
        """Return by title the columns that show each row's truth and a model's answer, and a note on them."""
        rules = self.target.answers
        scores = rules.scores_in(predictions.head(0))
        names = [*rules.truth_columns([]), *rules.prediction_columns(scores, scores)]
        return {_heading(name): list(map(_cell, predictions[name])) for name in names if name in predictions}, ""

    def who_is_wrong(self, errors: pd.DataFrame) -> str:
        """Say how many people count as wrong, and by what rule, from the rows of errors.tsv."""
        worst = errors.loc[errors["is_wrong"], "error"]
        if worst.empty:
            return "Nobody's error stands out."
        least = f"{quantity(worst.min())} {self.units}".rstrip()
        return f"The model is off by {least} or more for the worst fifth, who are {len(worst)} of {len(errors)} people."

    def peers(self) -> str:
        """Say with whom those people are compared."""
        return f"others with about the same {self.target.wording.subject}"

    def axis_title(self, title: str) -> str:
        """Return the title with any units."""
        return f"{title} ({self.units})" if self.units else title

    # The methods text

    @property
    def stratum(self) -> str:
        """Return what the folds are balanced on."""
        return "group" if len(self.target.groups) > 1 else "fifth of the ranked numbers"

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        """Yield how the outcome was defined."""
        yield f"The outcome was {contrast.target.wording.subject}, as a number."

    def learning(self, contrast: ContrastSummary) -> Iterator[str]:
        """Yield what was put around the recipe's steps."""
        yield from ()

    def probabilities(self, covariates: Sequence[str]) -> Iterator[str]:
        """Yield how scores became probabilities, if they did so with the help of a model of their own."""
        yield from ()

    def metrics(self, contrast: ContrastSummary) -> Iterator[str]:
        """Yield a sentence on each metric that needs more than its name."""
        yield from ()

    def output(self, contrast: ContrastSummary, *, has_probabilities: bool) -> str:
        """Say what the primary model gives for a person."""
        return f"The model gives the predicted {contrast.target.wording.subject}, with no threshold."


def by_visit(predictions: pd.DataFrame) -> pd.DataFrame:
    """Average each visit's truth, prediction and gap over the repeats, as far as they are numbers."""
    numbers = predictions.select_dtypes("number").columns.intersection(["truth", "predicted", "gap"])
    return predictions.groupby(VISIT, dropna=False)[list(numbers)].mean().reset_index()


def calibration_figure(
    view: ContrastView, heading: str, predicted: str, observed: str, rival: str, rival_column: str
) -> Iterator[ReportFigure]:
    """Yield the plot of calibration.tsv, with these titles of its axes. The caption gives the rival's Brier score."""
    bins = view.rows("calibration", model=view.primary.name)
    if len(bins):
        ends = [end for end in ("ci_low", "ci_high") if end in bins]
        intervals = ", with 95% intervals in which a person counts once" if ends else ""
        caption = (
            f"{view.primary.title}: {heading}, in bins of equal size{intervals}. The Brier score is "
            f"{estimate(bins['brier'].iloc[0])}; {rival} {estimate(bins[rival_column].iloc[0])}."
        )
        # The risks of a rare event would fill only a corner.
        limits = (0, math.ceil(10 * bins[["predicted_share", "observed_share", *ends]].max().max()) / 10)
        x, y = Axis("predicted_share", predicted, limits), Axis("observed_share", observed, limits)
        chart = Lines(x, y, style="joined points", band=("ci_low", "ci_high") if ends else None, has_diagonal=True)
        yield view.figure("calibration", caption, bins[[x.column, y.column, *ends]], chart)


def _heading(column: Any) -> str:
    return "Observed" if column == "truth" else str(column).replace("_", " ").capitalize()


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else quantity(value)
