"""The group report, which is one file that opens offline, with its chapters on the cohort and on the files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from bidsapp.analysis.summary import Summary
from bidsapp.blocks.registry import spec_named
from bidsapp.clinical.dictionary import Role
from bidsapp.clinical.sheet_columns import ColumnUse
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.cohort.passed_over import Reason
from bidsapp.cohort.scans import STAGES
from bidsapp.findings.features import SkippedBlocks
from bidsapp.models.card import WARNING, Card
from bidsapp.recipes.building import names_of_scores
from bidsapp.report.charts import Flow
from bidsapp.report.difference_sections import differences_section
from bidsapp.report.feature_sections import features_section
from bidsapp.report.figure_files import DPI
from bidsapp.report.given_estimator import estimator_notes
from bidsapp.report.headline import findings_of, headline_of
from bidsapp.report.methods import denoising_departure, methods_of
from bidsapp.report.pages import Chapter, Item, Link, ReportFigure, Section, Table, render
from bidsapp.report.performance_sections import comparison_section, performance_section
from bidsapp.report.results_text import results_of
from bidsapp.report.scores_table import ScoredPeople
from bidsapp.report.transfer_tables import adaptation_table
from bidsapp.report.trial_section import trial_section
from bidsapp.report.tripod import SOURCE, checklist_section
from bidsapp.report.understanding_sections import decision_section, error_section, learning_section
from bidsapp.report.view import AnalysisView, ContrastView
from bidsapp.wording import in_words, p_text

_MOST_LABELS_SHOWN = 5
_QUALITY_PAGE = "quality"
_VARIABLE_TITLES = {"mmse": "MMSE", "abeta": "Amyloid β", "tau": "Tau", "ptau": "p-tau", "apoe": "APOE e4 carrier"}
_WHY_PASSED_OVER = {
    Reason.CIRCULAR: ", as tests help define the outcome",
    Reason.TESTS: ", as tests are used only on request",
    Reason.NOT_AUTOMATIC: ", as further measures are used only on request",
    Reason.INCOMPLETE: ", which too few people have",
}


def render_report(analysis: AnalysisView) -> str:
    """Return the page, in the order of a researcher's work, and write its figures to the view's folder."""
    summary = analysis.summary
    groups = [_demographics_section(view) for view in analysis.contrasts]
    for later in groups[1:]:
        later.is_folded = True
    checks = [
        Chapter("cohort", "Who was included", [_cohort_section(analysis)]),
        _chapter("groups", "The groups" if len(summary.target.groups) > 1 else "The people", groups),
    ]
    results = _model_chapters(analysis, summary.card) if summary.card else []
    results += [_contrast_chapter(view, is_first=not position) for position, view in enumerate(analysis.contrasts)]
    return render(
        "group.html",
        title=f"alzlearn: {summary.name}",
        checks=[chapter for chapter in checks if chapter.sections],
        results=results,
        methods=methods_of(summary, analysis.recipe),
        acknowledgement=summary.acknowledgement,
        results_text=results_of(analysis),
        tripod=checklist_section(analysis),
        tripod_source=SOURCE,
        files=_files_chapter(analysis, [*checks, *results]),
        address=analysis.address,
        pages=analysis.pages,
        **_first_screen(analysis),
    )


def render_first_screen(analysis: AnalysisView) -> str:
    """Return the verdicts and findings as a fragment of HTML, for a notebook."""
    return render("notebook.html", **_first_screen(analysis))


def _chapter(anchor: str, title: str, sections: Iterable[Section]) -> Chapter:
    return Chapter(anchor, title, [section for section in sections if section.items])


def _contrast_chapter(view: ContrastView, *, is_first: bool) -> Chapter:
    """Return a contrast's chapter. Later ones show only their performance at first, which keeps the page short."""
    performance = performance_section(view)
    details = [decision_section(view), trial_section(view), error_section(view), learning_section(view)]
    details += [comparison_section(view), features_section(view), differences_section(view)]
    for section in details:
        section.is_folded = not is_first
    return _chapter(view.anchor, view.target.wording.title, [performance, *details])


def _model_chapters(analysis: AnalysisView, card: Card) -> list[Chapter]:
    """Return the chapters on an applied model's scores and card."""
    summary = analysis.summary
    titles = {name: block.title for name, block in summary.blocks.items()}
    facts = [list(fact) for fact in card.facts(titles, summary.settings).items()]
    scores: list[Item] = [ScoredPeople(analysis, card).table, *adaptation_table(analysis, card)]
    return [
        Chapter("scores", "Scores", [Section("", scores)]),
        Chapter("model", "The model", [Section("", [Table("Its card", ["", ""], facts)])]),
    ]


