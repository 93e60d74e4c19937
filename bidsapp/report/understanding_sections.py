"""The parts of a contrast's chapter that go beyond the metrics: decisions, who is wrong, and the learning curve."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import pandas as pd

from bidsapp.analysis.crossvalidation import HALF
from bidsapp.analysis.error_tables import FEWEST_COMPARED
from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.report.charts import Axis, Lines
from bidsapp.report.pages import Item, Section, Table, interval_cell
from bidsapp.report.targets import presentation_of
from bidsapp.report.view import ContrastView
from bidsapp.report.zone import marker_in_words, why_no_marker, zone_in_words, zone_table
from bidsapp.targets.operating_points import CALL_METRICS, has_zone
from bidsapp.wording import exact_percent, in_words, p_equals, p_text, percent, quantity, signed, signed_interval

_ALL = "Treat all"
_NONE = "Treat none"
_MOST_NAMED = 5  # people, and traits
SMALL_GAIN = 0.02  # in the headline's metric


def decision_section(view: ContrastView) -> Section:
    """Return the section on the operating points and the decision curve."""
    calls: list[Item] = [*_points_table(view), *zone_table(view), *marker_in_words(view), *why_no_marker(view)]
    return Section("Decisions", [*calls, *_decision_curve(view)])


def points_in_words(view: ContrastView) -> Iterator[str]:
    """Say what the one call achieved, and how to make it by hand."""
    yield from zone_in_words(view) if has_zone(view.summary.points) else _point_in_words(view)
    yield from marker_in_words(view)


def _point_in_words(view: ContrastView) -> Iterator[str]:
    card = view.analysis.summary.card
    trained_on = card.asked.sides if card else view.target.sides
    prevalence = view.summary.prevalence
    for point in view.summary.points:
        assert trained_on and view.target.sides
        cases, controls = view.target.sides
        shares = {
            row.metric: f"{percent(row.value)} ({percent(row.ci_low)} to {percent(row.ci_high)})"
            for row in view.rows("calls", aim=point.aim.metric).itertuples()
        }
        suffix = "_at_prevalence" if prevalence else ""
        values = [f"{CALL_METRICS[name]} {shares[name + suffix]}" for name in ("ppv", "npv") if name + suffix in shares]
        where = f"At a prevalence of {exact_percent(prevalence)}" if prevalence else "In this cohort"
        # A saved model keeps its threshold at another horizon.
        among = "" if trained_on == view.target.sides else f" (for {trained_on[0]})"
        yield (
            f"A threshold set in training for {point.aim}{among} finds {shares['sensitivity']} of {cases} and clears "
            f"{shares['specificity']} of {controls}, without matching. {where} that gives {in_words(values)}."
        )


def _benefit_in_words(view: ContrastView) -> str:
    """Describe the thresholds at which the primary model beats the simpler choices."""
    own = view.rows("benefit", model=view.primary.name).set_index("threshold")
    best_rival = own["net_benefit_of_treating_all"].clip(lower=0)
    rivals = ["treating all", "treating none"]
    baseline = view.summary.without_features
    if baseline and len(view.rows("benefit", model=baseline.name)):
        best_rival = best_rival.clip(view.rows("benefit", model=baseline.name).set_index("threshold")["net_benefit"])
        rivals.append("the covariates alone" if view.summary.covariates else "the baseline")
    is_ahead = own["net_benefit"] > best_rival + 1e-6
    runs = [list(run) for ahead, run in groupby(own.index, is_ahead.get) if ahead]
    if not runs:
        return f"At no threshold does the model have a higher net benefit than the best of {in_words(rivals)}."
    longest = max(runs, key=len)
    span = f"{'from' if len(longest) > 1 else 'at'} {' to '.join(map(percent, sorted({longest[0], longest[-1]})))}"
    if len(runs) > 1:
        span = f"in {len(runs)} separate ranges, the longest {span}"
    return (
        f"The model is ahead of {in_words(rivals)} at {is_ahead.sum()} of {len(own)} thresholds, {span}. "
        "The curves have no intervals, so a small lead may be chance."
    )


def _cases(view: ContrastView) -> str:
    assert view.target.sides
    return view.target.sides[0]


def _points_table(view: ContrastView) -> Iterator[Table]:
    if not view.summary.points:
        return
    titles = dict(CALL_METRICS)
    if view.summary.prevalence:
        where = f"at {exact_percent(view.summary.prevalence)}"
        titles |= {f"{name}_at_prevalence": f"{CALL_METRICS[name]} {where}" for name in ("ppv", "npv")}
    rows = []
    for point in view.summary.points:
        cells = [interval_cell(view.row("calls", aim=point.aim.metric, metric=name)) for name in titles]
        rows.append([str(point.aim), *cells])
    source = "The threshold is the saved model's." if view.analysis.summary.card else "Each fold learned its own."
    note = (
        f"Under each value is its 95% interval. Cases are {_cases(view)}. {source} PPV and NPV hold at this cohort's "
        f"share of cases{', but for the last two' if view.summary.prevalence else ''}."
    )
    yield Table(f"{view.primary.title}: calls at a threshold, without matching", ["Aim", *titles.values()], rows, note)


def _decision_curve(view: ContrastView) -> Iterator[Item]:
    curves = view.rows("benefit")
    if curves.empty:
        if view.target.traits.uses_classifiers and view.target.sides:
            yield f"{view.primary.title} gives no probabilities, and so has no calibration and no decision curve."
        return
    own = curves[curves["model"] == view.primary.name]
    treat_all = own.assign(model_title=_ALL, net_benefit=own["net_benefit_of_treating_all"])
    numbers = pd.concat([view.with_titles(curves), treat_all, own.assign(model_title=_NONE, net_benefit=0.0)])
    prevalence = own["prevalence"].iloc[0]
    chart = Lines(
        Axis("threshold", "Risk at which one would act", (0, 1)),
        Axis("net_benefit", "Net benefit", (-0.2 * prevalence, prevalence)),
        by="model_title",
        references=(_ALL, _NONE),
    )
    share = exact_percent(prevalence) if view.summary.prevalence else f"{percent(prevalence)}, as in this cohort"
    caption = (
        f"Decision curves of held-out people, without matching, where the share of {_cases(view)} is {share}. Net "
        "benefit is the cases found per person, less the false alarms weighed by the odds of the risk."
    )
    if view.summary.repeats > 1:
        caption += f" The curves pool the predictions of all {view.summary.repeats} repeats."
    yield view.figure("benefit", caption, numbers[["model_title", "threshold", "net_benefit"]], chart)
    advice = ""
    if view.target.traits.takes_prevalence and not view.summary.prevalence:
        advice = " Where the disease is rarer than in this cohort, the curves need to be drawn for that prevalence."
    yield _benefit_in_words(view) + advice


def error_section(view: ContrastView) -> Section:
    """Return the section on who is wrong, which has two paragraphs and the folded tables behind them."""
    errors = view.rows("errors")
    if errors.empty:
        return Section("")
    worst = errors.loc[errors["is_wrong"], "participant_id"].head(_MOST_NAMED)
    who = presentation_of(view.target).who_is_wrong(errors)
    items: list[Item] = [who]
    if len(worst):
        items = [f"{who} It does worst for {in_words(worst)}.", shared_in_words(view), *_traits_table(view)]
    return Section("Who is wrong", [*items, _people_table(view, errors)])


def shared_in_words(view: ContrastView) -> str:
    """Say what the people whom the primary model gets wrong share, or that they share nothing."""
    traits = view.rows("traits")
    if traits.empty:
        return (
            f"What they share was not tested. That takes {FEWEST_COMPARED} who are wrong and {FEWEST_COMPARED} like "
            "them who are not, with a covariate in which they vary."
        )
    peers = presentation_of(view.target).peers()
    allowing = f"allowing for the {len(traits)} comparisons" if len(traits) > 1 else "in the one comparison"
    groups = view.rows("errors")["group"].dropna().unique()
    untested = [group for group in groups if group not in set(traits["group"])]
    too_few = f" Among {in_words(untested)}, too few could be compared." if untested else ""
    found = traits[traits["p_adjusted"] <= SIGNIFICANCE]
    if found.empty:
        return (
            f"They share nothing that was looked at: {allowing}, they do not clearly differ from {peers} in "
            f"{in_words(traits['trait'].unique(), 'or')}. A small difference could have been missed.{too_few}"
        )
    sentences = [f"They differ from {peers}, {allowing}."]
    for group, rows in found.groupby("group", sort=False):
        differences = [
            f"{_trait(row)} ({_mean(row, row.mean_wrong)} against {_mean(row, row.mean_others)}, "
            f"{p_equals(row.p_adjusted)})"
            for row in rows.head(_MOST_NAMED).itertuples()
        ]
        more = [f"{len(rows) - _MOST_NAMED} more"] if len(rows) > _MOST_NAMED else []
        subject = f"Among {group}, they" if len(groups) > 1 else "They"
        sentences.append(f"{subject} do so in {in_words([*differences, *more])}.")
    return f"{' '.join(sentences)}{too_few} This shows no cause, and whatever the model goes by will differ too."


def _trait(row: Any) -> str:
    return row.trait if pd.isna(row.level) else f"{row.trait}: {row.level}"


def _mean(row: Any, value: float) -> str:
    return quantity(value) if pd.isna(row.level) else percent(value)


def _traits_table(view: ContrastView) -> Iterator[Table]:
    traits = view.rows("traits")
    rows = [
        [
            _trait(row),
            row.group,
            (_mean(row, row.mean_wrong), f"of {row.n_wrong}"),
            (_mean(row, row.mean_others), f"of {row.n_others}"),
            p_text(row.p_adjusted),
        ]
        for row in traits.itertuples()
    ]
    note = f"Means or shares, against {presentation_of(view.target).peers()}. p allows for all rows."
    if view.summary.n_families:
        note += " One person of each family counts."
    if rows:
        columns = ["Trait", "Among", "Wrong", "Others", "Adjusted p"]
        yield Table("What those who are wrong share", columns, rows, note, is_folded=True, is_sortable=True)


def _people_table(view: ContrastView, errors: pd.DataFrame) -> Table:
    answers, note = presentation_of(view.target).answers(errors)
    if view.analysis.summary.card:
        # A bare class or probability here could contradict the person's page, which may give neither.
        recorded, *others = answers
        answers = {title: answers[title] for title in (recorded, *others) if title == recorded or "Score" in title}
        note = "This judges the model's scores. Each person's answer is in the chapter Scores."
    columns = {"Participant": errors["participant_id"].tolist(), **answers}
    if "wrong_share" in errors:
        columns["Wrong in"] = list(map(percent, errors["wrong_share"]))
    else:
        columns["Error"] = list(map(quantity, errors["error"]))
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    caption = f"{view.primary.title}: the held-out predictions of all {len(rows)} people, worst first"
    note = f"Each row sums up a person's visits and repeats. {note}".strip()
    return Table(caption, list(columns), rows, note, is_folded=True, is_sortable=True)


def learning_section(view: ContrastView) -> Section:
    """Return the section on the learning curve, which is empty if there is none."""
    curve = view.rows("learning")
    if curve.empty:
        return Section("")
    title = view.target.scorer.metric(curve["metric"].iloc[0]).title
    chart = Lines(
        Axis("n_training", "People in the training set"),
        Axis("value", title),
        style="joined points",
        band=("ci_low", "ci_high"),
        level=view.target.scorer.chance,
    )
    caption = (
        f"{view.primary.title}: learning curve, with 95% intervals. Every point is from the same held-out people. "
        "The dotted line is chance."
    )
    numbers = curve[["n_training", "value", "ci_low", "ci_high"]]
    items: list[Item] = [*learning_in_words(view), view.figure("learning", caption, numbers, chart)]
    if n_fits := curve["fits_not_as_planned"].iloc[:-1].sum():
        items.append(f"Of the fits to fewer people, {n_fits} fell back, separated the classes or did not converge.")
    return Section("Would more people help?", items)


def learning_in_words(view: ContrastView) -> list[str]:
    """Say what the last doubling of the training set gave, if there is a curve. Nothing is extrapolated."""
    curve = view.rows("learning")
    if curve.empty:
        return []
    half = curve[curve["training_share"] == HALF].iloc[0]
    whole = curve.iloc[-1]
    if half.gain_low > 0:
        verdict = "More people would probably help, though the curve cannot say how much"
    elif half.gain_high < SMALL_GAIN and whole.ci_low > view.target.scorer.chance:
        verdict = "The learning curve has levelled off, so more people like these would probably add little"
    else:
        verdict = "The learning curve cannot tell whether more people would help"
    return [
        f"{verdict}: training on {whole.n_training} in place of {half.n_training} changed the "
        f"{view.target.scorer.metric(whole.metric).words} by {signed(half.gain)} "
        f"({signed_interval(half.gain_low, half.gain_high)})."
    ]
