"""The card that goes with a fitted model."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from bidsapp.cohort.covariates import covariate_spec
from bidsapp.store.migrations import upgrade_card
from bidsapp.targets import Target, target_from
from bidsapp.targets.operating_points import (
    BOTH,
    CALL_METRICS,
    INTERMEDIATE,
    NEGATIVE,
    POSITIVE,
    OperatingPoint,
    aims_in_words,
    call_limits,
    do_cross,
    has_zone,
)
from bidsapp.wording import in_words, p_equals, percent, signed, signed_interval

WARNING = "For research, not for diagnosis."


Acquisitions = dict[str, list[str]]  # the sites, scanners, protocols and versions that some people had


class Performance(BaseModel):
    """A validated metric with its 95% interval."""

    value: float
    ci_low: float
    ci_high: float


class AddedValue(BaseModel):
    """It says what a model's features added to its covariates in validation, in a `metric` without matching."""

    is_clear: bool
    metric: str
    without_features: float
    gain: Performance
    p_value: float


class Marker(BaseModel):
    """It gives a model's call from the value of its one feature, as that was measured at the training sites.

    Attributes
    ----------
    name, units : str
        The units are empty where they are not known.
    is_rising : bool
        Whether higher values speak for a case.
    not_negative_from, positive_from : float
        Going towards the cases, these are the first values with such a call. They are equal where none is intermediate.
    """

    name: str
    units: str
    is_rising: bool
    not_negative_from: float
    positive_from: float

    @property
    def thresholds(self) -> list[str]:
        """Return both values with their units and all their digits."""
        return [f"{value:z.15g} {self.units}".rstrip() for value in (self.not_negative_from, self.positive_from)]

    @property
    def ranges(self) -> dict[str, str]:
        """Return the values that get each call, in words that can follow "is"."""
        onwards, short_of, further = ("more", "below", "at least") if self.is_rising else ("less", "above", "at most")
        start, end = self.thresholds
        between = {INTERMEDIATE: f"{further} {start} but {short_of} {end}"} if start != end else {}
        return {POSITIVE: f"{end} or {onwards}", **between, NEGATIVE: f"{short_of} {start}"}

    @property
    def rule(self) -> str:
        """Return how to call someone by hand, in words that can follow "the call is"."""
        ranges = self.ranges
        between = ", and intermediate between those" if INTERMEDIATE in ranges else ""
        joint = "," if between else ", and"
        return (
            f"positive where {self.name} is {ranges[POSITIVE]}{joint} negative where it is {ranges[NEGATIVE]}{between}"
        )


class TrainingCohort(BaseModel):
    """It describes the training people. It names no site or scanner that only one of them had.

    It has the range of ages in whole years, the visits of each sex and site, and how those were acquired: all
    together, and `by_site`.
    """

    age: tuple[float, float] | None = None
    sex: dict[str, int] | None = None
    site: dict[str, int] | None = None
    acquisition: Acquisitions = {}
    by_site: dict[str, Acquisitions] = {}

    @field_validator("age")
    @classmethod
    def _in_whole_years(cls, age: tuple[float, float] | None) -> tuple[float, float] | None:
        """Round the range outwards. Each end is one person's age, and its decimals could give their birthday away."""
        return age and (float(math.floor(age[0])), float(math.ceil(age[1])))


class Conformal(BaseModel):
    """These are the limits of prediction sets or intervals. One is None where the training people were too few."""

    confidence: float
    limits: dict[str, float | None]


class ControlGroup(BaseModel):
    """These training people are the ones whom the norms describe. `no_norms` says why there are none.

    `optimism` is how much higher each of their mean scores is in the final model than it was when they were held out.
    """

    name: str
    n_people: int
    no_norms: Literal["not_healthy", "too_few", "no_measures"] | None = None
    optimism: list[float] = []

    @property
    def text(self) -> str:
        return {
            None: f"The norms are those of the {self.n_people} training people in the group {self.name}.",
            "not_healthy": f"There are no norms: the reference group, {self.name}, is not named as healthy controls.",
            "too_few": f"There are no norms: the reference group, {self.name}, has only {self.n_people} people.",
            "no_measures": f"There are no norms: no measure varies enough in the reference group, {self.name}.",
        }[self.no_norms]


