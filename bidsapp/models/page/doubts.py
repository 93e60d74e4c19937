"""Whether to trust an answer: the visit's flags, what could not be checked, and the model's own weaknesses."""

from collections.abc import Iterator

from bidsapp.clinical.diagnoses import standard_diagnosis
from bidsapp.models.card import Card
from bidsapp.models.explained_visit import ExplainedVisit
from bidsapp.models.flags import Flag, NewAcquisition
from bidsapp.models.page.answers import SURE
from bidsapp.targets import Target
from bidsapp.targets.conversion import CONVERTING, STABLE
from bidsapp.wording import in_words

_LONGEST = 320  # characters
_PLACE = ("site", "scanner")


def in_brief(flags: list[Flag]) -> list[str]:
    """One sentence for each kind of flag, so that all kinds fit on the sheet."""
    by_kind: dict[str, list[Flag]] = {}
    for flag in flags:
        by_kind.setdefault(flag.kind, []).append(flag)
    sentences = []
    for first, *others in by_kind.values():
        text = first.text if len(first.text) <= _LONGEST else f"{first.text[:_LONGEST]}…"
        sentences.append(f"{text} ({len(others)} more of this kind.)" if others else text)
    return sentences


def of_label(own: ExplainedVisit, target: Target) -> Iterator[str]:
    """Where the guarantee's assumption is known to fail. Anyone with MCI may yet prove to convert, or to be stable."""
    is_about_conversion = any(standard_diagnosis(name) in (CONVERTING, STABLE) for name in target.groups)
    if target.has_classes and not is_about_conversion and own.visit.label and target.outcome_of(own.visit) is None:
        yield f"The model has no group for the recorded {own.visit.label}. It can only say which is nearest."


def of_model(card: Card) -> Iterator[str]:
    """What casts doubt on all of a model's answers."""
    if card.inseparable_from:
        confounders = in_words(card.inseparable_from)
        yield f"The model's study could not tell the outcome from {confounders}. It may measure nothing else."
    elif card.performance[card.headline_metric].ci_low <= card.asked.chance:
        yield "In validation, the model was not clearly better than chance."


def unchecked(own: ExplainedVisit, card: Card) -> Iterator[str]:
    """So that the lack of a flag is not taken for a check that was passed."""
    if not card.cohort.age or "age" not in own.covariates:
        yield "The age could not be compared with the training people's."
    if "scanners" in card.needs_retraining:
        yield "To spot a new scanner, the model must be trained again."


def on_acquisition(own: ExplainedVisit, card: Card) -> str:
    """Whether the guarantee's assumption is known to fail. Empty if the site or scanner is known to be the model's."""
    new = [flag.title for flag in own.flags if isinstance(flag, NewAcquisition)]
    if new:
        return (
            f"The {in_words(new)} {'is' if len(new) == 1 else 'are'} new to the model, so the {SURE} may not hold here."
        )
    if any(name in own.covariates and name in card.cohort.known_acquisition for name in _PLACE):
        return ""
    return f"The {SURE} may not hold at a new site or scanner, and nothing tells whether this is one."
