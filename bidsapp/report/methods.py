"""The methods text, from the model that was built and the steps that ran."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bidsapp.analysis.summary import ContrastSummary, ExplanationSummary, Summary
from bidsapp.cohort.covariates import COVARIATES
from bidsapp.cohort.criteria import criteria_in_words
from bidsapp.cohort.scans import LISTED
from bidsapp.findings.saved_model import NewSites, UncheckedSites
from bidsapp.learn import RegressOut
from bidsapp.models.card import Card
from bidsapp.recipes.registry import STEPS, StepDescription
from bidsapp.recipes.schema import Recipe
from bidsapp.report.coefficient_table import coefficient_methods
from bidsapp.report.methods_models import (
    comparison_sentences,
    correction_sentences,
    event_sentences,
    feature_sentences,
    primary_sentences,
    saved_model_sentences,
)
from bidsapp.report.references import Reference, bibtex_of, cited_in, with_doi
from bidsapp.report.subgroup_section import subgroup_methods
from bidsapp.report.targets import presentation_of
from bidsapp.report.trial_section import trial_methods
from bidsapp.report.zone import zone_methods
from bidsapp.sources.freesurfer.vertex_maps import SURFACE_FWHM
from bidsapp.stats.clusters import CLUSTER_FORMING_P
from bidsapp.stats.group_tests import PERMUTATIONS
from bidsapp.store.files import write_text
from bidsapp.validation.permutation import enough_to_stop
from bidsapp.validation.thresholds import THRESHOLD_FOLDS
from bidsapp.wording import counted, in_words, percent

_STATISTICS = {
    "voxels": "Voxel-wise t-tests were corrected within each map by {permutations} permutations (Nichols 2002), "
    f"for height and for the size of clusters formed at p < {CLUSTER_FORMING_P}.",
    "edges": "t-tests per connection were corrected by the largest statistic of {permutations} permutations "
    "(Nichols 2002).",
    "regions": "Regional group differences were tested by linear models with {covariates}, under FDR control within "
    "each block (Benjamini 1995).",
    "surface": "A linear model of {measures} with {covariates} was fitted per vertex of fsaverage5 after smoothing by "
    f"{SURFACE_FWHM} mm, with FDR control over both hemispheres (Benjamini 1995).",
}
# An underscore within a word, and an ampersand that starts no entity, mean nothing in Markdown.
_MARKUP = re.compile(r"[\\`*<\[~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_ADDED_VALUE = (
    "Added value was tested by the covariance of the outcome and {score}, each less its regression on {given} and the "
    "confounders (Shah 2020). The test was one-sided"
)
_CONTRIBUTIONS = {
    "linear": "A feature's contribution to a score was its weight times its distance from the training mean, which is "
    "its Shapley value in a linear model (Lundberg 2017).",
    "slopes": "A feature's contribution to a score was its distance from the training mean, times the model's mean "
    "slope on the way there. That is an integrated gradient (Sundararajan 2017), which any rising curve then scaled.",
    "shapley": "Contributions to a score were Shapley values against the training mean (Lundberg 2017), estimated from "
    "random orders of the features or regions (Castro 2009).",
}


@dataclass(frozen=True)
class Methods:
    """The methods consist of the text, the recipe's departures from its paper, and the works that they cite.

    A reference is mere text if a user's recipe gave it so. Each prints as its entry in the list.
    """

    paragraphs: list[str]
    departures: list[str]
    references: list[Reference | str]

    def markdown(self) -> str:
        parts = ["# Methods", *map(as_markdown, self.paragraphs)]
        for title, items in (("Departures from the paper", self.departures), ("References", self.references)):
            if items:
                parts.append(f"## {title}\n\n" + "\n".join(f"- {as_markdown(str(item))}" for item in items))
        return "\n\n".join(parts) + "\n"

    def write(self, folder: Path) -> None:
        write_text(folder / "methods.md", self.markdown())
        write_text(folder / "references.bib", bibtex_of(self.references))


def methods_of(summary: Summary, recipe: Recipe | None) -> Methods:
    """Return an analysis's methods. `recipe` is None where a saved model was applied."""
    paper = with_doi(recipe.reference) if recipe else None
    question = for_each_contrast(summary, partial(presentation_of(summary.target).question, summary))
    paragraphs = [[*_opening(summary, paper), *question, *feature_sentences(summary)]]
    if recipe:
        paragraphs += [_models(summary), _validation(summary, recipe)]
    elif summary.card and summary.explanation:
        paragraphs.append(
            [*_application(summary, summary.card), *_explanations(summary, summary.explanation, summary.card)]
        )
    texts = [" ".join(sentences) for sentences in paragraphs]
    departures = _departures(summary, recipe) if recipe else []
    # In the departures from a paper that we do not know, "Li 2018" may be another work than ours.
    cited = cited_in(" ".join(texts + departures if paper else texts))
    own = [recipe.reference] if recipe and recipe.reference.strip() and not paper else []
    return Methods(texts, departures, [*own, *cited])


