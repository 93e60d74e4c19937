"""Finding people's IDs in our text files, and taking them out."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bidsapp.store.names import as_label

_PLACEHOLDER = "[forgotten]"
_TEXT_SUFFIXES = (".tsv", ".csv", ".json", ".toml", ".md", ".html", ".svg", ".txt", ".log")
_FAMILY_COLUMNS = ("family", "family_id")
_SHORTEST_DISTINCTIVE_LABEL = 5

_ID = re.compile(r"sub-[A-Za-z0-9+]+")
_TABLE_ROW = re.compile(r"<tr[ >].*?</tr>", re.DOTALL)
_CELL = re.compile(r"<td[^>]*>(?:<[^>]*>)*(sub-.*?)</td>", re.DOTALL)  # one that begins with an ID
_MARKUP = re.compile(r"(<style\b.*?</style>|<script\b.*?</script>|<[^>]*>)", re.DOTALL)
_LINK = re.compile(r"<a [^>]*>(.*?)</a>", re.DOTALL)
_LABELS_IN_A_COMMAND = re.compile(r"(--participant[-_]label[ =])((?:(?!-)\S+ ?)+)")
_PEOPLE_IN_A_RECIPE = re.compile(r"(?m)^(\s*participants\s*=\s*\[)([^\]]*)")
# What follows the column in a criterion, as typed or in words, or in the reason why someone fails it. Pages escape the
# quotation marks.
_COMPARISON = r"(?:\s*(?:!=|==?| is )\s*| (?:other than )?)"
_COMPARED_VALUES = _COMPARISON + r"((?:(?:&#3[49];|[\w.+'\"\\\[\]-])+(?:, ?| or | \(it is )?)+)"


class Mentions:
    """This finds the IDs of some people, however our files spell them.

    Parameters
    ----------
    labels : sequence of str
        These are the people's labels, without "sub-".
    id_columns : mapping of str to str, optional
        These columns of the study's tables have the role of naming people or families. A criterion on one can hold an
        ID.
    """

    def __init__(self, labels: Sequence[str], id_columns: Mapping[str, str] | None = None) -> None:
        self._labels = set(labels)
        self._ids = {f"sub-{label}" for label in labels}
        # Without its prefix, a label such as 01 or P06 could be anything, so it counts only where an ID is expected.
        # One such as 002S0413 counts anywhere, even as a table or another tool spells it: 002_S_0413.
        long = [label for label in labels if len(label) >= _SHORTEST_DISTINCTIVE_LABEL]
        distinctive = [label for label in long if re.search(r"\d", label) and not label.isdigit()]
        self._anywhere = _words([*map(re.escape, self._ids), *map(_spellings, distinctive)])
        self._bare = _whole_values(f"(?i:sub[-_])?{_spellings(label)}" for label in labels)
        self._likely = _whole_values(re.escape(label) for label in labels if label in long or not label.isdigit())
        roles = {name: name for name in ("participant_id", *_FAMILY_COLUMNS)} | dict(id_columns or {})
        self._criterion = re.compile(_columns(roles).pattern + _COMPARED_VALUES)
        self._family_column = _columns(name for name, role in roles.items() if role in _FAMILY_COLUMNS)

    def may_be_in(self, path: Path) -> bool:
        """Return whether a file's name or text has one of the IDs, or a word that could be one."""
        text = _read(path) if path.suffix in _TEXT_SUFFIXES else ""
        prose = " ".join(_split_markup(text, path)[::2])
        compared_values = " ".join(re.findall(r"[^\W\d]!?==?([\w,.-]+)", prose))
        return bool(
            self.are_in_name_of(path)
            or self._anywhere.search(text)
            or self._likely.search(prose)
            or self._bare.search(compared_values)
        )

    def are_in_name_of(self, path: Path) -> bool:
        """Return whether a file is named after one of the people."""
        return bool(self._anywhere.search(path.name))

    def have_rows_in(self, path: Path) -> bool:
        """Return whether one of our tables has a row about one of the people."""
        return not self._labels.isdisjoint(labels_with_rows_in(path))

    def without_them(self, path: Path) -> bytes | None:
        """Return the content of one of our files without the people, or None if that changes nothing."""
        if path.suffix not in _TEXT_SUFFIXES:
            return None
        original = _read(path)
        parts = _split_markup(original, path)
        parts[::2] = [self._criterion.sub(self._criterion_without_them, prose) for prose in parts[::2]]
        text = "".join(parts)
        if path.suffix == ".tsv":
            text = self._table_without_them(text)
        elif path.suffix == ".html":
            text = _TABLE_ROW.sub(lambda row: "" if self._is_their_row(row[0]) else row[0], text)
            text = _LINK.sub(lambda link: link[1] if self._anywhere.search(link[0]) else link[0], text)
        elif path.suffix == ".toml":
            text = self._recipe_without_them(text)
        elif path.suffix in (".log", ".txt"):
            text = "".join(map(self._log_line_without_them, text.splitlines(keepends=True)))
        text = self._anywhere.sub(_PLACEHOLDER, text)
        return None if text == original else text.encode(errors="surrogateescape")

    def _criterion_without_them(self, criterion: re.Match) -> str:
        return criterion[0].removesuffix(criterion[1]) + self._bare.sub(_PLACEHOLDER, criterion[1])

    def _table_without_them(self, text: str) -> str:
        """Drop the people's own rows. Relatives keep theirs, without the name of a family that is one of the IDs."""
        header, *rows = _rows(text) or [[]]
        person, family = _place(header, "participant_id"), _place(header, "family")
        kept = [
            [_PLACEHOLDER if at == family and self._bare.fullmatch(cell) else cell for at, cell in enumerate(row)]
            for row in rows
            if person is None or self._ids.isdisjoint(row[person : person + 1])
        ]
        if kept == rows:
            return text
        output = io.StringIO()
        csv.writer(output, delimiter="\t", lineterminator="\n").writerows([header, *kept])
        return output.getvalue()

    def _is_their_row(self, row: str) -> bool:
        """Return whether a page's row is about the people alone, going by its first cell that begins with an ID."""
        cell = _CELL.search(row)
        return cell is not None and self._ids.issuperset(_ID.findall(cell[1]))

    def _recipe_without_them(self, text: str) -> str:
        """Take the people out of a recipe's lists, so that it can be run again and keeps any comments."""

        def without_labels(people: re.Match) -> str:
            listed = re.findall(r"""["']([^"']*)["']""", people[2])
            others = [label for label in listed if label.removeprefix("sub-") not in self._labels]
            # An empty list would mean everyone.
            return (
                people[0]
                if others == listed
                else people[1] + ", ".join(f'"{label}"' for label in others or [_PLACEHOLDER])
            )

        def without_placeholders(criterion: re.Match) -> str:
            # A family is more than this person. Its criterion stays, and stops a rerun until the user names it anew.
            if self._family_column.match(criterion[0][1:]):
                return criterion[0]
            rest = re.sub(rf"{gone}, ?|, ?{gone}", "", criterion[0])
            return "" if re.search(rf'!=\s*{gone}"', rest) else rest

        gone = re.escape(_PLACEHOLDER)
        return re.sub(r'"[^"\n]*",?', without_placeholders, _PEOPLE_IN_A_RECIPE.sub(without_labels, text))

    def _log_line_without_them(self, line: str) -> str:
        line = _LABELS_IN_A_COMMAND.sub(lambda labels: labels[1] + self._bare.sub(_PLACEHOLDER, labels[2]), line)
        # The rest of such a line may be about the person too: their files, or why they were left out.
        return f"{_PLACEHOLDER}\n" if self._anywhere.search(line) else line


