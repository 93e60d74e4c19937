"""What the sources of fMRI share: the limits that a run must meet, and the maps and region series that it gives."""

from abc import abstractmethod
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bidsapp.blocks import BlockSpec, Voxels
from bidsapp.blocks.registry import specs_of_kind
from bidsapp.measures.connectomes import correlation, usable_regions
from bidsapp.measures.spatial import smooth, zscore
from bidsapp.settings import DEFAULT_ATLAS, UNNAMED_ATLAS, ParticipantSettings
from bidsapp.sources.base import PEOPLE_TO_LOOK_AT, Scan, Source
from bidsapp.sources.output import ScanOutput
from bidsapp.sources.search import is_resting_state
from bidsapp.sources.valid_values import Excluded
from bidsapp.store.names import as_label, for_output, stem
from bidsapp.store.records import Record, read_records
from bidsapp.wording import in_words

MAX_CENSORED_SHARE = 0.3
MIN_MINUTES = 3
MIN_DEGREES_OF_FREEDOM = 15
MAX_MEDIAN_CORRELATION = 0.99


class FunctionalSource(Source):
    """A source of fMRI runs offers every registered map and connectome that has a `compute`."""

    datatype = "func"
    has_runs = True
    acquisition = "fMRI"

    def measures(self) -> list[str]:
        return [spec.name for spec in (*map_specs(), *connectome_specs())]

    def was_removed(self, record: Record, current: list[Scan], settings: ParticipantSettings) -> bool:
        # A run of another task, space or denoising was merely not asked for this time.
        choices = ("ses", "task", "space", "desc")
        return any(all(scan.entities.get(key) == record.entities.get(key) for key in choices) for scan in current)

    def blocks_of(self, record: Record) -> set[str]:
        # Connectomes are computed at the group level, so stored series also serve those that were added later.
        connectomes = connectome_specs() if "timeseries" in record.files else []
        return {*record.blocks, *(spec.name for spec in connectomes)}

    def decisive_settings(self, record: Record, specs: list[BlockSpec]) -> dict[str, Any]:
        task = record.entities.get("task", "")
        settings: dict[str, Any] = {"source": self.kind, "task": "rest" if not task or is_resting_state(task) else task}
        settings |= record.settings
        denoising = settings.pop("denoising", {})
        settings |= {f"denoising_{name}": value for name, value in denoising.items()}
        if "denoising_fwhm" in settings:
            settings["fwhm"] = settings.pop("denoising_fwhm")

        unused = []
        if not any(spec.per_seed for spec in specs):
            unused += ["seeds", "seeds_checksum"]
        if not any(spec.geometry.is_connectome for spec in specs):
            unused += ["atlas", "atlas_checksum"]
        return {name: value for name, value in settings.items() if name not in unused}

    def methods_sentences(self, settings: dict[str, Any], specs: list[BlockSpec]) -> list[str]:
        maps = [spec for spec in specs if spec.geometry.is_map]
        connectomes = [spec for spec in specs if spec.geometry.is_connectome]
        sentences = self.denoising_sentences(settings, specs)
        if maps:
            sentences += _map_sentences(settings, maps)
        if connectomes:
            sentences.append(_connectome_sentence(settings, connectomes))
        return sentences

    @abstractmethod
    def denoising_sentences(self, settings: dict[str, Any], specs: list[BlockSpec]) -> list[str]:
        """Return the part of `methods_sentences` that says how the runs were cleaned."""

    def scan_title(self, record: Record) -> str:
        return "fMRI"


def named_for_output(scans: list[Scan], label: str, settings: ParticipantSettings) -> list[Scan]:
    """Give one person's runs the entities of our own names, in place of the tool's.

    A run whose stored record spells them otherwise keeps that record, so that it stays one run.
    """
    # Of two records of one run, the one in use comes last.
    records = sorted(read_records(settings.output_dir, label), key=lambda record: record.status == "done")
    stored = {stem(for_output(record.entities)): record.entities for record in records}
    named = []
    for scan in scans:
        entities = for_output(scan.entities)
        named.append(replace(scan, entities=stored.get(stem(entities), entities)))
    return named


def some_functional_files(folder: Path) -> list[Path]:
    """Return the functional files of enough people to recognise a tool's folder by."""
    people = islice(folder.glob("sub-*/"), PEOPLE_TO_LOOK_AT)
    return [path for person in people for path in person.glob("**/func/sub-*")]


def _map_sentences(settings: dict[str, Any], maps: list[BlockSpec]) -> list[str]:
    has_seeds = any(spec.per_seed for spec in maps)
    steps = []
    if not all(spec.per_seed for spec in maps):
        steps.append("z-scored within grey matter" + (" (except seed maps)" if has_seeds else ""))
    steps.append(f"smoothed by {settings['fwhm']:g} mm FWHM" if settings["fwhm"] else "not smoothed")
    phrases = in_words(spec.phrase for spec in maps)
    sentences = [f"Maps of {phrases} on a {settings['voxel_size']:g} mm grid were {in_words(steps)}."]
    if has_seeds:
        seeds = settings["seeds"]
        sentences.append(f"The {'seed was' if len(seeds) == 1 else 'seeds were'} {in_words(seeds)}.")
    return sentences


def _connectome_sentence(settings: dict[str, Any], connectomes: list[BlockSpec]) -> str:
    citation = " (Tzourio-Mazoyer 2002)" if settings["atlas"] == DEFAULT_ATLAS else ""
    phrases = in_words(spec.phrase for spec in connectomes)
    atlas = "an unnamed atlas" if settings["atlas"] == UNNAMED_ATLAS else f"the atlas {settings['atlas']}{citation}"
    return f"Series of the regions of {atlas} gave {phrases}."


