"""All that a model can say of each visit: its answer, why, against the norm, and whether to trust it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from bidsapp.blocks import Block
from bidsapp.clinical.freesurfer_names import aseg_structure
from bidsapp.cohort.change import timelines_of
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.visits import Timeline, Visit
from bidsapp.findings.base import Finding
from bidsapp.findings.flags import AlreadyHadEvent, MissingCode, UnusableData
from bidsapp.models.card import LocalSite
from bidsapp.models.contributions import Attribution, Method, attribute
from bidsapp.models.norms import CENTILES, MOST_YEARS_OUTSIDE, Covariates, Norm, covariates_in
from bidsapp.models.prepared import PreparedModel, absent_blocks
from bidsapp.models.saved_model import SavedModel
from bidsapp.models.scoring import Scoring
from bidsapp.models.sites import SiteStatus
from bidsapp.store.files import Image, as_stored
from bidsapp.targets import Target

MOST_CONNECTIONS = 20
_HIPPOCAMPUS = re.compile(r"(?<!para)hippo", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Contributions:
    """They split one score into the `constant` and all of `by_region`. They describe the model, and not a cause.

    Attributes
    ----------
    score_of : str
        What the score speaks for. Of several scores, the visit's highest is explained.
    method : {"linear", "slopes", "shapley"}
        Weights or a curved ridge's mean slopes, times deviations from the training mean; or sampled Shapley values.
    constant : float
        The score of someone with the training mean of every feature.
    by_region : dict of str to Series
        For each block, by region or variable.
    connections : dict of str to Series
        These are each connectome's 20 largest contributions, by name. Their halves are in `by_region` already.
    connection_tables : dict of str to DataFrame
        These are the same, with each connection's two regions.
    """

    score_of: str
    method: Method
    constant: float
    by_region: dict[str, pd.Series]
    connection_tables: dict[str, pd.DataFrame]

    @property
    def connections(self) -> dict[str, pd.Series]:
        tables = self.connection_tables.items()
        return {block: pd.Series(table["value"].to_numpy(), table["feature"].tolist()) for block, table in tables}

    @property
    def by_block(self) -> dict[str, float]:
        return {block: float(values.sum()) for block, values in self.by_region.items()}

    @property
    def total(self) -> float:
        """Return the score."""
        return self.constant + sum(self.by_block.values())


@dataclass(frozen=True, eq=False)
class Standing:
    """It sets one block of one visit against the training controls.

    Attributes
    ----------
    block : Block
    values : ndarray of shape (n_features,)
        The values as they were measured, in the block's units. For a model of change they are per year.
    """

    block: Block
    values: np.ndarray
    site: SiteStatus
    _norm: Norm
    _person: Covariates

    @property
    def no_centiles(self) -> Literal["site", "age"] | None:
        """Say why there are no centiles: the site is unchecked, or the age is far from any control's."""
        if self.site is SiteStatus.UNCHECKED:
            return "site"
        return "age" if self._years_outside > MOST_YEARS_OUTSIDE else None

    @property
    def allows_for(self) -> tuple[str, ...]:
        """Return which of "age", "sex", "head_size" and "site" the norm could allow for in this person."""
        return self._norm.allows_for(self._person)

    @property
    def is_extrapolated(self) -> bool:
        """Return whether the person is younger or older than every control."""
        return self._years_outside > 0

    @property
    def _years_outside(self) -> float:
        if self._norm.ages is None or "age" not in self.allows_for:
            return 0
        youngest, oldest = self._norm.ages
        age = self._person["age"].item()
        return max(youngest - age, age - oldest, 0)

    @property
    def z(self) -> np.ndarray:
        """Return each feature's z score, which is NaN where the value is missing, or there is no norm for it."""
        return self.z_of(np.arange(len(self.values)))

    def z_of(self, features: np.ndarray) -> np.ndarray:
        """Return the z scores at these positions. For a few slices of a map, that is much quicker than `z`."""
        if self.no_centiles:
            return np.full(len(features), np.nan)
        return self._norm.of_features(features).z_scores(self.values[features], self._person)

    @property
    def table(self) -> pd.DataFrame:
        """Return each region's or variable's `feature`, `value`, `z` and `centile` (0 to 100)."""
        z = self.z
        return pd.DataFrame({"feature": self.names, "value": self.values, "z": z, "centile": 100 * special.ndtr(z)})

    @property
    def hippocampi(self) -> list[str]:
        """Return the features that measure a hippocampus, for a chart of their `curves`. Whole ones come first."""
        return sorted(filter(_HIPPOCAMPUS.search, self.names), key=lambda name: aseg_structure(name) is None)

    def curves(self, feature: str, centiles: Sequence[float] = CENTILES) -> pd.DataFrame | None:
        """Return a feature's centiles (columns) by age (index), for this person's sex, head size and site.

        None if it has no norm by age.
        """
        return None if self.no_centiles else self._norm.curves(self.names.index(feature), self._person, centiles)

    @property
    def names(self) -> tuple[str, ...]:
        """Return the features' names."""
        return self.block.geometry.names


