"""The chapter on who was included and who was left out."""

from collections import Counter
from functools import partial

from bidsapp.blocks import block_title
from bidsapp.cohort.funnel import (
    STAGES,
)
from bidsapp.report.charts import draw_flow
from bidsapp.report.pages import Section, Table, in_words, p_text
from bidsapp.report.view import AnalysisView, ContrastView

_VARIABLES = {
    "mean_fd": "mean framewise displacement (mm)",
    "head_size": "head size (mm³)",
    "missing_share": "share of features missing",
}


def cohort_section(analysis: AnalysisView) -> Section:
    cohort, exclusions, summary = analysis.table("cohort"), analysis.table("exclusions"), analysis.summary
    included = set(cohort["participant_id"])
    people_out = exclusions[~exclusions["participant_id"].isin(included)].drop_duplicates("participant_id")
    lost = Counter(people_out["stage"])
    labels = cohort.drop_duplicates("participant_id")["label"].astype(object).fillna("unlabelled").value_counts()
    outcome = f"{len(included)} included: " + ", ".join(f"{count} {label}" for label, count in labels.head(5).items())
    losses = {stage: lost[stage] for stage in STAGES if lost[stage]}
    draw = partial(draw_flow, total=len(included) + len(people_out), losses=losses, outcome=outcome)
    section = Section("", [analysis.picture("flow", draw, "From the study to the cohort.")])

    if "label_column" in cohort:
        sources = (
            cohort["label_column"]
            + " in "
            + cohort["label_table"].str.replace(r"^sub-.*_sessions.tsv$", "the sessions files", regex=True)
        )
        section.items.append(
            f"Labels come from the column {in_words(sorted(sources.dropna().unique()))}; "
            "cohort.tsv gives each one's visit."
        )
    if len(cohort) > len(included):
        section.items.append(
            f"{len(cohort)} visits were analysed. Each person's visits share a fold and one person's weight."
        )
    section.items.append(
        "Features: " + ", ".join(f"{block_title(name)} ({count:,})" for name, count in summary.blocks.items()) + "."
    )
    section.items += summary.notes
    if len(exclusions):
        rows = (
            exclusions[["participant_id", "session_id", "label", "reason"]]
            .astype(object)
            .fillna("")
            .to_numpy()
            .tolist()
        )
        caption = f"The {len(rows)} exclusions, with their reasons"
        section.items.append(
            Table(caption, ["Participant", "Session", "Label", "Reason"], rows, is_folded=len(rows) > 8)
        )
    return section


def demographics_section(view: ContrastView) -> Section:
    section = Section("The groups")
    if pooled := [
        f"{name} holds {in_words(labels)}" for name, labels in view.summary.labels.items() if labels != [name]
    ]:
        section.items.append("; ".join(pooled) + ".")
    if len(table := view.rows("demographics")):
        rows = []
        for variable, own in table.groupby("variable", sort=False):
            title = _VARIABLES.get(str(variable)) or block_title(str(variable)).replace("_", " ")
            rows.append(
                [
                    title[0].upper() + title[1:],
                    *own["summary"],
                    own["test"].iloc[0],
                    p_text(own["p_value"].iloc[0]),
                ]
            )
        classes = [f"{name} (n = {count})" for name, count in view.summary.classes.items()]
        section.items.append(
            Table(
                "Demographics and data quality",
                ["", *classes, "Test", "p"],
                rows,
                "Mean ± SD, or counts, at each person's first visit.",
            )
        )
    return section


def scores_section(analysis: AnalysisView) -> Section:
    """Each person's score from a saved model."""
    table = analysis.table("predictions")
    first = next(iter((analysis.summary.model_card or {})["classes"]))
    rows = []
    for row in table.astype(object).fillna({"session_id": "", "truth": ""}).itertuples():
        remarks = (["in the training set"] if row.in_training_set else []) + (
            [f"far from the training data in {row.far_in}"] if row.far_from_training else []
        )
        probability = [f"{row.probability:.2f}"] if "probability" in table else []
        rows.append(
            [
                f"{row.participant_id} {row.session_id}",
                row.truth,
                row.predicted,
                f"{row.score:+.2f}",
                *probability,
                "; ".join(remarks),
            ]
        )
    columns = [
        "Participant",
        "Label",
        "Predicted",
        f"Score for {first}",
        *([f"Probability of {first}"] if "probability" in table else []),
        "Remarks",
    ]
    note = (
        "Probabilities assume the training set's class shares, and the predicted class assumes equal ones."
        if "probability" in table
        else ""
    )
    return Section("", [Table(f"The {len(rows)} scores", columns, rows, note, is_folded=len(rows) > 30)])