class LocalSite(BaseModel):
    """It describes the healthy people by whom a model was adapted to one site.

    Attributes
    ----------
    name : str or None
        The site has this name, if the study gave one.
    acquisition : dict of str to list of str
        The controls were scanned and processed so.
    n_controls, n_set_aside : int
        There were so many, and so many of them stood out too far to count.
    only_ages : (float, float) or None
        It holds only at these ages, if the controls were much younger or older than the training controls.
    share_left_out : float
        So much of the model lies in measures that they could not place, and which it does without.
    offsets : list of float
        These are added to the scores, to put the controls where the training controls were when they were held out.
    margin : float
        Prediction sets are wider by this much of the score.
    data : list of str
        The controls are recognised by these digests of their data.
    """

    name: str | None
    acquisition: Acquisitions
    n_controls: int
    n_set_aside: int
    only_ages: tuple[float, float] | None = None
    share_left_out: float
    offsets: list[float]
    margin: float
    data: list[str] = Field(default=[], repr=False)

    @property
    def text(self) -> str:
        ages = " (for ages {:.0f} to {:.0f} only)".format(*self.only_ages) if self.only_ages else ""
        return f"{self.n_controls} local controls" + (f" at {self.name}" if self.name else "") + ages


class ValidationScheme(BaseModel):
    """It says how the model was validated."""

    cv: str
    repeats: int
    folds: int


