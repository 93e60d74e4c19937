"""Computes paired differences between finished analyses, from their tables and on the people they share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bidsapp.analysis.checks import LINE_COLUMNS
from bidsapp.analysis.summary import ContrastSummary
from bidsapp.analysis.tasks import confounders_among
from bidsapp.analysis.verdict import Ranking
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.stats.slopes import LINE
from bidsapp.targets import Target
from bidsapp.targets.base import FEWEST_FOR_VALIDATION
from bidsapp.targets.matching import PEER_COLUMN, Confounder
from bidsapp.targets.metrics import Estimate
from bidsapp.validation.comparison import Difference, difference, holm
from bidsapp.validation.problem import Problem

# Two tables of one cohort can disagree about a few people. Two cohorts that both count from sub-01 do so about most.
_MOST_AT_ODDS = 0.2
_YEARS_AT_ODDS = 2
_COLUMNS = (
    *("contrast", "analysis", "model", "reference", "reference_model", "metric", "value", "ci_low", "ci_high"),
    *("p_value", "p_adjusted", "n", "analysis_value", "reference_value", "matched_on"),
)


@dataclass(frozen=True, eq=False)
class Side:
    """Holds one analysis's answers to one question. An *entry* is whatever has one outcome: a person, or a visit."""

    name: str  # of the analysis
    contrast: ContrastSummary
    predictions: pd.DataFrame  # the primary model's rows that its metrics count
    cohort: pd.DataFrame
    is_fixed: bool  # a saved model was applied, so no training set's luck enters

    @property
    def target(self) -> Target:
        """Return the question."""
        return self.contrast.target

    @property
    def n_people(self) -> int:
        """Return the number of people whom the metrics count."""
        return self.predictions["participant_id"].nunique()

    def entries_of(self, rows: pd.DataFrame) -> pd.Index:
        """Return the name of each row's entry."""
        return _visit_names(rows) if self.target.traits.is_per_visit else pd.Index(rows["participant_id"])

    @cached_property
    def entries(self) -> pd.DataFrame:
        """Return each entry's first prediction, indexed by its name."""
        rows = self.predictions.set_axis(self.entries_of(self.predictions))
        return rows[~rows.index.duplicated()]

    @cached_property
    def visits(self) -> pd.DataFrame:
        """Return the cohort's rows of the visits that count, indexed by their names."""
        rows = self.cohort.set_axis(_visit_names(self.cohort))
        return rows[rows.index.isin(_visit_names(self.predictions))]

    def confounders(self, shared: pd.Index) -> list[Confounder]:
        """Return the confounders that the analysis was matched on, with one value for each shared entry."""
        matching = self.contrast.matching
        visits = self.visits[self.entries_of(self.visits).isin(shared)]
        specs = []
        values = {}
        for name, title in zip(matching.covariates, matching.confounders, strict=True):
            is_number = title in matching.numbers
            column = visits.get(f"{name}_column", visits.get(name))  # see `beside`
            values[name] = column.to_numpy(dtype=float if is_number else object)
            specs.append(replace(covariate_spec(name), is_category=not is_number))
        return confounders_among(specs, pd.DataFrame(values), shared.get_indexer(self.entries_of(visits)))

    def problem(self, shared: pd.Index, families: np.ndarray, confounders: Sequence[Confounder]) -> Problem:
        """Return a problem with one row for each shared entry."""
        rows = self.entries.loc[shared]
        people = np.unique(rows["participant_id"], return_inverse=True)[1]
        sites = np.zeros(len(rows), dtype=int)
        outcomes = self.target.answers.outcomes_in(rows)
        lines = None
        if LINE_COLUMNS[0] in self.visits:
            lines = self.visits.loc[_visit_names(rows), LINE_COLUMNS].to_records(index=False).astype(LINE)
        return Problem(self.target, np.arange(len(rows)), outcomes, people, sites, families, confounders, lines)

    def estimates(self, shared: pd.Index, problem: Problem) -> dict[str, Estimate]:
        """Return the main metric and its matched form among the shared entries, where they are defined."""
        rows = self.predictions[self.entries_of(self.predictions).isin(shared)]
        repeats = [rows] if self.is_fixed else [repeat for _, repeat in rows.groupby("repeat")]
        has_peers = PEER_COLUMN in rows and rows[PEER_COLUMN].notna().all()
        ratio = math.nan if self.contrast.training_ratio is None else self.contrast.training_ratio
        predictions = (
            problem.predictions(
                self.target.answers.scores_in(repeat),
                shared.get_indexer(self.entries_of(repeat)),
                peer_scores=repeat[PEER_COLUMN].to_numpy(dtype=float) if has_peers else None,
                training_ratio=ratio,
            )
            for repeat in repeats
        )
        metrics = [
            self.target.scorer.metric(name) for name in (self.target.scorer.main.name, self.target.scorer.matched.name)
        ]
        return problem.estimates(metrics, predictions)


