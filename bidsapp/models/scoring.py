"""A model's answers for some visits: the scores, how sure they are, and the flags that may withhold them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.features import FeatureMatrix
from bidsapp.cohort.screening import missing_blocks
from bidsapp.findings.base import Finding
from bidsapp.findings.flags import AgeOutsideTraining, KnownToModel, LocalControl, NewAcquisition, UnusableData
from bidsapp.findings.saved_model import (
    AbsentFeatures,
    AgesOutsideTraining,
    AnswersWithheld,
    FarFromTraining,
    NeedsRetraining,
    NewAcquisitions,
    NewSites,
    OtherLabels,
    ReadsVersionDependentLabels,
    RelativesInTraining,
    SeenInTraining,
    UncheckedSites,
    UnknownCovariates,
)
from bidsapp.models.card import Card
from bidsapp.models.flags import flags_of, needed_covariates, version_dependent_labels
from bidsapp.models.norms import ages_in
from bidsapp.models.prepared import PreparedModel
from bidsapp.models.recognition import Recognition
from bidsapp.models.saved_model import SavedModel
from bidsapp.models.shifts import as_in_training, people_in
from bidsapp.models.sites import Site, SiteStatus, site_of
from bidsapp.targets import Target
from bidsapp.targets.answers import Background
from bidsapp.targets.operating_points import call_columns


@dataclass(frozen=True)
class Application:
    """These are the user's statements on the people whom a model scores. See `FittedModel.predict`."""

    prevalence: float | None = None
    ids_are_new: bool = False
    same_site: bool = False


@dataclass(frozen=True, eq=False)
class Scoring:
    """It holds a model's results for some visits. Everything has one row for each.

    Attributes
    ----------
    measured, matrix : FeatureMatrix
        These are the features as they were measured, and as the model read them. They differ at an adapted site.
    sites : list of Site
        They say what the model may promise of each visit.
    scores : ndarray of shape (n_visits, n_scores)
        They mean nothing where the answer is withheld.
    background : Background
    offsets : ndarray of shape (n_visits, n_scores)
        Adapting has added these to the estimator's scores.
    answers : DataFrame
        These are the target's columns of `table`. They are empty where the answer is withheld, and hold only scores
        and sets that rule nothing out at an unchecked site.
    table : DataFrame
        It has the columns of predictions.tsv.
    prepared : callable
        It gives the `PreparedModel` for someone who lacks certain blocks.
    answers_for : callable
        It gives the `answers` that any scores would get at a known site, or with an adapted one's `margin`. It
        also takes their `background`.
    """

    cohort: Cohort
    measured: FeatureMatrix
    matrix: FeatureMatrix
    sites: list[Site]
    scores: np.ndarray
    background: Background
    offsets: np.ndarray
    flags: list[list[Finding]]
    answers: pd.DataFrame
    table: pd.DataFrame
    prepared: Callable[[tuple[str, ...]], PreparedModel]
    answers_for: Callable[..., pd.DataFrame]

    @property
    def n_unchecked(self) -> int:
        """Return how many visits are from a site where the model only ranks people."""
        return sum(site.status is SiteStatus.UNCHECKED for site in self.sites)


