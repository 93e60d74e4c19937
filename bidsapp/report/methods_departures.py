"""Which of a recipe's departures from its paper concern one analysis."""

from collections.abc import Iterator

from bidsapp.analysis.summary import Summary
from bidsapp.learn import RegressOut
from bidsapp.recipes.description import StepDescription
from bidsapp.recipes.registry import STEPS
from bidsapp.recipes.schema import Recipe


def departures_of(summary: Summary, recipe: Recipe) -> list[str]:
    """Without those on blocks, steps or tests that the analysis did not have."""
    present = {recipe.validation.cv, *(block.spec for block in summary.blocks.values())}
    if summary.derives_conversion:
        present.add("conversion")
    for contrast in summary.contrasts:
        steps = [*contrast.steps, *(step for model in contrast.models for step in model.steps)]
        present.update(_step_names(steps))
        for correction in contrast.corrections:
            present.add(correction.step)
            if STEPS[correction.step].estimator is RegressOut:
                present.update(correction.covariates)
        present.update(test.kind for test in contrast.statistics)
        if contrast.permutations:
            present.add("permutations")

    listed = [item for item in recipe.departures if not item.only_with or present.intersection(item.only_with)]
    return [item.text for item in listed] + denoising_departure(summary, recipe)


def denoising_departure(summary: Summary, recipe: Recipe | None) -> list[str]:
    """A sentence if fMRI data were used that were not denoised as in the recipe's paper."""
    paper = recipe.paper_denoising if recipe else None
    preset = summary.settings.get("denoising_name")
    tool = summary.settings.get("denoised_by")
    if not paper or not (preset or tool) or preset == paper:
        return []
    used = f"denoised with the preset {preset}" if preset else f"processed by {tool}"
    return [f"The fMRI data were {used}, not as in the paper (--denoise {paper})."]


def _step_names(steps: list[StepDescription]) -> Iterator[str]:
    for step in steps:
        if step.is_active or not step.steps:
            yield step.step
        yield from _step_names(step.steps)
