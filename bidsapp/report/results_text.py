"""Words each question's verdict as the results section of a paper."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from bidsapp.analysis.crossvalidation import HALF
from bidsapp.analysis.summary import Summary
from bidsapp.analysis.verdict import Circularity, Comparison, Conclusion, Gain, GainConclusion, MetricValue, Ranking
from bidsapp.findings.people import GroupsDiffer, IncompletePeople, OutcomeFollows
from bidsapp.findings.saved_model import NeedsRetraining
from bidsapp.report.headline import (
    RANKINGS,
    confounded_in_words,
    flattery,
    further_allowed_for,
    no_test_reason,
    sizes_in_words,
    whole_in_words,
)
from bidsapp.report.methods import as_markdown, others_in_words
from bidsapp.report.subgroup_section import subgroup_sentences
from bidsapp.report.targets import presentation_of
from bidsapp.report.transfer_tables import held_in_words
from bidsapp.report.view import AnalysisView, ContrastView
from bidsapp.report.zone import marker_in_words, zone_in_words
from bidsapp.targets.operating_points import CALL_METRICS
from bidsapp.wording import counted, exact_percent, in_words, number, p_equals, percent, signed, signed_interval

_ABOUT_THE_PROGRAM = (IncompletePeople, NeedsRetraining)  # findings that say nothing of the result
_EVIDENCE = {Conclusion.CLEAR: "evidence", Conclusion.SUGGESTIVE: "weak evidence"}
_ADDED = {
    GainConclusion.CLEAR: "added",
    GainConclusion.SUGGESTIVE: "may have added",
    GainConclusion.NOT_SIGNIFICANT: "did not clearly add",
}
_MOST_MODELS_LISTED = 6  # of those that the user did not name


def results_of(analysis: AnalysisView) -> list[str]:
    """Return the paragraphs: the people and the checks first, and then each question's performance and comparisons."""
    simulated = ["The data were simulated."] if analysis.summary.is_simulated else []
    paragraphs = [[*simulated, flow_sentence(analysis), *finding_sentences(analysis)]]
    for view in analysis.contrasts:
        paragraphs.append([*_people(view), *_performance(view)])
        if view.verdict.matched:
            paragraphs += [
                [*_gain(view, view.verdict.gain), *_comparisons(view), *subgroup_sentences(view), *_learning(view)]
            ]
    if not analysis.contrasts:
        paragraphs[0].append("Too few people who were new to the model had a known outcome to judge it.")
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def results_markdown(analysis: AnalysisView) -> str:
    """Return the content of results.md."""
    return "\n\n".join(["# Results", *map(as_markdown, results_of(analysis))]) + "\n"


def flow_sentence(analysis: AnalysisView) -> str:
    """Say how many people there were, and how many were analysed."""
    included = set(analysis.table("cohort")["participant_id"])
    left_out = list(analysis.table("exclusions").get("participant_id", ()))
    excluded = set(left_out) - included
    n_visits = sum(person in included for person in left_out) if analysis.summary.takes_all_visits else 0
    visits = f" Those who stayed in lost {counted(n_visits, 'visit', 'visits')} to exclusions." if n_visits else ""
    done = "given to the saved model" if analysis.summary.card else "analysed"
    if not excluded:
        return f"{counted(len(included), 'person was', 'people were')} {done}, and nobody was excluded.{visits}"
    n_excluded = counted(len(excluded), "was", "were")
    return f"Of {len(included) + len(excluded)} people, {n_excluded} excluded and {len(included)} {done}.{visits}"


def tested_in_words(summary: Summary) -> str:
    """Return the sizes of the groups that each question's metrics count."""
    return "; ".join(sizes_in_words(contrast.tested) for contrast in summary.contrasts)


def finding_sentences(analysis: AnalysisView) -> list[str]:
    """Say what the checks found. The evidence is left out where it can name people."""
    findings = analysis.summary.findings
    sentences = []
    for view in analysis.contrasts:
        own = [finding for finding in findings if finding.contrast == view.summary.name]
        where = f"In {view.target.wording.question}, the" if len(analysis.contrasts) > 1 else "The"
        for kind, claim in ((GroupsDiffer, "groups differed in"), (OutcomeFollows, "outcome was associated with")):
            variables = [f"{each.title} ({p_equals(each.p_value)})" for each in own if isinstance(each, kind)]
            sentences += [f"{where} {claim} {in_words(variables)}."] if variables else []
    told = (GroupsDiffer, OutcomeFollows, *_ABOUT_THE_PROGRAM)
    titles = {view.summary.name: view.target.text for view in analysis.contrasts} if len(analysis.contrasts) > 1 else {}
    found: dict[str, list[str]] = {}
    for finding in findings:
        if not isinstance(finding, told):
            found.setdefault(finding.text, []).extend(filter(None, [titles.get(finding.contrast or "")]))
    return sentences + [text + (f" ({in_words(where)})." if where else ".") for text, where in found.items()]


