"""Holds the facts about an analysis that its tables do not. They are stored as analysis.json."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from bidsapp.blocks.base import GEOMETRIES, Geometry
from bidsapp.clinical.sheet_columns import ColumnUse
from bidsapp.cohort.change import ChangeSummary
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import columns_for_model, is_test
from bidsapp.cohort.evidence import VisitMatching
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.passed_over import PassedOver
from bidsapp.cohort.scans import LISTED, STAGES, source_kinds
from bidsapp.findings.base import AnyFinding
from bidsapp.models.card import Card, Marker
from bidsapp.recipes.building import Part, SkippedModel
from bidsapp.recipes.registry import Correction, StepDescription
from bidsapp.store import FORMAT_VERSION
from bidsapp.targets import Target, target_from
from bidsapp.targets.operating_points import OperatingPoint
from bidsapp.version import __version__

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "nilearn", "nibabel")


class BlockSummary(BaseModel):
    """Describes a block of features. `source` is its kind of source, or None for a table.

    `pattern` chose its features, if they are a part. `is_logged` says that its change is that of its logarithm.
    """

    spec: str
    title: str
    phrase: str
    kind: str
    n_features: int
    is_imaging: bool
    defines_diagnosis: bool
    source: str | None
    score_columns: list[str] = []
    pattern: str = ""
    is_logged: bool = False
    seed: str = ""

    @property
    def geometry(self) -> type[Geometry]:
        """Return the class of its geometry."""
        return GEOMETRIES[self.kind]


class ModelSummary(BaseModel):
    """Describes a model. Its `blocks` include covariates, and `tables` names the report's tables that list it.

    `steps` describe a model that has no `part`. `forced` names the covariates that it keeps beside its blocks.
    """

    name: str
    title: str
    part: Part | None
    blocks: list[str]
    tables: list[str] = []
    is_named_part: bool = False
    is_judged_on_holders: bool = False
    steps: list[StepDescription] = []
    forced: list[str] = []


class GroupStatistics(BaseModel):
    """Describes a test of group differences that ran, with the covariates that it really had."""

    kind: Literal["voxels", "edges", "regions", "surface"]
    permutations: int = 0
    covariates: list[str] = []
    measures: list[str] = []  # of the surface


class MatchingSummary(BaseModel):
    """Says what the matched metrics allow for, by the confounders' titles.

    Pairs count only within the levels of the `strata`. If `inseparable_from` names any confounder, the groups barely
    overlap in it, and there are no matched metrics.
    """

    confounders: list[str]
    strata: list[str]
    effective_sizes: dict[str, float]  # of the tested people
    inseparable_from: list[str]
    numbers: list[str] = []  # the confounders that are no categories
    covariates: list[str] = []  # the confounders' names


class BestColumn(BaseModel):
    """Names the column that does best alone. Its plain main metric flatters it, as it was chosen on all people."""

    name: str
    value: float


class ContrastSummary(BaseModel):
    """Describes one question. `steps` are those of the model `of_features`, and `corrections` those of all models."""

    name: str
    question: dict[str, Any]
    groups: dict[str, int]  # people
    labels: dict[str, list[str]]
    models: list[ModelSummary]
    n_sites: int
    n_families: int | None  # of the tested people; None if nobody is related
    matching: MatchingSummary
    headline_metric: str
    risk_covariates: list[str] = []  # that the risks use beside the score
    untested: dict[str, int] = {}  # the people of each group whom no holdout split tested
    metrics: list[str] = []  # those that the primary model has
    tables: list[str] = []  # the kinds in which it has rows
    points: list[OperatingPoint] = []  # with the saved model's thresholds
    marker: Marker | None = None
    refits_for_points: bool = False  # in inner folds, for want of leave-one-out scores
    compares_gaps: bool = False
    named_groupings: list[str] = []  # the columns by which subgroups were asked for
    compared_groupings: list[str] = []  # all that have the headline's metric in several subgroups
    best_column: BestColumn | None = None
    n_others: int = 0  # people who were scored but did not train
    folds: int = 1
    tests_added_value: bool = False
    has_blind_folds: bool = False  # drawn without the outcomes, so that the permutation test uses them too
    training_ratio: float | None = None  # see `Predictions`; None where the training sets' luck cannot be estimated
    steps: list[StepDescription] = []
    corrections: list[Correction] = []
    skipped_models: list[SkippedModel] = []
    n_visits: int = 0
    n_splits: int = 0
    fit_events: dict[str, dict[str, int]] = {}  # by model and event, the splits in which it happened
    prevalence: float | None = None  # for which predictive values were computed
    has_patterns: bool = False
    statistics: list[GroupStatistics] = []
    seconds_per_fit: dict[str, float] = {}
    permutations: int = 0  # that have ended
    stopped_after: dict[str, int] = {}  # permutations, for each model whose test ended early
    permutation_folds: int = 0  # of the test's own; none if it uses those of the metrics, or a saved model
    permutation_note: str | None = None  # why there will be no p

    @cached_property
    def target(self) -> Target:
        """Return the question as a target."""
        return target_from(self.question)

    @property
    def tested(self) -> dict[str, int]:
        """Return the number of people in each group whom the metrics count."""
        return {group: size - self.untested.get(group, 0) for group, size in self.groups.items()}

    @property
    def repeats(self) -> int:
        """Return how often the people were split."""
        return max(self.n_splits // self.folds, 1)

    @property
    def awaits_permutations(self) -> bool:
        """Return whether a permutation test is planned and has not ended."""
        return not self.permutations and not self.permutation_note

    def model(self, part: Part) -> ModelSummary | None:
        """Return the model that plays this part, if there is one."""
        return next((model for model in self.models if model.part == part), None)

    @property
    def covariates(self) -> list[str]:
        """Return the covariates that the primary model holds beside the features."""
        alone = self.model("covariates")
        return alone.blocks if alone else []

    @property
    def of_features(self) -> ModelSummary:
        """Return the primary model without any covariates. The other models of the features are set against it."""
        return self.model("features") or self.models[0]

    @property
    def without_features(self) -> ModelSummary | None:
        """Return the model from which the features' gain is counted, if there is one."""
        return self.model("covariates") or self.model("baseline")


