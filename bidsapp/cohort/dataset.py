"""A `Dataset` is what a study holds, as the Python interface shows it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from types import MappingProxyType
from typing import Any, Self

import pandas as pd

from bidsapp.blocks import BlockSpec
from bidsapp.clinical.sheet_columns import ColumnUse
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.covariates import beside
from bidsapp.cohort.frame import frame_of
from bidsapp.cohort.loading import read_frame
from bidsapp.cohort.visits import CohortPlan, Visit
from bidsapp.errors import InputError
from bidsapp.options import check_keywords, recipe_overrides
from bidsapp.options.keywords import keyword_errors

_OPENING = ["participant_id", "session_id", "label"]  # the first columns of our own tables of visits
_FRAME_KEYWORDS = (
    *("block", "include", "exclude", "label_column", "columns", "dictionary", "clinical", "visit_window"),
    *("participant_label", "session_label", "sessions"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A dataset holds a study's people, visits, covariates and blocks of features, and who failed its criteria.

    Get one from `bidsapp.load_dataset` or `Dataset.from_frame`. It never changes, so it can serve many analyses, and
    every table that it returns is a copy. The clinical tables have all been read by the time that it exists.

    Attributes
    ----------
    people : DataFrame
        It has a row for each visit, with its IDs, label and covariates.
    covariates : DataFrame
        It has a row for each visit, with its age, sex, site and the other usual covariates.
    blocks : DataFrame
        It has a row for each block that anyone has.
    exclusions : DataFrame
        It says who was left out, and why.
    column_table : DataFrame
        It says what each column of the tables was taken for and why, as `columns.tsv` does.
    column_uses : list of ColumnUse
        They give the role of each column of a spreadsheet, and the blocks in which it is a feature.
    notes : tuple of str
        They say what was passed over or assumed.
    """

    everyone: Cohort  # from which `select_cohort` starts

    @classmethod
    @keyword_errors
    def from_frame(
        cls, table: pd.DataFrame, *, block: Mapping[str, str | Sequence[str]] | None = None, **options: Any
    ) -> Self:
        """Make a dataset from one table, with a row for each person or visit.

        Parameters
        ----------
        table : DataFrame of shape (n_visits, n_columns)
            IDs, labels, families and covariates are known by the same column names as in `participants.tsv`. Head
            size is `head_size`, `eTIV` or `ICV`. Without an ID column, each row is one person. A table that
            `to_frame` made has its labels in `label`.
        block : dict, optional
            It maps each block's name to its columns: names or patterns such as ``"*Hippocampus*"``, in a list or
            joined by commas. A name that alzlearn knows, such as ``"subcortical"``, brings that block's preparation.
            By default FreeSurfer's and ENIGMA's columns form their usual blocks, and the other measurements the block
            ``"features"``, as in a spreadsheet.
        **options
            `include`, `exclude`, `label_column`, `columns`, `dictionary`, `clinical`, `visit_window`,
            `participant_label`, `session_label` and `sessions` work as the options of the command do.

        Returns
        -------
        Dataset
        """
        options = {"block": block, **options}
        check_keywords("Dataset.from_frame", options, _FRAME_KEYWORDS)
        if list(table.columns[: len(_OPENING)]) == _OPENING and table.iloc[:, len(_OPENING) - 1].notna().any():
            options["label_column"] = options.get("label_column") or _OPENING[-1]
        return cls(read_frame(table, CohortPlan(**recipe_overrides(options).get("cohort", {}))))

    @keyword_errors
    def to_frame(
        self, features: str | Sequence[str] | None = None, *, columns: str | Sequence[str] = ()
    ) -> pd.DataFrame:
        """Return a row for each visit, with its IDs, label, covariates, the tables' other columns, and features.

        Values are as they are stored: nothing is corrected, scaled or imputed, and nobody leaves for a missing block.
        The block ``"tangent"`` gives each visit's covariances, since the projection is learned from other people.

        Parameters
        ----------
        features : str or list of str, optional
            These blocks or parts are given, as in `evaluate`. By default they are all regional blocks, and the other
            automatic ones but for maps. A map that is named gives a column for each voxel.
        columns : str or list of str, optional
            These further columns of the tables are added. Without it, a measurement is given only as a feature.

        Returns
        -------
        DataFrame of shape (n_visits, n_columns)
            Its ``attrs["blocks"]`` maps each block's name to its columns.
        """
        blocks = recipe_overrides({"features": features}).get("blocks", [])
        return frame_of(self.everyone, self.people, blocks, [columns] if isinstance(columns, str) else columns)

    @property
    def plan(self) -> CohortPlan:
        """Return the options with which the study was loaded."""
        return self.everyone.plan

    @property
    def visits(self) -> tuple[Visit, ...]:
        """Return the visits, sorted by person and then by time."""
        return self.everyone.visits

    @property
    def n_people(self) -> int:
        """Return the number of people, each of whom may have several visits."""
        return self.everyone.n_people

    @property
    def specs(self) -> Mapping[str, BlockSpec]:
        """Return the blocks that can be asked for, by name."""
        return MappingProxyType(self.everyone.specs)

    @property
    def label_column(self) -> str | None:
        """Return the column that gave the labels, if any."""
        return self.everyone.label_column

    @property
    def covariates(self) -> pd.DataFrame:
        """Return a row for each visit, with its age, sex, site and the other usual covariates."""
        return self.everyone.covariates

    @property
    def people(self) -> pd.DataFrame:
        """Return a row for each visit, with its IDs, label and covariates."""
        rows = [(visit.participant_id, visit.session_id, visit.label) for visit in self.visits]
        people = pd.DataFrame(rows, columns=_OPENING)
        if self.everyone.has_families:
            people["family"] = [visit.family for visit in self.visits]
        return beside(people, self.covariates)

    @property
    def blocks(self) -> pd.DataFrame:
        """Return a row for each block that anyone has."""
        rows = []
        for name, spec in self.specs.items():
            try:
                n_people = len({visit.person for visit in self.everyone.holders(name)})
            except InputError:
                continue  # asking for this block gives the reason
            if n_people:
                rows.append((name, spec.title, spec.kind, spec.units, n_people))
        return pd.DataFrame(rows, columns=["block", "title", "kind", "units", "people"])

    @property
    def exclusions(self) -> pd.DataFrame:
        """Return who was left out and why, in the form of `exclusions.tsv`."""
        return self.everyone.exclusions

    @property
    def column_uses(self) -> list[ColumnUse]:
        """Return the role of each column of a spreadsheet, and the blocks in which it is a feature."""
        return self.everyone.column_uses

    @property
    def column_table(self) -> pd.DataFrame:
        """Return what each column of the tables was taken for and why, in the form of `columns.tsv`."""
        return self.everyone.column_table.copy()

    @property
    def notes(self) -> tuple[str, ...]:
        """Return sentences on what was passed over or assumed."""
        return self.everyone.notes

    def __repr__(self) -> str:
        return f"<Dataset {self.everyone.study.name!r}: {self._overview()}; blocks: {', '.join(self.blocks['block'])}>"

    def _repr_html_(self) -> str:
        heading = f"<p><strong>{escape(self.everyone.study.name)}</strong>: {escape(self._overview())}.</p>"
        return heading + self.blocks.to_html(index=False)

    def _overview(self) -> str:
        first_labels = (visit.label or "unlabelled" for visit in self.everyone.first_visits.values())
        labels = ", ".join(f"{count} {label}" for label, count in Counter(first_labels).most_common())
        return f"{self.n_people} people ({labels}), {len(self.everyone.reported_exclusions())} left out"
