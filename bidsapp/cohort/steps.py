"""These are the steps from a `Dataset` to the `Cohort` of one analysis, in their order.

`select_cohort` takes the steps that the tables and records can decide, and `screen_cohort` those that need the feature
matrix. Training and applying a saved model both go through them.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bidsapp.blocks import BlockSpec
from bidsapp.blocks.choice import Choice
from bidsapp.cohort.availability import require_blocks, without_empty_blocks, without_version_dependent
from bidsapp.cohort.change import as_changes, people_with_change
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import without_covariates_as_features, without_model_covariates
from bidsapp.cohort.criteria import with_trainers
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.images import with_image_outliers, with_images_on_one_scale, without_unmatched_images
from bidsapp.cohort.scans import CRITERIA
from bidsapp.cohort.screening import (
    naming_poor_scans,
    with_imputation_finding,
    with_look_alikes_together,
    with_missing_blocks_noted,
    without_duplicates,
)
from bidsapp.cohort.table_blocks import table_block_name
from bidsapp.errors import InputError
from bidsapp.findings.features import SkippedBlocks
from bidsapp.findings.people import IncompletePeople
from bidsapp.wording import in_words


@dataclass(frozen=True)
class Needs:
    """This is what a recipe, or a saved model, needs of its people."""

    trains: bool
    change: bool  # whether the features are yearly changes
    keeps_incomplete: bool  # whether people stay who lack some blocks
    can_keep_incomplete: bool = False  # whether the recipe would allow that
    features: Sequence[str] = ()  # a recipe's blocks and parts; none for the automatic ones
    keeps_version_dependent: bool = True  # whether such labels of FreeSurfer's are features unasked
    covariates: Sequence[str] = ()  # a recipe's further columns
    model_covariates: Sequence[str] = ()  # those of them that enter its primary model
    covariate_kinds: Mapping[str, bool] = field(default_factory=dict)  # a saved model's, and which are categories
    needs_site: bool = False
    train_on: Sequence[str] = ()


class QuestionSteps(ABC):
    """These steps depend on the question, or on a saved model. The packages above this one supply them."""

    @property
    def scores_are_circular(self) -> bool:
        """Tell whether cognitive tests help define the outcome."""
        return True

    def with_models_blocks(self, cohort: Cohort) -> Cohort:
        """Take a saved model's blocks, and leave out the visits that it cannot score."""
        return cohort

    @abstractmethod
    def with_outcomes(self, cohort: Cohort) -> Cohort:
        """Settle each visit's outcome. For training, also drop whoever has none and the columns that leak it."""

    @abstractmethod
    def for_change(self, cohort: Cohort) -> Cohort:
        """Keep only the visits over which a change may be measured."""

    def with_enough_people(self, cohort: Cohort) -> Cohort:
        """Give up the contrasts that have too few people, and leave those people out."""
        return cohort

    def checked(self, cohort: Cohort) -> Cohort:
        """Add what must be said about the outcomes, or raise `InputError` if they will not do."""
        return cohort


def select_cohort(dataset: Dataset, needs: Needs, question: QuestionSteps) -> Cohort:
    """Choose the people, blocks and covariates of one analysis, without reading the feature matrix."""
    cohort = dataset.everyone

    # A saved model's blocks are fixed, and say whom it can score. A recipe's depend on who is in its question.
    if needs.trains:
        cohort, features = without_model_covariates(cohort, needs.features, needs.model_covariates)
        needs = replace(needs, features=features)
        cohort = without_covariates_as_features(cohort, needs.covariates)
    else:
        cohort = question.with_models_blocks(cohort)
    cohort = question.with_outcomes(cohort)
    if needs.change:
        cohort = question.for_change(cohort)

    concerned = cohort
    cohort = _with_features(concerned, needs, question)
    if needs.trains:
        cohort = replace(cohort, skipped_blocks=_skipped_blocks(concerned, cohort, needs.features))
        cohort = _with_incomplete_people_noted(cohort, concerned, needs, question)

    cohort = with_trainers(cohort, needs.train_on)
    cohort = question.with_enough_people(cohort)
    cohort = naming_poor_scans(cohort)
    cohort = cohort.using_kinds(needs.covariate_kinds).using_columns(needs.covariates)
    return question.checked(cohort)


