"""Each recipe on the simulated study. Its figures are recomputed from the files, and its methods say what ran."""

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import bidsapp
from tests.facts import naming
from tests.methods import assert_bibliography_matches, assert_methods_match, watching
from tests.studies import QUICK, alzlearn, first_screen, metric, read_tsv


class Analysis:
    def __init__(self, study, features, recipe, *options):
        arguments = ("group", "--recipe", recipe, *QUICK, "--folds", 2, *options)
        with watching() as observed:
            assert alzlearn(study, features, *arguments) == 0
        self.folder = features / "group" / recipe
        self.page = (features / f"group_{recipe}.html").read_text()
        self.methods = (self.folder / "methods.md").read_text()
        assert_methods_match(self.methods, observed)
        assert_bibliography_matches(self.methods, (self.folder / "references.bib").read_text())

    def table(self, stem, query=None):
        table = read_tsv(self.folder / f"{stem}.tsv")
        return table.query(query) if query else table

    def shows(self, figure):
        return f"figures/contrast-ADvsCN_{figure}.svg" in self.page

    def statmap(self, statistic, block):
        return nib.load(self.folder / f"contrast-ADvsCN_stat-{statistic}_desc-{block}_statmap.nii.gz").get_fdata()

    def mean_features(self, model):
        return self.table("fits", f"model == '{model}' and quantity == 'features'").value.mean()


def test_auto(study, features):
    analysis = Analysis(study, features, "auto", "--folds", 5)
    assert list(analysis.table("metrics").contrast.unique()) == ["ADvsCN", "LMCIvsCN", "EMCIvsCN"]
    assert metric(analysis.folder).value > 0.65
    assert len(list(analysis.folder.glob("contrast-ADvsCN_stat-pattern_desc-*_statmap.nii.gz"))) == 10
    shares = analysis.table("fits", "model == 'fusion' and quantity.str.startswith('share')")
    assert_allclose(shares.groupby(["contrast", "fold"]).value.sum(), 1)
    assert naming(first_screen(analysis.page), "data", "simulated")
    assert "non-negative stacking" in analysis.methods
    assert naming(analysis.methods, "ALFF and fALFF", "unfiltered")


def test_nguyen2019(study, features):
    analysis = Analysis(study, features, "nguyen2019", "--contrast", "AD:CN", "--features", "alff", "dc")
    assert analysis.table("metrics").model.nunique() == 9 + 2 + 2 * 3 + 2
    assert analysis.table("variants", "model == 'rfe_elm'").variant.nunique() == 100

    cohort = analysis.table("cohort")
    paths = [next(features.glob(f"{person}/**/*stat-alff*.nii.gz")) for person in cohort.participant_id]
    maps = np.array([nib.load(path).get_fdata() for path in paths])
    everyone_has = np.isfinite(maps).all(axis=0)
    expected = stats.ttest_ind(maps[cohort.label == "AD"][:, everyone_has], maps[cohort.label == "CN"][:, everyone_has])
    assert_allclose(analysis.statmap("t", "alff")[everyone_has], expected.statistic, atol=1e-3)

    selected = sum(np.nansum(analysis.statmap("selection", block)) for block in ("alff", "dc"))
    assert selected == pytest.approx(analysis.mean_features("rfe_elm"))
    for words in ("Tables 3 to 6", "Tables 7 and 8", "Single draws"):
        assert words in analysis.page
    assert analysis.shows("stat-selection_maps")
    assert naming(analysis.page, "preset", "paper", "--denoise nguyen2019")
    least_cluster = analysis.table("fits", "model == 'rfe_elm' and quantity == 'least cluster'").value.iloc[0]
    assert f"least size = {least_cluster:.0f}" in analysis.methods
    assert "seed" not in analysis.methods


