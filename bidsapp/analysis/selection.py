"""Take the steps towards a cohort that depend on a recipe's question. `cohort/steps.py` gives their order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from bidsapp.analysis.tasks import check_aims
from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.scans import IMPOSSIBLE, LACKS_BLOCK, NO_CHANGE, OTHER_LABEL
from bidsapp.cohort.steps import Needs, QuestionSteps
from bidsapp.cohort.visits import Visit
from bidsapp.errors import InputError, listing
from bidsapp.recipes.schema import Recipe
from bidsapp.targets import Target, targets_for
from bidsapp.targets.leakage import refuse_leaks, without_separators


def needs_of(recipe: Recipe) -> Needs:
    """Return what a recipe needs of its people."""
    if recipe.keeps_incomplete and not recipe.primary.fuses_blocks:
        raise InputError(
            "--missing-blocks keep needs a recipe that fuses one model for each block, such as auto, "
            f"but the model {recipe.primary.name} takes all features at once."
        )
    return Needs(
        trains=True,
        change=recipe.change,
        keeps_incomplete=recipe.keeps_incomplete,
        can_keep_incomplete=recipe.primary.fuses_blocks,
        features=recipe.blocks,
        keeps_version_dependent=recipe.version_dependent_labels == "keep",
        covariates=recipe.columns,
        model_covariates=recipe.covariates,
        needs_site=recipe.validation.cv == "site",
        train_on=recipe.train_on,
    )


@dataclass
class RecipeQuestion(QuestionSteps):
    """This puts a recipe's question to one study. `with_outcomes` finds the `targets`, and later steps drop some.

    Without `strict`, a contrast that the study cannot fill is skipped. A recipe's number of folds gives way to a small
    cohort, unless `folds_are_asked` by the user.
    """

    recipe: Recipe
    strict: bool
    folds_are_asked: bool
    targets: list[Target] = field(default_factory=list)

    @property
    def scores_are_circular(self) -> bool:
        return self.targets[0].traits.scores_are_circular

    def with_outcomes(self, cohort: Cohort) -> Cohort:
        cohort, self.targets = targets_for(cohort, self.recipe, strict=self.strict)
        return without_separators(_concerned_only(cohort, self.targets), self.recipe.blocks, self.targets)

    def for_change(self, cohort: Cohort) -> Cohort:
        return self.targets[0].for_change(cohort)

    def with_enough_people(self, cohort: Cohort) -> Cohort:
        targets = self.targets
        kept = [target for target in targets if not target.shortfall(cohort.trainers)]
        shortfalls = [str(target.shortfall(cohort.trainers)) for target in targets if target not in kept]
        if shortfalls and (self.strict or not kept):
            raise _too_few_people(cohort, targets, shortfalls)
        self.targets = kept
        return _concerned_only(cohort.noting(*(f"Skipped a contrast: {why}." for why in shortfalls)), kept)

    def checked(self, cohort: Cohort) -> Cohort:
        plan = self.recipe.validation
        for target in self.targets:
            # Every fold needs someone of every class, or an event.
            smallest = target.limiting_people(cohort.trainers)
            if plan.cv == "kfold" and smallest < plan.folds:
                problem = target.wording.sample_size(smallest)
                if self.folds_are_asked:
                    raise InputError(f"{problem}, too few for {plan.folds} folds. Lower --folds, or use --cv loo.")
                cohort = cohort.noting(f"{problem}, so it has {smallest} folds.")
        for target in self.targets:
            refuse_leaks(cohort, self.recipe.covariates, target)
            cohort = target.checked_against(cohort)
        return cohort.noting(*check_aims(self.recipe.aims, self.targets, cohort.trainers))


def _concerned_only(cohort: Cohort, targets: Sequence[Target]) -> Cohort:
    def why_not(visit: Visit) -> str | None:
        if any(target.outcome_of(visit) is not None for target in targets):
            return None
        if visit.conversion_note and not visit.conversion:
            return visit.conversion_note
        return f"the label {visit.label} is in no contrast"

    return cohort.without(OTHER_LABEL, why_not)


def _too_few_people(cohort: Cohort, targets: Sequence[Target], shortfalls: Sequence[str]) -> InputError:
    losses = Counter(
        exclusion.reason if exclusion.stage in (LACKS_BLOCK, IMPOSSIBLE, NO_CHANGE) else exclusion.stage.lower()
        for exclusion in cohort.reported_exclusions()
    )
    counts = [f"{count} ({why})" for why, count in losses.most_common()]
    left_out = f" Left out: {listing(counts, most=4)}." if counts else ""
    remedy = targets[0].wording.remedy
    if len(cohort.trainers) < len(cohort.visits):
        remedy = "Only those who meet --train-on count, so widen that."
    return InputError(f"Too few people: {'; '.join(shortfalls)}.{left_out} {remedy}")
