"""Comparing each scan's quality with that of the other scans of its kind. No label is seen."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.clinical.freesurfer_names import HEAD_SIZE
from bidsapp.measures.across_scans import likeness, robust_sd, sidedness
from bidsapp.sources import source_of
from bidsapp.sources.images.normalised import LEVEL
from bidsapp.sources.output import THUMBNAIL
from bidsapp.sources.quality import Fault, Judgement, Topic, Verdict, judge_scan, where_cut_off
from bidsapp.store.files import MISSING
from bidsapp.store.records import Record

# These keys of `Record.quality` only serve the judgement's reasons.
EVIDENCE = (
    *("cut_off_above", "gain_if_shifted", "gain_if_flipped_front_back", "gain_if_flipped_up_down"),
    *("doubtful_overlap", "empty_regions", "impossible_head_size"),
)

_MOST_REGIONS = 120  # of a connectome, evenly spaced
# What age and dementia change most, and what is too small to be measured well.
_NOT_COMPARED = re.compile(
    r"(?i)vent(ricle)?$|hypointensities|csf|choroid|vessel|chiasm|^CC_|hippocamp|amygdala|accumbens|entorhinal"
)

LEAST_SCANS = 8  # of one kind; fewer say nothing of what is usual
_LEAST_FEATURES = 8
_OUTLIER_SDS = 4
# Disease changes an image's brightness in places, but hardly its likeness to below this.
_ORDINARY_IMAGE_LIKENESS = 0.9
_ORDINARY_MEAN_FD = 0.3  # mm
_BINS = 24
_MISPLACED: tuple[Topic, ...] = ("flip", "shift", "coverage")


@dataclass(frozen=True)
class Measure:
    """A measure is one number that describes a scan's quality.

    Attributes
    ----------
    title, template : str
        Its heading, and the format of a value.
    description : str
        The text for the overview's sidecar and legend. Only measures that have one are in the overview.
    badness : callable, optional
        Maps values to a scale on which higher is worse, and sound scans spread about evenly. Only measures that have
        one can make a scan an outlier.
    least_sd : float
        The least SD that is assumed on that scale; see `robust_sd`.
    """

    title: str
    template: str
    description: str = ""
    badness: Callable[[np.ndarray], np.ndarray] | None = None
    least_sd: float = 0

    def text(self, value: float | None) -> str:
        """Format a value. An unknown one gives an empty text."""
        return "" if value is None else self.template.format(value)


def _falling_correlation(values: np.ndarray) -> np.ndarray:
    return -np.arctanh(np.clip(values, -0.9999, 0.9999))


# By their keys in `Record.quality`, but for likeness and sidedness, which need the cohort.
MEASURES = {
    "volumes": Measure("Volumes", "{:.0f}"),
    "retained_volumes": Measure("Retained", "{:.0f}"),
    "mean_fd": Measure(
        "Motion (mm)",
        "{:.2f}",
        "The mean framewise displacement: how far the head moved from one volume to the next.",
        lambda values: np.log(values + 0.05),
        least_sd=0.2,
    ),
    "max_fd": Measure("Largest motion (mm)", "{:.2f}"),
    "retained_minutes": Measure("Minutes retained", "{:.1f}", "What is left of a run after censoring."),
    "degrees_of_freedom": Measure("Degrees of freedom", "{:.0f}"),
    "coverage": Measure("Coverage", "{:.0%}", "The share of the template's grey matter in which the scan has signal."),
    "region_coverage": Measure(
        "Regions with data", "{:.0%}", "The share of the atlas's regions that have a series.", np.negative, 0.02
    ),
    "cut_off": Measure(
        "Cut off",
        "{:.0%}",
        "The share of the template's grey matter that is missing, in gaps wider than an atrophic brain's sulci.",
        np.positive,
        least_sd=0.012,
    ),
    "shift": Measure("Shift (mm)", "{:.1f}", "How far the image must be moved to match the template best."),
    "euler_number": Measure(
        "Euler number",
        "{:.0f}",
        "The mean over the hemispheres, before FreeSurfer mended their surfaces: 2, less the holes in both.",
        lambda values: np.log(3 - values),
        least_sd=0.25,
    ),
    "median_correlation": Measure("Median correlation", "{:.2f}"),
    "template_overlap": Measure("Overlap with the template", "{:.2f}"),
    LEVEL: Measure("Mean in grey matter, as read", "{:.4g}"),
    "likeness": Measure(
        "Likeness",
        "{:.3f}",
        "The correlation with the mean of the other scans of its kind.",
        _falling_correlation,
        least_sd=0.09,
    ),
    "sidedness": Measure(
        "Left and right",
        "{:.2f}",
        "The correlation of its left-right differences with the others'. Mirroring turns its sign.",
        np.negative,
        least_sd=0.05,
    ),
}
IN_OVERVIEW = {name: measure for name, measure in MEASURES.items() if measure.description}


@dataclass(frozen=True)
class Profile:
    """A profile holds the few thousand numbers by which a scan is compared with others.

    Attributes
    ----------
    values : Series or None
        Its connectome, or else its image, or else its regions' sizes.
    asymmetry : Series or None
        Left minus right, in its image or else in its regions' sizes.
    is_image : bool
        Whether `values` are those of an image.
    """

    values: pd.Series | None = None
    asymmetry: pd.Series | None = None
    is_image: bool = False


def read_profile(root: Path, record: Record) -> Profile:
    """Read a scan's profile. It is empty for a scan that is not in use, or whose files are damaged."""
    if record.status != "done":
        return Profile()
    files = {key: root / file for key, file in record.files.items()}
    try:
        if THUMBNAIL in files:
            shades = np.load(files[THUMBNAIL]).astype(np.float32)
            asymmetry = pd.Series((shades - shades[::-1])[: len(shades) // 2].ravel())
            if "relmat" in files:
                return Profile(_edges(files["relmat"]), asymmetry)
            return Profile(pd.Series(shades.ravel()), asymmetry, is_image=True)
        if "relmat" in files:
            return Profile(_edges(files["relmat"]))
        return _regional_profile(files["morph"]) if "morph" in files else Profile()
    except (OSError, EOFError, ValueError, LookupError, csv.Error):
        return Profile()


def _edges(path: Path) -> pd.Series:
    """Read a connectome as Fisher's z. Only some lines are parsed, as an atlas may have a thousand regions."""
    lines = path.read_text(encoding="utf-8").splitlines()[1:]
    step = len(lines) // _MOST_REGIONS + 1
    rows = [line.replace(MISSING, "nan").split("\t") for line in lines[::step]]
    below_diagonal = [cell for number, row in enumerate(rows) for cell in row[1::step][:number]]
    fisher_z = np.arctanh(np.clip(np.array(below_diagonal, dtype=np.float32), -0.99, 0.99))
    return pd.Series(fisher_z, _edge_names(tuple(row[0] for row in rows)))


@cache
def _edge_names(regions: tuple[str, ...]) -> pd.Index:
    return pd.Index([f"{region} {other}" for number, region in enumerate(regions) for other in regions[:number]])


def _regional_profile(path: Path) -> Profile:
    """Read each block's log sizes about their mean, which neither head size nor global atrophy changes."""
    blocks: dict[str, dict[str, float]] = {}
    with path.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file, delimiter="\t")  # pandas would take most of the overview's time
    for measure, region, size, _ in rows:
        if measure != HEAD_SIZE and size != MISSING and float(size) > 0 and _is_compared(region):
            blocks.setdefault(measure, {})[f"{measure} {region}"] = float(size)
    values: dict[str, float] = {}
    for sizes in blocks.values():
        logarithms = np.log(list(sizes.values()))
        values.update(zip(sizes, logarithms - logarithms.mean(), strict=True))
    asymmetry = {left: values[left] - values[right] for left, right in _pairs(tuple(values))}
    return Profile(pd.Series(values, dtype=np.float32), pd.Series(asymmetry, dtype=np.float32))


@cache
def _is_compared(region: str) -> bool:
    return not _NOT_COMPARED.search(region)


@cache
def _pairs(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Pair each of FreeSurfer's left regions with its right one."""
    mirrored = {name: name.replace(" lh_", " rh_").replace(" Left-", " Right-") for name in names}
    return [(left, right) for left, right in mirrored.items() if left != right and right in mirrored]


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution holds one measure's sorted values among the scans of one kind."""

    values: np.ndarray

    @cached_property
    def median(self) -> float:
        """Return the median of the values."""
        return float(np.median(self.values))

    @cached_property
    def counts(self) -> np.ndarray:
        """Return a histogram from the least value to the greatest."""
        return np.histogram(self.values, _BINS)[0]

    def place(self, value: float) -> float:
        """Return where a value lies, from 0 at the least value to 1 at the greatest."""
        extent = self.values[-1] - self.values[0]
        return float((value - self.values[0]) / extent) if extent else 0.5


@dataclass(frozen=True, eq=False)
class Peers:
    """Peers are the scans that are compared with each other: those of one tool, made in one way."""

    title: str
    n_scans: int
    distributions: Mapping[str, Distribution]


@dataclass(frozen=True, eq=False)
class Standing:
    """A standing says where one scan lies in the cohort.

    Attributes
    ----------
    record : Record
        The scan's record.
    judgement : Judgement
        The judgement of `judge_scan`, with the faults that only the cohort shows.
    values : mapping of str to float
        Its measures, by their keys in `MEASURES`.
    peers : Peers
        The scans that it was compared with.
    deviation : float
        The most robust SDs by which any measure is worse than the median.
    """

    record: Record
    judgement: Judgement
    values: Mapping[str, float]
    peers: Peers
    deviation: float = 0

    @classmethod
    def alone(cls, record: Record) -> "Standing":
        """Return the standing of a scan that has not been compared with any other."""
        return cls(record, judge_scan(record), _known(record.quality), Peers(_title(record), 1, {}))

    @property
    def rank(self) -> tuple[float, ...]:
        """Return a sort key under which the worst scans come first."""
        verdict = self.judgement.verdict
        excess = max((fault.excess for fault in self.judgement.faults if fault.verdict == verdict), default=0)
        return -verdict, -excess, -self.deviation


def compare_scans(root: Path, records: Sequence[Record]) -> list[Standing]:
    """Judge each of a cohort's scans by itself and among its peers, and return the worst first.

    One small file or two are read for each scan, from the output folder `root`.
    """
    kinds: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        kinds.setdefault(_kind(record), []).append(record)
    standings: list[Standing] = []
    for (title, *details), peers in kinds.items():
        # Only what tells two kinds of one title apart is named.
        namesakes = [others for other_title, *others in kinds if other_title == title]
        differing = [own for own, *others in zip(details, *namesakes, strict=True) if own and set(others) != {own}]
        standings += _among_peers(root, peers, f"{title} ({', '.join(differing)})" if differing else title)
    return sorted(standings, key=lambda standing: (standing.rank, standing.record.name))


def _title(record: Record) -> str:
    return source_of(record.kind).scan_title(record) if record.is_scan else "Inputs"


def _kind(record: Record) -> tuple[str, ...]:
    """Return a scan's title, and then everything that makes measures incomparable."""
    details = (
        *(record.entities.get(key) for key in ("task", "desc", "proc")),
        record.settings.get("atlas"),
        *(record.acquisition.get(key) for key in ("parcellation", "freesurfer_version")),
    )
    return _title(record), *(str(detail or "") for detail in details)


def _among_peers(root: Path, records: list[Record], title: str) -> Iterator[Standing]:
    profiles = [read_profile(root, record) for record in records]
    judgements = [judge_scan(record) for record in records]
    table = pd.DataFrame([record.quality for record in records], columns=list(IN_OVERVIEW), dtype=float)
    table["likeness"] = _compared([profile.values for profile in profiles], likeness)
    table["sidedness"] = _sidedness(profiles, judgements)
    distributions = {
        name: Distribution(np.sort(table[name].dropna())) for name in IN_OVERVIEW if table[name].count() >= LEAST_SCANS
    }
    peers = Peers(title, len(records), distributions)
    values_by_row = table.to_dict("index")
    deviations_by_row = _deviations(table[list(distributions)]).to_dict("index")

    for row, (record, judgement) in enumerate(zip(records, judgements, strict=True)):
        values = _known(values_by_row[row])
        deviations = _known(deviations_by_row[row])
        for name, deviation in deviations.items():
            is_ordinary = name == "likeness" and profiles[row].is_image and values[name] > _ORDINARY_IMAGE_LIKENESS
            if deviation > _OUTLIER_SDS and record.status == "done" and not is_ordinary:
                faults = _as_outlier(record, judgement, name, values[name], distributions[name].median, deviation)
                judgement = judgement.with_faults(*faults)
        yield Standing(record, judgement, values, peers, max(deviations.values(), default=0))


def _sidedness(profiles: list[Profile], judgements: list[Judgement]) -> pd.Series:
    """Return each scan's sidedness, or nobody's if the scans share too little asymmetry to tell a mirrored one by."""
    # One image that lies to the side would outweigh the slight asymmetry of all the others.
    asymmetries = [
        None if judgement.has(*_MISPLACED) else profile.asymmetry
        for profile, judgement in zip(profiles, judgements, strict=True)
    ]
    values = _compared(asymmetries, sidedness).dropna()
    if values.empty:
        return values
    sd = robust_sd(values.to_numpy(), MEASURES["sidedness"].least_sd)
    # A mirrored scan lies twice the median away.
    return values if 2 * values.median() > _OUTLIER_SDS * sd else values.iloc[:0]


def _deviations(table: pd.DataFrame) -> pd.DataFrame:
    """Return by how many robust SDs each value is worse than its column's median."""
    deviations = pd.DataFrame(index=table.index)
    for name in table.columns:
        measure = MEASURES[name]
        if measure.badness:
            known = table[name].dropna()
            badness = measure.badness(known.to_numpy())
            scores = (badness - np.median(badness)) / robust_sd(badness, measure.least_sd)
            deviations[name] = pd.Series(scores, known.index)
    return deviations


def _known(values: Mapping) -> dict[str, float]:
    return {name: value for name, value in values.items() if value is not None and not np.isnan(value)}


def _compared(profiles: list[pd.Series | None], compare: Callable[[np.ndarray], np.ndarray]) -> pd.Series:
    """Compare the scans that have a profile, matching features by name. The result is indexed by position."""
    known = {
        row: values for row, values in enumerate(profiles) if values is not None and len(values) >= _LEAST_FEATURES
    }
    if len(known) < LEAST_SCANS:
        return pd.Series(dtype=float)
    return pd.Series(compare(pd.DataFrame(known).to_numpy().T), list(known), dtype=float)


def _as_outlier(
    record: Record, judgement: Judgement, name: str, value: float, median: float, deviation: float
) -> Iterator[Fault]:
    """Yield the fault of a scan that is far worse than its peers in a measure, unless a known fault explains that."""
    own = MEASURES[name].text(value)
    usual = f"where the cohort's median is {MEASURES[name].text(median)}"
    excess = deviation / _OUTLIER_SDS
    if name == "mean_fd" and value > _ORDINARY_MEAN_FD and not judgement.has("motion"):
        yield Fault("motion", Verdict.CHECK, f"the head moved {own} mm per volume on average, {usual} mm", excess)
    elif name == "euler_number" and not judgement.has("surface"):
        yield Fault(
            "surface", Verdict.CHECK, f"its surfaces had many defects: the Euler number is {own}, {usual}", excess
        )
    elif judgement.has(*_MISPLACED):
        return
    elif name == "cut_off":
        text = f"{own} of the brain is cut off{where_cut_off(record.quality)}, {usual}"
        yield Fault("coverage", Verdict.CHECK, text, excess)
    elif name == "region_coverage" and "cut_off" not in record.quality:
        yield Fault("coverage", Verdict.CHECK, f"only {own} of its regions have signal, {usual}", excess)
    elif name == "likeness":
        yield Fault("likeness", Verdict.CHECK, f"it is unlike the other scans: its likeness is {own}, {usual}", excess)
    elif name == "sidedness" and value < -median / 2:
        # Disease on one side can turn the asymmetries too, so this never fails a scan.
        text = f"left and right seem flipped: its asymmetries correlate with the others' by {own}, {usual}"
        yield Fault("flip", Verdict.CHECK, text, excess)
