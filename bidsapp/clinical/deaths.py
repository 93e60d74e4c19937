"""Find the columns that record deaths, and look up all that they say of each person, at whichever visit."""

import math
import re
from collections.abc import Collection, Sequence
from functools import partial

from bidsapp.clinical.column_roles import DEATH_WORDS, words_of
from bidsapp.clinical.joins import Cell
from bidsapp.clinical.lookups import Lookup, VisitKey, look_up_each
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.tables import Table, column_key
from bidsapp.clinical.timeline import Contact, History, history_of
from bidsapp.clinical.variables import Variable, as_text

# Beside other words than these, a name may mean something else, as thoughts_of_death does.
_BESIDE = (
    r"(?:date|dtc?|time|tt|age|y(?:ea)?rs?|y|months?|weeks?|days?|status|event|flag|fl|ind|indicator|yn|is|has|ever"
    r"|of|at|to|by|from|since|until|within|during|all|any|cause|overall|followup|fu|baseline|bl|scan|before|without"
    r"|dementia|participant|patient|subject|\d)*"
)
_PLAIN_NAME = re.compile(f"{_BESIDE}(?:{DEATH_WORDS}){_BESIDE}")
_DEATH_WORD = re.compile(rf"\b(?:{DEATH_WORDS})\b")
# Such a column is about someone else's death, or says something else of it.
_OTHER_SUBJECT = re.compile(
    r"\b(mother|father|mom|dad|[mp]aternal|parents?|siblings?|twin|spouse|partner|marital|child|family|relatives?"
    r"|informant|carer|caregiver|(?<!all )(?<!any )causes?|place|icd\d*|cell|risk|id|adni)\b"
)
_DEAD = "dead|deaths?|died|deceased"
_CELL = re.compile(rf"(\w+ free |non ?demented )?({_DEAD})( (without|w o|before|prior to|free of|no) .*| \w+ free)?")


def is_about_death(column: str) -> bool:
    """Tell whether a column's name says that it holds whether or when a person died."""
    return bool(_PLAIN_NAME.fullmatch(column_key(column))) and not _OTHER_SUBJECT.search(words_of(column))


def _may_hold_deaths(table: Table, column: str) -> bool:
    """Tell whether a column has a word for death in its name or as a cell, and is not about something else."""
    if is_about_death(column) or _DEATH_WORD.search(words_of(column)):
        return not _OTHER_SUBJECT.search(words_of(column))
    texts = set() if table.is_plain(column) else set(table.texts(column).values())
    has_death = bool(re.search(_DEAD, " ".join(texts).casefold())) and any(map(is_death, texts))
    return has_death and not _OTHER_SUBJECT.search(words_of(column))


def is_death(text: str) -> bool:
    """Tell whether a label or a status records a death, and no diagnosis with it."""
    return bool(_CELL.fullmatch(words_of(text)))


def mentions_death(text: str) -> bool:
    """Tell whether a status says that someone has died, whatever else it says."""
    return bool(re.search(rf"(?<!not )(?<!no )\b({_DEAD})\b", words_of(text)))


def look_up_endings(
    visits: Sequence[VisitKey], clinical: Clinical, label_cells: Sequence[Cell | None], named: Collection[str]
) -> dict[str, Lookup]:
    """Return the `History` of each column that may hold deaths, and of the `named` ones, with its cells as labels.

    A cell has a time only if the person's cells differ between visits. It counts from the scan's own `label_cells`.
    """

    def history(variable: Variable, visit: VisitKey) -> History:
        texts = dict.fromkeys(cell.value for cell in clinical.history(variable, visit.person))
        own = label_cells[visit.row] if len(texts) > 1 else None
        timed = history_of(clinical, variable, own, visit.person, visit.session) if own else ()
        seen = {contact.label for contact in timed}
        return (*timed, *(Contact(math.nan, math.nan, text) for text in texts if text not in seen))

    tables = (sheet.table for sheet in clinical.sheets)
    found = (name for table in tables for name in table.columns if _may_hold_deaths(table, name))
    keys = set(map(column_key, (*named, *found)))
    columns = {column_key(name): name for name in clinical.tables.columns}
    return {
        name: look_up_each(name, partial(history, Variable(name, as_text, (name,))), visits)
        for key, name in columns.items()
        if key in keys
    }
