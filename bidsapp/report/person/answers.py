"""The answer and how sure it is, in each kind of question's words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from bidsapp.cohort.covariates import covariate_spec
from bidsapp.findings.base import Finding
from bidsapp.findings.flags import NewAcquisition, UncheckedSite
from bidsapp.findings.saved_model import how_to_get_answers
from bidsapp.models.answers import Contributions, ExplainedVisit
from bidsapp.models.card import Card
from bidsapp.models.sites import SiteStatus
from bidsapp.report.person.names import spelt_out
from bidsapp.report.person.scales import Scale, chance, chances
from bidsapp.report.targets import presentation_of
from bidsapp.stats.calibration import CONFIDENCE
from bidsapp.targets import Classes, Cutoff, Number, Target, TimeToEvent
from bidsapp.targets.answers import members_of
from bidsapp.targets.operating_points import BOTH, CALL, INTERMEDIATE, NEGATIVE, POSITIVE, aims_in_words, has_zone
from bidsapp.wording import in_words, percent, quantity, signed, years_in_words

Tone = Literal["case", "control", "unsure", "plain", "withheld"]
AnswersFor = Callable[..., pd.DataFrame]  # as in `Scoring`

SURE = percent(CONFIDENCE)
_RARELY = f"at most about {percent(1 - CONFIDENCE)}"
_SCORES = np.sinh(np.linspace(-5, 5, 4001))[:, None]  # wide enough for any model's, and fine near 0
_NO_LIMITS = "This model was saved by an earlier version, so train it again to learn how sure its answers are."
_ONLY_A_SCORE = "No verdict at this site, only a score"


class VisitAnswer(NamedTuple):
    """It holds all that decides the words of a visit's answer. `row` has the target's columns of predictions.tsv."""

    row: Mapping[str, Any]
    is_withheld: bool = False
    has_had_event: bool = False
    is_unchecked: bool = False

    @classmethod
    def of(cls, own: ExplainedVisit) -> Self:
        """Read a visit that was just scored."""
        return cls(own.answer or {}, own.is_withheld, own.has_had_event, own.site is SiteStatus.UNCHECKED)

    @classmethod
    def of_row(cls, row: Mapping[Any, Any]) -> Self:
        """Read a row of predictions.tsv or visits.tsv."""
        has_had_event = "already_had_event" in str(row["flagged_for"]).split("|")
        return cls(row, pd.notna(row["withheld"]), has_had_event, row.get("site_status") == SiteStatus.UNCHECKED)

    @property
    def has_score(self) -> bool:
        """Return whether the model says anything of the visit."""
        return not (self.is_withheld or self.has_had_event)

    @property
    def is_full(self) -> bool:
        """Return whether the model says more than a score."""
        return self.has_score and not self.is_unchecked


def position_shown(visits: Sequence[VisitAnswer]) -> int:
    """Return which of a person's visits, in the order of time, their page is about: the latest that has an answer."""
    return max(range(len(visits)), key=lambda at: (not visits[at].is_withheld, not visits[at].has_had_event, at))


def doubts(own: ExplainedVisit) -> list[Finding]:
    """Return a visit's flags, but not those that only say again that its site is unchecked."""
    said = (UncheckedSite, NewAcquisition) if own.site is SiteStatus.UNCHECKED else ()
    return [flag for flag in own.flags if not isinstance(flag, said)]


class Zone(NamedTuple):
    """A stretch of values that get one answer."""

    low: float
    high: float
    tone: Tone
    title: str


@dataclass(frozen=True)
class Gauge:
    """A gauge shows a person's value on a scale, with the `recorded` one if there is any."""

    title: str
    scale: Scale
    value: float
    zones: Sequence[Zone]
    recorded: float | None = None


