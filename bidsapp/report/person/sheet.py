"""Puts a person's page together, so that it fits one sheet of A4 or Letter."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bidsapp.findings.base import Finding
from bidsapp.models.answers import ExplainedVisit, ModelAnswers
from bidsapp.models.card import WARNING, Card
from bidsapp.report import brain_outline
from bidsapp.report.pages import render
from bidsapp.report.person.answers import Answer, VisitAnswer, doubts, wording_for
from bidsapp.report.person.course import Course, course_of
from bidsapp.report.person.names import spelt_out
from bidsapp.report.person.norms import USUAL_Z, Z_COLOURS, Z_STEPS, Measures, measures_of, z_map
from bidsapp.report.person.reasons import ReasonMaker, Reasons, outline_paths
from bidsapp.report.person.scales import Scale, chance
from bidsapp.targets import Classes, Cutoff, Target
from bidsapp.wording import in_words


def about_visit(own: ExplainedVisit, n_visits: int) -> Iterator[str]:
    """Give short facts for the heading."""
    if own.timeline:
        yield f"change over {len(own.timeline.visits)} visits in {own.timeline.years[-1]:.1f} years"
    elif own.visit.session_id:
        yield own.visit.session_id + (f" (one of {n_visits} visits)" if n_visits > 1 else "")
    if "age" in own.covariates:
        yield f"age {own.covariates['age']:.3g}"
    yield from (f"{name} {own.covariates[name]}" for name in ("sex", "site") if name in own.covariates)
    if own.visit.label:
        yield f"recorded as {spelt_out(own.visit.label)}"


def about_model(card: Card, titles: list[str], *, only_ranks: bool) -> Iterator[str]:
    """Describe the model's cohort and its validated figure. `titles` are those of its blocks.

    Where the model `only_ranks`, how often it was right at its own site is left out.
    """
    target = card.asked
    cohort = card.cohort
    blocks = in_words(titles) if len(titles) <= 4 else f"{', '.join(titles[:3])} and {len(titles) - 3} other blocks"
    yield f"{card.recipe} ({card.title}), on {blocks}."
    names = {name: f"with {words}" for name, words in target.meanings.items()} if isinstance(target, Cutoff) else {}
    people = in_words(f"{count} {names.get(name, name)}" for name, count in card.groups.items())
    facts = [f'It was trained on {people} of "{card.dataset}"']
    if cohort.age:
        facts.append("aged {:.0f} to {:.0f}".format(*cohort.age))
    if cohort.site:
        facts.append("at one site" if len(cohort.site) == 1 else f"at {len(cohort.site)} sites")
    yield f"{', '.join(facts)}."

    metric = card.performance[card.headline_metric]
    value, low, high = map(
        target.scorer.metric(card.headline_metric).written, (metric.value, metric.ci_low, metric.ci_high)
    )
    is_matched = card.headline_metric == target.scorer.matched.name
    alike = f", and who were alike in {in_words(card.matched_on)}" if is_matched and card.matched_on else ""
    measure = target.scorer.metric(target.scorer.main.name if is_matched else card.headline_metric).words
    figure = f"{value} (95% interval {low} to {high})"
    yield f"In people of that study whom it had not seen{alike}, its {measure} was {figure}."
    if is_matched and not only_ranks:
        yield target.wording.in_plain_words({name: metric.value for name, metric in card.performance.items()})
    if card.added_value:
        yield card.added_value_in_words


_LONGEST = 320  # characters


def in_brief(flags: list[Finding]) -> list[str]:
    """Return one sentence for each kind of flag, so that all kinds fit on the sheet."""
    by_kind: dict[str, list[Finding]] = {}
    for flag in flags:
        by_kind.setdefault(flag.kind, []).append(flag)
    sentences = []
    for first, *others in by_kind.values():
        text = first.text if len(first.text) <= _LONGEST else f"{first.text[:_LONGEST]}…"
        sentences.append(f"{text} ({len(others)} more of this kind.)" if others else text)
    return sentences


def of_label(own: ExplainedVisit, target: Target) -> Iterator[str]:
    """Warn of a label that the model has no group for. Anyone with MCI may yet prove to convert, or to be stable."""
    has_fixed_groups = isinstance(target, Classes) and not (target.is_about_conversion or target.columns)
    if has_fixed_groups and own.visit.label and target.outcome_of(own.visit) is None:
        yield f"The model has no group for the recorded {own.visit.label}. It can only say which is nearest."


def of_model(card: Card) -> Iterator[str]:
    """Warn of what casts doubt on all of a model's answers."""
    if card.inseparable_from:
        confounders = in_words(card.inseparable_from)
        yield f"The model's study could not tell the outcome from {confounders}. It may measure nothing else."
    elif card.performance[card.headline_metric].ci_low <= card.asked.scorer.chance:
        yield "In validation, the model was not clearly better than chance."


def unchecked(own: ExplainedVisit, card: Card) -> Iterator[str]:
    """Name the checks that could not be made, so that the lack of a flag is not taken for a pass."""
    if not card.cohort.age or "age" not in own.covariates:
        yield "The age could not be compared with the training people's."
    if "scanners" in card.needs_retraining:
        yield "To spot new equipment, the model must be trained again."