def _people(view: ContrastView) -> Iterator[str]:
    summary = view.summary
    model = "the saved model" if view.analysis.summary.card else "the model"
    groups = f" ({sizes_in_words(summary.tested)})" if len(summary.tested) > 1 else ""
    yield f"For {view.target.wording.question}, {model} was tested on {sum(summary.tested.values())} people{groups}."
    ages = view.rows("demographics", variable="age")
    whose = "The" if summary.tested == summary.groups else "In the whole cohort, the"
    if len(ages) and view.target.traits.compares_groups:
        by_group = (f"{_age(own)} in {name}" for name, own in ages.groupby("class", sort=False))
        yield f"{whose} mean age was {in_words(by_group)}."
    elif len(ages):
        yield f"{whose} mean age was {_age(ages)}."
    if view.analysis.recipe and summary.n_others:
        yield f"{others_in_words(view.analysis.summary, summary, view.analysis.recipe)} and were only scored."


def _age(groups: pd.DataFrame) -> str:
    """Write the mean and the standard deviation of these rows of demographics.tsv, taken together."""
    sizes = groups["n"]
    mean = sizes @ groups["mean"] / sizes.sum()
    squares = (sizes - 1) @ groups["sd"] ** 2 + sizes @ (groups["mean"] - mean) ** 2
    return f"{number(mean, 1)} years (SD {number(math.sqrt(squares / (sizes.sum() - 1)), 1)})"


def _performance(view: ContrastView) -> Iterator[str]:
    verdict, target, matching = view.verdict, view.target, view.summary.matching
    if verdict.matched is None:
        yield from (*confounded_in_words(view), *held_in_words(view, verdict))
        return

    among = f"Among people alike in {in_words(matching.confounders)}, the" if matching.confounders else "The"
    test = f"; {p_equals(verdict.test.p_value)}, {verdict.test.n_permutations} permutations" if verdict.test else ""
    matched = f"{among} {target.scorer.main.words} was {_figure(view, verdict.matched, test)}"
    if verdict.covariates:
        yield from _added_value(view, verdict.gain)
        yield f"{matched} for covariates and features together."
    else:
        evidence = _EVIDENCE.get(verdict.conclusion, "no clear evidence")
        yield f"{matched}, which is {evidence} that the model {target.wording.claim}."
    if verdict.test is None:
        yield f"No permutation test is reported, as {no_test_reason(view.summary)}."
    elif not verdict.test.can_be_significant:
        yield "That rests on the interval, since so few permutations cannot give a significant p."
    others = [
        metric for metric in view.shown_metrics if metric.name in verdict.metrics.keys() - {verdict.matched.metric}
    ]
    if figures := _figures(view, [verdict.metrics[metric.name] for metric in others if metric.is_matched]):
        yield f"The {figures}."
    plain = [verdict.metrics[metric.name] for metric in others if not metric.is_matched]
    if matching.confounders:
        yield f"Matching left the equivalent of {sizes_in_words(matching.effective_sizes)}."
        yield f"Without matching, the {_figures(view, plain)}."
    else:
        yield f"The {_figures(view, [figure for figure in plain if figure != verdict.plain])}."
        yield "No age, sex or site was known, so none was allowed for."
    if matching.confounders and not view.analysis.summary.knows_age:
        yield "The ages were unknown, so age may explain this result."
    yield from presentation_of(target).results(view)
    yield from (*_points(view), *zone_in_words(view, "95% CI "), *marker_in_words(view))
    yield from _calibration(view)
    yield from held_in_words(view, verdict)
    yield from _without_scores(view, verdict.circularity)


def _figure(view: ContrastView, figure: MetricValue, remark: str = "") -> str:
    written = view.target.scorer.metric(figure.metric).written
    return f"{written(figure.value)} (95% CI {written(figure.ci_low)} to {written(figure.ci_high)}{remark})"


def _figures(view: ContrastView, figures: Iterable[MetricValue]) -> str:
    """List metrics as in "AUC was 0.80 (...) and the accuracy 0.70 (...)"."""
    clauses = [(_name(view, figure), _figure(view, figure)) for figure in figures]
    return in_words(
        f"the {name} {value}" if place else f"{name} was {value}" for place, (name, value) in enumerate(clauses)
    )


def _name(view: ContrastView, figure: MetricValue) -> str:
    """Name a figure's metric. Without confounders, nothing is called matched."""
    metric = view.target.scorer.metric(figure.metric)
    return (metric if view.summary.matching.confounders else view.target.scorer.metric(metric.plain_name)).words


def _difference(difference: MetricValue) -> str:
    return f"difference {signed(difference.value)}, 95% CI {signed_interval(difference.ci_low, difference.ci_high)}"


def _points(view: ContrastView) -> Iterator[str]:
    for point in view.summary.points:
        shares = {
            row.metric: f"{percent(row.value)} (95% CI {percent(row.ci_low)} to {percent(row.ci_high)})"
            for row in view.rows("calls", aim=point.aim.metric).itertuples()
        }
        yield (
            f"At a threshold that was set in training for {point.aim}, the sensitivity was {shares['sensitivity']} "
            f"and the specificity {shares['specificity']}, without matching."
        )
        prevalence = view.summary.prevalence
        suffix = "_at_prevalence" if prevalence else ""
        values = [
            f"{CALL_METRICS[name]} of {shares[name + suffix]}" for name in ("ppv", "npv") if name + suffix in shares
        ]
        where = f"At a prevalence of {exact_percent(prevalence)}" if prevalence else "In this cohort"
        yield f"{where}, that gave a {' and an '.join(values)}."