def _first_screen(analysis: AnalysisView) -> dict[str, Any]:
    summary = analysis.summary
    return {
        "summary": summary,
        "subtitle": analysis.recipe.title if analysis.recipe else "A saved model, applied to new people",
        "headlines": [headline_of(view) for view in analysis.contrasts],
        "scored": ScoredPeople(analysis, summary.card) if summary.card else None,
        "findings": findings_of(summary),
        "notes": [*estimator_notes(summary), *_passed_over(summary), *_other_denoising(analysis)],
        "explanation": summary.target.wording.explanation,
        "warning": WARNING,
    }


def _other_denoising(analysis: AnalysisView) -> Iterator[str]:
    for sentence in denoising_departure(analysis.summary, analysis.recipe):
        assert analysis.recipe
        yield f"{sentence} The paper's way has a preset (--denoise {analysis.recipe.paper_denoising})."


def _passed_over(summary: Summary) -> Iterator[str]:
    """Say in one line what the default choice of blocks left out, unless a finding says it."""
    told = {name for finding in summary.findings if isinstance(finding, SkippedBlocks) for name in finding.shares}
    items = [item for item in summary.passed_over if item.block not in told]
    by_reason: dict[Reason, list[str]] = {}
    for item in items:
        is_test = item.reason in (Reason.CIRCULAR, Reason.TESTS)
        names = [_VARIABLE_TITLES.get(name, name) for name in item.columns] if is_test else [item.title]
        by_reason.setdefault(item.reason, []).extend(names)
    if not items:
        return
    parts = [f"{names_of_scores(names)}{_WHY_PASSED_OVER[reason]}" for reason, names in by_reason.items()]
    blocks = " ".join(dict.fromkeys(item.block for item in items if item.block))
    ways = [f"(--features {blocks})"] if blocks else []
    ways += [] if all(item.block for item in items) else ["(--block)"]
    yield f"Left out by default: {'; '.join(parts)}. Name them to use them {' or '.join(ways)}."


def _cohort_section(analysis: AnalysisView) -> Section:
    """Return the flow from the study to the cohort, the origin of labels and features, and every exclusion."""
    cohort = analysis.table("cohort")
    exclusions = analysis.table("exclusions")
    section = Section("", [_flow(analysis, cohort, exclusions)])
    if _QUALITY_PAGE in analysis.pages:
        section.items.append(Link("The quality of everyone's scans, worst first", f"{_QUALITY_PAGE}.html"))
    if "label_column" in cohort:
        tables = cohort["label_table"].str.replace(r"^sub-.*_sessions.tsv$", "the sessions files", regex=True)
        origins = in_words(sorted((cohort["label_column"] + " in " + tables).dropna().unique()))
        section.items.append(f"Labels come from the column {origins}; cohort.tsv gives each one's visit.")
    if analysis.summary.visit_matching:
        section.items.append(str(analysis.summary.visit_matching))
    if cohort["participant_id"].duplicated().any():
        section.items.append(
            f"{len(cohort)} visits were analysed. Each person's visits share a fold and one person's weight."
        )
    blocks = ", ".join(f"{block.title} ({block.n_features:,})" for block in analysis.summary.blocks.values())
    section.items += [f"Features: {blocks}.", *analysis.summary.notes]
    if analysis.summary.columns:
        section.items.append(_roles_table(analysis.summary.columns))
    if len(exclusions):
        shown = exclusions[["participant_id", "session_id", "label", "reason"]]
        shown = shown.set_axis(["Participant", "Session", "Label", "Reason"], axis=1).astype(object).fillna("")
        shown = shown.loc[:, (shown != "").any()]
        rows = shown.to_numpy().tolist()
        caption = f"The {len(rows)} exclusions, with their reasons" if len(rows) > 1 else "The one exclusion"
        section.items.append(Table(caption, list(shown), rows, is_folded=len(rows) > 8, is_sortable=True))
    return section


def _demographics_section(view: ContrastView) -> Section:
    """Return the section that says which labels each group holds, and how the groups compare."""
    section = Section(view.target.wording.title)
    pooled = [f"{name} holds {in_words(labels)}" for name, labels in view.summary.labels.items() if labels != [name]]
    if pooled:
        section.items.append("; ".join(pooled) + ".")
    table = view.rows("demographics")
    if table.empty:
        return section
    sizes, tested = view.summary.groups, view.summary.tested
    rows = []
    for (block, variable), groups in table.groupby(_blocks_and_variables(table), sort=False):
        cells = [
            row["summary"] if row["n"] == sizes[row["class"]] else (row["summary"], f"n = {row['n']}")
            for row in groups.to_dict("records")
        ]
        test = [groups["test"].iloc[0], p_text(groups["p_value"].iloc[0])] if "test" in table else []
        rows.append([_variable_title(view, str(block), str(variable)), *cells, *test])
    columns = [""]
    for name, count in sizes.items():
        if count:
            columns.append(f"{name} (n = {count}" + (")" if tested[name] == count else f", {tested[name]} tested)"))
    columns += ["Test", "p"] if "test" in table else []
    note = "Mean ± SD, or counts, at each person's first visit."
    if tested != sizes:
        note += f" The metrics count only the {sum(tested.values())} people who were tested; the others only trained."
    section.items.append(Table("The variables that were used", columns, rows, note))
    return section


