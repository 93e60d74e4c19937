"""Head motion as participants.tsv states it, for series that came without their confounds."""

import logging
from collections.abc import Iterable
from pathlib import Path

from bidsapp.clinical.identifiers import Roster
from bidsapp.clinical.sheets import Sheet
from bidsapp.clinical.variables import VARIABLES
from bidsapp.errors import InputError
from bidsapp.inputs.study import study_root

log = logging.getLogger(__name__)


def stated_motion(bids_dir: Path, labels: Iterable[str]) -> dict[str, float]:
    """The mean framewise displacement in mm, by label, of those who have one row and a value."""
    path = study_root(bids_dir) / "participants.tsv"
    if not path.is_file():
        return {}
    try:
        sheet = Sheet(path, Roster(labels), {})
    except InputError:
        return {}  # the group level, which has the options that such a table needs, reads it or says why not
    try:
        column = sheet.table.find(*VARIABLES["mean_fd"].columns)
        values = sheet.table.numbers(column).to_dict() if column else {}
    except InputError as error:
        log.warning("The quality overview goes without the head motion in %s", error)
        return {}
    stated = {person: values.get(lines[0], -1) for person, lines in sheet.lines.items() if len(lines) == 1}
    return {person: value for person, value in stated.items() if value >= 0}
