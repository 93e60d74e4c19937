"""Sets up each question for validation: the people it concerns, their splits, and the models to judge."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd

from bidsapp.analysis.summary import ContrastSummary, MatchingSummary, ModelSummary
from bidsapp.cohort.covariates import CovariateSpec, covariate_spec
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError
from bidsapp.learn.fitting import takes_batches
from bidsapp.learn.memory import fitting_bytes
from bidsapp.recipes.building import Model, Preparation, SkippedModel, build_models
from bidsapp.recipes.registry import describe_corrections, describe_steps
from bidsapp.recipes.schema import Recipe
from bidsapp.targets import Target
from bidsapp.targets.base import FEWEST_FOR_VALIDATION
from bidsapp.targets.matching import Confounder
from bidsapp.targets.operating_points import Aim
from bidsapp.validation.permutation import permuting_bytes
from bidsapp.validation.problem import Problem, entries_of
from bidsapp.validation.splits import Split, blind_splits, outer_splits, repeats_for

FEWEST_TESTED = 2  # people in each group, for a model to have metrics


@dataclass(frozen=True, eq=False)
class Members:
    """Holds the visits that one question concerns. `covariates` and the problem's arrays have a row for each."""

    visits: list[Visit]
    covariates: pd.DataFrame
    problem: Problem
    confounders: Sequence[CovariateSpec] = ()

    @classmethod
    def of(
        cls,
        target: Target,
        visits: Sequence[Visit],
        rows: np.ndarray,
        covariates: pd.DataFrame,
        confounders: Sequence[CovariateSpec],
    ) -> "Members":
        """Collect the visits that have an outcome. `rows` are their places in the feature matrix and `covariates`."""
        positions = [position for position, visit in enumerate(visits) if target.outcome_of(visit) is not None]
        visits = [visits[position] for position in positions]
        rows = rows[positions]
        covariates = covariates.iloc[rows].reset_index(drop=True)
        _, first_rows, people = np.unique([visit.person for visit in visits], return_index=True, return_inverse=True)
        # Someone who changed site stays with their first, so that all their visits share a fold.
        sites = np.unique(_site_names(covariates)[first_rows][people], return_inverse=True)[1]
        outcomes = np.array([target.outcome_of(visit) for visit in visits])
        per_entry = confounders_among(confounders, covariates, entries_of(target, people))
        problem = Problem(target, rows, outcomes, people, sites, _families(visits), per_entry, target.lines_of(visits))
        return cls(visits, covariates, problem, confounders)

    def among(self, chosen: np.ndarray) -> "Members":
        """Return only some members, matched anew. `chosen` has one boolean for each visit."""
        positions = np.flatnonzero(chosen)
        visits = [self.visits[position] for position in positions]
        members = Members.of(self.target, visits, positions, self.covariates, self.confounders)
        return replace(members, problem=replace(members.problem, rows=self.problem.rows[positions]))

    def matched_also_on(self, names: Sequence[str]) -> "Members":
        """Return the same members, with these covariates as further confounders."""
        specs = {spec.name: spec for spec in self.confounders}
        further = self.covariates.columns.difference(list(specs))
        specs |= {name: covariate_spec(name, self.covariates[name]) for name in names if name in further}
        confounders = confounders_among(list(specs.values()), self.covariates, self.problem.entries)
        return replace(self, problem=replace(self.problem, confounders=confounders), confounders=list(specs.values()))

    @property
    def target(self) -> Target:
        """Return the question."""
        return self.problem.target

    @property
    def prefix(self) -> str:
        """Return the start of the names of this question's files."""
        return self.target.prefix

    @property
    def site_names(self) -> np.ndarray:
        """Return each visit's site, or an empty string where it is unknown."""
        return _site_names(self.covariates)

    def count_people(self, rows: np.ndarray) -> int:
        """Count the people to whom these rows belong."""
        return len(np.unique(self.problem.people[rows]))

    def by_group(self, values: np.ndarray) -> list[np.ndarray]:
        """Split one value per visit into each group's values, taking each person's first visit."""
        first_rows = self.problem.first_rows
        groups = self.problem.groups[first_rows]
        return [values[first_rows][groups == code] for code in range(self.problem.n_groups)]

    @property
    def headline_metric(self) -> str:
        """Return the name of the matched metric, or of the plain one if too few people are alike."""
        return self.target.scorer.matched.name if self.problem.matching.overlaps else self.target.scorer.main.name

    def matching_table(self) -> pd.DataFrame:
        """Return the rows of matching.tsv."""
        visits = [self.visits[row] for row in self.problem.entry_rows]
        participants = [visit.participant_id for visit in visits]
        table = pd.DataFrame({"contrast": self.target.name, "participant_id": participants})
        if self.target.traits.is_per_visit:
            table["session_id"] = [visit.session_id for visit in visits]
        return table.assign(**self.problem.matching.columns)

    def summary(self, models: list[ModelSummary], tested_rows: np.ndarray) -> ContrastSummary:
        """Describe the question and its people, of whom the metrics count those in `tested_rows`."""
        problem = self.problem
        matching = problem.matching
        numbers = [spec.name for spec in self.confounders if not spec.is_category]
        sizes = self.target.group_sizes(self.visits)
        tested = self.target.group_sizes([self.visits[row] for row in tested_rows])
        # The matching is fitted to everyone, so it leaves the tested people the same share of their precision.
        effective_sizes = matching.effective_sizes * [tested[group] / max(size, 1) for group, size in sizes.items()]
        return ContrastSummary(
            name=self.target.name,
            question=self.target.as_record(),
            groups=sizes,
            untested={group: size - tested[group] for group, size in sizes.items()},
            labels=self.target.composition(self.visits),
            models=models,
            n_visits=len(self.visits),
            n_sites=int(problem.sites.max()) + 1,
            n_families=len(np.unique(problem.units[tested_rows])) if problem.n_units < problem.n_people else None,
            headline_metric=self.headline_metric,
            matching=MatchingSummary(
                confounders=_titles(matching.names),
                numbers=_titles([name for name in matching.names if name in numbers]),
                covariates=matching.names,
                strata=_titles(matching.stratified_by),
                effective_sizes=dict(zip(self.target.groups, effective_sizes.round(3), strict=True)),
                inseparable_from=_titles(matching.inseparable_from()),
            ),
        )