class ExplanationSummary(BaseModel):
    """Says how an applied model's answers were explained. `question` may have another horizon than in training."""

    question: dict[str, Any]
    contribution_methods: list[str]
    has_limits: bool  # for prediction sets or intervals
    norm_covariates: list[str]
    has_skewed_norms: bool
    n_withheld: int  # visits
    steps: list[StepDescription] = []  # of the saved model
    corrections: list[Correction] = []
    same_site: bool = False
    local_controls: list[str] = []  # the criteria, if this analysis adapted the model


class Summary(BaseModel):
    """Describes the whole analysis. `fingerprint` changes whenever the results could. An applied model has a `card`."""

    format_version: int = FORMAT_VERSION
    name: str
    dataset: str
    is_simulated: bool
    acknowledgement: str | None
    versions: dict[str, str]
    settings: dict[str, Any]
    label_column: str | None
    blocks: dict[str, BlockSummary]
    covariates: dict[str, str]  # titles
    contrasts: list[ContrastSummary]
    findings: list[AnyFinding]
    notes: list[str]
    fingerprint: str = ""
    estimator: str = ""  # the user's own, as text; no model is then saved
    card: Card | None = None
    explanation: ExplanationSummary | None = None
    visit_matching: VisitMatching | None = None
    columns: list[ColumnUse] = []  # of a spreadsheet
    test_covariates: list[str] = []  # the covariates that are cognitive tests
    knows_age: bool = True  # of most people
    models_columns: list[dict[str, str]] = []  # the rows of the dictionary that a saved model keeps
    change: ChangeSummary | None = None
    keeps_incomplete: bool = False
    has_incomplete_people: bool = False
    skipped_blocks: dict[str, str] = {}  # titles
    passed_over: list[PassedOver] = []  # by the default choice of blocks
    imputed: list[str] = []  # the blocks and covariates of which some people lack values
    cuts_runs: bool = False  # for connectomes
    averages_runs: bool = False
    criteria: list[str] = []
    exclusion_list: str | None = None  # the name of the table of --exclude
    n_listed_parts: int = 0  # the single sessions and scans that it left out
    derives_conversion: bool = False  # from later visits
    takes_all_visits: bool = False
    left_out: dict[str, int] = {}  # by stage: people, or visits if all are taken

    @property
    def target(self) -> Target:
        """Return the first question. All of an analysis's questions are of one kind."""
        if self.contrasts:
            return self.contrasts[0].target
        assert self.explanation
        return target_from(self.explanation.question)

    def title_of(self, block: str) -> str:
        """Return what reports call a block of features or a covariate."""
        return self.blocks[block].title if block in self.blocks else self.covariates[block]