def _with_features(cohort: Cohort, needs: Needs, question: QuestionSteps) -> Cohort:
    """Choose the blocks, and then the visits that stand for each person."""
    if needs.trains:
        if not needs.features:
            cohort = without_unmatched_images(cohort)
        if not needs.keeps_version_dependent:
            cohort = without_version_dependent(cohort, needs.features)
        cohort = require_blocks(
            cohort,
            needs.features,
            keeps_incomplete=needs.keeps_incomplete,
            for_change=needs.change,
            scores_are_circular=question.scores_are_circular,
        )
        cohort = _settle_unknown_sites(cohort, needs_site=needs.needs_site)
    if needs.change:
        return as_changes(with_images_on_one_scale(cohort) if needs.trains else cohort)
    cohort = cohort.with_planned_sessions(keeps_incomplete=needs.keeps_incomplete)
    return with_images_on_one_scale(without_empty_blocks(cohort)) if needs.trains else cohort


def screen_cohort(
    cohort: Cohort,
    matrix: FeatureMatrix,
    training: QuestionSteps | None = None,
    is_answered: Sequence[bool] | None = None,
) -> Cohort:
    """Check the cohort's features against each other.

    For `training`, people may still leave. A saved model keeps everyone, and says which visits are `is_answered`.
    """
    cohort = with_missing_blocks_noted(cohort, matrix)
    if training:
        cohort = training.with_enough_people(without_duplicates(cohort, matrix))
    cohort = with_look_alikes_together(cohort, matrix)
    cohort = with_imputation_finding(cohort, matrix, is_answered)
    return with_image_outliers(cohort, matrix) if training else cohort


def _skipped_blocks(before: Cohort, after: Cohort, features: Sequence[str]) -> tuple[BlockSpec, ...]:
    """Return the unused blocks among those that are named, or else among the automatic ones that anyone has."""
    unused = [spec for name, spec in before.specs.items() if name not in after.specs]
    if not features:
        return tuple(spec for spec in unused if spec.is_automatic and before.holders(spec.name))
    # A block's name can stand for a table of that name.
    named = [choice.block for choice in map(Choice.parse, features)]
    return tuple(spec for spec in unused if spec.name in named and table_block_name(spec.name) not in after.specs)


def _with_incomplete_people_noted(cohort: Cohort, concerned: Cohort, needs: Needs, question: QuestionSteps) -> Cohort:
    """Say how many people have each block or, by trying it, whom `--missing-blocks keep` would bring back."""
    if needs.keeps_incomplete:
        counts = [f"{len(_people_with(cohort, name))} have {spec.noun}" for name, spec in cohort.specs.items()]
        return cohort.noting(f"People who lack a block are kept. Of {cohort.n_people}, {in_words(counts)}.")
    has_other_blocks = len(cohort.specs) > 1 or any(isinstance(item, SkippedBlocks) for item in cohort.findings)
    if not has_other_blocks or cohort.n_people >= concerned.n_people:
        return cohort
    try:
        kept = _with_features(concerned, replace(needs, keeps_incomplete=True), question)
    except InputError:
        return cohort  # a fault in the data of people who are left out must not stop this analysis
    regained = sorted(
        {visit.participant_id for visit in kept.visits} - {visit.participant_id for visit in cohort.visits}
    )
    if not regained:
        return cohort
    stage_of = {item.visit.participant_id: item.stage for item in cohort.reported_exclusions()}
    stages = Counter(stage_of[person] for person in regained)
    return cohort.with_findings(
        IncompletePeople(participants=regained, recipe_can_keep=needs.can_keep_incomplete, stages=stages)
    )


def _people_with(cohort: Cohort, block: str) -> set[str]:
    if cohort.timelines:
        return people_with_change(cohort.levels, (cohort.timelines[visit.row] for visit in cohort.visits), block)
    return {visit.person for visit in cohort.holders(block)}


def _settle_unknown_sites(cohort: Cohort, *, needs_site: bool) -> Cohort:
    is_unknown = cohort.values_of("site").isna()
    if is_unknown.all() or not is_unknown.any():
        return cohort
    if not needs_site:
        note = f"{is_unknown.sum()} visits have no site. Folds and permutations treat them as one more site."
        return cohort.noting(note)
    unknown = {visit for visit, has_no_site in zip(cohort.visits, is_unknown, strict=True) if has_no_site}
    return cohort.without(CRITERIA, lambda visit: "has no site, so no fold can hold it" if visit in unknown else None)
