"""Puts each question's verdict into the plain words of the first screen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.analysis.verdict import Circularity, Gain, GainConclusion, PermutationResult, Ranking, Verdict
from bidsapp.findings.base import SIGNIFICANCE, Finding
from bidsapp.recipes.building import Part, names_of_scores
from bidsapp.report.targets import presentation_of
from bidsapp.report.transfer_tables import held_in_words
from bidsapp.report.understanding_sections import learning_in_words, points_in_words
from bidsapp.report.view import AnalysisView, ContrastView
from bidsapp.wording import estimate, in_words, interval, p_equals, signed, signed_interval

_BARS: tuple[Part, ...] = ("primary", "without_scores", "baseline")
_RANKINGS = {Ranking.BETTER: "better than", Ranking.WORSE: "worse than", Ranking.UNCLEAR: "not clearly different from"}
_GAIN_CAVEATS: dict = {}


@dataclass
class Headline:
    """Holds one question's card on the first screen.

    Each of the `bars` has a title, a value and the ends of its interval. Their axis has a line at `chance`.
    """

    anchor: str
    title: str
    people: str
    is_positive: bool
    chance: float
    verdict: str = ""
    sentences: list[str] = field(default_factory=list)
    bars: list[tuple[str, float, float, float]] = field(default_factory=list)

    @property
    def scale(self) -> tuple[float, float]:
        """Return the ends of the bars' axis."""
        return 1.6 * self.chance - 0.6, 1

    def along(self, value: float) -> float:
        """Return a value's place on the axis, from 0 to 1. A value beyond the scale stands at its end."""
        lowest, highest = self.scale
        return min(max((value - lowest) / (highest - lowest), 0), 1)


@dataclass(frozen=True)
class ShownFinding:
    """Holds one finding's line on the first screen."""

    text: str
    evidence: str
    advice: str


def headline_of(view: ContrastView) -> Headline:
    """Return one question's verdict in words, with the sentences that qualify it."""
    summary, target = view.summary, view.target
    verdict = Verdict.of(view.analysis.summary, summary, view.analysis.products)
    headline = Headline(
        view.anchor, target.wording.title, sizes_in_words(summary.tested), verdict.is_clear, target.scorer.chance
    )
    measure = target.scorer.main.words
    matched = verdict.matched
    if matched is None:
        confounders = in_words(summary.matching.inseparable_from or summary.matching.confounders)
        subject = target.wording.subject[0].upper() + target.wording.subject[1:]
        headline.verdict = f"{subject} cannot be told apart from {confounders}: too few people are alike."
        headline.sentences = [
            f"The plain {measure} of {estimate(verdict.plain.value)} may measure nothing but {confounders}, "
            "so this study shows nothing about the disease, and there is no p value.",
            *held_in_words(view, verdict),
        ]
        return headline

    claim = (
        f"The model {target.wording.claim}"
        if verdict.is_clear
        else f"No clear evidence that the model {target.wording.claim}"
    )
    figure = f"{estimate(matched.value)} (95% interval {interval(matched.ci_low, matched.ci_high)})"
    headline.verdict = f"{claim}: {measure} {figure}{among_the_alike(summary)}{_p_value(verdict.test)}."
    if not view.analysis.summary.knows_age:
        headline.verdict += " The ages are unknown, so age may explain this result."
    headline.verdict = " ".join([headline.verdict, *held_in_words(view, verdict)])
    headline.sentences = [
        target.wording.in_plain_words({name: metric.value for name, metric in verdict.metrics.items()}),
        *presentation_of(target).headline(view),
        *_design(view),
        *_rivals(view, verdict),
        *_without_scores(view, verdict.circularity),
        *_baseline(view, verdict.gain),
        *_unmatched(view, verdict),
        *points_in_words(view),
        *learning_in_words(view),
        *_limits(summary, verdict.test),
    ]
    headline.bars = list(_bars(view, verdict))
    return headline


def plain_headlines(analysis: AnalysisView) -> list[str]:
    """Return each question's verdict as one line of text."""
    return [f"{headline.title}: {headline.verdict}" for headline in map(headline_of, analysis.contrasts)]


def findings_of(summary: Summary) -> list[ShownFinding]:
    """Return each finding once, with the evidence of the first contrast in which it arose."""
    by_topic: dict[tuple[str, ...], list[Finding]] = {}
    for finding in summary.findings:
        by_topic.setdefault(finding.topic, []).append(finding)
    shown = []
    for first, *others in by_topic.values():
        where = f"{first.contrast}: " if len(summary.contrasts) > 1 and first.contrast else ""
        also = f"; also in {', '.join(str(other.contrast) for other in others)}" if others else ""
        shown.append(ShownFinding(first.text, where + first.evidence + also, first.advice))
    return shown


def sizes_in_words(sizes: Mapping[str, float]) -> str:
    """Return the groups' sizes, as in "20 AD and 30 CN"."""
    return in_words(f"{size:.0f} {group}" for group, size in sizes.items() if size)


def among_the_alike(contrast: ContrastSummary) -> str:
    """Return the words that follow a matched figure and name its confounders, if it has any."""
    confounders = contrast.matching.confounders
    return f" among people alike in {in_words(confounders)}" if confounders else ""


def effective_sizes_sentence(contrast: ContrastSummary) -> str:
    """Return the sentence that says how many people the matched figures are worth."""
    return f"The matched figures rest on the equivalent of {sizes_in_words(contrast.matching.effective_sizes)}."


def no_test_sentence(contrast: ContrastSummary) -> str:
    """Return the sentence that says why there is no p value."""
    return f"There is no p value: {contrast.permutation_note or 'the permutations have not ended yet'}."