@dataclass(frozen=True)
class Pair:
    """Holds one analysis's primary model minus the reference's, on the people they share."""

    side: Side
    reference: Side
    metric: str  # the matched one, unless too few of these people are alike
    value: float
    reference_value: float
    difference: Difference
    p_adjusted: float  # for the number of pairs
    n_people: int
    n_units: int  # families, and people without relatives
    n_other_outcomes: int  # people who were left out, as the analyses disagree on their outcome
    n_other_visits: int  # people who count, but of whom the analyses took different visits
    confounders: list[str]  # the titles of those of either analysis

    @property
    def target(self) -> Target:
        """Return the question as the reference asks it."""
        return self.reference.target

    @property
    def is_matched(self) -> bool:
        """Return whether enough of the shared people are alike for a matched metric."""
        return self.metric == self.target.scorer.matched.name

    @property
    def is_clear(self) -> bool:
        """Return whether one model is better among people who are alike, allowing for the number of pairs."""
        return self.is_matched and self.p_adjusted <= SIGNIFICANCE

    @property
    def ranking(self) -> Ranking:
        """Return how the analysis does against the reference."""
        if self.is_clear:
            return Ranking.BETTER if self.difference.value > 0 else Ranking.WORSE
        return Ranking.UNCLEAR if self.is_matched else Ranking.CONFOUNDED


@dataclass(frozen=True)
class Unpaired:
    """Says why two analyses of one question have no paired difference. `n_people` have their ID in both."""

    side: Side
    reference: Side
    reason: Literal["other_people", "other_outcomes", "too_few"]
    n_people: int


def pair_up(analyses: Sequence[Sequence[Side]]) -> tuple[list[Pair], list[Unpaired]]:
    """Set each analysis against each earlier one, for every question that both ask. p is adjusted over all pairs."""
    outcomes = [
        _pair(side, reference)
        for earlier, later in combinations(analyses, 2)
        for reference, side in product(earlier, later)
        if side.target.key == reference.target.key
    ]
    pairs = [outcome for outcome in outcomes if isinstance(outcome, Pair)]
    adjusted = holm(np.array([pair.difference.p_value for pair in pairs]))
    pairs = [replace(pair, p_adjusted=float(p)) for pair, p in zip(pairs, adjusted, strict=True)]
    return pairs, [outcome for outcome in outcomes if isinstance(outcome, Unpaired)]


