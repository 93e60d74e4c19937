"""What a question is, and who is in it.

An *outcome* is a person's true answer: a number, a class's code, or a record with named fields. *Scores* are a model's
answers, in an array of the shape (..., n_rows, n_scores). A *labeling* gives every row an outcome, which is the true
one or one from a permutation.

The defaults here, in `Scorer` and in `AnswerRules` suit an outcome that is one number.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.clinical.dictionary import Question
from bidsapp.clinical.variables import standard_diagnosis
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import require_answers
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError
from bidsapp.store.names import as_label
from bidsapp.targets.answers import AnswerRules
from bidsapp.targets.scoring import Scorer
from bidsapp.targets.trials import Endpoint

FEWEST_FOR_VALIDATION = 5
_LONGEST_PREFIX = 170  # characters, so that the longest file name stays under 255
_PEOPLE_PER_COUNT = 2  # a number needs as many people as two classes do
_FOLD_BANDS = 5


class Request(Protocol):
    """A request is the part of a recipe that says what is asked. The names are those of `Recipe`."""

    contrasts: list[str]
    cutoff: str | None
    predict: str | None
    decline: str | None
    time_to: str | None
    follow_up: str | None
    competing: str | None
    horizon: list[float]
    train_on: list[str]
    blocks: list[str]

    @property
    def horizon_years(self) -> float: ...

    @property
    def columns(self) -> list[str]: ...

    @property
    def question_columns(self) -> list[str]: ...


@dataclass(frozen=True)
class TargetTraits:
    """Traits are the facts about a question on which other code may branch.

    Attributes
    ----------
    uses_classifiers : bool
        Its models are classifiers. Otherwise they are regressors.
    predicts_labels : bool
        Its outcome and its answer are labels, and not numbers.
    compares_groups : bool
        Its groups were fixed by the study's design, so their sizes count as given and their differences are tested.
    takes_prevalence : bool
        Its probabilities can be moved to another prevalence.
    is_per_visit : bool
        Each of a person's visits has an outcome of its own.
    scores_are_circular : bool
        Cognitive tests among the features partly are the answer.
    """

    uses_classifiers: bool = False
    predicts_labels: bool = False
    compares_groups: bool = False
    takes_prevalence: bool = False
    is_per_visit: bool = False
    scores_are_circular: bool = False


@dataclass(frozen=True)
class TargetWording:
    """These are the words in which messages and reports speak of a question.

    Attributes
    ----------
    title, log_title : str
        These head its chapter of the report, and its line of the log.
    question : str
        This names it within a sentence, with all that `Target.key` tells apart.
    subject : str
        This names what is predicted, within a sentence.
    claim : str
        This says what a good model does, and follows "The model".
    high_score : str
        This says what a high score speaks for, and follows "goes with".
    explanation : str
        This explains the main metric to a reader without statistics.
    in_plain_words : callable
        From the metrics by name, it makes one sentence on how well the model does.
    sample_size : callable
        From the `limiting_sample_size`, it makes the start of a sentence that says how small that is.
    remedy : str
        This says what to do where the people are too few.
    metric_note, matched_note : str
        These stand under the table of all metrics, and under that of the matched ones.
    """

    title: str
    log_title: str
    question: str
    subject: str
    claim: str
    high_score: str
    explanation: str
    in_plain_words: Callable[[Mapping[str, float]], str]
    sample_size: Callable[[int], str]
    remedy: str = "Include more people, or choose other --features."
    metric_note: str = ""
    matched_note: str = ""


class Controls(NamedTuple):
    """Norms come from this group. It has a name and member rows, and may be known to be healthy."""

    name: str
    is_member: np.ndarray
    is_healthy: bool


@dataclass(frozen=True)
class Target(ABC):
    """A target is one question about each person. Its dataclass fields are saved with a model.

    Its `traits` say what it can do, and its `wording` how to speak of it. Its `scorer` judges held-out predictions,
    and its `answers` turn a model's output into one person's answer.

    Attributes
    ----------
    kind : str
        This is its name in `TARGETS` and in files.
    table_descriptions : mapping of str to (str, str)
        This gives the description and the units of each of `Scorer.own_tables`.
    """

    kind: ClassVar[str]
    table_descriptions: ClassVar[Mapping[str, tuple[str, str]]] = {}

    # Its parts

    @property
    def traits(self) -> TargetTraits:
        """Return the facts on which other code may branch."""
        return TargetTraits()

    @property
    @abstractmethod
    def scorer(self) -> Scorer:
        """Return its metrics, its matching and its test statistic."""

    @property
    def answers(self) -> AnswerRules:
        """Return the rules by which one person's answer is formed and written."""
        return AnswerRules((self.name,))

    @property
    def endpoint(self) -> Endpoint | None:
        """Return what a trial of these people would measure, or None if the question foretells nothing."""
        return None

    @property
    def wording(self) -> TargetWording:
        """Return the words for messages and reports."""
        text, main = self.text, self.scorer.main
        return TargetWording(
            title=f"Predicting {text}",
            log_title=f"Predicting {text}",
            question=f"the prediction of {text}",
            subject=text,
            claim=f"predicts {text}",
            high_score=f"a higher {text}",
            explanation=f"A model that knows nothing has a {main.words} of {self.scorer.chance:g}.",
            in_plain_words=lambda values: f"Among all people, its {main.words} is {main.written(values[main.name])}.",
            sample_size=lambda count: f"The cohort for {text} has only {count} pairs of people",
        )

    # Its names and its record

    @property
    @abstractmethod
    def name(self) -> str:
        """Return its name in the column `contrast`."""

    @property
    def text(self) -> str:
        """Return the question as the user writes it."""
        return self.name

    @property
    def key(self) -> tuple:
        """Return a value that is equal for two analyses' questions if their answers can be paired."""
        return self.kind, self.name.casefold()

    @property
    def prefix(self) -> str:
        """Return the start of its files' names."""
        return f"contrast-{as_label(self.name)[:_LONGEST_PREFIX] or self.kind}_"

    @property
    def columns(self) -> tuple[str, ...]:
        """Return the columns of the clinical tables that hold its outcomes, if the labels do not."""
        return ()

    @property
    def competing_columns(self) -> tuple[str, ...]:
        """Return what the user named as ruling out the outcome, which may be a column."""
        return ()

    def as_record(self) -> dict[str, Any]:
        """Return all that `from_record` needs, for JSON."""
        return {"kind": self.kind, **asdict(self)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Return the target that `as_record` described."""
        return cls(**{field.name: record[field.name] for field in fields(cls)})

    # Asking it of a study

    @classmethod
    @abstractmethod
    def is_requested(cls, cohort: Cohort, request: Request) -> bool:
        """Tell whether a recipe asks this kind of question of a cohort."""

    @classmethod
    @abstractmethod
    def from_request(cls, cohort: Cohort, request: Request, *, strict: bool) -> tuple[Cohort, list["Target"]]:
        """Return the cohort with its outcomes settled and without features that leak them, and the targets.

        Without `strict`, a target that the study cannot fill may be skipped.
        """

    @abstractmethod
    def bind_to_dataset(self, cohort: Cohort) -> tuple[Cohort, Self]:
        """Return another study with its outcomes settled, and a saved model's question in that study's labels."""

    def open_questions(self, cohort: Cohort) -> list[Question]:
        """Return what the study's tables leave open about the outcome."""
        return []

    def known_beforehand(self, cohort: Cohort) -> Cohort:
        """Return the cohort with only those values of its tables that a model of this question may see."""
        return cohort

    def leak_in(self, cohort: Cohort, covariate: str) -> str | None:
        """Say how a covariate gives the outcome away, if it does so in a way that only this kind of question has."""
        return None

    def for_change(self, cohort: Cohort) -> Cohort:
        """Return the cohort with only the visits over which a change may be measured."""
        return cohort

    def for_applied_change(self, cohort: Cohort) -> Cohort:
        """Return the cohort with only the visits that a saved model of change reads. No diagnosis may decide that."""
        return cohort

    def checked_against(self, cohort: Cohort) -> Cohort:
        """Return the final cohort with any findings on its outcomes. Raise `InputError` if they will not do."""
        return cohort

    def at_horizons(self, years: Sequence[float], fitted: BaseEstimator) -> Self:
        """Return the question of a fitted model for other horizons."""
        raise InputError(f"--horizon cannot change a model of {self.text}. Leave it out.")

    # Who is in it

    def outcome_of(self, visit: Visit) -> Any:
        """Return a visit's outcome, or None if the question does not concern it."""
        return visit.outcome

    def lines_of(self, visits: Sequence[Visit]) -> np.ndarray | None:
        """Return the visits' `stats.slopes.LINE` if their outcomes are slopes, of which some are known better."""
        return None

    def visits_after_event(self, cohort: Cohort) -> set[Visit]:
        """Return the visits by which the outcome that a model would foresee has already come."""
        return set()

    @property
    def groups(self) -> tuple[str, ...]:
        """Return the names of the groups that descriptive tables compare. Cases come first."""
        return ("people",)

    @property
    def sides(self) -> tuple[str, str] | None:
        """Return who is a case and who is not, in words, or None if the question has no yes or no."""
        return None

    def group_codes(self, outcomes: np.ndarray) -> np.ndarray:
        """Return each outcome's position among the `groups`."""
        return np.zeros(outcomes.shape, dtype=int)

    def group_sizes(self, visits: Sequence[Visit]) -> dict[str, int]:
        """Return the number of people in each group."""
        outcomes = {visit.person: self.outcome_of(visit) for visit in visits if self.outcome_of(visit) is not None}
        codes = self.group_codes(np.array(list(outcomes.values()))).tolist() if outcomes else []
        return {group: codes.count(code) for code, group in enumerate(self.groups)}

    def group_shares(self, group_sizes: np.ndarray, prevalence: float | None) -> np.ndarray | None:
        """Return the groups' shares at a prevalence, by default the training set's. None means that it has no part."""
        if prevalence is not None:
            subject = self.wording.subject
            raise InputError(f"--prevalence needs classes, and has no meaning for {subject}. Leave it out.")
        return None

    def composition(self, visits: Sequence[Visit]) -> dict[str, list[str]]:
        """Return the labels that each group holds among these visits, if groups are made of labels."""
        return {}

    def demographics(self, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        """Return the variables that describe the outcomes in demographics.tsv, beyond their groups."""
        return {}

    def controls(self, visits: Sequence[Visit]) -> Controls:
        """Return the training visits that give the norms: those labelled as controls, or all if none has a label."""
        if not any(visit.label for visit in visits):
            return Controls("without a diagnosis", np.ones(len(visits), dtype=bool), is_healthy=True)
        is_control = np.array([standard_diagnosis(visit.label or "") == "CN" for visit in visits])
        return Controls("CN", is_control, is_healthy=True)

    # Whether they are enough

    def fold_bands(self, outcomes: np.ndarray) -> np.ndarray:
        """Return the codes on which folds are balanced: the groups, or with one group the fifths of the outcomes."""
        if len(self.groups) > 1:
            return self.group_codes(outcomes)
        return np.argsort(np.argsort(outcomes, kind="stable")) * _FOLD_BANDS // len(outcomes)

    def is_learnable(self, labelings: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Tell for each of the (n_labelings, n_rows) outcomes of these units whether a model can be fitted to it."""
        return np.full(len(labelings), len(np.unique(units)) >= 2)

    def limiting_sample_size(self, outcomes: np.ndarray, units: np.ndarray) -> int:
        """Return the count that limits what these rows can show and the number of folds, such as the smallest class."""
        return len(np.unique(units)) // _PEOPLE_PER_COUNT if len(np.unique(outcomes)) > 1 else 0

    def limiting_people(self, visits: Sequence[Visit]) -> int:
        """Return the `limiting_sample_size` of these visits, in people."""
        judged = [visit for visit in visits if self.outcome_of(visit) is not None]
        people = np.array([visit.person for visit in judged], dtype=str)
        return self.limiting_sample_size(np.array(list(map(self.outcome_of, judged))), people) if judged else 0

    def shortfall(self, visits: Sequence[Visit]) -> str | None:
        """Return why these people are too few for validation, or None if they are enough."""
        is_enough = self.limiting_people(visits) >= FEWEST_FOR_VALIDATION
        return None if is_enough else self._shortfall_in_words(self.group_sizes(visits))

    def _shortfall_in_words(self, sizes: Mapping[str, int]) -> str:
        needed = _PEOPLE_PER_COUNT * FEWEST_FOR_VALIDATION
        return f"{sum(sizes.values())} have {self.text}; validation needs {needed} who differ in it"


def require_clear_columns(
    cohort: Cohort, request: Request, on_outcome: Iterable[Question] = (), *, foretells: bool = False
) -> None:
    """Raise `OpenQuestions` if the meaning of the outcome, or of any column that the recipe uses, is in doubt."""
    columns = [*request.columns, *request.question_columns]
    require_answers(cohort, request.blocks, columns, on_outcome, foretells=foretells)