def as_markdown(text: str) -> str:
    """Return the text as one paragraph of Markdown, in which nothing is taken for markup."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _opening(summary: Summary, paper: Reference | None) -> Iterable[str]:
    program, *libraries = (f"{name} {version}" for name, version in summary.versions.items())
    yield f"The analysis used {program}, installed with {in_words(libraries)}."
    if paper:
        yield f"Its recipe was modelled on a published method ({paper.key})."
    if summary.is_simulated:
        yield "The data were simulated."


def _application(summary: Summary, card: Card) -> list[str]:
    sentences = [
        f'A model ({card.title}) that was trained on {sum(card.groups.values())} people of "{card.dataset}" '
        f'by the recipe "{card.recipe}" was applied{"" if card.local_sites else " without refitting"}.'
    ]
    sentences += saved_model_sentences(summary)
    if card.model_covariates:
        covariates = in_words(map(summary.title_of, card.model_covariates))
        sentences.append(f"Its features' score was stacked with that of a ridge model of {covariates}.")
    methods = presentation_of(summary.target)
    sentences += [*methods.probabilities(card.risk_covariates), *_sites(summary, card)]
    if card.harmonize:
        n_new = sum(finding.n_visits for finding in summary.findings if isinstance(finding, NewSites))
        others = f", so that {n_new} visits from other sites were not harmonised" if n_new else ""
        sentences.append(f"Its ComBat step used the parameters of its training sites{others}.")
    if summary.criteria:
        sentences.append(f"People had to have {criteria_in_words(summary.criteria)}.")
    sentences += exclusion_sentences(summary)
    if not summary.contrasts:
        sentences.append("No metrics were computed, as too few people with a known outcome were new to the model.")
    controls = ", and none of the local controls" if card.local_sites else ""
    for contrast in summary.contrasts:
        sentences.append(
            f"Metrics count only people ({group_sizes(contrast)}) who were not in its training set and had no "
            f"relative there{controls}. 95% intervals use each person's influence on the metric{methods.influence}."
        )
        sentences += methods.metrics(contrast)
        sentences += [*_weighting(contrast), *_no_test(contrast)]
        if contrast.tests_added_value:
            sentences.append(_ADDED_VALUE.format(score="the features' score", given="the covariates") + ".")
        if contrast.permutations:
            sentences.append(_permutations(contrast))
        sentences += _understanding(contrast, is_applied=True)
    return sentences


def _sites(summary: Summary, card: Card) -> Iterator[str]:
    """Say how the model was adapted, and what it gave at sites where it was never checked."""
    if summary.explanation and summary.explanation.same_site:
        yield "The data were taken to have been measured as the training data were."
    elif card.local_sites:
        criteria = summary.explanation.local_controls if summary.explanation else []
        controls = in_words(site.text for site in card.local_sites)
        yield f"It {'was' if criteria else 'had been'} adapted by {controls}, while its weights stayed as they were."
        if criteria:
            yield f"The controls from this study had to have {criteria_in_words(criteria)}."
        yield (
            "Each measure's shift and spread were estimated from the controls' residuals from the training norm, and "
            "undone for any visit from their site. The spreads were shrunken towards their block's (Smyth 2004). "
            "Prediction sets or intervals there were widened for the error of the shifts."
        )
        if (share := max(site.share_left_out for site in card.local_sites)) >= 0.01:
            yield f"The training mean stood in for measures that could not be adapted ({percent(share)} of the model)."
        if n_set_aside := sum(site.n_set_aside for site in card.local_sites):
            yield f"{counted(n_set_aside, 'control was', 'controls were')} set aside as outlying."
    if n_unchecked := _n_unchecked(summary):
        yield (
            f"{counted(n_unchecked, 'visit', 'visits')} came from a site where the model had not been checked, and "
            "got no class, probability, risk, interval or centile, but only a score."
        )
        if summary.contrasts:
            yield "To test whether they held there, the metrics still used its threshold, calibration and limits."


def _n_unchecked(summary: Summary) -> int:
    return sum(finding.n_visits for finding in summary.findings if isinstance(finding, UncheckedSites))


def for_each_contrast(summary: Summary, sentences_of: Callable[[ContrastSummary], Iterable[str]]) -> list[str]:
    """Return each of the contrasts' sentences once. One that holds for only some contrasts names them."""
    contrasts_of: dict[str, list[str]] = {}
    for contrast in summary.contrasts:
        for sentence in sentences_of(contrast):
            contrasts_of.setdefault(sentence, []).append(contrast.target.text)
    return [
        sentence if len(contrasts) == len(summary.contrasts) else f"For {in_words(contrasts)}: {sentence}"
        for sentence, contrasts in contrasts_of.items()
    ]


