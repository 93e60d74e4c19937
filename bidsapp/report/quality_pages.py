"""The quality overview's page and table, and the judgement with which a person's page opens.

Plots are small inline SVG, so that thousands of pages need neither matplotlib nor much room.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from bidsapp.report.pages import Link, Picture, Section, Table, render
from bidsapp.sources.output import SLICES
from bidsapp.sources.peers import IN_OVERVIEW, LEAST_SCANS, Distribution, Peers, Standing
from bidsapp.sources.quality import JUDGEMENT, MARK, REASON, SCAN, Verdict
from bidsapp.store.names import OVERVIEW_PAGE, OVERVIEW_TABLE
from bidsapp.store.records import Record

# The opening lies between these. No text of the user's can hold them, as that is escaped.
_START = "<!-- judgement -->"
_END = "<!-- /judgement -->"
_MOST_MARKS = 40  # in one plot
_MOST_PICTURED = 12  # scans in the overview
_HEADLINES = {
    Verdict.FAIL: "Fails a quality check",
    Verdict.LEFT_OUT: "A scan was left out",
    Verdict.CHECK: "Needs a look",
    Verdict.PASS: "Passes the quality checks",
}

COLUMNS = {
    "Description": "The quality of every scan, the worst first. Once edited, it can be given to --exclude.",
    MARK: {"Description": "Yours to fill in: yes leaves the scan out, or with an empty scan the person; no keeps it."},
    REASON: {"Description": "Yours to fill in: why."},
    JUDGEMENT: {"Description": "Analyses leave out fail unless you keep it, and use check; left out cannot be used."},
    "findings": {"Description": "The reasons for the judgement."},
    SCAN: {"Description": "The scan's name in the output folder."},
    **{name: {"Description": measure.description} for name, measure in IN_OVERVIEW.items()},
}


@dataclass(frozen=True)
class Mark:
    """A mark shows one scan in a plot. `place` runs from 0 to 1."""

    place: float
    label: str
    page: str = ""


@dataclass(frozen=True)
class Plot:
    """A plot is the histogram of one measure. `bars` is an SVG path, 100 wide and 30 high."""

    title: str
    remark: str
    bars: str
    ends: tuple[str, str]
    marks: list[Mark]


def overview_table(standings: Sequence[Standing]) -> pd.DataFrame:
    """Return a table with a row for each scan. The columns for the user's decisions are empty."""
    shown = _known_measures(standings)
    rows = [
        [
            *(standing.record.participant_id, standing.record.session_id, "", ""),
            *(standing.judgement.verdict.word, standing.judgement.reasons, standing.peers.title, standing.record.name),
            *(round(standing.values.get(name, np.nan), 4) for name in shown),
        ]
        for standing in standings
    ]
    columns = ["participant_id", "session_id", MARK, REASON, JUDGEMENT, "findings", "kind", SCAN, *shown]
    return pd.DataFrame(rows, columns=columns)


def overview_page(root: Path, standings: Sequence[Standing]) -> str:
    """Return the page on the whole cohort in the output folder `root`, whose scans come in the order given."""
    by_peers: dict[Peers, list[Standing]] = {}
    for standing in standings:
        by_peers.setdefault(standing.peers, []).append(standing)
    kinds = sorted(by_peers, key=lambda peers: peers.title)
    counts = Counter(standing.judgement.verdict for standing in standings)
    unused = [standing for standing in standings if standing.judgement.verdict >= Verdict.LEFT_OUT]
    pictured = [standing for standing in unused if quality_pictures(root, standing.record)]
    return render(
        "quality.html",
        title="Quality of the scans",
        n_people=len({standing.record.participant_id for standing in standings}),
        counts={verdict.word: counts[verdict] for verdict in reversed(Verdict)},
        kinds=[(peers, _cohort_plots(peers, by_peers[peers])) for peers in kinds],
        table=Section("", [_scan_table(standings)]),
        pictures=Section("", [_pictures_section(root, standing) for standing in pictured[:_MOST_PICTURED]]),
        n_pictured=len(pictured),
        measures=[IN_OVERVIEW[name] for name in _known_measures(standings)],
        table_file=OVERVIEW_TABLE,
        least_scans=LEAST_SCANS,
    )


def picture_path(root: Path, record: Record, kind: str) -> Path:
    """Return the file of a scan's picture of the kind "volume", "coverage", "run" or "maps"."""
    return root / record.participant_id / "figures" / f"{record.name}_{kind}.png"


def quality_pictures(root: Path, record: Record) -> list[Picture]:
    """Return those of the pictures by which a scan is judged that have been drawn for its person's page."""
    run = ["Framewise displacement, with censored volumes marked"]
    if "carpet" in record.files:
        run.append("grey-matter voxels over time")
    if "relmat" in record.files:
        run.append("correlations between regions")
    image = "The image before smoothing. Its brain should fill the template's outline. Left is left."
    coverage = "The template's grey matter: blue where the run has signal, and orange where it has none."
    by_file = {SLICES: ("volume", image), "coverage": ("coverage", coverage), "motion": ("run", "; ".join(run) + ".")}
    drawn = (by_file[key] for key in by_file if key in record.files)
    pictures = (Picture(picture_path(root, record, kind), caption) for kind, caption in drawn)
    return [picture for picture in pictures if picture.path.is_file()]


