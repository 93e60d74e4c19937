"""A saved model: its tree as JSON, and plain arrays. Loading runs no code from the files.

A step is stored under its registry name with the attributes that it exports, so nothing depends on
scikit-learn's version or on where our classes live.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from bidsapp.blocks import Block, Edges, Geometry, Variables, Voxels
from bidsapp.cohort.connectomes import Lengths
from bidsapp.cohort.features import Layout
from bidsapp.derivatives.dataset import read_json
from bidsapp.derivatives.files import replacing, write_json
from bidsapp.errors import InputError
from bidsapp.inputs.sources import require_file
from bidsapp.learn.fitting import chain, steps_of
from bidsapp.recipes.registry import STEPS

MODEL_FORMAT = 1
MAX_ARRAY_BYTES = 8_000_000_000
_NAMES = {entry.estimator: name for name, entry in STEPS.items()}
_GEOMETRIES: dict[str, Any] = {"voxels": Voxels, "edges": Edges, "variables": Variables}


@dataclass(frozen=True)
class SavedModel:
    """`typical` maps each block to the pipeline that standardises it; `card` is what the model's card says."""

    estimator: BaseEstimator
    layout: Layout
    typical: dict[str, BaseEstimator]
    card: dict[str, Any]


def encode_model(model: SavedModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}
    stored: dict[int, str] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Pipeline):
            return {"pipeline": [encode(step) for step in steps_of(value)]}
        if isinstance(value, BaseEstimator):
            state = {name.removesuffix("_"): encode(getattr(value, name)) for name in value.exported}
            return {"step": _NAMES[type(value)], "state": state}
        if isinstance(value, Geometry):
            kind = next(name for name, kind in _GEOMETRIES.items() if isinstance(value, kind))
            return {"geometry": kind, "state": {name: encode(item) for name, item in vars(value).items()}}
        if isinstance(value, np.ndarray):
            name = stored.setdefault(id(value), f"array{len(stored)}")
            arrays[name] = value
            return {"array": name}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    blocks = [
        {
            "name": b.name,
            "family": b.family,
            "columns": [b.columns.start, b.columns.stop],
            "geometry": encode(b.geometry),
        }
        for b in model.layout.blocks
    ]
    content = {
        "format_version": MODEL_FORMAT,
        "card": model.card,
        "settings": model.layout.settings,
        "lengths": vars(model.layout.lengths),
        "blocks": blocks,
        "model": encode(model.estimator),
        "typical": {name: encode(steps) for name, steps in model.typical.items()},
    }
    return content, arrays


def save_model(folder: Path, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    with replacing(folder / "arrays.npz") as partial:
        np.savez_compressed(partial, allow_pickle=False, **arrays)
    write_json(folder / "model.json", content)


def load_model(path: Path) -> SavedModel:
    folder = path.parent if path.name == "model.json" else path
    remedy = "Give --apply-model a folder such as group/auto/contrast-ADvsCN_model."
    content = read_json(require_file(folder / "model.json", remedy))
    if content.get("format_version") != MODEL_FORMAT:
        raise InputError(f"{folder} has format version {content.get('format_version')}. Upgrade alzlearn to read it.")
    try:
        with zipfile.ZipFile(require_file(folder / "arrays.npz", "Copy the model's whole folder.")) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_BYTES:
                raise ValueError("its arrays are larger than any real model's")
        with np.load(folder / "arrays.npz", allow_pickle=False) as archive:
            arrays = dict(archive)
        blocks = tuple(
            Block(block["name"], block["family"], range(*block["columns"]), _decode(block["geometry"], arrays))
            for block in content["blocks"]
        )
        return SavedModel(
            _decode(content["model"], arrays),
            Layout(blocks, content["settings"], Lengths(**content["lengths"])),
            {name: _decode(steps, arrays) for name, steps in content["typical"].items()},
            content["card"],
        )
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The model in {folder} is damaged ({type(error).__name__}: {error}). Copy it again."
        ) from error


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case {"pipeline": steps}:
            return chain([_decode(step, arrays) for step in steps])
        case {"step": name, "state": state}:
            step = STEPS[name].estimator()
            for attribute in step.exported:
                setattr(step, attribute, _decode(state[attribute.removesuffix("_")], arrays))
            return step
        case {"geometry": kind, "state": state}:
            return _GEOMETRIES[kind](**{name: _decode(item, arrays) for name, item in state.items()})
        case {"array": name}:
            return arrays[name]
        case list():
            return tuple(_decode(item, arrays) for item in value)
    return value
