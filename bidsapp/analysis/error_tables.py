"""Tabulates where the primary model errs: who is wrong, what they share, and each group's gap in a number."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from bidsapp.analysis.performance import Scored, Tables
from bidsapp.analysis.tasks import Members, confounders_among, unit_of
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import MISSING_SHARE, covariate_spec
from bidsapp.cohort.images import image_noun
from bidsapp.cohort.scans import scans_giving
from bidsapp.cohort.visits import Visit
from bidsapp.sources.peers import IN_OVERVIEW
from bidsapp.stats.confounding import Adjustment
from bidsapp.stats.group_tests import adjusted_p_values, means_within_strata
from bidsapp.store.records import Record
from bidsapp.targets.classes.scoring import ClassMatching
from bidsapp.targets.matching import Confounder
from bidsapp.targets.scoring import Misses, person_means, person_outcomes

FEWEST_COMPARED = 5  # people on each side of a comparison
_LIKENESS = "likeness_"
_Column = tuple[str, pd.Series, bool]  # a title, a value for each visit, and whether it is a category
_GAP_COLUMNS = [
    *("group", "trained_on", "n", "n_outside", "value", "ci_low", "ci_high"),
    *("difference", "difference_low", "difference_high", "p_value"),
]


@dataclass(frozen=True, eq=False)
class _Trait:
    """Holds a value for each person, or NaN where it is unknown. For a category's `level` the values are 1 and 0."""

    title: str
    level: str | None
    values: np.ndarray


def error_tables(scored: Scored, cohort: Cohort, table: pd.DataFrame, covariates: pd.DataFrame, seed: int) -> Tables:
    """Return the rows of errors.tsv and traits.tsv. `table` is cohort.tsv, and `covariates` are those in use."""
    members = scored.members
    target = members.target
    predictions = scored.pooled
    people = np.unique(predictions.people)  # a holdout may never have tested some
    first_rows = members.problem.first_rows[people]
    misses = target.scorer.misses(predictions)
    probabilities = None if scored.probabilities is None else person_means(predictions, scored.probabilities)
    errors = pd.DataFrame(
        {
            "participant_id": [members.visits[row].participant_id for row in first_rows],
            **target.answers.truth_columns(person_outcomes(predictions).tolist()),
            **target.answers.prediction_columns(person_means(predictions, scored.scores), probabilities),
            **misses.columns,
            "error": misses.errors,
            "is_wrong": misses.is_wrong,
            "group": misses.groups,
        }
    )
    worst_first = [name for name in ("is_wrong", "wrong_share", "error") if name in errors]
    errors = errors.sort_values(worst_first, ascending=False, kind="stable")

    # Relatives resemble each other in both errors and traits, so only the first of each family is tested.
    is_tested = ~pd.Series(members.problem.units[first_rows]).duplicated().to_numpy()
    traits = list(_traits(members, _columns(members, cohort, table, covariates), people))
    return {"errors": [scored.keyed(errors)], "traits": [scored.keyed(_traits_table(traits, misses, is_tested, seed))]}


def _traits_table(traits: list[_Trait], misses: Misses, is_tested: np.ndarray, seed: int) -> pd.DataFrame:
    rows = []
    columns = []
    for group in pd.Series(misses.groups).dropna().unique():
        categories_of_two = set()
        for trait in traits:
            known = is_tested & (misses.groups == group) & ~np.isnan(trait.values)
            values = trait.values[known]
            is_wrong = misses.is_wrong[known]
            strata = misses.strata[known]
            if not _can_compare(trait, values, is_wrong, strata) or trait.title in categories_of_two:
                continue
            siblings = [other for other in traits if other.title == trait.title and other.values[known].any()]
            if trait.level is not None and len(siblings) == 2:
                categories_of_two.add(trait.title)  # its other level would be the same test
            wrong, others = means_within_strata(values, is_wrong, strata)
            rows.append(
                {"group": group, "trait": trait.title, "level": trait.level}
                | {"n_wrong": is_wrong.sum(), "n_others": (~is_wrong).sum(), "mean_wrong": wrong, "mean_others": others}
            )
            columns.append(np.where(known, trait.values, np.nan))
    if not rows:
        return pd.DataFrame()
    kept = is_tested & pd.notna(misses.groups)
    p_values = adjusted_p_values(np.column_stack(columns)[kept], misses.is_wrong[kept], misses.strata[kept], seed)
    return pd.DataFrame(rows).assign(p_adjusted=p_values).sort_values("p_adjusted", kind="stable")