def confounders_among(
    specs: Sequence[CovariateSpec], covariates: pd.DataFrame, entries: np.ndarray
) -> list[Confounder]:
    """Return the confounders by entry. Over several visits, a number is their mean, and a category their set."""
    return [_confounder(spec, covariates[spec.name], entries) for spec in specs]


def _site_names(covariates: pd.DataFrame) -> np.ndarray:
    return covariates.reindex(columns=["site"])["site"].astype(object).fillna("").to_numpy(dtype=str)


def _confounder(spec: CovariateSpec, values: pd.Series, entries: np.ndarray) -> Confounder:
    if not spec.is_category:
        return Confounder.of_numbers(spec.name, values.groupby(entries).mean().to_numpy(dtype=float))
    sets: list[set[str]] = [set() for _ in range(entries.max() + 1)]
    for entry, value in zip(entries[values.notna()], values.dropna().astype(str), strict=True):
        sets[entry].add(value)
    levels = np.array([", ".join(sorted(own)) for own in sets], dtype=object)
    return Confounder.of_categories(spec.name, levels, is_acquisition=spec.is_acquisition)


def _families(visits: Sequence[Visit]) -> np.ndarray | None:
    """Return each visit's family code, in the order of the families' first people, or None if no family is named."""
    if not any(visit.family for visit in visits):
        return None
    first_of: dict[str, str] = {}
    for visit in sorted(visits, key=lambda visit: visit.person):
        if visit.family:
            first_of.setdefault(visit.family, visit.person)
    return np.unique(
        [first_of[visit.family] if visit.family else visit.person for visit in visits], return_inverse=True
    )[1]


def _titles(names: Sequence[str]) -> list[str]:
    return [covariate_spec(name).title for name in names]