def _models(summary: Summary) -> list[str]:
    def baseline(contrast: ContrastSummary) -> Iterable[str]:
        for model in contrast.models:
            if model.part == "baseline":
                yield f"A ridge model of {in_words(map(summary.title_of, model.blocks))} was the baseline."
            elif model.part == "covariates":
                yield (
                    "The covariates and the features were also validated alone, and any other model of features was "
                    "set against the latter."
                )
            elif model.part == "combined":
                has_twin = any(other.part == "without_scores" for other in contrast.models)
                added = "the model without test scores" if has_twin else "the primary model"
                yield f"A further model stacked the baseline with {added} (Breiman 1996)."

    def patterns(contrast: ContrastSummary) -> Iterable[str]:
        if contrast.has_patterns:
            yield "The primary model's weights were turned into activation patterns (Haufe 2014)."

    return [
        *for_each_contrast(summary, partial(primary_sentences, summary)),
        *for_each_contrast(summary, presentation_of(summary.target).learning),
        *for_each_contrast(summary, partial(correction_sentences, summary)),
        "Every step was fitted on the training people alone.",
        *for_each_contrast(summary, partial(comparison_sentences, summary)),
        *for_each_contrast(summary, baseline),
        *for_each_contrast(summary, event_sentences),
        *for_each_contrast(summary, patterns),
    ]


def scheme_in_words(summary: Summary, recipe: Recipe) -> str:
    """Say how people were split, in words that can follow "by"."""
    plan = recipe.validation
    methods = presentation_of(summary.target)
    folds = " or ".join(map(str, sorted({contrast.folds for contrast in summary.contrasts})))
    repeats = " or ".join(map(str, sorted({contrast.repeats for contrast in summary.contrasts})))
    repeated = f", repeated {repeats} times" if _is_repeated(summary) else ""
    is_blind = all(contrast.has_blind_folds for contrast in summary.contrasts)
    unit = "family" if any(contrast.n_families for contrast in summary.contrasts) else "person"
    scheme = {
        "kfold": f"{folds}-fold cross-validation, with folds drawn without the outcomes"
        if is_blind
        else f"stratified {folds}-fold cross-validation",
        "loo": f"leave-one-out cross-validation, with one random {unit} of each other {methods.stratum} also left out "
        "of training",
        "holdout": f"a stratified random draw that held out {plan.test_share:.0%}",
        "site": "leaving out one site at a time",
    }[plan.cv]
    return scheme + repeated


def _is_repeated(summary: Summary) -> bool:
    return any(contrast.repeats > 1 for contrast in summary.contrasts)


