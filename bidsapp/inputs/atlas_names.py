"""The table that names the regions of a label image."""

import re
from pathlib import Path

from bidsapp.clinical.cells import looks_numeric
from bidsapp.clinical.files import read_table, read_text
from bidsapp.clinical.tables import Table, column_key
from bidsapp.errors import InputError

# In order of preference, as `column_key` spells them.
_INDEX_COLUMNS = (
    *("index", "id", "value", "number", "roilabel", "roiid", "roiindex", "regionid", "labelid", "labelindex"),
    *("label", "roi", "region"),
)
_NAME_COLUMNS = ("name", "roiname", "regionname", "labelname", "label", "region", "roi")
_COLOUR = re.compile(r"(\s+\d{1,3}){3,4}$")
_CODE = re.compile(r"\s+\d+$")


def read_region_names(path: Path) -> dict[int, str]:
    """Names by label value, without the background: from a table with a header, or from lines of "value name"."""
    pairs = _from_lines(path) if path.suffix == ".txt" else _from_table(path)
    values = [value for value, _ in pairs]
    if len(set(values)) < len(values) or not all(name and value.is_integer() for value, name in pairs):
        raise InputError(f"{path} should give each label one row, with a whole number and a name.")
    return {int(value): name for value, name in sorted(pairs) if value != 0}


def _from_lines(path: Path) -> list[tuple[float, str]]:
    pairs = []
    may_have_codes = True
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        text = re.sub(r"(^|\s)#.*", "", line).strip()
        if not text:
            continue
        match = re.fullmatch(r"(\d+)\s+(.+)", text)
        if not match:
            raise InputError(f"{path}, line {number} should hold a label's value and then its name.")
        # ITK-SNAP puts the name last, in quotation marks. Other tools put further columns after it.
        quoted = re.search(r'"(.+?)"', match[2])
        name = quoted[1] if quoted else _COLOUR.sub("", match[2].split("\t")[0].strip())
        pairs.append((float(match[1]), " ".join(name.split())))
        may_have_codes &= match[1] == "0" or bool(_CODE.search(name) and not quoted and "\t" not in text)

    # MRIcron ends every line with a code. In "Area 17" and "Area 18" the number is part of the name.
    bare = [(value, _CODE.sub("", name)) for value, name in pairs]
    return bare if may_have_codes and len({name for _, name in bare}) == len(bare) else pairs


def _from_table(path: Path) -> list[tuple[float, str]]:
    table = read_table(path, _is_header, "the columns index and name")
    # "label" can be either column, so the cells decide.
    index_columns = _columns(table, _INDEX_COLUMNS)
    index = next((column for column in index_columns if _holds_numbers(table, column)), index_columns[0])
    name_columns = [column for column in _columns(table, _NAME_COLUMNS) if column != index]
    if not name_columns:
        raise InputError(f"{path} has the labels' values in {index}, but no other column with their names.")
    name = next((column for column in name_columns if not _holds_numbers(table, column)), name_columns[0])
    return list(zip(table.numbers(index), table.text(name), strict=True))


def _columns(table: Table, names: tuple[str, ...]) -> list[str]:
    return list(filter(None, map(table.find, names)))


def _holds_numbers(table: Table, column: str) -> bool:
    # A typo must not turn a column of numbers into one of names.
    return table.text(column).dropna().map(looks_numeric).mean() > 0.5


def _is_header(row: list[str]) -> bool:
    keys = {column_key(cell) for cell in row}
    index_columns = keys.intersection(_INDEX_COLUMNS)
    name_columns = keys.intersection(_NAME_COLUMNS)
    return bool(index_columns and name_columns) and len(index_columns | name_columns) > 1
