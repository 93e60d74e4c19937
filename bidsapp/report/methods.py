"""The methods text, from the settings that ran."""

from dataclasses import dataclass
from typing import Any

from bidsapp.blocks import block_title
from bidsapp.extraction import quality
from bidsapp.inputs.surfaces import SURFACE_FWHM
from bidsapp.recipes.preparation import SCALE_WITH_HEAD_SIZE
from bidsapp.recipes.registry import STEPS
from bidsapp.recipes.schema import BASELINE, Recipe
from bidsapp.recipes.steps import StepSpec
from bidsapp.report.pages import in_words
from bidsapp.report.references import REFERENCES
from bidsapp.report.view import AnalysisView
from bidsapp.settings import CONNECTOME_BLOCKS, DEFAULT_ATLAS, MAP_BLOCKS, MORPHOMETRY_BLOCKS
from bidsapp.stats.corrected import CLUSTER_FORMING_P

_CONFOUNDS = {
    "motion": "six motion parameters",
    "motion_derivatives": "their derivatives",
    "motion_derivatives2": "their second derivatives",
    "friston24": "Friston's 24 motion regressors",
    "wm_csf": "the mean white-matter and CSF signals",
    "global": "the global signal",
    "acompcor": "anatomical CompCor components with their cosines",
}
_FEATURES = {
    "reho": "regional homogeneity (Zang 2004)",
    "alff": "ALFF (Zang 2007)",
    "falff": "fALFF (Zou 2008)",
    "dc": "weighted degree centrality",
    "seedfc": "Fisher-z seed connectivity",
    "correlation": "Fisher-z correlations",
    "tangent": "Ledoit-Wolf covariances in the tangent space (Varoquaux 2010) at the training set's log-Euclidean mean",
    "corrtf": "correlation transfer functions",
    "corrtf_welch": "Welch transfer functions",
}
_STATISTICS = {
    "voxels": "Voxel-wise t-tests were corrected within each map by {permutations} permutations (Nichols 2002), "
    f"for height and for the size of clusters formed at p < {CLUSTER_FORMING_P}.",
    "edges": (
        "t-tests per connection were corrected by the largest statistic of {permutations} permutations (Nichols 2002)."
    ),
    "regions": (
        "Regional group differences were tested by linear models with {covariates} where known, under FDR control."
    ),
    "surface": "A linear model with {covariates} where known was "
    f"fitted per vertex of fsaverage5 after smoothing by {SURFACE_FWHM} mm, "
    "with FDR control over both hemispheres.",
}
_STATISTICS_FILES = {"voxels": "stat-t_*", "edges": "*_edges.tsv", "regions": "regions.tsv", "surface": "hemi-*"}


@dataclass(frozen=True)
class Methods:
    paragraphs: list[str]
    departures: list[str]
    references: list[str]

    def markdown(self) -> str:
        lists = {"Departures from the paper": self.departures, "References": self.references}
        parts = [
            f"## {title}\n\n" + "\n".join(f"- {item}" for item in items) for title, items in lists.items() if items
        ]
        return "\n\n".join(["# Methods", *self.paragraphs, *parts]).replace("<", "\\<") + "\n"


def methods_of(analysis: AnalysisView) -> Methods:
    summary, recipe = analysis.summary, analysis.recipe
    versions = in_words([f"{name} {version}" for name, version in summary.versions.items()])
    paragraphs = [
        f"The analysis used {versions}. "
        + ("The data were simulated. " if summary.is_simulated else "")
        + _features(analysis)
    ]
    if recipe:
        paragraphs += [_models(analysis, recipe), _validation(analysis, recipe)]
    elif card := summary.model_card:
        paragraphs.append(
            f"A model ({card['title']}) that was trained on {sum(card['classes'].values())} people of "
            f'"{card["dataset"]}" was applied without refitting. People from its training set were left out of '
            "the metrics. Intervals are 95% intervals on the logit scale, "
            "for AUC from DeLong's variance (DeLong 1988)."
        )
    departures = [*recipe.departures, *denoising_departure(analysis)] if recipe else []
    cited = [entry for key, entry in REFERENCES.items() if any(key in paragraph for paragraph in paragraphs)]
    return Methods(paragraphs, departures, [recipe.reference, *cited] if recipe and recipe.reference else cited)


