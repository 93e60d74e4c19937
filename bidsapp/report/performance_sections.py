"""The parts of a contrast's chapter that say how well the primary model did, and how the other models compare."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from bidsapp.blocks.registry import BLOCKS
from bidsapp.learn.fusion import SHARE_NOTE
from bidsapp.learn.inspection import CURVED_NOTE, NORMED_NOTE
from bidsapp.recipes.building import HALVES, JOINED
from bidsapp.recipes.registry import STEPS, setting_in_words
from bidsapp.report.charts import Axis, Histogram, Intervals, Spreads
from bidsapp.report.coefficient_table import coefficient_tables
from bidsapp.report.headline import sizes_in_words
from bidsapp.report.pages import Item, ReportFigure, Section, Table, folded, interval_cell
from bidsapp.report.subgroup_section import subgroup_items
from bidsapp.report.targets import presentation_of
from bidsapp.report.transfer_tables import checks_table
from bidsapp.report.view import ContrastView, metric_cell
from bidsapp.targets import Number
from bidsapp.targets.metrics import Metric
from bidsapp.wording import estimate, in_words, interval, p_text, percent, quantity, signed

# What a fit notes when it could not do as planned.
FIT_EVENTS = {
    "fallback": "no feature passed a selector, which then kept its few strongest",
    "separated": "the regression separated the training set perfectly",
    "unconverged": "a solver stopped before it had converged",
    CURVED_NOTE: "the model curved, since that clearly lowered its error among the training people",
    NORMED_NOTE: "the model allowed for age, since age went with its score more than with the outcome",
}
_CAUTION = (
    "The primary model was named before any result. The best row of a table is partly lucky, "
    "and is no estimate of what to expect."
)


def performance_section(view: ContrastView) -> Section:
    """Return the main tables of metrics, and all that goes with them."""
    main = [model.name for model in view.summary.models if model.part]
    tables = [_table(view, "Among all people, without matching", main, _plain_columns(view, main))]
    if not view.summary.matching.inseparable_from:
        tables.insert(0, _matched_table(view, main))
    tables += checks_table(view)
    figures = presentation_of(view.target)
    return Section(
        "Performance",
        [
            *tables,
            *_remarks(view),
            *coefficient_tables(view),
            *figures.performance(view),
            *_null(view),
            *figures.details(view),
            *_slopes(view),
            *_fit_events(view),
            *folded("The spread over the splits", _spread(view)),
            *subgroup_items(view),
        ],
    )


def _remarks(view: ContrastView) -> Iterator[str]:
    """Yield a paragraph on what matching costs and changes, and on related people."""
    summary, shortcut = view.summary, view.verdict.shortcut
    sentences = []
    if view.verdict.matched and summary.matching.confounders:
        sizes = sizes_in_words(summary.matching.effective_sizes)
        sentences.append(f"The matched figures rest on the equivalent of {sizes}.")
    if shortcut:
        subject = view.analysis.summary.title_of(shortcut.covariate) if shortcut.covariate else "the baseline"
        figure = f" ({estimate(shortcut.auc)})" if shortcut.covariate else ""
        sentences.append(f"Without matching, {subject} alone gets most of the way to the model's figure{figure}.")
    if summary.n_families:
        sentences.append(f"These people come from {summary.n_families} families, which are never split.")
    if sentences:
        yield " ".join(sentences)


def _comparison_table(view: ContrastView, caption: str, names: list[str]) -> Table:
    """Return a table of the matched metrics and their test, and then the plain ones."""
    columns = _matched_columns(view, names) | _plain_columns(view, names)
    return replace(_table(view, caption, names, columns), is_folded=True, is_sortable=True)


def _matched_table(view: ContrastView, names: list[str]) -> Table:
    matching = view.summary.matching
    caption = (
        f"Among people alike in {in_words(matching.confounders)}" if matching.confounders else "No confounder is known"
    )
    note = view.target.wording.matched_note
    if matching.strata:
        metric = view.target.scorer.main.words
        note = f"The {metric} counts only pairs with the same {in_words(matching.strata)}."
    return _table(view, caption, names, _matched_columns(view, names), note)


def _metric_columns(view: ContrastView, names: list[str], metrics: list[Metric]) -> dict[str, list[Any]]:
    """Return each metric's cells by its title, one for each model."""
    rows = view.rows("metrics")
    cells = {(row.model, row.metric): row for row in rows.itertuples()}
    return {metric.title: [metric_cell(metric, cells.get((name, metric.name))) for name in names] for metric in metrics}


def _matched_columns(view: ContrastView, names: list[str]) -> dict[str, list[Any]]:
    matched = [metric for metric in view.shown_metrics if metric.is_matched]
    return _metric_columns(view, names, matched) | _test_column(view, names)


