"""A fitted model as users meet it: it scores people, explains its answers, and gives each person a page.

The command and a notebook score people with this same code.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from html import escape
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.features import load_matrix
from bidsapp.errors import InputError
from bidsapp.findings.saved_model import UncheckedSites
from bidsapp.models.adaptation import adapt
from bidsapp.models.answers import ExplainedVisit, ModelAnswers
from bidsapp.models.card import WARNING
from bidsapp.models.saved_model import SavedModel
from bidsapp.models.scoring import Application, Scoring, score_visits
from bidsapp.options import RESOURCE_KEYWORDS, check_keywords, recipe_overrides, resources_of
from bidsapp.options.keywords import keyword_errors
from bidsapp.report.person.answers import VisitAnswer, position_shown
from bidsapp.report.person.sheet import PersonPages
from bidsapp.settings import Resources
from bidsapp.store.files import as_stored
from bidsapp.store.names import page_name
from bidsapp.targets import Target

log = logging.getLogger(__name__)


class ExplainedPerson(list[ExplainedVisit]):
    """It lists one person's visits in the order of time. In a notebook it shows their page.

    Attributes
    ----------
    shown : ExplainedVisit
        The visit that the page is about: the latest that has an answer.
    page : str
        The content of ``people/sub-<label>.html``, without its links to other files.
    """

    def __init__(self, visits: Iterable[ExplainedVisit], pages: PersonPages) -> None:
        super().__init__(visits)
        self._pages = pages

    @property
    def shown(self) -> ExplainedVisit:
        return self[position_shown([VisitAnswer.of(own) for own in self])]

    @property
    def page(self) -> str:
        return self._pages.page(self.shown, self)

    def __repr__(self) -> str:
        return f"<ExplainedPerson {self[0].visit.participant_id}: {len(self)} visit(s)>"

    def _repr_html_(self) -> str:
        # In a frame, the page and the notebook keep their own styles.
        title = escape(self[0].visit.participant_id)
        style = "width: 100%; height: 1100px; border: 0"
        return f'<iframe title="{title}" style="{style}" srcdoc="{escape(self.page)}"></iframe>'


class Explanation(ModelAnswers):
    """What a model says of some people, why, how sure it is, and whether to trust it.

    Get one from `FittedModel.explain`. Its tables have the columns of the files of the same name.

    Attributes
    ----------
    people : dict of str to ExplainedPerson
        For each participant ID, it lists the person's visits in the order of time, and has their `page`.
    predictions, contributions, connections, norms, flags : DataFrame
        These cover the visits that `sessions` chooses.
    visits : DataFrame
        It gives the answer at every visit, with the `years` since the person's first.
    model : FittedModel
        Its card has the cohort, the validated figures, the `conformal` limits, the `controls` behind the norms, and
        what `needs_retraining`.
    target : Target
        This is the model's question, in this study's labels.
    """

    @cached_property
    def people(self) -> dict[str, ExplainedPerson]:
        pages = PersonPages(self)
        return {participant: ExplainedPerson(visits, pages) for participant, visits in self.by_person.items()}

    @property
    def page_files(self) -> dict[str, Callable[[], str]]:
        """Return, by the name of each person's file, the function that makes their page."""
        return {page_name(name): partial(getattr, person, "page") for name, person in self.people.items()}

    def __repr__(self) -> str:
        n_withheld = self.scoring.table["withheld"].notna().sum()
        return f"<Explanation of {self.model.card.contrast} for {len(self.people)} people; {n_withheld} withheld>"

    def _repr_html_(self) -> str | None:
        """Return the page, if there is just one person."""
        first, *others = self.people.values()
        return None if others else first._repr_html_()


