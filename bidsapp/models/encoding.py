"""A model's files hold its tree as JSON, and plain arrays. Loading runs no code from them.

A step is stored under its registry name with the attributes that it exports, so nothing depends on
scikit-learn's version or on where our classes live.
"""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from bidsapp.blocks import Block, Geometry
from bidsapp.blocks.base import GEOMETRIES
from bidsapp.blocks.registry import BLOCKS, image_specs, table_spec
from bidsapp.cohort.connectomes import Lengths
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.cohort.layout import Layout
from bidsapp.errors import InputError
from bidsapp.input_files import require_file
from bidsapp.learn.fitting import chain, steps_of
from bidsapp.recipes.registry import STEP_NAMES, STEPS
from bidsapp.store.files import read_json, replacing, write_json
from bidsapp.store.manifest import digest_of
from bidsapp.store.migrations import upgrade_model

MODEL_FORMAT = 3
READABLE_FORMATS = (1, 2, 3)
MAX_ARRAY_BYTES = 8_000_000_000
_COVARIATES = "covariates"  # what a covariate has in place of a spec's name


@dataclass
class Encoder:
    """Turns estimators and layouts into what JSON can hold, and gathers their `arrays`."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    _names: dict[int, str] = field(default_factory=dict)

    def encode(self, value: Any) -> Any:
        """Encode a fitted tree, a geometry, or any value within one."""
        if isinstance(value, Pipeline):
            return {"pipeline": [self.encode(step) for step in steps_of(value)]}
        if isinstance(value, BaseEstimator):
            state = {name.removesuffix("_"): self.encode(getattr(value, name)) for name in value.exported}
            return {"step": STEP_NAMES[type(value)], "state": state}
        if isinstance(value, Geometry):
            kind = {geometry: kind for kind, geometry in GEOMETRIES.items()}[type(value)]
            state = {item.name: self.encode(getattr(value, item.name)) for item in fields(cast(Any, value))}
            return {"geometry": kind, "state": state}
        if isinstance(value, np.ndarray):
            name = self._names.setdefault(id(value), f"array{len(self._names)}")
            self.arrays[name] = value
            return {"array": name}
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    def encode_layout(self, layout: Layout) -> dict[str, Any]:
        """Return the keys of model.json that describe the columns."""
        families = [*(block.spec.name for block in layout.features), *[_COVARIATES] * len(layout.covariates)]
        blocks = [
            {
                "name": block.name,
                "family": family,
                "columns": [block.columns.start, block.columns.stop],
                "geometry": self.encode(block.geometry),
                "scales_with_head_size": block.spec.scales_with_head_size,
            }
            for block, family in zip(layout.blocks, families, strict=True)
        ]
        return {
            "settings": layout.settings,
            "lengths": vars(layout.lengths),
            "blocks": blocks,
            "outside_baseline": list(layout.outside_baseline),
        }


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Rebuild the value that `Encoder.encode` was given."""
    match value:
        case {"pipeline": steps}:
            return chain([decode(step, arrays) for step in steps])
        case {"step": name, "state": state}:
            step = STEPS[name].estimator()
            for attribute in step.exported:
                setattr(step, attribute, decode(state[attribute.removesuffix("_")], arrays))
            return step
        case {"geometry": kind, "state": state}:
            return GEOMETRIES[kind](**{name: decode(item, arrays) for name, item in state.items()})
        case {"array": name}:
            return arrays[name]
        case list():
            return tuple(decode(item, arrays) for item in value)
    return value


def decode_layout(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> Layout:
    """Rebuild the layout that `Encoder.encode_layout` was given."""
    features = []
    covariates = {}
    known = BLOCKS | image_specs(content["settings"])
    for stored in content["blocks"]:
        name = stored["name"]
        family = stored["family"]
        columns = range(*stored["columns"])
        geometry = decode(stored["geometry"], arrays)
        if family == _COVARIATES:
            covariates[name] = Block(covariate_spec(name).block_spec, columns, geometry)
            continue
        spec = known.get(family) or table_spec(family)
        spec = replace(spec, scales_with_head_size=stored.get("scales_with_head_size", spec.scales_with_head_size))
        seed = name.removeprefix(f"{family}_") if spec.per_seed else ""
        features.append(Block(spec, columns, geometry, seed))
    outside_baseline = tuple(content["outside_baseline"])
    return Layout(tuple(features), covariates, content["settings"], Lengths(**content["lengths"]), outside_baseline)


def write_model_files(folder: Path, content: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    """Write arrays.npz, and then model.json. Return the digest of both, which model.json holds too."""
    with replacing(folder / "arrays.npz") as partial:
        np.savez_compressed(partial, allow_pickle=False, **arrays)
    content = {"format_version": MODEL_FORMAT, "arrays_digest": digest_of(folder / "arrays.npz"), **content}
    digest = _content_digest(content)
    write_json(folder / "model.json", content | {"digest": digest})
    return digest


def _content_digest(content: dict[str, Any]) -> str:
    """Return a digest of what a JSON file means, whatever the order of its keys and its spacing."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_model_files(folder: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Read model.json and arrays.npz, and check that they are unchanged and belong together."""
    remedy = "Give the folder of a saved model, such as group/auto/contrast-ADvsCN_model."
    content = read_json(require_file(folder / "model.json", remedy))
    if content.get("format_version") not in READABLE_FORMATS:
        raise InputError(f"{folder} has format version {content.get('format_version')}. Upgrade alzlearn to read it.")
    is_current = content["format_version"] == MODEL_FORMAT or "class_order" in content["card"]
    if is_current and content.get("digest") != _content_digest(
        {key: content[key] for key in content.keys() - {"digest"}}
    ):
        raise ValueError("model.json was changed after it was saved")
    with zipfile.ZipFile(require_file(folder / "arrays.npz", "Copy the model's whole folder.")) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_BYTES:
            raise ValueError("its arrays are larger than any real model's")
    try:
        with np.load(folder / "arrays.npz", allow_pickle=False) as archive:
            arrays = dict(archive)
    except (zlib.error, OSError) as error:  # a damaged index makes a seek fail
        raise ValueError(f"arrays.npz cannot be unpacked: {error}") from error

    if "arrays_digest" in content:
        belong_together = content["arrays_digest"] == digest_of(folder / "arrays.npz")
    else:
        belong_together = set(_array_names(content)) == set(arrays)
    if not belong_together:
        raise InputError(
            f"{folder / 'arrays.npz'} is not the one that was saved with model.json. Copy the model's whole folder "
            "again, or run its analysis again."
        )
    return content if is_current else upgrade_model(content, arrays), arrays


def _array_names(value: Any) -> Iterator[str]:
    match value:
        case {"array": str(name)}:
            yield name
        case dict():
            yield from _array_names(list(value.values()))
        case list():
            for item in value:
                yield from _array_names(item)
