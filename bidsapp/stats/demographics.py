"""Do the groups differ in something other than their scans?"""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class GroupTest:
    name: str
    statistic: float
    p_value: float


def compare_means(groups: list[np.ndarray]) -> GroupTest:
    if len(groups) == 2:
        return GroupTest("t-test", *stats.ttest_ind(*groups))
    return GroupTest("ANOVA", *stats.f_oneway(*groups))


def compare_ranks(groups: list[np.ndarray]) -> GroupTest:
    if len(groups) == 2:
        return GroupTest("Mann-Whitney", *stats.mannwhitneyu(*groups))
    return GroupTest("Kruskal-Wallis", *stats.kruskal(*groups))


def compare_counts(groups: list[np.ndarray]) -> GroupTest:
    levels = np.unique(np.concatenate(groups))
    result = stats.chi2_contingency([(group[:, None] == levels).sum(axis=0) for group in groups])
    return GroupTest("chi-squared", result.statistic, result.pvalue)
