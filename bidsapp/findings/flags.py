"""Findings on one visit's answer, which are reasons to doubt or withhold it."""

from pydantic import Field

from bidsapp.errors import listing
from bidsapp.findings.base import Finding, Sentences
from bidsapp.wording import in_words

# This much of the model may be missing: in all, and in the regional measures and variables that it leans on most.
MOST_MISSING = 0.2
MOST_MISSING_IN_KEY_MEASURES = 0.05
_MOST_BLOCKS_NAMED = 2


class UnusableData(Finding):
    """These blocks hold impossible values, or come from a scan that the participant level excluded."""

    kind: str = "unusable_data"
    blocks: tuple[str, ...]
    reason: str

    @property
    def withholds(self) -> bool:
        return True

    def describe(self) -> Sentences:
        return Sentences(f"This visit {self.reason.removesuffix('.')}.")


class MissingCode(Finding):
    """A cell holds a number such as 999, which lies far from the training people's values."""

    remark = "has a code for a missing value"
    kind: str = "missing_code"
    block: str
    column: str
    value: float

    @property
    def withholds(self) -> bool:
        return True

    def describe(self) -> Sentences:
        return Sentences(
            f"The column {self.column} holds {self.value:g}, which looks like a code for a missing value. "
            "Mend the cell, or write n/a."
        )


class ImplausibleValues(Finding):
    """These measures or blocks lie further from the training people's than any disease would take them."""

    remark = "has values in other units, or mistaken"
    kind: str = "implausible_values"
    names: tuple[str, ...]

    @property
    def withholds(self) -> bool:
        return True

    def describe(self) -> Sentences:
        return Sentences(
            f"The values of {listing(self.names, most=4)} are far beyond those of every training person. "
            "Check their units, and the software that measured them."
        )


class UncheckedSite(Finding):
    """Nothing shows that the visit was measured as the training people were, so the model only ranks it."""

    remark = "at an unchecked site"
    kind: str = "unchecked_site"

    def describe(self) -> Sentences:
        return Sentences("The model was not checked at this site, so it gives only a score.")


class LocalControl(Finding):
    """The person is one of the healthy people by whom the model was adapted."""

    remark = "a local control"
    kind: str = "local_control"

    def describe(self) -> Sentences:
        return Sentences("This person is one of the local controls, so the answer may look surer than it is.")


class VersionDependentLabels(Finding):
    """The model reads labels that are artefacts, or that mean another thing in another version of FreeSurfer."""

    remark = "reads labels that differ between versions"
    kind: str = "version_dependent_labels"
    names: tuple[str, ...]

    def describe(self) -> Sentences:
        return Sentences(f"The model reads {listing(self.names)}, whose values differ between FreeSurfer's versions.")


class MissingFeatures(Finding):
    """Features that the model reads are missing, or are 0 where no brain has 0.

    `regions` maps each block to those that are affected, the weightiest first. `share` is how much of the model the
    features carry. `share_in_key_measures` is the part of that in regions and variables that carry over twice the
    average feature's.
    """

    remark = "lacks some values"
    kind: str = "missing_features"
    regions: dict[str, tuple[str, ...]]
    share: float
    share_in_key_measures: float
    titles: dict[str, str] = Field(default_factory=dict)  # what a sentence calls each block

    @property
    def withholds(self) -> bool:
        return self.share > MOST_MISSING or self.share_in_key_measures > MOST_MISSING_IN_KEY_MEASURES

    def describe(self) -> Sentences:
        places = [
            f"{listing(names, most=4)} in {self.titles.get(block, block)}" for block, names in self.regions.items()
        ]
        if len(places) > _MOST_BLOCKS_NAMED:
            places[1:] = [f"others in {len(places) - 1} more blocks"]
        share = f"{self.share:.0%}" if self.share >= 0.01 else "under 1%"
        ending = "which is too much to do without" if self.withholds else "and the training mean stood in"
        return Sentences(
            f"Values are missing or were not measured ({'; '.join(places)}). They carry {share} of the model, {ending}."
        )


class MissingBlocks(Finding):
    """Whole blocks are missing, for a model that was trained to do without them."""

    remark = "lacks some blocks"
    kind: str = "missing_blocks"
    blocks: tuple[str, ...]
    titles: dict[str, str] = Field(default_factory=dict)  # what a sentence calls each block

    def describe(self) -> Sentences:
        return Sentences(
            f"The answer was made without {in_words(self.titles.get(name, name) for name in self.blocks)}, "
            "so it may be less accurate than the model's figure."
        )


class AgeOutsideTraining(Finding):
    """The person's `age` lies outside the training people's range of `ages`. Both are in years."""

    remark = "outside the training ages"
    kind: str = "age_outside_training"
    age: float
    ages: tuple[float, float]

    def describe(self) -> Sentences:
        youngest, oldest = self.ages
        return Sentences(f"The age of {self.age:.4g} is outside the training people's {youngest:.4g} to {oldest:.4g}.")


class NewAcquisition(Finding):
    """No training person had this site, scanner, protocol or software version. `title` says which of these it is."""

    remark = "new site, equipment or processing"
    kind: str = "new_acquisition"
    title: str
    value: str

    def describe(self) -> Sentences:
        return Sentences(
            f"The {self.title} ({self.value}) is new to the model, so its stated accuracy and confidence may not hold."
        )


class UnknownCovariate(Finding):
    """The model reads this covariate, which is unknown or has a new value. As a predictor, it carries a `share`."""

    remark = "lacks a covariate"
    kind: str = "unknown_covariate"
    title: str
    share: float = 0.0

    @property
    def withholds(self) -> bool:
        return self.share > MOST_MISSING_IN_KEY_MEASURES

    def describe(self) -> Sentences:
        ending = "The training mean stood in."
        if self.withholds:
            ending = f"It carries {self.share:.0%} of the model, which is too much to do without."
        return Sentences(f"The model needs {self.title}, which is unknown or new here. {ending}")


class KnownToModel(Finding):
    """The person trained the model, or a relative did."""

    kind: str = "known_to_model"
    is_relative: bool

    def describe(self) -> Sentences:
        who = "A relative" if self.is_relative else "This person"
        return Sentences(f"{who} was in the training set, so the answer may look surer than it is.")


class AlreadyHadEvent(Finding):
    """The model foresees something that had happened by this visit."""

    remark = "already had the event"
    kind: str = "already_had_event"
    event: str

    def describe(self) -> Sentences:
        return Sentences(f"This person had already reached {self.event} by this visit, so a risk of it does not apply.")


class FailedQualityCheck(Finding):
    """A scan that the model reads has this fault, for which it fails a quality check."""

    remark = "failed a quality check"
    kind: str = "failed_quality_check"
    scan: str
    fault: str

    def describe(self) -> Sentences:
        return Sentences(f"A scan failed a quality check: {self.fault} ({self.scan}).")


class DoubtfulScan(Finding):
    """A scan that the model reads has this fault, which calls for a look."""

    remark = "a scan needs a look"
    kind: str = "doubtful_scan"
    scan: str
    fault: str

    def describe(self) -> Sentences:
        return Sentences(f"A scan needs a look: {self.fault} ({self.scan}).")
