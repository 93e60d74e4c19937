"""What the report, the results and the methods say of the intermediate zone, and of a marker's own thresholds."""

from collections.abc import Iterator

from bidsapp.analysis.summary import ContrastSummary
from bidsapp.report.pages import Table, interval_cell
from bidsapp.report.view import ContrastView
from bidsapp.targets.operating_points import BOTH, CALL_METRICS, INTERMEDIATE, aims_in_words, do_cross, has_zone
from bidsapp.wording import exact_percent, in_words, percent

_AT_PREVALENCE = "_at_prevalence"
_TITLES = {INTERMEDIATE: "Share who are intermediate"} | {
    name: f"{title} outside the zone" for name, title in CALL_METRICS.items()
}


def zone_in_words(view: ContrastView, interval_name: str = "") -> Iterator[str]:
    """Say how many people lay between the two thresholds, and how good the others' calls were."""
    points, prevalence = view.summary.points, view.summary.prevalence
    if not has_zone(points):
        return
    shares = {
        row.metric: f"{percent(row.value)} ({interval_name}{percent(row.ci_low)} to {percent(row.ci_high)})"
        for row in view.rows("calls", aim=BOTH).itertuples()
    }
    if INTERMEDIATE not in shares:
        return

    def listed(names: tuple[str, ...], suffix: str = "") -> list[str]:
        titles = {name: name if name in ("sensitivity", "specificity") else CALL_METRICS[name] for name in names}
        return [f"{title} {shares[name + suffix]}" for name, title in titles.items() if name + suffix in shares]

    card = view.analysis.summary.card
    trained_on = card.asked.sides if card else view.target.sides
    assert trained_on
    # A saved model keeps its thresholds at another horizon.
    among = "" if trained_on == view.target.sides else f" (for {trained_on[0]})"
    yield (
        f"Thresholds set in training for {aims_in_words(points)}{among} left {shares[INTERMEDIATE]} of the people "
        "intermediate, without matching."
    )
    if outside := listed(tuple(CALL_METRICS)):
        yield f"The others' calls had {in_words(outside)}."
    if prevalence:
        moved = [f"{shares[INTERMEDIATE + _AT_PREVALENCE]} intermediate", *listed(("ppv", "npv"), _AT_PREVALENCE)]
        yield f"A prevalence of {exact_percent(prevalence)} would give {in_words(moved)}."
    if do_cross(points):
        which = "The saved model's thresholds" if card else "The final thresholds"
        yield f"{which} cross, so one midway between them meets both aims, and calls nobody intermediate."


def zone_table(view: ContrastView) -> Iterator[Table]:
    """Yield the table of the three-way call, if there is one."""
    if not has_zone(view.summary.points):
        return
    columns = {"In this cohort": ""}
    if view.summary.prevalence:
        columns[f"At a prevalence of {exact_percent(view.summary.prevalence)}"] = _AT_PREVALENCE
    rows = []
    for name, title in _TITLES.items():
        # Sensitivity and specificity are the same at any prevalence.
        suffixes = (suffix if name not in ("sensitivity", "specificity") else "" for suffix in columns.values())
        rows.append([title, *(interval_cell(view.row("calls", aim=BOTH, metric=name + end)) for end in suffixes)])
    note = (
        "Under each value is its 95% interval. People between the two thresholds are intermediate, and need another "
        "test. Leaving them out flatters the other figures, so report their share with those."
    )
    yield Table(f"{view.primary.title}: the intermediate zone, without matching", ["Metric", *columns], rows, note)


def marker_in_words(view: ContrastView) -> Iterator[str]:
    """Give the saved model's thresholds in the units of its one marker, if it has one."""
    marker, card = view.summary.marker, view.analysis.summary.card
    if marker:
        where = "At the sites of its training, the" if card else "Trained on everyone, the"
        yield f"{where} model's call is {marker.rule}."


def why_no_marker(view: ContrastView) -> Iterator[str]:
    """Say why a saved model of one feature has no thresholds in that feature's units."""
    summary = view.analysis.summary
    n_features = sum(summary.blocks[name].n_features for name in view.primary.blocks if name in summary.blocks)
    if view.summary.points and n_features == 1 and not (view.summary.marker or summary.estimator or summary.change):
        yield (
            "The thresholds cannot be given in the units of the model's one feature. Either it allows for something "
            "else, such as age, head size or site, or its call does not change just once along the feature."
        )


def zone_methods(contrast: ContrastSummary) -> Iterator[str]:
    """Describe the three-way call, and how a marker's thresholds were found."""
    if has_zone(contrast.points):
        yield (
            "People between the two thresholds were called intermediate (Brum 2023), and the sensitivity, specificity "
            "and predictive values outside that zone count only the others. Where the thresholds crossed, their "
            "midpoint served as the only one."
        )
    if contrast.marker:
        yield (
            f"Thresholds in the units of {contrast.marker.name} are the values at which the call of the model that "
            "was trained on everyone changes."
        )