def volume_counts(retained: np.ndarray, tr: float | None) -> dict[str, float | None]:
    """Return the quality measures of a run's length, and of how much is left after censoring."""
    kept = int(retained.sum())
    return {
        "volumes": len(retained),
        "retained_volumes": kept,
        "retained_minutes": kept * tr / 60 if tr else None,
    }


def motion_summary(displacement: np.ndarray) -> dict[str, float | None]:
    """Return the mean and the largest framewise displacement, in mm."""
    known = displacement[np.isfinite(displacement)]
    return {"mean_fd": float(known.mean()), "max_fd": float(known.max())} if len(known) else {}


def check_length(retained: np.ndarray, tr: float | None) -> None:
    """Raise `Excluded` if too much of a run is censored, or too little remains."""
    kept = int(retained.sum())
    censored = len(retained) - kept
    if censored > MAX_CENSORED_SHARE * len(retained):
        raise Excluded(
            f"{censored} of {len(retained)} volumes ({censored / len(retained):.1%}) are censored for motion; "
            f"the limit is {MAX_CENSORED_SHARE:.0%}"
        )
    if tr and kept * tr < MIN_MINUTES * 60:
        raise Excluded(f"{kept} volumes ({kept * tr:.0f} s) remain; {MIN_MINUTES} minutes are needed")
    if kept <= MIN_DEGREES_OF_FREEDOM:
        raise Excluded(f"{kept} volumes remain; {MIN_DEGREES_OF_FREEDOM} degrees of freedom are needed")


def empty_volumes(is_empty: np.ndarray) -> str:
    """Say how many of a run's volumes have no signal."""
    return f"{is_empty.sum()} of its {len(is_empty)} volumes are empty"


def median_correlation(matrix: np.ndarray) -> float | None:
    """Return the median over all pairs of regions with data in a correlation matrix, or None if there is no pair."""
    pairs = matrix[np.tril_indices(len(matrix), k=-1)]
    known = pairs[np.isfinite(pairs)]
    return float(np.median(known)) if len(known) else None


def why_too_alike(median: float | None) -> str | None:
    """Return why a run with this `median_correlation` cannot be right, or None if it can."""
    if median is None or median <= MAX_MEDIAN_CORRELATION:
        return None
    return (
        f"the median correlation between its regions is {median:.3f}, over the limit of {MAX_MEDIAN_CORRELATION}; "
        "look for empty or damaged volumes"
    )


def map_specs() -> list[BlockSpec]:
    """Return the registered maps that are computed from a run's voxels."""
    return [spec for spec in specs_of_kind("voxels") if spec.compute]


def connectome_specs() -> list[BlockSpec]:
    """Return the registered connectomes that are computed from a run's region series."""
    return [spec for spec in specs_of_kind("edges") if spec.compute]


def wants_connectomes(measures: list[str]) -> bool:
    """Return whether any of these measures needs the region series."""
    return any(spec.name in measures for spec in connectome_specs())


def write_motion(output: ScanOutput, displacement: np.ndarray, retained: np.ndarray) -> None:
    """Write each volume's framewise displacement, in mm, and whether it is retained."""
    output.table(
        "motion",
        "",
        "motion",
        pd.DataFrame({"framewise_displacement": displacement, "retained": retained.astype(int)}),
        Description="One row per volume, after those dropped at the start.",
        Units={"framewise_displacement": "mm"},
    )


def write_map(output: ScanOutput, spec: BlockSpec, values: np.ndarray, voxels: Voxels, seed: str = "") -> None:
    """Z-score `values` (n_voxels,) unless they are a seed's, smooth them by `voxels.fwhm`, and write the image."""
    volume = voxels.volume(values if spec.per_seed else zscore(values))
    if voxels.fwhm:
        volume = smooth(volume, voxels.fwhm / voxels.voxel_size[0])
    output.record.blocks = sorted({*output.record.blocks, spec.name})
    statistic = f"stat-{as_label(spec.name)}"
    output.image(
        spec.map_name(seed),
        f"label-{seed}_{statistic}" if seed else statistic,
        "boldmap",
        volume,
        voxels.affine,
        Description=f"{spec.description or spec.title}. NaN marks voxels without a value.",
        Units=spec.units,
    )


def write_regions(output: ScanOutput, atlas: str, series: pd.DataFrame, **metadata: Any) -> None:
    """Write `series` (n_volumes, n_regions), which is NaN in censored volumes, and its correlation matrix."""
    values = series.to_numpy(dtype=np.float32, copy=True)
    retained = np.isfinite(values).any(axis=1)
    usable = usable_regions(values[retained])
    values[:, ~usable] = np.nan
    correlations = correlation(values[retained])
    median = median_correlation(correlations)
    output.record.quality |= {"region_coverage": float(usable.mean()), "median_correlation": median}
    reason = why_too_alike(median)
    if reason:
        raise Excluded(reason)
    output.record.blocks += [spec.name for spec in connectome_specs()]
    output.table(
        "timeseries",
        f"seg-{atlas}_stat-mean",
        "timeseries",
        pd.DataFrame(values, columns=series.columns),
        Description="Each region's mean series, as it is analysed. Censored volumes and regions without data are n/a.",
        Units="as the source",
        **metadata,
    )
    matrix = pd.DataFrame(correlations.astype(np.float32), columns=series.columns)
    matrix.insert(0, "Node", series.columns, allow_duplicates=True)
    output.table(
        "relmat",
        f"seg-{atlas}_stat-pearsoncorrelation",
        "relmat",
        matrix,
        Description="Correlations between regions over all retained volumes.",
        Units="Pearson r",
    )
