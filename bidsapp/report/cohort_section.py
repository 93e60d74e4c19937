"""The chapter on who was included and who was left out, and the table of each contrast's groups."""

from collections import Counter

import pandas as pd

from bidsapp.clinical.dictionary import Role
from bidsapp.cohort.covariates import covariate_spec
from bidsapp.cohort.dataset import STAGES
from bidsapp.cohort.sheet_columns import ColumnUse
from bidsapp.report.flow_chart import Flow
from bidsapp.report.pages import Link, ReportFigure, Section, Table
from bidsapp.report.view import AnalysisView, ContrastView
from bidsapp.wording import in_words, p_text

_MOST_LABELS_SHOWN = 5
_QUALITY_PAGE = "quality"


def cohort_section(analysis: AnalysisView) -> Section:
    """The flow from the study to the cohort, where labels and features came from, and every exclusion."""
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


def demographics_section(view: ContrastView) -> Section:
    """Which labels each group holds, and how the groups compare."""
    section = Section(view.target.title)
    pooled = [f"{name} holds {in_words(labels)}" for name, labels in view.summary.labels.items() if labels != [name]]
    if pooled:
        section.items.append("; ".join(pooled) + ".")
    table = view.rows("demographics")
    if table.empty:
        return section
    rows = []
    for variable, groups in table.groupby("variable", sort=False):
        spec = covariate_spec(str(variable))
        title = spec.title[0].upper() + spec.title[1:] + (f" ({spec.units})" if spec.units else "")
        test = [groups["test"].iloc[0], p_text(groups["p_value"].iloc[0])] if "test" in table else []
        rows.append([title, *groups["summary"], *test])
    columns = ["", *(f"{name} (n = {count})" for name, count in view.summary.groups.items() if count)]
    columns += ["Test", "p"] if "test" in table else []
    note = "Mean ± SD, or counts, at each person's first visit."
    section.items.append(Table("Demographics and data quality", columns, rows, note))
    return section


def _roles_table(uses: list[ColumnUse]) -> Table:
    """Every column, in one row for each role. Features come first."""
    has_several_tables = len({use.table for use in uses}) > 1
    names: dict[tuple[Role, str], list[str]] = {}
    for use in sorted(uses, key=lambda use: (not use.blocks, list(Role).index(use.role))):
        name = f"{use.column} ({use.table})" if has_several_tables else use.column
        names.setdefault((use.role, ", ".join(use.blocks)), []).append(name)
    rows = [
        [role[0].upper() + role[1:], blocks or "none", str(len(columns)), ", ".join(columns)]
        for (role, blocks), columns in names.items()
    ]
    note = "Only columns in a block are features. --block chooses others. columns.tsv gives the evidence."
    return Table("The role of every column", ["Role", "Block", "Count", "Columns"], rows, note, is_folded=True)


def _flow(analysis: AnalysisView, cohort: pd.DataFrame, exclusions: pd.DataFrame) -> ReportFigure:
    included = cohort.drop_duplicates("participant_id")
    excluded = exclusions[~exclusions["participant_id"].isin(included["participant_id"])]
    # Of someone's visits, the one that got furthest says why they are out.
    by_stage = excluded.sort_values("stage", key=lambda stages: stages.map(STAGES.index))
    lost = Counter(by_stage.drop_duplicates("participant_id", keep="last")["stage"])
    labels = included["label"].astype(object).fillna("unlabelled").value_counts()
    if included["label"].isna().all():
        labels = labels[:0]
    if len(labels) > _MOST_LABELS_SHOWN + 1:
        labels = pd.concat([labels[:_MOST_LABELS_SHOWN], pd.Series({"others": labels[_MOST_LABELS_SHOWN:].sum()})])
    steps = [
        ("study", None, len(included) + lost.total()),
        *(("left out", stage, lost[stage]) for stage in STAGES if lost[stage]),
        ("included", None, len(included)),
        *(("label", label, count) for label, count in labels.items()),
    ]
    numbers = pd.DataFrame(steps, columns=["step", "name", "people"])
    return analysis.figure("flow", "The flow of people from the study to the cohort.", numbers, Flow())
