"""Words a comparison of analyses: each pair's verdict, what qualifies it, and the method."""

from collections.abc import Iterator, Mapping, Sequence

from bidsapp.analysis.pairing import Pair, Unpaired
from bidsapp.analysis.verdict import Ranking
from bidsapp.report.methods import Methods
from bidsapp.report.references import cited_in
from bidsapp.report.view import AnalysisView
from bidsapp.targets.base import FEWEST_FOR_VALIDATION
from bidsapp.wording import counted, estimate, in_words, p_equals, signed, signed_interval


def verdict_of(pair: Pair, n_pairs: int) -> str:
    """Return the sentence that ranks a pair of analyses."""
    name, reference = pair.side.name, pair.reference.name
    result = pair.difference
    claim = {
        Ranking.BETTER: f"{name} does better than {reference}",
        Ranking.WORSE: f"{name} does worse than {reference}",
        Ranking.UNCLEAR: f"No clear difference between {name} and {reference}",
        Ranking.CONFOUNDED: f"{name} and {reference} cannot be ranked, as too few of their people are alike",
    }[pair.ranking]
    measure = pair.target.scorer.metric(pair.metric).words
    return (
        f"{claim}: {measure} {estimate(pair.value)} against {estimate(pair.reference_value)}, a difference of "
        f"{signed(result.value)} (95% interval {signed_interval(result.ci_low, result.ci_high)}, "
        f"{'adjusted ' if n_pairs > 1 else ''}{p_equals(pair.p_adjusted)})."
    )


def basis_of(pair: Pair) -> str:
    """Say which people the pair's verdict rests on."""
    families = f" from {pair.n_units} families" if pair.n_units < pair.n_people else ""
    people = f"This is among the {pair.n_people} people{families} whom they share"
    if not pair.confounders:
        return f"{people}. No confounder such as age, sex or site is known, so nothing guards it against them."
    if pair.is_matched:
        return f"{people}, matched on {in_words(pair.confounders)}."
    return f"{people}, without matching, so it may measure nothing but {in_words(pair.confounders)}."


def notes_on(analyses: Mapping[str, AnalysisView], pairs: Sequence[Pair], unpaired: Sequence[Unpaired]) -> list[str]:
    """Say what was not paired and why, and then where cohorts and labels differ."""
    several_questions = len({view.target.key for one in analyses.values() for view in one.contrasts}) > 1
    notes = [*_other_questions(analyses), *map(_why_unpaired, unpaired)]
    for of_question in by_question(pairs):
        where = f"{of_question[0].target.wording.title}: " if several_questions else ""
        cautions = [*_other_cohorts(of_question), *(note for pair in of_question for note in _cautions(pair, analyses))]
        notes += [where + note for note in cautions]
    return list(dict.fromkeys(notes))