def _plain_columns(view: ContrastView, names: list[str]) -> dict[str, list[Any]]:
    target = view.target
    columns = _metric_columns(view, names, [metric for metric in view.shown_metrics if not metric.is_matched])
    training = view.rows("fits", quantity=target.scorer.training_note)
    if len(training):
        by_model = [training.loc[training["model"] == name, "value"] for name in names]
        columns[target.scorer.training_note[0].upper() + target.scorer.training_note[1:]] = [
            (estimate(fits.mean()), f"± {estimate(fits.std())}") for fits in by_model
        ]
    return columns


def _test_column(view: ContrastView, names: list[str]) -> dict[str, list[Any]]:
    def cell(name: str) -> tuple[str, str] | str:
        row = view.row("metrics", model=name, metric=view.target.scorer.matched.name)
        if row is None or math.isnan(row.p_value):
            return "n/a"
        n_run = view.summary.stopped_after.get(name)
        remarks = [f"stopped at {n_run}"] if n_run else []
        remarks += ["tested among all people"] if view.models[name].is_judged_on_holders else []
        return (p_text(row.p_value), ", ".join(remarks)) if remarks else p_text(row.p_value)

    cells = [cell(name) for name in names]
    return {"p": cells} if any(cell != "n/a" for cell in cells) else {}


def _table(view: ContrastView, caption: str, names: list[str], columns: dict[str, list[Any]], note: str = "") -> Table:
    rows = [[view.models[name].title, *(cells[row] for cells in columns.values())] for row, name in enumerate(names)]
    notes = ["Under each value is its 95% interval.", view.target.wording.metric_note, note]
    if "p" in columns and view.summary.stopped_after.keys() & set(names):
        notes.append("A test that was plainly not significant stopped at the permutation shown.")
    marked = tuple(row for row, name in enumerate(names) if name == view.primary.name)
    return Table(caption, ["Model", *columns], rows, " ".join(filter(None, notes)), marked)


def _null(view: ContrastView) -> Iterator[ReportFigure]:
    null = view.rows("null", model=view.primary.name)
    if len(null):
        metric = view.target.scorer.matched.name
        chart = Histogram(
            Axis(metric, view.target.scorer.metric(metric).title), "Permutations", "Permuted outcomes", "True outcomes"
        )
        caption = (
            f"{view.primary.title}: {len(null) - 1} permutations that keep the outcomes' relation to the confounders."
        )
        if view.summary.permutation_folds and view.summary.has_blind_folds:
            caption += " The test uses only the first repeat, so its figure is not the headline's."
        elif view.summary.permutation_folds:
            caption += (
                " The test needs folds that were drawn without the outcomes, so its figure is not the headline's."
            )
        yield view.figure("null", caption, null[["permutation", metric]], chart)


def _slopes(view: ContrastView) -> Iterator[str]:
    """Yield a paragraph on the primary model's calibration slope and intercept, for each outcome that has them."""
    rows = view.rows("slopes", model=view.primary.name)
    sentences = []
    for outcome, own in rows.groupby("outcome", sort=False) if len(rows) else ():
        slope = "not defined"
        for row in own[own["metric"] == "slope"].itertuples():
            slope = f"{estimate(row.value)} ({interval(row.ci_low, row.ci_high)})"
        ends = own.loc[own["metric"] == "intercept", ["value", "ci_low", "ci_high"]].iloc[0]
        # A number's intercept is in its units, which can be of any size.
        value, low, high = (quantity(end, "+") if isinstance(view.target, Number) else signed(end) for end in ends)
        sentences.append(
            f"For {outcome}, the calibration slope is {slope} and the intercept {value} ({low} to {high})."
        )
    if sentences:
        yield (
            f"{view.primary.title}: {' '.join(sentences)} The ideals are 1 and 0. A slope below 1 means that the "
            "predictions are too extreme, and an intercept above 0 that they are too low."
        )


def _n_fits(notes: pd.DataFrame) -> int:
    """Count the fits behind some rows of fits.tsv. An event may have rows only for the fits in which it happened."""
    return len(notes.filter(["repeat", "fold"]).drop_duplicates())


def _fit_events(view: ContrastView) -> Iterator[str]:
    n_fits = _n_fits(view.rows("fits", model=view.primary.name))
    for note, event in FIT_EVENTS.items():
        fits = view.rows("fits", model=view.primary.name, quantity=note)
        if len(fits) and fits["value"].any():
            yield f"In {int(fits['value'].sum())} of the primary model's {n_fits} fits, {event}."