def denoising_departure(analysis: AnalysisView) -> list[str]:
    paper, settings = analysis.recipe and analysis.recipe.paper_denoising, analysis.summary.settings
    if not paper or "source" not in settings or settings.get("denoising_name") == paper:
        return []
    used = (
        f"with the preset {settings['denoising_name']}"
        if "denoising_name" in settings
        else f"by {settings['denoised_by']}"
    )
    return [f"The fMRI data were denoised {used}, not as in the paper (--denoise {paper})."]


def _features(analysis: AnalysisView) -> str:
    settings = analysis.summary.settings
    families = list(dict.fromkeys("seedfc" if name.startswith("seedfc_") else name for name in analysis.summary.blocks))
    sentences = []
    if settings.get("source") == "bold":
        sentences += _denoising(settings)
    elif "denoised_by" in settings:
        sentences.append(f"The fMRI data had been denoised by {settings['denoised_by']}, and were not denoised again.")
    if maps := [_FEATURES[name] for name in families if name in MAP_BLOCKS]:
        seeds = f" The seeds were {in_words(settings['seeds'])}." if "seedfc" in families else ""
        fwhm = settings["fwhm"]
        smoothing = f"smoothed by {fwhm:g} mm FWHM" if fwhm else "not smoothed"
        sentences.append(
            f"Maps of {in_words(maps)} on a {settings['voxel_size']:g} mm grid were z-scored within "
            f"grey matter (except seed maps) and {smoothing}.{seeds}"
        )
    if connectomes := [_FEATURES[name] for name in families if name in CONNECTOME_BLOCKS]:
        atlas = settings["atlas"] + (" (Tzourio-Mazoyer 2002)" if settings["atlas"] == DEFAULT_ATLAS else "")
        sentences.append(
            f"Series of the regions of the atlas {atlas} were cut to a common length within each "
            f"site and protocol, and gave {in_words(connectomes)}."
        )
    if measures := [block_title(name).lower() for name in families if name in MORPHOMETRY_BLOCKS]:
        parcellation = f" ({settings['parcellation']} parcellation)" if "parcellation" in settings else ""
        sentences.append(f"FreeSurfer (Fischl 2012) gave {in_words(measures)}{parcellation}.")
    if clinical := [block_title(name) for name in families if name not in (*_FEATURES, *MORPHOMETRY_BLOCKS)]:
        sentences.append(f"Clinical tables gave {in_words(clinical)}.")
    return " ".join(sentences)


def _denoising(settings: dict[str, Any]) -> list[str]:
    dropped, threshold, (low, high) = (settings[f"denoising_{key}"] for key in ("drop_volumes", "fd_threshold", "band"))
    start = f"The first {dropped} volumes, and any further non-steady ones," if dropped else "Non-steady volumes"
    censoring = f", and volumes with a framewise displacement over {threshold:g} mm were censored" if threshold else ""
    confounds = in_words([_CONFOUNDS[name] for name in settings["denoising_confounds"]])
    regression = f", and regressed on {confounds}, filtered likewise" if confounds else ""
    return [
        f"BOLD runs from fMRIPrep (Esteban 2019) in {settings['space']} space were resampled linearly.",
        f"{start} were dropped{censoring}.",
        (
            f"Series were detrended and band-passed at {low:g} to {high:g} Hz{regression}; "
            "amplitude measures used the unfiltered series."
        ),
        f"Runs with over {quality.MAX_CENSORED_SHARE:.0%} censored, or under {quality.MIN_MINUTES} minutes or "
        f"{quality.MIN_DEGREES_OF_FREEDOM} degrees of freedom left, were excluded.",
    ]


