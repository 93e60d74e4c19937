"""The tables, maps and facts that explain an applied model's answers."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator

from bidsapp.analysis.feature_maps import STATMAPS, statmap_name
from bidsapp.analysis.products import Products
from bidsapp.analysis.summary import ExplanationSummary
from bidsapp.cohort.layout import Layout
from bidsapp.errors import listing
from bidsapp.learn import ColumnRange, ComBat, Concatenate, Logarithm, RegressOut
from bidsapp.learn.fitting import steps_of
from bidsapp.learn.trends import Detrended
from bidsapp.models.answers import ExplainedVisit, ModelAnswers
from bidsapp.recipes.registry import STEP_NAMES, Correction, StepDescription
from bidsapp.store.names import PEOPLE_FOLDER

_MOST_VISITS_WITH_MAPS = 10  # each has two images a block, and all are held in memory


def add_explanation(products: Products, explanation: ModelAnswers) -> list[str]:
    """Add the tables and maps. Return notes on what could not be given."""
    visits = explanation.predicted_visits
    products.add_rows("contributions", [explanation.contributions], Method=", ".join(_methods(explanation)))
    products.add_rows("flags", [explanation.flags])
    controls = explanation.model.card.controls
    if controls and not controls.no_norms:
        products.add_rows("norms", [explanation.norms], Reference=controls.text)
    connections = explanation.connections
    if len(connections):
        products.add_rows("connections", [connections])
    if any(len(own) > 1 for own in explanation.by_person.values()):
        products.add_rows("visits", [explanation.visits])

    notes = list(_model_notes(explanation))
    if len(visits) <= _MOST_VISITS_WITH_MAPS:
        for own in visits:
            _add_maps(products, own)
    elif any(block.geometry.is_map for block in explanation.scoring.matrix.layout.features):
        notes.append(
            f"Each visit's maps of z scores and contributions are written for up to {_MOST_VISITS_WITH_MAPS} visits. "
            "Choose some (--participant-label)."
        )
    return notes


def summarise_explanation(explanation: ModelAnswers) -> ExplanationSummary:
    """Return the facts that the report and the methods text need."""
    return ExplanationSummary(
        question=explanation.target.as_record(),
        contribution_methods=_methods(explanation),
        has_limits=any(limit is not None for limit in _limits(explanation).values()),
        norm_covariates=list(
            dict.fromkeys(term.name for norm in explanation.model.norms.values() for term in norm.terms)
        ),
        has_skewed_norms=any(norm.scale.any() for norm in explanation.model.norms.values()),
        n_withheld=sum(own.is_withheld for own in explanation.predicted_visits),
    )


def _methods(explanation: ModelAnswers) -> list[str]:
    return sorted({own.contributions.method for own in explanation.predicted_visits if own.contributions})


def _limits(explanation: ModelAnswers) -> dict[str, float | None]:
    conformal = explanation.model.card.conformal
    return explanation.target.answers.limits_in_use(conformal.limits) if conformal else {}


def _model_notes(explanation: ModelAnswers) -> Iterator[str]:
    card = explanation.model.card
    if card.controls and card.controls.no_norms:
        yield card.controls.text
    elif card.controls:
        blocks = [block for block in explanation.scoring.matrix.layout.features if not block.geometry.is_connectome]
        without = [block.name for block in blocks if block.name not in explanation.model.norms]
        if without:
            yield f"There are no norms for {listing(without)}: too few controls have it, or too many share one value."
    if card.conformal:
        limits = _limits(explanation)
        if not limits:
            yield "There are no prediction sets: the model has them for whole years, and for its training's horizon."
        unlimited = [name for name, limit in limits.items() if limit is None]
        if unlimited:
            yield (
                f"Too few training people were held out to set a {card.conformal.confidence:.0%} limit for "
                f"{listing(unlimited)}, so the model never rules that out."
            )


def _add_maps(products: Products, own: ExplainedVisit) -> None:
    prefix = f"{PEOPLE_FOLDER}/" + "_".join(filter(None, (own.visit.participant_id, own.visit.session_id))) + "_"
    for statistic, maps in (("contribution", own.contribution_maps()), ("z", own.z_maps())):
        for block, image in maps.items():
            products.add_image(statmap_name(prefix, statistic, block), image, *STATMAPS[statistic], Block=block)


def saved_steps(estimator: BaseEstimator) -> list[StepDescription]:
    """Describe the steps that follow the blocks' preparation. One that holds others is active if it holds several."""
    descriptions = []
    for step in steps_of(estimator):
        if isinstance(step, Concatenate):
            continue
        if isinstance(step, Detrended):
            descriptions += saved_steps(step.members_[0])
            continue
        members = getattr(step, "members_", ())
        held = saved_steps(members[0]) if members else []  # a recipe gives every member the same steps
        descriptions.append(StepDescription(step=STEP_NAMES[type(step)], steps=held, is_active=len(members) != 1))
    return descriptions


def saved_corrections(estimator: BaseEstimator, layout: Layout) -> list[Correction]:
    """Return each block's logarithm, harmonisation and regression, in the order in which they run."""
    corrections = []
    for correction in _corrections(estimator, layout):
        if correction.block not in layout.covariates and correction not in corrections:
            corrections.append(correction)
    return corrections


def _corrections(estimator: BaseEstimator, layout: Layout) -> Iterator[Correction]:
    steps = steps_of(estimator)
    for position, step in enumerate(steps):
        for member in getattr(step, "members_", ()):
            yield from _corrections(member, layout)
        if isinstance(step, Logarithm):
            yield Correction(step=STEP_NAMES[Logarithm], block=_block_read_by(estimator, layout), covariates=[])
        elif isinstance(step, ComBat | RegressOut):
            first_covariate = 2 if isinstance(step, ComBat) else 1  # after the block, and ComBat's sites
            parts = steps[position - 1].members_[first_covariate:]
            yield Correction(
                step=STEP_NAMES[type(step)],
                block=_block_read_by(estimator, layout),
                covariates=[_block_read_by(part, layout) for part in parts],
                logged=[_block_read_by(part, layout) for part in parts if isinstance(steps_of(part)[-1], Logarithm)],
            )


def _block_read_by(estimator: BaseEstimator, layout: Layout) -> str:
    """Return the name of the first block or covariate that goes into an estimator."""
    first = steps_of(estimator)[0]
    if not isinstance(first, ColumnRange):
        return _block_read_by(first.members_[0], layout)
    named = {block.name: block for block in layout.features} | dict(layout.covariates)
    return next(name for name, block in named.items() if block.columns.start <= first.start < block.columns.stop)