def by_question(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Group the pairs by the question that they answer."""
    grouped: dict[tuple, list[Pair]] = {}
    for pair in pairs:
        grouped.setdefault(pair.target.key, []).append(pair)
    return list(grouped.values())


def methods_of_pairs(pairs: Sequence[Pair]) -> Methods:
    """Describe how the differences were formed. Without pairs there is no paragraph."""
    if not pairs:
        return Methods([], [], [])
    sentences = [
        "The primary models of each two analyses were compared on the people whom both had judged, with the same "
        "outcome. Nothing was trained again: each analysis's own held-out predictions were used, and its metric was "
        "averaged over its own repeats."
    ]
    if any(pair.confounders for pair in pairs):
        sentences.append("The matching was fitted again to the shared people, on the confounders of either analysis.")
    sentences.append(
        "95% intervals and two-sided p values use the difference of each person's influences on the two metrics "
        "(as in DeLong 1988)."
    )
    if any(pair.n_units < pair.n_people for pair in pairs):
        sentences.append("Relatives' influences were summed.")
    ratios = [(pair.side.contrast.training_ratio, pair.reference.contrast.training_ratio) for pair in pairs]
    if any(None not in both and any(both) for both in ratios):
        sentences.append("The variance that is owed to the training sets was estimated from the repeats.")
    if any(None in both for both in ratios):
        sentences.append("Where an analysis had no repeats with other training sets, the variance was tripled.")
    if len(pairs) > 1:
        sentences.append(f"p values, but not intervals, were adjusted for the {len(pairs)} comparisons (Holm 1979).")
    text = " ".join(sentences)
    return Methods([text], [], [*cited_in(text)])


def _other_questions(analyses: Mapping[str, AnalysisView]) -> Iterator[str]:
    questions: dict[tuple, str] = {}
    askers: dict[tuple, list[str]] = {}
    for name, analysis in analyses.items():
        if not analysis.contrasts:
            yield f"{name} is not paired: it has no metrics, as too few people new to its model have a known outcome."
        for view in analysis.contrasts:
            questions.setdefault(view.target.key, view.target.wording.question)
            askers.setdefault(view.target.key, []).append(name)
    if len(set(map(tuple, askers.values()))) > 1:
        asked = "; ".join(f"{questions[key]} in {in_words(names)}" for key, names in askers.items())
        yield f"The questions differ, and only answers to the same one are paired: {asked}."


def _other_cohorts(pairs: Sequence[Pair]) -> Iterator[str]:
    """Say if the analyses of one question were judged on different people."""
    sizes = {side.name: side.n_people for pair in pairs for side in (pair.reference, pair.side)}
    n_shared = min(pair.n_people + pair.n_other_outcomes for pair in pairs)
    if n_shared < max(sizes.values()):
        people = in_words(f"{size} people in {name}" for name, size in sizes.items())
        shared = f"They share {n_shared}" if len(pairs) == 1 else f"The paired ones share {n_shared} or more"
        yield (
            f"The cohorts differ: {people}. {shared}. So their own headlines cannot be set against each other, and a "
            "paired difference may come from who trained each model."
        )


def _why_unpaired(unpaired: Unpaired) -> str:
    target = unpaired.reference.target
    people = counted(unpaired.n_people, "person", "people")
    at_one_visit = " at the same visit" if target.traits.is_per_visit else ""
    reason = {
        "other_people": "many of the IDs that they share have another sex or age, so these seem to be other people",
        "other_outcomes": f"they give other outcomes to most of the {people} whom they share",
        "too_few": f"they share {people}{at_one_visit}, which is too few",
    }[unpaired.reason]
    if unpaired.reason == "too_few" and target.traits.compares_groups and unpaired.n_people:
        reason += f"; each class needs {FEWEST_FOR_VALIDATION}"
    return f"{unpaired.reference.name} and {unpaired.side.name} are not paired for {target.text}: {reason}."


def _cautions(pair: Pair, analyses: Mapping[str, AnalysisView]) -> Iterator[str]:
    first, second = pair.reference, pair.side
    both = f"{first.name} and {second.name}"
    first_summary, second_summary = analyses[first.name].summary, analyses[second.name].summary
    if first_summary.dataset != second_summary.dataset:
        yield (
            f'{both} are of different studies, "{first_summary.dataset}" and "{second_summary.dataset}". '
            "The same ID is taken to be the same person."
        )
    if pair.n_other_outcomes:
        people = counted(pair.n_other_outcomes, "person", "people")
        yield f"The outcomes of {both} differ for {people}, whom the paired difference leaves out."
    is_of_labels = pair.target.traits.predicts_labels and not pair.target.columns
    if is_of_labels and first_summary.label_column != second_summary.label_column:
        yield f"{both} take their labels from {first_summary.label_column} and {second_summary.label_column}."
    labels = [sorted(map(sorted, one.contrast.labels.values())) for one in (first, second)]
    if labels[0] != labels[1]:
        held = ["; ".join(map(in_words, classes)) for classes in labels]
        yield f"The classes of {both} hold different labels: ({held[0]}) and ({held[1]})."
    if pair.n_other_visits:
        yield f"{both} took different visits of {pair.n_other_visits} of the people whom they share."
    if set(first.contrast.matching.confounders) != set(second.contrast.matching.confounders):
        yield f"{both} were matched on different confounders. The paired difference is matched on those of either."
    for one in (first, second):
        if pair.n_units < pair.n_people and not one.contrast.n_families and not one.is_fixed:
            yield f"{one.name} did not keep relatives together in its folds, which can flatter it."
