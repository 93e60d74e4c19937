"""The question "which of these classes is this person in?", its answer, and the contrasts that a study can fill."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bidsapp.clinical.variables import standard_diagnosis
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import later_values_notes, until_scan
from bidsapp.cohort.scans import NO_LABEL, Exclusion
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.learn.base import per_class, probabilities
from bidsapp.learn.fitting import odds_factor
from bidsapp.settings import DEFAULT_HORIZON
from bidsapp.stats.calibration import conformal_limit
from bidsapp.store.names import as_label
from bidsapp.targets.answers import AnswerRules, Background, Limits, set_columns, set_coverage
from bidsapp.targets.base import (
    FEWEST_FOR_VALIDATION,
    Controls,
    Request,
    Target,
    TargetTraits,
    TargetWording,
    require_clear_columns,
)
from bidsapp.targets.classes.conversion import (
    CONVERTING,
    STABLE,
    before_conversion,
    foretells_conversion,
    questions_on_conversion,
    short_follow_up,
    with_conversions,
    within_horizon,
)
from bidsapp.targets.classes.scoring import ClassScorer
from bidsapp.targets.labels import (
    against_controls,
    labels_by_class,
    named_as_written,
    names_in,
    sides_of,
    unmatched_names,
    with_first_labels,
)
from bidsapp.targets.leakage import foretelling_columns, why_not_known_at_scan, without_leaks
from bidsapp.targets.metrics import Predictions, Ratio
from bidsapp.targets.trials import EventEndpoint
from bidsapp.wording import percent, years_in_words

_NO_CLASS = -1
_LONGEST_NAME = 160  # characters, so that the longest file name stays under 255


@dataclass(frozen=True)
class ClassAnswers(AnswerRules):
    """There is one score for each of the classes in `names`, and `labels` gives the study's labels in each."""

    labels: Mapping[str, frozenset[str]]
    wider = -1

    def step_arguments(self, step: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if step != "hierarchy":
            return dict(arguments)
        tree = _tree_of_codes(arguments["tree"], self.labels) if "tree" in arguments else None
        return {**arguments, "class_names": list(self.labels), "tree": tree}

    def scores(self, decisions: np.ndarray) -> np.ndarray:
        return per_class(decisions)

    def probabilities(
        self, fitted: BaseEstimator, scores: np.ndarray, group_sizes: np.ndarray, background: Background | None = None
    ) -> np.ndarray | None:
        factor = odds_factor(fitted)
        return probabilities(scores * factor, group_sizes) if factor else None

    def conformal_limits(self, predictions: Predictions) -> dict[str, float | None]:
        """Learn for each class the score below which it is ruled out."""
        lowest = {}
        for code, name in enumerate(self.names):
            members = predictions.among(predictions.outcomes == code)
            limit = conformal_limit(-members.scores[:, code], members.people, members.units)
            lowest[name] = None if limit is None else -limit
        return lowest

    def limits_in_use(self, limits: Limits) -> dict[str, float | None]:
        return {name: limits[name] for name in self.names}

    def conformal_columns(self, scores: np.ndarray, limits: Limits) -> dict[str, np.ndarray]:
        return set_columns(scores, self.limits_in_use(limits))

    def coverage(self, answers: pd.DataFrame, predictions: Predictions) -> dict[str, Ratio]:
        members = {name: 1.0 * (predictions.outcomes == code) for code, name in enumerate(self.names)}
        return {name: set_coverage(answers, name, is_member) for name, is_member in members.items()}

    @property
    def ranking_columns(self) -> list[str]:
        return ["score", *(f"score_{name}" for name in self.names)]

    def truth_columns(self, outcomes: Sequence[Any]) -> dict[str, Sequence]:
        return {"truth": [None if code is None else self.names[int(code)] for code in outcomes]}

    def prediction_columns(self, scores: np.ndarray, probabilities: np.ndarray | None) -> dict[str, np.ndarray]:
        columns = {"predicted": np.array(self.names, dtype=object)[scores.argmax(axis=1)]}
        for word, values in (("score", scores), ("probability", probabilities)):
            if values is None:
                continue
            columns[word] = values[:, 0]
            if self.n_scores > 2:
                columns |= {f"{word}_{name}": values[:, code] for code, name in enumerate(self.names)}
        return columns

    def scores_in(self, predictions: pd.DataFrame) -> np.ndarray:
        if self.n_scores == 2:
            return predictions[["score"]].to_numpy(dtype=float) * [1, -1]
        return predictions[[f"score_{name}" for name in self.names]].to_numpy(dtype=float)

    def outcomes_in(self, predictions: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.names).get_indexer(predictions["truth"])


def _tree_of_codes(tree: Any, labels_of: Mapping[str, frozenset[str]]) -> Any:
    """Turn a recipe's tree of diagnoses into a tree of class codes. Two classes need no tree, and get None.

    Each class takes the first leaf that names it or one of its labels. MCI takes the place of its stages.
    """
    if len(labels_of) == 2:
        return None
    unplaced = {
        code: {_key(label) for label in (*names_in(name), *labels)}
        for code, (name, labels) in enumerate(labels_of.items())
    }

    def place(branch: Any) -> Any:
        if isinstance(branch, list):
            if len(branch) != 2:
                raise InputError(f"Each node of the recipe's tree needs two branches, unlike {branch}.")
            return [place(part) for part in branch]
        leaf = _key(str(branch))
        wanted = (leaf, "MCI") if leaf in ("EMCI", "LMCI") else (leaf,)
        code = next((code for name in wanted for code, labels in unplaced.items() if name in labels), _NO_CLASS)
        unplaced.pop(code, None)
        return code

    placed = place(tree)
    if unplaced:
        missing = listing(list(labels_of)[code] for code in unplaced)
        raise InputError(f"The recipe's tree {tree} has no place for {missing}. Copy the recipe and edit its tree.")
    return placed


def _key(label: str) -> str:
    return standard_diagnosis(label) or label.casefold()


@dataclass(frozen=True)
class Classes(Target):
    """A contrast has two classes or more. An outcome is a class's position, and there is one score per class.

    Parameters
    ----------
    labels : dict of str to frozenset of str
        This maps each class, as the user wrote it, to the study's labels that it holds. Cases come first.
    namesakes : int, default=0
        So many earlier contrasts of the analysis would have had the same name.
    horizon : float, default=3
        MCI counts as converting within so many years, where that is worked out from later visits.
    """

    labels: dict[str, frozenset[str]]
    namesakes: int = 0
    horizon: float = DEFAULT_HORIZON

    kind = "classes"

    @property
    def traits(self) -> TargetTraits:
        return TargetTraits(
            uses_classifiers=True,
            predicts_labels=True,
            compares_groups=True,
            takes_prevalence=True,
            scores_are_circular=True,
        )

    @classmethod
    def parse(cls, text: str, labels: Collection[str]) -> Self:
        """Return the target of a contrast such as EMCI+LMCI:CN, given the labels that a study has."""
        return cls(labels_by_class(sides_of(text, labels), labels))

    @property
    def scorer(self) -> ClassScorer:
        return ClassScorer(self.groups)

    @property
    def answers(self) -> ClassAnswers:
        return ClassAnswers(self.groups, self.labels)

    @property
    def wording(self) -> TargetWording:
        has_two = len(self.labels) == 2
        within = f" (with a horizon of {years_in_words(self.horizon)})" if self.is_about_conversion else ""
        return TargetWording(
            title=(" against " if has_two else ", ").join(self.labels),
            log_title=f"Contrast {self.text}",
            question=" against ".join(self.labels) + within,
            subject="diagnosis",
            claim=f"tells {' from '.join(self.labels)}" if has_two else "tells the classes apart",
            high_score=self.groups[0],
            explanation="AUC is the chance that a case scores above a control: 0.5 is a coin toss, and 1 is perfect.",
            in_plain_words=self._in_plain_words,
            sample_size=lambda count: f"The smallest group of {self.text} has {count} people",
            remedy="Pool labels, or choose another --contrast or other --features.",
            metric_note="" if has_two else "Each class is set against the rest, and the results are averaged.",
        )

    @property
    def meanings(self) -> dict[str, str]:
        """Return what each class means, for someone who reads one answer. A diagnosis is its own name."""
        return {name: name for name in self.labels}

    def _in_plain_words(self, values: Mapping[str, float]) -> str:
        if not self.sides:
            accuracy = percent(values.get("balanced_accuracy_matched"))
            return f"Balanced accuracy is {accuracy}, where chance is {1 / len(self.labels):.0%}."
        cases, controls = self.sides
        sensitivity = percent(values["sensitivity_matched"])
        specificity = percent(values["specificity_matched"])
        return f"It is right for {sensitivity} of {cases} and {specificity} of {controls}."

    @property
    def name(self) -> str:
        names = [as_label(name.replace(".", "p")) or f"class{code + 1}" for code, name in enumerate(self.labels)]
        return "vs".join(names)[:_LONGEST_NAME] + (f"No{self.namesakes + 1}" if self.namesakes else "")

    @property
    def text(self) -> str:
        return ":".join(self.labels)

    @property
    def key(self) -> tuple:
        """Leave the order of the classes out of the key, since it changes no AUC."""
        return self.kind, frozenset(name.casefold() for name in self.labels), self.is_about_conversion and self.horizon

    @property
    def is_about_conversion(self) -> bool:
        """Tell whether a class holds converting or stable MCI, so that the horizon matters."""
        # A study without diagnoses has no labels in any class, so the classes' own names count too.
        return any({CONVERTING, STABLE} & {*labels, standard_diagnosis(name)} for name, labels in self.labels.items())

    @property
    def endpoint(self) -> EventEndpoint | None:
        classes = [{standard_diagnosis(label) for label in labels or [name]} for name, labels in self.labels.items()]
        is_prognosis = classes in ([{CONVERTING}, {STABLE}], [{STABLE}, {CONVERTING}])
        return (
            EventEndpoint("convert to dementia", CONVERTING in classes[0], "drop out or die") if is_prognosis else None
        )

    def as_record(self) -> dict[str, Any]:
        record = {"kind": self.kind, "labels": {name: sorted(labels) for name, labels in self.labels.items()}}
        return record | {"namesakes": self.namesakes, "horizon": self.horizon}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        labels = {name: frozenset(labels) for name, labels in record["labels"].items()}
        return cls(labels, record.get("namesakes", 0), record.get("horizon", DEFAULT_HORIZON))

    @classmethod
    def is_requested(cls, cohort: Cohort, request: Request) -> bool:
        """Take any recipe that asks nothing else."""
        return True

    @classmethod
    def from_request(cls, cohort: Cohort, request: Request, *, strict: bool) -> tuple[Cohort, list[Target]]:
        foretells = foretells_conversion(cohort, request.contrasts)
        require_clear_columns(
            cohort, request, questions_on_conversion(cohort) if foretells else (), foretells=foretells
        )
        if foretells:
            later = foretelling_columns(cohort, request.blocks)
            cohort = without_leaks(until_scan(cohort), request.blocks, [], later.__contains__)
        cohort, targets = choose_targets(cohort, request.contrasts, request.horizon_years, strict=strict)
        if request.horizon and not any(visit.conversion_note for visit in cohort.visits):
            raise InputError(
                "--horizon has no effect here. It belongs to --time-to, and to MCIc and MCIs where they are worked out "
                "from later visits. Leave it out."
            )
        return cohort, targets

    def bind_to_dataset(self, cohort: Cohort) -> tuple[Cohort, Self]:
        labels = {visit.label for visit in cohort.visits if visit.label}
        cohort, labels = with_conversions(cohort, [self.text], labels, self.horizon)
        labels |= named_as_written(cohort, [self.text], labels)
        return with_first_labels(cohort, keeps_visits=True), replace(
            self, labels=labels_by_class(self.groups, labels), namesakes=0
        )

    def known_beforehand(self, cohort: Cohort) -> Cohort:
        return until_scan(cohort) if self.is_about_conversion else cohort

    def leak_in(self, cohort: Cohort, covariate: str) -> str | None:
        return why_not_known_at_scan(cohort, covariate) if self.is_about_conversion else None

    def for_change(self, cohort: Cohort) -> Cohort:
        return before_conversion(cohort, self.horizon)

    def for_applied_change(self, cohort: Cohort) -> Cohort:
        return within_horizon(cohort, self.horizon) if self.is_about_conversion else cohort

    def checked_against(self, cohort: Cohort) -> Cohort:
        if not self.is_about_conversion:
            return cohort
        members = [visit for visit in cohort.visits if self.outcome_of(visit) is not None]
        found = short_follow_up(cohort, members, self.name, self.horizon)
        return cohort.with_findings(*found).noting(*later_values_notes(cohort))

    def outcome_of(self, visit: Visit) -> int | None:
        if visit.outcome_note:
            return None
        for label in (visit.conversion, visit.written_label, visit.label):
            for code, held in enumerate(self.labels.values()):
                if label in held:
                    return code
        return None

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(self.labels)

    @property
    def sides(self) -> tuple[str, str] | None:
        return (self.groups[0], self.groups[1]) if len(self.labels) == 2 else None

    def group_codes(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes.astype(int, copy=False)

    def group_shares(self, group_sizes: np.ndarray, prevalence: float | None) -> np.ndarray:
        """Take the prevalence for that of all classes but the last, which keep their proportions."""
        if prevalence is None:
            return group_sizes / group_sizes.sum()
        return np.append(prevalence * group_sizes[:-1] / group_sizes[:-1].sum(), 1 - prevalence)

    def composition(self, visits: Sequence[Visit]) -> dict[str, list[str]]:
        present = {label for visit in visits for label in (visit.label, visit.written_label, visit.conversion)}
        return {name: sorted(labels & present) for name, labels in self.labels.items()}

    def controls(self, visits: Sequence[Visit]) -> Controls:
        name = self.groups[-1]
        is_healthy = all(standard_diagnosis(label) == "CN" for label in self.labels[name])
        return Controls(name, np.array(list(map(self.outcome_of, visits))) == len(self.labels) - 1, is_healthy)

    def is_learnable(self, labelings: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Require two units of every class, so that one can be held out in the inner folds."""
        is_member = labelings[:, None] == np.arange(len(self.labels))[:, None]
        first_unit = np.where(is_member, units, np.inf).min(axis=-1, initial=np.inf)
        last_unit = np.where(is_member, units, -np.inf).max(axis=-1, initial=-np.inf)
        return (first_unit < last_unit).all(axis=1)

    def limiting_sample_size(self, outcomes: np.ndarray, units: np.ndarray) -> int:
        return min(len(np.unique(units[outcomes == code])) for code in range(len(self.labels)))

    def _shortfall_in_words(self, sizes: Mapping[str, int]) -> str:
        counts = ", ".join(f"{size} {name}" for name, size in sizes.items())
        return f"{self.text} has {counts}; validation needs {FEWEST_FOR_VALIDATION} people in each class"


def choose_targets(
    cohort: Cohort, contrasts: Sequence[str], horizon: float, *, strict: bool
) -> tuple[Cohort, list[Target]]:
    """Return the cohort with each person's class settled, and a target for each contrast.

    With no contrast named, each diagnosis is set against the controls. Without `strict` the contrasts are a recipe's,
    and those that the study cannot fill are skipped.
    """
    if cohort.study.label_doubt:
        raise InputError(cohort.study.label_doubt)
    if cohort.label_column is None and cohort.study.warnings:
        raise InputError(f"Found no labels that can be trusted. {' '.join(cohort.study.warnings)}")
    if cohort.label_column is None:
        raise InputError(
            "Found no column called diagnosis, group or dx in the clinical tables. Name the labels with "
            "--label-column, or add a table with --clinical. For a number use --predict or --cutoff, and for an event "
            f"--time-to. Columns: {listing(cohort.study.columns)}."
        )
    everyone = [*cohort.visits, *(exclusion.visit for exclusion in cohort.left_out)]
    labels = {visit.label for visit in everyone if visit.label}
    cohort, labels = with_conversions(_labelled_only(cohort), contrasts, labels, horizon)

    targets: list[Classes] = []
    for text in contrasts or against_controls(labels):
        names = labels | named_as_written(cohort, [text], labels)
        target = replace(Classes.parse(text, names), horizon=horizon)
        unmatched = unmatched_names(text, names)
        problem = f"nobody is labelled {listing(unmatched)}"
        if not unmatched:
            cohort = _add(target, targets, cohort)
        elif strict:
            raise InputError(f"In the contrast {text}, {problem}. The labels are {listing(sorted(labels), most=20)}.")
        else:
            cohort = cohort.noting(f"Skipped the contrast {text}: {problem}.")
    if not targets:
        raise InputError(
            f"The labels ({listing(sorted(labels))}) fill none of the contrasts {listing(contrasts)}. "
            "Give one with --contrast."
        )
    return with_first_labels(cohort), list(targets)


def _add(target: Classes, targets: list[Classes], cohort: Cohort) -> Cohort:
    """Append the target under a name of its own, unless it is there already. Return the cohort with any note."""
    for other in targets:
        if list(other.labels.values()) == list(target.labels.values()):
            return cohort.noting(f"The contrast {target.text} is the same as {other.text}, and is analysed once.")
    # Some file systems ignore letter case.
    while target.name.casefold() in {other.name.casefold() for other in targets}:
        target = replace(target, namesakes=target.namesakes + 1)
    targets.append(target)
    if not target.namesakes:
        return cohort
    return cohort.noting(f"The contrast {target.text} is called {target.name} in files, as its name was taken.")


def _labelled_only(cohort: Cohort) -> Cohort:
    """Leave out the visits without a label. That reason comes first, also for someone who fails a criterion."""
    left_out = tuple(
        Exclusion(item.visit, NO_LABEL, item.visit.why_unlabelled) if item.visit.why_unlabelled else item
        for item in cohort.left_out
    )
    return replace(cohort, left_out=left_out).without(NO_LABEL, lambda visit: visit.why_unlabelled)