_MOST_PRINTED_MAPS = 2
_N_NAMED = 8  # regions or measures
_N_NAMED_IF_CROWDED = 5
# In print: the type's size, and a line's characters.
_POINTS = 8.5
_LINE = 120
_LABEL = 33  # characters in a line of a table's first column
# In lines: a sheet, what the figures leave of it at the least, and two figures that only some pages have.
_SHEET = 64
_ROOM = 21
_COURSE = 9
_FURTHER_MAP = 6
_CONSTANTS: dict[str, Any] = {
    "warning": WARNING,
    "Scale": Scale,
    "chance": chance,
    "usual_z": USUAL_Z,
    "brain": brain_outline,
    "outline_paths": outline_paths,
    "z_steps": Z_STEPS,
    "z_colours": Z_COLOURS,
    "most_printed_maps": _MOST_PRINTED_MAPS,
}


class PersonPages:
    """Makes the pages of one model's answers. What they share is worked out once."""

    def __init__(self, answers: ModelAnswers) -> None:
        model, target, scoring = answers.model, answers.target, answers.scoring
        blocks = {block.name: block for block in model.used_layout.features}
        self._card = model.card
        self._target = target
        self._wording = wording_for(target, model.card)
        self._answers_for = scoring.answers_for
        self._reasons = ReasonMaker(blocks, has_norm_for_age=model.card.has_norm_for_age)
        self._titles = [block.title for block in blocks.values()]
        self._is_simulated = scoring.cohort.study.is_simulated

    def page(self, shown: ExplainedVisit, visits: Sequence[ExplainedVisit]) -> str:
        """Return the HTML page about one of a person's visits."""
        card, wording = self._card, self._wording
        visit = VisitAnswer.of(shown)
        headline = wording.headline(visit)
        if visit.is_withheld:
            answer = Answer("withheld", in_brief([flag for flag in shown.flags if flag.withholds]))
        else:
            answer = wording.answer(shown, self._answers_for)
        contributions = shown.contributions if visit.has_score else None
        course = course_of(shown, visits, wording) if visit.has_score and len(visits) > 1 else None
        flags = doubts(shown)
        warnings = in_brief([flag for flag in flags if not flag.withholds])
        if visit.has_score:
            warnings += [*of_label(shown, self._target), *of_model(card)]
        calls = " ".join(wording.call_in_words(shown)) if visit.is_full else ""
        about = list(about_visit(shown, len(visits)))
        of_the_model = " ".join(about_model(card, self._titles, only_ranks=visit.is_unchecked))

        maps = [own for own in shown.norms.values() if own.block.geometry.is_map and not own.no_centiles]
        if contributions:
            by_block = contributions.by_block
            maps.sort(key=lambda standing: -abs(by_block.get(standing.block.name, 0)))

        n_lines = _lines_of(headline, answer, [calls, *warnings, of_the_model, " ".join(about)])
        n_lines += _lines_of_course(course) + _FURTHER_MAP * len(maps[1:_MOST_PRINTED_MAPS])
        # A crowded page first names fewer regions, and then shrinks.
        for n_named in (_N_NAMED, _N_NAMED_IF_CROWDED):
            reasons = self._reasons.reasons(contributions, n_named) if contributions else None
            measures = measures_of(shown, visits, card, n_named)
            excess = max(n_lines + _wrapped_lines(reasons, measures) - (_N_NAMED - n_named) - _ROOM, 0)
            if not excess:
                break
        return render(
            "person.html",
            **_CONSTANTS,
            title=f"{shown.visit.participant_id}: {self._target.wording.title}",
            own=shown,
            n_visits=len(visits),
            about=about,
            question=self._target.wording.title,
            headline=headline,
            answer=answer,
            flags=flags,
            calls=calls,
            warnings=warnings,
            unchecked=list(unchecked(shown, card)),
            contributions=contributions,
            sum_in_words=contributions and self._wording.sum_in_words(contributions),
            reasons=reasons,
            has_norm_for_age=card.has_norm_for_age,
            directions=contributions and self._wording.directions(contributions.score_of),
            measures=measures,
            maps=list(map(z_map, maps)),
            course=course,
            about_model=of_the_model,
            card=card,
            is_simulated=self._is_simulated,
            points=round(_POINTS * _SHEET / (_SHEET + excess), 2),
        )


def _lines_of(headline: str, answer: Answer, paragraphs: list[str]) -> int:
    """Count the lines in print. The large headline and the details share the sheet's width with the gauge."""
    sureness = " ".join([answer.sureness, *answer.notes, answer.remedy])
    of_answer = [3 * headline, 2 * " ".join(answer.details), sureness]
    n_lines = sum(math.ceil(len(text) / _LINE) for text in (*of_answer, *paragraphs))
    return n_lines + len(answer.shares) + _further_lines(answer.shares, _LABEL // 2)


def _lines_of_course(course: Course | None) -> int:
    if course is None:
        return 0
    rows = [row for row in course.rows if row.is_printed]
    cells = [course.title, *(f"{row.value} {row.remark}" for row in rows)]
    return _COURSE + _further_lines(cells, _LINE // 3) + _further_lines((row.session for row in rows), _LABEL // 2)


def _wrapped_lines(reasons: Reasons | None, measures: Measures) -> int:
    """Count the lines that long labels add to the taller of the two columns. No label is ever cut."""
    bars = [*reasons.regions, *reasons.blocks] if reasons else []
    rows = [f"{row.title} {row.source if measures.has_several_sources else ''}" for row in measures.leading]
    captions = max((_further_lines([chart.title], _LABEL) for chart in measures.charts), default=0)
    of_bars = _further_lines((f"{bar.name} {bar.source}" for bar in bars), _LABEL)
    return max(of_bars, _further_lines(rows, _LABEL) + captions)


def _further_lines(labels: Iterable[str], width: int) -> int:
    return sum(len(label.strip()) // width for label in labels)