def score_visits(
    model: SavedModel, cohort: Cohort, target: Target, measured: FeatureMatrix, application: Application
) -> Scoring:
    """Score the visits that `SavedModel.select` chose, with the target that it gave."""
    card = model.card
    recognition = Recognition(card, model.people, cohort, measured, application.ids_are_new)
    covariates = cohort.descriptors
    judged = partial(site_of, card, is_training_study=recognition.is_training_study)
    sites = [
        judged(own, same_site=application.same_site or visit in recognition.training_visits)
        for visit, own in zip(cohort.visits, covariates.to_dict("records") or [{}] * len(cohort.visits), strict=True)
    ]
    matrix = _adapted(model, measured, ages_in(covariates), sites)
    scores = model.scores(matrix.values, target)
    offsets = np.zeros_like(scores)
    background = Background.of(matrix.values, np.arange(len(scores)))
    for position, local in enumerate(card.local_sites):
        is_local = [site.local == position for site in sites]
        offsets[is_local] = local.offsets
        background.score_variances[is_local] = 1 / local.n_controls  # that of their mean, if the scores' SD is 1
    scores = scores + offsets
    prepared = cache(partial(PreparedModel, model.estimator, matrix.layout, model.typical, target))
    flags = flags_of(model, cohort, target, measured, matrix, prepared, recognition, sites)

    reasons = pd.Series([" ".join(flag.text for flag in own if flag.withholds) or None for own in flags])
    outcomes = [target.outcome_of(visit) for visit in cohort.visits]
    answers_for = partial(_answers, model, target, application.prevalence)
    answers = answers_as_if_checked(card, scores, sites, answers_for, background)
    answers = answers.assign(**target.answers.fit_columns(model.estimator, scores, outcomes))
    is_unchecked = pd.Series([site.status is SiteStatus.UNCHECKED for site in sites])
    if is_unchecked.any():
        answers = answers.mask(is_unchecked, _ranking(card, target, scores, answers), axis=0)
    answers = answers.mask(reasons.notna(), axis=0)
    far_in = [[block for flag in own if isinstance(flag, FarFromTraining) for block in flag.blocks] for own in flags]
    table = pd.DataFrame(
        {
            "contrast": target.name,
            "model": card.model,
            "repeat": 1,
            "fold": 1,
            "participant_id": [visit.participant_id for visit in cohort.visits],
            "session_id": [visit.session_id for visit in cohort.visits],
            **target.answers.truth_columns(outcomes),
            **dict(answers.items()),
            "site_status": [str(site.status) for site in sites],
            "in_training_set": [KnownToModel(is_relative=False) in own for own in flags],
            "relative_in_training_set": [KnownToModel(is_relative=True) in own for own in flags],
            "far_from_training": [bool(blocks) for blocks in far_in],
            "far_in": [", ".join(blocks) or None for blocks in far_in],
            "flagged_for": ["|".join(dict.fromkeys(flag.kind for flag in own)) or None for own in flags],
            "withheld": reasons,
        }
    )
    if card.keeps_incomplete:
        table["missing_blocks"] = missing_blocks(matrix)
    if card.local_sites:
        table["local_control"] = [LocalControl() in own for own in flags]
    return Scoring(
        cohort, measured, matrix, sites, scores, background, offsets, flags, answers, table, prepared, answers_for
    )


def answers_as_if_checked(
    card: Card,
    scores: np.ndarray,
    sites: Sequence[Site],
    answers_for: Callable[..., pd.DataFrame],
    background: Background,
) -> pd.DataFrame:
    """Return the answers with thresholds, probabilities and sets, also at a site where nothing shows that they hold."""
    margins = pd.Series([0.0 if site.local is None else card.local_sites[site.local].margin for site in sites])
    parts = (
        answers_for(scores[own.index], margin, background.among(own.index)).set_axis(own.index)
        for margin, own in margins.groupby(margins)
    )
    return pd.concat(parts).sort_index()


def _adapted(model: SavedModel, measured: FeatureMatrix, ages: np.ndarray, sites: Sequence[Site]) -> FeatureMatrix:
    if all(site.local is None for site in sites):
        return measured
    values = np.array(measured.values)
    for row, (site, person) in enumerate(zip(sites, people_in(measured, ages), strict=True)):
        if site.local is not None:
            values[row] = as_in_training(values[row], person, measured, model.norms, model.shifts[site.local])
    return replace(measured, values=values)


def _answers(
    model: SavedModel,
    target: Target,
    prevalence: float | None,
    scores: np.ndarray,
    margin: float = 0.0,
    background: Background | None = None,
) -> pd.DataFrame:
    rules, card = target.answers, model.card
    sizes = np.array(list(card.groups.values()))
    shares = target.group_shares(sizes, prevalence)
    probabilities = rules.probabilities(model.estimator, scores, sizes if shares is None else shares, background)
    answers = pd.DataFrame(rules.prediction_columns(scores, probabilities) | call_columns(card.points, scores))
    if shares is not None and probabilities is not None:
        answers["prevalence"] = shares[:-1].sum()
    if card.conformal:
        answers = answers.assign(**rules.conformal_columns(scores, rules.widened(card.conformal.limits, margin)))
    return rules.reconciled(answers)