def _can_compare(trait: _Trait, values: np.ndarray, is_wrong: np.ndarray, strata: np.ndarray) -> bool:
    counts = [is_wrong.sum(), (~is_wrong).sum()]
    if trait.level is not None:
        counts += [values.sum(), (1 - values).sum()]
    have_peers = np.isin(strata[is_wrong], strata[~is_wrong]).any()
    return bool(min(counts) >= FEWEST_COMPARED and np.ptp(values) > 0 and have_peers)


def _traits(members: Members, columns: Iterable[_Column], people: np.ndarray) -> Iterator[_Trait]:
    """Yield the traits of these people. Over several visits, a number is their mean, and a category the first's."""
    for title, values, is_category in columns:
        by_person = values.groupby(members.problem.people)
        if not is_category:
            yield _Trait(title, None, by_person.mean().to_numpy(dtype=float)[people])
            continue
        levels = by_person.first().iloc[people]
        for level in sorted(levels.dropna().unique(), key=str):
            yield _Trait(title, str(level), np.where(levels.isna(), np.nan, levels.isin([level])))


def _columns(members: Members, cohort: Cohort, table: pd.DataFrame, covariates: pd.DataFrame) -> Iterator[_Column]:
    """Yield what is known of the visits, and of those of their scans that gave features."""
    visits = members.visits
    for name, values in covariates.items():
        spec = covariate_spec(str(name), values)
        if name == MISSING_SHARE:
            yield "imputed values", (values > 0).map({True: "any", False: "none"}), True
        elif name not in members.target.columns:
            yield spec.title, values, spec.is_category
    yield "label", pd.Series([visit.written_label or visit.label for visit in visits], dtype=object), True
    scans = [scans_giving(visit, cohort.specs) for visit in visits]
    for name, measure in IN_OVERVIEW.items():
        if name not in covariates:
            yield measure.title, pd.Series([_quality(records, name) for records in scans]), False
    likeness = table[[name for name in table if name.startswith(_LIKENESS) and name not in members.covariates]]
    for name, values in likeness.items():
        of_people = values.groupby(table["participant_id"]).mean()
        title = f"likeness of {image_noun(cohort, str(name).removeprefix(_LIKENESS))} to the cohort's"
        yield title, pd.Series([of_people[visit.participant_id] for visit in visits]), False


def _quality(records: list[Record], measure: str) -> float:
    known = [value for record in records if (value := record.quality.get(measure)) is not None]
    return float(np.mean(known)) if known else np.nan


def with_gap_groups(trainers: Scored, others: Scored | None) -> tuple[Scored, Scored | None]:
    """Add the column gap_group, in which those who trained are one group, and the others go by their label."""
    labels = {visit.label for visit in trainers.members.visits}
    reference = (labels.pop() if len(labels) == 1 else None) or "training group"

    def group_of(visit: Visit) -> str:
        if visit.trains:
            return reference
        return f"other {reference}" if visit.label == reference else visit.label or "unlabelled people"

    def grouped(scored: Scored) -> Scored:
        groups = np.array(list(map(group_of, scored.members.visits)), dtype=object)
        return replace(scored, columns=scored.columns | {"gap_group": groups[scored.rows]})

    return grouped(trainers), grouped(others) if others else None