class Card(BaseModel):
    """The card says what a model is, whom it was trained on, and how well it did.

    Attributes
    ----------
    contrast : str
        The question, as the user wrote it. `target` says of which kind it is, and `asked` knows the rest.
    groups : dict of str to int
        The number of training people in each group.
    model, title, recipe : str
        The model's name and title, and the recipe's title.
    blocks, covariates : list of str
        What it reads.
    risk_covariates : list of str
        The covariates that a risk uses beside the score.
    model_covariates : list of str
        The covariates that are predictors beside the features. `levels` has those of each that is a category.
    added_value : AddedValue or None
        What the features added to those. It is None without any, or if too few people were alike.
    has_norm_for_age : bool
        Whether its scores are counted in part from what is usual for a person's age.
    performance : dict of str to Performance
        The out-of-fold metrics; `headline_metric` names the one that counts.
    points : list of OperatingPoint
        The thresholds that were asked for. `performance_of_points` has their out-of-fold metrics, by each aim's own,
        and under "both" those of the three-way call.
    marker : Marker or None
        The thresholds in the units of its one feature, if that alone settles its calls.
    matched_on, inseparable_from : list of str
        The titles of the confounders that the matched metrics allow for, and of any in which the training groups
        barely overlapped.
    patterns : dict of str to str
        The pattern of each block of which it reads only a part.
    is_change : bool
        Whether it reads changes per year. For the blocks in `logged`, these are changes of the logarithm.
    keeps_incomplete : bool
        Whether it scores people who lack some of its blocks.
    holds_individuals : bool
        Whether it stores training people's features, or numbers from which someone's follow.
    far : dict of str to float
        For each block, the distance from the training mean, in SDs, beyond which a person is flagged.
    columns : list of dict
        The rows of the dictionary that it needs: what was declared of its columns, and their codes for missing values.
    conformal : Conformal or None
        What says how sure an answer is.
    controls : ControlGroup or None
        Whom the norms describe. A model of format 1 has neither; see `needs_retraining`.
    local_sites : list of LocalSite
        The sites to which it was adapted.
    class_order : list of str
        The order of the `groups`, on which the meaning of its scores rests.
    training_data : list of str
        Digests of the training people's data, by which they are recognised.
    study_digest : str
        One digest of the training study's tables, by which that is recognised.
    """

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    target: str = "classes"
    contrast: str
    question: dict[str, Any]
    label_column: str | None
    groups: dict[str, int] = Field(alias="classes")
    model: str
    title: str
    recipe: str
    dataset: str
    is_simulated: bool
    blocks: list[str]
    harmonize: str | None
    covariates: list[str]
    cohort: TrainingCohort
    validation: ValidationScheme
    headline_metric: str
    performance: dict[str, Performance]
    versions: dict[str, str]
    model_covariates: list[str] = []
    risk_covariates: list[str] = []
    levels: dict[str, list[str]] = {}
    added_value: AddedValue | None = None
    has_norm_for_age: bool = False
    points: list[OperatingPoint] = []
    performance_of_points: dict[str, dict[str, Performance]] = {}
    marker: Marker | None = None
    matched_on: list[str] = []
    inseparable_from: list[str] = []
    patterns: dict[str, str] = {}
    is_change: bool = False
    logged: list[str] = []
    keeps_incomplete: bool = False
    holds_individuals: bool = False
    far: dict[str, float] = {}
    columns: list[dict[str, str]] = []
    conformal: Conformal | None = None
    controls: ControlGroup | None = None
    local_sites: list[LocalSite] = []
    class_order: list[str]
    study_digest: str = Field(default="", repr=False)
    training_data: list[str] = Field(default=[], repr=False)

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        # An applied analysis stores the card under its fields' names, and model.json under their aliases.
        card = upgrade_card({"classes" if key == "groups" else key: value for key, value in stored.items()})
        # The keys of a JSON object have no order, so the classes take theirs from the list.
        order, question = card["class_order"], card["question"]
        if "labels" in question:
            question = question | {"labels": {name: question["labels"][name] for name in order}}
        return card | {"classes": {name: card["classes"][name] for name in order}, "question": question}

    @property
    def asked(self) -> Target:
        """Return the question."""
        return target_from(self.question)

    @property
    def has_norms(self) -> bool:
        """Tell whether it has the norms that adapting needs."""
        return self.controls is not None and not self.controls.no_norms

    @property
    def needs_retraining(self) -> list[Literal["confidence", "norms", "scanners"]]:
        """Return the parts of an explanation that the model was saved too early to give."""
        return [] if self.conformal else ["confidence", "norms", "scanners"]

    def validated_at(self, point: OperatingPoint) -> str:
        """Put the out-of-fold sensitivity and specificity of one of the `points` into words."""
        validated = self.performance_of_points.get(point.aim.metric, {})
        names = [name for name in ("sensitivity", "specificity") if name in validated]
        return in_words(f"{name} {percent(validated[name].value)}" for name in names)

    def _zone_in_words(self) -> str:
        low, high = map(signed, call_limits(self.points))
        rule = f"Negative below a score of {low}, positive from {high}, and intermediate between those."
        if do_cross(self.points):
            rule = f"The thresholds cross, so nobody is intermediate: positive from a score of {high}, midway."
        shares = {name: percent(metric.value) for name, metric in self.performance_of_points.get(BOTH, {}).items()}
        if INTERMEDIATE not in shares:
            return rule
        values = in_words(f"{CALL_METRICS[name]} {shares[name]}" for name in ("ppv", "npv") if name in shares)
        outside = f", and the others' calls had {values}" if values else ""
        return f"{rule} In validation, {shares[INTERMEDIATE]} were intermediate{outside}."

    @property
    def added_value_in_words(self) -> str:
        """Say whether the features added to the model's covariates. Without any, the text is empty."""
        added = self.added_value
        if added is None:
            return ""
        covariates = in_words(covariate_spec(name).title for name in self.model_covariates)
        metric, gain = self.asked.scorer.metric(added.metric), added.gain
        return (
            f"The features {'added' if added.is_clear else 'did not clearly add'} to {covariates} "
            f"({p_equals(added.p_value)}). Among all people they changed the {metric.words} from "
            f"{metric.written(added.without_features)} by {signed(gain.value)} "
            f"(95% interval {signed_interval(gain.ci_low, gain.ci_high)})."
        )

    def facts(self, titles: Mapping[str, str], settings: Mapping[str, Any]) -> dict[str, str]:
        """Return the card as people read it, given the blocks' `titles` and the participant level's `settings`."""
        people = in_words([f"{count} {name}" for name, count in self.groups.items()])
        facts = {
            "Question": self.asked.wording.title,
            "Model": f"{self.title} ({self.recipe})",
            "Trained on": f'{people} from "{self.dataset}"' + (" (simulated data)" if self.is_simulated else ""),
        }
        if self.cohort.age:
            facts["Ages"] = "{:.3g} to {:.3g}".format(*self.cohort.age)
        for title, counts in (("Visits by sex", self.cohort.sex), ("Visits by site", self.cohort.site)):
            if counts:
                facts[title] = ", ".join(f"{level}: {count}" for level, count in counts.items())
        facts["Features"] = ", ".join(titles[name] for name in self.blocks)
        if self.risk_covariates:
            facts["Risks also use"] = in_words(covariate_spec(name).title for name in self.risk_covariates)
        if self.model_covariates:
            facts["Covariates"] = "; ".join(
                covariate_spec(name).title + (f" ({', '.join(self.levels[name])})" if name in self.levels else "")
                for name in self.model_covariates
            )
        if self.has_norm_for_age:
            facts["Age"] = "The score allows for what ageing alone does, so give each person's age."
        if self.patterns:
            parts = " ".join(f"{block}:{pattern}" for block, pattern in self.patterns.items())
            facts["Only these parts"] = f"The features were chosen by name (--features {parts})."
        if self.is_change:
            facts["Change"] = "It reads each person's change per year, so it needs two or more visits."
        if self.keeps_incomplete:
            facts["Missing blocks"] = "It scores anyone who has one of its blocks, from those that they have."
        shown = [
            f"{name.replace('_', ' ')}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
            for name, value in settings.items()
            if "checksum" not in name
        ]
        if shown:
            facts["Made with"] = "; ".join(shown)
        scheme = self.validation
        facts["Validation"] = f"{scheme.cv}, {scheme.folds} fold(s), {scheme.repeats} repeat(s)"
        if self.inseparable_from:
            facts["Warning"] = (
                f"Its study could not tell the outcome from {in_words(self.inseparable_from)}. "
                "The figures below may measure nothing else."
            )
        elif self.matched_on:
            facts["Matched on"] = in_words(self.matched_on)
        if self.added_value:
            facts["Added value (the headline)"] = (
                f"{self.added_value_in_words} The figures below are those of covariates and features together."
            )
        for name, metric in self.performance.items():
            is_headline = name == self.headline_metric and not self.added_value
            title = self.asked.scorer.metric(name).title + (" (the headline)" if is_headline else "")
            value, low, high = map(
                self.asked.scorer.metric(name).written, (metric.value, metric.ci_low, metric.ci_high)
            )
            facts[title] = f"{value} (95% interval {low} to {high})"
        for point in self.points:
            gave = self.validated_at(point)
            facts[f"Call for {point.aim}"] = (
                f"Positive from a score of {signed(point.threshold)}. In validation, such thresholds gave {gave}."
            )
        if has_zone(self.points):
            facts[f"One call, for {aims_in_words(self.points)}"] = self._zone_in_words()
        if self.marker:
            facts["By hand"] = f"At the sites of its training, the call is {self.marker.rule}."
        if self.controls:
            facts["Norms"] = self.controls.text
        if self.local_sites:
            facts["Adapted by"] = in_words(site.text for site in self.local_sites)
        holds = "Yes: it stores the features of some or all training people. Share it only as you would their data."
        facts["Holds individuals' features"] = holds if self.holds_individuals else "No."
        facts["Also stored"] = (
            "Digests of the data that it learned from, to recognise those people. It holds no IDs: they lie in a file "
            "beside its folder, which you should not share."
        )
        return facts
