"""The result of an analysis, and how it is written to an output folder and read back."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from bidsapp.analysis.naming import Questions, folder_for
from bidsapp.analysis.products import Products
from bidsapp.analysis.summary import Summary
from bidsapp.analysis.verdict import Verdict
from bidsapp.errors import InputError, listing
from bidsapp.findings.base import Finding
from bidsapp.input_files import require_file
from bidsapp.options.keywords import keyword_errors
from bidsapp.prediction import Explanation, FittedModel
from bidsapp.recipes.schema import Recipe, load_recipe
from bidsapp.report.given_estimator import NOT_SAVED, estimator_notes
from bidsapp.report.group_report import render_first_screen, render_report
from bidsapp.report.headline import plain_headlines
from bidsapp.report.index_page import entry_of, write_index
from bidsapp.report.methods import methods_of
from bidsapp.report.person.links import with_links
from bidsapp.report.results_text import results_markdown
from bidsapp.report.tripod import checklist_of, write_checklist
from bidsapp.report.view import AnalysisView
from bidsapp.store.analysis_folder import AnalysisFolder
from bidsapp.store.files import Image, write_json, write_text
from bidsapp.store.names import FIGURES_FOLDER, RECIPE_FILE, REPORT, SUMMARY_FILE, sidecar_of
from bidsapp.targets import Target
from bidsapp.validation.permutation import p_value

_CHANGED_BY_PERMUTATIONS = ("metrics.tsv", "null.tsv", "null.json", REPORT)


class _NotSaved(dict[str, FittedModel]):
    """This stands for the models of an analysis that keeps none. It is empty, and tells whoever asks for one why."""

    def __missing__(self, name: str) -> FittedModel:
        raise InputError(f"{NOT_SAVED} Fit yours to the table of Dataset.to_frame(), or use a recipe's model.")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A result holds the predictions, metrics, fits and findings of one analysis.

    Get one from `bidsapp.evaluate` or `Result.read`. Its tables have the columns of the files of the same name.

    Attributes
    ----------
    headlines : list of str
        These are the verdicts in words, as on the report's first screen.
    verdicts : dict of str to Verdict
        It holds each contrast's figures and conclusions.
    metrics : DataFrame
        It has one row per contrast, model and metric. It is empty for an applied model where there were no labels.
    predictions : DataFrame
        It has one row per contrast, model, repeat and visit.
    fits : DataFrame
        It says what each fold's fit chose.
    exclusions : DataFrame
        It says who was left out, and why.
    tables : dict of str to DataFrame
        It holds every table under the stem of its file.
    images : dict of str to nibabel image
        It holds the maps of weights and statistics under the names of their files.
    findings : list of Finding
        These are what the checks found. Each has a `kind` and its facts as attributes.
    methods, results_text : str
        These are the methods and the results for a paper, as Markdown.
    tripod : DataFrame
        It lists the items of TRIPOD+AI, with what the analysis answers.
    models : dict of str to FittedModel
        It holds each contrast's primary model, refitted on everyone, or the model that `local_controls` adapted.
        With `estimator` it is empty, since our files hold no code.
    explanation : Explanation or None
        It gives an applied model's answers by person. A result that was read has only their tables.
    recipe : Recipe or None
        It includes every option that was given. It is None where a saved model was applied.
    summary : Summary
        This is the content of `analysis.json`.
    """

    summary: Summary
    recipe: Recipe | None
    products: Products
    models: Mapping[str, FittedModel]
    explanation: Explanation | None = None
    is_named: bool = False  # whether the user chose its name

    def __post_init__(self) -> None:
        if self.summary.estimator:
            object.__setattr__(self, "models", _NotSaved())

    @property
    def metrics(self) -> pd.DataFrame:
        """Return the table of metrics."""
        return self._table("metrics")

    @property
    def predictions(self) -> pd.DataFrame:
        """Return the table of held-out predictions."""
        return self._table("predictions")

    @property
    def fits(self) -> pd.DataFrame:
        """Return the table of what each fold's fit chose."""
        return self._table("fits")

    @property
    def exclusions(self) -> pd.DataFrame:
        """Return the table of who was left out."""
        return self._table("exclusions")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Return every table under the stem of its file."""
        return {stem: self._table(stem) for stem in self.products.tables}

    @property
    def images(self) -> dict[str, Image]:
        """Return every map under the name of its file."""
        return dict(self.products.images)

    @property
    def findings(self) -> list[Finding]:
        """Return what the checks found."""
        return list(self.summary.findings)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """Return each contrast's figures and conclusions, by its name."""
        return {contrast.name: Verdict.of(self.summary, contrast, self.products) for contrast in self.summary.contrasts}

    @property
    def methods(self) -> str:
        """Return the methods for a paper, as Markdown."""
        return methods_of(self.summary, self.recipe).markdown()

    @property
    def results_text(self) -> str:
        """Return the results for a paper, as Markdown."""
        return results_markdown(self._view())

    @property
    def tripod(self) -> pd.DataFrame:
        """Return the TRIPOD+AI checklist."""
        return checklist_of(self._view())

    @property
    def headlines(self) -> list[str]:
        """Return each contrast's verdict, as on the report's first screen."""
        return plain_headlines(self._view())

    @property
    def fingerprint(self) -> str:
        """Return a digest that is equal for two results only if they are, apart from their permutation tests."""
        if self.summary.fingerprint:
            return self.summary.fingerprint
        # An applied model's answers are quick to compute, so they stand for what they were made from.
        digest = hashlib.sha256(self.summary.model_dump_json(exclude={"name"}).encode())
        for table in self.products.tables.values():
            digest.update(table.to_csv().encode())
        for image in self.products.images.values():
            digest.update(image.to_bytes())
        return digest.hexdigest()[:16]

    @keyword_errors
    def write(self, output_dir: str | Path, name: str | None = None) -> Path:
        """Write the tables, maps, models and report, as the command does.

        An earlier analysis of the same name stays whole until this one has taken its place. Your own files in its
        folder are kept, and so are your edits of ours.

        Parameters
        ----------
        output_dir : path
            This is the participant level's output folder, or a new one.
        name : str, optional
            This names the analysis. By default it keeps the name that it has. Unless `evaluate` was given that
            name, the question is added to it where an analysis of another question, other people or other features is
            in the way.

        Returns
        -------
        Path
            The report is ``output_dir/group_<name>.html``. The other files are in ``output_dir/group/<name>``.
        """
        folder = AnalysisFolder(Path(output_dir), self.summary.name if name is None else name)
        if name is None and not self.is_named:
            folder = folder_for(Questions.of(self.summary.model_dump(mode="json"), self.recipe), folder)
        with folder.lock():
            self.replace_analysis(folder)
        return folder.report

    def replace_analysis(self, folder: AnalysisFolder) -> None:
        """Do the work of `write`, for a caller that holds the folder's lock."""
        manifest = folder.manifest()
        if self.recipe is None and RECIPE_FILE in manifest.digests and (folder.path / RECIPE_FILE).exists():
            raise InputError(f"{folder.path} holds a validated analysis and its models. Choose another --name.")
        if not self.models:
            check_holds_no_model(folder)

        named = replace(self, summary=self.summary.model_copy(update={"name": folder.name}))
        fingerprint = self.fingerprint
        reusable = manifest.digests.keys() - _CHANGED_BY_PERMUTATIONS if manifest.fingerprint == fingerprint else set()
        with folder.replacement(fingerprint, reused=filter(manifest.is_intact, reusable)) as draft:
            write_text(draft / REPORT, named._write_files(draft, folder.root))
        write_index(folder.root)

    @classmethod
    @keyword_errors
    def read(cls, output_dir: str | Path, name: str = "auto") -> "Result":
        """Read an analysis that the command or `write` wrote.

        Parameters
        ----------
        output_dir : path
            This is the output folder.
        name : str, default="auto"
            This is the analysis's name.

        Returns
        -------
        Result
        """
        place = AnalysisFolder(Path(output_dir), name)
        folder = place.path
        path = require_file(folder / SUMMARY_FILE, "Check the output folder and the analysis's name.")
        listed = place.manifest().digests
        if listed and not place.holds_analysis():
            raise InputError(f"{folder} holds a comparison, and no analysis. Name one of the analyses themselves.")
        try:
            summary = Summary.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(f"{path} is damaged, or from another version. Run the analysis again.") from error
        if place.is_outdated():
            raise InputError(f"{folder} has lost a person, or the list of its files. Run the analysis again.")
        damaged = place.damaged_results()
        if damaged:
            raise InputError(f"Missing or changed in {folder}: {listing(damaged)}. Run the analysis again.")
        products = Products.read(folder, listed, answers_are_numbers=not summary.target.traits.predicts_labels)
        targets = _targets_with_models(summary)
        models = {target.name: FittedModel.load(_model_folder(folder, target)) for target in targets}
        return cls(summary, None if summary.card else load_recipe(str(folder / RECIPE_FILE)), products, models)

    def with_null(self, null: pd.DataFrame) -> "Result":
        """Return the result with one contrast's rows of null.tsv, and the p values that follow from them."""
        summary = self.summary.model_copy(deep=True)
        contrast = next(contrast for contrast in summary.contrasts if contrast.name == null["contrast"].iloc[0])
        contrast.permutations = int(null["permutation"].max())
        n_planned = self.recipe.validation.permutations if self.recipe else contrast.permutations
        n_run = null.groupby("model", sort=False)["permutation"].max()
        contrast.stopped_after = {model: int(count) for model, count in n_run.items() if count < n_planned}

        metrics = self.metrics
        target = contrast.target
        has_p = (metrics["contrast"] == contrast.name) & metrics["metric"].isin(target.scorer.tested_metrics)
        for model, statistics in null.groupby("model")[target.scorer.matched.name]:
            metrics.loc[has_p & (metrics["model"] == model), "p_value"] = p_value(statistics.to_numpy(), n_planned)

        products = self.products.copy()
        products.tables["metrics"] = metrics
        earlier = products.tables.pop("null", null)
        products.add_rows("null", [earlier[earlier["contrast"] != contrast.name], null])
        return replace(self, summary=summary, products=products)

    def _table(self, stem: str) -> pd.DataFrame:
        return self.products.tables.get(stem, pd.DataFrame()).copy()

    def _view(self) -> AnalysisView:
        return AnalysisView(self.summary, self.recipe, self.products)

    def _write_files(self, folder: Path, root: Path) -> str:
        """Write the files that the folder lacks or that may have changed, and return the report for `root`."""

        def is_due(name: str) -> bool:
            return not ((folder / name).exists() and sidecar_of(folder / name).exists())

        products = self.products.copy()
        for kind, table in (("findings", _findings_table(self.findings)), ("models", _models_table(self.summary))):
            products.tables.pop(kind, None)  # a result that was read has them already
            products.add_rows(kind, [table])
        for stem in products.tables:
            if is_due(f"{stem}.tsv"):
                products.write_table(folder, stem)
        for name in filter(is_due, products.images):
            products.write_image(folder, name)
        pages = frozenset(path.stem for path in root.glob("*.html"))
        report = AnalysisFolder(root, self.summary.name).report.name
        for name, page in products.pages.items():
            person = Path(name)
            write_text(folder / name, with_links(page(), report, person.name if person.stem in pages else None))
        for target in _targets_with_models(self.summary):
            self.models[target.name].save(_model_folder(folder, target))
        if self.recipe:
            write_text(folder / RECIPE_FILE, self.recipe.as_toml())
        methods_of(self.summary, self.recipe).write(folder)
        write_json(folder / SUMMARY_FILE, self.summary.model_dump(mode="json"))
        view = AnalysisView(self.summary, self.recipe, products, folder / FIGURES_FOLDER, pages)
        write_text(folder / "results.md", results_markdown(view))
        write_checklist(view, folder)
        entry_of(view).write(folder)
        return render_report(view)

    def __repr__(self) -> str:
        heading = f"<Result {self.summary.name!r} of {self.summary.dataset!r}>"
        return "\n".join([heading, *self.headlines, *estimator_notes(self.summary), *map(str, self.findings)])

    def _repr_html_(self) -> str:
        return render_first_screen(self._view())


def check_holds_no_model(folder: AnalysisFolder) -> None:
    """Refuse a folder with a saved model to an analysis that would leave none in its place."""
    if any(name.endswith("/model.json") for name in folder.manifest().digests):
        raise InputError(f"{folder.path} holds a model, which this analysis would delete. Choose another --name.")


def _targets_with_models(summary: Summary) -> list[Target]:
    if summary.explanation:
        return [summary.target] if summary.explanation.local_controls else []
    return [] if summary.estimator else [contrast.target for contrast in summary.contrasts]


def _model_folder(folder: Path, target: Target) -> Path:
    return folder / f"{target.prefix}model"


def _models_table(summary: Summary) -> pd.DataFrame:
    rows = [(contrast.name, model.name, model.title) for contrast in summary.contrasts for model in contrast.models]
    return pd.DataFrame(rows, columns=["contrast", "model", "model_title"])


def _findings_table(findings: list[Finding]) -> pd.DataFrame:
    rows = [(finding.contrast, finding.text, finding.evidence, finding.advice, finding.kind) for finding in findings]
    return pd.DataFrame(rows, columns=["contrast", "finding", "evidence", "advice", "kind"])
