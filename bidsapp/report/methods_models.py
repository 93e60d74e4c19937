"""What the methods text says of the features and of the models that were fitted to them."""

from collections.abc import Iterator

from bidsapp.analysis.summary import BlockSummary, ContrastSummary, ModelSummary, Summary
from bidsapp.blocks.registry import BLOCKS, image_specs
from bidsapp.cohort.availability import LABELS_LEFT_OUT
from bidsapp.findings.features import ClassGivenAway, RawSeries, SkippedBlocks
from bidsapp.findings.saved_model import AbsentFeatures
from bidsapp.measures.across_scans import OFFSET_SHARE
from bidsapp.measures.connectomes import LEAST_SHARE_OF_LONGEST
from bidsapp.recipes.registry import STEPS, Correction, StepDescription, setting_in_words
from bidsapp.report.given_estimator import estimator_sentences
from bidsapp.report.performance_sections import FIT_EVENTS
from bidsapp.sources import SOURCES
from bidsapp.wording import in_words

_MOST_VALUES_LISTED = 8
# A saved model does not say how these were tuned or weighed.
_SAVED_PHRASES = {
    "ridge": "ridge regression on class-weighted targets",
    "ridge_regressor": "ridge regression",
    "curved_ridge": "ridge regression on class-weighted targets, which allowed for nonlinear effects (Rahimi 2007)",
    "curved_ridge_regressor": "ridge regression, which allowed for nonlinear effects (Rahimi 2007)",
    "fusion": "calibrated non-negative stacking of models of its blocks",
    "regression_fusion": "non-negative stacking of models of its blocks",
}


def feature_sentences(summary: Summary) -> list[str]:
    """Say where the blocks that some model read came from, and what was left out or filled in."""
    read = _blocks_read(summary)
    blocks = [block for name, block in summary.blocks.items() if name in read]
    return [
        *_from_scans(summary, blocks),
        *_runs(summary, blocks),
        *_from_tables(summary, blocks),
        *(note for note in summary.notes if note.startswith(LABELS_LEFT_OUT)),
        *_parts(blocks),
        *_skipped(summary),
        *_change(summary, blocks),
        *missing_value_sentences(summary),
    ]


def missing_value_sentences(summary: Summary) -> list[str]:
    """Say what was done where people lacked blocks or single values."""
    return [*_incomplete(summary), *_imputed(summary, _blocks_read(summary))]


def _blocks_read(summary: Summary) -> set[str]:
    if summary.card:
        return set(summary.card.blocks)
    return {name for contrast in summary.contrasts for model in contrast.models for name in model.blocks}


def _noun_of(block: BlockSummary) -> str:
    """Return a block's short name for use in a sentence. A map's or a connectome's phrase would be too long."""
    return block.phrase if block.geometry.is_tabular else f"the block {block.title}"


def _from_scans(summary: Summary, blocks: list[BlockSummary]) -> Iterator[str]:
    known = BLOCKS | image_specs(summary.settings)
    seeds = [block.seed for block in blocks if block.seed]
    # The participant level may have mapped more seeds than this analysis took.
    settings = summary.settings | ({"seeds": seeds} if seeds else {})
    for source in SOURCES.values():
        names = {block.spec for block in blocks if block.source == source.kind}
        specs = [spec for spec in known.values() if spec.name in names]
        if specs:
            yield from source.methods_sentences(settings, specs)


def _runs(summary: Summary, blocks: list[BlockSummary]) -> Iterator[str]:
    for finding in summary.findings:
        if isinstance(finding, RawSeries):
            yield (
                f"The series of {len(finding.scans)} of the {finding.n_runs} runs looked raw, and were detrended and "
                f"band-passed at {finding.band[0]:g} to {finding.band[1]:g} Hz, without regression of confounds."
            )
    if summary.cuts_runs and any(block.geometry.is_connectome for block in blocks):
        if summary.card:
            yield "For connectomes, runs were shortened as in the model's training."
        else:
            alike = "site and protocol" if "site" in summary.covariates else "protocol"
            yield (
                f"For connectomes, runs were cut to the length of the shortest of their {alike}, but to no less than "
                f"{LEAST_SHARE_OF_LONGEST:.0%} of the longest."
            )
    if summary.averages_runs:
        yield "Where a visit had several runs, their features were averaged."


def _from_tables(summary: Summary, blocks: list[BlockSummary]) -> Iterator[str]:
    from_tables = [block.phrase for block in blocks if block.source is None]
    if from_tables:
        yield f"These blocks of features came from tables: {in_words(from_tables)}."
    if summary.columns:
        n_features = sum(bool(use.blocks) for use in summary.columns)
        tables = in_words(list(dict.fromkeys(use.table for use in summary.columns)))
        yield f"Of the {len(summary.columns)} columns of {tables}, {n_features} were features."
    for finding in summary.findings:
        if isinstance(finding, ClassGivenAway):
            names = in_words(list(finding.columns))
            yield f"Before validation, columns that alone gave the outcome away were left out: {names}."
    if summary.visit_matching:
        yield str(summary.visit_matching)


