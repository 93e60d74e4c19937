"""Find whom a saved model can score. Each visit is judged alone, so no answer depends on who else is there."""

from collections import Counter
from dataclasses import dataclass, replace

import pandas as pd

from bidsapp.blocks import Block, Edges
from bidsapp.blocks.registry import spec_named
from bidsapp.clinical.lookups import Lookup
from bidsapp.cohort.availability import table_notes, with_scanned_visits
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.columns import require_answers
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.layout import Layout
from bidsapp.cohort.scans import NO_FEATURES, exclusion_for_blocks, shared_settings, would_give
from bidsapp.cohort.screening import impossible_in, why_no_sound_run, with_matching_regions, without_impossible_runs
from bidsapp.cohort.steps import Needs, QuestionSteps, select_cohort
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.findings.flags import UnusableData
from bidsapp.models.card import Card
from bidsapp.models.columns import check_units, with_models_columns
from bidsapp.sources import source_of
from bidsapp.targets import Target


def select_for_model(dataset: Dataset, card: Card, layout: Layout, asked: Target) -> tuple[Cohort, Target]:
    """Return everyone whom a saved model can score, and the question that it is `asked`, in this study's labels."""
    # A category has a column for each of its levels.
    kinds = {name: len(layout.covariates[name].columns) > 1 for name in card.covariates}
    needs = Needs(trains=False, change=card.is_change, keeps_incomplete=card.keeps_incomplete, covariate_kinds=kinds)
    question = _ModelsQuestion(card, layout, asked)
    return select_cohort(dataset, needs, question), question.target


@dataclass
class _ModelsQuestion(QuestionSteps):
    card: Card
    layout: Layout
    target: Target

    def with_models_blocks(self, cohort: Cohort) -> Cohort:
        asked = self.target
        check_units(cohort, self.card.columns, self.card.model_covariates)
        features = [block.spec.name for block in self.layout.features if block.spec.name in cohort.specs]
        columns = [*self.card.covariates, *asked.columns]
        require_answers(cohort, features, columns, asked.open_questions(cohort), trains=False)
        return _preferring_usable_visits(with_models_blocks(asked.known_beforehand(cohort), self.layout), self.layout)

    def with_outcomes(self, cohort: Cohort) -> Cohort:
        cohort, self.target = self.target.bind_to_dataset(cohort)
        return cohort

    def for_change(self, cohort: Cohort) -> Cohort:
        return self.target.for_applied_change(cohort)

    def checked(self, cohort: Cohort) -> Cohort:
        known = cohort.covariates if self.card.model_covariates else ()
        # An empty column is no error, so that one person with a gap gets the flag that they would get among others.
        lacking = [name for name in self.card.model_covariates if name not in known and not cohort.entry_of(name).table]
        if lacking:
            raise InputError(
                f"The model needs the covariate {listing(lacking)}, which no table here has. Add a column of that name."
            )
        return cohort


def with_models_blocks(cohort: Cohort, layout: Layout) -> Cohort:
    """Take the model's blocks and their columns, and leave out the visits that it cannot score.

    A clinical block that someone lacks is imputed, unless they have none of the model's blocks. A model that keeps
    incomplete people needs no block in particular. Visits with `unusable_data` stay, to be told why they get no answer.
    """
    names = list(dict.fromkeys(block.spec.name for block in layout.features))
    for block in layout.features:
        cohort = with_models_columns(_with_table_for_images(cohort, block), block)
    if layout.keeps_incomplete:
        cohort = _with_empty_tables(cohort, layout)
    _require([name for name in names if name not in cohort.specs])
    tables = dict(cohort.block_tables)
    for block in layout.features:
        if block.name in tables and block.geometry.is_tabular:
            tables[block.name] = tables[block.name].with_columns(block.geometry.names)
    denoising = layout.settings.get("denoising_name")
    cohort = replace(
        cohort,
        visits=tuple(_with_denoising(visit, denoising) for visit in cohort.visits),
        specs={name: cohort.specs[name] for name in names},
        block_tables=tables,
    )

    holders = {name: cohort.holders(name) for name in names}
    required = [name for name in names if not cohort.specs[name].variables and not layout.keeps_incomplete]
    rejected = set(_rejected_scans(cohort, layout))
    _require([name for name in required if not holders[name] and not rejected])
    if cohort.study.has_scans and any(name not in tables for name in names):
        keeps_unscanned = layout.keeps_incomplete and any(name in tables for name in names)
        cohort = with_scanned_visits(
            cohort, names, needs_all=not layout.keeps_incomplete, keeps_unscanned=keeps_unscanned, spared=rejected
        )

    lost = []
    for visit in cohort.visits:
        lacking = [name for name in names if visit not in holders[name]]
        if lacking != names:
            lacking = [name for name in lacking if name in required]
        if lacking and visit not in rejected:
            specs = [cohort.specs[name] for name in lacking]
            lost.append(exclusion_for_blocks(visit, specs, needs_all=not set(required).isdisjoint(lacking)))

    cohort = _made_alike(cohort.excluding(lost), layout)
    cohort = cohort.noting(*_parcellation_notes(cohort, layout))
    connectomes = [block.geometry for block in layout.features if isinstance(block.geometry, Edges)]
    if connectomes:
        cohort = with_matching_regions(cohort, connectomes[0].regions)
    cohort = without_impossible_runs(cohort, keeps_visits=True)
    return cohort.noting(*table_notes(cohort))


