"""Everything that reads or tidies files as earlier versions stored them."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError

from bidsapp.store.files import files_in, is_partial, is_sidecar, read_json
from bidsapp.store.manifest import OUTDATED, Manifest, digest_of
from bidsapp.store.names import FIGURES_FOLDER, PEOPLE_FOLDER, PERSON_PAGE, REPORT, TRIPOD_FILE, sidecar_of

_TABLES = (
    "metrics|predictions|exclusions|cohort|demographics|findings|differences|subgroups|spread|repeats|calibration"
    "|prevalence|fits|variants|null|matching|models|tripod|analyses|settings"
    "|contrast-[^_/]+_(weights|selection|edges|networks|regions|clusters)"
    "|contributions|connections|norms|flags|visits|survival|gaps|slopes|benefit|calls|errors|traits|learning|columns"
    "|transfer|coefficients|risks|ages|enrichment"
)
# Version 0.1.0 wrote these figures as PNG alone, with no sidecar.
_FIGURES = (
    "roc|null|calibration|spread|features|weights|selection|selectionranks|sizes|surfaces|(model-[^_]+_)?confusion"
    "|desc-[^_]*_(roc|weights|edges|groups)|stat-[^_]+_(maps|regions)"
)
_WITH_SIDECAR = re.compile(
    rf"({_TABLES})\.(tsv|json)|(contrast|{PEOPLE_FOLDER}/sub)-[^/]+_statmap\.(nii\.gz|shape\.gii|json)"
)
_WITHOUT_SIDECAR = re.compile(
    rf"analysis\.json|recipe\.toml|(methods|results)\.md|references\.bib|headlines\.json|\.report\.html"
    rf"|figures/(flow|contrast-[^_/]+_({_FIGURES}))\.png|figures/contrast-[^/]+_viewer\.html"
    rf"|contrast-[^_/]+_model/(model\.json|arrays\.npz|README\.md)|{PERSON_PAGE.pattern}"
    r"|contrast-[^_/]+_model_people\.(tsv|json)"
)
_FIGURE_SUFFIXES = (".svg", ".png", ".tsv", ".json")
_MADE_FOR_EDITING = (".md", ".toml", ".bib", ".svg", TRIPOD_FILE, REPORT)
_SLOT = re.compile(rb"(<!--slot \w+-->).*?(<!--end of slot-->)", re.DOTALL)


def id_digest(name: str) -> str:
    """Return what the cards of formats 1 and 2 store in place of a person's or a family's ID."""
    return hashlib.sha256(name.encode()).hexdigest()[:20]


def upgrade_model(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Return the content of a model.json of format 1 or 2 as format 3 has it, and add to its `arrays`.

    The digests of IDs leave the card, for the rows of the record that lies beside a model's folder.
    """
    card = content["card"]
    people = [(digest, "", "training", "") for digest in card["training_ids"]]
    people += [("", digest, "training", "") for digest in card.get("training_families", [])]
    if content["model"].get("step") == "martingale_risk":
        content = content | {"model": _with_risk_model(content["model"], arrays)}
    return {"covariances": {}, "norms": {}, "outside_baseline": [], **content, "shifts": [], "people": people}


