"""The report's sentences for a yearly change after the scan. Its figures and tables are those of a number."""

from collections.abc import Iterator

from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.measures.across_scans import LEAST_DAYS
from bidsapp.report.targets.number import NumberPresentation
from bidsapp.report.view import ContrastView
from bidsapp.targets import Decline


class DeclinePresentation(NumberPresentation):
    """This presentation says how the slopes were fitted and weighed."""

    target: Decline

    permuted = " under a normal model of their mean and variance, which allowed for each slope's precision"

    def conclusions(self, view: ContrastView) -> Iterator[str]:
        if self.target.counts_first and view.verdict.is_clear:
            yield (
                f"Most people have only one later {self.target.column}, so what the features add to their first "
                "cannot be told from regression to the mean."
            )

    def results(self, view: ContrastView) -> Iterator[str]:
        yield from super().results(view)
        yield from self.conclusions(view)

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        yield (
            f"The outcome was the {self.target.text}: the least-squares slope of a person's values, over {LEAST_DAYS} "
            "days or more of follow-up. Values from later visits were kept out of the features and the covariates."
        )
        if self.target.counts_first:
            yield (
                "Most people had only one later value, so the slope held the first score's error. That score was "
                "therefore not matched on (Glymour 2005)."
            )
        else:
            yield "The first score was left out of the slope, so that they shared no error (Glymour 2005)."
        fits = "" if summary.estimator or summary.card else ", and in each fit, which estimated it anew"
        yield (
            f"A person weighed the inverse of their slope's variance in the metrics{fits}. That was the variance "
            "between people (Paule 1982), plus the pooled residual variance over the spread of the visit times."
        )