@dataclass(frozen=True)
class Answer:
    """An answer holds what stands under its headline.

    `sureness` and `remedy`, which says how to get a fuller answer, are one sentence each. `notes` qualify the
    first, and `shares` are the classes' probabilities.
    """

    tone: Tone
    details: list[str]
    sureness: str = ""
    notes: list[str] = field(default_factory=list)
    gauge: Gauge | None = None
    shares: dict[str, float] = field(default_factory=dict)
    remedy: str = ""


@dataclass(frozen=True)
class Followed:
    """This column of the answers is followed over a person's visits."""

    column: str
    title: str
    written: Callable[[float], str]
    is_share: bool = False
    band: tuple[str, ...] = ()  # the columns of its interval


class Wording(ABC):
    """It words a visit's answer, for the person's page and for the report's table alike.

    Answers that are withheld, come too late or are only a score read the same for every kind of question. Each kind
    words only its full answers.
    """

    def __init__(self, target: Target, card: Card) -> None:
        self._target = target
        self._card = card
        self._zones = cache(self._zones_at)

    def headline(self, visit: VisitAnswer) -> str:
        """Return the answer in one line."""
        if visit.is_withheld:
            return "The answer is withheld"
        if visit.has_had_event:
            return f"Has already reached {spelt_out(self._target.name)}"
        return _ONLY_A_SCORE if visit.is_unchecked else self._headline(visit.row)

    def gist(self, visit: VisitAnswer) -> str:
        """Return the answer without the person's own figures, so that people can be counted by it."""
        return self._gist(visit.row) if visit.is_full else self.headline(visit)

    def figures(self, visit: VisitAnswer) -> dict[str, str]:
        """Return the answer's figures and its call by their titles, for a table."""
        if not visit.is_full:
            return self._scores(visit.row) if visit.has_score else {}
        points = self._card.points
        call = {f"Call for {aims_in_words(points)}": self.call(visit)} if points else {}
        return self._figures(visit.row) | call

    def answer(self, own: ExplainedVisit, answers_for: AnswersFor) -> Answer:
        """Return what the page says under the headline of a visit whose answer is not withheld."""
        visit = VisitAnswer.of(own)
        if visit.has_had_event:
            return Answer("unsure", ["So no risk is given. The model is for people who have not."])
        if visit.is_unchecked:
            return self._only_a_score(own, visit.row)
        site = own.local_site
        answer = self._answer(own, visit.row, answers_for, self._zones(answers_for, site.margin if site else 0.0))
        if site and site.name and "site" not in own.covariates:
            answer.details.append(
                f"No site is recorded. This holds only if the person was measured at {site.name}, where "
                f"{site.n_controls} local controls have adapted the model."
            )
        elif site:
            answer.details.append(f"The model was adapted to this site by {site.n_controls} local controls.")
        return answer

    def followed(self, visit: VisitAnswer) -> Followed:
        """Return the column to follow over the visits of the person who got this answer."""
        return self._highest_score(visit.row) if visit.is_unchecked else self._followed(visit.row)

    def in_brief(self, visit: VisitAnswer) -> str:
        """Say in a few words what kind of answer a visit has, or how sure that is, for the table of visits."""
        if not visit.has_score:
            return "withheld" if visit.is_withheld else "had reached it"
        return "only a score" if visit.is_unchecked else self._sureness_in_brief(visit.row)

    @abstractmethod
    def directions(self, score_of: str) -> tuple[str, str]:
        """Say what a negative and a positive contribution mean."""

    def call(self, visit: VisitAnswer) -> str:
        """Return the one call of a full answer, by a model that has thresholds."""
        # Tables of earlier releases have a column for each aim, and none for both.
        by_aim = {visit.row[point.aim.column] for point in self._card.points}
        return visit.row.get(CALL) or (by_aim.pop() if len(by_aim) == 1 else INTERMEDIATE)

    def call_in_words(self, own: ExplainedVisit) -> Iterable[str]:
        """Give the visit's one call, if the model has thresholds. No other call is named."""
        points, marker = self._card.points, self._card.marker
        if not points:
            return
        call = self.call(VisitAnswer.of(own))
        gave = self._validated(call) if has_zone(points) else self._card.validated_at(points[0])
        thresholds = "thresholds" if has_zone(points) else "threshold"
        # A model keeps its thresholds at another horizon.
        cases, trained_on = self._target.sides, self._card.asked.sides
        among = f", for {trained_on[0]}" if trained_on and trained_on != cases else ""
        validated = f" (in validation{among}: {gave})" if gave else ""
        yield f"At the {thresholds} for {aims_in_words(points)}, the call is {call}{validated}."
        yield from self._meaning_of(call)
        # An adapted site has other thresholds, which may differ with age.
        if marker and call in marker.ranges and not own.local_site:
            has_two = INTERMEDIATE in marker.ranges and call != INTERMEDIATE
            both = f"; the thresholds are {in_words(marker.thresholds)}" if has_two else ""
            yield f"This call is given where {marker.name} is {marker.ranges[call]}{both}."

    def sum_in_words(self, contributions: Contributions) -> str:
        """Say how the contributions make the score."""
        constant = signed(contributions.constant)
        return (
            f"With an average training person's {constant}, these add up to the score of {signed(contributions.total)}."
        )

    @abstractmethod
    def _headline(self, row: Mapping[str, Any]) -> str: ...

    @abstractmethod
    def _gist(self, row: Mapping[str, Any]) -> str: ...

    @abstractmethod
    def _answer(
        self, own: ExplainedVisit, row: Mapping[str, Any], answers_for: AnswersFor, zones: list[Zone]
    ) -> Answer: ...

    @abstractmethod
    def _followed(self, row: Mapping[str, Any]) -> Followed: ...

    @abstractmethod
    def _sureness_in_brief(self, row: Mapping[str, Any]) -> str: ...

    def _meaning_of(self, call: str) -> Iterable[str]:
        if call == INTERMEDIATE:
            yield "The score lies between the two, so another test must decide."

    def _validated(self, call: str) -> str:
        """Say how common or how good such a three-way call was. A card of an earlier release does not know."""
        name = {POSITIVE: "ppv", INTERMEDIATE: INTERMEDIATE, NEGATIVE: "npv"}[call]
        metric = self._card.performance_of_points.get(BOTH, {}).get(name)
        if metric is None:
            return ""
        what = "of people got it" if call == INTERMEDIATE else "of such calls were right"
        return f"{percent(metric.value)} {what}, at that study's share of cases"

    def _figures(self, row: Mapping[str, Any]) -> dict[str, str]:
        followed = self._followed(row)
        return self._scores(row) | {followed.title: followed.written(row[followed.column])}

    def _score(self, name: str) -> Followed:
        rules = self._target.answers
        column = f"score_{name}" if len(rules.score_names) > 1 else rules.ranking_columns[0]
        return Followed(column, f"Score for {name}", signed)

    def _scores(self, row: Mapping[str, Any]) -> dict[str, str]:
        scores = map(self._score, self._target.answers.score_names)
        return {score.title: score.written(row[score.column]) for score in scores}

    @property
    def _score_names(self) -> Sequence[str]:
        return self._target.answers.score_names

    def _highest_score(self, row: Mapping[str, Any]) -> Followed:
        return max(map(self._score, self._target.answers.score_names), key=lambda score: row[score.column])

    def _only_a_score(self, own: ExplainedVisit, row: Mapping[str, Any]) -> Answer:
        scores = zip(self._score_names, self._scores(row).values(), strict=True)
        new = in_words(f"{flag.title} ({flag.value})" for flag in own.flags if isinstance(flag, NewAcquisition))
        details = [
            *(f"Score for {spelt_out(name)}: {score}." for name, score in scores),
            "A score only ranks people who were measured here in the same way.",
            f"The model was never checked {f'with this {new}' if new else 'at this site'}, so it gives no verdict, "
            "probability or centile.",
        ]
        return Answer("unsure", details, remedy=how_to_get_answers(self._card.has_norms))

    def _zones_at(self, answers_for: AnswersFor, margin: float) -> list[Zone]:
        """Find where the sets of two answers change along the followed column, at a site with this margin."""
        titles = self._zone_titles
        if len(titles) != 2:
            return []
        answers = answers_for(self._target.answers.scores(_SCORES), margin)
        if "prediction_set" not in answers:
            return []
        column = self._followed(answers.iloc[0].to_dict()).column
        tones: dict[str, Tone] = dict(zip(titles, ("case", "control"), strict=True))
        stretches = answers.groupby("prediction_set")[column].agg(["min", "max"]).sort_values("min")
        return [
            Zone(low, high, tones.get(name, "unsure"), titles.get(name, "cannot tell"))
            for name, low, high in stretches.itertuples()
        ]

    @property
    def _zone_titles(self) -> dict[str, str]:
        """Return a title for each set that holds one answer alone, cases first."""
        return {}

    @property
    def _limits(self) -> dict[str, float | None]:
        return self._target.answers.limits_in_use(self._card.conformal.limits) if self._card.conformal else {}

    def _too_few(self) -> Iterable[str]:
        never = [name for name, limit in self._limits.items() if limit is None]
        if never:
            yield f"The training people were too few ever to rule out {in_words(never, 'or')}."


