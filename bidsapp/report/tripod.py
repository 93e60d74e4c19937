"""The TRIPOD+AI checklist of one analysis, as a table to fill in and as a part of the report.

Where the methods text has a sentence that answers an item, that sentence is used.
"""

import tomllib
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bidsapp.analysis.summary import Summary
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.cohort.criteria import criteria_in_words
from bidsapp.models.card import Card
from bidsapp.recipes.schema import Recipe
from bidsapp.report.given_estimator import estimator_replies
from bidsapp.report.headline import plain_headlines
from bidsapp.report.methods import exclusion_sentences, for_each_contrast, group_sizes, scheme_in_words
from bidsapp.report.methods_models import (
    correction_sentences,
    feature_sentences,
    missing_value_sentences,
    primary_sentences,
)
from bidsapp.report.pages import Section, Table
from bidsapp.report.references import REFERENCES
from bidsapp.report.results_text import finding_sentences, flow_sentence, tested_in_words
from bidsapp.report.targets import presentation_of
from bidsapp.report.view import AnalysisView
from bidsapp.store.files import write_table
from bidsapp.store.names import SUMMARY_FILE, TRIPOD_FILE
from bidsapp.targets.operating_points import has_zone
from bidsapp.wording import counted, estimate, in_words

SOURCE = REFERENCES["Collins 2024"]
ANSWERED = "answered"
PARTLY = "partly answered"
FOR_THE_AUTHOR = "for the author"
NOT_APPLICABLE = "not applicable"
_ITEMS = tomllib.loads(resources.files("bidsapp.report").joinpath("tripod.toml").read_text(encoding="utf-8"))["items"]


def checklist_of(analysis: AnalysisView) -> pd.DataFrame:
    """Return a table with a row for each item. The last two columns are the author's."""
    purpose = _purpose(analysis)
    replies = _replies(analysis)
    rows = []
    for item in _ITEMS:
        if item.get("only", purpose) != purpose:
            status, reply = NOT_APPLICABLE, Reply(f"This item is for a model's {item['only']}.")
        elif item["number"] in replies:
            reply = replies[item["number"]]
            status = PARTLY if reply.left else ANSWERED
        else:
            status, reply = FOR_THE_AUTHOR, Reply("", item["asks"])
        rows.append([item["number"], item["section"], item["topic"], item["asks"], status, *reply, "", ""])
    columns = ["item", "section", "topic", "asks", "status", "answer", "left_to_add", "your_text", "page"]
    return pd.DataFrame(rows, columns=columns)


def write_checklist(analysis: AnalysisView, folder: Path) -> None:
    """Write tripod.tsv, with its sidecar."""
    description = (
        f"The items of TRIPOD+AI for a model's {_purpose(analysis)}, in alzlearn's own words, with what the analysis "
        "answers and what is left to add. `your_text` and `page` are for the author."
    )
    sidecar = {"Description": description, "Reference": str(SOURCE), "Sources": [SUMMARY_FILE]}
    write_table(folder / TRIPOD_FILE, checklist_of(analysis), sidecar)


def checklist_section(analysis: AnalysisView) -> Section:
    """Return the section that shows the items that apply, in folded tables."""
    checklist = checklist_of(analysis)
    counts = checklist["status"].value_counts()
    known = checklist[checklist["status"].isin([ANSWERED, PARTLY])]
    unknown = checklist[checklist["status"] == FOR_THE_AUTHOR]
    opening = (
        f"Of the {len(known) + len(unknown)} items for a model's {_purpose(analysis)}, this analysis answers "
        f"{counts.get(ANSWERED, 0)} in full and {counts[PARTLY]} in part. The other {len(unknown)} are yours to answer."
    )
    tables = [
        Table(
            "The items that the analysis answers, in full or in part",
            ["Item", "Topic", "From the analysis", "Left for you"],
            [[row.item, row.topic, row.answer, row.left_to_add or "Nothing"] for row in known.itertuples()],
            is_folded=True,
        ),
        Table(
            "The items that only you can answer",
            ["Item", "Topic", "Left for you"],
            unknown[["item", "topic", "asks"]].to_numpy().tolist(),
            is_folded=True,
        ),
    ]
    return Section("", [opening, *tables])


def _purpose(analysis: AnalysisView) -> str:
    return "development" if analysis.recipe else "evaluation"