def labels_with_rows_in(path: Path) -> set[str]:
    """Return the labels of all people whom one of our tables has a row about."""
    header, *rows = _rows(_read(path)) or [[]]
    person = _place(header, "participant_id")
    return {row[person].removeprefix("sub-") for row in rows if person is not None and person < len(row)}


def id_columns_in(path: Path) -> dict[str, str]:
    """Return the columns that an analysis's `columns.tsv` takes for IDs of people or families, with their roles."""
    rows = csv.DictReader(io.StringIO(_read(path), newline=""), delimiter="\t")
    roles = ("participant_id", *_FAMILY_COLUMNS)
    return {row["column"]: row["role"] for row in rows if row.get("role") in roles and row.get("column")}


def _spellings(label: str) -> str:
    """Return a pattern for a label in any letter case, with or without the separators that it has lost."""
    if label.isdecimal():
        return f"0*{int(label)}"  # a spreadsheet drops leading zeros
    return "(?i:" + r"(?:\\?[-_])?".join(map(re.escape, label)) + ")"


def _columns(names: Iterable[str]) -> re.Pattern:
    return _words(f"(?i:{re.escape(name)}|{_spellings(as_label(name) or name)})" for name in names)


def _words(patterns: Iterable[str]) -> re.Pattern:
    return re.compile(f"(?<![A-Za-z0-9+])(?:{'|'.join(patterns) or '(?!)'})(?![A-Za-z0-9+])")


def _whole_values(patterns: Iterable[str]) -> re.Pattern:
    """Return a pattern for words that are no part of a decimal number, or of a name such as ses-01 or P06-2."""
    return re.compile(rf"(?<![_.-]){_words(patterns).pattern}(?!\.\d*[1-9]|[_-](?!ses-)\w)")


def _split_markup(text: str, path: Path) -> list[str]:
    """Return a file's prose and its markup in turns. An attribute such as id="7" names nobody."""
    return _MARKUP.split(text) if path.suffix in (".html", ".svg") else [text]


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape") if path.is_file() else ""


def _rows(text: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text, newline=""), delimiter="\t"))


def _place(header: list[str], column: str) -> int | None:
    # A spreadsheet program may have put a byte order mark before the first name.
    return next((at for at, name in enumerate(header) if name.lstrip("\ufeff") == column), None)