class _ClassWording(Wording):
    """It calls each class by its meaning."""

    _target: Classes
    _were = "were"

    def directions(self, score_of: str) -> tuple[str, str]:
        groups, own = self._groups, self._target.meanings[score_of]
        return f"towards {groups[1]}" if len(groups) == 2 else f"against {own}", f"towards {own}"

    @property
    def _groups(self) -> list[str]:
        return list(self._target.meanings.values())

    def _headline(self, row: Mapping[str, Any]) -> str:
        if "prediction_set" not in row:
            return f"The model leans to {spelt_out(row['predicted'])}"
        kept, ruled_out = (list(map(spelt_out, names)) for names in self._kept_and_ruled_out(row))
        if ruled_out:
            return f"The data fit {in_words(kept, 'or')}, not {in_words(ruled_out, 'or')}"
        return f"Cannot tell {' from '.join(kept)}" if len(kept) == 2 else f"Cannot tell {in_words(kept)} apart"

    def _gist(self, row: Mapping[str, Any]) -> str:
        return self._headline(row)

    def _answer(
        self, own: ExplainedVisit, row: Mapping[str, Any], answers_for: AnswersFor, zones: list[Zone]
    ) -> Answer:
        groups = self._groups
        details = list(self._details(row))
        gauge = self._gauge(row, zones) if len(groups) == 2 else None
        shares = {name: row[f"probability_{name}"] for name in groups if f"probability_{name}" in row}
        if "prediction_set" not in row:
            return Answer("plain", details, _NO_LIMITS, [], gauge, shares)

        kept, ruled_out = self._kept_and_ruled_out(row)
        tone: Tone = "unsure" if len(kept) > 1 else "control" if kept[0] == groups[-1] else "case"
        notes = list(self._too_few())
        if ruled_out:
            whom = "that group" if len(ruled_out) == 1 else "each of those groups"
            sureness = f"The model wrongly rules out {in_words(ruled_out, 'or')} for {_RARELY} of the people in {whom}."
            notes.append(
                f"That is an average over people like the training people, who {self._were} {in_words(groups, 'or')}."
            )
            if tone != "unsure" and self._probability_of(kept[0], row) < 0.5:
                details.append(f"So {kept[0]} is still less likely than not.")
        elif row["unlike_every_class"]:
            sureness = "This score is unusual for every group, so none is ruled out."
        else:
            sureness = "No group can be ruled out by this score."
        return Answer(tone, details, sureness, notes, gauge, shares)

    def _followed(self, row: Mapping[str, Any]) -> Followed:
        if "probability" not in row:
            return self._highest_score(row)
        if len(self._target.groups) == 2:
            return Followed("probability", f"Probability of {self._groups[0]}", chance, is_share=True)
        return Followed(f"probability_{row['predicted']}", f"Probability of {row['predicted']}", chance, is_share=True)

    def _figures(self, row: Mapping[str, Any]) -> dict[str, str]:
        names = [name for name in self._target.groups if f"probability_{name}" in row]
        return {f"Probability of {name}": chance(row[f"probability_{name}"]) for name in names} or super()._figures(row)

    def _sureness_in_brief(self, row: Mapping[str, Any]) -> str:
        if "prediction_set" not in row:
            return f"leans to {row['predicted']}"
        kept, ruled_out = self._kept_and_ruled_out(row)
        return f"fits {in_words(kept, 'or')}" if ruled_out else "cannot tell"

    def _kept_and_ruled_out(self, row: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        kept = members_of(row["prediction_set"], self._target.groups)
        meanings = self._target.meanings
        return [meanings[name] for name in kept], [meanings[name] for name in meanings if name not in kept]

    def _details(self, row: Mapping[str, Any]) -> Iterable[str]:
        followed = self._followed(row)
        figure = f"{followed.title}: {followed.written(row[followed.column])}"
        if "probability" not in row:
            yield f"{figure}. This kind of model gives no probability."
            return
        sizes = list(self._card.groups.values())
        is_trainings = np.isclose(row["prevalence"], sum(sizes[:-1]) / sum(sizes))
        cases = self._target.groups[:-1]
        prevalence = percent(row["prevalence"]) if is_trainings else f"{100 * row['prevalence']:g}%"
        of_cases = f" for {in_words(cases, 'or')}" if len(cases) > 1 else ""
        yield f"{figure}, at a prevalence of {prevalence}{of_cases}{', as in training' if is_trainings else ''}."

    def _probability_of(self, name: str, row: Mapping[str, Any]) -> float:
        of_first = row.get("probability", np.nan)
        return row.get(f"probability_{name}", of_first if name == self._groups[0] else 1 - of_first)

    def _gauge(self, row: Mapping[str, Any], zones: list[Zone]) -> Gauge:
        followed = self._followed(row)
        value = row[followed.column]
        reach = 2 * max(abs(value) / 1.8, *(abs(limit or 0) for limit in self._limits.values()), 0.5)
        scale = Scale(0, 1, is_share=True) if followed.is_share else Scale(-reach, reach)
        return Gauge(followed.title, scale, value, zones)

    @property
    def _zone_titles(self) -> dict[str, str]:
        return {name: f"fits {name}" for name in self._target.groups}


class _CutoffWording(_ClassWording):
    """Its classes go by their range of the number, so that "positive" and "negative" name only the call."""

    _target: Cutoff
    _were = "had"

    def directions(self, score_of: str) -> tuple[str, str]:
        return f"towards {self._ranges[NEGATIVE]}", f"towards {self._ranges[POSITIVE]}"

    def _details(self, row: Mapping[str, Any]) -> Iterable[str]:
        yield from super()._details(row)
        if not self._card.points:
            yield from self._meaning_of(POSITIVE)

    def _headline(self, row: Mapping[str, Any]) -> str:
        kept, ruled_out = self._kept_and_ruled_out(row)
        return f"The data fit {kept[0]}" if ruled_out else f"Cannot confirm or rule out {kept[0]}"

    def _meaning_of(self, call: str) -> Iterable[str]:
        yield from super()._meaning_of(call)
        if call in self._target.meanings:
            yield f"{call.capitalize()} means {self._target.meanings[call]}."

    @property
    def _score_names(self) -> Sequence[str]:
        return self._groups[:1]

    def _score(self, name: str) -> Followed:
        return replace(super()._score(name), title=f"Score for {self._target.meanings[name]}")

    @property
    def _zone_titles(self) -> dict[str, str]:
        return self._ranges

    @property
    def _ranges(self) -> dict[str, str]:
        """Return each class's range without the column's name, where there is little room."""
        criteria = {POSITIVE: self._target.criterion, NEGATIVE: self._target.criterion.opposite}
        signs = {">=": "≥", "<=": "≤"}
        return {name: f"{signs.get(own.comparison, own.comparison)} {own.number}" for name, own in criteria.items()}


class _NumberWording(Wording):
    """It words a predicted number and its interval, which is how any target answers by default."""

    def directions(self, score_of: str) -> tuple[str, str]:
        return f"lower {score_of}", f"higher {score_of}"

    def sum_in_words(self, contributions: Contributions) -> str:
        constant = quantity(contributions.constant)
        return f"With an average training person's {constant}, these add up to {self._in_units(contributions.total)}."

    def _headline(self, row: Mapping[str, Any]) -> str:
        return f"{self._gist(row)}: {self._in_units(row['predicted'])}"

    def _gist(self, row: Mapping[str, Any]) -> str:
        return f"Predicted {self._target.wording.subject}"

    def _answer(
        self, own: ExplainedVisit, row: Mapping[str, Any], answers_for: AnswersFor, zones: list[Zone]
    ) -> Answer:
        target = self._target
        predicted = row["predicted"]
        recorded = target.outcome_of(own.visit)
        low, high = row["interval_low"], row["interval_high"]
        details = []
        if recorded is not None:
            outside = ", which is outside the interval" if recorded < low or recorded > high else ""
            details.append(f"The recorded value is {self._in_units(recorded)}{outside}.")
        if pd.notna(row.get("gap")):
            details.append(
                f"The gap is {self._in_units(row['gap'], '+')}, against what the model predicts for training people "
                f"of the same {target.wording.subject}."
            )
        if isinstance(target, Number) and not target.possible_range[0] <= predicted <= target.possible_range[1]:
            details.append("The prediction lies beyond the end of the scale.")
        if np.isnan(low):
            return Answer("plain", details, "The training people were too few to give an interval.")

        sureness = (
            f"The true value is probably between {quantity(low)} and {self._in_units(high)}, as such intervals hold "
            f"it for about {SURE} of people."
        )
        note = "That is an average over people like the training people, and is less at extreme values."
        scale = Scale.around([low, high, predicted, np.nan if recorded is None else recorded])
        gauge = Gauge(self._gist(row), scale, predicted, [Zone(low, high, "plain", f"{SURE} interval")], recorded)
        return Answer("plain", details, sureness, [note], gauge)

    def _followed(self, row: Mapping[str, Any]) -> Followed:
        return Followed("predicted", self._gist(row), quantity, band=("interval_low", "interval_high"))

    def _score(self, name: str) -> Followed:
        return replace(super()._score(name), written=quantity)

    def _figures(self, row: Mapping[str, Any]) -> dict[str, str]:
        return {
            "Predicted": quantity(row["predicted"]),
            f"{SURE} interval": self._sureness_in_brief(row).strip("()"),
            "Gap": quantity(row["gap"], "+") if pd.notna(row.get("gap")) else "",
        }

    def _sureness_in_brief(self, row: Mapping[str, Any]) -> str:
        low, high = row["interval_low"], row["interval_high"]
        return "" if pd.isna(low) else f"({quantity(low)} to {quantity(high)})"

    def _in_units(self, value: float, sign: str = "") -> str:
        return f"{quantity(value, sign)} {presentation_of(self._target).units}".rstrip()


class _TimeWording(Wording):
    _target: TimeToEvent

    def directions(self, score_of: str) -> tuple[str, str]:
        return "lower risk", "higher risk"

    def _headline(self, row: Mapping[str, Any]) -> str:
        return f"{self._risk_of(spelt_out(self._target.event))}: {chance(row['risk'])}"

    def _gist(self, row: Mapping[str, Any]) -> str:
        return ": ".join(filter(None, [self._risk_of(spelt_out(self._target.event)), self._sureness_in_brief(row)]))

    def _answer(
        self, own: ExplainedVisit, row: Mapping[str, Any], answers_for: AnswersFor, zones: list[Zone]
    ) -> Answer:
        event = self._target.event
        details = list(self._details(row))
        has_interval = pd.notna(row["risk_low"])
        zones = [Zone(row["risk_low"], row["risk_high"], "plain", "95% interval")] if has_interval else []
        top = next((top for top in (0.1, 0.25, 0.5) if top > 1.1 * np.fmax(row["risk"], row["risk_high"])), 1)
        gauge = Gauge(self._risk_of(event), Scale(0, top, is_share=True), row["risk"], zones)
        if "prediction_set" not in row:
            sureness = "The model can rule an outcome out only for whole years, and for the horizon of its training."
            return Answer("plain", details, sureness, [], gauge)

        tone = self._tone(row)
        sureness = {
            "case": f"The score is high: {_RARELY} of those who stay free of {event} that long score this high.",
            "control": f"The score is low: {_RARELY} of those who reach {event} in that time score this low.",
            "unsure": f"Cannot tell: the model rules out neither reaching {event} by then, nor staying free of it.",
        }[tone]
        notes = list(self._too_few())
        if tone == "case":
            notes.append("That does not make it certain: the risk above is its chance.")
        notes.append("This holds for people like the training people, if those who dropped out were like the others.")
        return Answer(tone, details, sureness, notes, gauge)

    def _followed(self, row: Mapping[str, Any]) -> Followed:
        band = ("risk_low", "risk_high") if pd.notna(row.get("risk_low")) else ()
        return Followed("risk", self._risk_of(self._target.event), chance, is_share=True, band=band)

    def _details(self, row: Mapping[str, Any]) -> Iterable[str]:
        target = self._target
        covariates = in_words(covariate_spec(name).title for name in self._card.risk_covariates)
        if pd.notna(row["risk_low"]):
            uses = f" Beside the score, risks use {covariates} where known."
            yield f"Its 95% interval is {chances(row['risk_low'], row['risk_high'])}.{uses if covariates else ''}"
        if pd.notna(row["competing_risk"]):
            first = f"The chance that {target.competing} comes first is {chance(row['competing_risk'])}."
        else:
            first = "Both are risks for someone who stays alive."
        yield f"For an average training person it is {chance(row['cohort_risk'])}. {first}"
        for years in sorted(target.horizons[1:]):
            yield f"Within {years_in_words(years)} the risk is {self._with_interval(row, years)}."

    def _with_interval(self, row: Mapping[str, Any], years: float) -> str:
        risk, low, high = (row[self._target.answers.column(field, years)] for field in ("risk", "low", "high"))
        return chance(risk) + (f" ({chances(low, high)})" if pd.notna(low) else "")

    def _figures(self, row: Mapping[str, Any]) -> dict[str, str]:
        target = self._target
        risks = {self._risk_of(target.event, years): self._with_interval(row, years) for years in target.horizons}
        return self._scores(row) | risks | {"How sure": self._sureness_in_brief(row)}

    def _sureness_in_brief(self, row: Mapping[str, Any]) -> str:
        if "prediction_set" not in row:
            return ""
        return {"case": "high score", "control": "low score", "unsure": "cannot tell"}[self._tone(row)]

    def _risk_of(self, event: str, years: float | None = None) -> str:
        return f"Risk of {event} within {years_in_words(years or self._target.horizon)}"

    def _tone(self, row: Mapping[str, Any]) -> Tone:
        event, absence = self._limits
        return "case" if row["prediction_set"] == event else "control" if row["prediction_set"] == absence else "unsure"


_WORDINGS: dict[type[Target], type[Wording]] = {
    Cutoff: _CutoffWording,
    Classes: _ClassWording,
    TimeToEvent: _TimeWording,
}


def wording_for(target: Target, card: Card) -> Wording:
    """Return the words of the answers to this kind of target."""
    wording = next((own for kind, own in _WORDINGS.items() if isinstance(target, kind)), _NumberWording)
    return wording(target, card)
