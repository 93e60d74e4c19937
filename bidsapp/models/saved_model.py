"""All that a saved model holds, its files, and whom it can score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from bidsapp.cohort.cohort import Cohort
from bidsapp.cohort.dataset import Dataset
from bidsapp.cohort.layout import Layout
from bidsapp.errors import InputError
from bidsapp.learn.fitting import decide_shared, steps_of
from bidsapp.learn.holders import Wrapper
from bidsapp.learn.samples import Samples
from bidsapp.models.card import WARNING, Card
from bidsapp.models.eligibility import (
    select_for_model,
    with_models_blocks,
)
from bidsapp.models.encoding import Encoder, decode, decode_layout, read_model_files, write_model_files
from bidsapp.models.norms import Norm, Shift
from bidsapp.models.prepared import PreparedModel
from bidsapp.models.recognition import Person, read_record, write_record
from bidsapp.options.keywords import keyword_errors
from bidsapp.store.files import write_text
from bidsapp.targets import Target


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel:
    """All that a saved model holds. Users get it as a `bidsapp.FittedModel`, which describes its fields."""

    card: Card
    estimator: BaseEstimator
    layout: Layout
    typical: dict[str, BaseEstimator]
    covariances: dict[str, np.ndarray] = field(default_factory=dict)
    norms: dict[str, Norm] = field(default_factory=dict)
    shifts: Sequence[Mapping[str, Shift]] = ()
    people: Sequence[Person] | None = None

    @keyword_errors
    def save(self, folder: str | Path) -> None:
        """Write `model.json`, `arrays.npz` and the card as `README.md`.

        The IDs of the people whom it has learned from go beside the folder, into `<folder>_people.tsv`.

        Parameters
        ----------
        folder : path
            It is made if need be.
        """
        encoder = Encoder()
        content = {
            "card": self.card.model_dump(by_alias=True, mode="json"),
            **encoder.encode_layout(self.layout),
            **encoded(encoder, self.estimator, self.typical, self.covariances, self.norms),
            "shifts": [
                {name: encoder.encode(tuple(vars(shift).values())) for name, shift in shifts.items()}
                for shifts in self.shifts
            ],
        }
        digest = write_model_files(Path(folder), content, encoder.arrays)
        if self.people is not None:
            write_record(Path(folder), self.people, digest)
        facts = "\n".join(f"- **{name}**: {value}" for name, value in self.facts.items())
        usage = "Apply it with `alzlearn BIDS_DIR OUTPUT_DIR group --apply-model THIS_FOLDER`."
        readme = f"# {self.card.contrast}\n\n**{WARNING}**\n\n{facts}\n\n{usage}\n"
        write_text(Path(folder) / "README.md", readme.replace("<", "\\<"))

    @classmethod
    @keyword_errors
    def load(cls, path: str | Path) -> Self:
        """Read a saved model. No code from its files is run.

        Parameters
        ----------
        path : path
            The model's folder, such as ``out/group/auto/contrast-ADvsCN_model``.

        Returns
        -------
        FittedModel
        """
        path = Path(path)
        folder = path.parent if path.name == "model.json" else path
        try:
            content, arrays = read_model_files(folder)
            model = cls.decoded(Card.model_validate(content["card"]), content, decode_layout(content, arrays), arrays)
            shifts = [{name: Shift(*decode(own, arrays)) for name, own in site.items()} for site in content["shifts"]]
            if "people" in content:
                model._try_out()  # the earlier formats have no digest of their content
                return replace(model, people=[Person(*row) for row in content["people"]])
            return replace(model, shifts=shifts, people=read_record(folder, content["digest"]))
        except (InputError, OSError, MemoryError):
            raise
        except Exception as error:  # an edited file can fail in any way
            raise InputError(
                f"The model in {folder} is damaged ({type(error).__name__}: {error}). Copy it again."
            ) from error

    def _try_out(self) -> None:
        """Score and explain a row of missing values, so that parts that do not fit together raise an error now."""
        layout, target = self.used_layout, self.card.asked
        row = np.full((1, layout.n_columns), np.nan, dtype=np.float32)
        scores = self.scores(row, target)
        prepared = PreparedModel(self.estimator, layout, self.typical, target)
        prepared.scores(prepared.prepare(row[0])[None, prepared.used])
        if self.card.conformal:
            target.answers.conformal_columns(scores, self.card.conformal.limits)
        names = {block.name for block in layout.features}
        if not (names == set(self.card.blocks) == set(self.card.far) and names <= self.typical.keys() and self.facts):
            raise ValueError("its card and its steps name different blocks")

    @classmethod
    def decoded(cls, card: Card, content: dict[str, Any], layout: Layout, arrays: dict[str, np.ndarray]) -> Self:
        """Build a model from the `content` that `encoded` gave."""
        estimator = decode(content["model"], arrays)
        if card.asked.traits.uses_classifiers:
            steps_of(estimator)[-1].classes_ = np.array(list(card.groups))
        typical = {name: decode(steps, arrays) for name, steps in content["typical"].items()}
        covariances = {name: decode(array, arrays) for name, array in content["covariances"].items()}
        norms = {
            name: Norm.from_record({key: decode(value, arrays) for key, value in record.items()})
            for name, record in content["norms"].items()
        }
        layout = replace(
            layout,
            patterns=card.patterns,
            is_change=card.is_change,
            logged=tuple(card.logged),
            keeps_incomplete=card.keeps_incomplete,
        )
        return cls(card, estimator, layout, typical, covariances, norms)

    @property
    def facts(self) -> dict[str, str]:
        """Return the card as people read it."""
        return self.card.facts({block.name: block.title for block in self.layout.features}, self.layout.settings)

    @property
    def halves(self) -> dict[str, BaseEstimator]:
        """Return the fitted models of the "covariates" and of the "features", if it stacks those two."""
        if not self.card.model_covariates:
            return {}
        stack = self.estimator.members_[0] if isinstance(self.estimator, Wrapper) else self.estimator
        covariates, detrended = stack.members_
        return {"covariates": covariates, "features": detrended.members_[0]}

    @property
    def used_layout(self) -> Layout:
        """Return the training layout without the blocks that only comparison models read."""
        features = tuple(block for block in self.layout.features if block.name in self.card.blocks)
        return replace(self.layout, features=features)

    @property
    def block_names(self) -> list[str]:
        """Return the blocks that a dataset must have."""
        return list(dict.fromkeys(block.spec.name for block in self.used_layout.features))

    def scores(self, rows: np.ndarray, target: Target) -> np.ndarray:
        """Return the estimator's scores for some rows of the feature matrix."""
        samples = Samples.of(rows)
        decisions = decide_shared(self.estimator, samples)
        samples.memo.clear()
        return target.answers.scores(decisions)

    def select(self, dataset: Dataset, horizons: Sequence[float] | None = None) -> tuple[Cohort, Target]:
        """Return everyone whom the model can score, and its question in this study's labels."""
        asked = self.card.asked.at_horizons(horizons, self.estimator) if horizons else self.card.asked
        return select_for_model(dataset, self.card, self.used_layout, asked)

    def further_visits(self, cohort: Cohort, chosen: Cohort) -> Cohort | None:
        """Return the chosen people's other visits, whatever their labels. A model of change has read them already."""
        people = {visit.person for visit in chosen.visits}
        rows = {visit.row for visit in cohort.visits if visit.person in people}
        rows -= {visit.row for visit in chosen.visits}
        if self.card.is_change or not rows:
            return None
        scorable = with_models_blocks(self.card.asked.known_beforehand(cohort), self.used_layout)
        visits = tuple(visit for visit in scorable.visits if visit.row in rows)
        if not visits:
            return None
        further = replace(chosen, visits=visits)
        return (
            self.card.asked.bind_to_dataset(replace(further, label_covariates=cohort.label_covariates))[0]
            if self.card.asked.traits.is_per_visit
            else further
        )


def encoded(
    encoder: Encoder,
    estimator: BaseEstimator,
    typical: Mapping[str, BaseEstimator],
    covariances: Mapping[str, np.ndarray],
    norms: Mapping[str, Norm],
) -> dict[str, Any]:
    """Return the keys of model.json that hold what a model learned."""
    return {
        "model": encoder.encode(estimator),
        "typical": {name: encoder.encode(steps) for name, steps in typical.items()},
        "covariances": {name: encoder.encode(array) for name, array in covariances.items()},
        "norms": {
            name: {key: encoder.encode(value) for key, value in norm.as_record().items()}
            for name, norm in norms.items()
        },
    }
