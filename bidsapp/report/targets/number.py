"""The report's figures, tables and sentences for a number."""

from collections.abc import Iterator

import pandas as pd

from bidsapp.analysis.summary import ContrastSummary
from bidsapp.analysis.verdict import Gap
from bidsapp.report.charts import Axis, Lines, Spreads
from bidsapp.report.pages import Item, ReportFigure, Table
from bidsapp.report.targets.general import MEANS, VISIT, Presentation, by_visit
from bidsapp.report.view import ContrastView
from bidsapp.targets import Number
from bidsapp.wording import p_equals, p_text, quantity


class NumberPresentation(Presentation):
    """This presentation adds the errors by age and by site, and the groups' gaps."""

    target: Number

    influence = ", and Student's t with Satterthwaite's degrees of freedom"
    matching = (
        "The matched correlation is that of the truth and the prediction, each less its regression on {confounders}."
    )
    permuted = " under a normal model of their mean and variance"

    @property
    def units(self) -> str:
        return self.target.units

    def conclusions(self, view: ContrastView) -> Iterator[str]:
        if view.verdict.gaps and not view.verdict.is_clear:
            yield "So the gaps between the groups say little."
        yield from self._gaps_in_words(view, [gap for gap in view.verdict.gaps if gap.is_clear], is_past=False)

    def headline(self, view: ContrastView) -> Iterator[str]:
        return self._gaps_in_words(view, [gap for gap in view.verdict.gaps if not gap.is_clear], is_past=False)

    def results(self, view: ContrastView) -> Iterator[str]:
        if self.units:
            yield f"The errors are in {self.units}."
        yield from self._gaps_in_words(view, view.verdict.gaps, is_past=True)

    def _gaps_in_words(self, view: ContrastView, gaps: list[Gap], *, is_past: bool) -> Iterator[str]:
        """Say how these groups' predictions lie against those of alike people who trained, if the model is any good."""
        is_age = self.target.variable == "age"
        is_imaging = all(view.analysis.summary.blocks[name].is_imaging for name in view.primary.blocks)
        is_brain_age = is_age and is_imaging and not view.summary.covariates
        higher, lower = ("older", "younger") if is_age else ("higher", "lower")
        present, past = ("look", "looked") if is_age else ("come out", "came out")
        for gap in gaps if view.verdict.is_clear else ():
            subject, peers = (f"The brains of {gap.group}", "those of ") if is_brain_age else (gap.group, "")
            peers += f"{gap.reference} of the same {'age' if is_age else self.target.column}"
            value, low, high = gap.difference.value, gap.difference.ci_low, gap.difference.ci_high
            evidence = f"95% {'CI' if is_past else 'interval'} {quantity(low, '+')} to {quantity(high, '+')}"
            if gap.is_clear:
                size = f"{quantity(abs(value))} {self.units}".rstrip()
                claim = f"{past if is_past else present} {size} {higher if value > 0 else lower}"
            else:
                claim = f"{'did' if is_past else 'do'} not clearly {present} {higher} or {lower}"
                evidence = f"{quantity(value, '+')} {self.units}".rstrip() + f", {evidence}"
            yield f"{subject[0].upper()}{subject[1:]} {claim} than {peers} ({evidence}, {p_equals(gap.p_value)})."

    def details(self, view: ContrastView) -> Iterator[Item]:
        yield from self._residuals(view)
        yield from self._gaps(view)

    def answers(self, predictions: pd.DataFrame) -> tuple[dict[str, list[str]], str]:
        columns, _ = super().answers(predictions)
        if "gap" not in predictions:
            return columns, ""
        columns["Gap"] = [quantity(gap, "+") for gap in predictions["gap"]]
        return (
            columns,
            f"The gap counts from what the model predicts for training people of the same {self.target.column}.",
        )

    def learning(self, contrast: ContrastSummary) -> Iterator[str]:
        if self.target.has_gap:
            yield (
                f"A person's gap was their predicted {self.target.column} less that expected for their true one, "
                "by a line that was fitted to held-out predictions of the training people (de Lange 2020)."
            )

    def metrics(self, contrast: ContrastSummary) -> Iterator[str]:
        if contrast.has_blind_folds:
            yield (
                "For the matched correlation, each prediction was first counted from what its fold's model predicted "
                "for training people with the same confounders."
            )
        if contrast.compares_gaps:
            yield (
                "Each other group's gap was set against the training group's by least squares under overlap weights "
                f"(Li 2018), allowing for the true {self.target.column} and any confounders, with a sandwich "
                "variance."
            )

    def _residuals(self, view: ContrastView) -> Iterator[ReportFigure]:
        cohort = view.analysis.table("cohort").reindex(columns=[*VISIT, "age", "site"])
        visits = by_visit(view.judged(view.primary.name)).merge(cohort, on=VISIT)
        visits["residual"] = visits["predicted"] - visits["truth"]
        residual = Axis("residual", self.axis_title("Predicted less observed"))
        remark = ""
        if self.target.variable == "age":
            visits["age"] = visits["truth"]
            remark = " Any such model makes the young older and the old younger."
        if visits["age"].nunique() > 1:
            chart = Lines(Axis("age", "Age (years)"), residual, style="points", level=0)
            numbers = visits[[*VISIT, "age", "residual"]].dropna(subset="age")
            yield view.figure(
                "desc-age_residuals", f"{view.primary.title}: errors by age. {MEANS}{remark}", numbers, chart
            )
        if visits["site"].nunique() > 1:
            numbers = visits[[*VISIT, "site", "residual"]].dropna(subset="site").sort_values("site", kind="stable")
            caption = f"{view.primary.title}: errors by site. {Spreads.KEY}"
            yield view.figure("desc-site_residuals", caption, numbers, Spreads("site", residual, 0))

    def _gaps(self, view: ContrastView) -> Iterator[Item]:
        gaps = view.rows("gaps")
        if gaps.empty:
            return
        name = self.target.column
        reference = gaps["group"].iloc[0]
        visits = by_visit(view.rows("predictions", model=view.primary.name))
        groups = view.rows("predictions", model=view.primary.name).drop_duplicates(VISIT)[[*VISIT, "gap_group"]]
        numbers = visits.merge(groups, on=VISIT)[[*VISIT, "gap_group", "truth", "gap"]]
        numbers = numbers.sort_values("gap_group", key=lambda names: names != reference, kind="stable")
        observed = Axis("truth", self.axis_title(f"Observed {name}"))
        chart = Lines(
            observed, Axis("gap", self.axis_title("Gap")), "gap_group", "points", references=(reference,), level=0
        )
        caption = (
            f"{view.primary.title}: the gap, which counts from the prediction for training people of the same {name}."
        )
        yield view.figure("gaps", f"{caption} {MEANS}", numbers, chart)

        def cell(value: float, low: float, high: float) -> tuple[str, str] | str:
            return "n/a" if pd.isna(low) else (quantity(value, "+"), f"{quantity(low, '+')} to {quantity(high, '+')}")

        rows = [
            [
                row.group,
                row.n,
                row.n_outside,
                cell(row.value, row.ci_low, row.ci_high),
                cell(row.difference, row.difference_low, row.difference_high),
                p_text(row.p_value),
            ]
            for row in gaps.itertuples()
        ]
        columns = ["Group", "People", "Outside the training range", "Mean gap", f"Against alike {reference}", "p"]
        note = (
            f"Outside the training people's range of {name}, a gap means little. The difference rests on those who are "
            "alike in it and in the confounders; where too few are, there is none."
        )
        yield Table(self.axis_title("The groups' gaps"), columns, rows, note)
