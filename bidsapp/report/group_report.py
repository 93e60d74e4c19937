"""The group report: one file that opens offline."""

from pathlib import Path

from bidsapp.derivatives.dataset import read_json
from bidsapp.derivatives.files import write_text
from bidsapp.derivatives.results import Results
from bidsapp.report.cohort_section import cohort_section, demographics_section, scores_section
from bidsapp.report.comparison_sections import comparison_section
from bidsapp.report.difference_sections import differences_section
from bidsapp.report.feature_sections import features_section
from bidsapp.report.headline import findings_of, headline_of
from bidsapp.report.methods import denoising_departure, methods_of
from bidsapp.report.model_card import WARNING, card_facts, card_markdown
from bidsapp.report.pages import Section, Table, render
from bidsapp.report.performance_sections import performance_section
from bidsapp.report.view import AnalysisView

_SECTIONS = (
    performance_section,
    demographics_section,
    comparison_section,
    features_section,
    differences_section,
)
_DRAFT = ".report.html"


def report_path(root: Path, name: str) -> Path:
    return root / f"group_{name}.html"


def render_report(results: Results) -> None:
    """Writes the figures, the methods text and the model cards, and leaves the page for `publish_report`."""
    analysis = AnalysisView(results)
    summary, methods = analysis.summary, methods_of(analysis)
    write_text(results.folder / "methods.md", methods.markdown())
    for path in results.folder.glob("contrast-*_model/model.json"):
        model = read_json(path)
        write_text(path.with_name("README.md"), card_markdown(model["card"], model["settings"]))

    chapters = {"cohort": ("Who was included", [cohort_section(analysis)])}
    if summary.model_card:
        facts = [list(fact) for fact in card_facts(summary.model_card, summary.settings).items()]
        chapters = {
            "scores": ("Scores", [scores_section(analysis)]),
            "model": ("The model", [Section("", [Table("Its card", ["", ""], facts)])]),
        } | chapters
    for view in analysis.contrasts:
        sections = [section for build in _SECTIONS if (section := build(view)).items]
        chapters[view.summary.name] = (view.title, sections)
    page = render(
        "group.html",
        title=f"alzlearn: {summary.name}",
        summary=summary,
        subtitle=analysis.recipe.title if analysis.recipe else "A saved model, applied to new people",
        headlines=[headline_of(view) for view in analysis.contrasts],
        n_scored=len(analysis.table("cohort")),
        findings=findings_of(analysis),
        notes=[
            *(note for note in summary.notes if note.startswith("Skipped the blocks")),
            *denoising_departure(analysis),
        ],
        chapters=chapters,
        methods=methods,
        warning=WARNING,
    )
    write_text(results.folder / _DRAFT, page)


def publish_report(results: Results, root: Path) -> None:
    """Puts the rendered page in its place. After a kill it may have to be rendered again."""
    if not (results.folder / _DRAFT).exists():
        render_report(results)
    (results.folder / _DRAFT).replace(report_path(root, results.folder.name))