@dataclass(frozen=True, eq=False)
class ExplainedVisit:
    """It explains one visit, or for a model of change one person. Its maps are computed when they are asked for.

    Attributes
    ----------
    visit : Visit
        The visit, with its IDs and label.
    covariates : dict
        The covariates that are known, such as "age", "sex" and "site".
    years : float or None
        The time since the person's first visit. It is None if they have one, or nothing tells when this one was.
    is_in_predictions : bool
        False for a further visit, which `sessions` or a change of label keeps out of `predictions.tsv`.
    answer : dict or None
        It holds the visit's columns of `predictions.tsv`, such as `probability`. It is None if it is withheld.
    flags : list of Finding
        These are the reasons for doubt.
    site : SiteStatus
        The visit's site is known to the model, adapted by local controls, or unchecked.
    local_site : LocalSite or None
        It describes the local controls of an adapted site.
    contributions : Contributions or None
        They say what each region adds to the score.
    norms : dict of str to Standing
        They set each block against the training controls.
    """

    visit: Visit
    covariates: dict[str, Any]
    years: float | None
    is_in_predictions: bool
    _scoring: Scoring = field(repr=False)
    _position: int = field(repr=False)
    _saved: SavedModel = field(repr=False)
    _score_names: Sequence[str] = field(repr=False)

    @property
    def flags(self) -> list[Finding]:
        """Return the reasons for doubt. Those that withhold the answer come first."""
        return sorted(self._scoring.flags[self._position], key=lambda flag: not flag.withholds)

    @property
    def site(self) -> SiteStatus:
        """Say whether the visit's site is known to the model, adapted by local controls, or unchecked."""
        return self._scoring.sites[self._position].status

    @property
    def local_site(self) -> LocalSite | None:
        """Return what the card says of the local controls, if the visit's site is adapted."""
        local = self._scoring.sites[self._position].local
        return None if local is None else self._saved.card.local_sites[local]

    @property
    def is_withheld(self) -> bool:
        return any(flag.withholds for flag in self.flags)

    @property
    def has_had_event(self) -> bool:
        """Return whether what the model foresees had already happened, so that its answer does not apply."""
        return any(isinstance(flag, AlreadyHadEvent) for flag in self.flags)

    @property
    def timeline(self) -> Timeline | None:
        """Return the visits that a model of change has read."""
        return self._scoring.cohort.timelines.get(self.visit.row)

    @cached_property
    def answer(self) -> dict[str, Any] | None:
        """Return the target's columns of `predictions.tsv`, such as `probability`. A withheld answer is None."""
        return None if self.is_withheld else self._scoring.answers.iloc[[self._position]].to_dict("records")[0]

    @cached_property
    def contributions(self) -> Contributions | None:
        """Return what each region adds to the score, or None if the answer is withheld."""
        if self.is_withheld:
            return None
        attribution = self._attribution()
        by_region = {}
        connections: dict[str, pd.DataFrame] = {}
        for name, part in self._model.inputs.items():
            by_region[name] = pd.Series(attribution.by_region[name], part.geometry.by_region.names)
            if name in attribution.by_feature:
                largest = part.geometry.connections(attribution.by_feature[name], MOST_CONNECTIONS)
                connections |= {} if largest is None else {name: largest}
        constant = attribution.constant + float(self._scoring.offsets[self._position, self._explained_score])
        score_of = self._score_names[self._explained_score]
        return Contributions(score_of, attribution.method, constant, by_region, connections)

    def contribution_maps(self) -> dict[str, Image]:
        """Return a map for each block of voxels. Where only regions were told apart, each is spread over its voxels."""
        blocks = [block for block in self._scoring.matrix.layout.features if block.geometry.is_map]
        if self.is_withheld or not blocks:
            return {}
        attribution = self._attribution()
        maps: dict[str, Image] = {}
        for block in (block for block in blocks if block.name in attribution.by_region):
            values = attribution.by_feature.get(block.name)
            if values is None:
                shares = block.geometry.by_region.shares
                values = (attribution.by_region[block.name] / shares.sum(axis=1)) @ shares
            maps |= block.geometry.images(**{block.name: values})
        return maps

    @cached_property
    def norms(self) -> dict[str, Standing]:
        """Set each block with usable values against its norm. This is done even where the answer is withheld."""
        layout = self._scoring.matrix.layout
        person = covariates_in(
            self._scoring.matrix.values, layout, [self._position], self.covariates.get("age", np.nan)
        )
        unusable = {block for flag in self.flags if isinstance(flag, UnusableData) for block in flag.blocks}
        unusable |= {flag.block for flag in self.flags if isinstance(flag, MissingCode)}
        local = self._scoring.sites[self._position].local
        standings = {}
        for block in layout.features:
            values, norm = self._scoring.measured.values[self._position, block.span], self._saved.norms.get(block.name)
            if norm and not (block.geometry.is_connectome or block.spec.name in unusable or np.isnan(values).all()):
                norm = norm if local is None else norm.shifted(self._saved.shifts[local][block.name])
                standings[block.name] = Standing(block, values, self.site, norm, person)
        return standings

    def z_maps(self) -> dict[str, Image]:
        """Return a map of z scores for each block of voxels that has norms."""
        maps: dict[str, Image] = {}
        for name, standing in self.norms.items():
            if standing.block.geometry.is_map and not standing.no_centiles:
                maps |= standing.block.geometry.images(**{name: standing.z})
        return maps

    @property
    def _row(self) -> np.ndarray:
        return self._scoring.matrix.values[self._position]

    @property
    def _model(self) -> PreparedModel:
        return self._scoring.prepared(absent_blocks(self._row, self._scoring.matrix.layout))

    @property
    def _explained_score(self) -> int:
        return int(self._scoring.scores[self._position, : len(self._score_names)].argmax())

    def _attribution(self) -> Attribution:
        return attribute(self._model, self._row, self._explained_score)


