"""Findings on who was analysed, how the groups differ, and their follow-up."""

from bidsapp.errors import listing
from bidsapp.findings.base import Finding, Sentences
from bidsapp.wording import counted, p_equals


class GroupsDiffer(Finding):
    """The groups differ in a covariate. `means` is empty for a category."""

    kind: str = "groups_differ"
    variable: str
    title: str
    means: dict[str, float]
    decimals: int
    p_value: float
    remedy: str

    @property
    def topic(self) -> tuple[str, ...]:
        return self.kind, self.variable

    def describe(self) -> Sentences:
        means = [f"{group} {mean:,.{self.decimals}f}" for group, mean in self.means.items()]
        return Sentences(f"The groups differ in {self.title}", ", ".join([*means, p_equals(self.p_value)]), self.remedy)


class SpreadsDiffer(Finding):
    """The groups have about the same mean of a confounder, but are spread differently over its range."""

    kind: str = "spreads_differ"
    variable: str
    title: str
    sds: dict[str, float]
    decimals: int
    p_value: float
    remedy: str

    @property
    def topic(self) -> tuple[str, ...]:
        return self.kind, self.variable

    def describe(self) -> Sentences:
        sds = [f"SD in {group} {sd:,.{self.decimals}f}" for group, sd in self.sds.items()]
        return Sentences(
            f"The groups differ in {self.title}, though not on average",
            ", ".join([*sds, p_equals(self.p_value)]),
            self.remedy,
        )


class UnevenExclusions(Finding):
    """One group lost more of its people for want of a usable scan."""

    kind: str = "uneven_exclusions"
    excluded: dict[str, int]
    analysed: dict[str, int]
    p_value: float

    def describe(self) -> Sentences:
        counts = [f"{group} {count} of {count + self.analysed[group]}" for group, count in self.excluded.items()]
        shares = {group: count / (count + self.analysed[group]) for group, count in self.excluded.items()}
        hardest_hit = max(shares, key=shares.__getitem__)
        return Sentences(
            "Exclusions fall unevenly on the groups",
            ", ".join([*counts, p_equals(self.p_value)]),
            f"Those who remain of {hardest_hit} may not be typical of it. See the exclusions.",
        )


class DuplicateData(Finding):
    """`reasons` maps each excluded ID to the reason that names its twin."""

    kind: str = "duplicate_data"
    reasons: dict[str, str]

    def describe(self) -> Sentences:
        return Sentences(
            "Different IDs have the same data",
            listing((f"{participant} {reason}" for participant, reason in self.reasons.items()), most=3),
            "They were left out. Check how the files were copied.",
        )


class LookAlikes(Finding):
    """`participants` holds each set of IDs whose scans are far more alike than two people's."""

    kind: str = "look_alikes"
    participants: list[list[str]]

    def describe(self) -> Sentences:
        return Sentences(
            "Some IDs have data far more alike than two people's",
            listing((" = ".join(ids) for ids in self.participants), most=3),
            "They may be one person, relatives, or measurements that failed alike. Each set counts as one family, "
            "which no split divides; cohort.tsv lists them. If they are one person, give them one ID.",
        )


class IncompletePeople(Finding):
    """People who were left out for lacking a block, and whom `--missing-blocks keep` would bring back.

    `stages` counts them by why they lack it.
    """

    kind: str = "incomplete_people"
    participants: list[str]
    recipe_can_keep: bool
    stages: dict[str, int]

    def describe(self) -> Sentences:
        count = len(self.participants)
        recipe = "" if self.recipe_can_keep else " It needs a recipe that fuses blocks, such as auto."
        causes = ", ".join(f"{stage.lower()}: {count}" for stage, count in self.stages.items())
        return Sentences(
            f"{counted(count, 'person', 'people')} who had only some of the blocks could be brought back",
            listing(self.participants, most=4),
            f"Use the blocks that they have (--missing-blocks keep). Why they are out now: {causes}.{recipe}",
        )


class OutcomeFollows(Finding):
    """A number or a time to an event goes with a confounder."""

    kind: str = "outcome_follows"
    outcome: str
    variable: str
    title: str
    p_value: float
    remedy: str

    @property
    def topic(self) -> tuple[str, ...]:
        return self.kind, self.variable

    def describe(self) -> Sentences:
        return Sentences(
            f"{self.title[0].upper()}{self.title[1:]} alone says something about {self.outcome}",
            p_equals(self.p_value),
            self.remedy,
        )


class ShortFollowUp(Finding):
    """People with MCI whom a contrast left out, as their follow-up shows them neither converting nor stable."""

    kind: str = "short_follow_up"
    n_left_out: int
    n_with_mci: int
    horizon: float  # years

    def describe(self) -> Sentences:
        return Sentences(
            f"{self.n_left_out} of {self.n_with_mci} people with MCI had to be left out",
            f"their follow-up does not tell whether they had dementia at the {self.horizon:g}-year horizon",
            "The time to dementia keeps everyone who has any follow-up (--time-to AD).",
        )


class FewAtHorizon(Finding):
    """Few people had the event by the horizon, or few were followed that long without it."""

    kind: str = "few_at_horizon"
    n_events: int
    n_followed: int
    horizon: float  # years

    def describe(self) -> Sentences:
        other = "a later" if self.n_events < self.n_followed else "an earlier"
        return Sentences(
            f"The figures at the {self.horizon:g}-year horizon rest on few people",
            f"{self.n_events} had the event by then, and {self.n_followed} were followed that long without it",
            f"Choose {other} horizon (--horizon). The C-index does not depend on it.",
        )
