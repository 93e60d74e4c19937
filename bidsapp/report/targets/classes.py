"""The report's figures, tables and sentences for a contrast of classes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from bidsapp.analysis.summary import ContrastSummary, Summary
from bidsapp.report.charts import Axis, Lines, Matrix
from bidsapp.report.pages import Item, ReportFigure, Table, folded, interval_cell
from bidsapp.report.targets.general import Presentation, calibration_figure
from bidsapp.report.view import ContrastView
from bidsapp.stats.auc import auc
from bidsapp.targets import Classes, Cutoff
from bidsapp.targets.classes.conversion import CONVERTING, STABLE, horizon_months
from bidsapp.wording import estimate, in_words, quantity, signed

_MOST_CURVES = 12
_MOST_RIVAL_CONFUSIONS = 3
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 401)


class ClassPresentation(Presentation):
    """This presentation shows classes by ROC curves and confusion matrices."""

    influence = " (for AUC, as in DeLong 1988)"
    matching = (
        "Matched metrics weighed each person by overlap weights (Li 2018), from a lightly penalised logistic model of "
        "the group on {confounders}."
    )
    permuted = ", with the weights refitted for each"
    conformal = (
        "Prediction sets at {confidence} for each class came from class-wise conformal prediction (Vovk 2005; Vovk "
        "2012), on the training people's held-out scores."
    )
    slopes = "a logistic regression of the class on the logit of its probability"
    wrong = "People who were most often given another class were compared with the rest of their own"
    imbalance = (
        "Nobody was resampled. Scores were centred between the classes, so that they do not lean towards a larger one. "
        "Any probabilities assume that the classes are as common as in the training set."
    )

    def performance(self, view: ContrastView) -> Iterator[ReportFigure]:
        yield _main_roc(view)
        yield _confusion(view, view.primary.name)

    def details(self, view: ContrastView) -> Iterator[Item]:
        yield from calibration_figure(
            view,
            "calibration",
            "Predicted probability",
            "Observed share",
            "the class shares alone give",
            "brier_of_class_shares",
        )
        if len(view.target.groups) > 2 and not view.analysis.summary.card:
            # Other schemes on the primary model's features can err quite differently.
            rivals = [model.name for model in view.summary.models[1:] if model.blocks == view.primary.blocks]
            confusions = (_confusion(view, name) for name in rivals[:_MOST_RIVAL_CONFUSIONS])
            yield from folded("Other models' confusion matrices", confusions)
            yield from _nodes(view)
        yield from _predictive_values(view)

    def comparison(self, view: ContrastView, title: str, models: list[str]) -> Iterator[ReportFigure]:
        if len(view.target.groups) == 2 and len(models) <= _MOST_CURVES:
            yield _roc(view, f"{view.table_entity(title)}_roc", _curves_of_models(view, models), f"{title}: ")

    def variants(self, view: ContrastView) -> Iterator[Item]:
        yield from _single_draws(view)
        yield from folded("Accuracy against the number of features", _feature_curves(view))

    def answers(self, predictions: pd.DataFrame) -> tuple[dict[str, list[str]], str]:
        first_class = self.target.groups[0]
        columns = {
            "Label": predictions["truth"].fillna("").tolist(),
            "Predicted": predictions["predicted"].fillna("").tolist(),
            f"Score for {first_class}": list(map(signed, predictions["score"])),
        }
        if "probability" not in predictions:
            return columns, ""
        columns[f"Probability of {first_class}"] = list(map(estimate, predictions["probability"]))
        return columns, "Probabilities assume the training set's class shares, and the predicted class equal ones."

    def who_is_wrong(self, errors: pd.DataFrame) -> str:
        by_class = {name: errors.loc[errors["group"] == name, "is_wrong"] for name in self.target.groups}
        counts = in_words(f"{is_wrong.sum()} of {len(is_wrong)} {name}" for name, is_wrong in by_class.items())
        n_always = (errors["wrong_share"] == 1).sum()
        varies = errors["wrong_share"].between(0, 1, inclusive="neither").any()
        always = f", and for {n_always} of them every time" if varies and n_always else ""
        return f"The model is {'usually ' if varies else ''}wrong for {counts}{always}."

    def peers(self) -> str:
        return "the others of their class"

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        target = contrast.target
        assert isinstance(target, Classes)
        if summary.derives_conversion and target.is_about_conversion:
            months = horizon_months(target.horizon)
            yield (
                f"MCI counted as converting ({CONVERTING}) if dementia was diagnosed within {months} months, and as "
                f"stable ({STABLE}) if a visit at {months} months or later still showed none."
            )

    def output(self, contrast: ContrastSummary, *, has_probabilities: bool) -> str:
        probability = " and a probability" if has_probabilities else ""
        return (
            f"The model gives each class a score{probability}. The class with the highest score is predicted, which "
            "counts the classes as equally common."
        )


class CutoffPresentation(ClassPresentation):
    """This presentation also says what the two classes mean."""

    target: Cutoff

    def headline(self, view: ContrastView) -> Iterator[str]:
        yield self.target.definition

    def answers(self, predictions: pd.DataFrame) -> tuple[dict[str, list[str]], str]:
        columns, note = super().answers(predictions)
        # Beside a call, the recorded class must not read as a second one.
        recorded = [self.target.meanings.get(name, "") for name in columns.pop("Label")]
        return {"Recorded": recorded, **columns}, f"{self.target.definition} {note}".strip()

    def question(self, summary: Summary, contrast: ContrastSummary) -> Iterator[str]:
        positive, negative = self.target.sides
        yield f"The classes were positive, for {positive}, and negative, for {negative}."
        yield "Anyone without a value that settles this was in neither."
        if not summary.card:
            yield f"The column {self.target.criterion.column} was no predictor."


def mean_roc(predictions: pd.DataFrame, positive: str, column: str) -> pd.DataFrame:
    """Return the sensitivity at each false-positive rate, averaged over the repeats."""
    curves = []
    for _, rows in predictions.groupby("repeat"):
        false_positive_rate, sensitivity, _ = roc_curve(
            rows["truth"] == positive, rows[column], sample_weight=_person_weights(rows)
        )
        curves.append(np.interp(_FALSE_POSITIVE_RATES, false_positive_rate, sensitivity))
    rates = np.append(0, _FALSE_POSITIVE_RATES)
    return pd.DataFrame({"false_positive_rate": rates, "sensitivity": np.append(0, np.mean(curves, axis=0))})


def confusion_counts(predictions: pd.DataFrame, classes: tuple[str, ...]) -> pd.DataFrame:
    """Return the `people` and their `share` of the true class, for each `truth` and `predicted` class.

    A person counts once, under the class that they were given most often. Their mean scores settle a tie.
    """
    if len(classes) == 2:
        scores = np.outer(predictions["score"], [1, -1])
    else:
        scores = predictions[[f"score_{name}" for name in classes]].to_numpy()
    is_given = predictions["predicted"].to_numpy()[:, None] == np.array(classes)
    people = pd.MultiIndex.from_frame(predictions[["participant_id", "truth"]])
    votes = pd.DataFrame(is_given, people, classes).groupby(level=people.names).sum()
    mean_scores = pd.DataFrame(scores, people, classes).groupby(level=people.names).mean()
    chosen = mean_scores.fillna(0).where(votes.eq(votes.max(axis=1), axis=0)).idxmax(axis=1)

    cells = pd.MultiIndex.from_product([classes, classes], names=["truth", "predicted"])
    counts = chosen.rename("predicted").groupby("truth").value_counts().reindex(cells, fill_value=0)
    return pd.DataFrame({"people": counts, "share": counts / counts.groupby("truth").transform("sum")}).reset_index()


def _curves_of_models(view: ContrastView, names: list[str]) -> dict[str, pd.DataFrame]:
    curves = {}
    for name in names:
        row = view.row("metrics", model=name, metric=view.target.scorer.main.name)
        curve = mean_roc(view.judged(name), view.target.groups[0], "score")
        curves[view.models[name].title] = curve.assign(auc=np.nan if row is None else row.value)
    return curves


def _main_roc(view: ContrastView) -> ReportFigure:
    classes = view.target.groups
    if len(classes) == 2:
        names = [model.name for model in view.summary.models if model.part not in (None, "combined")]
        # Of a saved model's halves, only the metrics are kept.
        return _roc(view, "roc", _curves_of_models(view, names[:1] if view.analysis.summary.card else names), "")
    rows = view.judged(view.primary.name)
    curves = {
        f"{name} against the rest": mean_roc(rows, name, f"score_{name}").assign(auc=_mean_auc(rows, name))
        for name in classes
    }
    return _roc(view, "roc", curves, f"{view.primary.title}: ")


def _mean_auc(predictions: pd.DataFrame, positive: str) -> float:
    """Return one class's AUC against the rest. The metrics hold only the mean of these over the classes."""
    areas = []
    for _, rows in predictions.groupby("repeat"):
        is_case = (rows["truth"] == positive).to_numpy()
        areas.append(auc(rows[f"score_{positive}"].to_numpy(), is_case, _person_weights(rows)))
    return float(np.mean(areas))