def _validation(summary: Summary, recipe: Recipe) -> list[str]:
    plan = recipe.validation
    methods = presentation_of(summary.target)
    is_repeated = _is_repeated(summary)
    people = "; ".join(map(group_sizes, summary.contrasts))
    met = [*recipe.cohort.include, *recipe.train_on]
    criteria = f" with {criteria_in_words(met)}" if met else ""
    pooled = "each repeat's held-out predictions, and are averaged" if is_repeated else "the held-out predictions"
    sentences = [
        f"The participants{criteria} ({people}) were split by {scheme_in_words(summary, recipe)}.",
        *exclusion_sentences(summary),
        *_skipped_contrasts(summary, recipe),
        *for_each_contrast(summary, partial(_others, summary, recipe)),
        *for_each_contrast(summary, methods.metrics),
        f"Metrics pool {pooled}. Their 95% intervals use each person's influence on the metric{methods.influence}.",
        *for_each_contrast(summary, _luck),
    ]
    if recipe.harmonize and plan.cv == "site":
        sentences.append("ComBat knew nothing of the site that was left out, which was therefore not harmonised.")

    def tests(contrast: ContrastSummary) -> Iterable[str]:
        n_comparisons = sum(model.part in (None, "without_scores") for model in contrast.models)
        if n_comparisons > 1:
            reference = "the features alone" if contrast.covariates else "the primary model"
            yield f"p values of differences from {reference} were adjusted for their number (Holm 1979)."
        yield from _weighting(contrast)
        if contrast.tests_added_value:
            score = "the features' held-out score" if contrast.covariates else "the held-out score"
            given = "the baseline's variables" if contrast.model("baseline") else "the covariates"
            test = _ADDED_VALUE.format(score=score, given=given)
            yield f"{test}, and allowed for the training sets as the intervals did."
        yield from coefficient_methods(contrast)
        yield from _understanding(contrast)
        yield from _no_test(contrast)
        if contrast.permutations:
            n_folds = contrast.permutation_folds
            folds = f"{n_folds} further folds drawn without the outcomes" if n_folds else "the same folds"
            if n_folds and contrast.has_blind_folds:
                folds = "the folds of the first repeat"
            tested = "and comparison models" if plan.test_comparisons and n_comparisons else "model"
            yield (
                f"{_permutations(contrast)} Every step of the primary {tested} that saw an outcome was refitted "
                f"for each, on {folds}."
            )
        if contrast.stopped_after:
            yield _early_stop(contrast, plan.permutations)
        yield from _group_statistics(summary, contrast, recipe)

    return sentences + for_each_contrast(summary, tests)


def _luck(contrast: ContrastSummary) -> Iterator[str]:
    if contrast.training_ratio:
        yield "The training sets' share of the variance was estimated from how the influences varied over the repeats."
    else:
        differences = ", and for differences between models tripled" if len(contrast.models) > 1 else ""
        yield f"To allow for the training sets, the variance was doubled{differences}."


def group_sizes(contrast: ContrastSummary) -> str:
    """Return the contrast's groups in words, as in "20 AD and 30 CN"."""
    return in_words(f"{size} {name}" for name, size in contrast.groups.items() if size)


def exclusion_sentences(summary: Summary, opening: str = "Before that") -> Iterable[str]:
    """Say who was left out, by stage, and what the authors' own list had to do with it."""
    if summary.left_out:
        total = sum(summary.left_out.values())
        one, several = ("visit was", "visits were") if summary.takes_all_visits else ("person was", "people were")
        stages = "; ".join(f"{stage.lower()}: {count}" for stage, count in summary.left_out.items())
        yield f"{opening}, {total} {one if total == 1 else several} excluded ({stages})."
    if summary.exclusion_list:
        parts = counted(summary.n_listed_parts, "single visit or measurement", "single visits or measurements")
        effect = f" It named {parts}." if summary.n_listed_parts else ""
        if not summary.n_listed_parts and LISTED not in summary.left_out:
            effect = " It left out nothing that the analysis would have used."
        yield f"A list of exclusions by the authors ({summary.exclusion_list}) was applied.{effect}"


def _skipped_contrasts(summary: Summary, recipe: Recipe) -> Iterable[str]:
    ran = {contrast.target.text.casefold() for contrast in summary.contrasts}
    skipped = [text for text in recipe.contrasts if text.casefold() not in ran]
    if skipped and len(skipped) + len(ran) == len(recipe.contrasts):
        yield f"The study had too few people for the recipe's {in_words(skipped)}."


def others_in_words(summary: Summary, contrast: ContrastSummary, recipe: Recipe) -> str:
    """Say who did not train. With all visits, someone can train at one visit and not at another."""
    others = f"Visits of {contrast.n_others} people" if summary.takes_all_visits else f"Another {contrast.n_others}"
    return f"{others} did not have {criteria_in_words(recipe.train_on)}"