def _parts(blocks: list[BlockSummary]) -> Iterator[str]:
    for spec in dict.fromkeys(block.spec for block in blocks if block.pattern):
        own = [block for block in blocks if block.spec == spec]
        n_features = sum(block.n_features for block in own)
        chosen = "one feature" if n_features == 1 else f"{n_features:,} features"
        yield f"Of one block, the analysis used only {chosen}, chosen by name: {in_words(each.title for each in own)}."


def _skipped(summary: Summary) -> Iterator[str]:
    shares: dict[str, float] = {}
    for finding in summary.findings:
        if isinstance(finding, SkippedBlocks):
            shares |= finding.shares
    skipped = []
    for name, title in summary.skipped_blocks.items():
        holders = f"only {shares[name]:.0%} of people" if shares.get(name) else "nobody"
        skipped.append(f"{title} ({holders} had it)" if name in shares else title)
    if skipped:
        yield f"The analysis skipped the {'block' if len(skipped) == 1 else 'blocks'} {in_words(skipped)}."


def _change(summary: Summary, blocks: list[BlockSummary]) -> Iterator[str]:
    if not summary.change:
        return
    yield "Each feature was a person's yearly change: the least-squares slope over their visits."
    logged = [_noun_of(block) for block in blocks if block.is_logged]
    if logged:
        yield (
            f"For {in_words(logged)} it was the slope of the logarithm, after adding {OFFSET_SHARE:.0%} of the "
            "person's own mean."
        )
    yield str(summary.change)
    if summary.target.traits.predicts_labels:
        yield "The earliest visit gave the label and the covariates, and visits with another label were left out."
    else:
        yield f"The earliest visit gave {summary.target.wording.subject} and the covariates."


def _incomplete(summary: Summary) -> Iterator[str]:
    if not summary.has_incomplete_people:
        return
    yield "People who lacked some blocks were kept, and no block was imputed."
    if not summary.card:
        how = "and calibrated with the groups balanced " if summary.target.traits.uses_classifiers else ""
        yield (
            f"Each block's model was fitted to those who had it, and the models were weighed {how}within each "
            "pattern of missing blocks."
        )
    if any(model.is_judged_on_holders for contrast in summary.contrasts for model in contrast.models):
        yield "A comparison model was judged, and set against the primary one, among those who had any of its blocks."


def _imputed(summary: Summary, read: set[str]) -> Iterator[str]:
    nouns = [
        _noun_of(summary.blocks[name]) if name in summary.blocks else summary.covariates[name]
        for name in summary.imputed
        if name in read
    ]
    if nouns:
        yield f"Missing values of {in_words(nouns)} were replaced by the training mean."
    for finding in summary.findings:
        if isinstance(finding, AbsentFeatures):
            yield f"The training mean stood in for {len(finding.features)} of the model's features, which nobody had."


