"""Find the columns that record deaths, and look up all that they say of each person, at whichever visit."""

import math
import re
from collections.abc import Collection, Sequence
from functools import partial

from bidsapp.clinical.column_roles import words_of
from bidsapp.clinical.joins import Cell
from bidsapp.clinical.lookups import Lookup, VisitKey, look_up_each
from bidsapp.clinical.records import Clinical
from bidsapp.clinical.tables import column_key
from bidsapp.clinical.timeline import Contact, History, history_of
from bidsapp.clinical.variables import Variable, as_text

_COLUMN = re.compile(
    r"\b(age ?(at ?)?death|(date ?of ?)?death ?(date|age|year)?|dead|died|deceased|mortality|dod|dth ?(dtc?|fl)?"
    r"|vital ?status|nacc(died|yod|dage))\b"
)
# Such a column is about someone else's death, or says something else of it.
_OTHER_SUBJECT = re.compile(
    r"\b(mother|father|mom|dad|[mp]aternal|parents?|siblings?|spouse|partner|child|family|relatives?"
    r"|causes?|place|icd\d*|cell|risk|id|adni)\b"
)
_CELL = re.compile(r"(dead|deaths?|died|deceased)( (without|w o|before|prior to|free of|no) .*| \w+ free)?")


def is_about_death(column: str) -> bool:
    """Tell whether a column's name says that it holds whether or when a person died."""
    words = words_of(column)
    return bool(_COLUMN.search(words)) and not _OTHER_SUBJECT.search(words)


def is_death(text: str) -> bool:
    """Tell whether a label or a status records a death, and no diagnosis with it."""
    return bool(_CELL.fullmatch(words_of(text)))


def look_up_endings(
    visits: Sequence[VisitKey], clinical: Clinical, label_cells: Sequence[Cell | None], named: Collection[str]
) -> dict[str, Lookup]:
    """Return the `History` of each column about death, and of the `named` ones, with its cells as labels.

    A cell has a time only if the person's cells differ between visits. It counts from the scan's own `label_cells`.
    """

    def history(variable: Variable, visit: VisitKey) -> History:
        texts = dict.fromkeys(cell.value for cell in clinical.history(variable, visit.person))
        own = label_cells[visit.row] if len(texts) > 1 else None
        timed = history_of(clinical, variable, own, visit.person, visit.session) if own else ()
        seen = {contact.label for contact in timed}
        return (*timed, *(Contact(math.nan, math.nan, text) for text in texts if text not in seen))

    keys = set(map(column_key, named))
    columns = {column_key(name): name for name in clinical.tables.columns}
    return {
        name: look_up_each(name, partial(history, Variable(name, as_text, (name,))), visits)
        for key, name in columns.items()
        if key in keys or is_about_death(name)
    }
