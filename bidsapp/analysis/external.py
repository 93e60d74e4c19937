"""A fitted model, applied to another dataset: its scores, their checks, and metrics where there are labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from bidsapp.analysis import checks
from bidsapp.analysis.cohort_tables import cohort_table, demographics_table
from bidsapp.analysis.decisions import decision_tables
from bidsapp.analysis.error_tables import error_tables
from bidsapp.analysis.explanation_files import add_explanation, summarise_explanation
from bidsapp.analysis.members import Members
from bidsapp.analysis.performance import Scored, performance_tables
from bidsapp.analysis.permutations import null_table, why_no_test
from bidsapp.analysis.products import Products, kinds_with_rows
from bidsapp.analysis.saved_steps import saved_corrections, saved_steps
from bidsapp.analysis.summary import ModelSummary, Summary, summarise
from bidsapp.blocks import Variables
from bidsapp.cohort.confounders import confounders_of
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.incomplete import with_missing_blocks_noted
from bidsapp.cohort.look_alikes import with_look_alikes_together
from bidsapp.cohort.poor_scans import naming_poor_scans
from bidsapp.cohort.screening import naming_imputed_values
from bidsapp.findings import (
    AbsentFeatures,
    AgesOutsideTraining,
    AnswersWithheld,
    AnyFinding,
    FarFromTraining,
    NeedsRetraining,
    NewAcquisitions,
    NewSites,
    OtherLabels,
    RelativesInTraining,
    SeenInTraining,
    UnknownCovariates,
)
from bidsapp.models.card import Card
from bidsapp.models.explanation import Explanation
from bidsapp.models.flags import AgeOutsideTraining, NewAcquisition, UnusableData
from bidsapp.models.scoring import Scoring
from bidsapp.models.trust import needed_covariates
from bidsapp.targets import Target
from bidsapp.targets.operating_points import call_columns
from bidsapp.validation.permutation import labelings

_LEAST_PEOPLE_PER_GROUP = 2


@dataclass(frozen=True)
class ExternalPlan:
    """The options that apply to a fixed model, under their keywords."""

    match_on: Sequence[str] = ()
    prevalence: float | None = None
    horizon: float | None = None
    permutations: int = 1000
    seed: int = 0


def validate_externally(
    explanation: Explanation, name: str, plan: ExternalPlan
) -> tuple[Summary, Products, pd.DataFrame | None]:
    """The metrics are those of the labelled people who are new to the model and answered, if they fill every group.

    Also returns the rows of null.tsv, if there was a permutation test.
    """
    card = explanation.model.card
    target = explanation.target
    scoring = explanation.scoring
    dataset = with_look_alikes_together(with_missing_blocks_noted(scoring.dataset, scoring.matrix), scoring.matrix)
    dataset = naming_poor_scans(dataset)
    covariates = dataset.covariates
    summary = summarise(name, _naming_imputed_values(dataset, scoring), scoring.matrix, [])
    summary.card = card.model_copy(update={"training_ids": [], "training_families": [], "training_data": []})
    summary.explanation = summarise_explanation(explanation)
    summary.explanation.steps = saved_steps(explanation.model.estimator)
    summary.explanation.corrections = saved_corrections(explanation.model.estimator, explanation.model.layout)
    summary.findings += _flag_findings(card, scoring)
    summary.findings += _people_findings(card, dataset, target, scoring)
    summary.findings += _feature_findings(card, scoring)
    products = Products(settings_file="analysis.json")
    products.add_rows("predictions", [scoring.table])
    products.add_rows("cohort", [cohort_table(dataset, dataset.descriptors, scoring.matrix)])
    products.add_rows("exclusions", [dataset.exclusions])
    products.add_rows("columns", [dataset.column_table])
    summary.notes += add_explanation(products, explanation)

    unseen_rows = np.flatnonzero(counts_in_metrics(scoring.table))
    unseen = [dataset.visits[row] for row in unseen_rows]
    if target.fewest_among(unseen) < _LEAST_PEOPLE_PER_GROUP:
        return summary, products, None

    members = Members.of(target, unseen, unseen_rows, covariates, confounders_of(dataset, plan.match_on))
    scored = _scored(members, card, scoring)
    tables = performance_tables([scored], plan.prevalence)
    tables |= decision_tables(
        [scored], [point.aim for point in card.points], plan.prevalence, list(card.groups.values())
    )
    tables |= error_tables(scored, products.tables["cohort"], plan.seed)
    tables["demographics"] = [demographics_table(members)]
    for kind, parts in tables.items():
        products.add_rows(kind, parts)
    summary.findings += checks.confounding(members, tables["demographics"][0])
    summary.findings += checks.uneven_exclusions(dataset, members)
    contrast = members.summary([ModelSummary(name=card.model, title=card.title, part="primary", blocks=card.blocks)])
    contrast.prevalence = plan.prevalence if any(map(len, tables.get("prevalence", []))) else None
    contrast.metrics = list(scored.estimates)
    contrast.tables = kinds_with_rows(tables)
    contrast.points = card.points if "calls" in contrast.tables else []
    contrast.permutation_note = why_no_test(members.problem, plan.permutations)
    summary.contrasts.append(contrast)
    if contrast.permutation_note:
        return summary, products, None
    outcomes = labelings(members.problem, plan.permutations, plan.seed)
    return summary, products, null_table(members.problem, [card.model], scored.scores[None, None], outcomes)


def counts_in_metrics(predictions: pd.DataFrame) -> pd.Series:
    """For each row of an applied model's predictions: whether it has an answer, for someone new to the model."""
    return ~(predictions["in_training_set"] | predictions["relative_in_training_set"]) & predictions["withheld"].isna()