def _ranking(card: Card, target: Target, scores: np.ndarray, answers: pd.DataFrame) -> pd.DataFrame:
    """Return the answers with only their scores, and with sets that rule nothing out."""
    ranking = answers.filter(target.answers.ranking_columns)
    if card.conformal:
        ranking = ranking.assign(**target.answers.conformal_columns(scores, dict.fromkeys(card.conformal.limits)))
    return ranking.reindex(columns=answers.columns)


def study_findings(card: Card, target: Target, scoring: Scoring) -> Iterator[Finding]:
    """Say how a study fits the model that scored it. Most of this sums up the visits' flags."""
    visits = scoring.cohort.visits
    flagged = [(visit, flag) for visit, flags in zip(visits, scoring.flags, strict=True) for flag in flags]

    def people_with(test: Callable[[Finding], bool]) -> list[str]:
        return list(dict.fromkeys(visit.participant_id for visit, flag in flagged if test(flag)))

    withheld: dict[str, str] = {}
    new: dict[str, set[str]] = {}
    for visit, flag in flagged:
        if flag.withholds:
            withheld.setdefault(visit.title, flag.text)
        elif isinstance(flag, NewAcquisition):
            new.setdefault(flag.title, set()).add(flag.value)
    if withheld:
        yield AnswersWithheld(reasons=withheld)
    if scoring.n_unchecked:
        yield UncheckedSites(n_visits=scoring.n_unchecked, can_adapt=card.has_norms)
    if unsteady := version_dependent_labels(scoring.matrix.layout):
        yield ReadsVersionDependentLabels(names=list(unsteady))
    if card.cohort.age and (outside := people_with(lambda flag: isinstance(flag, AgeOutsideTraining))):
        yield AgesOutsideTraining(participants=outside, ages=card.cohort.age)
    if new:
        yield NewAcquisitions(levels={title: sorted(levels) for title, levels in new.items()})
    if card.needs_retraining:
        yield NeedsRetraining(parts=list(card.needs_retraining))
    if seen := people_with(lambda flag: flag == KnownToModel(is_relative=False)):
        yield SeenInTraining(participants=seen)
    if relatives := people_with(lambda flag: flag == KnownToModel(is_relative=True)):
        yield RelativesInTraining(participants=relatives)
    if far := people_with(lambda flag: isinstance(flag, FarFromTraining)):
        yield FarFromTraining(participants=far)
    labels = sorted({visit.label for visit in visits if visit.label})
    if target.traits.predicts_labels and not target.columns and labels and not all(target.group_sizes(visits).values()):
        yield OtherLabels(question=card.contrast, labels=labels)
    if not all(any(isinstance(flag, UnusableData) for flag in flags) for flags in scoring.flags):
        yield from _missing_in_study(card, scoring)


def _missing_in_study(card: Card, scoring: Scoring) -> Iterator[Finding]:
    matrix = scoring.measured
    layout = matrix.layout
    absent: list[str] = []
    for block in layout.features:
        if block.geometry.is_tabular and not matrix.is_absent(block).all():
            absent += np.array(block.geometry.names)[matrix.is_missing(block).all(axis=0)].tolist()
    if absent:
        yield AbsentFeatures(features=absent)

    n_unknown = {name: int(matrix.is_missing(block)[:, 0].sum()) for name, block in layout.covariates.items()}
    if card.harmonize:
        is_new = matrix.is_missing(layout.covariates["site"])[:, 0] & [site.local is None for site in scoring.sites]
        if is_new.any():
            yield NewSites(n_visits=int(is_new.sum()))
    needed = needed_covariates(card, layout)
    lacking = {layout.covariates[name].title: n_unknown[name] for name in needed if n_unknown.get(name)}
    if lacking:
        yield UnknownCovariates(n_visits=lacking)