def _spread(view: ContrastView) -> Iterator[Item]:
    spread = view.rows("spread")
    if spread.empty:
        return
    metric = view.target.scorer.main.name
    title = view.target.scorer.metric(metric).title
    rows = [
        [
            view.models[row["model"]].title,
            *(estimate(row[key]) for key in ("mean", "percentile_2.5", "percentile_97.5")),
        ]
        for _, row in spread.iterrows()
    ]
    columns = ["Model", "Mean", "2.5th percentile", "97.5th percentile"]
    note = "This is the spread over splits of one cohort. It is not a confidence interval."
    yield Table(f"{title} over {spread['splits'].iloc[0]} splits", columns, rows, note)
    repeats = view.with_titles(view.rows("repeats"))
    chart = Spreads("model_title", Axis(metric, title), view.target.scorer.chance)
    yield view.figure("spread", f"{title} over the splits. {Spreads.KEY}", repeats[["model_title", metric]], chart)


def comparison_section(view: ContrastView) -> Section:
    """Return the section on the recipe's tables of models, their differences, and what their folds chose."""
    figures = presentation_of(view.target)
    models = view.summary.models
    section = Section("Comparison models")
    for title in view.table_titles:
        names = [model.name for model in models if title in model.tables]
        if len(names) > 1:
            section.items += [
                _intervals(view, title, names),
                _comparison_table(view, f"{title}: every metric", names),
                *folded(f"{title}: curves", figures.comparison(view, title, names)),
            ]
    untabled = [model.name for model in models if not model.tables and not model.part]
    if untabled:
        section.items.append(_comparison_table(view, "Further models", untabled))
    section.items += [*_differences(view), *figures.variants(view), *_choices(view)]
    if section.items:
        section.items.insert(0, _CAUTION)
    return section


def _intervals(view: ContrastView, title: str, names: list[str]) -> ReportFigure:
    metric = view.summary.headline_metric
    rows = view.with_titles(view.rows("metrics", metric=metric))
    numbers = rows.loc[rows["model"].isin(names), ["model", "model_title", "value", "ci_low", "ci_high"]]
    chart = Intervals("model_title", Axis("value", view.target.scorer.metric(metric).title), view.target.scorer.chance)
    caption = f"{title}: held-out performance, with 95% intervals. The dotted line is chance."
    return view.figure(f"{view.table_entity(title)}_intervals", caption, numbers, chart)


def _differences(view: ContrastView) -> Iterator[Table]:
    """Yield the table of the differences from the primary model. The gain over the baseline is on the first screen."""
    reference = view.summary.of_features
    table = view.rows("differences", reference=reference.name)
    if table.empty:
        return
    rows = [
        [
            view.models[row.model].title,
            view.target.scorer.metric(row.metric).title,
            interval_cell(row, "+"),
            p_text(row.p_value),
            p_text(row.p_adjusted),
        ]
        for row in table.itertuples()
    ]
    note = "The models had the same folds. The adjusted p allows for the number of comparisons (Holm)."
    caption = f"Differences from {view.reference_in_words} ({reference.title})"
    columns = ["Model", "Metric", "Difference", "p", "Adjusted p"]
    yield Table(caption, columns, rows, note, is_folded=len(rows) > 3, is_sortable=True)


def _choices(view: ContrastView) -> Iterator[Table]:
    fits = view.rows("fits")
    if fits.empty:
        return
    shares = {SHARE_NOTE.format(JOINED): SHARE_NOTE.format(JOINED)}
    for name, block in view.analysis.summary.blocks.items():
        # The maps of several seeds have one model, and one share.
        title = block.title if name == block.spec else BLOCKS[block.spec].title
        shares[SHARE_NOTE.format(block.spec)] = SHARE_NOTE.format(title)
    halves = {SHARE_NOTE.format(half): SHARE_NOTE.format(half) for half in HALVES}
    shares |= halves
    rows = []
    for name, notes in fits[fits["quantity"] != view.target.scorer.training_note].groupby("model", sort=False):
        model = view.models[str(name)]
        if model.part == "combined":
            continue
        # The settings of several blocks' models have no common median.
        is_share = notes["quantity"].isin(halves if model is view.primary and view.summary.covariates else shares)
        by_quantity = (notes[is_share] if is_share.any() else notes).groupby("quantity", sort=False)["value"]
        texts = [
            _choice(shares.get(note) or _setting(str(note)), values, _n_fits(notes), is_share=note in shares)
            for note, values in by_quantity
        ]
        rows.append([model.title, "; ".join(texts)])
    yield Table("What the folds chose", ["Model", "Median over the fits (and range)"], rows, is_folded=True)


def _setting(note: str) -> str:
    """Put a fit's note into words. That of a tuned setting starts with its step's name, which is left out."""
    step, _, name = note.partition(" ")
    return setting_in_words(name) if step in STEPS and name else note


def _choice(name: str, values: pd.Series, n_fits: int, *, is_share: bool) -> str:
    if name in FIT_EVENTS:
        return f"{name} in {int(values.sum())} of {n_fits}"
    if is_share:
        return f"{name} {percent(values.mean())}"
    extent = f" ({quantity(values.min())} to {quantity(values.max())})" if values.nunique() > 1 else ""
    return f"{name} {quantity(values.median())}{extent}"