class Reply(NamedTuple):
    """A reply holds what the analysis says to an item, and what the author must add."""

    answer: str
    left: str = ""


Replies = Iterator[tuple[str, Reply]]  # by the items' numbers


def _replies(analysis: AnalysisView) -> dict[str, Reply]:
    """Return the replies to the items of which the analysis can say something, by the items' numbers."""
    replies = dict(_study(analysis)) | dict(_people(analysis))
    if analysis.contrasts:
        replies |= dict(_performance(analysis)) | dict(_subgroups(analysis))
    if analysis.recipe:
        replies |= dict(_development(analysis, analysis.recipe))
    elif analysis.summary.card:
        replies |= dict(_evaluation(analysis, analysis.summary.card))
    return replies


def _text(*parts: str | Iterable[str]) -> str:
    return " ".join(sentence for part in parts for sentence in ([part] if isinstance(part, str) else part) if sentence)


def _questions(analysis: AnalysisView) -> str:
    return (
        in_words(view.target.wording.question for view in analysis.contrasts)
        or analysis.summary.target.wording.question
    )


def _sizes(summary: Summary) -> str:
    return "; ".join(map(group_sizes, summary.contrasts))


def _excluded(summary: Summary) -> Iterator[str]:
    yield from exclusion_sentences(summary, "Before the analysis")
    if summary.left_out:
        yield "exclusions.tsv gives each one's reason."


def _study(analysis: AnalysisView) -> Replies:
    summary = analysis.summary
    source = f'The data are those of "{summary.dataset}"{", which are simulated" if summary.is_simulated else ""}.'
    yield "5a", Reply(source, "Say where they came from, why you chose them, and how representative they are.")
    cohort = analysis.table("cohort")
    if "site" in cohort:
        sites = f"The people came from {counted(cohort['site'].nunique(), 'site', 'sites')}."
        yield "6a", Reply(sites, "Describe the setting, and say where the centres are.")
    criteria = (
        f"People had to have {criteria_in_words(summary.criteria)}."
        if summary.criteria
        else "The analysis set no criterion of its own."
    )
    yield "6b", Reply(_text(criteria, _excluded(summary)), "Give the study's own criteria for taking part.")
    left = "Describe earlier processing and checks, and say whether all demographic groups had the same."
    yield "7", Reply(_text(feature_sentences(summary)), left)

    labels = f"Labels came from the column {summary.label_column}."
    outcome = _text(
        f"The analysis concerned {_questions(analysis)}.",
        labels if summary.label_column and not summary.target.columns else "",
        for_each_contrast(summary, partial(presentation_of(summary.target).question, summary)),
    )
    yield "8a", Reply(outcome, "Say how, when and why the outcome was assessed, and whether alike in all groups.")
    blocks = in_words(f"{block.title} ({block.n_features:,})" for block in summary.blocks.values())
    predictors = f"The blocks of predictors, with their numbers of features, were {blocks}."
    held = summary.card.model_covariates if summary.card else summary.contrasts[0].covariates
    predictors += f" The model also held {in_words(map(summary.title_of, held))}." if held else ""
    yield "9b", Reply(predictors, "Say how and when each was measured, and whether without knowing the outcome.")
    versions = in_words(f"{name} {version}" for name, version in summary.versions.items())
    settings = "recipe.toml holds every setting." if analysis.recipe else "analysis.json describes the applied model."
    left = "Say where readers can get these, and your own code."
    yield "18f", Reply(f"The analysis used {versions}; {settings}", left)


def _people(analysis: AnalysisView) -> Replies:
    summary = analysis.summary
    missing = missing_value_sentences(summary) or ["No value that a model read was missing among those analysed."]
    answer = _text(missing, _excluded(summary))
    yield "11", Reply(answer, "Say why data were missing." if summary.left_out or summary.imputed else "")
    groups = f"The metrics count {tested_in_words(summary)}." if summary.contrasts else ""
    flow = _text(flow_sentence(analysis), groups, _follow_up(analysis), "figures/flow.svg shows the flow.")
    yield "20a", Reply(flow, "Add those who left the study before its data reached alzlearn.")
    if len(analysis.table("demographics")):
        described = "demographics.tsv describes each group, and cohort.tsv each person."
        yield "20b", Reply(described, "Add what the tables lack, such as ethnicity and treatment, and a table by site.")
    if found := finding_sentences(analysis):
        left = "Discuss these and the other limits, and their effect on bias and generalisation."
        yield "26", Reply(_text(found), left)


