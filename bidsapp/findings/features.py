"""Findings on the features."""

from typing import ClassVar

from pydantic import Field

from bidsapp.errors import listing
from bidsapp.findings.base import Finding, Sentences


class SkippedBlocks(Finding):
    """`shares` maps each skipped block to the share of people who have it, and `titles` to what a sentence calls it."""

    kind: str = "skipped_blocks"
    shares: dict[str, float]
    titles: dict[str, str] = Field(default_factory=dict)
    keeps_incomplete: bool = False

    def describe(self) -> Sentences:
        alternative = "" if self.keeps_incomplete else " Or keep those who lack it (--missing-blocks keep)."
        advice = f"To use one on the people who have it, name it (--features).{alternative}"
        shares = {self.titles.get(name, name): share for name, share in self.shares.items()}
        return Sentences(
            f"Skipped the blocks that {'too few people have' if any(self.shares.values()) else 'nobody has'}",
            ", ".join(f"{name}, {share:.0%}" if share else name for name, share in shares.items()),
            advice if any(self.shares.values()) else "The models use the other blocks.",
        )


class ScoresAmongFeatures(Finding):
    """`columns` maps each table that mixes test scores with other features to those scores."""

    kind: str = "scores_among_features"
    columns: dict[str, list[str]]
    titles: dict[str, str] = Field(default_factory=dict)  # what a sentence calls each block

    def describe(self) -> Sentences:
        return Sentences(
            "Some features help define the diagnosis, so a model that has them is partly circular",
            "; ".join(
                f"{listing(columns, most=4)} in {self.titles.get(block, block)}"
                for block, columns in self.columns.items()
            ),
            "Judge the other features by the model without them.",
        )


class ClassGivenAway(Finding):
    """`columns` maps each column that was left out to what it does, in words that follow its name."""

    kind: str = "class_given_away"
    columns: dict[str, str]

    def describe(self) -> Sentences:
        verb = (
            "gives the answer away, so it is no feature"
            if len(self.columns) == 1
            else "give the answer away, so they are no features"
        )
        return Sentences(
            f"{listing(self.columns, most=4)} {verb}",
            listing((f"{column} {reason}" for column, reason in self.columns.items()), most=3),
            "Such a column usually defines the groups or follows from them. If it does neither, give it the role "
            "measurement (--dictionary).",
        )


class ImputedValues(Finding):
    """`features` maps each person's ID to the regions or variables that they lack."""

    most_named: ClassVar[int] = 8

    kind: str = "imputed_values"
    features: dict[str, list[str]]
    has_structures: bool = True  # of the brain, among the missing values

    def describe(self) -> Sentences:
        people = (f"{participant} lacks {listing(names, most=1)}" for participant, names in self.features.items())
        zeros = " A 0 for a structure that every brain has counts as missing." if self.has_structures else ""
        return Sentences(
            f"Missing values were imputed for {len(self.features)} of these people",
            listing(people, most=self.most_named),
            f"The training mean stood in.{zeros}",
        )


class UnlikeImages(Finding):
    """`likeness` maps each outlying scan to its correlation with the cohort's mean image, whose `median` is given."""

    kind: str = "unlike_images"
    block: str
    title: str = ""
    likeness: dict[str, float]
    median: float

    @property
    def topic(self) -> tuple[str, ...]:
        return self.kind, self.block

    def describe(self) -> Sentences:
        scans = listing(f"{value:.2f} for {scan}" for scan, value in self.likeness.items())
        return Sentences(
            f"Some images of {self.title or self.block} are unlike the rest",
            f"the correlation with the mean image is {scans}; the median is {self.median:.2f}",
            "Look at them on the people's pages. Leave out a failed alignment (--exclude), but not severe disease.",
        )


class PoorScans(Finding):
    """`reasons` maps each scan that was used although it fails a quality check to its worst fault."""

    kind: str = "poor_scans"
    reasons: dict[str, str]

    def describe(self) -> Sentences:
        count = len(self.reasons)
        return Sentences(
            f"{count} {'scan was' if count == 1 else 'scans were'} used in spite of a failed quality check",
            listing((f"{scan}: {reason}" for scan, reason in self.reasons.items()), most=2),
            "The exclusion list keeps them (--exclude). See that the result holds without them.",
        )


class RawSeries(Finding):
    """`scans` are those among `n_runs` runs whose series looked raw, and were detrended and filtered to `band` Hz."""

    kind: str = "raw_series"
    scans: list[str]
    n_runs: int
    band: tuple[float, float]

    def describe(self) -> Sentences:
        names = f": {listing(self.scans, most=3)}" if len(self.scans) < self.n_runs else ""
        risk = "The difference from the other runs" if len(self.scans) < self.n_runs else "Motion"
        return Sentences(
            "Time series that looked raw were only detrended and filtered, so head motion is still in them",
            f"{len(self.scans)} of {self.n_runs} runs{names}",
            f"{risk} can pass for disease. Denoise everyone's series alike, or give fMRIPrep's output.",
        )