def _person_weights(rows: pd.DataFrame) -> np.ndarray:
    people = rows["participant_id"].factorize()[0]
    return 1 / np.bincount(people)[people]


def _roc(view: ContrastView, name: str, curves: dict[str, pd.DataFrame], subject: str) -> ReportFigure:
    """Draw curves, each with its `auc` in the legend."""
    baseline = view.summary.model("baseline")
    numbers = pd.concat(curves, names=["curve", None]).reset_index("curve")
    chart = Lines(
        Axis("false_positive_rate", "1 - specificity", (0, 1)),
        Axis("sensitivity", "Sensitivity", (0, 1)),
        by="curve",
        references=(baseline.title,) if baseline else (),
        has_diagonal=True,
        entry=lambda row: f"{row.curve}: AUC {estimate(row.auc)}",
        legend_title="Without matching",
    )
    return view.figure(
        name, f"{subject}ROC curves of held-out people, and their AUCs, without matching.", numbers, chart
    )


def _confusion(view: ContrastView, model: str) -> ReportFigure:
    rows = view.judged(model)
    caption = f"{view.models[model].title}: held-out people, by the class with their highest score, without matching."
    if rows["participant_id"].duplicated().any():
        caption += " Each counts once, under the class that they were given most often."
    chart = Matrix(
        Axis("truth", "True class"),
        Axis("predicted", "Predicted class"),
        "share",
        lambda cell: str(cell.people),  # a share would read as a second sensitivity
    )
    name = f"model-{list(view.models).index(model) + 1}_confusion"
    return view.figure(name, caption, confusion_counts(rows, view.target.groups), chart)


