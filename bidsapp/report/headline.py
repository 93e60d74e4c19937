"""Puts each question's verdict on the first screen: one sentence, a small table, and what a reader must know beside."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.analysis.verdict import Circularity, Conclusion, Gain, GainConclusion, Ranking, Verdict
from bidsapp.cohort.criteria import criteria_in_words
from bidsapp.findings.base import SIGNIFICANCE, Finding
from bidsapp.recipes.building import Part, names_of_scores
from bidsapp.report.pages import Table
from bidsapp.report.targets import presentation_of
from bidsapp.report.transfer_tables import held_in_words
from bidsapp.report.understanding_sections import learning_in_words, points_in_words
from bidsapp.report.view import AnalysisView, ContrastView, metric_cell
from bidsapp.wording import estimate, in_words, interval, p_equals, signed, signed_interval

RANKINGS = {Ranking.BETTER: "better than", Ranking.WORSE: "worse than", Ranking.UNCLEAR: "not clearly different from"}
_CLAIMS = {Conclusion.CLEAR: "The model", Conclusion.SUGGESTIVE: "Weak evidence that the model"}
# What is said of imaging, and of other features.
_GAINS = {
    GainConclusion.CLEAR: ("Imaging adds", "The features add"),
    GainConclusion.SUGGESTIVE: ("Imaging may add", "The features may add"),
    GainConclusion.NOT_SIGNIFICANT: ("Imaging does not clearly add", "The features do not clearly add"),
}
_ODDLY_LOW = 0.05  # below chance, where a reader would wonder at the baseline's figure
_MOST_CONFOUNDERS_NAMED = 4  # in the verdict; the table's note names them all


@dataclass(frozen=True)
class Headline:
    """Holds one question's card on the first screen."""

    anchor: str
    title: str
    people: str
    is_positive: bool
    verdict: str
    sentences: list[str]
    table: Table


@dataclass(frozen=True)
class ShownFinding:
    """Holds one finding's line on the first screen."""

    text: str
    evidence: str
    advice: str


def headline_of(view: ContrastView) -> Headline:
    """Return one question's verdict in words, with its table and the sentences that qualify it."""
    verdict = view.verdict
    presentation = presentation_of(view.target)
    if verdict.matched is None:
        main, sentences = confounded_in_words(view), []
    else:
        main = [
            _added_value(view, verdict.gain) if verdict.covariates else _claim(view),
            *presentation.conclusions(view),
        ]
        if not view.analysis.summary.knows_age:
            main.append("The ages are unknown, so age may explain this result.")
        values = {name: metric.value for name, metric in verdict.metrics.items()}
        # The sensitivity at a threshold that the user asked for is the one that counts.
        in_plain_words = [*points_in_words(view)] or [view.target.wording.in_plain_words(values)]
        sentences = [
            " ".join([*in_plain_words, *presentation.headline(view)]),
            *(_given(view) if verdict.covariates else _gain(view, verdict.gain)),
            *_without_scores(view, verdict.circularity),
            *_rivals(view, verdict),
            *learning_in_words(view),
            " ".join([*_design(view), *_limits(view)]),
        ]
    return Headline(
        view.anchor,
        view.target.wording.title,
        sizes_in_words(view.summary.tested),
        verdict.is_clear,
        " ".join([*main, *held_in_words(view, verdict)]),
        list(filter(None, sentences)),
        _table(view),
    )


def plain_headlines(analysis: AnalysisView) -> list[str]:
    """Return each question's verdict as one line of text."""
    return [f"{headline.title}: {headline.verdict}" for headline in map(headline_of, analysis.contrasts)]


def findings_of(summary: Summary) -> list[ShownFinding]:
    """Return each finding once, with the evidence of the first contrast in which it arose."""
    by_topic: dict[tuple[str, ...], list[Finding]] = {}
    for finding in summary.findings:
        by_topic.setdefault(finding.topic, []).append(finding)
    titles = {contrast.name: contrast.target.wording.title for contrast in summary.contrasts}
    shown = []
    for first, *others in by_topic.values():
        where = f"{titles[first.contrast]}: " if len(titles) > 1 and first.contrast in titles else ""
        elsewhere = [titles[other.contrast] for other in others if other.contrast in titles]
        also = f"; also in {in_words(elsewhere)}" if elsewhere else ""
        shown.append(ShownFinding(first.text, where + first.evidence + also, first.advice))
    return shown


