"""Findings on the features."""

from typing import ClassVar, Literal

from bidsapp.errors import listing
from bidsapp.findings.base import Finding


class SkippedBlocks(Finding):
    """`shares` maps each skipped block to the share of people who have it."""

    kind: Literal["skipped_blocks"] = "skipped_blocks"
    shares: dict[str, float]
    keeps_incomplete: bool = False

    @property
    def text(self) -> str:
        return f"Skipped the blocks that {'too few people have' if any(self.shares.values()) else 'nobody has'}"

    @property
    def evidence(self) -> str:
        return ", ".join(f"{name}, {share:.0%}" if share else name for name, share in self.shares.items())

    @property
    def advice(self) -> str:
        if any(self.shares.values()):
            alternative = "" if self.keeps_incomplete else " See also --missing-blocks keep."
            return f"To use one on the people who have it, name it with --features.{alternative}"
        return "The models use the other blocks."


class ScoresAmongFeatures(Finding):
    """`columns` maps each table that mixes test scores with other features to those scores."""

    kind: Literal["scores_among_features"] = "scores_among_features"
    columns: dict[str, list[str]]

    @property
    def text(self) -> str:
        return "Some features help define the diagnosis, so a model that has them is partly circular"

    @property
    def evidence(self) -> str:
        return "; ".join(f"{listing(columns, most=4)} in {block}" for block, columns in self.columns.items())

    @property
    def advice(self) -> str:
        return "Judge the other features by the model without them."


class ClassGivenAway(Finding):
    """`columns` maps each column that was left out to what it does, in words that follow its name."""

    kind: Literal["class_given_away"] = "class_given_away"
    columns: dict[str, str]

    @property
    def text(self) -> str:
        verb = (
            "gives the answer away, so it is no feature"
            if len(self.columns) == 1
            else "give the answer away, so they are no features"
        )
        return f"{listing(self.columns, most=4)} {verb}"

    @property
    def evidence(self) -> str:
        return listing((f"{column} {reason}" for column, reason in self.columns.items()), most=3)

    @property
    def advice(self) -> str:
        return (
            "Such a column usually defines the groups or follows from them. If it does neither, give it the role "
            "measurement with --dictionary."
        )


class ImputedValues(Finding):
    """`features` maps each person's ID to the regions or variables that they lack."""

    most_named: ClassVar[int] = 8

    kind: Literal["imputed_values"] = "imputed_values"
    features: dict[str, list[str]]

    @property
    def text(self) -> str:
        return f"Missing values were imputed for {len(self.features)} of these people"

    @property
    def evidence(self) -> str:
        people = (f"{participant} lacks {listing(names, most=1)}" for participant, names in self.features.items())
        return listing(people, most=self.most_named)

    @property
    def advice(self) -> str:
        return "The training mean stood in. A 0 for a structure that every brain has counts as missing."


class UnlikeImages(Finding):
    """`likeness` maps each outlying scan to its correlation with the cohort's mean image, whose `median` is given."""

    kind: Literal["unlike_images"] = "unlike_images"
    block: str
    likeness: dict[str, float]
    median: float

    @property
    def topic(self) -> tuple[str, ...]:
        return self.kind, self.block

    @property
    def text(self) -> str:
        return f"Some images of {self.block} are unlike the rest"

    @property
    def evidence(self) -> str:
        scans = listing(f"{value:.2f} for {scan}" for scan, value in self.likeness.items())
        return f"the correlation with the mean image is {scans}; the median is {self.median:.2f}"

    @property
    def advice(self) -> str:
        return (
            "Look at them on the people's pages. Leave out a failed alignment with --exclude, but not severe disease."
        )


class PoorScans(Finding):
    """`reasons` maps each scan that was used although it fails a quality check to its worst fault."""

    kind: Literal["poor_scans"] = "poor_scans"
    reasons: dict[str, str]

    @property
    def text(self) -> str:
        count = len(self.reasons)
        return f"{count} {'scan was' if count == 1 else 'scans were'} used in spite of a failed quality check"

    @property
    def evidence(self) -> str:
        return listing((f"{scan}: {reason}" for scan, reason in self.reasons.items()), most=2)

    @property
    def advice(self) -> str:
        return "The table of --exclude keeps them. See that the result holds without them."


class RawSeries(Finding):
    """`scans` are those among `n_runs` runs whose series looked raw, and were detrended and filtered to `band` Hz."""

    kind: Literal["raw_series"] = "raw_series"
    scans: list[str]
    n_runs: int
    band: tuple[float, float]

    @property
    def text(self) -> str:
        return "Time series that looked raw were only detrended and filtered, so head motion is still in them"

    @property
    def evidence(self) -> str:
        names = f": {listing(self.scans, most=3)}" if len(self.scans) < self.n_runs else ""
        return f"{len(self.scans)} of {self.n_runs} runs{names}"

    @property
    def advice(self) -> str:
        risk = "The difference from the other runs" if len(self.scans) < self.n_runs else "Motion"
        return f"{risk} can pass for disease. Denoise everyone's series alike, or give fMRIPrep's output."
