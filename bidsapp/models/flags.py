"""Reasons to doubt or withhold one visit's answer. A flag holds facts, and its sentence is made from them last."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from bidsapp.errors import listing
from bidsapp.quality import Fault
from bidsapp.wording import in_words

# How much of the model may be missing: in all, and in the regional measures and variables that it leans on most.
MOST_MISSING = 0.2
MOST_MISSING_IN_KEY_MEASURES = 0.05
_MOST_BLOCKS_NAMED = 2


class Flag(ABC):
    """Something that a reader of one visit's answer should know.

    Attributes
    ----------
    kind : str
        A fixed name for programs to test.
    withholds : bool
        Whether the visit gets no answer for this reason.
    text : str
        One sentence.
    """

    kind: ClassVar[str]

    @property
    def withholds(self) -> bool:
        return False

    @property
    @abstractmethod
    def text(self) -> str:
        """One sentence."""


@dataclass(frozen=True)
class UnusableData(Flag):
    """These blocks hold impossible values, or come from a scan that the participant level excluded."""

    kind = "unusable_data"
    blocks: tuple[str, ...]
    reason: str

    @property
    def withholds(self) -> bool:
        return True

    @property
    def text(self) -> str:
        return f"This visit {self.reason.removesuffix('.')}."


@dataclass(frozen=True)
class MissingCode(Flag):
    """A cell holds a number such as 999, which lies far from the training people's values."""

    kind = "missing_code"
    column: str
    value: float

    @property
    def withholds(self) -> bool:
        return True

    @property
    def text(self) -> str:
        return (
            f"The column {self.column} holds {self.value:g}, which looks like a code for a missing value. "
            "Mend the cell, or write n/a."
        )


@dataclass(frozen=True)
class MissingFeatures(Flag):
    """Features that the model reads are missing, or are 0 where no brain has 0.

    `regions` maps each block to those that are affected, the weightiest first. `share` is how much of the model the
    features carry. `share_in_key_measures` is the part of that in regions and variables that carry over twice the
    average feature's.
    """

    kind = "missing_features"
    regions: dict[str, tuple[str, ...]]
    share: float
    share_in_key_measures: float

    @property
    def withholds(self) -> bool:
        return self.share > MOST_MISSING or self.share_in_key_measures > MOST_MISSING_IN_KEY_MEASURES

    @property
    def text(self) -> str:
        places = [f"{listing(names, most=4)} in {block}" for block, names in self.regions.items()]
        if len(places) > _MOST_BLOCKS_NAMED:
            places[1:] = [f"others in {len(places) - 1} more blocks"]
        share = f"{self.share:.0%}" if self.share >= 0.01 else "under 1%"
        ending = "which is too much to do without" if self.withholds else "and the training mean stood in"
        return (
            f"Values are missing or were not measured ({'; '.join(places)}). They carry {share} of the model, {ending}."
        )


@dataclass(frozen=True)
class MissingBlocks(Flag):
    """Whole blocks are missing, for a model that was trained to do without them."""

    kind = "missing_blocks"
    blocks: tuple[str, ...]

    @property
    def text(self) -> str:
        return (
            f"The answer was made without {in_words(self.blocks)}, so it may be less accurate than the model's figure."
        )


@dataclass(frozen=True)
class AgeOutsideTraining(Flag):
    """In years."""

    kind = "age_outside_training"
    age: float
    youngest: float
    oldest: float

    @property
    def text(self) -> str:
        return f"The age of {self.age:.4g} is outside the training people's {self.youngest:.4g} to {self.oldest:.4g}."


@dataclass(frozen=True)
class NewAcquisition(Flag):
    """A site, scanner, protocol or software version that no training person had. `title` says which of these."""

    kind = "new_acquisition"
    title: str
    value: str

    @property
    def text(self) -> str:
        return (
            f"The {self.title} ({self.value}) is new to the model, so its stated accuracy and confidence may not hold."
        )


@dataclass(frozen=True)
class UnknownCovariate(Flag):
    """The model corrects for this covariate, which is unknown or has a new value."""

    kind = "unknown_covariate"
    title: str

    @property
    def text(self) -> str:
        return f"The model needs {self.title}, which is unknown or new here. The training mean stood in."


@dataclass(frozen=True)
class UnusualData(Flag):
    """In these blocks the visit is far from the training data, or lacks over half of the features."""

    kind = "far_from_training"
    blocks: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"The data are far from the training people's in {in_words(self.blocks)}."


@dataclass(frozen=True)
class KnownToModel(Flag):
    """The person trained the model, or a relative did."""

    kind = "known_to_model"
    is_relative: bool

    @property
    def text(self) -> str:
        who = "A relative" if self.is_relative else "This person"
        return f"{who} was in the training set, so the answer may look surer than it is."


@dataclass(frozen=True)
class AlreadyHadEvent(Flag):
    """The model foresees something that had happened by this visit."""

    kind = "already_had_event"
    event: str

    @property
    def text(self) -> str:
        return f"This person had already reached {self.event} by this visit, so a risk of it does not apply."


@dataclass(frozen=True)
class FailedQualityCheck(Flag):
    """A scan that the model reads, by its name, with the fault that `judge_scan` found in it."""

    kind = "failed_quality_check"
    scan: str
    fault: Fault

    @property
    def text(self) -> str:
        return f"A scan failed a quality check: {self.fault.text} ({self.scan})."


@dataclass(frozen=True)
class DoubtfulScan(Flag):
    """As `FailedQualityCheck`, for a fault that only calls for a look."""

    kind = "doubtful_scan"
    scan: str
    fault: Fault

    @property
    def text(self) -> str:
        return f"A scan needs a look: {self.fault.text} ({self.scan})."