@dataclass(frozen=True, eq=False)
class Task:
    """Holds one question with its models and splits, ready to be validated. The primary model comes first.

    `skipped` are the recipe's models that the cohort does not allow. `holders` has, by name, the people of each model
    that is judged on only some of the members. `others` are scored but do not train.
    """

    members: Members
    preparation: Preparation
    models: list[Model]
    splits: list[Split]
    skipped: list[SkippedModel]
    holders: dict[str, Members] = field(default_factory=dict)
    others: Members | None = None

    @classmethod
    def of(cls, members: Members, preparation: Preparation, others: Members | None = None) -> "Task":
        """Draw the splits and build the models that the recipe asks for."""
        plan = preparation.recipe.validation
        models, skipped = build_models(preparation, members.target)
        # Folds are blind, but for a recipe's own model that must be refitted, whose scores may lean with the classes.
        is_blind = plan.cv == "kfold" and (preparation.given is not None or takes_batches(models[0].estimator))
        splits = outer_splits(
            members.problem,
            plan.cv,
            folds=plan.folds,
            repeats=repeats_for(members.problem) if plan.repeats == "auto" else plan.repeats,
            test_share=plan.test_share,
            seed=plan.seed,
            is_blind=is_blind,
        )
        if others:
            splits = _with_others(splits, members, others, by_site=plan.cv == "site")
        return cls(members, preparation, models, splits, skipped, others=others)

    @property
    def recipe(self) -> Recipe:
        """Return the recipe that the models were built from."""
        return self.preparation.recipe

    @property
    def primary(self) -> Model:
        """Return the model that the verdict is about."""
        return self.models[0]

    @property
    def of_features(self) -> Model:
        """Return the recipe's own primary model, which reads no covariates."""
        return next((model for model in self.models if model.part == "features"), self.primary)

    @cached_property
    def permutation_splits(self) -> list[Split]:
        """Return the permutation test's splits. They are those of the metrics, unless the outcomes shaped those."""
        if not self.splits[0].is_blind and self.recipe.validation.cv != "site":
            return blind_splits(self.members.problem, self.recipe.validation.seed)
        # Only a model that fits all permutations at once can afford to test on every repeat.
        if takes_batches(self.primary.estimator) or self.splits[-1].repeat == 0:
            return self.splits
        return [split for split in self.splits if split.repeat == 0]

    @cached_property
    def training_ratio(self) -> float:
        """Return how many people train for each who is tested, or NaN unless the repeats retest people anew."""
        n_tests = np.bincount(np.concatenate([split.test for split in self.splits]))
        # A few repeats of a holdout test most people only once.
        if self.recipe.validation.cv not in ("kfold", "holdout") or np.median(n_tests[n_tests > 0]) < 2:
            return math.nan
        return sum(len(split.train) for split in self.splits) / sum(len(split.test) for split in self.splits)

    @property
    def tested_rows(self) -> np.ndarray:
        """Return the members' rows that some split tests. A holdout may never test the others."""
        return np.unique(np.concatenate([split.test for split in self.splits]))

    @property
    def aims(self) -> list[Aim]:
        """Return the aims of the primary model's operating points."""
        return self.recipe.aims if self.members.target.sides else []

    @property
    def worker_mb(self) -> float:
        """Return the memory that a worker needs for a split or a unit of permutations, beside the shared matrix."""
        n_rows = len(self.members.visits)
        estimators = [model.estimator for model in self.models]
        fitting = fitting_bytes(estimators, n_rows, self.preparation.layout.n_columns)
        return (fitting + permuting_bytes(self.members.problem, len(self.primary.blocks))) / 1e6

    def summary(self) -> ContrastSummary:
        """Describe the question with its splits and models, before any is fitted."""
        models = [
            ModelSummary(
                name=model.name,
                title=model.title,
                part=model.part,
                blocks=[block.name for block in model.blocks],
                tables=model.tables,
                is_named_part=model.is_named_part,
                is_judged_on_holders=model.name in self.holders,
                steps=[] if model.part else describe_steps(model.estimator),
                forced=list(model.forced),
            )
            for model in self.models
        ]
        summary = self.members.summary(models, self.tested_rows)
        if self.others:
            summary.n_others = self.others.count_people(np.concatenate([split.others for split in self.splits]))
        summary.folds = sum(split.repeat == 0 for split in self.splits)
        summary.tests_added_value = bool(summary.without_features) and self.members.problem.matching.overlaps
        summary.has_blind_folds = self.splits[0].is_blind
        summary.training_ratio = None if math.isnan(self.training_ratio) else self.training_ratio
        summary.permutation_folds = 0 if self.permutation_splits is self.splits else len(self.permutation_splits)
        summary.steps = describe_steps(self.of_features.estimator)
        summary.n_splits = len(self.splits)
        summary.skipped_models = self.skipped
        for model in self.models:
            if model.part in ("primary", None) and not model.is_named_part:
                corrections = describe_corrections(model.estimator)
                summary.corrections += [item for item in corrections if item not in summary.corrections]
        return summary