def _follow_up(analysis: AnalysisView) -> Iterator[str]:
    for view in analysis.contrasts:
        rows = view.judged(view.primary.name).drop_duplicates("participant_id")
        if "years" in rows:
            yield f"The median time to the event or the last contact was {rows['years'].median():.1f} years."


def _performance(analysis: AnalysisView) -> Replies:
    summary = analysis.summary
    target = summary.target
    sizes = f"The metrics count {tested_in_words(summary)}. alzlearn made no calculation of the sample size."
    yield "10", Reply(sizes, "Say how the size came about, and why it suffices.")
    names = {name for contrast in summary.contrasts for name in contrast.metrics}
    metrics = in_words(metric.words for metric in target.scorer.metrics if metric.name in names)
    measures = _text(
        f"The measures were {metrics}, each with a 95% interval.",
        "Calibration was plotted." if len(analysis.table("calibration")) else "",
        "The calibration slope and intercept were estimated." if len(analysis.table("slopes")) else "",
        "Decision curves gave the net benefit." if len(analysis.table("benefit")) else "",
        "Models were compared by paired differences." if len(analysis.table("differences")) else "",
    )
    yield "12e", Reply(measures, "Say why these suit the model's intended use.")
    has_subgroups = bool(len(analysis.table("subgroups")))
    tables = "metrics.tsv has every metric" + (", and subgroups.tsv those of subgroups." if has_subgroups else ".")
    left = "" if has_subgroups else "Add the main subgroups, which were unknown or too small here."
    yield "23a", Reply(_text(plain_headlines(analysis), tables), left)


def _subgroups(analysis: AnalysisView) -> Replies:
    summary = analysis.summary
    compared = dict.fromkeys(name for contrast in summary.contrasts for name in contrast.compared_groupings)
    groupings = [covariate_spec(name).title for name in compared if name != "site"]
    if groupings:
        answer = f"Performance was computed by {in_words(groupings)}. Nothing was done to make it equal among groups."
        yield "14", Reply(answer, "Say why, and consider groups that the tables do not name, such as ethnic ones.")

    if all(contrast.n_sites == 1 for contrast in summary.contrasts):
        unexamined = Reply("The analysis knew of no more than one site.", "Say whether the data have other clusters.")
        yield from (("12d", unexamined), ("23b", unexamined))
        return
    recipe = analysis.recipe
    harmonize = recipe.harmonize if recipe else summary.card and summary.card.harmonize
    is_matched = all(
        "site" in contrast.matching.covariates and not contrast.matching.inseparable_from
        for contrast in summary.contrasts
    )
    by_site = list(_range_over_sites(analysis))
    handling = _text(
        "The matched metrics allow for site." if is_matched else "",
        "ComBat harmonised the sites." if harmonize else "The sites were not harmonised.",
        "Each site was left out in turn." if recipe and recipe.validation.cv == "site" else "",
        "Performance was computed for each site with enough people." if by_site else "",
    )
    yield "12d", Reply(handling)
    yield "23b", Reply(_text(by_site) or "No site had enough people for metrics of its own.")


def _range_over_sites(analysis: AnalysisView) -> Iterator[str]:
    for view in analysis.contrasts:
        sites = view.rows("subgroups", grouping="site", metric=view.target.scorer.main.name)
        if len(sites):
            values = " to ".join(dict.fromkeys(map(estimate, (sites["value"].min(), sites["value"].max()))))
            yield (
                f"For {view.target.text}, the {view.target.scorer.main.words} without matching was "
                f"{values} at the {counted(len(sites), 'site', 'sites')} with enough people (subgroups.tsv)."
            )