def _naming_imputed_values(dataset: Dataset, scoring: Scoring) -> Dataset:
    """Nothing stands in for the values of someone who gets no answer."""
    answered = tuple(compress(dataset.visits, scoring.table["withheld"].isna()))
    return replace(naming_imputed_values(replace(dataset, visits=answered), scoring.matrix), visits=dataset.visits)


def _scored(members: Members, card: Card, scoring: Scoring) -> Scored:
    rows = members.problem.rows
    probabilities = None if scoring.probabilities is None else scoring.probabilities[rows]
    first = np.zeros(len(rows), dtype=int)
    return Scored(
        members,
        card.model,
        "primary",
        rows=np.arange(len(rows)),
        repeat=first,
        fold=first,
        scores=scoring.scores[rows],
        probabilities=probabilities,
        variance_factor=1.0,  # the model is fixed, so only the test people's luck enters the intervals
        columns=call_columns(card.points, scoring.scores[rows]),
    )


def _flag_findings(card: Card, scoring: Scoring) -> Iterator[AnyFinding]:
    withheld: dict[str, str] = {}
    outside = []
    new: dict[str, set[str]] = {}
    for visit, flags in zip(scoring.dataset.visits, scoring.flags, strict=True):
        for flag in flags:
            if flag.withholds:
                withheld.setdefault(visit.title, flag.text)
            elif isinstance(flag, AgeOutsideTraining):
                outside.append(visit.participant_id)
            elif isinstance(flag, NewAcquisition):
                new.setdefault(flag.title, set()).add(flag.value)
    if withheld:
        yield AnswersWithheld(reasons=withheld)
    if outside and card.cohort.age:
        yield AgesOutsideTraining(participants=list(dict.fromkeys(outside)), ages=card.cohort.age)
    if new:
        yield NewAcquisitions(levels={title: sorted(levels) for title, levels in new.items()})
    if card.needs_retraining:
        yield NeedsRetraining(parts=list(card.needs_retraining))


def _people_findings(card: Card, dataset: Dataset, target: Target, scoring: Scoring) -> Iterator[AnyFinding]:
    table = scoring.table
    seen = table.loc[table["in_training_set"], "participant_id"].unique().tolist()
    if seen:
        yield SeenInTraining(participants=seen)
    relatives = table.loc[table["relative_in_training_set"], "participant_id"]
    if len(relatives):
        yield RelativesInTraining(participants=relatives.unique().tolist())
    far = table.loc[table["far_from_training"], "participant_id"].unique().tolist()
    if far:
        yield FarFromTraining(participants=far)
    labels = sorted({visit.label for visit in dataset.visits if visit.label})
    if target.has_classes and labels and not all(target.group_sizes(dataset.visits).values()):
        yield OtherLabels(question=card.contrast, labels=labels)


def _feature_findings(card: Card, scoring: Scoring) -> Iterator[AnyFinding]:
    if all(any(isinstance(flag, UnusableData) for flag in flags) for flags in scoring.flags):
        return
    matrix = scoring.matrix
    layout = matrix.layout
    absent: list[str] = []
    for block in layout.features:
        if isinstance(block.geometry, Variables) and not matrix.is_absent(block).all():
            absent += np.array(block.geometry.names)[matrix.is_missing(block).all(axis=0)].tolist()
    if absent:
        yield AbsentFeatures(features=absent)

    n_unknown = {name: int(matrix.is_missing(block)[:, 0].sum()) for name, block in layout.covariates.items()}
    if card.harmonize and n_unknown["site"]:
        yield NewSites(n_visits=n_unknown["site"])
    needed = needed_covariates(card, layout)
    lacking = {layout.covariates[name].title: n_unknown[name] for name in needed if n_unknown.get(name)}
    if lacking:
        yield UnknownCovariates(n_visits=lacking)
