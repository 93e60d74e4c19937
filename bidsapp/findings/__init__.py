"""What the checks of an analysis can find. A finding holds facts, and its sentences are made from them last."""

from typing import Annotated

from pydantic import Field

from bidsapp.findings.base import SIGNIFICANCE, Finding
from bidsapp.findings.features import (
    ClassGivenAway,
    ImputedValues,
    PoorScans,
    RawSeries,
    ScoresAmongFeatures,
    SkippedBlocks,
    UnlikeImages,
)
from bidsapp.findings.outcomes import FewAtHorizon, OutcomeFollows, ShortFollowUp
from bidsapp.findings.people import (
    DuplicateData,
    GroupsDiffer,
    IncompletePeople,
    LookAlikes,
    SpreadsDiffer,
    UnevenExclusions,
)
from bidsapp.findings.saved_model import (
    AbsentFeatures,
    AgesOutsideTraining,
    AnswersWithheld,
    FarFromTraining,
    NeedsRetraining,
    NewAcquisitions,
    NewSites,
    OtherLabels,
    RelativesInTraining,
    SeenInTraining,
    UnknownCovariates,
)

__all__ = [
    "SIGNIFICANCE",
    "AbsentFeatures",
    "AgesOutsideTraining",
    "AnswersWithheld",
    "AnyFinding",
    "ClassGivenAway",
    "DuplicateData",
    "FarFromTraining",
    "FewAtHorizon",
    "Finding",
    "GroupsDiffer",
    "ImputedValues",
    "IncompletePeople",
    "LookAlikes",
    "NeedsRetraining",
    "NewAcquisitions",
    "NewSites",
    "OtherLabels",
    "OutcomeFollows",
    "PoorScans",
    "RawSeries",
    "RelativesInTraining",
    "ScoresAmongFeatures",
    "SeenInTraining",
    "ShortFollowUp",
    "SkippedBlocks",
    "SpreadsDiffer",
    "UnevenExclusions",
    "UnknownCovariates",
    "UnlikeImages",
]

AnyFinding = Annotated[
    GroupsDiffer
    | SpreadsDiffer
    | OutcomeFollows
    | ShortFollowUp
    | FewAtHorizon
    | UnevenExclusions
    | DuplicateData
    | LookAlikes
    | UnlikeImages
    | PoorScans
    | RawSeries
    | SkippedBlocks
    | IncompletePeople
    | ImputedValues
    | ScoresAmongFeatures
    | ClassGivenAway
    | AgesOutsideTraining
    | AnswersWithheld
    | NeedsRetraining
    | NewAcquisitions
    | SeenInTraining
    | RelativesInTraining
    | FarFromTraining
    | OtherLabels
    | AbsentFeatures
    | NewSites
    | UnknownCovariates,
    Field(discriminator="kind"),
]
