"""Decides what an analysis may claim. Every report and text words this verdict, and decides nothing itself.

A verdict follows from the summary and the tables alone, so a result that is read from its folder has the same one.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

import pandas as pd

from bidsapp.analysis.products import Products
from bidsapp.analysis.summary import BestColumn, ContrastSummary, Summary
from bidsapp.analysis.transfer import Held, held_in
from bidsapp.findings.base import SIGNIFICANCE
from bidsapp.recipes.building import Part

_FAR_BELOW_CHANCE = 0.02
_MOST_OF_THE_WAY = 0.7  # of the primary model's distance from chance


class Conclusion(Enum):
    """Says whether the primary model beats chance among people who are alike, and if not, why.

    If the model holds covariates, it says whether the features add to them, and follows the `GainConclusion`.
    """

    CLEAR = auto()
    SUGGESTIVE = auto()  # the permutation test is significant, but the interval reaches chance
    INTERVAL_REACHES_CHANCE = auto()
    NOT_SIGNIFICANT = auto()  # the interval lies above chance, but the permutation test disagrees
    CONFOUNDED = auto()  # too few people are alike for a matched metric


class GainConclusion(Enum):
    """Says whether the features add to the baseline."""

    CLEAR = auto()
    SUGGESTIVE = auto()  # its test is significant, but the headline is not clear or the two together do no better
    NOT_SIGNIFICANT = auto()


class Ranking(Enum):
    """Says how one model does against another."""

    BETTER = auto()
    WORSE = auto()
    UNCLEAR = auto()
    CONFOUNDED = auto()


@dataclass(frozen=True)
class MetricValue:
    """Holds the value of a metric, or of a difference in it, with its 95% interval."""

    metric: str
    value: float
    ci_low: float
    ci_high: float

    @classmethod
    def of(cls, row: pd.Series) -> "MetricValue":
        """Read a row of metrics.tsv or differences.tsv."""
        return cls(row["metric"], float(row["value"]), float(row["ci_low"]), float(row["ci_high"]))


@dataclass(frozen=True)
class PermutationResult:
    """Holds the primary model's test against chance."""

    p_value: float
    n_permutations: int  # that ran
    stopped_early: bool
    can_be_significant: bool  # false if there are too few permutations
    value_on_own_folds: float | None  # the matched metric, if the test could not use the folds of the metrics


@dataclass(frozen=True)
class Gain:
    """Holds what the features add to the baseline. `difference` is `combined` less `baseline`, without matching.

    If the primary model holds covariates, `combined` is that model, and `baseline` its covariates alone. `p_value`
    tests whether the features say anything beyond those, the baseline's variables and the confounders.
    """

    conclusion: GainConclusion
    baseline: MetricValue
    combined: MetricValue
    difference: MetricValue
    p_value: float
    is_flattered: bool  # by a baseline that fell below chance
    is_imaging: bool  # true of all the features that were added

    @property
    def is_clear(self) -> bool:
        """Return whether the gain may be claimed."""
        return self.conclusion is GainConclusion.CLEAR


@dataclass(frozen=True)
class Circularity:
    """Names the inputs that help define the diagnosis, and says how the features do without those among them."""

    scores: list[str]  # among the features
    without: MetricValue | None  # None if there are none, or no other features are left
    is_clear_without: bool
    covariates: list[str]  # the titles of those among the primary model's covariates


@dataclass(frozen=True)
class Comparison:
    """Sets another model against the primary one, without any covariates. `difference` is its figure less that one's.

    If it `is_named_part`, the user asked for it beforehand. Otherwise its `p_value` allows for the number of models.
    """

    title: str
    is_named_part: bool
    figure: MetricValue
    difference: MetricValue
    p_value: float

    @property
    def ranking(self) -> Ranking:
        """Return how the model does against the primary one."""
        if self.p_value > SIGNIFICANCE:
            return Ranking.UNCLEAR
        return Ranking.BETTER if self.difference.value > 0 else Ranking.WORSE


@dataclass(frozen=True)
class Gap:
    """Says how much higher a group's predicted number is than that of alike people in the group that trained."""

    group: str
    reference: str
    difference: MetricValue
    p_value: float

    @property
    def is_clear(self) -> bool:
        """Return whether the difference may be claimed."""
        return self.p_value <= SIGNIFICANCE


