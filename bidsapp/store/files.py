"""Reading and writing our files. A write is atomic: a file has its whole new content, or is as it was."""

import csv
import io
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip

from bidsapp.errors import InputError, naming
from bidsapp.store import FORMAT_VERSION
from bidsapp.store.names import sidecar_of

Image: TypeAlias = nib.Nifti1Image | nib.GiftiImage

MISSING = "n/a"
_PARTIAL = ".partial"
# Spreadsheets run cells that begin so as formulas. A leading apostrophe keeps them text.
_FORMULA = re.compile(r"^(?='*[=+\-@\t\r])")
_ESCAPED = re.compile(r"^'(?='*[=+\-@\t\r])")
_ANSWERS = ("truth", "predicted")  # names of classes, or numbers
_NAME_COLUMNS = (
    *("participant_id", "session_id", "contrast", "model", "label", *_ANSWERS, "class", "site"),
    *("block", "feature", "region", "level", "reference", "variant", "summary", "far_in", "label_id", "label_text"),
    *("group", "gap_group", "outcome", "trait", "call", "call_at_sensitivity", "call_at_specificity"),
    *("model_title", "region_1", "region_2", "grouping", "term", "unit", "note"),
    *("prediction_set", "flagged_for", "withheld", "score_of"),
)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_PARTIAL}-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        with naming(path):
            yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_partial(path: Path, name: str | None = None) -> bool:
    """Return whether `replacing` made this file, and if `name` is given, for a file of that name."""
    match = re.fullmatch(rf"{re.escape(_PARTIAL)}-[0-9a-f]{{8}}-(.+)", path.name)
    return match is not None and name in (None, match[1])


def files_in(folder: Path) -> list[str]:
    """Return the paths of all files in a folder, at any depth, relative to it."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def remove_files(paths: Iterable[Path], top: Path) -> None:
    """Delete files, and the folders below `top` that this leaves empty."""
    for path in paths:
        path.unlink(missing_ok=True)
        for folder in path.parents:
            if folder == top or folder.is_symlink() or any(folder.iterdir()):
                break
            folder.rmdir()


def remove_partial_files(folder: Path, pattern: str) -> None:
    """Delete what a killed process left of the files that match. Nobody else may be writing those now."""
    for path in folder.glob(f"{_PARTIAL}-*-{pattern}"):
        path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write the bytes atomically."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def array_bytes(array: np.ndarray) -> bytes:
    """Return the content of a .npy file. If numpy wrote the file, its error would not say that a disk is full."""
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def write_text(path: Path, text: str) -> None:
    """Write the text atomically, as UTF-8."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file, and raise `InputError` for anything else."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Mend it or fetch it again.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold a JSON object, in braces.")
    return content


def json_text(content: Mapping[str, Any]) -> str:
    """Return the content as indented JSON, which may hold no NaN."""
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write a JSON file atomically."""
    write_text(path, json_text(content))


def sidecar_text(metadata: Mapping[str, Any]) -> str:
    """Return the text of a sidecar, which states the format version beside the metadata."""
    return json_text({**metadata, "FormatVersion": FORMAT_VERSION})


def write_sidecar(data_path: Path, metadata: Mapping[str, Any]) -> None:
    """Write the JSON file that describes a data file."""
    write_text(sidecar_of(data_path), sidecar_text(metadata))


def is_sidecar(path: Path) -> bool:
    """Return whether `write_sidecar` wrote this file."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(content, dict) and {"FormatVersion", "Sources"} <= content.keys()


def write_table(path: Path, table: pd.DataFrame, metadata: Mapping[str, Any]) -> None:
    """Write a TSV file and its sidecar."""
    text = table_text(table)
    write_sidecar(path, metadata)
    write_text(path, text)


def table_text(table: pd.DataFrame) -> str:
    """Return a table as TSV, in which no cell is a formula to a spreadsheet."""
    # float32 prints as few digits as identify it, which is all that it knows.
    return _edit_text(table, _FORMULA, "'").to_csv(sep="\t", index=False, na_rep=MISSING, lineterminator="\n")