def _with_others(splits: Sequence[Split], trainers: Members, others: Members, *, by_site: bool) -> list[Split]:
    """Deal the people who do not train among the folds, so that one model scores each of them in a repeat.

    Someone goes with their own or a relative's training visits, or `by_site` with their site, or else at random.
    """
    trainer_units = np.array(list(map(unit_of, trainers.visits)))
    units = np.array(list(map(unit_of, others.visits)))
    is_free = ~np.isin(units, trainer_units)
    dealt = []
    for _, group in groupby(splits, key=lambda split: split.repeat):
        of_repeat = list(group)
        order = np.random.default_rng(of_repeat[0].seed).permutation(others.problem.n_units)
        places = np.where(is_free, order[others.problem.units] % len(of_repeat), -1)
        for place, split in enumerate(of_repeat):
            places[np.isin(units, trainer_units[split.test])] = place
            if by_site:
                places[is_free & np.isin(others.site_names, trainers.site_names[split.test])] = place
        dealt += [replace(split, others=np.flatnonzero(places == place)) for place, split in enumerate(of_repeat)]
    return dealt


def unit_of(visit: Visit) -> str:
    """Return the name of what no split may divide: the visit's family, or else its person."""
    return f"family {visit.family}" if visit.family else visit.participant_id


def scored_among_holders(task: Task, matrix: FeatureMatrix) -> Task:
    """Have each comparison model judged on the people who have its blocks, and skip it if they are too few.

    It has nothing to say about the others. Counting them would make any fusion look better than one block alone.
    """
    if not matrix.layout.keeps_incomplete:
        return task
    everyone = task.members
    models = [task.primary]
    holders = {}
    skipped = list(task.skipped)
    for model in task.models[1:]:
        has_any = ~np.all([matrix.is_absent(block) for block in model.blocks], axis=0)[everyone.problem.rows]
        if model.part in ("baseline", "combined", "covariates") or has_any.all():
            models.append(model)
            continue
        shortfall = everyone.target.shortfall([everyone.visits[row] for row in np.flatnonzero(has_any)])
        tested = np.intersect1d(task.tested_rows, np.flatnonzero(has_any))
        too_few_tested = everyone.target.limiting_people([everyone.visits[row] for row in tested]) < FEWEST_TESTED
        members = None if shortfall or too_few_tested else everyone.among(has_any)
        if members is None or (everyone.problem.matching.overlaps and not members.problem.matching.overlaps):
            skipped.append(SkippedModel(title=model.title, needs=f"more alike people of {everyone.target.text}"))
            continue
        holders[model.name] = members
        models.append(replace(model, title=f"{model.title}, in the {everyone.count_people(tested)} who have it"))
    return replace(task, models=models, holders=holders, skipped=skipped)


def check_aims(aims: Sequence[Aim], targets: Sequence[Target], visits: Sequence[Visit]) -> list[str]:
    """Return notes on the operating points that cannot be had in full. Raise `InputError` where they mean nothing."""
    if not aims:
        return []
    flag = aims[0].flag
    if not any(target.sides for target in targets):
        raise InputError(f"{flag} needs two classes or a time to an event, so leave it out for {targets[0].text}.")
    notes = []
    for target in targets:
        if not target.sides:
            notes.append(f"{target.text} has no operating point: {flag} needs two classes.")
            continue
        by_person = {visit.person: target.outcome_of(visit) for visit in visits if target.outcome_of(visit) is not None}
        is_case, stands_for = target.scorer.states(np.array(list(by_person.values())), np.ones(len(by_person)))
        for aim in aims:
            count = np.sum(aim.counts(is_case) & (stands_for > 0))
            side = target.sides[aim.metric == "specificity"]
            if count < FEWEST_FOR_VALIDATION:
                raise InputError(
                    f"{aim.flag} needs {FEWEST_FOR_VALIDATION} of {side}, and there are {count}. "
                    "Leave it out, or choose another --horizon."
                )
            if count <= aim.people_needed:
                notes.append(
                    f"The threshold for {aim} will tend to fall short: it takes {aim.people_needed} of {side} in each "
                    f"training set, and the whole cohort has {count}."
                )
    return notes
