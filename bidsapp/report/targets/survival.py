"""The report's figures, tables and sentences for a time to an event."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.clinical.joins import DAYS_OF_A_VISIT
from bidsapp.report.charts import LINE_MM, wrapped
from bidsapp.report.figure_files import BLUE, GREY, MM, RED, Chart
from bidsapp.report.pages import Item, ReportFigure
from bidsapp.report.targets.general import Presentation, calibration_figure
from bidsapp.report.view import ContrastView
from bidsapp.stats.survival import SurvivalCurve
from bidsapp.targets import TimeToEvent
from bidsapp.targets.survival.scoring import RISK_GROUPS
from bidsapp.wording import percent, quantity, signed, years_in_words

_LOOKS = dict(zip(RISK_GROUPS, ((RED, "-"), ("#444444", "--"), (BLUE, "-.")), strict=True))
_PLOT_HEIGHT = 56  # mm
DEATH = (
    "Death counts as censoring, so these are risks for someone who stays alive. Where many die first, fewer will ever "
    "be diagnosed."
)


@dataclass(frozen=True)
class SurvivalCurves(Chart):
    """This chart draws the curves of survival.tsv above their numbers at risk. The `horizon` is in years."""

    y_title: str
    horizon: float

    def draw(self, figure: Figure, numbers: pd.DataFrame) -> None:
        groups = dict(list(numbers.groupby("risk_group", sort=False)))
        table_height = (LINE_MM + 0.6) * len(groups)
        axes, table = figure.subplots(2, sharex=True, height_ratios=[_PLOT_HEIGHT, table_height])
        longest = numbers["years"].max()
        ticks = [tick for tick in MaxNLocator(5, steps=[1, 2, 5]).tick_values(0, longest) if tick <= longest]
        handles = []
        for level, (name, rows) in enumerate(groups.items()):
            colour, dashes = _LOOKS[str(name)]
            years = np.append(0, rows["years"])
            free, low, high = (np.append(1, rows[column]) for column in ("event_free", "ci_low", "ci_high"))
            handles += axes.step(years, free, where="post", color=colour, linestyle=dashes, linewidth=1.3)
            axes.fill_between(years, low, high, step="post", color=colour, alpha=0.13, linewidth=0)
            at_risk = np.append(rows["at_risk"], 0)[np.searchsorted(rows["years"], ticks)]
            for tick, count in zip(ticks, at_risk, strict=True):
                table.text(tick, level, str(count), ha="center", va="center", color=colour)
        axes.axvline(self.horizon, color=GREY, linestyle=":", linewidth=0.8)
        axes.set(ylim=(-0.02, 1.02), xlim=(-0.06 * longest, 1.06 * longest), xticks=ticks)
        axes.set(xlabel="Years of follow-up", ylabel=wrapped(self.y_title, _PLOT_HEIGHT))
        axes.tick_params(labelbottom=True)
        table.set_yticks(range(len(groups)), [str(name).split()[0].capitalize() for name in groups])
        table.set(ylim=(len(groups) - 0.5, -0.5), frame_on=False)
        table.set_title("Number at risk", loc="left")
        table.tick_params(length=0, labelbottom=False)
        figure.legend(handles, [str(name).capitalize() for name in groups], loc="outside lower center", ncols=2)
        figure.set_figheight((_PLOT_HEIGHT + table_height + 32) * MM)


class SurvivalPresentation(Presentation):
    """This presentation shows a time to an event by the curves of risk groups, and by the risks at the horizon."""

    target: TimeToEvent

    matching = (
        "For the matched C-index, whoever outlasted an event weighed in proportion to their hazard by {confounders}. "
        "These are overlap weights (Li 2018) at each event's time, from a lightly penalised Cox model of the pairs."
    )
    permuted = " under Cox models of the event and of censoring, with the weights refitted for each"
    conformal = (
        "Prediction sets at {confidence} for the event by the horizon, and for its absence, came from class-wise "
        "conformal prediction (Vovk 2005; Vovk 2012). It used the training people's held-out scores, weighed by the "
        "inverse chance of still being followed."
    )
    slopes = (
        "a logistic regression of the state at the horizon on the logit of the risk, weighted by the inverse chance "
        "of still being followed"
    )
    calls = ", whose state at the horizon was weighted by the inverse chance of still being followed"
    benefit = ", from product-limit estimates at the horizon among those above each risk"
    wrong = (
        "People whose risk most often lay on the wrong side of the cohort's were compared with the others who were "
        "known to have the same outcome at the horizon"
    )

    def headline(self, view: ContrastView) -> Iterator[str]:
        target = self.target
        curves = view.rows("survival")
        highest = curves["risk_group"].iloc[0]
        lowest = curves["risk_group"].iloc[-1]
        high, low = (_risk(curves[curves["risk_group"] == group], target.horizon) for group in (highest, lowest))
        if highest != lowest and not np.isnan([high, low]).any():
            yield (
                f"Within {years_in_words(target.horizon)}, {percent(high)} of the {highest} by score reached "
                f"{target.event}, against {percent(low)} of the {lowest}."
            )
        yield DEATH

    def performance(self, view: ContrastView) -> Iterator[ReportFigure]:
        target = self.target
        caption = (
            f"{view.primary.title}: Kaplan-Meier curves of the thirds of the held-out scores, with 95% intervals and "
            "the numbers at risk, without matching. The dotted line is the horizon."
        )
        numbers = view.rows("survival").drop(columns=["contrast", "model"])
        yield view.figure("survival", caption, numbers, SurvivalCurves(f"Share free of {target.event}", target.horizon))

    def details(self, view: ContrastView) -> Iterator[Item]:
        horizon = years_in_words(self.target.horizon)
        axes = f"Predicted risk at {horizon}", "Observed risk (Kaplan-Meier)"
        yield from calibration_figure(
            view, f"calibration at {horizon}", *axes, "one risk for all gives", "brier_of_overall_risk"
        )

    def answers(self, predictions: pd.DataFrame) -> tuple[dict[str, list[str]], str]:
        target = self.target
        observed = [
            "" if pd.isna(years) else f"{target.event if event else 'none'} after {quantity(years)} years"
            for event, years in zip(predictions["event"], predictions["years"], strict=True)
        ]
        columns = {
            "Observed": observed,
            "Score": list(map(signed, predictions["score"])),
            f"Risk within {years_in_words(target.horizon)}": list(map(percent, predictions["risk"])),
        }
        return columns, DEATH

    def who_is_wrong(self, errors: pd.DataFrame) -> str:
        target = self.target
        cases, others = (errors.loc[errors["group"] == side, "is_wrong"] for side in target.sides)
        n_lost = errors["group"].isna().sum()
        lost = f" The {n_lost} who were lost to follow-up before then cannot be judged." if n_lost else ""
        return (
            f"The model gives a lower risk than the cohort's to {cases.sum()} of the {len(cases)} who "
            f"reached {target.event} within {years_in_words(target.horizon)}, and a higher one to {others.sum()} "
            f"of the {len(others)} who did not.{lost}"
        )

    def peers(self) -> str:
        return "the others with the same outcome at the horizon"

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        target = self.target
        if target.follow_up:
            yield f"The outcome was the time to {target.event}, as the column {target.follow_up} gave it."
        else:
            yield (
                f"The outcome was the time from the start of follow-up to the first visit with {target.event}, "
                "whatever later visits showed. Others were censored at their last visit."
            )
        yield (
            "Death counted as censoring. Follow-up started at the visit whose features were used. No feature or "
            f"covariate came from a later visit, or from over {DAYS_OF_A_VISIT} days after it, but for age, site and "
            "what cannot change."
        )

    def learning(self, contrast: ContrastSummary) -> Iterator[str]:
        yield (
            "Every model learned the martingale residuals of the null model (Therneau 1990). A proportional-hazards "
            "model (Cox 1972) of its held-out scores, with Efron's handling of ties (Efron 1977), turned scores into "
            "risks."
        )

    def metrics(self, contrast: ContrastSummary) -> Iterator[str]:
        target = self.target
        yield "The C-index is Harrell's (Harrell 1982). Risk groups' curves are product-limit estimates (Kaplan 1958)."
        if "auc_at_horizon" in contrast.metrics:
            yield (
                f"The AUC (Uno 2007) and the Brier score (Graf 1999) at {years_in_words(target.horizon)} weighed each "
                "person by the inverse chance of still being followed."
            )

    def output(self, contrast: ContrastSummary, *, has_probabilities: bool) -> str:
        target = self.target
        return f"The model gives a score, and the risk of {target.event} within {years_in_words(target.horizon)}."


def _risk(curve: pd.DataFrame, horizon: float) -> float:
    columns = (curve[name].to_numpy() for name in ("years", "at_risk", "events", "event_free"))
    return SurvivalCurve(*columns).risk(horizon)
