"""Places a model at a new site, by healthy people who were measured there."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy import special

from bidsapp.clinical.variables import standard_diagnosis
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.criteria import meeting
from bidsapp.cohort.features import load_matrix
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.models.card import Card, LocalSite
from bidsapp.models.contributions import feature_shares
from bidsapp.models.eligibility import unusable_data
from bidsapp.models.norms import MOST_YEARS_OUTSIDE, Norm, ages_in
from bidsapp.models.prepared import PreparedModel, absent_blocks
from bidsapp.models.recognition import LOCAL_CONTROL, digests_of, people_of
from bidsapp.models.saved_model import SavedModel
from bidsapp.models.shifts import LEAST_LOCAL_CONTROLS, Shifts, as_in_training, learn_shifts, people_in
from bidsapp.models.sites import acquisitions_of
from bidsapp.settings import Resources
from bidsapp.stats.calibration import CONFIDENCE
from bidsapp.targets.base import Target

_MOST_LEFT_OUT = 0.5  # of the model


def adapt(
    model: SavedModel, cohort: Cohort, target: Target, criteria: Sequence[str], resources: Resources
) -> SavedModel:
    """Return the model, adapted to each site that has enough people who meet the criteria.

    `cohort` and `target` are what `SavedModel.select` gave. An earlier adaptation to another site is kept.
    """
    card = model.card
    if not card.has_norms:
        why = card.controls.text if card.controls else "It was saved by an earlier version, which stored no norms."
        raise InputError(f"--local-controls needs a model with norms. {why} Train one on a cohort with healthy people.")
    cohort = replace(cohort, visits=_local_controls(model, cohort, target, criteria))
    names = [name if pd.notna(name) else None for name in cohort.descriptors.reindex(columns=["site"])["site"]]
    counts = Counter(names)
    if max(counts.values(), default=0) < LEAST_LOCAL_CONTROLS:
        found = listing(f"{count} at {name}" if name else count for name, count in counts.items()) or "nobody"
        raise InputError(
            f"--local-controls needs {LEAST_LOCAL_CONTROLS} or more healthy people with usable data at one site. "
            f"It found {found}."
        )

    sites = {
        (site.name or "").casefold(): (site, own) for site, own in zip(card.local_sites, model.shifts, strict=True)
    }
    people = set(model.people or ())
    for name in (name for name, count in counts.items() if count >= LEAST_LOCAL_CONTROLS):
        local = replace(cohort, visits=tuple(compress(cohort.visits, (own == name for own in names))))
        sites[(name or "").casefold()] = _placed(model, target, local, name, resources)
        people |= {*people_of(local.visits, local.study, LOCAL_CONTROL)}
    card = card.model_copy(update={"local_sites": [site for site, _ in sites.values()]})
    return replace(model, card=card, shifts=[shifts for _, shifts in sites.values()], people=sorted(people))


def _placed(
    model: SavedModel, target: Target, local: Cohort, name: str | None, resources: Resources
) -> tuple[LocalSite, Shifts]:
    """Adapt the model to the one site of the `local` controls."""
    matrix = load_matrix(local, local.covariates, model.used_layout, resources)
    covariates = local.descriptors
    ages = ages_in(covariates)
    shifts, weights, margin = learn_shifts(matrix, ages, model.norms, lambda rows: model.scores(rows, target)[:, -1])
    people = zip(matrix.values, people_in(matrix, ages), strict=True)
    rows = np.array([as_in_training(row, person, matrix, model.norms, shifts) for row, person in people])

    fullest = rows[np.isnan(rows).sum(axis=1).argmin()]
    absent = absent_blocks(fullest, matrix.layout)
    prepared = PreparedModel(model.estimator, matrix.layout, model.typical, target, absent)
    share = float(feature_shares(prepared, model.covariances) @ prepared.is_missing(fullest))
    if share > _MOST_LEFT_OUT:
        raise InputError(
            f"--local-controls cannot place the measures that carry {share:.0%} of this model, since they have no "
            "norms, or the controls lack them. Give controls who have them, or train the model again."
        )
    site = LocalSite(
        name=name,
        acquisition=acquisitions_of(covariates, [visit.person for visit in local.visits]),
        n_controls=len(weights),
        n_set_aside=int((weights == 0).sum()),
        only_ages=_only_ages(ages, model.norms),
        share_left_out=share,
        offsets=(-_optimism(model.card, model.scores(rows[weights > 0], target), len(prepared.used))).tolist(),
        margin=margin,
        data=digests_of(matrix, range(len(weights))),
    )
    return site, shifts


def _only_ages(ages: np.ndarray, norms: Mapping[str, Norm]) -> tuple[float, float] | None:
    """Return the ages near the controls', if most of theirs lie far from the norms'.

    The shifts then hold the error of extrapolating the norms too, which would mislead at any other age.
    """
    known = ages[~np.isnan(ages)]
    for youngest, oldest in (norm.ages for norm in norms.values() if norm.ages and len(known)):
        if not youngest - MOST_YEARS_OUTSIDE <= np.median(known) <= oldest + MOST_YEARS_OUTSIDE:
            return float(np.floor(known.min()) - MOST_YEARS_OUTSIDE), float(np.ceil(known.max()) + MOST_YEARS_OUTSIDE)
    return None


def _optimism(card: Card, scores: np.ndarray, n_features: int) -> np.ndarray:
    """Return how much higher the training controls score in the model than they did when they were held out.

    Adapting puts the local controls, who have these `scores`, at the first place. They belong at the second, being new.
    """
    assert card.controls
    assert card.conformal
    if card.controls.optimism:
        return np.array(card.controls.optimism)
    # Format 2 does not store it. It grows with the features per person, and the controls' conformal limit shows it.
    weight = min(n_features / sum(card.groups.values()), 1)
    limit = card.conformal.limits.get(card.controls.name) if card.asked.traits.predicts_labels else None
    if limit is None:
        if weight == 1:
            raise InputError("This model has too many features to be adapted as it was saved. Train it again.")
        return np.zeros(scores.shape[1])
    excess = scores[:, -1].mean() - limit - special.ndtri(CONFIDENCE) * scores[:, -1].std(ddof=1)
    n_others = scores.shape[1] - 1
    return weight * max(excess, 0) * np.array([*[-1 / n_others] * n_others, 1])


def _local_controls(model: SavedModel, cohort: Cohort, target: Target, criteria: Sequence[str]) -> tuple[Visit, ...]:
    """Return the first usable visit of each person who meets the criteria. None of them may be known to be ill."""

    healthy = {"CN", model.card.controls and model.card.controls.name}

    def illness_of(visit: Visit) -> str | None:
        """Go by the visit's class if it has one, of which the last holds the controls, and else by its label."""
        code = target.outcome_of(visit) if target.traits.predicts_labels else None
        if code is not None:
            return None if code == len(target.groups) - 1 else target.groups[code]
        return visit.label if visit.label and not {visit.label, standard_diagnosis(visit.label)} & healthy else None

    # A criterion may name the outcome's own column, which no model sees.
    named = list(compress(cohort.visits, meeting(replace(cohort, label_covariates=()), criteria, "--local-controls")))
    ill = list(filter(illness_of, named))
    if ill:
        who = listing((f"{visit.title} ({illness_of(visit)})" for visit in ill), most=4)
        raise InputError(f"--local-controls must be healthy, unlike {who}. Add a criterion that leaves them out.")
    unusable = unusable_data(cohort.levels, model.used_layout)
    first = {visit.person: visit for visit in reversed(named) if visit not in unusable}
    return tuple(visit for visit in named if first.get(visit.person) is visit)