def test_khatri2020(study, features):
    blocks = ("thickness", "csf", "apoe", "mmse")
    analysis = Analysis(study, features, "khatri2020", "--contrast", "AD:CN", "MCIc:MCIs", "--features", *blocks)
    without = metric(analysis.folder, "auc_matched", "elm_without_scores")
    circularity = bidsapp.Result.read(features, "khatri2020").verdicts["ADvsCN"].circularity
    assert (circularity.scores, circularity.without.value) == (["MMSE"], pytest.approx(without.value))
    assert naming(first_screen(analysis.page), "MMSE", f"{without.value:.2f}")
    assert {"MCIc", "MCIs"} <= set(analysis.table("cohort").conversion)
    assert "entorhinal" in analysis.table("contrast-ADvsCN_regions").feature[0]
    assert "entorhinal" in analysis.table("contrast-ADvsCN_clusters", "block == 'thickness'").covers.iloc[0]
    selected = analysis.table("contrast-ADvsCN_selection", "model == 'elm'").frequency.sum()
    fits = analysis.table("fits", "contrast == 'ADvsCN' and model == 'elm' and quantity == 'features'")
    assert selected == pytest.approx(fits.value.mean())
    assert analysis.shows("features")
    assert not naming(analysis.methods, "Head size", "regressed")
    assert naming(analysis.methods, "MCI", "converting")


def test_lama2017(study, features):
    analysis = Analysis(study, features, "lama2017")
    query = "contrast == 'ADvsMCIvsCN' and model == 'pca_relm'"
    rows = analysis.table("predictions", query)
    assert (rows[["score_AD", "score_MCI", "score_CN"]].idxmax(axis=1) == "score_" + rows.predicted).all()
    values = analysis.table("metrics", query).set_index("metric").value
    aucs = [roc_auc_score(rows.truth == name, rows[f"score_{name}"]) for name in ("AD", "MCI", "CN")]
    assert values["auc"] == pytest.approx(np.mean(aucs))
    assert values["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(rows.truth, rows.predicted))
    assert naming(analysis.methods, "head size", "removed", "cortical volume", "subcortical volumes")
    assert naming(analysis.methods, "Head size", "regressed")
    assert naming(analysis.methods.splitlines(), "Lama RK", "(2017)")


def test_mousa2022(study, features):
    analysis = Analysis(study, features, "mousa2022", "--contrast", "AD:LMCI:EMCI:CN", "AD:CN")
    query = "contrast == 'ADvsLMCIvsEMCIvsCN' and model == 'hierarchy'"
    nodes = analysis.table("variants", query)
    assert list(nodes.variant) == ["AD against LMCI + EMCI + CN", "CN against LMCI + EMCI", "EMCI against LMCI"]
    rows = analysis.table("predictions", query)
    assert nodes.accuracy.iloc[0] == pytest.approx(((rows.truth == "AD") == (rows.predicted == "AD")).mean())

    edges = analysis.table("contrast-ADvsCN_desc-corrtf_edges")
    assert (np.sign(edges.t) == np.sign(edges.mean_AD - edges.mean_CN))[edges.t.abs() > 0.01].all()
    networks = analysis.table("contrast-ADvsCN_desc-corrtf_networks")
    threshold = np.nanquantile(edges[["mean_AD", "mean_CN"]], 0.99)
    strong = {frozenset(name.split(" > ")) for name in edges.feature[edges.mean_AD > threshold]}
    assert (len(networks), networks.strong_AD.sum()) == (21, len(strong))
    # Two classes need no tree.
    assert len(naming(analysis.methods, "primary model", "tree")) == 1
    assert naming(analysis.methods, "For AD:CN", "primary model", "t-test filter")
    assert "grid search" not in analysis.methods


def test_teipel2017(study, features):
    analysis = Analysis(study, features, "teipel2017", "--repeats", 4)
    spread = analysis.table("spread").set_index("model")
    assert list(spread.index[:4]) == ["elastic_net", "stepwise", "elastic_net_site", "stepwise_site"]
    for model, rows in analysis.table("predictions").groupby("model"):
        aucs = [roc_auc_score(split.truth == "AD", split.score) for _, split in rows.groupby("repeat")]
        assert_allclose(
            spread.loc[model, ["percentile_2.5", "percentile_97.5"]].tolist(), np.percentile(aucs, [2.5, 97.5])
        )
    selected = analysis.table("contrast-ADvsCN_selection", "model == 'stepwise'").frequency.sum()
    assert selected == pytest.approx(analysis.mean_features("stepwise"))
    assert analysis.shows("sizes")