def gain_caveat(gain: Gain) -> str:
    """Return the end of a sentence that says why an interval above 0 is no claim. Other gains need none."""
    return _GAIN_CAVEATS.get(gain.conclusion, "")


def _p_value(test: PermutationResult | None) -> str:
    if test is None:
        return ""
    if test.value_on_own_folds is None:
        return f", {p_equals(test.p_value)}"
    return f". On the permutation test's own folds it is {estimate(test.value_on_own_folds)}, {p_equals(test.p_value)}"


def _design(view: ContrastView) -> Iterator[str]:
    """Say if only some people trained the model, and if its features are changes."""
    summary, recipe = view.analysis.summary, view.analysis.recipe
    if recipe and recipe.train_on:
        n_others = view.summary.n_others
        who = f"other visits, of {n_others} people," if summary.takes_all_visits else f"{n_others} others"
        others = f"; {who} were only scored" if n_others else ""
        yield f"The model was trained and judged on those who meet {in_words(recipe.train_on)}{others}."
    if summary.change:
        yield f"The features are changes per year, over a median of {summary.change.median_years:.1f} years."


def _rivals(view: ContrastView, verdict: Verdict) -> Iterator[str]:
    """Set the model against each part that the user named, and against a column that does as well."""
    for part in verdict.parts:
        difference = part.difference
        yield (
            f"{part.title}: alone, this reaches {estimate(part.value)}, which is {_RANKINGS[part.ranking]} the whole "
            f"model ({signed(difference.value)}, {signed_interval(difference.ci_low, difference.ci_high)})."
        )
    if column := verdict.rival_column:
        measure = view.target.scorer.metric(verdict.plain.metric).words
        yield (
            f"The column {column.name} alone does as well as the model: {measure} {estimate(column.value)} against "
            f"{estimate(verdict.plain.value)} without matching, though it was picked in hindsight."
        )


def _without_scores(view: ContrastView, circularity: Circularity | None) -> Iterator[str]:
    if circularity is None:
        return
    scores = names_of_scores(circularity.scores)
    each = "" if len(circularity.scores) == 1 else "each of "
    without = circularity.without
    if without is None:
        yield f"{each.capitalize()}{scores} helps define the diagnosis, so this is partly circular."
        return
    doubt = "" if circularity.is_clear_without else f": no clear evidence that the rest {view.target.wording.claim}"
    yield (
        f"Without {scores}, {each}which helps define the diagnosis, "
        f"it is {estimate(without.value)} ({interval(without.ci_low, without.ci_high)}){doubt}."
    )


def _baseline(view: ContrastView, gain: Gain | None) -> Iterator[str]:
    model = view.summary.model("baseline")
    if model is None or gain is None:
        return
    reached = estimate(gain.baseline.value)
    if gain.baseline.metric != view.target.scorer.matched.name:
        reached = f"{view.target.scorer.metric(gain.baseline.metric).words} {reached}, without matching"
    yield f"The baseline ({', '.join(map(view.analysis.summary.title_of, model.blocks))}) reaches {reached}."
    if gain.is_clear:
        claim = "Imaging adds" if gain.is_imaging else "The features add"
    else:
        claim = "Imaging does not clearly add" if gain.is_imaging else "The features do not clearly add"
    start = ", counted from chance" if gain.is_from_chance else ""
    figure = f"{signed(gain.difference.value)} ({signed_interval(gain.difference.ci_low, gain.difference.ci_high)})"
    yield f"{claim} to the baseline: {figure}{start}{gain_caveat(gain)}."


def _unmatched(view: ContrastView, verdict: Verdict) -> Iterator[str]:
    """Say what matching costs, and what it changes."""
    if not view.summary.matching.confounders:
        yield "No age, sex, site or scanner is known, so nothing guards this figure against them."
        return
    yield effective_sizes_sentence(view.summary)
    measure = view.target.scorer.metric(verdict.plain.metric).words
    yield f"Without matching, the {measure} is {estimate(verdict.plain.value)}."
    shortcut = verdict.shortcut
    if shortcut and shortcut.covariate:
        title = view.analysis.summary.title_of(shortcut.covariate)
        yield f"{title.capitalize()} alone gets most of the way there ({estimate(shortcut.auc)})."
    elif shortcut:
        yield "The baseline alone gets most of the way there."


def _limits(contrast: ContrastSummary, test: PermutationResult | None) -> Iterator[str]:
    """Say if people are related, and if the permutation test is missing, short or stopped early."""
    if contrast.n_families:
        yield f"These people come from {contrast.n_families} families, which are never split."
    if test is None:
        yield no_test_sentence(contrast)
        return
    if not test.can_be_significant:
        yield f"With {contrast.permutations} permutations, p cannot reach {SIGNIFICANCE}."
    if test.stopped_early:
        yield f"The test stopped after {test.n_permutations} permutations, as p was plainly above {SIGNIFICANCE}."


def _bars(view: ContrastView, verdict: Verdict) -> Iterator[tuple[str, float, float, float]]:
    target, plain = view.target, verdict.plain
    gains_when_matched = target.scorer.gain.name == target.scorer.matched.name
    for part in _BARS:
        row = view.metric_row(part, target.scorer.matched.name)
        if row is not None and (gains_when_matched or part != "baseline"):
            yield view.models[row.model].title, row.value, row.ci_low, row.ci_high
    if view.summary.matching.confounders:
        yield "Not matched", plain.value, plain.ci_low, plain.ci_high
    baseline = view.metric_row("baseline", target.scorer.main.name)
    if baseline is not None and not gains_when_matched:
        yield "Baseline, not matched", baseline.value, baseline.ci_low, baseline.ci_high
