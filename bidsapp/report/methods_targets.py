"""What the methods text says that depends on the kind of question."""

from collections.abc import Iterator

from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.clinical.joins import DAYS_OF_A_VISIT
from bidsapp.targets import Classes, Number, Target, TimeToEvent
from bidsapp.targets.conversion import CONVERTING, STABLE, horizon_months
from bidsapp.wording import years_in_words


class TargetMethods:
    """One kind of question's sentences, and its parts of shared ones.

    Attributes
    ----------
    stratum : str
        What the folds are balanced on.
    influence : str
        It follows "each person's influence on the metric".
    matching : str
        A sentence with a place for the {confounders}.
    permuted : str
        It ends the sentence on the permutations, where there are confounders.
    conformal : str
        A sentence on an applied model's sets or intervals, with a place for their {confidence}.
    imbalance : str
        What training did about unequal classes.
    slopes : str
        The regression that gives the calibration slope.
    calls, benefit : str
        They end the sentences on operating points and on decision curves.
    wrong : str
        Who counts as wrong, and with whom they were compared.
    """

    stratum = "group"
    influence = ""
    matching = ""
    permuted = ""
    conformal = ""
    imbalance = "The outcome has no classes, and nobody was resampled."
    slopes = ""
    calls = ""
    benefit = ""
    wrong = ""

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        """How the outcome was defined."""
        yield from ()

    def learning(self, contrast: ContrastSummary) -> Iterator[str]:
        """What was put around the recipe's steps."""
        yield from ()

    def metrics(self, contrast: ContrastSummary) -> Iterator[str]:
        """Those that need more than their name."""
        yield from ()

    def output(self, contrast: ContrastSummary, *, has_probabilities: bool) -> str:
        """What the primary model gives for a person."""
        return f"The model gives the predicted {contrast.target.subject}, with no threshold."


class _ClassMethods(TargetMethods):
    influence = " (for AUC, as in DeLong 1988)"
    matching = (
        "Matched metrics weighed each person by overlap weights (Li 2018), from a lightly penalised logistic model of "
        "the group on {confounders}."
    )
    permuted = ", with the weights refitted for each"
    conformal = (
        "Prediction sets at {confidence} for each class came from class-wise conformal prediction (Vovk 2005; Vovk "
        "2012), on the training people's held-out scores."
    )
    slopes = "a logistic regression of the class on the logit of its probability"
    wrong = "People who were most often given another class were compared with the rest of their own"
    imbalance = (
        "Nobody was resampled. Scores were centred between the classes, so that they do not lean towards a larger one. "
        "Any probabilities assume that the classes are as common as in the training set."
    )

    def output(self, contrast: ContrastSummary, *, has_probabilities: bool) -> str:
        probability = " and a probability" if has_probabilities else ""
        return (
            f"The model gives each class a score{probability}. The class with the highest score is predicted, which "
            "counts the classes as equally common."
        )

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        target = contrast.target
        assert isinstance(target, Classes)
        if summary.derives_conversion and any({CONVERTING, STABLE} & labels for labels in target.labels.values()):
            months = horizon_months(target.horizon)
            yield (
                f"MCI counted as converting ({CONVERTING}) if dementia was diagnosed within {months} months, and as "
                f"stable ({STABLE}) if a visit at {months} months or later still showed none."
            )


class _NumberMethods(TargetMethods):
    stratum = "fifth of the ranked numbers"
    influence = ", and Student's t with Satterthwaite's degrees of freedom"
    matching = (
        "The matched correlation is that of the truth and the prediction, each less its regression on {confounders}."
    )
    permuted = " under a normal model of their mean and variance"
    conformal = (
        "{confidence} prediction intervals came from conformal prediction (Vovk 2005), on the training people's "
        "held-out absolute errors."
    )
    slopes = "a linear regression of the true number on the predicted one"
    wrong = "The fifth of the people with the largest errors were compared with their neighbours in the true number"

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        yield f"The outcome was {contrast.target.subject}, as a number."

    def learning(self, contrast: ContrastSummary) -> Iterator[str]:
        target = contrast.target
        assert isinstance(target, Number)
        if target.has_gap:
            yield (
                f"A person's gap was their predicted {target.column} less that expected for their true one, by a line "
                "that was fitted to held-out predictions of the training people (de Lange 2020)."
            )

    def metrics(self, contrast: ContrastSummary) -> Iterator[str]:
        if contrast.compares_gaps:
            yield (
                "Each other group's gap was set against the training group's by least squares under overlap weights "
                f"(Li 2018), allowing for the true {contrast.target.subject} and any confounders, with a sandwich "
                "variance."
            )


class _TimeMethods(TargetMethods):
    matching = (
        "For the matched C-index, whoever outlasted an event weighed in proportion to their hazard by {confounders}. "
        "These are overlap weights (Li 2018) at each event's time, from a lightly penalised Cox model of the pairs."
    )
    permuted = " under Cox models of the event and of censoring, with the weights refitted for each"
    conformal = (
        "Prediction sets at {confidence} for the event by the horizon, and for its absence, came from class-wise "
        "conformal prediction (Vovk 2005; Vovk 2012). It used the training people's held-out scores, weighed by the "
        "inverse chance of still being followed."
    )
    slopes = (
        "a logistic regression of the state at the horizon on the logit of the risk, weighted by the inverse chance "
        "of still being followed"
    )
    calls = ", whose state at the horizon was weighted by the inverse chance of still being followed"
    benefit = ", from product-limit estimates at the horizon among those above each risk"
    wrong = (
        "People whose risk most often lay on the wrong side of the cohort's were compared with the others who were "
        "known to have the same outcome at the horizon"
    )

    def output(self, contrast: ContrastSummary, *, has_probabilities: bool) -> str:
        target = contrast.target
        assert isinstance(target, TimeToEvent)
        return f"The model gives a score, and the risk of {target.event} within {years_in_words(target.horizon)}."

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        target = contrast.target
        assert isinstance(target, TimeToEvent)
        if target.follow_up:
            yield f"The outcome was the time to {target.event}, as the column {target.follow_up} gave it."
        else:
            yield (
                f"The outcome was the time from the scan to the first visit with {target.event}, whatever later visits "
                "showed. Others were censored at their last visit."
            )
        yield (
            "Death counted as censoring. No feature or covariate came from a later visit than the scan's, or from over "
            f"{DAYS_OF_A_VISIT} days after it, but for age, site and what cannot change."
        )

    def learning(self, contrast: ContrastSummary) -> Iterator[str]:
        yield (
            "Every model learned the martingale residuals of the null model (Therneau 1990). A proportional-hazards "
            "model (Cox 1972) of its held-out scores, with Efron's handling of ties (Efron 1977), turned scores into "
            "risks."
        )

    def metrics(self, contrast: ContrastSummary) -> Iterator[str]:
        target = contrast.target
        assert isinstance(target, TimeToEvent)
        yield "The C-index is Harrell's (Harrell 1982). Risk groups' curves are product-limit estimates (Kaplan 1958)."
        if "auc_at_horizon" in contrast.metrics:
            yield (
                f"The AUC (Uno 2007) and the Brier score (Graf 1999) at {years_in_words(target.horizon)} weighed each "
                "person by the inverse chance of still being followed."
            )


_METHODS = {Classes.kind: _ClassMethods(), Number.kind: _NumberMethods(), TimeToEvent.kind: _TimeMethods()}


def methods_for(target: Target) -> TargetMethods:
    """Those of its kind."""
    return _METHODS[target.kind]
