"""The first screen: how well the primary model did, in plain words."""

from dataclasses import dataclass, field

import pandas as pd

from bidsapp.analysis.tasks import SIGNIFICANCE
from bidsapp.blocks import block_title
from bidsapp.derivatives.results import Results
from bidsapp.recipes.building import WITHOUT_SCORES
from bidsapp.recipes.schema import BASELINE, COMBINED
from bidsapp.report.pages import in_words, p_text, percent
from bidsapp.report.view import AnalysisView, ContrastView

MOST_OF_THE_WAY = 0.7  # of the primary model's distance from chance


@dataclass
class Headline:
    """`bars` are the intervals drawn beside the words: title, value, low, high."""

    anchor: str
    title: str
    people: str
    verdict: str = ""
    is_positive: bool = False
    sentences: list[str] = field(default_factory=list)
    bars: list[tuple[str, float, float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    text: str
    evidence: str
    advice: str


def headline_of(view: ContrastView) -> Headline:
    summary, primary = view.summary, view.primary.name
    people = in_words([f"{count} {name}" for name, count in summary.classes.items()])
    headline = Headline(summary.name, view.title, people)
    pooled = view.row("metrics", model=primary, metric="auc")
    main = view.row("metrics", model=primary, metric=summary.headline_metric)
    assert pooled is not None
    if main is None:
        headline.verdict = "Diagnosis cannot be told apart from site: no site holds more than one class."
        headline.sentences = [
            f"The AUC of {pooled.value:.2f} may measure nothing but the scanner, and there is no p value."
        ]
        return headline

    is_testable = (summary.permutations + 1) * SIGNIFICANCE >= 1
    headline.is_positive = bool(main.ci_low > 0.5 and not (is_testable and pooled.p_value > SIGNIFICANCE))
    apart = " from ".join(view.classes) if len(view.classes) == 2 else "the classes apart"
    claim = f"The model tells {apart}" if headline.is_positive else f"No clear evidence that the model tells {apart}"
    measure = "AUC within site" if summary.site_predicts_label else "AUC"
    p = "" if pd.isna(pooled.p_value) else f", p = {p_text(pooled.p_value)}".replace("= <", "<")
    headline.verdict = f"{claim}: {measure} {main.value:.2f} (95% interval {main.ci_low:.2f} to {main.ci_high:.2f}){p}."
    headline.sentences = [
        _hits(view),
        *_without_scores(view),
        *_baseline(view, main.value, headline.is_positive),
    ]
    if summary.site_predicts_label:
        headline.sentences.append(
            f"Site predicts the label, so pairs from different sites do not count (with them, {pooled.value:.2f})."
        )
    if p and not is_testable:
        headline.sentences.append(f"With {summary.permutations} permutations, p cannot reach {SIGNIFICANCE}.")
    if not p and not view.analysis.summary.model_card:
        headline.sentences.append(
            f"There is no p value: {summary.permutation_note or 'the permutations have not ended yet'}."
        )
    for name, title in (
        (primary, "Model"),
        (primary + WITHOUT_SCORES, "No test scores"),
        (BASELINE, "Baseline"),
    ):
        if (row := view.row("metrics", model=name, metric=summary.headline_metric)) is not None:
            headline.bars.append((title, row.value, row.ci_low, row.ci_high))
    return headline


def findings_of(analysis: AnalysisView) -> list[Finding]:
    """Each finding once, with the evidence of the first contrast in which it arose."""
    found = []
    for text, rows in analysis.table("findings").groupby("finding", sort=False):
        first = rows.iloc[0]
        where = f"{first.contrast}: " if len(analysis.contrasts) > 1 and pd.notna(first.contrast) else ""
        more = f"; also in {', '.join(rows['contrast'][1:])}" if len(rows) > 1 else ""
        found.append(Finding(str(text), where + first.evidence + more, first.advice))
    return found


def plain_headlines(results: Results) -> list[str]:
    analysis = AnalysisView(results)
    headlines = [headline_of(view) for view in analysis.contrasts]
    return [f"{headline.title}: {headline.verdict}" for headline in headlines]


def _hits(view: ContrastView) -> str:
    rows = view.rows("metrics", model=view.primary.name).set_index("metric")["value"]
    if len(view.classes) > 2:
        return (
            f"Balanced accuracy is {percent(rows.get('balanced_accuracy'))}, "
            f"where chance is {1 / len(view.classes):.0%}."
        )
    return (
        f"It is right for {percent(rows['sensitivity'])} of {view.classes[0]} and "
        f"{percent(rows['specificity'])} of {view.classes[1]}."
    )


def _without_scores(view: ContrastView) -> list[str]:
    name = view.primary.name + WITHOUT_SCORES
    if (row := view.row("metrics", model=name, metric=view.summary.headline_metric)) is None:
        cognitive = view.primary.blocks == ["mmse"]
        return ["MMSE helps define the diagnosis, so this is partly circular."] if cognitive else []
    scores = in_words([block_title(block) for block in view.primary.blocks if block not in view.models[name].blocks])
    return [
        (
            f"Without {scores}, which helps define the diagnosis, "
            f"it is {row.value:.2f} ({row.ci_low:.2f} to {row.ci_high:.2f})."
        )
    ]


def _baseline(view: ContrastView, primary_auc: float, is_positive: bool) -> list[str]:
    baseline = view.row("metrics", model=BASELINE, metric=view.summary.headline_metric)
    gain = view.row("differences", model=COMBINED)
    if baseline is None or gain is None:
        return (
            [] if view.analysis.summary.model_card else ["There is no baseline: no age, sex, site or motion is known."]
        )
    covariates = view.models[BASELINE].blocks
    sentences = [f"The baseline ({', '.join(map(block_title, covariates))}) reaches {baseline.value:.2f}."]
    enough = 0.5 + MOST_OF_THE_WAY * (primary_auc - 0.5)
    if is_positive and baseline.value >= enough:
        alone = view.rows("demographics").reindex(columns=["variable", "auc"]).dropna()
        alone = alone[alone["variable"].isin(covariates) & (alone["auc"] >= enough)]
        if len(alone) and len(view.classes) == 2:
            best = alone.loc[alone["auc"].idxmax()]
            sentences.append(
                f"{block_title(best['variable']).capitalize()} alone gets most of the way ({best['auc']:.2f})."
            )
        else:
            sentences.append("The baseline alone gets most of the way.")
    is_imaging = view.models[COMBINED].title.endswith("imaging")
    adds, fails = (
        ("Imaging adds", "Imaging does not clearly add")
        if is_imaging
        else ("The features add", "The features do not clearly add")
    )
    # A baseline that fell below chance by bad luck is no bar to clear.
    combined = view.row("metrics", model=COMBINED, metric=view.summary.headline_metric)
    is_clear = gain.ci_low > 0 and combined is not None and combined.ci_low > 0.5
    interval = f"{gain.value:+.2f} ({gain.ci_low:+.2f} to {gain.ci_high:+.2f})"
    return [*sentences, f"{adds if is_clear else fails} to the baseline: {interval}."]