def _with_risk_model(model: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Put a slope and a hazard into the fields of a `RiskModel`. It has no covariates, and its errors are unknown."""
    state = model["state"]
    hazard = arrays[state["hazard"]["array"]]
    # The training people's rate was not stored, so that of normal scores stands in.
    scores, weights = np.polynomial.hermite_e.hermegauss(21)
    incidence = np.average(-np.expm1(-np.outer(np.exp(state["slope"] * scores), hazard)), axis=0, weights=weights)
    fields = {
        "means": np.zeros(0),
        "gains": np.zeros(0),
        "coefficients": np.array([[state["slope"]], [0]]),
        "covariances": np.full((2, 1, 1), np.nan),
        "centres": np.zeros((2, 1)),
        "hazards": np.array([hazard, 0 * hazard]),
        "variances": np.zeros((2, len(hazard))),
        "incidence": incidence,
    }
    arrays.update(fields)
    risk_model = [*({"array": name} for name in fields), 0.0]
    return model | {"state": state | {"covariate_columns": [], "risk_model": risk_model}}


def upgrade_card(card: dict[str, Any]) -> dict[str, Any]:
    """Return a model's card, which an applied analysis stores too, as format 3 has it."""
    if "class_order" in card:
        return card
    # Format 1 names only the classes and the sites. Neither format says which site had which scanner.
    question = card.get("question") or {"kind": "classes", "labels": {name: [name] for name in card["classes"]}}
    sites = list(card["cohort"].get("site") or ())
    acquisition = {
        name: levels for name, levels in (card["cohort"].get("acquisition") or {"site": sites}).items() if levels
    }
    cohort = card["cohort"] | {"acquisition": acquisition, "by_site": dict.fromkeys(sites, acquisition)}
    # The order of the keys may have been changed since, but the contrast's text keeps that of the classes.
    order = list(card["classes"])
    if question["kind"] == "classes":
        order = next(_orders(order, card["contrast"]))
    return card | {"question": question, "cohort": cohort, "class_order": order}


def _orders(names: list[str], text: str) -> Iterator[list[str]]:
    """Yield the orders in which these names, joined by colons, give the text. A name may itself hold a colon."""
    if names == [text]:
        yield names
    for name in names:
        if text.startswith(f"{name}:"):
            rest = [other for other in names if other != name]
            yield from ([name, *order] for order in _orders(rest, text.removeprefix(f"{name}:")))


def remove_receipts(root: Path) -> None:
    """Delete the receipts that version 0.2.0 kept of finished commands. They can name people."""
    for path in root.glob("logs/.receipt-" + "[0-9a-f]" * 16):
        path.unlink(missing_ok=True)


def upgrade_analysis_manifest(manifest: Manifest) -> Manifest:
    """Return an analysis's manifest as this version would have it.

    Version 0.1.0 wrote none, and one can get lost. Our files are then known by their names. Nothing tells whether the
    user edited them, so those that are made for editing get no digest, and are kept when the analysis is replaced.
    """
    if not manifest.digests:
        names = recognised_files(manifest.path.parent)
        digests = manifest.listing([*names, REPORT] if names else []).digests
        digests = {name: "" if name.endswith(_MADE_FOR_EDITING) else digest for name, digest in digests.items()}
        return replace(manifest, digests=digests, fingerprint=OUTDATED)

    # Version 0.2.0 rewrote slots in finished reports, and left these out of a report's digest.
    report = manifest.locate(REPORT)
    recorded = manifest.digests.get(REPORT, "")
    if recorded.startswith("sha256") and report.is_file():
        without_slots = _SLOT.sub(rb"\1\2", report.read_bytes())
        if recorded.endswith(hashlib.sha256(without_slots).hexdigest()):
            return replace(manifest, digests={**manifest.digests, REPORT: digest_of(report)})
    return manifest


def recognised_files(folder: Path) -> set[str]:
    """Return the files in an analysis's folder that have our names and, where we write one, our sidecar."""
    names = files_in(folder)
    described = {name for name in names if _WITH_SIDECAR.fullmatch(name) and is_sidecar(sidecar_of(folder / name))}
    if not described:
        return set()
    plain = {name for name in names if _WITHOUT_SIDECAR.fullmatch(name) or is_partial(folder / name)}
    return described | plain | {name for name in names if _is_part_of_figure(folder / name, folder)}


def _is_part_of_figure(path: Path, folder: Path) -> bool:
    # A figure's sidecar holds its name, so a user's copy under another name is not taken for ours.
    sidecar = path.with_suffix(".json")
    if path.parent != folder / FIGURES_FOLDER or path.suffix not in _FIGURE_SUFFIXES or not is_sidecar(sidecar):
        return False
    return read_json(sidecar).get("Figure") == path.stem


def looks_whole(path: Path) -> bool:
    """Return whether a file of version 0.1.0, which has no digest, ends as a whole file of its kind does."""
    try:
        if path.suffix == ".npy":
            return np.load(path, mmap_mode="r").size > 0
        with path.open("rb") as file:
            file.seek(-16, os.SEEK_END)
            ending = file.read()
        if path.name.endswith(".nii.gz"):
            voxels = nib.load(path).dataobj
            # A gzip file ends with the size of its content.
            size = voxels.offset + np.prod(voxels.shape) * voxels.dtype.itemsize
            return int.from_bytes(ending[-4:], "little") == size
    except (OSError, EOFError, ValueError, ImageFileError):
        return False
    return ending.rstrip().endswith(b"</GIFTI>") if path.suffix == ".gii" else ending.endswith(b"\n")