def summarise(name: str, cohort: Cohort, matrix: FeatureMatrix, contrasts: list[ContrastSummary]) -> Summary:
    """Return the summary of all that is known before any model is fitted."""
    layout = matrix.layout
    levels = cohort.levels
    rows = matrix.rows_of(cohort.visits)
    stages = Counter(exclusion.stage for exclusion in cohort.reported_exclusions())
    sources = source_kinds(levels.visits)
    blocks = {}
    for block in layout.features:
        spec = cohort.specs[block.spec.name]
        blocks[block.name] = BlockSummary(
            spec=spec.name,
            title=block.title,
            phrase=spec.phrase,
            kind=spec.kind,
            n_features=block.geometry.n_columns,
            is_imaging=spec.is_imaging,
            defines_diagnosis=spec.defines_diagnosis,
            source=sources.get(spec.name),
            score_columns=replace(block, spec=spec).score_columns,
            pattern=layout.patterns.get(spec.name, ""),
            is_logged=block.name in layout.logged,
            seed=block.seed,
        )
    return Summary(
        name=name,
        dataset=cohort.study.name,
        is_simulated=cohort.study.is_simulated,
        acknowledgement=cohort.study.acknowledgement,
        versions={"alzlearn": __version__} | {library: version(library) for library in _LIBRARIES},
        settings=layout.settings,
        label_column=cohort.label_column,
        blocks=blocks,
        covariates={name: block.title for name, block in layout.covariates.items()},
        contrasts=contrasts,
        findings=list(cohort.findings),
        notes=list(cohort.notes),
        visit_matching=VisitMatching.of(cohort.visits, cohort.plan.visit_window, has_scans=cohort.study.has_scans),
        columns=cohort.column_uses,
        test_covariates=[name for name in layout.covariates if is_test(cohort, name)],
        knows_age=cohort.descriptors.reindex(columns=["age"])["age"].notna().mean() > 0.5,
        models_columns=columns_for_model(cohort),
        change=ChangeSummary.of(cohort),
        keeps_incomplete=layout.keeps_incomplete,
        has_incomplete_people=any(matrix.is_absent(block)[rows].any() for block in layout.features),
        skipped_blocks={spec.name: spec.title for spec in cohort.skipped_blocks},
        imputed=[block.name for block in layout.blocks if matrix.has_gaps(block, rows)],
        cuts_runs=layout.lengths.cuts_any(levels.visits, levels.covariates),
        averages_runs=any(visit.has_several_runs_of(cohort.specs) for visit in levels.visits),
        criteria=list(cohort.plan.include),
        exclusion_list=cohort.plan.exclude and Path(cohort.plan.exclude).name,
        n_listed_parts=sum(part.stage == LISTED for part in cohort.listed_parts),
        derives_conversion=any(visit.conversion for visit in cohort.visits),
        takes_all_visits=cohort.plan.sessions == "all",
        left_out={stage: stages[stage] for stage in STAGES if stages[stage]},
    )