def primary_sentences(summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
    """Describe the primary model's steps, with their settings."""
    primary = contrast.models[0]
    is_on_all = all(name in primary.blocks for name in summary.blocks)
    features = "" if is_on_all else f" Its features were {in_words(_titles(summary, primary))}."
    steps = _pipeline(contrast.steps, with_settings=True)
    if covariates := in_words(map(summary.title_of, contrast.covariates)):
        steps += (
            "; its score, less its linear trend with the covariates, was stacked with that of a ridge model of "
            f"{covariates}, after standardisation"
        )
    yield f"The primary model, named in advance, applied {steps}.{features}"
    yield from estimator_sentences(summary)
    if primary.forced:
        yield f"It always kept {_forced(summary, primary)} among its predictors."
    yield from dict.fromkeys(
        _further_sentences([*contrast.steps, *(s for model in contrast.models for s in model.steps)])
    )


def _further_sentences(steps: list[StepDescription]) -> Iterator[str]:
    for step in steps:
        yield from step.sentences
        yield from _further_sentences(step.steps)


def correction_sentences(summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
    """Say how the blocks were prepared, for any of the models."""
    return _corrections(summary, contrast.corrections)


def saved_model_sentences(summary: Summary) -> Iterator[str]:
    """Describe the steps of the model that was applied, and how it prepares its blocks."""
    assert summary.explanation
    yield f"It applied {_pipeline(summary.explanation.steps, is_saved=True)}."
    if summary.card and summary.card.has_norm_for_age:
        yield "Its scores were counted in part from the norm for age in its training."
    if summary.explanation.corrections:
        yield from _corrections(summary, summary.explanation.corrections)
        yield "These steps used only what they had learned in training."


def _corrections(summary: Summary, corrections: list[Correction]) -> Iterator[str]:
    nouns_of: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for correction in corrections:
        titles = [
            ("log " if name in correction.logged else "") + summary.covariates[name] for name in correction.covariates
        ]
        key = correction.step, tuple(titles)
        nouns_of.setdefault(key, []).append(_noun_of(summary.blocks[correction.block]))
    for (step, covariates), nouns in nouns_of.items():
        blocks = in_words(list(dict.fromkeys(nouns)))
        yield STEPS[step].sentence.format(blocks=blocks, covariates=in_words(covariates) or "no covariate")


def comparison_sentences(summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
    """Describe the other models of the features, grouped by their steps, and then those that were skipped."""
    models_of: dict[str, list[ModelSummary]] = {}
    for model in contrast.models:
        if model.part is None and model.steps and not model.is_named_part:
            forced = f", always keeping {_forced(summary, model)}" if model.forced else ""
            models_of.setdefault(_pipeline(model.steps) + forced, []).append(model)
    for pipeline, models in models_of.items():
        subject = "A comparison model" if len(models) == 1 else f"Comparison models ({len(models)})"
        yield f"{subject} of {_inputs(summary, contrast.models[0], models)} applied {pipeline}."

    parts = [model.title for model in contrast.models if model.is_named_part]
    if parts:
        yield f"For comparison, the primary model's steps were applied to each of these alone: {'; '.join(parts)}."
    if any(model.part == "without_scores" for model in contrast.models):
        yield "The primary model was also fitted without the test scores, which help define the diagnosis."
    yield from map(str, contrast.skipped_models)


def event_sentences(contrast: ContrastSummary) -> Iterator[str]:
    """Say in how many of the outer folds' fits something did not go as planned."""
    primary, *others = contrast.models
    for subject, models in (("the primary model", [primary]), ("the other models", others)):
        for event, what_happened in FIT_EVENTS.items():
            count = sum(contrast.fit_events.get(model.name, {}).get(event, 0) for model in models)
            if count:
                yield f"In {count} of the {contrast.n_splits * len(models)} fits of {subject}, {what_happened}."


def _titles(summary: Summary, model: ModelSummary) -> tuple[str, ...]:
    return tuple(map(summary.title_of, model.blocks))


def _forced(summary: Summary, model: ModelSummary) -> str:
    return in_words(map(summary.title_of, model.forced))


def _inputs(summary: Summary, primary: ModelSummary, models: list[ModelSummary]) -> str:
    """Say what these models read, as in "the same features, or of ReHo or ALFF alone,"."""
    others = list(dict.fromkeys(_titles(summary, model) for model in models if model.blocks != primary.blocks))
    inputs = ["the same features"] if any(model.blocks == primary.blocks for model in models) else []
    single = [titles[0] for titles in others if len(titles) == 1]
    if single:
        inputs.append(f"{in_words(single, 'or')} alone")
    inputs += [f"{in_words(titles)} together" for titles in others if len(titles) > 1]
    return ", or of ".join(inputs) + ("," if len(inputs) > 1 else "")


def _pipeline(steps: list[StepDescription], *, with_settings: bool = False, is_saved: bool = False) -> str:
    phrases: list[str] = []
    for step in steps:
        entry = STEPS[step.step]
        held = _pipeline(step.steps, with_settings=with_settings, is_saved=is_saved)
        if step.is_active:
            details = "; ".join(filter(None, (*entry.cites, _settings(step) if with_settings else "")))
            phrase = _SAVED_PHRASES.get(step.step, entry.phrase) if is_saved else entry.phrase
            phrases.append(phrase + (f" ({details})" if details else "") + (f", built on {held}" if held else ""))
        else:
            phrases += filter(None, (held, entry.idle_phrase))
        if step.centres_scores and not is_saved:
            phrases.append("a threshold centred in inner folds")
    return ", then ".join(phrases)


def _settings(step: StepDescription) -> str:
    fixed = {name: value for name, value in step.settings.items() if name != "description"}  # which has its sentence
    settings = [f"{setting_in_words(name)} = {str(value).replace('_', ' ')}" for name, value in fixed.items()]
    for name, values in step.grid.items():
        if len(values) <= _MOST_VALUES_LISTED:
            settings.append(f"{setting_in_words(name)} among {', '.join(map(str, values))}")
        else:
            settings.append(f"{setting_in_words(name)} among {len(values)} values from {values[0]} to {values[-1]}")
    return ", ".join(settings)