def sizes_in_words(sizes: Mapping[str, float]) -> str:
    """Return the groups' sizes, as in "20 AD and 30 CN"."""
    return in_words(f"{size:.0f} {group}" for group, size in sizes.items() if size)


def confounded_in_words(view: ContrastView) -> list[str]:
    """Say why there is no matched figure, where too few people are alike."""
    matching, subject = view.summary.matching, view.target.wording.subject
    confounders = in_words(matching.inseparable_from or matching.confounders)
    return [
        f"{subject[0].upper()}{subject[1:]} cannot be told apart from {confounders}: too few people are alike.",
        f"The plain {view.target.scorer.main.words} of {estimate(view.verdict.plain.value)} may measure nothing but "
        f"{confounders}, so this study shows nothing about the disease, and there is no p value.",
    ]


def no_test_reason(contrast: ContrastSummary) -> str:
    """Say why there is no p value."""
    return contrast.permutation_note or "the permutations have not ended yet"


def whole_in_words(view: ContrastView) -> str:
    """Return what a sentence calls the model against which a named part is set."""
    return "all the features" if view.summary.covariates else "the whole model"


def flattery(gain: Gain, without: str = "the baseline") -> str:
    """Return the end of a sentence on the size of a gain that luck has raised. Other gains need none."""
    return f", which is overstated, as {without} fell below chance" if gain.is_flattered else ""


def _claim(view: ContrastView) -> str:
    verdict, target = view.verdict, view.target
    matched, confounders = verdict.matched, view.summary.matching.confounders
    assert matched
    if len(confounders) > _MOST_CONFOUNDERS_NAMED:
        named = confounders[: _MOST_CONFOUNDERS_NAMED - 1]
        confounders = [*named, f"{len(confounders) - len(named)} other respects"]
    return (
        f"{_CLAIMS.get(verdict.conclusion, 'No clear evidence that the model')} {target.wording.claim}: "
        f"{target.scorer.main.words} {estimate(matched.value)} "
        f"(95% interval {interval(matched.ci_low, matched.ci_high)})"
        + (f" among people alike in {in_words(confounders)}" if confounders else "")
        + (f", {p_equals(verdict.test.p_value)}." if verdict.test else ".")
    )


def _added_value(view: ContrastView, gain: Gain | None) -> str:
    """Word the verdict on a model that holds covariates, which is about what the features add to them."""
    covariates, scorer = in_words(view.verdict.covariates), view.target.scorer
    if gain is None:
        return f"These people cannot show whether the features add to {covariates}."
    difference, those = gain.difference, covariates if len(view.verdict.covariates) == 1 else "those"
    return (
        f"{_GAINS[gain.conclusion][not gain.is_imaging]} to {covariates} ({p_equals(gain.p_value)}): the model's "
        f"{scorer.gain.words} is {estimate(gain.combined.value)}, against {estimate(gain.baseline.value)} for "
        f"{those} alone, a change of {signed(difference.value)} "
        f"(95% interval {signed_interval(difference.ci_low, difference.ci_high)})"
        f"{flattery(gain, 'the covariates')}."
    )


def further_allowed_for(view: ContrastView) -> list[str]:
    """Return the titles of what the test of added value allows for, beside the primary model's covariates."""
    baseline = view.summary.model("baseline")
    titles = [
        *map(view.analysis.summary.title_of, baseline.blocks if baseline else ()),
        *view.summary.matching.confounders,
    ]
    return [title for title in dict.fromkeys(titles) if title not in view.verdict.covariates]


def _given(view: ContrastView) -> Iterator[str]:
    if others := further_allowed_for(view):
        yield f"The p value also allows for {in_words(others)}; the change in {view.target.scorer.gain.words} does not."


