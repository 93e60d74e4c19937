"""The page that sets analyses side by side, and the settings in which they differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bidsapp.analysis.pairing import Pair, Unpaired, pairs_table
from bidsapp.cohort.criteria import criterion_in_words
from bidsapp.models.card import WARNING
from bidsapp.options import OPTIONS
from bidsapp.recipes.schema import Recipe
from bidsapp.report.charts import Axis, Intervals
from bidsapp.report.compared_text import basis_of, by_question, methods_of_pairs, notes_on, verdict_of
from bidsapp.report.index_page import entry_of
from bidsapp.report.methods_models import primary_sentences
from bidsapp.report.pages import Chapter, Item, Link, Section, Table, interval_cell, render
from bidsapp.report.view import AnalysisView, written_figure
from bidsapp.store.analysis_folder import Answer
from bidsapp.store.names import FIGURES_FOLDER
from bidsapp.wording import counted, estimate, in_words, p_text

_MOST_VERDICTS = 3  # before the notes, which must stay on the first screen
_MOST_ANALYSES_IN_A_TABLE = 5
# Each table's description and units.
TABLES = {
    "differences": (
        "`metric` of the primary model of `analysis` minus that of `reference`, on the people they share, with 95% "
        "intervals.",
        "fraction; people",
    ),
    "analyses": ("Each analysis's questions, people and headlines, as in its own report.", "none"),
    "settings": ("The settings in which the analyses differ.", "as the options"),
}
_KEYWORDS = {option.recipe_key: option.keyword for option in OPTIONS if option.recipe_key}
# What the analysis made of these is shown instead.
_SHOWN_AS_RUN = (
    *("contrasts", "cutoff", "predict", "decline", "time_to"),
    *("blocks", "cohort.label_column", "cohort.include"),
)
_WITHOUT_OPTION = ("volumes", "validation.test_share")
_ONLY_WITH_SCHEME = {"validation.folds": "kfold", "validation.test_share": "holdout"}


@dataclass(frozen=True)
class ComparedView:
    """This view holds some analyses by their names, and their paired differences."""

    analyses: Mapping[str, AnalysisView]
    pairs: Sequence[Pair]
    unpaired: Sequence[Unpaired]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Return each of the `TABLES` by its stem."""
        answers = [
            {"analysis": name, **answer.model_dump()}
            for name, analysis in self.analyses.items()
            for answer in entry_of(analysis).answers
        ]
        return {
            "differences": pairs_table(self.pairs),
            "analyses": pd.DataFrame(answers),
            "settings": differing_settings(self.analyses),
        }

    @property
    def headlines(self) -> list[str]:
        return [f"{pair.target.wording.title}: {verdict_of(pair, len(self.pairs))}" for pair in self.pairs]

    @property
    def notes(self) -> list[str]:
        return notes_on(self.analyses, self.pairs, self.unpaired)

    @property
    def answer(self) -> Answer:
        """Return the line that stands for this comparison in the list of the folder's analyses."""
        sizes = sorted({pair.n_people for pair in self.pairs})
        people = " to ".join(map(str, dict.fromkeys(sizes[:1] + sizes[-1:])))
        headline = verdict_of(self.pairs[0], 1) if len(self.pairs) == 1 else self.tally
        return Answer(question=in_words(self.analyses), people=people and f"{people} shared", headline=headline)

    @property
    def tally(self) -> str:
        if not self.pairs:
            return "No two of these analyses can be paired."
        n_clear = sum(pair.is_clear for pair in self.pairs)
        differences = counted(len(self.pairs), "paired difference", "paired differences")
        return f"Of {differences}, {n_clear or 'none'} {'are' if n_clear > 1 else 'is'} clear."


def render_comparison(view: ComparedView, name: str, folder: Path) -> str:
    """Return the page, and write its figures to `folder`, which will be that of the analysis `name`."""
    address = f"group/{name}"
    chapters = [Chapter("analyses", "The analyses", [Section("", [*_analyses(view), *_settings_tables(view)])])]
    if view.pairs:
        chapters.append(Chapter("differences", "Paired differences", [Section("", [*_pairs(view, folder, address)])]))
    files = [[Link(f"{stem}.tsv", f"{address}/{stem}.tsv"), description] for stem, (description, _) in TABLES.items()]
    shown = (
        view.pairs
        if len(view.pairs) <= _MOST_VERDICTS
        else [pair for pair in view.pairs if pair.is_clear][:_MOST_VERDICTS]
    )
    return render(
        "compared.html",
        title=f"alzlearn: {name}",
        name=name,
        names=in_words(view.analyses),
        is_simulated=any(analysis.summary.is_simulated for analysis in view.analyses.values()),
        tally="" if 0 < len(view.pairs) <= _MOST_VERDICTS else view.tally,
        verdicts=[
            (pair.target.wording.title, pair.is_clear, verdict_of(pair, len(view.pairs)), basis_of(pair))
            for pair in shown
        ],
        notes=view.notes,
        explanations=list(dict.fromkeys(pair.target.wording.explanation for pair in view.pairs)),
        warning=WARNING,
        chapters=chapters,
        methods=methods_of_pairs(view.pairs),
        acknowledgement=None,
        files=Chapter("files", "Tables", [Section("", [Table("Every table", ["File", "Holds"], files)])]),
        address=address,
    )


def _analyses(view: ComparedView) -> Iterator[Table]:
    rows = view.tables["analyses"].to_numpy().tolist()
    note = "Each headline is of the analysis's own cohort, as in its report."
    yield Table("Each one's headline", ["Analysis", "Question", "People", "Headline"], rows, note)