def _development(analysis: AnalysisView, recipe: Recipe) -> Replies:
    summary = analysis.summary
    target = summary.target
    methods = presentation_of(target)
    aim = f"A model was developed for {_questions(analysis)}, and validated within the same study."
    yield "4", Reply(aim, "State the study's own aims.")
    chosen = "Any selection among the blocks' features was a step of the model, fitted on the training people alone."
    yield "9a", Reply(chosen, "Say why you chose these blocks, and whether you had tried others.")
    scheme = f"People were split by {scheme_in_words(summary, recipe)}."
    yield "12a", Reply(f"{scheme} The saved model was then fitted to all of them.")
    corrections = for_each_contrast(summary, partial(correction_sentences, summary))
    yield "12b", Reply(_text(corrections, "Any scaling and reduction are among the model's steps, in item 12c."))
    model = _text(
        for_each_contrast(summary, partial(primary_sentences, summary)),
        for_each_contrast(summary, methods.learning),
        "Every step was fitted on the training people alone.",
        scheme,
    )
    yield "12c", Reply(model, "Say why you chose this kind of model.")
    yield "13", Reply(methods.imbalance)
    primary = analysis.contrasts[0]
    has_probabilities = bool(len(primary.rows("calibration", model=primary.primary.name)))
    output = methods.output(primary.summary, has_probabilities=has_probabilities)
    if primary.summary.points:
        aims = in_words(f"for {point.aim}" for point in primary.summary.points)
        output += f" A threshold {aims} was learned in each training set."
        output += " People between the two were intermediate." if has_zone(primary.summary.points) else ""
        yield "15", Reply(output, "Say why you chose that aim.")
    else:
        yield "15", Reply(output, "Say which threshold, if any, the intended use needs, and why.")
    yield "16", Reply("Training and test people came from one study, with the same criteria, outcome and predictors.")
    splits = in_words(dict.fromkeys(str(contrast.n_splits) for contrast in summary.contrasts))
    counts = (
        f"The people ({_sizes(summary)}) built and tested the model in turn, in {splits} splits. "
        "Any tuning used only a split's training people. predictions.tsv says who was tested in each."
    )
    yield "21", Reply(counts)
    folders = in_words(f"{view.prefix}model" for view in analysis.contrasts)
    saved = f"The whole model is in {folders}, and can score new people (--apply-model)."
    yield "22", Reply(saved, "Say where readers can get it, and on what terms. Its card says what it holds.")
    flags = "When the saved model is applied, alzlearn flags people who are unlike its training data."
    yield "27a", Reply(flags, "Say what a user should do then, and how the inputs' quality is to be checked.")
    yield from ((number, Reply(*reply)) for number, reply in estimator_replies(summary, scheme))


def _evaluation(analysis: AnalysisView, card: Card) -> Replies:
    summary = analysis.summary
    training = f'{in_words(f"{size} {name}" for name, size in card.groups.items() if size)} of "{card.dataset}"'
    done = "evaluated" if summary.contrasts else "applied, but not evaluated"
    yield "4", Reply(f"A saved model for {_questions(analysis)} was {done}.", "State the study's own aims.")
    controls = in_words(site.text for site in card.local_sites)
    adapted = f"The model was not refitted. Its measures' shifts and spreads were adapted by {controls}."
    yield "12f", Reply(adapted if controls else "The model was not refitted or updated.")
    computed = (
        f"alzlearn {summary.versions['alzlearn']} computed the predictions from the saved model ({card.title}), with "
        "every step as it was fitted in training."
    )
    yield "12g", Reply(computed)
    yield "13", Reply("Nobody was resampled for the evaluation.", "Say what was done when the model was developed.")
    studies = f'The model was trained on {training}, and applied to "{summary.dataset}".'
    yield "16", Reply(studies, "Compare the two in setting, eligibility, and how outcome and predictors were assessed.")
    left = "Set the other demographics and the main predictors side by side."
    yield "20c", Reply(_text(studies, _beside_training(analysis, card)), left)
    if summary.contrasts:
        yield "21", Reply(f"The metrics count {tested_in_words(summary)}, of whom none had trained the model.")
    yield (
        "24",
        Reply(
            "transfer.tsv sets the adapted model beside the frozen one." if controls else "There is no updated model."
        ),
    )


def _beside_training(analysis: AnalysisView, card: Card) -> Iterator[str]:
    cohort = analysis.table("cohort")
    if card.cohort.age and "age" in cohort:
        ages = (*card.cohort.age, cohort["age"].min(), cohort["age"].max())
        yield "Ages were {:.3g} to {:.3g} in training, and {:.3g} to {:.3g} here.".format(*ages)
    if card.cohort.sex and "sex" in cohort:
        there, here = (
            in_words(f"{count} {sex}" for sex, count in sorted(counts.items()))
            for counts in (card.cohort.sex, cohort["sex"].value_counts())
        )
        yield f"The visits were of {there} in training, and of {here} here."