def _others(summary: Summary, recipe: Recipe, contrast: ContrastSummary) -> Iterable[str]:
    if contrast.n_others:
        yield (
            f"{others_in_words(summary, contrast, recipe)}. They trained no model and are not "
            "in the main metrics; in each repeat, one fold's model scored each of them."
        )


def _no_test(contrast: ContrastSummary) -> Iterable[str]:
    if contrast.permutation_note:
        yield f"There is no p value against chance: {contrast.permutation_note}."


def _weighting(contrast: ContrastSummary) -> Iterable[str]:
    """Say how visits, families, confounders and the prevalence entered the metrics."""
    if contrast.n_visits > sum(contrast.groups.values()):
        yield f"All {contrast.n_visits} visits were used; a person's visits stayed together, and weighed 1 in all."
    if contrast.n_families:
        yield "Relatives, and IDs with all but the same data, were kept together, and counted as one unit."
    yield from _matching(contrast)
    if contrast.prevalence:
        yield f"Predictive values were also computed for a prevalence of {contrast.prevalence:g} (Mercaldo 2007)."


def _matching(contrast: ContrastSummary) -> Iterable[str]:
    matching = contrast.matching
    if matching.inseparable_from:
        yield f"Too few people were alike in {in_words(matching.inseparable_from)}, so no claim was tested."
        return
    if matching.confounders:
        splines = f", with natural splines for {in_words(matching.numbers)}" if matching.numbers else ""
        yield presentation_of(contrast.target).matching.format(confounders=in_words(matching.confounders) + splines)
    if matching.strata:
        metric = contrast.target.scorer.matched.words
        yield f"The {metric} counted only pairs with the same {in_words(matching.strata)} (chi-squared p < 0.05)."


def _early_stop(contrast: ContrastSummary, n_planned: int) -> str:
    titles = {model.name: model.title for model in contrast.models}
    stops = in_words(f"{count} for {titles[name]}" for name, count in contrast.stopped_after.items())
    enough = enough_to_stop(n_planned)
    return (
        f"Of {n_planned} planned permutations, the test stopped after {stops}, when {enough} had done as well as the "
        f"true labels; p is then {enough} divided by the number that ran (Besag 1991)."
    )


def _permutations(contrast: ContrastSummary) -> str:
    target = contrast.target
    most = "up to " if contrast.stopped_after else ""
    moved = f"{most}{contrast.permutations} permutations of {'families' if contrast.n_families else 'people'}"
    strata = ["sites"] if contrast.n_sites > 1 else []
    strata += [f"levels of {title}" for title in contrast.matching.strata if title != COVARIATES["site"].title]
    within = f" within {in_words(strata)}" if strata else ""
    if not contrast.matching.confounders:
        return f"p values come from {moved}{within}."
    return (
        f"p values test the {target.scorer.matched.words} by {moved}{within}, drawn to keep the "
        f"outcomes' relation to the confounders (Berrett 2020){presentation_of(target).permuted}."
    )


def _group_statistics(summary: Summary, contrast: ContrastSummary, recipe: Recipe) -> Iterable[str]:
    for test in contrast.statistics:
        yield _STATISTICS[test.kind].format(
            permutations=test.permutations,
            covariates=in_words(map(summary.title_of, test.covariates)) or "no covariates",
            measures=in_words(test.measures) or "each measure",
        )
    first, *later = contrast.groups
    if contrast.statistics and len(later) > 1:
        yield f"The tests of group differences set {first} against {later[-1]}."
    ran = {test.kind for test in contrast.statistics}
    skipped = [kind for kind in recipe.statistics.kinds if kind not in ran]
    if skipped:
        yield f"The recipe's tests of group differences ({in_words(skipped)}) did not run, for lack of such data."