CONSTANT = "constant"  # the block and the feature of that row of contributions.tsv

_Rows = Callable[[ExplainedVisit], Iterator[tuple]]


@dataclass(frozen=True, eq=False, repr=False)
class ModelAnswers:
    """A model's answers for some people: why it gave them, how sure it is, and whether to trust them.

    Its tables have the columns of the files of the same name.
    """

    model: SavedModel
    target: Target
    scoring: Scoring
    further: Scoring | None = None  # of the visits that predictions.tsv leaves out

    @cached_property
    def by_person(self) -> dict[str, list[ExplainedVisit]]:
        """Return all of each person's visits, in the order of time."""
        visits = sorted((visit for part in self._scorings for visit in part.cohort.visits), key=attrgetter("row"))
        years = _years(replace(self.scoring.cohort, visits=tuple(visits)))
        explained = []
        for scoring in self._scorings:
            covariates = scoring.cohort.descriptors
            for position, visit in enumerate(scoring.cohort.visits):
                known = {str(name): value for name, value in covariates.iloc[position].dropna().items()}
                facts = (visit, known, years.get(visit.row), scoring is self.scoring)
                explained.append(ExplainedVisit(*facts, scoring, position, self.model, self.target.answers.score_names))
        people: dict[str, list[ExplainedVisit]] = {visit.participant_id: [] for visit in visits}
        for own in sorted(explained, key=lambda own: own.visit.row):
            people[own.visit.participant_id].append(own)
        return people

    @cached_property
    def frozen_scores(self) -> np.ndarray:
        """Return the scores that the visits of `predictions` would have got from the model before it was adapted."""
        return self.model.scores(self.scoring.measured.values, self.target)

    @property
    def predicted_visits(self) -> list[ExplainedVisit]:
        """Return the visits that `predictions` has."""
        return [own for visits in self.by_person.values() for own in visits if own.is_in_predictions]

    @property
    def predictions(self) -> pd.DataFrame:
        return as_stored(self.scoring.table)

    @property
    def contributions(self) -> pd.DataFrame:
        return self._contribution_table(_region_rows)

    @property
    def connections(self) -> pd.DataFrame:
        return self._contribution_table(_connection_rows)

    @property
    def norms(self) -> pd.DataFrame:
        return self._table(["block", "feature", "value", "z", "centile"], _norm_rows).astype({"value": "float32"})

    @property
    def flags(self) -> pd.DataFrame:
        return self._table(["kind", "withholds", "text"], _flag_rows)

    @property
    def visits(self) -> pd.DataFrame:
        columns = [
            "participant_id",
            "session_id",
            *self.scoring.answers.columns,
            "site_status",
            "flagged_for",
            "withheld",
        ]
        by_row = pd.concat(
            scoring.table[columns].set_axis([visit.row for visit in scoring.cohort.visits])
            for scoring in self._scorings
        )
        visits = [own for visits in self.by_person.values() for own in visits]
        table = by_row.loc[[own.visit.row for own in visits]]
        table.insert(2, "years", pd.array([own.years for own in visits], dtype=float))
        return as_stored(table)

    @property
    def _scorings(self) -> list[Scoring]:
        return [self.scoring, self.further] if self.further else [self.scoring]

    def _table(self, columns: Sequence[str], rows_of: _Rows) -> pd.DataFrame:
        rows = [
            (own.visit.participant_id, own.visit.session_id, *row)
            for own in self.predicted_visits
            for row in rows_of(own)
        ]
        return as_stored(pd.DataFrame(rows, columns=["participant_id", "session_id", *columns]))

    def _contribution_table(self, rows_of: _Rows) -> pd.DataFrame:
        table = self._table(["block", "feature", "contribution", "score_of"], rows_of)
        return table if len(self.target.answers.score_names) > 1 else table.drop(columns="score_of")


def _region_rows(own: ExplainedVisit) -> Iterator[tuple]:
    if own.contributions:
        score_of = own.contributions.score_of
        yield CONSTANT, CONSTANT, own.contributions.constant, score_of
        for block, values in own.contributions.by_region.items():
            yield from ((block, region, value, score_of) for region, value in values.items())


def _connection_rows(own: ExplainedVisit) -> Iterator[tuple]:
    if own.contributions:
        for block, values in own.contributions.connections.items():
            yield from ((block, name, value, own.contributions.score_of) for name, value in values.items())


def _norm_rows(own: ExplainedVisit) -> Iterator[tuple]:
    for block, standing in own.norms.items():
        if standing.block.geometry.is_tabular:
            yield from ((block, *row) for row in standing.table.itertuples(index=False, name=None))


def _flag_rows(own: ExplainedVisit) -> Iterator[tuple]:
    return ((flag.kind, flag.withholds, flag.text) for flag in own.flags)


def _years(cohort: Cohort) -> dict[int, float]:
    """Return the time since the person's first visit, by `Visit.row`."""
    timelines = filter(None, timelines_of(cohort).values())
    return {visit.row: float(years) for line in timelines for visit, years in zip(line.visits, line.years, strict=True)}