def _table(view: ContrastView) -> Table:
    """Set the model, the baseline and both together side by side, with one metric in each column."""
    scorer, summary, verdict = view.target.scorer, view.summary, view.verdict
    confounders = summary.matching.confounders
    columns = {}
    notes = []
    if verdict.matched and confounders:
        columns[f"{scorer.main.title}, people alike"] = scorer.matched
        notes.append(f"Alike in {in_words(confounders)}.")
    else:
        columns[f"{scorer.main.title}, all people"] = scorer.main
    columns[f"{scorer.gain.title}, all people"] = scorer.gain

    without = f"without {names_of_scores(verdict.circularity.scores)}" if verdict.circularity else ""
    titles: dict[Part, str] = {
        "primary": "The model",
        "covariates": "Its covariates alone",
        "features": "Its features alone",
        "without_scores": f"{'Its features' if verdict.covariates else 'The model'} {without}",
        "baseline": "The baseline",
        "combined": f"Both together, {without}" if summary.model("without_scores") else "Both together",
    }
    rows = [
        [title, *(metric_cell(metric, view.metric_row(part, metric.name)) for metric in columns.values())]
        for part, title in titles.items()
        if summary.model(part)
    ]
    if baseline := summary.model("baseline"):
        notes.append(f"The baseline knows only {in_words(map(view.analysis.summary.title_of, baseline.blocks))}.")
    among_alike = view.metric_row("baseline", scorer.matched.name)
    if among_alike is not None and among_alike.value < scorer.chance - _ODDLY_LOW:
        notes.append("Matching can leave it below chance.")
    return Table("", ["", *columns], rows, " ".join(notes), marked=(0,))


def _gain(view: ContrastView, gain: Gain | None) -> Iterator[str]:
    if gain:
        difference = gain.difference
        yield (
            f"{_GAINS[gain.conclusion][not gain.is_imaging]} to the baseline ({p_equals(gain.p_value)}). Together they "
            f"change its {view.target.scorer.gain.words} by {signed(difference.value)} "
            f"({signed_interval(difference.ci_low, difference.ci_high)}){flattery(gain)}."
        )


def _without_scores(view: ContrastView, circularity: Circularity | None) -> Iterator[str]:
    if circularity is None:
        return
    names = [*circularity.covariates, *circularity.scores]
    subject = names_of_scores(names) if len(names) == 1 else f"Each of {names_of_scores(names)}"
    yield f"{subject} helps define the diagnosis, so this is partly circular." + (
        f" There is no clear evidence that the rest {view.target.wording.claim}."
        if circularity.without and not circularity.is_clear_without
        else ""
    )


def _rivals(view: ContrastView, verdict: Verdict) -> Iterator[str]:
    """Set the model against each part that the user named, and against a column that does as well."""
    for part in verdict.parts:
        difference = part.difference
        yield (
            f"{part.title}: alone, this reaches {estimate(part.figure.value)}, which is {RANKINGS[part.ranking]} "
            f"{whole_in_words(view)} ({signed(difference.value)}, "
            f"{signed_interval(difference.ci_low, difference.ci_high)}, {p_equals(part.p_value)})."
        )
    if column := verdict.rival_column:
        measure = view.target.scorer.metric(verdict.plain.metric).words
        yield (
            f"The column {column.name} alone does as well as the model: {measure} {estimate(column.value)} against "
            f"{estimate(verdict.plain.value)} without matching, though it was picked in hindsight."
        )


def _design(view: ContrastView) -> Iterator[str]:
    """Say if only some people trained the model, and if its features are changes."""
    summary, recipe = view.analysis.summary, view.analysis.recipe
    if recipe and recipe.train_on:
        n_others = view.summary.n_others
        who = f"other visits, of {n_others} people," if summary.takes_all_visits else f"{n_others} others"
        others = f"; {who} were only scored" if n_others else ""
        yield f"The model was trained and judged on those with {criteria_in_words(recipe.train_on)}{others}."
    if summary.change:
        yield f"The features are changes per year, over a median of {summary.change.median_years:.1f} years."


def _limits(view: ContrastView) -> Iterator[str]:
    """Say if no confounder is known, and if the permutation test is missing or too short."""
    if not view.summary.matching.confounders:
        yield "No age, sex or site is known, so nothing guards this figure against them."
    if view.verdict.covariates:
        return  # its p is that of the added value
    if view.verdict.test is None:
        yield f"The headline has no p value: {no_test_reason(view.summary)}."
    elif not view.verdict.test.can_be_significant:
        yield f"With {view.summary.permutations} permutations, its p cannot reach {SIGNIFICANCE}."