def gaps_table(trainers: Scored, others: Scored | None) -> pd.DataFrame:
    """Return each group's gap between the predicted and the true number, from the result of `with_gap_groups`."""
    reference = _visit_gaps(trainers)
    rows = [{"group": reference["group"].iloc[0], "trained_on": True, "n_outside": 0, **_mean_gap(reference)}]
    for name, group in _visit_gaps(others).groupby("group") if others else ():
        assert others
        is_outside = ~group["truth"].between(reference["truth"].min(), reference["truth"].max())
        row = {
            "group": name,
            "trained_on": False,
            "n_outside": group.loc[is_outside, "person"].nunique(),
            **_mean_gap(group),
        }
        if row["n"] >= FEWEST_COMPARED:
            row |= _gap_difference(group, reference, others.members, trainers.members)
        rows.append(row)
    return trainers.keyed(pd.DataFrame(rows, columns=_GAP_COLUMNS))


def _visit_gaps(scored: Scored) -> pd.DataFrame:
    """Return each scored visit's mean gap over the repeats, indexed by its place among the members."""
    table = pd.DataFrame(scored.columns).groupby(scored.rows).agg(gap=("gap", "mean"), group=("gap_group", "first"))
    visits = [scored.members.visits[row] for row in table.index]
    return table.assign(
        truth=scored.members.problem.outcomes[table.index],
        person=[visit.person for visit in visits],
        unit=list(map(unit_of, visits)),
    )


def _mean_gap(group: pd.DataFrame) -> dict[str, float]:
    people = group.groupby("person").agg(gap=("gap", "mean"), unit=("unit", "first"))
    mean = people["gap"].mean()
    sums = (people["gap"] - mean).groupby(people["unit"]).sum()
    margin = np.nan
    if len(sums) > 1:
        error = np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(people)
        margin = stats.t.ppf(0.975, len(sums) - 1) * error
    return {"n": len(people), "value": mean, "ci_low": mean - margin, "ci_high": mean + margin}


def _gap_difference(
    group: pd.DataFrame, reference: pd.DataFrame, others: Members, trainers: Members
) -> dict[str, float]:
    """Compare a group's gap with the reference's, by least squares under overlap weights.

    The true number is among the confounders. The result is empty if too few people are alike.
    """
    visits = pd.concat([group.assign(code=0), reference.assign(code=1)], ignore_index=True)
    covariates = pd.concat([others.covariates.loc[group.index], trainers.covariates.loc[reference.index]])
    entries = visits.groupby(["code", "person"]).ngroup().to_numpy()
    people = visits.groupby(entries).agg({"gap": "mean", "truth": "mean", "code": "first", "unit": "first"})
    confounders = confounders_among(trainers.confounders, covariates.reset_index(drop=True), entries)
    confounders.append(Confounder.of_numbers("truth", people["truth"].to_numpy()))
    matching = ClassMatching(people["code"].to_numpy(), confounders, 2)
    if not matching.overlaps:
        return {}

    counts = matching.weights > 0
    weights = matching.weights[counts]
    adjustment = Adjustment(matching.design[counts], weights)
    is_in_group, gaps = adjustment.residuals(np.array([people["code"] == 0, people["gap"]], dtype=float)[:, counts])
    information = weights @ is_in_group**2
    difference = weights @ (is_in_group * gaps) / information
    influence = weights * is_in_group * (gaps - difference * is_in_group) / information
    by_unit = pd.Series(influence).groupby(people["unit"].to_numpy()[counts]).sum()
    n_effective = weights.sum() ** 2 / (weights @ weights)
    freedom = max(n_effective - adjustment.rank - 2, 1)
    error = np.sqrt((by_unit**2).sum() * n_effective / freedom)
    margin = stats.t.ppf(0.975, freedom) * error
    return {
        "difference": difference,
        "difference_low": difference - margin,
        "difference_high": difference + margin,
        "p_value": 2 * stats.t.sf(abs(difference) / error, freedom),
    }