def _blocks_and_variables(table: pd.DataFrame) -> list[pd.Series]:
    return [table.reindex(columns=["block"])["block"].astype(object).fillna(""), table["variable"]]


def _variable_title(view: ContrastView, block: str, variable: str) -> str | tuple[str, str]:
    """Return the first cell of a row of the first table. A feature's says so, to tell it from a covariate."""
    if block:
        is_known = variable in spec_named(block).variables
        return _VARIABLE_TITLES.get(variable, variable) if is_known else variable, "feature"
    spec = covariate_spec(variable)
    return spec.title[0].upper() + spec.title[1:] + (f" ({spec.units})" if spec.units else "")


def _roles_table(uses: list[ColumnUse]) -> Table:
    """List every column, in one row for each role. Features come first."""
    has_several_tables = len({use.table for use in uses}) > 1
    names: dict[tuple[Role, str], list[str]] = {}
    for use in sorted(uses, key=lambda use: (not use.blocks, list(Role).index(use.role))):
        name = f"{use.column} ({use.table})" if has_several_tables else use.column
        names.setdefault((use.role, ", ".join(spec_named(name).title for name in use.blocks)), []).append(name)
    rows = [
        [role[0].upper() + role[1:], blocks or "none", str(len(columns)), ", ".join(columns)]
        for (role, blocks), columns in names.items()
    ]
    note = "Only columns in a block are features. Others can be chosen (--block). columns.tsv gives the evidence."
    return Table("The role of every column", ["Role", "Block", "Count", "Columns"], rows, note, is_folded=True)


def _flow(analysis: AnalysisView, cohort: pd.DataFrame, exclusions: pd.DataFrame) -> ReportFigure:
    included = cohort.drop_duplicates("participant_id")
    excluded = exclusions[~exclusions["participant_id"].isin(included["participant_id"])]
    # Of someone's visits, the one that got furthest says why they are out.
    stages = list(dict.fromkeys([*STAGES, *excluded["stage"]]))  # a stored result may name others
    by_stage = excluded.sort_values("stage", key=lambda column: column.map(stages.index))
    lost = Counter(by_stage.drop_duplicates("participant_id", keep="last")["stage"])
    labels = included["label"].astype(object).fillna("unlabelled").value_counts()
    if included["label"].isna().all():
        labels = labels[:0]
    if len(labels) > _MOST_LABELS_SHOWN + 1:
        labels = pd.concat([labels[:_MOST_LABELS_SHOWN], pd.Series({"others": labels[_MOST_LABELS_SHOWN:].sum()})])
    steps = [
        ("study", None, len(included) + lost.total()),
        *(("left out", stage, lost[stage]) for stage in stages if lost[stage]),
        ("included", None, len(included)),
        *(("label", label, count) for label, count in labels.items()),
    ]
    numbers = pd.DataFrame(steps, columns=["step", "name", "people"])
    return analysis.figure("flow", "The flow of people from the study to the cohort.", numbers, Flow())


def _files_chapter(analysis: AnalysisView, chapters: list[Chapter]) -> Chapter:
    """Return the chapter that lists the figures of these chapters, the tables, and the models' names in them."""
    figures = [
        [
            figure.caption,
            "190 mm" if figure.is_wide else "90 mm",
            *(Link(suffix.upper(), f"{figure.address}.{suffix}") for suffix in ("svg", "png", "tsv")),
        ]
        for chapter in chapters
        for figure in _figures_among(chapter.sections)
    ]
    tables = [
        [Link(f"{stem}.tsv", f"{analysis.address}/{stem}.tsv"), analysis.products.sidecars[stem]["Description"]]
        for stem in sorted(analysis.products.tables)
    ]
    models = {(model.title, model.name): None for view in analysis.contrasts for model in view.summary.models}
    items: list[Item] = [
        f"Each figure is an SVG file whose text can be edited and a PNG file of {DPI} dpi, as wide as one or two of "
        f"a journal's columns. The links lead into the folder {analysis.address}, so send that along with this page.",
        Table("Every figure", ["Caption", "Width", "To edit", "To submit", "Numbers"], figures, is_folded=True),
        Table("Every table", ["File", "Holds"], tables, is_folded=True),
    ]
    if models:
        columns = ["In this report", "In the tables' column model"]
        items.append(Table("The models' names", columns, [list(names) for names in models], is_folded=True))
    return Chapter("files", "Figures and tables", [Section("", items)])


def _figures_among(items: Iterable[Item]) -> Iterator[ReportFigure]:
    for item in items:
        if isinstance(item, Section):
            yield from _figures_among(item.items)
        elif isinstance(item, ReportFigure):
            yield item
