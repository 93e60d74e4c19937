"""Connectome features from the written region series, cut to one length within each protocol."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.blocks import Edges
from bidsapp.cohort.visits import Visit
from bidsapp.derivatives.dataset import read_json
from bidsapp.derivatives.files import read_header, read_table
from bidsapp.derivatives.names import sidecar_of
from bidsapp.derivatives.records import Record
from bidsapp.errors import InputError
from bidsapp.inputs.atlas import load_atlas
from bidsapp.learn.tangent import tangent_input
from bidsapp.measures.averaging import mean_of_known
from bidsapp.measures.connectomes import common_length, correlation, shrunk_covariance
from bidsapp.measures.correlation import fisher_z
from bidsapp.measures.spatial import zscore
from bidsapp.measures.transfer import spectral_ratio, welch_gain
from bidsapp.settings import DEFAULT_ATLAS, DENOISING_PRESETS

_TRANSFER_FUNCTIONS = {"corrtf": spectral_ratio, "corrtf_welch": welch_gain}


@dataclass(frozen=True)
class SeriesFile:
    path: Path
    length: int  # retained volumes to use
    tr: float | None
    band: tuple[float, float]


@dataclass(frozen=True)
class Lengths:
    """How many retained volumes a connectome uses.

    Patients move more and so keep fewer volumes, which a connectome's noise would give away. A saved model
    can meet a new protocol: its runs are cut to `share` of their volumes, the least that training used.
    That evens out censoring, and no person's score depends on who else is scored.
    """

    by_protocol: dict[str, int] = field(default_factory=dict)
    share: float = 1.0

    @classmethod
    def of(cls, visits: list[Visit], covariates: pd.DataFrame) -> "Lengths":
        runs: dict[str, list[Record]] = {}
        for visit, site in zip(visits, covariates.get("site", [None] * len(visits)), strict=True):
            for run in _with_series(visit):
                runs.setdefault(_protocol(run, site), []).append(run)
        lengths = {name: common_length(_counts(own, "retained_volumes")) for name, own in sorted(runs.items())}
        shares = [lengths[name] / float(_counts(own, "volumes").max()) for name, own in runs.items()]
        return cls(lengths, min(shares, default=1.0))

    def for_run(self, run: Record, site: str | None) -> int:
        return self.by_protocol.get(_protocol(run, site)) or round(self.share * _counts([run], "volumes")[0])


def series_files(visit: Visit, site: str | None, lengths: Lengths) -> list[SeriesFile]:
    files = []
    for run in _with_series(visit):
        # Another tool's band is not known; ours lies within the usual ones.
        low, high = run.settings.get("denoising", {}).get("band", DENOISING_PRESETS["default"].band)
        path, tr = visit.root / run.files["timeseries"], run.acquisition["repetition_time"]
        files.append(SeriesFile(path, lengths.for_run(run, site), tr, (low, high)))
    return files


def edges_of(visits: list[Visit], family: str) -> Edges:
    """Regions are matched by name, so a file that lacks one or orders them differently shifts nothing."""
    paths = [path for visit in visits for path in visit.files("timeseries")]
    headers = sorted({tuple(read_header(path)) for path in paths}, key=lambda header: (-len(header), header))
    regions = tuple(dict.fromkeys(name for header in headers for name in header))
    return Edges(regions, _centres(regions, paths[0]), directed=family in _TRANSFER_FUNCTIONS)


def connectome_features(files: list[SeriesFile], blocks: dict[str, Edges]) -> dict[str, np.ndarray]:
    """One visit's columns for each block, averaged over its runs."""
    regions = list(next(iter(blocks.values())).regions)
    runs = [_cut(read_table(file.path).reindex(columns=regions).to_numpy(dtype=float), file.length) for file in files]
    retained = [series[np.isfinite(series).any(axis=1)] for series in runs]
    features = {}
    for family, edges in blocks.items():
        if family == "tangent":
            # Over the regions that all runs have: a mean with other gaps in each need not be positive definite.
            features[family] = tangent_input(np.mean([shrunk_covariance(series) for series in retained], axis=0))
        elif family == "correlation":
            features[family] = mean_of_known([fisher_z(correlation(series)[edges.pairs]) for series in retained])
        else:
            gains = [_transfer(family, series, file)[edges.pairs] for series, file in zip(runs, files, strict=True)]
            features[family] = mean_of_known([zscore(gain) for gain in gains])
    return features


def _transfer(family: str, series: np.ndarray, file: SeriesFile) -> np.ndarray:
    if file.tr is None:
        raise InputError(
            f"{family} needs the repetition time of {file.path.name}. Add RepetitionTime to the JSON sidecar of "
            "its source, and run the participant level again."
        )
    return _TRANSFER_FUNCTIONS[family](series, file.tr, file.band)


def _cut(series: np.ndarray, length: int) -> np.ndarray:
    retained = np.flatnonzero(np.isfinite(series).any(axis=1))[:length]
    return series[retained[0] : retained[-1] + 1]


def _counts(runs: list[Record], measure: str) -> np.ndarray:
    return np.array([run.quality[measure] for run in runs])


def _with_series(visit: Visit) -> list[Record]:
    return [run for run in visit.runs if "timeseries" in run.files]


def _protocol(run: Record, site: str | None) -> str:
    tr = run.acquisition["repetition_time"]
    parts = (site if isinstance(site, str) else "", f"{tr:.2f}" if tr else "", run.entities.get("acq", ""))
    return "|".join(parts)


def _centres(regions: tuple[str, ...], path: Path) -> np.ndarray | None:
    if stored := read_json(sidecar_of(path)).get("Centres"):
        return np.array([centre or [np.nan] * 3 for centre in stored])
    aal = load_atlas(DEFAULT_ATLAS, 3.0)
    return aal.centres[[aal.regions.index(name) for name in regions]] if set(regions) <= set(aal.regions) else None