def unusable_data(cohort: Cohort, layout: Layout) -> dict[Visit, list[UnusableData]]:
    """Return the visits from `with_models_blocks` whose data were looked at and cannot be judged."""
    flags = _rejected_scans(cohort, layout)
    for name in cohort.specs:
        for visit, reason in impossible_in(cohort, name).items():
            flags.setdefault(visit, []).append(UnusableData(blocks=(name,), reason=reason))
    from_runs = tuple(name for name, spec in cohort.specs.items() if spec.compute)
    for visit in cohort.visits if from_runs else ():
        why = why_no_sound_run(visit)
        if why:
            flags.setdefault(visit, []).append(UnusableData(blocks=from_runs, reason=why))
    return flags


def _preferring_usable_visits(cohort: Cohort, layout: Layout) -> Cohort:
    """Leave out a person's unusable visits, if their others give the one answer that is asked for."""
    if cohort.plan.sessions == "all" and not layout.is_change:
        return cohort
    unusable = unusable_data(cohort, layout)
    n_usable = Counter(visit.person for visit in cohort.visits if visit not in unusable)
    n_needed = 2 if layout.is_change else 1
    reasons = {visit: flags[0].reason for visit, flags in unusable.items() if n_usable[visit.person] >= n_needed}
    return cohort.without(NO_FEATURES, reasons.get)


def _rejected_scans(cohort: Cohort, layout: Layout) -> dict[Visit, list[UnusableData]]:
    """Return the visits that the model cannot score because the participant level excluded a scan."""
    flags: dict[Visit, list[UnusableData]] = {}
    visits = [visit for visit in cohort.visits if visit.rejected]
    holders = {name: cohort.holders(name) for name in cohort.specs} if visits else {}
    for visit in visits:
        lacking = [name for name in cohort.specs if visit not in holders[name]]
        if layout.keeps_incomplete and len(lacking) < len(cohort.specs):
            continue
        for record in visit.rejected:
            blocks = tuple(name for name in lacking if would_give(record, [name]))
            if blocks:
                flags.setdefault(visit, []).append(
                    UnusableData(blocks=blocks, reason=f"has a scan that was excluded: {record.reason}")
                )
    return flags


def _with_table_for_images(cohort: Cohort, block: Block) -> Cohort:
    """Take the table where the model read one, such as gm.csv, whose name belongs to images in this study."""
    name = block.name
    table = cohort.block_tables.get(f"{name}_table")
    if table is None or block.spec.image or name not in cohort.specs or not cohort.specs[name].image:
        return cohort
    visits = []
    for visit in cohort.visits:
        others = tuple(record for record in visit.records if name not in source_of(record.kind).blocks_of(record))
        visits.append(replace(visit, records=others))
    return replace(cohort, visits=tuple(visits)).with_blocks({block.spec: table})


def _with_empty_tables(cohort: Cohort, layout: Layout) -> Cohort:
    """Add a table that nobody has for each of the model's that the study lacks."""
    absent = {block.spec.name: block.spec for block in layout.features if block.spec.name not in cohort.specs}
    empty = Lookup(pd.DataFrame(index=range(max((visit.row for visit in cohort.visits), default=0) + 1)))
    cohort = cohort.noting(
        *(f"This study has no block {spec_named(name).title}, so the model used its others." for name in absent)
    )
    return cohort.with_blocks(dict.fromkeys(absent.values(), empty))


def _require(absent: list[str]) -> None:
    if absent:
        raise InputError(f"The model needs {listing(absent)}, which nobody here has.")


def _parcellation_notes(cohort: Cohort, layout: Layout) -> list[str]:
    """Compare the regions' names, which is all that a spreadsheet says of its parcellation."""
    notes = []
    for block in layout.features:
        is_stated = "parcellation" in layout.settings and block.name not in cohort.block_tables
        if block.spec.is_cortical and block.geometry.is_tabular and not is_stated:
            if set(block.geometry.names).isdisjoint(cohort.table_of(block.name)):
                raise InputError(
                    f"Nobody here has any of the model's regions in {block.name}, such as {block.geometry.names[0]}. "
                    "Give it values of the same parcellation."
                )
            notes.append("Cortical regions were matched by name. Check that the parcellation is the model's.")
    return notes


def _with_denoising(visit: Visit, name: str | None) -> Visit:
    """Keep only the runs that were denoised as the model's were, if the visit has any."""
    others = [run for run in visit.runs if run.entities.get("desc") != name]
    if not others or len(others) == len(visit.runs):
        return visit
    return replace(visit, records=tuple(record for record in visit.records if record not in others))


def _made_alike(cohort: Cohort, layout: Layout) -> Cohort:
    """Leave out the visits whose features were made with other settings than the model's."""

    def difference(visit: Visit) -> str | None:
        try:
            settings = shared_settings([visit], list(cohort.specs.values()))
        except InputError as error:
            return str(error)
        for name, value in settings.items():
            # A sheet states no parcellation, and the models of earlier releases state fewer settings.
            trained = layout.settings.get(name, value)
            if trained != value and not (name.endswith("_image_of") and "other" in (trained, value)):
                return (
                    f"The model was trained on features whose {name.replace('_', ' ')} is {trained}, but these have "
                    f"{value}. Run the participant level with the settings on the model's card."
                )
        return None

    reasons = {visit: difference(visit) for visit in cohort.visits}
    if all(reasons.values()):
        raise InputError(reasons[cohort.visits[0]])
    return cohort.without(NO_FEATURES, reasons.get)