def _settings_tables(view: ComparedView) -> Iterator[Item]:
    settings = view.tables["settings"].fillna("n/a")
    if settings.empty:
        yield "Their settings are the same."
        return
    by_setting = settings.groupby("setting", sort=False)["value"].agg(list)
    names = list(view.analyses)
    for start in range(0, len(names), _MOST_ANALYSES_IN_A_TABLE):
        part = slice(start, start + _MOST_ANALYSES_IN_A_TABLE)
        rows = [[setting, *values[part]] for setting, values in by_setting.items()]
        yield Table("Where their settings differ" + (", continued" if start else ""), ["Setting", *names[part]], rows)


def _pairs(view: ComparedView, folder: Path, address: str) -> Iterator[Item]:
    """Yield a table and a figure for each question."""
    for number, pairs in enumerate(by_question(view.pairs), start=1):
        target = pairs[0].target
        measure = target.scorer.matched.words
        names = [
            f"{pair.side.name} minus {pair.reference.name}" + ("" if pair.is_matched else " (not matched)")
            for pair in pairs
        ]
        rows = [
            [
                *(name, pair.n_people, estimate(pair.value), estimate(pair.reference_value)),
                *(interval_cell(pair.difference, "+"), p_text(pair.difference.p_value), p_text(pair.p_adjusted)),
            ]
            for name, pair in zip(names, pairs, strict=True)
        ]
        yield Table(
            f"{target.wording.question[0].upper()}{target.wording.question[1:]}: the {measure}",
            ["Analyses", "Shared people", "First", "Second", "Difference", "p", "Adjusted p"],
            rows,
            "Under each difference is its 95% interval. Adjusted p allows for all pairs on this page.",
            marked=tuple(row for row, pair in enumerate(pairs) if pair.is_clear),
        )
        numbers = pairs_table(pairs)[["metric", "value", "ci_low", "ci_high"]].assign(analyses=names)
        caption = (
            f"{target.wording.title}. Differences in the {measure} between the analyses' primary models, on the "
            "people whom each two share, with 95% intervals that are not adjusted for their number."
        )
        chart = Intervals("analyses", Axis("value", f"Difference in {measure}"), chance=0)
        yield written_figure(
            folder / FIGURES_FOLDER, address, f"question-{number}_differences", caption, numbers, chart
        )


def differing_settings(analyses: Mapping[str, AnalysisView]) -> pd.DataFrame:
    """Return a row for each `setting` that differs and each `analysis`. `value` is NaN where it does not apply."""
    settings = {name: dict(_settings_of(analysis)) for name, analysis in analyses.items()}
    rows = []
    for setting in dict.fromkeys(setting for own in settings.values() for setting in own):
        values = [own[setting] for own in settings.values() if setting in own]
        if any(value != values[0] for value in values):
            rows += [
                (setting, name, _setting_text(own[setting]) if setting in own else None)
                for name, own in settings.items()
            ]
    return pd.DataFrame(rows, columns=["setting", "analysis", "value"], dtype="str")


def _settings_of(analysis: AnalysisView) -> Iterator[tuple[str, Any]]:
    summary = analysis.summary
    recipe = analysis.recipe
    yield "Study", summary.dataset
    yield "Question", [view.target.text for view in analysis.contrasts] or [summary.target.text]
    yield "Labels from", summary.label_column
    if recipe:
        first = summary.contrasts[0]
        yield "Recipe", recipe.title
        yield "Features", [summary.title_of(block) for block in first.models[0].blocks]
        yield "Primary model", " ".join(primary_sentences(summary, first))
    elif card := summary.card:
        trained_on = counted(sum(card.groups.values()), "person", "people")
        yield "Recipe", f'A saved model ({card.recipe}), trained on {trained_on} of "{card.dataset}"'
        yield "Features", [summary.title_of(block) for block in card.blocks]
    held = summary.card.model_covariates if summary.card else summary.contrasts[0].covariates
    yield "Covariates in the model", list(map(summary.title_of, held))
    yield "Parts of blocks", sorted(one.title for one in summary.blocks.values() if one.pattern)
    if summary.contrasts:
        yield "Matched on", summary.contrasts[0].matching.confounders
    yield _KEYWORDS["cohort.include"], list(map(criterion_in_words, summary.criteria))
    if recipe:
        yield from _recipe_settings(recipe)
    for name, value in summary.settings.items():
        yield name.replace("_", " ").capitalize(), value
    yield "Version of alzlearn", summary.versions["alzlearn"]


def _recipe_settings(recipe: Recipe) -> Iterator[tuple[str, Any]]:
    content = recipe.model_dump()
    scheme = recipe.validation.cv
    for key in (*_KEYWORDS, *_WITHOUT_OPTION):
        section, _, name = key.rpartition(".")
        value = (content[section] if section else content)[name]
        if key == "cohort.participants":
            value = frozenset(value)
        if key == "horizon" and (recipe.time_to or recipe.decline):
            value = recipe.horizon or [recipe.horizon_years]
        if key not in _SHOWN_AS_RUN and _ONLY_WITH_SCHEME.get(key, scheme) == scheme:
            yield _KEYWORDS.get(key, name), value


def _setting_text(value: Any) -> str:
    if isinstance(value, frozenset):  # of people, who are not named
        return counted(len(value), "person", "people") if value else "everyone"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_setting_text(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting_text, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return "none" if value is None else str(value)
