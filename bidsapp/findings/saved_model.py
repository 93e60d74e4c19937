"""Findings on how a study fits the saved model that scores it."""

from pydantic import Field

from bidsapp.errors import listing
from bidsapp.findings.base import Finding, Sentences
from bidsapp.wording import counted, in_words


class AnswersWithheld(Finding):
    """`reasons` maps each visit that a saved model gave no answer, as in "sub-01 ses-A", to the reason."""

    kind: str = "answers_withheld"
    reasons: dict[str, str]

    def describe(self) -> Sentences:
        return Sentences(
            f"The answer is withheld for {len(self.reasons)} of these visits",
            listing(self.reasons, most=4),
            "They have no score, and are not in the metrics. The column withheld of predictions.tsv says why.",
        )


class UncheckedSites(Finding):
    """So many visits are from a site at which a saved model was never checked. `can_adapt` says that it has norms."""

    kind: str = "unchecked_sites"
    n_visits: int
    can_adapt: bool

    def describe(self) -> Sentences:
        return Sentences(
            "The model only ranks people at a site where it was never checked",
            f"{counted(self.n_visits, 'visit gets', 'visits get')} a score, but no class, probability or centile",
            how_to_get_answers(self.can_adapt),
        )


def how_to_get_answers(can_adapt: bool) -> str:
    """Return the sentence that says how to get more than scores at an unchecked site."""
    same_site = "say so if these data were measured as the training data were (--same-site)."
    if not can_adapt:
        return f"To get them, train the model at this site, or {same_site}"
    return f"To get them, name ten or more healthy people from here (--local-controls), or {same_site}"


class ReadsVersionDependentLabels(Finding):
    """A saved model reads these labels, which differ between FreeSurfer's versions."""

    kind: str = "reads_version_dependent_labels"
    names: list[str]

    def describe(self) -> Sentences:
        return Sentences(
            "The model reads labels that differ between FreeSurfer's versions",
            listing(self.names, most=12),
            "They can move the scores of another version's data. Train it again with auto, which leaves them out.",
        )


class NoRecordOfIds(Finding):
    """The record of a saved model's training people does not lie beside its folder."""

    kind: str = "no_record_of_ids"

    def describe(self) -> Sentences:
        return Sentences(
            "Training people could be recognised only by their data",
            "the record of their IDs does not lie beside the model's folder",
            "Make sure that none of them, and no relative, is in this validation with other data.",
        )


class AgesOutsideTraining(Finding):
    """People who are younger or older than all whom a saved model was trained on. `ages` is that range, in years."""

    kind: str = "ages_outside_training"
    participants: list[str]
    ages: tuple[float, float]

    def describe(self) -> Sentences:
        youngest, oldest = self.ages
        return Sentences(
            f"{_of_these(self.participants, 'is', 'are')} outside the training ages, {youngest:.4g} to {oldest:.4g}",
            listing(self.participants, most=4),
            "Their scores and norms are extrapolations.",
        )


class NewAcquisitions(Finding):
    """`levels` maps titles such as "scanner" to the values that none of a saved model's training people had."""

    kind: str = "new_acquisitions"
    levels: dict[str, list[str]]

    def describe(self) -> Sentences:
        return Sentences(
            "Some data were acquired or processed unlike any in the training set",
            "; ".join(f"{title}: {listing(levels, most=4)}" for title, levels in self.levels.items()),
            "The model's accuracy, confidence and norms may not hold there. Check them on people with known labels.",
        )


class NeedsRetraining(Finding):
    """The `parts` of an explanation that a model of format 1 cannot give."""

    kind: str = "needs_retraining"
    parts: list[str]

    def describe(self) -> Sentences:
        return Sentences(
            "This model was saved by an earlier version, which stored less",
            f"it lacks {listing(self.parts)}",
            "Its scores hold. Train it again to learn how sure they are, to get norms, and to spot new equipment.",
        )


class SeenInTraining(Finding):
    """People whom a saved model was trained on."""

    kind: str = "seen_in_training"
    participants: list[str]

    def describe(self) -> Sentences:
        return Sentences(
            f"{_of_these(self.participants, 'was', 'were')} in the training set",
            listing(self.participants, most=4),
            "They are scored, but left out of the metrics. If this study only reuses the IDs, say so (--ids-are-new).",
        )


class RelativesInTraining(Finding):
    """People who have a relative among those whom a saved model was trained on."""

    kind: str = "relatives_in_training"
    participants: list[str]

    def describe(self) -> Sentences:
        return Sentences(
            f"{_of_these(self.participants, 'has', 'have')} a relative in the training set",
            listing(self.participants, most=4),
            "They are scored, but left out of the metrics. "
            "If this study only reuses the family IDs, say so (--ids-are-new).",
        )


class FarFromTraining(Finding):
    """The data are far from the training people's, or lack over half of a block's features.

    As one visit's flag, it names the `blocks`. As a study's finding, it names the `participants`.
    """

    kind: str = "far_from_training"
    participants: list[str] = Field(default_factory=list)
    blocks: tuple[str, ...] = ()
    titles: dict[str, str] = Field(default_factory=dict)  # what a sentence calls each block

    def describe(self) -> Sentences:
        if self.blocks:
            blocks = in_words(self.titles.get(name, name) for name in self.blocks)
            return Sentences(f"The data are far from the training people's in {blocks}.")
        return Sentences(
            f"{_of_these(self.participants, 'is', 'are')} far from the training data",
            listing(self.participants, most=4),
            "Their scores are extrapolations. Check how their data were measured and processed.",
        )


class OtherLabels(Finding):
    """The study has labels, but not those of a saved model's question."""

    kind: str = "other_labels"
    question: str
    labels: list[str]

    def describe(self) -> Sentences:
        return Sentences(
            f"The labels do not fill {self.question}",
            listing(self.labels),
            "If you expected metrics, check the column of the labels (--label-column).",
        )


class AbsentFeatures(Finding):
    """Features of a saved model that nobody in the study has."""

    kind: str = "absent_features"
    features: list[str]

    def describe(self) -> Sentences:
        return Sentences(
            "Nobody here has some of the model's features",
            listing(self.features),
            "The training mean stood in, unless they carry so much of the model that the answers are withheld.",
        )


class NewSites(Finding):
    """Visits from sites for which a saved model has no harmonisation."""

    kind: str = "new_sites"
    n_visits: int

    def describe(self) -> Sentences:
        return Sentences(
            "Some sites were not in the training set", f"{self.n_visits} visits", "Their features were not harmonised."
        )


class UnknownCovariates(Finding):
    """`n_visits` maps the title of each covariate that a saved model needs to the number of visits without it."""

    kind: str = "unknown_covariates"
    n_visits: dict[str, int]

    def describe(self) -> Sentences:
        return Sentences(
            "The model's covariates are unknown or new here",
            listing(f"{title} for {count}" for title, count in self.n_visits.items()),
            "The training mean stood in, unless the answer is withheld. Supply them, spelt as on the model's card.",
        )


def _of_these(participants: list[str], singular: str, plural: str) -> str:
    return f"{len(participants)} of these people {singular if len(participants) == 1 else plural}"
