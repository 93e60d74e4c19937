"""One analysis with figures that are set by the test, so that every conclusion can be reached."""

from tests.comparing.cohorts import analysis_of, edited

FIGURES = ["value", "ci_low", "ci_high"]


def verdict_of(result):
    (verdict,) = result.verdicts.values()
    return verdict


def with_figures(primary=(0.8, 0.7, 0.9), p=0.05, gain=(0.2, 0.1, 0.3), gain_p=0.01):
    """Return an analysis with 19 permutations, this matched AUC and this gain. A triple is a value and its interval."""

    def metrics(rows):
        rows.loc[(rows["metric"] == "auc_matched") & (rows["model"] == "a"), [*FIGURES, "p_value"]] = (*primary, p)
        return rows

    def differences(rows):
        rows.loc[rows["model"] == "baseline_plus_imaging", [*FIGURES, "p_value"]] = (*gain, gain_p)
        return rows

    return edited(analysis_of("classes", "ab"), metrics=metrics, differences=differences)
