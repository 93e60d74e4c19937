"""Check that the tables' IDs name the study's people, each of them once, and find who is related."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from bidsapp.clinical.acquisition import is_unknown
from bidsapp.clinical.cells import plain_code
from bidsapp.clinical.dialects import PLAIN
from bidsapp.clinical.identifiers import Roster, bare_id, cohort_of
from bidsapp.clinical.joins import Cell
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.sheets import KEYS, Sheet
from bidsapp.clinical.study_tables import StudyTables
from bidsapp.clinical.tables import column_key
from bidsapp.errors import InputError, listing
from bidsapp.store.names import as_label

_PERSON_COLUMNS = (*KEYS["participant_id"], "patient", "person", "person_id", "subj", "subj_id", "individual_id")

_YES_OR_NO = {"0", "1", "y", "n", "yes", "no", "true", "false", "pos", "neg", "positive", "negative"}
_FEW_VALUES = 3
_LARGE_FAMILY = 8  # people


def check_one_is_not_several(tables: StudyTables, people: Collection[str]) -> None:
    """Raise `InputError` if a table says that several of these participants are scans of one person."""
    for sheet in tables.sheets:
        if sheet.owner:
            continue
        for column, labels_by_line in _groupings(sheet, tables.roster):
            scans_of: dict[tuple[str, str], set[str]] = {}
            for line, text in sheet.texts(column).items():
                label = labels_by_line.get(line, "")
                if label in people and not is_unknown(text):
                    scans_of.setdefault((cohort_of(label).name, bare_id(text)), set()).add(f"sub-{label}")
            for (_, person), scans in sorted(scans_of.items()):
                if len(scans) > 1:
                    raise InputError(
                        f"{sheet.path} gives {listing(sorted(scans), most=4)} to one person, {person} in the column "
                        f"{column}. Counted as several people, they would be on both sides of the validation. Name "
                        "the scans as sub-<person>_ses-<visit> and run the participant level into a new folder, or "
                        "keep one scan of each person with --include. If they are different people, rename the column."
                    )


def check_tables_join(tables: StudyTables) -> list[str]:
    """Raise `InputError` if a table that the user named is about nobody here. Returns notes on the study's own."""
    roster = tables.roster
    notes = []
    for sheet in tables.sheets:
        if sheet.owner or not roster.labels.isdisjoint(sheet.lines):
            continue
        ids = listing((sheet.written_id(lines[0]) for lines in sheet.lines.values()), most=3) or "no IDs"
        labels = listing((f"sub-{label}" for label in sorted(roster.labels)), most=3)
        column = _column_of_labels(sheet, roster) or "NAME"
        problem = (
            f"{sheet.path} is about nobody in the study: its column {sheet.keys['participant_id']} has {ids}, and the "
            f'study has {labels}. If another column has their IDs, add --columns "participant_id={column}".'
        )
        if sheet in tables.further:
            raise InputError(problem)
        notes.append(problem)
    return notes


def _column_of_labels(sheet: Sheet, roster: Roster) -> str | None:
    """Return a column of text that names the study's people, in a table whose IDs are nobody's."""
    for column in sheet.table.columns:
        labels = {as_label(bare_id(text)) for text in sheet.texts(column).values()}
        known = [label for label in labels & roster.labels if not label.isdigit()]
        if len(known) > min(len(labels), len(roster.labels)) / 2:
            return column
    return None


def _groupings(sheet: Sheet, roster: Roster) -> Iterator[tuple[str, dict[int, str]]]:
    """Yield each column that names persons besides the one of the participants, with each row's participant."""
    id_column = sheet.keys["participant_id"]
    labels = {line: person for person, lines in sheet.lines.items() for line in lines}
    if roster.labels.isdisjoint(sheet.lines):
        id_column = _column_of_labels(sheet, roster)
        labels = {line: as_label(bare_id(text)) for line, text in sheet.texts(id_column).items()} if id_column else {}
    names = set(map(column_key, (*_PERSON_COLUMNS, *sheet.dialect.id_columns)))
    if sheet.dialect is not PLAIN:
        names.remove("id")  # in a cohort's own tables it numbers the forms
    for column in sheet.table.columns:
        # A column called patient that has two values says who is one.
        if column != id_column and column_key(column) in names and len(set(sheet.texts(column).values())) > 2:
            yield column, labels


@dataclass
class Families:
    """This gives each person's family, or why it cannot be told. The `notes` name the columns passed over."""

    column: str | None = None
    of_person: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_families(clinical: Clinical, label_column: str | None, *, is_asked: bool) -> Families:
    """Read the families from the column that the user named, or else the first usual one that can hold them."""
    families = Families()
    for column in clinical.columns_of("family"):
        if column_key(column) == column_key(label_column or ""):
            if is_asked:
                raise InputError(f"{column} is the label, so it cannot name the families too. Change --columns.")
            continue
        cells_of = {person: clinical.cells_in(column, person, _family_id) for person in clinical.tables.people}
        cells_of = _without_zeros(column, {person: cells for person, cells in cells_of.items() if cells})
        if not cells_of:
            continue
        if not is_asked and _cannot_be_ids(cells_of, len(clinical.tables.people)):
            families.notes.append(
                f"The column {column} has too few different values to be family IDs, and was passed over. "
                f"If it does name families, say so (--columns family={column})."
            )
            continue
        families.column = column
        _assign(families, cells_of)
        break
    return families


def _family_id(text: str, has_decimal_commas: bool) -> str | None:
    return None if is_unknown(text) or text == "-9" else plain_code(text) if text.endswith((".0", ",0")) else text


def _sizes(cells_of: dict[str, list[Cell]]) -> Counter[str]:
    return Counter(value for cells in cells_of.values() for value in {cell.value.casefold() for cell in cells})


def _without_zeros(column: str, cells_of: dict[str, list[Cell]]) -> dict[str, list[Cell]]:
    """Drop the code 0, which means no family in PLINK's FID, and wherever it is the commonest value."""
    sizes = _sizes(cells_of)
    n_zeros = sizes.pop("0", 0)
    if column_key(column) != "fid" and n_zeros <= max(sizes.values(), default=0):
        return cells_of
    kept = {person: [cell for cell in cells if cell.value != "0"] for person, cells in cells_of.items()}
    return {person: cells for person, cells in kept.items() if cells}


def _cannot_be_ids(cells_of: dict[str, list[Cell]], n_people: int) -> bool:
    """Tell whether a column has too few values. So have two pairs of twins, but those cover few people."""
    sizes = _sizes(cells_of)
    if sizes.keys() <= _YES_OR_NO:
        return True
    covers_most = len(cells_of) > max(n_people / 2, _LARGE_FAMILY)
    return len(sizes) <= _FEW_VALUES and (covers_most or max(sizes.values()) > _LARGE_FAMILY)


def _assign(families: Families, cells_of: dict[str, list[Cell]]) -> None:
    written = sorted((cell.value for cells in cells_of.values() for cell in cells), reverse=True)
    spelling = {value.casefold(): value for value in written}
    for person, (first, *others) in cells_of.items():
        families.of_person[person] = spelling[first.value.casefold()]
        for cell in others:
            if cell.value.casefold() != first.value.casefold():
                families.faults[person] = f"{first} and {cell} put one person in two families. Correct one."