def _calibration(view: ContrastView) -> Iterator[str]:
    slopes = view.rows("slopes", model=view.primary.name, metric="slope")
    figures = [
        f"{number(row.value)} (95% CI {number(row.ci_low)} to {number(row.ci_high)})"
        + f" for {row.outcome}" * (len(slopes) > 1)
        for row in slopes.itertuples()
    ]
    if figures:
        yield f"The calibration slope was {in_words(figures)}."


def _without_scores(view: ContrastView, circularity: Circularity | None) -> Iterator[str]:
    if circularity is None:
        return
    for inputs, names in (("covariates", circularity.covariates), ("features", circularity.scores)):
        if names:
            yield f"The {inputs} included what helps define the diagnosis ({in_words(names)}), which is circular."
    if circularity.without:
        doubt = f", which is no clear evidence that the rest {view.target.wording.claim}"
        figure = _figures(view, [circularity.without])
        opening = "Without that and the covariates" if view.verdict.covariates else "Without that"
        yield f"{opening}, the {figure}{'' if circularity.is_clear_without else doubt}."


def _added_value(view: ContrastView, gain: Gain | None) -> Iterator[str]:
    """Say what the features add to the covariates that the primary model holds."""
    if gain is None:
        return
    subject, covariates = "imaging" if gain.is_imaging else "the features", view.verdict.covariates
    yield (
        f"Given {in_words([*covariates, *further_allowed_for(view)])}, {subject} {_ADDED[gain.conclusion]} information "
        f"({p_equals(gain.p_value)})."
    )
    yield (
        f"Among all people, the {view.target.scorer.gain.words} was {_figure(view, gain.baseline)} for "
        f"{in_words(covariates)} alone, and {_figure(view, gain.combined)} for the model, which held {subject} as well "
        f"({_difference(gain.difference)}{flattery(gain, 'the covariates')})."
    )


def _gain(view: ContrastView, gain: Gain | None) -> Iterator[str]:
    baseline = view.summary.model("baseline")
    if baseline is None or gain is None or view.verdict.covariates:
        return
    subject = "imaging" if gain.is_imaging else "the features"
    if view.summary.model("without_scores"):
        subject += " other than test scores"
    covariates = in_words(map(view.analysis.summary.title_of, baseline.blocks))
    yield (
        f"Among all people, the {view.target.scorer.gain.words} was {_figure(view, gain.baseline)} for a baseline "
        f"model of {covariates}, and {_figure(view, gain.combined)} with {subject} as well "
        f"({_difference(gain.difference)}{flattery(gain)})."
    )
    yield f"Given those variables, {subject} {_ADDED[gain.conclusion]} information ({p_equals(gain.p_value)})."


def _comparisons(view: ContrastView) -> Iterator[str]:
    """Report each part that the user named, and the best of the recipe's other models."""

    def evidence(comparison: Comparison) -> str:
        adjusted = "" if comparison.is_named_part else "adjusted "
        return f"{_difference(comparison.difference)}, {adjusted}{p_equals(comparison.p_value)}"

    for part in view.verdict.parts:
        yield (
            f'With "{part.title}" alone, the {_figures(view, [part.figure])}, which was {RANKINGS[part.ranking]} '
            f"{whole_in_words(view)} ({evidence(part)})."
        )
    others = [comparison for comparison in view.verdict.comparisons if not comparison.is_named_part]
    if not others:
        return
    n_better, n_worse = (
        sum(other.ranking is ranking for other in others) for ranking in (Ranking.BETTER, Ranking.WORSE)
    )
    yield (
        f"Of {counted(len(others), 'comparison model', 'comparison models')}, {n_better or 'none'} did clearly better "
        f"than {view.reference_in_words}, and {n_worse or 'none'} clearly worse."
    )
    best = sorted(others, key=lambda other: -other.difference.value)[:_MOST_MODELS_LISTED]
    metric = view.target.scorer.metric(best[0].figure.metric)
    figures = in_words(
        f'{metric.written(other.figure.value)} for "{other.title}" ({evidence(other)})' for other in best
    )
    opening = "The" if len(best) == len(others) else f"For the best {len(best)}, the"
    yield f"{opening} {_name(view, best[0].figure)} was {figures}."


def _learning(view: ContrastView) -> Iterator[str]:
    curve = view.rows("learning")
    if len(curve):
        half, whole = curve[curve["training_share"] == HALF].iloc[0], curve.iloc[-1]
        yield (
            f"Training on {whole.n_training} people in place of {half.n_training} changed the "
            f"{view.target.scorer.metric(whole.metric).words} by {signed(half.gain)} "
            f"(95% CI {signed_interval(half.gain_low, half.gain_high)})."
        )