@dataclass(frozen=True)
class Shortcut:
    """Says that the baseline gets most of the way to the plain metric, and names a covariate that does so alone."""

    covariate: str | None = None
    auc: float = math.nan


@dataclass(frozen=True)
class Verdict:
    """Holds what one question's primary model achieved, and what may be concluded from it."""

    conclusion: Conclusion
    matched: MetricValue | None  # the main metric among people who are alike; None if confounded
    plain: MetricValue  # the main metric without matching
    metrics: dict[str, MetricValue]  # all of the primary model's
    test: PermutationResult | None  # None if no test has ended
    gain: Gain | None  # None without a baseline, or if confounded
    covariates: list[str]  # the titles of those that the model holds; with any, the conclusion is that of the gain
    circularity: Circularity | None
    comparisons: list[Comparison]
    gaps: list[Gap]
    rival_column: BestColumn | None  # a column that alone does as well as a model that beats chance
    shortcut: Shortcut | None
    held: dict[str, Held]  # for a saved model, by check: "threshold", "calibration" and "sets"

    @classmethod
    def of(cls, summary: Summary, contrast: ContrastSummary, products: Products) -> "Verdict":
        """Decide the verdict on one of an analysis's questions."""
        target = contrast.target
        evidence = _Evidence(summary, contrast, products)
        metrics = evidence.metrics("primary")
        matched, plain = metrics.get(target.scorer.matched.name), metrics[target.scorer.main.name]
        test = evidence.test() if matched else None
        if matched is None:
            conclusion = Conclusion.CONFOUNDED
        elif not matched.ci_low > target.scorer.chance:
            is_significant = test and test.p_value <= SIGNIFICANCE and matched.value > target.scorer.chance
            conclusion = Conclusion.SUGGESTIVE if is_significant else Conclusion.INTERVAL_REACHES_CHANCE
        elif test and test.can_be_significant and test.p_value > SIGNIFICANCE:
            conclusion = Conclusion.NOT_SIGNIFICANT
        else:
            conclusion = Conclusion.CLEAR
        gain = evidence.gain(conclusion) if matched else None
        if contrast.covariates and matched:
            # The covariates alone may beat chance, which says nothing of the features.
            conclusion = Conclusion[gain.conclusion.name] if gain else Conclusion.NOT_SIGNIFICANT
        return cls(
            conclusion,
            matched,
            plain,
            metrics,
            test,
            gain=gain,
            covariates=list(map(summary.title_of, contrast.covariates)),
            circularity=evidence.circularity(),
            comparisons=evidence.comparisons(),
            gaps=evidence.gaps(),
            rival_column=evidence.rival_column(plain),
            shortcut=evidence.shortcut(plain),
            held=held_in(evidence.rows("transfer")),
        )

    @property
    def is_clear(self) -> bool:
        """Return whether the model beats chance among people who are alike, and its features add to any covariates."""
        return self.conclusion is Conclusion.CLEAR

    @property
    def parts(self) -> list[Comparison]:
        """Return the comparisons of the parts that the user named."""
        return [comparison for comparison in self.comparisons if comparison.is_named_part]