class FittedModel(SavedModel):
    """The primary model of an analysis, refitted on everyone.

    Get one from `Result.models` or `bidsapp.load_model`.

    Attributes
    ----------
    card : Card
        What it is, whom it was trained on, and its validated performance.
    estimator : scikit-learn estimator
        It takes an array of the shape (n_visits, n_columns) whose columns follow `layout`.
    layout : Layout
        The blocks' and covariates' columns, and the participant level's settings.
    typical : dict of str to estimator
        For each block, the pipeline that gives its features in SDs of the training set.
    covariances : dict of str to ndarray of shape (n_features, n_scores)
        For each block, those between its standardised features and the training people's scores.
    norms : dict of str to Norm
        For each block that has them.
    shifts : list of dict of str to Shift
        For each of the card's `local_sites`, how each block's measures differ there.
    people : list of Person, or None
        The record of whom it has learned from. It is None if that did not lie beside the model's folder.
    """

    @classmethod
    def of(cls, saved: SavedModel) -> Self:
        """Return the model that an analysis has fitted, with the means to apply it."""
        return cls(**vars(saved))

    @keyword_errors
    def predict(
        self,
        dataset: Dataset,
        *,
        prevalence: float | None = None,
        horizon: float | Sequence[float] | None = None,
        ids_are_new: bool = False,
        same_site: bool = False,
        local_controls: str | Sequence[str] | None = None,
        **resources: Any,
    ) -> pd.DataFrame:
        """Score people. No labels are needed, and nobody's score depends on who else is scored.

        Parameters
        ----------
        dataset : Dataset
            People who lack one of the model's blocks, or whose features were made with other settings than the
            card's, get no row, and are named in a warning. Those whose data are impossible, or who lack features
            that carry much of the model, get a row with the reason in `withheld`, and no answer. A model trained with
            ``missing_blocks="keep"`` scores anyone who has one of its blocks, and one trained with ``change=True``
            gives one row to each person with two or more visits.
        prevalence : float, optional
            The share of cases among people like these, for the probabilities. By default it is the training set's.
        horizon : float or list of float, optional
            For a model of a time to an event, the years for which it gives the risk. By default those of its training.
        ids_are_new : bool, default=False
            Whether a participant or family ID from the training set means other people here.
        same_site : bool, default=False
            Whether these data were measured as the training data were. At a site that the model does not know, people
            otherwise get only scores: see the column `site_status`.
        local_controls : str or list of str, optional
            Score with the model that `adapt` gives for these criteria.
        **resources
            `n_cpus`, `mem_mb` and `dask_scheduler`, as the options of the command.

        Returns
        -------
        DataFrame
            One row for each scored visit, with the columns of `predictions.tsv`. A model that was trained with
            `at_sensitivity` or `at_specificity` also gives `call_at_sensitivity` or `call_at_specificity`. With
            both, `call` is positive, intermediate or negative.
        """
        check_keywords("predict", resources, RESOURCE_KEYWORDS)
        application = Application(_checked(prevalence), ids_are_new, same_site)
        chosen, target = self._select_and_warn(dataset, horizon)
        model = self.adapted_in(chosen, target, local_controls, resources_of(resources), same_site=same_site)
        matrix = load_matrix(chosen, chosen.covariates, self.used_layout, resources_of(resources))
        return as_stored(model._warned(score_visits(model, chosen, target, matrix, application)).table)

    @keyword_errors
    def explain(
        self,
        dataset: Dataset,
        *,
        prevalence: float | None = None,
        horizon: float | Sequence[float] | None = None,
        ids_are_new: bool = False,
        same_site: bool = False,
        local_controls: str | Sequence[str] | None = None,
        **resources: Any,
    ) -> Explanation:
        """Score people, and say why, how they stand against the norm, and how they changed over their visits.

        Parameters
        ----------
        dataset, prevalence, horizon, ids_are_new, same_site, local_controls, **resources
            As for `predict`.

        Returns
        -------
        Explanation
            With the tables `predictions`, `contributions` and `norms`, and the same by person under `people`.
        """
        check_keywords("explain", resources, RESOURCE_KEYWORDS)
        application = Application(_checked(prevalence), ids_are_new, same_site)
        chosen, target = self._select_and_warn(dataset, horizon)
        model = self.adapted_in(chosen, target, local_controls, resources_of(resources), same_site=same_site)
        return model.explain_selected(dataset, chosen, target, application, resources_of(resources))

    @keyword_errors
    def adapt(self, dataset: Dataset, local_controls: str | Sequence[str], **resources: Any) -> "FittedModel":
        """Place the model at a new site, by healthy people who were measured there.

        Parameters
        ----------
        dataset : Dataset
            It holds the controls, and may hold anyone else.
        local_controls : str or list of str
            The controls meet all of these criteria, such as ``"diagnosis=CN"``. A site needs ten or more.
        **resources
            As for `predict`.

        Returns
        -------
        FittedModel
            It gives full answers at the controls' sites, with no controls present. This model stays as it is.
        """
        check_keywords("adapt", resources, RESOURCE_KEYWORDS)
        return self.adapted_in(*self.select(dataset), local_controls, resources_of(resources))

    def adapted_in(
        self,
        chosen: Cohort,
        target: Target,
        criteria: str | Sequence[str] | None,
        resources: Resources,
        *,
        same_site: bool = False,
    ) -> "FittedModel":
        """Do as `adapt` does, with what `select` has returned. Without criteria, return this model."""
        if not criteria:
            return self
        if same_site:
            raise InputError("--same-site says that the model needs no adapting. Give it or --local-controls.")
        criteria = [criteria] if isinstance(criteria, str) else criteria
        return self.of(adapt(self, chosen, target, criteria, resources))

    def explain_selected(
        self,
        dataset: Dataset,
        chosen: Cohort,
        target: Target,
        application: Application,
        resources: Resources,
        matrix_file: Path | None = None,
    ) -> Explanation:
        """Do as `explain` does, for a caller to whom `select(dataset)` has returned `chosen` and `target`."""

        def score(cohort: Cohort, path: Path | None) -> Scoring:
            matrix = load_matrix(cohort, cohort.covariates, self.used_layout, resources, path)
            return score_visits(self, cohort, target, matrix, application)

        further = self.further_visits(dataset.everyone, chosen)
        further_file = matrix_file and matrix_file.with_stem(f"{matrix_file.stem}-further")
        scoring = self._warned(score(chosen, matrix_file))
        return Explanation(self, target, scoring, score(further, further_file) if further else None)

    def _warned(self, scoring: Scoring) -> Scoring:
        """Return the scoring, after a warning if some people get only scores."""
        if scoring.n_unchecked:
            log.warning("%s", UncheckedSites(n_visits=scoring.n_unchecked, can_adapt=self.card.has_norms))
        return scoring

    def _select_and_warn(self, dataset: Dataset, horizon: float | Sequence[float] | None) -> tuple[Cohort, Target]:
        chosen, target = self.select(dataset, recipe_overrides({"horizon": horizon}).get("horizon"))
        lost = chosen.reported_exclusions()
        for exclusion in (exclusion for exclusion in lost if exclusion not in dataset.everyone.left_out):
            log.warning("%s was not scored: %s", exclusion.visit.participant_id, exclusion.reason)
        return chosen, target

    def __repr__(self) -> str:
        return f"<FittedModel {self.card.contrast}: {self.card.title}, on {', '.join(self.block_names)}>"

    def _repr_html_(self) -> str:
        heading = f"<p><strong>{escape(self.card.contrast)}</strong>. {WARNING}</p>"
        rows = "".join(f"<tr><th>{escape(name)}</th><td>{escape(fact)}</td></tr>" for name, fact in self.facts.items())
        return f"{heading}<table>{rows}</table>"


def _checked(prevalence: float | None) -> float | None:
    return recipe_overrides({"prevalence": prevalence}).get("prevalence")