def pairs_table(pairs: Sequence[Pair]) -> pd.DataFrame:
    """Return the rows of a comparison's differences.tsv."""
    rows = [
        {
            "contrast": pair.reference.contrast.name,
            "analysis": pair.side.name,
            "model": pair.side.contrast.models[0].name,
            "reference": pair.reference.name,
            "reference_model": pair.reference.contrast.models[0].name,
            "metric": pair.metric,
            **asdict(pair.difference),
            "p_adjusted": pair.p_adjusted,
            "n": pair.n_people,
            "analysis_value": pair.value,
            "reference_value": pair.reference_value,
            "matched_on": ", ".join(pair.confounders) if pair.is_matched and pair.confounders else np.nan,
        }
        for pair in pairs
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _pair(side: Side, reference: Side) -> Pair | Unpaired:
    target = reference.target
    in_both = reference.entries.index.intersection(side.entries.index).sort_values()
    n_in_both = reference.entries.loc[in_both, "participant_id"].nunique()
    if _are_other_people(side, reference):
        return Unpaired(side, reference, "other_people", n_in_both)

    shared = in_both[_have_one_outcome(side.entries.loc[in_both], reference.entries.loc[in_both], target)]
    rows = reference.entries.loc[shared]
    people = rows["participant_id"]
    if (
        target.limiting_sample_size(target.answers.outcomes_in(rows), people.to_numpy(dtype=str))
        < FEWEST_FOR_VALIDATION
    ):
        are_mostly_at_odds = len(shared) < len(in_both) / 2
        return Unpaired(side, reference, "other_outcomes" if are_mostly_at_odds else "too_few", n_in_both)

    # Where both have a confounder, the reference's values count.
    confounders = {item.name: item for item in (*side.confounders(shared), *reference.confounders(shared))}
    families = _families(people, [side.visits, reference.visits])
    problem, reference_problem = (one.problem(shared, families, [*confounders.values()]) for one in (side, reference))
    estimates = side.estimates(shared, problem)
    reference_estimates = reference.estimates(shared, reference_problem)
    defined = estimates.keys() & reference_estimates.keys()
    if not defined:
        return Unpaired(side, reference, "too_few", n_in_both)

    metric = target.scorer.matched.name if target.scorer.matched.name in defined else target.scorer.main.name
    result = difference(estimates[metric], reference_estimates[metric])
    visits_of_one = side.visits.index.symmetric_difference(reference.visits.index)
    with_other_visits = pd.concat([one.visits["participant_id"] for one in (side, reference)]).loc[visits_of_one]
    return Pair(
        side,
        reference,
        metric,
        value=estimates[metric].value,
        reference_value=reference_estimates[metric].value,
        difference=result,
        p_adjusted=result.p_value,
        n_people=problem.n_people,
        n_units=problem.n_units,
        n_other_outcomes=n_in_both - problem.n_people,
        n_other_visits=0 if target.traits.is_per_visit else len(set(with_other_visits) & set(people)),
        confounders=[covariate_spec(name).title for name in problem.matching.names],
    )


def _visit_names(rows: pd.DataFrame) -> pd.Index:
    return pd.Index(rows["participant_id"] + " " + rows["session_id"].fillna(""))


def _have_one_outcome(rows: pd.DataFrame, reference_rows: pd.DataFrame, target: Target) -> np.ndarray:
    """Return whether each row's outcomes agree as written, since analyses can order their classes differently."""
    is_same = np.ones(len(rows), dtype=bool)
    for column in target.answers.truth_columns([]):
        ours, theirs = rows[column], reference_rows[column]
        if target.traits.predicts_labels:
            is_same &= (ours.str.casefold() == theirs.str.casefold()).to_numpy()
        else:
            is_same &= np.isclose(ours.to_numpy(dtype=float), theirs.to_numpy(dtype=float))
    return is_same


def _are_other_people(side: Side, reference: Side) -> bool:
    """Return whether the same IDs differ in sex or age so often that they must belong to two cohorts."""
    return any(len(at_odds) and at_odds.mean() > _MOST_AT_ODDS for at_odds in _disagreements(side, reference))


def _disagreements(side: Side, reference: Side) -> Iterator[pd.Series]:
    if "sex" in side.visits and "sex" in reference.visits:
        sexes = [one.visits.groupby("participant_id")["sex"].first().dropna() for one in (side, reference)]
        ours, theirs = sexes[0].align(sexes[1], join="inner")
        yield ours != theirs
    if "age" in side.visits and "age" in reference.visits:
        yield (side.visits["age"] - reference.visits["age"]).dropna().abs() > _YEARS_AT_ODDS


def _families(people: pd.Series, cohorts: Sequence[pd.DataFrame]) -> np.ndarray:
    """Return a family code from 0 for each row. People whom either analysis took for relatives share one."""
    codes, names = pd.factorize(people, sort=True)
    relatives = [np.arange(len(names))]
    firsts = [np.arange(len(names))]
    for cohort in cohorts:
        known = cohort.reindex(columns=["participant_id", "family"]).dropna()
        known = known[known["participant_id"].isin(names)]
        relatives.append(names.get_indexer(known["participant_id"]))
        firsts.append(names.get_indexer(known.groupby("family")["participant_id"].transform("first")))
    ends = np.concatenate(relatives), np.concatenate(firsts)
    return connected_components(coo_array((np.ones(len(ends[0])), ends)), directed=False)[1][codes]