def read_table(path: Path, *, answers_are_numbers: bool = False) -> pd.DataFrame:
    """Read one of our tables. Its truths and predictions are names of classes, unless they are said to be numbers."""
    table = pd.read_csv(
        path,
        sep="\t",
        na_values=[MISSING],
        keep_default_na=False,
        skip_blank_lines=False,
        dtype=dict.fromkeys(_NAME_COLUMNS, str) | dict.fromkeys(_ANSWERS, float if answers_are_numbers else str),
    )
    return _edit_text(table, _ESCAPED, "")


def as_stored(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the index and the types that `read_table` would give it."""
    names = {
        name: "str" for name in _NAME_COLUMNS if name in table and not (name in _ANSWERS and table[name].dtype == float)
    }
    return table.astype(names).infer_objects().reset_index(drop=True)


def read_header(path: Path) -> list[str]:
    """Return a table's column names, without reading its rows."""
    with path.open(encoding="utf-8", newline="") as file:
        return [_ESCAPED.sub("", name) for name in next(csv.reader(file, delimiter="\t"))]


def volume_image(volume: np.ndarray, affine: np.ndarray) -> nib.Nifti1Image:
    """Return a volume as an image in MNI space. `affine` maps voxel indices to mm."""
    image = nib.Nifti1Image(volume, affine)
    image.set_sform(affine, "mni")
    image.set_qform(affine, "mni")
    image.header.set_xyzt_units("mm")
    return image


def surface_image(values: np.ndarray, hemisphere: str, labels: list[str] | None = None) -> nib.GiftiImage:
    """Return an image of one value per vertex of "lh" or "rh". With `labels`, values index that list or are -1."""
    structure = {"AnatomicalStructurePrimary": "CortexLeft" if hemisphere == "lh" else "CortexRight"}
    image = nib.GiftiImage(meta=nib.gifti.GiftiMetaData(structure))
    dtype, intent = ("int32", "label") if labels else ("float32", "shape")
    image.add_gifti_data_array(nib.gifti.GiftiDataArray(values.astype(dtype), intent))
    for key, name in enumerate(labels or []):
        image.labeltable.labels.append(nib.gifti.GiftiLabel(key))
        image.labeltable.labels[-1].label = name
    return image


def save_image(path: Path, image: Image, metadata: Mapping[str, Any]) -> None:
    """Write a volume or a surface map, and its sidecar."""
    write_sidecar(path, metadata)
    content = image.to_bytes()
    # ISA-L is several times as fast as zlib. Without a time, the same image gives the same file.
    write_bytes(path, igzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def write_image(path: Path, volume: np.ndarray, affine: np.ndarray, metadata: Mapping[str, Any]) -> None:
    """Write a volume in MNI space, and its sidecar."""
    save_image(path, volume_image(volume, affine), metadata)


def write_surface(
    path: Path, values: np.ndarray, hemisphere: str, metadata: Mapping[str, Any], labels: list[str] | None = None
) -> None:
    """Write values on a hemisphere, as `surface_image` takes them, and their sidecar."""
    save_image(path, surface_image(values, hemisphere, labels), metadata)


def read_volume(path: Path) -> np.ndarray:
    """Return the values of an image's voxels."""
    return np.asarray(nib.load(path).dataobj)


def read_surface(path: Path) -> np.ndarray:
    """Return each vertex's value, or for a label file the name of its region."""
    image = nib.load(path)
    values = image.darrays[0].data
    names = image.labeltable.get_labels_as_dict()
    return np.array([names.get(key, "unknown") for key in values.tolist()]) if names else values


def _edit_text(table: pd.DataFrame, pattern: re.Pattern, replacement: str) -> pd.DataFrame:
    def edit(cell: object) -> object:
        return pattern.sub(replacement, cell) if isinstance(cell, str) else cell

    edited = table.rename(columns=edit)
    for name, dtype in edited.dtypes.items():
        # A long column has few different texts, and seldom one to edit.
        if dtype.kind == "O" and any(edit(cell) != cell for cell in edited[name].dropna().unique()):
            edited[name] = edited[name].map(edit).astype(dtype)
    return edited