def opening(standings: Sequence[Standing], *, is_compared: bool) -> str:
    """Return the HTML of one person's judgement. `is_compared` says whether the cohort's scans were considered."""
    if not standings:
        return _START + _END
    standings = sorted(standings, key=lambda standing: standing.rank)
    verdict = standings[0].judgement.verdict
    html = render(
        "judgement.html",
        verdict=verdict.word,
        headline=_HEADLINES[verdict],
        doubted=[standing for standing in standings if standing.judgement.faults],
        scans=[(standing, _own_plots(standing)) for standing in standings if _own_plots(standing)],
        overview=OVERVIEW_PAGE if is_compared else None,
        least_scans=LEAST_SCANS,
    )
    return _START + html + _END


def with_opening(page: str, standings: Sequence[Standing]) -> str:
    """Return a person's page with their standing in the cohort in place of its opening."""
    before, _, rest = page.partition(_START)
    _, end, after = rest.partition(_END)
    return before + opening(standings, is_compared=True) + after if end else page


def _known_measures(standings: Sequence[Standing]) -> list[str]:
    return [name for name in IN_OVERVIEW if any(name in standing.values for standing in standings)]


def _link(standing: Standing) -> Link:
    return Link(standing.record.participant_id, f"{standing.record.participant_id}.html")


def _scan_title(standing: Standing) -> str:
    entities = standing.record.entities
    which = [f"{key}-{entities[key]}" for key in ("ses", "acq", "dir", "run") if key in entities]
    return " ".join([standing.peers.title, *which])


def _pictures_section(root: Path, standing: Standing) -> Section:
    record, judgement = standing.record, standing.judgement
    title = f"{record.participant_id}, {_scan_title(standing)} ({judgement.verdict.word})"
    return Section(title, [f"Why: {judgement.reasons}.", *quality_pictures(root, record)], is_folded=True)


def _scan_table(standings: Sequence[Standing]) -> Table:
    shown = _known_measures(standings)
    rows = []
    for standing in standings:
        rows.append(
            [
                _link(standing),
                _scan_title(standing),
                standing.judgement.verdict.word,
                standing.judgement.reasons,
                *(IN_OVERVIEW[name].text(standing.values.get(name)) for name in shown),
            ]
        )
    columns = ["Participant", "Scan", "Judgement", "Why", *(IN_OVERVIEW[name].title for name in shown)]
    failing = tuple(row for row, standing in enumerate(standings) if standing.judgement.verdict == Verdict.FAIL)
    return Table("Every scan, the worst first", columns, rows, marked=failing, is_sortable=True)


def _cohort_plots(peers: Peers, standings: Sequence[Standing]) -> list[Plot]:
    doubted = [standing for standing in standings if standing.judgement.faults][:_MOST_MARKS]
    plots = []
    for name, distribution in peers.distributions.items():
        marks = [_mark(standing, name, _link(standing).target) for standing in doubted if name in standing.values]
        plots.append(_plot(name, distribution, f"median {IN_OVERVIEW[name].text(distribution.median)}", marks))
    return plots


def _own_plots(standing: Standing) -> list[Plot]:
    plots = []
    for name, distribution in standing.peers.distributions.items():
        if name in standing.values:
            text = IN_OVERVIEW[name].text
            remark = f"{text(standing.values[name])}; median {text(distribution.median)}"
            plots.append(_plot(name, distribution, remark, [_mark(standing, name)]))
    return plots


def _mark(standing: Standing, name: str, page: str = "") -> Mark:
    value = standing.values[name]
    label = f"{standing.record.participant_id}: {IN_OVERVIEW[name].text(value)}"
    return Mark(standing.peers.distributions[name].place(value), label, page)


def _plot(name: str, distribution: Distribution, remark: str, marks: list[Mark]) -> Plot:
    measure = IN_OVERVIEW[name]
    ends = measure.text(distribution.values[0]), measure.text(distribution.values[-1])
    return Plot(measure.title, remark, _bars(distribution), ends, marks)


@lru_cache(maxsize=256)
def _bars(distribution: Distribution) -> str:
    """Return the histogram's SVG path. A bar of one scan stays visible beside a bar of a thousand."""
    counts = distribution.counts
    heights = np.where(counts > 0, np.maximum(30 * counts / counts.max(), 1.5), 0)
    edges = np.linspace(0, 100, len(counts) + 1)[1:]
    steps = "".join(f"V{30 - height:.1f}H{edge:.1f}" for height, edge in zip(heights, edges, strict=True))
    return f"M0 30{steps}V30Z"
