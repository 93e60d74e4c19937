"""The report's figures, tables and sentences for a time to an event."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bidsapp.analysis.subgroups import ALL_AGES
from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.clinical.joins import DAYS_OF_A_VISIT
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.report.charts import LINE_MM, Axis, Lines, wrapped
from bidsapp.report.figure_files import BLUE, GREY, MM, RED, Chart
from bidsapp.report.pages import Item, ReportFigure, Table
from bidsapp.report.targets.general import Presentation, calibration_figure
from bidsapp.report.view import ContrastView, metric_cell
from bidsapp.stats.survival import CENSORED, COMPETING, EVENT, IncidenceCurve
from bidsapp.targets import TimeToEvent
from bidsapp.targets.survival.scoring import RISK_GROUPS
from bidsapp.wording import in_words, percent, quantity, signed, years_in_words

_LOOKS = dict(zip(RISK_GROUPS, ((RED, "-"), ("#444444", "--"), (BLUE, "-.")), strict=True))
_PLOT_HEIGHT = 56  # mm


def meaning_of_risks(target: TimeToEvent) -> str:
    """Say what the risks are the chances of."""
    if target.competing:
        return f"A risk is the chance of {target.event} before {target.competing}."
    cause = "Death counts as censoring" if target.competing_option else "No death is recorded in the training study"
    return (
        f"{cause}, so these are risks for someone who stays alive. Where many die first, fewer will ever reach "
        f"{target.event}."
    )


@dataclass(frozen=True)
class IncidenceCurves(Chart):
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
            share, high, low = (np.append(0, 1 - rows[column]) for column in ("event_free", "ci_low", "ci_high"))
            handles += axes.step(years, share, where="post", color=colour, linestyle=dashes, linewidth=1.3)
            axes.fill_between(years, low, high, step="post", color=colour, alpha=0.13, linewidth=0)
            at_risk = np.append(rows["at_risk"], 0)[np.searchsorted(rows["years"], ticks)]
            for tick, count in zip(ticks, at_risk, strict=True):
                table.text(tick, level, str(count), ha="center", va="center", color=colour)
        axes.axvline(self.horizon, color=GREY, linestyle=":", linewidth=0.8)
        top = np.clip(1 - numbers["ci_low"].min(), 0.1, 1)
        axes.set(ylim=(-0.02 * top, 1.02 * top), xlim=(-0.06 * longest, 1.06 * longest), xticks=ticks)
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
    permuted = " under a Cox model of each way in which follow-up ended, with the weights refitted for each"
    conformal = (
        "Prediction sets at {confidence} for the event by the horizon, and for its absence, came from class-wise "
        "conformal prediction (Vovk 2005; Vovk 2012). It used the training people's held-out scores, weighed by the "
        "inverse chance of still being followed. A set ruled a state out only if the risk agreed."
    )
    slopes = (
        "a logistic regression of the state at the horizon on the logit of the risk, weighted by the inverse chance "
        "of still being followed"
    )
    calls = ", whose state at the horizon was weighted by the inverse chance of still being followed"
    benefit = ", from the cumulative incidence at the horizon among those above each risk"
    wrong = (
        "People whose risk most often lay on the wrong side of the cohort's were compared with the others who were "
        "known to have the same outcome at the horizon"
    )

    def headline(self, view: ContrastView) -> Iterator[str]:
        target = self.target
        everyone = view.rows("ages", ages=ALL_AGES).dropna()
        rates = [
            f"{_with_interval(row.observed_share, row.ci_low, row.ci_high, is_first=not position)} within "
            + years_in_words(row.horizon)
            for position, row in enumerate(everyone.itertuples())
        ]
        if rates:
            yield f"The share who reached {target.event} was {in_words(rates)}."
        curves = dict(list(view.rows("survival").groupby("risk_group", sort=False)))
        ends = {group: _incidence(curves[group], target.horizon) for group in (next(iter(curves)), [*curves][-1])}
        if len(ends) == 2 and not np.isnan([*ends.values()]).any():
            high, low = (f"{_with_interval(*figures)} in the {group}" for group, figures in ends.items())
            yield f"Within {years_in_words(target.horizon)}, it was {high} by score, and {low}."
        yield meaning_of_risks(target)

    def performance(self, view: ContrastView) -> Iterator[ReportFigure]:
        target = self.target
        before = f" before {target.competing}" if target.competing else ""
        caption = (
            f"{view.primary.title}: the cumulative incidence of {target.event}{before} in thirds of the held-out "
            "scores, with 95% intervals and the numbers at risk, without matching. The dotted line is the horizon."
        )
        numbers = view.rows("survival").drop(columns=["contrast", "model"])
        yield view.figure("survival", caption, numbers, IncidenceCurves(f"Share with {target.event}", target.horizon))

    def details(self, view: ContrastView) -> Iterator[Item]:
        horizon = years_in_words(self.target.horizon)
        axes = f"Predicted risk at {horizon}", "Observed cumulative incidence"
        yield from calibration_figure(
            view, f"calibration at {horizon}", *axes, "one risk for all gives", "brier_of_overall_risk"
        )
        yield from self._by_age(view)
        if len(self.target.horizons) > 1:
            yield from self._over_time(view)

    def _by_age(self, view: ContrastView) -> Iterator[Table]:
        ages = view.rows("ages")
        if len(ages) and (ages["ages"] != ALL_AGES).any():
            ages = ages.sort_values("horizon", kind="stable")
            rows = [
                [str(name).capitalize(), own["n"].iloc[0], *map(_risk_against_share, own.itertuples())]
                for name, own in ages.groupby("ages", sort=False)
            ]
            columns = ["Age", "People", *(f"Within {years_in_words(years)}" for years in ages["horizon"].unique())]
            note = "Each mean risk stands above the share that was observed, which has its 95% interval."
            yield Table("Calibration by age", columns, rows, note)

    def _over_time(self, view: ContrastView) -> Iterator[Item]:
        """Yield the primary model's AUCs and Brier score at each horizon, as a table and a figure."""
        scorer, horizons = self.target.scorer, sorted(self.target.horizons)
        found = {row.metric: row for row in view.rows("metrics", model=view.primary.name).itertuples()}
        titles = ["AUC of the score", "Brier score", "AUC of the risk"]
        rows = [
            [
                years_in_words(years),
                *(metric_cell(metric, found.get(metric.name)) for metric in scorer.metrics_at(years)),
            ]
            for years in horizons
        ]
        yield Table("Over time", ["Within", *titles], rows, "Under each value is its 95% interval.")
        numbers = pd.DataFrame(
            (title, years, found[metric.name].value, found[metric.name].ci_low, found[metric.name].ci_high)
            for years in horizons
            for title, metric in zip(titles, scorer.metrics_at(years), strict=True)
            if metric.name in found
        )
        if len(numbers):
            numbers = numbers.set_axis(["metric", "horizon", "value", "ci_low", "ci_high"], axis=1)
            axes = Axis("horizon", "Horizon (years)"), Axis("value", "AUC or Brier score", (0, 1))
            chart = Lines(*axes, by="metric", band=("ci_low", "ci_high"))
            caption = f"{view.primary.title}: the AUC and the Brier score at each horizon, with 95% intervals."
            yield view.figure("horizons", caption, numbers, chart)

    def answers(self, predictions: pd.DataFrame) -> tuple[dict[str, list[str]], str]:
        target = self.target
        endings = {CENSORED: "none", EVENT: target.event, COMPETING: target.competing}
        observed = [
            "" if pd.isna(years) else f"{endings[event]} after {quantity(years)} years"
            for event, years in zip(predictions["event"], predictions["years"], strict=True)
        ]
        columns = {
            "Observed": observed,
            "Score": list(map(signed, predictions["score"])),
            f"Risk within {years_in_words(target.horizon)}": list(map(percent, predictions["risk"])),
        }
        return columns, ""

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
        if target.competing:
            yield f"The analysis treated {target.competing} before {target.event} as a competing event."
        else:
            yield "Death counted as censoring."
        yield (
            "Follow-up started at the visit whose features were used. No feature or "
            f"covariate came from a later visit, or from over {DAYS_OF_A_VISIT} days after it, but for age, site and "
            "what cannot change."
        )

    def learning(self, contrast: ContrastSummary) -> Iterator[str]:
        yield "Every model learned the martingale residuals of the null model (Therneau 1990)."
        yield from self.probabilities(contrast.risk_covariates)
        yield "Intervals of risks allow for the errors of the hazards, of the coefficients and of the score itself."

    def probabilities(self, covariates: Sequence[str]) -> Iterator[str]:
        inputs = in_words(["the held-out training scores", *(covariate_spec(name).title for name in covariates)])
        yield (
            f"A proportional-hazards model (Cox 1972) of {inputs}, with Efron's handling of ties (Efron 1977), turned "
            "scores into risks."
        )
        if self.target.competing:
            yield (
                f"A second such model, of {self.target.competing}, made these absolute risks from the two "
                "cause-specific hazards (Benichou 1990)."
            )

    def metrics(self, contrast: ContrastSummary) -> Iterator[str]:
        target = self.target
        if target.competing:
            yield (
                "The C-index (Harrell 1982) and any hazard ratios are those of the cause-specific hazard. Curves and "
                "observed risks are cumulative incidences (Aalen 1978)."
            )
        else:
            yield (
                "The C-index is Harrell's (Harrell 1982). Curves and observed risks are product-limit estimates "
                "(Kaplan 1958)."
            )
        if "auc_at_horizon" in contrast.metrics:
            controls = f", and counted {target.competing} as no event (Blanche 2013)" if target.competing else ""
            yield (
                f"The AUC (Uno 2007) and the Brier score (Graf 1999) at {self._horizons} weighed each person by the "
                f"inverse chance of still being followed{controls}."
            )

    def output(self, contrast: ContrastSummary, *, has_probabilities: bool) -> str:
        return f"The model gives a score, and the risk of {self.target.event} within {self._horizons}."

    @property
    def _horizons(self) -> str:
        *earlier, last = sorted(self.target.horizons)
        return in_words([*(f"{years:g}" for years in earlier), years_in_words(last)])


def _incidence(rows: pd.DataFrame, horizon: float) -> list[float]:
    """Return the incidence at the horizon with its interval, from one group's rows of survival.tsv."""
    counts = rows.reindex(columns=["years", "at_risk", "events", "competing_events"], fill_value=0)
    curve = IncidenceCurve(*counts.to_numpy(dtype=float).T)
    lows, highs = curve.interval()
    risk, low, high = (curve.at(horizon, values) for values in (curve.incidence, lows, highs))
    return [risk, low, high or highs[0]]  # before anyone's follow-up has ended, the first limit holds


def _risk_against_share(row: Any) -> tuple[str, str]:
    is_known = pd.notna(row.observed_share)
    observed = _with_interval(row.observed_share, row.ci_low, row.ci_high) if is_known else "for too short a time"
    return percent(row.predicted_share), f"observed {observed}"


def _with_interval(share: float, low: float, high: float, *, is_first: bool = False) -> str:
    return f"{percent(share)} ({'95% interval ' if is_first else ''}{percent(low)} to {percent(high)})"
