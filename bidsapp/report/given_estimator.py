"""What reports say of a user's own estimator."""

from collections.abc import Iterator

from bidsapp.analysis.summary import Summary

NOT_SAVED = "The model was not saved: it is an estimator from Python, and alzlearn's files hold no code."


def estimator_notes(summary: Summary) -> Iterator[str]:
    """Say on the first screen what such an analysis lacks."""
    if summary.estimator:
        yield f"{NOT_SAVED} Its weights, if it has any, are not shown."


def estimator_sentences(summary: Summary) -> Iterator[str]:
    """Name the estimator for the methods, and say what was done around it."""
    if not summary.estimator:
        return
    yield f"That estimator was {summary.estimator}, with defaults otherwise. It was given no sample weights."
    if summary.target.traits.uses_classifiers:
        yield "Before calibration, each fit's scores were centred between the classes and scaled on its training set."


def estimator_replies(summary: Summary, scheme: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield the items of TRIPOD+AI that differ, each with its answer and what is left to add."""
    if not summary.estimator:
        return
    yield "12a", (f"{scheme} No model was fitted to all of them.", "")
    if summary.target.traits.uses_classifiers:
        answer = (
            "alzlearn resampled nobody, and gave the estimator no weights. Its scores were centred between the "
            "classes. Probabilities assume that the classes are as common as in the training set."
        )
        yield "13", (answer, "Say whether the estimator itself weighs or resamples the classes.")
    yield "22", (NOT_SAVED, "Fit it to everyone, and say where readers can get it and its code, and on what terms.")
    yield "27a", ("There is no saved model to apply.", "Say how poor or missing inputs are to be handled in use.")