def _predictive_values(view: ContrastView) -> Iterator[Table]:
    values = view.rows("prevalence")
    if len(values):
        rows = [[view.target.scorer.metric(row.metric).title, interval_cell(row)] for row in values.itertuples()]
        caption = f"Predictive values at a prevalence of {quantity(values['prevalence'].iloc[0])}"
        yield Table(caption, ["Metric", "Value"], rows)


def _nodes(view: ContrastView) -> Iterator[Table]:
    nodes = view.rows("variants", kind="node")
    if len(nodes):
        rows = [[view.models[row.model].title, row.variant, estimate(row.accuracy)] for row in nodes.itertuples()]
        note = "Each node is judged on the held-out people of its own classes."
        yield Table("Accuracy per node", ["Model", "Node", "Accuracy"], rows, note, is_folded=True)


def _single_draws(view: ContrastView) -> Iterator[Table]:
    draws = view.rows("variants", kind="draw")
    if draws.empty:
        return
    metrics = [
        metric for metric in view.target.scorer.metrics if metric.name in draws and draws[metric.name].notna().any()
    ]
    rows = []
    for name, of_model in draws.groupby("model", sort=False):
        samples = [of_model[metric.name] for metric in metrics]
        cells = [(estimate(sample.mean()), f"± {estimate(sample.std())}") for sample in samples]
        rows.append([view.models[str(name)].title, *cells])
    note = "Mean ± SD over the random hidden layers, without matching. The tables above are for their averaged output."
    columns = ["Model", *(metric.title for metric in metrics)]
    yield Table("Single draws of the ELM", columns, rows, note, is_folded=True, is_sortable=True)


def _feature_curves(view: ContrastView) -> Iterator[ReportFigure]:
    table = view.rows("variants", kind="features")
    if table.empty:
        return
    # Models that differ only in their classifier share one selection.
    first_with_blocks: dict[tuple[str, ...], str] = {}
    for name in table["model"].unique():
        first_with_blocks.setdefault(tuple(view.models[name].blocks), name)
    table = view.with_titles(table[table["model"].isin(first_with_blocks.values())])
    numbers = table.assign(features=table["variant"].astype(int))[["model_title", "features", "balanced_accuracy"]]
    chart = Lines(Axis("features", "Features"), Axis("balanced_accuracy", "Balanced accuracy"), by="model_title")
    caption = "Held-out accuracy of forward selection's own ELM, against the number of features."
    yield view.figure("features", caption, numbers, chart)