def _understanding(contrast: ContrastSummary, *, is_applied: bool = False) -> Iterator[str]:
    """Describe the calibration, decisions, subgroups, errors and learning curve, as far as the contrast has them."""
    methods = presentation_of(contrast.target)
    if "slopes" in contrast.tables:
        yield f"The calibration slope and the intercept at a slope of 1 (Van Calster 2019) came from {methods.slopes}."
    if contrast.points:
        aims = in_words(f"for {point.aim}" for point in contrast.points)
        scores = f"scores from up to {THRESHOLD_FOLDS} inner folds, in which the whole model was refitted"
        if not contrast.refits_for_points:
            scores = "leave-one-out scores"
        if is_applied:
            yield f"The threshold that the model had learned {aims} was applied to the new people{methods.calls}."
        else:
            yield (
                f"In each training set, a threshold was learned {aims} from the training people's {scores}. "
                f"It was then applied to the held-out people{methods.calls}."
            )
    yield from zone_methods(contrast)
    if "benefit" in contrast.tables:
        moved = (
            f", with the probabilities moved to a prevalence of {contrast.prevalence:g}" if contrast.prevalence else ""
        )
        yield f"Decision curves (Vickers 2006) gave the net benefit at risks of 1% to 99%{methods.benefit}{moved}."
    yield from trial_methods(contrast)
    yield from subgroup_methods(contrast)
    if "traits" in contrast.tables:
        one = ", taking one person of each family" if contrast.n_families else ""
        yield (
            f"{methods.wrong}, in each known covariate and measure of quality{one}. These rank-sum tests were "
            f"corrected by the largest statistic of {PERMUTATIONS} shuffles (Nichols 2002)."
        )
    if "learning" in contrast.tables:
        yield (
            "For a learning curve, the primary model was refitted on nested, stratified random parts of each training "
            f"set{', made of whole families' if contrast.n_families else ''}, and scored the same held-out people."
        )


def _explanations(summary: Summary, explanation: ExplanationSummary, card: Card) -> Iterator[str]:
    """Describe an applied model's sets, contributions, norms and withheld answers, as far as it gave them."""
    if card.conformal and explanation.has_limits:
        yield presentation_of(card.asked).conformal.format(confidence=percent(card.conformal.confidence))
    yield from (_CONTRIBUTIONS[method] for method in explanation.contribution_methods)
    if card.controls and not card.controls.no_norms:
        covariates = in_words(COVARIATES[name].title for name in explanation.norm_covariates)
        regression = f"a regression on {covariates}" if covariates else "the mean"
        powers = (
            ", after a power transformation of regional measures (Box 1964)" if explanation.has_skewed_norms else ""
        )
        yield (
            f"{'Any ' if _n_unchecked(summary) else ''}z scores and centiles came from the predictive distribution of "
            f"{regression} among {card.controls.n_people} training people ({card.controls.name}){powers}."
        )
    if explanation.n_withheld:
        yield (
            f"The answer was withheld for {explanation.n_withheld} of the visits, whose data were unusable, "
            "implausible or lacked features that carry much of the model (Pratt 1987)."
        )


def _departures(summary: Summary, recipe: Recipe) -> list[str]:
    """Return the recipe's departures from its paper, but not those on anything that the analysis did not have."""
    present = {recipe.validation.cv, *(block.spec for block in summary.blocks.values())}
    if summary.derives_conversion:
        present.add("conversion")
    for contrast in summary.contrasts:
        steps = [*contrast.steps, *(step for model in contrast.models for step in model.steps)]
        present.update(_step_names(steps))
        for correction in contrast.corrections:
            present.add(correction.step)
            if STEPS[correction.step].estimator is RegressOut:
                present.update(correction.covariates)
        present.update(test.kind for test in contrast.statistics)
        if contrast.permutations:
            present.add("permutations")

    listed = [item for item in recipe.departures if not item.only_with or present.intersection(item.only_with)]
    return [item.text for item in listed] + denoising_departure(summary, recipe)


def denoising_departure(summary: Summary, recipe: Recipe | None) -> list[str]:
    """Return a sentence if fMRI data were used that were not denoised as in the recipe's paper."""
    paper = recipe.paper_denoising if recipe else None
    preset = summary.settings.get("denoising_name")
    tool = summary.settings.get("denoised_by")
    if not paper or not (preset or tool) or preset == paper:
        return []
    used = f"denoised with the preset {preset}" if preset else f"processed by {tool}"
    return [f"The fMRI data were {used}, and not as in the paper."]


def _step_names(steps: list[StepDescription]) -> Iterator[str]:
    for step in steps:
        if step.is_active or not step.steps:
            yield step.step
        yield from _step_names(step.steps)