def _models(analysis: AnalysisView, recipe: Recipe) -> str:
    contrast = analysis.contrasts[0]
    covariates = contrast.models[BASELINE].blocks if BASELINE in contrast.models else []
    sentences = [f"The primary model, named in advance, applied {_pipeline(recipe.primary.steps)}."]
    if recipe.harmonize:
        sentences.append(
            "Imaging features were first harmonised between sites by ComBat (Fortin 2018), without the labels."
        )
    if recipe.adjust:
        sentences.append(
            f"The linear effects of {in_words([block_title(name) for name in recipe.adjust])} "
            "were removed from all features."
        )
    if "head_size" in covariates and set(SCALE_WITH_HEAD_SIZE) & set(analysis.summary.blocks):
        sentences.append("Head size was regressed out of volumes and areas.")
    sentences.append("Every step was fitted on the training people alone.")
    if covariates:
        sentences.append(f"A ridge model of {in_words([block_title(name) for name in covariates])} was the baseline.")
    if contrast.files("*weight*"):
        sentences.append("Weights were turned into activation patterns (Haufe 2014).")
    return " ".join(sentences)


def _pipeline(steps: list[StepSpec]) -> str:
    phrases = []
    for step in steps:
        entry = STEPS[step.step]
        settings = [f"{name} = {value}" for name, value in step.settings.items() if name != "penalties"]
        for name, values in step.grid.items():
            settings.append(
                f"{name} among {', '.join(map(str, values))}"
                if len(values) <= 8
                else f"{name} from {values[0]} to {values[-1]}"
            )
        details = "; ".join(filter(None, (*entry.cites, ", ".join(settings))))
        phrases.append(
            entry.phrase
            + (f" ({details})" if details else "")
            + (f", built on {_pipeline(step.steps)}" if step.steps else "")
        )
    return ", then ".join(phrases)


def _validation(analysis: AnalysisView, recipe: Recipe) -> str:
    plan, contrasts = recipe.validation, analysis.summary.contrasts
    folds = " or ".join(map(str, sorted({contrast.folds for contrast in contrasts})))
    scheme = {
        "kfold": f"stratified {folds}-fold cross-validation"
        + (f", repeated {plan.repeats} times" if plan.repeats > 1 else ""),
        "loo": "leave-one-out cross-validation, with one random person of each other class also left out of training",
        "holdout": f"{plan.repeats} stratified random splits that held out {plan.test_share:.0%}",
        "site": "leaving out one site at a time",
    }[plan.cv]
    people = "; ".join(in_words([f"{n} {name}" for name, n in contrast.classes.items()]) for contrast in contrasts)
    criteria = f" who met {in_words(recipe.cohort.include)}" if recipe.cohort.include else ""
    sentences = [
        f"People{criteria} ({people}) were split by {scheme}.",
        "Metrics pool each repeat's held-out predictions. Their 95% intervals use each person's influence on the "
        "metric (for AUC, as in DeLong 1988). To allow for the training sets, the variance was doubled, and for "
        "differences between models tripled.",
    ]
    if any(contrast.site_predicts_label for contrast in contrasts):
        sentences.append(
            "Where site predicted the label (chi-squared p < 0.05), AUC was counted over pairs from one site."
        )
    if any(contrast.permutations for contrast in contrasts):
        where = "with one site left out at a time" if plan.cv == "site" else "on ten folds drawn without the labels"
        sentences.append(
            f"p values come from {plan.permutations} permutations of people within sites, "
            f"refitting every step that saw a label, {where}."
        )
    values = {
        "permutations": recipe.statistics.permutations,
        "covariates": in_words(list(recipe.statistics.covariates)) or "no covariates",
    }
    ran = [
        kind
        for kind in recipe.statistics.kinds
        if any(view.files(_STATISTICS_FILES[kind]) for view in analysis.contrasts)
    ]
    return " ".join(sentences + [_STATISTICS[kind].format(**values) for kind in ran])
