"""Scores people by each half of a saved model that holds covariates, to show what its features add in their study."""

from dataclasses import replace

from bidsapp.analysis.performance import Scored
from bidsapp.analysis.summary import ModelSummary
from bidsapp.models.answers import ModelAnswers
from bidsapp.recipes.schema import COVARIATES_ALONE


def scored_halves(answers: ModelAnswers, whole: Scored) -> tuple[list[ModelSummary], list[Scored]]:
    """Describe the halves, and give their scores for the people of the `whole` model. Other models have no halves."""
    model, card = answers.model, answers.model.card
    if not model.halves:
        return [], []
    summaries = [
        ModelSummary(name=COVARIATES_ALONE, title="Covariates alone", part="covariates", blocks=card.model_covariates),
        ModelSummary(name="features_alone", title="Features alone", part="features", blocks=card.blocks),
    ]
    rows = answers.scoring.matrix.values[whole.members.problem.rows]
    scored = []
    for summary, half in zip(summaries, model.halves.values(), strict=True):
        scores = replace(model, estimator=half).scores(rows, answers.target)
        scored.append(
            replace(whole, model=summary.name, role="comparison", scores=scores, probabilities=None, columns={})
        )
    return summaries, scored
