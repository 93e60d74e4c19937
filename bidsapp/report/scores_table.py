"""The people whom a saved model scored: how many got which answer, and each one's, in the words of their page."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bidsapp.findings.base import finding_classes
from bidsapp.models.card import Card
from bidsapp.report.pages import Link, Table
from bidsapp.report.person.answers import VisitAnswer, Wording, position_shown, wording_for
from bidsapp.report.targets import presentation_of
from bidsapp.report.targets.survival import meaning_of_risks
from bidsapp.report.view import AnalysisView
from bidsapp.store.names import page_name
from bidsapp.targets import TimeToEvent
from bidsapp.targets.operating_points import INTERMEDIATE, NEGATIVE, POSITIVE, has_zone
from bidsapp.wording import counted, in_words, quantity

_LOCAL_CONTROLS = "Local controls, who count in no metric"
# These are facts about a person, which visits.tsv does not repeat.
_OF_A_PERSON = {
    "local_control": "a local control",
    "in_training_set": "in the training set",
    "relative_in_training_set": "has a relative in the training set",
}


@dataclass(frozen=True)
class ScoredPeople:
    """It reads an applied model's tables for the visit that each person's page is about."""

    analysis: AnalysisView
    card: Card

    @property
    def sentence(self) -> str:
        """Say how many people were scored, and for what, and how many got each of three calls."""
        n_scored = sum(not visit.is_withheld for visit in self._shown.values())
        n_withheld = len(self._shown) - n_scored
        withheld = f", and the answer is withheld for {n_withheld} more" if n_withheld else ""
        scored = f"{counted(n_scored, 'person was', 'people were')} scored for {self.card.contrast}{withheld}."
        return " ".join([scored, *self._calls()])

    @property
    def counts(self) -> list[tuple[str, int]]:
        """Return each answer with the number of people who got it, the commonest first. Local controls come last."""
        controls = self._people_with["local_control"]
        gists = Counter(self._wording.gist(visit) for person, visit in self._shown.items() if person not in controls)
        return gists.most_common() + ([(_LOCAL_CONTROLS, len(controls))] if controls else [])

    @property
    def table(self) -> Table:
        """Return a row for each person, with a link to their page. A column that nobody fills is left out."""
        predictions = self.analysis.table("predictions")
        presentation = presentation_of(self.analysis.summary.target)
        # The first of these columns is the recorded outcome.
        title, outcomes = next(iter(presentation.answers(predictions)[0].items()))
        recorded = dict(zip(map(_visit_title, predictions.to_dict("records")), outcomes, strict=True))
        far_in = dict(zip(recorded, predictions["far_in"], strict=True))
        figures = pd.DataFrame(map(self._wording.figures, self._shown.values()), index=list(self._shown))
        rows = []
        for person, visit in self._shown.items():
            name = _visit_title(visit.row)
            rows.append(
                {
                    "Participant": Link(name, f"{self.analysis.address}/{page_name(person)}"),
                    title: recorded.get(name, "") if recorded.get(name) != "n/a" else "",
                    "Answer": self._wording.headline(visit),
                    **figures.loc[person].fillna("").to_dict(),
                    "Remarks": self._remarks(person, visit, far_in.get(name)),
                }
            )
        columns = [column for column in rows[0] if any(row[column] for row in rows)]
        cells = [[row[column] for column in columns] for row in rows]
        return Table(counted(len(rows), "person", "people"), columns, cells, self._note(), is_sortable=True)

    @cached_property
    def _wording(self) -> Wording:
        return wording_for(self.analysis.summary.target, self.card)

    @cached_property
    def _shown(self) -> dict[str, VisitAnswer]:
        table = self.analysis.table("visits" if "visits" in self.analysis.products.tables else "predictions")
        by_person: dict[str, list[VisitAnswer]] = {}
        for row in table.to_dict("records"):
            by_person.setdefault(row["participant_id"], []).append(VisitAnswer.of_row(row))
        return {person: visits[position_shown(visits)] for person, visits in by_person.items()}

    @cached_property
    def _people_with(self) -> dict[str, set[str]]:
        predictions = self.analysis.table("predictions")
        return {
            column: set(predictions.loc[predictions[column], "participant_id"]) if column in predictions else set()
            for column in _OF_A_PERSON
        }

    def _calls(self) -> Iterator[str]:
        controls = self._people_with["local_control"]
        visits = [visit for person, visit in self._shown.items() if visit.is_full and person not in controls]
        if visits and has_zone(self.card.points):
            counts = Counter(map(self._wording.call, visits))
            calls = in_words(f"{call} for {counts[call]}" for call in (POSITIVE, INTERMEDIATE, NEGATIVE))
            yield f"{'Apart from the local controls, the' if controls else 'The'} call is {calls}."

    def _remarks(self, person: str, visit: VisitAnswer, far_in: str | None) -> str:
        remarks = [remark for column, remark in _OF_A_PERSON.items() if person in self._people_with[column]]
        kinds = visit.row["flagged_for"].split("|") if pd.notna(visit.row["flagged_for"]) else []
        if visit.is_withheld:
            return "; ".join([*remarks, visit.row["withheld"]])
        said = ("unchecked_site", "new_acquisition") if visit.is_unchecked else ()  # by the answer itself
        remarks += filter(None, (finding_classes()[kind].remark for kind in kinds if kind not in said))
        if "far_from_training" in kinds:
            remarks.append("far from the training data" + (f" in {far_in}" if pd.notna(far_in) else ""))
        return "; ".join(dict.fromkeys(remarks))

    def _note(self) -> str:
        notes = ["Each ID leads to that person's page, which says why."]
        if "visits" in self.analysis.products.tables:
            notes.append(
                "As there, this is their latest visit with an answer. visits.tsv has all visits, and any metrics "
                "count those of predictions.tsv."
            )
        full = [visit.row for visit in self._shown.values() if visit.is_full]
        if full and "prevalence" in full[0]:
            notes.append(f"Probabilities assume a prevalence of {quantity(100 * full[0]['prevalence'])}%.")
        target = self.analysis.summary.target
        if full and isinstance(target, TimeToEvent) and not self.analysis.summary.contrasts:
            notes.append(meaning_of_risks(target))
        return " ".join(notes)


def _visit_title(row: Any) -> str:
    return row["participant_id"] + (f" {row['session_id']}" if pd.notna(row["session_id"]) else "")