@dataclass(frozen=True)
class _Evidence:
    """Reads each part of a verdict from one question's rows of the tables."""

    summary: Summary
    contrast: ContrastSummary
    products: Products

    def rows(self, kind: str, **equal: str) -> pd.DataFrame:
        """Return the question's rows of a table that have these values."""
        return self.products.rows(kind, contrast=self.contrast.name, **equal)

    def metrics(self, part: Part) -> dict[str, MetricValue]:
        """Return the metrics of the model that plays this part, by name. Without such a model there are none."""
        model = self.contrast.model(part)
        rows = self.rows("metrics", model=model.name).iterrows() if model else ()
        return {row["metric"]: MetricValue.of(row) for _, row in rows}

    def test(self) -> PermutationResult | None:
        contrast = self.contrast
        if not contrast.permutations:
            return None
        name, metric = contrast.models[0].name, contrast.target.scorer.matched.name
        with_true_outcomes = self.rows("null", model=name).iloc[0]
        return PermutationResult(
            p_value=float(self.rows("metrics", model=name, metric=metric)["p_value"].iloc[0]),
            n_permutations=contrast.stopped_after.get(name, contrast.permutations),
            stopped_early=name in contrast.stopped_after,
            can_be_significant=(contrast.permutations + 1) * SIGNIFICANCE >= 1,
            value_on_own_folds=float(with_true_outcomes[metric]) if contrast.permutation_folds else None,
        )

    def gain(self, headline: Conclusion) -> Gain | None:
        metric = self.contrast.target.scorer.gain.name
        together: Part = "primary" if self.contrast.covariates else "combined"
        model, without = self.contrast.model(together), self.contrast.without_features
        baseline = self.metrics(without.part).get(metric) if without and without.part else None
        if model is None or without is None or baseline is None or not self.contrast.tests_added_value:
            return None
        row = self.rows("differences", model=model.name, reference=without.name).iloc[0]
        if not row["p_value"] <= SIGNIFICANCE:
            conclusion = GainConclusion.NOT_SIGNIFICANT
        elif headline is Conclusion.CLEAR and row["value"] > 0:
            conclusion = GainConclusion.CLEAR
        else:
            conclusion = GainConclusion.SUGGESTIVE
        blocks = self.summary.blocks
        combined = self.metrics(together)[metric]
        is_imaging = all(blocks[name].is_imaging for name in model.blocks if name in blocks)
        is_flattered = baseline.value < self.contrast.target.scorer.chance - _FAR_BELOW_CHANCE
        return Gain(
            conclusion, baseline, combined, MetricValue.of(row), float(row["p_value"]), is_flattered, is_imaging
        )

    def circularity(self) -> Circularity | None:
        target = self.contrast.target
        blocks = [self.summary.blocks[name] for name in self.contrast.models[0].blocks]
        scores = [block.title for block in blocks if block.defines_diagnosis]
        scores += [column for block in blocks for column in block.score_columns]
        tests = [
            self.summary.title_of(name) for name in self.contrast.covariates if name in self.summary.test_covariates
        ]
        if not (scores or tests) or not target.traits.scores_are_circular:
            return None
        without = self.metrics("without_scores").get(self.contrast.headline_metric)
        return Circularity(scores, without, without is not None and without.ci_low > target.scorer.chance, tests)

    def comparisons(self) -> list[Comparison]:
        comparisons = []
        for model in (model for model in self.contrast.models if model.part is None):
            row = self.rows("differences", model=model.name).iloc[0]
            figure = MetricValue.of(self.rows("metrics", model=model.name, metric=row["metric"]).iloc[0])
            p_value = float(row["p_value" if model.is_named_part else "p_adjusted"])
            comparisons.append(Comparison(model.title, model.is_named_part, figure, MetricValue.of(row), p_value))
        return comparisons

    def gaps(self) -> list[Gap]:
        rows = self.rows("gaps")
        compared = rows.dropna(subset="difference") if len(rows) else rows
        return [
            Gap(
                str(row["group"]),
                str(rows["group"].iloc[0]),
                MetricValue("gap", row["difference"], row["difference_low"], row["difference_high"]),
                row["p_value"],
            )
            for _, row in compared.iterrows()
        ]

    def rival_column(self, plain: MetricValue) -> BestColumn | None:
        best = self.contrast.best_column
        if (
            best is None
            or plain.ci_low <= self.contrast.target.scorer.chance
            or round(best.value, 2) < round(plain.value, 2)
        ):
            return None
        return best

    def shortcut(self, plain: MetricValue) -> Shortcut | None:
        target = self.contrast.target
        baseline = self.metrics("baseline").get(plain.metric)
        least = target.scorer.chance + _MOST_OF_THE_WAY * (plain.value - target.scorer.chance)
        if not (baseline and plain.ci_low > target.scorer.chance and baseline.value >= least):
            return None
        alone = self.rows("demographics").reindex(columns=["variable", "auc"]).dropna()
        alone = alone[alone["variable"].isin(self.summary.covariates) & (alone["auc"] >= least)]
        if alone.empty or len(target.groups) > 2:
            return Shortcut()
        best = alone.loc[alone["auc"].idxmax()]
        return Shortcut(best["variable"], float(best["auc"]))
